use crate::support::*;
use eywa_model::*;

fn site(keys: &str, turtle: &str) -> Site {
    let node = format!("[[graph]]\niri = '{GRAPH}'\nfile = 'g.ttl'\n{keys}");
    Site::new(&[("node.toml", &node), ("g.ttl", turtle)])
}

fn objects(changes: &[(i64, i64)]) -> Vec<(Vec<Value>, i64)> {
    changes.iter().map(|(object, count)| (vec![Value::Int(*object)], *count)).collect()
}

#[test]
fn a_scan_applies_its_whole_filter() {
    let site =
        site("", "<urn:a> <urn:p> 1, 2 . <urn:b> <urn:p> 3 ; <urn:q> 4 . <urn:c> <urn:p> 5 .");
    let node = site.open();
    let keys = KeySet::from_iter(["urn:a", "urn:b", "urn:z"].map(|iri| vec![Value::iri(iri)]));
    let filter = [
        is(Expr::Column(2), Value::iri("urn:p")),
        Expr::call(Function::InSet(keys.into()), [Expr::Column(1)]),
        is(Expr::Column(3), Value::Int(2)).negated(),
    ];
    let asked = Asked::new(&node, table(&node, select(filter, [Expr::Column(3)])));
    assert_eq!(asked.answer(), objects(&[(1, 1), (3, 1)]));
}

#[test]
fn a_large_answer_comes_in_parts() {
    let site =
        site("", &String::from_iter((0..10_000).map(|n| format!("<urn:a> <urn:p> {n} .\n"))));
    let node = site.open();
    let asked = Asked::new(&node, table(&node, Select::of_columns([3])));
    let Reply::Answer { changes, complete: false } = asked.reply() else { panic!("it came whole") };
    assert_eq!(changes.counts.len() + asked.answer().len(), 10_000);
}

#[test]
fn a_changed_file_sends_the_difference_and_a_broken_one_fails_only_new_requests() {
    let site = site("", "<urn:a> <urn:p> 1, 2 .");
    let node = site.open();
    let ask = || Asked::new(&node, table(&node, Select::of_columns([3])));
    let running = ask();
    assert_eq!(running.answer(), objects(&[(1, 1), (2, 1)]));
    site.write("g.ttl", "<urn:a> <urn:p> 7, ");
    assert!(ask().failure().contains("g.ttl"));
    site.write("g.ttl", "<urn:a> <urn:p> 2, 30 .");
    assert_eq!(running.answer(), objects(&[(1, -1), (30, 1)]));
    site.write("g.ttl", "<urn:a> <urn:p> 400000 .");
    assert_eq!(ask().answer(), objects(&[(400_000, 1)]));
    assert_eq!(running.answer(), objects(&[(2, -1), (30, -1), (400_000, 1)]));
}

#[test]
fn a_graph_that_is_never_refreshed_stays_as_it_was_loaded() {
    let site = site("refresh = 'never'\ndefault = true", "<urn:a> <urn:p> 1 .");
    let node = site.open();
    let offering = &find(&node, Selector::DefaultGraphs)[0].offering;
    assert_eq!(*offering, Offering::Graph { default: true, may_change: false });
    let ask = || Asked::new(&node, table(&node, Select::of_columns([3]))).answer();
    assert_eq!(ask(), objects(&[(1, 1)]));
    site.write("g.ttl", "<urn:a> <urn:p> 22 .");
    assert_eq!(ask(), objects(&[(1, 1)]));
}

#[test]
fn a_graph_that_outgrows_the_memory_fails_running_and_new_requests() {
    let site = site("[limits]\nmemory = '50 kB'", "<urn:a> <urn:p> 1 .");
    let node = site.open();
    let ask = || Asked::new(&node, table(&node, Select::of_columns([3])));
    let ones = select([is(Expr::Column(3), Value::Int(1))], [Expr::Column(3)]);
    let (running, modest) = (ask(), Asked::new(&node, table(&node, ones)));
    assert_eq!([running.answer(), modest.answer()], [objects(&[(1, 1)]), objects(&[(1, 1)])]);
    site.write("g.ttl", &String::from_iter((2..9000).map(|n| format!("<urn:a> <urn:p> {n} .\n"))));
    assert!(running.failure().contains("50.0 kB"));
    assert!(ask().failure().contains("50.0 kB"));
    assert_eq!(modest.answer(), objects(&[(1, -1)]));
    site.write("g.ttl", "<urn:a> <urn:p> 22 .");
    assert_eq!(ask().answer(), objects(&[(22, 1)]));
}
