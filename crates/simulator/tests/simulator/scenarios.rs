//! Stories that are written out, for promises that few seeds would reach or that name a value.
//!
//! Each has a row at every half second past a whole one, so a window of five seconds holds five.

use crate::check::{Trial, corrected};
use crate::record::{Record, Report};
use crate::seeds::{chronicle, play};
use crate::story::FaultKind::{ClockStep, Crash, InputDown, InputSilent, Pause, Relabel};
use crate::story::script::{CLIENT, SERVICE, SOURCE, at, story};
use crate::story::{Clock, Kind, Reads, START, Story, Stream, Window, seconds};
use eywa_model::Time;

/// The queries that count the rows, in the session and in the service.
const COUNTS: [usize; 2] = [0, 1];
/// The query that reads another's reports.
const CHAINED: usize = 3;
const YEAR: i64 = 365 * 86_400;

/// Plays a story, which has to keep all promises.
fn played(story: Story) -> Record {
    let (story, record, folder) = play(story, 0);
    println!("{story}\n{}", chronicle(&story, &record));
    Trial { story: &story, record: &record, folder: folder.path() }.check().unwrap();
    record
}

/// The seconds of a query's reports that pass a test.
fn times(record: &Record, query: usize, test: impl Fn(&Report) -> bool) -> Vec<i64> {
    let reports = record.queries[query].reports.iter().filter(|report| test(report));
    reports.map(|report| (report.time - START).0 / 1_000_000).collect()
}

fn assert_marked(record: &Record, mark: &str, expected: &[i64]) {
    for query in COUNTS {
        assert_eq!(times(record, query, |report| report.is_marked(mark)), expected, "q{query}");
    }
}

/// The reports that are said to be exact are.
fn assert_unmarked_counts_are_five(record: &Record) {
    let is_marked = |report: &Report| {
        ["missing", "dropped", "waiting"].iter().any(|mark| report.is_marked(mark))
    };
    for query in COUNTS {
        let wrong = times(record, query, |own| !is_marked(own) && own.results != ["n=5:integer"]);
        assert_eq!(wrong, [0; 0], "q{query}");
    }
}

/// Each query has followed the clock into the future, and has come back once, with a mark.
fn assert_time_starts_anew(record: &Record) {
    for (index, query) in record.queries.iter().enumerate() {
        let returns = query.reports.windows(2).filter(|pair| pair[1].time < pair[0].time);
        let marks: Vec<_> = returns.map(|pair| pair[1].is_marked("dropped")).collect();
        assert_eq!(marks, [true], "q{index}");
    }
}

#[test]
fn rows_with_a_time_count_in_their_own_windows_after_any_break() {
    let down = InputDown { stream: 0, forgets: false };
    for fault in [down, InputSilent { stream: 0 }, Pause { host: SOURCE }, Crash { host: SOURCE }] {
        let record = played(story(Clock::Source, 2, &[(17, 32, fault)]));
        ["missing", "dropped", "late"].iter().for_each(|mark| assert_marked(&record, mark, &[]));
        assert_unmarked_counts_are_five(&record);
    }
}

#[test]
fn windows_over_a_break_are_marked_missing_if_rows_are_stamped_on_arrival() {
    let down = InputDown { stream: 0, forgets: false };
    for fault in [down, InputSilent { stream: 0 }, Pause { host: SOURCE }, Crash { host: SOURCE }] {
        let record = played(story(Clock::Arrival, 2, &[(17, 32, fault)]));
        assert_marked(&record, "missing", &[20, 25, 30, 35]);
        assert_unmarked_counts_are_five(&record);
    }
}

#[test]
fn the_break_of_a_crash_begins_before_the_lease_on_the_clock_ends() {
    let record = played(story(Clock::Arrival, 2, &[(19, 32, Crash { host: SOURCE })]));
    assert_marked(&record, "missing", &[20, 25, 30, 35]);
}

