//! What one run of a query leaves to the next, in this process or by way of a checkpoint.

use super::RegisteredQuery;
use crate::answers::StaticAnswers;
use crate::checkpoint::Bookmark;
use crate::corrections::GraphChange;
use crate::options::Options;
use crate::run::{ClockRewind, Feed, Run, SharedCheckpoints, StreamPast, fingerprint};
use crate::subscription::{SourceClock, SubscriptionId};
use eywa_engine::Parting;
use eywa_model::{Changes, Cursor, Description, Duration, Iri, Plan, Time};
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::time::Instant;

#[derive(Default)]
pub(crate) struct Handover {
    /// When it counts as registered, once it has started.
    pub registered: Option<Instant>,
    /// For each stream: its source's clock at registration, and when the stream joined the query.
    pub streams: HashMap<Iri, (Time, Time)>,
    /// For each stream, what its last run knew of the source's clock.
    pub clocks: HashMap<Iri, SourceClock>,
    /// See [`Feed::as_predecessor`](crate::run::Feed::as_predecessor).
    pub predecessors: HashMap<Iri, Cursor>,
    /// When streams joined it in an earlier process.
    pub joined: HashMap<Iri, Time>,
    /// When it was registered, by the clocks of the streams that it then had.
    pub since: Option<Time>,
    pub pasts: BTreeMap<Iri, StreamPast>,
    /// The descriptions that an earlier process had of the streams that it may go on without.
    pub stand_ins: Vec<Description>,
    pub away: Vec<Iri>,
    pub missing: Vec<Iri>,
    /// The streams that were missing when it left its run, even if they have come back since.
    pub was_missing: Vec<Iri>,
    /// The instants before this have been reported, and so many `turns` of it.
    pub reported: Option<Time>,
    pub turns: u32,
    /// See [`Parting::results`].
    pub results: Option<Changes>,
    pub earliest_row: Option<Time>,
    /// See [`Status::corrected_until`](crate::Status::corrected_until).
    pub corrected_until: Option<Time>,
    /// Earlier instants had another plan or other graphs, and so cannot be corrected.
    pub exact_from: Option<Time>,
    pub graph_changes: Vec<GraphChange>,
    pub checkpoints: Option<SharedCheckpoints>,
    /// Those that its last run read. Their journals are kept for it.
    pub subscriptions: Vec<SubscriptionId>,
    /// The rows before this took it past its memory limit, and are left out.
    pub lost_before: Option<Time>,
    /// Its windows held rows, from this time on, whose element has been replaced.
    pub replaced: Option<Time>,
    /// For each stream, the last time at which it started anew and the query followed.
    pub rewound: HashMap<Iri, Time>,
    /// A source refused work that the query shared, so it now runs alone, to see if it was the cause.
    pub alone: bool,
    /// Its next run takes new subscriptions of its own.
    pub is_apart: bool,
    pub is_heavy: bool,
    /// A source refused to hold the query's OMQ windows, so the client holds them.
    pub without_stages: bool,
    /// The processor time that its earlier runs took.
    pub cpu: std::time::Duration,
    /// The hash of its last run's plan. See [`Saver::plan`](crate::run::Saver::plan).
    plan: u64,
    /// A stream's description has been edited. Its past stays open if its plan is the same.
    pub is_redescribed: bool,
    /// What an earlier process has noted, until it is known whether the query is still the same.
    bookmark: Option<Box<Bookmark>>,
}

impl Handover {
    pub fn new(options: &mut Options) -> Self {
        Self {
            reported: options.resume_from,
            corrected_until: options.corrected_until,
            // Unless a bookmark shows otherwise, an earlier run may have been of another query.
            exact_from: options.resume_from,
            results: options.results.take().map(Changes::from),
            ..Self::default()
        }
    }

    /// Goes on from a checkpoint. It was written after the reports before it had been stored, and may
    /// be further on than the last of those.
    pub fn take_up(&mut self, checkpoints: SharedCheckpoints, bookmark: Option<Bookmark>) {
        self.checkpoints = Some(checkpoints);
        let Some(mark) = bookmark else { return };
        self.corrected_until = self.corrected_until.or(self.reported).max(mark.corrected_until);
        self.reported = self.reported.max(mark.reported);
        (self.exact_from, self.earliest_row) = (self.reported, mark.earliest_row);
        self.subscriptions.clone_from(&mark.subscriptions);
        self.joined = mark.joined.iter().map(|(iri, time)| (iri.as_str().into(), *time)).collect();
        self.pasts.clone_from(&mark.pasts);
        self.stand_ins =
            mark.descriptions.iter().filter_map(|bytes| postcard::from_bytes(bytes).ok()).collect();
        self.bookmark = Some(mark.into());
    }

