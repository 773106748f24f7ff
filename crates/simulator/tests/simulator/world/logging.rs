//! Puts the product's log into the journal of the seed that wrote it.

use super::Process;
use std::cell::RefCell;
use std::io::{self, Write};

thread_local! {
    static PROCESS: RefCell<Option<Process>> = const { RefCell::new(None) };
}

/// Takes what this thread logs from now on as the log of `process`.
pub fn log_to(process: Process) {
    static SUBSCRIBED: std::sync::Once = std::sync::Once::new();
    SUBSCRIBED.call_once(|| {
        tracing_subscriber::fmt().with_writer(|| Lines).without_time().with_target(false).init();
    });
    PROCESS.set(Some(process));
}

struct Lines;

impl Write for Lines {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if let Some(process) = PROCESS.with_borrow(Clone::clone).filter(|own| !own.is_dead()) {
            let host = &process.world.story.hosts[process.host].name;
            let line = format!("{host} logs {}", String::from_utf8_lossy(line).trim());
            // No fault in a story is one that a user would have to mend.
            if line.contains("logs ERROR") && !process.life.read(|life| life.is_ending) {
                process.world.fail(line);
            } else {
                process.world.note(line);
            }
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
