//! The few connections that all outputs to one server share, so that their number does not grow
//! with that of the queries.
//!
//! An output has a connection to itself until its messages are answered, which keeps them in order.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use tokio::sync::{Semaphore, SemaphorePermit};

/// So many outputs can send to one server at once.
const CONNECTIONS: usize = 32;

/// A pool for each server that some output has.
pub(super) struct Pools<T>(Mutex<BTreeMap<String, Weak<Pool<T>>>>);

pub(super) struct Pool<T> {
    turns: Semaphore,
    unused: Mutex<Vec<T>>,
}

/// One output's turn. Its connection goes back to the pool when it is dropped.
pub(super) struct Lease<'a, T> {
    /// `None` if the output has to make one.
    pub connection: Option<T>,
    pool: &'a Pool<T>,
    _turn: Option<SemaphorePermit<'a>>,
}

impl<T> Pools<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    /// `server` has all that a connection depends on.
    pub fn of(&self, server: String) -> Arc<Pool<T>> {
        let mut pools = lock(&self.0);
        pools.get(&server).and_then(Weak::upgrade).unwrap_or_else(|| {
            let pool =
                Arc::new(Pool { turns: Semaphore::new(CONNECTIONS), unused: Mutex::default() });
            pools.retain(|_, other| other.strong_count() > 0);
            pools.insert(server, Arc::downgrade(&pool));
            pool
        })
    }
}

impl<T> Pool<T> {
    pub async fn lease(&self) -> Lease<'_, T> {
        let turn = self.turns.acquire().await.ok();
        Lease { connection: lock(&self.unused).pop(), pool: self, _turn: turn }
    }
}

impl<T> Drop for Lease<'_, T> {
    fn drop(&mut self) {
        lock(&self.pool.unused).extend(self.connection.take());
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
