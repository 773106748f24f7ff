//! The signals that end a run in good order.

use eywa::{Diagnostic, Result};
use std::sync::Arc;

/// Calls `stop` at SIGINT, at SIGTERM, and at the SIGHUP of a terminal that is closed.
pub fn on_stop(stop: impl Fn() + Send + Sync + 'static) -> Result<()> {
    let stop = Arc::new(stop);
    if hangup_would_kill() {
        let stop = stop.clone();
        eywa_link::on_hangup(move || stop()).map_err(|error| Diagnostic::new(error.message))?;
    }
    eywa_net::on_signal(move || stop())
}

/// Under `nohup` SIGHUP is ignored, and a handler would undo that. Only Linux tells which it is
/// without unsafe code, so elsewhere the signal is left alone.
fn hangup_would_kill() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    // The mask's lowest bit is signal 1.
    ignored
        .and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok())
        .is_some_and(|it| it & 1 == 0)
}
