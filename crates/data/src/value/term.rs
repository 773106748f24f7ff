//! Between values and RDF terms. Literals of the XSD value types are made canonical on the way in.

use super::{Value, number, text};
use crate::{Time, Type};
use oxrdf::vocab::{rdf, xsd};
use oxrdf::{BlankNode, LiteralRef, NamedNode, NamedNodeRef, Term, TermRef};
use oxsdatatypes::{
    Boolean, Date, DateTime, DayTimeDuration, Decimal, Duration, GDay, GMonth, GMonthDay, GYear,
    GYearMonth, TimezoneOffset, YearMonthDuration,
};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::str::FromStr;
use std::sync::{Arc, LazyLock};

pub const XSD: &str = "http://www.w3.org/2001/XMLSchema#";
/// Stands before a datatype that `spareval` is not to know. No IRI has a space.
const DISGUISE: &str = "ill-typed ";
/// The units of a decimal number of seconds that make a microsecond.
const UNITS_IN_MICRO: i128 = 1_000_000_000_000;

/// A literal that has no native form. Its fields are in the order in which they sort.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Literal {
    pub(super) datatype: Cow<'static, str>,
    /// Where a date, a time or a duration lies on its axis.
    pub(super) moment: Option<i64>,
    pub(super) lexical: Box<str>,
    pub(super) language: Option<Box<str>>,
}

impl Literal {
    /// Whether it claims to be a number or a boolean, and is none.
    pub(super) fn is_ill_typed(&self) -> bool {
        self.datatype
            .strip_prefix(XSD)
            .is_some_and(|name| number::is_ill_typed(&self.lexical, name))
    }
}

impl Value {
    pub fn from_term(term: TermRef<'_>) -> Self {
        match term {
            TermRef::NamedNode(iri) => Self::iri(iri.as_str()),
            TermRef::BlankNode(blank) => Self::Blank(blank.as_str().into()),
            TermRef::Literal(literal) => Self::from_literal(literal),
        }
    }

    pub fn from_literal(literal: LiteralRef<'_>) -> Self {
        match literal.language() {
            Some(language) => Self::tagged(literal.value(), language),
            None => {
                let datatype = literal.datatype().as_str();
                Self::typed(literal.value(), datatype.strip_prefix(DISGUISE).unwrap_or(datatype))
            }
        }
    }

    /// A string with a language tag.
    pub fn tagged(text: &str, language: &str) -> Self {
        Self::Literal(Arc::new(Literal {
            datatype: rdf::LANG_STRING.as_str().into(),
            moment: None,
            lexical: text.into(),
            language: Some(language.into()),
        }))
    }

    /// The literal `"lexical"^^<datatype>`. One that is not valid for its type stays as it is.
    pub fn typed(lexical: &str, datatype: &str) -> Self {
        let canonical = datatype.strip_prefix(XSD).and_then(|name| match name {
            "decimal" if let Some(double) = number::unfit_decimal(lexical) => {
                Some(Self::Double(double))
            }
            _ => Self::parse_xsd(lexical, name),
        });
        canonical.unwrap_or_else(|| other(lexical, datatype.to_owned(), None))
    }

    /// The value of a type that `lexical` spells by XSD's rules, if it does.
    pub fn parse(lexical: &str, kind: Type) -> Option<Self> {
        Self::parse_xsd(lexical, kind.name())
    }

