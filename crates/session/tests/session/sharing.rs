use crate::rig::{Meter, Rig, at, attentive, file_node, work_functions};
use eywa_model::{Diagnostic, Duration, Reply, ReplySink, Request, Sources, Subscription};
use eywa_session::Options;
use eywa_source::{Node, Timing};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

fn values(variable: &str, filter: &str) -> String {
    format!(
        "SELECT RSTREAM ?{variable} FROM NAMED WINDOW :w ON :s [RANGE 2s STEP 1s]
         WHERE {{ WINDOW :w {{ ?r :value ?{variable} {filter} }} }}"
    )
}

#[test]
fn queries_that_start_together_share_one_work_function_whatever_their_names() {
    let node = Node::empty("node", None).unwrap();
    let (mut meter, mut rig) = (Meter::on(&node, "s", Timing::Told), Rig::new(node.clone()));
    let queries = ["a", "b", "c"].map(|variable| rig.register(&values(variable, ""), attentive()));
    rig.until(|_| work_functions(&node) > 0);
    meter.read(Some(at(1)), "a", 7);
    meter.progress(at(3));
    rig.reach(queries[0], at(3));
    assert_eq!(work_functions(&node), 1);
    assert_eq!(rig.session.status(queries[2]).unwrap().rows, 1);
}

#[test]
fn queries_that_start_together_share_their_work_however_they_found_the_stream() {
    let broker = eywa_broker::Broker::start("127.0.0.1:0", Default::default()).unwrap();
    let (brokers, node) = ([broker.address().to_owned()], Node::empty("node", None).unwrap());
    let mut meter = Meter::on(&node, "s", Timing::Told);
    let _server = node.serve(&brokers, Default::default()).unwrap();
    let mut rig = Rig::new(eywa_net::Network::connect(&brokers, Default::default()).unwrap());
    let queries = [":s", "LABELS(kind = 'meter')"]
        .map(|stream| rig.register(&values("v", "").replace(":s", stream), attentive()));
    meter.progress(at(3));
    queries.into_iter().for_each(|query| rig.reach(query, at(3)));
    assert_eq!(work_functions(&node), 1);
}

#[test]
fn dropping_a_query_frees_its_work_and_leaves_the_others_as_they_were() {
    let node = Node::empty("node", None).unwrap();
    let (mut meter, mut rig) = (Meter::on(&node, "s", Timing::Told), Rig::new(node.clone()));
    let [kept, dropped] = ["FILTER (?v < 5)", "FILTER (?v > 5)"]
        .map(|filter| rig.register(&values("v", filter), attentive()));
    rig.until(|_| work_functions(&node) > 0);
    meter.read(Some(at(1)), "a", 1);
    meter.progress(at(2).next());
    rig.reach(kept, at(2).next());
    rig.session.drop_query(dropped);
    meter.read(Some(at(3)), "a", 9);
    meter.read(Some(at(3)), "a", 3);
    meter.progress(at(6));
    rig.reach(kept, at(6));
    assert_eq!(rig.session.status(kept).unwrap().rows, 2, "the 9 has no reader");
    let lines: Vec<_> = rig.logs[&kept].reports.iter().map(crate::rig::line).collect();
    assert_eq!(lines, ["2: 1", "3: 1", "4: 3", "5: 3"]);
    rig.session.drop_query(kept);
    rig.until(|_| work_functions(&node) == 0);
}

#[test]
fn a_later_query_sees_no_earlier_row() {
    let (_folder, node) = file_node("0,a,1 1,a,1", "speed = 50\nloop = true", &[]);
    let mut rig = Rig::new(node.clone());
    let count = "SELECT (COUNT(*) AS ?n) FROM NAMED WINDOW :w ON :s [RANGE 200ms STEP 100ms] WHERE { WINDOW :w { ?r :value ?v } }";
    let first = rig.start(count);
    rig.until(|rig| !rig.logs[&first].reports.is_empty());
    let second = rig.start_with(count, Options { partial: true, ..Options::default() });
    rig.until(|rig| rig.logs[&second].reports.len() > 4);

    let count_of = |report: &eywa_model::Report| {
        crate::rig::solutions(&report.results).parse::<i64>().unwrap()
    };
    assert!(count_of(&rig.logs[&second].reports[0]) <= 5);
    for log in rig.logs.values() {
        assert!(log.reports.iter().all(|report| report.marks.partial || count_of(report) == 10));
        assert!(
            log.reports
                .windows(2)
                .all(|pair| pair[1].time - pair[0].time == Duration::from_millis(100))
        );
    }
}

#[test]
fn a_stream_is_received_once_for_queries_on_different_streams_and_none_holds_up_another() {
    let node = Node::empty("node", None).unwrap();
    let [mut meter, mut slow] = ["s", "slow"].map(|name| Meter::on(&node, name, Timing::Told));
    let mut rig = Rig::new(node.clone());
    let bulky = values("v", "; :sensor ?s")
        .replace("RSTREAM ?v", "RSTREAM ?v (STRLEN(CONCAT(STR(?s), STR(RAND()))) > 0 AS ?b)");
    let alone = rig.register(&bulky, attentive());
    let beside = bulky.replace("WHERE", "FROM NAMED WINDOW :x ON :slow [RANGE 2s STEP 1s] WHERE");
    let beside = rig.register(&beside, attentive());
    rig.until(|_| slow.0.is_read() && meter.0.is_read());
    assert_eq!(work_functions(&node), 2);
    for second in 1..=80 {
        meter.read(Some(at(second)), &"a".repeat(100_000), second);
        meter.progress(at(second + 1));
        rig.reach(alone, at(second + 1));
    }
    assert_eq!(work_functions(&node), 2, "the query that waits reads on in the journal");
    meter.progress(eywa_model::Time::END);
    slow.progress(eywa_model::Time::END);
    let reports = rig.finish(alone).unwrap();
    assert_eq!((reports.len(), reports[79].as_str()), (81, "81: 79 true | 80 true"));
    assert_eq!(rig.finish(beside).unwrap(), reports);
}

