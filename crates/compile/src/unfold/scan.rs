//! Turns atoms and their candidates into scans of rows.

use super::subject::attach_settled;
use super::{Candidate, Matching, PatternTerm, Unfolder, components};
use crate::relation::Relation;
use eywa_model::{Plan, Result};
use foldhash::HashMap;

impl<'a> Unfolder<'a> {
    /// One part for each atom, except that atoms which must or may as well match the same row share one scan.
    pub(super) fn scans(&mut self, atoms: Vec<Matching<'a>>) -> Result<Vec<Relation>> {
        self.spend(atoms.len().pow(2))?;
        let (mut groups, mut parts) = (components(atoms, match_one_row), Vec::new());
        attach_settled(&mut groups);
        for group in groups {
            let relation = match group.as_slice() {
                [atom] => self.alternatives(atom)?,
                _ => {
                    let mut matches = group.iter().map(|atom| (&atom.slots, &atom.candidates[0]));
                    let rows = self.scan(matches.clone())?;
                    let is_unique = matches.any(|(_, candidate)| candidate.identifies_row());
                    if is_unique { rows } else { rows.distinct() }
                }
            };
            parts.push(self.check(relation)?);
        }
        Ok(parts)
    }

    /// The solutions of one atom. A window is a set, so a triple that several rows or several
    /// candidates give counts once.
    fn alternatives(&mut self, atom: &Matching<'a>) -> Result<Relation> {
        let (mut unique, mut repeatable) = (Vec::new(), Vec::new());
        for (candidate, overlaps) in atom.candidates.iter().zip(self.overlaps(&atom.candidates)?) {
            let input = &self.catalog.inputs[candidate.input];
            let once = candidate.identifies_row()
                || candidate.is_constant()
                || (input.is_rdf && input.window.is_none() && candidate.filter.is_none());
            let relation = self.scan([(&atom.slots, candidate)])?;
            if once && !overlaps { &mut unique } else { &mut repeatable }.push(relation);
        }
        let is_rdf = |candidate: &Candidate| self.catalog.inputs[candidate.input].is_rdf;
        let repeatable = Relation::union(repeatable);
        unique.push(if atom.candidates.iter().any(is_rdf) {
            repeatable.newest()
        } else {
            repeatable.distinct()
        });
        Ok(Relation::union(unique))
    }

    /// For each candidate, whether another may give the same triple.
    fn overlaps(&mut self, candidates: &[Candidate<'a>]) -> Result<Vec<bool>> {
        // A rigid subject only meets its like, or a loose one.
        let mut by_subject = HashMap::<_, Vec<usize>>::default();
        for (index, candidate) in candidates.iter().enumerate() {
            by_subject
                .entry(Some(candidate.terms[0]).filter(|term| term.is_rigid()))
                .or_default()
                .push(index);
        }
        let loose = by_subject.get(&None).cloned().unwrap_or_default();
        let mut overlaps = vec![false; candidates.len()];
        for (subject, alike) in &by_subject {
            let others = alike.iter().chain(loose.iter().filter(|_| subject.is_some()));
            self.spend(alike.len() * others.clone().count())?;
            for (&a, &b) in alike.iter().flat_map(|a| others.clone().map(move |b| (a, b))) {
                let (one, other) = (candidates[a].terms, candidates[b].terms);
                let known = overlaps[a] && overlaps[b];
                if a != b && !known && (0..3).rev().all(|slot| one[slot].may_equal(other[slot])) {
                    (overlaps[a], overlaps[b]) = (true, true);
                }
            }
        }
        Ok(overlaps)
    }

    /// The rows of one table in which each of these atoms matches its candidate.
    fn scan<'b>(
        &mut self,
        matches: impl IntoIterator<Item = (&'b [PatternTerm; 3], &'b Candidate<'a>)>,
    ) -> Result<Relation>
    where
        'a: 'b,
    {
        let (mut relation, mut tests) = (Relation::new(Plan::unit()), Vec::new());
        for (index, (slots, candidate)) in matches.into_iter().enumerate() {
            self.spend(200)?;
            if index == 0 && !candidate.is_constant() {
                let table = || self.catalog.inputs[candidate.input].scan(candidate.triple.table);
                relation.plan = candidate.rows.cloned().unwrap_or_else(table);
            }
            tests.extend(candidate.filter.into_iter().flatten().cloned());
            for added in candidate.added {
                if relation.get(&added.var).is_none() {
                    relation = relation.bind(&added.var, added.expr.clone(), added.certain);
                }
            }
            for (slot, term) in slots.iter().zip(&candidate.triple.terms) {
                let known = match slot {
                    PatternTerm::Const(constant) => constant.clone(),
                    PatternTerm::Var(var) if let Some(binding) = relation.get(var) => {
                        binding.expr.clone()
                    }
                    PatternTerm::Var(var) => {
                        relation = relation.bind(var, term.clone(), true);
                        if self.catalog.inputs[candidate.input].is_rdf {
                            continue;
                        }
                        // The triple is only there if its cells have values.
                        term.clone()
                    }
                };
                tests.push(term.clone().same_term(known));
            }
        }
        Ok(relation.filter(tests))
    }
}

/// Whether the two atoms can only match triples of one and the same row.
fn match_one_row<'a>(a: &Matching<'a>, b: &Matching<'a>) -> bool {
    let ([one], [other]) = (a.candidates.as_slice(), b.candidates.as_slice()) else { return false };
    let ties = |(slot, term): (&PatternTerm, &super::MappedTerm<'a>)| {
        term.identifies_row() && b.slots.iter().zip(&other.terms).any(|place| place == (slot, term))
    };
    one.rows.or(other.rows).is_none()
        && one.input == other.input
        && one.triple.table == other.triple.table
        && a.slots.iter().zip(&one.terms).any(ties)
}
