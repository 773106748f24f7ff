//! A run's place in one subscription, and what the run has heard of that stream.

mod faults;
mod withheld;

use super::StreamPast;
use super::intake::{Intake, ReplayStart};
use crate::corrections::{Missed, steps_of};
use crate::launch::RunInput;
use crate::requests::Waker;
use crate::subscription::{Demand, Outage, SharedWork, SourceClock, WorkFailure};
use eywa_engine::{Circuit, JournalPlace};
use eywa_journal::{Keepers, NumberedBatch};
use eywa_model::{Batch, Cadence, Cursor, Diagnostic, Duration, Iri, Op, Pace, Plan, Time};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

/// In a replay, small batches are read beyond the credit window until they add up to this.
const REPLAY_BYTES: usize = 64 << 10;
/// Each run copies the batches that it reads, and thousands of runs can read one live stream. So a
/// run takes no more of its batches while those that it has not got through add up to this.
const LIVE_BYTES: usize = 128 << 10;
/// With workers, sources read on while those work out a window that has closed.
const WORKERS_WINDOW: u64 = 96;

/// How a wrong clock that has come back concerns a run.
pub(crate) enum ClockRewind {
    /// This stream's time has started anew at this time.
    Stream(Iri, Time),
    /// Its queries were registered under the wrong clock, and the time is now this.
    Registration(Time),
}

/// Why a run cannot read on, and has to be handed over.
pub(crate) enum Halt {
    /// It needs a subscription of its own.
    Apart,
    /// Its windows hold rows, from this time on, whose element has been replaced.
    Replaced(Time),
    Rewound(ClockRewind),
    /// A worker has gone, and with it a part of the run's state.
    LostWorker,
    /// The worker that withheld this batch no longer has it, or is gone for good.
    LostRows(JournalPlace),
}

pub(crate) struct Feed {
    pub intake: Intake,
    pub pace: Pace,
    /// Of a stream's feeds in one run, only this one counts late rows.
    pub leads: bool,
    /// Since when its source cannot be reached.
    pub unreachable: Option<Instant>,
    /// The run goes on without it.
    pub missing: bool,
    pub patience: Option<Duration>,
    pub is_member: bool,
    /// Since when a member's source has been back. It may have other labels now, so its new batches
    /// wait until it is known whether the stream is still offered for them.
    pub returned: Option<Instant>,
    pub failure: Option<WorkFailure>,
    /// Why it cannot be reached, or what is wrong with its rows.
    pub problem: Option<Diagnostic>,
    /// See [`Batch::has_ended`].
    pub has_ended: bool,
    pub progress: Time,
    /// The first batch that it has not read.
    pub next: u64,
    pub past: StreamPast,
    /// The clock as its subscription has seen it, with the last jump that the circuit knows of.
    pub source_clock: SourceClock,
    /// What it has read: rows, late rows, and bytes.
    pub rows: u64,
    pub late: u64,
    pub bytes: u64,
    start: ReplayStart,
    /// The batches before this were there when the run began.
    replayed: u64,
    /// It has joined a running subscription, and must not see a row from before `intake.since`.
    is_exact: bool,
    /// Its subscription is new, and its first batch is still to come.
    is_new: bool,
    registered: Time,
    reported: Time,
    rewound: Option<Time>,
    /// What it has taken note of, in its subscription's link.
    replies: u64,
    outage: Option<Outage>,
    /// Its subscription's cursor when it last had read all.
    cursor: Cursor,
    /// The first batch that waits until the member is admitted again.
    hold: Option<u64>,
    loaded: Option<Arc<[NumberedBatch]>>,
    /// The progress and the size of each batch that the circuit has not got through.
    unread: VecDeque<(Time, usize)>,
    /// The steps at which the source has panes to close.
    pane_steps: Vec<Cadence>,
    wake: Option<Time>,
    window: u64,
    fetching: withheld::Fetching,
    /// See [`SharedWork::readers`].
    _reader: Arc<()>,
}

/// What a feed's batches go to.
pub(crate) struct Consumer<'a> {
    pub circuit: &'a mut Circuit,
    pub missed: Option<&'a mut Missed>,
    /// How far before an instant the rows in the time windows can lie.
    pub span: Duration,
    pub keepers: Option<&'a Arc<dyn Keepers>>,
    pub waker: &'a Waker,
}

