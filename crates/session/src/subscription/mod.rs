//! The work functions that a session has at its sources, each once, however many runs read it.
//!
//! A subscription numbers the batches that it receives, and each run reads them at its own pace. The
//! source is paced by the fastest run. One that falls behind reads on in the subscription's journal.

mod batches;
mod identity;
mod link;
mod work;

pub(crate) use identity::{BUDGET, identity_of, weight};
pub(crate) use link::{JUMP, Outage, SourceClock, WorkFailure, run_on};
pub(crate) use work::{Demand, SharedWork};

use crate::folder::Folders;
use crate::requests::{ArrivedReply, Requester};
use eywa_journal::{Journal, Retention};
use eywa_model::{Cursor, Description, Output, Pace, Sources, Time};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

/// A stored subscription keeps its number across restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct SubscriptionId(pub u64);

/// Where a query begins in a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Opening {
    /// It sees the rows that arrive from this time on, by the source's clock.
    pub since: Time,
    /// It also sees earlier rows, from this event time on.
    pub history: Option<Time>,
}

/// What a run needs of a stream.
pub(crate) struct Wanted<'a> {
    pub description: &'a Arc<Description>,
    /// The source's clock.
    pub now: Time,
    pub opening: Opening,
    /// Rows that were due before this no longer count.
    pub from: Time,
    pub outputs: &'a [&'a Output],
    /// Set if the subscription is to outlast the process. See [`identity_of`].
    pub identity: Option<u64>,
    pub needs_journal: bool,
    /// It can use a subscription that was opened before it was registered.
    pub joins_later: bool,
    pub sharing: Sharing,
    /// See [`StreamWork::predecessor`](eywa_model::StreamWork::predecessor).
    pub predecessor: Option<Cursor>,
    /// A worker can read it, if no other run does.
    pub is_for_workers: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Sharing {
    Freely,
    /// Only where the outputs are just its own, so that a refusal is known to be its own too.
    EqualWork,
    /// It takes a new subscription, which nobody joins as it starts.
    Not,
}

/// Why a subscription stays though no run reads it.
#[derive(Clone, Copy)]
pub(crate) enum Claim {
    /// Its query is on the way to a run.
    Pending,
    /// Its query may be registered again.
    Resting,
}

#[derive(Default)]
pub(crate) struct Subscriptions {
    all: BTreeMap<SubscriptionId, SharedWork>,
    by_request: foldhash::HashMap<crate::requests::RequestKey, SubscriptionId>,
    issued: u64,
}

impl Subscriptions {
    /// Finds the journals that an earlier process has left.
    pub fn stored(folders: &Folders) -> io::Result<Self> {
        let mut found = Self::default();
        for (id, path) in folders.journals()? {
            found.issued = found.issued.max(id.0);
            match Journal::open(path.clone())? {
                Some(journal) => _ = found.all.insert(id, SharedWork::stored(journal)),
                None => crate::folder::remove(&path),
            }
        }
        Ok(found)
    }

    /// Sees that no new subscription gets a number that a checkpoint knows.
    pub fn reserve(&mut self, id: SubscriptionId) {
        self.issued = self.issued.max(id.0);
    }

    pub fn get(&self, id: SubscriptionId) -> Option<&SharedWork> {
        self.all.get(&id)
    }

    pub fn get_mut(&mut self, id: SubscriptionId) -> Option<&mut SharedWork> {
        self.all.get_mut(&id)
    }

    pub fn ids(&self) -> impl Iterator<Item = SubscriptionId> {
        self.all.keys().copied()
    }

    pub fn has_live(&self) -> bool {
        self.all.values().any(SharedWork::is_live)
    }

    /// Whether the subscription `id` gives what is wanted, from its batch `first` on if that is given.
    pub fn serves(&self, id: SubscriptionId, wanted: &Wanted<'_>, first: Option<u64>) -> bool {
        wanted.sharing != Sharing::Not
            && self.get(id).is_some_and(|work| work.serves(wanted, first))
    }

