//! Sends a query's reports elsewhere: in order, and at least once.
//!
//! An output is a cursor on the log of reports, which notes there what its receiver has taken. So
//! it goes on where it was after any failure, and a slow receiver holds up nothing else. Each kind
//! of output is one module that implements [`OutputLink`], and one line in [`KINDS`].

mod composer;
mod courier;
mod destination;
mod direct;
mod file;
mod influx;
mod mqtt;
mod pool;
mod poster;
mod state;
mod table;
mod template;
mod webhook;

pub(crate) use courier::deliver;
pub use destination::Destination;
pub(crate) use destination::Trust;
pub use direct::DirectOutputs;
pub(crate) use state::OutputHandle;
pub use state::{OutputInfo, Selection, SetAside};

use crate::registration::Registration;
use crate::store::NumberedReport;
use destination::Setting::{self, Body, Each, Headers, Retain};
use eywa_format::Heading;
use eywa_model::{Diagnostic, Result, Value};
use futures_util::future::BoxFuture;
use std::fmt;
use std::time::Duration;
use tokio::sync::Semaphore;
use url::Url;

const MAX_OUTPUTS: usize = 16;

const KINDS: &[OutputKind] = &[
    OutputKind { schemes: &["mqtt", "mqtts"], takes: &[Each, Body, Retain], open: mqtt::open },
    OutputKind { schemes: &["http", "https"], takes: &[Each, Body, Headers], open: webhook::open },
    OutputKind { schemes: &["postgres", "postgresql", "sqlite"], takes: &[], open: table::open },
    OutputKind { schemes: &["influx", "influxs"], takes: &[Headers], open: influx::open },
    OutputKind { schemes: &["file"], takes: &[Each, Body], open: file::open },
];

struct OutputKind {
    schemes: &'static [&'static str],
    takes: &'static [Setting],
    /// It does not connect yet.
    open: fn(&Setup<'_>) -> Opened,
}

/// The error says what is wrong. It never repeats the URL, which may hold a password.
type Opened = Result<Box<dyn OutputLink>, String>;
type SendFuture<'a> = BoxFuture<'a, Result<usize, DeliveryFailure>>;

/// The way to one receiver. It connects and reconnects when it has something to send.
pub(crate) trait OutputLink: Send {
    /// Its URL, without the parts that may be secret.
    fn name(&self) -> String;

    /// Whether it gets reports about the time before the query was registered.
    fn takes_history(&self) -> bool {
        false
    }

    /// Takes what tells the numbers of its reports from those that an earlier output has sent.
    fn begin(&mut self, _identity: u64) {}

    /// The messages for one report. If the query reports changes, the first report that an output
    /// gets has the results that stand, even if there are none.
    fn messages(&mut self, report: &NumberedReport) -> Vec<OutputMessage>;

    /// Sends the first of `messages`, and may send more. `Ok(n)` says that the receiver took the
    /// first `n`, which is at least 1.
    fn send<'a>(&'a mut self, messages: &'a [OutputMessage]) -> SendFuture<'a>;
}

/// What an output is made from.
struct Setup<'a> {
    /// With its secrets filled in.
    url: String,
    destination: &'a Destination,
    heading: &'a Heading,
    registration: &'a Registration,
    trust: &'a Trust,
}

/// What is sent for a report. One that the receiver refuses is stored as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct OutputMessage {
    /// The report's number, and the message's place among those of the report.
    pub number: u64,
    pub part: usize,
    /// Where it goes, if that differs from one message to the next.
    pub route: Option<String>,
    pub body: String,
    /// Why it could not be made. Its body then only shows what it was about.
    pub flaw: Option<String>,
    /// It was set aside, and so comes after later ones.
    pub is_resent: bool,
}

/// Why the first of some messages was not delivered.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum DeliveryFailure {
    /// It may pass with time. `after` is how long the receiver has asked to be left alone.
    Retry { why: String, after: Option<Duration> },
    /// The receiver will never take this message.
    Refused(String),
    /// It will never take one of so many messages that were sent together.
    RefusedAmong(usize),
}

