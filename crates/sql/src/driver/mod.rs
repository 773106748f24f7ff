//! Connections, behind one blocking call that runs a statement.

#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;

use crate::cell::Cell;
use crate::dialect::Dialect;
use eywa_model::{Diagnostic, Result};
use futures_util::TryStreamExt;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection as _, Encode, Executor, IntoArguments, Row, Type,
};
use std::time::Duration;
use tokio::runtime::Runtime;

const CONNECT_TIME: Duration = Duration::from_secs(10);
const STATEMENT_TIME: Duration = Duration::from_secs(60);

type EachRow<'a> = &'a mut dyn FnMut(&[Cell]) -> Result<()>;
type Options<D> = <<D as sqlx::Database>::Connection as sqlx::Connection>::Options;

/// Where a database is.
pub(crate) struct Target(Box<dyn Fn() -> Result<Connection> + Send + Sync>);

/// A connection within a read-only transaction.
pub(crate) struct Connection {
    pub dialect: Dialect,
    session: Box<dyn Session>,
}

trait Driver: sqlx::Database {
    const DIALECT: Dialect;

    fn cell(row: &Self::Row, index: usize) -> sqlx::Result<Cell>;

    /// Whether an error's code blames the statement or the data, so that waiting will not help.
    fn is_lasting(code: &str) -> bool;
}

trait Session {
    fn fetch(&mut self, sql: &str, parameters: &[Cell], each: EachRow<'_>) -> Result<()>;

    fn was_interrupted(&self) -> bool;
}

struct Open<D: Driver> {
    connection: Option<D::Connection>,
    runtime: Runtime,
    /// What messages call the database.
    name: String,
    interrupted: bool,
}

impl Target {
    pub fn parse(url: &str, password: Option<&str>) -> Result<Self> {
        let lacks = |feature: &str| {
            Diagnostic::new(format!("this build cannot read {feature} databases"))
                .help(format!("build it with the Cargo feature `{feature}`"))
        };
        match url.split_once(':') {
            #[cfg(feature = "sqlite")]
            Some(("sqlite", path)) => sqlite::target(path, password),
            #[cfg(feature = "postgres")]
            Some(("postgres" | "postgresql", _)) => postgres::target(url, password),
            Some((scheme, _)) if scheme == "sqlite" => Err(lacks("sqlite")),
            Some((scheme, _)) if scheme.starts_with("postgres") => Err(lacks("postgres")),
            _ => Err(Diagnostic::new("the kind of database is unknown")
                .help("write \"sqlite:FILE\" or \"postgres://USER@HOST/NAME\"")),
        }
    }

    fn new<D: Driver>(name: String, options: Options<D>) -> Self
    where
        Open<D>: Session,
    {
        Self(Box::new(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let runtime = runtime.map_err(|error| failed(&name, error))?;
            let options = options.clone().disable_statement_logging();
            let connect = async {
                tokio::time::timeout(CONNECT_TIME, D::Connection::connect_with(&options)).await
            };
            let connected =
                runtime.block_on(connect).map_err(|_| failed(&name, "it does not answer"))?;
            let connection = Some(connected.map_err(|error| failed(&name, error))?);
            let mut session =
                Open::<D> { connection, runtime, name: name.clone(), interrupted: false };
            session.fetch(D::DIALECT.begin(), &[], &mut |_| Ok(()))?;
            Ok(Connection { dialect: D::DIALECT, session: Box::new(session) })
        }))
    }

    pub fn connect(&self) -> Result<Connection> {
        self.0()
    }
}

impl Connection {
    pub fn fetch(&mut self, sql: &str, parameters: &[Cell], each: EachRow<'_>) -> Result<()> {
        self.session.fetch(sql, parameters, each)
    }

    /// Whether a statement has failed for a reason that may pass.
    pub fn was_interrupted(&self) -> bool {
        self.session.was_interrupted()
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

impl<D: Driver> Session for Open<D>
where
    D::Arguments: IntoArguments<D>,
    for<'c> &'c mut D::Connection: Executor<'c, Database = D>,
    for<'q> i64: Encode<'q, D> + Type<D>,
    for<'q> f64: Encode<'q, D> + Type<D>,
    for<'q> String: Encode<'q, D> + Type<D>,
{
    fn fetch(&mut self, sql: &str, parameters: &[Cell], each: EachRow<'_>) -> Result<()> {
        let Self { connection, runtime, name, interrupted } = self;
        let connection = connection.as_mut().ok_or_else(|| failed(name, "it is closed"))?;
        // Names in the text are quoted, and all values are parameters.
        let query =
            parameters.iter().fold(sqlx::query(AssertSqlSafe(sql)), |query, cell| match cell {
                Cell::Int(int) => query.bind(*int),
                Cell::Real(real) => query.bind(*real),
                other => query.bind(other.text().to_owned()),
            });
        let read = async {
            let mut rows = query.fetch(connection);
            let mut fail = |error: sqlx::Error| {
                let code = error.as_database_error().and_then(|error| error.code());
                *interrupted = !code.is_some_and(|code| D::is_lasting(&code));
                failed(name, error)
            };
            while let Some(row) = rows.try_next().await.map_err(&mut fail)? {
                let cells = (0..row.len()).map(|index| D::cell(&row, index));
                each(
                    &cells
                        .collect::<sqlx::Result<Vec<_>>>()
                        .map_err(|error| failed(name, error))?,
                )?;
            }
            Ok(())
        };
        let timed = runtime.block_on(async { tokio::time::timeout(STATEMENT_TIME, read).await });
        *interrupted |= timed.is_err();
        timed.map_err(|_| failed(name, "a statement took more than a minute"))?
    }

    fn was_interrupted(&self) -> bool {
        self.interrupted
    }
}

impl<D: Driver> Drop for Open<D> {
    /// Says goodbye, so that the server logs no broken connection.
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take() {
            let close = async { tokio::time::timeout(CONNECT_TIME, connection.close()).await };
            self.runtime.block_on(close).ok();
        }
    }
}

fn failed(name: &str, why: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(format!("cannot read the database {name}: {why}"))
}
