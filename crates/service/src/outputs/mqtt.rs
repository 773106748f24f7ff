//! Publishes each report to an MQTT topic at QoS 1. The broker's PUBACK acknowledges it.

use super::{Backlog, PATIENCE, failed};
use eywa_model::Result;
use percent_encoding::percent_decode_str;
use rumqttc::{AsyncClient, Event, EventLoop, MqttOptions, Packet, QoS, Transport};
use rustls_platform_verifier::ConfigVerifierExt;
use std::convert::Infallible;
use std::fmt;
use tokio::sync::mpsc;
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

    fn options(&self) -> Result<MqttOptions> {
        let id = format!("eywa{:016x}", fastrand::u64(..));
        let mut options = MqttOptions::new(id, &self.host, self.port);
        options.set_max_packet_size(1024, LARGEST_PACKET);
        if let Some((user, password)) = &self.login {
            options.set_credentials(user, password);
        }
        if self.tls {
            let config = rustls::ClientConfig::with_platform_verifier().map_err(failed)?;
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

pub(super) async fn send(topic: &Topic, backlog: &mut Backlog<'_>) -> Result<()> {
    let (client, events) = AsyncClient::new(topic.options()?, 64);
    let (acknowledged, mut acknowledgements) = mpsc::unbounded_channel();
    let info = &backlog.entry.outputs[backlog.index];
    let connected = || info.send_modify(|info| info.error = None);
    let publish = async {
        while let Some(reports) = backlog.reader.next().await? {
            let (count, last) = (reports.len(), reports.last().map_or(0, |(number, _)| *number));
            for (_, line) in reports {
                client.publish(&topic.name, QoS::AtLeastOnce, false, line).await.map_err(failed)?;
            }
            for _ in 0..count {
                let acknowledgement = tokio::time::timeout(PATIENCE, acknowledgements.recv());
                acknowledgement
                    .await
                    .map_err(|_| failed("the MQTT broker does not acknowledge"))?;
            }
            backlog.acknowledge(last, count).await?;
        }
        Ok(())
    };
    tokio::select! {
        done = publish => done,
        Err(broken) = drive(events, acknowledged, connected) => Err(broken),
    }
}

/// Keeps the connection going until it breaks.
async fn drive(
    mut events: EventLoop,
    acknowledged: mpsc::UnboundedSender<()>,
    connected: impl Fn(),
) -> Result<Infallible> {
    loop {
        match events.poll().await.map_err(failed)? {
            Event::Incoming(Packet::PubAck(_)) => acknowledged.send(()).map_err(failed)?,
            Event::Incoming(Packet::ConnAck(_)) => connected(),
            _ => {}
        }
    }
}
