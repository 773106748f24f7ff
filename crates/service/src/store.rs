//! Queries and their numbered reports, in SQLite.
//!
//! A query's reports and its [`Position`] change in one transaction. So after a crash the position
//! says exactly which reports to make again, and no reader has seen one that is not stored.

use eywa_model::{Diagnostic, Iri, Place, Result, Time};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteLockingMode, SqliteSynchronous};
use sqlx::{Connection, Row, SqliteConnection, query, query_as, query_scalar};
use std::path::{Path, PathBuf};
use tokio::sync::Mutex;

/// Each takes a store from one version to the next. An empty file has the version 0.
const MIGRATIONS: [&str; 2] = [include_str!("schema/1.sql"), include_str!("schema/2.sql")];
const VERSION: i64 = MIGRATIONS.len() as i64;
/// Reports that an output has not delivered may take this many times the usual room.
const BACKLOG: i64 = 16;

pub(crate) struct Store {
    path: PathBuf,
    keep: i64,
    connection: Mutex<SqliteConnection>,
}

/// How far a query has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Position {
    pub last_number: u64,
    /// Every report before this time has been made.
    pub progress: Option<Time>,
    /// How many reports have been made at that very time.
    pub at_progress: u64,
    pub finished: bool,
}

pub(crate) struct StoredQuery {
    pub id: i64,
    pub iri: String,
    pub registration: String,
    pub since: Time,
    pub position: Position,
    /// For each output, the latest report that it has delivered.
    pub delivered: Vec<u64>,
    /// The streams that its labels have matched.
    pub members: Vec<Iri>,
}

/// A query's new reports, of which the last has the position's number.
pub(crate) struct Append<'a> {
    pub id: i64,
    pub lines: &'a [String],
    pub position: Position,
    /// If they have changed.
    pub members: Option<&'a [Iri]>,
}

