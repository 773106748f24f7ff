//! A compiled query: the client's plan, and how its rows become reports.

use crate::{Duration, Events, Expr, Iri, Op, Plan, SortKey, Window};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Program {
    /// Its leaves are `Window`, `Answer` and `Values`.
    pub plan: Plan,
    pub form: Form,
    pub shows: Shows,
    /// Differences are taken over this many leading columns. Any others are only there to sort by.
    pub identity: usize,
    pub order: Vec<SortKey>,
    /// Each window with each of its streams, in the order of the FROM clauses.
    pub windows: Vec<(Iri, Window)>,
    /// Unfiltered `Window`s that make the instants which the plan's own would not show.
    pub clocks: Vec<Plan>,
    /// It has an aggregate or a negation, so a window that has only just opened would mislead.
    pub needs_full_windows: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Form {
    /// The selected variables are this many leading columns.
    Select { columns: usize },
    /// The plan always has one row, of one boolean.
    Ask,
    /// With `by_triples`, differences are taken of the triples and not of the solutions.
    Construct { template: Vec<[TemplateTerm; 3]>, by_triples: bool },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TemplateTerm {
    Expr(Expr),
    /// The blank node with this number, which is new for each solution.
    Fresh(u64),
}

/// Which of the plan's rows a report holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shows {
    All,
    Added,
    Removed,
    AddedAndRemoved,
    /// As `Added`, for a plan in which every row that comes is a new solution. Nothing then has to
    /// be compared, so the rows need not carry what tells them apart.
    Arrivals,
    /// As `Arrivals`, for a plan of [`Events`](crate::Events). One that is not reported at its own
    /// instant is not reported at all.
    Events,
}

impl Shows {
    /// Whether rows that go play no part.
    pub fn ignores_removals(self) -> bool {
        matches!(self, Self::Arrivals | Self::Events)
    }
}

impl Program {
    /// Reports each event of `plan`, with all its columns.
    pub fn of_events(plan: Plan, windows: Vec<(Iri, Window)>) -> Self {
        let aggregates = |op: &Op| op.is_windowed_at_source() || matches!(op, Op::Aggregate { .. });
        Self {
            needs_full_windows: plan.any(&aggregates),
            form: Form::Select { columns: plan.width() },
            shows: Shows::Events,
            identity: plan.width(),
            order: Vec::new(),
            clocks: Vec::new(),
            windows,
            plan,
        }
    }

    /// The plan and the clocks.
    pub fn roots(&self) -> impl Iterator<Item = &Plan> {
        std::iter::once(&self.plan).chain(&self.clocks)
    }

    /// How far before an instant the rows that reach it through time windows can lie.
    pub fn span(&self) -> Duration {
        let spans = self.windows.iter().map(|(_, window)| match window {
            Window::Sliding { range } => range.0,
            Window::Stepped { range, step } => range.0.saturating_add(step.size.0),
            Window::Count { .. } => 0,
        });
        Duration(spans.max().unwrap_or(0).saturating_add(self.plan.event_retention().0))
    }

    /// How far before an instant all rows that it shows can lie. `None` with a count window, and
    /// with a join of the latest events, which may remember any.
    pub fn reach(&self) -> Option<Duration> {
        let remembers = self.plan.any(&|op| matches!(op, Op::Events(Events::Latest { .. }, _)));
        let counts = self.windows.iter().any(|(_, window)| window.range().is_none());
        (!remembers && !counts).then(|| self.span())
    }
}
