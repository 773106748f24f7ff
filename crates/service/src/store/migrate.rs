//! Brings a store up to the present version. Up to version 3, reports were rows in SQLite.
//!
//! All of it is one transaction. After a crash on the way, the next start begins the log anew.

use super::disk::Books;
use super::{Account, Db, Delivery, Fallible, Ledger, Position, ReportCommit, Standing};
use crate::registration::Registration;
use eywa_format::{Heading, Line};
use eywa_model::Time;
use rusqlite::{Connection, TransactionBehavior};
use std::path::Path;

/// Each takes a store from one version to the next. An empty file has the version 0.
pub(super) const SCHEMAS: [&str; 4] = [
    include_str!("schema/1.sql"),
    include_str!("schema/2.sql"),
    include_str!("schema/3.sql"),
    include_str!("schema/4.sql"),
];
const VERSION: usize = SCHEMAS.len();
/// The most reports that are committed with one sync.
const GROUP: usize = 4096;

pub(super) fn migrate(
    connection: &mut Connection,
    folder: &Path,
    spools: Option<&Path>,
) -> Fallible<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Exclusive)?;
    let db = &Db(&transaction);
    let version = usize::try_from(db.number("PRAGMA user_version", [])?)?;
    if version == VERSION {
        return Ok(());
    }
    // Tables with no version are another program's.
    if version > VERSION || version == 0 && db.number("SELECT count(*) FROM sqlite_schema", [])? > 0
    {
        return Err(format!("its version is {version}, and Eywa reads {VERSION}").into());
    }
    SCHEMAS[version..3].iter().try_for_each(|schema| transaction.execute_batch(schema))?;
    let queries: Vec<(i64, String)> =
        db.all("SELECT id, iri FROM queries ORDER BY id", [], |row| row.try_into())?;
    // Nothing is trimmed before the outputs' places are known.
    let mut books = Books::open(folder, 0, u64::MAX)?;
    queries.iter().try_for_each(|(id, _)| move_query(db, &mut books, *id))?;
    transaction.execute_batch(SCHEMAS[3])?;
    books.save(db)?;
    transaction.commit()?;
    if !queries.is_empty() {
        // This only gives room back, and needs some itself.
        connection.execute_batch("VACUUM").ok();
    }
    for (spools, (_, iri)) in spools.into_iter().cycle().zip(&queries) {
        std::fs::remove_dir_all(spools.join(spool_name(iri))).ok();
    }
    Ok(())
}

fn move_query(db: &Db<'_>, books: &mut Books, id: i64) -> Fallible<()> {
    let select = "SELECT registration, since, last_number, progress, at_progress > 0, finished,
        coalesce((SELECT min(number) - 1 FROM reports WHERE query = id), last_number),
        coalesce((SELECT min(start) FROM reports WHERE query = id), bytes) = 0
        FROM queries WHERE id = ?";
    let (registration, since, last, progress, is_reported, finished, evicted, is_whole) =
        db.0.query_row(select, [id], |row| {
            <(String, i64, u64, Option<i64>, bool, bool, u64, bool)>::try_from(row)
        })?;
    let registration: Registration = serde_json::from_str(&registration)?;
    let heading = registration.parse().map(|query| Heading::new(&query)).ok();
    let registered = Time(since);
    let progress = progress.map(|at| if is_reported { Time(at).next() } else { Time(at) });
    let position = Position { registered, progress, finished, ..Position::default() };

    let mut ledger = Ledger::new(registered, evicted);
    let sums = heading.as_ref().filter(|_| registration.reports_changes() && is_whole);
    ledger.standing = sums.map(Standing::new);
    let members = "SELECT iri FROM members WHERE query = ? ORDER BY iri";
    ledger.members = db.all(members, [id], |row| Ok(row.get::<_, String>(0)?.as_str().into()))?;
    let outputs = "SELECT delivered, handled, lost FROM outputs WHERE query = ? ORDER BY position";
    let outputs: Vec<(u64, u64, u64)> = db.all(outputs, [id], |row| row.try_into())?;
    let mut handled = vec![ledger.tally; outputs.len()];
    let mut tally = ledger.tally;
    let account = Account::new(id, ledger);
    books.accounts.insert(id, account.clone());

    let page = "SELECT line FROM reports WHERE query = ? AND number > ? ORDER BY number LIMIT ?";
    while tally.reports < last {
        let lines: Vec<String> = db.all(page, (id, tally.reports, GROUP), |row| row.get(0))?;
        if lines.is_empty() {
            return Err(format!("the report {} of a query is missing", tally.reports + 1).into());
        }
        let mut commits = Vec::new();
        for line in lines {
            let line = Line::parse(&line)?;
            let columns = heading.as_ref().map_or_else(|| line.variables(), |h| h.columns.clone());
            let report = line.into_report(&columns)?;
            tally = tally.with(&report);
            for (handled, (_, number, _)) in handled.iter_mut().zip(&outputs) {
                *handled = if tally.reports <= *number { tally } else { *handled };
            }
            // When it was stored is not known, but it was after both of these.
            let stored_at = report.time.max(registered);
            let commit = ReportCommit::new(position, columns.into(), vec![report]);
            commits.push((id, ReportCommit { stored_at, ..commit }));
        }
        books.commit(&commits)?;
    }
    account.ledger.send_modify(|ledger| {
        let delivery = |((delivered, _, lost), handled)| Delivery {
            delivered,
            handled,
            lost,
            ..Delivery::default()
        };
        ledger.position = position;
        ledger.deliveries = outputs.into_iter().zip(handled).map(delivery).collect();
    });
    books.changed.insert(id);
    Ok(())
}

/// The folder in which a node spooled the stream of a query's reports.
fn spool_name(iri: &str) -> String {
    let last = iri.rsplit(['/', '#', ':']).next().unwrap_or_default();
    let name: String = last.chars().filter(char::is_ascii_alphanumeric).take(40).collect();
    format!("{name}-{:016x}", eywa_model::origin(&[iri]))
}
