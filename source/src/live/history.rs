//! History: the rows that a stream logged before a work function began, none of which is late.
//!
//! For that, progress must not pass a row that is still to be read. A punctual row cannot be before
//! the progress that was logged ahead of it, so only the late ones matter. A survey finds them
//! first, and progress is then held at the earliest that is still to come. So a client keeps no
//! more rows than their disorder calls for.

use super::tail::Commit;
use crate::stream::LogStretch;
use eywa_model::Time;
use std::collections::VecDeque;

/// The most holds that are kept apart. Beyond that, neighbours become one.
const MAX_HOLDS: usize = 4096;

pub(super) struct History {
    pub since: Time,
    from: Time,
    /// The position up to which the survey has come, until it is through.
    pub surveyed: Option<u64>,
    /// Progress stays at each time until the commit before that position has been read. Both rise.
    holds: VecDeque<(u64, Time)>,
    /// A hold is moved on to a later commit, rather than one added, within so many positions.
    coarseness: u64,
}

impl History {
    pub fn new(position: u64, since: Time, from: Time) -> Self {
        Self { since, from, surveyed: Some(position), holds: VecDeque::new(), coarseness: 1 }
    }

    /// Takes note of the next commit.
    pub fn survey(&mut self, commit: &Commit) {
        self.surveyed = Some(commit.next);
        let rows = &commit.stretch.chunk.rows;
        let late = rows.late.iter().map(|(row, _)| rows.times[*row]);
        let Some(time) = late.filter(|time| *time >= self.from).min() else { return };
        while self.holds.pop_back_if(|(_, held)| *held >= time).is_some() {}
        self.hold(commit.next, time);
        while self.holds.len() > MAX_HOLDS {
            self.coarseness *= 2;
            std::mem::take(&mut self.holds)
                .into_iter()
                .for_each(|(next, time)| self.hold(next, time));
        }
    }

    fn hold(&mut self, next: u64, time: Time) {
        match self.holds.back_mut() {
            Some((last, _)) if *last / self.coarseness == next / self.coarseness => *last = next,
            _ => self.holds.push_back((next, time)),
        }
    }

    /// Makes history of a stretch that ends before the position `next`.
    pub fn admit(&mut self, stretch: &mut LogStretch, next: u64) {
        while self.holds.pop_front_if(|(until, _)| *until <= next).is_some() {}
        if let Some((_, held)) = self.holds.front() {
            stretch.chunk.progress = stretch.chunk.progress.min(*held);
        }
        stretch.chunk.rows.late.clear();
        stretch.is_history = true;
        if self.from == Time::START {
            (stretch.lost, stretch.gap) = (0..0, None);
        }
    }
}
