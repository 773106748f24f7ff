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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{instant, spawn};
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
    use std::time::Duration;

    #[test]
    fn two_threads_that_take_turns_miss_no_signal() {
        let shared = Arc::new((AtomicU32::new(0), Signal::default()));
        let threads = [0, 1].map(|own| {
            let shared = shared.clone();
            let take_turns = move || {
                let (count, signal) = &*shared;
                for _ in 0..200 {
                    signal.wait(None, || (count.load(SeqCst) % 2 == own).then_some(()));
                    count.fetch_add(1, SeqCst);
                    signal.notify();
                }
            };
            spawn("player", 1 << 20, take_turns).unwrap()
        });
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(shared.0.load(SeqCst), 400);
    }

    #[test]
    fn a_wait_ends_at_its_deadline_and_not_before() {
        let deadline = instant() + Duration::from_millis(20);
        assert_eq!(Signal::default().wait(Some(deadline), || None::<()>), None);
        assert!(instant() >= deadline);
    }
}
