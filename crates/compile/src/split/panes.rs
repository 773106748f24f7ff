//! Has sources aggregate each pane of a stepped window, and the client merge the partials.
//!
//! A partial stands for several rows that agree in all that the operators above it look at. That
//! is right through selects, unions and joins, which treat each row alone. It is not right through
//! a `Distinct`, so triples that can repeat across panes are only thinned out, and never summed.

use super::{Splitter, WindowScan};
use crate::optimise::names_readings;
use crate::partial::{below, halves, of_one_row, place_of, replace};
use crate::relation::{Projection, builds_term};
use eywa_model::{Aggregate, Expr, Join, JoinKind, Op, Output, POSITION, Panes, Plan};
use eywa_model::{Select, Window};

impl Splitter<'_> {
    /// An aggregate or a distinct, split, if a source can do a part of it.
    pub(super) fn in_panes(&self, op: &Op) -> Option<Plan> {
        match op {
            Op::Distinct(input) => Some(self.partials(input, &input.columns(), &[])?.distinct()),
            Op::Aggregate { input, keys, aggregates } => self.merge_panes(input, keys, aggregates),
            _ => None,
        }
    }

    fn merge_panes(&self, input: &Plan, keys: &[Expr], aggregates: &[Aggregate]) -> Option<Plan> {
        // A DISTINCT aggregate does not care how often a value comes, so each pane sends it once.
        let mut groups = Projection(keys.to_vec());
        let regroup = |aggregate: &Aggregate| match aggregate.distinct {
            true => aggregate.map_arguments(|argument| groups.of(argument)),
            false => aggregate.clone(),
        };
        let (mut merges, mut partials): (Vec<_>, _) =
            (aggregates.iter().map(regroup).collect(), Vec::new());
        for merge in merges.iter_mut().filter(|merge| !merge.distinct) {
            let (parts, function) = halves(merge)?;
            let column = |part| Expr::Column(groups.0.len() + place_of(part, &mut partials));
            *merge = Aggregate::new(function, parts.into_iter().map(column).collect::<Vec<_>>());
        }
        Some(Plan::new(Op::Aggregate {
            input: self.partials(input, &groups.0, &partials)?,
            keys: (0..keys.len()).map(Expr::Column).collect(),
            aggregates: merges,
        }))
    }

    /// A split plan whose rows are `keys` and then `aggregates`, each over some of the rows of
    /// `plan` that have those keys. `None` if no source would do any of it.
    fn partials(&self, plan: &Plan, keys: &[Expr], aggregates: &[Aggregate]) -> Option<Plan> {
        if let Some(scan) = WindowScan::of(plan) {
            return self.scan_partials(scan, keys, aggregates);
        }
        match plan.op() {
            Op::Select(input, select) => {
                let (mut inner_keys, aggregates) = below(select, keys, aggregates)?;
                inner_keys.extend(select.filter.iter().cloned());
                let partials = self.partials(input, &inner_keys, &aggregates)?;
                let filter = (keys.len()..inner_keys.len()).map(Expr::Column).collect();
                let kept = (0..keys.len()).chain(inner_keys.len()..partials.width());
                Some(partials.select(Select { filter, ..Select::of_columns(kept) }))
            }
            Op::Union(inputs) => {
                let each: Vec<_> =
                    inputs.iter().map(|input| self.partials(input, keys, aggregates)).collect();
                each.iter().any(Option::is_some).then_some(())?;
                let one_row = keys
                    .iter()
                    .cloned()
                    .chain(aggregates.iter().map(of_one_row))
                    .collect::<Vec<_>>();
                let branches = each.into_iter().zip(inputs);
                let branches = branches.map(|(partials, input)| {
                    partials.unwrap_or_else(|| self.split(&input.project(one_row.clone())))
                });
                Some(Plan::union(one_row.len(), branches))
            }
            Op::Join(join) => {
                self.join_partials(join, JoinSide::Left, keys, aggregates).or_else(|| {
                    (join.kind == JoinKind::Inner)
                        .then(|| self.join_partials(join, JoinSide::Right, keys, aggregates))?
                })
            }
            _ => None,
        }
    }

    pub(super) fn scan_partials(
        &self,
        scan: WindowScan<'_>,
        keys: &[Expr],
        aggregates: &[Aggregate],
    ) -> Option<Plan> {
        let step = scan.window.panes().filter(|_| scan.sequences.is_empty())?;
        let allowed = self.allowed(scan.stream);
        let (keys, aggregates) = below(&scan.select, keys, aggregates)?;
        let mut sent = Projection::default();
        let mut columns: Vec<_> = keys.iter().map(|key| allowed.send(key, &mut sent)).collect();
        let mut arguments = aggregates.iter().flat_map(|aggregate| &aggregate.arguments);
        let accepted = allowed.aggregates
            && scan.select.filter.iter().chain(arguments.clone()).all(|expr| allowed.knows(expr))
            && aggregates.iter().all(Aggregate::is_native)
            && (allowed.filters || scan.select.filter.is_empty())
            && (allowed.expressions
                || arguments.all(|argument| matches!(argument, Expr::Column(_))));
        // With the position among the keys, every group would be one row.
        if !accepted || sent.0.contains(&Expr::Column(POSITION)) {
            return None;
        }
        // The same mostly holds for the cells that name a reading.
        let cells: Vec<_> = sent.0.iter().flat_map(Expr::columns).collect();
        let stream = self.catalog.description(scan.stream)?;
        if aggregates.is_empty() && stream.accepts.only.is_none() && names_readings(&cells, stream)
        {
            return None;
        }
        columns.extend((sent.0.len()..).take(aggregates.len()).map(Expr::Column));
        let select = Select { filter: scan.select.filter, columns: sent.0 };
        let output = Output { select, panes: Some(Panes { step, aggregates }), then: None };
        Some(Plan::window(scan.stream.clone(), scan.window.clone(), output).project(columns))
    }

    /// The partials of all rows so far, on the client, so that a join need not keep those of `[ALL]`.
    fn totals(&self, plan: &Plan, keys: &[Expr], aggregates: &[Aggregate]) -> Option<Plan> {
        WindowScan::of(plan).filter(|scan| matches!(scan.window, Window::All { .. }))?;
        // With a constant key, no rows give no group.
        let all = [keys, &[Expr::TRUE]].concat();
        let groups = Plan::new(Op::Aggregate {
            input: self.split(plan),
            keys: all,
            aggregates: aggregates.to_vec(),
        });
        Some(
            groups.select(Select::of_columns(
                (0..groups.width()).filter(|column| *column != keys.len()),
            )),
        )
    }

    /// Aggregates one side before the join. The other side then multiplies each partial as it
    /// would have multiplied its rows.
    fn join_partials(
        &self,
        join: &Join,
        side: JoinSide,
        keys: &[Expr],
        aggregates: &[Aggregate],
    ) -> Option<Plan> {
        let width = join.left.width();
        let is_own = |expr: &Expr| {
            expr.columns().iter().all(|column| (*column < width) == (side == JoinSide::Left))
        };
        let (own, other, shift) = match side {
            JoinSide::Left => (&join.left, &join.right, 0),
            JoinSide::Right => (&join.right, &join.left, width),
        };
        aggregates.iter().flat_map(|aggregate| &aggregate.arguments).all(is_own).then_some(())?;
        let local = |expr: &Expr| expr.renumber(|column| column - shift);
        let mut sent = Projection::default();
        let pairs = join.keys.iter().map(|(left, right)| match side {
            JoinSide::Left => (sent.of(left), right.clone()),
            JoinSide::Right => (left.clone(), sent.of(right)),
        });
        let pairs = pairs.collect();
        // The first round only finds the parts, since the columns' places depend on their number.
        let mut rewritten = Vec::new();
        for _ in 0..2 {
            let own_width = sent.0.len() + aggregates.len();
            let mut part = |expr: &Expr| match (is_own(expr), expr) {
                (_, Expr::Const(_)) => Some(expr.clone()),
                (_, Expr::Call(function, _)) if builds_term(function) => None,
                (true, _) => Some(sent.of(&local(expr)).renumber(|column| column + shift)),
                (_, Expr::Column(column)) if side == JoinSide::Left => {
                    Some(Expr::Column(column - width + own_width))
                }
                (_, Expr::Column(_)) => Some(expr.clone()),
                _ => None,
            };
            rewritten =
                keys.iter().chain(&join.filter).map(|expr| replace(expr, &mut part)).collect();
        }
        let aggregates: Vec<_> =
            aggregates.iter().map(|aggregate| aggregate.map_arguments(local)).collect();
        let partials = self.partials(own, &sent.0, &aggregates);
        let own = partials.or_else(|| self.totals(own, &sent.0, &aggregates))?;
        let other = self.split(other);
        let (left, right) = if side == JoinSide::Left { (own, other) } else { (other, own) };
        let filter = rewritten.split_off(keys.len());
        rewritten.extend((shift + sent.0.len()..).take(aggregates.len()).map(Expr::Column));
        Some(
            Plan::new(Op::Join(Join { kind: join.kind, left, right, keys: pairs, filter }))
                .project(rewritten),
        )
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum JoinSide {
    Left,
    Right,
}
