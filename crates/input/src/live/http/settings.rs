//! The checked `http` key of a stream.

use super::Listen;
use crate::live::HttpSpec;
use crate::live::network::{DeclaredIdentity, SecretVariable};
use crate::toml_file::TomlFile;
use eywa_http::AccessToken;
use eywa_model::Result;

#[derive(Clone, Debug)]
pub(in crate::live) struct HttpInputSettings {
    pub listen: Listen,
    token: Option<SecretVariable>,
}

impl HttpInputSettings {
    pub fn new(spec: &HttpSpec, file: &TomlFile) -> Result<Self> {
        let token = SecretVariable::new(&spec.token_env, file);
        let identity = DeclaredIdentity::new(&spec.cert, &spec.key, file)?;
        Ok(Self { listen: Listen::new(&spec.listen, token.is_some(), identity, file)?, token })
    }

    pub fn token(&self) -> Result<Option<AccessToken>> {
        self.token.as_ref().map(SecretVariable::token).transpose()
    }
}