impl Feed {
    pub fn new(
        intake: Intake,
        input: &RunInput,
        start: ReplayStart,
        work: &SharedWork,
        has_workers: bool,
    ) -> Self {
        let is_away = input.missing || input.is_away;
        let by_time = work.batches.seek(start.from.max(intake.from), intake.since);
        let first = start.cut.map_or(by_time, |cut| {
            // A snapshot lacks the counts of the late rows that the next step is to be marked with.
            let steps = intake.inlets.iter().filter_map(|inlet| steps_of(&inlet.leaf));
            let step = steps.map(Cadence::longest).max().filter(|_| input.can_be_late());
            let marks = step.map(|step| work.batches.seek(start.from - step, intake.since));
            marks.into_iter().chain(intake.has_unsaved().then_some(by_time)).fold(cut, u64::min)
        });
        let past = input.past.resumed(intake.subscription, input.reported);
        let overdue =
            past.overdue.iter().map(|own| own.batches.start.max(work.batches.first().batches));
        let mut source_clock = work.link.clock;
        source_clock.jump = input.jump;
        Self {
            pace: intake.description.pace().unwrap_or(Pace::Recorded),
            leads: false,
            unreachable: is_away.then(eywa_clock::instant),
            missing: input.missing,
            patience: input.patience,
            is_member: input.is_member,
            returned: None,
            failure: None,
            problem: None,
            has_ended: false,
            progress: Time::START,
            next: overdue.fold(first, u64::min),
            past,
            is_new: work.is_new(),
            rows: 0,
            late: 0,
            bytes: 0,
            start,
            replayed: work.batches.end(),
            is_exact: input.begins_exactly && intake.from < intake.since,
            registered: input.opening.since,
            reported: input.reported,
            rewound: input.rewound,
            replies: u64::MAX,
            outage: work.link.outage.filter(|_| !work.link.is_down()),
            cursor: Cursor::default(),
            source_clock,
            hold: (is_away && input.is_member).then(|| work.batches.end()),
            loaded: None,
            unread: VecDeque::new(),
            pane_steps: pane_steps(&intake),
            wake: None,
            window: work.credit_window().max(if has_workers { WORKERS_WINDOW } else { 0 }),
            fetching: Default::default(),
            _reader: work.readers.clone(),
            intake,
        }
    }

    pub fn stream(&self) -> &Iri {
        &self.intake.description.iri
    }

    /// Its source's clock, for a stream that follows it.
    pub fn clock(&self, work: &SharedWork, now: Instant) -> Option<Time> {
        matches!(self.pace, Pace::Played | Pace::Clocked).then(|| work.link.clock.at(now))
    }

    /// Whether there is something to take note of, or to read.
    pub fn has_news(&self, work: &SharedWork) -> bool {
        self.replies != work.link.replies || (self.next < self.end(work) && self.has_room())
    }

    fn end(&self, work: &SharedWork) -> u64 {
        self.hold.unwrap_or(work.batches.end())
    }

    fn unread_bytes(&self) -> usize {
        self.unread.iter().map(|(_, bytes)| bytes).sum()
    }

    fn is_full(&self) -> bool {
        self.pace != Pace::Recorded && self.unread_bytes() >= LIVE_BYTES
    }

    fn has_room(&self) -> bool {
        let has_room = ((self.unread.len() as u64) < self.window && !self.is_full())
            || (self.next < self.replayed && self.unread_bytes() < REPLAY_BYTES);
        has_room && self.awaited_keeper().is_none()
    }

    /// Hands the windows as many batches as they have room for.
    pub fn read(&mut self, work: &mut SharedWork, to: &mut Consumer<'_>) -> Result<(), Halt> {
        if self.failure.is_some() {
            return Ok(());
        }
        if let Some(rewind) = self.rewind_for(work).filter(|_| self.returned.is_none()) {
            work.is_spoiled = true;
            return Err(Halt::Rewound(rewind));
        }
        let known = std::mem::replace(&mut self.source_clock, work.link.clock).jump;
        match work.link.clock.jump {
            Some((from, until)) if known != Some((from, until)) && until > self.reported => {
                to.circuit.skip(from + to.span, until);
            }
            _ => self.source_clock.jump = known,
        }
        self.see_log(work, to.circuit);
        while self.next < self.end(work) && self.has_room() {
            let batch = work.batches.get(self.next, &mut self.loaded).ok_or(Halt::Apart)?;
            let Some(batch) = self.resolve(batch, to)? else { break };
            if self.intake.is_own(&batch) {
                self.take(&batch, work, to)?;
            }
            self.progress = self.progress.max(batch.cursor.progress);
            // No credit limits what a replay has the workers read from their disks.
            let withheld = batch.withheld.as_ref().filter(|_| self.next < self.replayed);
            let bytes = withheld.map_or(batch.memory(), |own| own.bytes as usize);
            self.unread.push_back((self.progress, bytes + size_of::<Batch>()));
            self.next += 1;
        }
        if self.next == work.batches.end() && self.returned.is_none() {
            (self.loaded, self.cursor) = (None, work.head.cursor);
            self.see_span(&work.head, to.circuit);
            self.progress = self.progress.max(work.head.cursor.progress);
            self.has_ended |= work.head.has_ended;
            self.failure.clone_from(&work.link.failure);
            // The cause may lie in the outputs of another run.
            if self.failure.is_some() && work.outputs() > self.outputs().count() {
                return Err(Halt::Apart);
            }
        }
        Ok(())
    }

