//! Sends a query's reports elsewhere: in order, and at least once.
//!
//! An output is a reader of the store that notes there what its receiver has taken. So it goes on
//! where it was after any failure, and a slow receiver holds up nothing else. Each kind of output
//! is one module that implements [`Output`].

mod courier;
mod mqtt;
mod state;
mod webhook;

pub(crate) use state::OutputHandle;
pub use state::{OutputInfo, Selection, SetAside};

use crate::entry::Entry;
use crate::store::Store;
use courier::Courier;
use eywa_model::{Diagnostic, Result};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;
use url::Url;

/// How long a receiver may take to acknowledge.
const PATIENCE: Duration = Duration::from_secs(30);

/// The way to one receiver. It connects and reconnects when it has something to send.
trait Output {
    /// Sends the first of `reports`, and may send more. `Ok(n)` says that the receiver took the
    /// first `n`, which is at least 1. An error is about the first report.
    async fn send(&mut self, reports: &[&str]) -> Result<usize, Failure>;
}

/// Why a report was not delivered.
#[derive(Debug, PartialEq, Eq)]
enum Failure {
    /// It may pass with time. `after` is how long the receiver has asked to be left alone.
    Retry { why: String, after: Option<Duration> },
    /// The receiver will never take this report.
    Refused(String),
}

#[derive(Clone)]
pub(crate) enum Target {
    Mqtt(mqtt::Topic),
    Webhook(Url),
}

impl Failure {
    fn retry(why: impl fmt::Display) -> Self {
        Self::Retry { why: why.to_string(), after: None }
    }
}

impl Target {
    pub fn parse(url: &str) -> Result<Self> {
        // The URL may hold a password, so no message repeats it.
        let invalid = |why: String| {
            Diagnostic::new(format!("an output's URL is not valid: {why}"))
                .help("write mqtt://HOST:PORT/TOPIC, mqtts://…, http://… or https://…")
        };
        let url = Url::parse(url).map_err(|error| invalid(error.to_string()))?;
        match url.scheme() {
            "mqtt" | "mqtts" => mqtt::Topic::new(&url).map(Self::Mqtt).map_err(invalid),
            "http" | "https" => Ok(Self::Webhook(url)),
            other => Err(invalid(format!("it begins with `{other}:`"))),
        }
    }
}

/// Leaves out passwords, and a webhook's path, which is often its secret.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mqtt(topic) => topic.fmt(f),
            Self::Webhook(url) => write!(f, "{}/…", url.origin().ascii_serialization()),
        }
    }
}

/// Runs the query's output at `position` until the query is dropped.
pub(crate) async fn deliver(store: Arc<Store>, entry: Arc<Entry>, position: usize) {
    let courier = Courier::new(&store, &entry, position);
    let delivering = async {
        match entry.outputs[position].target.clone() {
            Target::Mqtt(topic) => courier.run(mqtt::Publisher::new(topic)).await,
            Target::Webhook(url) => courier.run(webhook::Webhook::new(url)).await,
        }
    };
    tokio::select! {
        biased;
        () = entry.dropped() => {}
        () = delivering => {}
    }
}
