//! The checked `mqtt` key of a stream.

use crate::live::MqttSpec;
use crate::live::network::{self, Identity, Secret};
use crate::spec::value;
use crate::table::{Format, same_name, undeclared};
use crate::toml_file::TomlFile;
use eywa_model::{Diagnostic, Place, Result};
use eywa_mqtt::{Address, Endpoint, Filter};
use std::path::PathBuf;
use toml::Spanned;

#[derive(Clone, Debug)]
pub(in crate::live) struct Settings {
    pub url: String,
    pub place: Place,
    pub filter: Filter,
    /// QoS 1, or else QoS 0.
    pub is_acknowledged: bool,
    pub client_id: Option<String>,
    pub address: Address,
    username: Option<String>,
    password: Option<Secret>,
    ca: Option<PathBuf>,
    identity: Option<Identity>,
}

impl Settings {
    /// Also tells `format` which of its columns are levels of the topic.
    pub fn new(spec: &MqttSpec, format: &mut Format, file: &TomlFile) -> Result<Self> {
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
            filter: filter(spec.topic.get_ref(), format).map_err(|e| file.blame(&spec.topic, e))?,
            is_acknowledged: value(&spec.qos) != Some(0),
            client_id,
            address,
            username: value(&spec.username),
            password: Secret::new(&spec.password_env, file),
            ca: spec.ca.as_ref().map(|ca| file.existing(ca)).transpose()?,
            identity: Identity::new(&spec.cert, &spec.key, file)?,
        })
    }

    /// Reads the password and the certificates.
    pub fn endpoint(&self) -> Result<Endpoint> {
        let Address { has_tls, host, .. } = &self.address;
        if self.password.is_some() && !has_tls && !crate::is_loopback(host) {
            tracing::warn!("the password for {} is sent unencrypted; use mqtts://", self.url);
        }
        self.endpoint_at(self.address.clone())
    }

    /// The password goes to no other host than its own, and not in clear if it is meant for TLS.
    pub fn endpoint_at(&self, address: Address) -> Result<Endpoint> {
        let is_trusted =
            address.host == self.address.host && (address.has_tls || !self.address.has_tls);
        let tls = || network::client_tls(self.ca.as_deref(), self.identity.as_ref());
        let mut endpoint = Endpoint::new(address, tls)?;
        if let Some(username) = self.username.clone().filter(|_| is_trusted) {
            endpoint.log_in_as(username, self.password.as_ref().map(Secret::read).transpose()?);
        }
        Ok(endpoint)
    }
}

/// No error repeats the URL, which may hold a password.
fn address(url: &Spanned<String>, file: &TomlFile) -> Result<Address> {
    if url.get_ref().contains('@') {
        return Err(file
            .error(url, "a user name or password does not go in the URL")
            .help("add username = \"...\" and password_env = \"NAME_OF_A_VARIABLE\""));
    }
    Address::parse(url.get_ref()).ok_or_else(|| {
        file.error(url, "this is not the URL of an MQTT broker")
            .help("write it as mqtt://HOST:1883 or mqtts://HOST:8883")
    })
}

/// The topic with `+` for each `{column}`.
fn filter(topic: &str, format: &mut Format) -> Result<Filter> {
    // Messages of a shared subscription arrive without `$share/GROUP/`.
    let hidden = if topic.starts_with("$share/") { 2 } else { 0 };
    let mut levels = Vec::new();
    for (index, level) in topic.split('/').enumerate() {
        let Some(name) = level.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) else {
            levels.push(level);
            continue;
        };
        let column = format.columns.iter_mut().find(|column| same_name(&column.name, name));
        column.ok_or_else(|| undeclared("the topic", name))?.level = index.checked_sub(hidden);
        levels.push("+");
    }
    let filter = levels.join("/");
    Filter::new(&filter).filter(|_| !filter.contains(['{', '}'])).ok_or_else(|| {
        Diagnostic::new("this is not an MQTT topic")
            .help("`+` and `{column}` each stand for one whole level, and `#` for all the rest")
    })
}
