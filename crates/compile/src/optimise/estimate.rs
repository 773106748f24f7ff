//! Guesses at how many rows a plan has, and at which columns tell them apart.
//!
//! There are no statistics, so the guesses come from windows, filters, types and mappings. They only
//! choose among plans that give the same answer.

use super::has_window;
use crate::catalog::QueryCatalog;
use crate::relation::builds_term;
use eywa_model::{Description, Expr, Function, Join, JoinKind, Op, POSITION, Plan, Table};
use eywa_model::{Type, Value, Window};

const ROWS_PER_SECOND: f64 = 1000.0;
const ROWS_PER_TABLE: f64 = 100_000.0;
/// How many values a column has that names things, such as sensors.
pub(super) const NAMES: f64 = 1000.0;
/// The share of rows that pass a test of which nothing is known.
pub(super) const ANY_TEST: f64 = 1.0 / 3.0;

const RDF_TYPE: &str = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type";

#[derive(Clone, Copy)]
pub(super) struct Size {
    pub rows: f64,
    /// The rows that it would have without its filters.
    pub unfiltered: f64,
}

impl Size {
    fn of_rows(rows: f64) -> Self {
        Self { rows, unfiltered: rows.max(1.0) }
    }

    pub fn filtered(self, share: f64) -> Self {
        Self { rows: self.rows * share, ..self }
    }

    /// Of a join on keys that have so many `values`.
    pub fn joined(self, other: Self, values: f64) -> Self {
        let unfiltered = (self.unfiltered * other.unfiltered / values).max(1.0);
        Self { rows: self.rows * other.rows / values, unfiltered }
    }

    pub fn of(plan: &Plan, catalog: &QueryCatalog) -> Self {
        let of = |input| Self::of(input, catalog);
        let at_most = |input, most: f64| {
            let Self { rows, unfiltered } = of(input);
            Self { rows: rows.min(most), unfiltered: unfiltered.min(most).max(1.0) }
        };
        match plan.op() {
            // Constants in a query pick a few of many things.
            Op::Values(rows) => Self { rows: rows.len() as f64, unfiltered: ROWS_PER_TABLE },
            Op::Table { select, .. } => {
                Self::of_rows(ROWS_PER_TABLE).filtered(passing(&select.filter, plan, catalog))
            }
            Op::Window { window, .. } => Self::of_rows(match window {
                Window::Count { rows, per, .. } if per.is_empty() => *rows as f64,
                Window::Count { rows, .. } | Window::LastRows { rows, .. } => *rows as f64 * NAMES,
                Window::Latest { .. } | Window::Session { .. } => NAMES,
                _ => {
                    window.range().map_or(ROWS_PER_TABLE, |range| range.to_std().as_secs_f64())
                        * ROWS_PER_SECOND
                }
            }),
            Op::Select(input, select) => {
                of(input).filtered(passing(&select.filter, input, catalog))
            }
            Op::Join(join) if join.kind == JoinKind::Inner => {
                let (left, right) = (of(&join.left), of(&join.right));
                let values = |(a, b): &(Expr, Expr)| {
                    key_values([(&join.left, a, left), (&join.right, b, right)], catalog)
                };
                let joined = left.joined(right, join.keys.iter().map(values).fold(1.0, f64::max));
                joined.filtered(if join.filter.is_empty() { 1.0 } else { ANY_TEST })
            }
            Op::Join(join) => of(&join.left),
            Op::Aggregate { input, keys, .. } => {
                at_most(input, if keys.is_empty() { 1.0 } else { NAMES })
            }
            Op::Top(input, top) => at_most(input, top.limit.map_or(f64::MAX, |rows| rows as f64)),
            Op::Closure { edges, start: Some(_) } => of(edges).filtered(1.0 / NAMES),
            op => op.inputs().map(of).fold(Self { rows: 0.0, unfiltered: 0.0 }, |sum, size| Self {
                rows: sum.rows + size.rows,
                unfiltered: sum.unfiltered + size.unfiltered,
            }),
        }
    }
}

/// How many values a join key has, from each side's plan, key and size.
pub(super) fn key_values(sides: [(&Plan, &Expr, Size); 2], catalog: &QueryCatalog) -> f64 {
    let unique = sides.iter().filter(|(plan, key, _)| is_nearly_key([*key], plan, catalog));
    let larger = sides[0].2.unfiltered.max(sides[1].2.unfiltered);
    unique.map(|(.., size)| size.unfiltered).reduce(f64::max).unwrap_or(larger.min(NAMES))
}

