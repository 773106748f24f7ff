//! The operators on events, which are rows that come. That such a row may go again means nothing.

use super::instants::instants_of;
use super::select::one_by_one;
use super::{ENOUGH, Operator, Slice, Stepped};
use crate::bag::Bag;
use crate::updates::{Instant, Picks, Updates};
use crate::window::{Leaf, Saved, TimeWindow};
use eywa_model::{Columns, Duration, Step, Time, TimedRows};
use std::borrow::Cow;

/// At each step, every row of its input is an event.
pub(crate) struct EventPulse {
    step: Step,
    rows: Bag,
    /// The numbers of the rows that are there, and of some that have gone since the last step.
    listed: Vec<u32>,
    next: Time,
}

/// A stepped window over events, each followed by its time.
pub(crate) struct EventWindow(TimeWindow);

/// For each event of an input, the latest event of every input.
pub(crate) struct Latest {
    max_age: Option<Duration>,
    latest: Vec<Option<(Time, Columns)>>,
    /// Earlier events are in `latest` already. A replay gives some again, from windows that are not full.
    from: Instant,
}

/// Each combination of one event of every input at the same instant.
pub(crate) struct Simultaneous;

/// One row for each event.
fn events<'a>(input: &'a Updates, slice: &Slice<'_>) -> Result<Cow<'a, Updates>, super::Overflow> {
    if input.counts.iter().all(|count| *count == 1) {
        return Ok(Cow::Borrowed(input));
    }
    one_by_one(&input.arrivals(), slice).map(Cow::Owned)
}

/// Events at these instants, whose cells are the picked rows of each table, side by side.
fn side_by_side<'a>(
    at: Vec<Instant>,
    picks: impl Iterator<Item = (&'a Columns, &'a Vec<u32>)>,
) -> Updates {
    let is_all = |table: &Columns, rows: &[u32]| rows.iter().copied().eq(0..table.len() as u32);
    let parts = picks
        .map(|(table, rows)| if is_all(table, rows) { table.clone() } else { table.take(rows) });
    let rows = Columns::from_vectors(at.len(), parts.flat_map(Columns::into_vectors));
    Updates { rows, counts: vec![1; at.len()], at }
}

impl EventPulse {
    pub fn new(width: usize, step: Step) -> Self {
        Self { step, rows: Bag::new(width), listed: Vec::new(), next: Time::END }
    }
}

impl Operator for EventPulse {
    fn step(&mut self, inputs: &[&Updates], slice: &mut Slice<'_>) -> Stepped {
        let (input, mut out, mut row) = (inputs[0], Picks::default(), 0);
        let numbers = self.rows.number(&input.rows);
        loop {
            let at =
                input.at.get(row).copied().unwrap_or(Instant::END).min(Instant::first(self.next));
            if at >= slice.until || out.len() >= ENOUGH {
                slice.until = slice.until.min(at);
                break;
            }
            let end = input.end_of(row, at);
            for (number, count) in numbers[row..end].iter().zip(&input.counts[row..end]) {
                if self.rows.add(*number, *count) == 0 {
                    self.listed.push(*number);
                }
            }
            row = end;
            self.listed.sort_unstable();
            self.listed.dedup();
            self.listed.retain(|number| self.rows.count(*number) != 0);
            if self.step.floor(at.time) == at.time {
                self.listed
                    .iter()
                    .for_each(|number| out.push(*number, self.rows.count(*number), at));
            }
            self.next = if self.listed.is_empty() { Time::END } else { self.step.after(at.time) };
        }
        let out = out.from(self.rows.rows());
        self.rows.release(&numbers);
        Ok(out)
    }

    fn timer(&self) -> Time {
        self.next
    }

    fn memory(&self) -> usize {
        self.rows.memory()
    }
}

impl EventWindow {
    pub fn new(width: usize, range: Duration, step: Step) -> Self {
        Self(TimeWindow::new(width + 1, eywa_model::Window::Stepped { range, step }, true))
    }
}

impl Operator for EventWindow {
    /// An event enters at a later step, so all can be queued first.
    fn step(&mut self, inputs: &[&Updates], slice: &mut Slice<'_>) -> Stepped {
        let events = events(inputs[0], slice)?;
        let rows = events.rows.clone().beside(events.time_column());
        self.0.push(&TimedRows { rows, times: events.times(), late: Vec::new() }, Time::START);
        Ok(self.0.advance(slice.until))
    }

    fn timer(&self) -> Time {
        self.0.next_change()
    }

