//! Translates an OMQ query into a plan of events.
//!
//! An entry's filters and transforms, up to its first aggregation, are a select over its stream's
//! rows, and that aggregation is a stepped window. So they reach the source as RSP-QL's would.

use crate::catalog::{Catalog, Input, column_of};
use crate::translate::Translated;
use eywa_model::{
    Aggregate, AggregateFunction, Column, Description, Diagnostic, Duration, Events, Expr,
};
use eywa_model::{
    Form, Offering, Op, POSITION, Plan, Program, Result, Selector, Shows, Step, Type, Value, Window,
};
use eywa_syntax::{Entry, Omq, Stage};
use std::sync::Arc;

/// A window in which each row only comes, as an event.
const MOMENT: Window = Window::Sliding { range: Duration(1) };

pub(crate) fn translate(
    query: &Omq,
    offered: &[Arc<Description>],
) -> Result<(Translated, Catalog)> {
    let (mut inputs, mut plans) = (Vec::new(), Vec::new());
    for entry in &query.entries {
        let (input, plan) = entry_plan(entry, offered).map_err(|error| {
            Diagnostic { message: format!("{}: {}", entry.path, error.message), ..error }
                .at(entry.place.clone())
        })?;
        inputs.push(input);
        plans.push(plan);
    }
    let joined =
        if plans.len() == 1 { plans.remove(0) } else { Plan::new(Op::Events(query.join, plans)) };
    let plan = query.stages.iter().fold(joined, on_events);
    let (catalog, columns) = (Catalog::of_streams(inputs), query.columns.len());
    let program = Program {
        needs_full_windows: plan.any(&|op| matches!(op, Op::Aggregate { .. })),
        plan,
        form: Form::Select { columns },
        shows: Shows::Events,
        identity: columns,
        order: Vec::new(),
        windows: catalog.stream_windows(),
        clocks: Vec::new(),
    };
    Ok((Translated { program, variables: query.columns.clone(), warnings: Vec::new() }, catalog))
}

fn entry_plan(entry: &Entry, offered: &[Arc<Description>]) -> Result<(Input, Plan)> {
    let stream = only_match(entry, offered)?;
    let first = entry.stages.iter().position(|stage| matches!(stage, Stage::Aggregate { .. }));
    let (before, rest) = entry.stages.split_at(first.unwrap_or(entry.stages.len()));
    let window = match rest.first() {
        Some(Stage::Aggregate { range, step, .. }) => {
            Window::Stepped { range: *range, step: steps(*step) }
        }
        _ => MOMENT,
    };
    let input = Input::of_window(&entry.source, window, stream)?;
    let column = value_column(entry, stream)?;
    check_types(entry, stream, column)?;
    // The position goes along, for `latest`.
    let rows = input.scan(0).project(vec![Expr::Column(column), Expr::Column(POSITION)]);
    let rows = before.iter().fold(with_values(&rows, 1), |rows, stage| select(&rows, stage, 1));
    let (events, rest) = match rest {
        [Stage::Aggregate { function, step, .. }, rest @ ..] => {
            (aggregate(rows, function, *step), rest)
        }
        _ => (rows.project(vec![Expr::Column(0)]), rest),
    };
    Ok((input, rest.iter().fold(events, on_events)))
}

fn only_match<'a>(entry: &Entry, offered: &'a [Arc<Description>]) -> Result<&'a Arc<Description>> {
    let matches: Vec<_> = offered.iter().filter(|offer| entry.source.matches(offer)).collect();
    if let [only] = *matches {
        return Ok(only);
    }
    let candidates =
        matches.iter().take(10).map(|stream| format!("<{}> {:?}", stream.iri, stream.labels));
    Err(Diagnostic::new(format!("the labels match {} streams, and must match one", matches.len()))
        .help(format!(
            "add a label that tells these apart: {}",
            candidates.collect::<Vec<_>>().join("; ")
        )))
}

