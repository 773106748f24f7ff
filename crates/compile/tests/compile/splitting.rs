//! What a source is asked for, as its limits, the options and the graphs' keys decide.

use crate::city::{compiled, offers};
use eywa_compile::{CompileOptions, Pushdown};
use eywa_model::{Accepts, Columns, Expr, Function, Op, Output, Pace, Program, Value};
use eywa_syntax::BASE;

const FAST: &str = "SELECT ?road (AVG(?speed) AS ?mean)
    FROM NAMED WINDOW :t ON :traffic [RANGE 1m STEP 1m]
    { WINDOW :t { [] :road ?road ; :speed ?speed } FILTER(?speed > 50) } GROUP BY ?road";

const LIMITED: &str = "SELECT ?speed FROM NAMED WINDOW :t ON :traffic [RANGE 1m]
    { WINDOW :t { [] :road ?road ; :speed ?speed } ?road a :Street }";

fn split(text: &str, accepts: &Accepts, pushdown: Pushdown) -> Program {
    let options = CompileOptions { pushdown, ..CompileOptions::default() };
    compiled(text, &offers(Pace::Recorded, accepts), options).split(&|_| None)
}

fn only_output(program: &Program) -> Output {
    let mut outputs = Vec::new();
    program.plan.walk(&mut |plan| {
        if let Op::Window { output, .. } = plan.op() {
            outputs.push(output.clone());
        }
    });
    assert_eq!(outputs.len(), 1);
    outputs.remove(0)
}

#[test]
fn a_source_is_asked_only_for_what_it_accepts_and_the_options_allow() {
    let asked = |accepts, pushdown| {
        let Output { select, panes, .. } = only_output(&split(FAST, &accepts, pushdown));
        (select.columns.len(), !select.filter.is_empty(), panes.is_some())
    };
    let all = Accepts::default;
    assert_eq!(asked(all(), Pushdown::All), (1, true, true));
    assert_eq!(asked(Accepts { aggregates: false, ..all() }, Pushdown::All), (2, true, false));
    assert_eq!(asked(Accepts { filters: false, ..all() }, Pushdown::All), (2, false, false));
    assert_eq!(asked(all(), Pushdown::Projection), (2, false, false));
    assert_eq!(asked(all(), Pushdown::None), (4, false, false));
}

#[test]
fn the_keys_of_a_graph_that_may_change_filter_only_a_stream_that_can_be_replayed() {
    let mut streets = Columns::new(1);
    for name in ["road/7", "road/8", "road/007", "garage/9"] {
        streets.push([Value::iri(&format!("{BASE}{name}"))]);
    }
    let keys = |pace| {
        let compiled = compiled(LIMITED, &offers(pace, &Accepts::default()), Default::default());
        let output = only_output(&compiled.split(&|_| Some(streets.clone())));
        output.select.filter.into_iter().find_map(|test| match test {
            Expr::Call(Function::InSet(keys), _) => Some(keys.iter().flatten().cloned().collect()),
            _ => None,
        })
    };
    assert_eq!(keys(Pace::Recorded), Some(vec![Value::Int(7), Value::Int(8)]));
    assert_eq!(keys(Pace::Clocked), None);
}

#[test]
fn the_times_of_rejected_rows_are_sent_only_where_their_instants_can_show() {
    let clocks = |operator: &str, window: &str, test: &str| {
        let text = format!(
            "SELECT {operator} ?speed FROM NAMED WINDOW :t ON :traffic [{window}]
             {{ WINDOW :t {{ [] :at ?at ; :speed ?speed }} FILTER({test}) }}"
        );
        split(&text, &Accepts::default(), Pushdown::All).clocks.len()
    };
    assert_eq!(clocks("", "RANGE 1m", "?speed > 50"), 0);
    assert_eq!(clocks("DSTREAM", "RANGE 1m", "?speed > 50"), 0);
    assert_eq!(clocks("RSTREAM", "RANGE 1m STEP 1s", "?speed > 50"), 0);
    assert_eq!(clocks("RSTREAM", "ROWS 5", "?speed > 50"), 0);
    assert_eq!(clocks("RSTREAM", "RANGE 1m", "?speed > 50"), 1);
    assert_eq!(clocks("", "RANGE 1m", "?at < NOW()"), 1);
}

#[test]
fn queries_that_differ_only_in_their_names_have_one_plan() {
    let renamed = FAST.replace("?road", "?a").replace("?speed", "?b").replace(":t ", ":w ");
    let [one, other] = [FAST, &renamed].map(|text| split(text, &Accepts::default(), Pushdown::All));
    assert_eq!(one.plan, other.plan);
}
