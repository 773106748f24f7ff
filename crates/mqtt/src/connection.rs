//! Opens a connection, in the version of MQTT that the broker speaks.

use crate::{MqttAddress, MqttError, PacketReceiver, PacketSender, Reason};
use mqtt_proto::{QoS, v3, v5};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::pki_types::ServerName;

/// In seconds. The broker ends a connection that is silent for one and a half times as long.
const KEEP_ALIVE: u16 = 15;
/// How long it may take to connect.
const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) trait MqttTransport: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> MqttTransport for T {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// MQTT 3.1.1.
    V3,
    V5,
}

/// For how long the broker is to keep the session, with its messages, after the connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SessionExpiry {
    /// Not at all. Connecting so also ends a session that was kept.
    None,
    /// MQTT 3.1.1 has no such limit, so there it means not at all.
    Seconds(u32),
    Forever,
}

/// A broker, and how to be let in there.
pub struct Endpoint {
    address: MqttAddress,
    tls: Option<Arc<ClientConfig>>,
    login: Option<(String, Option<String>)>,
    has_spoken_5: AtomicBool,
}

pub struct MqttConnection {
    pub receiver: PacketReceiver,
    pub sender: PacketSender,
    pub version: Version,
    /// Whether the broker had kept a session for the client id.
    pub session_present: bool,
    /// A packet has to be sent this often, or the broker may end the connection.
    pub ping_interval: Duration,
    pub(crate) limits: BrokerLimits,
}

/// What the broker takes from a publisher.
pub(crate) struct BrokerLimits {
    pub packet_size: usize,
    pub in_flight: usize,
    pub has_qos_1: bool,
}

impl Endpoint {
    /// `tls` is called only if the address asks for TLS.
    pub fn new<E>(
        address: MqttAddress,
        tls: impl FnOnce() -> Result<ClientConfig, E>,
    ) -> Result<Self, E> {
        let tls = address.has_tls.then(tls).transpose()?.map(Arc::new);
        Ok(Self { address, tls, login: None, has_spoken_5: AtomicBool::new(false) })
    }

    pub fn log_in_as(&mut self, username: String, password: Option<String>) {
        self.login = Some((username, password));
    }

    /// Connects in the `preferred` version, or in the other if the broker does not speak that.
    pub async fn connect(
        &self,
        client_id: &str,
        retention: SessionExpiry,
        preferred: Version,
    ) -> Result<MqttConnection, MqttError> {
        let attempt = async |version| {
            let connected = timeout(PATIENCE, self.connect_in(version, client_id, retention));
            connected.await.unwrap_or(Err(MqttError::Silent))
        };
        let other = if preferred == Version::V5 { Version::V3 } else { Version::V5 };
        match attempt(preferred).await {
            Err(MqttError::Refused(Reason::UNSUPPORTED_VERSION)) => attempt(other).await,
            // Some old brokers just hang up at MQTT 5. So does a proxy whose broker is down, which
            // is no reason to give up a version that has worked.
            Err(MqttError::Closed)
                if preferred == Version::V5 && !self.has_spoken_5.load(Ordering::Relaxed) =>
            {
                attempt(other).await
            }
            connected => connected,
        }
    }

    /// Ends the session that the broker keeps for a client id. It connects with a clean session,
    /// which replaces that one and ends with the connection.
    pub async fn end_session(&self, client_id: &str) -> Result<(), MqttError> {
        let mut connection = self.connect(client_id, SessionExpiry::None, Version::V5).await?;
        connection.sender.disconnect();
        connection.sender.flush().await
    }

    async fn connect_in(
        &self,
        version: Version,
        client_id: &str,
        retention: SessionExpiry,
    ) -> Result<MqttConnection, MqttError> {
        let (reading, writing) = tokio::io::split(self.open().await?);
        let (mut receiver, mut sender) =
            (PacketReceiver::new(reading, version), PacketSender::new(writing, version));
        self.greet(&mut sender, version, client_id, retention)?;
        sender.flush().await?;
        let welcome = receiver.welcome().await?;
        self.has_spoken_5.fetch_or(version == Version::V5, Ordering::Relaxed);
        let properties = welcome.properties;
        let keep_alive = properties.server_keep_alive.filter(|seconds| *seconds > 0);
        let keep_alive = keep_alive.unwrap_or(KEEP_ALIVE).min(KEEP_ALIVE);
        Ok(MqttConnection {
            receiver,
            sender,
            version,
            session_present: welcome.session_present,
            ping_interval: Duration::from_secs(keep_alive.into()) / 3,
            limits: BrokerLimits {
                packet_size: properties.max_packet_size.map_or(usize::MAX, |size| size as usize),
                in_flight: properties.receive_max.unwrap_or(u16::MAX).max(1).into(),
                has_qos_1: properties.max_qos != Some(QoS::Level0),
            },
        })
    }

    async fn open(&self) -> Result<Box<dyn MqttTransport>, MqttError> {
        let MqttAddress { host, port, .. } = &self.address;
        let socket = TcpStream::connect((host.as_str(), *port)).await?;
        socket.set_nodelay(true)?;
        let Some(tls) = &self.tls else { return Ok(Box::new(socket)) };
        let name = ServerName::try_from(host.clone()).map_err(std::io::Error::other)?;
        Ok(Box::new(TlsConnector::from(tls.clone()).connect(name, socket).await?))
    }

    /// Queues the CONNECT.
    fn greet(
        &self,
        sender: &mut PacketSender,
        version: Version,
        client_id: &str,
        retention: SessionExpiry,
    ) -> Result<(), MqttError> {
        let username = self.login.as_ref().map(|(username, _)| username.as_str());
        let password = self.login.as_ref().and_then(|(_, password)| password.as_deref());
        if [Some(client_id), username, password].iter().flatten().any(|text| text.len() > 0xffff) {
            let why = "a client id, user name or password has at most 65,535 bytes";
            return Err(MqttError::Unsendable(why.to_owned()));
        }
        let (username, password) =
            (username.map(Into::into), password.map(|text| text.to_owned().into()));
        sender.queue(match version {
            Version::V3 => {
                let clean_session = retention != SessionExpiry::Forever;
                let usual = v3::Connect::new(client_id.into(), KEEP_ALIVE);
                v3::Packet::from(v3::Connect { clean_session, username, password, ..usual })
                    .encode()
            }
            Version::V5 => {
                let clean_start = retention == SessionExpiry::None;
                let mut usual = v5::Connect::new(client_id.into(), KEEP_ALIVE);
                usual.properties.session_expiry_interval = match retention {
                    SessionExpiry::None => None,
                    SessionExpiry::Seconds(seconds) => Some(seconds),
                    SessionExpiry::Forever => Some(u32::MAX),
                };
                v5::Packet::from(v5::Connect { clean_start, username, password, ..usual }).encode()
            }
        })
    }
}
