//! The operators of an OMQ entry run at its source, and that changes no answer.

use crate::rig::{Meter, Rig, at, attentive, file_node, line};
use eywa_model::{Reply, ReplySink, Request, Sources, Subscription, Time};
use eywa_session::{Options, Pushdown, explain};
use eywa_source::{Node, Timing};
use eywa_syntax::StandingQuery;
use fastrand::Rng;

const PERCENT: &str = r#"transform": {"func": "percentage", "args": [40]}"#;

fn window(function: &str, size: impl ToString, rate: impl ToString) -> String {
    let (size, rate) = (size.to_string(), rate.to_string());
    format!(
        r#"aggregation": {{"function": "{function}", "window_size": {size}, "output_rate": {rate}}}"#
    )
}

fn above(least: u8) -> String {
    format!(r#"filter": {{"predicates": "x > {least}"}}"#)
}

/// A query with an entry for each list of operators.
fn query(entries: &[&[&str]], join: &str) -> String {
    let entry = |(name, operators): (usize, &&[&str])| {
        let numbered = operators.iter().zip(1..).map(|(text, n)| format!(r#", "{n}-{text}"#));
        let operators: String = numbered.collect();
        format!(r#""e{name}": {{"source": {{"kind": "meter"}}, "column": "value"{operators}}}"#)
    };
    let entries: Vec<_> = entries.iter().enumerate().map(entry).collect();
    format!(r#"{{"select": {{{}}}, "join": {{{join}}}}}"#, entries.join(", "))
}

/// What the source does after making its panes.
fn stages(operators: &[&str], limits: &str) -> Vec<String> {
    let (_folder, node) = file_node("1,a,1", &format!("labels.kind = 'meter'\n{limits}"), &[]);
    let query = StandingQuery::parse(&query(&[operators], ""), "query").unwrap();
    let text = explain(&node, query, &Options::default()).unwrap().text;
    let work = text.lines().skip_while(|line| !line.starts_with("Work function"));
    work.filter_map(|line| Some(line.trim().strip_prefix("then ")?.to_owned())).collect()
}

#[test]
fn all_operators_of_an_entry_go_to_the_source() {
    assert_eq!(
        stages(&[&window("count", 90, 60), PERCENT, &above(3), &window("max", 600, 600)], ""),
        [
            "SUM(COUNT(value)) over [RANGE 90s STEP 1m]",
            "((100 * SUM(COUNT(value))) / 40)",
            "keep where (((100 * SUM(COUNT(value))) / 40) > 3)",
            "MAX(((100 * SUM(COUNT(value))) / 40)) over [RANGE 10m STEP 10m]",
        ]
    );
}

#[test]
fn the_client_merges_panes_only_where_that_is_all_and_costs_no_more_traffic() {
    let count = |size, rate| stages(&[&window("mean", size, rate)], "").len();
    assert_eq!([count(60, 2), count(60, 60), count(61, 60), count(5, 60)], [0, 1, 1, 1]);
    assert_eq!(stages(&[&window("mean", 60, 2), &above(3)], "").len(), 2);
}

#[test]
fn the_client_goes_on_from_the_first_operator_that_the_source_would_refuse() {
    let (hourly, no_expressions) =
        (window("sum", 3600, 3600), "[limits]\noperators = ['filters', 'aggregates']");
    assert_eq!(stages(&[&hourly, &above(3), PERCENT, &above(5)], no_expressions).len(), 2);
    assert_eq!(stages(&[&hourly, &window("sum", 10_000, 1), &above(3)], "").len(), 3);
    assert_eq!(stages(&[&hourly, &window("sum", 10_001, 1), &above(3)], "").len(), 1);
}

/// A second at which all steps meet.
fn ahead() -> i64 {
    (Time::now().0 / 12_000_000 + 5) * 12
}

fn random_query(random: &mut Rng) -> String {
    let operator = |random: &mut Rng| match random.u8(..5) {
        0 => PERCENT.to_owned(),
        1 => above(random.u8(..8)),
        _ => {
            let function = random.choice(["mean", "sum", "count", "min", "max", "latest"]).unwrap();
            window(function, random.choice([2, 3, 4, 9]).unwrap(), random.u8(2..5))
        }
    };
    let entry = |random: &mut Rng| (0..random.u8(1..5)).map(|_| operator(random)).collect();
    let entries: Vec<Vec<String>> = (0..random.u8(1..3)).map(|_| entry(random)).collect();
    let entries: Vec<Vec<_>> = entries.iter().map(|e| e.iter().map(|s| &**s).collect()).collect();
    let join = random.choice(["", r#""window_size": 5"#, r#""join_column": "timestamp""#]).unwrap();
    query(&entries.iter().map(Vec::as_slice).collect::<Vec<_>>(), join)
}

/// Each query is held against itself on whole rows, in a session of its own.
#[test]
fn answers_equal_those_of_the_client_alone_with_late_rows_and_as_queries_come_and_go() {
    let mut reports = 0;
    for seed in 0..16 {
        let (mut random, node) = (Rng::with_seed(seed), Node::empty("node", None).unwrap());
        let (mut meter, mut shared) = (Meter::on(&node, "s", Timing::Told), Rig::new(node.clone()));
        let texts: Vec<_> = (0..4).map(|_| random_query(&mut random)).collect();
        let mut queries = Vec::new();
        let begin = ahead();
        for second in begin..begin + 60 {
            if second < begin + 30 && (second == begin || random.u8(..5) == 0) {
                let options = Options { since: Some(Time::now()), ..attentive() };
                for text in random.choose_multiple(&texts, 2) {
                    let mut alone = Rig::new(node.clone());
                    let plain = Options { pushdown: Pushdown::None, ..options.clone() };
                    let ids =
                        [shared.register(text, options.clone()), alone.start_with(text, plain)];
                    queries.push((ids, alone, text));
                }
            }
            if queries.len() > 2 && random.u8(..12) == 0 {
                shared.session.drop_query(queries.remove(random.usize(..queries.len())).0[0]);
            }
            for _ in 0..random.u8(..3) {
                let late = if random.u8(..6) == 0 { random.i64(1..8) } else { 0 };
                meter.read(Some(at(second - late)), "a", random.i64(0..10));
            }
            meter.progress(at(second + 1));
            for ([id, own], alone, _) in &mut queries {
                shared.reach(*id, at(second + 1));
                alone.reach(*own, at(second + 1));
            }
        }
        meter.progress(Time::END);
        for ([id, own], mut alone, text) in queries {
            let expected = alone.finish(own).unwrap();
            assert_eq!(shared.finish(id).unwrap(), expected, "seed {seed}: {text}");
            reports += expected.len();
        }
    }
    assert!(reports > 1000, "{reports}");
}

#[test]
fn a_later_copy_sees_no_earlier_row() {
    let node = Node::empty("node", None).unwrap();
    let (mut meter, mut rig) = (Meter::on(&node, "s", Timing::Told), Rig::new(node.clone()));
    let text = query(&[&[&window("sum", 6, 2), PERCENT]], "");
    let mut queries = Vec::new();
    for second in 0..10 {
        if second < 2 {
            queries
                .push(rig.start_with(&text, Options { since: Some(Time::now()), ..attentive() }));
        }
        meter.read(Some(at(second)), "a", 2);
        meter.progress(at(second + 1));
        queries.iter().for_each(|query| rig.reach(*query, at(second + 1)));
    }
    let lines = |query| rig.logs[&query].reports.iter().map(line).collect::<Vec<_>>();
    assert_eq!(lines(queries[0]), ["2: 10", "4: 20", "6: 30", "8: 30"]);
    assert_eq!(lines(queries[1]), ["2: 5", "4: 15", "6: 25", "8: 30"]);
}

#[test]
fn a_window_too_large_for_the_source_goes_on_at_the_client() {
    let rows: Vec<_> = (0..6000).map(|second| format!("{second},a,{}", second % 7)).collect();
    let more = "labels.kind = 'meter'\n[limits]\nmemory = '150 kB'";
    let (_folder, node) = file_node(&rows.join(" "), more, &[]);
    let mut rig = Rig::new(node);
    let text = query(&[&[&window("sum", 5001, 100), PERCENT]], "");
    let [pushed, plain] = [Pushdown::All, Pushdown::None].map(|pushdown| {
        let query = rig.register(&text, Options { pushdown, ..Options::default() });
        (rig.finish(query).unwrap(), rig.logs[&query].remarks.concat())
    });
    assert_eq!((pushed.0.len(), &pushed.0), (110, &plain.0));
    assert!(pushed.1.contains("with the windows on the client"), "{}", pushed.1);
}

#[test]
fn a_played_file_that_has_ended_flushes_its_windows_however_many_values_they_give() {
    let (_folder, node) = file_node("0,a,100 1,a,200", "labels.kind = 'meter'\nspeed = 5", &[]);
    let (mut rig, hours) = (Rig::new(node), window("sum", 9000, 1));
    // They give more batches than a client has credit for.
    let filters: Vec<_> = (0..100).map(above).collect();
    let entries: Vec<_> = filters.iter().map(|filter| [&*hours, filter]).collect();
    let text = query(&entries.iter().map(|entry| &entry[..]).collect::<Vec<_>>(), "");
    let query = rig.register(&text, Options { partial: true, ..Options::default() });
    assert!(rig.finish(query).unwrap().len() >= 9000);
}

/// A node on which each work function but the first loses five rows from its first batch.
struct Lossy(Node, std::sync::atomic::AtomicBool);

impl Sources for Lossy {
    fn open(&self, request: Request, mut replies: ReplySink) -> Box<dyn Subscription> {
        let mut loses = matches!(request, Request::Stream(_))
            && self.1.swap(true, std::sync::atomic::Ordering::Relaxed);
        let lose = move |mut reply| {
            if let Reply::Batch(batch) = &mut reply
                && std::mem::take(&mut loses)
            {
                batch.dropped = 5;
            }
            replies(reply);
        };
        self.0.open(request, Box::new(lose))
    }
}

#[test]
fn a_loss_in_any_work_function_marks_the_steps_of_the_queries_that_it_feeds() {
    let (_folder, node) = file_node("1,a,2 11,a,3", "labels.kind = 'meter'", &[]);
    let mut rig = Rig::new(Lossy(node, false.into()));
    // Each filter is over half of what one work function takes.
    let queries = [0, 1].map(|least| {
        let predicates = vec![format!("x>{least}"); 12_000].join("|");
        let filter = format!(r#"filter": {{"predicates": "{predicates}"}}"#);
        rig.register(&query(&[&[&window("sum", 10, 10), &filter]], ""), Options::default())
    });
    let marks = queries.map(|query| {
        assert_eq!(rig.finish(query).unwrap(), ["10: 2", "20: 3"]);
        Vec::from_iter(rig.logs[&query].reports.iter().map(|report| report.marks.dropped))
    });
    assert_eq!(marks, [[0, 0], [5, 5]]);
}
