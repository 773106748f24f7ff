//! Steps by the calendar, found by going from day to day.

use eywa_model::{CalendarStep, Period, Time, Zone, time_zone};
use jiff::civil::{Date, Weekday};
use jiff::{Span, Timestamp, Zoned};

fn local(time: Time, zone: Zone) -> Option<Zoned> {
    Some(Timestamp::from_microsecond(time.0).ok()?.to_zoned(time_zone(zone.name())?))
}

fn span(period: Period) -> Option<Span> {
    match period {
        Period::Days(days) => Span::new().try_days(days).ok(),
        Period::Weeks(weeks) => Span::new().try_weeks(weeks).ok(),
        Period::Months(months) => Span::new().try_months(months).ok(),
    }
}

fn midnight(date: Date, zone: Zone) -> Option<Time> {
    Some(Time(date.to_zoned(time_zone(zone.name())?).ok()?.timestamp().as_microsecond()))
}

fn begins_period(date: Date, period: Period) -> bool {
    let days = date.since(Date::constant(1970, 1, 1)).map_or(0, |span| i64::from(span.get_days()));
    let months = (i64::from(date.year()) - 1970) * 12 + i64::from(date.month()) - 1;
    match period {
        Period::Days(count) => days % i64::from(count) == 0,
        Period::Weeks(count) => {
            date.weekday() == Weekday::Monday && days.div_euclid(7) % i64::from(count) == 0
        }
        Period::Months(count) => date.day() == 1 && months % i64::from(count) == 0,
    }
}

/// The first step after `time`.
pub fn step_after(step: CalendarStep, time: Time) -> Option<Time> {
    let days = std::iter::successors(local(time, step.zone)?.date().tomorrow().ok(), |day| {
        day.tomorrow().ok()
    });
    midnight(days.into_iter().find(|day| begins_period(*day, step.period))?, step.zone)
}

/// Where the window begins that closes at `step`.
pub fn start_of(step: Time, range: Period, zone: Zone) -> Option<Time> {
    midnight(local(step, zone)?.date().checked_sub(span(range)?).ok()?, zone)
}

pub fn later(time: Time, range: Period, zone: Zone) -> Option<Time> {
    Some(Time(local(time, zone)?.checked_add(span(range)?).ok()?.timestamp().as_microsecond()))
}
