//! Tells when the rows that were kept for an input during a break have all been read.

use eywa_model::{Duration, Time};

/// A backlog is over once no row of it has come for this long.
pub(super) const QUIET: Duration = Duration::from_secs(2);
/// This is enough after a row that is newer than the reconnection. That row alone is not, since a
/// device whose clock is ahead puts such rows in the middle of a backlog.
const QUIET_AFTER_NEW_ROW: Duration = Duration::from_millis(500);
/// How often a backlog has to show that it is catching up.
const REVIEW: Duration = Duration::from_secs(10);
/// Clients keep a backlog's rows until progress moves, so beyond this many the rows move it.
const LONG_BACKLOG: u64 = 100_000;

pub(super) struct Backlog {
    /// How far the stream's rows were behind the clock before the break.
    pub lag: Duration,
    began: Time,
    last_arrival: Time,
    /// It is over once no row of it has come for this long.
    quiet: Duration,
    rows: u64,
    /// The clock and the newest row's time at the last review.
    reviewed: (Time, Time),
}

/// What a row means for a backlog.
pub(super) enum BacklogVerdict {
    Belongs,
    /// It is newer than the reconnection, but more of the backlog may follow.
    IsNew,
    EndsIt,
}

impl Backlog {
    /// `newest` is the time of the last row before the break, and `arrived` the clock when that came.
    pub fn new(clock: Time, newest: Time, arrived: Time) -> Self {
        let (lag, reviewed) = (arrived - newest, (clock, newest));
        Self { lag, began: clock, last_arrival: clock, quiet: QUIET, rows: 0, reviewed }
    }

    /// When it is over, unless more of its rows come.
    pub fn end(&self) -> Time {
        self.last_arrival + self.quiet
    }

    pub fn is_long(&self) -> bool {
        self.rows > LONG_BACKLOG
    }

    /// Takes a row of this `time`. With it, the stream's rows have come as far as `newest`.
    pub fn judge(&mut self, time: Time, newest: Time, clock: Time) -> BacklogVerdict {
        if time > self.began {
            if time <= clock {
                self.quiet = QUIET_AFTER_NEW_ROW;
            }
            return if clock >= self.end() {
                BacklogVerdict::EndsIt
            } else {
                BacklogVerdict::IsNew
            };
        }
        let (elapsed, gained) = (clock - self.reviewed.0, newest - self.reviewed.1);
        // Rows that come hardly faster than they were measured are no backlog, but a stream that lags.
        let half_as_fast_again = Duration(elapsed.0 / 2 * 3);
        if elapsed >= REVIEW && gained < half_as_fast_again {
            return BacklogVerdict::EndsIt;
        }
        if elapsed >= REVIEW || self.rows == 0 {
            self.reviewed = (clock, newest);
        }
        (self.last_arrival, self.quiet, self.rows) = (clock, QUIET, self.rows + 1);
        BacklogVerdict::Belongs
    }
}
