//! One work function at a source: whom it serves, and what the source is told of its readers.

use super::batches::{BatchLog, Preamble};
use super::link::SourceLink;
use super::{BUDGET, Opening, Sharing, Wanted, weight};
use crate::requests::{ArrivedReply, OpenRequest, RequestKey, Requester};
use eywa_journal::{Passed, StoredJournal};
use eywa_model::{Batch, Cursor, Description, Duration, Output, Pace, Reply, Request};
use eywa_model::{Sources, StreamWork, Time};
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) struct SharedWork {
    pub batches: BatchLog,
    pub link: SourceLink,
    /// The newest batch, without its rows.
    pub head: Batch,
    /// Its progress has followed a wrong clock, so it is of no use to another run.
    pub is_spoiled: bool,
    /// `None` for one that an earlier process has left, until a query joins it.
    description: Option<Arc<Description>>,
    /// The outputs that the source sends, with their numbers.
    outputs: HashMap<Output, usize>,
    /// It is opened through a worker of its one run, which keeps the rows.
    through: Option<Arc<dyn Sources>>,
    /// Each feed that reads it holds a clone.
    pub readers: Arc<()>,
    /// See [`StreamWork::predecessor`].
    predecessor: Option<Cursor>,
    phase: WorkPhase,
    /// The head has a newer cursor than any batch that it keeps.
    is_head_newer: bool,
    demand: Option<(Demand, u64)>,
}

enum WorkPhase {
    /// It is opened at the end of the turn. Until then it takes more outputs, up to this weight.
    Draft {
        room: usize,
    },
    Open {
        request: OpenRequest,
        granted: u64,
        asked: Option<Time>,
    },
    Closed,
}

/// What a run wants of a subscription.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    /// The first batch that it has not read, and the first that it has no room for.
    pub next: u64,
    pub end: u64,
    /// It waits for progress to pass this time.
    pub wake: Option<Time>,
}

impl SharedWork {
    pub(super) fn new(wanted: &Wanted<'_>) -> Self {
        let lacks_rows = wanted.from > wanted.opening.history.unwrap_or(Time::START);
        let latest = if lacks_rows { wanted.from - Duration(1) } else { Time::START };
        let passed =
            Passed { batches: 0, latest, clock: if lacks_rows { wanted.now } else { Time::START } };
        let mut head = Batch::default();
        head.cursor.progress = Time::START;
        let room = if wanted.sharing == Sharing::Freely { BUDGET } else { 0 };
        let (identity, opening, from) = (wanted.identity, wanted.opening, wanted.from);
        let preamble = Preamble { identity, opening, from, replaced: BTreeMap::new() };
        Self {
            description: Some(wanted.description.clone()),
            link: SourceLink::new(wanted.now),
            predecessor: wanted.predecessor,
            phase: WorkPhase::Draft { room },
            ..Self::closed(BatchLog::new(preamble, passed), head)
        }
    }

    pub(super) fn stored(stored: StoredJournal<Preamble>) -> Self {
        let (batches, head) = BatchLog::stored(stored);
        Self::closed(batches, head)
    }

    /// Has the source send the batches from this number on again, to the next run that joins it.
    /// Returns whether it has a cursor for that, and no reader but the one who asks.
    pub fn ask_again(&mut self, number: u64) -> bool {
        if self.reader_count() > 1 {
            return false;
        }
        let left = self.batches.cut(number);
        (self.phase, self.is_head_newer, self.is_spoiled) =
            (WorkPhase::Closed, false, left.is_none());
        left.map(|left| (self.batches, self.head) = left).is_some()
    }

    fn reader_count(&self) -> usize {
        Arc::strong_count(&self.readers) - 1
    }

    fn closed(batches: BatchLog, head: Batch) -> Self {
        Self {
            batches,
            link: SourceLink::new(Time::START),
            head,
            is_spoiled: false,
            description: None,
            outputs: HashMap::default(),
            through: None,
            readers: Arc::default(),
            predecessor: None,
            phase: WorkPhase::Closed,
            is_head_newer: false,
            demand: None,
        }
    }

    pub fn opening(&self) -> Opening {
        self.batches.preamble.opening
    }

    fn identity(&self) -> Option<u64> {
        self.batches.preamble.identity
    }

    /// Whether no batch has ever come.
    pub fn is_new(&self) -> bool {
        !self.link.has_begun && self.batches.end() == 0
    }

    pub fn outputs(&self) -> usize {
        self.outputs.len()
    }

    pub fn is_live(&self) -> bool {
        self.description.as_ref().is_some_and(|own| own.pace() != Some(Pace::Recorded))
    }

    /// Whether an earlier process has left it, and no query has asked for it yet.
    pub fn is_unclaimed(&self) -> bool {
        self.description.is_none()
    }

