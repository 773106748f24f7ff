//! A compiled query: the client's plan, and how its rows become reports.

use crate::{Duration, Events, Expr, Iri, Op, Plan, SortKey, Window};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Program {
    /// The plan's leaves are `Window`, `Answer` and `Values`.
    pub plan: Plan,
    pub form: Form,
    pub shows: Shows,
    /// Solutions are compared, from one instant to the next, by this many leading columns. Any
    /// further columns are only there to sort by.
    pub identity: usize,
    pub order: Vec<SortKey>,
    /// Each window with each of its streams, in the order of the FROM clauses.
    pub windows: Vec<(Iri, Window)>,
    /// A row that a source filters out still makes an instant. Where that matters, the stream has
    /// an unfiltered `Window` here, whose only use is to make those instants.
    pub clocks: Vec<Plan>,
    /// The query has an aggregate or a negation, so a window that has only just opened would mislead.
    pub needs_full_windows: bool,
    /// It reports what is new, and no row can take a solution back or change it.
    pub only_gains: bool,
    /// A result is reported only once it has been there for this long without a break.
    pub lasting: Duration,
}

/// What a query does about the instants that a late row has missed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Revision {
    /// It gives all results of each such instant again.
    Corrects,
    /// It reports the results that it would have had at those instants, as new.
    Completes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Form {
    /// The selected variables are this many leading columns.
    Select { columns: usize },
    /// The plan always has one row, of one boolean.
    Ask,
    /// With `by_triples`, what has been added or removed is decided by comparing the triples, and
    /// not the solutions that they are made of.
    Construct { template: Vec<[TemplateTerm; 3]>, by_triples: bool },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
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
    /// As `Arrivals`, for a plan of [`Events`](crate::Events). An event is reported at its
    /// own instant or never.
    Events,
}

impl Shows {
    /// Whether the reports are the same if the plan's retractions are left out.
    pub fn ignores_removals(self) -> bool {
        matches!(self, Self::Arrivals | Self::Events)
    }
}

impl Program {
    /// The program that reports each event of `plan`, with all its columns.
    pub fn of_events(plan: Plan, windows: Vec<(Iri, Window)>) -> Self {
        let aggregates = |op: &Op| op.is_windowed_at_source() || matches!(op, Op::Aggregate { .. });
        Self {
            needs_full_windows: plan.any(&aggregates),
            form: Form::Select { columns: plan.width() },
            shows: Shows::Events,
            identity: plan.width(),
            order: Vec::new(),
            clocks: Vec::new(),
            only_gains: false,
            lasting: Duration::ZERO,
            windows,
            plan,
        }
    }

    /// `None` if past instants stay as they were reported.
    pub fn revision(&self) -> Option<Revision> {
        let steps_in_time = |(_, window): &(Iri, Window)| window.cadence().is_some();
        if self.shows == Shows::All && self.windows.iter().any(steps_in_time) {
            return Some(Revision::Corrects);
        }
        (self.only_gains && self.reach().is_some()).then_some(Revision::Completes)
    }

    /// The plan and the clocks.
    pub fn roots(&self) -> impl Iterator<Item = &Plan> {
        std::iter::once(&self.plan).chain(&self.clocks)
    }

    /// How much older than an instant a row can be, if it counts there by way of time windows.
    pub fn span(&self) -> Duration {
        let spans = self.windows.iter().filter_map(|(_, window)| match window {
            Window::Session { gap, .. } => Some(*gap),
            _ => window.reach(),
        });
        let later = self.plan.event_retention().0.saturating_add(self.lasting.0);
        let span = spans.max().unwrap_or_default().0.saturating_add(later);
        // What goes has the `NOW()` of the instant before, which a row may have made by leaving.
        let shows_now =
            |op: &Op| matches!(op, Op::Select(_, own) if own.columns.iter().any(Expr::is_volatile));
        let looks_back = matches!(self.shows, Shows::Removed | Shows::AddedAndRemoved)
            && self.windows.iter().any(|(_, window)| !window.has_step())
            && self.plan.any(&shows_now);
        Duration(if looks_back { span.saturating_mul(2) } else { span })
    }

    /// Whether its results can change while its rows do not: with `NOW()`, or by chance.
    pub fn is_volatile(&self) -> bool {
        self.plan.any(&|op| matches!(op, Op::Select(_, select) if select.is_volatile()))
    }

    /// How much older than an instant any row that counts there can be. There is no such bound with
    /// a window that remembers, with PREVIOUS and its like, or with a join of the latest events.
    pub fn reach(&self) -> Option<Duration> {
        let remembers = self
            .plan
            .any(&|op| op.has_sequences() || matches!(op, Op::Events(Events::Latest { .. }, _)));
        let counts = self.windows.iter().any(|(_, window)| window.remembers());
        (!remembers && !counts).then(|| self.span())
    }
}
