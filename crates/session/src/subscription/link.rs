//! What is known of the way from a stream to the session: its outages, and its source's clock.

use eywa_model::{Description, Diagnostic, Duration, Pace, Reply, Time};
use std::time::Instant;

/// A clock that is this far from where it was heading has been set.
pub(crate) const JUMP: Duration = Duration::from_secs(60);

pub(crate) struct SourceLink {
    /// Counts the replies, so that a reader can tell that there is news.
    pub replies: u64,
    /// A batch has come.
    pub has_begun: bool,
    /// The present or the last outage.
    pub outage: Option<Outage>,
    /// When the source was first heard since that outage, or since it was asked.
    pub heard: Option<Instant>,
    /// Why the stream cannot be reached, or what is wrong with its rows.
    pub problem: Option<Diagnostic>,
    pub failure: Option<WorkFailure>,
    pub clock: SourceClock,
    /// What that clock showed in the last reply that told.
    pub told_clock: Option<Time>,
    /// See [`Reply::Rewound`].
    pub rewound: Option<Time>,
}

/// A source's clock, as the session has seen it.
#[derive(Clone, Copy)]
pub(crate) struct SourceClock {
    /// The last stretch of time that it jumped over.
    pub jump: Option<(Time, Time)>,
    /// Its latest reading, and the least delayed one, each with when it arrived.
    seen: (Time, Instant),
    best: (Time, Instant),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Outage {
    pub began: Instant,
    /// The number of the first batch after it.
    pub batch: u64,
    /// Tells it from the others.
    reply: u64,
}

/// Why a source has stopped a work function.
#[derive(Clone)]
pub(crate) struct WorkFailure {
    pub why: Diagnostic,
    /// The source refused this work, and may accept less. Any other failure would recur.
    pub is_refusal: bool,
}

/// Where a clock stands `now` that was read earlier.
pub(crate) fn run_on((time, read): (Time, Instant), now: Instant) -> Time {
    time + Duration::from_std(now.saturating_duration_since(read))
}

impl SourceClock {
    pub fn at(&self, now: Instant) -> Time {
        run_on(self.seen, now)
    }

    /// Takes a reading. Only a stream that follows the clock has steps to leave out after a jump.
    pub fn see(&mut self, clock: Time, arrived: Instant, pace: Option<Pace>) {
        let expected = run_on(self.best, arrived);
        if clock > expected + JUMP && pace == Some(Pace::Clocked) {
            self.jump = Some((expected, clock));
        }
        self.seen = (clock, arrived);
        if clock > expected {
            self.best = self.seen;
        }
    }
}

impl SourceLink {
    /// The source's clock shows this time now.
    pub fn new(clock: Time) -> Self {
        let reading = (clock, eywa_clock::instant());
        Self {
            replies: 0,
            has_begun: false,
            outage: None,
            heard: None,
            problem: None,
            failure: None,
            clock: SourceClock { jump: None, seen: reading, best: reading },
            told_clock: None,
            rewound: None,
        }
    }

    /// Begins anew, for a new request.
    pub fn reopen(&mut self, clock: Time) {
        *self = Self { replies: self.replies + 1, has_begun: self.has_begun, ..Self::new(clock) };
    }

    pub fn is_down(&self) -> bool {
        self.outage.is_some() && self.heard.is_none()
    }

    /// Takes note of a reply that came before the batch with the number `next`.
    pub fn hear(
        &mut self,
        reply: &Reply,
        arrived: Instant,
        next: u64,
        stream: Option<&Description>,
    ) {
        self.replies += 1;
        match reply {
            Reply::Batch(_) | Reply::Reachable if self.heard.is_none() => {
                self.heard = Some(arrived);
                self.problem.take_if(|_| self.outage.is_some());
            }
            Reply::Unreachable(why) => {
                if !self.is_down() {
                    self.outage = Some(Outage { began: arrived, batch: next, reply: self.replies });
                }
                (self.heard, self.problem) = (None, Some(why.clone()));
            }
            Reply::Problem(problem) => self.problem.clone_from(problem),
            Reply::Rewound { at, clock } => {
                (self.rewound, self.told_clock) = (Some(*at), Some(*clock));
                (self.clock.seen, self.clock.best) = ((*clock, arrived), (*clock, arrived));
            }
            Reply::Refused(why) | Reply::Failed(why) => {
                let is_refusal = matches!(reply, Reply::Refused(_));
                self.failure = Some(WorkFailure { why: why.clone(), is_refusal });
            }
            _ => {}
        }
        let Reply::Batch(batch) = reply else { return };
        (self.has_begun, self.told_clock) = (true, batch.clock);
        if let Some(clock) = batch.clock {
            self.clock.see(clock, arrived, stream.and_then(Description::pace));
        }
    }
}