    /// How many batches a run may have unread or on their way. A live stream's are mostly small.
    pub fn credit_window(&self) -> u64 {
        if self.is_live() { 32 } else { 3 }
    }

    pub(super) fn request(&self) -> Option<RequestKey> {
        if let WorkPhase::Open { request, .. } = &self.phase { Some(request.key) } else { None }
    }

    pub(super) fn serves(&self, wanted: &Wanted<'_>, first: Option<u64>) -> bool {
        let has_outputs = match wanted.identity {
            Some(_) => self.identity() == wanted.identity && self.batches.has_journal(),
            None => {
                self.identity().is_none()
                    && self.reads_as(wanted.description)
                    && wanted.pace() != Pace::Recorded
                    && wanted.outputs.iter().all(|output| self.outputs.contains_key(*output))
                    && (wanted.sharing == Sharing::Freely || self.outputs() == wanted.outputs.len())
            }
        };
        let (own, other, held) = (self.opening(), wanted.opening, self.batches.first());
        let is_earlier = own.since < other.since && own.history.or(other.history).is_none();
        let has_rows = match first {
            Some(first) => (held.batches..=self.batches.end()).contains(&first),
            None => {
                held.precedes(wanted.from, if own == other { Time::START } else { other.since })
            }
        };
        has_outputs
            && has_rows
            && !self.is_spoiled
            && (self.through.is_none() || self.batches.has_journal())
            && (own == other || is_earlier && wanted.joins_later)
    }

    /// Whether it tells the rows that `wanted` has not seen from those that it has.
    pub(super) fn has_predecessor_of(&self, wanted: &Wanted<'_>) -> bool {
        wanted.predecessor.is_none_or(|cursor| self.predecessor == Some(cursor))
    }

    fn reads_as(&self, other: &Description) -> bool {
        self.description.as_ref().is_some_and(|own| {
            (&own.iri, own.source, &own.tables) == (&other.iri, other.source, &other.tables)
        })
    }

    /// Whether it is about to be opened for the same rows, and has a scan in common with `wanted`.
    pub(super) fn has_room(&self, wanted: &Wanted<'_>) -> bool {
        let WorkPhase::Draft { room } = self.phase else { return false };
        let scans = |other: &&Output| self.outputs.keys().any(|own| own.scan() == other.scan());
        (self.opening(), self.batches.preamble.from, self.identity().or(wanted.identity))
            == (wanted.opening, wanted.from, None)
            && wanted.sharing == Sharing::Freely
            && self.reads_as(wanted.description)
            && self.added_weight(wanted) <= room
            && room > 0
            && self.through.is_none()
            && (wanted.outputs.iter().any(|output| self.outputs.contains_key(*output))
                || wanted.outputs.iter().any(scans))
    }

    fn added_weight(&self, wanted: &Wanted<'_>) -> usize {
        let new = wanted.outputs.iter().filter(|output| !self.outputs.contains_key(**output));
        new.map(|output| weight(output)).sum()
    }

    pub(super) fn join(
        &mut self,
        wanted: &Wanted<'_>,
        through: Option<Arc<dyn Sources>>,
    ) -> Vec<usize> {
        // Rows that several runs read come to the client. A request through a worker ends with its run.
        let through = through.filter(|_| self.reader_count() == 0);
        let is_rerouted =
            std::mem::replace(&mut self.through, through).is_some() || self.through.is_some();
        let has_ended =
            matches!(self.phase, WorkPhase::Closed) || self.link.failure.is_some() || is_rerouted;
        if has_ended || !self.reads_as(wanted.description) {
            // A stored one is known by its outputs' names. They may read other column numbers now.
            if self.identity().is_some() {
                self.outputs.clear();
            }
            self.description = Some(wanted.description.clone());
            self.link.reopen(wanted.now);
            self.phase = WorkPhase::Draft { room: 0 };
        }
        let added = self.added_weight(wanted);
        if let WorkPhase::Draft { room } = &mut self.phase {
            *room = room.saturating_sub(added);
        }
        let number = |output: &&Output| {
            let next = self.outputs.len();
            self.outputs.get(*output).copied().unwrap_or_else(|| {
                self.outputs.insert((*output).clone(), next);
                next
            })
        };
        wanted.outputs.iter().map(number).collect()
    }

