//! The `mqtt`, `http` and `poll` keys. A build without those inputs knows them too, and says what it lacks.

use crate::spec::{OneOrMany, SpecKey};
use serde::Deserialize;
use std::collections::BTreeMap;
use toml::Spanned;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(not(feature = "mqtt"), expect(dead_code))]
pub(crate) struct MqttSpec {
    pub url: Spanned<String>,
    pub topic: Spanned<OneOrMany>,
    pub exclude: SpecKey<OneOrMany>,
    pub qos: SpecKey<u8>,
    pub client_id: SpecKey<String>,
    pub username: SpecKey<String>,
    pub password_env: SpecKey<String>,
    pub ca: SpecKey<String>,
    pub cert: SpecKey<String>,
    pub key: SpecKey<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(not(feature = "http"), expect(dead_code))]
pub(crate) struct HttpSpec {
    pub listen: Spanned<toml::Value>,
    pub token_env: SpecKey<String>,
    pub cert: SpecKey<String>,
    pub key: SpecKey<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(not(feature = "poll"), expect(dead_code))]
pub(crate) struct PollSpec {
    pub url: Spanned<String>,
    pub every: SpecKey<toml::Value>,
    #[serde(default)]
    pub headers: BTreeMap<String, Spanned<String>>,
    pub token_env: SpecKey<String>,
    pub ca: SpecKey<String>,
    pub cert: SpecKey<String>,
    pub key: SpecKey<String>,
}