    /// The same for the XSD type with this local name.
    pub fn parse_xsd(lexical: &str, name: &str) -> Option<Self> {
        fn canonical<T: FromStr + ToString>(
            lexical: &str,
            name: &str,
            moment: impl FnOnce(T) -> Option<i64>,
        ) -> Option<Value> {
            let value = lexical.parse::<T>().ok()?;
            Some(other(&value.to_string(), format!("{XSD}{name}"), moment(value)))
        }
        let midnight = |date: Date| micros_since_epoch(date.try_into().ok()?);
        let of_day = |time: oxsdatatypes::Time| {
            micros(time.checked_sub("00:00:00Z".parse::<oxsdatatypes::Time>().ok()?)?)
        };
        match name {
            "string" => Some(Self::string(lexical)),
            "boolean" => Some(Self::Bool(lexical.parse::<Boolean>().ok()?.into())),
            "decimal" => number::decimal(lexical).map(Self::decimal),
            "float" => Some(Self::Float(number::floating(lexical)?)),
            "double" => Some(Self::Double(number::floating(lexical)?)),
            "dateTime" | "dateTimeStamp" => lexical.parse::<DateTime>().ok().map(Self::from),
            "date" => canonical(lexical, name, midnight),
            "time" => canonical(lexical, name, of_day),
            "dayTimeDuration" => canonical(lexical, name, micros),
            "yearMonthDuration" => canonical(lexical, name, |length: YearMonthDuration| {
                length.years().checked_mul(12)?.checked_add(length.months())
            }),
            "duration" => canonical::<Duration>(lexical, name, |_| None),
            "gYear" => canonical(lexical, name, |year: GYear| Some(year.year())),
            "gYearMonth" => canonical::<GYearMonth>(lexical, name, |_| None),
            "gMonth" => canonical::<GMonth>(lexical, name, |_| None),
            "gMonthDay" => canonical::<GMonthDay>(lexical, name, |_| None),
            "gDay" => canonical::<GDay>(lexical, name, |_| None),
            _ => number::integer(lexical, name).map(Self::Int),
        }
    }

    /// The datatype of a literal.
    pub fn datatype(&self) -> Option<&str> {
        let known: NamedNodeRef<'static> = match self {
            Self::Bool(_) => xsd::BOOLEAN,
            Self::Int(_) => xsd::INTEGER,
            Self::Decimal(_) => xsd::DECIMAL,
            Self::Float(_) => xsd::FLOAT,
            Self::Double(_) => xsd::DOUBLE,
            Self::DateTime(_) => xsd::DATE_TIME,
            Self::Str(_) => xsd::STRING,
            Self::Literal(literal) => return Some(&literal.datatype),
            _ => return None,
        };
        Some(known.as_str())
    }

    pub fn language(&self) -> Option<&str> {
        match self {
            Self::Literal(literal) => literal.language.as_deref(),
            _ => None,
        }
    }

    /// The label of a blank node, without `_:`.
    pub fn blank_label(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Blank(label) => Some(Cow::Borrowed(label)),
            Self::Node { origin, position } => Some(format!("r{origin:016x}n{position}").into()),
            _ => None,
        }
    }

    pub fn to_term(&self) -> Option<Term> {
        if let Some(label) = self.blank_label() {
            return Some(BlankNode::new_unchecked(label).into());
        }
        let text = self.text()?.into_owned();
        Some(match (self.datatype(), self.language()) {
            (None, _) => NamedNode::new_unchecked(text).into(),
            (_, Some(tag)) => {
                oxrdf::Literal::new_language_tagged_literal_unchecked(text, tag).into()
            }
            (Some(datatype), None) => {
                oxrdf::Literal::new_typed_literal(text, NamedNode::new_unchecked(datatype)).into()
            }
        })
    }

    /// The term to hand to `spareval`, which would take `"300"^^xsd:byte` for a number.
    /// [`from_term`](Self::from_term) gives the value back.
    pub fn to_operand(&self) -> Option<Term> {
        match self {
            Self::Literal(literal) if literal.is_ill_typed() => {
                let datatype = NamedNode::new_unchecked(format!("{DISGUISE}{}", literal.datatype));
                Some(oxrdf::Literal::new_typed_literal(&*literal.lexical, datatype).into())
            }
            _ => self.to_term(),
        }
    }

    /// Whether its type is that of a date, a time or a part of a date: one that may have a zone.
    pub fn is_on_calendar(&self) -> bool {
        const TYPES: [&str; 8] =
            ["dateTime", "date", "time", "gYear", "gYearMonth", "gMonth", "gMonthDay", "gDay"];
        let name = self.datatype().and_then(|datatype| datatype.strip_prefix(XSD));
        name.is_some_and(|name| TYPES.contains(&name))
    }

    /// The `xsd:date` in UTC of a time within the years 0 to 9999.
    pub fn date_of(time: Time) -> Option<Self> {
        let mut lexical = Vec::with_capacity(16);
        text::write_day(time, &mut lexical)?;
        lexical.push(b'Z');
        let midnight = time.0 - time.0.rem_euclid(text::DAY);
        Some(other(str::from_utf8(&lexical).ok()?, xsd::DATE.as_str(), Some(midnight)))
    }

    /// The length of a duration that is a whole number of microseconds, and has no months.
    pub fn as_duration(&self) -> Option<crate::Duration> {
        let Self::Literal(literal) = self else { return None };
        let moment = match literal.datatype.strip_prefix(XSD)? {
            "dayTimeDuration" => literal.moment?,
            "duration" => micros(literal.lexical.parse::<Duration>().ok()?.try_into().ok()?)?,
            _ => return None,
        };
        let fraction = literal.lexical.bytes().skip_while(|byte| *byte != b'.');
        (fraction.count() <= ".000001S".len()).then_some(crate::Duration(moment))
    }

    /// The seconds of a duration that has no months, in the units of a decimal.
    pub fn as_seconds(&self) -> Option<i128> {
        if let Some(length) = self.as_duration() {
            return Some(i128::from(length.0) * UNITS_IN_MICRO);
        }
        let Self::Literal(literal) = self else { return None };
        let length: DayTimeDuration = match literal.datatype.strip_prefix(XSD)? {
            "dayTimeDuration" | "duration" => literal.lexical.parse().ok()?,
            _ => return None,
        };
        Some(i128::from_be_bytes(length.as_seconds().to_be_bytes()))
    }

    /// The `xsd:dayTimeDuration` of so many seconds, in the units of a decimal.
    pub fn of_seconds(units: i128) -> Option<Self> {
        match i64::try_from(units / UNITS_IN_MICRO) {
            Ok(micros) if units % UNITS_IN_MICRO == 0 => Some(crate::Duration(micros).into()),
            Ok(_) => {
                let length = DayTimeDuration::new(Decimal::from_be_bytes(units.to_be_bytes()));
                Self::parse_xsd(&length.to_string(), "dayTimeDuration")
            }
            Err(_) => None,
        }
    }

    /// The time of an `xsd:dateTime`, to the microsecond. Without a zone it is UTC.
    pub fn as_time(&self) -> Option<Time> {
        match self {
            Self::DateTime(time) => Some(*time),
            Self::Literal(literal) if *literal.datatype == *xsd::DATE_TIME.as_str() => {
                literal.moment.map(Time)
            }
            _ => None,
        }
    }
}

