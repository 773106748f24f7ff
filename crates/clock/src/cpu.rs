//! The processor time that work is charged with.

use std::time::Duration;

/// The processor time that this thread has used. It stands still under a simulator, so that a seed
/// gives the same run on any machine.
pub fn cpu_time() -> Duration {
    if crate::current().is_some() { Duration::ZERO } else { of_thread() }
}

#[cfg(unix)]
fn of_thread() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    time.try_into().unwrap_or_default()
}

/// The time that has passed stands in for it.
#[cfg(not(unix))]
fn of_thread() -> Duration {
    static START: std::sync::LazyLock<std::time::Instant> =
        std::sync::LazyLock::new(std::time::Instant::now);
    START.elapsed()
}
