//! What the service keeps: its queries in SQLite, and their reports in a log beside it.
//!
//! All queries share the log, so one write and one sync commit the reports of many. A commit also
//! says where its query stands. So after a crash it is known which reports to make again, and no
//! reader has seen one that is not stored. Each query's [`Ledger`] sums up its frames. SQLite gets
//! a snapshot of the ledgers whenever the log has grown by a segment, and at a clean stop, so a
//! start reads little of the log, and the file alone has enough for numbers never to go back.
//!
//! The store has no thread. Writers take turns, and readers need only a ledger and the log's files.

mod cursor;
mod disk;
mod ledger;
mod migrate;
mod queries;
mod record;
mod set_aside;
mod standing;
#[cfg(test)]
mod tests;

pub(crate) use cursor::{NumberedReport, ReportCursor};
pub(crate) use ledger::{Delivery, Ledger, Position, ReportsEnd};
pub(crate) use queries::StoredQuery;
pub(crate) use record::{ReportCommit, Tally, has_content, is_element, is_sendable};
pub(crate) use set_aside::{OutputId, Refusals};
pub(crate) use standing::Standing;

use crate::tasks::blocking;
use disk::{Books, Disk};
use eywa_log::{Lock, Segments};
use eywa_model::{Diagnostic, Place, Result, Time};
use rusqlite::{Connection, OpenFlags, Params, Row};
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;
use tokio::sync::{Mutex, Semaphore, watch};

/// What can fail in SQLite or in the log.
type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub(crate) struct Store {
    path: PathBuf,
    pub keep: u64,
    /// Tells this store's reports from those of any other.
    pub identity: u64,
    /// The latest time of day at which an earlier process registered a query or stored a report.
    pub last_noted: Time,
    segments: Segments<1>,
    readers: Semaphore,
    /// `None` once the store is closed.
    disk: Mutex<Option<(Disk, Lock)>>,
}

/// A query's place in the store. It lasts through replacements of the query.
pub(crate) struct Account {
    pub id: i64,
    pub ledger: watch::Sender<Ledger>,
}

/// A connection whose statements are prepared only once.
struct Db<'a>(&'a Connection);

impl Store {
    /// Opens or makes the file and its folder, and locks them against other services. It keeps
    /// about `keep` bytes of reports for each query. `spools` is the folder in which earlier
    /// versions kept a second copy of the reports.
    pub fn open(path: &Path, keep: u64, spools: Option<&Path>) -> Result<Self> {
        let (disk, lock) = open(path, keep, spools).map_err(|error| {
            Diagnostic::new(format!("cannot open the service's store: {error}"))
                .at(Place::new(path.display(), 0, 0))
                .help("each service needs a file of its own, in a folder that exists: see --store")
        })?;
        let noted = disk.books.accounts.values().map(|own| own.ledger.borrow().last_noted());
        Ok(Self {
            last_noted: noted.fold(Time::START, Time::max),
            path: path.to_owned(),
            keep,
            identity: disk.books.identity,
            segments: disk.books.log.segments().clone(),
            readers: Semaphore::new(4),
            disk: Mutex::new(Some((disk, lock))),
        })
    }

    /// Tells this store from all others, and from its own copies too, which have its `identity`.
    pub fn instance(&self) -> u64 {
        let made = self.path.metadata().and_then(|file| file.created()).ok();
        let made = made.and_then(|time| Some(time.duration_since(UNIX_EPOCH).ok()?.as_nanos()));
        let path = self.path.canonicalize().ok().filter(|_| made.is_none());
        eywa_model::origin(&[&format!("{} {made:?} {path:?}", self.identity)])
    }

    /// Where the session keeps its checkpoints.
    pub fn checkpoints(&self) -> PathBuf {
        folder_of(&self.path).join("checkpoints")
    }

    /// Writes a last snapshot, moves SQLite's write-ahead log into the file, and unlocks it.
    pub async fn close(&self) {
        let Some((mut disk, _lock)) = self.disk.lock().await.take() else { return };
        // The progress of queries that report nothing is in no frame.
        disk.books.changed.extend(disk.books.accounts.keys());
        blocking(move || disk.tidy());
    }

