//! The part of an output that looks at the log's rows: its select and its panes.

use crate::groups::Groups;
use crate::selector::RowSelector;
use eywa_model::{Cells, Columns, Cursor, Duration, Goes, Output, Panes, Time, TimedRows, Vector};
use std::collections::{BTreeMap, VecDeque};

pub(super) struct OutputScan {
    /// It has no stages.
    pub output: Output,
    selector: RowSelector,
    /// Those of all open panes. A key is the selected columns, and then the pane's beginning.
    groups: Option<Groups>,
    /// For each number of a group, whether it is in an open pane's list.
    is_open: Vec<bool>,
    /// By the time at which they begin.
    panes: BTreeMap<Time, Pane>,
    out: TimedRows,
    /// What had been delivered when it started.
    resumed: Cursor,
    /// Where stages take its panes, those that they may still hold.
    held: Option<HeldPanes>,
}

struct Pane {
    first_position: u64,
    /// In the order of their first rows.
    groups: Vec<u32>,
}

/// Closed panes, each as its beginning and its first position. Both rise, since a pane is left out
/// where another needs as much of the log for as long.
#[derive(Default)]
struct HeldPanes(VecDeque<(Time, u64)>);

/// Rows of the log.
#[derive(Clone, Copy)]
pub(super) struct PlacedRows<'a> {
    pub rows: &'a TimedRows,
    /// Of each row, in ascending order.
    pub positions: &'a [i64],
}

/// Some rows of a stretch, each with the beginning of its pane.
#[derive(Default)]
struct Paned {
    rows: Vec<u32>,
    begins: Vec<Time>,
}

impl Paned {
    #[inline]
    fn push(&mut self, row: u32, begin: Time) {
        self.rows.push(row);
        self.begins.push(begin);
    }
}

fn column_of(times: Vec<Time>) -> Columns {
    Columns::from_vectors(times.len(), [Vector::from(Cells::DateTime(times))])
}

impl OutputScan {
    /// One whose rows go to a client that has had all up to `resumed`.
    pub fn to_client(output: Output, resumed: Cursor) -> Self {
        let (is_open, panes, held) = Default::default();
        let groups = output.panes.as_ref().map(|panes| {
            Groups::new(output.select.columns.len() + 1, &panes.aggregates, Goes::Never)
        });
        let (selector, out) = (RowSelector::new(&output.select), TimedRows::default());
        Self { output, selector, groups, is_open, panes, out, resumed, held }
    }

    /// One whose panes go to stages, which begin empty and need them all.
    pub fn to_stages(output: Output) -> Self {
        Self { held: Some(HeldPanes::default()), ..Self::to_client(output, Cursor::default()) }
    }

    pub fn take(&mut self, stretch: PlacedRows<'_>) {
        let PlacedRows { rows, positions } = stretch;
        let before =
            |end: u64| positions.partition_point(|position| position.unsigned_abs() < end) as u32;
        let (flushed, delivered) = (before(self.resumed.flushed), before(self.resumed.next));
        let mut kept = self.selector.passing(&rows.rows, &[]);
        let all = || 0..rows.len() as u32;
        let Some(step) = self.output.panes.as_ref().map(|panes| panes.step) else {
            if delivered > 0 {
                kept.get_or_insert_with(|| all().collect()).retain(|row| *row >= delivered);
            }
            let cells = self.selector.projection().apply_to(&rows.rows, kept.as_deref(), &[]);
            return self.give(match kept {
                Some(kept) => rows.retimed(cells, kept.iter().map(|row| *row as usize)),
                None => {
                    TimedRows { rows: cells, times: rows.times.clone(), late: rows.late.clone() }
                }
            });
        };
        let (mut on_time, mut late, mut pane) =
            (Paned::default(), Paned::default(), Time::END..Time::START);
        for row in kept.unwrap_or_else(|| all().collect()) {
            let (time, due) = (rows.times[row as usize], rows.due(row as usize));
            if !pane.contains(&time) {
                pane = step.floor(time)..step.after(time);
            }
            if row >= delivered || (row >= flushed && pane.end > due.max(self.resumed.progress)) {
                if pane.end <= due { &mut late } else { &mut on_time }.push(row, pane.start);
            }
        }
        self.take_late(stretch, late);
        self.take_on_time(stretch, on_time);
    }

    fn give(&mut self, rows: TimedRows) {
        if self.out.is_empty() { self.out = rows } else { self.out.append(&rows) }
    }

    fn take_on_time(
        &mut self,
        PlacedRows { rows, positions }: PlacedRows<'_>,
        Paned { rows: numbers, begins }: Paned,
    ) {
        let Some(groups) = self.groups.as_mut().filter(|_| !numbers.is_empty()) else { return };
        let kept = Some(&numbers[..]).filter(|numbers| numbers.len() < rows.len());
        let keys = self
            .selector
            .projection()
            .apply_to(&rows.rows, kept, &[])
            .beside(column_of(begins.clone()));
        let grouped = groups.prepare(&keys, &rows.rows, kept);
        groups.add(&grouped, &vec![1; numbers.len()], 0..numbers.len());
        self.is_open.resize(groups.keys().len(), false);
        for (index, group) in grouped.groups.into_iter().enumerate() {
            if !std::mem::replace(&mut self.is_open[group as usize], true) {
                let new = || Pane {
                    first_position: positions[numbers[index] as usize].unsigned_abs(),
                    groups: Vec::new(),
                };
                match self.panes.last_entry() {
                    Some(mut last) if *last.key() == begins[index] => {
                        last.get_mut().groups.push(group)
                    }
                    _ => self.panes.entry(begins[index]).or_insert_with(new).groups.push(group),
                }
            }
        }
    }

