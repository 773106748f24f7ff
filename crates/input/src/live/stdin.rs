//! Standard input. The stream ends when it does.

use super::intake::{IntakeTally, LiveIntake};
use super::{Envelope, LiveInput, LiveKind, RowSink, Supply};
use crate::TomlFile;
use crate::spec::{StreamSpec, value};
use crate::table::TableFormat;
use crate::text;
use eywa_model::{Diagnostic, Result};
use std::sync::Arc;

#[derive(Debug)]
struct StdinSettings;

struct Stdin(LiveIntake);

pub(super) fn kind(
    spec: &StreamSpec,
    _: &mut TableFormat,
    _: &TomlFile,
) -> Result<Option<Arc<dyn LiveKind>>> {
    Ok((value(&spec.stdin) == Some(true)).then(|| Arc::new(StdinSettings) as _))
}

impl LiveKind for StdinSettings {
    fn open(&self, intake: LiveIntake, _: Option<&[u8]>) -> Result<Box<dyn LiveInput>> {
        Ok(Box::new(Stdin(intake)))
    }

    fn supply(&self) -> Supply {
        Supply::Direct
    }

    fn is_endless(&self) -> bool {
        true
    }
}

impl LiveInput for Stdin {
    fn run(self: Box<Self>, sink: &mut dyn RowSink) -> Result<()> {
        let mut intake = self.0;
        let mut text = text::decode(std::io::stdin(), intake.format.encoding);
        while !sink.is_closed() {
            let count = intake
                .parser
                .fill(&mut text)
                .map_err(|error| Diagnostic::new(format!("cannot read standard input: {error}")))?;
            if count == 0 {
                intake.parser.end();
            }
            let mut tally = IntakeTally::default();
            intake.drain(Envelope::default(), &|| "standard input".into(), sink, &mut tally);
            sink.commit(None, false)?;
            match tally.first_fault {
                Some(fault) if !intake.parser.has_layout() => return Err(fault),
                _ if count == 0 => break,
                _ => {}
            }
        }
        Ok(())
    }
}
