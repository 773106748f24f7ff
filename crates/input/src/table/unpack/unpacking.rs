//! Drives an [`Unpack`] through a text that comes in pieces.

use super::{Damage, Flat, MAX_DOCUMENT, Unpack};
use crate::table::records::{Framing, Parsed, Records};
use eywa_model::Diagnostic;

/// A record that is longer than this is tried again only once its text has doubled.
const LONG: usize = 32 << 10;

pub(in crate::table) struct Unpacking {
    unpack: Box<dyn Unpack>,
    pub rows: Flat,
    /// The first of the rows that has not been given out.
    next: usize,
    /// How much text there must be before the next try.
    awaited: usize,
}

/// An error, and the line that it is about.
type FaultAtLine = (u64, Diagnostic);

impl Unpacking {
    pub fn new(unpack: Box<dyn Unpack>, fields: usize) -> Self {
        Self { unpack, rows: Flat::new(fields), next: 0, awaited: 0 }
    }

    pub fn restart(&mut self) {
        self.unpack.restart();
        self.drop_rows();
        self.awaited = 0;
    }

    pub fn drop_rows(&mut self) {
        self.rows.truncate(0);
        self.next = 0;
    }

    /// The line and the cells of the next row.
    pub fn next_row(&mut self) -> Option<(u64, impl Iterator<Item = &[u8]>)> {
        let row = Some(self.next).filter(|row| *row < self.rows.len())?;
        self.next += 1;
        Some((self.rows.line(row), self.rows.cells(row)))
    }

    /// Adds the rows of the next record. In `endless` text a record does not go beyond its line.
    #[inline]
    pub fn advance(&mut self, records: &mut Records, endless: bool) -> Result<Parsed, FaultAtLine> {
        let first = self.rows.len();
        let step = if endless { self.take_line(records) } else { self.take_record(records) };
        match step {
            Ok(Parsed::Record) => self.rows.number_lines(first, records.current(), records.line()),
            Ok(_) => {}
            Err(_) => {
                self.rows.truncate(first);
                self.unpack.restart();
            }
        }
        step
    }

    #[inline]
    fn take_record(&mut self, records: &mut Records) -> Result<Parsed, FaultAtLine> {
        if records.next_byte(Framing::Lines).is_none() {
            return Ok(if records.has_ended() { Parsed::End } else { Parsed::Hungry });
        }
        let (text, has_ended) = (records.unread(), records.has_ended());
        if text.len() < self.awaited && !has_ended {
            return Ok(Parsed::Hungry);
        }
        let damage = match self.unpack.unpack(text, has_ended, &mut self.rows) {
            Ok(0) if text.len() <= MAX_DOCUMENT => {
                let doubled = (2 * text.len()).min(MAX_DOCUMENT + 1);
                self.awaited = if text.len() > LONG { doubled } else { 0 };
                return Ok(Parsed::Hungry);
            }
            Ok(0) => Damage { len: text.len(), offset: 0, error: too_large() },
            Ok(len) => {
                self.awaited = 0;
                records.take(len);
                return Ok(Parsed::Record);
            }
            Err(damage) => damage,
        };
        let breaks = memchr::memchr_iter(b'\n', &text[..damage.offset]).count() as u64;
        records.take(damage.len);
        Err((records.line() + breaks, damage.error))
    }

    fn take_line(&mut self, records: &mut Records) -> Result<Parsed, FaultAtLine> {
        let step = records.advance(Framing::Lines).map_err(|error| (records.line(), error))?;
        let mut rest = if step == Parsed::Record { records.current() } else { &[] };
        while !rest.is_empty() {
            let taken = self.unpack.unpack(rest, true, &mut self.rows);
            rest = &rest[taken.map_err(|damage| (records.line(), damage.error))?.max(1)..];
        }
        Ok(step)
    }
}

fn too_large() -> Diagnostic {
    Diagnostic::new(format!("this document is larger than {} MiB", MAX_DOCUMENT >> 20))
        .help("split it into several, or write its rows as JSON Lines or as one outermost array")
}
