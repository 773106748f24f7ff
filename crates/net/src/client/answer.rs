//! Lets a graph's answer go on across a break.
//!
//! A source that is asked again sends its whole answer. The caller has some or all of the old one,
//! so it gets only the difference.

use eywa_model::Changes;

#[derive(Default)]
pub struct FollowedAnswer {
    /// All that the caller has had. Changes that cancel go once it has doubled in length.
    delivered: Changes,
    consolidated_len: usize,
    /// Whether the last part that was delivered was complete. `None` before the first.
    complete: Option<bool>,
    /// The new answer so far, while one is being gathered.
    fresh: Option<Changes>,
}

impl FollowedAnswer {
    pub fn restart(&mut self) {
        self.fresh = self.complete.map(|_| Changes::default());
    }

    /// Takes a part from the source, and gives what the caller should get of it.
    pub fn take(&mut self, changes: Changes, complete: bool) -> Option<Changes> {
        let Some(fresh) = &mut self.fresh else {
            self.delivered.append(&changes, 1);
            if complete && self.consolidated_len == 0 {
                self.consolidated_len = self.delivered.len();
            } else if complete && self.delivered.len() > 2 * self.consolidated_len {
                self.delivered = self.delivered.consolidated();
                self.consolidated_len = self.delivered.len();
            }
            self.complete = Some(complete);
            return Some(changes);
        };
        fresh.append(&changes, 1);
        let fresh = self.fresh.take_if(|_| complete)?;
        let difference = fresh.since(&self.delivered);
        (self.consolidated_len, self.delivered) = (fresh.len(), fresh);
        let was_complete = self.complete.replace(true) == Some(true);
        (!was_complete || !difference.is_empty()).then_some(difference)
    }
}
