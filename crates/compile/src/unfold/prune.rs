//! Drops the candidates that cannot join: arc consistency over the shared variables.

use super::{MappedTerm, Matching, PatternTerm, Unfolder};
use crate::relation::{Relation, Var};
use eywa_model::{Expr, Plan, Result};
use foldhash::{HashMap, HashSet};

/// Each variable, with the atoms and slots in which it stands.
pub(super) fn occurrences(atoms: &[Matching<'_>]) -> Vec<(Var, Vec<(usize, usize)>)> {
    let (mut found, mut indexes) = (Vec::new(), HashMap::default());
    for (atom, open) in atoms.iter().enumerate() {
        for (slot, content) in open.slots.iter().enumerate() {
            let PatternTerm::Var(var) = content else { continue };
            let index = *indexes.entry(var).or_insert(found.len());
            if index == found.len() {
                found.push((var.clone(), Vec::new()));
            }
            found[index].1.push((atom, slot));
        }
    }
    found
}

/// The terms that one occurrence of a variable can be.
struct Domain<'a> {
    rigid: HashSet<MappedTerm<'a>>,
    loose: HashSet<MappedTerm<'a>>,
}

impl<'a> Domain<'a> {
    fn of(terms: impl Iterator<Item = MappedTerm<'a>>) -> Self {
        let (rigid, loose) = terms.partition(|term| term.is_rigid());
        Self { rigid, loose }
    }

    fn admits(&self, term: MappedTerm<'a>, steps: &mut usize) -> bool {
        let mut may_equal = |own: &MappedTerm<'a>| {
            *steps += 8;
            own.may_equal(term)
        };
        if term.is_rigid() {
            self.rigid.contains(&term) || self.loose.iter().any(may_equal)
        } else {
            self.loose.contains(&term) || self.loose.iter().chain(&self.rigid).any(&mut may_equal)
        }
    }
}

impl<'a> Unfolder<'a> {
    /// Prunes until nothing more goes. A variable that can only be one constant is replaced by it,
    /// and returned as a relation. The inner error is an atom that has no candidate left.
    pub(super) fn prune(&mut self, atoms: &mut [Matching<'a>]) -> Result<Result<Relation, usize>> {
        let variables = occurrences(atoms);
        let count =
            |atoms: &[Matching]| atoms.iter().map(|atom| atom.candidates.len()).sum::<usize>();
        loop {
            let before = count(atoms);
            for (_, places) in variables.iter().filter(|(_, places)| places.len() > 1) {
                self.reconcile(atoms, places)?;
            }
            if let Some(emptied) = atoms.iter().position(|atom| atom.candidates.is_empty()) {
                return Ok(Err(emptied));
            }
            if count(atoms) == before {
                break;
            }
        }
        let mut constants = Relation::new(Plan::unit());
        for (var, places) in variables {
            let only_constant = |&(atom, slot): &(usize, usize)| {
                let first = atoms[atom].terms(slot).next()?;
                let settled = matches!(first.expr, Expr::Const(_))
                    && atoms[atom].terms(slot).all(|term| term == first);
                settled.then_some(first.expr)
            };
            if let Some(constant) = places.iter().find_map(only_constant) {
                places.iter().for_each(|&(atom, slot)| {
                    atoms[atom].slots[slot] = PatternTerm::Const(constant.clone())
                });
                constants = constants.bind(var, constant.clone(), true);
            }
        }
        Ok(Ok(constants))
    }

    /// Keeps at each place of a variable only the terms that all its other places admit.
    fn reconcile(&mut self, atoms: &mut [Matching<'a>], places: &[(usize, usize)]) -> Result<()> {
        for &(atom, slot) in places {
            let domain = Domain::of(atoms[atom].terms(slot));
            for &(other, other_slot) in places.iter().filter(|place| **place != (atom, slot)) {
                let candidates = &mut atoms[other].candidates;
                let mut steps = 4 * candidates.len();
                candidates.retain(|c| {
                    steps > super::MAX_STEPS || domain.admits(c.terms[other_slot], &mut steps)
                });
                self.spend(steps)?;
                if atoms[other].candidates.is_empty() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}
