//! `/api/queries/{name}/set-aside`: the reports that a query's receivers have refused for good.

use super::extract::{Named, Parameters};
use super::openapi::{BadParameter, NameParameter, NoQuery, NoStore};
use super::{ApiFailure, SharedRegistry};
use crate::outputs::{Selection, SetAside};
use crate::registry::RegistryRefusal;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// How many reports a request chose.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Chosen {
    /// A report counts once for each output that has set it aside.
    pub count: usize,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Page {
    /// Only those of the output at this place among the query's, from 1.
    output: Option<i64>,
    /// Only the report with this number.
    number: Option<i64>,
    /// Begin after the one with this `id`.
    after: Option<i64>,
}

/// Lists the reports that are set aside, oldest first.
///
/// An answer holds at most 256 of them, or about 1 MB. Ask again with `after` until it is empty.
#[utoipa::path(get, path = "/api/queries/{name}/set-aside", tag = "outputs", params(NameParameter, Page), responses(
    (status = 200, description = "The next few", body = [SetAside]),
    BadParameter, NoQuery, NoStore,
))]
pub(super) async fn inspect(
    State(registry): SharedRegistry,
    Named(entry): Named,
    Parameters(Page { output, number, after }): Parameters<Page>,
) -> Result<Json<Vec<SetAside>>, ApiFailure> {
    let which = Selection { output, number };
    let page = registry.store.list_set_aside(entry.account.id, which, after.unwrap_or(0)).await;
    Ok(Json(page.map_err(RegistryRefusal::Broken)?))
}

/// Queues reports that are set aside to be sent again.
///
/// They go before the pending ones. One that is refused again stays set aside.
#[utoipa::path(post, path = "/api/queries/{name}/set-aside/resend", tag = "outputs", params(NameParameter, Selection), responses(
    (status = 202, description = "They are queued", body = Chosen),
    BadParameter, NoQuery, NoStore,
))]
pub(super) async fn resend(
    State(registry): SharedRegistry,
    Named(entry): Named,
    Parameters(which): Parameters<Selection>,
) -> Result<(StatusCode, Json<Chosen>), ApiFailure> {
    let count = registry
        .store
        .queue_set_aside(entry.account.id, which)
        .await
        .map_err(RegistryRefusal::Broken)?;
    entry.outputs.iter().for_each(|output| output.queued.notify_one());
    Ok((StatusCode::ACCEPTED, Json(Chosen { count })))
}

/// Deletes reports that are set aside.
#[utoipa::path(delete, path = "/api/queries/{name}/set-aside", tag = "outputs", params(NameParameter, Selection), responses(
    (status = 200, description = "They are deleted", body = Chosen),
    BadParameter, NoQuery, NoStore,
))]
pub(super) async fn discard(
    State(registry): SharedRegistry,
    Named(entry): Named,
    Parameters(which): Parameters<Selection>,
) -> Result<Json<Chosen>, ApiFailure> {
    let count = registry
        .store
        .discard_set_aside(entry.account.id, which)
        .await
        .map_err(RegistryRefusal::Broken)?;
    Ok(Json(Chosen { count }))
}
