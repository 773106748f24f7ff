//! A circuit with the work functions that feed it.

use crate::feed::{ClockRewind, Feed, FeedFailure, RunInput};
use crate::options::{Event, Status};
use crate::requests::{Delivery, RequestKey, Requester};
use eywa_engine::{Circuit, Outcome, QueryId};
use eywa_model::{Diagnostic, Duration, Iri, Op, Pace, Plan, Reply, SourceId, Time, Window};
use foldhash::{HashMap, HashSet};
use std::time::Instant;

pub(crate) type EventSink<'a> = dyn FnMut(QueryId, Event<'_>) + 'a;

/// What queries must have in common to be in one run.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct SharingClass {
    /// Each stream with its source, how long to wait for that, and whether labels selected it.
    pub streams: Vec<(Iri, SourceId, Option<Duration>, bool)>,
    /// Members of an earlier run that nobody offers.
    pub absent: Vec<Iri>,
    pub count_windows: Vec<(Iri, Window)>,
    pub heartbeat: Option<Duration>,
}

pub(crate) struct Run {
    pub class: SharingClass,
    pub circuit: Circuit,
    /// How far before an instant the rows in its time windows can lie.
    pub reach: Duration,
    /// How many queries it had when it was last tidied.
    pub size: usize,
    /// A reply has come in, or the last evaluation stopped before it was through.
    pub has_work: bool,
    /// When it has something to do even if nothing comes in.
    pub alarm: Option<Instant>,
    feeds: Vec<Feed>,
    rewind: Option<ClockRewind>,
    feed_by_key: HashMap<RequestKey, usize>,
    rows: u64,
    late: u64,
}

pub(crate) enum RunEnd {
    Finished,
    /// A source has stopped one of its work functions.
    Failed(FeedFailure),
    Rewound(ClockRewind),
}

impl Run {
    pub fn start(
        class: SharingClass,
        circuit: Circuit,
        inputs: &[RunInput],
        reach: Duration,
        requester: &mut Requester<'_>,
    ) -> Self {
        let mut by_stream = HashMap::<Iri, Vec<Plan>>::default();
        for leaf in circuit.leaves() {
            if let Op::Window { stream, .. } = leaf.op() {
                by_stream.entry(stream.clone()).or_default().push(leaf.clone());
            }
        }
        let mut feeds = Vec::new();
        for input in inputs {
            let leaves = by_stream.remove(&input.offer.description.iri).unwrap_or_default();
            feeds.extend(Feed::open_all(input, &leaves, requester));
        }
        let feed_by_key = feeds.iter().map(Feed::key).zip(0..).collect();
        let size = circuit.queries().count();
        Self {
            class,
            circuit,
            reach,
            size,
            has_work: true,
            alarm: None,
            feeds,
            rewind: None,
            feed_by_key,
            rows: 0,
            late: 0,
        }
    }

    pub fn takes(&self, key: RequestKey) -> bool {
        self.feed_by_key.contains_key(&key)
    }

    /// Returns whether the reply is held until [`admit`](Self::admit).
    pub fn deliver(&mut self, delivery: Delivery, emit: &mut EventSink<'_>) -> bool {
        let Some(&index) = self.feed_by_key.get(&delivery.key) else { return false };
        let feed = &mut self.feeds[index];
        let is_held = !feed.held.is_empty() || (feed.is_member && feed.is_back(&delivery));
        if is_held {
            feed.held.push(delivery);
        } else {
            self.read(index, delivery, emit);
        }
        is_held
    }

    /// Reads the held replies of the streams that pass the test.
    pub fn admit(&mut self, is_member: impl Fn(&Iri) -> bool, emit: &mut EventSink<'_>) {
        for index in 0..self.feeds.len() {
            let feed = &mut self.feeds[index];
            if !feed.held.is_empty() && is_member(feed.stream()) {
                let deliveries = std::mem::take(&mut feed.held);
                deliveries.into_iter().for_each(|delivery| self.read(index, delivery, emit));
            }
        }
    }

