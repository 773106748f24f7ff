//! What a client asks of sources, and what they answer.
//!
//! An embedded node and the network both implement [`Sources`], so a client cannot tell them
//! apart, and a source serves the network by calling its own node through the same trait.

use crate::{Changes, Description, Diagnostic, Iri, Labels, Output, Plan, SourceId};
use crate::{Time, TimedRows, Withheld};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Receives a request's replies in order. It may be called on any thread, even before `open` has
/// returned, and must not block.
pub type ReplySink = Box<dyn FnMut(Reply) + Send>;

pub trait Sources: Send + Sync {
    /// Starts a request, and returns at once. The request lasts until its subscription is dropped.
    fn open(&self, request: Request, replies: ReplySink) -> Box<dyn Subscription>;
}

/// A standing request. Dropping it frees the work at the source.
pub trait Subscription: Send {
    /// Allows this many more [`Reply::Batch`]es and [`Reply::Answer`]s. At first none are allowed.
    fn credit(&self, replies: u32);

    /// Asks a live stream for a batch as soon as its progress has passed `time`, even with no row
    /// in it. This replaces the time that was asked for before.
    fn wake_at(&self, time: Time);

    /// Stops these outputs of a work function over a stream. The other outputs keep their indexes.
    fn give_up(&self, outputs: Vec<usize>);
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    /// Answered by an `Offer` for each match, then `Settled`, and later by every change.
    Find(Selector),
    /// Answered by `Batch`es. The last has the progress [`Time::END`].
    Stream(StreamWork),
    /// Answered by `Answer`s.
    Graph(GraphWork),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Selector {
    /// The stream or graph with this name.
    Iri(Iri),
    /// The streams that have all these labels. A key in `split_by` matches any value.
    Labels(Arc<Labels>),
    /// The graphs with `default = true`.
    DefaultGraphs,
    All,
}

/// A work function over a stream.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StreamWork {
    pub stream: Iri,
    pub source: SourceId,
    pub outputs: Vec<Output>,
    /// The [shape](crate::Table::shape) of the table that the outputs were made for. With other
    /// columns they would mean something else, so the work fails. `None` takes any.
    pub shape: Option<u32>,
    /// For a live stream: only the rows that arrived when the source's clock showed this or later.
    /// The source replays them from its log, as far as that reaches. A recorded stream ignores it.
    pub since: Time,
    /// Only the rows that are due at this time or later. With `history`, only those with such an
    /// event time.
    pub from: Time,
    /// A live stream also gives the spooled rows that arrived before `since`, and none of those is
    /// late. If its spool does not reach back to `from`, a lost [`Gap`] says up to when rows are
    /// lacking. From [`Time::START`] it gives whatever is there, and no such gap.
    pub history: bool,
    /// The work function resumes after the batch that carried this cursor.
    pub resume: Option<Cursor>,
    /// The last cursor of a work function whose place this one takes. Rows after that cursor are due
    /// no earlier than its progress, so that the client can tell them from the rows of its replay.
    pub predecessor: Option<Cursor>,
}

/// A work function over graphs of one source.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct GraphWork {
    /// Any one of the graphs that the plan reads. Brokers find their source by this name.
    pub graph: Iri,
    pub source: SourceId,
    /// The plan's leaves are [`Op::Table`](crate::Op::Table) and [`Op::Values`](crate::Op::Values).
    pub plan: Plan,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    /// A stream or graph that matches the selector, or a new description of one offered earlier.
    Offer(Arc<Description>),
    /// The sources that are running now have had enough time to make their offers.
    Settled,
    Withdrawn {
        iri: Iri,
        source: SourceId,
    },
    Batch(Batch),
    /// A part of a graph plan's answer. The parts up to one that is `complete` belong together:
    /// the first such run is the whole answer, and each later one a change to it.
    Answer {
        changes: Changes,
        complete: bool,
    },
    /// The source does not accept the request, or the work has outgrown its limits. A smaller
    /// request may succeed. This is the last reply.
    Refused(Diagnostic),
    /// The work met an error. This is the last reply.
    Failed(Diagnostic),
    /// A link is down: to the source, from the source to its input, or for a `Find` to all brokers.
    /// The request stands, and goes on after `Reachable` or a batch, with nothing lost and nothing twice.
    Unreachable(Diagnostic),
    Reachable,
    /// A fault of a stream that still delivers rows, or `None` once it has been mended.
    /// `Unreachable` also clears a problem, and the source repeats it if it outlasts the outage.
    Problem(Option<Diagnostic>),
    /// The stream's time last started anew `at` this time, because a wrong clock had come back. It
    /// takes no credit: a client that holds rows from the wrong future may have none to give.
    Rewound {
        at: Time,
        clock: Time,
    },
}

/// A stretch of a live stream's time in which its input was cut off, so that answers may be wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub from: Time,
    pub to: Time,
    /// The gap's rows were stamped when they finally arrived, so they count in the wrong windows.
    pub is_stamped: bool,
    /// The gap's rows are lost, and their number is not known.
    pub is_lost: bool,
}

/// A stretch of a stream's log, as a source gives it to a work function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chunk {
    /// Whole rows of the stream's table, by ascending position. A chunk never splits the rows of
    /// one position. No row is due before the previous chunk's progress.
    pub rows: TimedRows,
    /// The watermark: no row of a later chunk is due before this time.
    pub progress: Time,
}

