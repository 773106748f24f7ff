//! What can be told of a plan without running it.

use super::{OperatorKind, Physical};
use eywa_model::{Cadence, Goes, JoinKind, Op, Plan, Window};

pub(super) fn is_volatile(op: &Op) -> bool {
    matches!(op, Op::Select(_, select) if select.is_volatile())
}

/// Whether its rows change only when a graph does.
pub(super) fn is_static(plan: &Plan) -> bool {
    !plan.any(&|op| matches!(op, Op::Window { .. } | Op::Events(..)) || is_volatile(op))
}

pub(super) fn has_answer(plan: &Plan) -> bool {
    plan.any(&|op| matches!(op, Op::Answer { .. }))
}

/// Whether it has no rows while all its windows are empty.
pub(super) fn needs_rows(plan: &Plan) -> bool {
    match plan.op() {
        Op::Window { .. } => true,
        Op::Unnest(input, _) => needs_rows(input),
        Op::Select(input, _) | Op::Distinct(input) | Op::Top(input, _) => needs_rows(input),
        Op::Aggregate { input, keys, .. } => !keys.is_empty() && needs_rows(input),
        Op::Join(join) => {
            needs_rows(&join.left) || (join.kind == JoinKind::Inner && needs_rows(&join.right))
        }
        Op::Union(inputs) => inputs.iter().all(needs_rows),
        Op::Values(_)
        | Op::Table { .. }
        | Op::Answer { .. }
        | Op::Closure { .. }
        | Op::Events(..) => false,
    }
}

/// The step of a window that has no row at two of its steps.
pub(super) fn tumbles(window: &Window) -> Option<Cadence> {
    window.cadence().filter(|_| window.tumbles())
}

/// The step of a window that has a row at so few steps that it is quicker to work with the row anew
/// at each than to keep it in the state of operators, and take it out again.
pub(super) fn overlaps_little(window: &Window) -> Option<Cadence> {
    const MOST_STEPS: i64 = 12;
    match window {
        Window::Stepped { range, step } if range.0 / MOST_STEPS <= step.size.0 => window.cadence(),
        _ => tumbles(window),
    }
}

/// The step that `step_of` gives for all its windows, if it can run as a batch plan.
pub(super) fn batch_step(
    plan: &Plan,
    step_of: fn(&Window) -> Option<Cadence>,
    has_late_rows: bool,
) -> Option<Cadence> {
    let (mut steps, mut is_fit) = (Vec::new(), true);
    plan.walk(&mut |part| match part.op() {
        // A late row amends what a sequence has added, and a batch plan takes nothing back.
        Op::Window { window, sequences, .. } => {
            steps.push(step_of(window).filter(|_| sequences.is_empty() || !has_late_rows))
        }
        Op::Select(input, select) if select.is_volatile() => is_fit &= needs_rows(input),
        Op::Closure { .. } | Op::Events(..) => is_fit &= is_static(part),
        _ => {}
    });
    steps.dedup();
    if let ([step], true) = (&*steps, is_fit) { *step } else { None }
}

/// Whether it has one row for each group, and so probably few.
pub(super) fn is_aggregate(plan: &Plan) -> bool {
    match plan.op() {
        Op::Select(input, _) => is_aggregate(input),
        op => matches!(op, Op::Aggregate { .. }),
    }
}

impl Physical {
    pub(super) fn is_answer(&self) -> bool {
        matches!(&self.kind, OperatorKind::Static(plan) if matches!(plan.op(), Op::Answer { .. }))
    }

    /// Whether its rows change only when a graph does.
    pub(super) fn is_static(&self) -> bool {
        !self.any(&|node| match &node.kind {
            OperatorKind::Static(_) => false,
            OperatorKind::Timers(_) | OperatorKind::Lasting(..) => true,
            kind => node.inputs.is_empty() || kind.is_volatile(),
        })
    }

    /// Whether it, or an operator below it, brings the rows of windows together by a key.
    pub(super) fn has_keyed_work(&self) -> bool {
        self.any(&|node| node.kind.parts_by_key() && !node.is_static())
    }

    /// Whether the rows of one instant come in an order that follows from those of its streams, on one
    /// thread. Where they do not, what is new is sorted. A closure's order is that of a hash table.
    pub(super) fn keeps_order(&self) -> bool {
        !self.any(&|node| match &node.kind {
            OperatorKind::Closure(_) => true,
            OperatorKind::Join(spec) if spec.keys[0].is_empty() && spec.filter.is_empty() => false,
            kind => kind.parts_by_key() && !node.is_static(),
        })
    }

    /// Whether it only marks instants.
    pub fn only_marks(&self) -> bool {
        matches!(self.kind, OperatorKind::Ticks { .. } | OperatorKind::Beats)
    }

    /// Whether it comes of an aggregate or a LIMIT over all rows, and so has few rows and no key.
    pub(super) fn is_global(&self) -> bool {
        use OperatorKind::*;
        match &self.kind {
            Aggregate { keys, .. } | BatchAggregate { keys, .. } => keys.is_empty(),
            Top(_, top, _) | BatchTop(top) => top.per == 0,
            Select(_) | Keep(_) | Retract(_) | Lookup(_) | BatchLookup(_) => {
                self.inputs[0].is_global()
            }
            _ => false,
        }
    }

    /// Whether its rows go, and in which order.
    pub(super) fn goes(&self, has_late_rows: bool) -> Goes {
        let only_come = || self.inputs.iter().all(|input| input.goes(has_late_rows) == Goes::Never);
        match &self.kind {
            OperatorKind::Select(_) => self.inputs[0].goes(has_late_rows),
            OperatorKind::Window { plan, .. } => match plan.op() {
                // A late row amends what a sequence has given a later one.
                op if has_late_rows && op.has_sequences() => Goes::AnyOrder,
                Op::Window { window: Window::All { .. }, .. } => Goes::Never,
                Op::Window { window: Window::Count { per, .. }, .. }
                    if per.is_empty() && !has_late_rows =>
                {
                    Goes::InOrder
                }
                _ => Goes::AnyOrder,
            },
            OperatorKind::Totals(..) | OperatorKind::Union | OperatorKind::Distinct(_)
                if only_come() =>
            {
                Goes::Never
            }
            OperatorKind::Join(spec) if spec.kind == JoinKind::Inner && only_come() => Goes::Never,
            _ => Goes::AnyOrder,
        }
    }

    /// Whether the dataflow can tell what its changes add up to.
    pub(super) fn has_contents(&self) -> bool {
        match &self.kind {
            OperatorKind::Window { plan, .. } => {
                matches!(plan.op(), Op::Window { window, .. } if !window.remembers())
            }
            OperatorKind::Distinct(_)
            | OperatorKind::Keep(_)
            | OperatorKind::Retract(_)
            | OperatorKind::Totals(_, None) => true,
            OperatorKind::Select(_) | OperatorKind::Lookup(_) => self.inputs[0].has_contents(),
            OperatorKind::Union => self.inputs.iter().all(Self::has_contents),
            _ => false,
        }
    }
}
