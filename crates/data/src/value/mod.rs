//! A cell: an RDF term in native form. Each term has one form, so equal values are the same term.

pub mod decimal;
mod kind;
mod number;
mod order;
mod sum;
mod term;
mod text;

pub use kind::Type;
pub use sum::ExactSum;
pub use term::{Literal, XSD};

use crate::Time;
use oxsdatatypes::Decimal;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

pub type Iri = Arc<str>;

/// `==` is SPARQL's `sameTerm`, and `<` is a total order that agrees with its ORDER BY.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Value {
    /// An empty cell, an unbound variable, or an error in an expression.
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    /// The bytes of an [`oxsdatatypes::Decimal`], whose alignment would make every value larger.
    Decimal([u8; 16]),
    Float(f32),
    Double(f64),
    /// An `xsd:dateTime` in UTC.
    DateTime(Time),
    Str(Arc<str>),
    Iri(Iri),
    Blank(Arc<str>),
    /// The blank node that a mapping makes for a row. Its origin tells the mapping's nodes apart.
    Node {
        origin: u64,
        position: i64,
    },
    /// Any literal that has no form above.
    Literal(Arc<Literal>),
    /// Not a term: a partial SUM or AVG on its way from a source to the client.
    Sum(Arc<ExactSum>),
}

impl Value {
    /// The longest text that an expression or GROUP_CONCAT works on, in bytes. Beyond it the result
    /// is an error. Nested calls could otherwise double a string at each level.
    pub const MAX_TEXT: usize = 1 << 24;

    pub fn string(text: &str) -> Self {
        Self::Str(text.into())
    }

    pub fn iri(iri: &str) -> Self {
        Self::Iri(iri.into())
    }

    #[inline]
    pub fn is_bound(&self) -> bool {
        !matches!(self, Self::Null)
    }

    pub fn is_iri(&self) -> bool {
        matches!(self, Self::Iri(_))
    }

    pub fn is_blank(&self) -> bool {
        matches!(self, Self::Blank(_) | Self::Node { .. })
    }

    pub fn is_literal(&self) -> bool {
        self.is_bound() && !self.is_iri() && !self.is_blank() && !matches!(self, Self::Sum(_))
    }

    #[inline]
    pub fn is_numeric(&self) -> bool {
        matches!(self, Self::Int(_) | Self::Decimal(_) | Self::Float(_) | Self::Double(_))
    }

    /// The decimal of so many units of 10⁻¹⁸.
    #[inline]
    pub fn decimal(units: i128) -> Self {
        Self::Decimal(units.to_be_bytes())
    }

    /// An integer or a decimal, in units of 10⁻¹⁸.
    #[inline]
    pub fn as_units(&self) -> Option<i128> {
        match self {
            Self::Int(int) => Some(decimal::of_integer(*int)),
            Self::Decimal(bytes) => Some(i128::from_be_bytes(*bytes)),
            _ => None,
        }
    }

    /// The value of an integer or a decimal.
    pub fn as_decimal(&self) -> Option<Decimal> {
        self.as_units().map(|units| Decimal::from_be_bytes(units.to_be_bytes()))
    }

    /// The value of any number, promoted as SPARQL does.
    #[inline]
    pub fn as_double(&self) -> Option<f64> {
        match self {
            Self::Int(int) => Some(*int as f64),
            Self::Float(float) => Some((*float).into()),
            Self::Double(double) => Some(*double),
            Self::Decimal(bytes) => Some(decimal::to_double(i128::from_be_bytes(*bytes))),
            _ => None,
        }
    }

    /// SPARQL's effective boolean value. `None` is an error.
    #[inline]
    pub fn truth(&self) -> Option<bool> {
        match self {
            Self::Bool(boolean) => Some(*boolean),
            Self::Str(text) => Some(!text.is_empty()),
            Self::Literal(literal) => literal.is_ill_typed().then_some(false),
            _ => self.as_double().map(|number| number != 0.0 && !number.is_nan()),
        }
    }

    /// The bytes that the value takes, as if it shared its text with no other.
    #[inline]
    pub fn memory(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Str(text) | Self::Iri(text) | Self::Blank(text) => text.len(),
                Self::Literal(literal) => size_of::<Literal>() + literal.lexical.len(),
                Self::Sum(_) => size_of::<ExactSum>(),
                _ => 0,
            }
    }
}

/// All NaNs are one term, and the two zeros are two.
#[inline]
pub(crate) fn double_bits(double: f64) -> u64 {
    if double.is_nan() { f64::NAN.to_bits() } else { double.to_bits() }
}

impl PartialEq for Value {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        use Value::*;
        match (self, other) {
            (Null, Null) => true,
            (Bool(a), Bool(b)) => a == b,
            (Int(a), Int(b)) => a == b,
            (Decimal(a), Decimal(b)) => a == b,
            (Float(a), Float(b)) => double_bits((*a).into()) == double_bits((*b).into()),
            (Double(a), Double(b)) => double_bits(*a) == double_bits(*b),
            (DateTime(a), DateTime(b)) => a == b,
            (Str(a), Str(b)) | (Iri(a), Iri(b)) | (Blank(a), Blank(b)) => {
                Arc::ptr_eq(a, b) || a == b
            }
            (Node { origin: a, position: p }, Node { origin: b, position: q }) => a == b && p == q,
            (Literal(a), Literal(b)) => a == b,
            (Sum(a), Sum(b)) => a == b,
            _ => false,
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Null => state.write_u8(2),
            Self::Bool(boolean) => boolean.hash(state),
            Self::Int(int) | Self::DateTime(Time(int)) => int.hash(state),
            Self::Decimal(bytes) => state.write(bytes),
            Self::Float(float) => double_bits((*float).into()).hash(state),
            Self::Double(double) => double_bits(*double).hash(state),
            Self::Str(text) | Self::Iri(text) | Self::Blank(text) => state.write(text.as_bytes()),
            Self::Node { origin, position } => (origin, position).hash(state),
            Self::Literal(literal) => literal.hash(state),
            Self::Sum(sum) => sum.hash(state),
        }
    }
}

impl From<Decimal> for Value {
    fn from(decimal: Decimal) -> Self {
        Self::Decimal(decimal.to_be_bytes())
    }
}

impl From<bool> for Value {
    #[inline]
    fn from(boolean: bool) -> Self {
        Self::Bool(boolean)
    }
}

/// `None` is no value.
impl<T: Into<Value>> From<Option<T>> for Value {
    #[inline]
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// As Turtle writes it, with full IRIs.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(boolean) => boolean.fmt(f),
            Self::Int(int) => int.fmt(f),
            Self::Decimal(_) => {
                let text = self.text().unwrap_or_default();
                write!(f, "{text}{}", if text.contains('.') { "" } else { ".0" })
            }
            Self::Double(double) if double.is_finite() => write!(f, "{double:e}"),
            _ => match self.to_term() {
                Some(term) => term.fmt(f),
                None => f.write_str("UNDEF"),
            },
        }
    }
}