    fn read(&mut self, feed: usize, delivery: Delivery, emit: &mut EventSink<'_>) {
        let feed = &mut self.feeds[feed];
        self.has_work = true;
        let is_back = feed.is_back(&delivery);
        let mut notice = is_back.then(|| format!("<{}> can be reached again", feed.stream()));
        if is_back {
            feed.reached();
        }
        match delivery.reply {
            Reply::Batch(mut batch) => {
                self.rewind = self.rewind.take().or_else(|| feed.rewind_for(&batch));
                feed.take(&mut batch, delivery.arrived, self.reach, &mut self.circuit);
                self.rows += batch.outputs.iter().map(|(_, rows)| rows.len() as u64).sum::<u64>();
                self.late =
                    batch.late.iter().fold(self.late, |sum, (_, count)| sum.saturating_add(*count));
            }
            Reply::Unreachable(why) if feed.progress() < Time::END => {
                let (stream, source) = (feed.stream(), &feed.description.source_name);
                let news = format!("waiting for <{stream}> from source {source}: {}", why.message);
                notice = feed.unreachable.is_none().then_some(news);
                feed.unreachable.get_or_insert(delivery.arrived);
                feed.problem = Some(why);
            }
            Reply::Problem(problem) => {
                let news = |why: &Diagnostic| format!("<{}>: {}", feed.stream(), why.message);
                notice = problem.as_ref().filter(|_| feed.problem.is_none()).map(news);
                feed.problem = problem;
            }
            Reply::Refused(why) => feed.failure = Some(FeedFailure { why, is_refusal: true }),
            Reply::Failed(why) => feed.failure = Some(FeedFailure { why, is_refusal: false }),
            _ => {}
        }
        if let Some(notice) = notice.filter(|_| feed.leads) {
            self.tell(&notice, emit);
        }
    }

    fn tell(&self, notice: &str, emit: &mut EventSink<'_>) {
        self.circuit.queries().for_each(|id| emit(id, Event::Notice(notice.to_owned())));
    }

    /// Evaluates what the streams' progress allows, and asks the sources for more.
    pub fn advance(&mut self, now: Instant, emit: &mut EventSink<'_>) -> Option<RunEnd> {
        if let Some(rewind) = self.rewind.take() {
            return Some(RunEnd::Rewound(rewind));
        }
        let impatience = self.give_up_on_missing(now, emit);
        let (progress, clock) = self.progress(now);
        let limit = clock.map_or(progress, |clock| progress.min(clock.next()));
        self.has_work = !self.circuit.advance(limit, &mut |id, outcome| match outcome {
            Outcome::Report(report) => emit(id, Event::Report(report)),
            Outcome::Stopped(..) => emit(id, Event::Failed(Diagnostic::new("the query needs more than its memory limit").help("narrow its windows, tie its patterns together by a variable, or raise --memory-limit"))),
        });
        let frontier = self.circuit.frontier();
        // The first beat is for any progress at all.
        let next_beat = |beat| if frontier > Time::START { frontier + beat } else { frontier };
        let beat = self.class.heartbeat.map(next_beat);
        let backlog =
            self.feeds.iter().filter_map(Feed::backlog).filter(|time| *time > frontier).min();
        let wanted = [self.circuit.next_instant(), beat, backlog].into_iter().flatten().min();
        for feed in &mut self.feeds {
            feed.prompt(frontier, wanted.filter(|wanted| *wanted >= feed.progress()));
        }
        let due = wanted.filter(|wanted| *wanted <= progress && progress > frontier).zip(clock);
        let due = due.and_then(|(wanted, clock)| now.checked_add((wanted - clock).to_std()));
        self.alarm = due.into_iter().chain(impatience).min();
        if self.has_work {
            return None;
        }
        match self.feeds.iter().position(|feed| feed.failure.is_some() && !feed.missing) {
            Some(failed) => self.do_without(failed, emit).err().map(RunEnd::Failed),
            None => (limit == Time::END).then_some(RunEnd::Finished),
        }
    }

    /// Goes on without a feed that has failed, if that is one member among others.
    fn do_without(&mut self, index: usize, emit: &mut EventSink<'_>) -> Result<(), FeedFailure> {
        let feed = &self.feeds[index];
        let Some(failure) = feed.failure.clone() else { return Ok(()) };
        let is_other = |other: &Feed| {
            other.is_member && other.failure.is_none() && other.stream() != feed.stream()
        };
        // Only one query's part of the work may have been refused. Running each alone shows whose.
        let is_shared = failure.is_refusal && self.circuit.queries().count() > 1;
        if !feed.is_member || is_shared || !self.feeds.iter().any(is_other) {
            return Err(failure);
        }
        let why = failure.why;
        let message = format!(
            "going on without <{}> from source {}: {}",
            feed.stream(),
            feed.description.source_name,
            why.message
        );
        let warning = Diagnostic { message, ..why };
        self.circuit.queries().for_each(|id| emit(id, Event::Warning(warning.clone())));
        (self.feeds[index].missing, self.has_work) = (true, true);
        Ok(())
    }

    /// The first of a stream's feeds, which reports its outages and counts its late rows.
    pub fn lead(&self, stream: &Iri) -> Option<&Feed> {
        self.feeds.iter().find(|feed| feed.leads && feed.stream() == stream)
    }

