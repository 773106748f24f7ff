//! The graphs' thread: it answers each plan once, sends the answer in parts as credit allows, and
//! sends the difference when a graph has changed.

use super::{Graph, GraphSnapshot};
use crate::catalog::not_offered;
use crate::mailbox::{Inbox, Message, RequestId};
use eywa_engine::{Tables, answer};
use eywa_model::{Changes, Columns, Diagnostic, Iri, Plan, Reply, ReplySink, Result, Select};
use foldhash::HashMap;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How often the graphs that someone follows are looked at.
const POLL: Duration = Duration::from_millis(500);
/// How soon a database that was out of reach is tried again, if no refresh comes first.
const RETRY: Duration = Duration::from_secs(5);
/// A part of an answer is full at this many bytes of cells.
const PART_BYTES: usize = 128 << 10;

/// A plan with the graphs that it reads.
pub(crate) struct Question {
    pub plan: Plan,
    pub graphs: BTreeMap<Iri, Arc<Graph>>,
}

struct CachedAnswer {
    question: Question,
    /// The versions that the graphs had when the plan was last evaluated.
    versions: Vec<u64>,
    /// Set while the answer is older than `versions`.
    retry: Option<Instant>,
    answer: Arc<Changes>,
    subscribers: usize,
}

struct AnswerError {
    error: Diagnostic,
    /// A database was out of reach, so the same question may be answered later.
    may_pass: bool,
}

struct Subscriber {
    plan: Plan,
    replies: ReplySink,
    credit: u32,
    /// The answer that the subscriber will have once all of `sending` has been sent.
    has: Arc<Changes>,
    /// The answer or the difference that is being sent, and how many of its rows have been.
    sending: Option<(Arc<Changes>, usize)>,
}

#[derive(Default)]
struct GraphServer {
    memory: usize,
    answered: HashMap<Plan, CachedAnswer>,
    subscribers: HashMap<RequestId, Subscriber>,
}

struct Snapshots {
    graphs: RefCell<BTreeMap<Iri, GraphSnapshot>>,
    memory: usize,
}

pub(crate) fn answer_questions(memory: usize, inbox: &Inbox<Question>) {
    let mut answers = GraphServer { memory, ..GraphServer::default() };
    let mut poll = None;
    while let Some(messages) = inbox.wait(poll) {
        messages.for_each(|message| answers.take(message));
        if poll.take_if(|poll| *poll <= eywa_clock::instant()).is_some() {
            answers.follow_changes();
        }
        if poll.is_none() && answers.answered.values().any(|known| known.question.may_change()) {
            poll = Some(eywa_clock::instant() + POLL);
        }
    }
}

impl GraphServer {
    fn take(&mut self, message: Message<Question>) {
        match message {
            Message::Open(id, question, mut replies) => {
                let plan = question.plan.clone();
                match self.ask(question) {
                    Ok(has) => {
                        let sending = Some((has.clone(), 0));
                        self.subscribers
                            .insert(id, Subscriber { plan, replies, credit: 0, has, sending });
                    }
                    Err(error) => replies(Reply::Failed(error)),
                }
            }
            Message::Credit(id, credit) => {
                if let Some(subscriber) = self.subscribers.get_mut(&id) {
                    subscriber.credit = subscriber.credit.saturating_add(credit);
                    subscriber.send(&self.answered);
                }
            }
            Message::Close(id) => {
                if let Some(Subscriber { plan, .. }) = self.subscribers.remove(&id)
                    && let Some(answered) = self.answered.get_mut(&plan)
                {
                    answered.subscribers -= 1;
                    if answered.subscribers == 0 {
                        self.answered.remove(&plan);
                    }
                }
            }
            Message::WakeAt(..) | Message::GiveUp(..) | Message::Nudge => {}
        }
    }

    /// The present answer, for one more subscriber.
    fn ask(&mut self, question: Question) -> Result<Arc<Changes>> {
        let versions = question.graphs.values().map(|graph| graph.readable_version());
        let versions = versions.collect::<Result<Vec<_>>>()?;
        if let Some(known) = self.answered.get_mut(&question.plan) {
            let unseen = question.graphs.values().any(|graph| graph.changes_unseen());
            if unseen || known.retry.is_some() || known.versions != versions {
                known.renew(versions, self.memory).map_err(|failure| failure.error)?;
            }
            known.subscribers += 1;
            return Ok(known.answer.clone());
        }
        let answer = Arc::new(question.answer(self.memory).map_err(|failure| failure.error)?);
        let plan = question.plan.clone();
        let answered = CachedAnswer {
            question,
            versions,
            retry: None,
            answer: answer.clone(),
            subscribers: 1,
        };
        self.answered.insert(plan, answered);
        Ok(answer)
    }

