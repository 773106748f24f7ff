//! `/api/overview`: all that a dashboard shows of the service, in one short answer.
//!
//! A browser has six connections to a host for all its windows. So the console asks for this once a
//! second, and holds no stream of events open.

use super::openapi::NoStore;
use super::survey::NetworkSnapshot;
use super::{ApiFailure, SharedRegistry};
use crate::status::QueryInfo;
use axum::Json;
use axum::extract::State;
use serde::Serialize;
use std::time::Duration;
use utoipa::ToSchema;

/// The sources go on counting rows for this long after a request, so that the next one has rates.
const LEASE: Duration = Duration::from_secs(5);

/// The service at one moment.
#[derive(Serialize, ToSchema)]
pub(super) struct Overview {
    /// Why no query goes on, as when the store cannot be written.
    problem: Option<String>,
    /// All queries.
    queries: Vec<QueryInfo>,
    network: NetworkSnapshot,
}

/// Gives the state of all queries, streams and graphs.
///
/// The streams have rates only while it is asked for at least every 5 s.
#[utoipa::path(get, path = "/api/overview", tag = "service", responses(
    (status = 200, description = "The state", body = Overview),
    NoStore,
))]
pub(super) async fn overview(
    State(registry): SharedRegistry,
) -> Result<Json<Overview>, ApiFailure> {
    let mut receiver = registry.lookout.look();
    let network = receiver.wait_for(Option::is_some).await.ok().and_then(|latest| latest.clone());
    registry.tasks.spawn(async move {
        tokio::time::sleep(LEASE).await;
        drop(receiver);
    });
    let (problem, queries) = (registry.runner.trouble(), registry.list().await?);
    Ok(Json(Overview { problem, queries, network: network.unwrap_or_default() }))
}