fn value_column(entry: &Entry, stream: &Description) -> Result<usize> {
    if let Some(name) = &entry.column {
        return column_of(stream, name);
    }
    let splits = |name: &str| matches!(&stream.offering, Offering::Stream { split_by, .. } if split_by.iter().any(|own| own.eq_ignore_ascii_case(name)));
    let columns = stream.tables.iter().flat_map(|table| table.columns.iter().skip(1));
    let mut columns: Vec<_> = columns.filter(|column| !splits(&column.name)).collect();
    // A reading's own time is not its value.
    if columns.iter().any(|column| column.kind != Type::DateTime) {
        columns.retain(|column| column.kind != Type::DateTime);
    }
    match *columns.iter().map(|column| column.name.as_str()).collect::<Vec<_>>() {
        [only] => column_of(stream, only),
        ref names => {
            Err(Diagnostic::new(format!("the stream <{}> has {} columns", stream.iri, names.len()))
                .help(format!("add \"column\", with one of: {}", names.join(", "))))
        }
    }
}

/// Refuses what the columns' types show can never give a value.
fn check_types(entry: &Entry, stream: &Description, value: usize) -> Result<()> {
    let column = |index: usize| &stream.tables[0].columns[index];
    if let Selector::Labels(labels) = &entry.source {
        for (key, text) in labels.iter().filter(|(key, text)| stream.labels.get(*key) != Some(text))
        {
            let kind = column(column_of(stream, key)?).kind;
            if kind != Type::Any && Value::parse(text, kind).is_none() {
                return Err(Diagnostic::new(format!(
                    "the column `{key}` has the type {kind}, and is never {text:?}"
                )));
            }
        }
    }
    let Column { name, kind } = column(value);
    let computes = matches!(
        entry.stages.iter().find(|stage| !matches!(stage, Stage::Filter(_))),
        Some(
            Stage::Transform(_)
                | Stage::Aggregate {
                    function: AggregateFunction::Sum | AggregateFunction::Avg,
                    ..
                }
        )
    );
    if computes && !matches!(kind, Type::Integer | Type::Decimal | Type::Double | Type::Any) {
        return Err(Diagnostic::new(format!(
            "the column `{name}` has the type {kind}, and its operators need numbers"
        ))
        .help("name another \"column\", or declare this one as a number in the node file"));
    }
    Ok(())
}

fn steps(size: Duration) -> Step {
    Step { size, offset: Duration::ZERO }
}

/// The rows that have a value in each of their first `values` columns.
fn with_values(rows: &Plan, values: usize) -> Plan {
    rows.filter((0..values).map(|column| Expr::Column(column).bound()).collect())
}

/// A filter or a transform over the first `values` columns. Any others stay behind them.
fn select(rows: &Plan, stage: &Stage, values: usize) -> Plan {
    match stage {
        Stage::Filter(test) => rows.filter(vec![test.clone()]),
        Stage::Transform(columns) => {
            with_values(&rows.project([columns, &rows.columns()[values..]].concat()), columns.len())
        }
        Stage::Aggregate { .. } => rows.clone(),
    }
}

fn on_events(events: Plan, stage: &Stage) -> Plan {
    let Stage::Aggregate { function, range, step } = stage else {
        return select(&events, stage, events.width());
    };
    aggregate(
        Plan::new(Op::Events(Events::Window { range: *range, step: steps(*step) }, vec![events])),
        function,
        *step,
    )
}

/// An event at each step at which the window has rows. Their last column puts them in order.
fn aggregate(window: Plan, function: &AggregateFunction, step: Duration) -> Plan {
    let values = window.width() - 1;
    let of_column = |column| match function {
        AggregateFunction::Latest => {
            Aggregate::new(function.clone(), [column, values].map(Expr::Column))
        }
        _ => Aggregate::new(function.clone(), [Expr::Column(column)]),
    };
    let groups = Plan::new(Op::Aggregate {
        input: window,
        keys: vec![Expr::TRUE],
        aggregates: (0..values).map(of_column).collect(),
    });
    let results = with_values(&groups.project((1..=values).map(Expr::Column).collect()), values);
    Plan::new(Op::Events(Events::Pulse(steps(step)), vec![results]))
}
