//! The TLS settings of every client and server: `rustls` on `ring`, with TLS 1.2 and 1.3.

use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
pub use tokio_rustls::rustls;

/// The PEM files by which one side of a connection proves who it is.
#[derive(Clone, Debug)]
pub struct Identity {
    /// The certificate chain.
    pub cert: PathBuf,
    pub key: PathBuf,
}

impl Identity {
    fn load(&self) -> io::Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
        let key = PrivateKeyDer::from_pem_file(&self.key);
        Ok((certificates(&self.cert)?, key.map_err(|error| bad_pem(&self.key, "key", &error))?))
    }

    pub(crate) fn server_config(&self) -> io::Result<ServerConfig> {
        let (chain, key) = self.load()?;
        ServerConfig::builder_with_provider(crypto())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|error| self.misfit(&error))
    }

    fn misfit(&self, error: &rustls::Error) -> io::Error {
        let (cert, key) = (self.cert.display(), self.key.display());
        io::Error::other(format!("cannot use the certificate {cert} with the key {key}: {error}"))
    }
}

/// Trusts the certificates in the file `ca`, or else the system's, which `SSL_CERT_FILE` overrides.
pub fn client_config(ca: Option<&Path>, identity: Option<&Identity>) -> io::Result<ClientConfig> {
    let authorities = match ca {
        Some(path) => certificates(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    trusting(authorities, identity)
}

pub(crate) fn trusting(
    authorities: Vec<CertificateDer<'static>>,
    identity: Option<&Identity>,
) -> io::Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities);
    let builder = ClientConfig::builder_with_provider(crypto())
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .with_root_certificates(roots);
    let Some(identity) = identity else { return Ok(builder.with_no_client_auth()) };
    let (chain, key) = identity.load()?;
    builder.with_client_auth_cert(chain, key).map_err(|error| identity.misfit(&error))
}

/// The cryptography of all of Eywa's TLS.
#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but is small and cross-compiles"
)]
pub fn crypto() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

fn certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) })
        .map_err(|error| bad_pem(path, "certificate", &error))
}

fn bad_pem(path: &Path, what: &str, error: &pem::Error) -> io::Error {
    io::Error::other(match error {
        pem::Error::Io(error) => format!("cannot read {}: {error}", path.display()),
        _ => format!("{} holds no {what} in PEM format", path.display()),
    })
}
