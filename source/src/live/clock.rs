//! A live stream's clock. It follows the system's, but does not believe a step at once.
//!
//! The system's clock can be stale after a boot, or be set wrong and put right again. So a step
//! counts only once it has lasted, and until then this clock runs on by the monotonic one.

use eywa_model::{Duration, Time};
use std::time::Instant;

/// Two clocks that differ by no more than this agree.
pub(crate) const TOLERANCE: Duration = Duration::from_secs(60);
/// How long a step must last before it is followed.
const SETTLING: Duration = Duration::from_secs(60);

pub(crate) struct StreamClock {
    reading: ClockReading,
    read_at: Instant,
    doubt: Option<DoubtedStep>,
    /// How far the last step that was followed went forward. A step back by as much undoes it.
    last_step: Duration,
    /// It has followed a step back, of which the stream has yet to take note.
    was_set_back: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ClockReading {
    /// The time of day, as far as it is believed.
    pub now: Time,
    /// What arrivals are stamped with. It never goes back: while it is ahead of `now`, it runs at
    /// half speed.
    pub stamp: Time,
    /// A row has agreed with `now`, and the system's clock has not stepped since.
    pub is_proven: bool,
    /// How far the system's clock is ahead of `now`, while a step has not been followed.
    pub step: Option<Duration>,
}

/// A step of the system's clock that has not been followed yet.
struct DoubtedStep {
    since: Instant,
    /// Whether rows agree with the new time. One that does outweighs all that keep to the old.
    rows_agree: Option<bool>,
}

fn is_small(difference: Duration) -> bool {
    difference.0.unsigned_abs() <= TOLERANCE.0.unsigned_abs()
}

impl StreamClock {
    /// Goes on from the `last` stamp in the spool. A system clock behind that has stepped back.
    pub fn new(last: Time, system: Time, at: Instant) -> Self {
        let now = if last - system > TOLERANCE { last } else { system };
        let reading = ClockReading { now, stamp: now.max(last), is_proven: false, step: None };
        Self { reading, read_at: at, doubt: None, last_step: Duration::ZERO, was_set_back: false }
    }

    pub fn read(&mut self, system: Time, at: Instant) -> ClockReading {
        let elapsed = Duration::from_std(at.saturating_duration_since(self.read_at));
        self.read_at = self.read_at.max(at);
        let expected = self.reading.now + elapsed;
        let step = system - expected;
        if is_small(step) {
            (self.reading.now, self.reading.step, self.doubt) = (system, None, None);
        } else if self.has_settled(step, at) {
            (self.reading.now, self.reading.step, self.doubt) = (system, None, None);
            (self.last_step, self.was_set_back) = (step, step < Duration::ZERO);
        } else {
            (self.reading.now, self.reading.step) = (expected, Some(step));
        }
        self.reading.stamp = self.reading.now.max(self.reading.stamp + Duration(elapsed.0 / 2));
        self.reading
    }

    fn has_settled(&mut self, step: Duration, at: Instant) -> bool {
        self.reading.is_proven = false;
        let is_same = |old: Duration| is_small(Duration(old.0.saturating_sub(step.0)));
        if !self.reading.step.is_some_and(is_same) {
            self.doubt = None;
        }
        let doubt = self.doubt.get_or_insert(DoubtedStep { since: at, rows_agree: None });
        let has_lasted = Duration::from_std(at.saturating_duration_since(doubt.since)) >= SETTLING;
        let comes_back = step < Duration::ZERO && is_same(Duration(-self.last_step.0));
        comes_back || (has_lasted && doubt.rows_agree != Some(false))
    }

    /// Takes a row that has just arrived as evidence of the time of day.
    pub fn witness(&mut self, time: Time) -> ClockReading {
        let ClockReading { now, step, .. } = self.reading;
        match self.doubt.as_mut().zip(step) {
            Some((doubt, step)) => {
                let distance = |clock: Time| (time - clock).0.unsigned_abs();
                let agrees = distance(now + step) < distance(now);
                doubt.rows_agree = doubt.rows_agree.max(Some(agrees));
            }
            None => self.reading.is_proven |= self.reading.agrees_with(time),
        }
        self.reading
    }

