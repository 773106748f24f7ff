//! The `mqtt`, `http` and `poll` keys. A build without those inputs knows them too, and says what it lacks.

use crate::spec::{Key, Names};
use serde::Deserialize;
use std::collections::BTreeMap;
use toml::Spanned;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(not(feature = "mqtt"), expect(dead_code))]
pub(crate) struct MqttSpec {
    pub url: Spanned<String>,
    pub topic: Spanned<Names>,
    pub exclude: Key<Names>,
    pub qos: Key<u8>,
    pub client_id: Key<String>,
    pub username: Key<String>,
    pub password_env: Key<String>,
    pub ca: Key<String>,
    pub cert: Key<String>,
    pub key: Key<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(not(feature = "http"), expect(dead_code))]
pub(crate) struct HttpSpec {
    pub listen: Spanned<toml::Value>,
    pub token_env: Key<String>,
    pub cert: Key<String>,
    pub key: Key<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(not(feature = "poll"), expect(dead_code))]
pub(crate) struct PollSpec {
    pub url: Spanned<String>,
    pub every: Key<toml::Value>,
    #[serde(default)]
    pub headers: BTreeMap<String, Spanned<String>>,
    pub token_env: Key<String>,
    pub ca: Key<String>,
    pub cert: Key<String>,
    pub key: Key<String>,
}