#[test]
fn a_query_past_its_memory_limit_fails_alone() {
    let rows: Vec<_> = (0..300).map(|n| format!("1,a,{n}")).collect();
    let (_folder, node) = file_node(&rows.join(" "), "", &[]);
    let mut rig = Rig::new(node);
    let over = |pattern| {
        format!(
            "SELECT (MAX(?a + ?b) AS ?m) FROM NAMED WINDOW :w ON :s [RANGE 1s] WHERE {{ WINDOW :w {{ {pattern} }} }}"
        )
    };
    let options = Options { memory_limit: 1 << 20, ..Options::default() };
    let greedy = rig.register(&over("[] :value ?a . [] :value ?b"), options.clone());
    let modest = rig.register(&over("[] :value ?a, ?b"), options);
    assert!(rig.finish(greedy).unwrap_err().contains("memory limit"));
    assert_eq!(rig.finish(modest).unwrap(), ["1: 598", "2: "]);
}

#[test]
fn a_query_that_a_source_stops_takes_no_other_with_it() {
    let rows: Vec<_> = (0..5000).map(|n| format!("1,s{n},1")).collect();
    let (_folder, node) = file_node(&rows.join(" "), "[limits]\nmemory = '300 kB'", &[]);
    let mut rig = Rig::new(node);
    let sum = |group| {
        format!(
            "SELECT (SUM(?v) AS ?sum) FROM NAMED WINDOW :w ON :s [RANGE 5s STEP 5s] WHERE {{ WINDOW :w {{ ?r :sensor ?s ; :value ?v }} }} {group}"
        )
    };
    let [greedy, modest] =
        ["GROUP BY ?s", ""].map(|group| rig.register(&sum(group), Options::default()));
    assert!(rig.finish(greedy).unwrap_err().contains("memory"));
    assert_eq!(rig.finish(modest).unwrap(), ["5: 5000"]);
}

/// A node that counts the rows which leave it.
struct Counted(Node, Arc<AtomicUsize>);

impl Sources for Counted {
    fn open(&self, request: Request, mut replies: ReplySink) -> Box<dyn Subscription> {
        let sent = self.1.clone();
        let count = move |reply| {
            if let Reply::Batch(batch) = &reply {
                sent.fetch_add(batch.outputs.iter().map(|(_, rows)| rows.len()).sum(), Relaxed);
            }
            replies(reply);
        };
        self.0.open(request, Box::new(count))
    }
}

#[test]
fn the_source_stops_sending_what_only_a_dropped_query_read() {
    let (node, sent) = (Node::empty("node", None).unwrap(), Arc::<AtomicUsize>::default());
    let mut meter = Meter::on(&node, "s", Timing::Told);
    let mut rig = Rig::new(Counted(node, sent.clone()));
    let [kept, dropped] = ["FILTER (?v < 5)", "FILTER (?v > 5)"]
        .map(|filter| rig.register(&values("v", filter), attentive()));
    meter.progress(at(1));
    rig.reach(kept, at(1));
    rig.session.drop_query(dropped);
    // A step that was under way at the source may still send its progress, but not the next.
    for second in [2, 3] {
        meter.progress(at(second));
        rig.reach(kept, at(second));
    }
    meter.read(Some(at(3)), "a", 9);
    meter.read(Some(at(3)), "a", 3);
    meter.progress(at(6));
    rig.reach(kept, at(6));
    assert_eq!(sent.load(Relaxed), 1);
}

/// A node that answers its first work function with this reply, and runs all later ones.
struct FailsOnce(Node, std::sync::Mutex<Option<Reply>>);

impl Sources for FailsOnce {
    fn open(&self, request: Request, mut replies: ReplySink) -> Box<dyn Subscription> {
        let is_work = matches!(request, Request::Stream(_));
        let Some(failure) = self.1.lock().unwrap().take_if(|_| is_work) else {
            return self.0.open(request, replies);
        };
        replies(failure);
        self.0.open(request, Box::new(drop))
    }
}

#[test]
fn after_a_refusal_each_query_tries_alone_but_a_failure_ends_all_that_shared_the_work() {
    let outcomes = |reply: fn(Diagnostic) -> Reply| {
        let (_folder, node) = file_node("1,a,2 2,a,3", "", &[]);
        let mut rig = Rig::new(FailsOnce(node, Some(reply(Diagnostic::new("why"))).into()));
        let queries = ["SUM", "MAX"].map(|function| {
            let text = format!(
                "SELECT ({function}(?v) AS ?n) FROM NAMED WINDOW :w ON :s [RANGE 5s STEP 5s]
                 {{ WINDOW :w {{ [] :value ?v }} }}"
            );
            rig.register(&text, Options::default())
        });
        queries.map(|query| rig.finish(query).map(|lines| lines.concat()))
    };
    assert_eq!(outcomes(Reply::Refused), [Ok("5: 5".into()), Ok("5: 3".into())]);
    assert_eq!(outcomes(Reply::Failed), [Err("why".into()), Err("why".into())]);
}
