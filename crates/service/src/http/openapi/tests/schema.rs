//! Checks a value against the part of JSON Schema that the description uses. It is stricter than
//! the standard: a field that an object's schema does not name is an error.

use serde_json::{Value, json};

pub fn check(document: &Value, schema: &Value, value: &Value) -> Result<(), String> {
    let parts = parts(document, schema)?;
    let require =
        |holds: bool, what: &str| if holds { Ok(()) } else { Err(format!("{value} {what}")) };
    for part in &parts {
        let kinds = part["type"].as_array().cloned().unwrap_or_else(|| vec![part["type"].clone()]);
        require(kinds.iter().any(|kind| has_type(value, kind)), "has the wrong type")?;
        require(part["enum"].as_array().is_none_or(|all| all.contains(value)), "is not listed")?;
        let fields = value.as_object().map_or(0, |fields| fields.len() as u64);
        require(part["maxProperties"].as_u64().is_none_or(|most| fields <= most), "is too large")?;
        if let Some(choices) = part["oneOf"].as_array() {
            let fitting = choices.iter().filter(|choice| check(document, choice, value).is_ok());
            require(fitting.count() == 1, "does not fit exactly one choice")?;
        }
        for name in part["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            require(value.get(name).is_some(), &format!("lacks `{name}`"))?;
        }
        if part.get("oneOf").is_none() {
            for (index, item) in value.as_array().into_iter().flatten().enumerate() {
                check(document, part["prefixItems"].get(index).unwrap_or(&part["items"]), item)?;
            }
        }
    }
    let has_fields =
        |part: &&Value| part["properties"].is_object() || part["additionalProperties"].is_object();
    if parts.iter().any(has_fields) {
        for (name, field) in value.as_object().into_iter().flatten() {
            let named = parts.iter().find_map(|part| part["properties"].get(name));
            let any = || parts.iter().find_map(|part| part.get("additionalProperties"));
            let schema = named.or_else(any).unwrap_or(&Value::Null);
            check(document, schema, field).map_err(|why| format!("`{name}`: {why}"))?;
        }
    }
    Ok(())
}

/// The schemas that `$ref` and `allOf` put together.
fn parts<'a>(document: &'a Value, schema: &'a Value) -> Result<Vec<&'a Value>, String> {
    if let Some(reference) = schema["$ref"].as_str() {
        return parts(document, document.pointer(&reference[1..]).unwrap_or(&Value::Null));
    }
    match schema["allOf"].as_array() {
        Some(all) => Ok(all
            .iter()
            .map(|part| parts(document, part))
            .collect::<Result<Vec<_>, _>>()?
            .concat()),
        None if schema.is_object() => Ok(vec![schema]),
        None => Err("it is not described".to_owned()),
    }
}

fn has_type(value: &Value, kind: &Value) -> bool {
    match kind.as_str() {
        None => true,
        Some("null") => value.is_null(),
        Some("boolean") => value.is_boolean(),
        Some("integer") => value.is_i64() || value.is_u64(),
        Some("number") => value.is_number(),
        Some("string") => value.is_string(),
        Some("array") => value.is_array(),
        Some(other) => other == "object" && value.is_object(),
    }
}

#[test]
fn a_field_that_is_unknown_absent_or_of_another_type_is_found() {
    let document = json!({"A": {"properties": {"a": {"type": "integer"}}, "required": ["a"]}});
    let schema =
        json!({"allOf": [{"$ref": "#/A"}, {"properties": {"b": {"type": ["string", "null"]}}}]});
    let fits = |value| check(&document, &schema, &value).is_ok();
    assert!(fits(json!({"a": 1, "b": null})));
    assert_eq!(
        [json!({"a": 1, "c": 1}), json!({"b": ""}), json!({"a": 0.5})].map(fits),
        [false; 3]
    );
}
