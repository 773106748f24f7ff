//! Messages of an MQTT topic, by MQTT 3.1.1.
//!
//! Messages are committed in groups: all that have arrived when the connection falls idle. At
//! QoS 1 a group is acknowledged only after that, and the MQTT broker keeps the session while the
//! source is away, so no message is lost between the two.

mod settings;

pub(super) use settings::Settings;

use super::intake::Intake;
use super::{Envelope, LiveInput, RowSink, checkpoint, network};
use crate::text::excerpt;
use eywa_model::{Diagnostic, Result, origin};
use rumqttc::{
    AsyncClient, ConnectReturnCode, ConnectionError, Event, EventLoop, MqttOptions, Packet, PubAck,
    Publish, QoS, SubscribeReasonCode,
};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::time::Duration;
use tokio::time::{sleep, timeout};

const MAX_GROUP: usize = 4096;
/// At least this many messages are remembered, to know them if they are sent again.
const RECENT: usize = 64;
const TICK: Duration = Duration::from_millis(400);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub(super) struct Mqtt {
    settings: Settings,
    options: MqttOptions,
    intake: Intake,
    session: Session,
    /// The messages taken since the last commit, and those of them that await acknowledgement.
    taken: usize,
    unacknowledged: Vec<u16>,
    /// What the log last said about the connection.
    trouble: Option<String>,
    has_connected: bool,
}

/// The checkpoint.
#[derive(Serialize, Deserialize)]
struct Session {
    /// Of the settings. Other settings need another session, or the old topic would come too.
    digest: u64,
    id: u64,
    /// Retained messages come again with each subscription, and count only with the first.
    has_subscribed: bool,
    /// Digests of the latest committed messages, whose acknowledgements may not have arrived.
    recent: VecDeque<u64>,
}

/// Why a connection ended.
enum Lapse {
    Lost(String),
    Fatal(Diagnostic),
}

impl From<Diagnostic> for Lapse {
    fn from(error: Diagnostic) -> Self {
        Self::Fatal(error)
    }
}

impl Mqtt {
    pub fn open(settings: &Settings, intake: Intake, stored: Option<&[u8]>) -> Result<Self> {
        let digest = origin(&[&settings.url, &settings.filter]);
        let session = checkpoint::decode::<Session>(stored).filter(|old| old.digest == digest);
        let session = session.unwrap_or_else(|| Session {
            digest,
            id: fastrand::u64(..),
            has_subscribed: false,
            recent: VecDeque::new(),
        });
        let client_id = settings.client_id.clone().unwrap_or(format!("eywa{:016x}", session.id));
        Ok(Self {
            options: settings.options(&client_id)?,
            settings: settings.clone(),
            intake,
            session,
            taken: 0,
            unacknowledged: Vec::new(),
            trouble: None,
            has_connected: false,
        })
    }

    async fn stay_connected(&mut self, sink: &mut dyn RowSink) -> Result<()> {
        sink.commit(Some(&checkpoint::encode(&self.session)?), true)?;
        let mut pause = TICK / 4;
        while !sink.is_closed() {
            let cause = match self.converse(sink).await {
                Ok(()) => break,
                Err(Lapse::Fatal(error)) => return Err(error),
                Err(Lapse::Lost(cause)) => cause,
            };
            self.commit(sink)?;
            pause = if self.trouble.is_none() { TICK / 4 } else { LONGEST_PAUSE.min(pause * 2) };
            if self.trouble.as_ref() != Some(&cause) {
                tracing::warn!("no connection to {}, trying again: {cause}", self.settings.url);
                self.trouble = Some(cause);
            }
            unless_closed(sink, sleep(pause)).await;
        }
        if sink.is_temporary() && self.has_connected && self.settings.client_id.is_none() {
            self.end_session().await;
        }
        Ok(())
    }

    /// One connection, until the sink closes or the connection fails.
    async fn converse(&mut self, sink: &mut dyn RowSink) -> Result<(), Lapse> {
        let (client, mut connection) = AsyncClient::new(self.options.clone(), 1);
        connection.network_options.set_tcp_nodelay(true);
        let Some(connected) = unless_closed(sink, connection.poll()).await else { return Ok(()) };
        connected.map_err(|error| self.lapse(&error))?;
        self.has_connected = true;
        let subscribed = client.try_subscribe(&self.settings.filter, self.settings.qos);
        subscribed.map_err(|error| Lapse::Lost(error.to_string()))?;
        let takes_retained = !self.session.has_subscribed;
        while !sink.is_closed() {
            // Rows are never held back to wait for more.
            let event = match self.taken {
                0 => timeout(TICK, connection.poll()).await.ok(),
                MAX_GROUP.. => None,
                _ => {
                    tokio::select! { biased; event = connection.poll() => Some(event), () = async {} => None }
                }
            };
            match event.transpose().map_err(|error| self.lapse(&error))? {
                Some(Event::Incoming(Packet::Publish(message))) => {
                    self.take(&message, takes_retained, sink)?
                }
                Some(Event::Incoming(Packet::SubAck(answer))) => {
                    self.subscribed(&answer.return_codes, sink)?
                }
                Some(_) => {}
                None => acknowledge(&mut connection, self.commit(sink)?).await?,
            }
        }
        acknowledge(&mut connection, self.commit(sink)?).await
    }

