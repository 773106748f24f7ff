//! Plans of [`Events`], in which windows and aggregations follow one another.

use crate::{Aggregate, Duration, Events, Expr, Op, Plan, Step, Window};

impl Plan {
    /// The most values of one aggregation at a source that a single row may count in. A row costs
    /// the source that many steps, and the stream's other readers wait for it meanwhile.
    pub const MAX_SPREAD: u64 = 10_000;

    /// A stepped window over this plan's events. Each row ends with its event's time.
    #[must_use]
    pub fn windowed(self, range: Duration, step: Step) -> Self {
        Self::new(Op::Events(Events::Window { range, step }, vec![self]))
    }

    /// An event with the `aggregates` of this window's rows, at each step at which they all have a value.
    #[must_use]
    pub fn aggregated_at(self, step: Step, aggregates: Vec<Aggregate>) -> Self {
        let width = aggregates.len();
        // With a constant key, an empty window has no group.
        let groups = Self::new(Op::Aggregate { input: self, keys: vec![Expr::TRUE], aggregates });
        let results = groups.project((1..=width).map(Expr::Column).collect()).with_values(width);
        Self::new(Op::Events(Events::Pulse(step), vec![results]))
    }

    /// The rows that have a value in each of their first `width` columns.
    #[must_use]
    pub fn with_values(&self, width: usize) -> Self {
        self.filter((0..width).map(|column| Expr::Column(column).bound()).collect())
    }

    /// For a plan in which each operator has one input: its operators, from the leaf up.
    pub fn chain(&self) -> Vec<&Self> {
        let down = std::iter::successors(Some(self), |plan| plan.op().inputs().next());
        let mut chain: Vec<_> = down.collect();
        chain.reverse();
        chain
    }

    /// For a chain: how long after a row it can give a value in which the row counts.
    pub fn reach(&self) -> Duration {
        let windows = self.chain().into_iter().filter_map(|plan| plan.op().stepped_window());
        Duration(windows.map(|(range, _)| range.0).fold(0, i64::saturating_add))
    }

    /// For a chain: the most values of one aggregation in which a single row can count.
    pub fn spread(&self) -> u64 {
        let (mut spread, mut most, mut reach) = (1u64, 1, 0u64);
        for (range, step) in self.chain().into_iter().filter_map(|plan| plan.op().stepped_window())
        {
            let (range, step) = (range.0.unsigned_abs(), step.size.0.max(1).unsigned_abs());
            reach = reach.saturating_add(range);
            spread = spread.saturating_mul(range.div_ceil(step)).min(reach.div_ceil(step));
            most = most.max(spread);
        }
        most
    }

    /// How long its windows over events can hold one, after its streams' windows have let go of the row.
    pub fn event_retention(&self) -> Duration {
        let own = match self.op() {
            Op::Events(Events::Window { range, .. }, _) => *range,
            Op::Window { output, .. } if let Some(then) = &output.then => then.event_retention(),
            _ => Duration::ZERO,
        };
        let below = self.op().inputs().map(Self::event_retention).max().unwrap_or_default();
        Duration(below.0.saturating_add(own.0))
    }
}

impl Op {
    /// The range and the step of a stepped window, over a stream's rows or over events.
    pub fn stepped_window(&self) -> Option<(Duration, Step)> {
        match self {
            Self::Window { window: Window::Stepped { range, step }, .. }
            | Self::Events(Events::Window { range, step }, _) => Some((*range, *step)),
            _ => None,
        }
    }

    /// Whether it takes values that have been through their windows at the source.
    pub fn is_windowed_at_source(&self) -> bool {
        matches!(self, Self::Window { output, .. } if output.then.is_some())
    }
}
