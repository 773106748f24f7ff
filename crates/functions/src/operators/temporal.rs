//! Dates, times and durations in the forms of `oxsdatatypes`, which knows the calendar. Times in UTC
//! and plain lengths of time have quicker ways, which their callers try first.

use super::Arithmetic;
use eywa_data::{Value, XSD};
use oxsdatatypes::{
    Date, DateTime, DayTimeDuration, Decimal, Duration, GDay, GMonth, GMonthDay, GYear, GYearMonth,
    Time, TimezoneOffset, YearMonthDuration,
};
use std::cmp::Ordering;
use std::fmt::Write;
use std::sync::LazyLock;

macro_rules! temporal {
    ($($kind:ident($form:ty) = $name:literal,)+) => {
        #[derive(Clone, Copy)]
        pub(crate) enum Temporal { $($kind($form),)+ }

        $(impl From<$form> for Temporal {
            fn from(value: $form) -> Self {
                Self::$kind(value)
            }
        })+

        impl Temporal {
            fn parse(lexical: &str, name: &str) -> Option<Self> {
                match name { $($name => lexical.parse().ok().map(Self::$kind),)+ _ => None }
            }

            /// The lexical form, and the type's local name. A duration of mixed signs has no form.
            fn spell(self) -> Option<(String, &'static str)> {
                let mut lexical = String::new();
                let name = match self { $(Self::$kind(own) => write!(lexical, "{own}").map(|()| $name),)+ };
                Some((lexical, name.ok()?))
            }
        }
    };
}

temporal! {
    DateTime(DateTime) = "dateTime",
    Date(Date) = "date",
    Time(Time) = "time",
    GYear(GYear) = "gYear",
    GYearMonth(GYearMonth) = "gYearMonth",
    GMonth(GMonth) = "gMonth",
    GMonthDay(GMonthDay) = "gMonthDay",
    GDay(GDay) = "gDay",
    Duration(Duration) = "duration",
    YearMonth(YearMonthDuration) = "yearMonthDuration",
    DayTime(DayTimeDuration) = "dayTimeDuration",
}

impl Temporal {
    /// `None` for a value of another type, and for a literal that is not valid for its type.
    pub fn of(value: &Value) -> Option<Self> {
        static EPOCH: LazyLock<Option<DateTime>> =
            LazyLock::new(|| "1970-01-01T00:00:00Z".parse().ok());
        match value {
            Value::DateTime(time) => {
                let since = DayTimeDuration::new(Decimal::new(time.0.into(), 6).ok()?);
                (*EPOCH)?.checked_add_day_time_duration(since).map(Self::DateTime)
            }
            Value::Literal(_) => Self::parse(&value.text()?, value.datatype()?.strip_prefix(XSD)?),
            _ => None,
        }
    }

    pub fn into_value(self) -> Option<Value> {
        if let Self::DateTime(own) = self {
            return Some(own.into());
        }
        let (lexical, name) = self.spell()?;
        Value::parse_xsd(&lexical, name)
    }

    pub(super) fn duration(self) -> Option<Duration> {
        match self {
            Self::Duration(own) => Some(own),
            Self::YearMonth(own) => Some(own.into()),
            Self::DayTime(own) => Some(own.into()),
            _ => None,
        }
    }

    /// A `dateTime` with no zone is in UTC. Any other value with no zone may be in any zone, so XSD
    /// gives it no order against a zoned one that is within 14 hours.
    pub(super) fn order(self, other: Self) -> Option<Ordering> {
        let zoned = |own: DateTime| match own.timezone_offset() {
            Some(_) => Some(own),
            None => own.adjust(Some(TimezoneOffset::UTC)),
        };
        match (self, other) {
            (Self::DateTime(a), Self::DateTime(b)) => zoned(a)?.partial_cmp(&zoned(b)?),
            (Self::Date(a), Self::Date(b)) => a.partial_cmp(&b),
            (Self::Time(a), Self::Time(b)) => a.partial_cmp(&b),
            (Self::GYear(a), Self::GYear(b)) => a.partial_cmp(&b),
            (Self::GYearMonth(a), Self::GYearMonth(b)) => a.partial_cmp(&b),
            (Self::GMonth(a), Self::GMonth(b)) => a.partial_cmp(&b),
            (Self::GMonthDay(a), Self::GMonthDay(b)) => a.partial_cmp(&b),
            (Self::GDay(a), Self::GDay(b)) => a.partial_cmp(&b),
            (Self::YearMonth(a), Self::YearMonth(b)) => a.partial_cmp(&b),
            (Self::DayTime(a), Self::DayTime(b)) => a.partial_cmp(&b),
            _ => self.duration()?.partial_cmp(&other.duration()?),
        }
    }

    pub(super) fn negated(self) -> Option<Self> {
        match self {
            Self::Duration(own) => own.checked_neg().map(Self::from),
            Self::YearMonth(own) => own.checked_neg().map(Self::from),
            Self::DayTime(own) => own.checked_neg().map(Self::from),
            _ => None,
        }
    }

    pub(super) fn apply(self, how: Arithmetic, other: Self) -> Option<Self> {
        match (how, self, other) {
            (Arithmetic::Add, ..) => self.plus(other),
            (Arithmetic::Subtract, Self::DateTime(a), Self::DateTime(b)) => {
                a.checked_sub(b).map(Self::from)
            }
            (Arithmetic::Subtract, Self::Date(a), Self::Date(b)) => {
                a.checked_sub(b).map(Self::from)
            }
            (Arithmetic::Subtract, Self::Time(a), Self::Time(b)) => {
                a.checked_sub(b).map(Self::from)
            }
            (Arithmetic::Subtract, ..) => self.plus(other.negated()?),
            (Arithmetic::Multiply | Arithmetic::Divide, ..) => None,
        }
    }

    fn plus(self, other: Self) -> Option<Self> {
        let length = other.duration()?;
        match (self, other) {
            (Self::DateTime(own), _) => own.checked_add_duration(length).map(Self::from),
            (Self::Date(own), _) => own.checked_add_duration(length).map(Self::from),
            (Self::Time(_), Self::YearMonth(_)) => None,
            (Self::Time(own), _) => own.checked_add_duration(length).map(Self::from),
            (Self::YearMonth(a), Self::YearMonth(b)) => a.checked_add(b).map(Self::from),
            (Self::DayTime(a), Self::DayTime(b)) => a.checked_add(b).map(Self::from),
            _ => self.duration()?.checked_add(length).map(Self::from),
        }
    }
}
