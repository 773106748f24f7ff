//! One scan: which CSEs this source serves, and the containers on them.

use crate::address::{Cse, ResourceAddress, last_name};
use crate::client::{
    AT_ONCE, CseClient, CseFailure, CseResult, NO_PRIVILEGE, RequestTarget, optional,
};
use crate::connector::ConnectorContext;
use crate::labels;
use crate::registration::{CLAIM, is_claimed};
use crate::resource::{Container, INFRASTRUCTURE, Instance, Remote, Resource};
use crate::subscription;
use eywa_model::{Diagnostic, Labels};
use futures_util::{StreamExt, TryStreamExt, stream};
use std::collections::{BTreeMap, BTreeSet};

const MAX_CSES: usize = 1000;

#[derive(Default)]
pub(crate) struct ContainerSurvey {
    pub containers: BTreeMap<ResourceAddress, Labels>,
    /// Those that there was no room to describe.
    pub left_out: BTreeSet<ResourceAddress>,
    /// The IDs of the CSEs on which this source has no other container to serve.
    pub settled: BTreeSet<String>,
    /// The containers on which this source has a subscription.
    pub subscribed: Vec<ResourceAddress>,
    /// Why a part of the tree could not be seen.
    pub troubles: Vec<Diagnostic>,
}

/// What is reached through one neighbour of the source's own CSE.
#[derive(Default)]
struct Branch {
    served: Vec<Cse>,
    claimed: Vec<Cse>,
    /// The IDs of the CSEs below those that are claimed.
    beyond: Vec<String>,
}

impl ContainerSurvey {
    pub async fn take(context: &ConnectorContext, home: &Cse) -> Self {
        let mut survey = Self::default();
        let mut visited = BTreeSet::from([home.id.clone()]);
        let listed = context.settings.remote.iter().map(|cse| Remote {
            id: cse.id.clone(),
            base: cse.name.clone(),
            kind: None,
            descendants: None,
        });
        let mut neighbours = survey.note(home, remotes(&context.client, home).await);
        neighbours.extend(listed);
        let mut all = Branch { served: vec![home.clone()], ..Branch::default() };
        for neighbour in neighbours {
            let branch = survey.explore(context, neighbour, &mut visited).await.unwrap_or_default();
            all.served.extend(branch.served);
            all.claimed.extend(branch.claimed);
            all.beyond.extend(branch.beyond);
        }
        for cse in &all.served {
            let scanned = survey.scan(context, cse).await;
            survey.note(cse, scanned);
        }
        for cse in all.served.iter().chain(&all.claimed) {
            let subscribed = survey.note(cse, subscription::find(context, cse).await);
            survey.subscribed.extend(subscribed);
        }
        survey.settled.extend(all.claimed.into_iter().map(|cse| cse.id).chain(all.beyond));
        survey
    }

    /// `None` for the branch that leads up: a registration looks the same from both its ends, but
    /// only that branch holds the infrastructure node.
    async fn explore(
        &mut self,
        context: &ConnectorContext,
        neighbour: Remote,
        visited: &mut BTreeSet<String>,
    ) -> Option<Branch> {
        let (mut branch, mut waiting) = (Branch::default(), vec![neighbour]);
        while let Some(remote) = waiting.pop() {
            let Some(cse) = Cse::new(&remote.id, &remote.base) else { continue };
            if !visited.insert(cse.id.clone()) {
                continue;
            }
            if remote.kind == Some(INFRASTRUCTURE) {
                return None;
            }
            if visited.len() > MAX_CSES {
                let many = format!("there are more than {MAX_CSES} remote CSEs");
                self.troubles.push(Diagnostic::new(many).help("run sources further down"));
                break;
            }
            let client = &context.client;
            let claimed = if context.stays { is_claimed(client, &cse).await } else { Ok(false) };
            match self.note(&cse, claimed.map(Some)) {
                Some(true) => {
                    let below = remote.descendants.iter().flatten().take(MAX_CSES);
                    branch.beyond.extend(below.filter_map(|id| last_name(id)).map(String::from));
                    branch.claimed.push(cse);
                }
                Some(false) => {
                    waiting.extend(self.note(&cse, remotes(client, &cse).await));
                    branch.served.push(cse);
                }
                None => {}
            }
        }
        branch.beyond.retain(|id| !visited.contains(id));
        Some(branch)
    }

    async fn scan(&mut self, context: &ConnectorContext, cse: &Cse) -> CseResult<()> {
        let client = &context.client;
        let all: BTreeSet<_> = client.discover::<Container>(cse, &[]).await?.into_iter().collect();
        let is_stream =
            |at: &&ResourceAddress| at.name() != CLAIM && !labels::is_metadata(at, &all);
        let streams: Vec<_> = all.iter().filter(is_stream).collect();
        let room = context.settings.max_containers.saturating_sub(self.containers.len());
        let wanted = || streams.iter().copied().take(room);

        let describers = wanted().flat_map(labels::describers).filter(|at| all.contains(at));
        let mut metadata = BTreeMap::new();
        for describer in describers.collect::<BTreeSet<_>>() {
            let latest = readable::<Instance>(client, &describer.child("la")).await?;
            if let Some(content) = latest.and_then(|latest| latest.content) {
                metadata.insert(describer, labels::of_metadata(&content));
            }
        }
        let describe = async |address: &ResourceAddress| {
            let container = readable::<Container>(client, address).await?;
            Ok(container.map(|container| {
                let describers = labels::describers(address);
                let metadata = describers.iter().filter_map(|at| metadata.get(at));
                let own = container.labels.unwrap_or_default();
                (address.clone(), labels::of_container(address, metadata, &own))
            }))
        };
        let found = stream::iter(wanted()).map(describe).buffer_unordered(AT_ONCE);
        self.containers.extend(found.try_collect::<Vec<_>>().await?.into_iter().flatten());
        if streams.len() > room {
            let (id, left_out) = (&cse.id, streams.len() - room);
            let error = format!("{left_out} containers of the CSE {id} are not offered");
            self.troubles.push(Diagnostic::new(error).help("raise `max_containers`"));
        }
        self.left_out.extend(streams.into_iter().skip(room).cloned());
        self.settled.insert(cse.id.clone());
        Ok(())
    }

    /// One CSE's failure must not hide the others.
    fn note<T: Default>(&mut self, cse: &Cse, answer: CseResult<T>) -> T {
        answer.unwrap_or_else(|failure| {
            self.troubles.push(failure.explain(format_args!("scan the CSE {}", cse.id)));
            T::default()
        })
    }
}

/// The CSEs that are registered with this one, or that it is registered with.
async fn remotes(client: &CseClient, cse: &Cse) -> CseResult<Vec<Remote>> {
    let mut remotes = Vec::new();
    for address in client.discover::<Remote>(cse, &[]).await?.iter().take(MAX_CSES) {
        remotes.extend(readable(client, address).await?);
    }
    Ok(remotes)
}

/// `None` for what the originator may discover but not read, and for what has just been deleted.
async fn readable<R: Resource>(
    client: &CseClient,
    address: &ResourceAddress,
) -> CseResult<Option<R>> {
    match client.retrieve(RequestTarget::At(address)).await {
        Err(CseFailure::Refused(NO_PRIVILEGE, _)) => Ok(None),
        answer => optional(answer),
    }
}
