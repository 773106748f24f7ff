//! Live inputs: rows that arrive while the source runs.
//!
//! Each is one module, with a line in [`INPUTS`] and its key in a [`StreamSpec`]. Its settings are a
//! [`LiveKind`], which opens a [`LiveInput`], which hands its text to an [`LiveIntake`].

pub(crate) mod checkpoint;
mod follow;
mod growing;
#[cfg(feature = "http")]
pub(crate) mod http;
mod intake;
#[cfg(feature = "mqtt")]
pub(crate) mod mqtt;
#[cfg(any(feature = "http", feature = "mqtt", feature = "poll"))]
pub(crate) mod network;
#[cfg(feature = "poll")]
pub(crate) mod poll;
mod rotation;
mod settings;
mod sink;
mod stdin;

pub(crate) use settings::{HttpSpec, MqttSpec, PollSpec};
pub use sink::{Contact, Envelope, RowSink};

use crate::rdf::RdfMessages;
use crate::schema::Schema;
use crate::spec::StreamSpec;
use crate::table::{Syntax, TableFormat};
use crate::toml_file::TomlFile;
use eywa_model::{Duration, Result};
use intake::LiveIntake;
use serde::Deserialize;
use std::sync::Arc;

/// What moves the progress of a live stream that has a time column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeclaredClock {
    /// Its rows, and the source's clock between them.
    Source,
    /// Only its rows.
    Data,
}

/// What becomes of an input's rows while nobody reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supply {
    /// They are taken only while the process runs, as those that are posted are.
    Direct,
    /// They are kept for the next run, as those in a followed file are.
    Kept,
    /// A server keeps them, and the input tells of its link to it with a [`Contact`].
    Linked,
}

/// An input that has been opened.
pub trait LiveInput: Send {
    /// Blocks until the input ends, the sink closes, or either fails for good.
    fn run(self: Box<Self>, sink: &mut dyn RowSink) -> Result<()>;
}

/// The checked settings of one live input.
trait LiveKind: std::fmt::Debug + Send + Sync {
    /// Takes hold of the input, and goes on from the last checkpoint that was committed.
    fn open(&self, intake: LiveIntake, checkpoint: Option<&[u8]>) -> Result<Box<dyn LiveInput>>;

    fn supply(&self) -> Supply;

    /// Whether its text goes on and on, and does not come in whole messages.
    fn is_endless(&self) -> bool {
        false
    }

    /// How long the input itself may hold a row back.
    fn delay(&self) -> Duration {
        Duration::ZERO
    }

    /// Checks what can be seen of its rows already.
    fn check(&self, _: &Arc<TableFormat>) -> Result<()> {
        Ok(())
    }
}

/// Checks the input's key, if the stream has it. It may complete the format.
type InputKeyReader =
    fn(&StreamSpec, &mut TableFormat, &TomlFile) -> Result<Option<Arc<dyn LiveKind>>>;

/// Those that this build has.
const INPUTS: &[InputKeyReader] = &[
    stdin::kind,
    follow::kind,
    #[cfg(feature = "mqtt")]
    mqtt::kind,
    #[cfg(feature = "http")]
    http::kind,
    #[cfg(feature = "poll")]
    poll::kind,
];

/// A stream's live input, checked and ready to be opened.
#[derive(Clone, Debug)]
pub struct Live {
    kind: Arc<dyn LiveKind>,
    format: Arc<TableFormat>,
    width: usize,
    is_stdin: bool,
}

impl Live {
    pub(crate) fn new(spec: &StreamSpec, file: &TomlFile) -> Result<(Self, Schema)> {
        let rdf = RdfMessages::are_meant(spec).then(|| RdfMessages::new(spec, file)).transpose()?;
        let time = if rdf.is_some() { &None } else { &spec.time };
        let mut format =
            TableFormat { rdf: rdf.map(Arc::new), ..TableFormat::new(&spec.common(), time, file)? };
        let key = spec.inputs().into_iter().find(|(_, is_given)| *is_given).unwrap_or_default().0;
        let kind = INPUTS.iter().find_map(|read| read(spec, &mut format, file).transpose());
        let kind = kind.ok_or_else(|| {
            file.error(&spec.iri, format!("this program was built without the `{key}` input"))
                .help(format!("build it with --features {key}"))
        })??;
        if format.syntax.is_some_and(Syntax::is_parquet) {
            return Err(file
                .error(&spec.iri, "a live input cannot take Parquet")
                .help("name it as a `file`"));
        }
        let schema = match format.rdf {
            Some(_) => Schema::triples(&spec.common(), file)?,
            None => Schema::new(&spec.common(), &format, file)?,
        };
        format.compute_time(time, &schema, file)?;
        let (format, width) = (Arc::new(format), schema.table.columns.len());
        if format.rdf.is_none() {
            kind.check(&format)?;
        }
        Ok((Self { kind, format, width, is_stdin: key.starts_with("stdin") }, schema))
    }

    /// Takes hold of the input, and goes on from the last checkpoint that was committed.
    pub fn open(&self, checkpoint: Option<&[u8]>) -> Result<Box<dyn LiveInput>> {
        self.kind
            .open(LiveIntake::new(&self.format, self.width, self.kind.is_endless()), checkpoint)
    }

    pub fn supply(&self) -> Supply {
        self.kind.supply()
    }

    pub(crate) fn delay(&self) -> Duration {
        self.kind.delay()
    }

    /// A node can have only one such stream.
    pub fn is_stdin(&self) -> bool {
        self.is_stdin
    }
}