    pub(super) fn take(&mut self, ArrivedReply { reply, arrived, .. }: ArrivedReply) {
        self.link.hear(&reply, arrived, self.batches.end(), self.description.as_deref());
        let WorkPhase::Open { granted, asked, .. } = &mut self.phase else { return };
        let Reply::Batch(mut batch) = reply else {
            // A source that has been away has forgotten when to wake.
            *asked = None;
            return;
        };
        *granted = granted.saturating_sub(1);
        asked.take_if(|asked| *asked < batch.cursor.progress);
        let spans = self.head.span.into_iter().chain(batch.span);
        batch.span = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let Batch { cursor, span, has_ended, is_checkpoint, .. } = batch;
        self.head = Batch { cursor, span, has_ended, ..Batch::default() };
        let has_marks = batch.dropped > 0 || !batch.late.is_empty() || !batch.gaps.is_empty();
        let is_durable = is_checkpoint && self.identity().is_some();
        self.is_head_newer = true;
        let has_rows = !batch.outputs.is_empty() || batch.withheld.is_some();
        if has_rows || !batch.replaced.is_empty() || has_marks || is_durable {
            self.batches.add(batch);
            self.is_head_newer = false;
        }
        if is_durable {
            self.batches.sync();
        }
    }

    pub(super) fn want(&mut self, new: Demand) {
        let (all, fastest) = self.demand.get_or_insert((Demand { wake: None, ..new }, new.next));
        let wake = new.wake.filter(|wake| *wake >= self.head.cursor.progress);
        all.wake = all.wake.into_iter().chain(wake).min();
        (all.next, all.end) = (all.next.min(new.next), all.end.max(new.end));
        *fastest = new.next.max(*fastest);
    }

    /// Passes on what its readers want. Returns the key of its request, if that is new.
    pub(super) fn settle(
        &mut self,
        is_starting: bool,
        requester: &mut Requester<'_>,
    ) -> Option<RequestKey> {
        let (demand, fastest) = self.demand.take()?;
        // Without a journal, a run that is only one turn behind must not lose its place.
        let spare = if self.batches.has_journal() { 0 } else { self.credit_window() };
        let read = if is_starting && self.is_live() { 0 } else { demand.next };
        self.batches.forget(read, fastest.saturating_sub(spare));
        let opened = matches!(self.phase, WorkPhase::Draft { .. }).then(|| self.open(requester));
        let (window, wanted) =
            (self.credit_window(), demand.end.saturating_sub(self.batches.end()));
        if let WorkPhase::Open { request, granted, asked } = &mut self.phase {
            if wanted.saturating_sub(*granted) * 2 >= window {
                request.subscription.credit((wanted - std::mem::replace(granted, wanted)) as u32);
            }
            if let Some(time) = demand.wake.filter(|time| asked.is_none_or(|asked| *time < asked)) {
                request.subscription.wake_at(time);
                *asked = Some(time);
            }
        }
        opened.flatten()
    }

    fn open(&mut self, requester: &mut Requester<'_>) -> Option<RequestKey> {
        let description = self.description.as_ref()?;
        // The outputs that were stopped keep their numbers, so another stands in for each.
        let last = self.outputs.iter().max_by_key(|(_, number)| **number);
        let mut outputs =
            last.map_or_else(Vec::new, |(last, number)| vec![last.clone(); number + 1]);
        let mut unused = vec![true; outputs.len()];
        for (output, number) in &self.outputs {
            (outputs[*number], unused[*number]) = (output.clone(), false);
        }
        let sources = self.through.as_deref().unwrap_or(requester.sources);
        let request =
            Requester { sources, queue: requester.queue }.open(Request::Stream(StreamWork {
                stream: description.iri.clone(),
                source: description.source,
                outputs,
                shape: description.shape(),
                since: self.opening().since,
                from: self.batches.preamble.from.max(self.opening().history.unwrap_or(Time::START)),
                history: self.opening().history.is_some(),
                resume: Some(self.head.cursor).filter(|_| !self.is_new()),
                predecessor: self.predecessor,
            }));
        let unused: Vec<_> = (0..unused.len()).filter(|number| unused[*number]).collect();
        if !unused.is_empty() {
            request.subscription.give_up(unused);
        }
        self.phase = WorkPhase::Open { request, granted: 0, asked: None };
        self.request()
    }

    /// Stops all outputs but these.
    pub(super) fn narrow(&mut self, read: &[usize]) {
        let WorkPhase::Open { request, .. } = &self.phase else { return };
        let idle = self.outputs.extract_if(|_, number| read.binary_search(number).is_err());
        let mut idle: Vec<_> = idle.map(|(_, number)| number).collect();
        if !idle.is_empty() {
            idle.sort_unstable();
            request.subscription.give_up(idle);
        }
    }

    /// Ends its work function. It goes on from its cursor when a run joins it again.
    pub(super) fn close(&mut self) {
        if matches!(std::mem::replace(&mut self.phase, WorkPhase::Closed), WorkPhase::Closed) {
            return;
        }
        self.write_cursor();
        self.batches.forget(self.batches.end(), 0);
    }

    /// Writes its journal up to its newest cursor, if it is stored.
    pub fn write_cursor(&mut self) {
        if self.identity().is_some() {
            if std::mem::take(&mut self.is_head_newer) {
                self.batches.add(self.head.clone());
            }
            self.batches.flush();
        }
    }
}
