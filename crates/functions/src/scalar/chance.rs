//! Functions that give another value each time.

use super::Definition;
use eywa_data::Value;

pub(super) fn functions() -> Vec<Definition> {
    vec![
        Definition::volatile("RAND", || Value::Double(rand::random())),
        Definition::volatile("UUID", || Value::iri(&format!("urn:uuid:{}", random_uuid()))),
        Definition::volatile("STRUUID", || Value::string(&random_uuid())),
        Definition::volatile("BNODE", || Value::Blank(oxrdf::BlankNode::default().as_str().into())),
    ]
}

/// Version 4 of RFC 9562: all is random but the four bits of the version and the two of the variant.
fn random_uuid() -> String {
    uuid_layout(rand::random::<u128>() & !(0xf << 76 | 0b11 << 62) | 4 << 76 | 0b10 << 62)
}

/// The bits as 32 hexadecimal digits, in groups of 8, 4, 4, 4 and 12.
pub(crate) fn uuid_layout(bits: u128) -> String {
    let mut text = String::with_capacity(36);
    for place in 0..32 {
        if matches!(place, 8 | 12 | 16 | 20) {
            text.push('-');
        }
        text.extend(char::from_digit((bits >> (124 - 4 * place)) as u32 & 15, 16));
    }
    text
}
