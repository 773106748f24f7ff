//! Each query in `plans.txt` is run by the operators that stand below it. `EYWA_BLESS=1` writes
//! those anew. That they give the right answers is shown by the property test of `eywa-reference`.

use super::{OperatorKind, Physical, lower};
use eywa_compile::{CompileOptions, compile};
use eywa_model::{
    Accepts, Column, Description, JoinKind, Mapping, Offering, Op, Pace, SourceId, Table, Time,
    Type,
};
use eywa_syntax::{BASE, StandingQuery, parse_mapping};
use std::fmt::Write;
use std::sync::Arc;

const PLANS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/physical/plans.txt");
const MAPPING: &str = r#"@prefix s2sml: <http://iot.soton.ac.uk/s2s/s2sml#> .
    _:r :sensor <sensor/{t.sensor}> ; :at "t.ts"^^s2sml:literalMap ; :value "t.value"^^s2sml:literalMap ."#;

/// The stream `:readings`, and the graph `:limits`.
fn offers() -> [Arc<Description>; 2] {
    let columns = [("sensor", Type::String), ("ts", Type::DateTime), ("value", Type::Double)];
    let readings = Table::new("t", columns.map(|(name, kind)| Column::new(name, kind)));
    let mapping =
        parse_mapping(MAPPING, "readings.ttl", "readings", std::slice::from_ref(&readings), false)
            .unwrap();
    let (pace, clock) = (Pace::Recorded, Time::START);
    let stream = Offering::Stream { pace, clock, split_by: Vec::new(), can_be_late: false };
    let graph = Offering::Graph { default: false, may_change: true };
    let describe = |name: &str, offering, table, mapping| {
        Arc::new(Description {
            iri: format!("{BASE}{name}").into(),
            source: SourceId(1),
            source_name: "node".into(),
            labels: Default::default(),
            offering,
            tables: vec![table],
            mapping,
            accepts: Accepts::default(),
        })
    };
    [
        describe("readings", stream, readings, mapping),
        describe("limits", graph, Table::triples(), Mapping::identity()),
    ]
}

/// The name of an operator, with what matters for its cost.
fn label(kind: &OperatorKind) -> String {
    let name: String = format!("{kind:?}").chars().take_while(|c| c.is_alphabetic()).collect();
    let notes = match kind {
        OperatorKind::Window { plan, retracts, .. }
            if let Op::Window { window, output, .. } = plan.op() =>
        {
            let (panes, batch) = (output.panes.is_some(), !retracts);
            vec![(window.to_string(), true), ("of panes".into(), panes), ("whole".into(), batch)]
        }
        OperatorKind::Join(spec) | OperatorKind::WithNow(spec, _) => vec![
            (format!("{:?}", spec.kind), spec.kind != JoinKind::Inner),
            ("by threshold".into(), spec.has_threshold()),
            ("hiding the bound".into(), spec.hides_right),
        ],
        OperatorKind::Aggregate { goes, having, .. } => {
            vec![(format!("{goes:?}"), true), ("with HAVING first".into(), !having.is_empty())]
        }
        _ => Vec::new(),
    };
    notes.into_iter().filter(|(_, applies)| *applies).fold(name, |all, (note, _)| all + " " + &note)
}

fn draw(physical: &Physical, depth: usize, out: &mut String) {
    writeln!(out, "{:width$}{}", "", label(&physical.kind), width = 2 * depth).unwrap();
    if !matches!(physical.kind, OperatorKind::Ticks { .. } | OperatorKind::Beats) {
        physical.inputs.iter().for_each(|input| draw(input, depth + 1, out));
    }
}

#[test]
fn each_query_is_run_by_the_operators_that_stand_below_it() {
    let (expected, mut cases) = (std::fs::read_to_string(PLANS).unwrap(), Vec::new());
    for case in expected.split("\n\n") {
        let (text, _) = case.split_once("\n--").unwrap();
        let query = StandingQuery::parse(text, "plans.txt").unwrap();
        let compiled =
            compile(&query, &offers(), &Default::default(), CompileOptions::default()).unwrap();
        let mut case = format!("{text}\n--\n");
        draw(
            &lower(&compiled.split(&|_| None), &Default::default(), Time::START).root,
            0,
            &mut case,
        );
        cases.push(case);
    }
    let found = cases.join("\n");
    if std::env::var_os("EYWA_BLESS").is_some() {
        return std::fs::write(PLANS, found).unwrap();
    }
    assert!(found == expected, "the operators are now:\n{found}");
}
