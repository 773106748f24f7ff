//! Passes the rows in some text to a sink, and rejects those that cannot be read.

use super::RowSink;
use crate::table::{Decoder, Format, Parser, Step};
use eywa_model::{Diagnostic, Place, Result, Time, Value};
use std::sync::Arc;

pub(super) struct Intake {
    pub parser: Parser,
    /// What places call the text.
    pub name: String,
    pub format: Arc<Format>,
    width: usize,
    row: Vec<Value>,
    has_warned: bool,
}

/// What became of the rows in some text.
#[derive(Debug, Default)]
pub(super) struct Tally {
    pub accepted: u64,
    pub rejected: u64,
    pub first_fault: Option<Diagnostic>,
}

impl Intake {
    pub fn new(format: &Arc<Format>, width: usize, name: &str, endless: bool) -> Self {
        let (parser, format) = (Parser::new(Decoder::new(format), endless), Arc::clone(format));
        Self { parser, name: name.into(), format, width, row: Vec::new(), has_warned: false }
    }

    /// Takes every whole row that the parser holds. `levels` are those of a message's topic.
    pub fn drain(
        &mut self,
        levels: &[&str],
        sink: &mut dyn RowSink,
        tally: &mut Tally,
    ) -> Result<()> {
        loop {
            let row = match self.parser.advance() {
                Ok(Step::Record) => self.decode(levels),
                Ok(Step::Hungry) => {
                    self.warn_of_header();
                    return Ok(());
                }
                Ok(Step::End) => return Ok(()),
                Err(fault) => Err(fault),
            };
            match row {
                Ok(time) => {
                    sink.push(time, &mut self.row)?;
                    tally.accepted += 1;
                }
                Err(fault) => {
                    let fault = fault.at(Place::new(&self.name, self.parser.line(), 0));
                    tally.first_fault.get_or_insert_with(|| fault.clone());
                    tally.rejected += 1;
                    sink.reject(self.parser.abandon(), fault);
                }
            }
        }
    }

    fn decode(&mut self, levels: &[&str]) -> Result<Option<Time>> {
        let (record, decoder) = self.parser.current();
        // One odd message must not make later ones ambiguous.
        decoder.forget_spellings();
        self.row.clear();
        self.row.push(Value::Null);
        let time = decoder.load(record)?;
        decoder.row(record, levels, &mut self.row)?;
        self.row.resize(self.width, Value::Null);
        Ok(time)
    }

    /// Slow text could take hours to use up the lines in which a header may stand.
    fn warn_of_header(&mut self) {
        if let Some(fault) = self.parser.header_fault().filter(|_| !self.has_warned) {
            tracing::warn!("still waiting for the header of {}: {fault}", self.name);
            self.has_warned = true;
        }
    }
}
