//! Passes the rows in some text to a sink, and rejects those that cannot be read.

use super::{Envelope, RowSink};
#[cfg(any(feature = "http", feature = "mqtt", feature = "poll"))]
use crate::rdf::RdfSyntax;
use crate::table::{Field, Parsed, Parser, RecordDecoder, TableFormat, TimeComputer};
use eywa_model::{Diagnostic, Place, Result, Time, Value, Vector};
use std::sync::Arc;

#[cfg(any(feature = "http", feature = "mqtt"))]
pub(super) const MAX_MESSAGE: usize = 1 << 20;

pub(super) struct LiveIntake {
    pub parser: Parser,
    pub format: Arc<TableFormat>,
    /// What the sender says that the next message is.
    #[cfg(any(feature = "http", feature = "mqtt", feature = "poll"))]
    pub content_type: Option<String>,
    width: usize,
    row: Vec<Value>,
    /// Why cells of that row have no value.
    faults: Vec<Diagnostic>,
    computer: Option<TimeComputer>,
    has_warned: bool,
}

/// What became of the rows in some text.
#[derive(Debug, Default)]
pub(super) struct IntakeTally {
    pub accepted: u64,
    pub rejected: u64,
    /// Those of the accepted rows that have lost a cell.
    pub incomplete: u64,
    pub first_fault: Option<Diagnostic>,
    /// The line on which the last row starts.
    pub last_line: u64,
}

impl IntakeTally {
    /// Counts a rejected row, and gives its fault back.
    fn reject(&mut self, fault: Diagnostic) -> Diagnostic {
        self.first_fault.get_or_insert_with(|| fault.clone());
        self.rejected += 1;
        fault
    }
}

impl LiveIntake {
    pub fn new(format: &Arc<TableFormat>, width: usize, endless: bool) -> Self {
        let (parser, format) =
            (Parser::new(RecordDecoder::live(format), endless), Arc::clone(format));
        let computer = format.computed_time.as_ref().map(|time| time.computer());
        Self {
            parser,
            format,
            width,
            row: Vec::new(),
            faults: Vec::new(),
            computer,
            has_warned: false,
            #[cfg(any(feature = "http", feature = "mqtt", feature = "poll"))]
            content_type: None,
        }
    }

    /// Takes every whole row that the parser holds. `name` is what an error calls the text.
    pub fn drain(
        &mut self,
        from: Envelope<'_>,
        name: &dyn Fn() -> String,
        sink: &mut dyn RowSink,
        tally: &mut IntakeTally,
    ) {
        self.drain_with(from, &[], name, sink, tally);
    }

    /// `captures` are the cells that a topic holds.
    fn drain_with(
        &mut self,
        from: Envelope<'_>,
        captures: &[&str],
        name: &dyn Fn() -> String,
        sink: &mut dyn RowSink,
        tally: &mut IntakeTally,
    ) {
        loop {
            let row = match self.parser.advance() {
                Ok(Parsed::Record) if self.format.rdf.is_some() => {
                    tally.last_line = self.parser.line();
                    let line = self.parser.current().0;
                    if !line.trim_ascii_start().starts_with(b"#") {
                        take_rdf(&self.format, (line, None), from, &name(), sink, tally);
                    }
                    continue;
                }
                Ok(Parsed::Record) => self.decode(captures),
                Ok(Parsed::Hungry) => {
                    self.warn_of_header(name);
                    return;
                }
                Ok(Parsed::End) => return,
                Err(fault) => Err(fault),
            };
            tally.last_line = self.parser.line();
            if let Some(fault) = self.faults.drain(..).next().filter(|_| row.is_ok()) {
                let fault = fault.at(Place::new(name(), self.parser.line(), 0));
                tally.first_fault.get_or_insert_with(|| fault.clone());
                tally.incomplete += 1;
                sink.reject_cell(self.parser.current().0, fault, from);
            }
            match row.and_then(|time| sink.push(time, &mut self.row, from)) {
                Ok(()) => tally.accepted += 1,
                Err(fault) => {
                    let fault = tally.reject(fault.at(Place::new(name(), self.parser.line(), 0)));
                    sink.reject(self.parser.abandon(), fault, from);
                }
            }
        }
    }

