//! The choice of format, and what the formats share.

use crate::{
    Heading, Terms, count::Count, csv::Csv, json::JsonWriter, table::TableWriter, trig::Trig,
};
use eywa_model::{Marks, Report, ResultRows, Results, Rows, Value};
use std::io::{self, Write};
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Aligned columns with prefixed names. `styled` allows a terminal's escape codes.
    Table { styled: bool },
    /// One JSON object a line.
    Json(Terms),
    /// `changes` adds a column that says whether a row came or went.
    Csv { changes: bool },
    /// One timestamped graph for each report of a CONSTRUCT query.
    Trig,
    /// The triples of a CONSTRUCT query, with no times.
    NTriples,
    /// Nothing but the totals, at the end.
    Count,
}

/// May write out what a long report has put in the buffer so far. It is called between results.
pub(crate) type Spill<'a> = dyn FnMut(&mut Vec<u8>) + 'a;

pub(crate) trait Writer: Send {
    /// Writes a report of the query `headings[query]`.
    fn report(
        &mut self,
        out: &mut Vec<u8>,
        headings: &[Heading],
        query: usize,
        report: &Report,
        spill: &mut Spill<'_>,
    );

    /// Takes the number of the report that comes next, if the format has a place for it.
    fn number(&mut self, _number: Option<u64>) {}

    fn expect_corrections(&mut self) {}

    fn shows_corrections(&self) -> bool {
        true
    }

    fn finish(&mut self, _out: &mut Vec<u8>, _headings: &[Heading]) {}
}

/// Writes the reports of some queries, whole reports at a time unless one is very long.
pub struct Printer<W> {
    writer: Box<dyn Writer>,
    headings: Vec<Heading>,
    pending: Vec<u8>,
    /// Reports with no results and no marks are written too.
    pub shows_empty: bool,
    out: W,
}

impl Format {
    /// Whether a report's marks have a place in the output.
    pub fn shows_marks(self) -> bool {
        !matches!(self, Self::Csv { .. } | Self::Count | Self::NTriples)
    }
}

impl<W: Write> Printer<W> {
    const BUFFER: usize = 64 << 10;

    pub fn new(format: Format, headings: Vec<Heading>, out: W) -> Self {
        let writer: Box<dyn Writer> = match format {
            Format::Table { styled } => Box::new(TableWriter::new(styled)),
            Format::Json(terms) => Box::new(JsonWriter::new(terms)),
            Format::Csv { changes } => Box::new(Csv::new(changes)),
            Format::Trig => Box::new(Trig::default()),
            Format::NTriples => Box::new(crate::ntriples::NTriples),
            Format::Count => Box::new(Count::default()),
        };
        Self { writer, headings, pending: Vec::new(), shows_empty: false, out }
    }

    /// Says that a query's reports can have corrections. CSV must know that before its header.
    pub fn expect_corrections(&mut self) {
        self.writer.expect_corrections();
    }

    /// Whether a correction would be written. It is not in CSV whose header has no place for it.
    pub fn shows_corrections(&self) -> bool {
        self.writer.shows_corrections()
    }

    /// Writes a report of the query with this index among the headings.
    pub fn report(&mut self, query: usize, report: &Report) -> io::Result<()> {
        self.numbered(query, None, report)
    }

    /// The same for a report that a service has numbered. The JSON formats show the number.
    pub fn numbered(
        &mut self,
        query: usize,
        number: Option<u64>,
        report: &Report,
    ) -> io::Result<()> {
        self.writer.number(number);
        let silent =
            changes(report).all(|(_, results)| results.is_empty()) && report.corrections.is_empty();
        if query < self.headings.len() && (self.shows_empty || !(silent && report.marks.is_empty()))
        {
            let mut written = Ok(());
            self.writer.report(&mut self.pending, &self.headings, query, report, &mut |pending| {
                if pending.len() >= 4 * Self::BUFFER {
                    if written.is_ok() {
                        written = self.out.write_all(pending);
                    }
                    pending.clear();
                }
            });
            written.inspect_err(|_| self.pending.clear())?;
        }
        if self.pending.len() < Self::BUFFER { Ok(()) } else { self.flush() }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let written = self.out.write_all(&self.pending);
        self.pending.clear();
        written.and_then(|()| self.out.flush())
    }

    /// Writes what comes after the last report.
    pub fn finish(mut self) -> io::Result<W> {
        self.writer.finish(&mut self.pending, &self.headings);
        self.flush()?;
        Ok(self.out)
    }
}

/// A report's marks in words, such as `partial, 2 late`.
pub fn describe_marks(marks: &Marks) -> String {
    let count = |count: u64, what: &str| (count > 0).then(|| format!("{count} {what}"));
    let partial = marks.partial.then(|| "partial".to_owned());
    let counts = [partial, count(marks.late, "late"), count(marks.dropped, "dropped")];
    let missing = marks.missing.iter().map(|iri| format!("without <{}>", crate::printable(iri)));
    let waiting =
        marks.waiting.iter().map(|iri| format!("waiting for <{}>", crate::printable(iri)));
    counts.into_iter().flatten().chain(missing).chain(waiting).collect::<Vec<_>>().join(", ")
}

/// What went and then what came, each with its sign.
pub(crate) fn changes(report: &Report) -> impl Iterator<Item = (&'static str, &Results)> {
    report.removed.iter().map(|removed| ("-", removed)).chain([("+", &report.results)])
}

/// Results of any kind as rows, whose cells match [`Heading::columns`].
pub fn result_rows(results: &Results) -> impl Iterator<Item = &[Value]> {
    table_of(results).iter()
}

/// The same for a format that reads cell by cell, and so needs no values.
#[inline]
pub(crate) fn table_of(results: &Results) -> &ResultRows {
    static ANSWERS: LazyLock<[ResultRows; 3]> = LazyLock::new(|| {
        [None, Some(false), Some(true)].map(|answer| {
            let mut rows = Rows::new(1);
            answer.into_iter().for_each(|answer| rows.push([Value::Bool(answer)]));
            rows.into()
        })
    });
    match results {
        Results::Solutions(rows) | Results::Triples(rows) => rows,
        Results::Boolean(answer) => &ANSWERS[answer.map_or(0, |answer| 1 + usize::from(answer))],
    }
}

/// Whether some byte of `text` passes the test. It looks at them all, which lets it take many at once.
#[inline]
pub(crate) fn has_any(text: &str, test: impl Fn(u8) -> bool) -> bool {
    let any = |bytes: &[u8]| bytes.iter().fold(false, |found, byte| found | test(*byte));
    // The last block overlaps the one before it, so that no bytes are left to be taken one by one.
    let bytes = text.as_bytes();
    match (bytes.last_chunk::<16>(), bytes.first_chunk::<8>().zip(bytes.last_chunk::<8>())) {
        (Some(last), _) => any(last) || bytes.as_chunks::<16>().0.iter().any(|block| any(block)),
        (None, Some((first, last))) => any([*first, *last].as_flattened()),
        (None, None) => any(bytes),
    }
}

/// `write!` to a buffer in memory, which cannot fail.
macro_rules! put {
    ($out:expr, $($argument:tt)*) => {{
        let _ = std::io::Write::write_fmt($out, format_args!($($argument)*));
    }};
}
pub(crate) use put;
