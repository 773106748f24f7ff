//! The static answers that queries need. Equal ones are asked for once, and follow their graphs.

use crate::requests::{ArrivedReply, OpenRequest, RequestKey, Requester};
use eywa_engine::Tables;
use eywa_model::{
    Changes, Columns, Diagnostic, GraphWork, Iri, Op, Plan, Reply, Request, Result, Select,
};
use foldhash::HashMap;
use std::cell::OnceCell;
use xxhash_rust::xxh3::xxh3_64;

/// How many parts of an answer may be on their way.
const CREDIT: u32 = 4;

#[derive(Default)]
pub(crate) struct StaticAnswers {
    answers: HashMap<Plan, StaticAnswer>,
    leaves: HashMap<RequestKey, Plan>,
}

struct StaticAnswer {
    request: OpenRequest,
    contents: Option<Changes>,
    /// See [`StaticAnswers::digest`].
    digest: OnceCell<u64>,
    /// What has arrived so far of the answer, or of a change to it.
    incoming: Changes,
    failure: Option<Diagnostic>,
}

/// What a reply meant for the users of an answer.
pub(crate) enum AnswerUpdate {
    None,
    /// It has not been applied yet: see [`StaticAnswers::apply`].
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

impl StaticAnswers {
    /// Asks for those that have not been asked for. `None` until all are there.
    pub fn poll(&mut self, leaves: &[Plan], requester: &mut Requester<'_>) -> Option<Result<()>> {
        let mut complete = true;
        for leaf in leaves {
            let Op::Answer { graph, source, plan, .. } = leaf.op() else { continue };
            let answer = self.answers.entry(leaf.clone()).or_insert_with(|| {
                let request = requester.open(Request::Graph(GraphWork {
                    graph: graph.clone(),
                    source: *source,
                    plan: plan.clone(),
                }));
                request.subscription.credit(CREDIT);
                self.leaves.insert(request.key, leaf.clone());
                StaticAnswer {
                    request,
                    contents: None,
                    digest: OnceCell::new(),
                    incoming: Changes::new(leaf.width()),
                    failure: None,
                }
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

    pub fn takes(&self, key: RequestKey) -> bool {
        self.leaves.contains_key(&key)
    }

    pub fn deliver(&mut self, delivery: ArrivedReply) -> AnswerUpdate {
        let Some(leaf) = self.leaves.get(&delivery.key).cloned() else { return AnswerUpdate::None };
        let Some(answer) = self.answers.get_mut(&leaf) else { return AnswerUpdate::None };
        match delivery.reply {
            Reply::Answer { changes, complete } => {
                answer.request.subscription.credit(1);
                if changes.rows.width() == leaf.width() {
                    answer.incoming.append(&changes, 1);
                }
                if !complete {
                    return AnswerUpdate::None;
                }
                let whole = std::mem::replace(&mut answer.incoming, Changes::new(leaf.width()));
                if answer.contents.is_none() {
                    answer.contents = Some(whole);
                } else if !whole.is_empty() {
                    return AnswerUpdate::Changed(leaf, whole);
                }
                AnswerUpdate::None
            }
            Reply::Refused(why) | Reply::Failed(why) => {
                answer.failure = Some(why.clone());
                AnswerUpdate::Failed(leaf, why)
            }
            Reply::Unreachable(why) => AnswerUpdate::Unreachable(leaf, why),
            _ => AnswerUpdate::None,
        }
    }

    pub fn apply(&mut self, leaf: &Plan, changes: &Changes) {
        if let Some(StaticAnswer { contents: Some(contents), digest, .. }) =
            self.answers.get_mut(leaf)
        {
            (*contents, *digest) = (changed(contents, changes), OnceCell::new());
        }
    }

    /// A hash of an answer's rows, which is the same in every process and for any order of them.
    pub fn digest(&self, leaf: &Plan) -> Option<u64> {
        let StaticAnswer { contents, digest, .. } = self.answers.get(leaf)?;
        let hash = |row: (Vec<_>, i64)| xxh3_64(&postcard::to_stdvec(&row).unwrap_or_default());
        let contents = contents.as_ref()?;
        Some(*digest.get_or_init(|| contents.iter().map(hash).fold(0, u64::wrapping_add)))
    }

    /// The rows of a plan over answers, and also those that it has after `change`.
    pub fn rows(&self, plan: &Plan, change: Option<(&Plan, &Changes)>) -> Option<Columns> {
        /// A static join that needs more is not worth working out for its keys alone.
        const MEMORY: usize = 16 << 20;
        if let Some(contents) = self.contents(plan).filter(|_| change.is_none()) {
            return Some(contents.rows.clone());
        }
        let mut rows =
            eywa_engine::answer(plan, &KnownAnswers { answers: self, change: None }, MEMORY)
                .ok()?
                .rows;
        if change.is_some() {
            rows.append(
                &eywa_engine::answer(plan, &KnownAnswers { answers: self, change }, MEMORY)
                    .ok()?
                    .rows,
            );
        }
        Some(rows)
    }

    /// The rows of a plan that only filters and merges answers, and so is no larger than they are.
    pub fn whole(&self, plan: &Plan) -> Result<Columns> {
        let known = KnownAnswers { answers: self, change: None };
        Ok(eywa_engine::answer(plan, &known, usize::MAX)?.rows)
    }

    /// Drops the answers that nobody needs any more.
    pub fn retain(&mut self, is_wanted: impl Fn(&Plan) -> bool) {
        self.answers.retain(|leaf, _| is_wanted(leaf));
        self.leaves.retain(|_, leaf| is_wanted(leaf));
    }
}

/// The client's view of static data: answers, and no tables.
struct KnownAnswers<'a> {
    answers: &'a StaticAnswers,
    change: Option<(&'a Plan, &'a Changes)>,
}

impl Tables for KnownAnswers<'_> {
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
