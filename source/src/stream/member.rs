//! One request's place in an execution: its credit, and the batches that wait for more of it.

use super::{Assignment, ServedStream, Start, StreamCondition, StreamLog};
use crate::limits::Allowance;
use eywa_model::{Batch, Diagnostic, Gap, Pace, Reply, ReplySink, Step, StreamWork, Time};
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A batch is full at this many bytes of cells.
const BATCH_BYTES: usize = 64 << 10;
/// A batch is also full once it stands for this many chunks, so that progress is told.
const BATCH_CHUNKS: usize = 32;
/// A member with this many bytes waiting takes no more.
const QUEUE_BYTES: usize = 4 * BATCH_BYTES;
/// How old a client's cursor may get while a live stream has no rows for it. A client that needs
/// progress asks for it, and a batch with none but that costs most of what one with a row does.
const QUIET: Duration = Duration::from_secs(10);

pub(super) struct Member {
    /// Its `resume` is the cursor after the last queued batch.
    pub work: StreamWork,
    /// The progress whose passing the client waits for.
    pub wake: Option<Time>,
    /// The outputs that its client no longer wants.
    pub given_up: BTreeSet<usize>,
    /// Whether an execution works for it.
    pub placed: bool,
    /// How long others have waited for it in its present execution.
    pub delay: Duration,
    /// Others are waiting for it now.
    pub holds_up: bool,
    /// See [`Assignment`].
    pub stream: Arc<ServedStream>,
    pub grain: Option<Step>,
    pub allowance: Allowance,
    /// The rows and the history that were lost before its execution began.
    dropped: u64,
    gap: Option<Gap>,
    replies: ReplySink,
    credit: u32,
    queue: VecDeque<Queued>,
    bytes: usize,
    span: Option<(Time, Time)>,
    /// When the last batch left, and its progress.
    last_sent: Option<(Instant, Time)>,
    /// Its client has been told that the input is cut off, and has had no batch since.
    knows_of_outage: bool,
    /// What its client has been told of the stream's problem, and of its time starting anew.
    problem: Option<Diagnostic>,
    rewound: Option<Time>,
    /// Follows the queued batches.
    failure: Option<Reply>,
    finished: bool,
}

struct Queued {
    batch: Batch,
    bytes: usize,
    chunks: usize,
    /// It has more to tell than progress that nobody asked for.
    news: bool,
}

impl Member {
    pub fn new(
        Assignment { work, stream, grain, allowance }: Assignment,
        replies: ReplySink,
    ) -> Self {
        Self {
            work,
            wake: Some(Time::START),
            given_up: BTreeSet::new(),
            placed: false,
            delay: Duration::ZERO,
            holds_up: false,
            stream,
            allowance,
            dropped: 0,
            gap: None,
            grain,
            replies,
            credit: 0,
            queue: VecDeque::new(),
            bytes: 0,
            span: None,
            last_sent: None,
            knows_of_outage: false,
            problem: None,
            rewound: None,
            failure: None,
            finished: false,
        }
    }

    pub fn grant(&mut self, credit: u32) {
        self.credit = self.credit.saturating_add(credit);
    }

    pub fn wake_at(&mut self, time: Time) {
        let time = self.grain.map_or(time, |grain| grain.after(time) - eywa_model::Duration(1));
        let told = self.work.resume.filter(|_| self.placed);
        let passed = told.is_some_and(|cursor| cursor.progress > time);
        self.wake = (!passed).then_some(time);
        if let Some(last) = self.queue.back_mut() {
            last.news |= passed;
        }
    }

    pub fn give_up(&mut self, outputs: Vec<usize>) {
        let count = self.work.outputs.len();
        self.given_up.extend(outputs.into_iter().filter(|output| *output < count));
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= QUEUE_BYTES
    }

    /// Whether its client would take another batch now.
    pub fn is_hungry(&self) -> bool {
        self.credit > 0 && !self.is_full()
    }

    pub fn is_running(&self) -> bool {
        self.placed && !self.finished
    }

    /// One that was left behind comes back when its client has taken all full batches.
    pub fn needs_place(&self) -> bool {
        !self.placed && !self.finished && self.bytes < BATCH_BYTES
    }

    pub fn place(&mut self, start: &Start) {
        (self.placed, self.holds_up, self.delay) = (true, false, Duration::ZERO);
        // The count comes from a cursor, which a client may have made up.
        (self.dropped, self.gap) = (start.dropped.min(u32::MAX.into()), start.gap);
        self.work.from = start.from;
    }

