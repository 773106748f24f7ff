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

#[derive(Clone, Debug, PartialEq, Eq)]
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
    /// The plan and the clocks.
    pub fn roots(&self) -> impl Iterator<Item = &Plan> {
        std::iter::once(&self.plan).chain(&self.clocks)
    }

    /// How far before an instant the rows that it shows can lie. `None` with a count window,
    /// and with operators on events, which may remember any.
    pub fn reach(&self) -> Option<Duration> {
        let remembers =
            |op: &Op| matches!(op, Op::Events(Events::Window { .. } | Events::Latest { .. }, _));
        if self.plan.any(&remembers) {
            return None;
        }
        self.windows.iter().try_fold(Duration::ZERO, |reach, (_, window)| match window {
            Window::Sliding { range } => Some(reach.max(*range)),
            Window::Stepped { range, step } => {
                Some(reach.max(Duration(range.0.saturating_add(step.size.0))))
            }
            Window::Count { .. } => None,
        })
    }
}
