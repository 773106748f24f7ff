//! Builds plans that are already simple: each filter sinks as far as it can, equalities become join
//! keys, projections merge, and what can have no rows is cut away.
//!
//! A volatile expression never moves, and only ever stands in a `Select` of its own.

use crate::{Join, JoinKind, Op, Plan, Select};
use eywa_data::{Rows, Time};
use eywa_functions::{Comparison, Expr, Function};

/// Merging two projections copies expressions. Past this size they stay apart, so that a chain of
/// BINDs cannot double at each link.
const MAX_MERGED: usize = 200;

impl Plan {
    pub fn empty(width: usize) -> Self {
        Self::new(Op::Values(Rows::new(width)))
    }

    /// One row with no columns.
    pub fn unit() -> Self {
        let mut rows = Rows::new(0);
        rows.push([]);
        Self::new(Op::Values(rows))
    }

    /// Whether the plan is known to have no rows.
    pub fn is_empty(&self) -> bool {
        matches!(self.op(), Op::Values(rows) if rows.is_empty())
    }

    /// An expression for each column.
    pub fn columns(&self) -> Vec<Expr> {
        (0..self.width()).map(Expr::Column).collect()
    }

    /// Whether `columns` are just this plan's columns, in their order.
    fn is_whole(&self, columns: &[Expr]) -> bool {
        let is_own =
            |(index, column): (usize, &Expr)| matches!(column, Expr::Column(own) if *own == index);
        columns.len() == self.width() && columns.iter().enumerate().all(is_own)
    }

    #[must_use]
    pub fn select(&self, select: Select) -> Self {
        self.filter(select.filter).project(select.columns)
    }

    #[must_use]
    pub fn project(&self, columns: Vec<Expr>) -> Self {
        if self.is_whole(&columns) {
            return self.clone();
        }
        let outer = Select { filter: Vec::new(), columns };
        let merged = |inner: &Select| Select {
            filter: inner.filter.clone(),
            columns: outer.columns.iter().map(|column| column.through(&inner.columns)).collect(),
        };
        let fits = |inner: &Select| outer.columns.iter().all(|column| inner.can_absorb(column));
        match self.op() {
            _ if self.is_empty() => Self::empty(outer.columns.len()),
            Op::Values(rows) if !outer.is_volatile() => Self::new(Op::Values(outer.apply(rows))),
            Op::Select(input, inner) if fits(inner) => input.under(merged(inner)),
            Op::Table { graph, table, select } if fits(select) => {
                Self::new(Op::Table { graph: graph.clone(), table: *table, select: merged(select) })
            }
            _ => self.under(outer),
        }
    }

    #[must_use]
    pub fn filter(&self, filters: Vec<Expr>) -> Self {
        let conjuncts = Expr::conjuncts(filters);
        if conjuncts.is_empty() || self.is_empty() {
            return self.clone();
        }
        if conjuncts == [Expr::FALSE] {
            return Self::empty(self.width());
        }
        let (volatile, steady): (Vec<_>, _) = conjuncts.into_iter().partition(Expr::is_volatile);
        if volatile.is_empty() { self.sink(steady) } else { self.filter(steady).guard(volatile) }
    }

    fn sink(&self, conjuncts: Vec<Expr>) -> Self {
        let below = |select: &Select, conjuncts: Vec<Expr>| {
            let moved = conjuncts.iter().map(|conjunct| conjunct.through(&select.columns));
            Expr::conjuncts(select.filter.iter().cloned().chain(moved))
        };
        let fits = |select: &Select| conjuncts.iter().all(|conjunct| select.can_absorb(conjunct));
        match self.op() {
            Op::Values(rows) => {
                let select = Select { filter: conjuncts, columns: self.columns() };
                Self::new(Op::Values(select.apply(rows)))
            }
            Op::Select(input, select) if fits(select) => {
                input.filter(below(select, conjuncts)).project(select.columns.clone())
            }
            Op::Table { graph, table, select } if fits(select) => {
                let select = Select { filter: below(select, conjuncts), ..select.clone() };
                if select.filter == [Expr::FALSE] {
                    return Self::empty(self.width());
                }
                Self::new(Op::Table { graph: graph.clone(), table: *table, select })
            }
            Op::Union(inputs) => Self::union(
                self.width(),
                inputs.iter().map(|input| input.filter(conjuncts.clone())),
            ),
            Op::Distinct(input) => input.filter(conjuncts).distinct(),
            Op::Aggregate { input, keys, .. } if !keys.is_empty() => {
                let (on_keys, rest) = split_at(conjuncts, keys.len());
                let input = input.filter(on_keys.iter().map(|test| test.through(keys)).collect());
                self.map_inputs(|_| input.clone()).guard(rest)
            }
            Op::Join(join) if join.kind == JoinKind::Inner => join.clone().and(conjuncts),
            Op::Join(join) => {
                let (on_left, rest) = split_at(conjuncts, join.left.width());
                Join { left: join.left.filter(on_left), ..join.clone() }.and(Vec::new()).guard(rest)
            }
            _ => self.guard(conjuncts),
        }
    }