fn other(lexical: &str, datatype: impl Into<Cow<'static, str>>, moment: Option<i64>) -> Value {
    let (datatype, lexical) = (datatype.into(), lexical.into());
    Value::Literal(Arc::new(Literal { datatype, moment, lexical, language: None }))
}

/// The value is native only where that loses neither a zone nor a digit.
impl From<DateTime> for Value {
    fn from(value: DateTime) -> Self {
        let moment = value.adjust(Some(TimezoneOffset::UTC)).and_then(micros_since_epoch);
        let is_exact = i128::from_be_bytes(value.second().to_be_bytes()) % UNITS_IN_MICRO == 0;
        match moment {
            Some(moment) if is_exact && value.timezone_offset() == Some(TimezoneOffset::UTC) => {
                Self::DateTime(Time(moment))
            }
            _ => other(&value.to_string(), xsd::DATE_TIME.as_str(), moment),
        }
    }
}

/// An `xsd:dayTimeDuration`.
impl From<crate::Duration> for Value {
    fn from(length: crate::Duration) -> Self {
        let lexical = text::written(|out| text::write_duration(length, out));
        other(&lexical, xsd::DAY_TIME_DURATION.as_str(), Some(length.0))
    }
}

fn micros_since_epoch(value: DateTime) -> Option<i64> {
    static EPOCH: LazyLock<Option<DateTime>> =
        LazyLock::new(|| "1970-01-01T00:00:00Z".parse().ok());
    micros(value.checked_sub((*EPOCH)?)?)
}

fn micros(length: DayTimeDuration) -> Option<i64> {
    let attoseconds = i128::from_be_bytes(length.as_seconds().to_be_bytes());
    attoseconds.div_euclid(UNITS_IN_MICRO).try_into().ok()
}
