//! A live stream whose elements someone else keeps, such as the reports of a service's query. The
//! node spools nothing, and each pass over the stream is a cursor on its owner's log.

use crate::catalog::{Catalog, CatalogEntry};
use crate::live::{StreamClock, TOLERANCE};
use crate::mailbox::Mailbox;
use crate::offers::Offers;
use crate::stream::{
    Assignment, LogStretch, ReadOutcome, ReadPlan, ServedStream, Start, StreamCondition, StreamLog,
    StreamReader,
};
use eywa_model::{Chunk, Description, Diagnostic, Gap, Iri, Labels, Mapping, Offering, Pace};
use eywa_model::{Result, Rows, StreamWork, Table, Time, TimedRows};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// The log behind a stream that [`Node::offer_stored`](crate::Node::offer_stored) offers.
pub trait StoredStream: Send + Sync {
    /// Tells this log from another under the same IRI, whose positions mean something else.
    fn identity(&self) -> u64;

    fn end(&self) -> StoredEnd;

    /// The latest time of day that an earlier process has noted, as an arrival or a reader's start.
    fn last_noted(&self) -> Time {
        Time::START
    }

    /// A position before all kept elements that arrived at `since` or later, and have the time
    /// `from` or a later one. If such elements are no longer kept, also a time after theirs.
    fn find(&self, since: Time, from: Time) -> (u64, Option<Time>);

    /// The elements before this position are among the next that it will give up.
    fn recent(&self) -> u64;

    /// Each call of the cursor gives the next few kept elements from `position` on, or none at the
    /// log's end. It may begin a little earlier.
    fn read(&self, position: u64) -> Box<dyn FnMut() -> Result<Vec<Element>>>;
}

/// What a stored stream is offered as.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredDescription {
    pub iri: Iri,
    pub labels: Labels,
    pub table: Table,
    pub mapping: Mapping,
    /// Whether an element may replace an earlier one.
    pub can_be_late: bool,
}

/// How far a stored stream reaches for now.
#[derive(Clone, Copy, Debug)]
pub struct StoredEnd {
    /// It knows nothing of the time before this.
    pub begun: Time,
    /// The position of the next element.
    pub next: u64,
    /// That element is not due before this time.
    pub progress: Time,
    /// The time at which the stream last started anew, because a wrong clock had come back, and the
    /// position from which it did. The elements before that are given up.
    pub rewound: Option<(Time, u64)>,
}

/// Rows that share a position and a time.
#[derive(Clone, Debug)]
pub struct Element {
    pub position: u64,
    pub time: Time,
    /// The stream's progress when it came. That is after its time if it is late.
    pub due: Time,
    pub arrived: Time,
    /// It takes the place of the earlier elements that have its time.
    pub replaces: bool,
    /// They are as wide as the table, and their first cell is the position.
    pub rows: Rows,
}

/// A stored stream that is on offer, until it is withdrawn or this is dropped.
pub struct StoredOffer {
    log: Arc<StoredLog>,
    mailbox: Arc<Mailbox<Assignment>>,
    catalog: Catalog,
}

struct StoredLog {
    iri: Iri,
    stream: Box<dyn StoredStream>,
    incarnation: u64,
    width: usize,
    can_be_late: bool,
    is_withdrawn: AtomicBool,
    /// Its clock, and the last rewind that has set it.
    clock: Mutex<(StreamClock, Option<(Time, u64)>)>,
}

struct StoredReader {
    log: Arc<StoredLog>,
    cursor: Box<dyn FnMut() -> Result<Vec<Element>>>,
    unread: VecDeque<Element>,
    position: u64,
    told: Time,
    rewound: Option<(Time, u64)>,
}

impl StoredOffer {
    pub(crate) fn new(
        offers: &Offers,
        StoredDescription { iri, labels, table, mapping, can_be_late }: StoredDescription,
        stream: Box<dyn StoredStream>,
    ) -> Result<Self> {
        let log = Arc::new(StoredLog {
            iri: iri.clone(),
            incarnation: (stream.identity() as u32).into(),
            clock: Mutex::new((clock_after(stream.last_noted()), stream.end().rewound)),
            stream,
            width: table.columns.len(),
            can_be_late,
            is_withdrawn: AtomicBool::new(false),
        });
        let (pace, clock, mailbox) = (log.pace(), log.clock(), Arc::new(Mailbox::new()));
        let offering = Offering::Stream { pace, clock, split_by: Vec::new(), can_be_late };
        let mut general = offers.describe(iri, offering);
        // An element that is replaced cannot be taken out of a pane again.
        general.accepts.aggregates &= !can_be_late;
        offers.catalog.add(CatalogEntry::Stream(Arc::new(ServedStream {
            successor: Default::default(),
            description: Arc::new(Description { labels, tables: vec![table], mapping, ..general }),
            log: log.clone(),
            mailbox: mailbox.clone(),
            counters: Arc::default(),
            lineage: Vec::new(),
        })))?;
        Ok(Self { log, mailbox, catalog: offers.catalog.clone() })
    }

    /// The time of day for an element that arrives now. It does not follow a brief step of the
    /// system's clock.
    pub fn clock(&self) -> Time {
        self.log.clock()
    }

    /// Tells readers that the stream's end has moved.
    pub fn nudge(&self) {
        self.mailbox.nudge();
    }

    pub fn withdraw(&self) {
        if !self.log.is_withdrawn.swap(true, Ordering::Relaxed) {
            self.catalog.remove(&self.log.iri);
            self.nudge();
        }
    }
}

