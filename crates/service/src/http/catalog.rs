//! `/api/streams` and `/api/explain`: what can be asked, and how it would run.

use super::extract::Posted;
use super::openapi::BadRegistration;
use super::{ApiFailure, SharedRegistry};
use crate::registration::Registration;
use crate::registry::RegistryRefusal;
use crate::status::Problem;
use axum::Json;
use axum::extract::State;
use eywa_format::Summary;
use eywa_model::Selector;
use serde::Serialize;
use utoipa::ToSchema;

/// Lists the streams and graphs that the sources offer.
#[utoipa::path(get, path = "/api/streams", tag = "streams", responses(
    (status = 200, description = "All that is offered", body = [Summary]),
    (status = 503, description = "No broker answers", body = Problem),
))]
pub(super) async fn streams(
    State(registry): SharedRegistry,
) -> Result<Json<Vec<Summary>>, ApiFailure> {
    let wait = registry.settings.wait;
    let found = registry.aside(move |sources| eywa_session::find(sources, Selector::All, wait));
    let found = found.await.map_err(RegistryRefusal::Broken)?;
    Ok(Json(found.iter().map(|description| Summary::new(description)).collect()))
}

/// How a query would run.
#[derive(Serialize, ToSchema)]
#[schema(as = Plan)]
pub(super) struct PlanAnswer {
    /// The plan as a tree, and what each source is asked to do.
    text: String,
    /// The selected variables, the three parts of a triple, or `boolean`.
    columns: Vec<String>,
    /// What is doubtful about the query.
    warnings: Vec<Problem>,
}

/// Checks a query and gives its plan, without running it.
#[utoipa::path(post, path = "/api/explain", tag = "queries", request_body = Registration, responses(
    (status = 200, description = "The plan", body = PlanAnswer),
    BadRegistration,
))]
pub(super) async fn explain(
    State(registry): SharedRegistry,
    Posted(request): Posted<Registration>,
) -> Result<Json<PlanAnswer>, ApiFailure> {
    let (heading, explanation) =
        registry.explain(&request).await.map_err(RegistryRefusal::Invalid)?;
    let warnings = explanation.warnings.into_iter().map(Into::into).collect();
    Ok(Json(PlanAnswer { text: explanation.text, columns: heading.columns, warnings }))
}
