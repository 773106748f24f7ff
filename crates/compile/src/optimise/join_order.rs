//! Chooses the order of inner joins, once all filters have sunk.
//!
//! The client greedily joins the two parts with the smallest result: those that a key ties first,
//! and a cross product last. It puts the smaller on the right, where the engine builds its index.
//! A source starts from its narrowest pattern and adds one at a time, since it hands the keys of
//! the left side to the scan on the right.

use super::estimate::{ANY_TEST, NAMES, Size, key_values};
use super::has_window;
use crate::catalog::QueryCatalog;
use crate::relation::builds_term;
use crate::split::Placement;
use eywa_model::{Comparison, Expr, Function, Join, JoinKind, Op, Plan};

/// A set of the inputs of one join of many. A join of more inputs keeps its order.
type InputSet = u128;

pub(super) fn order_joins(plan: &Plan, catalog: &QueryCatalog) -> Plan {
    if !matches!(plan.op(), Op::Join(Join { kind: JoinKind::Inner, .. })) {
        return plan.map_inputs(|input| order_joins(input, catalog));
    }
    let at_source = Placement::of(plan, catalog) != Placement::Client;
    let mut join =
        MultiJoin { catalog, at_source, inputs: Vec::new(), owners: Vec::new(), tests: Vec::new() };
    let columns = join.add(plan);
    if join.inputs.len() > InputSet::BITS as usize {
        return plan.clone();
    }
    let whole = join.ordered();
    whole.plan.project(columns.iter().map(|column| whole.localise(column)).collect())
}

/// Inner joins that follow one another, as one. Its expressions are over the columns of all inputs.
struct MultiJoin<'a> {
    catalog: &'a QueryCatalog,
    at_source: bool,
    inputs: Vec<Plan>,
    /// For each column, the input that it comes from.
    owners: Vec<usize>,
    tests: Vec<Expr>,
}

/// Some of the inputs, joined.
struct Subjoin {
    plan: Plan,
    inputs: InputSet,
    /// The number that each of its columns has in the whole join.
    columns: Vec<usize>,
    size: Size,
}

struct JoinCondition {
    test: Expr,
    inputs: InputSet,
    /// For an equality: the inputs that each side reads, and how many values the key has.
    key: Option<([InputSet; 2], f64)>,
}

/// What ties two parts together, from the cheapest to join to the dearest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tie {
    Key,
    Filter,
    Nothing,
}

