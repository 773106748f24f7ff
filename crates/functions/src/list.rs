//! Cells with several values, as a reference of RML can have. Such a cell is the text of a JSON array.

use eywa_data::Value;
use serde_json::value::RawValue;

/// The values in a cell, with JSON's types: integers, doubles, booleans and strings.
pub fn list_items(cell: &Value) -> Vec<Value> {
    let Value::Str(text) = cell else { return Vec::new() };
    let item = |item: &RawValue| {
        let text = item.get();
        (text.parse().map(Value::Int).ok())
            .or_else(|| text.parse().map(Value::Double).ok())
            .or_else(|| text.parse().map(Value::Bool).ok())
            .or_else(|| serde_json::from_str::<String>(text).ok().map(|text| Value::string(&text)))
    };
    serde_json::from_str::<Vec<&RawValue>>(text).into_iter().flatten().filter_map(item).collect()
}