impl Store {
    /// Opens or makes the file, and locks it against other services. It keeps about `keep` bytes
    /// of reports for each query.
    pub async fn open(path: &Path, keep: u64) -> Result<Self> {
        let failed = |error: &dyn std::fmt::Display| {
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
        let options = SqliteConnectOptions::new()
            .filename(path)
            .locking_mode(SqliteLockingMode::Exclusive)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .busy_timeout(std::time::Duration::from_secs(1));
        let opened = async {
            let mut connection = SqliteConnection::connect_with(&options).await?;
            let version = prepare(&mut connection).await?;
            Ok::<_, sqlx::Error>((connection, version))
        };
        let (connection, version) = opened.await.map_err(|error| failed(&error))?;
        if version != VERSION {
            return Err(failed(&format!("its version is {version}, and Eywa reads {VERSION}")));
        }
        let keep = keep.try_into().unwrap_or(i64::MAX);
        Ok(Self { path: path.to_owned(), keep, connection: Mutex::new(connection) })
    }

    async fn with<T>(
        &self,
        work: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>,
    ) -> Result<T> {
        let mut connection = self.connection.lock().await;
        work(&mut connection).await.map_err(|error| {
            Diagnostic::new(format!("the service's store failed: {error}")).at(Place::new(
                self.path.display(),
                0,
                0,
            ))
        })
    }

    pub async fn queries(&self) -> Result<Vec<StoredQuery>> {
        self.with(async |db| {
            let mut queries = Vec::new();
            for id in query_scalar("SELECT id FROM queries").fetch_all(&mut *db).await? {
                queries.push(load(db, id).await?);
            }
            Ok(queries)
        })
        .await
    }

    pub async fn insert(
        &self,
        iri: String,
        registration: String,
        outputs: usize,
    ) -> Result<StoredQuery> {
        self.with(async move |db| {
            let mut db = db.begin().await?;
            let insert = "INSERT INTO queries (iri, registration, since, last_number) VALUES \
                (?1, ?2, ?3, coalesce((SELECT last_number FROM dropped WHERE iri = ?1), 0))";
            let insert = query(insert).bind(iri).bind(registration).bind(Time::now().0);
            let id = insert.execute(&mut *db).await?.last_insert_rowid();
            for position in 0..outputs {
                let add = "INSERT INTO outputs SELECT id, ?, last_number FROM queries WHERE id = ?";
                query(add).bind(position as i64).bind(id).execute(&mut *db).await?;
            }
            let stored = load(&mut db, id).await?;
            db.commit().await?;
            Ok(stored)
        })
        .await
    }

    pub async fn delete(&self, id: i64) -> Result<()> {
        self.with(async move |db| {
            let mut db = db.begin().await?;
            let note = "REPLACE INTO dropped SELECT iri, last_number FROM queries WHERE id = ?";
            query(note).bind(id).execute(&mut *db).await?;
            query("DELETE FROM queries WHERE id = ?").bind(id).execute(&mut *db).await?;
            db.commit().await
        })
        .await
    }

    pub async fn append(&self, appends: &[Append<'_>]) -> Result<()> {
        self.with(async |db| {
            let mut db = db.begin().await?;
            for append in appends {
                self.append_one(&mut db, append).await?;
            }
            db.commit().await
        })
        .await
    }

    async fn append_one(&self, db: &mut SqliteConnection, append: &Append<'_>) -> sqlx::Result<()> {
        let Append { id, lines, position, members } = append;
        let size: i64 = lines.iter().map(|line| line.len() as i64).sum();
        let update = "UPDATE queries SET last_number = ?, progress = ?, at_progress = ?, \
            finished = ?, bytes = bytes + ? WHERE id = ? RETURNING bytes";
        let update = query_scalar::<_, i64>(update)
            .bind(position.last_number.cast_signed())
            .bind(position.progress.map(|time| time.0))
            .bind(position.at_progress.cast_signed())
            .bind(position.finished)
            .bind(size)
            .bind(id);
        // With no row, the query was dropped while its reports were being made.
        let Some(bytes) = update.fetch_all(&mut *db).await?.pop() else { return Ok(()) };
        if let Some(members) = members {
            query("DELETE FROM members WHERE query = ?").bind(id).execute(&mut *db).await?;
            for member in *members {
                query("INSERT INTO members VALUES (?, ?)")
                    .bind(id)
                    .bind(&**member)
                    .execute(&mut *db)
                    .await?;
            }
        }
        let first = position.last_number.cast_signed() + 1 - lines.len() as i64;
        let mut start = bytes - size;
        // Trimming comes first, so that the newest reports stay however large they are.
        self.trim(db, *id, start).await?;
        for (lines, first) in lines.chunks(200).zip((first..).step_by(200)) {
            let mut insert = sqlx::QueryBuilder::new("INSERT INTO reports ");
            insert.push_values(lines.iter().zip(first..), |mut row, (line, number)| {
                row.push_bind(id).push_bind(number).push_bind(start).push_bind(line);
                start += line.len() as i64;
            });
            insert.build().persistent(lines.len() == 1).execute(&mut *db).await?;
        }
        Ok(())
    }

    /// Deletes the oldest reports. The search stops at the first report that stays.
    async fn trim(&self, db: &mut SqliteConnection, id: i64, bytes: i64) -> sqlx::Result<()> {
        if bytes <= self.keep {
            return Ok(());
        }
        let trim = "DELETE FROM reports WHERE query = ?1 AND number < (
            SELECT number FROM reports WHERE query = ?1 AND (
                start + octet_length(line) > ?2
                OR start >= ?3 AND number > (SELECT min(delivered) FROM outputs WHERE query = ?1)
            ) ORDER BY number LIMIT 1)";
        let backlog = bytes.saturating_sub(self.keep.saturating_mul(BACKLOG));
        query(trim).bind(id).bind(bytes - self.keep.max(1)).bind(backlog).execute(db).await?;
        Ok(())
    }

    /// The next few reports after the one with this number, each with its own.
    pub async fn reports(&self, id: i64, after: u64) -> Result<Vec<(u64, String)>> {
        let after = i64::try_from(after).unwrap_or(i64::MAX);
        let page = "WITH page AS (
                SELECT number, start FROM reports WHERE query = ?1 AND number > ?2
                ORDER BY number LIMIT 256)
            SELECT number, line FROM reports WHERE query = ?1 AND number > ?2 AND number <= (
                SELECT max(number) FROM page WHERE start < (SELECT min(start) FROM page) + 1000000)
            ORDER BY number";
        self.with(async move |db| query_as(page).bind(id).bind(after).fetch_all(db).await).await
    }

    pub async fn set_delivered(&self, id: i64, output: usize, number: u64) -> Result<()> {
        self.with(async move |db| {
            let update = query("UPDATE outputs SET delivered = ? WHERE query = ? AND position = ?");
            let update = update.bind(number.cast_signed()).bind(id).bind(output as i64);
            update.execute(db).await.map(drop)
        })
        .await
    }
}

/// Makes the tables in an empty file or brings them up to date, and gives the file's version.
async fn prepare(db: &mut SqliteConnection) -> sqlx::Result<i64> {
    let mut db = db.begin_with("BEGIN EXCLUSIVE").await?;
    let tables: i64 =
        query_scalar("SELECT count(*) FROM sqlite_schema").fetch_one(&mut *db).await?;
    let found: i64 = query_scalar("PRAGMA user_version").fetch_one(&mut *db).await?;
    // Tables with no version are another program's.
    if tables == 0 || found > 0 {
        for migration in MIGRATIONS.into_iter().skip(found.try_into().unwrap_or(usize::MAX)) {
            sqlx::raw_sql(migration).execute(&mut *db).await?;
        }
    }
    let version = query_scalar("PRAGMA user_version").fetch_one(&mut *db).await?;
    db.commit().await?;
    Ok(version)
}

