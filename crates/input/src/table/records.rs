//! Cuts text into records, without looking at their cells.

use super::csv;
use eywa_model::{Diagnostic, Result};
use memchr::{memchr2, memchr3};
use std::io::{self, Read};
use std::ops::Range;

/// The most bytes in one record.
pub(crate) const MAX_RECORD: usize = 1 << 20;
const MAX_OPEN_LINES: usize = 16;
const BLOCK: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Framing {
    /// A line, or more where a quoted cell holds line breaks. Has the separator.
    Csv(u8),
    /// CSV that never ends, where an open quote may hold back only a few lines.
    EndlessCsv(u8),
    /// A JSON object, over any number of lines, alone or in an array.
    Objects,
    Lines,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Parsed {
    Record,
    /// The text so far holds no further whole record.
    Hungry,
    End,
}

#[derive(Debug, Default)]
pub(super) struct Records {
    buffer: Vec<u8>,
    /// The part of the buffer that is text, and has not been given out.
    unread: Range<usize>,
    current: Range<usize>,
    /// The line breaks before the unread text, and before the current record.
    breaks: u64,
    breaks_before: u64,
    after_return: bool,
    /// The line breaks up to the end of the text that is being read a second time.
    breaks_retried: u64,
    /// The rest of an overlong line is still to come, and is to be dropped.
    skipping: bool,
    ended: bool,
    /// An open quote in endless CSV holds back no line.
    pub is_impatient: bool,
}

impl Records {
    /// Starts again with no text.
    pub fn restart(&mut self) {
        *self = Self { buffer: std::mem::take(&mut self.buffer), ..Self::default() };
    }

    /// Reads once, and tells how many bytes came. The current record is gone after that.
    pub fn fill(&mut self, text: &mut dyn Read) -> io::Result<usize> {
        self.buffer.copy_within(self.unread.clone(), 0);
        (self.unread, self.current) = (0..self.unread.len(), 0..0);
        if self.buffer.len() < self.unread.end + BLOCK / 2 {
            self.buffer.resize(self.unread.end + BLOCK, 0);
        }
        loop {
            match text.read(&mut self.buffer[self.unread.end..]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return result.inspect(|count| self.unread.end += count),
            }
        }
    }

    /// Takes a whole text at once.
    pub fn load(&mut self, text: &[u8]) {
        self.restart();
        self.buffer.clear();
        self.buffer.extend_from_slice(text);
        (self.unread, self.ended) = (0..text.len(), true);
    }

    /// No more text will come, so the last record needs no line break.
    pub fn end(&mut self) {
        self.ended = true;
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.unread.clone()]
    }

    /// The next line that is not blank, if all of it has come.
    pub fn next_line(&self) -> Option<&[u8]> {
        let text = self.unread().trim_ascii_start();
        let last = (self.ended && !text.is_empty()).then_some(text);
        memchr2(b'\n', b'\r', text).map(|end| &text[..end]).or(last)
    }

    #[inline]
    pub fn current(&self) -> &[u8] {
        &self.buffer[self.current.clone()]
    }

    /// The line on which the current record starts.
    pub fn line(&self) -> u64 {
        self.breaks_before + 1
    }

    /// The short way to the usual record: a line straight after the current one. `measure` gives
    /// its length, if it is such a record. Tells whether it moved.
    #[inline]
    pub fn advance_line(&mut self, measure: impl FnOnce(&[u8]) -> Option<usize>) -> bool {
        let ([b'\n', text @ ..] | [b'\r', b'\n', text @ ..]) = self.unread() else { return false };
        let start = self.unread.end - text.len();
        let is_whole = |length: &usize| *length < text.len() && *length <= MAX_RECORD;
        let Some(length) =
            measure(text).filter(is_whole).filter(|_| !self.after_return && !self.skipping)
        else {
            return false;
        };
        (self.current, self.unread.start) = (start..start + length, start + length);
        self.breaks += 1;
        self.breaks_before = self.breaks;
        true
    }

    /// Moves to the start of the next record, and gives its offset in the buffer and its line.
    pub fn next_start(&mut self, framing: Framing) -> Option<(usize, u64)> {
        self.skip_gap(framing);
        (!self.unread.is_empty()).then_some((self.unread.start, self.breaks + 1))
    }

    /// Moves to the start of the next record, and gives its first byte.
    pub fn next_byte(&mut self, framing: Framing) -> Option<u8> {
        self.skip_gap(framing);
        self.unread().first().copied()
    }

    /// The buffer from an offset on. What follows the text in it has no meaning.
    #[inline]
    pub fn buffer_from(&self, offset: usize) -> &[u8] {
        &self.buffer[offset..]
    }

    /// Moves past whole records that have been found in the unread text in another way.
    pub fn pass(&mut self, bytes: usize, breaks: u64) {
        self.unread.start += bytes;
        self.breaks += breaks;
        (self.breaks_before, self.after_return) = (self.breaks, false);
    }

    /// Moves to the next record. After an error, the current record is the faulty one's start.
    #[inline]
    pub fn advance(&mut self, framing: Framing) -> Result<Parsed> {
        self.skip_gap(framing);
        let text = self.unread();
        if text.is_empty() {
            return Ok(if self.ended { Parsed::End } else { Parsed::Hungry });
        }
        let found = match framing {
            Framing::Csv(separator) => csv_end(text, separator),
            Framing::EndlessCsv(separator) => csv_end(text, separator).or_else(|| {
                let open_lines = if self.is_impatient { 0 } else { MAX_OPEN_LINES };
                memchr::memchr_iter(b'\n', text).nth(open_lines).map(|end| (end, true))
            }),
            Framing::Objects if text.starts_with(b"{") => object_end(text),
            Framing::Objects | Framing::Lines => {
                memchr2(b'\n', b'\r', text).map(|end| (end, false))
            }
        };
        let (length, has_breaks) = match found {
            Some(found) => found,
            None if self.ended || text.len() > MAX_RECORD => (text.len(), true),
            None => return Ok(Parsed::Hungry),
        };
        self.current = self.unread.start..self.unread.start + length;
        self.unread.start = self.current.end;
        self.breaks_before = self.breaks;
        self.after_return = false;
        if has_breaks {
            self.breaks += memchr::memchr_iter(b'\n', self.current()).count() as u64;
        }
        if length > MAX_RECORD {
            self.skipping = found.is_none();
            return Err(too_long());
        }
        Ok(Parsed::Record)
    }

    /// Makes the first `len` bytes of the unread text the current record.
    #[inline]
    pub fn take(&mut self, len: usize) {
        self.current = self.unread.start..self.unread.start + len;
        (self.unread.start, self.breaks_before) = (self.current.end, self.breaks);
        self.after_return = self.current().ends_with(b"\r");
        self.breaks += memchr::memchr_iter(b'\n', self.current()).count() as u64;
    }

    /// Makes the current record unread again.
    pub fn rewind(&mut self) {
        (self.unread.start, self.breaks) = (self.current.start, self.breaks_before);
    }

    /// Cuts the current record back to its first line, and reads the other lines again. So one
    /// torn line with an open quote does not take good rows with it. No line is read a third time.
    pub fn keep_first_line(&mut self) {
        let first_line = memchr2(b'\n', b'\r', self.current());
        if let Some(length) = first_line.filter(|_| self.breaks_before >= self.breaks_retried) {
            self.breaks_retried = self.breaks;
            self.current.end = self.current.start + length;
            self.unread.start = self.current.end;
            (self.breaks, self.skipping) = (self.breaks_before, false);
        }
    }

    #[inline]
    fn skip_gap(&mut self, framing: Framing) {
        for &byte in &self.buffer[self.unread.clone()] {
            match byte {
                b'\n' | b'\r' => {
                    self.breaks += u64::from(byte == b'\r' || !self.after_return);
                    self.skipping = false;
                }
                _ if self.skipping => {}
                b' ' | b'\t' | b'[' | b',' | b']' if framing == Framing::Objects => {}
                _ => break,
            }
            self.after_return = byte == b'\r';
            self.unread.start += 1;
        }
    }
}

