//! The conditions under which a row gives an inferred triple.

use eywa_model::{Expr, Function, KeySet, Value};
use std::sync::Arc;

/// One reason for a triple: tests that a row must all pass.
#[derive(Clone, Default)]
pub(super) struct Premise {
    /// Each term must be among its keys.
    members: Vec<(Expr, Arc<KeySet>)>,
    tests: Vec<Expr>,
}

pub(super) fn key_set(values: impl IntoIterator<Item = Value>) -> Arc<KeySet> {
    Arc::new(values.into_iter().map(|value| vec![value]).collect())
}

impl Premise {
    pub fn require_member(&mut self, term: &Expr, keys: Arc<KeySet>) {
        self.members.push((term.clone(), keys));
    }

    pub fn require(&mut self, tests: impl IntoIterator<Item = Expr>) {
        self.tests.extend(Expr::conjuncts(tests));
    }

    /// Leaves out the tests which are made anyway.
    pub fn assume(&mut self, terms: &[Expr]) {
        let tested = terms.iter().chain(self.members.iter().map(|(term, _)| term));
        let known = Expr::conjuncts(tested.cloned().map(Expr::bound));
        self.tests.retain(|test| !known.contains(test));
    }

    pub fn reads(&self, term: &Expr) -> bool {
        self.members.iter().any(|(own, _)| own == term)
    }

    /// The one value that `term` must have, if there is such.
    pub fn fixes(&self, term: &Expr) -> Option<&Value> {
        let (_, keys) =
            self.members.iter().find(|(own, keys)| own == term && keys.iter().len() == 1)?;
        keys.iter().next()?.first()
    }

    /// Whether every row that passes this passes `other` too.
    fn implies(&self, other: &Self) -> bool {
        let is_narrowed = |(term, wider): &(Expr, Arc<KeySet>)| {
            let mut own = self.members.iter().filter(|(own, _)| own == term);
            own.any(|(_, keys)| {
                Arc::ptr_eq(keys, wider) || keys.iter().all(|key| wider.contains(key))
            })
        };
        other.tests.iter().all(|test| self.tests.contains(test))
            && other.members.iter().all(is_narrowed)
    }

    /// Adds this to `reasons`, and keeps only those that no other covers.
    pub fn add_to(self, reasons: &mut Vec<Self>) {
        if !reasons.iter().any(|known| self.implies(known)) {
            reasons.retain(|known| !known.implies(&self));
            reasons.push(self);
        }
    }

    fn conjuncts(&self) -> Vec<Expr> {
        let members = self
            .members
            .iter()
            .map(|(term, keys)| Expr::call(Function::InSet(keys.clone()), [term.clone()]));
        Expr::conjuncts(members.chain(self.tests.iter().cloned()))
    }

    /// The filter for the rows that have one of the `reasons`. `None` if no row can.
    pub fn any_of(reasons: &[Self]) -> Option<Vec<Expr>> {
        let mut filters: Vec<_> = reasons.iter().map(Self::conjuncts).collect();
        filters.retain(|filter| *filter != [Expr::FALSE]);
        if filters.len() <= 1 {
            return filters.pop();
        }
        let all = |mut filter: Vec<Expr>| match filter.len() {
            1 => filter.remove(0),
            _ => Expr::call(Function::And, filter),
        };
        Some(Expr::conjuncts([Expr::call(
            Function::Or,
            Vec::from_iter(filters.into_iter().map(all)),
        )]))
    }
}
