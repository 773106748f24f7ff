//! Live inputs: rows that arrive while the source runs. Each kind is one module that implements
//! [`LiveInput`], and hands its text to an [`Intake`].

mod intake;
mod settings;
mod stdin;

pub(crate) use settings::{HttpSpec, MqttSpec};

use crate::spec::StreamSpec;
use crate::table::Format;
use crate::toml_file::TomlFile;
use eywa_model::{Diagnostic, Result, Time, Value};
use intake::Intake;
use serde::Deserialize;
use std::sync::Arc;

/// What moves the progress of a live stream that has a time column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Clock {
    /// Its rows, and the source's clock between them.
    Source,
    /// Only its rows.
    Data,
}

/// An input that has been opened.
pub trait LiveInput: Send {
    /// Blocks until the input ends, the sink closes, or either fails for good.
    fn run(self: Box<Self>, sink: &mut dyn RowSink) -> Result<()>;
}

/// Where a live input puts its rows.
pub trait RowSink: Send {
    /// Takes a row of the table's full width, whose position and derived cells are null. It may
    /// take the cells out, and it may block.
    fn push(&mut self, time: Option<Time>, row: &mut [Value]) -> Result<()>;

    /// Publishes the rows pushed so far. A checkpoint replaces the stored one together with them,
    /// and is for the next [`Live::open`]. With `durable` the input is about to acknowledge the
    /// rows to their sender, so they must be on disk first.
    fn commit(&mut self, checkpoint: Option<&[u8]>, durable: bool) -> Result<()>;

    /// Takes text that is not a row.
    fn reject(&mut self, raw: &[u8], why: Diagnostic);

    /// Asked twice a second or more, except while standard input is silent.
    fn is_closed(&self) -> bool;
}

/// The checked settings of a live input.
#[derive(Clone, Debug)]
pub struct Live {
    format: Arc<Format>,
    width: usize,
}

impl Live {
    pub(crate) fn new(
        _spec: &StreamSpec,
        format: Format,
        width: usize,
        _clock: Clock,
        _file: &TomlFile,
    ) -> Result<Self> {
        Ok(Self { format: Arc::new(format), width })
    }

    /// Takes hold of the input, and goes on from the last checkpoint that was committed.
    pub fn open(&self, _checkpoint: Option<&[u8]>) -> Result<Box<dyn LiveInput>> {
        Ok(Box::new(stdin::Stdin(Intake::new(&self.format, self.width, "standard input", true))))
    }
}