#[test]
fn windows_over_a_forgotten_session_are_marked_dropped_also_after_a_restart_of_the_service() {
    let forgets = (18, 31, InputDown { stream: 0, forgets: true });
    for clock in [Clock::Arrival, Clock::Source, Clock::Data] {
        for faults in [&[forgets][..], &[forgets, (25, 45, Crash { host: SERVICE })]] {
            let record = played(story(clock, 2, faults));
            for query in COUNTS {
                let marked = times(&record, query, |report| report.is_marked("dropped"));
                assert_eq!(marked, [20, 25, 30, 35], "{clock:?} q{query}");
            }
        }
    }
}

#[test]
fn a_query_that_has_waited_a_minute_says_so_once() {
    for fault in [InputDown { stream: 0, forgets: false }, Crash { host: SOURCE }] {
        let record = played(story(Clock::Source, 2, &[(17, 160, fault)]));
        for query in COUNTS {
            let reports = record.queries[query].reports.iter();
            let waiting: Vec<_> = reports.filter(|report| report.is_marked("waiting")).collect();
            let [report] = waiting[..] else { panic!("q{query} has made {waiting:?}") };
            assert!((at(77)..at(85)).contains(&report.seen));
            assert_eq!(report.json["waiting"], serde_json::json!(["eywa://local/s0"]));
            assert_eq!(report.json.get("bindings"), None);
        }
        assert_unmarked_counts_are_five(&record);
    }
}

#[test]
fn a_query_with_max_wait_outlasts_its_only_stream_that_follows_its_data() {
    let mut story = story(Clock::Data, 2, &[(17, 32, Crash { host: SOURCE })]);
    story.queries.iter_mut().for_each(|query| query.max_wait = Some(seconds(1)));
    let record = played(story);
    assert!(times(&record, COUNTS[0], |report| report.results == ["n=5:integer"]).contains(&25));
}

#[test]
fn what_a_query_went_on_without_is_corrected_though_the_service_restarted_meanwhile() {
    let down = (17, 62, InputDown { stream: 0, forgets: false });
    for outage in [down, (17, 62, Crash { host: SOURCE })] {
        for (from, until) in [(30, 35), (40, 70)] {
            let mut story =
                story(Clock::Source, 2, &[outage, (from, until, Crash { host: SERVICE })]);
            story.queries.truncate(2);
            story.queries.iter_mut().for_each(|query| query.max_wait = Some(seconds(1)));
            let record = played(story);
            let reports = corrected(&record.queries[COUNTS[1]].reports);
            let counts = reports.iter().filter(|own| (at(15)..at(80)).contains(&own.time));
            let counts = counts.filter(|own| own.is_evaluation()).map(|own| own.results.concat());
            assert_eq!(Vec::from_iter(counts), ["n=5:integer"; 13], "{from} to {until}");
        }
    }
}

#[test]
fn a_row_that_is_late_for_a_report_is_corrected_though_source_and_service_crashed_together() {
    let crashes = [SOURCE, SERVICE].map(|host| (19, 32, Crash { host }));
    let mut story = story(Clock::Source, 2, &crashes);
    story.queries.truncate(2);
    let rows = &mut story.streams[0].rows;
    rows.retain(|row| !(at(12)..at(19)).contains(&row.sent));
    let late = rows.iter_mut().find(|row| row.sent > at(19)).unwrap();
    (late.time, late.kind) = (at(13), Kind::Late);
    let record = played(story);
    for query in COUNTS {
        let reports = corrected(&record.queries[query].reports);
        let report = reports.iter().find(|own| own.time == at(15) && own.is_evaluation());
        assert_eq!(report.unwrap().results, ["n=3:integer"], "q{query}");
    }
}

#[test]
fn a_query_with_no_steps_says_that_it_went_on_without_a_stream_between_two_instants() {
    let mut story = story(Clock::Source, 2, &[(17, 32, Crash { host: SOURCE })]);
    story.streams[0].rows.retain(|row| !(at(10)..at(18)).contains(&row.sent));
    for query in &mut story.queries[..2] {
        let (stepped, last) = (query.windows[0].1, Window::Rows { rows: 1, step: 1 });
        query.body = query.body.replace(&stepped.to_string(), &last.to_string());
        (query.windows[0].1, query.max_wait) = (last, Some(seconds(1)));
    }
    let record = played(story);
    for query in COUNTS {
        assert_eq!(times(&record, query, |report| report.is_marked("missing")).len(), 1);
    }
}

