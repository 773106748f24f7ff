//! Settles the local times that occur twice when the clocks go back, by the order of the rows.

use super::TableFile;
use eywa_model::{Duration, Time};
use std::collections::VecDeque;

/// A step back that is this long is not just one sensor's row overtaking another's.
const CLEAR_STEP: Duration = Duration::from_secs(20 * 60);
/// Times that are further apart do not belong to the same night.
const NIGHT: Duration = Duration::from_secs(3 * 3600);

/// The two instants that a local time can mean, the earlier first.
pub(super) type Twice = [Time; 2];

/// Reads a file ahead of its reader, as far as it takes to settle the next such time.
pub(super) struct Scout {
    file: TableFile,
    rows: std::ops::Range<usize>,
    /// The time of the last row that is not in doubt, and how many rows in a run had that time.
    before: Option<(Time, usize)>,
    settled: VecDeque<Time>,
}

/// A row whose time is in doubt.
struct Doubt {
    times: Twice,
    /// Stands for its strings, which tell sensors apart.
    labels: u64,
}

impl Scout {
    /// `file` notes the times in doubt, and does not stop at them.
    pub fn new(file: TableFile) -> Self {
        Self { file, rows: 0..0, before: None, settled: VecDeque::new() }
    }

    /// The time of the file's next row that is in doubt, if the order tells it.
    pub fn next(&mut self) -> Option<Time> {
        if self.settled.is_empty() {
            let (stretch, after) = self.next_stretch();
            self.settled = settle(&stretch, self.before, after)?.into();
        }
        self.settled.pop_front()
    }

    /// The next rows in doubt that follow each other, and the time of the row after them.
    fn next_stretch(&mut self) -> (Vec<Doubt>, Option<Time>) {
        let mut stretch: Vec<Doubt> = Vec::new();
        loop {
            if self.rows.is_empty() {
                // The reader will meet any error itself.
                self.rows = 0..self.file.advance_many().unwrap_or(0);
            }
            let row = self.rows.start;
            let Some(&time) = self.file.times().get(row).filter(|_| !self.rows.is_empty()) else {
                return (stretch, None);
            };
            match (self.file.later_time(row), stretch.first()) {
                (None, Some(_)) => return (stretch, Some(time)),
                (_, Some(first)) if (time - first.times[0]).0.abs() > NIGHT.0 => {
                    return (stretch, Some(time));
                }
                (Some(later), _) => {
                    stretch.push(Doubt { times: [time, later], labels: self.file.labels(row) });
                }
                (None, None) => {
                    let alike = self.before.filter(|(before, _)| *before == time);
                    self.before = Some((time, alike.map_or(1, |(_, count)| count + 1)));
                }
            }
            self.rows.start += 1;
        }
    }
}

/// The rows around a stretch show whether the file runs forward or backward in time.
fn settle(
    stretch: &[Doubt],
    before: Option<(Time, usize)>,
    after: Option<Time>,
) -> Option<Vec<Time>> {
    let first = stretch.first()?.times[0];
    let fits = |is_forward: bool| {
        let is_so = before.is_none_or(|(before, _)| (before < first) == is_forward)
            && after.is_none_or(|after| (after > first) == is_forward);
        let turn = is_so.then(|| turn(stretch, is_forward, before.map(|(_, count)| count)))??;
        let time =
            |(row, doubt): (usize, &Doubt)| doubt.times[usize::from((row >= turn) == is_forward)];
        Some(stretch.iter().enumerate().map(time).collect())
    };
    match (fits(true), fits(false)) {
        (Some(times), None) | (None, Some(times)) => Some(times),
        _ => None,
    }
}

/// The row at which the hour begins again. `usual` rows share one time before the stretch.
fn turn(stretch: &[Doubt], is_forward: bool, usual: Option<usize>) -> Option<usize> {
    let back = |row: usize| {
        (stretch[row - 1].times[0] - stretch[row].times[0]).0 * if is_forward { 1 } else { -1 }
    };
    let steps = |least| (1..stretch.len()).filter(|row| back(*row) >= least).collect::<Vec<_>>();
    if let [row] = steps(CLEAR_STEP.0)[..] {
        return Some(row);
    }
    // Hourly rows do not step back. They only come twice, with their sensors in the same order.
    let (first, second) = stretch.split_at(stretch.len() / 2);
    let mut labels: Vec<_> = first.iter().map(|doubt| doubt.labels).collect();
    let is_repeat = labels.iter().eq(second.iter().map(|doubt| &doubt.labels));
    labels.sort_unstable();
    labels.dedup();
    let is_hourly = (1..stretch.len()).all(|row| back(row) == 0)
        && usual.unwrap_or(1) == first.len()
        && (stretch.len() == 2 || (is_repeat && labels.len() == first.len()));
    is_hourly.then_some(first.len())
}

/// A live input cannot look ahead. It goes by the clock, or else by the rows so far.
#[derive(Clone, Debug, Default)]
pub(super) struct Course {
    /// The last two times that differ, the latest first.
    last: [Option<Time>; 2],
}

impl Course {
    #[inline]
    pub fn note(&mut self, time: Time) {
        if self.last[0] != Some(time) {
            self.last = [Some(time), self.last[0]];
        }
    }

    pub fn settle(&self, [earlier, later]: Twice, now: Time) -> Option<Time> {
        let is_near = |time: &Time| (*time - now).0.abs() < CLEAR_STEP.0;
        if let Some(time) = [earlier, later].into_iter().find(is_near) {
            return Some(time);
        }
        let [Some(last), Some(before)] = self.last else { return None };
        let is_forward = last - before > Duration(-CLEAR_STEP.0) && later - last < NIGHT;
        // With hourly rows, the same time again may be another sensor's, or the next hour.
        let is_told = is_forward && (last != earlier || last - before < later - earlier);
        [earlier, later].into_iter().find(|time| is_told && last - *time < CLEAR_STEP)
    }
}
