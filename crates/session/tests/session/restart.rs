//! Queries that outlast their session.

use crate::late::{arrivals, in_order, over, queries_of_what_is_new, send, stepped_queries, told};
use crate::rig::{Log, Meter, Rig, at, attentive, line, solutions};
use eywa_model::{Duration, Results, Rows, Time};
use eywa_session::{Options, QueryId, Session};
use eywa_source::{Node, Timing};
use std::sync::Arc;
use tempfile::TempDir;

/// One stored query, kept as a service would keep it.
struct Stored {
    folder: TempDir,
    options: Options,
    rig: Rig,
    query: QueryId,
}

impl Stored {
    fn new(node: &Node, text: &str, options: Options) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let options = Options { key: Some(7), since: Some(Time::now()), ..options };
        let mut rig = rig_on(node, &folder);
        let query = rig.start_with(text, options.clone());
        Self { folder, options, rig, query }
    }

    fn log(&self) -> &Log {
        &self.rig.logs[&self.query]
    }

    fn reach(&mut self, second: i64) {
        self.rig.reach(self.query, at(second));
        self.rig.session.checkpoint();
    }

    /// Ends the session, cleanly or not, and goes on with this text on this node.
    fn restart(&mut self, is_clean: bool, node: &Node, text: &str) {
        let status = self.rig.session.status(self.query).unwrap();
        if is_clean {
            self.rig.session.stop();
        }
        let reports = std::mem::take(&mut self.rig.logs.get_mut(&self.query).unwrap().reports);
        let log = Log { reports, ..Log::default() };
        let options = Options {
            resume_from: status.time,
            corrected_until: status.corrected_until,
            results: self.options.changes.then(|| added_up(&log)),
            ..self.options.clone()
        };
        self.rig.session = Session::new(Arc::new(node.clone()));
        self.rig = rig_on(node, &self.folder);
        self.query = self.rig.register(text, options);
        self.rig.logs.insert(self.query, log);
    }

    fn standing(&self) -> String {
        let mut rows: Vec<_> = added_up(self.log()).iter().map(<[_]>::to_vec).collect();
        rows.sort_by_key(|row| format!("{row:?}"));
        let mut sorted = Rows::new(1);
        rows.iter().for_each(|row| sorted.push_slice(row));
        solutions(&Results::Solutions(sorted.into()))
    }
}

fn rig_on(node: &Node, folder: &TempDir) -> Rig {
    let session = Session::with_store(Arc::new(node.clone()), folder.path(), |key| key == 7);
    Rig { session: session.unwrap(), logs: Default::default() }
}

/// The sum of changes to results of one column. It panics if one goes that has not come.
fn added_up(log: &Log) -> Rows {
    let mut standing = Vec::new();
    for report in &log.reports {
        if let (Results::Solutions(came), Some(Results::Solutions(gone))) =
            (&report.results, &report.removed)
        {
            for cell in gone.cells() {
                standing.remove(standing.iter().position(|own| own == cell).unwrap());
            }
            standing.extend_from_slice(came.cells());
        }
    }
    Rows::from_cells(1, standing.len(), standing).unwrap()
}

#[test]
fn restarts_change_no_answer_and_lose_no_correction() {
    let texts = stepped_queries().map(|text| (text, true)).into_iter();
    for (text, is_stepped) in texts.chain(queries_of_what_is_new().map(|text| (text, false))) {
        for seed in 0..4 {
            let ((node, mut meter), rows) = (told(), arrivals(seed));
            let (mut stored, mut random) =
                (Stored::new(&node, &text, attentive()), fastrand::Rng::with_seed(seed));
            for row in &rows {
                send(&mut meter, *row);
                if random.bool() {
                    stored.reach(row.0);
                }
                if random.u8(..5) == 0 {
                    stored.restart(random.bool(), &node, &text);
                }
            }
            meter.progress(Time::END);
            stored.rig.finish(stored.query).unwrap();
            let (log, expected) = (stored.log(), in_order(&text, attentive(), &rows));
            if is_stepped {
                assert_eq!(log.corrected(), expected.corrected(), "{seed}: {text}");
            } else {
                assert_eq!(log.all_results(), expected.all_results(), "{seed}: {text}");
            }
            assert!(log.reports.iter().all(|report| report.marks.dropped == 0), "{seed}: {text}");
        }
    }
}

