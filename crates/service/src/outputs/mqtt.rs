//! Publishes each report to an MQTT topic at QoS 1. The broker's PUBACK acknowledges it.

use super::{Failure, Output, PATIENCE};
use percent_encoding::percent_decode_str;
use rumqttc::{AsyncClient, Event, EventLoop, MqttOptions, Packet, QoS, Transport};
use std::fmt;
use url::Url;

/// The most that MQTT allows.
const LARGEST_PACKET: usize = 268_435_455;

#[derive(Clone)]
pub(crate) struct Topic {
    tls: bool,
    host: String,
    port: u16,
    login: Option<(String, String)>,
    name: String,
}

impl Topic {
    pub fn new(url: &Url) -> Result<Self, String> {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let name = decode(url.path().strip_prefix('/').unwrap_or_default());
        let extra = url.fragment().or(url.query()).is_some();
        if name.is_empty() || name.len() > 1024 || name.contains(['+', '#', '\0']) || extra {
            return Err("it must end in a topic, with no wildcard".to_owned());
        }
        let tls = url.scheme() == "mqtts";
        let login = (decode(url.username()), decode(url.password().unwrap_or_default()));
        Ok(Self {
            tls,
            host: url.host_str().ok_or("it has no host")?.to_owned(),
            port: url.port().unwrap_or(if tls { 8883 } else { 1883 }),
            login: Some(login).filter(|(user, _)| !user.is_empty()),
            name,
        })
    }

    fn options(&self) -> Result<MqttOptions, Failure> {
        let id = format!("eywa{:016x}", fastrand::u64(..));
        let mut options = MqttOptions::new(id, &self.host, self.port);
        options.set_max_packet_size(1024, LARGEST_PACKET);
        if let Some((user, password)) = &self.login {
            options.set_credentials(user, password);
        }
        if self.tls {
            let config = eywa_http::tls::client_config(None, None).map_err(Failure::retry)?;
            options.set_transport(Transport::tls_with_config(config.into()));
        }
        Ok(options)
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls { "mqtts" } else { "mqtt" };
        write!(f, "{scheme}://{}:{}/{}", self.host, self.port, self.name)
    }
}

pub(super) struct Publisher {
    topic: Topic,
    link: Option<(AsyncClient, EventLoop)>,
}

impl Publisher {
    pub fn new(topic: Topic) -> Self {
        Self { topic, link: None }
    }
}

impl Output for Publisher {
    async fn send(&mut self, reports: &[&str]) -> Result<usize, Failure> {
        let (client, mut events) = match self.link.take() {
            Some(link) => link,
            None => AsyncClient::new(self.topic.options()?, 1),
        };
        let publish = client.publish(&self.topic.name, QoS::AtLeastOnce, false, reports[0]);
        publish.await.map_err(Failure::retry)?;
        let acknowledged = async {
            while !matches!(
                events.poll().await.map_err(Failure::retry)?,
                Event::Incoming(Packet::PubAck(_))
            ) {}
            Ok(1)
        };
        let silent = |_| Failure::retry("the MQTT broker does not acknowledge");
        let taken = tokio::time::timeout(PATIENCE, acknowledged).await.map_err(silent)??;
        self.link = Some((client, events));
        Ok(taken)
    }
}
