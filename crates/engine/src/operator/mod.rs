//! The operators. Each turns the changes of its inputs into the changes of its output.
//!
//! They come in two families. An *incremental* operator keeps state, and gives what comes and what
//! goes. Where windows overlap little or not at all, a *batch* operator takes each instant's rows as
//! all that there are, gives its whole result, and keeps nothing. Stateless operators serve as both.
//!
//! An operator is a file here that implements [`Operator`], and a line in `physical/kinds.rs`.

pub(crate) mod aggregate;
mod ascending;
pub(crate) mod batch;
pub(crate) mod closure;
pub(crate) mod construct;
pub(crate) mod distinct;
pub(crate) mod events;
pub(crate) mod instants;
pub(crate) mod join;
pub(crate) mod keep;
pub(crate) mod lasting;
pub(crate) mod ranking;
pub(crate) mod select;
pub(crate) mod timers;
pub(crate) mod top;
pub(crate) mod totals;
pub(crate) mod union;
pub(crate) mod unnest;
pub(crate) mod volatile;

pub(crate) use construct::digest;
pub use construct::triples_of;
pub(crate) use join::{HashJoin, Index, JoinSpec, LookupJoin, SharedIndex};

use crate::interrupt::Interrupt;
use crate::shard::ShardIndex;
use crate::updates::{Instant, Updates};
use crate::window::Saved;
use eywa_model::{Cadence, Changes, Time};

/// The most copies of one row that a join may give. It leaves counts room to be added up.
pub const MAX_COPIES: u64 = 1 << 48;
/// An operator that has made this many changes stops at the end of the instant in hand.
pub(crate) const ENOUGH: usize = 4096;
/// Under an [`Interrupt`], expressions are evaluated for this many rows at a time.
const PIECE: usize = 256;

/// An operator's output at one instant outgrew the memory limit or [`MAX_COPIES`], or it was
/// interrupted. Its state is then of no use.
pub(crate) struct Overflow;

pub(crate) type Stepped = Result<Updates, Overflow>;

pub(crate) trait Operator: Send {
    /// Takes all changes of its inputs at the instants of the `slice`, and gives its own. It may
    /// yield, by ending the slice sooner. It then gets the rest of its inputs again.
    fn step(&mut self, inputs: &[&Updates], slice: &mut Slice<'_>) -> Stepped;

    /// The next time at which it has to run even with no input, or `Time::END`.
    fn timer(&self) -> Time {
        Time::END
    }

    /// Tells the root of a query that the query's first evaluation is at this time or sooner.
    fn begin_by(&mut self, _time: Time) {}

    /// The value of `NOW()` in the rows that it has given, if they have one.
    fn now(&self) -> Option<Time> {
        None
    }

    /// Whether it has to see the rows that go, even where its consumers do not.
    fn needs_removals(&self) -> bool {
        true
    }

    /// What its changes add up to, if it keeps that.
    fn contents(&self) -> Option<Changes> {
        None
    }

    /// What it remembers that its inputs would not tell it again. Most operators are refilled by
    /// their inputs, and save nothing.
    fn save(&self) -> Option<Saved> {
        None
    }

    /// Has a new operator take over what another has saved, as of the time `at`. It is then given
    /// the contents of its windows anew.
    fn restore(&mut self, _saved: &Saved, _at: Time) {}

    fn memory(&self) -> usize {
        0
    }
}

/// The instants of one call, and its circumstances.
#[derive(Clone, Copy)]
pub(crate) struct Slice<'a> {
    pub from: Instant,
    pub until: Instant,
    /// A query is evaluated at `from`, though that may be no step, and no window may change then.
    pub begins_odd: bool,
    /// False where no consumer looks at rows that go, so that they need not be worked out.
    pub removals: bool,
    /// The most bytes that the output may take at one instant.
    pub limit: usize,
    pub skipped: Skipped,
    pub shard: ShardIndex,
    /// For a [`LookupJoin`], the side that it looks up.
    pub index: Option<&'a Index>,
    pub interrupt: Option<&'a Interrupt<'a>>,
}

/// The times that have no steps.
#[derive(Clone, Copy)]
pub(crate) struct Skipped {
    /// No report depends on an earlier step, however old the rows in the windows are.
    pub before: Time,
    /// A stretch that a source's clock jumped over.
    pub jump: Option<(Time, Time)>,
}

impl Slice<'_> {
    pub fn of_one(at: Instant, limit: usize) -> Self {
        Self {
            from: at,
            until: at.next(),
            begins_odd: true,
            removals: true,
            limit,
            skipped: Skipped::NONE,
            shard: ShardIndex::ALONE,
            index: None,
            interrupt: None,
        }
    }

    /// The pieces in which to evaluate expressions over so many rows, if that may be interrupted.
    /// They end early when it is.
    fn pieces(&self, rows: usize) -> Option<impl Iterator<Item = std::ops::Range<usize>>> {
        let interrupt = self.interrupt.filter(|_| rows > PIECE)?;
        let starts = (0..rows).step_by(PIECE).take_while(|_| !interrupt.wants_abort());
        Some(starts.map(move |start| start..rows.min(start + PIECE)))
    }

    /// Checks the size of one instant's output, and that the caller lets the operator go on.
    #[inline]
    fn check(&self, rows: usize, width: usize) -> Result<(), Overflow> {
        let each = (width + 3) * size_of::<u64>();
        let is_aborted = self.interrupt.is_some_and(Interrupt::wants_abort);
        if is_aborted || rows.saturating_mul(each) > self.limit { Err(Overflow) } else { Ok(()) }
    }
}

impl Skipped {
    pub const NONE: Self = Self { before: Time::START, jump: None };

    /// The first of these steps that is at `time` or later, or `Time::END`.
    pub fn next_step(self, steps: &[Cadence], time: Time) -> Time {
        let from = |time| steps.iter().map(|step| step.ceil(time)).min().unwrap_or(Time::END);
        match (self.jump, from(time.max(self.before))) {
            (Some((start, end)), step) if (start..end).contains(&step) => from(end),
            (_, step) => step,
        }
    }
}

/// The count of a pair of rows.
#[inline]
fn copies(left: i64, right: i64) -> Result<i64, Overflow> {
    left.checked_mul(right).filter(|count| count.unsigned_abs() <= MAX_COPIES).ok_or(Overflow)
}