impl DeliveryFailure {
    fn retry(why: impl fmt::Display) -> Self {
        Self::Retry { why: why.to_string(), after: None }
    }

    /// The same as the failure of `count` messages that were sent together.
    fn among(self, count: usize) -> Self {
        if count > 1 && matches!(self, Self::Refused(_)) { Self::RefusedAmong(count) } else { self }
    }
}

impl OutputMessage {
    fn flawed(self, why: String) -> Self {
        Self { flaw: Some(why), ..self }
    }
}

impl Setup<'_> {
    /// The URL up to its host and port, and the rest, which may be a template.
    fn split(&self) -> Result<(Url, &str), String> {
        let start = self.url.find("://").ok_or("it has no `://`")? + "://".len();
        let end = self.url[start..].find(['/', '?', '#']).map_or(self.url.len(), |end| start + end);
        let (server, rest) = self.url.split_at(end);
        if template::OutputTemplate::has_tags(server) {
            return Err("its host cannot be a template".to_owned());
        }
        Ok((Url::parse(server).map_err(|error| error.to_string())?, rest))
    }

    /// The last part of the query's name.
    fn short_name(&self) -> String {
        let parts = self.heading.name.rsplit(['/', '#', ':']);
        parts.into_iter().find(|part| !part.is_empty()).unwrap_or("results").to_owned()
    }
}

fn kind_of(url: &str) -> Option<&'static OutputKind> {
    let scheme = url.split_once(':')?.0.to_ascii_lowercase();
    KINDS.iter().find(|kind| kind.schemes.contains(&&*scheme))
}

pub(crate) fn open_all(
    heading: &Heading,
    registration: &Registration,
    trust: &Trust,
) -> Result<Vec<Box<dyn OutputLink>>> {
    if registration.outputs().len() > MAX_OUTPUTS {
        let message = format!("a query can have at most {MAX_OUTPUTS} outputs");
        return Err(Diagnostic::new(message).help("send to one MQTT topic, and fan out there"));
    }
    let open = |(number, destination): (usize, &Destination)| {
        let invalid = |why: String| Diagnostic::new(format!("output {number} is not valid: {why}"));
        let url = trust.expand(&destination.to).map_err(invalid)?;
        let kind = kind_of(&url).ok_or_else(|| {
            let schemes: Vec<_> = KINDS.iter().flat_map(|kind| kind.schemes).copied().collect();
            let help = format!("a URL begins with one of: {}", schemes.join(", "));
            invalid("its kind is unknown".to_owned()).help(help)
        })?;
        let is_guessed = matches!(trust, Trust::Draft) && destination.to.starts_with("${");
        if let Some((_, name)) =
            destination.settings().find(|(own, _)| !kind.takes.contains(own) && !is_guessed)
        {
            return Err(invalid(format!("its kind takes no `{name}`")));
        }
        (kind.open)(&Setup { url, destination, heading, registration, trust }).map_err(invalid)
    };
    (1..).zip(registration.outputs()).map(open).collect()
}

/// Does work that blocks, on one of a bounded number of threads.
async fn on_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, DeliveryFailure> + Send + 'static,
) -> Result<T, DeliveryFailure> {
    static THREADS: Semaphore = Semaphore::const_new(32);
    let turn = THREADS.acquire().await;
    let work = move || {
        let _turn = turn;
        work()
    };
    match tokio::task::spawn_blocking(work).await {
        // The process is stopping, which is no failure of the receiver.
        Err(error) if error.is_cancelled() => std::future::pending().await,
        outcome => outcome.map_err(DeliveryFailure::retry)?,
    }
}

/// A term's text, as in the `json` format.
fn plain_text(term: &Value) -> String {
    let label = term.blank_label().map(|label| format!("_:{label}"));
    label.unwrap_or_else(|| term.text().unwrap_or_default().into_owned())
}
