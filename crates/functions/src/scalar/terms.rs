//! Functions that take terms apart, and put them together.

use super::Definition;
use eywa_data::Value;
use oxrdf::vocab::rdf;

pub(super) fn functions() -> Vec<Definition> {
    vec![
        Definition::quick("isIRI", |value| Some(value.is_iri().into())),
        Definition::quick("isBLANK", |value| Some(value.is_blank().into())),
        Definition::quick("isLITERAL", |value| Some(value.is_literal().into())),
        Definition::quick("isNUMERIC", |value| Some(value.is_numeric().into())),
        Definition::unary("STR", string),
        Definition::unary("LANG", language),
        Definition::unary("DATATYPE", |value| value.datatype().map(Value::iri)),
        Definition::binary("STRDT", with_datatype),
        Definition::binary("STRLANG", with_language),
    ]
}

pub(super) fn string(value: &Value) -> Option<Value> {
    match value {
        Value::Str(text) | Value::Iri(text) => Some(Value::Str(text.clone())),
        _ => Some(Value::string(&value.text()?)),
    }
}

fn language(value: &Value) -> Option<Value> {
    value.is_literal().then(|| Value::string(value.language().unwrap_or_default()))
}

fn with_datatype(text: &Value, datatype: &Value) -> Option<Value> {
    let (Value::Str(text), Value::Iri(datatype)) = (text, datatype) else { return None };
    (**datatype != *rdf::LANG_STRING.as_str()).then(|| Value::typed(text, datatype))
}

fn with_language(text: &Value, tag: &Value) -> Option<Value> {
    let (Value::Str(text), Value::Str(tag)) = (text, tag) else { return None };
    let literal = oxrdf::Literal::new_language_tagged_literal(&**text, &**tag).ok()?;
    Some(Value::from_literal(literal.as_ref()))
}