    /// Queues a batch whose cells take `bytes`. Its span is that of its own stretch.
    pub fn push(&mut self, mut batch: Batch, mut bytes: usize) {
        if !self.given_up.is_empty() {
            batch.outputs.retain(|(output, _)| !self.given_up.contains(output));
            bytes = batch.memory();
        }
        let progress = batch.cursor.progress;
        let woken = self.wake.take_if(|wake| progress > *wake).is_some();
        let first_row = self.span.is_none() && batch.span.is_some();
        self.span = [self.span, batch.span].into_iter().flatten().reduce(hull);
        batch.span = self.span;
        batch.dropped += std::mem::take(&mut self.dropped);
        batch.gaps.splice(0..0, self.gap.take());
        self.work.resume = Some(batch.cursor);
        self.finished = progress == Time::END;
        let has_loss = batch.dropped > 0 || !batch.gaps.is_empty();
        // Whoever watches a stream's rows has to see those that are replaced too.
        let stands_alone = !batch.replaced.is_empty();
        let news = bytes > 0 || has_loss || woken || first_row || stands_alone || self.finished;
        self.bytes += bytes;
        match self.queue.back_mut() {
            Some(last) if last.bytes < BATCH_BYTES && !stands_alone => {
                last.batch.append(batch);
                last.bytes += bytes;
                last.chunks += 1;
                last.news |= news;
            }
            _ => self.queue.push_back(Queued { batch, bytes, chunks: 1, news }),
        }
    }

    /// Ends the work with this last reply.
    pub fn stop(&mut self, reply: Reply) {
        if let Reply::Failed(why) | Reply::Refused(why) = &reply {
            tracing::debug!("a work function over <{}> failed: {why}", self.work.stream);
        }
        (self.failure, self.finished) = (Some(reply), true);
        self.send_failure();
    }

    /// Sends what the credit allows: the full batches, and the last one too if the input is `idle`.
    pub fn flush(&mut self, log: &dyn StreamLog, idle: bool) {
        let live = log.pace() != Pace::Recorded;
        let listens = idle && self.is_running();
        let StreamCondition { outage, problem, rewound, .. } = log.condition();
        let outage = outage.filter(|_| listens);
        if let Some(at) = rewound.filter(|at| self.rewound.replace(*at) != Some(*at)) {
            (self.replies)(Reply::Rewound { at, clock: log.clock() });
            // The next batch's progress may lie before that of the last.
            self.last_sent = None;
        }
        // A client takes any batch for the end of an outage, so none is kept for later.
        if let Some(last) = self.queue.back_mut() {
            last.news |= outage.is_some();
        }
        while self.credit > 0 && self.first_may_leave(live, idle) {
            let Some(Queued { mut batch, bytes, .. }) = self.queue.pop_front() else { break };
            batch.clock = live.then(|| log.clock());
            batch.first_arrival.take_if(|_| !live);
            if self.grain.is_some() && !batch.outputs.is_empty() {
                // A pane that has left must be the same whenever it is asked for again.
                log.pin_progress();
            }
            self.bytes -= bytes;
            self.credit -= 1;
            self.last_sent = Some((eywa_clock::instant(), batch.cursor.progress));
            self.knows_of_outage = false;
            (self.replies)(Reply::Batch(batch));
        }
        if listens
            && std::mem::replace(&mut self.knows_of_outage, outage.is_some()) != outage.is_some()
        {
            self.problem.take_if(|_| outage.is_some());
            (self.replies)(outage.map_or(Reply::Reachable, Reply::Unreachable));
        }
        if listens && !self.knows_of_outage && problem != self.problem {
            self.problem.clone_from(&problem);
            (self.replies)(Reply::Problem(problem));
        }
        self.send_failure();
    }

    fn first_may_leave(&self, live: bool, idle: bool) -> bool {
        let quiet = || self.last_sent.is_none_or(|(sent, _)| eywa_clock::since(sent) >= QUIET);
        self.queue.front().is_some_and(|first| {
            let is_urgent = first.batch.is_checkpoint || self.queue.len() > 1;
            let due = is_urgent
                || first.chunks >= BATCH_CHUNKS
                || (idle && (first.news || !live || quiet()));
            let discreet = (self.grain.zip(self.last_sent))
                .is_none_or(|(grain, (_, told))| first.batch.cursor.progress >= grain.after(told));
            first.bytes >= BATCH_BYTES || self.finished || (due && discreet)
        })
    }

    fn send_failure(&mut self) {
        if let Some(reply) = self.failure.take_if(|_| self.queue.is_empty()) {
            (self.replies)(reply);
        }
    }
}

pub(super) fn hull(a: (Time, Time), b: (Time, Time)) -> (Time, Time) {
    (a.0.min(b.0), a.1.max(b.1))
}
