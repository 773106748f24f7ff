//! Messages of an MQTT topic.
//!
//! At QoS 1 the MQTT broker keeps a session while the source is away, and holds each message until
//! it is acknowledged. This module connects to that session, again and again. A `Conversation` is
//! one connection, and `MqttSession` is what the checkpoint knows of the broker's side.

mod conversation;
mod link;
mod sample;
mod session;
mod settings;
mod topics;
mod unconfirmed;

pub(crate) use settings::MqttSettings;

use super::intake::LiveIntake;
use super::{Contact, LiveInput, LiveKind, RowSink, Supply, network};
use crate::TomlFile;
use crate::spec::StreamSpec;
use crate::table::TableFormat;
use conversation::Conversation;
use eywa_model::{Diagnostic, Result};
use eywa_mqtt::{Endpoint, MqttAddress, MqttConnection, MqttError, SessionExpiry};
use link::{MqttLink, PingRequests};
use session::{Home, MqttSession};
use std::sync::Arc;
use std::time::Duration;
use tokio::runtime::Runtime;
use tokio::time::{sleep, timeout};

/// How often a waiting input looks whether its sink has closed.
const TICK: Duration = Duration::from_millis(400);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How long it may take to end a session.
const FAREWELL: Duration = Duration::from_secs(3);
/// The session of a temporary sink outlasts a short break, but not a process that was killed.
const TEMPORARY: SessionExpiry = SessionExpiry::Seconds(60);

struct Mqtt {
    settings: MqttSettings,
    endpoint: Endpoint,
    intake: LiveIntake,
    session: MqttSession,
    /// What the sink was last told is wrong with the link.
    trouble: Option<Diagnostic>,
    has_connected: bool,
    has_warned_of_topic: bool,
}

/// Why a connection ended.
enum Lapse {
    Lost(MqttError),
    Fatal(Diagnostic),
}

impl From<MqttError> for Lapse {
    fn from(error: MqttError) -> Self {
        Self::Lost(error)
    }
}

impl From<Diagnostic> for Lapse {
    fn from(error: Diagnostic) -> Self {
        Self::Fatal(error)
    }
}

impl LiveInput for Mqtt {
    fn run(mut self: Box<Self>, sink: &mut dyn RowSink) -> Result<()> {
        if sink.is_temporary() {
            // The node file's id may be that of a running source, which would lose its messages.
            self.settings.client_id = None;
        }
        let requests = Arc::new(PingRequests::default());
        let asker = requests.clone();
        sink.ping_with(Box::new(move || asker.ask()));
        let runtime = network::runtime()?;
        let outcome = self.stay_connected(&runtime, &requests, sink);
        if sink.is_temporary() && self.has_connected && self.settings.is_acknowledged {
            let ended = runtime.block_on(end_session(&self.endpoint, &self.home().client_id));
            ended.unwrap_or_else(|error| tracing::debug!("the session is left to expire: {error}"));
        }
        // A name that is still being looked up must not hold up the end.
        runtime.shutdown_background();
        outcome
    }
}

pub(super) fn kind(
    spec: &StreamSpec,
    format: &mut TableFormat,
    file: &TomlFile,
) -> Result<Option<Arc<dyn LiveKind>>> {
    let Some(mqtt) = &spec.mqtt else { return Ok(None) };
    Ok(Some(Arc::new(MqttSettings::new(mqtt.get_ref(), format, file)?)))
}

impl LiveKind for MqttSettings {
    fn open(&self, intake: LiveIntake, stored: Option<&[u8]>) -> Result<Box<dyn LiveInput>> {
        Ok(Box::new(Mqtt {
            endpoint: self.endpoint()?,
            session: MqttSession::restore(stored, self),
            settings: self.clone(),
            intake,
            trouble: None,
            has_connected: false,
            has_warned_of_topic: false,
        }))
    }

    fn supply(&self) -> Supply {
        Supply::Linked
    }
}

