//! How a caller keeps the engine from holding up other work, though the engine knows no clock.

use std::cell::Cell;

/// What the caller wants of an evaluation that is under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    None,
    /// Return at the next point from which it can go on later.
    Yield,
    /// Give up the operator that is running, and with it the queries that read that operator.
    Abort,
}

/// It is asked often, so it should cost about as much as a look at the clock.
pub struct Interrupt<'a> {
    ask: &'a dyn Fn() -> Urgency,
    has_aborted: Cell<bool>,
}

impl<'a> Interrupt<'a> {
    pub fn new(ask: &'a dyn Fn() -> Urgency) -> Self {
        Self { ask, has_aborted: Cell::new(false) }
    }

    pub(crate) fn wants_yield(&self) -> bool {
        (self.ask)() >= Urgency::Yield
    }

    /// Once true, this stays so until [`take_abort`](Self::take_abort).
    pub(crate) fn wants_abort(&self) -> bool {
        self.has_aborted.set(self.has_aborted.get() || (self.ask)() == Urgency::Abort);
        self.has_aborted.get()
    }

    /// Whether the operator that has just run was told to give up. Its output is then of no use.
    pub(crate) fn take_abort(&self) -> bool {
        self.has_aborted.take()
    }
}
