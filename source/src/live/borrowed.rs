//! The spool of a node that stays, as a node that writes nothing reads it for history.
//!
//! The stream's own log goes on at the position where the spool ends. If its input cannot be
//! opened, as when the other node listens on its port, it follows the spool instead.

use super::log::LiveLog;
use crate::mailbox::spawn;
use crate::spool::{SpoolReader, SpoolView};
use eywa_input::Supply;
use eywa_model::{Diagnostic, Duration, Result, Time};
use std::sync::Arc;

/// How often a spool that is followed is looked at.
const POLL: Duration = Duration::from_millis(100);
/// How long the other node may take to store a row that has arrived.
const STORING: Duration = Duration::from_millis(250);

impl LiveLog {
    /// Takes over where the spool ends, before the first work function begins.
    pub(super) fn borrow_spool(&self, for_history: bool) {
        let Some(directory) = self.lender.lock().take() else { return };
        let scanned = SpoolView::scan(&directory, self.table.clone());
        let (spool, mut head) = match scanned.and_then(|spool| Ok((spool.last_head()?, spool))) {
            Ok((Some(head), spool)) => (spool, head),
            Err(error) if for_history => {
                return tracing::warn!("<{}> has no history: {error}", self.iri);
            }
            _ => return,
        };
        // A followed file goes on where the spool ends. A session at a server is the other node's.
        head.checkpoint.take_if(|_| !for_history || self.supply != Some(Supply::Kept));
        self.spool.set(spool).ok();
        self.write(|end| end.go_on_after(self, head, for_history)).ok();
    }

    /// Follows the spool if history was asked of it, and else fails with the input's `error`.
    pub(super) fn follow_spool(self: &Arc<Self>, error: Diagnostic) -> Result<()> {
        let spool = self.spool.get().filter(|_| self.tail.lock().history_reach.is_some());
        let Some(spool) = spool.cloned() else { return Err(error) };
        let (iri, directory) = (&self.iri, spool.directory().display());
        tracing::info!(
            "<{iri}> follows the spool {directory}, since its input is taken: {}",
            error.message
        );
        let (log, mut reader) = (self.clone(), spool.reader());
        self.tail.lock().spooled_until = u64::MAX;
        self.write(|end| end.watermark.hear_until(Time::START))?;
        spawn("eywa-input", move || {
            while !log.is_closed() {
                match log.copy_new_commits(&spool, &mut reader) {
                    Ok(()) => eywa_clock::sleep(POLL.to_std()),
                    Err(_) if log.is_closed() => {}
                    Err(error) => log.fail(error),
                }
            }
        })
    }

    fn copy_new_commits(&self, spool: &SpoolView, reader: &mut SpoolReader) -> Result<()> {
        let (looked, mut position) = (self.read_clock().stamp, self.tail.lock().next);
        spool.rescan()?;
        while let Some((head, rows)) = reader.read(position)? {
            position = head.next;
            self.write(|end| end.copy(self, head, rows))?;
            self.wait_for_room();
        }
        if self.write(|end| end.watermark.hear_until(looked - STORING))? {
            self.mailbox.nudge();
        }
        Ok(())
    }
}
