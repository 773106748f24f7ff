//! The checked `mqtt` key of a stream.

use crate::live::MqttSpec;
use crate::live::network::{self, Identity, Secret};
use crate::spec::value;
use crate::table::{Format, same_name, undeclared};
use crate::toml_file::TomlFile;
use eywa_model::{Diagnostic, Place, Result};
use rumqttc::{MqttOptions, QoS, TlsConfiguration, Transport};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use toml::Spanned;

/// The protocol's own limit. A lower one would end the connection on a large message, which the
/// MQTT broker would then send again for ever.
const MAX_PACKET: usize = 256 << 20;

#[derive(Clone, Debug)]
pub(in crate::live) struct Settings {
    pub url: String,
    pub place: Place,
    pub filter: String,
    pub qos: QoS,
    pub client_id: Option<String>,
    host: String,
    port: u16,
    has_tls: bool,
    username: Option<String>,
    password: Option<Secret>,
    ca: Option<PathBuf>,
    identity: Option<Identity>,
}

impl Settings {
    /// Also tells `format` which of its columns are levels of the topic.
    pub fn new(spec: &MqttSpec, format: &mut Format, file: &TomlFile) -> Result<Self> {
        let (has_tls, host, port) = address(&spec.url, file)?;
        if !has_tls {
            file.forbid(&spec.ca, "ca", "needs an mqtts:// URL")?;
            file.forbid(&spec.cert, "cert", "needs an mqtts:// URL")?;
        }
        if spec.username.is_none() {
            file.forbid(&spec.password_env, "password_env", "needs a `username`")?;
        }
        let qos = match &spec.qos {
            Some(qos) if *qos.get_ref() > 1 => {
                return Err(file
                    .error(qos, "`qos` is 0 or 1")
                    .help("1 also takes messages sent at QoS 2"));
            }
            Some(qos) if *qos.get_ref() == 0 => QoS::AtMostOnce,
            _ => QoS::AtLeastOnce,
        };
        let client_id = value(&spec.client_id).filter(|id| !id.is_empty());
        Ok(Self {
            url: spec.url.get_ref().clone(),
            place: file.place(spec.url.span()),
            filter: filter(spec.topic.get_ref(), format).map_err(|e| file.blame(&spec.topic, e))?,
            qos,
            client_id,
            host,
            port,
            has_tls,
            username: value(&spec.username),
            password: Secret::new(&spec.password_env, file),
            ca: spec.ca.as_ref().map(|ca| file.existing(ca)).transpose()?,
            identity: Identity::new(&spec.cert, &spec.key, file)?,
        })
    }

    pub fn options(&self, client_id: &str) -> Result<MqttOptions> {
        let mut options = MqttOptions::new(client_id, &self.host, self.port);
        options
            .set_keep_alive(Duration::from_secs(15))
            .set_max_packet_size(MAX_PACKET, MAX_PACKET)
            .set_manual_acks(true)
            .set_clean_session(self.qos == QoS::AtMostOnce);
        if let Some(username) = &self.username {
            let password = self.password.as_ref().map(Secret::read).transpose()?;
            options.set_credentials(username, password.unwrap_or_default());
        }
        if self.has_tls {
            let tls = network::client_tls(self.ca.as_deref(), self.identity.as_ref())?;
            options.set_transport(Transport::Tls(TlsConfiguration::Rustls(Arc::new(tls))));
        } else if self.password.is_some() && !crate::is_loopback(&self.host) {
            tracing::warn!("the password for {} is sent unencrypted; use mqtts://", self.url);
        }
        Ok(options)
    }
}

/// Whether to use TLS, the host and the port. No error repeats the URL, which may hold a password.
fn address(url: &Spanned<String>, file: &TomlFile) -> Result<(bool, String, u16)> {
    if url.get_ref().contains('@') {
        return Err(file
            .error(url, "a user name or password does not go in the URL")
            .help("add username = \"...\" and password_env = \"NAME_OF_A_VARIABLE\""));
    }
    let parts = || {
        let uri: http::Uri = url.get_ref().parse().ok()?;
        let (has_tls, usual_port) = match uri.scheme_str()? {
            "mqtt" | "tcp" => (false, 1883),
            "mqtts" | "ssl" => (true, 8883),
            _ => return None,
        };
        let host = uri.host().filter(|host| !host.is_empty())?;
        let port = if uri.authority()?.as_str() == host { usual_port } else { uri.port_u16()? };
        (uri.path() == "/" && uri.query().is_none()).then(|| (has_tls, host.to_owned(), port))
    };
    parts().ok_or_else(|| {
        file.error(url, "this is not the URL of an MQTT broker")
            .help("write it as mqtt://HOST:1883 or mqtts://HOST:8883")
    })
}

/// The topic with `+` for each `{column}`.
fn filter(topic: &str, format: &mut Format) -> Result<String> {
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
    if filter.contains(['{', '}', '\0']) || filter.len() > 0xffff || !rumqttc::valid_filter(&filter)
    {
        return Err(Diagnostic::new("this is not an MQTT topic")
            .help("`+` and `{column}` each stand for one whole level, and `#` for all the rest"));
    }
    Ok(filter)
}
