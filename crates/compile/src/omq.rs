//! Translates an OMQ query into a plan of events.
//!
//! An entry's filters and transforms, up to its first aggregation, are a select over its stream's
//! rows, and that aggregation is a stepped window. So they reach the source as RSP-QL's would. The
//! operators from there on go along as the stages of that output.

use crate::catalog::{Catalog, Input, column_of};
use crate::split::{Pushdown, Splitter};
use crate::translate::Translated;
use eywa_model::{AggregateFunction, Aggregation, Column, Description, Diagnostic, Expr, Offering};
use eywa_model::{Op, POSITION, Plan, Program, Result, Selector, Stage, Type, Value, Window};
use eywa_syntax::{Entry, Omq};
use std::sync::Arc;

pub(crate) fn translate(
    query: &Omq,
    offered: &[Arc<Description>],
    pushdown: Pushdown,
) -> Result<(Translated, Catalog)> {
    let bound = query.entries.iter().map(|entry| {
        bind(entry, offered).map_err(|error| {
            Diagnostic { message: format!("{}: {}", entry.path, error.message), ..error }
                .at(entry.place.clone())
        })
    });
    let (inputs, columns): (Vec<_>, Vec<_>) = bound.collect::<Result<_>>()?;
    let catalog = Catalog::of_streams(inputs);
    let splitter = Splitter { catalog: &catalog, pushdown };
    let entries = query.entries.iter().zip(&catalog.inputs).zip(columns);
    let mut plans: Vec<_> = entries
        .map(|((entry, input), column)| entry_plan(&entry.stages, input, column, &splitter))
        .collect();
    let joined =
        if plans.len() == 1 { plans.remove(0) } else { Plan::new(Op::Events(query.join, plans)) };
    let plan = query.stages.iter().fold(joined, Plan::then);
    let program = Program::of_events(plan, catalog.stream_windows());
    Ok((Translated { program, variables: query.columns.clone(), warnings: Vec::new() }, catalog))
}

/// The window on an entry's stream, and the column that holds its value.
fn bind(entry: &Entry, offered: &[Arc<Description>]) -> Result<(Input, usize)> {
    let stream = only_match(entry, offered)?;
    let first = entry.stages.iter().find_map(Stage::aggregation);
    let mut input =
        Input::of_window(&entry.source, first.map_or(Window::MOMENT, Aggregation::window), stream)?;
    let column = value_column(entry, stream)?;
    check_types(entry, stream, column)?;
    input.filter.push(Expr::Column(column).bound());
    Ok((input, column))
}

fn entry_plan(stages: &[Stage], input: &Input, column: usize, splitter: &Splitter<'_>) -> Plan {
    let first = stages.iter().position(|stage| stage.aggregation().is_some());
    let (before, stages) = stages.split_at(first.unwrap_or(stages.len()));
    // The position goes along, for `latest`.
    let rows = input.scan(0).project(vec![Expr::Column(column), Expr::Column(POSITION)]);
    let rows = before.iter().fold(rows, |rows, stage| rows.stage(stage, 1));
    let [first, later @ ..] = stages else { return rows.project(vec![Expr::Column(0)]) };
    let (events, rest) =
        splitter.in_stages(&rows, stages).unwrap_or_else(|| (rows.stage(first, 1), later));
    rest.iter().fold(events, Plan::then)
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
                | Stage::Aggregate(Aggregation {
                    function: AggregateFunction::Sum | AggregateFunction::Avg,
                    ..
                })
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
