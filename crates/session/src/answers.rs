//! The static answers that queries need. Equal ones are asked for once, and follow their graphs.

use crate::inbox::{Letter, Line, Post, Ticket};
use eywa_engine::Tables;
use eywa_model::{
    Changes, Columns, Diagnostic, GraphWork, Iri, Op, Plan, Reply, Request, Result, Select,
};
use foldhash::HashMap;

/// How many parts of an answer may be on their way.
const CREDIT: u32 = 4;

#[derive(Default)]
pub(crate) struct Answers {
    answers: HashMap<Plan, Answer>,
    leaves: HashMap<Ticket, Plan>,
}

struct Answer {
    line: Line,
    contents: Option<Changes>,
    /// What has arrived so far of the answer, or of a change to it.
    incoming: Changes,
    failure: Option<Diagnostic>,
}

/// What a letter meant for the users of an answer.
pub(crate) enum News {
    None,
    /// It has not been applied yet: see [`Answers::apply`].
    Changed(Plan, Changes),
    Unreachable(Plan, Diagnostic),
    Failed(Plan, Diagnostic),
}

/// The `Answer` leaves of a plan, each once.
pub(crate) fn leaves_of(plan: &Plan) -> Vec<Plan> {
    let (mut leaves, mut seen) = (Vec::new(), foldhash::HashSet::default());
    plan.walk(&mut |part| {
        if matches!(part.op(), Op::Answer { .. }) && seen.insert(part) {
            leaves.push(part.clone());
        }
    });
    leaves
}

impl Answers {
    /// Asks for those that have not been asked for. `None` until all are there.
    pub fn poll(&mut self, leaves: &[Plan], post: &mut Post<'_>) -> Option<Result<()>> {
        let mut complete = true;
        for leaf in leaves {
            let Op::Answer { graph, source, plan, .. } = leaf.op() else { continue };
            let answer = self.answers.entry(leaf.clone()).or_insert_with(|| {
                let line = post.open(Request::Graph(GraphWork {
                    graph: graph.clone(),
                    source: *source,
                    plan: plan.clone(),
                }));
                line.subscription.credit(CREDIT);
                self.leaves.insert(line.ticket, leaf.clone());
                Answer { line, contents: None, incoming: Changes::new(leaf.width()), failure: None }
            });
            if let Some(failure) = &answer.failure {
                return Some(Err(failure.clone()));
            }
            complete &= answer.contents.is_some();
        }
        complete.then_some(Ok(()))
    }

    /// The shared copy of a leaf that has been asked for.
    pub fn shared(&self, leaf: &Plan) -> Plan {
        self.answers.get_key_value(leaf).map_or(leaf, |(own, _)| own).clone()
    }

    pub fn contents(&self, leaf: &Plan) -> Option<&Changes> {
        self.answers.get(leaf)?.contents.as_ref()
    }

    pub fn takes(&self, ticket: Ticket) -> bool {
        self.leaves.contains_key(&ticket)
    }

    pub fn deliver(&mut self, letter: Letter) -> News {
        let Some(leaf) = self.leaves.get(&letter.ticket).cloned() else { return News::None };
        let Some(answer) = self.answers.get_mut(&leaf) else { return News::None };
        match letter.reply {
            Reply::Answer { changes, complete } => {
                answer.line.subscription.credit(1);
                if changes.rows.width() == leaf.width() {
                    answer.incoming.append(&changes, 1);
                }
                if !complete {
                    return News::None;
                }
                let whole = std::mem::replace(&mut answer.incoming, Changes::new(leaf.width()));
                if answer.contents.is_none() {
                    answer.contents = Some(whole);
                } else if !whole.is_empty() {
                    return News::Changed(leaf, whole);
                }
                News::None
            }
            Reply::Refused(why) | Reply::Failed(why) => {
                answer.failure = Some(why.clone());
                News::Failed(leaf, why)
            }
            Reply::Unreachable(why) => News::Unreachable(leaf, why),
            _ => News::None,
        }
    }

    pub fn apply(&mut self, leaf: &Plan, changes: &Changes) {
        if let Some(contents) =
            self.answers.get_mut(leaf).and_then(|answer| answer.contents.as_mut())
        {
            *contents = changed(contents, changes);
        }
    }

    /// The rows of a plan over answers, and also those that it has after `change`.
    pub fn rows(&self, plan: &Plan, change: Option<(&Plan, &Changes)>) -> Option<Columns> {
        /// A static join that needs more is not worth working out for its keys alone.
        const MEMORY: usize = 16 << 20;
        if let Some(contents) = self.contents(plan).filter(|_| change.is_none()) {
            return Some(contents.rows.clone());
        }
        let mut rows =
            eywa_engine::answer(plan, &Known { answers: self, change: None }, MEMORY).ok()?.rows;
        if change.is_some() {
            rows.append(
                &eywa_engine::answer(plan, &Known { answers: self, change }, MEMORY).ok()?.rows,
            );
        }
        Some(rows)
    }

    /// Drops the answers that nobody needs any more.
    pub fn retain(&mut self, is_wanted: impl Fn(&Plan) -> bool) {
        self.answers.retain(|leaf, _| is_wanted(leaf));
        self.leaves.retain(|_, leaf| is_wanted(leaf));
    }
}

/// The client's view of static data: answers, and no tables.
struct Known<'a> {
    answers: &'a Answers,
    change: Option<(&'a Plan, &'a Changes)>,
}

impl Tables for Known<'_> {
    fn scan(&self, graph: &Iri, _: usize, _: &Select) -> Result<Columns> {
        Err(Diagnostic::new(format!("the tables of <{graph}> are at its source")))
    }

    fn answered(&self, leaf: &Plan) -> Option<Changes> {
        let contents = self.answers.contents(leaf)?;
        Some(match self.change {
            Some((changed_leaf, changes)) if changed_leaf == leaf => changed(contents, changes),
            _ => contents.clone(),
        })
    }
}

fn changed(contents: &Changes, changes: &Changes) -> Changes {
    let mut both = contents.clone();
    both.append(changes, 1);
    both.consolidated()
}
