//! The checked `mqtt` key of a stream.

use super::topics::Topics;
use crate::live::MqttSpec;
use crate::live::network::{self, DeclaredIdentity, SecretVariable};
use crate::spec::value;
use crate::table::TableFormat;
use crate::toml_file::TomlFile;
use eywa_model::{Place, Result};
use eywa_mqtt::{Endpoint, MqttAddress};
use std::path::PathBuf;
use toml::Spanned;

#[derive(Clone, Debug)]
pub(crate) struct MqttSettings {
    pub url: String,
    pub place: Place,
    pub(super) topics: Topics,
    /// QoS 1, or else QoS 0.
    pub is_acknowledged: bool,
    pub client_id: Option<String>,
    pub address: MqttAddress,
    username: Option<String>,
    password: Option<SecretVariable>,
    ca: Option<PathBuf>,
    identity: Option<DeclaredIdentity>,
}

impl MqttSettings {
    /// Also tells `format` which of its columns are levels of the topic.
    pub fn new(spec: &MqttSpec, format: &mut TableFormat, file: &TomlFile) -> Result<Self> {
        let address = address(&spec.url, file)?;
        if !address.has_tls {
            file.forbid(&spec.ca, "ca", "needs an mqtts:// URL")?;
            file.forbid(&spec.cert, "cert", "needs an mqtts:// URL")?;
        }
        if spec.username.is_none() {
            file.forbid(&spec.password_env, "password_env", "needs a `username`")?;
        }
        if let Some(qos) = spec.qos.as_ref().filter(|qos| *qos.get_ref() > 1) {
            return Err(file
                .error(qos, "`qos` is 0 or 1")
                .help("1 also takes messages sent at QoS 2"));
        }
        let client_id = value(&spec.client_id).filter(|id| !id.is_empty());
        Ok(Self {
            url: spec.url.get_ref().clone(),
            place: file.place(spec.url.span()),
            topics: topics(spec, format, file)?,
            is_acknowledged: value(&spec.qos) != Some(0),
            client_id,
            address,
            username: value(&spec.username),
            password: SecretVariable::new(&spec.password_env, file),
            ca: spec.ca.as_ref().map(|ca| file.existing(ca)).transpose()?,
            identity: DeclaredIdentity::new(&spec.cert, &spec.key, file)?,
        })
    }

    /// Reads the password and the certificates.
    pub fn endpoint(&self) -> Result<Endpoint> {
        let MqttAddress { has_tls, host, .. } = &self.address;
        if self.password.is_some() && !has_tls && !crate::is_loopback(host) {
            tracing::warn!("the password for {} is sent unencrypted; use mqtts://", self.url);
        }
        self.endpoint_at(self.address.clone())
    }

    /// The password goes to no other host than its own, and not in clear if it is meant for TLS.
    pub fn endpoint_at(&self, address: MqttAddress) -> Result<Endpoint> {
        let is_trusted =
            address.host == self.address.host && (address.has_tls || !self.address.has_tls);
        let tls = || network::client_tls(self.ca.as_deref(), self.identity.as_ref());
        let mut endpoint = Endpoint::new(address, tls)?;
        if let Some(username) = self.username.clone().filter(|_| is_trusted) {
            endpoint
                .log_in_as(username, self.password.as_ref().map(SecretVariable::read).transpose()?);
        }
        Ok(endpoint)
    }
}

/// No error repeats the URL, which may hold a password.
fn address(url: &Spanned<String>, file: &TomlFile) -> Result<MqttAddress> {
    if url.get_ref().contains('@') {
        return Err(file
            .error(url, "a user name or password does not go in the URL")
            .help("add username = \"...\" and password_env = \"NAME_OF_A_VARIABLE\""));
    }
    MqttAddress::parse(url.get_ref()).ok_or_else(|| {
        file.error(url, "this is not the URL of an MQTT broker")
            .help("write it as mqtt://HOST:1883 or mqtts://HOST:8883")
    })
}

fn topics(spec: &MqttSpec, format: &mut TableFormat, file: &TomlFile) -> Result<Topics> {
    let mut topics = Topics::default();
    for topic in spec.topic.get_ref().as_slice() {
        topics.add(topic, format).map_err(|error| file.blame(&spec.topic, error))?;
    }
    if topics.filters.is_empty() {
        return Err(file.error(&spec.topic, "this list has no topic").help("name one or more"));
    }
    if let Some(excluded) = &spec.exclude {
        let mut all = excluded.get_ref().as_slice().iter();
        all.try_for_each(|topic| topics.exclude(topic)).map_err(|it| file.blame(excluded, it))?;
    }
    Ok(topics)
}
