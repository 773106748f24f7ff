//! Hands a node's batches on in small pieces, as a long file or a slow link would.
//!
//! A case's few rows fit in one batch. In pieces, streams run ahead of each other, and queries come
//! and go while windows are half full.

use eywa_model::{Batch, Duration, Reply, ReplySink, Request, Sources, Subscription};
use eywa_model::{Cursor, Time, TimedRows};
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

pub struct Trickle {
    pub node: Arc<dyn Sources>,
    /// The event time that one piece covers.
    pub piece: Duration,
}

struct Queue {
    replies: ReplySink,
    waiting: VecDeque<Reply>,
    credit: u32,
}

struct Trickling {
    _whole: Box<dyn Subscription>,
    queue: Arc<Mutex<Queue>>,
}

impl Sources for Trickle {
    fn open(&self, mut request: Request, replies: ReplySink) -> Box<dyn Subscription> {
        let Request::Stream(work) = &mut request else { return self.node.open(request, replies) };
        // The pieces' cursors are made up, so only their progress says where to go on.
        let start = work.resume.take().map_or(Time::START, |cursor| cursor.progress);
        let queue = Arc::new(Mutex::new(Queue { replies, waiting: VecDeque::new(), credit: 0 }));
        let (shared, piece, mut outputs) = (queue.clone(), self.piece, Vec::new());
        let sink = move |reply| {
            let mut queue = shared.lock().unwrap();
            match reply {
                Reply::Batch(mut batch) if batch.cursor.progress < Time::END => {
                    outputs.append(&mut batch.outputs);
                }
                Reply::Batch(mut batch) => {
                    batch.outputs.splice(..0, outputs.drain(..));
                    queue.waiting.extend(pieces(batch, start, piece).map(Reply::Batch));
                }
                other => queue.waiting.push_back(other),
            }
            queue.send();
        };
        let whole = self.node.open(request, Box::new(sink));
        whole.credit(1_000);
        Box::new(Trickling { _whole: whole, queue })
    }
}

impl Subscription for Trickling {
    fn credit(&self, replies: u32) {
        let mut queue = self.queue.lock().unwrap();
        queue.credit += replies;
        queue.send();
    }

    /// A recorded stream never waits for its clock.
    fn wake_at(&self, _: Time) {}

    fn give_up(&self, _: Vec<usize>) {}
}

impl Queue {
    fn send(&mut self) {
        while let Some(reply) =
            self.waiting.pop_front_if(|reply| self.credit > 0 || !matches!(reply, Reply::Batch(_)))
        {
            self.credit -= u32::from(matches!(reply, Reply::Batch(_)));
            (self.replies)(reply);
        }
    }
}

/// Cuts a whole stream's batch, from `start` on.
fn pieces(batch: Batch, start: Time, length: Duration) -> impl Iterator<Item = Batch> {
    let mut ends = Vec::new();
    if let Some((first, last)) = batch.span {
        let times = std::iter::successors(Some(first), |time| Some(*time + length));
        ends.extend(times.take_while(|time| *time <= last).filter(|time| *time > start));
    }
    let starts = std::iter::once(start).chain(ends.clone());
    starts.zip(ends.into_iter().chain([Time::END])).map(move |(start, end)| {
        let mut outputs = BTreeMap::new();
        for (index, whole) in &batch.outputs {
            for (time, due, row) in whole.iter().filter(|(_, due, _)| (start..end).contains(due)) {
                let rows = outputs.entry(*index).or_insert(TimedRows::new(row.len()));
                rows.push(time, due, row);
            }
        }
        let cursor = Cursor { progress: end, ..batch.cursor };
        Batch { outputs: Vec::from_iter(outputs), cursor, span: batch.span, ..Batch::default() }
    })
}
