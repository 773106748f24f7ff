//! Translates an OMQ query into a plan of events.
//!
//! An entry's filters and transforms, up to its first aggregation, are a select over its stream's
//! rows, and that aggregation is a stepped window. So they reach the source as RSP-QL's would. The
//! operators from there on go along as the stages of that output.

use crate::Settings;
use crate::catalog::{Catalog, Input, column_of};
use crate::split::Splitter;
use crate::translate::Translated;
use eywa_model::{AggregateFunction, Aggregation, Column, Description, Diagnostic, Expr, Offering};
use eywa_model::{
    Function, Op, POSITION, Plan, Program, Result, Selector, Stage, Type, Value, Window,
};
use eywa_syntax::{Entry, Omq};
use std::sync::Arc;

pub(crate) fn translate(
    query: &Omq,
    offered: &[Arc<Description>],
    settings: Settings,
) -> Result<(Translated, Catalog)> {
    let bound = query.entries.iter().map(|entry| bind(entry, offered));
    let (inputs, columns): (Vec<_>, Vec<_>) = bound.collect::<Result<_>>()?;
    let catalog = Catalog::of_streams(inputs);
    let splitter = Splitter { catalog: &catalog, settings };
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
    let in_entry = |key: &'static str| {
        move |error: Diagnostic| {
            Diagnostic { message: format!("{}{key}: {}", entry.path, error.message), ..error }
                .at(entry.place.clone())
        }
    };
    let stream = only_match(entry, offered).map_err(in_entry(".source"))?;
    let first = entry.stages.iter().find_map(Stage::aggregation);
    let window = first.map_or(Window::MOMENT, Aggregation::window);
    let mut input = check_labels(entry, stream)
        .and_then(|()| Input::of_window(&entry.source, window, stream))
        .map_err(in_entry(".source"))?;
    let column = value_column(entry, stream).map_err(in_entry(".column"))?;
    check_operators(&entry.stages, &stream.tables[0].columns[column]).map_err(in_entry(""))?;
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

/// Refuses a value that a `split_by` column's type cannot have.
fn check_labels(entry: &Entry, stream: &Description) -> Result<()> {
    let Selector::Labels(labels) = &entry.source else { return Ok(()) };
    for (key, text) in labels.iter().filter(|(key, text)| stream.labels.get(*key) != Some(text)) {
        let column = column_of(stream, key)?;
        let kind = stream.tables[0].columns[column].kind;
        if kind != Type::Any && Value::parse(text, kind).is_none() {
            return Err(Diagnostic::new(format!(
                "the column `{key}` has the type {kind}, and is never {text:?}"
            )));
        }
    }
    Ok(())
}

/// Refuses operators that the column's type shows can never give a value.
fn check_operators(stages: &[Stage], Column { name, kind }: &Column) -> Result<()> {
    use AggregateFunction::{Avg, Count, Sum};
    let is_numeric = matches!(kind, Type::Integer | Type::Decimal | Type::Double);
    let mut is_number = Some(is_numeric).filter(|_| *kind != Type::Any);
    let needs_numbers = || {
        Diagnostic::new(format!(
            "the column `{name}` has the type {kind}, and its operators need numbers"
        ))
        .help("name another \"column\", or declare this one as a number in the node file")
    };
    for stage in stages {
        match stage {
            Stage::Transform(_) | Stage::Aggregate(Aggregation { function: Sum | Avg, .. })
                if is_number == Some(false) =>
            {
                return Err(needs_numbers());
            }
            Stage::Transform(_)
            | Stage::Aggregate(Aggregation { function: Sum | Avg | Count, .. }) => {
                is_number = Some(true)
            }
            Stage::Aggregate(_) => {}
            Stage::Filter(test) => match is_number.and_then(|is_number| misfit(test, is_number)) {
                Some(constant) if constant.is_numeric() => return Err(needs_numbers()),
                Some(constant) => {
                    let text = constant.text().unwrap_or_default();
                    return Err(Diagnostic::new(format!(
                        "a filter compares a number with {text:?}"
                    ))
                    .help("write a number, without quotes"));
                }
                None => {}
            },
        }
    }
    Ok(())
}

/// A constant in `test` that is a number where the value is none, or the other way round.
fn misfit(test: &Expr, is_number: bool) -> Option<&Value> {
    let Expr::Call(function, arguments) = test else { return None };
    arguments.iter().find_map(|argument| match (function, argument) {
        (Function::Compare(_), Expr::Const(constant)) => {
            Some(constant).filter(|constant| constant.is_numeric() != is_number)
        }
        _ => misfit(argument, is_number),
    })
}