impl MultiJoin<'_> {
    /// Takes in the joins at the top of `plan`, and gives its columns.
    fn add(&mut self, plan: &Plan) -> Vec<Expr> {
        let is_inner = |plan: &Plan| {
            matches!(plan.op(), Op::Join(Join { kind: JoinKind::Inner, .. }))
                // What one source can answer stays together.
                && (self.at_source || Placement::of(plan, self.catalog) == Placement::Client)
        };
        match plan.op() {
            Op::Join(join) if is_inner(plan) => {
                let (left, right) = (self.add(&join.left), self.add(&join.right));
                // A key for `=` is repeated in the filter, and is made again from that.
                let keys = join
                    .keys
                    .iter()
                    .filter(|(key, _)| !matches!(key, Expr::Call(Function::EqualityKey, _)));
                self.tests.extend(keys.map(|(a, b)| a.through(&left).same_term(b.through(&right))));
                let both = [left, right].concat();
                self.tests.extend(join.filter.iter().map(|test| test.through(&both)));
                both
            }
            Op::Select(input, select)
                if select.filter.is_empty()
                    && select.columns.iter().all(is_term)
                    && is_inner(input) =>
            {
                let below = self.add(input);
                select.columns.iter().map(|column| column.through(&below)).collect()
            }
            _ => {
                let first = self.owners.len();
                self.owners.resize(first + plan.width(), self.inputs.len());
                self.inputs.push(order_joins(plan, self.catalog));
                (first..self.owners.len()).map(Expr::Column).collect()
            }
        }
    }

    fn ordered(&self) -> Subjoin {
        let part = |(input, plan): (usize, &Plan)| Subjoin {
            plan: plan.clone(),
            inputs: 1 << input,
            columns: (0..self.owners.len()).filter(|at| self.owners[*at] == input).collect(),
            size: Size::of(plan, self.catalog),
        };
        let mut parts: Vec<_> = self.inputs.iter().enumerate().map(part).collect();
        let mut conditions: Vec<_> =
            self.tests.iter().map(|test| self.condition(test, &parts)).collect();
        if self.at_source {
            parts.sort_by(|a, b| a.size.rows.total_cmp(&b.size.rows));
        }
        while let Some((first, second, size)) = self.best_pair(&parts, &conditions) {
            let (mut right, mut left) = (parts.remove(second), parts.remove(first));
            if !self.at_source && left.belongs_right_of(&right) {
                std::mem::swap(&mut left, &mut right);
            }
            let inputs = left.inputs | right.inputs;
            let columns = [left.columns, right.columns].concat();
            let mut joined = Subjoin { plan: left.plan, inputs, columns, size };
            let ready = conditions.extract_if(.., |condition| condition.inputs & !inputs == 0);
            let tests = ready.map(|condition| joined.localise(&condition.test)).collect();
            joined.plan = Plan::join(JoinKind::Inner, joined.plan, right.plan, tests);
            parts.insert(first, joined);
        }
        parts.remove(0)
    }

    /// `parts` has each input by itself.
    fn condition(&self, test: &Expr, parts: &[Subjoin]) -> JoinCondition {
        let read_by = |expr: &Expr| -> InputSet {
            expr.columns().iter().fold(0, |inputs, column| inputs | 1 << self.owners[*column])
        };
        let values = |a: &Expr, b: &Expr| {
            let only = |expr: &Expr| parts.iter().find(|part| part.inputs == read_by(expr));
            let Some((left, right)) = only(a).zip(only(b)) else { return NAMES };
            let (a, b) = (left.localise(a), right.localise(b));
            key_values([(&left.plan, &a, left.size), (&right.plan, &b, right.size)], self.catalog)
        };
        let key = match test {
            Expr::Call(Function::SameTerm | Function::Compare(Comparison::Equal), pair)
                if let [a, b] = pair.as_slice() =>
            {
                Some(([read_by(a), read_by(b)], values(a, b)))
            }
            _ => None,
        };
        JoinCondition { test: test.clone(), inputs: read_by(test), key }
    }

    /// The places of the two parts to join next, and the size of their join. Of equally good pairs
    /// it takes the first, so that the query's own order decides.
    fn best_pair(
        &self,
        parts: &[Subjoin],
        conditions: &[JoinCondition],
    ) -> Option<(usize, usize, Size)> {
        let mut candidates = Vec::new();
        for (first, a) in parts.iter().enumerate().take(if self.at_source { 1 } else { usize::MAX })
        {
            let own: Vec<_> = conditions.iter().filter(|own| own.inputs & a.inputs != 0).collect();
            for (second, b) in parts.iter().enumerate().skip(first + 1) {
                candidates.push((first, second, a.joined(b, &own)));
            }
        }
        let best =
            candidates.into_iter().min_by(|(.., (tie, size)), (.., (other_tie, other_size))| {
                tie.cmp(other_tie).then(size.rows.total_cmp(&other_size.rows))
            });
        best.map(|(first, second, (_, size))| (first, second, size))
    }
}

impl Subjoin {
    /// An expression of the whole join, over these columns.
    fn localise(&self, expr: &Expr) -> Expr {
        expr.substitute(&mut |column| {
            self.columns.iter().position(|own| *own == column).map_or(Expr::NULL, Expr::Column)
        })
    }

    fn joined(&self, other: &Self, conditions: &[&JoinCondition]) -> (Tie, Size) {
        let (mut tie, mut values, mut share) = (Tie::Nothing, 1f64, 1.0);
        let is_in = |inputs: InputSet, part: &Self| inputs & !part.inputs == 0;
        for condition in
            conditions.iter().filter(|own| own.inputs & !(self.inputs | other.inputs) == 0)
        {
            match condition.key {
                Some(([a, b], own))
                    if (is_in(a, self) && is_in(b, other))
                        || (is_in(b, self) && is_in(a, other)) =>
                {
                    (tie, values) = (Tie::Key, values.max(own))
                }
                _ => (tie, share) = (tie.min(Tie::Filter), share * ANY_TEST),
            }
        }
        (tie, self.size.joined(other.size, values).filtered(share))
    }

    /// A side that has no window goes on the right, and otherwise one that is clearly smaller.
    fn belongs_right_of(&self, other: &Self) -> bool {
        match (has_window(&self.plan), has_window(&other.plan)) {
            (true, true) => self.size.rows * 2.0 < other.size.rows,
            (own, others) => !own && others,
        }
    }
}

/// Whether it is a cell, a constant, or a term that a mapping builds of those.
fn is_term(expr: &Expr) -> bool {
    match expr {
        Expr::Call(function, cells) => builds_term(function) && cells.iter().all(is_term),
        _ => true,
    }
}
