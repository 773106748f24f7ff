use crate::support::*;
use eywa_model::*;

#[test]
fn only_the_listed_operators_are_offered_and_run() {
    let site = Site::with_rows(3, "[limits]\noperators = ['filters']");
    let node = site.open();
    let accepts = find(&node, Selector::All)[0].accepts.clone();
    assert!(accepts.filters && !accepts.expressions && !accepts.aggregates && !accepts.joins);
    let n = column(&node, "n");
    let ask = |output: Output| Asked::stream(&node, &work(&node, output));
    let filtered = select([is(n.clone(), Value::Int(2))], [n.clone()]);
    assert_eq!(numbers(&ask(filtered.into()).until_end()), [2]);
    assert!(ask(sum(n.clone(), 1, Select::default())).refusal().contains("not accept aggregates"));
    assert!(ask(select([], [n.bound()]).into()).refusal().contains("not accept expressions"));
}

#[test]
fn a_work_function_past_the_limit_is_refused_until_another_ends() {
    let site = Site::with_rows(3, "[limits]\nwork_functions = 1");
    let node = site.open();
    let rows = work(&node, Select::of_columns([POSITION]));
    let first = Asked::stream(&node, &rows);
    let refusal = Asked::stream(&node, &rows).refusal();
    assert!(["work_functions", "`node`", STREAM].iter().all(|part| refusal.contains(part)));
    drop(first);
    for _ in 0..100 {
        drop(Asked::stream(&node, &rows));
        assert_eq!(numbers(&Asked::stream(&node, &rows).until_end()).len(), 3);
    }
}

#[test]
fn a_refusal_at_the_limit_names_the_graph() {
    let node = format!("[[graph]]\niri = '{GRAPH}'\nfile = 'g.ttl'\n[limits]\nwork_functions = 1");
    let site = Site::new(&[("node.toml", &node), ("g.ttl", "<urn:a> <urn:p> 1 .")]);
    let node = site.open();
    let ask = || Asked::new(&node, table(&node, Select::of_columns([3])));
    let first = ask();
    assert!(ask().refusal().contains(GRAPH));
    drop(first);
    assert_eq!(ask().answer().len(), 1);
}

#[test]
fn a_work_function_past_its_memory_fails_alone() {
    let site = Site::with_rows(20_000, "[limits]\nmemory = '300 kB'");
    let node = site.open();
    let n = column(&node, "n");
    let greedy = work(&node, sum(n.clone(), 100_000, select([], [n.clone()])));
    let modest = work(&node, sum(n, 100_000, Select::default()));
    let [greedy, modest] = [greedy, modest].map(|work| Asked::stream(&node, &work));
    assert!(greedy.later_refusal().contains("300.0 kB"));
    assert_eq!(numbers(&modest.until_end()), [199_990_000]);
}

#[test]
fn a_work_function_that_blows_up_its_rows_is_stopped_early() {
    let site = Site::with_rows(3000, "[limits]\nmemory = '8 MB'");
    let node = site.open();
    let padded = |bytes| {
        let parts = [column(&node, "road"), Expr::Const(Value::string(&"x".repeat(bytes)))];
        Expr::call(Function::Named(NamedFunction::find("CONCAT").unwrap()), parts)
    };
    let all = work(&node, select([], vec![padded(4_000_000); 10]));
    assert!(Asked::stream(&node, &all).later_refusal().contains("8.0 MB"));
    let n = column(&node, "n");
    let one = work(&node, select([is(n.clone(), Value::Int(2500))], [padded(1_000_000), n]));
    assert_eq!(numbers(&Asked::stream(&node, &one).until_end()), [2500]);
}

#[test]
fn malformed_work_is_refused_with_the_reason() {
    let site = Site::with_rows(3, "");
    let node = site.open();
    let pattern = |n: usize| {
        let pattern = Pattern::of_values(&Value::string(&n.to_string()), None).unwrap();
        Expr::call(Function::Matches(pattern.into()), [Expr::Column(1)])
    };
    let deep = (0..300).fold(Expr::Column(1), |inner, _| inner.negated());
    let cases: [(Output, _); 6] = [
        (Select::of_columns([9]).into(), "column 9"),
        (Select::of_columns([1; 5000]).into(), "4096 columns"),
        (sum(Expr::Column(1), 0, Select::default()), "no length"),
        (select([], [Expr::Call(Function::Now, vec![])]).into(), "replayed"),
        (select(Vec::from_iter((0..65).map(pattern)), []).into(), "64 regular expressions"),
        (select([deep], []).into(), "levels"),
    ];
    for (output, reason) in cases {
        let refusal = Asked::stream(&node, &work(&node, output)).refusal();
        assert!(refusal.contains(reason), "{refusal}");
    }
    let (window, output) = (Window::Sliding { range: Duration(1) }, Output::default());
    let plan = Plan::window(STREAM.into(), window, output);
    let request = Request::Graph(GraphWork { graph: GRAPH.into(), source: node.id(), plan });
    assert!(Asked::new(&node, request).refusal().contains("nothing but their tables"));
    assert!(Asked::new(&node, table(&node, Select::default())).refusal().contains("not offer"));
}
