//! The HTTP client. It keeps connections open, and never follows a redirect: that could turn a POST
//! into a GET, or take a secret to another host.

mod connector;
mod proxy;

pub use proxy::Proxy;

use crate::tls::{self, Identity};
use axum::body::{Body, Bytes};
use axum::http::header::{self, HeaderMap, HeaderValue};
use axum::http::{Request, Response, Uri};
use base64::prelude::{BASE64_STANDARD, Engine};
use connector::{ProxyConnector, with_tls};
use http_body_util::Full;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use std::error::Error;
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

const USER_AGENT: &str = concat!("eywa/", env!("CARGO_PKG_VERSION"));

/// A client of one server. It limits only the time to connect, so callers set their own timeouts.
pub struct Client {
    http: legacy::Client<HttpsConnector<ProxyConnector>, Full<Bytes>>,
    /// The credentials of a proxy that reads the requests, and does not merely tunnel them.
    proxy_authorization: Option<HeaderValue>,
}

impl Client {
    /// `ca` and `identity` are as for [`tls::client_config`], and apply to the server. A proxy's
    /// certificate is checked against the system's authorities.
    pub fn new(
        server: &Uri,
        proxy: Option<Proxy>,
        ca: Option<&Path>,
        identity: Option<&Identity>,
    ) -> io::Result<Self> {
        let forwarding = proxy.as_ref().filter(|proxy| proxy.forwards(server));
        let proxy_authorization = forwarding.and_then(Proxy::authorization).cloned();
        let config = tls_for(server, ca, identity)?;
        let connector = ProxyConnector::new(proxy)?;
        let http = legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .build(with_tls(config, connector));
        Ok(Self { http, proxy_authorization })
    }

    /// Gives the response once its head has come. A user and a password in the URL are sent as
    /// basic authentication. An error holds neither those nor the URL's path.
    pub async fn send(&self, request: Request<Bytes>) -> io::Result<Response<Body>> {
        let mut request = request.map(Full::new);
        if let Some((uri, authorization)) = split_login(request.uri()) {
            *request.uri_mut() = uri;
            request.headers_mut().entry(header::AUTHORIZATION).or_insert(authorization);
        }
        let headers = request.headers_mut();
        headers.insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));
        if let Some(authorization) = &self.proxy_authorization {
            headers.insert(header::PROXY_AUTHORIZATION, authorization.clone());
        }
        match self.http.request(request).await {
            Ok(response) => Ok(response.map(Body::new)),
            Err(error) => Err(io::Error::other(root_cause(&error))),
        }
    }
}

/// Reads no certificates for a URL that has no TLS.
fn tls_for(
    url: &Uri,
    ca: Option<&Path>,
    identity: Option<&Identity>,
) -> io::Result<tls::rustls::ClientConfig> {
    match url.scheme_str() {
        Some("https") => tls::client_config(ca, identity),
        _ => tls::trusting(Vec::new(), None),
    }
}

/// The URL without its `USER:PASSWORD@`, and the header that stands for that.
fn split_login(uri: &Uri) -> Option<(Uri, HeaderValue)> {
    let (login, host) = uri.authority()?.as_str().rsplit_once('@')?;
    let mut parts = uri.clone().into_parts();
    parts.authority = Some(host.parse().ok()?);
    let mut credentials: Vec<u8> = percent_encoding::percent_decode_str(login).collect();
    if !login.contains(':') {
        credentials.push(b':');
    }
    let value = format!("Basic {}", BASE64_STANDARD.encode(credentials));
    let mut value = HeaderValue::try_from(value).ok()?;
    value.set_sensitive(true);
    Some((Uri::from_parts(parts).ok()?, value))
}

/// The innermost cause of an error, which is the one that a person can act on.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.last().unwrap_or(error).to_string()
}

/// How long a response asks its client to wait. A date is compared with the response's own `Date`
/// if it has one, and only otherwise with `now`, since the two clocks may differ.
pub fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let text = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let date = |text| httpdate::parse_http_date(text).ok();
    let after = text(header::RETRY_AFTER).filter(|after| !after.is_empty())?;
    if after.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(Duration::from_secs(after.parse().unwrap_or(u64::MAX)));
    }
    let now = text(header::DATE).and_then(date).unwrap_or(now);
    Some(date(after)?.duration_since(now).unwrap_or_default())
}