    fn follow_changes(&mut self) {
        let mut present = BTreeMap::new();
        self.answered.retain(|plan, known| {
            let version = |(iri, graph): (&Iri, &Arc<Graph>)| {
                *present.entry(iri.clone()).or_insert_with(|| graph.version())
            };
            let versions: Vec<_> = known.question.graphs.iter().map(version).collect();
            let due = known.retry.is_some_and(|retry| retry <= eywa_clock::instant());
            if versions == known.versions && !due {
                return true;
            }
            match known.renew(versions.clone(), self.memory) {
                Ok(()) => true,
                Err(AnswerError { error, may_pass: true }) => {
                    tracing::warn!("running queries keep the last answer from a graph: {error}");
                    (known.versions, known.retry) = (versions, Some(eywa_clock::instant() + RETRY));
                    true
                }
                Err(AnswerError { error, may_pass: false }) => {
                    tracing::warn!("a query cannot follow the change of a graph: {error}");
                    for (_, mut subscriber) in
                        self.subscribers.extract_if(|_, subscriber| subscriber.plan == *plan)
                    {
                        (subscriber.replies)(Reply::Failed(error.clone()));
                    }
                    false
                }
            }
        });
        self.subscribers.values_mut().for_each(|subscriber| subscriber.send(&self.answered));
    }
}

impl Question {
    fn may_change(&self) -> bool {
        self.graphs.values().any(|graph| graph.may_change())
    }

    fn answer(&self, memory: usize) -> Result<Changes, AnswerError> {
        let graphs = self.graphs.iter().map(|(iri, graph)| Ok((iri.clone(), graph.snapshot()?)));
        let graphs = graphs.collect::<Result<_>>();
        let graphs = RefCell::new(graphs.map_err(|error| AnswerError { error, may_pass: true })?);
        let snapshots = Snapshots { graphs, memory };
        let checked =
            self.graphs.values().try_for_each(|graph| graph.check_terms(&snapshots, memory));
        checked.map_err(|error| AnswerError { error, may_pass: true })?;
        answer(&self.plan, &snapshots, memory).map_err(|error| {
            let may_pass = snapshots.graphs.borrow().values().any(GraphSnapshot::was_interrupted);
            AnswerError { error, may_pass }
        })
    }
}

impl CachedAnswer {
    fn renew(&mut self, versions: Vec<u64>, memory: usize) -> Result<(), AnswerError> {
        let answer = self.question.answer(memory)?;
        if answer != *self.answer {
            self.answer = Arc::new(answer);
        }
        (self.versions, self.retry) = (versions, None);
        Ok(())
    }
}

impl Subscriber {
    /// A slow subscriber skips versions, so it holds one old answer at most.
    fn send(&mut self, answered: &HashMap<Plan, CachedAnswer>) {
        while self.credit > 0 {
            let Some((all, sent)) = self.sending.take().or_else(|| self.news(answered)) else {
                return;
            };
            let changes = part_of(&all, sent);
            let sent = sent + changes.len();
            let complete = sent == all.counts.len();
            self.sending = (!complete).then_some((all, sent));
            self.credit -= 1;
            (self.replies)(Reply::Answer { changes, complete });
        }
    }

    fn news(&mut self, answered: &HashMap<Plan, CachedAnswer>) -> Option<(Arc<Changes>, usize)> {
        let known = answered.get(&self.plan)?;
        if !known.question.may_change() || Arc::ptr_eq(&known.answer, &self.has) {
            return None;
        }
        let old = std::mem::replace(&mut self.has, known.answer.clone());
        let changes = self.has.since(&old);
        (!changes.is_empty()).then(|| (Arc::new(changes), 0))
    }
}

/// The changes from `start` on that fill one part.
fn part_of(all: &Changes, start: usize) -> Changes {
    let (mut end, mut bytes) = (start, 0);
    while end < all.len() && bytes < PART_BYTES {
        let cells = all.rows.vectors().iter().map(|vector| vector.peek(end).memory());
        bytes += size_of::<i64>() + cells.sum::<usize>();
        end += 1;
    }
    Changes { rows: all.rows.slice(start..end), counts: all.counts[start..end].to_vec() }
}

impl Tables for Snapshots {
    fn scan(&self, graph: &Iri, table: usize, select: &Select) -> Result<Columns> {
        let mut graphs = self.graphs.borrow_mut();
        graphs.get_mut(graph).ok_or_else(|| not_offered(graph))?.scan(table, select, self.memory)
    }
}
