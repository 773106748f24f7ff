//! Outputs that go on from their panes.

use crate::live::{end, send, start};
use crate::support::*;
use AggregateFunction::{Count, Max, Sum};
use eywa_model::*;
use eywa_source::Timing;

/// Builds on the plan so far, which is at first a window of no length over the panes.
type Stage = Box<dyn Fn(Plan) -> Plan>;

fn window(function: AggregateFunction, range: i64, step: i64) -> Stage {
    let [range, size] = [range, step].map(Duration::from_secs);
    let step = Step { size, offset: Duration::ZERO };
    Box::new(move |plan| {
        let rows = match plan.op().clone() {
            Op::Window { stream, output, .. } => {
                Plan::window(stream, Window::Stepped { range, step }, output)
            }
            _ => plan.windowed(range, step),
        };
        rows.aggregated_at(step, vec![Aggregate::new(function.clone(), [Expr::Column(0)])])
    })
}

fn above(least: i64) -> Stage {
    let pair = [Expr::Column(0), Expr::Const(Value::Int(least))];
    let test = Expr::call(Function::Compare(Comparison::Greater), pair);
    Box::new(move |plan| plan.filter(vec![test.clone()]))
}

fn transform(columns: Vec<Expr>) -> Stage {
    Box::new(move |plan| plan.project(columns.clone()))
}

/// A plan over the sums of `of` in panes of so many seconds.
fn staged(of: Expr, pane: i64, stages: impl IntoIterator<Item = Stage>) -> Output {
    let panes = sum(of, pane, Select::default());
    let leaf = Op::Window {
        sequences: Vec::new(),
        stream: STREAM.into(),
        window: Window::MOMENT,
        output: panes.clone(),
    };
    let then = stages.into_iter().fold(Plan::new(leaf), |plan, stage| stage(plan));
    Output { then: Some(then), ..panes }
}

/// Takes each batch from a new request, as after an outage.
fn in_pieces(sources: &dyn Sources, mut work: StreamWork) -> (Batch, usize) {
    let (mut all, mut pieces) = (Batch::default(), 0);
    while all.cursor.progress < Time::END {
        // A slow replay sends batches that are no further than the cursor that it was given.
        let resumed = all.cursor.progress;
        all.append(Asked::stream(sources, &work).until(|piece| piece.cursor.progress > resumed));
        (work.resume, pieces) = (Some(all.cursor), pieces + 1);
    }
    (all, pieces)
}

#[test]
fn only_the_values_that_pass_all_stages_are_sent() {
    let site = Site::with_rows(30, "");
    let node = site.open();
    let sums = staged(column(&node, "n"), 10, [window(Sum, 20, 10), above(200)]);
    // The sums at 10 s to 40 s are 45, 190, 390 and 245.
    let all = Asked::stream(&node, &work(&node, sums)).until_end();
    assert_eq!((times(&all), numbers(&all)), (vec![at(30), at(40)], vec![390, 245]));
}

#[test]
fn resuming_after_every_batch_gives_each_value_once_and_from_whole_windows() {
    let site = Site::with_rows(9000, "");
    let node = site.open();
    let n = column(&node, "n");
    let mut work =
        work(&node, staged(n.clone(), 1, [window(Sum, 2000, 1), window(Max, 1500, 500)]));
    work.outputs.extend([staged(n.clone(), 1, [window(Sum, 3, 1)]), sum(n, 7, Select::default())]);
    let (whole, (all, pieces)) = (Asked::stream(&node, &work).until_end(), in_pieces(&node, work));
    assert!(pieces > 2, "{pieces}");
    assert_eq!(all.outputs, whole.outputs);
    let sum_before = |end: i64| (end - 2000..end).filter(|n| (0..9000).contains(n)).sum::<i64>();
    let greatest = |step: i64| (step * 500 - 1500..step * 500).map(sum_before).max().unwrap();
    assert_eq!(numbers(&all), Vec::from_iter((1..=24).map(greatest)));
}

#[test]
fn a_few_rows_with_many_values_come_in_batches_that_can_be_resumed() {
    let site = Site::new(&[("node.toml", "[limits]\nmemory = '1 MB'")]);
    let (node, mut publisher) = start(&site, Timing::Told);
    publisher.progress(at(110_000));
    send(&mut publisher, (0..12).map(|n| n * 10_000));
    // This row is late for its pane.
    send(&mut publisher, [109_990]);
    end(&mut publisher);
    let mut work = work(&node, staged(Expr::Column(1), 1, [window(Count, 10_000, 1)]));
    work.outputs.push(sum(Expr::Column(1), 10, Select::default()));
    let (all, pieces) = in_pieces(&node, work);
    assert!(pieces > 5, "{pieces}");
    assert_eq!(times(&all), Vec::from_iter((1..=120_000).map(at)));
    let has_late_row = |second| (110_000..=119_990).contains(&second);
    assert_eq!(
        numbers(&all),
        Vec::from_iter((1..=120_000).map(|s| 1 + i64::from(has_late_row(s))))
    );
    assert_eq!((all.outputs[1].1.len(), all.late), (13, vec![(at(110_000), 1)]));
}

#[test]
fn copies_of_an_output_count_towards_the_size_of_a_batch() {
    let site = Site::with_rows(1, "[limits]\nmemory = '4 MB'");
    let node = site.open();
    let mut work = work(&node, staged(column(&node, "n"), 1, [window(Count, 2000, 1)]));
    work.outputs = vec![work.outputs[0].clone(); 100];
    let all = Asked::stream(&node, &work).until_end();
    assert_eq!(Vec::from_iter(all.outputs.iter().map(|(_, rows)| rows.len())), [2000; 100]);
}

