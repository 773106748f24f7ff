//! Publishes each report to an MQTT topic at QoS 1. A PUBACK that says so delivers it.

use super::{Failure, Output};
use eywa_mqtt::{Address, Endpoint, Verdict};
use percent_encoding::percent_decode_str;
use std::fmt;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use url::Url;

#[derive(Clone)]
pub(crate) struct Topic {
    address: Address,
    login: Option<(String, Option<String>)>,
    name: String,
}

pub(super) struct Publisher {
    topic: Topic,
    /// It is made at the first report, and remembers which version the broker speaks.
    endpoint: Option<Endpoint>,
    idle: Option<Idle>,
}

/// A connection between reports, which a task keeps alive. Dropping this ends the task.
struct Idle {
    stop: oneshot::Sender<()>,
    task: JoinHandle<Option<eywa_mqtt::Publisher>>,
}

impl Topic {
    pub fn new(url: &Url) -> Result<Self, String> {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let name = decode(url.path().strip_prefix('/').unwrap_or_default());
        let extra = url.fragment().or(url.query()).is_some();
        if name.is_empty() || name.len() > 1024 || name.contains(['+', '#', '\0']) || extra {
            return Err("it must end in a topic, with no wildcard".to_owned());
        }
        let (scheme, host) = (url.scheme(), url.host_str().unwrap_or_default());
        let address = Address::parse(&format!("{scheme}://{host}")).ok_or("it names no host")?;
        let login = (decode(url.username()), url.password().map(decode));
        Ok(Self {
            address: Address { port: url.port().unwrap_or(address.port), ..address },
            login: Some(login).filter(|(user, _)| !user.is_empty()),
            name,
        })
    }

    fn endpoint(&self) -> Result<Endpoint, Failure> {
        let tls = || eywa_http::tls::client_config(None, None);
        let mut endpoint = Endpoint::new(self.address.clone(), tls).map_err(Failure::retry)?;
        if let Some((user, password)) = self.login.clone() {
            endpoint.log_in_as(user, password);
        }
        Ok(endpoint)
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.address, self.name)
    }
}

impl Publisher {
    pub fn new(topic: Topic) -> Self {
        Self { topic, endpoint: None, idle: None }
    }

    /// The last connection if it is still up, or else a new one.
    async fn connection(&mut self) -> Result<eywa_mqtt::Publisher, Failure> {
        if let Some(idle) = self.idle.take()
            && let Some(connection) = idle.end().await
        {
            return Ok(connection);
        }
        let endpoint = match &mut self.endpoint {
            Some(endpoint) => endpoint,
            none => none.insert(self.topic.endpoint()?),
        };
        let client_id = format!("eywa{:016x}", fastrand::u64(..));
        let connecting = eywa_mqtt::Publisher::connect(endpoint, &client_id, &self.topic.name);
        connecting.await.map_err(Failure::retry)
    }
}

impl Output for Publisher {
    async fn send(&mut self, reports: &[&str]) -> Result<usize, Failure> {
        let mut connection = self.connection().await?;
        let verdict = connection.publish(reports).await.map_err(Failure::retry)?;
        self.idle = Some(Idle::begin(connection));
        let refusal = |reason| format!("the MQTT broker refuses the report: {reason}");
        match verdict {
            Verdict::Taken(count) => Ok(count),
            Verdict::Unfit(reason) => Err(Failure::Refused(refusal(reason))),
            Verdict::Refused(reason) => Err(Failure::retry(refusal(reason))),
        }
    }
}

impl Idle {
    fn begin(mut connection: eywa_mqtt::Publisher) -> Self {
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
    async fn end(self) -> Option<eywa_mqtt::Publisher> {
        drop(self.stop);
        self.task.await.ok()?
    }
}
