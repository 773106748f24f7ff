//! Splits one CSV record into cells. A record with no quote is split where it lies, sixteen
//! bytes at a time; any other is copied without its quotes.

use eywa_model::{Diagnostic, Result};
use memchr::memchr;
use wide::u8x16;

/// The separator of columns that are aligned with spaces or tabs. It is no character.
pub(crate) const ALIGNED: u8 = 0xff;

/// Where the cells of a record are. One byte stands between each cell and the next.
#[derive(Clone, Debug, Default)]
pub(super) struct CellBounds {
    ends: Vec<usize>,
    /// The cells' text where it is not the record's own, and otherwise empty.
    copy: Vec<u8>,
}

impl CellBounds {
    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// The trimmed text of a cell of the record that was split last.
    #[inline(always)]
    pub fn get<'a>(&'a self, record: &'a [u8], index: usize) -> &'a [u8] {
        let text = if self.copy.is_empty() { record } else { &self.copy };
        let Some(&end) = self.ends.get(index) else { return &[] };
        let start = if index == 0 { 0 } else { self.ends[index - 1] + 1 };
        match text.get(start..end).unwrap_or_default() {
            cell @ ([b'!'..=0xff, .., b'!'..=0xff] | [b'!'..=0xff]) => cell,
            cell => cell.trim_ascii(),
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.ends.clear();
        self.copy.clear();
    }

    /// Adds a cell whose text is not in the record.
    pub fn push(&mut self, text: impl IntoIterator<Item = u8>) {
        self.copy.extend(text);
        self.ends.push(self.copy.len());
        self.copy.push(0);
    }

    /// Adds the cells of a record whose columns are aligned. A date and the time of day after it are
    /// one cell if `joins_times`.
    pub fn split_aligned(&mut self, record: &[u8], joins_times: bool) -> Result<()> {
        self.clear();
        let mut rest = record.trim_ascii();
        let word_end = |text: &[u8]| text.iter().take_while(|it| !it.is_ascii_whitespace()).count();
        while !rest.is_empty() {
            let mut end = word_end(rest);
            let mut cell = &rest[..end];
            if let Some(inside) = rest.strip_prefix(b"\"") {
                let quote = closing_quote(inside).ok_or_else(|| bad_quote("is never closed"))?;
                (cell, end) = (&inside[..quote], quote + 2);
            } else if joins_times && cell.iter().filter(|it| b"-/.".contains(it)).count() == 2 {
                let next = rest[end..].trim_ascii_start();
                if matches!(next, [b'0'..=b'9', b':', ..] | [b'0'..=b'9', _, b':', ..]) {
                    end = rest.len() - next.len() + word_end(next);
                    cell = &rest[..end];
                }
            }
            self.push(cell.iter().copied());
            rest = rest[end..].trim_ascii_start();
        }
        Ok(())
    }

    pub fn split(&mut self, record: &[u8], separator: u8) -> Result<()> {
        if separator == ALIGNED {
            return self.split_aligned(record, false);
        }
        match self.split_line(record, separator) {
            Some(length) if length == record.len() => Ok(()),
            _ => self.split_quoted(record, separator),
        }
    }

    /// Splits the first line of a text and gives its length, unless the line has a quote.
    #[inline]
    pub fn split_line(&mut self, text: &[u8], separator: u8) -> Option<usize> {
        self.clear();
        let mut at = 0;
        loop {
            let block = u8x16::from_array(
                text[at..].first_chunk().copied().unwrap_or_else(|| padded(&text[at..])),
            );
            let equal = |byte| block.simd_eq(u8x16::splat(byte));
            let stops = (equal(b'\n') | equal(b'\r') | equal(b'"')).to_bitmask();
            let before_stop = !stops & stops.wrapping_sub(1);
            let mut separators = equal(separator).to_bitmask() & before_stop;
            while separators != 0 {
                self.ends.push(at + separators.trailing_zeros() as usize);
                separators &= separators - 1;
            }
            if stops != 0 {
                let end = at + stops.trailing_zeros() as usize;
                self.ends.push(end);
                return (text.get(end) != Some(&b'"')).then_some(end);
            }
            at += 16;
        }
    }

    fn split_quoted(&mut self, mut rest: &[u8], separator: u8) -> Result<()> {
        self.clear();
        loop {
            let padding = rest.iter().take_while(|&&byte| is_padding(byte, separator)).count();
            let mut quoted = None;
            if let Some(inside) = rest[padding..].strip_prefix(b"\"") {
                let end = closing_quote(inside).ok_or_else(|| bad_quote("is never closed"))?;
                (quoted, rest) = (Some(&inside[..end]), &inside[end + 1..]);
            }
            let end = rest.iter().position(|&byte| byte == separator).unwrap_or(rest.len());
            match quoted {
                None => self.push(rest[..end].iter().copied()),
                Some(_) if !rest[..end].trim_ascii().is_empty() => {
                    return Err(bad_quote("is closed before its cell ends"));
                }
                Some(mut text) => {
                    while let Some(quote) = memchr(b'"', text) {
                        self.copy.extend_from_slice(&text[..=quote]);
                        text = text.get(quote + 2..).unwrap_or_default();
                    }
                    self.push(text.iter().copied());
                }
            }
            match rest.get(end + 1..) {
                Some(more) => rest = more,
                None => return Ok(()),
            }
        }
    }
}

/// The last few bytes of a text, filled up with line breaks.
fn padded(tail: &[u8]) -> [u8; 16] {
    let mut block = [b'\n'; 16];
    block[..tail.len()].copy_from_slice(tail);
    block
}

/// What may stand between a separator and an opening quote.
pub(super) fn is_padding(byte: u8, separator: u8) -> bool {
    byte != separator && matches!(byte, b' ' | b'\t')
}

/// The quote that ends a cell, in the text after the opening one. A doubled quote is text.
pub(super) fn closing_quote(text: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr(b'"', &text[at..])?;
        if text.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

fn bad_quote(fault: &str) -> Diagnostic {
    Diagnostic::new(format!("a quote in this row {fault}"))
        .help("put the whole cell in quotes, and write a quote inside it twice")
}
