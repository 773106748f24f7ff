//! What a trial found, and the comparison of its reports with those that were expected.

use crate::answers::{Bag, Key};
use crate::lab::Anonymous;
use crate::statistics::quantile;
use anyhow::{Result, ensure};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Serialize)]
pub struct Outcome {
    /// For each report, the seconds into the trial at which it was due, and how late it was.
    pub latencies: Vec<(f64, f64)>,
    pub memory: Vec<Memory>,
    /// What the sources sent before the measuring began, and then in each second.
    pub setup_bytes: Option<f64>,
    pub bytes_a_second: Option<f64>,
    pub results: u64,
    /// The reports that had not come by the end.
    pub unanswered: usize,
}

/// Resident bytes, so many seconds into the trial.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Memory {
    pub at: f64,
    pub client: f64,
    pub broker: Option<f64>,
    /// Of the largest source.
    pub source: Option<f64>,
    pub anonymous: Anonymous,
}

impl Outcome {
    /// A quantile of the latencies, in seconds.
    pub fn latency(&self, share: f64) -> Option<f64> {
        quantile(&self.latencies.iter().map(|(_, latency)| *latency).collect::<Vec<_>>(), share)
    }

    /// The most that each node held.
    pub fn peak(&self) -> Memory {
        let most = |a: Option<f64>, b| a.into_iter().chain(b).reduce(f64::max);
        self.memory.iter().fold(Memory::default(), |peak, sample| Memory {
            at: sample.at,
            client: peak.client.max(sample.client),
            broker: most(peak.broker, sample.broker),
            source: most(peak.source, sample.source),
            anonymous: peak.anonymous.max(sample.anonymous),
        })
    }
}

/// When each expected report was read. Only the last ones may be missing.
pub(super) fn compare(
    heard: &BTreeMap<Key, (Bag, i64)>,
    expected: &BTreeMap<Key, Bag>,
) -> Result<Vec<Option<i64>>> {
    let mut latest = BTreeMap::new();
    for (key @ (time, query), (bag, _)) in heard {
        let (due, at) = (expected.get(key), eywa_model::Time(*time));
        ensure!(due == Some(bag), "wrong answers: {query} at {at} gave {bag:?}, not {due:?}");
        latest.insert(query, *time);
    }
    let read = |key @ (time, query): &Key| {
        let read = heard.get(key).map(|(_, read)| *read);
        let skipped = read.is_none() && latest.get(query).is_some_and(|latest| latest > time);
        ensure!(!skipped, "wrong answers: {query} has no report at {}", eywa_model::Time(*time));
        Ok(read)
    };
    expected.keys().map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reports(values: &[(u8, u8)]) -> BTreeMap<Key, Bag> {
        let line = |(second, n): &(u8, u8)| {
            format!("{{\"time\":\"1970-01-01T00:00:0{second}Z\",\"bindings\":[{{\"n\":{n}}}]}}\n")
        };
        crate::answers::reports(values.iter().map(line).collect::<String>().as_bytes()).unwrap()
    }

    fn against_three(values: &[(u8, u8)]) -> Result<Vec<Option<i64>>> {
        let heard = reports(values).into_iter().map(|(key, bag)| (key, (bag, 7))).collect();
        compare(&heard, &reports(&[(1, 1), (2, 2), (3, 3)]))
    }

    #[test]
    fn a_client_that_is_behind_lacks_only_the_last_reports() {
        assert_eq!(against_three(&[(1, 1), (2, 2)]).unwrap(), [Some(7), Some(7), None]);
    }

    #[test]
    fn a_changed_added_or_skipped_report_is_wrong() {
        assert!(against_three(&[(1, 1), (2, 9)]).is_err());
        assert!(against_three(&[(1, 1), (2, 2), (3, 3), (4, 4)]).is_err());
        assert!(against_three(&[(1, 1), (3, 3)]).is_err());
    }
}