    /// `filter` is over the left columns followed by the right ones, and is not volatile.
    pub fn join(kind: JoinKind, left: Self, right: Self, filter: Vec<Expr>) -> Self {
        Join { kind, left, right, keys: Vec::new(), filter: Vec::new() }.and(filter)
    }

    pub fn union(width: usize, inputs: impl IntoIterator<Item = Self>) -> Self {
        let (mut constant, mut branches) = (Rows::new(width), Vec::new());
        for input in inputs {
            match input.op() {
                Op::Values(rows) => rows.iter().for_each(|row| constant.push_slice(row)),
                Op::Union(inner) => branches.extend(inner.iter().cloned()),
                _ => branches.push(input),
            }
        }
        if !constant.is_empty() || branches.is_empty() {
            branches.push(Self::new(Op::Values(constant)));
        }
        if branches.len() == 1 { branches.remove(0) } else { Self::new(Op::Union(branches)) }
    }

    #[must_use]
    pub fn distinct(&self) -> Self {
        match self.op() {
            Op::Distinct(_) => self.clone(),
            Op::Values(rows) => {
                let mut seen = foldhash::HashSet::default();
                let mut distinct = Rows::new(rows.width());
                rows.iter()
                    .filter(|row| seen.insert(*row))
                    .for_each(|row| distinct.push_slice(row));
                Self::new(Op::Values(distinct))
            }
            _ => Self::new(Op::Distinct(self.clone())),
        }
    }

    fn guard(&self, filter: Vec<Expr>) -> Self {
        self.under(Select { filter, columns: self.columns() })
    }

    /// Puts `select` on top as it is, unless it does nothing.
    fn under(&self, select: Select) -> Self {
        if self.is_empty() {
            Self::empty(select.columns.len())
        } else if select.filter.is_empty() && self.is_whole(&select.columns) {
            self.clone()
        } else {
            Self::new(Op::Select(self.clone(), select))
        }
    }
}

/// The conjuncts that read only the columns before `width`, and the others.
fn split_at(conjuncts: Vec<Expr>, width: usize) -> (Vec<Expr>, Vec<Expr>) {
    conjuncts.into_iter().partition(|test| test.columns().iter().all(|column| *column < width))
}

impl Select {
    /// Runs the select on constant rows. It must not be volatile.
    pub fn apply(&self, rows: &Rows) -> Rows {
        let (mut out, now) = (Rows::new(self.columns.len()), Time::default());
        for row in rows.iter().filter(|row| self.keeps(row, now)) {
            out.push(self.project(row, now));
        }
        out
    }

    /// Whether `expr`, over this select's output, can be rewritten over its input.
    pub fn can_absorb(&self, expr: &Expr) -> bool {
        let size = |column: &usize| self.columns.get(*column).map_or(1, Expr::size);
        let growth: usize = expr.columns().iter().map(|column| size(column) - 1).sum();
        let small = matches!(expr, Expr::Column(_))
            || growth == 0
            || (growth <= MAX_MERGED && expr.depth() + growth <= Expr::MAX_DEPTH);
        small && !expr.is_volatile() && !self.is_volatile()
    }
}

