//! Waiting for a condition that another thread brings about.

use crate::thread::{park, waker};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::time::Instant;

/// Takes the place of a condition variable. Change the state, and then [`notify`](Self::notify).
#[derive(Default)]
pub struct Signal(Mutex<Vec<Waker>>);

impl Signal {
    /// Makes every waiting thread look again.
    pub fn notify(&self) {
        let waiting = std::mem::take(&mut *self.waiting());
        waiting.into_iter().for_each(Waker::wake);
    }

    /// Blocks until `look` finds something, or returns `None` at `deadline`. `look` takes the locks
    /// that it needs, and the caller holds none.
    pub fn wait<T>(
        &self,
        deadline: Option<Instant>,
        mut look: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        loop {
            if let Some(found) = look() {
                return Some(found);
            }
            self.enlist(waker());
            // A change between the first look and enlisting would otherwise be missed.
            if let Some(found) = look() {
                return Some(found);
            }
            if !park(deadline) {
                return None;
            }
        }
    }

    fn enlist(&self, waker: Waker) {
        let mut waiting = self.waiting();
        if !waiting.iter().any(|known| known.will_wake(&waker)) {
            waiting.push(waker);
        }
    }

    fn waiting(&self) -> MutexGuard<'_, Vec<Waker>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
