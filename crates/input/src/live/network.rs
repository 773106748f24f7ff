//! What the network inputs share: secrets, certificates and a runtime.

use crate::spec::Key;
use crate::toml_file::TomlFile;
use eywa_model::{Diagnostic, Place, Result};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio::runtime::{Builder, Runtime};
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

/// The environment variable that holds a secret. The secret itself is in no settings or message.
#[derive(Clone, Debug)]
pub struct Secret {
    variable: String,
    place: Place,
}

impl Secret {
    pub fn new(key: &Key<String>, file: &TomlFile) -> Option<Self> {
        key.as_ref()
            .map(|key| Self { variable: key.get_ref().clone(), place: file.place(key.span()) })
    }

    /// The error does not repeat the name, in case the secret was written in its place.
    pub fn read(&self) -> Result<String> {
        std::env::var(&self.variable).ok().filter(|secret| !secret.is_empty()).ok_or_else(|| {
            Diagnostic::new("the environment variable that this key names is not set")
                .at(self.place.clone())
                .help("write the variable's name here, and set it to the secret before starting")
        })
    }
}

/// The PEM files by which one side of a TLS connection proves who it is.
#[derive(Clone, Debug)]
pub struct Identity {
    cert: PathBuf,
    key: PathBuf,
}

impl Identity {
    pub fn new(cert: &Key<String>, key: &Key<String>, file: &TomlFile) -> Result<Option<Self>> {
        match (cert, key) {
            (Some(cert), Some(key)) => {
                Ok(Some(Self { cert: file.existing(cert)?, key: file.existing(key)? }))
            }
            (Some(one), None) | (None, Some(one)) => {
                Err(file.error(one, "`cert` and `key` go together").help("name both PEM files"))
            }
            (None, None) => Ok(None),
        }
    }

    pub fn load(&self) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
        let key = PrivateKeyDer::from_pem_file(&self.key);
        Ok((certificates(&self.cert)?, key.map_err(|error| bad_pem(&self.key, "key", &error))?))
    }
}

/// Trusts the certificates in the file `ca`, or else the system's.
pub fn client_tls(ca: Option<&Path>, identity: Option<&Identity>) -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match ca {
        Some(path) => certificates(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    let builder = ClientConfig::builder_with_provider(crypto())
        .with_safe_default_protocol_versions()
        .map_err(bad_tls)?
        .with_root_certificates(roots);
    let Some(identity) = identity else { return Ok(builder.with_no_client_auth()) };
    let (chain, key) = identity.load()?;
    builder.with_client_auth_cert(chain, key).map_err(bad_tls)
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) })
        .map_err(|error| bad_pem(path, "certificate", &error))
}

fn bad_pem(path: &Path, what: &str, error: &pem::Error) -> Diagnostic {
    match error {
        pem::Error::Io(error) => crate::text::unreadable(path, error),
        _ => Diagnostic::new(format!("{} holds no {what} in PEM format", path.display())),
    }
}

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but is small and cross-compiles"
)]
pub(super) fn crypto() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

pub(super) fn bad_tls(error: tokio_rustls::rustls::Error) -> Diagnostic {
    Diagnostic::new(format!("cannot set up TLS: {error}"))
        .help("check that the files are certificates, and that `key` belongs to `cert`")
}

/// Runs on the input's own thread, which may therefore block in the sink.
pub fn runtime() -> Result<Runtime> {
    let runtime = Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| Diagnostic::new(format!("cannot start a network input: {error}")))
}
