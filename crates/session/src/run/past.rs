//! What has befallen a stream that its journal does not show, and that a later run has to know.

use super::Run;
use crate::subscription::SubscriptionId;
use eywa_model::{Iri, Time};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct StreamPast {
    /// See [`Cursor::log`](eywa_model::Cursor::log). Another log has none of this one's rows.
    pub log: Option<u32>,
    /// The source has lost rows from before this time. A new subscription is not told of that.
    pub lost_until: Option<Time>,
    pub overdue: Vec<Overdue>,
}

/// Batches that a run had gone on without.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Overdue {
    pub subscription: SubscriptionId,
    pub batches: Range<u64>,
    /// When their rows entered the windows, or `Time::END` if they are still to come.
    pub entered: Time,
}

impl StreamPast {
    /// The part that concerns one subscription, for a run that reports from `resumed` on.
    #[must_use]
    pub fn resumed(&self, subscription: SubscriptionId, resumed: Time) -> Self {
        let own = self.overdue.iter().filter(|own| own.subscription == subscription);
        let overdue = own.map(|own| Overdue { entered: own.entered.min(resumed), ..own.clone() });
        Self { overdue: overdue.collect(), ..*self }
    }

    /// When the rows of a batch entered, if it was overdue.
    pub fn entered(&self, batch: u64) -> Option<Time> {
        self.overdue.iter().filter(|own| own.batches.contains(&batch)).map(|own| own.entered).max()
    }

    /// Whether overdue rows enter at this time or later.
    pub fn has_overdue_from(&self, time: Time) -> bool {
        self.overdue.iter().any(|own| own.entered >= time)
    }

    pub fn see_overdue(&mut self, subscription: SubscriptionId, batch: u64, entered: Time) {
        let is_known = self.entered(batch) == Some(entered);
        match self.overdue.last_mut() {
            _ if is_known => {}
            Some(last) if last.entered == entered => last.batches.end = batch + 1,
            _ => self.overdue.push(Overdue { subscription, batches: batch..batch + 1, entered }),
        }
    }
}

impl Run {
    /// Forgets the overdue batches whose missed instants have been dealt with.
    pub(super) fn forget_overdue(&mut self) {
        if self.feeds.iter().any(|feed| !feed.past.overdue.is_empty()) {
            let settled = self.corrected_until().unwrap_or(Time::START);
            for feed in &mut self.feeds {
                feed.past.overdue.retain(|own| own.entered >= settled);
            }
        }
    }

    pub fn stream_pasts(&self) -> BTreeMap<Iri, StreamPast> {
        let mut all = BTreeMap::<_, StreamPast>::new();
        for feed in &self.feeds {
            let past = all.entry(feed.stream().clone()).or_default();
            past.log = past.log.or(feed.past.log);
            past.lost_until = past.lost_until.max(feed.past.lost_until);
            past.overdue.extend_from_slice(&feed.past.overdue);
            if feed.missing || feed.progress < self.frontier {
                let (subscription, batches) = (feed.intake.subscription, feed.next..u64::MAX);
                past.overdue.push(Overdue { subscription, batches, entered: Time::END });
            }
        }
        all
    }
}
