//! A value that tasks and threads can wait on. Tokio's `watch` wakes its waiters in a random order.

use std::sync::Mutex;
use std::task::{Context, Poll, Waker};

#[derive(Default)]
pub struct Watched<T>(Mutex<(T, Vec<Waker>)>);

impl<T> Watched<T> {
    pub fn read<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        read(&self.0.lock().unwrap().0)
    }

    pub fn change<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let (value, waiting) = &mut *self.0.lock().unwrap();
        waiting.drain(..).for_each(Waker::wake);
        change(value)
    }

    pub fn poll(&self, context: &mut Context<'_>, holds: impl Fn(&T) -> bool) -> Poll<()> {
        let (value, waiting) = &mut *self.0.lock().unwrap();
        if holds(value) {
            return Poll::Ready(());
        }
        if !waiting.iter().any(|waker| waker.will_wake(context.waker())) {
            waiting.push(context.waker().clone());
        }
        Poll::Pending
    }

    pub async fn until(&self, holds: impl Fn(&T) -> bool) {
        std::future::poll_fn(|context| self.poll(context, &holds)).await;
    }
}
