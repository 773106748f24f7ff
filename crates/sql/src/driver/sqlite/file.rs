//! Opens another program's database without making a file beside it.
//!
//! A database in WAL mode has a `-wal` and a `-shm` file while a program has it open. Even a
//! read-only connection makes them if they are absent, and leaves them. In a read-only folder that
//! fails, and files of another user's lock the database's owner out.
//!
//! So SQLite's usual way is taken only if both files are there. Otherwise no program is using the
//! database, and it is read without them. Should a program then open it, its changes go to the
//! `-wal` file, and the rows that are being read stay as they are until a checkpoint. That shows in
//! the database's time of modification, and the read then fails and is tried again.

use crate::driver::{LOCK_TIME, SqlFailure};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, ffi};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant, SystemTime};

/// File systems stamp files by a clock that may stand still for this long.
const CLOCK_TICK: Duration = Duration::from_millis(20);

pub(super) struct OpenFile {
    pub connection: Connection,
    path: PathBuf,
    /// The file as it was at first, if SQLite's locks do not protect what `connection` reads.
    unprotected: Option<FileStamp>,
    _lock: Option<Arc<SharedLock>>,
}

/// A file's length and time of modification.
type FileStamp = (u64, SystemTime);

/// Holds SQLite's shared lock on a database in WAL mode. No program can delete the `-wal` and `-shm`
/// files meanwhile, so they cannot go between a look at them and their use.
struct SharedLock {
    _holder: Mutex<Connection>,
}

/// The locks that this process holds. A second one on the same file could not be told from another
/// program's exclusive lock, so they are shared.
static LOCKS: Mutex<Vec<(PathBuf, Weak<SharedLock>)>> = Mutex::new(Vec::new());

impl OpenFile {
    pub fn new(path: &Path) -> Result<Self, SqlFailure> {
        // The two files lie beside the database itself, and not beside a link to it.
        let path = path.canonicalize().map_err(SqlFailure::passing)?;
        let lock = if cfg!(unix) { SharedLock::wait_for(&path)? } else { None };
        if lock.is_none() || is_in_use(&path) {
            return Ok(Self { connection: open(&path, "")?, path, unprotected: None, _lock: lock });
        }
        let stamp = stamp(&path)?;
        if stamp.1.elapsed().is_ok_and(|age| age < CLOCK_TICK) {
            // A change within the same tick would not show.
            std::thread::sleep(CLOCK_TICK);
        }
        let (connection, unprotected) = if is_in_use(&path) {
            (open(&path, "")?, None)
        } else if exists_beside(&path, "-wal") {
            (open_with_index_in_memory(&path)?, Some(stamp))
        } else {
            (open(&path, "immutable=1")?, Some(stamp))
        };
        Ok(Self { connection, path, unprotected, _lock: lock })
    }

    pub fn check_unchanged(&self) -> Result<(), SqlFailure> {
        match self.unprotected {
            Some(first) if stamp(&self.path)? != first => {
                Err(SqlFailure::passing("another program rewrote it while it was being read"))
            }
            _ => Ok(()),
        }
    }
}

impl SharedLock {
    /// `None` if the database is not in WAL mode.
    fn wait_for(path: &Path) -> rusqlite::Result<Option<Arc<Self>>> {
        let deadline = Instant::now() + LOCK_TIME;
        loop {
            match Self::take(path) {
                Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {
                    if Instant::now() > deadline {
                        // A connection that other code in this process keeps open also looks like
                        // a lock. It keeps the two files in place just as well.
                        return if is_in_use(path) { Ok(None) } else { Err(error) };
                    }
                    std::thread::sleep(Duration::from_millis(2));
                }
                outcome => return outcome,
            }
        }
    }

    /// In exclusive locking mode, a connection never gives up a lock. It takes the shared one to
    /// read the header, and if that says WAL, asks for the exclusive one before it touches another
    /// file. The system refuses that to a reader, so the connection is left with the shared lock.
    ///
    /// The file is not opened or locked directly, since closing it would drop every lock that SQLite
    /// holds on it in this process.
    fn take(path: &Path) -> rusqlite::Result<Option<Arc<Self>>> {
        let mut locks = LOCKS.lock().unwrap_or_else(PoisonError::into_inner);
        locks.retain(|(_, lock)| lock.strong_count() > 0);
        let mut on_this_file = locks.iter().filter(|(locked, _)| locked == path);
        if let Some(lock) = on_this_file.find_map(|(_, lock)| lock.upgrade()) {
            return Ok(Some(lock));
        }
        let holder = open(path, "")?;
        holder.busy_timeout(Duration::ZERO)?;
        holder.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
        match holder.pragma_query(None, "schema_version", |_| Ok(())) {
            Err(rusqlite::Error::SqliteFailure(code, _))
                if code.extended_code == ffi::SQLITE_IOERR_LOCK =>
            {
                let lock = Arc::new(Self { _holder: holder.into() });
                locks.push((path.to_owned(), Arc::downgrade(&lock)));
                Ok(Some(lock))
            }
            outcome => outcome.map(|()| None),
        }
    }
}

fn open(path: &Path, parameters: &str) -> rusqlite::Result<Connection> {
    let path = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let connection = Connection::open_with_flags(format!("file:{path}?{parameters}"), flags)?;
    connection.busy_timeout(LOCK_TIME)?;
    Ok(connection)
}

/// For a `-wal` file with no `-shm` file, as in a backup. SQLite does without that file in exclusive
/// locking mode, which a reader can only have where no locks are really taken.
fn open_with_index_in_memory(path: &Path) -> rusqlite::Result<Connection> {
    let connection = open(path, "vfs=unix-none")?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
    Ok(connection)
}

fn is_in_use(path: &Path) -> bool {
    exists_beside(path, "-wal") && exists_beside(path, "-shm")
}

fn exists_beside(path: &Path, suffix: &str) -> bool {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    Path::new(&name).exists()
}

fn stamp(path: &Path) -> Result<FileStamp, SqlFailure> {
    path.metadata().and_then(|file| Ok((file.len(), file.modified()?))).map_err(SqlFailure::passing)
}
