//! `/api/network` and `/api/rejected`: how each stream and graph is doing.

use super::extract::Parameters;
use super::openapi::BadParameter;
use super::survey::NetworkSnapshot;
use super::{ApiFailure, SharedRegistry};
use crate::registry::RegistryRefusal;
use crate::status::Problem;
use axum::Json;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use eywa_model::Diagnostic;
use eywa_source::RejectedMessage;
use futures_util::stream;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// Sends the state of the streams and graphs once a second, as server-sent events.
#[utoipa::path(get, path = "/api/network", tag = "streams", responses(
    (status = 200, description = "Server-sent events", content_type = "text/event-stream", body = NetworkSnapshot),
))]
pub(super) async fn network(State(registry): SharedRegistry) -> impl IntoResponse {
    Sse::new(stream::unfold(registry.lookout.look(), async |mut receiver| {
        receiver.changed().await.ok()?;
        let event = Event::default().json_data(&*receiver.wait_for(Option::is_some).await.ok()?);
        Some((event, receiver))
    }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct StreamChoice {
    /// The stream's IRI.
    stream: String,
}

/// A message that was no row, or whose row has lost a cell.
#[derive(Serialize, ToSchema)]
pub(super) struct Rejected {
    /// When it arrived.
    #[schema(format = DateTime)]
    time: String,
    /// What is wrong with it.
    reason: String,
    /// Its first 4 KiB.
    message: String,
    /// Its MQTT topic.
    topic: Option<String>,
}

/// Lists the last ten messages that a stream of the service's own node has rejected, oldest first.
#[utoipa::path(get, path = "/api/rejected", tag = "streams", params(StreamChoice), responses(
    (status = 200, description = "Those since the service started", body = [Rejected]),
    (status = 404, description = "The service's own node has no such stream", body = Problem),
    BadParameter,
))]
pub(super) async fn rejected(
    State(registry): SharedRegistry,
    Parameters(StreamChoice { stream }): Parameters<StreamChoice>,
) -> Result<Json<Vec<Rejected>>, ApiFailure> {
    let messages = registry.settings.node.last_rejected(&stream).ok_or_else(|| {
        let problem = Diagnostic::new(format!("the service's own node has no stream <{stream}>"));
        RegistryRefusal::Unknown(
            problem.help("another source keeps them in its spool's rejected.jsonl"),
        )
    })?;
    let shown = |RejectedMessage { time, reason, message, topic }| Rejected {
        time: time.to_string(),
        reason,
        message,
        topic,
    };
    Ok(Json(messages.into_iter().map(shown).collect()))
}