#[test]
fn a_stream_that_one_window_names_leaves_and_joins_the_labels_of_another() {
    let relabel = Relabel { host: SOURCE, stream: 0 };
    let mut story = story(Clock::Source, 2, &[(17, 20, relabel), (60, 63, relabel)]);
    story.streams.push(Stream { name: "s1".into(), ..story.streams[0].clone() });
    story.queries.truncate(2);
    for query in &mut story.queries {
        let (group, window) = (Reads::Group(None), query.windows[0].1);
        let clause = format!("FROM NAMED WINDOW :w1 ON {group} {window} WHERE");
        query.body = query.body.replace("WHERE", &clause).replace("{ WINDOW :w0", "{ WINDOW :w1");
        query.windows.push((group, window));
    }
    let record = played(story);
    for query in COUNTS {
        let alone = times(&record, query, |report| report.results == ["n=5:integer"]);
        assert!(alone.contains(&50) && !alone.contains(&10) && !alone.contains(&80), "{alone:?}");
    }
}

#[test]
fn steps_do_not_begin_at_a_late_row_from_1970() {
    let mut story = story(Clock::Data, 7, &[]);
    let first = story.streams[0].rows.iter_mut().find(|row| row.sent > at(8)).unwrap();
    (first.time, first.kind) = (Time(0), Kind::Ancient);
    story.streams[0].rows.retain(|row| !(at(7)..at(8)).contains(&row.sent));
    let record = played(story);
    COUNTS.into_iter().for_each(|query| assert_eq!(times(&record, query, |_| true)[..2], [5, 10]));
}

#[test]
fn a_step_of_the_clock_that_comes_back_within_a_minute_changes_nothing() {
    for (clock, by) in [(Clock::Arrival, YEAR), (Clock::Arrival, -YEAR), (Clock::Source, YEAR)] {
        let step = |host| (17, 67, ClockStep { host, by: seconds(by) });
        let record = played(story(clock, 2, &[SOURCE, CLIENT, SERVICE].map(step)));
        ["missing", "dropped"].iter().for_each(|mark| assert_marked(&record, mark, &[]));
        assert_unmarked_counts_are_five(&record);
    }
}

#[test]
fn time_starts_anew_when_a_clock_that_was_followed_comes_back() {
    let step = |host| (17, 110, ClockStep { host, by: seconds(YEAR) });
    let everywhere = [SOURCE, CLIENT, SERVICE].map(step);
    for faults in [&everywhere[..], &everywhere[..1]] {
        let record = played(story(Clock::Arrival, 2, faults));
        assert_time_starts_anew(&record);
        assert!(times(&record, CHAINED, |report| !report.results.is_empty()).contains(&180));
    }
}

#[test]
fn time_starts_anew_across_restarts() {
    let step = (17, 110, ClockStep { host: SOURCE, by: seconds(YEAR) });
    for host in [SOURCE, SERVICE] {
        for (from, until) in [(100, 105), (105, 115), (111, 114), (125, 130)] {
            let record = played(story(Clock::Arrival, 2, &[step, (from, until, Crash { host })]));
            assert_time_starts_anew(&record);
        }
    }
}

#[test]
fn a_query_that_was_registered_under_a_wrong_clock_goes_on_also_after_a_restart() {
    let step = |host| (5, 110, ClockStep { host, by: seconds(YEAR) });
    let restart = (140, 145, Crash { host: SERVICE });
    for clock in [Clock::Arrival, Clock::Source] {
        played(story(clock, 80, &[step(SOURCE), step(CLIENT), step(SERVICE), restart]));
        played(story(clock, 80, &[step(SERVICE), restart]));
    }
}
