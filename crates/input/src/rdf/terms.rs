//! Terms as bytes, in which form they are sorted and looked up without being built.
//!
//! A term is a byte for its kind, and then its text, or for any other kind its value in postcard.
//! Equal terms have equal bytes.

use eywa_model::{CellView, Diagnostic, Result, TextKind, Value};
use foldhash::HashMap;
use oxrdf::BlankNode;
use std::borrow::Cow;

pub(super) const IRI: u8 = 0;
pub(super) const STRING: u8 = 1;
const BLANK: u8 = 2;
const OTHER: u8 = 3;

/// Replaces the bytes of `term`.
pub(super) fn encode(value: &Value, term: &mut Vec<u8>) {
    term.clear();
    let (kind, text) = match value {
        Value::Iri(text) => (IRI, text),
        Value::Str(text) => (STRING, text),
        Value::Blank(text) => (BLANK, text),
        _ => {
            term.push(OTHER);
            *term = postcard::to_extend(value, std::mem::take(term)).unwrap_or_default();
            return;
        }
    };
    term.push(kind);
    term.extend_from_slice(text.as_bytes());
}

pub(super) fn decode(term: &[u8]) -> Result<Value> {
    view(term).map(CellView::into_value)
}

pub(super) fn view(term: &[u8]) -> Result<CellView<'_>> {
    let text = |bytes| str::from_utf8(bytes).ok();
    let other = |value| CellView::Other(Cow::Owned(value));
    let view = match term.split_first() {
        Some((&IRI, bytes)) => text(bytes).map(|iri| CellView::Text(TextKind::Iri, iri)),
        Some((&STRING, bytes)) => text(bytes).map(|own| CellView::Text(TextKind::Str, own)),
        Some((&BLANK, bytes)) => text(bytes).map(|label| other(Value::Blank(label.into()))),
        Some((_, bytes)) => postcard::from_bytes(bytes).ok().map(other),
        None => None,
    };
    view.ok_or_else(damaged)
}

pub(super) fn damaged() -> Diagnostic {
    Diagnostic::new("a sorted copy is damaged")
}

/// Adds a term to a record, after its length in groups of seven bits.
#[inline]
pub(super) fn write(term: &[u8], record: &mut Vec<u8>) {
    let mut len = term.len();
    while len >= 0x80 {
        record.push(len as u8 | 0x80);
        len >>= 7;
    }
    record.push(len as u8);
    record.extend_from_slice(term);
}

/// Takes the next term off a record.
#[inline]
pub(super) fn read<'a>(record: &mut &'a [u8]) -> Option<&'a [u8]> {
    let term;
    (term, *record) = match record.split_first()? {
        (&len @ ..0x80, rest) => rest.split_at_checked(len.into())?,
        _ => postcard::take_from_bytes(record).ok()?,
    };
    Some(term)
}

/// Labels blank nodes in the same way each time that a file is read.
pub(super) struct Blanks {
    origin: u64,
    unnamed: HashMap<u128, usize>,
}

impl Blanks {
    pub fn new(origin: u64) -> Self {
        Self { origin, unnamed: HashMap::default() }
    }

    pub fn value(&mut self, blank: &BlankNode) -> Value {
        // The parsers label `[]` with 128 random bits, so such labels are numbered instead.
        let random = blank.as_ref().unique_id().filter(|id| *id > u128::from(u64::MAX));
        let (origin, next) = (self.origin, self.unnamed.len());
        Value::Blank(match random {
            Some(id) => format!("b{origin:016x}n{}", self.unnamed.entry(id).or_insert(next)).into(),
            None => format!("b{origin:016x}x{}", blank.as_str()).into(),
        })
    }
}
