//! A run's streams taken together: how far they have come, and which it goes on without.

use super::{EventSink, Feed, Run};
use crate::options::Event;
use crate::subscription::{Subscriptions, WorkFailure};
use eywa_model::{Diagnostic, Iri, Pace, Time};
use std::time::Instant;

impl Run {
    /// The first of a stream's feeds, which reports its outages and counts its late rows.
    pub fn lead(&self, stream: &Iri) -> Option<&Feed> {
        self.feeds.iter().find(|feed| feed.leads && feed.stream() == stream)
    }

    /// Reads on in the members that have come back and pass the test.
    pub fn admit(&mut self, is_member: impl Fn(&Iri) -> bool, emit: &mut EventSink<'_>) {
        let mut notices = Vec::new();
        for feed in &mut self.feeds {
            if feed.returned.is_some() && is_member(feed.stream()) {
                notices.extend(Some(feed.admit()).filter(|_| feed.leads));
            }
        }
        self.tell(notices, emit);
    }

    pub(super) fn tell(&self, notices: Vec<String>, emit: &mut EventSink<'_>) {
        for notice in notices {
            self.queries.iter().for_each(|id| emit(*id, Event::Notice(notice.clone())));
        }
    }

    /// The least progress of its streams, and the clock that it must not get ahead of. A played
    /// file promises progress into the future, and a missing stream is taken to follow its clock.
    pub(super) fn progress(&self, works: &Subscriptions, now: Instant) -> (Time, Option<Time>) {
        let (mut progress, mut clock) = (Time::END, None);
        let stands_still = self.stands_still();
        for feed in self.feeds.iter().filter(|feed| feed.progress < Time::END) {
            let Some(work) = works.get(feed.intake.subscription) else { continue };
            let is_missing = feed.missing && !feed.has_news(work);
            if !is_missing || stands_still {
                progress = progress.min(feed.progress);
            }
            if is_missing || (feed.pace == Pace::Played && !feed.has_ended) {
                clock = clock.max(feed.clock(work, now));
            }
        }
        (progress, clock)
    }

    /// With no stream to go on with, and no clock, there is only waiting.
    fn stands_still(&self) -> bool {
        let mut open = self.feeds.iter().filter(|feed| feed.progress < Time::END);
        open.all(|feed| feed.missing && feed.pace == Pace::Data)
    }

    /// The streams and the worker without which it cannot go on.
    pub fn awaited(&self) -> impl Iterator<Item = &Iri> {
        let is_awaited =
            |feed: &&Feed| feed.unreachable.is_some() && (!feed.missing || self.stands_still());
        let streams = self.feeds.iter().filter(|feed| feed.leads).filter(is_awaited);
        streams.map(Feed::stream).chain(self.awaited_worker())
    }

    /// The streams that it goes on without.
    pub fn missing(&self) -> impl Iterator<Item = &Iri> {
        self.feeds.iter().filter(|feed| feed.missing).map(Feed::stream).chain(&self.class.absent)
    }

    /// The members that it does not read, and so would not hear come back with other labels.
    pub fn lost_members(&self) -> impl Iterator<Item = &Iri> {
        let failed = self.feeds.iter().filter(|feed| feed.is_member && feed.failure.is_some());
        failed.map(Feed::stream).chain(&self.class.absent)
    }

    /// The streams that cannot be reached.
    pub fn away(&self) -> impl Iterator<Item = &Iri> {
        self.feeds.iter().filter(|feed| feed.leads && feed.unreachable.is_some()).map(Feed::stream)
    }

    /// Those streams, and the worker that cannot be reached.
    pub fn out_of_reach(&self) -> impl Iterator<Item = &Iri> {
        self.away().chain(self.awaited_worker())
    }

    /// Goes on without the streams that have been away too long. Returns when the next one has.
    pub(super) fn give_up_on_missing(
        &mut self,
        now: Instant,
        emit: &mut EventSink<'_>,
    ) -> Option<Instant> {
        let (mut next, mut notices) = (None::<Instant>, Vec::new());
        for feed in self.feeds.iter_mut().filter(|feed| !feed.missing) {
            let waiting = feed.unreachable.zip(feed.patience);
            match waiting.and_then(|(since, wait)| since.checked_add(wait.to_std())) {
                Some(end) if end <= now => {
                    feed.missing = true;
                    notices.extend(
                        feed.leads.then(|| format!("going on without <{}>", feed.stream())),
                    );
                }
                end => next = next.into_iter().chain(end).min(),
            }
        }
        self.tell(notices, emit);
        let mut missing: Vec<_> = self.missing().cloned().collect();
        missing.sort_unstable();
        missing.dedup();
        self.circuit.set_missing(missing);
        next
    }

    /// Goes on without a feed that has failed, if that is one member among others.
    pub(super) fn do_without(
        &mut self,
        index: usize,
        emit: &mut EventSink<'_>,
    ) -> Result<(), WorkFailure> {
        let feed = &self.feeds[index];
        let Some(failure) = feed.failure.clone() else { return Ok(()) };
        let is_other = |other: &Feed| {
            other.is_member && other.failure.is_none() && other.stream() != feed.stream()
        };
        // Only one query's part of the work may have been refused. Running each alone shows whose.
        let is_shared = failure.is_refusal && self.queries.len() > 1;
        if !feed.is_member || is_shared || !self.feeds.iter().any(is_other) {
            return Err(failure);
        }
        let (why, source) = (failure.why, &feed.intake.description.source_name);
        let message =
            format!("going on without <{}> from source {source}: {}", feed.stream(), why.message);
        let warning = Diagnostic { message, ..why };
        self.queries.iter().for_each(|id| emit(*id, Event::Warning(warning.clone())));
        (self.feeds[index].missing, self.has_work) = (true, true);
        Ok(())
    }

    /// The present, as its streams have it. A change to static data counts from then on.
    pub fn present(&self, works: &Subscriptions, now: Instant) -> Time {
        let clock = |feed: &Feed| feed.clock(works.get(feed.intake.subscription)?, now);
        self.feeds.iter().filter_map(clock).fold(self.frontier.max(Time::START.next()), Time::max)
    }
}