    fn needs_removals(&self) -> bool {
        false
    }

    fn memory(&self) -> usize {
        self.0.memory()
    }
}

impl Latest {
    pub fn new(inputs: usize, max_age: Option<Duration>) -> Self {
        Self { max_age, latest: vec![None; inputs], from: Instant::START }
    }
}

impl Operator for Latest {
    /// Takes an instant's events in rounds, one of each input that has any left.
    fn step(&mut self, inputs: &[&Updates], slice: &mut Slice<'_>) -> Stepped {
        let inputs: Vec<_> =
            inputs.iter().map(|input| input.between(self.from, Instant::END)).collect();
        let inputs: Vec<_> =
            inputs.iter().map(|input| events(input, slice)).collect::<Result<_, _>>()?;
        // Each input's table has its new events, and then the latest of the earlier ones.
        let mut current: Vec<_> = (self.latest.iter().zip(&inputs))
            .map(|(latest, input)| latest.as_ref().map(|(time, _)| (*time, input.len() as u32)))
            .collect();
        let (mut next, mut picks, mut at) =
            (vec![0; inputs.len()], vec![Vec::new(); inputs.len()], Vec::new());
        while let Some(now) =
            inputs.iter().zip(&next).filter_map(|(input, row)| input.at.get(*row)).min().copied()
        {
            for ((input, row), current) in inputs.iter().zip(&mut next).zip(&mut current) {
                if input.at.get(*row) == Some(&now) {
                    (*current, *row) = (Some((now.time, *row as u32)), *row + 1);
                }
            }
            let oldest = self.max_age.map_or(Time::START, |age| now.time - age);
            if current.iter().all(|own| own.is_some_and(|(time, _)| time >= oldest)) {
                picks
                    .iter_mut()
                    .zip(current.iter().flatten())
                    .for_each(|(picks, (_, row))| picks.push(*row));
                at.push(now);
            }
        }
        let mut tables = Vec::new();
        for ((latest, input), picks) in self.latest.iter_mut().zip(&inputs).zip(&picks) {
            let mut table = input.rows.clone();
            if let Some((_, earlier)) =
                latest.as_ref().filter(|_| picks.first() == Some(&(input.len() as u32)))
            {
                table.append(earlier);
            }
            tables.push(table);
            if let Some(last) = input.at.last() {
                *latest = Some((last.time, input.rows.slice(input.len() - 1..input.len())));
            }
        }
        Ok(side_by_side(at, tables.iter().zip(&picks)))
    }

    fn save(&self) -> Option<Saved> {
        let event = |(time, rows)| TimedRows { rows, times: vec![time], late: Vec::new() };
        let held = self.latest.iter().map(|latest| latest.clone().map(event).unwrap_or_default());
        Some(Saved { held: held.collect(), ..Saved::default() })
    }

    fn restore(&mut self, saved: &Saved, at: Time) {
        self.from = Instant::first(at.next());
        for (latest, event) in self.latest.iter_mut().zip(&saved.held) {
            *latest = event.times.first().map(|time| (*time, event.rows.clone()));
        }
    }

    fn needs_removals(&self) -> bool {
        false
    }
}

impl Operator for Simultaneous {
    fn step(&mut self, inputs: &[&Updates], slice: &mut Slice<'_>) -> Stepped {
        let inputs: Vec<_> =
            inputs.iter().map(|input| events(input, slice)).collect::<Result<_, _>>()?;
        let width = inputs.iter().map(|input| input.rows.width()).sum();
        let (mut picks, mut at) = (vec![Vec::new(); inputs.len()], Vec::new());
        for now in instants_of(&Vec::from_iter(inputs.first().map(|first| &**first))) {
            if at.len() >= ENOUGH {
                slice.until = now;
                break;
            }
            let ranges = inputs.iter().map(|input| input.before(now)..input.before(now.next()));
            let combinations =
                ranges.clone().fold(1, |all: usize, rows| all.saturating_mul(rows.len()));
            slice.check(combinations, width)?;
            let mut period = combinations;
            for (rows, picks) in ranges.zip(&mut picks).filter(|_| combinations > 0) {
                period /= rows.len();
                picks.extend(
                    (0..combinations)
                        .map(|number| (rows.start + number / period % rows.len()) as u32),
                );
            }
            at.extend(std::iter::repeat_n(now, combinations));
        }
        Ok(side_by_side(at, inputs.iter().map(|input| &input.rows).zip(&picks)))
    }

    fn needs_removals(&self) -> bool {
        false
    }
}
