//! Walks through the rows of a file or a message, past its title, header and empty rows.

use super::header::{self, Found, HeaderSearch, Layout, separator_line};
use super::json::Tape;
use super::notes::SplitLine;
use super::records::{Framing, Parsed, Records};
use super::unpack::{Documents, Unpack, Unpacking};
use super::{RecordDecoder, Syntax, TableFormat};
use eywa_model::{Diagnostic, Result};
use std::io::{self, Read};
use std::sync::Arc;

/// The most lines of units between a header and the first row.
const MAX_UNIT_LINES: u8 = 8;

pub(crate) struct Parser {
    pub(super) records: Records,
    pub(super) decoder: RecordDecoder,
    /// In text that never ends, a torn row must not hold back the rows after it.
    endless: bool,
    /// What the `format` key or the file's name says.
    pub(super) syntax: Option<&'static Syntax>,
    state: ParserState,
    pub(super) unpacking: Option<Unpacking>,
    /// How many more lines may be units. There are none once a row has come.
    lead: u8,
    /// Some row has started with `#`.
    pub(super) has_hashes: bool,
    /// The line to blame, if it is not that of the current record.
    header_line: Option<u64>,
}

enum ParserState {
    Start,
    Header(HeaderSearch),
    Rows(Framing),
    Unpacked,
}

impl Parser {
    pub fn new(decoder: RecordDecoder, endless: bool) -> Self {
        Self {
            records: Records::default(),
            syntax: decoder.format().syntax,
            decoder,
            endless,
            state: ParserState::Start,
            unpacking: None,
            lead: 0,
            has_hashes: false,
            header_line: None,
        }
    }

    /// Starts on another file or message, which has its own header.
    pub fn restart(&mut self) {
        self.records.restart();
        (self.state, self.header_line, self.lead) = (ParserState::Start, None, 0);
    }

