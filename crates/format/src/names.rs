//! Terms as people read them: with prefixes, and with nothing that a terminal would obey.

use eywa_model::Value;
use std::borrow::Cow;

/// Escapes control characters, and those that turn the direction of text.
pub fn printable(text: &str) -> Cow<'_, str> {
    let hidden =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    if !text.contains(hidden) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if hidden(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown.into()
}

/// A cell of a table. Literals go without quotes or datatype.
pub(crate) fn cell(value: &Value, prefixes: &[(String, String)]) -> String {
    let text = match (value, value.blank_label()) {
        (Value::Iri(iri), _) => eywa_model::prefixed(iri, prefixes),
        (_, Some(label)) => format!("_:{label}"),
        _ => {
            let text = value.text().unwrap_or_default();
            value.language().map_or_else(|| text.to_string(), |tag| format!("{text}@{tag}"))
        }
    };
    printable(&text).into_owned()
}
