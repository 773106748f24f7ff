//! Checks one request, and answers it once its rows are stored.

use super::{Handler, Refusal, read_body};
use crate::live::intake::Tally;
use http::header::{self, HeaderName, HeaderValue};
use http::uri::Authority;
use http::{Method, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use serde_json::json;

use subtle::ConstantTimeEq;
use tokio::sync::{mpsc, oneshot};

/// A body, and the way to tell its sender what became of it.
pub(super) type Post = (Bytes, oneshot::Sender<Tally>);

const STOPPING: Refusal = (StatusCode::SERVICE_UNAVAILABLE, "the source is stopping");

pub(super) struct Gate {
    pub token: Option<String>,
    pub posts: mpsc::Sender<Post>,
}

impl Handler for Gate {
    async fn answer(&self, request: Request<Incoming>) -> Response<Full<Bytes>> {
        let (status, body) = match self.store(request).await {
            Ok(Tally { accepted, first_fault: None, .. }) => {
                (StatusCode::OK, json!({ "accepted": accepted, "rejected": 0 }))
            }
            Ok(Tally { accepted, rejected, first_fault: Some(fault), .. }) => (
                StatusCode::UNPROCESSABLE_ENTITY,
                json!({ "accepted": accepted, "rejected": rejected, "error": fault.to_string() }),
            ),
            Err((status, error)) => (status, json!({ "error": error })),
        };
        let mut response = Response::new(Full::from(format!("{body}\n")));
        *response.status_mut() = status;
        let mut set =
            |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
        set(header::CONTENT_TYPE, "application/json");
        set(header::X_CONTENT_TYPE_OPTIONS, "nosniff");
        match status {
            StatusCode::UNAUTHORIZED => set(header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::METHOD_NOT_ALLOWED => set(header::ALLOW, "POST"),
            _ => None,
        };
        if !matches!(status, StatusCode::OK | StatusCode::UNPROCESSABLE_ENTITY) {
            // A stranger must not hold one of the few connections.
            set(header::CONNECTION, "close");
        }
        response
    }
}

impl Gate {
    async fn store(&self, request: Request<Incoming>) -> Result<Tally, Refusal> {
        self.check(&request)?;
        let body = read_body(request.into_body()).await?;
        let (reply, tally) = oneshot::channel();
        self.posts.send((body, reply)).await.map_err(|_| STOPPING)?;
        tally.await.map_err(|_| STOPPING)
    }

    fn check(&self, request: &Request<Incoming>) -> Result<(), Refusal> {
        let get =
            |name: HeaderName| request.headers().get(name).and_then(|value| value.to_str().ok());
        // Browsers put an Origin on every POST.
        if request.headers().contains_key(header::ORIGIN) {
            return Err((StatusCode::FORBIDDEN, "web pages may not post rows"));
        }
        match &self.token {
            Some(token) if !get(header::AUTHORIZATION).is_some_and(|given| bears(given, token)) => {
                Err((StatusCode::UNAUTHORIZED, "send the header `Authorization: Bearer TOKEN`"))
            }
            None if !get(header::HOST).is_some_and(is_loopback) => {
                Err((StatusCode::FORBIDDEN, "the Host must be localhost or a loopback address"))
            }
            _ if request.method() != Method::POST => {
                Err((StatusCode::METHOD_NOT_ALLOWED, "POST rows to /"))
            }
            _ if request.uri().path() != "/" => Err((StatusCode::NOT_FOUND, "POST rows to /")),
            _ if get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") => {
                Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, "send the body uncompressed"))
            }
            _ => Ok(()),
        }
    }
}

fn bears(authorization: &str, token: &str) -> bool {
    authorization.split_once(' ').is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case("bearer")
            && given.trim().as_bytes().ct_eq(token.as_bytes()).into()
    })
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| crate::is_loopback(authority.host()))
}
