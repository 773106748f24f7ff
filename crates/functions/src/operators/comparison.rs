//! SPARQL's `=`, `<` and their kin. `None` is an error.

use super::{Numbers, Temporal, promote};
use eywa_data::Value;
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Comparison {
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    #[inline]
    pub fn apply(self, a: &Value, b: &Value) -> Option<bool> {
        match promote(a, b) {
            Some(Numbers::Integers(a, b)) => Some(self.holds(a, b)),
            Some(Numbers::Decimals(a, b)) => Some(self.holds(a, b)),
            Some(Numbers::Floats(a, b)) => self.on_doubles(a.into(), b.into()),
            // A NaN is ordered only against the very same term.
            Some(Numbers::Doubles(x, y)) if x.is_nan() && y.is_nan() && a != b => {
                self.on_doubles(x, 0.0)
            }
            Some(Numbers::Doubles(a, b)) => self.on_doubles(a, b),
            None => self.on_others(a, b),
        }
    }

    #[inline(always)]
    pub(crate) fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        match self {
            Self::Equal => a == b,
            Self::Less => a < b,
            Self::LessOrEqual => a <= b,
            Self::Greater => a > b,
            Self::GreaterOrEqual => a >= b,
        }
    }

    #[inline(always)]
    pub(crate) fn on_doubles(self, a: f64, b: f64) -> Option<bool> {
        if self == Self::Equal || !(a.is_nan() || b.is_nan()) {
            return Some(self.holds(a, b));
        }
        (a.is_nan() && b.is_nan()).then(|| self.admits(Ordering::Equal))
    }

    fn on_others(self, a: &Value, b: &Value) -> Option<bool> {
        match (a, b) {
            (Value::Null, _) | (_, Value::Null) => None,
            (Value::Str(a), Value::Str(b)) => Some(self.holds(a, b)),
            (Value::DateTime(a), Value::DateTime(b)) => Some(self.holds(a, b)),
            (Value::Bool(a), Value::Bool(b)) => Some(self.holds(a, b)),
            _ if !a.is_literal() || !b.is_literal() => (self == Self::Equal).then(|| a == b),
            _ if a == b => Some(self.admits(Ordering::Equal)),
            _ if a.language().is_some() || b.language().is_some() => match self {
                Self::Equal => Some(false),
                _ => (a.language() == b.language()).then(|| self.holds(a.text(), b.text())),
            },
            _ => match (a.as_time(), b.as_time()) {
                (Some(a), Some(b)) if a != b => Some(self.holds(a, b)),
                _ => self.on_typed_literals(a, b),
            },
        }
    }

    /// For two different literals with no language, that are not both numbers.
    fn on_typed_literals(self, a: &Value, b: &Value) -> Option<bool> {
        let (x, y) = match (Temporal::of(a), Temporal::of(b)) {
            (Some(x), Some(y)) => (x, y),
            // Nothing can be said of a literal whose value is not known.
            (None, _) if matches!(a, Value::Literal(_)) => return None,
            (_, None) if matches!(b, Value::Literal(_)) => return None,
            _ => return (self == Self::Equal).then_some(false),
        };
        match (self, x.duration(), y.duration()) {
            (Self::Equal, Some(x), Some(y)) => Some(x == y),
            (Self::Equal, ..) if a.datatype() != b.datatype() => Some(false),
            // Where two times have no order, it is also unknown whether they are equal.
            _ => x.order(y).map(|ordering| self.admits(ordering)),
        }
    }

    fn admits(self, ordering: Ordering) -> bool {
        self.holds(ordering, Ordering::Equal)
    }

    /// The comparison that gives the same answer with its arguments swapped.
    #[must_use]
    pub fn mirrored(self) -> Self {
        match self {
            Self::Equal => Self::Equal,
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
        }
    }

    pub fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
        }
    }
}

/// See [`Function::EqualityKey`](crate::Function::EqualityKey).
#[inline]
pub(crate) fn equality_key(value: &Value) -> Value {
    if let Some(number) = value.as_double() {
        // An integer can equal a float that it rounds to, and the two zeros are equal.
        return Value::Double((number as f32 + 0.0).into());
    }
    if let Some(time) = value.as_time() {
        return Value::DateTime(time);
    }
    match value {
        // Dates and durations have many spellings.
        Value::Literal(_) if value.language().is_none() => Value::Bool(true),
        _ => value.clone(),
    }
}
