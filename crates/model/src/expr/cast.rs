//! Casts to XSD types. Those of strings and floating-point numbers are done here.

use super::builtin::evaluate_slowly;
use crate::{Type, Value};
use oxrdf::NamedNode;
use spargebra::algebra::Function;
use sparopt::algebra::Expression;

pub(super) fn cast(value: &Value, datatype: &str) -> Value {
    if value.datatype() == Some(datatype) && !matches!(value, Value::Literal(_)) {
        return value.clone();
    }
    match (value, datatype.strip_prefix(eywa_data::XSD).unwrap_or_default()) {
        (Value::Str(text), name) => {
            Value::parse_xsd(text.trim_matches([' ', '\t', '\n', '\r']), name).into()
        }
        (_, "double") if value.is_numeric() => value.as_double().map(Value::Double).into(),
        (Value::Double(double), "integer") => whole_part(*double).into(),
        (Value::Float(float), "integer") => whole_part((*float).into()).into(),
        // The digits that the number prints with, or as many of them as a decimal holds.
        (Value::Double(_) | Value::Float(_), "decimal") => {
            let decimal = |digits: &str| Value::parse(digits, Type::Decimal);
            let rounded = || decimal(&format!("{:.18}", value.as_double()?));
            value.text().and_then(|digits| decimal(&digits)).or_else(rounded).into()
        }
        _ => {
            let function = Function::Custom(NamedNode::new_unchecked(datatype));
            evaluate_slowly(&[value], |arguments| Expression::FunctionCall(function, arguments))
        }
    }
}

fn whole_part(number: f64) -> Option<Value> {
    let least = i64::MIN as f64;
    (least..-least).contains(&number).then_some(Value::Int(number as i64))
}
