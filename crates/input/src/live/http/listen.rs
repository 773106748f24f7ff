//! The `listen` key of every input that is sent its rows over HTTP.

use crate::live::network::{self, DeclaredIdentity};
use crate::spec::scalar;
use crate::toml_file::TomlFile;
use eywa_http::{BoundServer, check_exposure, listen_address};
use eywa_model::{Diagnostic, Place, Result};
use std::net::{Ipv4Addr, SocketAddr};
use toml::Spanned;

/// A checked `listen` key.
#[derive(Clone, Debug)]
pub struct Listen {
    address: SocketAddr,
    place: Place,
    identity: Option<DeclaredIdentity>,
}

impl Listen {
    /// Beyond loopback, senders must need a token, and it must travel by TLS.
    pub fn new(
        listen: &Spanned<toml::Value>,
        has_token: bool,
        identity: Option<DeclaredIdentity>,
        file: &TomlFile,
    ) -> Result<Self> {
        let text = scalar(listen, file)?;
        let address = listen_address(&text).ok_or_else(|| {
            file.error(listen, format!("`{text}` is not an address to listen on"))
                .help("write a port, as in listen = 8088, or an address, as in \"0.0.0.0:8088\"")
        })?;
        check_exposure(address, has_token, identity.is_some()).map_err(|exposed| {
            let token = if has_token { "" } else { "`token_env`, " };
            file.error(listen, exposed.to_string())
                .help(format!("add {token}`cert` and `key`, or listen on 127.0.0.1"))
        })?;
        Ok(Self { address, place: file.place(listen.span()), identity })
    }

    /// A free port on loopback.
    pub fn anywhere_local(place: Place) -> Self {
        Self { address: (Ipv4Addr::LOCALHOST, 0).into(), place, identity: None }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn bind(&self) -> Result<BoundServer> {
        let server = BoundServer::bind(self.address).map_err(|error| {
            Diagnostic::new(format!("cannot listen on {}: {error}", self.address))
                .at(self.place.clone())
                .help("give each stream a free port of its own")
        })?;
        match &self.identity {
            Some(identity) => server.with_tls(identity.files()).map_err(network::bad_tls),
            None => Ok(server),
        }
    }
}
