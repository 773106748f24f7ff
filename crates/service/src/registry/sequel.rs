//! Where a replacement begins: at the old query's end, or else at its beginning.

use crate::entry::RegistryEntry;
use crate::registration::Registration;
use eywa_model::{Diagnostic, Result};

pub(super) enum Sequel {
    /// It reports from where the old one stopped. The warning is about a `since` that it ignores.
    GoesOn(Option<Diagnostic>),
    /// The old one has finished, so no instant would be left, and its results would stand for good.
    StartsOver,
}

impl Sequel {
    /// `skips_history` says that one of the new outputs is not to get reports about the past.
    pub fn of(old: &RegistryEntry, new: &Registration, skips_history: bool) -> Result<Self> {
        let position = old.account.ledger.borrow().position;
        let (before, after) = (old.registration.options()?, new.options()?);
        let has_new_since = after.history.is_some() && after.history != before.history;
        let ends_later = before.until.is_some_and(|old| after.until.is_none_or(|new| new > old));
        let asks_anew = has_new_since
            || new.query != old.registration.query
            || (after.changes, after.lasting) != (before.changes, before.lasting);
        if !position.finished || ends_later || !asks_anew {
            let is_passed = has_new_since && after.history < position.progress;
            let ignored = Diagnostic::new(
                "`since` gives no earlier reports: a replacement reports from where the old query \
                 stopped",
            );
            let ignored =
                ignored.help("to report on the past, drop the query and register it again");
            Ok(Self::GoesOn(is_passed.then_some(ignored)))
        } else if skips_history {
            Err(Diagnostic::new(
                "the query has finished, so its replacement would start over, and send its history \
                 to a topic or a webhook",
            )
            .help("drop the query and register it again"))
        } else {
            Ok(Self::StartsOver)
        }
    }
}
