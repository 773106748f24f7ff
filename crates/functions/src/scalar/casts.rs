//! Casts to XSD types. A string is read by the type's rules, after its outer spaces are taken off.

use super::{Definition, terms};
use crate::operators::Temporal;
use eywa_data::{Type, Value, XSD, decimal};
use oxsdatatypes as xsd;

/// A cast to the type `$name`, of which the listed kinds of [`Temporal`] can be made.
macro_rules! temporal {
    ($name:literal, $target:ty, $($kind:ident)|+) => {
        Definition::unary(&format!("{XSD}{}", $name), |value| match value {
            Value::Str(text) => read(text, $name),
            _ => match Temporal::of(value)? {
                $(Temporal::$kind(own) => Temporal::from(converted::<_, $target>(own)?).into_value(),)+
                _ => None,
            },
        })
    };
}

pub(super) fn functions() -> Vec<Definition> {
    vec![
        Definition::unary(&format!("{XSD}string"), terms::string),
        Definition::quick(&format!("{XSD}boolean"), to_boolean),
        Definition::quick(&format!("{XSD}integer"), to_integer),
        Definition::quick(&format!("{XSD}decimal"), to_decimal),
        Definition::quick(&format!("{XSD}double"), to_double),
        Definition::quick(&format!("{XSD}dateTime"), to_date_time),
        Definition::unary(&format!("{XSD}float"), to_float),
        Definition::unary(&format!("{XSD}date"), to_date),
        temporal!("time", xsd::Time, Time | DateTime),
        temporal!("duration", xsd::Duration, Duration | YearMonth | DayTime),
        temporal!("dayTimeDuration", xsd::DayTimeDuration, DayTime | Duration),
        temporal!("yearMonthDuration", xsd::YearMonthDuration, YearMonth | Duration),
        temporal!("gYear", xsd::GYear, GYear | GYearMonth | Date | DateTime),
        temporal!("gYearMonth", xsd::GYearMonth, GYearMonth | Date | DateTime),
        temporal!("gMonth", xsd::GMonth, GMonth | GYearMonth | GMonthDay | Date | DateTime),
        temporal!("gMonthDay", xsd::GMonthDay, GMonthDay | Date | DateTime),
        temporal!("gDay", xsd::GDay, GDay | GMonthDay | Date | DateTime),
    ]
}

fn converted<A: TryInto<B>, B>(value: A) -> Option<B> {
    value.try_into().ok()
}

fn read(text: &str, name: &str) -> Option<Value> {
    Value::parse_xsd(text.trim_matches([' ', '\t', '\n', '\r']), name)
}

#[inline(always)]
fn to_boolean(value: &Value) -> Option<Value> {
    match value {
        Value::Str(text) => read(text, "boolean"),
        Value::Literal(_) => None,
        _ => value.truth().map(Value::Bool),
    }
}

#[inline(always)]
fn to_integer(value: &Value) -> Option<Value> {
    const LEAST: f64 = i64::MIN as f64;
    let whole_part = |number: f64| (LEAST..-LEAST).contains(&number).then_some(number as i64);
    Some(Value::Int(match value {
        Value::Str(text) => return read(text, "integer"),
        Value::Bool(boolean) => (*boolean).into(),
        Value::Int(int) => *int,
        Value::Float(float) => whole_part((*float).into())?,
        Value::Double(double) => whole_part(*double)?,
        _ => decimal::split(value.as_units()?).0.try_into().ok()?,
    }))
}

#[inline(always)]
pub(crate) fn to_decimal(value: &Value) -> Option<Value> {
    match value {
        Value::Str(text) => read(text, "decimal"),
        Value::Bool(boolean) => Some(Value::decimal(decimal::of_integer((*boolean).into()))),
        Value::Float(_) | Value::Double(_) => decimal_as_printed(value),
        _ => value.as_units().map(Value::decimal),
    }
}

/// The digits that a float or a double prints with, or as many of them as a decimal holds.
fn decimal_as_printed(value: &Value) -> Option<Value> {
    Value::parse(&value.text()?, Type::Decimal)
}

#[inline(always)]
fn to_double(value: &Value) -> Option<Value> {
    match value {
        Value::Str(text) => read(text, "double"),
        Value::Bool(boolean) => Some(Value::Double((*boolean).into())),
        _ => value.as_double().map(Value::Double),
    }
}

fn to_float(value: &Value) -> Option<Value> {
    match value {
        Value::Str(text) => read(text, "float"),
        Value::Bool(boolean) => Some(Value::Float((*boolean).into())),
        _ => crate::operators::as_float(value).map(Value::Float),
    }
}

fn to_date_time(value: &Value) -> Option<Value> {
    match value {
        Value::Str(text) => read(text, "dateTime"),
        Value::DateTime(time) => Some(Value::DateTime(*time)),
        _ => match Temporal::of(value)? {
            Temporal::DateTime(own) => Some(own.into()),
            Temporal::Date(own) => converted::<_, xsd::DateTime>(own).map(Value::from),
            _ => None,
        },
    }
}

fn to_date(value: &Value) -> Option<Value> {
    match value {
        Value::Str(text) => read(text, "date"),
        Value::DateTime(time) if let Some(date) = Value::date_of(*time) => Some(date),
        _ => match Temporal::of(value)? {
            Temporal::DateTime(own) => Temporal::Date(converted(own)?).into_value(),
            Temporal::Date(_) => Some(value.clone()),
            _ => None,
        },
    }
}