impl Drop for StoredOffer {
    fn drop(&mut self) {
        self.withdraw();
    }
}

impl StreamLog for StoredLog {
    fn pace(&self) -> Pace {
        Pace::Data
    }

    fn clock(&self) -> Time {
        let rewound = self.stream.end().rewound;
        let mut clock = self.clock.lock();
        if clock.1 != rewound {
            *clock = (clock_after(Time::START), rewound);
        }
        let reading = clock.0.read(Time::now(), eywa_clock::instant());
        arrival_after(reading.stamp, reading.now)
    }

    fn can_be_late(&self) -> bool {
        self.can_be_late
    }

    fn start(&self, work: &StreamWork) -> Result<Start> {
        let since = if work.history { Time::START } else { work.since };
        let (position, lost_before) = self.stream.find(since, work.from);
        let mut start = Start { since, ..Start::new(work, self.incarnation, position) };
        // With a cursor, the reader counts the elements that are gone.
        if let Some(time) = lost_before.filter(|_| work.resume.is_none_or(|old| old.next == 0)) {
            start.whole_from = time;
            start.dropped = start.dropped.max((!work.history || work.resume.is_some()).into());
        }
        start.lacks_rows_before(start.whole_from.max(self.stream.end().begun), work);
        Ok(start)
    }

    fn recent(&self) -> u64 {
        self.stream.recent()
    }

    fn read(
        self: Arc<Self>,
        &ReadPlan { position, .. }: &ReadPlan,
    ) -> Result<Box<dyn StreamReader>> {
        let (cursor, rewound) = (
            self.stream.read(position),
            self.stream.end().rewound.filter(|(_, from)| *from < position),
        );
        let (unread, position, told) = (VecDeque::new(), position.max(1), Time::START);
        Ok(Box::new(StoredReader { log: self, cursor, unread, position, told, rewound }))
    }

    fn condition(&self) -> StreamCondition {
        StreamCondition {
            rewound: self.stream.end().rewound.map(|(time, _)| time),
            ..StreamCondition::default()
        }
    }
}

fn clock_after(noted: Time) -> StreamClock {
    StreamClock::new(arrival_after(noted, Time::now()), Time::now(), eywa_clock::instant())
}

/// A reader takes the elements that arrive after it has begun. So arrivals do not go back with a
/// small step of the clock. After a large one, it is the earlier time that was wrong.
fn arrival_after(earlier: Time, now: Time) -> Time {
    if earlier - now <= TOLERANCE { earlier.max(now) } else { now }
}

impl StoredReader {
    /// Elements that arrived together. One that replaces another begins a stretch, since only the
    /// rows of earlier stretches can be taken back.
    fn stretch(&mut self, first: Element) -> LogStretch {
        let (arrived, lost) = (first.arrived, self.position..first.position);
        let (mut rows, mut replaced) = (TimedRows::new(self.log.width), Vec::new());
        let (mut next, mut takes_back) = (Some(first), true);
        while let Some(element) = next {
            (self.position, self.told) = (element.position + 1, self.told.max(element.due));
            replaced.extend(element.replaces.then_some(element.time));
            takes_back &= element.replaces;
            element.rows.iter().for_each(|row| rows.push(element.time, self.told, row.to_vec()));
            next = self.unread.pop_front_if(|later| {
                let may_replace = takes_back && later.time > element.time;
                (later.position, later.arrived) == (self.position, arrived)
                    && (!later.replaces || may_replace)
            });
        }
        LogStretch {
            lost,
            replaced,
            ..LogStretch::new(Chunk { rows, progress: self.told }, arrived)
        }
    }

    fn progress(&self) -> LogStretch {
        LogStretch::new(
            Chunk { rows: TimedRows::new(self.log.width), progress: self.told },
            self.log.clock(),
        )
    }
}

impl StreamReader for StoredReader {
    fn next(&mut self, wake: Option<Time>) -> Result<ReadOutcome> {
        if self.log.is_withdrawn.load(Ordering::Relaxed) {
            return Err(Diagnostic::new(format!(
                "the stream <{}> has been withdrawn",
                self.log.iri
            )));
        }
        // The end is looked at first, so that its progress holds for all that is not read below.
        let end = self.log.stream.end();
        if let Some((time, from)) = end.rewound.filter(|_| end.rewound != self.rewound) {
            (self.rewound, self.told) = (end.rewound, time);
            self.position = self.position.max(from);
            (self.cursor, self.unread) = (self.log.stream.read(self.position), VecDeque::new());
            let gap = Some(Gap::of_rewind(time));
            return Ok(ReadOutcome::Read(Arc::new(LogStretch { gap, ..self.progress() })));
        }
        if self.unread.is_empty() && self.position < end.next {
            self.unread = (self.cursor)()?.into();
            self.unread.retain(|element| element.position >= self.position);
        }
        if let Some(first) = self.unread.pop_front() {
            return Ok(ReadOutcome::Read(Arc::new(self.stretch(first))));
        }
        let is_awaited = wake.is_some_and(|wake| end.progress > wake);
        if self.position >= end.next && end.progress <= self.told && !is_awaited {
            return Ok(ReadOutcome::Wait(None));
        }
        let lost = self.position..end.next.max(self.position);
        (self.position, self.told) = (lost.end, self.told.max(end.progress));
        Ok(ReadOutcome::Read(Arc::new(LogStretch { lost, ..self.progress() })))
    }

    fn position(&self) -> u64 {
        self.position
    }
}
