//! Runs a work function over a stream's log.
//!
//! Its batches are a function of the log alone. So after a crash a new worker replays the log from
//! the cursor, and goes on as if nothing had happened.

mod scan;
mod stages;

use eywa_model::{Batch, Chunk, Comparison, Cursor, Expr, Function, Output, POSITION, Time, Value};
use foldhash::HashMap;
use scan::{Event, Scan};
use stages::Stages;
use std::collections::BTreeMap;

pub struct Worker {
    scans: Vec<Scan>,
    /// The outputs that have no stages, each with its scan.
    plain: Vec<(usize, usize)>,
    stages: Option<Box<Stages>>,
    /// The scans that see every row.
    unindexed: Vec<usize>,
    /// For each expression that filters compare with constants: the scans that want each value.
    indexes: Vec<(Expr, HashMap<Value, Vec<usize>>)>,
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
            if output.stages.is_empty() {
                plain.push((number, scans.len()));
                scans.push(Scan::to_client(output.clone(), cursor));
                continue;
            }
            let scan = *shared.entry(output.scan()).or_insert_with(|| {
                scans.push(Scan::to_stages(Output { stages: Vec::new(), ..output.clone() }));
                scans.len() - 1
            });
            staged.push((number, output, scan));
        }
        let (mut unindexed, mut indexes) = (Vec::new(), Vec::<(Expr, HashMap<_, Vec<_>>)>::new());
        for (number, Scan { output, .. }) in scans.iter().enumerate() {
            let Some((key, values)) = output.select.filter.iter().find_map(index_of) else {
                unindexed.push(number);
                continue;
            };
            let at = indexes.iter().position(|(own, _)| *own == key).unwrap_or_else(|| {
                indexes.push((key, HashMap::default()));
                indexes.len() - 1
            });
            for value in values {
                let wanting = indexes[at].1.entry(value).or_default();
                if wanting.last() != Some(&number) {
                    wanting.push(number);
                }
            }
        }
        Self {
            stages: (!staged.is_empty())
                .then(|| Stages::new(&staged, &scans, cursor.progress).into()),
            scans,
            plain,
            unindexed,
            indexes,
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
        self.unindexed.retain(|scan| is_used[*scan]);
        self.indexes.retain_mut(|(_, wanting)| {
            wanting.retain(|_, scans| {
                scans.retain(|scan| is_used[*scan]);
                !scans.is_empty()
            });
            !wanting.is_empty()
        });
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
        let mut late: Vec<(Time, u64)> = Vec::new();
        let mut last_late = None;
        let mut span = self.span.unwrap_or((Time::END, Time::START));
        for (time, due, row) in chunk.rows.iter() {
            let position = match row.get(POSITION) {
                Some(Value::Int(position)) => position.unsigned_abs(),
                _ => self.unread,
            };
            span = (span.0.min(time), span.1.max(time));
            self.unread = position + 1;
            let is_new = position >= self.resumed.next;
            if due > time && is_new && last_late.replace(position) != Some(position) {
                match late.last_mut() {
                    Some((at, count)) if *at == due => *count += 1,
                    _ => late.push((due, 1)),
                }
            }
            self.dispatch(Event { time, due, position, row });
        }
        self.span = (span.0 <= span.1).then_some(span);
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

    #[inline]
    fn dispatch(&mut self, event: Event<'_>) {
        for &scan in &self.unindexed {
            self.scans[scan].take(event);
        }
        for (key, wanting) in &self.indexes {
            for &scan in wanting.get(&*key.peek(event.row, event.time)).into_iter().flatten() {
                self.scans[scan].take(event);
            }
        }
    }

    /// The bytes of its open panes and of its stages.
    pub fn memory(&self) -> usize {
        let stages = self.stages.as_ref().map_or(0, |stages| stages.memory());
        self.scans.iter().map(Scan::memory).sum::<usize>() + stages
    }
}

/// An expression, and the values of which it must have one for `filter` to hold.
fn index_of(filter: &Expr) -> Option<(Expr, Vec<Value>)> {
    let Expr::Call(function, arguments) = filter else { return None };
    match (function, arguments.as_slice()) {
        (Function::SameTerm, [key, Expr::Const(value)]) => Some((key.clone(), vec![value.clone()])),
        (Function::InSet(keys), [key]) => {
            Some((key.clone(), keys.iter().flatten().cloned().collect()))
        }
        (Function::Compare(Comparison::Equal), [key, value @ Expr::Const(_)]) => {
            let of = |expr: &Expr| Expr::call(Function::EqualityKey, [expr.clone()]);
            Some((of(key), vec![of(value).eval(&[], Time::default())]))
        }
        _ => None,
    }
}
