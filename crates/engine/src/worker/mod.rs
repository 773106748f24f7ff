//! Runs a work function over a stream's log.
//!
//! Its batches are a function of the log alone. So after a crash a new worker replays the log from
//! the cursor, and goes on as if nothing had happened.

mod dispatch;
mod scan;
mod stages;

use dispatch::Dispatch;
use eywa_model::{Batch, Cells, Chunk, Cursor, Expr, Output, POSITION, Time};
use foldhash::HashMap;
use scan::{Scan, Stretch};
use stages::Stages;
use std::borrow::Cow;
use std::collections::BTreeMap;

pub struct Worker {
    scans: Vec<Scan>,
    /// The outputs that have no stages, each with its scan.
    plain: Vec<(usize, usize)>,
    stages: Option<Box<Stages>>,
    dispatch: Dispatch,
    /// What had been delivered when this worker started.
    resumed: Cursor,
    cursor: Cursor,
    /// The position after the last row fed. It is behind the cursor during a replay.
    unread: u64,
    /// The progress that it has been fed, and how far the stages have followed.
    told: Time,
    reached: Time,
    span: Option<(Time, Time)>,
}

impl Worker {
    /// A worker that goes on from `cursor`, and is to be fed the log from `cursor.replay`.
    pub fn new(outputs: &[Output], cursor: Cursor) -> Self {
        let (mut scans, mut plain, mut staged) = (Vec::new(), Vec::new(), Vec::new());
        let mut shared = HashMap::default();
        for (number, output) in outputs.iter().enumerate() {
            if output.then.is_none() {
                plain.push((number, scans.len()));
                scans.push(Scan::to_client(output.clone(), cursor));
                continue;
            }
            let scan = *shared.entry(output.scan()).or_insert_with(|| {
                scans.push(Scan::to_stages(Output { then: None, ..output.clone() }));
                scans.len() - 1
            });
            staged.push((number, output, scan));
        }
        Self {
            stages: (!staged.is_empty()).then(|| Stages::new(&staged, cursor.progress).into()),
            dispatch: Dispatch::new(&scans, |_| true),
            scans,
            plain,
            resumed: cursor,
            cursor,
            unread: cursor.replay,
            told: Time::START,
            reached: Time::START,
            span: None,
        }
    }

    /// Which of a table's `width` columns it reads.
    pub fn columns(&self, width: usize) -> Vec<bool> {
        let mut needed = vec![false; width];
        let expressions = self.scans.iter().flat_map(|scan| scan.output.expressions());
        for column in expressions.flat_map(Expr::columns).chain([POSITION]) {
            if let Some(needed) = needed.get_mut(column) {
                *needed = true;
            }
        }
        needed
    }

    /// Stops the outputs that fail the test, and frees their panes. The others keep their numbers.
    pub fn retain(&mut self, is_kept: impl Fn(usize) -> bool) {
        self.plain.retain(|(number, _)| is_kept(*number));
        self.stages.iter_mut().for_each(|stages| stages.retain(&is_kept));
        let is_staged = |scan| self.stages.as_ref().is_some_and(|stages| stages.takes(scan));
        let mut is_used: Vec<_> = (0..self.scans.len()).map(is_staged).collect();
        self.plain.iter().for_each(|(_, scan)| is_used[*scan] = true);
        self.dispatch = Dispatch::new(&self.scans, |scan| is_used[scan]);
        let unused = self.scans.iter_mut().zip(is_used).filter(|(_, is_used)| !is_used);
        unused.for_each(|(scan, _)| scan.stop());
    }

    /// Whether its stages had more values than one batch should hold. Its batches' progress then
    /// trails the log's, and it is to be fed no rows until it has caught up.
    pub fn is_behind(&self) -> bool {
        self.reached < self.told
    }

    /// It may have a value once progress passes this time, though no row comes.
    pub fn next_instant(&self) -> Option<Time> {
        self.stages.as_ref()?.next_instant(&self.scans)
    }

    /// Takes the next stretch of the log. The batch has no clock and nothing dropped.
    pub fn feed(&mut self, chunk: &Chunk) -> Batch {
        let rows = &chunk.rows;
        let positions = match rows.rows.vectors().get(POSITION).map(|positions| positions.cells()) {
            Some(Cells::Int(positions)) => Cow::Borrowed(&positions[..]),
            _ => Cow::Owned((self.unread.cast_signed()..).take(rows.len()).collect()),
        };
        let (mut late, mut last_late) = (Vec::<(Time, u64)>::new(), None);
        for &(row, due) in &rows.late {
            let position = positions[row].unsigned_abs();
            if position >= self.resumed.next && last_late.replace(position) != Some(position) {
                match late.last_mut() {
                    Some((at, count)) if *at == due => *count += 1,
                    _ => late.push((due, 1)),
                }
            }
        }
        if let Some(last) = positions.last() {
            let span = self.span.unwrap_or((Time::END, Time::START));
            self.span = Some(
                rows.times
                    .iter()
                    .fold(span, |(first, last), time| (first.min(*time), last.max(*time))),
            );
            self.unread = last.unsigned_abs() + 1;
            self.dispatch.feed(Stretch { rows, positions: &positions }, &mut self.scans);
        }
        self.told = self.told.max(chunk.progress);
        let mut outputs = BTreeMap::new();
        self.reached = match &mut self.stages {
            Some(stages) => stages.advance(&mut self.scans, self.told, &mut outputs),
            None => self.told,
        };
        for &(number, scan) in &self.plain {
            outputs.extend(self.scans[scan].flush(self.reached).map(|rows| (number, rows)));
        }
        self.cursor.next = self.cursor.next.max(self.unread);
        self.cursor.progress = self.cursor.progress.max(self.reached);
        self.cursor.replay = self.scans.iter().filter_map(Scan::replay).fold(self.unread, u64::min);
        let (outputs, has_ended) = (outputs.into_iter().collect(), self.told == Time::END);
        Batch { outputs, cursor: self.cursor, span: self.span, late, has_ended, ..Batch::default() }
    }

    /// The bytes of its open panes and of its stages.
    pub fn memory(&self) -> usize {
        let stages = self.stages.as_ref().map_or(0, |stages| stages.memory());
        self.scans.iter().map(Scan::memory).sum::<usize>() + stages
    }
}
