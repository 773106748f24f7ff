//! The kinds of window, and what can be said of each without its rows.

use crate::{Cadence, CalendarStep, Period, Step};
use eywa_data::{Duration, Time};
use serde::{Deserialize, Serialize};
use std::fmt;

/// What a window holds at the time t. A `per` names columns of the stream.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Window {
    /// `[RANGE r]`: the rows in (t − r, t], evaluated whenever one comes or goes.
    Sliding { range: Duration },
    /// `[RANGE r STEP s OFFSET d]`: the rows in [t − r, t), evaluated at each step.
    Stepped { range: Duration, step: Step },
    /// `[ROWS n STEP m]`, or with `per` the last n rows for each value of those columns.
    /// `step` is `None` where the query has no STEP, and then counts as 1.
    Count { rows: u64, step: Option<u64>, per: Vec<String> },
    /// `[FROM NOW-a TO NOW-b]`: as a window with the range a, less the rows of the last b.
    Past { from: Duration, to: Duration, step: Option<Step> },
    /// `[RANGE r STEP s ZONE z]`: the rows in [t − r, t) by the calendar, at local midnights.
    Calendar { range: Period, step: CalendarStep },
    /// `[ALL]`: every row up to t, or with a step before t.
    All { step: Option<Step> },
    /// `[LATEST PER column]`: a row for each key, with each cell from the newest row that has it.
    Latest { per: Vec<String>, range: Option<Duration>, step: Option<Step> },
    /// `[ROWS n PER column STEP s]`: the last n rows before t for each key.
    LastRows { rows: u64, per: Vec<String>, step: Step },
    /// `[SESSION g PER column]`: the runs of rows, less than g apart, whose last was at t − g.
    Session { gap: Duration, per: Vec<String> },
}

impl Window {
    /// The shortest window. It passes each row on as an event, and holds it no longer.
    pub const MOMENT: Self = Self::Sliding { range: Duration(1) };

    /// How old a row can be when the window closes on it. `None` if there is no such bound.
    pub fn range(&self) -> Option<Duration> {
        match self {
            Self::Sliding { range } | Self::Stepped { range, .. } => Some(*range),
            Self::Past { from, .. } => Some(*from),
            Self::Calendar { range, .. } => Some(range.longest()),
            Self::Latest { range, .. } => *range,
            Self::Count { .. }
            | Self::All { .. }
            | Self::LastRows { .. }
            | Self::Session { .. } => None,
        }
    }

    /// How much older than any instant a row that it holds then can be. `None` is any age.
    pub fn reach(&self) -> Option<Duration> {
        let step = self.cadence().map_or(Duration::ZERO, Cadence::longest);
        Some(Duration(self.range()?.0.saturating_add(step.0)))
    }

    /// Whether it starts from the rows that a live stream had before the query, as far as its
    /// [`reach`](Self::reach) goes.
    pub fn wants_history(&self) -> bool {
        matches!(self, Self::Latest { .. })
    }

    /// The times at which it closes, if it has a step in time.
    pub fn cadence(&self) -> Option<Cadence> {
        match self {
            Self::Stepped { step, .. } | Self::LastRows { step, .. } => Some((*step).into()),
            Self::Past { step, .. } | Self::All { step } | Self::Latest { step, .. } => {
                step.map(Cadence::from)
            }
            Self::Calendar { step, .. } => Some(Cadence::Calendar(*step)),
            Self::Sliding { .. } | Self::Count { .. } | Self::Session { .. } => None,
        }
    }

    /// Whether the query wrote a STEP.
    pub fn has_step(&self) -> bool {
        self.cadence().is_some() || matches!(self, Self::Count { step: Some(_), .. })
    }

    /// Whether a row's own time says when it comes and goes, whatever other rows there are. A
    /// source may then filter the rows, and sum them up in panes.
    pub fn is_by_time(&self) -> bool {
        use Window::{All, Calendar, Past, Sliding, Stepped};
        matches!(self, Sliding { .. } | Stepped { .. } | Past { .. } | Calendar { .. } | All { .. })
    }

    /// Whether a row can count in it at any age, so that a replay of the last rows does not fill it.
    pub fn remembers(&self) -> bool {
        !self.is_by_time() || self.range().is_none()
    }

    /// Whether rows enter one by one, so that those of one time can make an instant each.
    pub fn counts_rows(&self) -> bool {
        matches!(self, Self::Count { .. } | Self::Latest { range: None, step: None, .. })
    }