    /// A subscription that has all that is wanted, or else a new one. `preferred` are tried first.
    pub fn choose(&mut self, wanted: &Wanted<'_>, preferred: &[SubscriptionId]) -> SubscriptionId {
        let others = self.all.iter().filter(|(_, work)| work.has_predecessor_of(wanted));
        let mut candidates = preferred.iter().chain(others.clone().map(|(id, _)| id)).copied();
        let draft = || {
            others
                .clone()
                .find(|(_, work)| !wanted.is_for_workers && work.has_room(wanted))
                .map(|(id, _)| *id)
        };
        if let Some(id) = candidates.find(|id| self.serves(*id, wanted, None)).or_else(draft) {
            return id;
        }
        self.issued += 1;
        self.all.insert(SubscriptionId(self.issued), SharedWork::new(wanted));
        SubscriptionId(self.issued)
    }

    /// Has a subscription give what is wanted. Returns the number that each output has in it.
    pub fn join(
        &mut self,
        id: SubscriptionId,
        wanted: &Wanted<'_>,
        through: Option<Arc<dyn Sources>>,
        folders: &mut Folders,
    ) -> Vec<usize> {
        let Some(work) = self.all.get_mut(&id) else { return Vec::new() };
        if wanted.needs_journal && !work.batches.has_journal() {
            work.batches.begin_journal(folders.journal(id, wanted.identity.is_some()));
        }
        work.join(wanted, through)
    }

    /// Takes a reply to a work function. Any other reply is given back.
    pub fn deliver(&mut self, delivery: ArrivedReply) -> Option<ArrivedReply> {
        let Some(id) = self.by_request.get(&delivery.key) else { return Some(delivery) };
        let work = self.all.get_mut(id).filter(|work| work.request() == Some(delivery.key))?;
        work.take(delivery);
        None
    }

    /// Tells the sources what the runs want, and frees the batches that all have read. While a
    /// query `is_starting` they are kept, since it may join where it was registered.
    pub fn settle(
        &mut self,
        demands: impl Iterator<Item = (SubscriptionId, Demand)>,
        is_starting: bool,
        requester: &mut Requester<'_>,
    ) {
        for (id, demand) in demands {
            self.all.entry(id).and_modify(|work| work.want(demand));
        }
        for (id, work) in &mut self.all {
            self.by_request.extend(work.settle(is_starting, requester).map(|key| (key, *id)));
        }
    }

    /// Stops the outputs that are not `read`, and the work functions that have none left. Their
    /// journals go too, unless a query that is in no run has a `claim` to them.
    pub fn sweep(
        &mut self,
        read: &BTreeMap<SubscriptionId, Vec<usize>>,
        claim: impl Fn(SubscriptionId, &SharedWork) -> Option<Claim>,
    ) {
        self.all.retain(|id, work| {
            match (read.get(id), claim(*id, work).filter(|_| work.batches.has_journal())) {
                (_, Some(Claim::Pending)) => {}
                (Some(outputs), _) => work.narrow(outputs),
                (None, Some(Claim::Resting)) => work.close(),
                (None, None) => {
                    work.batches.delete_journal();
                    return false;
                }
            }
            true
        });
        let all = &self.all;
        self.by_request
            .retain(|key, id| all.get(id).is_some_and(|own| own.request() == Some(*key)));
    }

    /// Writes what the journals have gathered, and deletes what nobody needs of them.
    pub fn tend(&mut self, needs: &BTreeMap<SubscriptionId, Retention>) {
        for (id, work) in &mut self.all {
            work.batches.tend(needs.get(id).copied());
        }
    }

    /// Stores how far each work function has come, at a clean stop.
    pub fn close(&mut self) {
        self.all.values_mut().for_each(SharedWork::close);
    }
}

impl Wanted<'_> {
    fn pace(&self) -> Pace {
        self.description.pace().unwrap_or(Pace::Recorded)
    }
}
