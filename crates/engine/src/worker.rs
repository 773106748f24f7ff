//! Runs a work function over a stream's log.
//!
//! Its batches are a function of the log alone. So after a crash a new worker replays the log from
//! the cursor, and goes on as if nothing had happened.

use crate::accumulator::Accumulator;
use crate::row_map::RowMap;
use eywa_model::{Batch, Chunk, Comparison, Cursor, Expr, Function, Output, POSITION, Panes};
use eywa_model::{Time, TimedRows, Value};
use foldhash::HashMap;
use std::collections::BTreeMap;

pub struct Worker {
    outputs: Vec<Running>,
    /// The outputs that see every row.
    unindexed: Vec<usize>,
    /// For each expression that filters compare with constants: the outputs that want each value.
    indexes: Vec<(Expr, HashMap<Value, Vec<usize>>)>,
    /// What had been delivered when this worker started.
    resumed: Cursor,
    cursor: Cursor,
    /// The position after the last row fed. It is behind the cursor during a replay.
    unread: u64,
    span: Option<(Time, Time)>,
}

struct Running {
    output: Output,
    /// By the time at which they begin.
    panes: BTreeMap<Time, Pane>,
    /// The bounds of the pane that the last row fell into.
    recent: (Time, Time),
    key: Vec<Value>,
    out: TimedRows,
}

struct Pane {
    first_position: u64,
    groups: RowMap<Box<[Accumulator]>>,
    grown: isize,
}

/// A row of the log.
#[derive(Clone, Copy)]
struct Event<'a> {
    time: Time,
    due: Time,
    position: u64,
    row: &'a [Value],
}

