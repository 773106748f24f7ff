//! Numbers the corrections of each instant, for the formats that show a revision.

use eywa_model::Time;
use std::collections::BTreeMap;

/// Counts how often each instant of each query has been corrected.
#[derive(Default)]
pub(crate) struct Revisions {
    /// The number of the report in hand, if a service gave it one. It then stands for the count,
    /// since it is the same wherever a reader has begun.
    pub number: Option<u64>,
    counts: BTreeMap<(Time, usize), u64>,
    /// No instant that is forgotten had a higher count, so counts never go back.
    forgotten: Option<(Time, u64)>,
}

impl Revisions {
    const REMEMBERED: usize = 1 << 18;

    /// The revision that a new correction makes. The first report of an instant is revision 0.
    pub fn next(&mut self, query: usize, time: Time) -> u64 {
        if let Some(number) = self.number {
            return number;
        }
        if self.counts.len() >= Self::REMEMBERED
            && let Some(((oldest, _), count)) = self.counts.pop_first()
        {
            let (latest, highest) = self.forgotten.unwrap_or((oldest, count));
            self.forgotten = Some((latest.max(oldest), highest.max(count)));
        }
        let forgotten = self.forgotten.filter(|(latest, _)| time <= *latest);
        let count = self.counts.entry((time, query)).or_insert(forgotten.map_or(0, |(_, n)| n));
        *count += 1;
        *count
    }
}
