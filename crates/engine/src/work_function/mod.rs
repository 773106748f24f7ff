//! Runs a work function over a stream's log.
//!
//! Its batches are a function of the log alone. So after a crash a new one replays the log from
//! the cursor, and goes on as if nothing had happened.

mod cost;
mod dispatch;
mod scan;
mod stages;

pub use cost::RowCost;

use dispatch::Dispatch;
use eywa_model::{Batch, Cells, Chunk, Columns, Cursor, Expr, Output, POSITION, Time, Vector};
use foldhash::HashMap;
use scan::{OutputScan, PlacedRows};
use stages::Stages;
use std::borrow::Cow;
use std::collections::BTreeMap;

pub struct WorkFunction {
    scans: Vec<OutputScan>,
    /// The outputs that have no stages, each with its scan.
    plain: Vec<(usize, usize)>,
    stages: Option<Box<Stages>>,
    dispatch: Dispatch,
    /// The last column that it reads. The one after the table's is each row's time.
    last_column: usize,
    cursor: Cursor,
    /// The position after the last row fed. It is behind the cursor during a replay.
    unread: u64,
    /// The progress that it has been fed, and how far the stages have followed.
    told: Time,
    reached: Time,
}

impl WorkFunction {
    /// One that goes on from `cursor`, and is to be fed the log from `cursor.replay`.
    pub fn new(outputs: &[Output], cursor: Cursor) -> Self {
        let (mut scans, mut plain, mut staged) = (Vec::new(), Vec::new(), Vec::new());
        let mut shared = HashMap::default();
        for (number, output) in outputs.iter().enumerate() {
            if output.then.is_none() {
                plain.push((number, scans.len()));
                scans.push(OutputScan::to_client(output.clone(), cursor));
                continue;
            }
            let scan = *shared.entry(output.scan()).or_insert_with(|| {
                scans.push(OutputScan::to_stages(Output { then: None, ..output.clone() }));
                scans.len() - 1
            });
            staged.push((number, output, scan));
        }
        Self {
            stages: (!staged.is_empty()).then(|| Stages::new(&staged, cursor.progress).into()),
            dispatch: Dispatch::new(&scans, |_| true),
            last_column: outputs
                .iter()
                .flat_map(Output::expressions)
                .flat_map(Expr::columns)
                .max()
                .unwrap_or(POSITION),
            scans,
            plain,
            cursor,
            unread: cursor.replay,
            told: Time::START,
            reached: Time::START,
        }
    }

    pub fn cost(&self) -> RowCost {
        self.dispatch.cost(&self.scans)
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

    /// Takes the next stretch of the log. The batch has only outputs and a cursor.
    ///
    /// If an open pane has rows from before the position `recent`, all open panes leave early, as
    /// partials. A replay then needs none of their rows. Those that stages take stay.
    pub fn feed(&mut self, chunk: &Chunk, recent: u64) -> Batch {
        let mut rows = Cow::Borrowed(&chunk.rows);
        if self.last_column == rows.rows.width() {
            let times = Vector::from(Cells::DateTime(rows.times.clone()));
            let times = Columns::from_vectors(rows.len(), [times]);
            rows.to_mut().rows = chunk.rows.rows.clone().beside(times);
        }
        let rows = &*rows;
        let positions = match rows.rows.vectors().get(POSITION).map(|positions| positions.cells()) {
            Some(Cells::Int(positions)) => Cow::Borrowed(&positions[..]),
            _ => Cow::Owned((self.unread.cast_signed()..).take(rows.len()).collect()),
        };
        if let Some(last) = positions.last() {
            self.unread = last.unsigned_abs() + 1;
            self.dispatch.feed(PlacedRows { rows, positions: &positions }, &mut self.scans);
        }
        self.told = self.told.max(chunk.progress);
        let mut outputs = BTreeMap::new();
        self.reached = match &mut self.stages {
            Some(stages) => stages.advance(&mut self.scans, self.told, &mut outputs),
            None => self.told,
        };
        let is_old =
            |(_, scan): &(usize, usize)| self.scans[*scan].replay().is_some_and(|at| at < recent);
        let is_checkpoint =
            self.unread >= recent.max(self.cursor.next) && self.plain.iter().any(is_old);
        let closed = if is_checkpoint { Time::END } else { self.reached };
        for &(number, scan) in &self.plain {
            outputs.extend(self.scans[scan].flush(closed).map(|rows| (number, rows)));
        }
        let cursor = &mut self.cursor;
        cursor.next = cursor.next.max(self.unread);
        cursor.progress = cursor.progress.max(self.reached);
        cursor.replay =
            self.scans.iter().filter_map(OutputScan::replay).fold(self.unread, u64::min);
        let flushed = if is_checkpoint { self.unread } else { cursor.flushed };
        // Where it no longer matters, it must not tell equal cursors apart.
        cursor.flushed = if flushed > cursor.replay { flushed } else { 0 };
        let (outputs, has_ended) = (outputs.into_iter().collect(), self.told == Time::END);
        Batch { outputs, cursor: self.cursor, is_checkpoint, has_ended, ..Batch::default() }
    }

    /// The bytes of its open panes and of its stages.
    pub fn memory(&self) -> usize {
        let stages = self.stages.as_ref().map_or(0, |stages| stages.memory());
        self.scans.iter().map(OutputScan::memory).sum::<usize>() + stages
    }
}
