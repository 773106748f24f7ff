//! Appending, trimming and reading a query's reports.

use super::{Db, Store};
use eywa_model::{Iri, Result, Time};
use rusqlite::params;

/// How far a query has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Position {
    /// When the query was registered. It goes back if that time was read from a wrong clock.
    pub since: Time,
    pub last_number: u64,
    /// Every report before this time has been made.
    pub progress: Option<Time>,
    /// How many reports have been made at that very time.
    pub at_progress: u64,
    pub finished: bool,
}

/// A query's new reports, of which the last has the position's number.
pub(crate) struct Append<'a> {
    pub id: i64,
    pub reports: &'a [NewReport],
    pub position: Position,
    /// The streams that its labels have matched, if they have changed.
    pub members: Option<&'a [Iri]>,
}

#[derive(Clone)]
pub(crate) struct NewReport {
    /// The report in the `jsonl` format.
    pub line: String,
    pub is_for_outputs: bool,
}

/// Who reads reports.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Readership {
    /// They see every report.
    Watchers,
    Outputs,
}

impl Store {
    pub async fn append(&self, appends: &[Append<'_>]) -> Result<()> {
        self.with(|db| appends.iter().try_for_each(|append| self.append_one(db, append))).await
    }

    fn append_one(&self, db: &Db<'_>, append: &Append<'_>) -> rusqlite::Result<()> {
        let Append { id, reports, position, members } = *append;
        let Position { since, last_number, progress, at_progress, finished } = position;
        let size: i64 = reports.iter().map(|report| report.line.len() as i64).sum();
        let update = "UPDATE queries SET since = ?, last_number = ?, progress = ?, at_progress = ?,
            finished = ?, bytes = bytes + ? WHERE id = ? RETURNING bytes";
        let values = params![
            since.0,
            last_number,
            progress.map(|time| time.0),
            at_progress,
            finished,
            size,
            id
        ];
        // With no row, the query was dropped while its reports were being made.
        let Some(bytes) = db.value::<i64>(update, values)? else { return Ok(()) };
        if let Some(members) = members {
            db.execute("DELETE FROM members WHERE query = ?", [id])?;
            for member in members {
                db.execute("INSERT INTO members VALUES (?, ?)", params![id, &**member])?;
            }
        }
        if reports.is_empty() {
            return Ok(());
        }
        let (before, mut start) = (last_number - reports.len() as u64, bytes - size);
        let for_outputs = reports.iter().filter(|report| report.is_for_outputs).count();
        let owe = "UPDATE outputs SET handled = iif(pending = 0, ?, handled), pending = pending + ?
            WHERE query = ?";
        db.execute(owe, params![before, for_outputs, id])?;
        // Trimming comes first, so that the newest reports stay however large they are.
        self.trim(db, id, start)?;
        let mut insert = db.0.prepare_cached("INSERT INTO reports VALUES (?, ?, ?, ?, ?)")?;
        for (NewReport { line, is_for_outputs }, number) in reports.iter().zip(before + 1..) {
            insert.execute(params![id, number, start, line, is_for_outputs])?;
            start += line.len() as i64;
        }
        Ok(())
    }

    /// Deletes the oldest reports, and counts as lost those that an output still needed.
    fn trim(&self, db: &Db<'_>, id: i64, bytes: i64) -> rusqlite::Result<()> {
        if bytes <= self.keep {
            return Ok(());
        }
        let oldest = "SELECT number FROM reports WHERE query = ?1 AND (
                start + octet_length(line) > ?2
                OR start >= ?3 AND number > (SELECT min(handled) FROM outputs WHERE query = ?1)
            ) ORDER BY number LIMIT 1";
        let limits = [id, bytes - self.keep.max(1), bytes.saturating_sub(self.backlog())];
        let Some(oldest) = db.value::<i64>(oldest, limits)? else { return Ok(()) };
        let lose = "UPDATE outputs SET handled = ?2 - 1, (pending, lost) = (
                SELECT pending - count(*), lost + count(*) FROM reports
                WHERE query = ?1 AND number > handled AND number < ?2 AND for_outputs
            ) WHERE query = ?1 AND handled < ?2 - 1";
        db.execute(lose, [id, oldest])?;
        db.execute("DELETE FROM reports WHERE query = ? AND number < ?", [id, oldest]).map(drop)
    }

    /// The next few reports after the one with this number, each with its own.
    pub async fn reports(
        &self,
        id: i64,
        after: u64,
        readership: Readership,
    ) -> Result<Vec<(u64, String)>> {
        let select = "SELECT number, line FROM reports
            WHERE query = ? AND number > ? AND (for_outputs OR ?) ORDER BY number";
        let after = i64::try_from(after).unwrap_or(i64::MAX);
        let values = (id, after, readership == Readership::Watchers);
        let size = |(_, line): &(u64, String)| line.len();
        self.with(|db| db.page(select, values, |row| row.try_into(), size)).await
    }
}
