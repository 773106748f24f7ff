//! What the readers of all mapping languages share: the limits on a file, and places in it.

use crate::SourceText;
use eywa_model::{Diagnostic, Place, Result};

const MAX_BYTES: usize = 4 << 20;
/// Prefixes and `;` repeat text, so the triples can be far longer than the file.
const MAX_EXPANDED_BYTES: usize = 32 << 20;

/// Counts the bytes of a file's triples, written in full.
pub(super) struct Budget<'a> {
    file: &'a str,
    bytes: usize,
}

impl<'a> Budget<'a> {
    pub fn new(text: SourceText<'a>) -> Result<Self> {
        let budget = Self { file: text.file, bytes: 0 };
        budget.require(text.content.len() <= MAX_BYTES).map(|()| budget)
    }

    pub fn spend(&mut self, triple: &oxrdf::Triple) -> Result<()> {
        self.bytes += triple.to_string().len();
        self.require(self.bytes <= MAX_EXPANDED_BYTES)
    }

    fn require(&self, fits: bool) -> Result<()> {
        fits.then_some(()).ok_or_else(|| {
            Diagnostic::new("the mapping is too large")
                .at(Place::new(self.file, 0, 0))
                .help("the limit is 4 MiB, and 32 MiB with every triple written in full")
        })
    }
}

/// Where the file first spells `needle` outside a comment line, or else its longest ending:
/// the parser keeps no positions, and a prefix may stand for the start of an IRI.
pub(super) fn place_of(text: SourceText<'_>, needle: &str) -> Place {
    let find = |needle: &str| {
        text.content.lines().zip(1..).find_map(|(line, number)| {
            let goes_on = |at: usize| {
                line[at + needle.len()..].starts_with(|c: char| c.is_alphanumeric() || c == '_')
            };
            let (at, _) = line.match_indices(needle).find(|(at, _)| !goes_on(*at))?;
            let column = line[..at].chars().count() as u64 + 1;
            (!line.trim_start().starts_with('#')).then(|| Place::new(text.file, number, column))
        })
    };
    let endings = needle.match_indices(['/', '#']).map(|(at, _)| &needle[at + 1..]).take(8);
    let mut needles = std::iter::once(needle).chain(endings).filter(|text| !text.is_empty());
    needles.find_map(find).unwrap_or_else(|| Place::new(text.file, 0, 0))
}
