//! What a stream's log must hold, given the rows that were sent.

use super::{Trial, Verdict};
use crate::record::Logged;
use crate::story::{At, Clock, FaultKind, Kind, Row, SKEW, seconds};
use eywa_model::{Duration, Time, Value};

/// The longest that a row takes to reach the log of a source that is running and connected.
const INTAKE: Duration = Duration::from_millis(150);

/// A logged row, with the row that was sent.
pub struct Entry<'a> {
    pub logged: &'a Logged,
    pub row: &'a Row,
    /// The earliest and the latest true time at which the source may have taken it.
    pub arrived: (Time, Time),
}

fn id_of(logged: &Logged) -> Option<i64> {
    if let Value::Int(id) = logged.cells[1] { Some(id) } else { None }
}

impl<'a> Trial<'a> {
    /// Pairs the log with the rows. It must hold each one that was accepted once, and in order.
    pub fn entries(self, stream: usize) -> Verdict<Vec<Entry<'a>>> {
        // A stream whose time starts anew gives up its rows so far.
        let given_up = |row: &&Row| self.wrong_clocks().any(|fault| row.sent < fault.healed);
        let most = self.story.streams[stream].rows.iter().take_while(given_up).count();
        let earlier = (0..most).find_map(|first| self.entries_from(stream, first).ok());
        earlier.map_or_else(|| self.entries_from(stream, most), Ok)
    }

    fn entries_from(self, stream: usize, first: usize) -> Verdict<Vec<Entry<'a>>> {
        let record = &self.record.streams[stream];
        // Rows that are ahead of a wrong clock wait, and those that are behind it overtake them.
        let first_sent = (0..record.log.len()).min_by_key(|at| id_of(&record.log[*at]));
        let overtaking = first_sent.filter(|_| self.wrong_clocks().next().is_some());
        let (overtaking, log) = record.log.split_at(overtaking.unwrap_or(0));
        let mut log = log.iter().peekable();
        let mut entries = Vec::new();
        for (index, row) in self.story.streams[stream].rows.iter().enumerate().skip(first) {
            let cells = [Value::Int(row.id), Value::string(row.room), Value::Int(row.value)];
            // A row that is years ahead is rejected, or waits where no reader sees it.
            let is_ahead = row.time - row.sent > seconds(86_400);
            if record.lost.contains(&index) || is_ahead {
                log.next_if(|own| is_ahead && own.time == row.time && self.has_clock_step(stream));
                continue;
            }
            let Some(logged) = log.next_if(|logged| logged.cells[1..] == cells) else {
                let has_overtaken = overtaking.iter().any(|own| own.cells[1..] == cells);
                if has_overtaken || record.unacknowledged.contains(&index) {
                    continue;
                }
                let (sent, next) = (At(row.sent), log.peek().map(|next| &next.cells[1]));
                return Err(format!("row {} was sent at {sent}, and the log has {next:?}", row.id));
            };
            let arrived = record.deliveries.get(&index).copied();
            let arrived = arrived.unwrap_or_else(|| self.read_from_file(stream, row.sent));
            entries.push(Entry { logged, row, arrived });
        }
        log.next().map_or(Ok(entries), |extra| Err(format!("the log has one more row: {extra:?}")))
    }

    /// When the source may have read a line that was added to its followed file.
    fn read_from_file(self, stream: usize, sent: Time) -> (Time, Time) {
        let (mut earliest, mut latest) = (sent, sent + INTAKE);
        for absence in &self.record.hosts[self.story.streams[stream].host] {
            // A process that stops may read a last line.
            if (absence.from + INTAKE..absence.until).contains(&earliest) {
                earliest = absence.until;
            }
            if (absence.from..absence.ready + INTAKE).contains(&latest) {
                latest = absence.ready + INTAKE;
            }
        }
        (earliest, latest)
    }

    pub fn has_clock_step(self, stream: usize) -> bool {
        let own = self.story.streams[stream].host;
        (self.story.faults.iter())
            .any(|fault| matches!(fault.kind, FaultKind::ClockStep { host, .. } if host == own))
    }

    /// Whether the stream may have followed a wrong clock at `time`. It follows a small step at
    /// once, and a large one when that has lasted.
    fn is_misled(self, stream: usize, time: Time) -> bool {
        self.story.faults.iter().any(|fault| {
            let FaultKind::ClockStep { host, by } = fault.kind else { return false };
            let is_followed = by.0.abs() < seconds(60).0 || fault.misleads;
            let (from, until) = self.story.unrest(fault.from);
            host == self.story.streams[stream].host
                && is_followed
                && (from - seconds(1)..until).contains(&time)
        })
    }

    /// Whether a row was on its way during a silence of its link in which no ping went unanswered
    /// for long, as no instant was due.
    pub fn is_delayed_unnoticed(self, stream: usize, sent: Time, arrived: Time) -> bool {
        let pings = &self.record.streams[stream].pings;
        self.story.faults.iter().any(|fault| {
            let is_noticed = |ping: &Time| (fault.from..fault.until - seconds(4)).contains(ping);
            fault.kind == FaultKind::InputSilent { stream }
                && fault.until - fault.from < seconds(9)
                && (sent < fault.until && fault.from < arrived)
                && !pings.iter().any(is_noticed)
        })
    }

    pub fn check_log(self, index: usize) -> Verdict {
        let stream = &self.story.streams[index];
        let entries = self.entries(index)?;
        // Where rows set the pace, one that is early rightly makes others late.
        let is_early = |row: &Row| row.time > row.sent - stream.lag;
        let is_paced_by_devices = stream.lag > Duration::ZERO
            || (stream.clock == Clock::Data && stream.rows.iter().any(is_early));
        for Entry { logged, row, arrived: (earliest, latest) } in entries {
            let (id, time, due) = (row.id, At(logged.time), At(logged.due));
            let is_misled = self.is_misled(index, row.sent) || self.is_misled(index, latest);
            if stream.clock == Clock::Arrival {
                let stamps = earliest - SKEW..=latest + SKEW + INTAKE;
                if !is_misled && (!stamps.contains(&logged.time) || logged.due != logged.time) {
                    let came = At(earliest);
                    return Err(format!(
                        "row {id} came at {came}, has the time {time}, is due {due}"
                    ));
                }
            } else if logged.time != row.time {
                return Err(format!("row {id} of {} has the time {time}", At(row.time)));
            } else if row.kind == Kind::Punctual
                && logged.due > row.time
                && !is_paced_by_devices
                && !is_misled
                && !self.is_delayed_unnoticed(index, row.sent, latest)
            {
                return Err(format!("row {id} of {time} was sent in time, and is late: due {due}"));
            }
        }
        Ok(())
    }
}
