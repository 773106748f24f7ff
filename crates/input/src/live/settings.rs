//! The `mqtt` and `http` keys. A build without those inputs knows them too, and says what it lacks.

use crate::spec::Key;
use serde::Deserialize;
use toml::Spanned;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(not(feature = "mqtt"), expect(dead_code))]
pub(crate) struct MqttSpec {
    pub url: Spanned<String>,
    pub topic: Spanned<String>,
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
