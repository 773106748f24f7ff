//! The messages that receivers have refused for good.
//!
//! Each is copied, so that it outlives its report. It can be queued to be sent again.

use super::ledger::BACKLOG;
use super::{Db, Store};
use crate::outputs::{OutputMessage, Selection, SetAside};
use eywa_model::{Result, Time};
use rusqlite::params;

/// A page ends with the message that reaches this many bytes, or this many messages.
const PAGE: (usize, usize) = (1_000_000, 256);
/// Matches the rows that a query's id and a [`Selection`] choose.
const SELECTED: &str =
    "query = ?1 AND (?2 IS NULL OR position + 1 = ?2) AND (?3 IS NULL OR number = ?3)";
/// Matches the rows of one output.
const OWN: &str = "query = ?1 AND position = ?2";

#[derive(Clone, Copy)]
pub(crate) struct OutputId {
    pub query: i64,
    /// Its place among the query's outputs, from 0.
    pub position: usize,
}

/// What one output has set aside.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Refusals {
    pub count: u64,
    /// How many of them are to be sent again.
    pub queued: u64,
    /// The number of the latest one's report, and why it was refused.
    pub latest: Option<(u64, String)>,
}

impl Store {
    pub async fn refusals(&self, OutputId { query, position }: OutputId) -> Result<Refusals> {
        // SQLite takes `cause` from the row that has the maximum.
        let select = format!(
            "SELECT count(*), coalesce(sum(queued), 0), max(number), cause FROM set_aside WHERE {OWN}"
        );
        let read = |row: &rusqlite::Row<'_>| {
            let (count, queued, number, cause) = row.try_into()?;
            Ok(Refusals { count, queued, latest: Option::zip(number, cause) })
        };
        self.with_sql(|db| Ok(db.all(&select, (query, position), read)?.pop().unwrap_or_default()))
            .await
    }

    /// The oldest message that is to be sent again.
    pub async fn next_queued(&self, output: OutputId) -> Result<Option<OutputMessage>> {
        let select = format!(
            "SELECT number, part, route, message, iif(is_flawed, cause, NULL) FROM set_aside WHERE {OWN} AND queued
            ORDER BY number, part LIMIT 1"
        );
        let read = |row: &rusqlite::Row<'_>| {
            let (number, part, route, body, flaw) = row.try_into()?;
            Ok(OutputMessage { number, part, route, body, flaw, is_resent: true })
        };
        self.with_sql(|db| Ok(db.all(&select, (output.query, output.position), read)?.pop())).await
    }

    /// Forgets a message that the receiver has taken after all.
    pub async fn clear_set_aside(&self, output: OutputId, message: &OutputMessage) -> Result<()> {
        let delete = format!("DELETE FROM set_aside WHERE {OWN} AND number = ?3 AND part = ?4");
        let values = (output.query, output.position, message.number, message.part);
        self.with_sql(|db| db.execute(&delete, values).map(drop)).await
    }

    /// Sets a message aside, or leaves it there. Gives how many older ones it had to delete, to
    /// stay within the backlog.
    pub async fn set_aside(
        &self,
        output: OutputId,
        message: &OutputMessage,
        cause: &str,
    ) -> Result<u64> {
        let OutputId { query, position } = output;
        let OutputMessage { number, part, route, body, flaw, .. } = message;
        let insert = "INSERT INTO set_aside
            (query, position, number, part, refused_at, cause, route, message, is_flawed)
            SELECT id, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9 FROM queries WHERE id = ?1
            ON CONFLICT DO UPDATE SET queued = 0, refused_at = ?5, cause = ?6";
        let evict = format!(
            "DELETE FROM set_aside WHERE id = (SELECT id FROM set_aside
                WHERE {OWN} AND number < ?3 ORDER BY number, part LIMIT 1)
            AND (SELECT sum(octet_length(message)) FROM set_aside WHERE {OWN}) > ?4"
        );
        let room = i64::try_from(self.keep.saturating_mul(BACKLOG)).unwrap_or(i64::MAX);
        self.with_sql(|db| {
            let now = Time::now().0;
            db.execute(
                insert,
                params![query, position, number, part, now, cause, route, body, flaw.is_some()],
            )?;
            let mut evicted = 0;
            // Adding up the sizes reads every row, so a long list is looked at only now and then.
            let is_due = room < 1 << 20 || fastrand::u8(..64) == 0;
            while is_due && db.execute(&evict, params![query, position, number, room])? > 0 {
                evicted += 1;
            }
            Ok(evicted)
        })
        .await
    }

    /// The next few chosen messages, after the one with the id `after`.
    pub async fn list_set_aside(
        &self,
        query: i64,
        which: Selection,
        after: i64,
    ) -> Result<Vec<SetAside>> {
        let select = format!(
            "SELECT id, position + 1, number, refused_at, cause, queued, message FROM set_aside
            NOT INDEXED WHERE {SELECTED} AND id > ?4 ORDER BY id"
        );
        self.with_sql(|db| {
            let mut statement = db.0.prepare_cached(&select)?;
            let mut rows = statement.query((query, which.output, which.number, after))?;
            let (mut page, mut bytes) = (Vec::new(), 0);
            while let Some(row) = rows.next()?.filter(|_| bytes < PAGE.0 && page.len() < PAGE.1) {
                let (id, output, number, time, cause, queued, message) = row.try_into()?;
                let refused_at = Time(time).to_string();
                let row = SetAside { id, output, number, refused_at, cause, queued, message };
                bytes += row.message.len();
                page.push(row);
            }
            Ok(page)
        })
        .await
    }

    /// Queues the chosen messages to be sent again, and gives their count.
    pub async fn queue_set_aside(&self, query: i64, which: Selection) -> Result<usize> {
        let update = format!("UPDATE set_aside SET queued = 1 WHERE {SELECTED}");
        self.with_sql(|db| db.execute(&update, (query, which.output, which.number))).await
    }

    /// Deletes the chosen messages, and gives their count.
    pub async fn discard_set_aside(&self, query: i64, which: Selection) -> Result<usize> {
        let delete = format!("DELETE FROM set_aside WHERE {SELECTED}");
        self.with_sql(|db| db.execute(&delete, (query, which.output, which.number))).await
    }
}

impl Db<'_> {
    /// Moves the messages of the outputs that stay to their new places, and deletes the others.
    pub(super) fn renumber_set_aside(
        &self,
        query: i64,
        kept: &[Option<usize>],
    ) -> rusqlite::Result<()> {
        // Negative places are free, so no two outputs share one on the way.
        self.execute("UPDATE set_aside SET position = -1 - position WHERE query = ?", [query])?;
        let update = "UPDATE set_aside SET position = ? WHERE query = ? AND position = -1 - ?";
        for (new, old) in kept.iter().enumerate() {
            self.execute(update, (new, query, old))?;
        }
        self.execute("DELETE FROM set_aside WHERE query = ? AND position < 0", [query]).map(drop)
    }
}
