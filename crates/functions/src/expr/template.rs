//! IRI templates: filling them, and reasoning about which IRIs they can give.

use eywa_data::{CellView, TextBuilder, TextKind, Type, Value, Vector};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// `prefix{hole}text{hole}text…`. A hole takes a cell's text, percent-encoded as in R2RML. An IRI
/// that is nothing but one hole takes the text as it is.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Template {
    pub prefix: String,
    /// The type of each hole's cell, and the text that follows the hole.
    pub holes: Vec<(Type, String)>,
}

/// RFC 3987's `iunreserved`: the characters that R2RML leaves as they are.
fn is_unreserved(c: char) -> bool {
    let code = u32::from(c);
    c.is_ascii_alphanumeric()
        || matches!(c, '-' | '.' | '_' | '~')
        || matches!(code, 0xA0..=0xD7FF | 0xF900..=0xFDCF | 0xFDF0..=0xFFEF)
        || (matches!(code, 0x10000..=0xDFFFD | 0xE1000..=0xEFFFD) && code & 0xFFFF <= 0xFFFD)
}

fn encode(text: &str, out: &mut Vec<u8>) {
    let mut done = 0;
    for (start, reserved) in text.match_indices(|c| !is_unreserved(c)) {
        out.extend_from_slice(&text.as_bytes()[done..start]);
        out.extend(
            reserved.bytes().flat_map(|byte| percent_encoding::percent_encode_byte(byte).bytes()),
        );
        done = start + reserved.len();
    }
    out.extend_from_slice(&text.as_bytes()[done..]);
}

fn can_be_in_hole(c: char) -> bool {
    is_unreserved(c) || c == '%'
}

impl Template {
    fn is_bare(&self) -> bool {
        self.prefix.is_empty() && matches!(&*self.holes, [(_, after)] if after.is_empty())
    }

    /// Whether the holes all lie in the path, query or fragment, where any encoded text is valid.
    /// Elsewhere a cell may give no IRI.
    pub fn is_always_valid(&self) -> bool {
        match self.prefix.split_once(':') {
            Some((_, rest)) => match rest.strip_prefix("//") {
                Some(authority) => authority.contains(['/', '?', '#']),
                None => !matches!(rest, "" | "/"),
            },
            None => false,
        }
    }

