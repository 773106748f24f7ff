//! The arguments that several subcommands share.

use crate::screen;
use bytesize::ByteSize;
use clap::{ArgGroup, Args, ValueEnum};
use eywa::{ClientOptions, Diagnostic, Duration, Format, Network, Node, Options, Place, Pushdown};
use eywa::{Result, Sources, Terms};
use eywa_service::{Registration, Remote, parse_moment};
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Where the streams are.
#[derive(Args)]
#[command(next_help_heading = "Where the streams are")]
#[command(group = ArgGroup::new("place").args(["node", "brokers"]).required(true))]
pub struct Origin {
    /// Read the streams of this node file, in this process
    #[arg(long, value_name = "FILE")]
    pub node: Option<PathBuf>,
    /// Find the streams through this broker; give it again for more brokers
    #[arg(long = "broker", value_name = "tcp://HOST:PORT")]
    pub brokers: Vec<String>,
    #[command(flatten)]
    pub network: ClientOptions,
    #[command(flatten)]
    wait: WaitArguments,
}

impl Origin {
    /// A node file has all its streams at once.
    pub fn wait(&self) -> Duration {
        if self.node.is_some() { Duration::ZERO } else { self.wait.wait }
    }

    /// How long to wait for other processes.
    pub fn patience(&self) -> Duration {
        self.wait.wait
    }

    pub fn open(&self) -> Result<Arc<dyn Sources>> {
        Ok(self.open_with_node()?.0)
    }

    /// The sources, and their node if it is in this process.
    pub fn open_with_node(&self) -> Result<(Arc<dyn Sources>, Option<Node>)> {
        Ok(match self.node.as_deref().map(Node::open).transpose()? {
            Some(node) => (Arc::new(node.clone()), Some(node)),
            None => (Arc::new(Network::connect(&self.brokers, self.network.clone())?), None),
        })
    }
}

#[derive(Args)]
pub struct WaitArguments {
    /// How long to wait for a broker, and for the streams to be offered
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    pub wait: Duration,
}

/// How a query runs. What is left out has its default, or stays as it was with --replace.
#[derive(Args)]
#[command(next_help_heading = "How a query runs")]
pub struct Tuning {
    /// Report both what appears and what goes
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    changes: Option<bool>,
    /// With --changes, report a result only once it has lasted this long [default: off]
    #[arg(long = "for", value_name = "DURATION", value_parser = |text: &str| or_off(text, duration))]
    lasting: Option<String>,
    /// Report before a live query's windows have been open for their whole range
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    partial: Option<bool>,
    /// Start at this point of the streams' history: a time, or so long ago, such as 7d
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| or_off(text, parse_moment))]
    since: Option<String>,
    /// End with this instant
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| or_off(text, parse_moment))]
    until: Option<String>,
    /// How far back late rows correct the reports, or off [default: 1d]
    #[arg(long, value_name = "DURATION", value_parser = |text: &str| or_off(text, duration))]
    corrections: Option<String>,
    /// Go on without a source that has been unreachable for this long [default: off]
    #[arg(long, value_name = "DURATION", value_parser = |text: &str| or_off(text, duration))]
    max_wait: Option<String>,
    /// How much work goes to the sources: none, projection or all [default: all]
    #[arg(long, value_name = "LEVEL")]
    pushdown: Option<Pushdown>,
    /// The most that a query's state may take [default: 1GiB]
    #[arg(long, value_name = "SIZE")]
    memory_limit: Option<ByteSize>,
}

impl Tuning {
    /// A registration that has only these options.
    pub fn registration(&self) -> Registration {
        Registration {
            changes: self.changes,
            lasting: self.lasting.clone(),
            partial: self.partial,
            since: self.since.clone(),
            until: self.until.clone(),
            corrections: self.corrections.clone(),
            max_wait: self.max_wait.clone(),
            pushdown: self.pushdown.map(|pushdown| pushdown.to_string()),
            memory_limit: self.memory_limit.map(|size| size.0.try_into().unwrap_or(usize::MAX)),
            ..Registration::default()
        }
    }

    pub fn options(&self, origin: &Origin) -> Result<Options> {
        Ok(Options { wait: origin.wait(), ..self.registration().options()? })
    }
}

/// Checks an option's text, which the service reads again.
fn or_off<T>(text: &str, parse: fn(&str) -> Result<T>) -> Result<String> {
    if text != "off" {
        parse(text)?;
    }
    Ok(text.to_owned())
}

#[derive(Args)]
pub struct Appearance {
    /// How reports are written [default: table on a terminal, else jsonl]
    #[arg(long)]
    format: Option<FormatName>,
}

#[derive(Clone, Copy, ValueEnum)]
enum FormatName {
    /// Aligned columns, with prefixes
    Table,
    /// One JSON object for each report, with RDF terms as in SPARQL 1.1 JSON results
    Jsonl,
    /// The same with plain JSON values
    Json,
    /// One line for each result
    Csv,
    /// Timestamped graphs, which Eywa reads back as a stream (for CONSTRUCT)
    Trig,
    /// Triples with no times (for CONSTRUCT)
    Ntriples,
    /// Nothing but the totals, at the end
    Count,
}

impl Appearance {
    pub fn format(&self, changes: bool) -> Format {
        let usual =
            if std::io::stdout().is_terminal() { FormatName::Table } else { FormatName::Jsonl };
        match self.format.unwrap_or(usual) {
            FormatName::Table => Format::Table { styled: screen::is_styled() },
            FormatName::Jsonl => Format::Json(Terms::Sparql),
            FormatName::Json => Format::Json(Terms::Plain),
            FormatName::Csv => Format::Csv { changes },
            FormatName::Trig => Format::Trig,
            FormatName::Ntriples => Format::NTriples,
            FormatName::Count => Format::Count,
        }
    }
}

/// The service to talk to.
#[derive(Args)]
#[command(next_help_heading = "The service")]
pub struct ServiceAddress {
    /// The URL of `eywa serve`
    #[arg(long, value_name = "URL", env = "EYWA_SERVICE", default_value = "http://127.0.0.1:7780")]
    service: String,
    #[command(flatten)]
    token: TokenArguments,
}

impl ServiceAddress {
    pub fn open(&self) -> Result<Remote> {
        Remote::new(&self.service, self.token.read()?)
    }
}

#[derive(Args)]
pub struct TokenArguments {
    /// The file that holds the service's token
    #[arg(long, value_name = "FILE", env = "EYWA_TOKEN_FILE")]
    token_file: Option<PathBuf>,
}

impl TokenArguments {
    pub fn read(&self) -> Result<Option<String>> {
        let read = |path: &Path| {
            let text = std::fs::read_to_string(path).map_err(|error| {
                Diagnostic::new(format!("cannot read the token: {error}")).at(Place::new(
                    path.display(),
                    0,
                    0,
                ))
            })?;
            Ok(text.trim().to_owned())
        };
        self.token_file.as_deref().map(read).transpose()
    }
}

pub fn duration(text: &str) -> Result<Duration> {
    eywa_syntax::parse_duration(text)
}
