//! Registers the source as an application, and tells sources further up that this CSE is served.
//!
//! The claim is a labelled container that anyone may discover. It outlives the source by a lease,
//! so that no other source takes over during a restart.

use crate::address::{Cse, ResourceAddress};
use crate::client::{CONFLICT, CseClient, CseFailure, CseResult, RELEASE, RequestTarget, optional};
use crate::resource::{Application, Container, Policy, Root, stamp};
use crate::settings::CseSettings;
use eywa_model::Time;
use serde_json::json;

const CLAIM_LABEL: &str = "eywa:source";
pub(crate) const CLAIM: &str = "eywa-source";
const POLICY: &str = "eywa-source-policy";
const REGISTERED: u32 = 4117;
const DISCOVER: u8 = 32;
const EVERYTHING: u8 = 63;

/// Registers unless the CSE knows the originator, and gives the application with its address.
pub(crate) async fn register(
    client: &CseClient,
    settings: &CseSettings,
) -> CseResult<(ResourceAddress, Application)> {
    let (id, root) = (&settings.originator, RequestTarget::Local(&settings.root));
    let application: Application = match client.retrieve(RequestTarget::Local(id)).await {
        Err(CseFailure::Refused(..)) => {
            let attributes = json!({ "rn": id, "api": "Neywa", "rr": false, "srv": [RELEASE] });
            match client.create(root, attributes).await {
                // Another task or process with this originator was quicker.
                Err(CseFailure::Refused(REGISTERED | CONFLICT, _)) => {
                    client.retrieve(RequestTarget::Local(id)).await?
                }
                answer => answer?,
            }
        }
        answer => answer?,
    };
    let root: Root = client.retrieve(root).await?;
    let cse = Cse::new(&root.id, &root.name);
    let cse = cse.ok_or_else(|| CseFailure::Other("the CSE has no usable ID or name".into()))?;
    Ok((cse.root().child(application.name.as_ref().unwrap_or(id)), application))
}

/// Makes or renews the claim.
pub(crate) async fn claim(
    client: &CseClient,
    own: &ResourceAddress,
    settings: &CseSettings,
) -> CseResult<()> {
    let until = Time::now() + settings.lease;
    if optional(client.prolong::<Container>(&own.child(CLAIM), until).await)?.is_some() {
        return Ok(());
    }
    let policy: Policy =
        match optional(client.retrieve(RequestTarget::At(&own.child(POLICY))).await)? {
            Some(policy) => policy,
            None => {
                let owner = json!({ "acor": [settings.originator], "acop": EVERYTHING });
                let rules = [&owner, &json!({ "acor": ["all"], "acop": DISCOVER })];
                let policy =
                    json!({ "rn": POLICY, "pv": { "acr": rules }, "pvs": { "acr": [owner] } });
                client.create(RequestTarget::At(own), policy).await?
            }
        };
    let claim =
        json!({ "rn": CLAIM, "lbl": [CLAIM_LABEL], "acpi": [policy.id], "et": stamp(until) });
    client.create::<Container>(RequestTarget::At(own), claim).await.map(drop)
}

/// Whether a source beside this CSE serves it. A CSE may be slow to delete what has expired.
pub(crate) async fn is_claimed(client: &CseClient, cse: &Cse) -> CseResult<bool> {
    let criteria = [("rn", CLAIM), ("exa", &stamp(Time::now()))];
    let found = client.discover::<Container>(cse, &criteria).await?;
    Ok(found.iter().any(|address| address.name() == CLAIM))
}
