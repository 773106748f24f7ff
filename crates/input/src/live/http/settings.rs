//! The checked `http` key of a stream.

use super::Listen;
use crate::live::HttpSpec;
use crate::live::network::{Identity, Secret};
use crate::toml_file::TomlFile;
use eywa_http::Token;
use eywa_model::Result;

#[derive(Clone, Debug)]
pub(in crate::live) struct HttpInputSettings {
    pub listen: Listen,
    token: Option<Secret>,
}

impl HttpInputSettings {
    pub fn new(spec: &HttpSpec, file: &TomlFile) -> Result<Self> {
        let token = Secret::new(&spec.token_env, file);
        let identity = Identity::new(&spec.cert, &spec.key, file)?;
        Ok(Self { listen: Listen::new(&spec.listen, token.is_some(), identity, file)?, token })
    }

    pub fn token(&self) -> Result<Option<Token>> {
        self.token.as_ref().map(Secret::token).transpose()
    }
}
