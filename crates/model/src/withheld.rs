//! What a client is told of rows that a worker has taken from a source on its behalf.

use crate::{Iri, Time, TimedRows};
use serde::{Deserialize, Serialize};

/// Stands in a batch in place of its outputs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Withheld {
    /// The worker that has the rows, as its client names it.
    pub worker: Iri,
    pub id: WithheldId,
    pub rows: u64,
    pub bytes: u64,
    /// One entry for the punctual rows of each output, and one for each time that late rows have.
    pub times: Vec<RowTimes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WithheldId {
    /// The worker draws it at random for each request, so that no id ever means other rows.
    pub request: u64,
    pub batch: u64,
}

/// Rows of one output, with times from `first` to `last`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowTimes {
    pub output: usize,
    pub first: Time,
    pub last: Time,
    /// When the first of them enters windows. That is after its time if it is late.
    pub due: Time,
}

/// The client's journal for which a worker is to keep a request's rows on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JournalName {
    /// Tells the client's session from all others.
    pub owner: u64,
    pub subscription: u64,
    /// It outlasts the client's process.
    pub is_stored: bool,
}

impl Withheld {
    /// The client fills in the `worker`.
    pub fn of(id: WithheldId, outputs: &[(usize, TimedRows)]) -> Self {
        let mut times = Vec::new();
        for (output, rows) in outputs {
            let entry = |first, last, due| RowTimes { output: *output, first, last, due };
            let punctual = (0..rows.len()).filter(|row| rows.due(*row) == rows.times[*row]);
            let spans = punctual.map(|row| (rows.times[row], rows.times[row]));
            let span = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
            times.extend(span.map(|(first, last)| entry(first, last, first)));
            let late = rows.late.iter().map(|(row, due)| (rows.times[*row], *due));
            times.extend(late.map(|(time, due)| entry(time, time, due)));
        }
        times.dedup();
        let total =
            |size: fn(&TimedRows) -> usize| outputs.iter().map(|(_, rows)| size(rows) as u64).sum();
        let (rows, bytes) = (total(TimedRows::len), total(TimedRows::memory));
        Self { worker: Iri::default(), id, rows, bytes, times }
    }

    /// None of its rows is due after this.
    pub fn latest(&self) -> Time {
        self.times.iter().map(|own| own.last.max(own.due)).fold(Time::START, Time::max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Value;

    #[test]
    fn punctual_rows_are_told_as_one_stretch_and_late_ones_by_their_times() {
        let mut rows = TimedRows::new(1);
        for (time, due) in [(12, 12), (3, 11), (3, 11), (11, 11), (15, 15), (4, 16)] {
            rows.push(Time(time), Time(due), [Value::Int(time)]);
        }
        let withheld = Withheld::of(WithheldId { request: 1, batch: 0 }, &[(2, rows)]);
        let times =
            withheld.times.iter().map(|own| (own.output, own.first.0, own.last.0, own.due.0));
        assert_eq!(Vec::from_iter(times), [(2, 11, 15, 11), (2, 3, 3, 11), (2, 4, 4, 16)]);
        assert_eq!((withheld.rows, withheld.latest()), (6, Time(16)));
    }
}
