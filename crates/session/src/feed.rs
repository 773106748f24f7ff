//! One work function at a source, and the windows that its outputs fill.

use crate::directory::ReceivedOffer;
use crate::requests::{Delivery, RequestKey, Requester};
use crate::trunk::{BUDGET, BranchHandle, weight};
use eywa_engine::Circuit;
use eywa_model::{Batch, Description, Diagnostic, Duration, Iri, Offering, Op};
use eywa_model::{Output, Pace, Plan, Reply, Step, StreamWork, Time, Window};
use foldhash::HashMap;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

/// A clock that is this far from where it was heading has been set.
const JUMP: Duration = Duration::from_secs(60);

/// How a wrong clock that has come back concerns a run.
pub(crate) enum ClockRewind {
    /// This stream's time has started anew at this time.
    Stream(Iri, Time),
    /// Its queries were registered under the wrong clock, and the time is now this.
    Registration(Time),
}

/// A stream of a run, and where the run starts to read it.
#[derive(Clone)]
pub(crate) struct RunInput {
    pub offer: ReceivedOffer,
    pub since: Time,
    pub from: Time,
    /// When it joined the query. Its earlier rows enter the windows then.
    pub joined: Time,
    /// How long to wait for its source before going on without it.
    pub patience: Option<Duration>,
    /// The query selects the stream by its labels, and can do without it.
    pub is_member: bool,
    /// The query's last run could not reach it.
    pub is_away: bool,
    /// The query's last run went on without the stream.
    pub missing: bool,
    /// The instants before this have been reported.
    pub reported: Time,
    /// The last [`Batch::rewound`] that the query has followed.
    pub rewound: Option<Time>,
}

pub(crate) struct Feed {
    pub description: Arc<Description>,
    pub pace: Pace,
    /// Of a stream's feeds in one run, only this one counts late rows.
    pub leads: bool,
    /// Since when its source cannot be reached.
    pub unreachable: Option<Instant>,
    /// The run goes on without it.
    pub missing: bool,
    pub patience: Option<Duration>,
    pub is_member: bool,
    /// What a member's source has sent since it came back. It may have other labels now, so this
    /// waits until it is known whether the stream is still offered for them.
    pub held: Vec<Delivery>,
    pub failure: Option<FeedFailure>,
    /// Why it cannot be reached, or what is wrong with its rows.
    pub problem: Option<Diagnostic>,
    /// See [`Batch::has_ended`].
    pub has_ended: bool,
    since: Time,
    joined: Time,
    reported: Time,
    rewound: Option<Time>,
    progress: Time,
    /// The windows of each output. One that has none has been given up.
    leaves: Vec<Vec<Plan>>,
    /// The steps at which the source has panes to close.
    pane_steps: Vec<Step>,
    branch: BranchHandle,
    /// The progress of each batch that the circuit has not got through.
    unread: VecDeque<Time>,
    owed: u32,
    asked: Option<Time>,
    clock: SourceClock,
}

/// Why a source has stopped a work function.
#[derive(Clone)]
pub(crate) struct FeedFailure {
    pub why: Diagnostic,
    /// The source refused this work, and may accept less. Any other failure would recur.
    pub is_refusal: bool,
}

/// A source's clock, as last seen.
#[derive(Clone, Copy)]
struct SourceClock {
    /// The latest reading, and when it arrived.
    seen: (Time, Instant),
    /// The reading that was least delayed.
    best: (Time, Instant),
}

fn run_on((time, arrived): (Time, Instant), now: Instant) -> Time {
    time + Duration::from_std(now.saturating_duration_since(arrived))
}

impl ReceivedOffer {
    /// The source's clock at `now`, which is not before the offer.
    pub fn clock_at(&self, now: Instant) -> Time {
        match self.description.offering {
            Offering::Stream { clock, .. } => run_on((clock, self.arrived), now),
            Offering::Graph { .. } => Time::START,
        }
    }

    /// The source's clock at a moment that may be long before the offer.
    pub fn clock_back_at(&self, then: Instant) -> Time {
        self.clock_at(then) - Duration::from_std(self.arrived.saturating_duration_since(then))
    }
}