    fn subscribed(&mut self, answer: &[SubscribeReasonCode], sink: &mut dyn RowSink) -> Result<()> {
        let Settings { url, filter, place, .. } = &self.settings;
        if answer.contains(&SubscribeReasonCode::Failure) {
            return Err(Diagnostic::new(format!("{url} refuses a subscription to `{filter}`"))
                .at(place.clone())
                .help("check the topic, and the MQTT broker's access rules"));
        }
        (self.session.has_subscribed, self.trouble) = (true, None);
        sink.commit(Some(&checkpoint::encode(&self.session)?), false)?;
        tracing::info!("subscribed to `{filter}` at {url}");
        Ok(())
    }

    fn take(
        &mut self,
        message: &Publish,
        takes_retained: bool,
        sink: &mut dyn RowSink,
    ) -> Result<()> {
        self.taken += 1;
        if message.qos != QoS::AtMostOnce {
            self.unacknowledged.push(message.pkid);
            let digest = digest(message);
            if message.dup && self.session.recent.contains(&digest) {
                return Ok(());
            }
            self.session.recent.push_back(digest);
        }
        if message.retain && !takes_retained {
            return Ok(());
        }
        let from = Envelope { topic: Some(&message.topic), retained: message.retain };
        let name = || format!("topic {}", excerpt(message.topic.as_bytes()));
        self.intake.message(&message.payload, from, &name, sink);
        Ok(())
    }

    /// Commits the group, and gives the messages that may now be acknowledged.
    fn commit(&mut self, sink: &mut dyn RowSink) -> Result<Vec<u16>> {
        let (taken, ids) =
            (std::mem::take(&mut self.taken), std::mem::take(&mut self.unacknowledged));
        if !ids.is_empty() {
            let recent = &mut self.session.recent;
            recent.drain(..recent.len().saturating_sub(RECENT.max(2 * ids.len())));
            sink.commit(Some(&checkpoint::encode(&self.session)?), true)?;
        } else if taken > 0 {
            sink.commit(None, false)?;
        }
        Ok(ids)
    }

    /// A refusal at the start is a mistake in the settings. A later one may pass.
    fn lapse(&self, error: &ConnectionError) -> Lapse {
        use ConnectReturnCode::{BadClientId, BadUserNamePassword, NotAuthorized};
        match error {
            ConnectionError::ConnectionRefused(
                BadClientId | BadUserNamePassword | NotAuthorized,
            ) if !self.has_connected => {
                Diagnostic::new(format!("{} does not let this source in", self.settings.url))
                    .at(self.settings.place.clone())
                    .help("check `username`, `password_env` and `client_id`")
                    .into()
            }
            _ => Lapse::Lost(error.to_string()),
        }
    }

    /// Connects with a clean session, so that the MQTT broker keeps no messages for nobody.
    async fn end_session(&mut self) {
        self.options.set_clean_session(true);
        let mut connection = EventLoop::new(self.options.clone(), 1);
        if !matches!(timeout(TICK, connection.poll()).await, Ok(Ok(_))) {
            tracing::debug!("could not end the session at {}", self.settings.url);
        }
    }
}

impl LiveInput for Mqtt {
    fn run(mut self: Box<Self>, sink: &mut dyn RowSink) -> Result<()> {
        network::runtime()?.block_on(self.stay_connected(sink))
    }
}

/// Writes to the connection itself, because the client's queue makes a system call for each.
async fn acknowledge(connection: &mut EventLoop, ids: Vec<u16>) -> Result<(), Lapse> {
    let Some(network) = connection.network.as_mut().filter(|_| !ids.is_empty()) else {
        return Ok(());
    };
    let write = async {
        for id in ids {
            network.write(Packet::PubAck(PubAck::new(id))).await?;
        }
        network.flush().await
    };
    let written = timeout(LONGEST_PAUSE, write).await.map_err(|error| error.to_string());
    written.and_then(|written| written.map_err(|error| error.to_string())).map_err(Lapse::Lost)
}

async fn unless_closed<T>(sink: &dyn RowSink, work: impl Future<Output = T>) -> Option<T> {
    let mut work = std::pin::pin!(work);
    while !sink.is_closed() {
        if let Ok(done) = timeout(TICK, &mut work).await {
            return Some(done);
        }
    }
    None
}

fn digest(message: &Publish) -> u64 {
    let seed = origin(&[&message.topic]) ^ u64::from(message.pkid);
    xxhash_rust::xxh3::xxh3_64_with_seed(&message.payload, seed)
}