    /// Lets instants from before a restart be corrected, if the `plan` and its graphs are as they were.
    pub fn check_past(&mut self, plan: &(u64, Vec<Plan>), answers: &StaticAnswers) {
        if std::mem::take(&mut self.is_redescribed) && self.plan != plan.0 {
            self.close_past();
        }
        let mark =
            self.bookmark.take().filter(|mark| mark.fingerprint == fingerprint(plan, answers));
        let Some(mark) = mark.filter(|mark| mark.exact_from.is_some()) else { return };
        self.exact_from = mark.exact_from;
        let change = |(place, time, changes): (usize, _, _)| {
            Some(GraphChange { leaf: plan.1.get(place)?.clone(), time, changes })
        };
        self.graph_changes = mark.graph_changes.into_iter().filter_map(change).collect();
    }

    /// Notes that the instants so far cannot be evaluated again, as the query's inputs have changed.
    pub fn close_past(&mut self) {
        (self.exact_from, self.bookmark) = (self.exact_from.max(self.reported), None);
        self.graph_changes.clear();
    }
}

impl RegisteredQuery {
    /// Notes where its run is, so that another can take over from there.
    pub fn leave(&mut self, parting: Option<Parting>, run: &Run) {
        let handover = &mut self.handover;
        if let Some(Parting { at, turns, results }) = parting {
            (handover.reported, handover.turns) = (Some(at).filter(|at| *at > Time::START), turns);
            handover.results = results;
        }
        handover.earliest_row = run.earliest_row().or(handover.earliest_row);
        handover.corrected_until = run.corrected_until();
        handover.exact_from = run.corrector.as_ref().map(|corrector| corrector.exact_from);
        handover.graph_changes.clone_from(&run.graph_changes);
        if run.has_new_graph_changes() {
            handover.close_past();
        }
        handover.checkpoints.clone_from(&run.saver.checkpoints);
        handover.subscriptions = run.feeds.iter().map(|feed| feed.intake.subscription).collect();
        handover.pasts = run.stream_pasts();
        handover.clocks =
            run.feeds.iter().map(|feed| (feed.stream().clone(), feed.source_clock)).collect();
        let as_predecessor = |feed: &Feed| Some((feed.stream().clone(), feed.as_predecessor()?));
        handover.predecessors = run.feeds.iter().filter_map(as_predecessor).collect();
        handover.away = run.away().cloned().collect();
        handover.missing = run.missing().cloned().collect();
        handover.was_missing.clone_from(&handover.missing);
        handover.plan = run.saver.plan.0;
        handover.cpu += run.cpu;
    }

    /// Takes its time back to the present. Gives the time from which it reports, and since when it
    /// now counts as registered.
    pub fn rewind(&mut self, rewind: &ClockRewind) -> (Time, Time) {
        let handover = &mut self.handover;
        let (at, since) = match rewind {
            ClockRewind::Stream(stream, at) => {
                handover.rewound.insert(stream.clone(), *at);
                (*at, *at - Duration(1))
            }
            ClockRewind::Registration(now) => (*now, *now),
        };
        (handover.reported, handover.turns) = (handover.reported.map(|old| old.min(at)), 0);
        handover.since = handover.since.map(|old| old.min(since));
        self.options.since = self.options.since.map(|old| old.min(since));
        for (registered, joined) in handover.streams.values_mut() {
            (*registered, *joined) = (since.min(*registered), at.min(*joined));
        }
        // Nothing that was noted under the wrong clock holds any more.
        (handover.corrected_until, handover.exact_from) = (None, handover.reported);
        (handover.lost_before, handover.earliest_row, handover.is_apart) = (None, None, true);
        handover.graph_changes.clear();
        handover.pasts.clear();
        handover.clocks.clear();
        handover.predecessors.clear();
        if let Some(checkpoints) = &handover.checkpoints {
            checkpoints.lock().delete();
        }
        (handover.reported.unwrap_or(at), since)
    }
}