#[test]
fn a_full_reader_that_the_input_waits_for_keeps_no_other_from_finishing_its_windows() {
    let node = format!(
        "[[stream]]\niri = '{STREAM}'\nfollow = 's.csv'\nclock = 'data'\ntime = 't'\n\
         columns = {{ n = 'integer' }}"
    );
    let site = Site::new(&[("node.toml", &node), ("s.csv", "t,n\n0,1\n20000,1\n20000,1\n")]);
    let node = site.open();
    let counts = |ranges: std::ops::Range<i64>| {
        let count = |range| staged(Expr::Column(1), 1, [window(Count, range, 1)]);
        StreamWork { outputs: ranges.map(count).collect(), ..work(&node, Output::default()) }
    };
    let [_stalled, heavy] =
        [9000..9002, 9000..9012].map(|ranges| Asked::stream(&node, &counts(ranges)));
    assert_eq!(numbers(&heavy.until(|all| all.cursor.progress > at(10_000))), [1; 9000]);
}

#[test]
fn a_restart_refills_the_windows_from_the_spool_with_their_late_rows() {
    let site = Site::new(&[("node.toml", "")]);
    let timing = Timing::Data { lateness: Duration::ZERO };
    let (node, mut publisher) = start(&site, timing);
    let mut sums = work(&node, staged(Expr::Column(1), 10, [window(Sum, 30, 10), above(0)]));
    [1, 12, 25, 3, 31].into_iter().for_each(|n| send(&mut publisher, [n]));
    let before = Asked::stream(&node, &sums).until(|all| all.cursor.progress == at(31));
    assert_eq!(numbers(&before), [1, 13, 41]);
    drop((publisher, node));

    let (node, mut publisher) = start(&site, timing);
    send(&mut publisher, [14]);
    end(&mut publisher);
    sums.resume = Some(before.cursor);
    let after = Asked::stream(&node, &sums).until_end();
    assert_eq!((numbers(&after), after.dropped), (vec![82, 56, 31], 0));
}

#[test]
fn a_value_is_sent_when_its_time_comes_though_nobody_asks_and_no_row_follows() {
    let site = Site::new(&[("node.toml", "")]);
    let (node, mut publisher) = start(&site, Timing::Arrival);
    let asked = Asked::stream(&node, &work(&node, staged(Expr::Column(1), 1, [window(Sum, 2, 1)])));
    send(&mut publisher, [7]);
    assert_eq!(numbers(&asked.until(|all| numbers(all).len() == 2)), [7, 7]);
}

#[test]
fn an_output_that_is_given_up_no_longer_holds_the_cursor_back() {
    let site = Site::new(&[("node.toml", "")]);
    let (node, mut publisher) = start(&site, Timing::Data { lateness: Duration::ZERO });
    let mut work = work(&node, staged(Expr::Column(1), 10, [window(Sum, 10, 10)]));
    work.outputs.push(staged(Expr::Column(1), 10, [window(Sum, 1000, 10)]));
    let asked = Asked::stream(&node, &work);
    let mut rows_to_replay = |n| {
        send(&mut publisher, [n]);
        asked.subscription.wake_at(at(n - 1));
        let all = asked.until(|all| all.cursor.progress == at(n));
        (all.cursor.next - all.cursor.replay, numbers(&all))
    };
    assert_eq!([1, 11, 21].map(&mut rows_to_replay), [(1, vec![]), (2, vec![1]), (3, vec![11])]);
    asked.subscription.give_up(vec![1]);
    rows_to_replay(22);
    assert_eq!(rows_to_replay(31), (1, vec![43]));
}

#[test]
fn stages_that_are_malformed_or_ruled_out_are_refused_with_the_reason() {
    let site = Site::with_rows(3, "[limits]\noperators = ['aggregates', 'expressions']");
    let node = site.open();
    let after_sum = |stage| staged(Expr::Column(2), 1, [window(Sum, 1, 1), stage]);
    let twice = Expr::call(
        Function::Named(NamedFunction::find("CONCAT").unwrap()),
        vec![Expr::Column(0); 2],
    );
    let often = Step { size: Duration(1), offset: Duration::ZERO };
    let pulse = move |plan| Plan::new(Op::Events(Events::Pulse(often), vec![plan]));
    let other_panes = sum(Expr::Column(2), 7, Select::default()).panes;
    let cases = [
        (after_sum(Box::new(pulse)), "one value at each step"),
        (
            after_sum(Box::new(move |plan| plan.windowed(Duration(1), often))),
            "must end with events",
        ),
        (Output { panes: other_panes, ..after_sum(window(Sum, 1, 1)) }, "merging whole panes"),
        (staged(Expr::Column(2), 1, [above(0)]), "merging whole panes"),
        (Output { panes: None, ..after_sum(window(Sum, 1, 1)) }, "merging whole panes"),
        (staged(Expr::Column(2), 1, (0..41).map(|_| window(Sum, 1, 1))), "160 operators"),
        (staged(Expr::Column(2), 2, [window(Sum, 3, 2)]), "merging whole panes"),
        (after_sum(window(Sum, 10_001, 1)), "10000 values for one row"),
        (after_sum(window(Sum, 1, 0)), "no length"),
        (after_sum(window(Sum, 0, 1)), "no length"),
        (after_sum(window(AggregateFunction::GroupConcat(",".into()), 1, 1)), "not one of"),
        (after_sum(transform(vec![twice])), "must be arithmetic"),
        (after_sum(transform(vec![Expr::Column(0); 2])), "one value"),
        (after_sum(transform(vec![Expr::Column(1)])), "column 1 of 1"),
        (after_sum(above(0)), "not accept filters"),
    ];
    for (output, reason) in cases {
        let refusal = Asked::stream(&node, &work(&node, output)).refusal();
        assert!(refusal.contains(reason), "{refusal}");
    }
}