impl Feed {
    /// Work functions for all `leaves` of one stream: one, unless that would pass a source's limits.
    pub fn open_all(input: &RunInput, leaves: &[Plan], requester: &mut Requester<'_>) -> Vec<Self> {
        let windows = leaves.iter().filter_map(|leaf| match leaf.op() {
            Op::Window { output, .. } => Some((output, leaf)),
            _ => None,
        });
        // Outputs share their panes only within a work function, so those that can stand together.
        let (mut windows, mut ranks) = (windows.collect::<Vec<_>>(), HashMap::default());
        windows.sort_by_cached_key(|(output, _)| {
            let next = ranks.len();
            *ranks.entry(output.scan()).or_insert(next)
        });
        let mut bundles = vec![(Vec::<Output>::new(), Vec::<Vec<Plan>>::new())];
        let (mut places, mut spent) = (HashMap::default(), 0);
        for (output, leaf) in windows {
            let (bundle, index) = *places.entry(output).or_insert_with(|| {
                if spent > 0 && spent + weight(output) > BUDGET {
                    bundles.push(Default::default());
                    spent = 0;
                }
                spent += weight(output);
                let last = bundles.len() - 1;
                bundles[last].0.push(output.clone());
                bundles[last].1.push(Vec::new());
                (last, bundles[last].0.len() - 1)
            });
            bundles[bundle].1[index].push(leaf.clone());
        }
        let feeds = bundles.into_iter().enumerate();
        feeds
            .map(|(index, (outputs, leaves))| {
                Self::open(input, outputs, leaves, index == 0, requester)
            })
            .collect()
    }

    fn open(
        input: &RunInput,
        outputs: Vec<Output>,
        leaves: Vec<Vec<Plan>>,
        leads: bool,
        requester: &mut Requester<'_>,
    ) -> Self {
        let description = input.offer.description.clone();
        let (stream, source) = (description.iri.clone(), description.source);
        let work = StreamWork {
            stream,
            source,
            outputs,
            since: input.since,
            from: input.from,
            history: false,
            resume: None,
        };
        let reading = (input.offer.clock_at(input.offer.arrived), input.offer.arrived);
        let feed = Self {
            pace: description.pace().unwrap_or(Pace::Recorded),
            description,
            leads,
            unreachable: (input.missing || input.is_away).then(eywa_clock::instant),
            missing: input.missing,
            patience: input.patience,
            is_member: input.is_member,
            held: Vec::new(),
            failure: None,
            problem: None,
            reported: input.reported,
            rewound: input.rewound,
            has_ended: false,
            branch: requester.branch(work),
            since: input.since,
            joined: input.joined,
            progress: Time::START,
            pane_steps: pane_steps(&leaves),
            leaves,
            unread: VecDeque::new(),
            owed: 0,
            asked: None,
            clock: SourceClock { seen: reading, best: reading },
        };
        feed.branch.credit(feed.credit_window());
        feed
    }

    /// How many batches may be on their way or unread. A live stream's are mostly small.
    fn credit_window(&self) -> u32 {
        if self.pace == Pace::Recorded { 3 } else { 32 }
    }

    pub fn key(&self) -> RequestKey {
        self.branch.key
    }

    pub fn stream(&self) -> &Iri {
        &self.description.iri
    }

    pub fn progress(&self) -> Time {
        self.progress
    }

    /// Its source's clock, for a stream that follows it.
    pub fn clock(&self, now: Instant) -> Option<Time> {
        matches!(self.pace, Pace::Played | Pace::Clocked).then(|| run_on(self.clock.seen, now))
    }

    /// The time to which the run has to go back, if this batch shows that it has followed a wrong clock.
    pub fn rewind_for(&self, batch: &Batch) -> Option<ClockRewind> {
        let clock = batch.clock.filter(|_| self.pace != Pace::Played)?;
        let is_future = |time: Time| time > clock + JUMP && time < Time::END;
        let rewound = batch.rewound.filter(|_| batch.rewound != self.rewound);
        match rewound.filter(|_| is_future(self.progress.max(self.reported))) {
            Some(to) => Some(ClockRewind::Stream(self.stream().clone(), to)),
            // A source's clock may be stale, so the client's own has to say so too.
            None => (is_future(self.since) && self.since > Time::now() + JUMP)
                .then(|| ClockRewind::Registration(clock.min(Time::now()))),
        }
    }

