//! The operators on events. They alone among operators may change by the passing of time.

use super::{Overflow, Step};
use crate::row_map::Bag;
use crate::window::TimeWindow;
use eywa_model::{Changes, Duration, Events, Plan, Time, TimedRows, Value};

pub(crate) enum Timed {
    Pulse { step: eywa_model::Step, rows: Bag, next: Time },
    Window(TimeWindow),
    Latest { max_age: Option<Duration>, latest: Vec<Option<(Time, Vec<Value>)>> },
    Simultaneous,
}

fn events(changes: &Changes) -> impl Iterator<Item = &[Value]> {
    changes.iter().flat_map(|(row, count)| (0..count).map(move |_| row))
}

impl Timed {
    pub fn new(kind: Events, inputs: &[Plan]) -> Self {
        let width = inputs.iter().map(Plan::width).sum();
        match kind {
            Events::Pulse(step) => Self::Pulse { step, rows: Bag::new(width), next: Time::END },
            Events::Window { range, step } => {
                Self::Window(TimeWindow::new(width + 1, range, Some(step)))
            }
            Events::Latest { max_age } => {
                Self::Latest { max_age, latest: vec![None; inputs.len()] }
            }
            Events::Simultaneous => Self::Simultaneous,
        }
    }

    pub fn step<'a>(
        &mut self,
        inputs: impl Iterator<Item = &'a Changes>,
        step: Step,
        out: &mut Changes,
    ) -> Result<(), Overflow> {
        let now = step.now;
        match self {
            Self::Pulse { step, rows, next } => {
                inputs.for_each(|input| rows.add_all(input, 1));
                if step.floor(now) == now {
                    rows.iter().for_each(|(row, count)| out.push_slice(row, *count));
                }
                *next = if rows.is_empty() { Time::END } else { step.after(now) };
            }
            Self::Window(window) => {
                if window.next_change() <= now {
                    window.advance(now, out);
                }
                let mut rows = TimedRows::new(out.rows.width());
                for row in inputs.flat_map(events) {
                    rows.push(now, now, row.iter().cloned().chain([Value::DateTime(now)]));
                }
                window.push(&rows, now);
            }
            Self::Latest { max_age, latest } => {
                let oldest = max_age.map_or(Time::START, |age| now - age);
                join_latest(latest, inputs.map(events).collect(), now, oldest, out);
            }
            Self::Simultaneous => combine(&inputs.collect::<Vec<_>>(), &mut Vec::new(), step, out)?,
        }
        Ok(())
    }

    /// The next instant at which it has to run even with no input, or `Time::END`.
    pub fn next_change(&self) -> Time {
        match self {
            Self::Pulse { next, .. } => *next,
            Self::Window(window) => window.next_change(),
            Self::Latest { .. } | Self::Simultaneous => Time::END,
        }
    }

    /// Whether both remember the same events.
    pub fn agrees_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Window(own), Self::Window(other)) => own.agrees_with(other, true),
            (Self::Latest { latest: own, .. }, Self::Latest { latest: other, .. }) => own == other,
            _ => true,
        }
    }

    pub fn memory(&self) -> usize {
        match self {
            Self::Pulse { rows, .. } => rows.memory(),
            Self::Window(window) => window.memory(),
            Self::Latest { .. } | Self::Simultaneous => 0,
        }
    }
}

/// Takes the inputs' events in rounds, one of each input that has any left.
fn join_latest<'a>(
    latest: &mut [Option<(Time, Vec<Value>)>],
    mut inputs: Vec<impl Iterator<Item = &'a [Value]>>,
    now: Time,
    oldest: Time,
    out: &mut Changes,
) {
    loop {
        let mut any = false;
        for (latest, event) in latest.iter_mut().zip(inputs.iter_mut().map(Iterator::next)) {
            if let Some(event) = event {
                (*latest, any) = (Some((now, event.to_vec())), true);
            }
        }
        if !any {
            return;
        }
        if latest.iter().all(|latest| latest.as_ref().is_some_and(|(time, _)| *time >= oldest)) {
            out.push(latest.iter().flatten().flat_map(|(_, row)| row.iter().cloned()), 1);
        }
    }
}

/// Gives `row` followed by each combination of the inputs' events.
fn combine(
    inputs: &[&Changes],
    row: &mut Vec<Value>,
    step: Step,
    out: &mut Changes,
) -> Result<(), Overflow> {
    let Some((first, rest)) = inputs.split_first() else {
        out.push_slice(row, 1);
        return step.check(out);
    };
    // Otherwise a missing last input would be found missing once for each combination before it.
    if row.is_empty() && rest.iter().any(|input| events(input).next().is_none()) {
        return Ok(());
    }
    let width = row.len();
    for event in events(first) {
        row.extend_from_slice(event);
        combine(rest, row, step, out)?;
        row.truncate(width);
    }
    Ok(())
}