impl Worker {
    /// A worker that goes on from `cursor`, and is to be fed the log from `cursor.replay`.
    pub fn new(outputs: &[Output], cursor: Cursor) -> Self {
        let (mut unindexed, mut indexes) = (Vec::new(), Vec::<(Expr, HashMap<_, Vec<_>>)>::new());
        for (number, output) in outputs.iter().enumerate() {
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
        let outputs = outputs.iter().map(Running::new).collect();
        Self {
            outputs,
            unindexed,
            indexes,
            resumed: cursor,
            cursor,
            unread: cursor.replay,
            span: None,
        }
    }

    /// Which of a table's `width` columns it reads.
    pub fn columns(&self, width: usize) -> Vec<bool> {
        let mut needed = vec![false; width];
        let expressions = self.outputs.iter().flat_map(|running| running.output.expressions());
        for column in expressions.flat_map(Expr::columns).chain([POSITION]) {
            if let Some(needed) = needed.get_mut(column) {
                *needed = true;
            }
        }
        needed
    }

    /// Stops the outputs that fail the test, and frees their panes. The others keep their numbers.
    pub fn retain(&mut self, is_kept: impl Fn(usize) -> bool) {
        self.unindexed.retain(|number| is_kept(*number));
        self.indexes.retain_mut(|(_, wanting)| {
            wanting.retain(|_, numbers| {
                numbers.retain(|number| is_kept(*number));
                !numbers.is_empty()
            });
            !wanting.is_empty()
        });
        let stopped = self.outputs.iter_mut().enumerate().filter(|(number, _)| !is_kept(*number));
        stopped.for_each(|(_, running)| running.panes.clear());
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
        self.cursor.next = self.cursor.next.max(self.unread);
        self.cursor.progress = self.cursor.progress.max(chunk.progress);
        self.cursor.replay = self.unread;
        let mut outputs = Vec::new();
        for (number, running) in self.outputs.iter_mut().enumerate() {
            running.close_panes(chunk.progress);
            let open = running.panes.values().map(|pane| pane.first_position);
            self.cursor.replay = open.fold(self.cursor.replay, u64::min);
            if !running.out.is_empty() {
                let fresh = TimedRows::new(running.output.width());
                outputs.push((number, std::mem::replace(&mut running.out, fresh)));
            }
        }
        Batch { outputs, cursor: self.cursor, span: self.span, late, clock: None, dropped: 0 }
    }

    #[inline]
    fn dispatch(&mut self, event: Event<'_>) {
        for &number in &self.unindexed {
            self.outputs[number].take(event, &self.resumed);
        }
        for (key, wanting) in &self.indexes {
            for &number in wanting.get(&*key.peek(event.row, event.time)).into_iter().flatten() {
                self.outputs[number].take(event, &self.resumed);
            }
        }
    }

    /// The bytes of the panes that are still open.
    pub fn memory(&self) -> usize {
        self.outputs.iter().map(Running::memory).sum()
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

impl Running {
    fn new(output: &Output) -> Self {
        let (panes, out) = (BTreeMap::new(), TimedRows::new(output.width()));
        Self { output: output.clone(), panes, recent: Default::default(), key: Vec::new(), out }
    }

    #[inline]
    fn take(&mut self, event: Event<'_>, resumed: &Cursor) {
        let Event { time, due, position, row } = event;
        let (select, delivered) = (&self.output.select, position < resumed.next);
        if !select.keeps(row, time) {
            return;
        }
        let Some(panes) = &self.output.panes else {
            if !delivered {
                self.out.push(time, due, select.project(row, time));
            }
            return;
        };
        if time < self.recent.0 || time >= self.recent.1 {
            self.recent = (panes.step.floor(time), panes.step.after(time));
        }
        let (begin, end) = self.recent;
        if delivered && end <= resumed.progress {
            return;
        }
        let key = match select.columns.as_slice() {
            [Expr::Column(column)] if *column < row.len() => std::slice::from_ref(&row[*column]),
            _ => {
                self.key.clear();
                self.key.extend(select.project(row, time));
                &self.key
            }
        };
        let new = || Pane { first_position: position, groups: RowMap::new(key.len()), grown: 0 };
        if end <= due {
            // Its pane has closed, so the late row goes as a partial of its own.
            let mut pane = new();
            pane.add(panes, key, row);
            return pane.close(panes, begin, due, &mut self.out);
        }
        match self.panes.last_entry() {
            Some(mut last) if *last.key() == begin => last.get_mut().add(panes, key, row),
            _ => self.panes.entry(begin).or_insert_with(new).add(panes, key, row),
        }
    }

    fn close_panes(&mut self, progress: Time) {
        let Some(panes) = &self.output.panes else { return };
        while let Some(first) =
            self.panes.first_entry().filter(|first| *first.key() + panes.step.size <= progress)
        {
            let (begin, pane) = first.remove_entry();
            pane.close(panes, begin, begin, &mut self.out);
        }
    }

    fn memory(&self) -> usize {
        let each =
            self.output.panes.as_ref().map_or(0, |p| Accumulator::base_memory(&p.aggregates));
        let of_pane = |pane: &Pane| {
            (pane.groups.memory() + pane.groups.len() * each).saturating_add_signed(pane.grown)
        };
        self.panes.values().map(of_pane).sum()
    }
}

impl Pane {
    #[inline]
    fn add(&mut self, panes: &Panes, key: &[Value], row: &[Value]) {
        let (slot, new) = self.groups.entry(key);
        let accumulators = self.groups.get_mut(slot);
        if new {
            *accumulators = panes.aggregates.iter().map(|a| Accumulator::new(a, false)).collect();
        }
        for (accumulator, aggregate) in accumulators.iter_mut().zip(&panes.aggregates) {
            self.grown += accumulator.add(aggregate, row, 1);
        }
    }

    fn close(self, panes: &Panes, begin: Time, due: Time, out: &mut TimedRows) {
        for (key, accumulators) in self.groups.iter() {
            let results = accumulators.iter().zip(&panes.aggregates);
            let results = results.map(|(state, aggregate)| state.result(&aggregate.function));
            out.push(begin, due, key.iter().cloned().chain(results));
        }
    }
}
