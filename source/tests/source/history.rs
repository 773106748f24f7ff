use crate::live::{end, moment, new_stream, send, send_in_hundreds, site, start};
use crate::support::*;
use eywa_model::*;
use eywa_source::{Node, Timing};

const PROMPT: Timing = Timing::Data { lateness: Duration::ZERO };

fn history(node: &Node, from: Time, output: impl Into<Output>) -> StreamWork {
    StreamWork { since: moment(), from, history: true, ..work(node, output) }
}

/// Each batch, up to the stream's end.
fn batches(asked: &Asked) -> Vec<Batch> {
    let mut all = vec![asked.batch()];
    while all[all.len() - 1].cursor.progress < Time::END {
        all.push(asked.batch());
    }
    all
}

#[test]
fn no_row_of_history_is_late_and_progress_is_held_no_further_than_needed() {
    let site = site("sync = false");
    let (node, mut publisher) = start(&site, PROMPT);
    send_in_hundreds(&mut publisher, 0..40_000);
    send(&mut publisher, [20_000, 3]);
    send_in_hundreds(&mut publisher, 40_000..60_000);
    let work = history(&node, at(100), Select::of_columns([1]));
    send(&mut publisher, [500]);
    end(&mut publisher);
    let all = batches(&Asked::stream(&node, &work));
    let (mut told, mut rows) = (Time::START, Vec::new());
    for batch in &all {
        assert!(batch.outputs.iter().all(|(_, rows)| rows.iter().all(|(_, due, _)| due >= told)));
        rows.extend(numbers(batch));
        told = batch.cursor.progress;
    }
    assert_eq!(
        rows,
        Vec::from_iter((100..40_000).chain([20_000]).chain(40_000..60_000).chain([500]))
    );
    assert_eq!(all.iter().flat_map(|batch| &batch.late).collect::<Vec<_>>(), [&(at(59_999), 1)]);
    for held in [at(1000)..at(19_999), at(20_000)..at(20_001), at(40_000)..at(59_000)] {
        assert!(all.iter().any(|batch| held.contains(&batch.cursor.progress)), "{held:?}");
    }
    assert!(all.iter().all(|batch| batch.gaps.is_empty() && batch.dropped == 0));
}

#[test]
fn history_resumes_from_any_cursor_with_the_panes_of_the_sorted_rows() {
    let site = site("sync = false");
    let (node, mut publisher) = start(&site, PROMPT);
    for first in (0..30_000).step_by(1000) {
        send(&mut publisher, (first..first + 1000).chain((first >= 5000).then_some(first - 5000)));
    }
    let work = history(&node, at(0), sum(Expr::Column(1), 2, Select::default()));
    end(&mut publisher);
    let again = |n: i64| if n % 1000 == 0 && n < 25_000 { n } else { 0 };
    let expected = Vec::from_iter((0..30_000).step_by(2).map(|n| 2 * n + 1 + again(n)));
    let (mut sums, mut resume) = (Vec::new(), None::<Cursor>);
    while resume.is_none_or(|cursor| cursor.progress < Time::END) {
        let asked = Asked::stream(&node, &StreamWork { resume, ..work.clone() });
        let batch = asked.until(|all| !all.outputs.is_empty() || all.cursor.progress == Time::END);
        sums.extend(numbers(&batch));
        resume = Some(batch.cursor);
    }
    assert_eq!(sums, expected);
}

#[test]
fn history_that_the_spool_lacks_is_a_gap_unless_whatever_is_there_will_do() {
    let site = site("size = '64 kB'\nsync = false");
    let (node, mut publisher) = start(&site, PROMPT);
    send_in_hundreds(&mut publisher, 1000..1100);
    let ask = |from| Asked::stream(&node, &history(&node, from, Select::of_columns([1])));
    let lost = |from, to| [Gap { from, to, is_stamped: false, is_lost: true }];
    assert_eq!(ask(at(5)).batch().gaps, lost(at(5), at(1000)));
    assert_eq!(ask(at(1000)).batch().gaps, []);

    send_in_hundreds(&mut publisher, 1100..200_000);
    end(&mut publisher);
    let there = ask(Time::START).until_end();
    let oldest = numbers(&there)[0];
    assert!(oldest > 1100 && there.gaps.is_empty() && there.dropped == 0);
    let all = ask(at(1050)).until_end();
    assert_eq!((&*all.gaps, all.dropped), (&lost(at(1050), at(oldest - 1).next())[..], 0));
    assert_eq!(ask(at(oldest)).until_end().gaps, []);
}

#[test]
fn a_long_pane_leaves_in_parts_and_outlives_a_small_spool() {
    let site = site("size = '64 kB'\nsync = false");
    let mut resume = None;
    let mut total = 0;
    for first in (0..200_000).step_by(10_000) {
        let (node, mut publisher) = start(&site, PROMPT);
        let work = StreamWork {
            resume,
            ..work(&node, sum(Expr::Column(1), 1_000_000, Select::default()))
        };
        let asked = Asked::stream(&node, &work);
        send_in_hundreds(&mut publisher, first..first + 10_000);
        let mut is_last = false;
        while !is_last {
            asked.subscription.wake_at(at(first + 9998));
            let batch = asked.batch();
            assert!(batch.dropped == 0 && (batch.outputs.is_empty() || batch.is_checkpoint));
            total += numbers(&batch).iter().sum::<i64>();
            is_last = batch.cursor.progress == at(first + 9999);
            resume = batch.is_checkpoint.then_some(batch.cursor).or(resume);
        }
        if first == 190_000 {
            end(&mut publisher);
            total += numbers(&asked.until_end()).iter().sum::<i64>();
        }
    }
    assert_eq!(total, (0..200_000).sum::<i64>());
}

#[test]
fn late_rows_of_one_commit_and_pane_share_a_partial() {
    let node = Node::empty("test", None).unwrap();
    let mut publisher = node.publish(new_stream(PROMPT, "n")).unwrap();
    send(&mut publisher, [31, 1, 2, 12, 32, 3, 41, 4]);
    end(&mut publisher);
    let all =
        Asked::stream(&node, &work(&node, sum(Expr::Column(1), 10, Select::default()))).until_end();
    assert_eq!(numbers(&all), [6, 12, 4, 63, 41]);
    assert_eq!(all.outputs[0].1.late, [(0, at(31)), (1, at(31)), (2, at(41))]);
}

#[test]
fn a_node_that_writes_nothing_reads_the_spool_of_one_that_runs_and_follows_it() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let text = format!(
        "[[stream]]\niri = '{STREAM}'\nhttp = {{ listen = {port} }}\ncolumns = {{ n = 'integer' }}"
    );
    let site = Site::new(&[("node.toml", &text)]);
    let _staying = Node::start(&site.path("node.toml")).unwrap();
    post(port, r#"{"n":1}"#);
    let trial = site.open();
    let asked = Asked::stream(&trial, &history(&trial, Time::START, Select::of_columns([1])));
    assert_eq!(numbers(&asked.until(|all| !all.outputs.is_empty())), [1]);
    post(port, r#"{"n":2}"#);
    let wanted = Time::now();
    asked.subscription.wake_at(wanted);
    assert_eq!(numbers(&asked.until(|all| all.cursor.progress > wanted)), [2]);
}

#[test]
fn a_recorded_stream_begins_at_from() {
    let site = Site::with_rows(10, "");
    let node = site.open();
    let work = history(&node, at(7), select([], [column(&node, "n")]));
    assert_eq!(numbers(&Asked::stream(&node, &work).until_end()), [7, 8, 9]);
}
