//! The listening socket, which goes beyond loopback only with a token and TLS.

use super::guard::Guard;
use crate::registry::Registry;
use axum_server::tls_rustls::RustlsConfig;
use eywa_model::{Diagnostic, Place, Result};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;

const SHORTEST_TOKEN: usize = 16;

/// Where the API listens, and for whom.
#[derive(Clone)]
pub struct HttpSettings {
    pub address: SocketAddr,
    /// What requests must send as their bearer token.
    pub token: Option<String>,
    /// The PEM files of the certificate chain and of its key.
    pub tls: Option<(PathBuf, PathBuf)>,
}

impl Default for HttpSettings {
    fn default() -> Self {
        Self { address: (Ipv4Addr::LOCALHOST, 7780).into(), token: None, tls: None }
    }
}

impl HttpSettings {
    pub(crate) fn check(&self) -> Result<()> {
        if !self.address.ip().is_loopback() && (self.token.is_none() || self.tls.is_none()) {
            let message =
                format!("{} is beyond loopback, so it needs a token and TLS", self.address);
            return Err(
                Diagnostic::new(message).help("give --token-file, --tls-cert and --tls-key")
            );
        }
        let is_weak = |token: &String| {
            token.len() < SHORTEST_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic())
        };
        if self.token.as_ref().is_some_and(is_weak) {
            let message = format!("a token is {SHORTEST_TOKEN} or more visible ASCII characters");
            return Err(Diagnostic::new(message).help("make one with `openssl rand -hex 32`"));
        }
        Ok(())
    }
}

/// Serves the API for as long as the runtime lasts, and gives its URL.
pub(crate) async fn listen(registry: Arc<Registry>) -> Result<String> {
    let HttpSettings { address, token, tls } = registry.settings.http.clone();
    let failed = |error| {
        Diagnostic::new(format!("cannot listen on {address}: {error}"))
            .help("choose another address with --http")
    };
    let listener = TcpListener::bind(address).map_err(failed)?;
    listener.set_nonblocking(true).map_err(failed)?;
    let scheme = if tls.is_some() { "https" } else { "http" };
    let url = format!("{scheme}://{}", listener.local_addr().map_err(failed)?);
    let app = super::router(registry, Guard { scheme, token }).into_make_service();
    if let Some((chain, key)) = tls {
        let config = RustlsConfig::from_pem_file(&chain, &key).await.map_err(|error| {
            Diagnostic::new(format!("cannot use the certificate and its key: {error}"))
                .at(Place::new(chain.display(), 0, 0))
        })?;
        tokio::spawn(axum_server::from_tcp_rustls(listener, config).map_err(failed)?.serve(app));
    } else {
        tokio::spawn(axum_server::from_tcp(listener).map_err(failed)?.serve(app));
    }
    Ok(url)
}
