//! The source's subscription to a container. All of one source's have the same name, so
//! it finds them again after a crash, and a lease ends those of a source that never comes back.

use crate::address::{Cse, ResourceAddress};
use crate::client::{CONFLICT, CseFailure, CseResult, RequestTarget, optional};
use crate::connector::ConnectorContext;
use crate::resource::{Subscription, stamp};
use eywa_model::Time;
use serde_json::json;
use std::cell::Cell;

/// The `notificationEventType` of a new child, and the `notificationContentType` that carries it.
const CHILD_CREATED: u8 = 3;
const ALL_ATTRIBUTES: u8 = 1;

/// Counts the beginnings and the ends of attempts to make a subscription.
#[derive(Default)]
pub(crate) struct Attempts(Cell<u64>);

impl Attempts {
    /// How many there have been, unless one is under way.
    pub fn finished(&self) -> Option<u64> {
        self.0.get().is_multiple_of(2).then(|| self.0.get() / 2)
    }

    async fn count<T>(&self, attempt: impl Future<Output = T>) -> T {
        self.0.update(|count| count + 1);
        let outcome = attempt.await;
        self.0.update(|count| count + 1);
        outcome
    }
}

/// Keeps a subscription in place until the future is dropped.
pub(crate) async fn keep(
    context: &ConnectorContext,
    container: &ResourceAddress,
    url: &str,
    attempts: &Attempts,
) {
    let (mut is_made, mut has_warned) = (false, false);
    loop {
        match attempts.count(renew(context, container, url, is_made)).await {
            Ok(()) => (is_made, has_warned) = (true, false),
            Err(_) if has_warned => {}
            Err(failure) => {
                has_warned = true;
                let why = failure.explain(format_args!("subscribe to {container}"));
                tracing::warn!("polling every {}: {why}", context.settings.check);
            }
        }
        tokio::time::sleep(context.settings.renewal()).await;
    }
}

async fn renew(
    context: &ConnectorContext,
    container: &ResourceAddress,
    url: &str,
    is_made: bool,
) -> CseResult<()> {
    let ConnectorContext { client, subscriber, settings, .. } = context;
    let (own, until) = (container.child(subscriber), Time::now() + settings.lease);
    if is_made && optional(client.prolong::<Subscription>(&own, until).await)?.is_some() {
        return Ok(());
    }
    let attributes = json!({
        "rn": subscriber,
        "lbl": [subscriber],
        "nu": [url],
        "nct": ALL_ATTRIBUTES,
        "enc": { "net": [CHILD_CREATED] },
        "et": stamp(until),
    });
    let create = || client.create::<Subscription>(RequestTarget::At(container), attributes.clone());
    match create().await {
        // An earlier one is left, with a secret that is no longer taken.
        Err(CseFailure::Refused(CONFLICT, _)) => {
            client.delete(&own).await?;
            create().await.map(drop)
        }
        answer => answer.map(drop),
    }
}

/// If this fails, the next scan finds the subscription and tries again.
pub(crate) async fn remove(context: &ConnectorContext, container: &ResourceAddress) {
    if let Err(failure) = context.client.delete(&container.child(&context.subscriber)).await {
        context.warnings.warn(failure.explain(format_args!("unsubscribe from {container}")));
    }
}

/// The containers on a CSE that have a subscription of this source.
pub(crate) async fn find(context: &ConnectorContext, cse: &Cse) -> CseResult<Vec<ResourceAddress>> {
    let name = context.subscriber.as_str();
    // Mobius does not find a new resource by its label. OM2M takes no heed of the name.
    let found = context.client.discover::<Subscription>(cse, &[("rn", name)]).await?;
    let own = found.iter().filter(|address| address.name() == name);
    Ok(own.map(ResourceAddress::parent).take(context.settings.max_containers).collect())
}
