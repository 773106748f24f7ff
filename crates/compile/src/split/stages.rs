//! Has a source run an OMQ entry's operators from its first aggregation on.

use super::{Splitter, WindowScan};
use crate::partial::halves;
use eywa_model::{Aggregation, Op, Output, Plan, Stage, Window};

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
        let is_accepted = |stage: &&Stage| match stage {
            Stage::Aggregate(_) => allowed.stages && !self.settings.without_stages,
            Stage::Transform(_) => allowed.expressions,
            Stage::Filter(_) => allowed.filters,
        };
        let count =
            stages.iter().take(Stage::within_spread(stages)).take_while(is_accepted).count();
        let ([Stage::Aggregate(first), later @ ..], rest) = stages.split_at(count) else {
            return None;
        };
        // Here a partial for each pane is no more to send than a value for each step. With those,
        // an outage is replayed from one pane and not a window.
        if later.is_empty() && first.range > first.step && first.range.0 % first.step.0 == 0 {
            return None;
        }
        let (partials, function) = halves(&first.of_column(0, 1))?;
        let panes = self.scan_partials(scan, &[], &partials)?;
        let Op::Window { stream, output, .. } = panes.op() else { return None };
        let merge = Stage::Aggregate(Aggregation { function, ..*first });
        let output = Output { stages: [&[merge], later].concat(), ..output.clone() };
        Some((
            Plan::new(Op::Window { stream: stream.clone(), window: Window::MOMENT, output }),
            rest,
        ))
    }
}
