//! The parts of a request that handlers take. A part that is malformed gets a `Problem`.

use super::ApiFailure;
use crate::entry::RegistryEntry;
use crate::registry::Registry;
use axum::Json;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use eywa_model::Diagnostic;
use serde::de::DeserializeOwned;
use std::sync::Arc;

const LARGEST_REQUEST: usize = 2 << 20;

/// The query that the path's `{name}` stands for.
pub(super) struct Named(pub Arc<RegistryEntry>);

/// The path's `{name}`, whether or not a query has it.
pub(super) struct PathName(pub String);

/// The parameters after the path.
pub(super) struct Parameters<T>(pub T);

/// A body in JSON.
pub(super) struct Posted<T>(pub T);

impl FromRequestParts<Arc<Registry>> for Named {
    type Rejection = ApiFailure;

    async fn from_request_parts(
        parts: &mut Parts,
        registry: &Arc<Registry>,
    ) -> Result<Self, ApiFailure> {
        let PathName(name) = PathName::from_request_parts(parts, registry).await?;
        Ok(Self(registry.get(&name).await?))
    }
}

impl<S: Send + Sync> FromRequestParts<S> for PathName {
    type Rejection = ApiFailure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiFailure> {
        let name = Path::<String>::from_request_parts(parts, state).await;
        Ok(Self(name.map_err(|error| failure(error.status(), error.body_text()))?.0))
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Parameters<T> {
    type Rejection = ApiFailure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiFailure> {
        let parameters = Query::try_from_uri(&parts.uri);
        Ok(Self(parameters.map_err(|error| failure(error.status(), error.body_text()))?.0))
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Posted<T> {
    type Rejection = ApiFailure;

    async fn from_request(request: Request, _: &S) -> Result<Self, ApiFailure> {
        let kind = request.headers().get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let kind = kind.and_then(|kind| kind.split(';').next()).unwrap_or_default().trim();
        if !kind.eq_ignore_ascii_case("application/json") {
            let message = "send the header `Content-Type: application/json`".to_owned();
            return Err(failure(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
        }
        let body = eywa_http::read_body(request.into_body(), LARGEST_REQUEST).await?;
        let body = Json::from_bytes(&body);
        Ok(Self(body.map_err(|error| failure(error.status(), error.body_text()))?.0))
    }
}

fn failure(status: StatusCode, message: String) -> ApiFailure {
    ApiFailure(status, Diagnostic::new(message))
}