#[test]
fn windows_outlast_the_rows_at_their_source() {
    let latest = ["LATEST PER sensor", "LATEST PER sensor RANGE 1h"];
    for window in ["ROWS 1 PER sensor", "ROWS 3 STEP 2", "RANGE 1h", "ALL"].iter().chain(&latest) {
        let sum = over("(SUM(?v) AS ?sum)", window, "}");
        let (node, mut meter) = told();
        let mut stored = Stored::new(&node, &sum, Options { changes: true, ..attentive() });
        for row in [(1, 1, "a", 1), (2, 2, "b", 20), (3, 3, "c", 300)] {
            send(&mut meter, row);
        }
        meter.progress(at(4));
        stored.reach(4);
        // A node without a spool starts with nothing.
        let (node, mut meter) = told();
        stored.restart(true, &node, &sum);
        stored.rig.until(|_| meter.0.is_read());
        send(&mut meter, (5, 5, "d", 4000));
        meter.progress(at(6));
        stored.reach(6);
        assert_eq!(
            stored.standing(),
            if window.contains("STEP") { "4320" } else { "4321" },
            "{window}"
        );
    }
}

#[test]
fn restarts_move_no_session_no_timer_and_no_lasting_result() {
    let silent = "FILTER(TOTAL_SECONDS(NOW() - TIME(?r)) > 3) }";
    for (text, lasting) in [
        (over("(SUM(?v) AS ?sum)", "SESSION 3s PER sensor", "} GROUP BY ?s"), None),
        (over("(PREVIOUS(?v PER ?s) AS ?before)", "RANGE 2s", "}"), None),
        (over("?s", "LATEST PER sensor", silent), Some(0)),
        (over("?s", "LATEST PER sensor", "FILTER(?v > 2) }"), Some(4)),
        (over("?s", "RANGE 3s", "} GROUP BY ?s"), Some(6)),
    ] {
        let options = Options {
            changes: lasting.is_some(),
            lasting: Duration::from_secs(lasting.unwrap_or(0)),
            ..attentive()
        };
        for seed in 0..3 {
            let mut rows: Vec<_> = arrivals(seed).iter().map(|r| (r.1, r.1, r.2, r.3)).collect();
            rows.sort_unstable();
            let ((node, mut meter), mut random) = (told(), fastrand::Rng::with_seed(seed));
            let mut stored = Stored::new(&node, &text, options.clone());
            for row in &rows {
                send(&mut meter, *row);
                stored.reach(row.0);
                if random.u8(..5) == 0 {
                    stored.restart(random.bool(), &node, &text);
                }
            }
            meter.progress(Time::END);
            let lines = stored.rig.finish(stored.query).unwrap();
            let expected = in_order(&text, options.clone(), &rows);
            assert!(lines.len() > 2, "{text}");
            assert_eq!(lines, Vec::from_iter(expected.reports.iter().map(line)), "{seed}: {text}");
        }
    }
}

#[test]
fn changes_add_up_across_an_edit_of_the_query() {
    for (window, order) in [("ROWS 1 PER sensor", ""), ("RANGE 1h", "ORDER BY DESC(?v)")] {
        let above = |limit| over("?s", window, &format!("FILTER (?v > {limit}) }} {order}"));
        let (node, mut meter) = told();
        let mut stored = Stored::new(&node, &above(30), Options { changes: true, ..attentive() });
        for row in [(1, 1, "a", 20), (2, 2, "b", 50), (3, 3, "c", 70)] {
            send(&mut meter, row);
        }
        let mut standing = Vec::new();
        for (second, limit) in [(4, 60), (5, 10), (6, 10), (7, 10)] {
            meter.progress(at(second));
            stored.reach(second);
            standing.push(stored.standing());
            stored.restart(second % 2 == 0, &node, &above(limit));
        }
        assert_eq!(standing, ["b | c", "c", "a | b | c", "a | b | c"], "{window}");
        assert_eq!(stored.log().all_results(), ["a", "b", "b", "c"], "{window}");
    }
}

