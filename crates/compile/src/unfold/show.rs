//! Shows people what follows from a mapping under an ontology.

use super::infer::{Inferred, Stated};
use super::premise::Premise;
use super::{PatternTerm, Unfolder};
use crate::Ontology;
use crate::algebra::abbreviate;
use crate::catalog::QueryCatalog;
use eywa_model::{Description, Expr, MappedTriple, Mapping, Result};
use std::sync::Arc;

/// The most lines for one pattern.
const MOST_LINES: usize = 12;

/// The mapping with the triples that follow from it, for showing its patterns. Those that follow only
/// from some rows are among them, so it cannot take the mapping's place.
pub fn mapping_under(description: &Description, ontology: &Arc<Ontology>) -> Result<Mapping> {
    let (mut catalog, mut mapping) = (QueryCatalog::default(), description.mapping.clone());
    if mapping.triples == Mapping::identity().triples {
        return Ok(mapping);
    }
    catalog.ontology = ontology.clone();
    let (mut unfolder, slots) =
        (Unfolder::new(&catalog), ["s", "p", "o"].map(|name| PatternTerm::Var(name.into())));
    let mut seen: foldhash::HashSet<_> = mapping.triples.iter().cloned().collect();
    for triple in &description.mapping.triples {
        let table = description.tables.get(triple.table);
        // The columns of a table of classes or properties then lie beyond those of any row.
        let stated = Stated { terms: &triple.terms, table, width: usize::MAX / 2, is_whole: false };
        for derivation in unfolder.derive(&slots, &stated)? {
            if Premise::any_of(std::slice::from_ref(&derivation.premise)).is_none() {
                continue;
            }
            let rows =
                derivation.lookup.as_ref().map_or(vec![&[][..]], |(_, rows)| rows.iter().collect());
            for row in rows {
                let terms = derivation.terms.clone().map(|term| match term {
                    Expr::Column(column) if column > stated.width => {
                        Expr::Const(row[column - stated.width].clone())
                    }
                    term => term,
                });
                let inferred = MappedTriple { terms, ..triple.clone() };
                mapping.triples.extend(seen.insert(inferred.clone()).then_some(inferred));
            }
        }
    }
    Ok(mapping)
}

impl Unfolder<'_> {
    /// For each pattern that the ontology bears on, a line with it and one for each way to match it.
    pub fn inferences(
        &self,
        prefixes: &[(String, String)],
        show: impl Fn(&[PatternTerm; 3]) -> String,
    ) -> Vec<String> {
        let mut lines = Vec::new();
        for (slots, triples) in &self.inferred {
            lines.push(format!("`{}` matches", show(slots)));
            lines.extend(triples.iter().take(MOST_LINES).map(|one| self.line(one, prefixes)));
            let more = triples.len().saturating_sub(MOST_LINES);
            lines.extend((more > 0).then(|| format!("  and {more} more")));
        }
        lines
    }

    fn line(&self, inferred: &Inferred, prefixes: &[(String, String)]) -> String {
        let input = &self.catalog.inputs[inferred.input].description;
        let table = input.tables.get(inferred.triple.table);
        let column = |column: usize| match table.map(|table| table.columns.get(column)) {
            Some(Some(_)) if column == 0 => "position".to_owned(),
            Some(Some(column)) => column.name.clone(),
            Some(None) => "(looked up)".to_owned(),
            None => ["(first)", "(last)"].get(column).unwrap_or(&"(looked up)").to_string(),
        };
        let show = |expr: &Expr| expr.show(&column, &|value| abbreviate(value, prefixes));
        let place = match table {
            Some(_) => format!("from {}", eywa_model::prefixed(&input.iri, prefixes)),
            None => "for each chain of a transitive property".to_owned(),
        };
        let filter = Vec::from_iter(inferred.filter.iter().map(show)).join(" && ");
        let word = if filter.is_empty() { "" } else { " where " };
        format!("  {} {place}{word}{filter}", inferred.triple.terms.each_ref().map(show).join(" "))
    }
}
