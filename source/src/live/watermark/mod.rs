//! The rules of time on a live stream: when a row counts, and how far progress has come.
//!
//! Progress is a function of the logged rows and of the stream's clock. After a crash it goes on
//! from the last commit, and a client's cursor says how much further that client had been told.
//!
//! The clock may move progress only while silence means that there are no rows. It does not while
//! the input is cut off, while it reads a backlog, or beyond the last packet on a link.

mod backlog;
mod rules;

pub(crate) use rules::Rules;
pub use rules::Timing;

use super::clock::{ClockReading, TOLERANCE};
use backlog::{Backlog, BacklogVerdict, QUIET};
use eywa_input::Supply;
use eywa_model::{Diagnostic, Duration, Gap, Time};
use serde::{Deserialize, Serialize};

/// A process that stands still for longer was paused, and a link that is silent for longer is down.
const PAUSE: Duration = Duration::from_secs(3);
/// A longer jump in the times of a stream that follows its data has to be confirmed. A longer step
/// back of the clock is not made up for by running slowly.
const JUMP: Duration = Duration::from_secs(3600);

/// The part of a watermark that every commit logs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Timeline {
    pub progress: Time,
    pub clock: Time,
    /// The time of the newest row that sets the pace, and the clock when it arrived.
    pub newest: Option<(Time, Time)>,
}

pub(super) struct Watermark {
    pub line: Timeline,
    /// The time of a row that jumped ahead, until a later one confirms or refutes it.
    pub jump: Option<Time>,
    /// Those that have yet to be logged.
    pub gaps: Vec<Gap>,
    rules: Rules,
    flow: Flow,
    /// The clock at the last packet on the input's link, or `Time::END` if it has no link.
    heard: Time,
    /// When a ping left that has not been answered.
    pinged: Option<Time>,
    /// The believed time of day.
    now: Time,
    /// Since when the input has not been read, if the stream has had an earlier run.
    stopped: Option<Time>,
    has_looked: bool,
}

enum Flow {
    Open,
    /// The input's link has not been made yet. It has been tried since this time.
    Connecting(Time),
    Cut(Diagnostic),
    /// A ping has not been answered. Any packet ends this.
    Silent,
    Backlog(Backlog),
}

/// How a row was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct AdmittedRow {
    pub time: Time,
    /// Later than `time` for a late row.
    pub due: Time,
    /// It is further behind the clock than `max_lag` allows.
    pub is_far_behind: bool,
}

/// What has to happen for progress to pass some time with no further row.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Wait {
    /// It has passed.
    Over,
    Clock(Duration),
    /// A ping has to be sent, and answered.
    Ping,
    /// Only news from the input can bring it about.
    Input,
}

impl Timeline {
    pub fn new() -> Self {
        Self { progress: Time::START, clock: Time::START, newest: None }
    }
}

impl Watermark {
    /// Goes on from the last commit.
    pub fn new(rules: Rules, line: Timeline, jump: Option<Time>) -> Self {
        Self {
            line,
            jump,
            gaps: Vec::new(),
            rules,
            flow: Flow::Open,
            heard: if rules.supply == Some(Supply::Linked) { Time::START } else { Time::END },
            pinged: None,
            now: line.clock,
            stopped: Some(line.clock).filter(|clock| *clock > Time::START),
            has_looked: false,
        }
    }

    /// Why the input is cut off.
    pub fn outage(&self) -> Option<Diagnostic> {
        let since = |then: Time| self.line.clock - then;
        match &self.flow {
            Flow::Cut(why) => Some(why.clone()),
            Flow::Silent => Some(Diagnostic::new("the MQTT broker does not answer")),
            Flow::Connecting(began) if since(*began) > PAUSE => {
                Some(Diagnostic::new("its input has not connected yet"))
            }
            _ => None,
        }
    }

    /// Takes a reading of the clock. For an input this is called twice a second or more, so a
    /// longer interval shows that the process was paused.
    pub fn look(&mut self, reading: ClockReading) {
        let before = std::mem::replace(&mut self.line.clock, reading.stamp);
        let (clock, supply) = (reading.stamp, self.rules.supply);
        self.now = reading.now;
        if !std::mem::replace(&mut self.has_looked, true) {
            match (supply, self.stopped) {
                (Some(Supply::Linked), _) => self.flow = Flow::Connecting(clock),
                (Some(Supply::Kept), Some(stopped)) if clock - stopped > PAUSE => {
                    self.resume(false)
                }
                (_, Some(_)) => self.begin_backlog(),
                (_, None) => {}
            }
        } else if self.is_connected() && supply.is_some() && clock - before > PAUSE {
            self.hold_at(before);
            self.resume(false);
        } else if self.is_connected() && self.pinged.is_some_and(|pinged| clock - pinged > PAUSE) {
            self.hold_at(clock);
            self.flow = Flow::Silent;
        }
    }

    fn is_connected(&self) -> bool {
        matches!(self.flow, Flow::Open | Flow::Backlog(_))
    }

