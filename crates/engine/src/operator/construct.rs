//! CONSTRUCT: the triples of a template for each solution.

use super::{Operator, Slice, Stepped};
use crate::updates::Updates;
use eywa_model::{CellView, Expr, ResultRows, RowSet, Rows, TemplateTerm, TextKind, Time, Value};
use std::hash::BuildHasher;

/// For queries whose changes are those of the triples. A solution keeps its blank nodes for as
/// long as it lasts.
pub(crate) struct Construct {
    pub template: Vec<[TemplateTerm; 3]>,
    /// So many leading columns tell solutions apart.
    pub identity: usize,
}

impl Operator for Construct {
    fn step(&mut self, inputs: &[&Updates], _: &mut Slice<'_>) -> Stepped {
        let (input, mut out, mut row) = (inputs[0], Updates::new(3), Vec::new());
        let has_fresh =
            self.template.iter().flatten().any(|term| matches!(term, TemplateTerm::Fresh(_)));
        for index in 0..input.len() {
            row.clear();
            row.extend(input.rows.cells(index));
            let series = if has_fresh { digest(&row[..self.identity]) } else { 0 };
            instantiate(&self.template, &row, series, 0)
                .for_each(|triple| out.push(triple, input.counts[index], input.at[index]));
        }
        Ok(out)
    }
}

pub(crate) fn digest(value: impl std::hash::Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

/// The template's triples for all solutions, each once. Their blank nodes differ from those of
/// any other `series`.
pub fn triples_of(
    template: &[[TemplateTerm; 3]],
    solutions: &ResultRows,
    series: u64,
) -> ResultRows {
    /// For fewer solutions than this, it costs more to set up columns than to copy the cells.
    const MANY: usize = 256;
    // A whole graph is often asked for like this, and a copy would double its memory.
    if let Some(order) = as_reordering(template).filter(|_| solutions.len() >= MANY) {
        let triples = solutions.to_columns().project(order);
        let mut kept = match triples.has_repeats() {
            true => RowSet::new(3).firsts(&triples),
            false => Vec::from_iter(0..triples.len() as u32),
        };
        kept.retain(|row| is_valid([0, 1, 2].map(|at| triples.vectors()[at].view(*row as usize))));
        return ResultRows::picked(triples.into(), kept, 3);
    }
    let (mut triples, mut row) =
        (Rows::with_capacity(3, solutions.len() * template.len()), Vec::new());
    for number in 0..solutions.len() {
        row.clear();
        row.extend((0..solutions.width()).map(|column| solutions.value(number, column)));
        instantiate(template, &row, series, number as i64).for_each(|triple| triples.push(triple));
    }
    keep_once(&mut triples);
    triples.into()
}

/// The columns of a template that is one triple of the first three columns, in any order.
fn as_reordering(template: &[[TemplateTerm; 3]]) -> Option<[usize; 3]> {
    let [terms] = template else { return None };
    let order = terms.each_ref().map(|term| match term {
        TemplateTerm::Expr(Expr::Column(column)) => *column,
        _ => usize::MAX,
    });
    (0..3).all(|column| order.contains(&column)).then_some(order)
}

/// Drops the rows that repeat an earlier one.
fn keep_once(triples: &mut Rows) {
    // Hashing apart from the look-ups lets the cache misses of several rows overlap.
    let hasher = foldhash::fast::RandomState::default();
    let hashes = Vec::from_iter(triples.iter().map(|triple| hasher.hash_one(triple)));
    let (mut seen, mut kept) = (hashbrown::HashTable::with_capacity(hashes.len()), 0);
    for (index, hash) in hashes.into_iter().enumerate() {
        let triple = triples.row(index);
        if seen.find(hash, |own| triples.row(*own) == triple).is_some() {
            continue;
        }
        if kept < index {
            for column in 0..3 {
                let cell = std::mem::take(&mut triples.row_mut(index)[column]);
                triples.row_mut(kept)[column] = cell;
            }
        }
        seen.insert_unique(hash, kept, |own| hasher.hash_one(triples.row(*own)));
        kept += 1;
    }
    triples.truncate(kept);
}

fn is_valid([subject, predicate, object]: [CellView<'_>; 3]) -> bool {
    let is_iri = |term: &CellView<'_>| matches!(term, CellView::Text(TextKind::Iri, _));
    let is_blank = matches!(&subject, CellView::Other(term) if term.is_blank());
    (is_iri(&subject) || is_blank) && is_iri(&predicate) && object.is_bound()
}

/// The template's triples for one solution, without those that are not valid RDF.
fn instantiate<'a>(
    template: &'a [[TemplateTerm; 3]],
    row: &'a [Value],
    series: u64,
    position: i64,
) -> impl Iterator<Item = [Value; 3]> + 'a {
    let term = move |term: &TemplateTerm| match term {
        TemplateTerm::Expr(expr) => expr.eval(row, Time::default()),
        TemplateTerm::Fresh(number) => {
            Value::Node { origin: series.wrapping_add(*number), position }
        }
    };
    let triples = template.iter().map(move |terms| terms.each_ref().map(term));
    triples.filter(|triple| is_valid(triple.each_ref().map(CellView::of)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_valid_triple_is_there_once_and_in_its_first_place() {
        let [a, b, p] = ["urn:a", "urn:b", "urn:p"].map(Value::iri);
        let (one, none) = (Value::Int(1), Value::Null);
        let terms = [2, 0, 1].map(|column| TemplateTerm::Expr(Expr::Column(column)));
        for (template, copies) in [(vec![terms.clone()], 100), (vec![terms; 2], 1)] {
            let mut solutions = Rows::new(3);
            let pairs = [[&one, &a], [&a, &one], [&a, &one], [&b, &none], [&b, &a], [&a, &one]];
            for [s, o] in pairs.repeat(copies) {
                solutions.push([&p, o, s].map(Value::clone));
            }
            let triples = triples_of(&template, &solutions.into(), 0);
            assert_eq!(triples.cells(), [&a, &p, &one, &b, &p, &a].map(Value::clone));
        }
    }
}