/// What a work function made of a stretch of its stream.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    /// The outputs that have rows, each with its index in [`StreamWork::outputs`], in that order.
    pub outputs: Vec<(usize, TimedRows)>,
    /// Where to resume. It holds the watermark: no row of a later batch is due before its `progress`.
    pub cursor: Cursor,
    /// The earliest and the latest time of all rows so far, before any filter.
    pub span: Option<(Time, Time)>,
    /// A live source's clock when the batch left.
    pub clock: Option<Time>,
    /// A live source's clock when the first of the rows that the batch stands for arrived.
    pub first_arrival: Option<Time>,
    /// The cursor has to be kept now, since the last one that had to be is nearing the spool's end.
    pub is_checkpoint: bool,
    /// The rows of earlier batches with these times are void. Any that replace them are late rows.
    pub replaced: Vec<Time>,
    /// How many late rows were due at each time, before any filter.
    pub late: Vec<(Time, u64)>,
    /// How many rows the source had to drop from this stretch.
    pub dropped: u64,
    /// The breaks that ended in this stretch. After a replay, one may come again.
    pub gaps: Vec<Gap>,
    /// The stream has no more rows, though its progress may not have passed its last windows yet.
    pub has_ended: bool,
    /// Set in place of the `outputs` where a worker has asked on the client's behalf, and keeps them.
    #[serde(skip)]
    pub withheld: Option<Box<Withheld>>,
}

/// How far a work function has come. All its state can be rebuilt from this and the stream's log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Cursor {
    /// Identifies the log. For a file it is a fingerprint, so that a changed file is noticed. For a
    /// live stream only the low half counts, and a cursor outlives a change of the columns.
    pub incarnation: u64,
    /// When the source last opened the log. It shows whether the log has lost its end since.
    pub opened: Time,
    /// Where a replay must begin: the first position that counts in a result not yet sent.
    pub replay: u64,
    /// The rows before this position have left in partials, even if their panes are still open.
    pub flushed: u64,
    /// The first position that the work function has not seen.
    pub next: u64,
    pub progress: Time,
}

impl Cursor {
    /// Tells a live stream's log from one that was begun anew. An edit of its columns leaves it as it is.
    pub fn log(self) -> u32 {
        self.incarnation as u32
    }
}

impl Gap {
    /// The loss of all earlier rows, where a stream's time starts anew.
    pub fn of_rewind(time: Time) -> Self {
        Self { from: time, to: time.next(), is_stamped: false, is_lost: true }
    }

    pub fn is_rewind(&self) -> bool {
        *self == Self::of_rewind(self.from)
    }
}

impl Batch {
    /// The bytes of the batch's rows, and of its counts of late rows.
    pub fn memory(&self) -> usize {
        let rows = self.outputs.iter().map(|(_, rows)| rows.memory());
        rows.fold(size_of_val(self.late.as_slice()), usize::saturating_add)
    }

    /// Adds the batch that the same work function made next.
    pub fn append(&mut self, later: Self) {
        if !later.replaced.is_empty() {
            for (_, rows) in &mut self.outputs {
                let kept =
                    (0..).zip(&rows.times).filter(|(_, time)| !later.replaced.contains(time));
                *rows = rows.take(&kept.map(|(row, _)| row).collect::<Vec<u32>>());
            }
            self.outputs.retain(|(_, rows)| !rows.is_empty());
        }
        let known = self.outputs.len();
        for (index, rows) in later.outputs {
            match self.outputs[..known].binary_search_by_key(&index, |(own, _)| *own) {
                Ok(at) => self.outputs[at].1.append(&rows),
                Err(_) => self.outputs.push((index, rows)),
            }
        }
        self.outputs.sort_by_key(|(index, _)| *index);
        self.cursor = later.cursor;
        self.span = later.span.or(self.span);
        self.clock = later.clock.or(self.clock);
        self.first_arrival = self.first_arrival.or(later.first_arrival);
        self.is_checkpoint |= later.is_checkpoint;
        self.replaced.extend(later.replaced);
        self.late.extend(later.late);
        self.dropped += later.dropped;
        self.gaps.extend(later.gaps);
        self.has_ended = later.has_ended;
    }
}

impl Selector {
    pub fn labels(labels: impl IntoIterator<Item = (String, String)>) -> Self {
        Self::Labels(Arc::new(labels.into_iter().collect()))
    }

    /// The labels that select only some rows of a matching stream. Each is a `split_by` column, with
    /// the value that it must have.
    pub fn column_labels<'a>(
        &'a self,
        stream: &'a Description,
    ) -> impl Iterator<Item = (&'a String, &'a String)> {
        let labels = if let Self::Labels(labels) = self { Some(labels.iter()) } else { None };
        labels.into_iter().flatten().filter(|(key, text)| stream.labels.get(*key) != Some(text))
    }

    pub fn matches(&self, description: &Description) -> bool {
        use crate::Offering::{Graph, Stream};
        match (self, &description.offering) {
            (Self::Iri(iri), _) => *iri == description.iri,
            (Self::Labels(labels), Stream { split_by, .. }) => labels.iter().all(|(key, value)| {
                description.labels.get(key) == Some(value) || split_by.contains(key)
            }),
            (Self::DefaultGraphs, Graph { default, .. }) => *default,
            (Self::All, _) => true,
            _ => false,
        }
    }
}
