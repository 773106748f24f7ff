//! Times in named zones, such as `Europe/Berlin`.

use super::Definition;
use crate::operators::Temporal;
use crate::{Expr, Function, NamedFunction};
use eywa_data::{Duration, Time, Value};
use jiff::tz::TimeZone;
use oxsdatatypes::TimezoneOffset;

/// The reading of a zone's clocks at a time, as if it were in UTC. Only the planner calls it.
const WALL_CLOCK: &str = "urn:eywa:wallClock";
/// The functions that read a time at its own offset, and do not show that offset.
const PARTS: [&str; 7] = ["YEAR", "MONTH", "DAY", "HOURS", "MINUTES", "SECONDS", "WEEKDAY"];

pub(super) fn functions() -> Vec<Definition> {
    vec![Definition::with_setting(WALL_CLOCK, |zone| {
        let zone = named(zone)?;
        Some(move |value: &Value| match value {
            Value::DateTime(time) => {
                let offset = Duration::from_secs(i64::from(minutes_ahead(&zone, *time)?) * 60);
                Some(Value::DateTime(*time + offset))
            }
            _ => adjust(value, &zone),
        })
    })]
}

/// The zone with this name in the IANA database.
pub fn time_zone(name: &str) -> Option<TimeZone> {
    TimeZone::get(name).ok().filter(|zone| !zone.is_unknown())
}

pub(super) fn named(name: &Value) -> Option<TimeZone> {
    if let Value::Str(name) = name { time_zone(name) } else { None }
}

/// XSD's offsets are whole minutes.
#[inline]
fn minutes_ahead(zone: &TimeZone, time: Time) -> Option<i16> {
    let second = jiff::Timestamp::from_second(time.0.div_euclid(1_000_000)).ok()?;
    (zone.to_offset(second).seconds() / 60).try_into().ok()
}

/// The same moment with the offset that the zone has then. A time with no zone is in UTC.
pub(super) fn adjust(value: &Value, zone: &TimeZone) -> Option<Value> {
    let offset = TimezoneOffset::new(minutes_ahead(zone, value.as_time()?)?).ok()?;
    let Temporal::DateTime(time) = Temporal::of(value)? else { return None };
    Some(time.adjust(Some(TimezoneOffset::UTC))?.adjust(Some(offset))?.into())
}

/// In a call such as `HOURS(ADJUST(?t, "Europe/Berlin"))`, spares each row the text of its time.
pub(crate) fn read_wall_clock(function: &NamedFunction, arguments: &mut [Expr]) {
    if let [Expr::Call(Function::Named(inner), operands)] = arguments
        && inner.name() == "ADJUST"
        && matches!(**operands, [_, Expr::Const(Value::Str(_))])
        && PARTS.contains(&function.name())
        && let Some(wall_clock) = NamedFunction::find(WALL_CLOCK)
    {
        *inner = wall_clock;
    }
}