async fn load(db: &mut SqliteConnection, id: i64) -> sqlx::Result<StoredQuery> {
    let row = query("SELECT * FROM queries WHERE id = ?").bind(id).fetch_one(&mut *db).await?;
    let outputs = query_scalar("SELECT delivered FROM outputs WHERE query = ? ORDER BY position");
    let members = query_scalar("SELECT iri FROM members WHERE query = ? ORDER BY iri");
    let members: Vec<String> = members.bind(id).fetch_all(&mut *db).await?;
    Ok(StoredQuery {
        id,
        iri: row.try_get("iri")?,
        registration: row.try_get("registration")?,
        since: Time(row.try_get("since")?),
        position: Position {
            last_number: row.try_get("last_number")?,
            progress: row.try_get::<Option<i64>, _>("progress")?.map(Time),
            at_progress: row.try_get("at_progress")?,
            finished: row.try_get("finished")?,
        },
        members: members.iter().map(|iri| iri.as_str().into()).collect(),
        delivered: outputs.bind(id).fetch_all(db).await?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Appends reports of 10 bytes, one at a time, and gives the number of the oldest that is kept.
    async fn oldest_after(store: &Store, id: i64, numbers: std::ops::RangeInclusive<u64>) -> u64 {
        for last_number in numbers {
            let position = Position { last_number, ..Position::default() };
            store
                .append(&[Append { id, lines: &["x".repeat(10)], position, members: None }])
                .await
                .unwrap();
        }
        store.reports(id, 0).await.unwrap()[0].0
    }

    #[tokio::test]
    async fn old_reports_go_unless_an_output_needs_them_and_then_within_a_bound() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&folder.path().join("db"), 30).await.unwrap();
        let plain = store.insert("urn:a".into(), String::new(), 0).await.unwrap().id;
        assert_eq!(oldest_after(&store, plain, 1..=10).await, 7);

        let sent = store.insert("urn:b".into(), String::new(), 1).await.unwrap().id;
        store.set_delivered(sent, 0, 2).await.unwrap();
        assert_eq!(oldest_after(&store, sent, 1..=10).await, 3);
        assert_eq!(oldest_after(&store, sent, 11..=60).await, 12);
    }

    #[tokio::test]
    async fn a_new_query_under_an_old_name_goes_on_counting() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&folder.path().join("db"), 1000).await.unwrap();
        let old = store.insert("urn:a".into(), String::new(), 0).await.unwrap().id;
        oldest_after(&store, old, 1..=3).await;
        store.delete(old).await.unwrap();
        let new = store.insert("urn:a".into(), String::new(), 1).await.unwrap();
        assert_eq!((new.position.last_number, new.delivered), (3, vec![3]));
        assert_eq!(store.reports(new.id, 0).await.unwrap(), []);
    }

    #[tokio::test]
    async fn a_store_of_version_1_opens_whole_and_then_keeps_members() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("db");
        let options = SqliteConnectOptions::new().filename(&path).create_if_missing(true);
        let mut old = SqliteConnection::connect_with(&options).await.unwrap();
        let rows = "INSERT INTO queries VALUES (4, 'urn:a', '{}', 5, 1, 3, 9, 1, 0);
            INSERT INTO reports VALUES (4, 1, 0, 'one'); INSERT INTO outputs VALUES (4, 0, 1);";
        for sql in [MIGRATIONS[0], rows] {
            sqlx::raw_sql(sql).execute(&mut old).await.unwrap();
        }
        old.close().await.unwrap();

        let store = Store::open(&path, 1000).await.unwrap();
        let StoredQuery { id, position, delivered, members, .. } =
            store.queries().await.unwrap().remove(0);
        assert_eq!((position.progress, delivered, members), (Some(Time(9)), vec![1], vec![]));
        assert_eq!(store.reports(id, 0).await.unwrap(), [(1, "one".to_owned())]);
        for members in [&["urn:b".into(), "urn:c".into()][..], &["urn:c".into()]] {
            store
                .append(&[Append { id, lines: &[], position, members: Some(members) }])
                .await
                .unwrap();
            assert_eq!(store.queries().await.unwrap()[0].members, members);
        }
    }

    #[tokio::test]
    async fn a_store_in_use_or_of_another_version_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("db");
        let store = Store::open(&path, 1000).await.unwrap();
        assert!(Store::open(&path, 1000).await.err().unwrap().message.contains("locked"));
        let mut connection = store.connection.into_inner();
        query("PRAGMA user_version = 99").execute(&mut connection).await.unwrap();
        connection.close().await.unwrap();
        assert!(Store::open(&path, 1000).await.err().unwrap().message.contains("version is 99"));
    }
}
