//! Splits one CSV record into cells. A record with no quote is split where it lies, eight bytes
//! at a time; any other is copied without its quotes.

use eywa_model::{Diagnostic, Result};
use memchr::memchr;

/// Where the cells of a record are. One byte stands between each cell and the next.
#[derive(Clone, Debug, Default)]
pub(super) struct Cells {
    ends: Vec<usize>,
    /// The cells' text where it is not the record's own, and otherwise empty.
    copy: Vec<u8>,
}

impl Cells {
    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// The trimmed text of a cell of the record that was split last.
    #[inline]
    pub fn get<'a>(&'a self, record: &'a [u8], index: usize) -> &'a [u8] {
        let text = if self.copy.is_empty() { record } else { &self.copy };
        let Some(&end) = self.ends.get(index) else { return &[] };
        let start = if index == 0 { 0 } else { self.ends[index - 1] + 1 };
        text.get(start..end).unwrap_or_default().trim_ascii()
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

    /// Finds at least the first `wanted` cells, or all that there are.
    #[inline]
    pub fn split(&mut self, record: &[u8], separator: u8, wanted: usize) -> Result<()> {
        self.clear();
        let (words, tail) = record.as_chunks::<8>();
        for (index, word) in words.iter().enumerate() {
            let word = u64::from_le_bytes(*word);
            if matches(word, b'"') != 0 {
                return self.split_quoted(record, separator);
            }
            let mut found = matches(word, separator);
            while found != 0 {
                self.ends.push(index * 8 + found.trailing_zeros() as usize / 8);
                found &= found - 1;
            }
            if self.ends.len() >= wanted {
                return Ok(());
            }
        }
        for (index, &byte) in tail.iter().enumerate() {
            if byte == separator {
                self.ends.push(words.len() * 8 + index);
            } else if byte == b'"' {
                return self.split_quoted(record, separator);
            }
        }
        self.ends.push(record.len());
        Ok(())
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

/// The high bit of each byte of `word` that equals `byte`.
#[inline]
fn matches(word: u64, byte: u8) -> u64 {
    const LOW: u64 = u64::from_ne_bytes([0x7f; 8]);
    let difference = word ^ u64::from_ne_bytes([byte; 8]);
    !(((difference & LOW) + LOW) | difference | LOW)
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
