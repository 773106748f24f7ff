//! Selects whose value changes without their rows: with `NOW()`, or with chance.
//!
//! They are evaluated at the changes of both their inputs, of which the second marks the query's other
//! instants, at the query's steps while they hold rows, and where a slice begins with an odd instant.
//! Any other evaluation would show in the time from which `--for` counts.

use super::instants::instants_of;
use super::select::one_by_one;
use super::{ENOUGH, HashJoin, JoinSpec, Operator, Slice, Stepped};
use crate::bag::Bag;
use crate::selector::RowSelector;
use crate::updates::{Instant, Updates};
use eywa_model::{Cadence, Cells, Columns, Select, Time, Vector};

/// A join with the relation whose one row is `NOW()`.
pub(crate) struct WithNow {
    join: HashJoin,
    rhythm: Rhythm,
    /// The value that the join has.
    now: Option<Time>,
}

/// Runs a select over all rows of its input at each instant, and takes back what it gave before.
pub(crate) struct Redraw {
    selector: RowSelector,
    rhythm: Rhythm,
    input: Bag,
    given: Updates,
}

struct Rhythm {
    steps: Vec<Cadence>,
    /// The sum of the input's counts.
    held: i64,
    timer: Time,
}

impl Rhythm {
    fn new(steps: &[Cadence]) -> Self {
        Self { steps: steps.to_vec(), held: 0, timer: Time::END }
    }

    /// The instants at which to evaluate. If they are very many, the slice is cut short.
    fn instants(&self, inputs: &[&Updates], slice: &mut Slice<'_>) -> Vec<Instant> {
        let (mut all, mut held, mut row) = (Vec::new(), self.held, 0);
        let mut changes = instants_of(inputs).into_iter().peekable();
        let skipped = slice.skipped;
        let next = |change: Option<&Instant>, held, from| {
            let step = if held > 0 { skipped.next_step(&self.steps, from) } else { Time::END };
            change.copied().unwrap_or(Instant::END).min(Instant::first(step))
        };
        let mut at = match slice.begins_odd {
            true => slice.from,
            false => next(changes.peek(), held, slice.from.untouched()),
        };
        while at < slice.until {
            if all.len() >= ENOUGH {
                slice.until = at;
                break;
            }
            all.push(at);
            let end = inputs[0].end_of(row, at);
            held = inputs[0].counts[row..end]
                .iter()
                .fold(held, |sum, count| sum.saturating_add(*count));
            row = end;
            changes.next_if_eq(&at);
            at = next(changes.peek(), held, at.time.next());
        }
        all
    }

    /// Takes note that the slice is over.
    fn finish(&mut self, input: &Updates, slice: &Slice<'_>) {
        let taken = &input.counts[..input.before(slice.until)];
        self.held = taken.iter().fold(self.held, |sum, count| sum.saturating_add(*count));
        self.timer = if self.held > 0 {
            slice.skipped.next_step(&self.steps, slice.until.untouched())
        } else {
            Time::END
        };
    }
}

impl WithNow {
    pub fn new(join: &JoinSpec, steps: &[Cadence]) -> Self {
        Self { join: HashJoin::new(join), rhythm: Rhythm::new(steps), now: None }
    }
}

impl Operator for WithNow {
    fn step(&mut self, inputs: &[&Updates], slice: &mut Slice<'_>) -> Stepped {
        let (instants, mut now) = (self.rhythm.instants(inputs, slice), self.now);
        let (mut times, mut clock) = (Vec::new(), Updates::default());
        for at in &instants {
            if now != Some(at.time) {
                let old = now.replace(at.time).map(|old| (old, -1));
                for (time, count) in old.into_iter().chain([(at.time, 1)]) {
                    times.push(time);
                    clock.counts.push(count);
                    clock.at.push(*at);
                }
            }
        }
        clock.rows = Columns::from_vectors(times.len(), [Vector::from(Cells::DateTime(times))]);
        let out = self.join.step(&[&inputs[0].between(slice.from, slice.until), &clock], slice)?;
        self.now = instants.iter().rfind(|at| **at < slice.until).map(|at| at.time).or(self.now);
        self.rhythm.finish(inputs[0], slice);
        Ok(out)
    }

    fn timer(&self) -> Time {
        self.rhythm.timer
    }

    fn now(&self) -> Option<Time> {
        self.now
    }

    fn memory(&self) -> usize {
        self.join.memory()
    }
}

impl Redraw {
    pub fn new(width: usize, select: &Select, steps: &[Cadence]) -> Self {
        let given = Updates::new(select.columns.len());
        Self {
            selector: RowSelector::new(select),
            rhythm: Rhythm::new(steps),
            input: Bag::new(width),
            given,
        }
    }
}

impl Operator for Redraw {
    fn step(&mut self, inputs: &[&Updates], slice: &mut Slice<'_>) -> Stepped {
        let mut out = Updates::default();
        for at in self.rhythm.instants(inputs, slice) {
            if out.len() >= ENOUGH {
                slice.until = at;
                break;
            }
            let changes = inputs[0].between(at, at.next());
            self.input.add_all(&changes.rows, &changes.counts);
            let all = one_by_one(&Updates::of(self.input.contents(), at), slice)?;
            let (rows, kept) = self.selector.select(&all.rows, &all.times());
            let old = std::mem::replace(&mut self.given, all.with_rows(rows, kept.as_deref()));
            out.append(Updates { counts: vec![-1; old.len()], at: vec![at; old.len()], ..old });
            out.append(self.given.clone());
        }
        self.rhythm.finish(inputs[0], slice);
        Ok(out)
    }

    fn timer(&self) -> Time {
        self.rhythm.timer
    }

    fn memory(&self) -> usize {
        self.input.memory() + self.given.rows.memory()
    }
}
