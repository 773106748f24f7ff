//! Hands a node's batches on in small pieces, as a long file or a slow link would.
//!
//! A case's few rows fit in one batch. In pieces, streams run ahead of each other, and queries come
//! and go while windows are half full.

use eywa_model::{Batch, Duration, Reply, ReplySink, Request, Sources, Subscription};
use eywa_model::{Time, TimedRows};
use std::collections::VecDeque;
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
    fn open(&self, request: Request, replies: ReplySink) -> Box<dyn Subscription> {
        if !matches!(request, Request::Stream(_)) {
            return self.node.open(request, replies);
        }
        let queue = Arc::new(Mutex::new(Queue { replies, waiting: VecDeque::new(), credit: 0 }));
        let (shared, piece) = (queue.clone(), self.piece);
        let sink = move |reply| {
            let mut queue = shared.lock().unwrap();
            match reply {
                Reply::Batch(batch) => queue.waiting.extend(pieces(batch, piece).map(Reply::Batch)),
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

fn pieces(batch: Batch, length: Duration) -> impl Iterator<Item = Batch> {
    let mut ends = Vec::new();
    if let Some((first, last)) = batch.span {
        let first_row = batch.outputs.iter().flat_map(|(_, rows)| &rows.times).min();
        let times =
            std::iter::successors(first_row.map(|row| first.max(*row)), |t| Some(*t + length));
        ends.extend(times.take_while(|time| *time <= last && *time < batch.cursor.progress));
    }
    let starts = std::iter::once(Time::START).chain(ends.clone());
    starts.zip(ends.into_iter().chain([Time::END])).map(move |(start, end)| {
        let mut piece = batch.clone();
        piece.cursor.progress = piece.cursor.progress.min(end);
        for (_, rows) in &mut piece.outputs {
            let whole = std::mem::replace(rows, TimedRows::new(rows.rows.width()));
            for (time, due, row) in whole.iter().filter(|(_, due, _)| (start..end).contains(due)) {
                rows.push(time, due, row.iter().cloned());
            }
        }
        piece.outputs.retain(|(_, rows)| !rows.is_empty());
        piece
    })
}
