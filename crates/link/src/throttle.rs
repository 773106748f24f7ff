//! Keeps a peer from filling the log.

use std::fmt::Display;
use std::sync::Mutex;
use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_secs(5);

/// Logs a warning at most once in five seconds.
#[derive(Default)]
pub struct Throttle(Mutex<Option<Instant>>);

impl Throttle {
    pub fn warn(&self, warning: impl Display) {
        if let Ok(mut last) = self.0.lock()
            && last.is_none_or(|last| eywa_clock::since(last) >= PAUSE)
        {
            *last = Some(eywa_clock::instant());
            tracing::warn!("{warning}");
        }
    }
}
