//! What became of the reports for each output.
//!
//! A report is pending until it is delivered, set aside or lost. One that is set aside is copied,
//! so that it outlives the trimming of its query's reports. It can be queued to be sent again.

use super::{Db, Store};
use crate::outputs::{Selection, SetAside};
use eywa_model::{Result, Time};
use rusqlite::params;

/// Matches the rows of `set_aside` that a query's id and a [`Selection`] choose.
const SELECTED: &str =
    "query = ?1 AND (?2 IS NULL OR position + 1 = ?2) AND (?3 IS NULL OR number = ?3)";

#[derive(Clone, Copy)]
pub(crate) struct OutputId {
    pub query: i64,
    /// Its place among the query's outputs, from 0.
    pub position: usize,
}

/// How far one output has come.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Delivery {
    /// The latest report that the receiver took.
    pub delivered: u64,
    /// No report up to this one is pending.
    pub handled: u64,
    pub pending: u64,
    pub lost: u64,
    pub set_aside: u64,
    /// How many of those that are set aside are to be sent again.
    pub queued: u64,
    /// The number of the latest report that is set aside, and why it is.
    pub last_refusal: Option<(u64, String)>,
}

impl Store {
    /// The state of each output of a query, in their order.
    pub async fn deliveries(&self, query: i64) -> Result<Vec<Delivery>> {
        let select = "SELECT delivered, handled, pending, lost, set_aside, (
                SELECT count(*) FROM set_aside WHERE query = ?1 AND position = o.position AND queued
            ), latest.number, latest.cause
            FROM outputs AS o LEFT JOIN set_aside AS latest ON latest.id = (
                SELECT id FROM set_aside WHERE query = ?1 AND position = o.position
                ORDER BY number DESC LIMIT 1
            ) WHERE o.query = ?1 ORDER BY o.position";
        self.with(|db| {
            db.all(select, [query], |row| {
                let (delivered, handled, pending, lost, set_aside, queued, number, cause) =
                    row.try_into()?;
                let last_refusal = Option::zip(number, cause);
                Ok(Delivery { delivered, handled, pending, lost, set_aside, queued, last_refusal })
            })
        })
        .await
    }

    /// The oldest report that is to be sent again: its number, and the message.
    pub async fn next_queued(&self, output: OutputId) -> Result<Option<(u64, String)>> {
        let select = "SELECT number, message FROM set_aside
            WHERE query = ? AND position = ? AND queued ORDER BY number LIMIT 1";
        let values = (output.query, output.position);
        self.with(|db| Ok(db.all(select, values, |row| row.try_into())?.pop())).await
    }

    /// Notes that the receiver took these pending reports.
    pub async fn deliver(&self, output: OutputId, numbers: &[u64]) -> Result<()> {
        self.with(|db| {
            numbers.iter().try_for_each(|number| settle(db, output, *number))?;
            numbers.last().map_or(Ok(()), |last| note_delivered(db, output, *last))
        })
        .await
    }

    /// Notes that the receiver took a report that was set aside.
    pub async fn deliver_again(&self, output: OutputId, number: u64) -> Result<()> {
        let delete = "DELETE FROM set_aside WHERE query = ? AND position = ? AND number = ?";
        self.with(|db| {
            db.execute(delete, params![output.query, output.position, number])?;
            note_delivered(db, output, number)
        })
        .await
    }

    /// Sets a pending report aside. The oldest ones are lost once they take more than the backlog.
    pub async fn set_aside(
        &self,
        output: OutputId,
        number: u64,
        message: &str,
        cause: &str,
    ) -> Result<()> {
        let OutputId { query, position } = output;
        let insert = "INSERT INTO set_aside (query, position, number, refused_at, cause, message)
            SELECT id, ?, ?, ?, ?, ? FROM queries WHERE id = ?";
        let evict = "DELETE FROM set_aside WHERE query = ?1 AND position = ?2 AND number < ?3
            AND number = (SELECT min(number) FROM set_aside WHERE query = ?1 AND position = ?2)
            AND (SELECT set_aside_bytes FROM outputs WHERE query = ?1 AND position = ?2) > ?4";
        let lose = "UPDATE outputs SET lost = lost + 1 WHERE query = ? AND position = ?";
        self.with(|db| {
            settle(db, output, number)?;
            db.execute(insert, params![position, number, Time::now().0, cause, message, query])?;
            while db.execute(evict, params![query, position, number, self.backlog()])? > 0 {
                db.execute(lose, params![query, position])?;
            }
            Ok(())
        })
        .await
    }

    /// Leaves a report that was refused once more set aside.
    pub async fn set_aside_again(&self, output: OutputId, number: u64, cause: &str) -> Result<()> {
        let update = "UPDATE set_aside SET queued = 0, refused_at = ?, cause = ?
            WHERE query = ? AND position = ? AND number = ?";
        let values = (Time::now().0, cause, output.query, output.position, number);
        self.with(|db| db.execute(update, values).map(drop)).await
    }

    /// The next few chosen reports that are set aside, after the one with the id `after`.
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
        let read = |row: &rusqlite::Row<'_>| {
            let (id, output, number, time, cause, queued, message) = row.try_into()?;
            let refused_at = Time(time).to_string();
            Ok(SetAside { id, output, number, refused_at, cause, queued, message })
        };
        let values = (query, which.output, which.number, after);
        self.with(|db| db.page(&select, values, read, |report| report.message.len())).await
    }

    /// Queues the chosen reports to be sent again, and gives their count.
    pub async fn queue_set_aside(&self, query: i64, which: Selection) -> Result<usize> {
        let update = format!("UPDATE set_aside SET queued = 1 WHERE {SELECTED}");
        self.with(|db| db.execute(&update, (query, which.output, which.number))).await
    }

    /// Deletes the chosen reports, and gives their count.
    pub async fn discard_set_aside(&self, query: i64, which: Selection) -> Result<usize> {
        let delete = format!("DELETE FROM set_aside WHERE {SELECTED}");
        self.with(|db| db.execute(&delete, (query, which.output, which.number))).await
    }
}

/// Takes a report off the pending ones. If it was trimmed while it was on its way to the receiver,
/// it has been counted as lost, which is taken back.
fn settle(db: &Db<'_>, output: OutputId, number: u64) -> rusqlite::Result<()> {
    let update = "UPDATE outputs SET handled = max(handled, ?1),
        pending = pending - (?1 > handled), lost = lost - (?1 <= handled)
        WHERE query = ?2 AND position = ?3";
    db.execute(update, (number, output.query, output.position)).map(drop)
}

fn note_delivered(db: &Db<'_>, output: OutputId, number: u64) -> rusqlite::Result<()> {
    let update =
        "UPDATE outputs SET delivered = max(delivered, ?) WHERE query = ? AND position = ?";
    db.execute(update, (number, output.query, output.position)).map(drop)
}
