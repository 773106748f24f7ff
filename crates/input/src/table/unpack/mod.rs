//! Formats whose records are not one row each, or whose cells have to be worked out.
//!
//! Such a format is one file with an [`Unpack`], and one line in [`SYNTAXES`]. It writes the cells
//! of each row into a [`Flat`], and from there they are read as those of any table are.

mod documents;
mod flat;
mod line_protocol;
mod locator;
mod senml;
mod unpacking;

pub(crate) use documents::Lists;
pub(crate) use flat::Flat;
pub(super) use flat::Unflatten;
pub(crate) use line_protocol::Point;
pub(crate) use locator::Locator;

pub(super) use documents::Documents;
pub(super) use unpacking::Unpacking;

use super::TableFormat;
use eywa_model::Diagnostic;
use std::sync::Arc;

/// The most bytes in a text that is unpacked as a whole.
pub(crate) const MAX_DOCUMENT: usize = 64 << 20;

/// A value of the `format` key.
#[derive(Debug)]
pub(crate) struct Syntax {
    pub name: &'static str,
    /// Files whose names end in these need no `format`.
    pub extensions: &'static [&'static str],
    /// `None` where the [`Parser`](super::Parser) cuts the records itself.
    pub(super) unpacker: Option<MakeUnpack>,
}

/// The second argument says whether the input is live.
type MakeUnpack = fn(&Arc<TableFormat>, bool) -> Box<dyn Unpack>;

pub(crate) static SYNTAXES: &[Syntax] = &[
    Syntax { name: "csv", extensions: &[], unpacker: None },
    Syntax { name: "json", extensions: &["json", "jsonl", "ndjson", "geojson"], unpacker: None },
    Syntax { name: "senml", extensions: &["senml"], unpacker: Some(senml::unpacker) },
    Syntax { name: "line-protocol", extensions: &["lp"], unpacker: Some(line_protocol::unpacker) },
    Syntax {
        name: "parquet",
        extensions: &["parquet", "pq"],
        unpacker: Some(|_, _| Box::new(Unflatten)),
    },
];

pub(super) trait Unpack: Send {
    /// Adds the rows of the first record in `text`, and tells how many bytes it has taken. It takes
    /// none only if the record is not whole, and the text has not ended.
    fn unpack(&mut self, text: &[u8], has_ended: bool, rows: &mut Flat) -> Result<usize, Damage>;

    /// Forgets the earlier records, since another file or message begins.
    fn restart(&mut self) {}
}

/// A record that gives no rows.
pub(super) struct Damage {
    /// The bytes to pass over.
    pub len: usize,
    /// Where in them the fault is.
    pub offset: usize,
    pub error: Diagnostic,
}

impl Syntax {
    pub fn named(name: &str) -> Option<&'static Self> {
        SYNTAXES.iter().find(|syntax| syntax.name == name)
    }

    /// Such a file is no text, and its reader makes flat rows of it.
    pub fn is_parquet(&self) -> bool {
        self.name == "parquet"
    }

    pub fn of_file(path: &std::path::Path) -> Option<&'static Self> {
        let extension = crate::text::extension(path);
        SYNTAXES.iter().find(|syntax| syntax.extensions.contains(&extension.as_str()))
    }
}
