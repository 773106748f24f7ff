//! Connections, behind one blocking call that runs a statement.

#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;

use crate::cell::SqlCell;
use crate::dialect::Dialect;
use eywa_model::{Diagnostic, Result};
use std::time::Duration;

const STATEMENT_TIME: Duration = Duration::from_secs(60);
/// How long a statement waits for another program's lock. The node's other graphs wait with it.
const LOCK_TIME: Duration = Duration::from_secs(5);

type EachRow<'a> = &'a mut dyn FnMut(&[SqlCell]) -> Result<()>;
type Connect = dyn Fn() -> Result<Box<dyn DriverSession>, SqlFailure> + Send + Sync;

/// Where a database is.
pub(crate) struct DatabaseTarget {
    dialect: Dialect,
    /// What messages call the database.
    pub name: String,
    access: TransactionMode,
    connect: Box<Connect>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum TransactionMode {
    Read,
    Write,
}

/// A connection within a transaction, which ends with it unless it is committed.
pub(crate) struct SqlConnection {
    pub dialect: Dialect,
    name: String,
    session: Box<dyn DriverSession>,
    access: TransactionMode,
    interrupted: bool,
    met_unfit_data: bool,
}

/// One driver's side of a [`SqlConnection`].
trait DriverSession {
    fn fetch(
        &mut self,
        sql: &str,
        parameters: &[SqlCell],
        each: EachRow<'_>,
    ) -> Result<(), SqlFailure>;

    fn commit(&mut self) -> Result<(), SqlFailure> {
        self.fetch("COMMIT", &[], &mut |_| Ok(()))
    }

    /// The database can hold every character up to this one, except NUL.
    fn last_character(&self) -> char {
        char::MAX
    }
}

#[derive(Debug)]
enum SqlFailure {
    /// Waiting may help, as with a lock or a lost connection.
    Passing(Diagnostic),
    /// The statement is to blame.
    Lasting(Diagnostic),
    /// A value is to blame.
    Unfit(Diagnostic),
    /// The caller that takes the rows has failed.
    Caller(Diagnostic),
}

impl SqlFailure {
    fn passing(why: impl ToString) -> Self {
        Self::Passing(Diagnostic::new(why.to_string()))
    }

    fn explain(self, database: &str, access: TransactionMode) -> Diagnostic {
        let verb = if access == TransactionMode::Read { "read" } else { "write" };
        match self {
            Self::Passing(mut error) | Self::Lasting(mut error) | Self::Unfit(mut error) => {
                error.message = format!("cannot {verb} the database {database}: {}", error.message);
                error
            }
            Self::Caller(error) => error,
        }
    }
}

impl DatabaseTarget {
    pub fn parse(url: &str, password: Option<&str>) -> Result<Self> {
        Self::new(url, password, TransactionMode::Read)
    }

    pub fn for_writing(url: &str, password: Option<&str>) -> Result<Self> {
        Self::new(url, password, TransactionMode::Write)
    }

    fn new(url: &str, password: Option<&str>, access: TransactionMode) -> Result<Self> {
        let lacks = |feature: &str| {
            Diagnostic::new(format!("this build cannot read {feature} databases"))
                .help(format!("build it with the Cargo feature `{feature}`"))
        };
        match url.split_once(':') {
            #[cfg(feature = "sqlite")]
            Some(("sqlite", path)) => sqlite::target(path, password, access),
            #[cfg(feature = "postgres")]
            Some(("postgres" | "postgresql", _)) => postgres::target(url, password, access),
            Some((scheme, _)) if scheme == "sqlite" => Err(lacks("sqlite")),
            Some((scheme, _)) if scheme.starts_with("postgres") => Err(lacks("postgres")),
            _ => Err(Diagnostic::new("the kind of database is unknown")
                .help("write \"sqlite:FILE\" or \"postgres://USER@HOST/NAME\"")),
        }
    }

    pub fn connect(&self) -> Result<SqlConnection> {
        let session =
            (self.connect)().map_err(|failure| failure.explain(&self.name, self.access))?;
        Ok(SqlConnection {
            dialect: self.dialect,
            name: self.name.clone(),
            session,
            access: self.access,
            interrupted: false,
            met_unfit_data: false,
        })
    }
}

impl SqlConnection {
    /// Names in `sql` must be quoted, and all values must be parameters.
    pub fn fetch(&mut self, sql: &str, parameters: &[SqlCell], each: EachRow<'_>) -> Result<()> {
        self.session.fetch(sql, parameters, each).map_err(|failure| self.note(failure))
    }

    pub fn commit(&mut self) -> Result<()> {
        self.session.commit().map_err(|failure| self.note(failure))
    }

    fn note(&mut self, failure: SqlFailure) -> Diagnostic {
        self.interrupted |= matches!(failure, SqlFailure::Passing(_));
        self.met_unfit_data |= matches!(failure, SqlFailure::Unfit(_));
        failure.explain(&self.name, self.access)
    }

    /// Whether a statement has failed because of a value.
    pub fn met_unfit_data(&self) -> bool {
        self.met_unfit_data
    }

    /// Whether a statement has failed for a reason that may pass.
    pub fn was_interrupted(&self) -> bool {
        self.interrupted
    }

    /// A parameter with a character beyond this one may fail its statement.
    pub fn last_character(&self) -> char {
        self.session.last_character()
    }

    pub fn fetch_all(&mut self, sql: &str, parameters: &[SqlCell]) -> Result<Vec<Vec<SqlCell>>> {
        let mut rows = Vec::new();
        self.fetch(sql, parameters, &mut |row| {
            rows.push(row.to_vec());
            Ok(())
        })?;
        Ok(rows)
    }
}
