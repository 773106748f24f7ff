//! Connections, behind one blocking call that runs a statement.

#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;

use crate::cell::Cell;
use crate::dialect::Dialect;
use eywa_model::{Diagnostic, Result};
use std::time::Duration;

const STATEMENT_TIME: Duration = Duration::from_secs(60);
/// How long a statement waits for another program's lock. The node's other graphs wait with it.
const LOCK_TIME: Duration = Duration::from_secs(5);

type EachRow<'a> = &'a mut dyn FnMut(&[Cell]) -> Result<()>;
type Connect = dyn Fn() -> Result<Box<dyn DriverSession>, Failure> + Send + Sync;

/// Where a database is.
pub(crate) struct Target {
    dialect: Dialect,
    /// What messages call the database.
    pub name: String,
    access: Access,
    connect: Box<Connect>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Read,
    Write,
}

/// A connection within a transaction, which ends with it unless it is committed.
pub(crate) struct Connection {
    pub dialect: Dialect,
    name: String,
    session: Box<dyn DriverSession>,
    access: Access,
    interrupted: bool,
    met_unfit_data: bool,
}

/// One driver's side of a [`Connection`].
trait DriverSession {
    fn fetch(&mut self, sql: &str, parameters: &[Cell], each: EachRow<'_>) -> Result<(), Failure>;

    fn commit(&mut self) -> Result<(), Failure> {
        self.fetch("COMMIT", &[], &mut |_| Ok(()))
    }

    /// The database can hold every character up to this one, except NUL.
    fn last_character(&self) -> char {
        char::MAX
    }
}

#[derive(Debug)]
enum Failure {
    /// Waiting may help, as with a lock or a lost connection.
    Passing(Diagnostic),
    /// The statement is to blame.
    Lasting(Diagnostic),
    /// A value is to blame.
    Unfit(Diagnostic),
    /// The caller that takes the rows has failed.
    Caller(Diagnostic),
}

impl Failure {
    fn passing(why: impl ToString) -> Self {
        Self::Passing(Diagnostic::new(why.to_string()))
    }

    fn explain(self, database: &str, access: Access) -> Diagnostic {
        let verb = if access == Access::Read { "read" } else { "write" };
        match self {
            Self::Passing(mut error) | Self::Lasting(mut error) | Self::Unfit(mut error) => {
                error.message = format!("cannot {verb} the database {database}: {}", error.message);
                error
            }
            Self::Caller(error) => error,
        }
    }
}

impl Target {
    pub fn parse(url: &str, password: Option<&str>) -> Result<Self> {
        Self::new(url, password, Access::Read)
    }

    pub fn for_writing(url: &str, password: Option<&str>) -> Result<Self> {
        Self::new(url, password, Access::Write)
    }

    fn new(url: &str, password: Option<&str>, access: Access) -> Result<Self> {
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

    pub fn connect(&self) -> Result<Connection> {
        let session =
            (self.connect)().map_err(|failure| failure.explain(&self.name, self.access))?;
        Ok(Connection {
            dialect: self.dialect,
            name: self.name.clone(),
            session,
            access: self.access,
            interrupted: false,
            met_unfit_data: false,
        })
    }
}

impl Connection {
    /// Names in `sql` must be quoted, and all values must be parameters.
    pub fn fetch(&mut self, sql: &str, parameters: &[Cell], each: EachRow<'_>) -> Result<()> {
        self.session.fetch(sql, parameters, each).map_err(|failure| self.note(failure))
    }

    pub fn commit(&mut self) -> Result<()> {
        self.session.commit().map_err(|failure| self.note(failure))
    }

    fn note(&mut self, failure: Failure) -> Diagnostic {
        self.interrupted |= matches!(failure, Failure::Passing(_));
        self.met_unfit_data |= matches!(failure, Failure::Unfit(_));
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

    pub fn fetch_all(&mut self, sql: &str, parameters: &[Cell]) -> Result<Vec<Vec<Cell>>> {
        let mut rows = Vec::new();
        self.fetch(sql, parameters, &mut |row| {
            rows.push(row.to_vec());
            Ok(())
        })?;
        Ok(rows)
    }
}
