//! The checked `http` key of a stream.

use crate::live::HttpSpec;
use crate::live::network::{self, Identity, Secret};
use crate::spec::scalar;
use crate::toml_file::TomlFile;
use eywa_model::{Diagnostic, Place, Result};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;

#[derive(Clone, Debug)]
pub(in crate::live) struct Settings {
    address: SocketAddr,
    place: Place,
    token: Option<Secret>,
    identity: Option<Identity>,
}

impl Settings {
    pub fn new(spec: &HttpSpec, file: &TomlFile) -> Result<Self> {
        let text = scalar(&spec.listen, file)?;
        let port = text.strip_prefix("localhost:").unwrap_or(&text).parse::<u16>();
        let address = port.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse());
        let address: SocketAddr = address.map_err(|_| {
            file.error(&spec.listen, format!("`{text}` is not an address to listen on"))
                .help("write a port, as in listen = 8088, or an address, as in \"0.0.0.0:8088\"")
        })?;
        let token = Secret::new(&spec.token_env, file);
        let identity = Identity::new(&spec.cert, &spec.key, file)?;
        if !address.ip().is_loopback() && (token.is_none() || identity.is_none()) {
            return Err(file
                .error(
                    &spec.listen,
                    format!("other machines can reach {address}, so it needs a token and TLS"),
                )
                .help("add `token_env`, `cert` and `key`, or listen on 127.0.0.1"));
        }
        Ok(Self { address, place: file.place(spec.listen.span()), token, identity })
    }

    pub fn bind(&self) -> Result<TcpListener> {
        let listener = TcpListener::bind(self.address);
        listener.and_then(|listener| listener.set_nonblocking(true).map(|()| listener)).map_err(
            |error| {
                Diagnostic::new(format!("cannot listen on {}: {error}", self.address))
                    .at(self.place.clone())
                    .help("give each stream a free port of its own")
            },
        )
    }

    pub fn token(&self) -> Result<Option<String>> {
        self.token.as_ref().map(Secret::read).transpose()
    }

    pub fn tls(&self) -> Result<Option<TlsAcceptor>> {
        let Some(identity) = &self.identity else { return Ok(None) };
        let (chain, key) = identity.load()?;
        let config = ServerConfig::builder_with_provider(network::crypto())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        Ok(Some(Arc::new(config.map_err(network::bad_tls)?).into()))
    }
}
