//! The operators. Each turns one instant's changes of its inputs into the changes of its output.
//!
//! Changes need not be consolidated: a row may come and go within one list, in any order. Counts
//! may therefore be negative for a moment, and only their sum at the end of the instant matters.

mod aggregate;
mod closure;
mod events;
mod join;
mod top;
mod volatile;

pub(crate) use top::compare_rows;

use crate::row_map::Bag;
use eywa_model::{Changes, Op, Select, Time, Value};

/// The most copies of one row that a join may give. It leaves counts room to be added up.
pub(crate) const MAX_COPIES: u64 = 1 << 48;

/// An operator's output at one instant outgrew the memory limit, or [`MAX_COPIES`]. Its state is then of no use.
pub(crate) struct Overflow;

/// The circumstances of one step.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub now: Time,
    /// False where no consumer looks at rows that go, so that they need not be worked out.
    pub removals: bool,
    /// The most bytes that the output may take.
    pub limit: usize,
}

impl Step {
    #[inline]
    fn check(self, out: &Changes) -> Result<(), Overflow> {
        let memory = size_of_val(out.rows.cells()) + size_of_val(&*out.counts);
        if memory > self.limit { Err(Overflow) } else { Ok(()) }
    }
}

pub(crate) enum Operator {
    /// Passes its inputs on: a union.
    Concatenate,
    Select(Select),
    Volatile(Box<volatile::Volatile>),
    Join(Box<join::Join>),
    Distinct(Box<Bag>),
    Aggregate(Box<aggregate::Groups>),
    Top(Box<top::Ranking>),
    Closure(Box<closure::Closure>),
    Events(Box<events::Timed>),
}

impl Operator {
    /// `None` for a leaf.
    pub fn new(op: &Op) -> Option<Self> {
        Some(match op {
            Op::Values(_) | Op::Table { .. } | Op::Answer { .. } | Op::Window { .. } => {
                return None;
            }
            Op::Union(_) => Self::Concatenate,
            Op::Events(kind, inputs) => Self::Events(events::Timed::new(*kind, inputs).into()),
            Op::Select(input, select) if select.is_volatile() => {
                Self::Volatile(volatile::Volatile::new(input.width(), select).into())
            }
            Op::Select(_, select) => Self::Select(select.clone()),
            Op::Join(join) => Self::Join(join::Join::new(join).into()),
            Op::Distinct(input) => Self::Distinct(Bag::new(input.width()).into()),
            Op::Aggregate { keys, aggregates, .. } => {
                Self::Aggregate(aggregate::Groups::new(keys, aggregates).into())
            }
            Op::Top(input, top) => Self::Top(top::Ranking::new(input.width(), top).into()),
            Op::Closure { start, .. } => Self::Closure(closure::Closure::new(start.clone()).into()),
        })
    }

    #[inline]
    pub fn step<'a>(
        &mut self,
        mut inputs: impl Iterator<Item = &'a Changes>,
        step: Step,
        out: &mut Changes,
    ) -> Result<(), Overflow> {
        let Some(input) = inputs.next() else { return Ok(()) };
        let wanted = |(_, count): &(&[Value], i64)| step.removals || *count > 0;
        match self {
            Self::Concatenate => {
                let all = input.iter().chain(inputs.flat_map(Changes::iter));
                all.filter(wanted).for_each(|(row, count)| out.push_slice(row, count));
            }
            Self::Select(select) => {
                for (row, count) in input.iter().filter(wanted) {
                    if select.keeps(row, step.now) {
                        out.push(select.project(row, step.now), count);
                    }
                }
            }
            Self::Volatile(volatile) => volatile.step(input, step, out)?,
            Self::Join(join) => join.step(input, inputs.next().unwrap_or(input), step, out)?,
            Self::Distinct(seen) => distinct(seen, input, out),
            Self::Events(timed) => timed.step(std::iter::once(input).chain(inputs), step, out)?,
            Self::Aggregate(groups) => groups.step(input, out),
            Self::Top(ranking) => ranking.step(input, out),
            Self::Closure(closure) => closure.step(input, step, out)?,
        }
        step.check(out)
    }

    /// Whether it needs its inputs' removals only to pass them on.
    pub fn is_stateless(&self) -> bool {
        matches!(self, Self::Concatenate | Self::Select(_))
    }

    /// Whether its output can change at an instant at which its input does not.
    pub fn is_restless(&self) -> bool {
        matches!(self, Self::Volatile(volatile) if !volatile.is_empty())
    }

    /// Whether an equal operator, whose inputs hold the same rows, would go on as this one does.
    pub fn agrees_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Events(own), Self::Events(other)) => own.agrees_with(other),
            // Two runs of RAND() differ, and the nodes above each have only seen their own.
            _ => !self.is_restless(),
        }
    }

    pub fn memory(&self) -> usize {
        match self {
            Self::Concatenate | Self::Select(_) => 0,
            Self::Volatile(volatile) => volatile.memory(),
            Self::Join(join) => join.memory(),
            Self::Distinct(seen) => seen.memory(),
            Self::Events(timed) => timed.memory(),
            Self::Aggregate(groups) => groups.memory(),
            Self::Top(ranking) => ranking.memory(),
            Self::Closure(closure) => closure.memory(),
        }
    }
}

/// Rows that come are taken first, so a row that replaces an equal one changes nothing.
fn distinct(seen: &mut Bag, input: &Changes, out: &mut Changes) {
    for coming in [true, false] {
        for (row, count) in input.iter().filter(|(_, count)| (*count > 0) == coming) {
            let before = seen.add(row, count);
            if (before > 0) != (before.saturating_add(count) > 0) {
                out.push_slice(row, count.signum());
            }
        }
    }
}
