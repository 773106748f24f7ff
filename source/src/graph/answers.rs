//! The graphs' thread: it has each plan answered once, sends the answer in parts as credit allows,
//! and sends the difference when a graph has changed.

use super::evaluation::{AnswerError, GraphEvaluation};
use super::{GraphDesk, Question};
use crate::mailbox::{Inbox, Message, Ticket};
use eywa_model::{Changes, Diagnostic, Plan, Reply, ReplySink, Result};
use foldhash::HashMap;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Plans are evaluated one after the other, which bounds their memory, unless one takes this long.
const PATIENCE: Duration = Duration::from_millis(100);
/// How often the graphs that someone follows are looked at.
const POLL: Duration = Duration::from_millis(500);
/// How soon a database that was out of reach is tried again, if no refresh comes first.
const RETRY: Duration = Duration::from_secs(5);
/// A part of an answer is full at this many bytes of cells.
const PART_BYTES: usize = 128 << 10;

struct CachedAnswer {
    question: Question,
    /// The versions that the graphs had when they were last looked at.
    versions: Vec<u64>,
    /// When to try again, after a database was out of reach.
    retry: Option<Instant>,
    answer: Arc<Changes>,
    subscribers: usize,
    /// How many evaluations have been begun, and whether one more is in the queue.
    evaluations: u64,
    is_queued: bool,
}

struct Subscriber {
    plan: Plan,
    replies: ReplySink,
    credit: u32,
    /// The number of the evaluation that is to give its first answer, until that has come.
    awaits: Option<u64>,
    /// The answer that the subscriber will have once all of `sending` has been sent.
    has: Arc<Changes>,
    /// The answer or the difference that is being sent, and how many of its rows have been.
    sending: Option<(Arc<Changes>, usize)>,
}

struct GraphServer {
    desk: Arc<GraphDesk>,
    answered: HashMap<Plan, CachedAnswer>,
    subscribers: HashMap<Ticket, Subscriber>,
    queue: VecDeque<Plan>,
    running: Vec<(Plan, GraphEvaluation)>,
}

pub(crate) fn answer_questions(desk: Arc<GraphDesk>, inbox: &Inbox<Question>) {
    let (answered, subscribers, queue, running) = Default::default();
    let mut server = GraphServer { desk, answered, subscribers, queue, running };
    let (mut poll, mut deadline) = (None, None);
    while let Some(messages) = inbox.wait(deadline) {
        messages.for_each(|message| server.take(message));
        if poll.take_if(|poll| *poll <= eywa_clock::instant()).is_some() {
            server.follow_changes();
        }
        if poll.is_none() && server.answered.values().any(|known| known.question.may_change()) {
            poll = Some(eywa_clock::instant() + POLL);
        }
        deadline = server.evaluate().into_iter().chain(poll).min();
    }
}