    /// The IRI for these cells. `None` if one has no value, or the result is no IRI.
    pub fn fill<'a>(&self, cells: impl IntoIterator<Item = &'a Value>) -> Option<Value> {
        let cells = cells.into_iter().map(CellView::of);
        let mut buffer = Vec::with_capacity(self.prefix.len() + 48);
        self.spell(cells, self.is_always_valid(), &mut buffer).map(Value::iri)
    }

    /// The IRI for each of `len` rows. An operand of one cell stands for all rows.
    pub(crate) fn fill_columns(&self, operands: &[Arc<Vector>], len: usize) -> Vector {
        let (mut iris, mut buffer) = (TextBuilder::with_capacity(len, 0), Vec::new());
        let is_always_valid = self.is_always_valid();
        for row in 0..len {
            let cells = operands.iter().map(|own| own.view(if own.len() == 1 { 0 } else { row }));
            match self.spell(cells, is_always_valid, &mut buffer) {
                Some(iri) => iris.push(TextKind::Iri, iri),
                None => iris.push_value(Value::Null),
            }
        }
        iris.finish()
    }

    #[inline]
    fn spell<'a, 'c>(
        &self,
        mut cells: impl Iterator<Item = CellView<'c>>,
        is_always_valid: bool,
        iri: &'a mut Vec<u8>,
    ) -> Option<&'a str> {
        iri.clear();
        iri.extend_from_slice(self.prefix.as_bytes());
        let write = |text: &str, iri: &mut Vec<u8>| match self.is_bare() {
            true => iri.extend_from_slice(text.as_bytes()),
            false => encode(text, iri),
        };
        for (_, after) in &self.holes {
            match cells.next()? {
                CellView::Text(_, text) => write(text, iri),
                CellView::Other(cell) if matches!(*cell, Value::Int(_)) => cell.write_text(iri),
                CellView::Other(cell) => write(&cell.text()?, iri),
            }
            iri.extend_from_slice(after.as_bytes());
        }
        str::from_utf8(iri).ok().filter(|iri| is_always_valid || oxiri::Iri::parse(*iri).is_ok())
    }

    /// Whether different cells always give different IRIs.
    pub fn is_injective(&self) -> bool {
        let mut inner = self.holes.iter().rev().skip(1);
        self.holes.iter().all(|(kind, _)| *kind != Type::Any)
            && inner.all(|(_, after)| !after.chars().all(can_be_in_hole))
    }

    /// For an injective template, the cells that give `iri`, if any do.
    pub fn cells_of(&self, iri: &str) -> Option<Vec<Value>> {
        let mut rest = iri.strip_prefix(&self.prefix)?;
        let mut cells = Vec::new();
        for (index, (kind, after)) in self.holes.iter().enumerate() {
            let length = if index + 1 == self.holes.len() {
                rest.len().checked_sub(after.len())?
            } else {
                // The first character that no hole can hold belongs to `after`.
                let mark = |text: &str| text.find(|c| !can_be_in_hole(c));
                mark(rest)?.checked_sub(mark(after)?)?
            };
            let (hole, following) = rest.split_at_checked(length)?;
            let decoded = percent_encoding::percent_decode_str(hole).decode_utf8().ok();
            let text = if self.is_bare() { hole.into() } else { decoded? };
            cells.push(Value::parse(&text, *kind)?);
            rest = following.strip_prefix(after)?;
        }
        // Only one spelling of each cell is ever written: `007` is no integer's.
        (self.fill(&cells)? == Value::iri(iri)).then_some(cells)
    }

    /// False only if no cells give `iri`.
    pub fn may_give(&self, iri: &str) -> bool {
        if self.is_injective() {
            return self.cells_of(iri).is_some();
        }
        self.may_overlap(&Self { prefix: iri.to_owned(), holes: Vec::new() })
    }

    /// False only if the two never give the same IRI.
    pub fn may_overlap(&self, other: &Self) -> bool {
        let suffix = |template: &'_ Self| -> String {
            template.holes.last().map_or(&template.prefix, |(_, after)| after).clone()
        };
        let marks = |template: &Self| -> String {
            let texts = template.holes.iter().flat_map(|(_, after)| after.chars());
            template.prefix.chars().chain(texts).filter(|c| !can_be_in_hole(*c)).collect()
        };
        let (a, b) = (suffix(self), suffix(other));
        self.is_bare()
            || other.is_bare()
            || ((self.prefix.starts_with(&other.prefix) || other.prefix.starts_with(&self.prefix))
                && (a.ends_with(&b) || b.ends_with(&a))
                && marks(self) == marks(other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn template(prefix: &str, holes: &[(Type, &str)]) -> Template {
        let holes = holes.iter().map(|(kind, after)| (*kind, after.to_string())).collect();
        Template { prefix: prefix.into(), holes }
    }

    #[test]
    fn cells_are_encoded_as_in_r2rml_and_found_again() {
        let road = template("http://e.org/", &[(Type::String, "-x/"), (Type::Integer, "")]);
        let cells = vec![Value::string("Århus C/50%"), Value::Int(-7)];
        let iri = "http://e.org/Århus%20C%2F50%25-x/-7";
        assert_eq!(road.fill(&cells), Some(Value::iri(iri)));
        assert_eq!(road.cells_of(iri), Some(cells));
        assert_eq!(road.cells_of("http://e.org/a-x/007"), None);
    }

    #[test]
    fn a_separator_that_cells_can_hold_is_ambiguous() {
        assert!(!template("urn:x:", &[(Type::String, "-"), (Type::String, "")]).is_injective());
    }

    #[test]
    fn a_bare_hole_must_hold_an_iri() {
        let bare = template("", &[(Type::String, "")]);
        let fill = |text| bare.fill(&[Value::string(text)]);
        assert_eq!(fill("http://e.org/a%20b"), Some(Value::iri("http://e.org/a%20b")));
        assert_eq!(fill("no iri"), None);
    }
}