/// The share of the rows of `input`, or of its table, that pass the `filter`.
fn passing(filter: &[Expr], input: &Plan, catalog: &QueryCatalog) -> f64 {
    let is_triples = match input.op() {
        Op::Table { graph: iri, .. } | Op::Window { stream: iri, .. } => {
            catalog.description(iri).is_some_and(|offer| offer.tables == [Table::triples()])
        }
        _ => false,
    };
    let is_type = filter.contains(&Expr::Column(2).same_term(Expr::Const(Value::iri(RDF_TYPE))));
    let one_value = |tested: Option<&Expr>| match tested {
        Some(Expr::Column(1)) if is_triples => 1.0 / ROWS_PER_TABLE,
        Some(Expr::Column(2)) if is_triples => 0.9,
        Some(Expr::Column(3)) if is_triples && is_type => 0.2,
        _ => 0.01,
    };
    let share = |test: &Expr| match test {
        Expr::Call(Function::Bound, _) => 1.0,
        Expr::Call(Function::SameTerm, pair) => one_value(pair.first()),
        Expr::Call(Function::InSet(keys), tested) => {
            (one_value(tested.first()) * keys.iter().len() as f64).min(0.95)
        }
        _ => ANY_TEST,
    };
    filter.iter().map(share).product()
}

/// Whether few rows of `plan` are likely to agree in all of `keys`.
pub(super) fn is_nearly_key<'a>(
    keys: impl IntoIterator<Item = &'a Expr>,
    plan: &Plan,
    catalog: &QueryCatalog,
) -> bool {
    let mut columns = Vec::new();
    keys.into_iter().for_each(|key| cells(key, &mut columns));
    tells_apart(&columns, plan, catalog)
}

/// Adds the columns that the expression is, or builds a term of.
fn cells(expr: &Expr, columns: &mut Vec<usize>) {
    match expr {
        Expr::Column(column) => columns.push(*column),
        Expr::Call(function, parts)
            if builds_term(function) || *function == Function::EqualityKey =>
        {
            parts.iter().for_each(|part| cells(part, columns))
        }
        _ => {}
    }
}

fn tells_apart(columns: &[usize], plan: &Plan, catalog: &QueryCatalog) -> bool {
    match plan.op() {
        Op::Window { window: Window::Count { rows: 1, per, .. }, .. } if per.is_empty() => true,
        Op::Window { window: Window::Latest { .. }, .. } | Op::Top(..) => true,
        Op::Window { stream, .. } => {
            catalog.description(stream).is_some_and(|stream| varies_by_row(columns, stream))
        }
        Op::Aggregate { keys, .. } => {
            (0..keys.len()).all(|key| columns.contains(&key) || keys[key].columns().is_empty())
        }
        // A graph mostly has one row for each thing that a stream names.
        _ if !has_window(plan) => !columns.is_empty(),
        Op::Select(input, select) => {
            is_nearly_key(columns.iter().filter_map(|at| select.columns.get(*at)), input, catalog)
        }
        Op::Distinct(input) => {
            (0..plan.width()).all(|column| columns.contains(&column))
                || tells_apart(columns, input, catalog)
        }
        Op::Join(join) => tells_joined_apart(columns, join, catalog),
        op => op.inputs().all(|input| tells_apart(columns, input, catalog)),
    }
}

/// They have to tell apart the rows of one side, and each of those must have about one partner.
fn tells_joined_apart(columns: &[usize], join: &Join, catalog: &QueryCatalog) -> bool {
    let width = join.left.width();
    let left: Vec<_> = columns.iter().copied().filter(|column| *column < width).collect();
    let right: Vec<_> = columns.iter().filter_map(|column| column.checked_sub(width)).collect();
    if join.kind == JoinKind::Mark {
        return tells_apart(&left, &join.left, catalog);
    }
    // The left side is the deep one, and is looked at once, so that a chain of joins is cheap.
    let (mut left_keys, mut right_keys) = (left.clone(), right.clone());
    for (a, b) in &join.keys {
        cells(a, &mut left_keys);
        cells(b, &mut right_keys);
    }
    if tells_apart(&right, &join.right, catalog) {
        tells_apart(&left_keys, &join.left, catalog)
    } else {
        tells_apart(&right_keys, &join.right, catalog) && tells_apart(&left, &join.left, catalog)
    }
}

/// Whether these columns of a stream are likely to differ from each row to the next.
fn varies_by_row(columns: &[usize], stream: &Description) -> bool {
    let is_subject = |column: usize| column == 1 && stream.tables == [Table::triples()];
    let varies = |column: &usize| {
        *column == POSITION
            || is_subject(*column)
            || matches!(type_of(*column, stream), Some(Type::DateTime | Type::Double))
    };
    columns.iter().any(varies) || names_readings(columns, stream)
}

fn type_of(column: usize, stream: &Description) -> Option<Type> {
    Some(stream.tables.first()?.columns.get(column)?.kind)
}

/// Whether these columns fill an IRI template that names something with a time. Such a thing is a
/// reading, which mostly has one row.
pub(crate) fn names_readings(columns: &[usize], stream: &Description) -> bool {
    let is_time = |expr: &Expr| matches!(expr, Expr::Column(column) if type_of(*column, stream) == Some(Type::DateTime));
    stream.mapping.triples.iter().any(|triple| match &triple.terms {
        [subject @ Expr::Call(Function::Template(_), holes), _, object] => {
            (is_time(object) || holes.iter().any(is_time))
                && subject.columns().iter().all(|column| columns.contains(column))
        }
        _ => false,
    })
}