impl Mqtt {
    fn stay_connected(
        &mut self,
        runtime: &Runtime,
        requests: &PingRequests,
        sink: &mut dyn RowSink,
    ) -> Result<()> {
        // The client id is stored before the broker makes a session for it.
        self.save(sink, true)?;
        let mut pause = SHORTEST_PAUSE;
        while !sink.is_closed() {
            let ended = self.connect(runtime, sink).and_then(|connection| {
                let Some(connection) = connection else { return Ok(()) };
                let version = connection.version;
                MqttLink::hold(connection, runtime, requests, |link, receiver| {
                    Conversation::new(self, link, version, sink).run(receiver)
                })
            });
            let cause = match ended {
                Ok(()) => break,
                Err(Lapse::Fatal(error)) => return Err(error),
                Err(Lapse::Lost(cause)) => cause,
            };
            pause = if self.trouble.is_none() { SHORTEST_PAUSE } else { pause * 2 };
            pause = pause.min(LONGEST_PAUSE);
            self.tell_lost(self.no_connection(&cause), sink);
            runtime.block_on(unless_closed(sink, async { sleep(pause).await }));
        }
        Ok(())
    }

    /// Connects to the session that the settings name. Gives nothing if the sink closes first.
    fn connect(
        &mut self,
        runtime: &Runtime,
        sink: &mut dyn RowSink,
    ) -> Result<Option<MqttConnection>, Lapse> {
        let home = self.home();
        let retention = match (self.settings.is_acknowledged, sink.is_temporary()) {
            (false, _) => SessionExpiry::None,
            (true, true) => TEMPORARY,
            (true, false) => SessionExpiry::Forever,
        };
        loop {
            let version = self.session.version();
            let connecting = self.endpoint.connect(&home.client_id, retention, version);
            let Some(connected) = runtime.block_on(unless_closed(sink, connecting)) else {
                return Ok(None);
            };
            let connection = connected.map_err(|error| self.refusal(error, sink))?;
            self.has_connected = true;
            let orphan = self.session.connected(&home, connection.session_present);
            self.save(sink, self.settings.is_acknowledged)?;
            if orphan.is_none() && self.session.version() == version {
                return Ok(Some(connection));
            }
            // The orphan's URL may lead to this same broker, so the connection is made anew after.
            drop(connection);
            if let Some(orphan) = orphan {
                runtime.block_on(self.end_orphan(&orphan));
            }
        }
    }

    /// Ends the session of earlier settings, for which its broker would go on keeping messages.
    async fn end_orphan(&self, orphan: &Home) {
        let Home { url, client_id } = orphan;
        let Some(address) = MqttAddress::parse(url) else { return };
        let ended = match self.settings.endpoint_at(address) {
            Ok(endpoint) => end_session(&endpoint, client_id).await.map_err(|it| it.to_string()),
            Err(error) => Err(error.message),
        };
        match ended {
            Ok(()) => tracing::info!("ended the earlier session at {url}"),
            Err(error) => tracing::warn!(
                "{url} may still keep messages for the client id `{client_id}`, which is no longer \
                 used ({error}). To end that, connect there once with that id and a clean session"
            ),
        }
    }

    fn home(&self) -> Home {
        Home::new(&self.settings, self.session.id)
    }

    fn save(&self, sink: &mut dyn RowSink, durable: bool) -> Result<()> {
        sink.commit(Some(&self.session.encode()?), durable)
    }

    fn tell_lost(&mut self, why: Diagnostic, sink: &mut dyn RowSink) {
        if self.trouble.as_ref() != Some(&why) {
            tracing::warn!("{}; trying again", why.message);
            self.trouble = Some(why.clone());
            sink.contact(Contact::Lost(why));
        }
    }

    fn no_connection(&self, cause: &MqttError) -> Diagnostic {
        Diagnostic::new(format!("no connection to {}: {cause}", self.settings.url))
            .help("check that the MQTT broker runs, and can be reached from the source")
    }

    /// A denial at the start is a mistake in the settings. A later one may pass.
    fn refusal(&self, error: MqttError, sink: &dyn RowSink) -> Lapse {
        let MqttSettings { url, place, .. } = &self.settings;
        let help = if sink.is_temporary() {
            "check `username` and `password_env`. Without a spool, the client id is a random one"
        } else {
            "check `username`, `password_env` and `client_id`"
        };
        match error {
            MqttError::Refused(reason) if reason.is_denial() && !self.has_connected => {
                let message = format!("{url} does not let this source in: {reason}");
                Lapse::Fatal(Diagnostic::new(message).at(place.clone()).help(help))
            }
            _ => Lapse::Lost(error),
        }
    }
}

async fn end_session(endpoint: &Endpoint, client_id: &str) -> Result<(), MqttError> {
    timeout(FAREWELL, endpoint.end_session(client_id)).await.unwrap_or(Err(MqttError::Silent))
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