    /// Whether it has followed a step back since the last call.
    pub fn take_set_back(&mut self) -> bool {
        std::mem::take(&mut self.was_set_back)
    }

    /// Lets the stamps go back to `now`, for a stream whose time starts anew.
    pub fn rewind(&mut self, now: Time) -> ClockReading {
        (self.reading, self.doubt) =
            (ClockReading { now, stamp: now, is_proven: false, step: None }, None);
        self.reading
    }
}

impl ClockReading {
    fn agrees_with(&self, time: Time) -> bool {
        is_small(time - self.now)
    }

    /// Whether [`StreamClock::witness`] would learn anything from a row with this time.
    pub fn is_informed_by(&self, time: Time) -> bool {
        self.step.is_some() || (!self.is_proven && self.agrees_with(time))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const YEAR: i64 = 365 * 86_400;

    /// Reads a clock that began at 1000 s, so many seconds later, with the system's off by `off`.
    struct Bench(StreamClock, Instant);

    fn at(seconds: i64) -> Time {
        Time(seconds * 1_000_000)
    }

    impl Bench {
        fn new(last: Time) -> Self {
            let start = eywa_clock::instant();
            Self(StreamClock::new(last, at(1000), start), start)
        }

        fn read(&mut self, seconds: i64, off: i64) -> ClockReading {
            let instant = self.1 + Duration::from_secs(seconds).to_std();
            self.0.read(at(1000 + seconds + off), instant)
        }
    }

    #[test]
    fn a_step_that_comes_back_within_a_minute_is_never_seen() {
        for off in [YEAR, -YEAR, 120, -120] {
            let mut clock = Bench::new(Time::START);
            let stamps = [(1, off), (60, off), (62, 0)].map(|(at, off)| clock.read(at, off).stamp);
            assert_eq!(stamps, [1001, 1060, 1062].map(at));
            assert!(!clock.0.take_set_back());
        }
    }

    #[test]
    fn a_step_is_followed_after_a_minute_and_its_undoing_at_once() {
        let mut clock = Bench::new(Time::START);
        assert_eq!(clock.read(1, YEAR).step, Some(Duration::from_secs(YEAR)));
        assert_eq!(clock.read(61, YEAR).stamp, at(1061 + YEAR));
        assert_eq!(clock.read(70, 0).now, at(1070));
        assert!(clock.0.take_set_back());
    }

    #[test]
    fn a_step_is_not_followed_while_rows_keep_to_the_old_time() {
        let mut clock = Bench::new(Time::START);
        clock.read(1, YEAR);
        clock.0.witness(at(1001));
        assert_eq!(clock.read(500, YEAR).now, at(1500));
        clock.0.witness(at(1500 + YEAR));
        assert_eq!(clock.read(501, YEAR).now, at(1501 + YEAR));
    }

    #[test]
    fn stamps_run_at_half_speed_after_a_small_step_back() {
        let mut clock = Bench::new(Time::START);
        let stamps = [0, 10, 20, 30].map(|seconds| clock.read(seconds, -10).stamp);
        assert_eq!(stamps, [1000, 1005, 1010, 1020].map(at));
    }

    #[test]
    fn a_boot_with_a_stale_clock_goes_on_from_the_spool_for_a_minute() {
        let mut clock = Bench::new(at(YEAR));
        assert_eq!([0, 59].map(|seconds| clock.read(seconds, 0).now), [YEAR, YEAR + 59].map(at));
        assert_eq!(clock.read(60, 0).now, at(1060));
    }

    #[test]
    fn a_row_that_agrees_proves_the_clock_until_it_steps() {
        let mut clock = Bench::new(Time::START);
        assert!(!clock.0.witness(at(YEAR)).is_proven);
        assert!(clock.0.witness(at(990)).is_proven && clock.read(5, 0).is_proven);
        assert!(!clock.read(6, YEAR).is_proven);
    }
}
