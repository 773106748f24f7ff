//! The listening socket, and who may use it.

use super::ApiFailure;
use crate::tasks::Tasks;
use axum::Router;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use eywa_http::tls::Identity;
use eywa_http::{
    Access, AccessToken, BoundServer, Guard, Refusal, ServerLimits, WeakToken, check_exposure,
};
use eywa_model::{Diagnostic, Result};
use std::net::{Ipv4Addr, SocketAddr};

/// Each reader of events holds a connection for as long as it reads.
const LIMITS: ServerLimits = ServerLimits { connections: 512, half_close: false };

/// Where the API listens, and for whom.
#[derive(Clone)]
pub struct HttpSettings {
    pub address: SocketAddr,
    /// What requests must send as their bearer token.
    pub token: Option<String>,
    pub tls: Option<Identity>,
}

impl Default for HttpSettings {
    fn default() -> Self {
        Self { address: (Ipv4Addr::LOCALHOST, 7780).into(), token: None, tls: None }
    }
}

impl HttpSettings {
    /// Fails for settings that are not safe.
    pub(crate) fn guard(&self) -> Result<Guard> {
        check_exposure(self.address, self.token.is_some(), self.tls.is_some()).map_err(
            |exposed| {
                Diagnostic::new(exposed.to_string())
                    .help("give --token-file, --tls-cert and --tls-key")
            },
        )?;
        let access = match self.token.clone().map(AccessToken::new) {
            None => Access::Loopback,
            Some(Ok(token)) => Access::Bearer { token, is_public },
            Some(Err(weak)) => return Err(Diagnostic::new(weak.to_string()).help(WeakToken::HELP)),
        };
        Ok(Guard { access, serves_pages: true, refuse })
    }

    /// Serves `router` as one of the `tasks`, and gives its URL.
    pub(crate) fn listen(&self, guard: Guard, router: Router, tasks: &Tasks) -> Result<String> {
        let failed = |error| {
            Diagnostic::new(format!("cannot listen on {}: {error}", self.address))
                .help("choose another address with --http")
        };
        let mut server = BoundServer::bind(self.address).map_err(failed)?;
        if let Some(identity) = &self.tls {
            server = server.with_tls(identity).map_err(|error| {
                Diagnostic::new(error.to_string()).help("check --tls-cert and --tls-key")
            })?;
        }
        let url = server.url();
        tasks.spawn(server.serve(router, guard, LIMITS).map_err(failed)?);
        Ok(url)
    }
}

fn is_public(path: &str) -> bool {
    path == "/health" || super::console::has(path)
}

fn refuse(refusal: Refusal) -> Response {
    let ApiFailure(status, mut problem) = refusal.into();
    if status == StatusCode::UNAUTHORIZED {
        problem = problem.help("give `eywa` the service's token with --token-file");
    }
    ApiFailure(status, problem).into_response()
}
