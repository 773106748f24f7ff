//! SPARQL's named functions. The common cases are done here, the rest by `spareval`.

use crate::Value;
use oxrdf::Variable;
use oxrdf::vocab::rdf;
use serde::{Deserialize, Serialize};
use spareval::QueryEvaluator;
use spargebra::algebra::Function;
use sparopt::algebra::Expression;
use std::ops::RangeInclusive;

macro_rules! builtins {
    ($($arity:expr => $($name:ident)+;)+) => {
        /// A function of SPARQL that evaluates all its arguments.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Builtin { $($($name,)+)+ }

        impl Builtin {
            pub fn from_sparql(function: &Function) -> Option<Self> {
                match function { $($(Function::$name => Some(Self::$name),)+)+ _ => None }
            }

            pub fn to_sparql(self) -> Function {
                match self { $($(Self::$name => Function::$name,)+)+ }
            }

            fn arity(self) -> RangeInclusive<usize> {
                match self { $($(Self::$name)|+ => $arity,)+ }
            }
        }
    };
}

builtins! {
    0..=0 => Rand Uuid StrUuid BNode;
    0..=usize::MAX => Concat;
    1..=1 => Str Lang Datatype Abs Ceil Floor Round StrLen UCase LCase EncodeForUri Year Month Day
        Hours Minutes Seconds Timezone Tz Md5 Sha1 Sha256 Sha384 Sha512 IsIri IsBlank IsLiteral
        IsNumeric;
    2..=2 => LangMatches Contains StrStarts StrEnds StrBefore StrAfter StrLang StrDt Adjust;
    2..=3 => SubStr Regex;
    3..=4 => Replace;
}

impl Builtin {
    pub(super) fn apply(self, arguments: &[&Value]) -> Value {
        if !self.arity().contains(&arguments.len()) || !arguments.iter().all(|a| a.is_bound()) {
            return Value::Null;
        }
        if arguments.iter().any(|argument| argument.memory() > Value::MAX_TEXT) {
            return Value::Null;
        }
        self.apply_natively(arguments).unwrap_or_else(|| {
            evaluate_slowly(arguments, |all| Expression::FunctionCall(self.to_sparql(), all))
        })
    }

    /// `None` where the case is left to `spareval`.
    fn apply_natively(self, arguments: &[&Value]) -> Option<Value> {
        use Value::{DateTime, Double, Int, Str};
        Some(match (self, arguments) {
            (Self::Str, [Str(text) | Value::Iri(text)]) => Str(text.clone()),
            (Self::Str, [value]) => value.text().map(|text| Value::string(&text)).into(),
            (Self::IsIri, [value]) => value.is_iri().into(),
            (Self::IsBlank, [value]) => value.is_blank().into(),
            (Self::IsLiteral, [value]) => value.is_literal().into(),
            (Self::IsNumeric, [value]) => value.is_numeric().into(),
            (Self::Datatype, [value]) => value.datatype().map(Value::iri).into(),
            (Self::StrDt, [Str(text), Value::Iri(datatype)])
                if **datatype != *rdf::LANG_STRING.as_str() =>
            {
                Value::typed(text, datatype)
            }
            (Self::Abs, [Int(int)]) => int.checked_abs().map(Int).into(),
            (Self::Abs, [Double(double)]) => Double(double.abs()),
            (Self::Ceil | Self::Floor | Self::Round, [Int(int)]) => Int(*int),
            (Self::Round, [Double(double)]) => Double(round(*double)),
            (Self::Round, [Value::Float(float)]) => Value::Float(round((*float).into()) as f32),
            (Self::Ceil, [Double(double)]) => Double(double.ceil()),
            (Self::Floor, [Double(double)]) => Double(double.floor()),
            (Self::StrLen, [Str(text)]) => Int(text.chars().count() as i64),
            (Self::Contains, [Str(text), Str(part)]) => text.contains(&**part).into(),
            (Self::StrStarts, [Str(text), Str(part)]) => text.starts_with(&**part).into(),
            (Self::StrEnds, [Str(text), Str(part)]) => text.ends_with(&**part).into(),
            (Self::StrBefore, [Str(text), Str(part)]) => {
                Value::string(text.split_once(&**part).unwrap_or_default().0)
            }
            (Self::StrAfter, [Str(text), Str(part)]) => {
                Value::string(text.split_once(&**part).unwrap_or_default().1)
            }
            (Self::Concat, _) => {
                let texts = arguments.iter().map(|argument| match argument {
                    Str(text) => Some(&**text),
                    _ => None,
                });
                Value::string(&texts.collect::<Option<String>>()?)
            }
            (Self::Year, [DateTime(time)]) => Int(time.civil()?.year().into()),
            (Self::Month, [DateTime(time)]) => Int(time.civil()?.month().into()),
            (Self::Day, [DateTime(time)]) => Int(time.civil()?.day().into()),
            (Self::Hours, [DateTime(time)]) => Int(time.civil()?.hour().into()),
            (Self::Minutes, [DateTime(time)]) => Int(time.civil()?.minute().into()),
            (Self::Regex, [text, pattern, flags @ ..]) => {
                let pattern = super::Pattern::of_values(pattern, flags.first().copied());
                pattern.and_then(|pattern| pattern.matches(text)).into()
            }
            (Self::Replace, [text, pattern, replacement, flags @ ..]) => {
                let pattern = super::Pattern::of_values(pattern, flags.first().copied());
                pattern.and_then(|pattern| pattern.replace(text, replacement)).into()
            }
            _ => return None,
        })
    }
}

/// A half goes up, also below zero.
fn round(number: f64) -> f64 {
    if number - number.floor() == 0.5 { number.ceil() } else { number.round() }
}

/// Has `spareval` evaluate the expression that `build` makes of one variable for each argument.
pub(super) fn evaluate_slowly(
    arguments: &[&Value],
    build: impl FnOnce(Vec<Expression>) -> Expression,
) -> Value {
    let Some(terms) = arguments.iter().map(|value| value.to_operand()).collect::<Option<Vec<_>>>()
    else {
        return Value::Null;
    };
    let variables: Vec<_> =
        (0..terms.len()).map(|index| Variable::new_unchecked(format!("a{index}"))).collect();
    let expression = build(variables.iter().cloned().map(Expression::Variable).collect());
    let result =
        QueryEvaluator::new().evaluate_expression(&expression, variables.iter().zip(terms));
    result.map(|term| Value::from_term(term.as_ref())).into()
}

#[cfg(test)]
mod tests {
    use crate::{Builtin, Comparison, Value};

    #[test]
    fn a_half_rounds_up() {
        for (number, rounded) in [(-2.5, -2.0), (2.5, 3.0), (-2.6, -3.0), (-0.5, -0.0)] {
            assert_eq!(Builtin::Round.apply(&[&Value::Double(number)]), Value::Double(rounded));
        }
    }

    #[test]
    fn an_iri_has_no_order_even_with_itself() {
        assert_eq!(Comparison::LessOrEqual.apply(&Value::iri("urn:a"), &Value::iri("urn:a")), None);
    }
}
