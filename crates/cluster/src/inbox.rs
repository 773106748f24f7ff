//! What workers have told their client, and it has not yet taken.

use eywa_engine::Wake;
use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) struct WakingQueue<T> {
    waiting: Mutex<VecDeque<(usize, T)>>,
    pub wake: Wake,
}

impl<T> WakingQueue<T> {
    pub fn new(wake: Wake) -> Self {
        Self { waiting: Mutex::default(), wake }
    }

    fn waiting(&self) -> MutexGuard<'_, VecDeque<(usize, T)>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn push(&self, worker: usize, news: T) {
        let mut waiting = self.waiting();
        waiting.push_back((worker, news));
        if waiting.len() == 1 {
            drop(waiting);
            (self.wake)();
        }
    }

    pub fn pop(&self) -> Option<(usize, T)> {
        self.waiting().pop_front()
    }

    pub fn is_empty(&self) -> bool {
        self.waiting().is_empty()
    }
}
