//! The rules of time on a live stream: when a row counts, and how far progress has come.
//!
//! Progress is a function of the logged rows and of a clock that never goes back. So it is enough
//! to log how far that clock may have come, and no crash can take back what a client was told.

use eywa_model::{Duration, Pace, Time};
use serde::{Deserialize, Serialize};

/// How far the clock may run before that is logged again.
pub(super) const LEASE: Duration = Duration::from_secs(2);
const SHORTEST_LEASE: Duration = Duration::from_millis(100);

/// How long an input has, after a restart, to bring the rows that it was given in the meantime.
const CATCH_UP: Duration = Duration::from_secs(2);

/// A row that is further ahead of the clock has a wrong time, or is in another time zone.
pub(super) const FAR_AHEAD: Duration = Duration::from_secs(60);

/// What moves a live stream's progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// Rows are stamped on arrival, and progress is the clock.
    Arrival,
    /// The newest row's time, moved on by the clock since it arrived, less `lateness`.
    Clocked { lateness: Duration },
    /// The newest row's time, less `lateness`.
    Data { lateness: Duration },
    /// Only [`Publisher::progress`](crate::Publisher::progress).
    Told,
    /// As `Told`, but close behind the clock. Rows may be fetched long after their time, so a query
    /// sees those whose time is after its registration. They come in order, and so do their losses.
    Confirmed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Timeline {
    pub(super) progress: Time,
    pub(super) clock: Time,
    /// No progress has been told from a later clock than this.
    pub(super) leased: Time,
    /// The newest row's time, and the clock when it arrived.
    newest: Option<(Time, Time)>,
    #[serde(skip)]
    pause: Pause,
}

/// After a restart the clock moves progress no further at first, or all that backlog would be late.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Pause {
    #[default]
    None,
    /// It begins with the next look at the clock.
    Due,
    Until(Time),
}

impl Timing {
    pub(super) fn pace(self) -> Pace {
        match self {
            Self::Arrival | Self::Clocked { .. } | Self::Confirmed => Pace::Clocked,
            Self::Data { .. } | Self::Told => Pace::Data,
        }
    }
}

impl Timeline {
    pub fn new() -> Self {
        Self {
            progress: Time::START,
            clock: Time::START,
            leased: Time::START,
            newest: None,
            pause: Pause::None,
        }
    }

    /// How far progress trails the clock, if it follows it.
    fn trail(&self, timing: Timing) -> Option<Duration> {
        match timing {
            Timing::Arrival => Some(Duration::ZERO),
            Timing::Clocked { lateness } => {
                Some(self.newest.map_or(lateness, |(time, arrived)| arrived - (time - lateness)))
            }
            Timing::Data { .. } | Timing::Told | Timing::Confirmed => None,
        }
    }

    /// Moves on to `now`. A clock that has been set back stands still until it has caught up.
    pub(super) fn tick(&mut self, timing: Timing, now: Time) {
        self.clock = self.clock.max(now);
        self.pause = match self.pause {
            Pause::Due => Pause::Until(self.clock + CATCH_UP),
            Pause::Until(end) if end <= self.clock => Pause::None,
            pause => pause,
        };
        if let (Some(trail), Pause::None) = (self.trail(timing), self.pause) {
            self.progress = self.progress.max(self.clock - trail);
        }
    }

    /// Goes on after a restart, from the last clock that a client may know of.
    pub(super) fn resume(&mut self, timing: Timing) {
        self.tick(timing, self.leased);
        if matches!(timing, Timing::Clocked { .. }) {
            self.pause = Pause::Due;
        }
    }

    /// What the clock must show for progress to pass `time` with no further row.
    pub(super) fn passes_at(&self, timing: Timing, time: Time) -> Option<Time> {
        let earliest = if let Pause::Until(end) = self.pause { end } else { Time::START };
        self.trail(timing).map(|trail| earliest.max(time.next() + trail))
    }

    /// Takes a row that came at `arrived`, and gives its time and its due time.
    pub(super) fn admit(
        &mut self,
        timing: Timing,
        time: Option<Time>,
        arrived: Time,
    ) -> (Time, Time) {
        self.clock = self.clock.max(arrived);
        // Until someone waits for progress, nothing says that a first row is late.
        if self.newest.is_some() {
            self.tick(timing, arrived);
        }
        let time = time.filter(|_| timing != Timing::Arrival);
        let time = time.unwrap_or(self.clock.max(self.progress));
        let due = time.max(self.progress);
        // Such a row says nothing about how far the stream has come.
        if timing != Timing::Arrival && time - self.clock > FAR_AHEAD {
            return (time, due);
        }
        // A row that is a little ahead counts as one of now, so that it makes no other late.
        let counted = time.min(self.clock);
        if self.newest.is_none_or(|(newest, _)| counted > newest) {
            self.newest = Some((counted, self.clock));
        }
        let reached = match timing {
            // Passing the stamp lets its instant be evaluated at once.
            Timing::Arrival => time.next(),
            Timing::Clocked { lateness } | Timing::Data { lateness } => counted - lateness,
            Timing::Told | Timing::Confirmed => Time::START,
        };
        self.progress = self.progress.max(reached);
        (time, due)
    }

