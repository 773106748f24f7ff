use super::*;

const LATENESS: Duration = Duration::from_secs(2);
const CLOCKED: Timing = Timing::Clocked { lateness: LATENESS };
const DATA: Timing = Timing::Data { lateness: LATENESS };
const HOUR: i64 = 3600;

fn at(seconds: i64) -> Time {
    Time(seconds * 1_000_000)
}

fn reading(clock: i64) -> ClockReading {
    ClockReading { now: at(clock), stamp: at(clock), is_proven: true, step: None }
}

fn stream(timing: Timing, supply: Option<Supply>) -> Watermark {
    let rules = Rules { timing, max_lag: Duration::from_secs(1800), supply };
    Watermark::new(rules, Timeline::new(), None)
}

/// A stream behind an MQTT broker, which had a row of the time 100 at that time.
fn linked(timing: Timing) -> Watermark {
    let mut stream = stream(timing, Some(Supply::Linked));
    stream.look(reading(100));
    stream.connect(false);
    stream.row(100, 100);
    stream
}

impl Watermark {
    /// Lets the clock run up to this second, with no pause.
    fn run_to(&mut self, clock: i64) {
        let from = if self.has_looked { self.line.clock.0 / 1_000_000 } else { clock };
        (from..=clock).for_each(|second| self.look(reading(second)));
    }

    /// Takes a row of this time at this clock, and gives how late it is in seconds.
    fn row(&mut self, time: i64, clock: i64) -> i64 {
        self.run_to(clock);
        self.notice_rows();
        let AdmittedRow { time, due, .. } = self.admit(Some(at(time)), false);
        (due - time).0 / 1_000_000
    }

    fn progress_at(&mut self, clock: i64) -> Time {
        self.run_to(clock);
        self.tick();
        self.line.progress
    }

    fn restarted(self) -> Self {
        Self::new(self.rules, self.line, self.jump)
    }
}

#[test]
fn progress_is_the_newest_row_moved_on_by_the_clock_less_lateness() {
    let mut stream = stream(CLOCKED, None);
    assert_eq!(stream.row(100, 110), 0);
    assert_eq!(stream.progress_at(115), at(103));
    assert_eq!(stream.advance(at(110)), Wait::Clock(at(122).next() - at(115)));
    assert_eq!(stream.row(99, 116), 5);
}

#[test]
fn rows_from_the_time_of_a_restart_are_not_late_and_a_silent_stream_still_moves_on() {
    let restarted = || {
        let mut stream = stream(CLOCKED, Some(Supply::Kept));
        stream.row(100, 100);
        stream.restarted()
    };
    let (mut silent, mut busy) = (restarted(), restarted());
    assert_eq!([9000, 9002].map(|clock| silent.progress_at(clock)), [at(98), at(9000)]);
    assert_eq!([101, 8999, 300].map(|time| busy.row(time, 9001)), [0; 3]);
}

#[test]
fn a_short_lateness_makes_no_row_late_that_follows_a_crash() {
    let mut stream = stream(Timing::Clocked { lateness: Duration::from_millis(500) }, None);
    stream.row(100, 100);
    assert_eq!(stream.restarted().row(100, 500), 0);
}

#[test]
fn a_cut_link_holds_progress_until_a_row_is_newer_than_the_reconnection() {
    let mut stream = linked(CLOCKED);
    stream.cut(Diagnostic::new("down"));
    assert_eq!((stream.progress_at(200), stream.advance(at(150))), (at(98), Wait::Input));
    assert!(stream.outage().is_some());
    stream.connect(false);
    assert_eq!([190, 101, 150].map(|time| stream.row(time, 201)), [0; 3]);
    assert_eq!((stream.line.progress, stream.outage()), (at(98), None));
    stream.row(202, 202);
    assert_eq!((stream.line.progress, &*stream.gaps), (at(200), &[][..]));
}

#[test]
fn a_device_that_is_ahead_does_not_end_a_backlog() {
    let mut stream = linked(CLOCKED);
    stream.cut(Diagnostic::new("down"));
    stream.run_to(200);
    stream.connect(false);
    assert_eq!([150, 201, 151, 250, 152].map(|time| stream.row(time, 201)), [0; 5]);
    assert_eq!([251, 153].map(|time| stream.row(time, 202)), [0; 2]);
}

#[test]
fn a_crash_during_a_break_does_not_move_progress() {
    let mut stream = linked(CLOCKED);
    stream.cut(Diagnostic::new("down"));
    stream.run_to(200);
    assert_eq!(stream.restarted().line.progress, at(98));
}

#[test]
fn the_last_row_of_a_backlog_leaves_no_lag_behind() {
    let mut stream = linked(CLOCKED);
    stream.cut(Diagnostic::new("down"));
    stream.run_to(700);
    stream.connect(false);
    stream.row(105, 700);
    stream.run_to(702);
    assert_eq!(stream.advance(at(600)), Wait::Ping);
    stream.hear();
    assert_eq!((stream.advance(at(600)), stream.line.progress), (Wait::Over, at(700)));
}