    /// The columns that part its rows.
    pub fn per(&self) -> &[String] {
        match self {
            Self::Count { per, .. }
            | Self::Latest { per, .. }
            | Self::LastRows { per, .. }
            | Self::Session { per, .. } => per,
            _ => &[],
        }
    }

    pub fn per_mut(&mut self) -> &mut [String] {
        match self {
            Self::Count { per, .. }
            | Self::Latest { per, .. }
            | Self::LastRows { per, .. }
            | Self::Session { per, .. } => per,
            _ => &mut [],
        }
    }

    /// For a window [by time](Self::is_by_time): the instant at which a row of this time comes,
    /// and the one at which it goes, or `Time::END`. It is never there unless the first is earlier.
    #[inline]
    pub fn stay(&self, time: Time) -> (Time, Time) {
        let after = |step: Option<Step>, time| step.map_or(time, |step| step.after(time));
        match *self {
            Self::Sliding { range } => (time, time + range),
            Self::Stepped { range, step } => (step.after(time), step.after(time + range)),
            Self::Past { from, to, step } => (after(step, time + to), after(step, time + from)),
            Self::Calendar { range, step } => (step.after(time), step.first_without(time, range)),
            Self::All { step } => (after(step, time), Time::END),
            _ => (time, Time::END),
        }
    }

    /// The longest panes in which all rows come and go together, if it has any.
    pub fn panes(&self) -> Option<Step> {
        match *self {
            Self::Stepped { range, step } => Some(step.dividing(range)),
            Self::Past { from, to, step } => Some(step?.dividing(from).dividing(to)),
            Self::Calendar { step, .. } => Some(step.zone.grain()),
            Self::All { step } => step,
            _ => None,
        }
    }

    /// Whether it has steps, and no row at two of them.
    pub fn tumbles(&self) -> bool {
        match *self {
            Self::Stepped { range, step } => range <= step.size,
            Self::Past { from, to, step: Some(step) } => from.0 - to.0 <= step.size.0,
            Self::Calendar { range, step } => range.fits_in(step.period),
            _ => false,
        }
    }

    /// When it has been open for its whole range, if it was opened at `since` and has to fill.
    pub fn full_at(&self, since: Time) -> Option<Time> {
        match self {
            Self::Calendar { range, step } => Some(step.first_without(since - Duration(1), *range)),
            _ if !self.is_by_time() => None,
            _ => {
                let full = since + self.range()?;
                Some(self.cadence().map_or(full, |steps| steps.ceil(full)))
            }
        }
    }

    /// Up to when it is evaluated, if its stream ends with a row at `last`. A session window goes
    /// on until its last session ends, which only its rows can tell.
    pub fn end_after(&self, last: Time) -> Time {
        match (self, self.range(), self.cadence()) {
            (Self::Calendar { range, step }, ..) => step.zone.later(last, *range),
            (_, Some(range), _) => last + range,
            (_, None, Some(steps)) => steps.after(last),
            (_, None, None) => last,
        }
    }

    /// Bounds on the times of the rows that it holds at `now`, where it has a range.
    pub fn covers(&self, now: Time) -> Option<(Time, Time)> {
        let closed = self.cadence().map(|steps| steps.floor(now));
        let oldest = match self {
            Self::Calendar { range, step } => step.zone.earlier(closed?, *range),
            _ => closed.unwrap_or(now) - self.range()?,
        };
        let lag = if let Self::Past { to, .. } = self { *to } else { Duration::ZERO };
        Some((oldest, closed.map_or(now, |closed| closed - Duration(1)) - lag))
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sliding { range } | Self::Stepped { range, .. } => write!(f, "[RANGE {range}"),
            Self::Count { rows, step: Some(step), .. } => write!(f, "[ROWS {rows} STEP {step}"),
            Self::Count { rows, .. } | Self::LastRows { rows, .. } => write!(f, "[ROWS {rows}"),
            Self::Past { from, to, .. } => write!(f, "[FROM NOW-{from} TO NOW-{to}"),
            Self::Calendar { range, .. } => write!(f, "[RANGE {range}"),
            Self::All { .. } => f.write_str("[ALL"),
            Self::Latest { .. } => f.write_str("[LATEST"),
            Self::Session { gap, .. } => write!(f, "[SESSION {gap}"),
        }?;
        if !self.per().is_empty() {
            write!(f, " PER {}", self.per().join(", "))?;
        }
        if let Self::Latest { range: Some(range), .. } = self {
            write!(f, " RANGE {range}")?;
        }
        self.cadence().iter().try_for_each(|steps| write!(f, " STEP {steps}"))?;
        f.write_str("]")
    }
}
