//! Aggregates the sides of a join before it multiplies them.
//!
//! A side is grouped by all that the join and the groups above it look at. Each of its rows then
//! stands for n rows, so the other side's sums and counts are weighted by n. Sums are exact, and
//! weighting them rounds nothing. MIN, MAX, SAMPLE and DISTINCT aggregates do not care about n.

use super::estimate::is_nearly_key;
use super::union_aggregation::through_union;
use super::{has_panes, has_window};
use crate::catalog::QueryCatalog;
use crate::partial::{below, halves, of_one_row, place_of, replace};
use crate::relation::{Projection, builds_term};
use eywa_model::{Aggregate, AggregateFunction as Kind, Arithmetic, Expr, Function, Join};
use eywa_model::{JoinKind, Op, Plan, Value};

pub(super) fn aggregate_early(plan: &Plan, catalog: &QueryCatalog) -> Plan {
    let through = |input: &Plan, keys: &[Expr], aggregates: &[Aggregate]| {
        through_join(input, keys, aggregates, catalog)
            .or_else(|| through_union(input, keys, aggregates, catalog))
    };
    let rewritten = match plan.op() {
        Op::Aggregate { input, keys, aggregates } => match input.op() {
            Op::Select(input, select) if select.filter.is_empty() => {
                below(select, keys, aggregates)
                    .and_then(|(keys, aggregates)| through(input, &keys, &aggregates))
            }
            _ => through(input, keys, aggregates),
        },
        _ => None,
    };
    rewritten.as_ref().unwrap_or(plan).map_inputs(|input| aggregate_early(input, catalog))
}

const LEFT: usize = 0;
const RIGHT: usize = 1;

/// An input of the join, and what is kept of it.
struct JoinInput<'p> {
    plan: &'p Plan,
    /// Where its columns begin among those of the join.
    offset: usize,
    join_keys: Vec<&'p Expr>,
    groups: Projection,
    partials: Vec<Aggregate>,
    /// Some aggregate that merges from partials reads its columns.
    has_arguments: bool,
    /// It is grouped before the join. Otherwise each of its rows is a partial of its own.
    is_grouped: bool,
}

/// While both sides still gain columns, the left has the even numbers and the right the odd ones.
fn column(side: usize, index: usize) -> Expr {
    Expr::Column(2 * index + side)
}

fn through_join(
    input: &Plan,
    keys: &[Expr],
    aggregates: &[Aggregate],
    catalog: &QueryCatalog,
) -> Option<Plan> {
    let Op::Join(join @ Join { kind: JoinKind::Inner, .. }) = input.op() else { return None };
    if !join.filter.is_empty() {
        return None;
    }
    let mut sides = JoinInputs::new(join);
    let keys: Vec<_> = keys.iter().map(|key| sides.carry(key)).collect();
    let mut merges = Vec::new();
    for aggregate in aggregates {
        merges.push(if aggregate.distinct {
            aggregate.map_arguments(|argument| sides.carry(argument))
        } else {
            let owner = sides.owner(&aggregate.arguments)?;
            sides.0[owner].has_arguments |= !aggregate.arguments.is_empty();
            aggregate.clone()
        });
    }
    sides.choose_grouped(catalog)?;
    for merge in merges.iter_mut().filter(|merge| !merge.distinct) {
        *merge = sides.split(merge)?;
    }
    let [left, right] = sides.0.map(JoinInput::into_plan);
    let width = left.width();
    let placed = |expr: &Expr| expr.renumber(|at| at / 2 + (at % 2) * width);
    let pairs = (0..join.keys.len()).map(|key| (Expr::Column(key), Expr::Column(key))).collect();
    let join = Join { kind: JoinKind::Inner, left, right, keys: pairs, filter: Vec::new() };
    Some(Plan::new(Op::Aggregate {
        input: Plan::new(Op::Join(join)),
        keys: keys.iter().map(placed).collect(),
        aggregates: merges.iter().map(|merge| merge.map_arguments(placed)).collect(),
    }))
}

struct JoinInputs<'p>([JoinInput<'p>; 2]);

impl<'p> JoinInputs<'p> {
    fn new(join: &'p Join) -> Self {
        let (left, right) = join.keys.iter().map(|(a, b)| (a, b)).unzip();
        Self([
            JoinInput::new(&join.left, 0, left),
            JoinInput::new(&join.right, join.left.width(), right),
        ])
    }

