//! What keeps a live stream's answers from being right, though its input is connected.

use super::clock::{ClockReading, TOLERANCE};
use super::watermark::{AdmittedRow, Rules, Timing};
use crate::figures::Counters;
use eywa_link::Throttle;
use eywa_model::{Diagnostic, Duration, Iri, Time};
use std::sync::Arc;

/// A device's wrong clock is shown until other rows have come for this long without one of its.
const REMEMBERED: Duration = Duration::from_secs(60);

pub(super) struct StreamHealth {
    iri: Iri,
    rules: Rules,
    counters: Arc<Counters>,
    /// Why the last messages were all rejected.
    pub rejection: Option<Diagnostic>,
    /// How far the last row with a wrong time was ahead of the clock, and when it came.
    skew: Option<(Duration, Time)>,
    late_warnings: Throttle,
    skew_warnings: Throttle,
}

impl StreamHealth {
    pub fn new(iri: Iri, rules: Rules, counters: Arc<Counters>) -> Self {
        let (late_warnings, skew_warnings) = Default::default();
        Self { iri, rules, counters, rejection: None, skew: None, late_warnings, skew_warnings }
    }

    /// Counts a row that has entered the log.
    pub fn count(&mut self, AdmittedRow { time, due, is_far_behind }: AdmittedRow, now: Time) {
        self.counters.rows.add(1);
        self.counters.lag.set((now - time).0.max(0).cast_unsigned());
        let late = (due > time).then(|| self.counters.late.add(1));
        if is_far_behind || (time - now > TOLERANCE && self.rules.timing != Timing::Told) {
            return self.count_wrong_time(time, now);
        }
        self.skew.take_if(|(_, seen)| now - *seen > REMEMBERED);
        if let Some(count) = late {
            let hint = match self.rules.timing {
                Timing::Clocked { .. } => ", or set clock = \"data\" to feed in history",
                _ => "",
            };
            self.late_warnings.warn(format_args!(
                "a row of <{}> for {time} is late: progress was at {due} ({count} so far). \
                 Raise `lateness`{hint}",
                self.iri
            ));
        }
    }

    /// Counts a row whose time is far from the clock.
    pub fn count_wrong_time(&mut self, time: Time, now: Time) {
        if time > now {
            self.counters.ahead.add(1);
        }
        self.skew = Some((time - now, now));
        let (iri, skew) = (&self.iri, Skew(time - now));
        self.skew_warnings.warn(format_args!("<{iri}> has a row for {time}: {skew}"));
    }

    pub fn problem(&self, clock: ClockReading) -> Option<Diagnostic> {
        let skew = || Some(Diagnostic::new(Skew(self.skew?.0).to_string()));
        let step = || {
            let (size, way) =
                (roughly(clock.step?), if clock.step?.0 > 0 { "forward" } else { "back" });
            let message = format!("the system's clock has stepped {way} by {size}");
            Some(
                Diagnostic::new(message)
                    .help("a step is followed after a minute, unless rows keep to the old time"),
            )
        };
        self.rejection.clone().or_else(step).or_else(skew)
    }
}

/// Says how far rows are ahead of the clock, and what to do about it.
struct Skew(Duration);

impl std::fmt::Display for Skew {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let size = roughly(self.0);
        if self.0 > Duration::ZERO {
            write!(f, "rows are {size} ahead of the clock, and wait. ")?;
            write!(f, "Set the device's clock, or `timezone` if their times are local")
        } else {
            write!(f, "rows are {size} behind the clock, and count as late. Set the device's ")?;
            write!(
                f,
                "clock, or `timezone` if their times are local, or raise `max_lag` if they "
            )?;
            write!(f, "really take that long")
        }
    }
}

/// The size of a difference in whole minutes, hours or days, so that its text seldom changes.
fn roughly(difference: Duration) -> Duration {
    let seconds = (difference.0 / 1_000_000).abs();
    let unit = [86_400, 3600].into_iter().find(|unit| seconds >= 2 * unit).unwrap_or(60);
    Duration::from_secs((seconds + unit / 2) / unit * unit)
}
