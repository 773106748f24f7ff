//! Sends a query's reports elsewhere: in order, and at least once.
//!
//! An output is a reader of the store that notes there what its receiver has acknowledged. So it
//! goes on where it was after any failure, and a slow receiver holds up nothing else.

mod mqtt;
mod webhook;

use crate::entry::{Entry, Reader};
use crate::registration::Encoding;
use crate::store::Store;
use eywa_model::{Diagnostic, Result};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;
use url::Url;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(30);
/// How long a receiver may take to acknowledge.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) enum Target {
    Mqtt(mqtt::Topic),
    Webhook(Url),
}

/// The reports that one output has yet to deliver.
struct Backlog<'a> {
    store: &'a Store,
    entry: &'a Entry,
    index: usize,
    reader: Reader,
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

/// Runs until the query is dropped, or has finished and all its reports are delivered.
pub(crate) async fn deliver(store: Arc<Store>, entry: Arc<Entry>, index: usize, target: Target) {
    let Some(info) = entry.outputs.get(index) else { return };
    let encoding = entry.registration.format.unwrap_or(Encoding::Json);
    let mut pause = FIRST_RETRY;
    while !entry.is_dropped() {
        let before = info.borrow().delivered;
        let reader = Reader::new(store.clone(), entry.clone(), before, encoding);
        let mut backlog = Backlog { store: &store, entry: &entry, index, reader };
        let sent = match &target {
            Target::Mqtt(topic) => mqtt::send(topic, &mut backlog).await,
            Target::Webhook(url) => webhook::send(url, &mut backlog).await,
        };
        let Err(error) = sent else { return };
        if info.borrow().error.is_none() {
            tracing::warn!("{}: will try {target} again: {error}", entry.heading.name);
        }
        info.send_modify(|info| info.error = Some(error.message));
        pause = if info.borrow().delivered > before { FIRST_RETRY } else { pause };
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(LAST_RETRY);
    }
}

impl Backlog<'_> {
    /// Notes that the receiver has the `count` reports up to the one with this number.
    async fn acknowledge(&self, number: u64, count: usize) -> Result<()> {
        self.store.set_delivered(self.entry.id, self.index, number).await?;
        self.entry.outputs[self.index].send_modify(|info| {
            let lost = number.saturating_sub(info.delivered + count as u64);
            if lost > 0 {
                tracing::error!("{lost} reports were too old to keep for {}", info.target);
            }
            (info.delivered, info.lost, info.error) = (number, info.lost + lost, None);
        });
        Ok(())
    }
}

fn failed(error: impl fmt::Display) -> Diagnostic {
    Diagnostic::new(error.to_string())
}
