//! From a container to a stream's table and mapping, and from an instance's content to a cell.

use eywa_input::read_cell;
use eywa_model::{Column, Diagnostic, Iri, Mapping, Result, Table, Type, Value};
use eywa_syntax::{MappingError, parse_mapping};
use serde_json::value::RawValue;
use std::collections::BTreeMap;

const VALUE: &str = "value";
const DECLARE: &str = "declare this container's `type`, or the `field` of its JSON, in an \
                       [[onem2m.content]] rule";

/// What a container's instances are declared to hold.
#[derive(Clone, Debug)]
pub(crate) struct InstanceContent {
    pub kind: Type,
    /// Keys and indexes into JSON, joined by dots.
    pub field: Option<String>,
}

impl Default for InstanceContent {
    fn default() -> Self {
        Self { kind: Type::Double, field: None }
    }
}

impl InstanceContent {
    pub fn table(&self) -> Table {
        Table::new("reading", [Column::new(VALUE, self.kind), Column::new("time", Type::DateTime)])
    }

    pub fn cell(&self, content: Option<&RawValue>) -> Result<Value> {
        let mut text = content.map(text_of).unwrap_or_default();
        if let Some(path) = &self.field {
            let found = serde_json::from_str(&text).ok();
            let found = found.and_then(|json| path.split('.').try_fold(json, step));
            text = found.map(text_of).ok_or_else(|| {
                Diagnostic::new(format!("the content is not JSON with the field `{path}`"))
                    .help(DECLARE)
            })?;
        }
        match text.trim() {
            "" => Ok(Value::Null),
            text => read_cell(VALUE, self.kind, text.as_bytes()).map_err(|why| why.help(DECLARE)),
        }
    }
}

/// What a JSON string holds, nothing for `null`, and any other value as it is written.
pub(crate) fn text_of(json: &RawValue) -> String {
    let string = serde_json::from_str::<Option<String>>(json.get());
    string.map_or_else(|_| json.get().into(), Option::unwrap_or_default)
}

fn step<'a>(json: &'a RawValue, key: &str) -> Option<&'a RawValue> {
    if json.get().starts_with('[') {
        let items: Vec<&RawValue> = serde_json::from_str(json.get()).ok()?;
        return items.get(key.parse::<usize>().ok()?).copied();
    }
    serde_json::from_str::<BTreeMap<String, &RawValue>>(json.get()).ok()?.remove(key)
}

/// Each reading is an observation, and the container stands for its sensor.
pub(crate) fn mapping(iri: &Iri, table: &Table) -> Result<Mapping> {
    let text = format!(
        r#"@prefix sosa: <http://www.w3.org/ns/sosa/> .
        @prefix s2sml: <http://iot.soton.ac.uk/s2s/s2sml#> .
        _:reading a sosa:Observation ;
            sosa:madeBySensor <{iri}> ;
            sosa:resultTime "reading.time"^^s2sml:literalMap ;
            sosa:hasSimpleResult "reading.value"^^s2sml:literalMap ."#
    );
    let mapping =
        parse_mapping(&text, "the oneM2M mapping", iri, std::slice::from_ref(table), true);
    mapping.map_err(|error| match error {
        MappingError::Invalid(error) => error,
        MappingError::UnknownColumn { column, .. } => {
            Diagnostic::new(format!("<{iri}> has no column `{column}`"))
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cell(kind: Type, field: Option<&str>, json: &str) -> Option<Value> {
        let content = InstanceContent { kind, field: field.map(String::from) };
        content.cell(Some(serde_json::from_str(json).unwrap())).ok()
    }

    #[test]
    fn a_number_is_read_with_or_without_quotes() {
        assert_eq!(cell(Type::Double, None, "21.5"), Some(Value::Double(21.5)));
        assert_eq!(cell(Type::Double, None, r#"" 21 ""#), Some(Value::Double(21.0)));
        assert_eq!(cell(Type::Double, None, r#""""#), Some(Value::Null));
    }

    #[test]
    fn content_of_another_type_is_rejected_and_never_guessed() {
        assert_eq!(cell(Type::Double, None, r#""open""#), None);
        assert_eq!(cell(Type::Double, None, r#"{"t": 1}"#), None);
        assert_eq!(cell(Type::Integer, None, "1.5"), None);
        assert_eq!(cell(Type::String, None, r#""007""#), Some(Value::Str("007".into())));
        assert_eq!(cell(Type::String, None, r#"{"t":1}"#), Some(Value::Str(r#"{"t":1}"#.into())));
    }

    #[test]
    fn a_field_is_found_in_json_and_in_json_text() {
        let field = |json| cell(Type::Integer, Some("t.1"), json);
        assert_eq!(field(r#"{"t": [1, 9007199254740993]}"#), Some(Value::Int(9007199254740993)));
        assert_eq!(field(r#""{\"t\": [1, \"2\"]}""#), Some(Value::Int(2)));
        assert_eq!(field(r#"{"t": [1, null]}"#), Some(Value::Null));
        assert_eq!([field(r#"{"t": [1]}"#), field("3")], [None, None]);
    }
}