    /// Brings progress to where a break began, at `clock` or at the last packet before that.
    fn hold_at(&mut self, clock: Time) {
        if matches!(self.flow, Flow::Open) {
            self.follow_clock_to(clock.min(self.heard));
        }
        self.pinged = None;
    }

    pub fn cut(&mut self, why: Diagnostic) {
        self.hold_at(self.line.clock);
        self.flow = Flow::Cut(why);
    }

    /// The link is up. `forgotten` says that the rows of the break are lost.
    pub fn connect(&mut self, forgotten: bool) {
        let is_first = self.stopped.is_none()
            && matches!(self.flow, Flow::Connecting(_))
            && self.outage().is_none();
        if forgotten || !(is_first || self.is_connected()) {
            self.hold_at(self.line.clock);
            self.resume(forgotten);
        } else if is_first {
            self.flow = Flow::Open;
        }
        self.heard = self.heard.max(self.line.clock);
    }

    /// A packet has come on the link. Returns whether somebody was waiting for one.
    pub fn hear(&mut self) -> bool {
        let was_silent = matches!(self.flow, Flow::Silent);
        if was_silent {
            self.connect(false);
        }
        if self.is_connected() {
            self.heard = self.heard.max(self.line.clock);
        }
        self.pinged.take().is_some() || was_silent
    }

    /// Ends a break, during which progress stood still.
    fn resume(&mut self, forgotten: bool) {
        let (from, clock) = (self.line.progress, self.line.clock);
        let is_stamped = self.rules.timing == Timing::Arrival;
        if is_stamped || forgotten {
            // The rows that were kept arrive in a rush, and swell the windows after the break.
            let rush = if is_stamped { QUIET.min(clock - from) } else { Duration::ZERO };
            self.gaps.push(Gap { from, to: clock + rush, is_stamped, is_lost: forgotten });
        }
        self.begin_backlog();
    }

    fn begin_backlog(&mut self) {
        let (newest, arrived) =
            self.line.newest.unwrap_or((self.line.progress, self.line.progress));
        self.flow = match self.rules.timing {
            Timing::Clocked { .. } => Flow::Backlog(Backlog::new(self.line.clock, newest, arrived)),
            _ => Flow::Open,
        };
    }

    /// How far progress trails the clock, if it follows it.
    fn trail(&self) -> Option<Duration> {
        match self.rules.timing {
            Timing::Arrival => Some(Duration::ZERO),
            Timing::Clocked { lateness } => {
                let lag = self.line.newest.map_or(Duration::ZERO, |(time, arrived)| arrived - time);
                Some(Duration(lag.0.saturating_add(lateness.0)))
            }
            Timing::Data { .. } | Timing::Told | Timing::Confirmed => None,
        }
    }

    fn follow_clock_to(&mut self, clock: Time) {
        if let Some(trail) = self.trail().filter(|_| clock > Time::START) {
            self.line.progress = self.line.progress.max(clock - trail);
        }
    }

    /// The clock up to which silence means that there are no rows.
    fn trusted(&self) -> Time {
        self.line.clock.min(self.heard)
    }

    /// Moves progress as far as the clock may.
    pub fn tick(&mut self) {
        if matches!(&self.flow, Flow::Backlog(rest) if self.trusted() >= rest.end()) {
            self.flow = Flow::Open;
        }
        if matches!(self.flow, Flow::Open) {
            self.follow_clock_to(self.trusted());
        }
    }

    /// Moves progress past `time` if the clock allows that, and else says what it waits for.
    pub fn advance(&mut self, time: Time) -> Wait {
        let Some(trail) = self.trail().filter(|_| self.is_connected()) else { return Wait::Input };
        let mut needed = time.next() + trail;
        if let Flow::Backlog(backlog) = &self.flow {
            needed = needed.max(backlog.end());
        }
        if needed > self.line.clock {
            return Wait::Clock(needed - self.line.clock);
        }
        if needed > self.heard {
            let is_first = self.pinged.is_none();
            self.pinged.get_or_insert(self.line.clock);
            return if is_first { Wait::Ping } else { Wait::Input };
        }
        self.tick();
        Wait::Over
    }

    /// Rows have come, so the link is up. A session's rows can come before its input says so.
    /// Returns whether that is news.
    pub fn notice_rows(&mut self) -> bool {
        let is_news = !self.is_connected();
        if is_news {
            let heard = self.heard;
            self.connect(false);
            // Older rows may follow, so these do not let the clock move progress.
            self.heard = heard;
        }
        is_news
    }

    /// Takes a row that has just arrived.
    pub fn admit(&mut self, time: Option<Time>, is_retained: bool) -> AdmittedRow {
        let time = time.filter(|_| self.rules.timing != Timing::Arrival);
        let time = time.unwrap_or(self.line.clock.max(self.line.progress));
        // Such a row says nothing about how far the stream has come.
        let sets_no_pace = is_retained || time - self.line.clock > TOLERANCE;
        let mut row = AdmittedRow { time, due: time.max(self.line.progress), is_far_behind: false };
        match self.rules.timing {
            // Passing the stamp lets its instant be evaluated at once.
            Timing::Arrival => self.reach(time.next()),
            Timing::Clocked { lateness } => row = self.admit_clocked(time, sets_no_pace, lateness),
            Timing::Data { lateness } if !sets_no_pace => self.admit_history(time, lateness),
            _ => {}
        }
        row
    }

