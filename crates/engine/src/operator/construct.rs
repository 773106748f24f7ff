//! CONSTRUCT: the triples of a template for each solution.

use super::{Operator, Slice, Stepped};
use crate::updates::Updates;
use eywa_model::{Rows, TemplateTerm, Time, Value};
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
pub fn triples_of(template: &[[TemplateTerm; 3]], solutions: &Rows, series: u64) -> Rows {
    let mut triples = Rows::with_capacity(3, solutions.len() * template.len());
    let (mut seen, hasher) = (hashbrown::HashTable::new(), foldhash::fast::RandomState::default());
    for (row, number) in solutions.iter().zip(0..) {
        for triple in instantiate(template, row, series, number) {
            let hash = hasher.hash_one(&triple);
            if seen.find(hash, |(_, row)| triples.row(*row) == triple).is_none() {
                seen.insert_unique(hash, (hash, triples.len()), |(hash, _)| *hash);
                triples.push(triple);
            }
        }
    }
    triples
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
    triples.filter(|[s, p, o]| (s.is_iri() || s.is_blank()) && p.is_iri() && o.is_bound())
}
