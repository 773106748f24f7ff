//! Walks through the rows of a file or a message, past its title, header and empty rows.

use super::header::{HeaderSearch, Layout, separator_line};
use super::json::Members;
use super::records::{Framing, Records, Step};
use super::{Decoder, Format};
use eywa_model::{Diagnostic, Result};
use std::io::{self, Read};
use std::sync::Arc;

pub(crate) struct Parser {
    pub(super) records: Records,
    pub(super) decoder: Decoder,
    /// In text that never ends, a torn row must not hold back the rows after it.
    endless: bool,
    pub(super) is_named_json: bool,
    state: State,
    /// The line to blame for a missing header.
    header_line: Option<u64>,
}

enum State {
    Start,
    Header(HeaderSearch),
    Rows(Framing),
}

impl Parser {
    pub fn new(decoder: Decoder, endless: bool) -> Self {
        Self {
            records: Records::default(),
            decoder,
            endless,
            is_named_json: false,
            state: State::Start,
            header_line: None,
        }
    }

    /// Starts on another file or message, which has its own header.
    pub fn restart(&mut self) {
        self.records.restart();
        (self.state, self.header_line) = (State::Start, None);
    }

    /// Starts on a whole message.
    #[cfg(any(feature = "http", feature = "mqtt"))]
    pub fn load(&mut self, text: &[u8]) {
        self.restart();
        self.records.load(text);
    }

    /// Reads once, and tells how many bytes came.
    pub fn fill(&mut self, text: &mut dyn Read) -> io::Result<usize> {
        self.records.fill(text)
    }

    pub fn end(&mut self) {
        self.records.end();
    }

    /// Whether a whole line waits to be read, as it does behind an open quote.
    pub fn holds_a_line(&self) -> bool {
        self.records.next_line().is_some()
    }

    /// While this is set, a quote that is still open ends its row at the first line break.
    pub fn set_impatient(&mut self, is_impatient: bool) {
        self.records.is_impatient = is_impatient;
    }

    /// Whether the header, if there is one, has been read.
    pub fn has_layout(&self) -> bool {
        matches!(self.state, State::Rows(_))
    }

    /// How the rows are cut, once the header has been read.
    pub(super) fn framing(&self) -> Option<Framing> {
        if let State::Rows(framing) = self.state { Some(framing) } else { None }
    }

    /// Why none of the lines so far is the header, while it is being sought.
    pub fn header_fault(&self) -> Option<&Diagnostic> {
        let State::Header(search) = &self.state else { return None };
        search.best.as_ref().map(|(.., fault)| fault)
    }

    pub fn line(&self) -> u64 {
        self.header_line.unwrap_or(self.records.line())
    }

    #[inline]
    pub fn current(&mut self) -> (&[u8], &mut Decoder) {
        (self.records.current(), &mut self.decoder)
    }

    /// Gives up on the current row, so that as little as possible is lost with it.
    pub fn abandon(&mut self) -> &[u8] {
        if !matches!(self.state, State::Rows(Framing::Objects)) {
            self.records.keep_first_line();
        }
        self.records.current()
    }

    /// Moves to the next row.
    #[inline]
    pub fn advance(&mut self) -> Result<Step> {
        if self.advance_plain() { Ok(Step::Record) } else { self.advance_any() }
    }

    /// Finds a line of CSV with no quotes, and its cells, in one pass.
    #[inline]
    fn advance_plain(&mut self) -> bool {
        self.has_layout() && self.records.advance_line(|text| self.decoder.split_ahead(text))
    }

    #[inline(never)]
    fn advance_any(&mut self) -> Result<Step> {
        self.decoder.forget_split();
        loop {
            let State::Rows(framing) = self.state else {
                match self.find_layout()? {
                    Step::Record => continue,
                    other => return Ok(other),
                }
            };
            let step = self.records.advance(framing)?;
            if step != Step::Record || !self.decoder.layout().is_filler(self.records.current()) {
                return Ok(step);
            }
        }
    }

    /// Takes one step towards the first row.
    fn find_layout(&mut self) -> Result<Step> {
        let format = Arc::clone(self.decoder.format());
        let State::Header(search) = &mut self.state else { return self.start(&format) };
        let separator = format.separator.or(search.separator).unwrap_or(b',');
        // Live text may begin with a torn line or a greeting, which must not make it CSV for ever.
        if self.endless && self.records.next_line().is_some_and(|line| Members::parse(line).is_ok())
        {
            if let Some((_, line, _)) = search.best.take() {
                self.header_line = Some(line);
                return Err(Diagnostic::new("the text before the first JSON object is not a row"));
            }
            self.begin_rows(Layout::json(&format));
            return Ok(Step::Record);
        }
        let framing = if self.endless { Framing::EndlessCsv } else { Framing::Csv };
        let step = self.records.advance(framing(separator))?;
        if step == Step::End {
            search.blame_bare_value(self.records.current());
        }
        if step == Step::Record
            && let Some(layout) = search.offer(&format, self.records.current(), self.records.line())
        {
            self.begin_rows(layout);
        } else if (step == Step::End || (step == Step::Record && search.is_exhausted()))
            && let Some((_, line, error)) = search.best.take()
        {
            self.header_line = Some(line);
            return Err(error);
        }
        Ok(step)
    }

    /// Tells JSON from CSV by how the text begins.
    fn start(&mut self, format: &Format) -> Result<Step> {
        let text = self.records.unread().trim_ascii_start();

        let first_line = memchr::memchr2(b'\n', b'\r', text).map(|end| &text[..end]);
        let may_grow =
            !self.records.has_ended() && self.records.unread().len() <= super::MAX_RECORD;
        if may_grow && (first_line.is_none() || text.trim_ascii_end() == b"[") {
            return Ok(Step::Hungry);
        }
        if text.is_empty() && self.records.has_ended() {
            return Ok(Step::End);
        }
        if let Some(names) = &format.header {
            let stated = first_line.and_then(separator_line);
            let separator = format.separator.or(stated).unwrap_or(b',');
            let header = first_line.filter(|_| stated.is_some()).unwrap_or_default().to_vec();
            self.begin_rows(Layout { header, ..Layout::csv(format, names, separator)? });
        } else if self.is_named_json || is_json(text) {
            self.begin_rows(Layout::json(format));
        } else {
            self.state = State::Header(HeaderSearch::default());
        }
        Ok(Step::Record)
    }

    pub(super) fn begin_rows(&mut self, layout: Layout) {
        self.state = State::Rows(match (layout.separator, self.endless) {
            (Some(separator), false) => Framing::Csv(separator),
            (Some(separator), true) => Framing::EndlessCsv(separator),
            (None, false) => Framing::Objects,
            (None, true) => Framing::Lines,
        });
        self.header_line = None;
        self.decoder.set_layout(layout);
    }
}

/// Whether a text starts with an object, or an array of them.
pub(super) fn is_json(text: &[u8]) -> bool {
    match text.trim_ascii_start() {
        [b'[', inside @ ..] => matches!(inside.trim_ascii_start(), [b'{' | b']', ..]),
        text => text.starts_with(b"{"),
    }
}

impl Layout {
    /// Whether a record is an empty row, or the header again, as in files that were joined.
    #[inline]
    pub(super) fn is_filler(&self, record: &[u8]) -> bool {
        let is_blank =
            |&byte: &u8| matches!(byte, b' ' | b'\t' | b'"') || Some(byte) == self.separator;
        (record.iter().all(is_blank) && !record.windows(3).any(|three| three == b"\"\"\""))
            || (record == self.header && self.width > 1)
    }
}
