//! Chooses a proxy from the environment, by curl's rules.

use crate::is_loopback;
use axum::http::{HeaderValue, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use std::io;

/// The proxy through which one server is reached.
#[derive(Clone, Debug)]
pub struct Proxy {
    /// It has a port, and no credentials.
    pub(super) uri: Uri,
    pub(super) intercept: Intercept,
}

impl Proxy {
    /// The proxy that curl would use for `server`.
    pub fn for_server(server: &Uri) -> io::Result<Option<Self>> {
        Self::from_variables(server, |name| std::env::var(name).ok())
    }

    /// The same, but none for a server on this machine. Eywa sends a token without TLS only to
    /// such a server, and a proxy must not see it.
    pub fn beyond_loopback(server: &Uri) -> io::Result<Option<Self>> {
        if server.host().is_some_and(is_loopback) { Ok(None) } else { Self::for_server(server) }
    }

    /// As [`for_server`](Self::for_server), with `variable` in place of the environment.
    pub fn from_variables(
        server: &Uri,
        variable: impl Fn(&str) -> Option<String>,
    ) -> io::Result<Option<Self>> {
        let first_set = |names: &[&'static str]| {
            let mut values = names.iter().filter_map(|name| Some((*name, variable(name)?)));
            values.find(|(_, value)| !value.is_empty())
        };
        // `HTTP_PROXY` does not count, since a web server sets it from a request's `Proxy` header.
        let chosen = match server.scheme_str() {
            Some("https") => first_set(&["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"]),
            _ => first_set(&["http_proxy", "all_proxy", "ALL_PROXY"]),
        };
        let Some((name, url)) = chosen else { return Ok(None) };
        let exceptions = first_set(&["no_proxy", "NO_PROXY"]).unwrap_or_default().1;
        // The value may hold a password, so the message does not repeat it.
        let invalid = || io::Error::other(format!("the variable {name} is not a proxy's URL"));
        let matcher = Matcher::builder().all(url).no(exceptions).build_strict();
        let Some(intercept) = matcher.map_err(|_| invalid())?.intercept(server) else {
            return Ok(None);
        };
        let given = intercept.uri();
        let (scheme, host) = given.scheme_str().zip(given.host()).ok_or_else(invalid)?;
        let port = given.port_u16().unwrap_or(if scheme == "https" { 443 } else { 1080 });
        let uri = format!("{scheme}://{host}:{port}").parse().map_err(|_| invalid())?;
        Ok(Some(Self { uri, intercept }))
    }

    /// Where the proxy listens.
    pub fn uri(&self) -> &Uri {
        &self.uri
    }

    /// Whether it reads and forwards the requests to `server`, and does not tunnel them.
    pub(super) fn forwards(&self, server: &Uri) -> bool {
        server.scheme_str() == Some("http")
            && matches!(self.uri.scheme_str(), Some("http" | "https"))
    }

    pub(super) fn authorization(&self) -> Option<&HeaderValue> {
        self.intercept.basic_auth()
    }
}
