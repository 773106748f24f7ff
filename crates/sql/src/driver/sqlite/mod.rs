//! SQLite, where each cell has a type of its own.

mod file;

use super::{
    DatabaseTarget, DriverSession, EachRow, LOCK_TIME, STATEMENT_TIME, SqlFailure, TransactionMode,
};
use crate::cell::SqlCell;
use crate::dialect::Dialect;
use eywa_model::{Diagnostic, Result};
use file::OpenFile;
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{ErrorCode, ffi, params_from_iter};
use std::path::PathBuf;
use std::time::Instant;

/// How many steps of SQLite's virtual machine lie between two looks at the clock.
const STEPS_BETWEEN_CHECKS: i32 = 10_000;

pub(super) fn target(
    name: &str,
    password: Option<&str>,
    access: TransactionMode,
) -> Result<DatabaseTarget> {
    if password.is_some() {
        return Err(Diagnostic::new("an SQLite file has no password").help("remove `password_env`"));
    }
    let path = PathBuf::from(name);
    let connect = move || -> Result<Box<dyn DriverSession>, SqlFailure> {
        if access == TransactionMode::Write {
            let connection = rusqlite::Connection::open(&path)?;
            connection.busy_timeout(LOCK_TIME)?;
            connection.execute_batch("BEGIN IMMEDIATE")?;
            return Ok(Box::new(connection));
        }
        let file = OpenFile::new(&path)?;
        file.connection.execute_batch("BEGIN")?;
        Ok(Box::new(file))
    };
    Ok(DatabaseTarget {
        dialect: Dialect::Sqlite,
        name: name.to_owned(),
        access,
        connect: Box::new(connect),
    })
}

impl DriverSession for OpenFile {
    fn fetch(
        &mut self,
        sql: &str,
        parameters: &[SqlCell],
        each: EachRow<'_>,
    ) -> Result<(), SqlFailure> {
        let outcome = run(&mut self.connection, sql, parameters, each);
        // If the file has changed, neither the rows nor an error can be believed.
        self.check_unchanged()?;
        outcome
    }
}

impl DriverSession for rusqlite::Connection {
    fn fetch(
        &mut self,
        sql: &str,
        parameters: &[SqlCell],
        each: EachRow<'_>,
    ) -> Result<(), SqlFailure> {
        run(self, sql, parameters, each)
    }
}

fn run(
    connection: &mut rusqlite::Connection,
    sql: &str,
    parameters: &[SqlCell],
    each: EachRow<'_>,
) -> Result<(), SqlFailure> {
    let deadline = Instant::now() + STATEMENT_TIME;
    connection.progress_handler(STEPS_BETWEEN_CHECKS, Some(move || Instant::now() > deadline))?;
    let mut statement = connection.prepare(sql)?;
    let (width, mut cells) = (statement.column_count(), Vec::new());
    let mut rows = statement.query(params_from_iter(parameters.iter().map(parameter)))?;
    while let Some(row) = rows.next()? {
        cells.clear();
        for index in 0..width {
            cells.push(cell(row.get_ref(index)?));
        }
        each(&cells).map_err(SqlFailure::Caller)?;
    }
    Ok(())
}

fn parameter(cell: &SqlCell) -> ToSqlOutput<'_> {
    ToSqlOutput::Borrowed(match cell {
        SqlCell::Null => ValueRef::Null,
        SqlCell::Int(int) => ValueRef::Integer(*int),
        SqlCell::Real(real) => ValueRef::Real(*real),
        SqlCell::Text(text) => ValueRef::Text(text.as_bytes()),
        SqlCell::Bytes(bytes) => ValueRef::Blob(bytes),
    })
}

fn cell(value: ValueRef<'_>) -> SqlCell {
    match value {
        ValueRef::Null => SqlCell::Null,
        ValueRef::Integer(int) => SqlCell::Int(int),
        ValueRef::Real(real) => SqlCell::Real(real),
        ValueRef::Text(bytes) => SqlCell::of_text(bytes),
        ValueRef::Blob(bytes) => SqlCell::Bytes(bytes.to_vec()),
    }
}

impl From<rusqlite::Error> for SqlFailure {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::Error::{SqlInputError, SqliteFailure};
        let (code, why) = match error {
            SqlInputError { error: code, msg, .. } | SqliteFailure(code, Some(msg)) => (code, msg),
            other => return Self::passing(other),
        };
        match code.code {
            ErrorCode::OperationInterrupted => Self::passing("a statement took more than a minute"),
            ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch => {
                Self::Unfit(Diagnostic::new(why))
            }
            // This is the code for a table that is gone. A lock or a damaged file has another.
            _ if code.extended_code == ffi::SQLITE_ERROR => Self::Lasting(Diagnostic::new(why)),
            _ => Self::passing(why),
        }
    }
}