impl Join {
    /// The join with more conditions, each put where it costs least.
    fn and(mut self, filters: Vec<Expr>) -> Plan {
        let (width, inner) = (self.left.width(), self.kind == JoinKind::Inner);
        let is_left = |expr: &Expr| expr.columns().iter().all(|column| *column < width);
        let is_right = |expr: &Expr| expr.columns().iter().all(|column| *column >= width);
        let to_right = |expr: &Expr| expr.renumber(|column| column - width);
        let sides = |pair: &[Expr]| match pair {
            [a, b] if is_left(a) && is_right(b) => Some((a.clone(), to_right(b))),
            [a, b] if is_right(a) && is_left(b) => Some((b.clone(), to_right(a))),
            _ => None,
        };
        let (mut on_left, mut on_right) = (Vec::new(), Vec::new());
        for conjunct in Expr::conjuncts(filters) {
            match &conjunct {
                _ if is_right(&conjunct) => on_right.push(to_right(&conjunct)),
                _ if is_left(&conjunct) && inner => on_left.push(conjunct),
                _ if is_left(&conjunct) => self.filter.push(conjunct),
                Expr::Call(Function::SameTerm, pair) if let Some(key) = sides(pair) => {
                    on_right.push(key.1.clone().bound());
                    self.keys.push(key);
                }
                Expr::Call(Function::Compare(Comparison::Equal), pair)
                    if let Some((a, b)) = sides(pair) =>
                {
                    let key = |expr| Expr::call(Function::EqualityKey, [expr]);
                    self.keys.push((key(a), key(b)));
                    self.filter.push(conjunct);
                }
                _ => self.filter.push(conjunct),
            }
        }
        if inner {
            let mut for_left = carried(&on_right, self.keys.iter().map(|(a, b)| (b, a)));
            on_right.extend(carried(&on_left, self.keys.iter().map(|(a, b)| (a, b))));
            on_left.append(&mut for_left);
        }
        (self.left, self.right) = (self.left.filter(on_left), self.right.filter(on_right));
        self.fold()
    }

    /// The join as a plan. If a side is empty or one constant row, that is a select of the other.
    fn fold(self) -> Plan {
        let (left, right) = (&self.left, &self.right);
        let constants = |plan: &Plan| match plan.op() {
            Op::Values(rows) if rows.len() == 1 && self.kind == JoinKind::Inner => {
                Some(rows.row(0).iter().cloned().map(Expr::Const).collect::<Vec<_>>())
            }
            _ => None,
        };
        let product = match (constants(left), constants(right)) {
            (Some(row), _) => right.project([row, right.columns()].concat()),
            (_, Some(row)) => left.project([left.columns(), row].concat()),
            _ if left.is_empty() || right.is_empty() => {
                let unmatched = match self.kind {
                    JoinKind::Inner => return Plan::empty(left.width() + right.width()),
                    JoinKind::Left => vec![Expr::NULL; right.width()],
                    JoinKind::Mark => vec![Expr::FALSE],
                };
                return left.project([left.columns(), unmatched].concat());
            }
            _ => return Plan::new(Op::Join(self)),
        };
        // Every key that `and` makes has a value on the right, or is repeated in the filter.
        let width = left.width();
        let keys = self.keys.iter().map(|(a, b)| a.clone().same_term(b.renumber(|c| c + width)));
        product.filter(keys.chain(self.filter.iter().cloned()).collect())
    }
}

/// The tests of one side's join key against constants, restated for the other side.
fn carried<'a>(tests: &[Expr], keys: impl Iterator<Item = (&'a Expr, &'a Expr)>) -> Vec<Expr> {
    let restate = |test: &Expr, (own, other): (&Expr, &Expr)| match test {
        Expr::Call(function @ (Function::SameTerm | Function::InSet(_)), arguments) => {
            let (first, rest) = arguments.split_first()?;
            let constant = rest.iter().all(|argument| matches!(argument, Expr::Const(_)));
            let arguments = [std::slice::from_ref(other), rest].concat();
            (first == own && constant).then(|| Expr::call(function.clone(), arguments))
        }
        _ => None,
    };
    keys.flat_map(|key| tests.iter().filter_map(move |test| restate(test, key))).collect()
}