    /// Takes the rows of one whole message, which has its own header if it needs one.
    #[cfg(any(feature = "http", feature = "mqtt"))]
    pub fn message(
        &mut self,
        body: &[u8],
        from: Envelope<'_>,
        captures: &[&str],
        name: &dyn Fn() -> String,
        sink: &mut dyn RowSink,
    ) -> IntakeTally {
        if body.len() > MAX_MESSAGE {
            let fault =
                Diagnostic::new(format!("this message is larger than {} MiB", MAX_MESSAGE >> 20));
            sink.reject(&body[..MAX_MESSAGE], fault.at(Place::new(name(), 0, 0)), from);
            return IntakeTally::default();
        }
        self.text(body, from, captures, name, sink)
    }

    /// The same for a text of any length.
    #[cfg(any(feature = "http", feature = "mqtt", feature = "poll"))]
    pub fn text(
        &mut self,
        body: &[u8],
        from: Envelope<'_>,
        captures: &[&str],
        name: &dyn Fn() -> String,
        sink: &mut dyn RowSink,
    ) -> IntakeTally {
        let mut tally = IntakeTally::default();
        let marked = encoding_rs::Encoding::for_bom(body).map(|(encoding, _)| encoding);
        let decoded = marked.or(self.format.encoding).map(|encoding| encoding.decode(body).0);
        let (body, content_type) =
            (decoded.as_deref().map_or(body, str::as_bytes), self.content_type.take());
        // JSON-LD is JSON too, which a mapping may well read.
        let syntax = content_type
            .as_deref()
            .and_then(RdfSyntax::named)
            .filter(|it| *it != RdfSyntax::JsonLd);
        if self.format.rdf.is_some() || syntax.is_some() {
            take_rdf(
                &self.format,
                (body, content_type.as_deref()),
                from,
                &name(),
                sink,
                &mut tally,
            );
            return tally;
        }
        self.parser.load(body);
        self.drain_with(from, captures, name, sink, &mut tally);
        tally
    }

    /// Passes over the current row just as `drain` would, and gives its line.
    pub fn skip_row(&mut self, is_whole: bool) -> u64 {
        if !is_whole || (self.format.rdf.is_none() && self.decode(&[]).is_err()) {
            self.parser.abandon();
        }
        self.faults.clear();
        self.parser.leave_record();
        self.parser.line()
    }

    fn decode(&mut self, captures: &[&str]) -> Result<Option<Time>> {
        let (record, decoder) = self.parser.current();
        // One odd message must not make later ones ambiguous.
        decoder.forget_spellings();
        self.row.clear();
        self.row.push(Value::Null);
        let mut time = decoder.load(record)?;
        decoder.row(record, captures, &mut self.row, &mut self.faults);
        // A row is worth keeping only if its payload has a value besides its time.
        let has_value = |(field, cell): (&Field, &Value)| {
            cell.is_bound() && field.level.is_none() && !self.format.is_time(field)
        };
        if !self.faults.is_empty() && !self.format.columns.iter().zip(&self.row[1..]).any(has_value)
        {
            return Err(self.faults.swap_remove(0));
        }
        if let Some(computer) = &mut self.computer {
            let cells = self.row[1..].iter().map(|cell| Vector::repeat(cell, 1)).collect();
            time = Some(decoder.time_of(&computer.values(1, cells).get(0))?);
        }
        self.row.resize(self.width, Value::Null);
        Ok(time)
    }

    /// Slow text could take hours to use up the lines in which a header may stand.
    fn warn_of_header(&mut self, name: &dyn Fn() -> String) {
        if let Some(fault) = self.parser.header_fault().filter(|_| !self.has_warned) {
            tracing::warn!("still waiting for the header of {}: {fault}", name());
            self.has_warned = true;
        }
    }
}

/// Passes on the elements in a text with its content type. An input of tables rejects it.
fn take_rdf(
    format: &TableFormat,
    (text, content_type): (&[u8], Option<&str>),
    from: Envelope<'_>,
    name: &str,
    sink: &mut dyn RowSink,
    tally: &mut IntakeTally,
) {
    let elements = format.rdf.as_ref().map_or_else(
        || {
            Err(Diagnostic::new("this message is RDF, but the stream takes rows of a table")
                .help("a stream with no `mapping` and no `columns` takes RDF"))
        },
        |rdf| rdf.elements(text, content_type, name),
    );
    let outcomes = match elements {
        Ok(all) => {
            all.into_iter().map(|mut own| sink.push(own.time, &mut own.cells, from)).collect()
        }
        Err(fault) => vec![Err(fault)],
    };
    for outcome in outcomes {
        match outcome {
            Ok(()) => tally.accepted += 1,
            Err(fault) => sink.reject(text, tally.reject(fault), from),
        }
    }
}