    /// The one side that these expressions read. Constants count as the left's.
    fn owner(&self, expressions: &[Expr]) -> Option<usize> {
        let columns = expressions.iter().flat_map(Expr::columns);
        let mut sides = columns.map(|column| usize::from(column >= self.0[RIGHT].offset));
        let first = sides.next().unwrap_or(LEFT);
        sides.all(|side| side == first).then_some(first)
    }

    /// Has the sides group by their parts of `expr`, and gives it over those groups.
    fn carry(&mut self, expr: &Expr) -> Expr {
        replace(expr, &mut |part| match part {
            Expr::Const(_) => Some(part.clone()),
            Expr::Call(function, _) if builds_term(function) => None,
            _ => {
                let owner = self.owner(std::slice::from_ref(part))?;
                let side = &mut self.0[owner];
                let own = part.renumber(|column| column - side.offset);
                Some(column(owner, place_of(own, &mut side.groups.0)))
            }
        })
    }

    /// Settles which sides are worth grouping. `None` if neither is.
    fn choose_grouped(&mut self, catalog: &QueryCatalog) -> Option<()> {
        let is_product = self.0[LEFT].join_keys.is_empty();
        let pairs = [(&self.0[LEFT], &self.0[RIGHT]), (&self.0[RIGHT], &self.0[LEFT])];
        // There a source can sum up the one side in panes, which makes the join small already.
        if !is_product
            && pairs.iter().any(|(own, other)| has_panes(own.plan) && !other.has_arguments)
        {
            return None;
        }
        let grouped = pairs.map(|(own, other)| {
            let multiplies = !is_nearly_key(other.join_keys.iter().copied(), other.plan, catalog);
            has_window(own.plan)
                && !is_nearly_key(&own.groups.0, own.plan, catalog)
                && (multiplies || (has_panes(own.plan) && other.has_arguments))
        });
        for (side, is_grouped) in self.0.iter_mut().zip(grouped) {
            side.is_grouped = is_grouped;
            // Without a key, no rows would give one group.
            if side.groups.0.is_empty() {
                side.groups.0.push(Expr::TRUE);
            }
        }
        grouped.contains(&true).then_some(())
    }

    /// Gives an aggregate's partial to its side, and returns the aggregate that merges those.
    fn split(&mut self, aggregate: &Aggregate) -> Option<Aggregate> {
        let owner = match aggregate.arguments.as_slice() {
            [] if !self.0[LEFT].is_grouped => RIGHT,
            arguments => self.owner(arguments)?,
        };
        let offset = self.0[owner].offset;
        let (partials, merge) = halves(&aggregate.map_arguments(|a| a.renumber(|at| at - offset)))?;
        let [partial] = <[_; 1]>::try_from(partials).ok()?;
        let (kind, other) = (partial.function.clone(), 1 - owner);
        let mut argument = self.partial(owner, partial);
        if self.0[other].is_grouped && !kind.ignores_repeats() {
            let weight = self.partial(other, Aggregate::new(Kind::CountRows, []));
            let weighted = match kind {
                Kind::PartialSum => [argument, weight],
                // A count is a sum of ones. As such it fails where it grows too large.
                Kind::Count | Kind::CountRows => {
                    let times = Function::Arithmetic(Arithmetic::Multiply);
                    [Expr::Const(Value::Int(1)), Expr::call(times, [argument, weight])]
                }
                // A row's share of a sum of squares is no multiple of its value.
                _ => return None,
            };
            argument = Expr::call(Function::Weighted, weighted);
        }
        Some(Aggregate::new(merge, [argument]))
    }

    fn partial(&mut self, owner: usize, partial: Aggregate) -> Expr {
        let side = &mut self.0[owner];
        column(owner, side.groups.0.len() + place_of(partial, &mut side.partials))
    }
}

impl<'p> JoinInput<'p> {
    fn new(plan: &'p Plan, offset: usize, join_keys: Vec<&'p Expr>) -> Self {
        // The keys of the join come first, in their order.
        let groups = Projection(join_keys.iter().copied().cloned().collect());
        let (partials, has_arguments, is_grouped) = Default::default();
        Self { plan, offset, join_keys, groups, partials, has_arguments, is_grouped }
    }

    fn into_plan(self) -> Plan {
        let Self { plan, groups: Projection(keys), partials: aggregates, is_grouped, .. } = self;
        if is_grouped {
            return Plan::new(Op::Aggregate { input: plan.clone(), keys, aggregates });
        }
        plan.project(keys.into_iter().chain(aggregates.iter().map(of_one_row)).collect())
    }
}
