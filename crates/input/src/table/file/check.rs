//! A look at the start of a file, before any query reads it.

use super::TableFile;
use crate::table::{RecordDecoder, TableFormat};
use eywa_model::{Diagnostic, Result};
use std::path::Path;
use std::sync::Arc;

const SAMPLE: usize = 200;

impl TableFile {
    /// Checks that the file has the declared columns.
    pub fn check(path: &Path, format: &Arc<TableFormat>) -> Result<()> {
        let mut file = Self::open(path, RecordDecoder::new(format))?;
        let (mut unseen, mut rows) = ((0..format.columns.len()).collect::<Vec<_>>(), 0);
        let name = path.display();
        while (rows == 0 || (rows < SAMPLE && !unseen.is_empty())) && file.advance()? {
            let (record, decoder) = file.current();
            if rows == 0 && format.time.len() == 1 && decoder.split(record).is_ok() {
                let time = decoder.cell(record, format.columns.len());
                let text = String::from_utf8_lossy(time);
                if let Some(other) = format.times.doubt(time) {
                    tracing::warn!(
                        "the first time of {name}, {text}, is read as a count from 1970; if it is \
                         a date, add time_format = \"{other}\""
                    );
                } else if let Some(read) = format.times.unlikely_count(time) {
                    tracing::warn!(
                        "the first time of {name}, {text}, is read as a count from 1970, which \
                         gives {read}; say what it is with `time_format`, or derive the time"
                    );
                }
            }
            unseen.retain(|column| !decoder.has_column(record, *column));
            rows += 1;
        }
        for missing in unseen.iter().filter(|_| rows > 0) {
            tracing::warn!(
                "the first {rows} rows of {name} have no `{}`",
                format.columns[*missing].path
            );
        }
        if let Some(path) = format.rows.as_ref().filter(|_| rows == 0) {
            tracing::warn!("{name} has no rows: nothing in it matches {}", path.as_str());
        }
        if format.header.is_none() && format.fields().next().is_some() && !file.parser.has_layout()
        {
            return Err(Diagnostic::new(format!("{name} is empty"))
                .help("a table starts with a row that names its columns, or with a JSON object"));
        }
        Ok(())
    }
}
