//! Translates an OMQ query into a plan of events.
//!
//! An entry's filters and transforms, up to its first aggregation, are a select over its stream's
//! rows, and that aggregation is a stepped window. So they reach the source as RSP-QL's would. The
//! operators from there on go along as the stages of that output.

pub(crate) mod stages;
mod types;

use crate::CompileOptions;
use crate::catalog::{QueryCatalog, QueryInput, column_of};
use crate::split::Splitter;
use crate::translate::Translated;
use eywa_model::{Description, Diagnostic, Expr, Offering, Op, POSITION, Plan};
use eywa_model::{Program, Result, Type, Value, Window};
use eywa_syntax::{Omq, OmqEntry, Stage};
use stages::{apply, then};
use std::sync::Arc;
use types::KnownType;

pub(crate) fn translate(
    query: &Omq,
    offered: &[Arc<Description>],
    settings: CompileOptions,
) -> Result<(Translated, QueryCatalog)> {
    let bound = query.entries.iter().map(|entry| bind(entry, offered));
    let (inputs, columns): (Vec<_>, Vec<_>) = bound.collect::<Result<_>>()?;
    check_types(query, &inputs, &columns)?;
    let catalog = QueryCatalog::of_streams(inputs);
    let splitter = Splitter { catalog: &catalog, settings };
    let entries = query.entries.iter().zip(&catalog.inputs).zip(columns);
    let mut plans: Vec<_> = entries
        .map(|((entry, input), column)| entry_plan(&entry.stages, input, column, &splitter))
        .collect();
    let joined =
        if plans.len() == 1 { plans.remove(0) } else { Plan::new(Op::Events(query.join, plans)) };
    let plan = query.stages.iter().fold(joined, |plan, (stage, _)| then(plan, stage));
    let program = Program::of_events(plan, catalog.stream_windows());
    Ok((
        Translated {
            program,
            variables: query.columns.clone(),
            warnings: Vec::new(),
            inferences: Vec::new(),
        },
        catalog,
    ))
}

/// The window on an entry's stream, and the column that holds its value.
fn bind(entry: &OmqEntry, offered: &[Arc<Description>]) -> Result<(QueryInput, usize)> {
    let in_entry = |key: &'static str| move |error| entry.spot.blame(key, error);
    let stream = only_match(entry, offered).map_err(in_entry(".source"))?;
    let first = entry.stages.iter().find_map(Stage::aggregation);
    let window =
        first.map_or(Window::MOMENT, |own| Window::Stepped { range: own.range, step: own.steps() });
    let mut input = check_labels(entry, stream)
        .and_then(|()| QueryInput::of_window(&entry.source, window, stream))
        .map_err(in_entry(".source"))?;
    let column = value_column(entry, stream).map_err(in_entry(".column"))?;
    input.filter.push(Expr::Column(column).bound());
    Ok((input, column))
}

fn check_types(query: &Omq, inputs: &[QueryInput], columns: &[usize]) -> Result<()> {
    let mut joined = Vec::new();
    for ((entry, input), column) in query.entries.iter().zip(inputs).zip(columns) {
        let column = &input.description.tables[0].columns[*column];
        let mut values = vec![KnownType::of_column(entry, column)];
        for stage in &entry.stages {
            types::check(stage, &mut values).map_err(|error| entry.spot.blame("", error))?;
        }
        joined.append(&mut values);
    }
    for (stage, spot) in &query.stages {
        types::check(stage, &mut joined).map_err(|error| spot.blame("", error))?;
    }
    Ok(())
}

fn entry_plan(
    stages: &[Stage],
    input: &QueryInput,
    column: usize,
    splitter: &Splitter<'_>,
) -> Plan {
    let first = stages.iter().position(|stage| stage.aggregation().is_some());
    let (before, stages) = stages.split_at(first.unwrap_or(stages.len()));
    // The position goes along, for `latest`.
    let rows = input.scan(0).project(vec![Expr::Column(column), Expr::Column(POSITION)]);
    let rows = before.iter().fold(rows, |rows, stage| apply(rows, stage, 1));
    let [first, later @ ..] = stages else { return rows.project(vec![Expr::Column(0)]) };
    let (events, rest) =
        splitter.in_stages(&rows, stages).unwrap_or_else(|| (apply(rows.clone(), first, 1), later));
    rest.iter().fold(events, then)
}

fn only_match<'a>(
    entry: &OmqEntry,
    offered: &'a [Arc<Description>],
) -> Result<&'a Arc<Description>> {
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

fn value_column(entry: &OmqEntry, stream: &Description) -> Result<usize> {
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

/// Refuses a value that a `split_by` column's type cannot have.
fn check_labels(entry: &OmqEntry, stream: &Description) -> Result<()> {
    for (key, text) in entry.source.column_labels(stream) {
        let kind = stream.tables[0].columns[column_of(stream, key)?].kind;
        if kind != Type::Any && Value::parse(text, kind).is_none() {
            return Err(Diagnostic::new(format!(
                "the column `{key}` has the type {kind}, and is never {text:?}"
            )));
        }
    }
    Ok(())
}