    /// Renews the lease, for a commit that is about to be logged.
    pub(super) fn lease(&mut self, timing: Timing) {
        let lease = match timing {
            Timing::Arrival => LEASE,
            // After a restart progress is that of the lease's end, which must make no row late.
            Timing::Clocked { lateness } => lateness.clamp(SHORTEST_LEASE, LEASE),
            Timing::Data { .. } | Timing::Told | Timing::Confirmed => Duration::ZERO,
        };
        self.leased = self.clock + lease;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLOCKED: Timing = Timing::Clocked { lateness: Duration::from_secs(2) };

    fn at(seconds: i64) -> Time {
        Time(seconds * 1_000_000)
    }

    #[test]
    fn progress_is_the_newest_row_moved_on_by_the_clock_less_lateness() {
        let mut timeline = Timeline::new();
        assert_eq!(timeline.admit(CLOCKED, Some(at(100)), at(110)), (at(100), at(100)));
        timeline.tick(CLOCKED, at(115));
        assert_eq!(timeline.progress, at(103));
        assert_eq!(timeline.passes_at(CLOCKED, at(110)), Some(at(122).next()));
        assert_eq!(timeline.admit(CLOCKED, Some(at(99)), at(116)), (at(99), at(104)));
    }

    #[test]
    fn rows_from_the_time_of_an_outage_are_not_late_and_a_silent_stream_still_moves_on() {
        let mut timeline = Timeline::new();
        timeline.admit(CLOCKED, Some(at(100)), at(100));
        timeline.lease(CLOCKED);
        timeline.resume(CLOCKED);
        timeline.tick(CLOCKED, at(500));
        assert_eq!(
            (timeline.progress, timeline.passes_at(CLOCKED, at(200))),
            (at(100), Some(at(502)))
        );
        let mut silent = timeline;
        silent.tick(CLOCKED, at(502));
        assert_eq!(silent.progress, at(500));
        for time in [101, 300, 499].map(at) {
            assert_eq!(timeline.admit(CLOCKED, Some(time), at(501)), (time, time));
        }
    }

    #[test]
    fn a_short_lateness_makes_no_row_late_that_follows_a_crash() {
        let (timing, mut timeline) =
            (Timing::Clocked { lateness: Duration::from_millis(500) }, Timeline::new());
        timeline.admit(timing, Some(at(100)), at(100));
        timeline.lease(timing);
        timeline.resume(timing);
        assert_eq!(timeline.admit(timing, Some(at(100)), at(500)), (at(100), at(100)));
    }

    #[test]
    fn a_device_that_runs_fast_makes_no_other_late() {
        let mut timeline = Timeline::new();
        assert_eq!(timeline.admit(CLOCKED, Some(at(3700)), at(100)), (at(3700), at(3700)));
        assert_eq!(timeline.admit(CLOCKED, Some(at(100)), at(101)), (at(100), at(100)));
        assert_eq!(timeline.progress, at(98));
    }

    #[test]
    fn a_row_far_ahead_leaves_the_rest_of_a_history_on_time() {
        for timing in [CLOCKED, Timing::Data { lateness: Duration::from_secs(2) }] {
            let mut timeline = Timeline::new();
            for time in [50, 99_000, 51, 53].map(at) {
                assert_eq!(timeline.admit(timing, Some(time), at(1000)), (time, time));
            }
            assert_eq!(timeline.progress, at(51));
        }
    }

    #[test]
    fn only_rows_move_the_progress_of_history() {
        let data = Timing::Data { lateness: Duration::from_secs(2) };
        let mut timeline = Timeline::new();
        timeline.admit(data, Some(at(50)), at(1000));
        timeline.tick(data, at(2000));
        assert_eq!((timeline.progress, timeline.passes_at(data, at(60))), (at(48), None));
    }

    #[test]
    fn stamps_keep_rising_when_the_clock_is_set_back() {
        let mut timeline = Timeline::new();
        assert_eq!(timeline.admit(Timing::Arrival, None, at(100)), (at(100), at(100)));
        let next = at(100).next();
        assert_eq!(timeline.admit(Timing::Arrival, None, at(5)), (next, next));
        assert_eq!(timeline.admit(Timing::Arrival, None, at(900)), (at(900), at(900)));
    }
}
