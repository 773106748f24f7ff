//! Has a source run an OMQ entry's operators from its first aggregation on.

use super::{Splitter, WindowScan};
use crate::omq::stages::{aggregate, apply, then};
use crate::partial::halves;
use eywa_model::{Op, Output, Plan, Window};
use eywa_syntax::{Aggregation, Stage};

impl Splitter<'_> {
    /// `rows` is the window of the first of `stages`, with a value and a position in each row.
    /// Gives the values that their source makes of them, and the stages that it leaves to do.
    pub(crate) fn in_stages<'s>(
        &self,
        rows: &Plan,
        stages: &'s [Stage],
    ) -> Option<(Plan, &'s [Stage])> {
        let scan = WindowScan::of(rows)?;
        let allowed = self.allowed(scan.stream);
        let is_accepted = |stage: &Stage| match stage {
            Stage::Aggregate(_) => allowed.stages && !self.settings.without_stages,
            Stage::Transform(_) => allowed.expressions,
            Stage::Filter(_) => allowed.filters,
        };
        let first = stages.first()?.aggregation()?;
        let (partials, function) = halves(&aggregate(first, 0, 1))?;
        let panes = self.scan_partials(scan, &[], &partials)?;
        let Op::Window { stream, output, .. } = panes.op() else { return None };
        let (mut plan, mut count) = (panes.clone(), 0);
        for stage in stages.iter().take_while(|stage| is_accepted(stage)) {
            let longer = if count == 0 {
                let merge = Aggregation { function: function.clone(), ..*first };
                apply(plan.clone(), &Stage::Aggregate(merge), 1)
            } else {
                then(plan.clone(), stage)
            };
            if longer.is_empty() || longer.spread() > Plan::MAX_SPREAD {
                break;
            }
            (plan, count) = (longer, count + 1);
        }
        // With a window of several whole steps, a partial for each pane is no more to send than a
        // value for each step. An outage is then replayed from one pane, and not from a window.
        let panes_do = first.range > first.step && first.range.0 % first.step.0 == 0;
        if count == 0 || (count == 1 && panes_do) {
            return None;
        }
        let output = Output { then: Some(plan), ..output.clone() };
        Some((Plan::window(stream.clone(), Window::MOMENT, output), &stages[count..]))
    }
}