    /// The least progress of its streams, and the clock that it must not get ahead of. A played
    /// file promises progress into the future, and a missing stream is taken to follow its clock.
    fn progress(&self, now: Instant) -> (Time, Option<Time>) {
        let (mut progress, mut clock) = (Time::END, None);
        let stands_still = self.stands_still();
        for feed in self.feeds.iter().filter(|feed| feed.progress() < Time::END) {
            if !feed.missing || stands_still {
                progress = progress.min(feed.progress());
            }
            if feed.missing || (feed.pace == Pace::Played && !feed.has_ended) {
                clock = clock.max(feed.clock(now));
            }
        }
        (progress, clock)
    }

    /// With no stream to go on with, and no clock, there is only waiting.
    fn stands_still(&self) -> bool {
        let mut open = self.feeds.iter().filter(|feed| feed.progress() < Time::END);
        open.all(|feed| feed.missing && feed.pace == Pace::Data)
    }

    /// The streams without which it cannot go on.
    pub fn awaited(&self) -> impl Iterator<Item = &Iri> {
        let is_awaited =
            |feed: &&Feed| feed.unreachable.is_some() && (!feed.missing || self.stands_still());
        self.feeds.iter().filter(|feed| feed.leads).filter(is_awaited).map(Feed::stream)
    }

    /// Goes on without the streams that have been away too long. Returns when the next one has.
    fn give_up_on_missing(&mut self, now: Instant, emit: &mut EventSink<'_>) -> Option<Instant> {
        let (mut next, mut notices) = (None::<Instant>, Vec::new());
        for feed in self.feeds.iter_mut().filter(|feed| !feed.missing) {
            match feed
                .unreachable
                .zip(feed.patience)
                .and_then(|(since, wait)| since.checked_add(wait.to_std()))
            {
                Some(end) if end <= now => {
                    feed.missing = true;
                    notices.extend(
                        feed.leads.then(|| format!("going on without <{}>", feed.stream())),
                    );
                }
                end => next = next.into_iter().chain(end).min(),
            }
        }
        notices.iter().for_each(|notice| self.tell(notice, emit));
        let mut missing: Vec<_> = self.missing().cloned().collect();
        missing.sort_unstable();
        missing.dedup();
        self.circuit.set_missing(missing);
        next
    }

    /// The streams that it goes on without.
    pub fn missing(&self) -> impl Iterator<Item = &Iri> {
        self.feeds.iter().filter(|feed| feed.missing).map(Feed::stream).chain(&self.class.absent)
    }

    /// The streams that cannot be reached.
    pub fn away(&self) -> impl Iterator<Item = &Iri> {
        self.feeds.iter().filter(|feed| feed.leads && feed.unreachable.is_some()).map(Feed::stream)
    }

    /// The present, as its streams have it. A change to static data counts from then on.
    pub fn present(&self, now: Instant) -> Time {
        let frontier = self.circuit.frontier().max(Time::START.next());
        self.feeds.iter().filter_map(|feed| feed.clock(now)).fold(frontier, Time::max)
    }

    /// Frees the work that its circuit no longer reads.
    pub fn tidy(&mut self) {
        let read: HashSet<&Plan> = self.circuit.leaves().collect();
        // A leading feed that fills no window any more hands that role to one that does.
        let is_read = |leaf: &Plan| read.contains(leaf);
        for lead in 0..self.feeds.len() {
            let own = &self.feeds[lead];
            let is_heir = |feed: &Feed| feed.stream() == own.stream() && feed.fills(is_read);
            if own.leads
                && !own.fills(is_read)
                && let Some(heir) = self.feeds.iter().position(is_heir)
            {
                (self.feeds[lead].leads, self.feeds[heir].leads) = (false, true);
            }
        }
        self.feeds.retain_mut(|feed| feed.retain(is_read));
        self.feed_by_key = self.feeds.iter().map(Feed::key).zip(0..).collect();
        (self.size, self.has_work) = (self.circuit.queries().count(), true);
    }

    pub fn status(&self, query: QueryId) -> Status {
        Status {
            rows: self.rows,
            late: self.late,
            memory: self.circuit.memory(query),
            time: Some(self.circuit.frontier()).filter(|time| *time > Time::START),
            waiting_for: self.away().chain(&self.class.absent).cloned().collect(),
            problems: (self.feeds.iter().filter(|feed| feed.leads))
                .filter_map(|feed| Some((feed.stream().clone(), feed.problem.clone()?)))
                .collect(),
        }
    }
}
