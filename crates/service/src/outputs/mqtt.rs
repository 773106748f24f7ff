//! Publishes each message to an MQTT topic at QoS 1. A PUBACK that says so delivers it.

use super::composer::Composer;
use super::pool::{Pool, Pools};
use super::template::{OutputTemplate, TemplateSyntax};
use super::{DeliveryFailure, Opened, OutputLink, OutputMessage, SendFuture, Setup};
use crate::store::NumberedReport;
use eywa_mqtt::{Endpoint, MqttAddress, Publication, Verdict};
use percent_encoding::percent_decode_str;
use std::sync::Arc;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

/// No more are sent before the first is answered.
const AT_ONCE: usize = 64;

static BROKERS: Pools<MqttDestination> = Pools::new();

struct MqttOutput {
    address: MqttAddress,
    login: Option<(String, Option<String>)>,
    /// The topic, or its template.
    topic: String,
    retain: bool,
    composer: Composer,
    pool: Arc<Pool<MqttDestination>>,
}

/// The way to a broker.
struct MqttDestination {
    /// It remembers which version the broker speaks.
    endpoint: Endpoint,
    idle: Option<Idle>,
}

/// A connection between reports, which a task keeps alive. Dropping this ends the task.
struct Idle {
    stop: oneshot::Sender<()>,
    task: JoinHandle<Option<eywa_mqtt::MqttPublisher>>,
}

pub(super) fn open(setup: &Setup<'_>) -> Opened {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (server, path) = setup.split()?;
    let path = path.strip_prefix('/').unwrap_or_default();
    let topic = if OutputTemplate::has_tags(path) { path.to_owned() } else { decode(path) };
    if !OutputTemplate::has_tags(path) && (!is_topic(&topic) || path.contains('?')) {
        return Err("it must end in a topic, with no wildcard".to_owned());
    }
    let (scheme, host) = (server.scheme(), server.host_str().unwrap_or_default());
    let address = MqttAddress::parse(&format!("{scheme}://{host}")).ok_or("it names no host")?;
    let login = (decode(server.username()), server.password().map(decode));
    Ok(Box::new(MqttOutput {
        address: MqttAddress { port: server.port().unwrap_or(address.port), ..address },
        login: Some(login).filter(|(user, _)| !user.is_empty()),
        topic,
        retain: setup.destination.retain,
        composer: Composer::new(setup, Some((path, TemplateSyntax::Topic)), None)?,
        pool: BROKERS.of(server.into()),
    }))
}

fn is_topic(topic: &str) -> bool {
    (1..=1024).contains(&topic.len()) && !topic.contains(['+', '#', '\0'])
}

impl OutputLink for MqttOutput {
    fn name(&self) -> String {
        format!("{}/{}", self.address, self.topic)
    }

    fn messages(&mut self, report: &NumberedReport) -> Vec<OutputMessage> {
        let check = |message: OutputMessage| match message.route.as_deref().is_none_or(is_topic) {
            true => message,
            false => message.flawed("its topic is empty, too long, or has a wildcard".to_owned()),
        };
        self.composer.messages(report).into_iter().map(check).collect()
    }

    fn send<'a>(&'a mut self, messages: &'a [OutputMessage]) -> SendFuture<'a> {
        Box::pin(async move {
            let mut lease = self.pool.lease().await;
            let link = match &mut lease.connection {
                Some(link) => link,
                none => none.insert(self.link()?),
            };
            let mut connection = link.connection().await?;
            let publications: Vec<_> = (messages.iter().take(AT_ONCE))
                .map(|OutputMessage { route, body, .. }| Publication {
                    topic: route.as_ref().unwrap_or(&self.topic),
                    payload: body,
                    retain: self.retain,
                })
                .collect();
            let verdict =
                connection.publish(&publications).await.map_err(DeliveryFailure::retry)?;
            link.idle = Some(Idle::begin(connection));
            let refusal = |reason| format!("the MQTT broker refuses the report: {reason}");
            match verdict {
                Verdict::Taken(count) => Ok(count),
                Verdict::Unfit(reason) => Err(DeliveryFailure::Refused(refusal(reason))),
                Verdict::Refused(reason) => Err(DeliveryFailure::retry(refusal(reason))),
            }
        })
    }
}

impl MqttOutput {
    fn link(&self) -> Result<MqttDestination, DeliveryFailure> {
        let tls = || eywa_http::tls::client_config(None, None);
        let mut endpoint =
            Endpoint::new(self.address.clone(), tls).map_err(DeliveryFailure::retry)?;
        if let Some((user, password)) = self.login.clone() {
            endpoint.log_in_as(user, password);
        }
        Ok(MqttDestination { endpoint, idle: None })
    }
}

impl MqttDestination {
    /// The last connection if it is still up, or else a new one.
    async fn connection(&mut self) -> Result<eywa_mqtt::MqttPublisher, DeliveryFailure> {
        if let Some(idle) = self.idle.take()
            && let Some(connection) = idle.end().await
        {
            return Ok(connection);
        }
        let client_id = format!("eywa{:016x}", fastrand::u64(..));
        eywa_mqtt::MqttPublisher::connect(&self.endpoint, &client_id)
            .await
            .map_err(DeliveryFailure::retry)
    }
}

impl Idle {
    fn begin(mut connection: eywa_mqtt::MqttPublisher) -> Self {
        let (stop, stopped) = oneshot::channel();
        let task = tokio::spawn(eywa_clock::carry(async move {
            tokio::select! {
                biased;
                _ = connection.idle() => None,
                _ = stopped => Some(connection),
            }
        }));
        Self { stop, task }
    }

    /// Gives the connection back, unless it has broken.
    async fn end(self) -> Option<eywa_mqtt::MqttPublisher> {
        drop(self.stop);
        self.task.await.ok()?
    }
}
