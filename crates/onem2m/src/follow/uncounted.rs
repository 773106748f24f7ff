//! What stands in for states where they do not count a container's instances.
//!
//! Mobius gives instances that come together the same state, and may show a container's old state
//! for good. OM2M gives every instance the state 0. There, only a fetch shows that nothing is
//! missing. A CSE deletes its oldest instances first, so nothing is lost while a fetch still finds an
//! instance from before. Otherwise there is no count of what has gone, and a loss is assumed
//! wherever there could be one.

use crate::resource::{Container, Instance};
use eywa_model::{Duration, Time, origin};
use std::collections::VecDeque;

/// How many instances may come between an instance and its own notification.
const MAX_ADMITTED: usize = 4096;

#[derive(Default)]
pub(super) struct Uncounted {
    /// When the last fetch that went through began.
    pub fetched_at: Option<Time>,
    /// The hashed IDs of the latest instances that have become rows.
    admitted: VecDeque<u64>,
}

/// A fetch that has found no instance from before.
pub(super) struct UnlinkedFetch<'a> {
    pub container: &'a Container,
    pub found: &'a [Instance],
    /// Whether `found` is only the first part of what the fetch finds.
    pub is_split: bool,
    /// The time since the fetch before.
    pub length: Duration,
    /// Whether that was an outage, before which the container had an instance.
    pub was_emptied_unseen: bool,
}

impl Uncounted {
    pub fn admit(&mut self, instance: &Instance) {
        if self.admitted.len() == MAX_ADMITTED {
            self.admitted.pop_front();
        }
        self.admitted.push_back(origin(&[&instance.id]));
    }

    pub fn has_admitted(&self, instance: &Instance) -> bool {
        self.admitted.contains(&origin(&[&instance.id]))
    }
}

impl UnlinkedFetch<'_> {
    /// Whether an instance could have come and gone in it.
    pub fn may_hide_a_loss(&self) -> bool {
        let Container { count, max_count, max_bytes, max_age, .. } = *self.container;
        let held = (self.found.len() as u64).max(count.filter(|_| self.is_split).unwrap_or(0));
        let contents = self.found.iter().filter_map(|instance| instance.content.as_ref());
        let bytes: u64 = contents.map(|content| content.get().len() as u64).sum();
        let seconds = self.length.to_std().as_secs();
        // A container that has deleted for room is short of its limit by up to one instance.
        let is_full = max_count.is_some_and(|limit| held >= limit)
            || max_bytes.is_some_and(|limit| 2 * bytes >= limit);
        (held > 0 && is_full)
            || max_age.is_some_and(|limit| seconds >= limit.max(1))
            || self.was_emptied_unseen
    }
}
