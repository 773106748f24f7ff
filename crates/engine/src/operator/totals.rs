//! What a checkpoint keeps of an `[ALL]` window, which itself keeps no row.

use super::{Operator, Slice, Stepped};
use crate::bag::Bag;
use crate::groups::Groups;
use crate::updates::{Instant, Updates};
use crate::window::Saved;
use eywa_model::{Aggregate, Cells, Changes, Columns, Goes, Time, TimedRows, Vector};
use std::cell::RefCell;

/// Passes its input on, and sums that up in as few rows as the operator above can take in its
/// place. After a restart it gives those first.
pub(crate) struct Totals {
    summary: RunningSummary,
    restored: Option<(Time, Changes)>,
}

enum RunningSummary {
    /// Each different row, with its count.
    Rows(Bag),
    /// A row for each value of so many leading columns, in which the others are merged.
    /// Reading an aggregate's results takes it mutably.
    Merged(usize, Box<RefCell<Groups>>),
}

impl Totals {
    /// `merged` is the number of key columns, and an aggregate that merges each of the others.
    pub fn new(width: usize, merged: Option<&(usize, Vec<Aggregate>)>) -> Self {
        let summary = match merged {
            Some((keys, merges)) => RunningSummary::Merged(
                *keys,
                RefCell::new(Groups::new(*keys, merges, Goes::Never)).into(),
            ),
            None => RunningSummary::Rows(Bag::new(width)),
        };
        Self { summary, restored: None }
    }
}

impl Operator for Totals {
    fn step(&mut self, inputs: &[&Updates], slice: &mut Slice<'_>) -> Stepped {
        let mut out = inputs[0].clone();
        if let Some((at, rows)) = self.restored.take_if(|(at, _)| Instant::first(*at) < slice.until)
        {
            // In a correction, a late row can count from before the snapshot.
            let (at, input) = (Instant::first(at).max(slice.from), inputs[0]);
            out = Updates::default();
            out.append(Updates::clone(&input.between(slice.from, at)));
            out.append(Updates::of(rows, at));
            out.append(Updates::clone(&input.between(at, Instant::END)));
        }
        match &mut self.summary {
            _ if out.is_empty() => {}
            RunningSummary::Rows(bag) => bag.add_all(&out.rows, &out.counts),
            RunningSummary::Merged(keys, groups) => {
                let groups = groups.get_mut();
                let grouped = groups.prepare(&out.rows.project(0..*keys), &out.rows, None);
                groups.add(&grouped, &out.counts, 0..out.len());
            }
        }
        Ok(out)
    }

    fn timer(&self) -> Time {
        self.restored.as_ref().map_or(Time::END, |(at, _)| *at)
    }

    fn contents(&self) -> Option<Changes> {
        if let RunningSummary::Rows(bag) = &self.summary { Some(bag.contents()) } else { None }
    }

    /// Each row is followed by its count.
    fn save(&self) -> Option<Saved> {
        let Changes { rows, counts } = match &self.summary {
            RunningSummary::Rows(bag) => bag.contents(),
            RunningSummary::Merged(_, groups) => {
                let mut groups = groups.borrow_mut();
                let all = Vec::from_iter(0..groups.len() as u32);
                let results = groups.results(&all);
                groups.keys().clone().beside(results).into()
            }
        };
        let (len, counts) = (counts.len(), Vector::from(Cells::Int(counts)));
        let rows = rows.beside(Columns::from_vectors(len, [counts]));
        let held = vec![TimedRows { rows, times: vec![Time::default(); len], late: Vec::new() }];
        Some(Saved { held, ..Saved::default() })
    }

    fn restore(&mut self, saved: &Saved, at: Time) {
        if let [TimedRows { rows, .. }] = &saved.held[..]
            && let Some(Cells::Int(counts)) = rows.vectors().last().map(|last| last.cells())
        {
            self.restored = Some((
                at,
                Changes { rows: rows.project(0..rows.width() - 1), counts: counts.clone() },
            ));
        }
    }

    fn memory(&self) -> usize {
        match &self.summary {
            RunningSummary::Rows(bag) => bag.memory(),
            RunningSummary::Merged(_, groups) => groups.borrow().memory(),
        }
    }
}
