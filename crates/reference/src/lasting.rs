//! `--for`: a result counts once every evaluation for some length of time has had it.

use crate::reporter::{ResultBag, difference};
use eywa_model::{Duration, Time};
use std::collections::VecDeque;

pub struct LastingResults {
    length: Duration,
    /// The newest evaluation that is `length` old, or nothing if there is none yet.
    oldest: ResultBag,
    /// The evaluations since, each with the time at which it will be that old.
    younger: VecDeque<(Time, ResultBag)>,
}

impl LastingResults {
    pub fn new(length: Duration) -> Self {
        Self { length, oldest: ResultBag::new(), younger: VecDeque::new() }
    }

    /// Takes an evaluation's results, and gives those that have lasted.
    pub fn evaluate(&mut self, time: Time, results: ResultBag) -> ResultBag {
        self.younger.push_back((time + self.length, results));
        self.lasted(time)
    }

    /// The next time at which a result can have lasted without a new evaluation.
    pub fn next_due(&self) -> Option<Time> {
        self.younger.front().map(|(due, _)| *due)
    }

    /// The results that have lasted at this time.
    pub fn lasted(&mut self, time: Time) -> ResultBag {
        while let Some((_, results)) = self.younger.pop_front_if(|(due, _)| *due <= time) {
            self.oldest = results;
        }
        let common =
            |all: ResultBag, (_, own): &(Time, ResultBag)| difference(&all, &difference(&all, own));
        self.younger.iter().fold(self.oldest.clone(), common)
    }
}
