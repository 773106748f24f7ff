//! Queries, their numbered reports and the state of their outputs, in SQLite.
//!
//! A query's reports and its [`Position`] change in one transaction. So after a crash the position
//! says exactly which reports to make again, and no reader has seen one that is not stored.
//!
//! The store has no thread. Callers take turns, and each does its own work on the connection.

mod deliveries;
mod queries;
mod reports;
#[cfg(test)]
mod tests;

pub(crate) use deliveries::{Delivery, OutputId};
pub(crate) use queries::StoredQuery;
pub(crate) use reports::{Append, NewReport, Position, Readership};

use crate::tasks::blocking;
use eywa_model::{Diagnostic, Place, Result};
use rusqlite::{Connection, OpenFlags, Params, Row, TransactionBehavior};
use std::fmt::Display;
use std::path::{Path, PathBuf};
use tokio::sync::Mutex;

/// Each takes a store from one version to the next. An empty file has the version 0.
const MIGRATIONS: [&str; 3] =
    [include_str!("schema/1.sql"), include_str!("schema/2.sql"), include_str!("schema/3.sql")];
const VERSION: usize = MIGRATIONS.len();
/// Reports that an output has not delivered may take this many times the usual room.
const BACKLOG: i64 = 16;
/// A page of reports ends with the one that reaches this many bytes, or this many reports.
const PAGE: (usize, usize) = (1_000_000, 256);

pub(crate) struct Store {
    path: PathBuf,
    keep: i64,
    /// `None` once the store is closed.
    connection: Mutex<Option<Connection>>,
}

/// A transaction, whose statements are prepared only once.
struct Db<'a>(&'a Connection);

impl Store {
    /// Opens or makes the file, and locks it against other services. It keeps about `keep` bytes
    /// of reports for each query.
    pub fn open(path: &Path, keep: u64) -> Result<Self> {
        let failed = |error: &dyn Display| {
            Diagnostic::new(format!("cannot open the service's store: {error}"))
                .at(Place::new(path.display(), 0, 0))
                .help("each service needs a file of its own, in a folder that exists: see --store")
        };
        // The URLs of outputs may hold passwords.
        let mut file = std::fs::File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
        if !path.exists() {
            file.create_new(true).write(true).open(path).map_err(|error| failed(&error))?;
        }
        let (connection, version) = connect(path).map_err(|error| failed(&error))?;
        if usize::try_from(version) != Ok(VERSION) {
            return Err(failed(&format!("its version is {version}, and Eywa reads {VERSION}")));
        }
        let keep = keep.try_into().unwrap_or(i64::MAX);
        Ok(Self { path: path.to_owned(), keep, connection: Mutex::new(Some(connection)) })
    }

    /// Moves the write-ahead log into the file, and unlocks it.
    pub async fn close(&self) {
        let connection = self.connection.lock().await.take();
        blocking(|| drop(connection));
    }

    /// Does `work` in one transaction, once it is this caller's turn.
    async fn with<T>(&self, work: impl FnOnce(&Db<'_>) -> rusqlite::Result<T>) -> Result<T> {
        let failed = |error: &dyn Display| {
            let place = Place::new(self.path.display(), 0, 0);
            Diagnostic::new(format!("the service's store failed: {error}")).at(place)
        };
        let mut connection = self.connection.lock().await;
        let connection = connection.as_mut().ok_or_else(|| failed(&"it is closed"))?;
        let transact = || {
            let transaction = connection.transaction()?;
            let result = work(&Db(&transaction))?;
            transaction.commit().map(|()| result)
        };
        blocking(transact).map_err(|error| failed(&error))
    }

    fn backlog(&self) -> i64 {
        self.keep.saturating_mul(BACKLOG)
    }
}

impl Db<'_> {
    /// Gives the number of rows that changed.
    fn execute(&self, sql: &str, params: impl Params) -> rusqlite::Result<usize> {
        self.0.prepare_cached(sql)?.execute(params)
    }

    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Vec<T>> {
        self.0.prepare_cached(sql)?.query_map(params, read)?.collect()
    }

    /// The first column of the only row, if there is one.
    fn value<T: rusqlite::types::FromSql>(
        &self,
        sql: &str,
        params: impl Params,
    ) -> rusqlite::Result<Option<T>> {
        Ok(self.all(sql, params, |row| row.get(0))?.pop())
    }

    /// The first rows, up to a [`PAGE`]. Each takes `size` bytes.
    fn page<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
        size: impl Fn(&T) -> usize,
    ) -> rusqlite::Result<Vec<T>> {
        let (mut page, mut bytes) = (Vec::new(), 0);
        for row in self.0.prepare_cached(sql)?.query_map(params, read)? {
            let row = row?;
            bytes += size(&row);
            page.push(row);
            if bytes >= PAGE.0 || page.len() >= PAGE.1 {
                break;
            }
        }
        Ok(page)
    }
}

/// Makes the tables in an empty file or brings them up to date, and gives the file's version.
fn connect(path: &Path) -> rusqlite::Result<(Connection, i64)> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(std::time::Duration::from_secs(1))?;
    connection.set_prepared_statement_cache_capacity(32);
    for (name, value) in [
        ("locking_mode", "EXCLUSIVE"),
        ("journal_mode", "WAL"),
        ("synchronous", "FULL"),
        ("foreign_keys", "ON"),
    ] {
        connection.pragma_update(None, name, value)?;
    }
    let db = connection.transaction_with_behavior(TransactionBehavior::Exclusive)?;
    let number = |sql| db.query_row(sql, [], |row| row.get::<_, i64>(0));
    let found = number("PRAGMA user_version")?;
    // Tables with no version are another program's.
    if found > 0 || number("SELECT count(*) FROM sqlite_schema")? == 0 {
        for migration in MIGRATIONS.into_iter().skip(found.try_into().unwrap_or(usize::MAX)) {
            db.execute_batch(migration)?;
        }
    }
    let version = number("PRAGMA user_version")?;
    db.commit()?;
    Ok((connection, version))
}