    /// The pane of a late row has closed, so it goes in a further partial. Rows share one if no step
    /// lies between their due times, since they then count in the same instants.
    fn take_late(
        &mut self,
        PlacedRows { rows, positions }: PlacedRows<'_>,
        Paned { rows: numbers, begins }: Paned,
    ) {
        let Some(Panes { aggregates, step }) =
            self.output.panes.as_ref().filter(|_| !numbers.is_empty())
        else {
            return;
        };
        let dues: Vec<_> = numbers.iter().map(|row| rows.due(*row as usize)).collect();
        let cells = self.selector.projection().apply_to(&rows.rows, Some(&numbers), &[]);
        let steps = column_of(dues.iter().map(|due| step.floor(*due)).collect());
        let keys = cells.clone().beside(column_of(begins.clone())).beside(steps);
        let mut groups = Groups::new(keys.width(), aggregates, Goes::Never);
        let grouped = groups.prepare(&keys, &rows.rows, Some(&numbers));
        groups.add(&grouped, &vec![1; numbers.len()], 0..numbers.len());
        // Each partial is told by its first row.
        let mut is_told = vec![false; groups.keys().len()];
        let is_first =
            |(_, group): &(u32, u32)| !std::mem::replace(&mut is_told[*group as usize], true);
        let (firsts, partials): (Vec<u32>, Vec<u32>) =
            (0..).zip(grouped.groups.iter().copied()).filter(is_first).unzip();
        let of_firsts =
            |times: &[Time]| firsts.iter().map(|first| times[*first as usize]).collect::<Vec<_>>();
        let (times, late) =
            (of_firsts(&begins), of_firsts(&dues).into_iter().enumerate().collect());
        let made =
            TimedRows { rows: cells.take(&firsts).beside(groups.results(&partials)), times, late };
        for (row, begin) in numbers.iter().zip(&begins) {
            self.held
                .iter_mut()
                .for_each(|held| held.add(*begin, positions[*row as usize].unsigned_abs()));
        }
        self.give(made);
    }

    /// Closes the panes that end by `progress`, and gives the rows that it has made, if any.
    pub fn flush(&mut self, progress: Time) -> Option<TimedRows> {
        let (mut closed, mut times) = (Vec::new(), Vec::new());
        while self.next_close().is_some_and(|end| end <= progress)
            && let Some((begin, pane)) = self.panes.pop_first()
        {
            self.held.iter_mut().for_each(|held| held.add(begin, pane.first_position));
            closed.extend(pane.groups);
            times.resize(closed.len(), begin);
        }
        if let Some(groups) = self.groups.as_mut().filter(|_| !closed.is_empty()) {
            closed.iter().for_each(|group| self.is_open[*group as usize] = false);
            let rows = groups.close(&closed, self.output.select.columns.len());
            self.give(TimedRows { rows, times, late: Vec::new() });
        }
        (!self.out.is_empty()).then(|| std::mem::take(&mut self.out))
    }

    /// When its first open pane ends.
    pub fn next_close(&self) -> Option<Time> {
        Some(*self.panes.keys().next()? + self.output.panes.as_ref()?.step.size)
    }

    /// Forgets the closed panes that stages with this `reach` are done with at `progress`.
    pub fn release(&mut self, reach: Duration, progress: Time) {
        let Some(HeldPanes(held)) = &mut self.held else { return };
        while held.pop_front_if(|(begin, _)| *begin + reach < progress).is_some() {}
    }

    /// The first position that it would have to see again to get back to where it is.
    pub fn replay(&self) -> Option<u64> {
        let held = self.held.as_ref().and_then(|held| held.0.front()).map(|(_, first)| *first);
        self.panes.values().map(|pane| pane.first_position).chain(held).min()
    }

    /// Frees its panes.
    pub fn stop(&mut self) {
        (self.groups, self.is_open, self.panes, self.held) = Default::default();
    }

    pub fn memory(&self) -> usize {
        let held = self.held.as_ref().map_or(0, |held| held.0.len() * size_of::<(Time, u64)>());
        let groups = self
            .groups
            .as_ref()
            .map_or(0, |groups| groups.memory() + groups.len() * size_of::<u32>());
        groups + self.panes.len() * size_of::<(Time, Pane)>() + held
    }
}

impl HeldPanes {
    fn add(&mut self, mut begin: Time, position: u64) {
        while let Some((other, _)) = self.0.pop_back_if(|(_, first)| *first >= position) {
            begin = begin.max(other);
        }
        if self.0.back().is_none_or(|(last, _)| *last < begin) {
            self.0.push_back((begin, position));
        }
    }
}
