//! Decides who may use a server.
//!
//! Any web page can make a browser send requests to loopback. Such a request has the page's Origin,
//! or, if the page's own name was pointed at loopback, that name as its Host. Both are refused.

use crate::is_loopback;
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderValue};
use axum::http::{StatusCode, uri::Authority};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use std::fmt;
use std::sync::Arc;
use subtle::ConstantTimeEq;

const SHORTEST_TOKEN: usize = 16;

/// The rules of one server.
pub struct Guard {
    pub access: Access,
    /// Whether the server has web pages of its own, which may call it. No other page ever may.
    pub serves_pages: bool,
    /// Writes a refusal in the form that this server's clients read.
    pub refuse: fn(Refusal) -> Response,
}

/// What a request must show.
pub enum Access {
    /// A Host that is loopback.
    Loopback,
    /// The token, unless `is_public` holds for the request's path.
    Bearer { token: AccessToken, is_public: fn(&str) -> bool },
    /// A [`AccessToken`] in its path, which the router checks.
    SecretPaths,
}

/// A secret that is long enough not to be guessed, and fit for a header.
#[derive(Clone)]
pub struct AccessToken(String);

/// The error of a token that is too short, or has characters that a header cannot carry.
#[derive(Debug)]
pub struct WeakToken;

/// Why a request is not taken.
#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub message: String,
}

impl AccessToken {
    pub fn new(secret: String) -> Result<Self, WeakToken> {
        let is_visible = secret.bytes().all(|byte| byte.is_ascii_graphic());
        (secret.len() >= SHORTEST_TOKEN && is_visible).then_some(Self(secret)).ok_or(WeakToken)
    }

    /// Compares in constant time.
    pub fn matches(&self, given: &[u8]) -> bool {
        given.ct_eq(self.0.as_bytes()).into()
    }

    fn is_borne_by(&self, authorization: &[u8]) -> bool {
        authorization.split_at_checked("Bearer ".len()).is_some_and(|(scheme, given)| {
            scheme.eq_ignore_ascii_case(b"Bearer ") && self.matches(given.trim_ascii_start())
        })
    }
}

impl WeakToken {
    /// The way out.
    pub const HELP: &str = "make one with `openssl rand -hex 32`";
}

impl fmt::Display for WeakToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a token is {SHORTEST_TOKEN} or more visible ASCII characters")
    }
}

impl std::error::Error for WeakToken {}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }
}

/// As a line of plain text.
impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, self.message + "\n").into_response()
    }
}

impl Guard {
    fn admit(&self, scheme: &str, request: &Request) -> Result<(), Refusal> {
        let forbidden = |message| Refusal::new(StatusCode::FORBIDDEN, message);
        let header = |name| request.headers().get(name).map(HeaderValue::as_bytes);
        // A request's target may be a whole URL, whose host then overrides the header.
        let host = request.uri().authority().cloned();
        let host = host.or_else(|| Authority::try_from(header(header::HOST)?).ok());
        let host = host.ok_or_else(|| forbidden("the request names no Host"))?;
        if let Some(origin) = header(header::ORIGIN) {
            let own = format!("{scheme}://{host}");
            if !self.serves_pages || !origin.eq_ignore_ascii_case(own.as_bytes()) {
                return Err(forbidden("a web page from this Origin may not use this server"));
            }
        }
        match &self.access {
            Access::Loopback if !is_loopback(host.host()) => {
                Err(forbidden("a server with no token answers only to a loopback Host"))
            }
            Access::Bearer { token, is_public }
                if !is_public(request.uri().path())
                    && !header(header::AUTHORIZATION).is_some_and(|it| token.is_borne_by(it)) =>
            {
                let message = "the request does not have the header `Authorization: Bearer TOKEN` \
                    with the right token";
                Err(Refusal::new(StatusCode::UNAUTHORIZED, message))
            }
            _ => Ok(()),
        }
    }
}

/// Stands before every route. Its state is the guard and the server's scheme.
pub(crate) async fn check(
    State((guard, scheme)): State<(Arc<Guard>, &'static str)>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match guard.admit(scheme, &request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => (guard.refuse)(refusal),
    };
    let status = response.status();
    let mut set =
        |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
    set(header::X_CONTENT_TYPE_OPTIONS, "nosniff");
    if status == StatusCode::UNAUTHORIZED {
        set(header::WWW_AUTHENTICATE, "Bearer");
    }
    // A stranger must not hold one of the few connections. Only a client that was let in gets 422.
    if status.is_client_error() && status != StatusCode::UNPROCESSABLE_ENTITY {
        set(header::CONNECTION, "close");
    }
    response
}
