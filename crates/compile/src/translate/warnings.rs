//! Warns of what is legal but seldom meant.

use crate::algebra::{abbreviate, walk_expression};
use crate::catalog::QueryCatalog;
use crate::unfold::{Atom, MatchOutcome, PatternTerm};
use eywa_model::{Diagnostic, Expr, Place, Value};
use eywa_syntax::Query;
use spargebra::algebra::{AggregateExpression, AggregateFunction, Expression};
use spargebra::term::Variable;

type Slots = [PatternTerm; 3];

#[derive(Default)]
pub(super) struct Observed {
    fates: Vec<(Slots, MatchOutcome)>,
    /// The patterns that are matched in windows alone.
    in_windows: foldhash::HashSet<Slots>,
    /// The inputs that some pattern is matched in.
    read: foldhash::HashSet<usize>,
    /// Each aggregate's name, with a pattern under it whose equal readings count once.
    collapsed: Vec<(String, Slots)>,
    pub ill_typed: Vec<Diagnostic>,
}

impl Observed {
    pub fn note(&mut self, atoms: &[Atom], fates: &[MatchOutcome], catalog: &QueryCatalog) {
        let is_window = |input: &usize| catalog.inputs[*input].window.is_some();
        let in_windows =
            atoms.iter().filter(|atom| !atom.scope.is_empty() && atom.scope.iter().all(is_window));
        self.in_windows.extend(in_windows.map(|atom| atom.slots.clone()));
        self.read.extend(atoms.iter().flat_map(|atom| atom.scope.iter()));
        self.fates.extend(atoms.iter().map(|atom| atom.slots.clone()).zip(fates.iter().copied()));
    }

    pub fn checkpoint(&self) -> usize {
        self.fates.len()
    }

    /// Looks at aggregates over the atoms that were noted since `checkpoint`.
    pub fn note_aggregates(
        &mut self,
        checkpoint: usize,
        aggregates: &[(Variable, AggregateExpression)],
    ) {
        use AggregateFunction::{Avg, Count, Sum};
        for (_, aggregate) in aggregates {
            let (name, mut read) = (aggregate.to_string(), Vec::new());
            match aggregate {
                AggregateExpression::CountSolutions { distinct: false } => {}
                AggregateExpression::FunctionCall {
                    name: Sum | Avg | Count,
                    expr,
                    distinct: false,
                } => {
                    walk_expression(expr, &mut |part| {
                        if let Expression::Variable(variable) = part {
                            read.push(PatternTerm::Var(variable.as_str().to_owned()));
                        }
                    });
                }
                _ => continue,
            }
            let under = &self.fates[checkpoint..];
            // A variable that BIND made may come from any pattern.
            read.retain(|var| under.iter().any(|(slots, _)| slots.contains(var)));
            let with = |wanted: MatchOutcome| {
                let is_read =
                    |slots: &Slots| read.is_empty() || read.iter().any(|var| slots.contains(var));
                under.iter().find(|(slots, fate)| *fate == wanted && is_read(slots))
            };
            if let (Some((slots, _)), None) =
                (with(MatchOutcome::Collapses), with(MatchOutcome::PerRow))
            {
                self.collapsed.push((name, slots.clone()));
            }
        }
    }

    pub fn warnings(&self, query: &Query, catalog: &QueryCatalog) -> Vec<Diagnostic> {
        // Under `GRAPH ?g` a pattern is tried in several places, and one match is enough.
        let is_failure =
            |fate: &MatchOutcome| matches!(fate, MatchOutcome::NoMatch | MatchOutcome::NoJoin);
        let matched: foldhash::HashSet<_> = self
            .fates
            .iter()
            .filter(|(_, fate)| !is_failure(fate))
            .map(|(slots, _)| slots)
            .collect();
        let unmatched = self.fates.iter().filter(|(slots, _)| !matched.contains(slots)).map(|(slots, fate)| {
            let why = match fate {
                MatchOutcome::NoMatch => "no triple that it is matched against has this form",
                _ => "no triple of this form can join the patterns around it",
            };
            Diagnostic::new(format!("the pattern `{}` can never match: {why}", show(slots, query)))
                .at(place(slots, query))
                .help(match self.in_windows.contains(slots) {
true => "check its spelling; `eywa streams` lists the patterns that each stream has. A window does not see static graphs: if a graph has such triples, move the pattern out of its WINDOW",
false => "check its spelling and its WINDOW or GRAPH; `eywa streams` lists the patterns that each stream has",
})
        });
        let collapsed = self.collapsed.iter().map(|(aggregate, slots)| {
            Diagnostic::new(format!(
                "{aggregate} counts equal readings once, since the triples of `{}` have no blank node",
                show(slots, query)
            ))
            .at(place(slots, query))
            .help("a window is a set of triples; to count every row, map its reading to a blank node")
        });
        let mut seen = foldhash::HashSet::default();
        let all = self
            .idle_windows(query, catalog)
            .chain(idle_ontology(query, catalog))
            .chain(unmatched)
            .chain(collapsed)
            .chain(self.ill_typed.iter().cloned())
            .chain(super::mistakes::mistakes(query));
        all.filter(|warning| seen.insert(warning.message.clone())).collect()
    }

    /// The windows that give the query no triple.
    fn idle_windows(
        &self,
        query: &Query,
        catalog: &QueryCatalog,
    ) -> impl Iterator<Item = Diagnostic> {
        query.windows.iter().filter_map(|clause| {
            let scope = catalog.window(&clause.name).ok()?;
            let mut streams = scope.iter().map(|input| &catalog.inputs[*input].description);
            let warning = if !scope.iter().any(|input| self.read.contains(input)) {
                let name = abbreviate(&Value::Iri(clause.name.clone()), &query.prefixes);
                Diagnostic::new(format!("no pattern reads the window {name}"))
                    .help(format!("put its patterns inside WINDOW {name} {{ … }}"))
            } else {
                let stream = streams.find(|stream| stream.mapping.triples.is_empty())?;
                Diagnostic::new(format!(
                    "the stream <{}> has no mapping, so it has no triples",
                    stream.iri
                ))
                .help("add `mapping` to its node file, or ask for its columns in OMQ")
            };
            Some(warning.at(clause.place.clone()))
        })
    }
}

fn idle_ontology(query: &Query, catalog: &QueryCatalog) -> Option<Diagnostic> {
    let iri = query.ontologies.first().filter(|_| catalog.ontology.is_empty())?;
    let warning = Diagnostic::new(format!("nothing follows from the ontology <{iri}>"));
    Some(warning.at(query.place_of(iri)).help("only statements between IRIs count, such as those of rdfs:subClassOf, and owl:imports is not followed"))
}

pub(super) fn show(slots: &Slots, query: &Query) -> String {
    let show = |slot: &PatternTerm| match slot {
        PatternTerm::Var(var) if super::is_named(var) => format!("?{var}"),
        PatternTerm::Var(_) => "[]".to_owned(),
        PatternTerm::Const(expr) => {
            expr.show(&|_| String::new(), &|value| abbreviate(value, &query.prefixes))
        }
    };
    slots.each_ref().map(show).join(" ")
}

/// Where the last of the pattern's IRIs to be spelt first appears. A misspelt one appears only there.
fn place(slots: &Slots, query: &Query) -> Place {
    let places = slots.iter().filter_map(|slot| match slot {
        PatternTerm::Const(Expr::Const(Value::Iri(iri))) => Some(query.place_of(iri)),
        _ => None,
    });
    places
        .max_by_key(|place| (place.line, place.column))
        .unwrap_or_else(|| Place::new(&query.file, 0, 0))
}