#[test]
fn the_clock_moves_progress_only_up_to_the_last_packet() {
    let mut stream = linked(CLOCKED);
    assert_eq!(stream.progress_at(110), at(98));
    assert_eq!([(); 2].map(|()| stream.advance(at(105))), [Wait::Ping, Wait::Input]);
    assert!(stream.hear());
    assert_eq!((stream.advance(at(105)), stream.line.progress), (Wait::Over, at(108)));
}

#[test]
fn a_link_that_is_silent_for_a_while_is_a_break() {
    let mut stream = linked(Timing::Arrival);
    stream.run_to(101);
    stream.advance(at(100).next());
    stream.run_to(110);
    assert!(stream.outage().is_some());
    stream.row(0, 110);
    let gap = Gap { from: at(100).next(), to: at(112), is_stamped: true, is_lost: false };
    assert_eq!((stream.outage(), stream.gaps), (None, vec![gap]));
}

#[test]
fn rows_that_come_before_the_link_is_announced_end_the_break_once() {
    let mut stream = linked(Timing::Arrival);
    stream.cut(Diagnostic::new("down"));
    stream.row(0, 110);
    stream.connect(false);
    assert_eq!(Vec::from_iter(stream.gaps.iter().map(|gap| gap.from)), [at(100).next()]);
}

#[test]
fn a_forgotten_session_is_a_loss_and_a_first_link_is_none() {
    let mut stream = linked(CLOCKED);
    assert_eq!(stream.gaps, []);
    stream.cut(Diagnostic::new("down"));
    stream.run_to(105);
    stream.connect(true);
    assert_eq!(stream.gaps, [Gap { from: at(98), to: at(105), is_stamped: false, is_lost: true }]);
}

#[test]
fn a_pause_of_the_process_is_a_break() {
    let mut stream = stream(CLOCKED, Some(Supply::Direct));
    stream.row(100, 100);
    stream.look(reading(120));
    assert_eq!([119, 101].map(|time| stream.row(time, 120)), [0; 2]);
}

#[test]
fn a_device_that_is_hours_behind_is_late_and_sets_no_pace() {
    let mut stream = stream(CLOCKED, None);
    for time in [0, 5 * HOUR] {
        stream.run_to(10 * HOUR);
        let row = stream.admit(Some(at(time)), false);
        assert_eq!((row.due, row.is_far_behind), (at(10 * HOUR - 2), true));
    }
    assert_eq!(stream.progress_at(10 * HOUR + 5), at(10 * HOUR + 3));
}

#[test]
fn a_device_that_is_hours_behind_is_no_endless_backlog() {
    let mut stream = stream(CLOCKED, Some(Supply::Direct));
    stream.row(100, 100);
    let mut stream = stream.restarted();
    (0..15).for_each(|second| _ = stream.row(5 * HOUR + second, 10 * HOUR + second));
    assert_eq!(stream.progress_at(10 * HOUR + 15), at(10 * HOUR + 13));
}

#[test]
fn a_retained_message_neither_moves_nor_holds_progress() {
    let mut stream = stream(CLOCKED, None);
    stream.run_to(1000);
    assert_eq!(stream.admit(Some(at(400)), true).due, at(998));
    assert_eq!((stream.line.progress, stream.progress_at(1005)), (Time::START, at(1003)));
}

#[test]
fn a_row_far_ahead_leaves_the_rest_on_time() {
    for timing in [CLOCKED, DATA] {
        let mut stream = stream(timing, None);
        assert_eq!([50, 99_000, 51, 53].map(|time| stream.row(time, 1000)), [0; 4]);
        assert_eq!(stream.line.progress, at(51));
    }
}

#[test]
fn only_rows_move_the_progress_of_history() {
    let mut stream = stream(DATA, None);
    stream.row(50, 1000);
    assert_eq!((stream.progress_at(2000), stream.advance(at(60))), (at(48), Wait::Input));
}

#[test]
fn a_jump_in_history_moves_progress_only_once_the_next_row_confirms_it() {
    let mut stream = stream(DATA, None);
    let mut progress_after = |hours: i64| {
        stream.row(hours * HOUR + 2, 1000 * HOUR);
        stream.line.progress.0 / 1_000_000 / HOUR
    };
    assert_eq!(
        [0, 5, 1, 5, 5, 29, 53, 900, 77].map(&mut progress_after),
        [0, 0, 1, 1, 5, 5, 29, 53, 77]
    );
}

#[test]
fn time_starts_anew_only_if_running_slowly_would_not_do() {
    let set_back = |timing, by: i64| {
        let mut stream = stream(timing, None);
        stream.row(10 * HOUR, 10 * HOUR);
        stream.is_stranded(ClockReading { now: at(10 * HOUR - by), ..reading(10 * HOUR) })
    };
    assert_eq!([600, 2 * HOUR].map(|by| set_back(Timing::Arrival, by)), [false, true]);
    assert_eq!([30, 600].map(|by| set_back(CLOCKED, by)), [false, true]);
}
