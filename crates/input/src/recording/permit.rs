//! Bounds the threads that read sections, since each holds its file open and some rows ahead.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// So many files are read by sections at once. One thread reads each further file.
const FILES: usize = 4;

static TAKEN: AtomicUsize = AtomicUsize::new(0);

pub(super) struct SectionsPermit(());

impl SectionsPermit {
    pub fn take() -> Option<Self> {
        TAKEN
            .fetch_update(Relaxed, Relaxed, |taken| (taken < FILES).then_some(taken + 1))
            .ok()
            .map(|_| Self(()))
    }
}

impl Drop for SectionsPermit {
    fn drop(&mut self) {
        TAKEN.fetch_sub(1, Relaxed);
    }
}