impl GraphServer {
    fn take(&mut self, message: Message<Question>) {
        match message {
            Message::Open(id, question, mut replies) => {
                let plan = question.plan.clone();
                match self.ask(question) {
                    Ok((has, awaits)) => {
                        let sending = awaits.is_none().then(|| (has.clone(), 0));
                        let subscriber =
                            Subscriber { plan, replies, credit: 0, awaits, has, sending };
                        self.subscribers.insert(id, subscriber);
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
                if let Some(Subscriber { plan, .. }) = self.subscribers.remove(&id) {
                    self.release(&plan);
                }
            }
            Message::WakeAt(..) | Message::GiveUp(..) | Message::Nudge => {}
        }
    }

    /// The last answer for one more subscriber, and the evaluation that it has to wait for if that
    /// answer will not do.
    fn ask(&mut self, question: Question) -> Result<(Arc<Changes>, Option<u64>)> {
        self.follow_edits(&question.plan);
        let versions = question.graphs.values().map(|graph| graph.readable_version());
        let versions = versions.collect::<Result<Vec<_>>>()?;
        let unseen = question.graphs.values().any(|graph| graph.changes_unseen());
        let plan = question.plan.clone();
        let known = self.answered.entry(plan.clone()).or_insert_with(|| {
            let (versions, retry, answer, subscribers, evaluations, is_queued) = Default::default();
            CachedAnswer { question, versions, retry, answer, subscribers, evaluations, is_queued }
        });
        known.subscribers += 1;
        if unseen || known.evaluations == 0 || known.retry.is_some() || known.versions != versions {
            known.renew(versions, &mut self.queue);
        }
        let is_running = self.running.iter().any(|(running, _)| *running == plan);
        let awaits = known.evaluations + u64::from(known.is_queued);
        Ok((known.answer.clone(), (known.is_queued || is_running).then_some(awaits)))
    }

    /// Counts a subscriber less. With the last, the answer goes, and any work on it.
    fn release(&mut self, plan: &Plan) {
        let Some(known) = self.answered.get_mut(plan) else { return };
        known.subscribers -= 1;
        if known.subscribers == 0 {
            self.answered.remove(plan);
            self.running.retain(|(running, _)| running != plan);
            self.queue.retain(|queued| queued != plan);
        }
    }

    fn fail(&mut self, plan: &Plan, error: &Diagnostic, fails: impl Fn(&Subscriber) -> bool) {
        let failed = self.subscribers.extract_if(|_, own| own.plan == *plan && fails(own));
        for (_, mut subscriber) in failed.collect::<Vec<_>>() {
            (subscriber.replies)(Reply::Failed(error.clone()));
            self.release(plan);
        }
    }

    /// Has a plan read what an edit of the node file has made of its graphs.
    fn follow_edits(&mut self, plan: &Plan) {
        let Some(known) = self.answered.get_mut(plan) else { return };
        for graph in known.question.graphs.values_mut() {
            while let Some(successor) = graph.successor.get().cloned() {
                if !successor.has_tables_of(graph) {
                    let iri = &graph.description.iri;
                    let error = Diagnostic::new(format!(
                        "the columns of <{iri}> changed while a query read it"
                    ));
                    return self.fail(plan, &error.help("run the query again"), |_| true);
                }
                *graph = successor;
                known.versions.clear();
            }
        }
    }

    fn follow_changes(&mut self) {
        let plans: Vec<_> = self.answered.keys().cloned().collect();
        plans.iter().for_each(|plan| self.follow_edits(plan));
        let mut present = BTreeMap::new();
        for known in self.answered.values_mut().filter(|known| known.question.may_change()) {
            let graphs = known.question.graphs.iter();
            let versions: Vec<_> = graphs
                .map(|(iri, graph)| *present.entry(iri.clone()).or_insert_with(|| graph.version()))
                .collect();
            let due = known.retry.is_some_and(|retry| retry <= eywa_clock::instant());
            if versions != known.versions || due {
                known.renew(versions, &mut self.queue);
            }
        }
    }

    /// Takes the answers that are ready, and starts the next evaluation if it may. Says when to
    /// call again.
    fn evaluate(&mut self) -> Option<Instant> {
        loop {
            let mut ready = self.running.iter().enumerate();
            if let Some((index, outcome)) =
                ready.find_map(|(at, (_, it))| Some((at, it.take_outcome()?)))
            {
                let (plan, _) = self.running.remove(index);
                self.finish(&plan, outcome);
                continue;
            }
            let is_running = |plan: &Plan| self.running.iter().any(|(running, _)| running == plan);
            let next = self.queue.iter().position(|plan| !is_running(plan))?;
            let free = self.running.last().map(|(_, evaluation)| evaluation.began + PATIENCE);
            if free.is_some_and(|free| free > eywa_clock::instant()) {
                return free;
            }
            let plan = self.queue.remove(next)?;
            if let Some(known) = self.answered.get_mut(&plan) {
                (known.evaluations, known.is_queued) = (known.evaluations + 1, false);
                self.running.push((
                    plan,
                    GraphEvaluation::start(known.question.clone(), self.desk.clone()),
                ));
            }
        }
    }

    fn finish(&mut self, plan: &Plan, outcome: Result<Changes, AnswerError>) {
        let Some(known) = self.answered.get_mut(plan) else { return };
        let number = known.evaluations;
        let is_awaited =
            |subscriber: &Subscriber| subscriber.awaits.is_some_and(|own| own <= number);
        match outcome {
            Ok(answer) => {
                if answer != *known.answer {
                    known.answer = Arc::new(answer);
                }
                let answer = known.answer.clone();
                for subscriber in self.subscribers.values_mut().filter(|own| own.plan == *plan) {
                    if is_awaited(subscriber) {
                        (subscriber.awaits, subscriber.has) = (None, answer.clone());
                        subscriber.sending = Some((answer.clone(), 0));
                    }
                    subscriber.send(&self.answered);
                }
            }
            Err(AnswerError { error, may_pass }) => {
                known.retry = Some(eywa_clock::instant() + RETRY);
                if self.subscribers.values().any(|own| own.plan == *plan && own.awaits.is_none()) {
                    match may_pass {
                        true => tracing::warn!(
                            "running queries keep the last answer from a graph: {error}"
                        ),
                        false => {
                            tracing::warn!("a query cannot follow the change of a graph: {error}")
                        }
                    }
                }
                self.fail(plan, &error, |own| {
                    is_awaited(own) || (own.awaits.is_none() && !may_pass)
                });
            }
        }
    }
}

impl CachedAnswer {
    fn renew(&mut self, versions: Vec<u64>, queue: &mut VecDeque<Plan>) {
        (self.versions, self.retry) = (versions, None);
        if !std::mem::replace(&mut self.is_queued, true) {
            queue.push_back(self.question.plan.clone());
        }
    }
}

impl Subscriber {
    /// A slow subscriber skips versions, so it holds one old answer at most.
    fn send(&mut self, answered: &HashMap<Plan, CachedAnswer>) {
        while self.credit > 0 && self.awaits.is_none() {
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
