//! What the network inputs share: secrets, certificates and a runtime.

use crate::spec::SpecKey;
use crate::toml_file::TomlFile;
use eywa_http::tls;
use eywa_model::{Diagnostic, Place, Result};
use tokio::runtime::{Builder, Runtime};

/// The environment variable that holds a secret. The secret itself is in no settings or message.
#[derive(Clone, Debug)]
pub struct SecretVariable {
    variable: String,
    place: Place,
}

impl SecretVariable {
    pub fn new(key: &SpecKey<String>, file: &TomlFile) -> Option<Self> {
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

    /// Reads it as a token that a server will demand.
    #[cfg(feature = "http")]
    pub(super) fn token(&self) -> Result<eywa_http::AccessToken> {
        eywa_http::AccessToken::new(self.read()?).map_err(|weak| {
            Diagnostic::new(weak.to_string())
                .at(self.place.clone())
                .help(eywa_http::WeakToken::HELP)
        })
    }
}

/// The checked `cert` and `key` of a node file.
#[derive(Clone, Debug)]
pub struct DeclaredIdentity(tls::Identity);

impl DeclaredIdentity {
    pub fn new(
        cert: &SpecKey<String>,
        key: &SpecKey<String>,
        file: &TomlFile,
    ) -> Result<Option<Self>> {
        match (cert, key) {
            (Some(cert), Some(key)) => Ok(Some(Self(tls::Identity {
                cert: file.existing(cert)?,
                key: file.existing(key)?,
            }))),
            (Some(one), None) | (None, Some(one)) => {
                Err(file.error(one, "`cert` and `key` go together").help("name both PEM files"))
            }
            (None, None) => Ok(None),
        }
    }

    pub fn files(&self) -> &tls::Identity {
        &self.0
    }
}

/// Trusts the certificates in the file `ca`, or else the system's.
#[cfg(feature = "mqtt")]
pub fn client_tls(
    ca: Option<&std::path::Path>,
    identity: Option<&DeclaredIdentity>,
) -> Result<tls::rustls::ClientConfig> {
    tls::client_config(ca, identity.map(DeclaredIdentity::files)).map_err(bad_tls)
}

pub(super) fn bad_tls(error: std::io::Error) -> Diagnostic {
    Diagnostic::new(error.to_string())
        .help("check that the files are certificates, and that `key` belongs to `cert`")
}

/// Runs on the input's own thread, which may therefore block in the sink.
pub fn runtime() -> Result<Runtime> {
    let runtime = Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| Diagnostic::new(format!("cannot start a network input: {error}")))
}
