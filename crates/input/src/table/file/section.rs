//! Has a table's reader go on in another part of its file.

use super::TableFile;
use crate::table::{Parser, RecordDecoder};
use crate::text;
use eywa_model::{Diagnostic, Result};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SectionPlace {
    Inner,
    Last,
}

impl TableFile {
    /// Reads these bytes next, which begin a line, and then ends. It must have read the file's first
    /// row. `None` if its rows cannot be read so, or the file cannot be opened.
    ///
    /// The lines in its errors are wrong from then on, and a footer is an error.
    pub fn move_to(&mut self, bytes: &Range<u64>) -> Option<()> {
        self.parser.framing().filter(|_| self.file.is_some() || self.section.is_some())?;
        let mut file = File::open(&self.path).ok()?;
        file.seek(SeekFrom::Start(bytes.start)).ok()?;
        let section = file.take(bytes.end - bytes.start);
        if bytes.start == 0 {
            let syntax = self.parser.syntax;
            self.parser = Parser::new(RecordDecoder::new(self.parser.decoder.format()), false);
            (self.parser.syntax, self.text) = (syntax, text::decode(section, None));
        } else {
            self.parser.records.restart();
            self.text = Box::new(section);
        }
        (self.file, self.fault, self.has_ended) = (None, None, false);
        self.section =
            Some(if bytes.end == u64::MAX { SectionPlace::Last } else { SectionPlace::Inner });
        Some(())
    }

    /// The text has ended. Its section must not end within a record, or leave the parser in another
    /// state than the next section's begins in.
    pub(super) fn check_end_of_section(&self) -> Result<()> {
        let is_cut =
            self.section == Some(SectionPlace::Inner) && !self.parser.records.unread().is_empty();
        match is_cut || (self.section.is_some() && self.parser.has_hashes) {
            true => Err(Diagnostic::new("the file cannot be read in sections")),
            false => Ok(()),
        }
    }
}