    /// Stores the commits of some queries. After an error none of them is stored.
    pub async fn commit(&self, commits: &[(i64, ReportCommit)]) -> Result<()> {
        self.with(|disk| Ok(disk.books.commit(commits).map(|()| disk.tidy_if_due())?)).await
    }

    /// Notes how far an output has come.
    pub async fn deliver(&self, output: OutputId, delivery: Delivery) -> Result<()> {
        self.with(|disk| {
            disk.books.deliver(output.query, output.position, delivery)?;
            disk.tidy_if_due();
            Ok(())
        })
        .await
    }

    /// Does `work` once it is this caller's turn.
    async fn with<T>(&self, work: impl FnOnce(&mut Disk) -> Fallible<T>) -> Result<T> {
        let mut disk = self.disk.lock().await;
        let (disk, _) = disk.as_mut().ok_or_else(|| self.failed(&"it is closed"))?;
        blocking(|| work(disk)).map_err(|error| self.failed(&error))
    }

    /// The same for one transaction that does not concern the ledgers.
    async fn with_sql<T>(&self, work: impl FnOnce(&Db<'_>) -> rusqlite::Result<T>) -> Result<T> {
        self.with(|disk| {
            let transaction = disk.connection.transaction()?;
            let outcome = work(&Db(&transaction))?;
            Ok(transaction.commit().map(|()| outcome)?)
        })
        .await
    }

    fn failed(&self, error: &dyn Display) -> Diagnostic {
        let place = Place::new(self.path.display(), 0, 0);
        Diagnostic::new(format!("the service's store failed: {error}")).at(place)
    }
}

impl Account {
    fn new(id: i64, ledger: Ledger) -> Arc<Self> {
        Arc::new(Self { id, ledger: watch::Sender::new(ledger) })
    }

    pub fn last_number(&self) -> u64 {
        self.ledger.borrow().tally.reports
    }

    /// Notes the progress of a query whose reports are all stored. That writes nothing, and wakes
    /// nobody.
    pub fn advance(&self, position: Position) {
        self.ledger.send_if_modified(|ledger| {
            ledger.position = position;
            false
        });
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

    /// The first column of the only row, or 0 if there is none.
    fn number(&self, sql: &str, params: impl Params) -> rusqlite::Result<u64> {
        Ok(self.all(sql, params, |row| row.get(0))?.pop().unwrap_or(0))
    }

    /// Gives the bytes that it has written.
    fn put_ledger(&self, query: i64, ledger: &[u8]) -> rusqlite::Result<u64> {
        self.execute("REPLACE INTO ledgers VALUES (?, ?)", (query, ledger))?;
        Ok(ledger.len() as u64)
    }
}

/// The folder of the log and the checkpoints: `eywa.state` for `eywa.db`.
fn folder_of(store: &Path) -> PathBuf {
    match store.extension().is_some_and(|extension| extension == "db") {
        true => store.with_extension("state"),
        false => store.with_added_extension("state"),
    }
}

fn open(path: &Path, keep: u64, spools: Option<&Path>) -> Fallible<(Disk, Lock)> {
    // The URLs of outputs may hold passwords.
    let mut file = std::fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
    if !path.exists() {
        file.create_new(true).write(true).open(path)?;
    }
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
    let folder = folder_of(path);
    let lock = Lock::take(&folder)?.ok_or_else(|| format!("{} is locked", folder.display()))?;
    let reports = folder.join("reports");
    migrate::migrate(&mut connection, &reports, spools)?;
    let books = Books::load(&Db(&connection), &reports, keep)?;
    let is_named = Db(&connection).number("SELECT log FROM snapshot", [])? == books.identity;
    let mut disk = Disk { connection, books };
    match disk.snapshot(|_| Ok(())) {
        Err(error) if !is_named => Err(error),
        // Even on a full disk the service starts, delivers its reports, and says what is wrong.
        _ => Ok((disk, lock)),
    }
}
