//! Term order: a total order that agrees with SPARQL's wherever that is defined.
//!
//! ORDER BY, MIN, MAX, SAMPLE, GROUP_CONCAT and LIMIT all break ties by it, so no answer depends on
//! the order in which rows were merged.

use super::{Value, decimal};
use std::cmp::Ordering;

impl Value {
    /// One term for all that ORDER BY takes as equal, such as `1` and `1.0`, so that the next sort
    /// key decides between them.
    #[must_use]
    pub fn sort_key(self) -> Self {
        if let Self::Int(_) = self {
            return self;
        }
        let Some(double) = self.as_double() else {
            return self.as_time().map_or(self, Self::DateTime);
        };
        let whole = match self.as_units().map(decimal::split) {
            Some((whole, 0)) => whole.try_into().ok(),
            Some(_) if self.text() != Self::Double(double).text() => return self,
            _ => (double.fract() == 0.0 && double.abs() < 9e18).then_some(double as i64),
        };
        whole.map_or(Self::Double(double), Self::Int)
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Null => 0,
            Self::Blank(_) => 1,
            Self::Node { .. } => 2,
            Self::Iri(_) => 3,
            Self::Bool(_) => 4,
            Self::Int(_) | Self::Decimal(_) | Self::Float(_) | Self::Double(_) => 5,
            _ if self.as_time().is_some() => 6,
            Self::Str(_) => 7,
            Self::DateTime(_) | Self::Literal(_) => 8,
            Self::Sum(_) => 9,
        }
    }

    /// The nearest double, then what tells apart the numbers that share it. Comparing pairs after
    /// SPARQL's promotion would not be transitive.
    fn number_key(&self) -> (f64, u8, i128, bool) {
        let Some(exact) = self.as_units() else {
            let double = self.as_double().filter(|double| !double.is_nan()).unwrap_or(f64::NAN);
            return (double, 1 + u8::from(matches!(self, Self::Double(_))), 0, false);
        };
        let (whole, fraction) = decimal::split(exact);
        (whole as f64 + fraction as f64 / 1e18, 0, exact, matches!(self, Self::Decimal(_)))
    }

    fn cmp_slowly(&self, other: &Self) -> Ordering {
        use Value::*;
        self.rank().cmp(&other.rank()).then_with(|| match (self, other) {
            (Bool(a), Bool(b)) => a.cmp(b),
            (Blank(a), Blank(b)) => a.cmp(b),
            (Node { origin: a, position: p }, Node { origin: b, position: q }) => {
                (a, p).cmp(&(b, q))
            }
            (Literal(a), Literal(b)) => a.cmp(b),
            (DateTime(a), Literal(_)) => Some(*a).cmp(&other.as_time()).then(Ordering::Less),
            (Literal(_), DateTime(b)) => self.as_time().cmp(&Some(*b)).then(Ordering::Greater),
            (Sum(a), Sum(b)) => a.cmp(b),
            (Null, Null) => Ordering::Equal,
            _ => {
                let (a, b) = (self.number_key(), other.number_key());
                a.0.total_cmp(&b.0).then((a.1, a.2, a.3).cmp(&(b.1, b.2, b.3)))
            }
        })
    }
}

impl Ord for Value {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        use Value::*;
        match (self, other) {
            (Int(a), Int(b)) => a.cmp(b),
            (Double(a), Double(b)) if !a.is_nan() && !b.is_nan() => a.total_cmp(b),
            (Decimal(a), Decimal(b)) => i128::from_be_bytes(*a).cmp(&i128::from_be_bytes(*b)),
            (DateTime(a), DateTime(b)) => a.cmp(b),
            (Str(a), Str(b)) | (Iri(a), Iri(b)) => a.cmp(b),
            _ => self.cmp_slowly(other),
        }
    }
}

impl PartialOrd for Value {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