    /// Hands a batch's rows to the windows.
    pub fn take(
        &mut self,
        batch: &mut Batch,
        arrived: Instant,
        reach: Duration,
        circuit: &mut Circuit,
    ) {
        if let Some(clock) = batch.clock {
            let expected = run_on(self.clock.best, arrived);
            if clock > expected + JUMP && self.pace == Pace::Clocked {
                circuit.skip(expected + reach, clock);
            }
            self.clock.seen = (clock, arrived);
            if clock > expected {
                self.clock.best = self.clock.seen;
            }
        }
        for (output, rows) in &batch.outputs {
            let leaves = self.leaves.get(*output).into_iter().flatten();
            leaves
                .filter(|leaf| leaf.width() == rows.rows.width())
                .for_each(|leaf| circuit.push_rows(leaf, rows, self.joined));
        }
        if !self.leads {
            batch.late.clear();
        }
        // Each replays from its own cursor, so it can lose rows that the lead does not.
        if batch.dropped > 0 {
            let leaves: Vec<_> = self.leaves.iter().flatten().collect();
            circuit.lose(batch.dropped, batch.cursor.progress, (!self.leads).then_some(&leaves));
        }
        batch.span.into_iter().for_each(|span| circuit.see_span(self.stream(), span));
        batch.gaps.iter().for_each(|gap| circuit.see_gap(self.stream(), *gap));
        circuit.see_late(self.stream(), &batch.late);
        self.has_ended |= batch.has_ended;
        self.progress = self.progress.max(batch.cursor.progress);
        self.unread.push_back(self.progress);
        self.asked = self.asked.filter(|asked| *asked >= self.progress);
    }

    /// If the feed's credit runs low, the time that the circuit has to pass for it to get more.
    pub fn backlog(&self) -> Option<Time> {
        let is_low = self.unread.len() as u32 * 2 >= self.credit_window();
        self.unread.back().filter(|_| is_low).copied()
    }

    /// Gives credit for the batches that the circuit has got through, and asks a live source for
    /// progress past `wanted`.
    pub fn prompt(&mut self, frontier: Time, wanted: Option<Time>) {
        let progress = self.progress();
        if progress == Time::END {
            return;
        }
        while self.unread.pop_front_if(|first| *first <= frontier).is_some() {
            self.owed += 1;
        }
        if self.owed * 2 >= self.credit_window() {
            self.branch.credit(std::mem::take(&mut self.owed));
        }
        if self.pace == Pace::Recorded {
            return;
        }
        let closing = self.pane_steps.iter().map(|step| step.ceil(progress.max(self.since)));
        let wanted = wanted.map(|wanted| wanted.max(progress)).into_iter().chain(closing).min();
        if let Some(time) = wanted.filter(|time| self.asked.is_none_or(|asked| *time < asked)) {
            self.branch.wake_at(time);
            self.asked = wanted;
        }
    }

    /// Whether this reply ends an outage.
    pub fn is_back(&self, delivery: &Delivery) -> bool {
        self.unreachable.is_some() && matches!(delivery.reply, Reply::Batch(_) | Reply::Reachable)
    }

    /// Ends an outage. The source has forgotten when to wake, so that is asked again.
    pub fn reached(&mut self) {
        (self.unreachable, self.missing, self.asked, self.problem) = (None, false, None, None);
    }

    /// Since when its source has been back, while its replies are held.
    pub fn returned(&self) -> Option<Instant> {
        let is_away = |delivery: &&Delivery| matches!(delivery.reply, Reply::Unreachable(_));
        let since_last_outage = self.held.iter().rev().take_while(|delivery| !is_away(delivery));
        since_last_outage.last().map(|delivery| delivery.arrived)
    }

    /// Whether it fills a window that passes the test.
    pub fn fills(&self, test: impl Fn(&Plan) -> bool) -> bool {
        self.leaves.iter().flatten().any(test)
    }

    /// Stops filling the windows that fail the test. Returns whether the feed is still of use.
    pub fn retain(&mut self, is_kept: impl Fn(&Plan) -> bool) -> bool {
        let in_use = self.leaves.iter_mut().enumerate().filter(|(_, leaves)| !leaves.is_empty());
        for (output, leaves) in in_use {
            leaves.retain(&is_kept);
            if leaves.is_empty() {
                self.branch.give_up(output);
            }
        }
        self.pane_steps = pane_steps(&self.leaves);
        self.leads || self.fills(|_| true)
    }
}

fn pane_steps(leaves: &[Vec<Plan>]) -> Vec<Step> {
    let mut steps = Vec::new();
    for leaf in leaves.iter().flatten() {
        if let Op::Window { window: Window::Stepped { step, .. }, output, .. } = leaf.op()
            && output.panes.is_some()
            && !steps.contains(step)
        {
            steps.push(*step);
        }
    }
    steps
}
