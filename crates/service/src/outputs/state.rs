//! What the service says about an output, and about the reports that it has set aside.

use super::Destination;
use crate::store::{Ledger, Refusals};
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};
use utoipa::{IntoParams, ToSchema};

/// What an output's task shares with the API. Its counts are in the store.
pub(crate) struct OutputHandle {
    pub target: String,
    /// Why the latest attempt failed, while it is being tried again.
    pub failure: watch::Sender<Option<String>>,
    /// Tells the task that reports were queued to be sent again.
    pub queued: Notify,
}

/// How an output is doing.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct OutputInfo {
    /// The URL, without the parts that may be secret.
    pub target: String,
    #[serde(default)]
    pub settings: OutputSettings,
    /// The number of the latest report that the receiver took.
    pub delivered: u64,
    /// The reports that wait to be sent for the first time, or are being tried again.
    pub pending: u64,
    /// The reports that were deleted before they could be delivered.
    pub lost: u64,
    /// The reports that the receiver refused for good, and that are kept for `eywa resend`.
    pub set_aside: u64,
    /// How many of those are queued to be sent again.
    pub queued: u64,
    /// Whether any report is set aside, so that the receiver has only a part of the results.
    pub out_of_step: bool,
    /// Whether the latest attempt failed, and will be repeated.
    pub retrying: bool,
    /// Why that attempt failed, or else why the latest report that is set aside was refused.
    pub error: Option<String>,
}

/// What a registration says about an output, without what may be secret.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct OutputSettings {
    /// The URL as it was given, if it is that of a file or an MQTT topic, and has no login.
    pub to: Option<String>,
    /// Whether it gets one message for each result.
    pub each: bool,
    /// The template for the message.
    pub body: Option<String>,
    /// Whether the MQTT broker keeps the last message of each topic.
    pub retain: bool,
    /// The names of its headers.
    pub headers: Vec<String>,
}

/// A report that an output's receiver refused for good.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SetAside {
    /// It grows with each report that is set aside. Give it as `after` to read on.
    pub id: i64,
    /// The output's place among the query's, from 1.
    pub output: u8,
    /// The report's number.
    pub number: u64,
    /// When it was last refused.
    #[schema(format = DateTime)]
    pub refused_at: String,
    /// What the receiver answered.
    pub cause: String,
    /// Whether it is queued to be sent again.
    pub queued: bool,
    /// The report, exactly as it was sent.
    pub message: String,
}

/// Chooses among the reports that are set aside. By default it takes them all.
#[derive(Clone, Copy, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Selection {
    /// Only those of the output at this place among the query's, from 1.
    pub output: Option<i64>,
    /// Only the report with this number.
    pub number: Option<i64>,
}

impl From<&Destination> for OutputSettings {
    fn from(Destination { to, each, body, retain, headers }: &Destination) -> Self {
        // Other kinds of URL can have a secret in their path or their parameters.
        let is_plain =
            ["mqtt:", "mqtts:", "file:", "sqlite:"].iter().any(|scheme| to.starts_with(scheme));
        Self {
            to: (is_plain && !to.contains('@')).then(|| to.clone()),
            each: *each,
            body: body.clone(),
            retain: *retain,
            headers: headers.keys().cloned().collect(),
        }
    }
}

impl OutputHandle {
    pub fn new(target: String) -> Self {
        Self { target, failure: watch::Sender::default(), queued: Notify::new() }
    }

    pub fn info(&self, ledger: &Ledger, position: usize, refusals: Refusals) -> OutputInfo {
        let Refusals { count: set_aside, queued, latest } = refusals;
        let (delivered, pending, lost) = (ledger.deliveries.get(position))
            .map(|own| (own.delivered, ledger.pending(own), ledger.lost(own)))
            .unwrap_or_default();
        // Once nothing is left to send, nothing is tried again.
        let failure = self.failure.borrow().clone().filter(|_| pending + queued > 0);
        let refusal = latest.map(|(number, why)| format!("report {number} is set aside: {why}"));
        OutputInfo {
            target: self.target.clone(),
            settings: OutputSettings::default(),
            delivered,
            pending,
            lost,
            set_aside,
            queued,
            out_of_step: set_aside > 0,
            retrying: failure.is_some(),
            error: failure.or(refusal),
        }
    }
}