#[test]
fn a_long_journal_is_trimmed_behind_its_checkpoints_and_goes_with_its_query() {
    let node = Node::empty("node", None).unwrap();
    let mut meter = Meter::on(&node, "s", Timing::Told);
    let text = over("(STRLEN(STR(?s)) + ?v AS ?n)", "ROWS 1", "}");
    let mut stored = Stored::new(&node, &text, Options { changes: true, ..attentive() });
    let mut random = fastrand::Rng::with_seed(1);
    for second in 1..=60 {
        let sensor: String =
            std::iter::repeat_with(|| random.alphanumeric()).take(50_000).collect();
        meter.read(Some(at(second)), &sensor, second);
        meter.progress(at(second + 1));
        stored.reach(second + 1);
    }
    let bytes = |stored: &Stored| {
        let folders = stored.folder.path().read_dir().unwrap().flatten();
        let files = folders.flat_map(|folder| folder.path().read_dir().unwrap().flatten());
        files.map(|file| file.metadata().unwrap().len()).sum::<u64>()
    };
    let began = std::time::Instant::now();
    while bytes(&stored) > 500_000 {
        assert!(began.elapsed().as_secs() < 60, "the journal keeps {} bytes", bytes(&stored));
        stored.rig.session.turn(std::time::Duration::from_millis(20), &mut |_, _| {});
        stored.rig.session.checkpoint();
    }
    let before = stored.standing();
    let (node, mut meter) = told();
    stored.restart(false, &node, &text);
    meter.progress(at(99));
    stored.reach(99);
    assert_eq!(stored.standing(), before);
    stored.rig.session.drop_query(stored.query);
    stored.rig.session.forget(7);
    assert_eq!(bytes(&stored), 0);
}

#[test]
fn the_present_results_are_told_of_a_query_that_reports_only_what_is_new() {
    let (node, mut meter) = told();
    let mut stored = Stored::new(&node, &over("?v", "RANGE 5s", "}"), attentive());
    [(1, 1, "a", 1), (4, 4, "a", 2), (7, 7, "a", 3)]
        .into_iter()
        .for_each(|row| send(&mut meter, row));
    meter.progress(at(8));
    stored.reach(8);
    let query = stored.query;
    stored.rig.session.ask_present(query);
    stored.rig.until(|rig| rig.logs[&query].present.is_some());
    assert_eq!(solutions(&stored.log().present.clone().flatten().unwrap().results), "2 | 3");
}

#[test]
fn a_loss_is_still_marked_after_an_edit_that_reads_the_source_anew() {
    let sum = |more| over(&format!("(SUM(?v) AS ?sum) {more}"), "RANGE 100s STEP 1s", "}");
    for is_edited_at_once in [true, false] {
        let (node, mut meter) = told();
        let mut stored = Stored::new(&node, &sum(""), attentive());
        send(&mut meter, (1, 1, "a", 100));
        meter.progress(at(3));
        stored.reach(3);
        let (node, mut meter) = told();
        for (second, more) in
            [(5, if is_edited_at_once { "(MAX(?v) AS ?m)" } else { "" }), (8, "(MIN(?v) AS ?m)")]
        {
            stored.restart(true, &node, &sum(more));
            send(&mut meter, (second, second, "a", 1));
            meter.progress(at(second + 2));
            stored.reach(second + 2);
            assert!(stored.log().reports.last().unwrap().marks.dropped > 0, "{second}: {more}");
            let query = stored.query;
            stored.rig.session.ask_present(query);
            stored.rig.until(|rig| rig.logs[&query].present.is_some());
            assert!(stored.log().present.clone().flatten().unwrap().marks.dropped > 0);
        }
    }
}

#[test]
fn a_query_that_has_had_no_row_says_at_once_that_it_has_no_present_results() {
    let (node, _meter) = told();
    let mut stored = Stored::new(&node, &over("?v", "RANGE 5s", "}"), attentive());
    let (query, began) = (stored.query, std::time::Instant::now());
    stored.rig.until(|_| began.elapsed().as_millis() > 100);
    stored.rig.session.ask_present(query);
    stored.rig.until(|rig| rig.logs[&query].present.is_some());
    assert_eq!(stored.log().present, Some(None));
}

#[test]
fn a_late_row_in_a_snapshot_still_marks_the_next_step() {
    let text =
        format!("REGISTER ISTREAM :q AS {}", over("?s ?v", "LATEST PER sensor STEP 10s", "}"));
    let (node, mut meter) = told();
    let mut stored = Stored::new(&node, &text, attentive());
    send(&mut meter, (5, 5, "a", 1));
    send(&mut meter, (12, 8, "b", 2));
    meter.progress(at(14));
    stored.reach(14);
    stored.restart(true, &node, &text);
    meter.progress(at(21));
    stored.reach(21);
    let reports = stored.log().reports.iter();
    let reports: Vec<_> =
        reports.map(|own| (own.time, own.results.len(), own.marks.late)).collect();
    assert_eq!(reports, [(at(10), 1, 0), (at(20), 1, 1)]);
}
