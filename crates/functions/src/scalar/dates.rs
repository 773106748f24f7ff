//! The parts of dates and times, and their zones.

use super::Definition;
use crate::operators::Temporal;
use eywa_data::{Value, decimal};
use oxsdatatypes::{DayTimeDuration, TimezoneOffset};

const SECOND: i64 = 1_000_000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;

pub(super) fn functions() -> Vec<Definition> {
    vec![
        Definition::quick("YEAR", |value| part_of_date(value, |[year, _, _]| year)),
        Definition::quick("MONTH", |value| part_of_date(value, |[_, month, _]| month)),
        Definition::quick("DAY", |value| part_of_date(value, |[_, _, day]| day)),
        Definition::quick("HOURS", |value| Some(Value::Int(time_of_day(value)? / HOUR))),
        Definition::quick("MINUTES", |value| Some(Value::Int(time_of_day(value)? / MINUTE % 60))),
        Definition::quick("SECONDS", seconds),
        Definition::unary("TIMEZONE", zone_as_duration),
        Definition::unary("TZ", zone_as_string),
        Definition::binary("ADJUST", adjust),
    ]
}

#[inline(always)]
fn part_of_date(value: &Value, pick: impl Fn([Option<i64>; 3]) -> Option<i64>) -> Option<Value> {
    let parts = match value {
        Value::DateTime(time) if let Some(date) = time.civil() => {
            [date.year().into(), date.month().into(), date.day().into()].map(Some)
        }
        _ => parts_of_date(value)?,
    };
    pick(parts).map(Value::Int)
}

/// The year, the month and the day, as far as the value has them.
fn parts_of_date(value: &Value) -> Option<[Option<i64>; 3]> {
    let (year, month, day) = match Temporal::of(value)? {
        Temporal::DateTime(own) => (Some(own.year()), Some(own.month()), Some(own.day())),
        Temporal::Date(own) => (Some(own.year()), Some(own.month()), Some(own.day())),
        Temporal::GYearMonth(own) => (Some(own.year()), Some(own.month()), None),
        Temporal::GMonthDay(own) => (None, Some(own.month()), Some(own.day())),
        Temporal::GYear(own) => (Some(own.year()), None, None),
        Temporal::GMonth(own) => (None, Some(own.month()), None),
        Temporal::GDay(own) => (None, None, Some(own.day())),
        _ => return None,
    };
    Some([year, month.map(i64::from), day.map(i64::from)])
}

/// The microseconds since midnight in the value's own zone, at least to the minute.
#[inline(always)]
fn time_of_day(value: &Value) -> Option<i64> {
    match value {
        Value::DateTime(time) => Some(time.0.rem_euclid(24 * HOUR)),
        _ => {
            clock(value).map(|own| i64::from(own.hour()) * HOUR + i64::from(own.minute()) * MINUTE)
        }
    }
}

#[inline(always)]
fn seconds(value: &Value) -> Option<Value> {
    const UNITS: i128 = decimal::ONE / SECOND as i128;
    match value {
        Value::DateTime(time) => {
            Some(Value::decimal(i128::from(time.0.rem_euclid(MINUTE)) * UNITS))
        }
        _ => Some(clock(value)?.second().into()),
    }
}

fn clock(value: &Value) -> Option<oxsdatatypes::Time> {
    match Temporal::of(value)? {
        Temporal::DateTime(own) => Some(own.into()),
        Temporal::Time(own) => Some(own),
        _ => None,
    }
}

/// Works on a value of any type that may have a zone, and returns `None` for a duration.
macro_rules! on_calendar {
    ($value:expr, $own:ident => $work:expr) => {
        match Temporal::of($value)? {
            Temporal::DateTime($own) => $work,
            Temporal::Date($own) => $work,
            Temporal::Time($own) => $work,
            Temporal::GYear($own) => $work,
            Temporal::GYearMonth($own) => $work,
            Temporal::GMonth($own) => $work,
            Temporal::GMonthDay($own) => $work,
            Temporal::GDay($own) => $work,
            Temporal::Duration(_) | Temporal::YearMonth(_) | Temporal::DayTime(_) => return None,
        }
    };
}

fn zone_as_duration(value: &Value) -> Option<Value> {
    let zone = on_calendar!(value, own => own.timezone_offset())?;
    Temporal::from(DayTimeDuration::from(zone)).into_value()
}

fn zone_as_string(value: &Value) -> Option<Value> {
    let zone = on_calendar!(value, own => own.timezone_offset());
    Some(Value::string(&zone.map(|zone| zone.to_string()).unwrap_or_default()))
}

fn adjust(value: &Value, zone: &Value) -> Option<Value> {
    let zone = match Temporal::of(zone)? {
        Temporal::DayTime(length) => TimezoneOffset::try_from(length).ok()?,
        Temporal::Duration(length) => TimezoneOffset::try_from(length).ok()?,
        _ => return None,
    };
    on_calendar!(value, own => Temporal::from(own.adjust(Some(zone))?)).into_value()
}