    /// Starts on a whole message.
    #[cfg(any(feature = "http", feature = "mqtt", feature = "poll"))]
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
        matches!(self.state, ParserState::Rows(_) | ParserState::Unpacked)
    }

    /// How the rows are cut, once the first has been read, unless they are unpacked.
    pub(super) fn framing(&self) -> Option<Framing> {
        if let (ParserState::Rows(framing), 0) = (&self.state, self.lead) {
            Some(*framing)
        } else {
            None
        }
    }

    pub(super) fn is_unpacked(&self) -> bool {
        matches!(self.state, ParserState::Unpacked)
    }

    /// Why none of the lines so far is the header, while it is being sought.
    pub fn header_fault(&self) -> Option<&Diagnostic> {
        let ParserState::Header(search) = &self.state else { return None };
        search.best.as_ref().map(|(.., fault)| fault)
    }

    pub fn line(&self) -> u64 {
        self.header_line.unwrap_or(self.records.line())
    }

    #[inline]
    pub fn current(&mut self) -> (&[u8], &mut RecordDecoder) {
        (self.records.current(), &mut self.decoder)
    }

    /// Gives up on the current row, so that as little as possible is lost with it.
    pub fn abandon(&mut self) -> &[u8] {
        if !matches!(self.state, ParserState::Rows(Framing::Objects) | ParserState::Unpacked) {
            self.records.keep_first_line();
        }
        self.records.current()
    }

    /// Passes over the other rows of the current record.
    pub fn leave_record(&mut self) {
        self.unpacking.iter_mut().for_each(Unpacking::drop_rows);
    }

    /// Moves to the next row.
    #[inline]
    pub fn advance(&mut self) -> Result<Parsed> {
        if self.advance_plain() { Ok(Parsed::Record) } else { self.advance_any() }
    }

    /// Finds a line of CSV with no quotes, and its cells, in one pass.
    #[inline]
    fn advance_plain(&mut self) -> bool {
        self.framing().is_some() && self.records.advance_line(|text| self.decoder.split_ahead(text))
    }

    #[inline(never)]
    fn advance_any(&mut self) -> Result<Parsed> {
        self.decoder.forget_split();
        loop {
            let step = match self.state {
                ParserState::Rows(framing) => return self.advance_row(framing),
                ParserState::Unpacked => return self.advance_unpacked(),
                ParserState::Start | ParserState::Header(_) => self.find_layout()?,
            };
            if step != Parsed::Record {
                return Ok(step);
            }
        }
    }

    fn advance_row(&mut self, framing: Framing) -> Result<Parsed> {
        let is_csv = self.decoder.layout().separator.is_some();
        loop {
            // A comment is one line, whatever quotes it has.
            if is_csv && self.records.next_byte(framing) == Some(b'#') {
                let step = self.records.advance(Framing::Lines)?;
                if step != Parsed::Record {
                    return Ok(step);
                } else if self.line_at_hand().is_comment(self.has_hashes) {
                    continue;
                }
                self.has_hashes = true;
                self.records.rewind();
            }
            let step = self.records.advance(framing)?;
            if step == Parsed::Record && self.decoder.layout().is_filler(self.records.current()) {
                continue;
            } else if step != Parsed::Record || self.lead == 0 {
                return Ok(step);
            }
            let record = self.records.current();
            if let Some(layout) = header::layout_under(self.decoder.format(), record) {
                // What seemed to be the header was a title.
                self.begin_rows(layout);
                self.lead = MAX_UNIT_LINES;
                if let ParserState::Rows(other) = self.state
                    && other != framing
                {
                    return self.advance_any();
                }
            } else if !self.is_lead() {
                return Ok(step);
            }
        }
    }

    fn line_at_hand(&self) -> SplitLine<'_> {
        SplitLine::new(self.records.current(), self.decoder.layout(), self.decoder.format())
    }

    /// Whether the current record stands between the header and the first row.
    fn is_lead(&mut self) -> bool {
        let (line, format) = (self.line_at_hand(), self.decoder.format());
        // Text that a live input has in the place of a row is to be rejected.
        let is_last = self.records.has_ended() && self.records.next_line().is_none();
        let may_be_units = !self.decoder.is_live() || (line.is_whole() && !is_last);
        if may_be_units && line.is_units() {
            self.lead -= 1;
            return true;
        }
        if format.header.is_none() && line.has_row_name() {
            let mut layout = self.decoder.layout().clone();
            layout.add_row_names();
            self.decoder.set_layout(layout);
        }
        self.lead = 0;
        false
    }

    fn advance_unpacked(&mut self) -> Result<Parsed> {
        loop {
            let Some(unpacking) = &mut self.unpacking else { return Ok(Parsed::End) };
            if let Some((line, cells)) = unpacking.next_row() {
                self.header_line = Some(line);
                self.decoder.set_cells(cells);
                return Ok(Parsed::Record);
            }
            unpacking.drop_rows();
            match self.unpack()? {
                Parsed::Record => {}
                other => return Ok(other),
            }
        }
    }

    /// Adds the rows of the next record to those that `unpacking` has.
    #[inline]
    pub(super) fn unpack(&mut self) -> Result<Parsed> {
        let Some(unpacking) = &mut self.unpacking else { return Ok(Parsed::End) };
        self.header_line = None;
        unpacking.advance(&mut self.records, self.endless).map_err(|(line, error)| {
            self.header_line = Some(line);
            error
        })
    }

    /// Takes one step towards the first row.
    pub(super) fn find_layout(&mut self) -> Result<Parsed> {
        let format = Arc::clone(self.decoder.format());
        let ParserState::Header(search) = &mut self.state else { return self.start(&format) };
        let separator = format.separator.or(search.separator).unwrap_or(b',');
        // Live text may begin with a torn line or a greeting, which must not make it CSV for ever.
        let is_object = |line| Tape::default().object(line).is_ok();
        if self.endless && self.syntax.is_none() && self.records.next_line().is_some_and(is_object)
        {
            if let Some((_, line, _)) = search.best.take() {
                self.header_line = Some(line);
                return Err(Diagnostic::new("the text before the first JSON object is not a row"));
            }
            self.begin_json(&format);
            return Ok(Parsed::Record);
        }
        let framing = if self.endless { Framing::EndlessCsv } else { Framing::Csv };
        let is_comment = self.records.next_byte(Framing::Lines) == Some(b'#');
        let step =
            self.records.advance(if is_comment { Framing::Lines } else { framing(separator) })?;
        let (record, line) = (self.records.current(), self.records.line());
        let found = match step {
            Parsed::Record => search.offer(&format, record, line),
            Parsed::End => {
                search.blame_bare_value(record);
                search.tentative.take_if(|_| search.best.is_none()).map(Found::Header)
            }
            Parsed::Hungry => None,
        };
        let is_over =
            step == Parsed::End || (step == Parsed::Record && search.is_exhausted(self.endless));
        if let Some(found) = found {
            if matches!(found, Found::Row(_)) {
                self.records.rewind();
            }
            let (Found::Header(layout) | Found::Row(layout)) = found;
            self.begin_rows(layout);
            self.lead = MAX_UNIT_LINES;
        } else if let Some((_, line, error)) = search.best.take_if(|_| is_over) {
            self.header_line = Some(line);
            return Err(error);
        }
        Ok(step)
    }

    /// Tells JSON from CSV by how the text begins.
    fn start(&mut self, format: &TableFormat) -> Result<Parsed> {
        if format.rdf.is_some() {
            self.begin_rows(Layout::json(format));
            return Ok(Parsed::Record);
        }
        if let Some(unpacker) = self.syntax.and_then(|syntax| syntax.unpacker) {
            self.begin_unpacking(|decoder| unpacker(decoder.format(), decoder.is_live()));
            return Ok(Parsed::Record);
        }
        let text = self.records.unread().trim_ascii_start();
        let first_line = memchr::memchr2(b'\n', b'\r', text).map(|end| &text[..end]);
        let may_grow =
            !self.records.has_ended() && self.records.unread().len() <= super::MAX_RECORD;
        if may_grow && (first_line.is_none() || text.trim_ascii_end() == b"[") {
            return Ok(Parsed::Hungry);
        }
        if text.is_empty() && self.records.has_ended() {
            return Ok(Parsed::End);
        }
        if let Some(names) = &format.header {
            let stated = first_line.and_then(separator_line);
            let separator = format.separator.or(stated).unwrap_or(b',');
            let header = first_line.filter(|_| stated.is_some()).unwrap_or_default().to_vec();
            self.begin_rows(Layout { header, ..Layout::csv(format, names, separator)? });
            self.lead = if self.decoder.is_live() { 0 } else { MAX_UNIT_LINES };
        } else if format.rows.is_some()
            || format.lists.is_some()
            || self.syntax.map_or_else(|| is_json(text), |syntax| syntax.name == "json")
        {
            self.begin_json(format);
        } else {
            self.state = ParserState::Header(HeaderSearch::default());
        }
        Ok(Parsed::Record)
    }

    fn begin_json(&mut self, format: &TableFormat) {
        if format.has_documents() {
            self.begin_unpacking(|it| Box::new(Documents::new(it.format(), it.is_live())));
        } else {
            self.begin_rows(Layout::json(format));
        }
    }

    /// The unpacker of an earlier file or message serves again.
    pub(super) fn begin_unpacking(&mut self, make: impl FnOnce(&RecordDecoder) -> Box<dyn Unpack>) {
        let (fields, decoder) = (self.decoder.format().fields().count(), &mut self.decoder);
        self.unpacking.get_or_insert_with(|| Unpacking::new(make(decoder), fields)).restart();
        decoder.set_layout(Layout { is_unpacked: true, ..Layout::json(decoder.format()) });
        (self.state, self.header_line) = (ParserState::Unpacked, None);
    }

    pub(super) fn begin_rows(&mut self, layout: Layout) {
        self.state = ParserState::Rows(match (layout.separator, self.endless) {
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
pub(crate) fn is_json(text: &[u8]) -> bool {
    match text.trim_ascii_start() {
        [b'[', inside @ ..] => matches!(inside.trim_ascii_start(), [b'{' | b'[' | b']', ..]),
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