#[cold]
fn too_long() -> Diagnostic {
    Diagnostic::new(format!("this row is longer than {} MiB", MAX_RECORD >> 20))
        .help("look for a quote or a brace that is never closed")
}

/// Where the first record ends, and whether it may hold line breaks.
#[inline]
fn csv_end(text: &[u8], separator: u8) -> Option<(usize, bool)> {
    let (mut at, mut quoted) = (0, false);
    loop {
        at += memchr3(b'\n', b'\r', b'"', &text[at..])?;
        if text[at] != b'"' {
            return Some((at, quoted));
        }
        let before = text[..at].iter().rfind(|&&byte| !csv::is_padding(byte, separator));
        if before.is_none_or(|&byte| byte == separator) {
            at += 1 + csv::closing_quote(&text[at + 1..])?;
            quoted = true;
        }
        at += 1;
    }
}

fn object_end(text: &[u8]) -> Option<(usize, bool)> {
    let (mut at, mut depth) = (0, 0_usize);
    loop {
        at += memchr3(b'{', b'}', b'"', &text[at..])?;
        match text[at] {
            b'{' => depth += 1,
            b'}' if depth <= 1 => return Some((at + 1, true)),
            b'}' => depth -= 1,
            _ => loop {
                at += 1 + memchr2(b'"', b'\\', text.get(at + 1..)?)?;
                if text[at] == b'"' {
                    break;
                }
                at += 1;
            },
        }
        at += 1;
    }
}
