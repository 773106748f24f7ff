//! XPath's mathematical functions, each under a keyword and under its IRI. They give doubles.
//!
//! They come from `libm` and not from the platform, so that a source and a client of different
//! kinds give the same bits.

use super::Definition;
use eywa_data::Value;

const MATH: &str = "http://www.w3.org/2005/xpath-functions/math#";

pub(super) fn functions() -> Vec<Definition> {
    let pairs = [
        unary("SQRT", "sqrt", f64::sqrt),
        unary("LN", "log", libm::log),
        unary("LOG10", "log10", libm::log10),
        unary("EXP", "exp", libm::exp),
        unary("SIN", "sin", libm::sin),
        unary("COS", "cos", libm::cos),
        unary("TAN", "tan", libm::tan),
        unary("ASIN", "asin", libm::asin),
        unary("ACOS", "acos", libm::acos),
        unary("ATAN", "atan", libm::atan),
        binary("POW", "pow", libm::pow),
        binary("ATAN2", "atan2", libm::atan2),
        names("PI", "pi").map(|name| {
            Definition::new(&name, 0..=0, |_| Some(Value::Double(std::f64::consts::PI)))
        }),
    ];
    pairs.into_iter().flatten().collect()
}

fn names(keyword: &str, local: &str) -> [String; 2] {
    [keyword.to_owned(), format!("{MATH}{local}")]
}

fn unary(keyword: &str, local: &str, function: fn(f64) -> f64) -> [Definition; 2] {
    let on_value = move |x: &Value| Some(Value::Double(function(x.as_double()?)));
    names(keyword, local).map(|name| Definition::quick(&name, on_value))
}

fn binary(keyword: &str, local: &str, function: fn(f64, f64) -> f64) -> [Definition; 2] {
    let with = move |y: &Value| {
        let y = y.as_double()?;
        Some(move |x: &Value| Some(Value::Double(function(x.as_double()?, y))))
    };
    names(keyword, local).map(|name| Definition::with_setting(&name, with))
}
