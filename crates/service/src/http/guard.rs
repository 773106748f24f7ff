//! Decides who may use the API.
//!
//! Any web page can make a browser send requests to loopback. Such a request has the page's Origin,
//! or, if the page's own name was pointed at loopback, that name as its Host. Both are refused.

use super::Failure;
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderValue};
use axum::http::{StatusCode, uri::Authority};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use eywa_input::is_loopback;
use eywa_model::Diagnostic;
use std::sync::Arc;
use subtle::ConstantTimeEq;

pub(super) struct Guard {
    pub scheme: &'static str,
    pub token: Option<String>,
}

pub(super) async fn check(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match guard.admit(&request) {
        Ok(()) => next.run(request).await,
        Err(failure) => failure.into_response(),
    };
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    let nosniff = HeaderValue::from_static("nosniff");
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, nosniff);
    response
}

impl Guard {
    fn admit(&self, request: &Request) -> Result<(), Failure> {
        let forbidden = |message| Failure(StatusCode::FORBIDDEN, Diagnostic::new(message));
        let header = |name| request.headers().get(name).map(HeaderValue::as_bytes);
        // HTTP/2 has the host in the URI.
        let host = request.uri().authority().cloned();
        let host = host.or_else(|| Authority::try_from(header(header::HOST)?).ok());
        let host = host.ok_or_else(|| forbidden("the request names no Host"))?;
        let own = format!("{}://{host}", self.scheme);
        if header(header::ORIGIN).is_some_and(|from| !from.eq_ignore_ascii_case(own.as_bytes())) {
            return Err(forbidden("a page from another Origin may not use this service"));
        }
        let Some(token) = &self.token else {
            let refusal = || forbidden("a service with no token answers only to a loopback Host");
            return is_loopback(host.host()).then_some(()).ok_or_else(refusal);
        };
        let given = header(header::AUTHORIZATION).and_then(|value| value.split_at_checked(7));
        let valid = given.is_some_and(|(scheme, given)| {
            scheme.eq_ignore_ascii_case(b"Bearer ") && given.ct_eq(token.as_bytes()).into()
        });
        let path = request.uri().path();
        if valid || path == "/health" || super::console::has(path) {
            return Ok(());
        }
        let problem = Diagnostic::new("the request does not have the service's token")
            .help("give --token-file to `eywa`, or send the header `Authorization: Bearer TOKEN`");
        Err(Failure(StatusCode::UNAUTHORIZED, problem))
    }
}