    fn admit_clocked(&mut self, time: Time, sets_no_pace: bool, lateness: Duration) -> AdmittedRow {
        // Until someone waits for progress, nothing says that a first row is late.
        if self.line.newest.is_some() {
            self.tick();
        }
        let (clock, progress) = (self.line.clock, self.line.progress);
        // A row that is a little ahead counts as one of now, so that it makes no other late.
        let counted = time.min(clock);
        let is_newest = self.line.newest.is_none_or(|(newest, _)| counted > newest);
        if !sets_no_pace && time >= progress && self.admit_to_backlog(time, is_newest, lateness) {
            return AdmittedRow { time, due: time, is_far_behind: false };
        }
        let is_old = time < self.now - self.rules.max_lag - lateness;
        if !sets_no_pace && !is_old {
            if is_newest && matches!(self.flow, Flow::Open) {
                self.line.newest = Some((counted, clock));
                self.reach(counted - lateness);
            }
            return AdmittedRow { time, due: time.max(progress), is_far_behind: false };
        }
        // With no row to set the pace, progress is going to be the clock's.
        let is_unpaced = self.line.newest.is_none() && progress == Time::START;
        let due = time.max(if is_unpaced { clock - lateness } else { progress });
        AdmittedRow { time, due, is_far_behind: is_old && !sets_no_pace && due > time }
    }

    /// Returns whether the row is one of a backlog. Its arrival then says nothing about its delay.
    fn admit_to_backlog(&mut self, time: Time, is_newest: bool, lateness: Duration) -> bool {
        let Flow::Backlog(backlog) = &mut self.flow else { return false };
        let newest = self.line.newest.map_or(time, |(newest, _)| newest.max(time));
        match backlog.judge(time, newest, self.line.clock) {
            BacklogVerdict::Belongs => {
                if is_newest {
                    self.line.newest = Some((time, time + backlog.lag));
                }
                if backlog.is_long() {
                    self.reach(time - lateness);
                }
                return true;
            }
            BacklogVerdict::IsNew => {}
            BacklogVerdict::EndsIt => self.flow = Flow::Open,
        }
        false
    }

    fn admit_history(&mut self, time: Time, lateness: Duration) {
        let time = time.min(self.line.clock);
        let newest = self.line.newest.map(|(newest, _)| newest);
        let jumps_from = |from: Time| time - from > JUMP;
        let earlier_jump = self.jump.take();
        let reached = match (newest.is_some_and(jumps_from), earlier_jump) {
            (false, _) => Some(time),
            // Two rows in a row have jumped, so time has come as far as the earlier of them.
            (true, Some(jump)) if jumps_from(jump) => Some(jump),
            (true, Some(_)) => Some(time),
            (true, None) => None,
        };
        self.jump = Some(time).filter(|_| reached != Some(time));
        if let Some(reached) = reached.filter(|_| reached > newest) {
            self.line.newest = Some((reached, self.line.clock));
            self.reach(reached - lateness);
        }
    }

    /// Moves progress to `time`, unless it is further.
    pub fn reach(&mut self, time: Time) {
        self.line.progress = self.line.progress.max(time);
    }

    /// For a stream that copies another's log: all that had arrived there by `clock` is here.
    /// Returns whether somebody was waiting for that.
    pub fn hear_until(&mut self, clock: Time) -> bool {
        (self.flow, self.heard) = (Flow::Open, clock);
        self.pinged.take().is_some()
    }

    /// Brings progress to where it stands, for a last commit.
    pub fn stop(&mut self) {
        self.hold_at(self.line.clock);
        self.flow = Flow::Cut(Diagnostic::new("the source has stopped"));
    }

    /// Whether time has to start anew, now that the clock has been set back.
    pub fn is_stranded(&self, ClockReading { now, stamp, .. }: ClockReading) -> bool {
        let rows_would_be_late = self.rules.timing.follows_rows() && self.is_beyond(now);
        rows_would_be_late || stamp - now > JUMP
    }

    /// Whether progress lies in the future.
    pub fn is_beyond(&self, now: Time) -> bool {
        self.line.progress - now > TOLERANCE
    }

    /// Starts time anew at `time`, with the clock at `now`. The rows so far are given up.
    pub fn rewind(&mut self, time: Time, now: Time) {
        let progress = self.line.progress.min(match self.rules.timing {
            Timing::Clocked { lateness } | Timing::Data { lateness } => time - lateness,
            _ => time,
        });
        let newest = self.line.newest.filter(|(newest, arrived)| *newest.max(arrived) <= now);
        self.line = Timeline { progress, clock: now, newest };
        self.gaps = vec![Gap::of_rewind(progress)];
        (self.now, self.jump, self.pinged) = (now, None, None);
        if self.heard < Time::END {
            self.heard = self.heard.min(now);
        }
        match &mut self.flow {
            Flow::Backlog(_) => self.flow = Flow::Open,
            Flow::Connecting(began) => *began = now,
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests;
