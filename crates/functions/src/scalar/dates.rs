//! The parts of dates and times, and their zones.

use super::{Definition, zones};
use crate::operators::Temporal;
use eywa_data::{Cells, Time, Value, Vector, decimal};
use oxsdatatypes::{DayTimeDuration, TimezoneOffset};

const SECOND: i64 = 1_000_000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
/// The units of a decimal number of seconds that make a microsecond.
const UNITS: i128 = decimal::ONE / SECOND as i128;

/// A function of a row's time and its position, whose values are ordered as the rows are.
pub const ROW_ORDER: &str = "urn:eywa:rowOrder";

pub(super) fn functions() -> Vec<Definition> {
    vec![
        Definition::quick("YEAR", |value| part_of_date(value, |[year, _, _]| year)),
        Definition::quick("MONTH", |value| part_of_date(value, |[_, month, _]| month)),
        Definition::quick("DAY", |value| part_of_date(value, |[_, _, day]| day)),
        Definition::quick("HOURS", |value| Some(Value::Int(time_of_day(value)? / HOUR))),
        Definition::quick("MINUTES", |value| Some(Value::Int(time_of_day(value)? / MINUTE % 60))),
        Definition::quick("SECONDS", seconds),
        Definition::quick("WEEKDAY", weekday),
        Definition::quick("TOTAL_SECONDS", |value| value.as_seconds().map(Value::decimal)),
        Definition::binary(ROW_ORDER, |time, position| match position {
            Value::Int(position) => Some(Value::decimal(row_order(time.as_time()?, *position))),
            _ => None,
        }),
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
    match value {
        Value::DateTime(time) => {
            Some(Value::decimal(i128::from(time.0.rem_euclid(MINUTE)) * UNITS))
        }
        _ => Some(clock(value)?.second().into()),
    }
}

/// 1 for Monday to 7, in the value's own zone.
#[inline(always)]
fn weekday(value: &Value) -> Option<Value> {
    if let Value::DateTime(time) = value {
        // The epoch was a Thursday.
        return Some(Value::Int((time.0.div_euclid(24 * HOUR) + 3).rem_euclid(7) + 1));
    }
    let [year, month, day] = parts_of_date(value)?;
    // The calendar repeats after 400 years.
    let date = jiff::civil::Date::new(year?.rem_euclid(400) as i16, month? as i8, day? as i8);
    Some(Value::Int(date.ok()?.weekday().to_monday_one_offset().into()))
}

#[inline]
fn row_order(time: Time, position: i64) -> i128 {
    i128::from(time.0) << 64 | i128::from(position.cast_unsigned())
}

/// The loop of the function with this name over two columns, if it has one for them.
pub(crate) fn on_pair_of_columns(name: &str, a: &Vector, b: &Vector) -> Option<Vector> {
    let (Cells::DateTime(times), Cells::Int(positions)) = (a.cells(), b.cells()) else {
        return None;
    };
    let orders = times.iter().zip(positions).map(|(time, position)| row_order(*time, *position));
    (name == ROW_ORDER && a.len() == b.len() && !a.has_nulls() && !b.has_nulls())
        .then(|| Cells::Decimal(orders.collect()).into())
}

/// `TOTAL_SECONDS(later - earlier)`, in the units of a decimal.
#[inline]
pub(crate) fn seconds_between(later: Time, earlier: Time) -> i128 {
    (i128::from(later.0) - i128::from(earlier.0)) * UNITS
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
    if let Some(zone) = zones::named(zone) {
        return zones::adjust(value, &zone);
    }
    let zone = match Temporal::of(zone)? {
        Temporal::DayTime(length) => TimezoneOffset::try_from(length).ok()?,
        Temporal::Duration(length) => TimezoneOffset::try_from(length).ok()?,
        _ => return None,
    };
    on_calendar!(value, own => Temporal::from(own.adjust(Some(zone))?)).into_value()
}