    fn take(
        &mut self,
        batch: &Batch,
        work: &SharedWork,
        to: &mut Consumer<'_>,
    ) -> Result<(), Halt> {
        let (open, is_replay) = (to.circuit.open(), self.next < self.replayed);
        let replaced = if self.intake.keeps_void_rows { &[][..] } else { &batch.replaced };
        let is_held = |time: &&Time| **time + to.span >= open || self.intake.has_saved();
        if let Some(time) = replaced.iter().filter(is_held).min().filter(|_| !is_replay) {
            if work.batches.has_journal() {
                return Err(Halt::Replaced(*time));
            }
            to.circuit.lose(1, batch.cursor.progress, None);
        }
        let straddles =
            self.is_exact && batch.first_arrival.is_some_and(|at| at < self.intake.since);
        // No earlier run has had the rows of an overdue batch, however old they are.
        let overdue = self.past.entered(self.next);
        let start =
            ReplayStart { from: overdue.map_or(self.start.from, |_| Time::START), ..self.start };
        let entered = overdue.map_or(open, |entered| entered.max(open));
        for (leaf, mut rows) in self.intake.rows((self.next, batch), start, work.batches.replaced())
        {
            if straddles {
                return Err(Halt::Apart);
            }
            if let Some(missed) = &mut to.missed {
                missed.see_rows(leaf, &rows, entered, self.intake.joined);
            }
            if !replaced.is_empty() {
                // The rows that they replace are left out of the replay, so these take their place.
                let rows = rows.to_mut();
                rows.late.retain(|(row, _)| !replaced.contains(&rows.times[*row]));
            }
            if self.progress < entered && (0..rows.len()).any(|row| rows.due(row) < entered) {
                to.circuit.see_overdue(self.stream(), entered);
            }
            to.circuit.push_rows(leaf, &rows, entered.max(self.intake.joined));
            (self.rows, self.bytes) =
                (self.rows + rows.len() as u64, self.bytes + rows.memory() as u64);
        }
        match &batch.withheld {
            Some(_) if straddles => return Err(Halt::Apart),
            Some(withheld) => self.release(withheld, entered, to),
            None => {}
        }
        if let Some(missed) = &mut to.missed {
            for inlet in self.intake.inlets.iter().take_while(|_| !replaced.is_empty()) {
                missed.see_replaced(&inlet.leaf, replaced, batch.cursor.progress);
            }
        }
        if self.progress < entered && self.progress > Time::START {
            self.past.see_overdue(self.intake.subscription, self.next, entered);
        }
        self.bytes += size_of::<Batch>() as u64;
        self.see_marks(batch, is_replay, to);
        Ok(())
    }

    /// If it has little room for more batches, the time that the circuit has to pass to make some.
    pub fn backlog(&self) -> Option<Time> {
        let is_low = self.unread.len() as u64 * 2 >= self.window || self.is_full();
        self.unread.back().filter(|_| is_low).map(|(progress, _)| *progress)
    }

    /// Notes how far the circuit has come, and that it waits for progress past `wanted`.
    pub fn prompt(&mut self, frontier: Time, wanted: Option<Time>) {
        while self.unread.pop_front_if(|(progress, _)| *progress <= frontier).is_some() {}
        let from = self.progress.max(self.registered);
        let closing = self.pane_steps.iter().map(|step| step.ceil(from));
        let wanted = wanted.filter(|wanted| *wanted >= self.progress).into_iter().chain(closing);
        self.wake =
            wanted.min().filter(|_| self.pace != Pace::Recorded && self.progress < Time::END);
    }

    pub fn demand(&self) -> Demand {
        let room = self.window.saturating_sub(self.unread.len() as u64);
        Demand { next: self.next, end: self.next + room, wake: self.wake }
    }

    /// The numbers of the outputs that it reads, in order.
    pub fn outputs(&self) -> impl Iterator<Item = usize> {
        self.intake.inlets.chunk_by(|a, b| a.output == b.output).map(|inlets| inlets[0].output)
    }

    /// Whether it fills a window that passes the test.
    pub fn fills(&self, test: impl Fn(&Plan) -> bool) -> bool {
        self.intake.inlets.iter().any(|inlet| test(&inlet.leaf))
    }

    /// Stops filling the windows that fail the test. Returns whether the feed is still of use.
    pub fn retain(&mut self, is_kept: impl Fn(&Plan) -> bool) -> bool {
        self.intake.inlets.retain(|inlet| is_kept(&inlet.leaf));
        self.pane_steps = pane_steps(&self.intake);
        self.leads || !self.intake.inlets.is_empty()
    }
}

fn pane_steps(intake: &Intake) -> Vec<Cadence> {
    let mut steps = Vec::new();
    for inlet in &intake.inlets {
        if let Op::Window { window, output, .. } = inlet.leaf.op()
            && let Some(step) = window.cadence()
            && output.panes.is_some()
            && !steps.contains(&step)
        {
            steps.push(step);
        }
    }
    steps
}
