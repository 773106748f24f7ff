//! PostgreSQL, on the messages of `postgres-protocol`. The statements cast every column to one of
//! three types.
//!
//! Nothing outlasts the transaction: statements have no names, and settings are local. So a pooler
//! such as PgBouncer can hand the server's connection to another client afterwards.

mod link;
mod login;
mod password_file;
mod settings;
mod tls;

use super::{
    DatabaseTarget, DriverSession, EachRow, LOCK_TIME, STATEMENT_TIME, SqlFailure, TransactionMode,
};
use crate::cell::SqlCell;
use crate::dialect::Dialect;
use bytes::BytesMut;
use eywa_model::{Diagnostic, Result};
use fallible_iterator::FallibleIterator;
use link::{PostgresLink, ServerError};
use postgres_protocol::message::backend::{DataRowBody, Message};
use postgres_protocol::message::frontend;
use postgres_protocol::{IsNull, Oid, types};
use settings::PostgresSettings;
use std::io;
use std::time::Duration;

/// For connecting, and for the word from a server whose own time limit has passed.
const ANSWER_TIME: Duration = Duration::from_secs(10);

const INT8: Oid = 20;
const TEXT: Oid = 25;
const FLOAT8: Oid = 701;
/// The code for the binary format of parameters and cells.
const BINARY: i16 = 1;

struct Transaction {
    link: PostgresLink,
    last_character: char,
    /// Whether all that the server has to say has been read.
    is_idle: bool,
    is_committed: bool,
}

pub(super) fn target(
    url: &str,
    password: Option<&str>,
    access: TransactionMode,
) -> Result<DatabaseTarget> {
    // Whoever names an output's server must not be sent the password of a graph's.
    let is_withheld = |variable: &str| access == TransactionMode::Write && variable == "PGPASSWORD";
    let environment =
        |variable: &str| std::env::var(variable).ok().filter(|_| !is_withheld(variable));
    let settings = PostgresSettings::new(url, password, &environment)?;
    let name = format!("{}:{}/{}", settings.host, settings.port, settings.database);
    let connect = move || -> Result<Box<dyn DriverSession>, SqlFailure> {
        Ok(Box::new(Transaction::begin(&settings, access)?))
    };
    Ok(DatabaseTarget { dialect: Dialect::Postgres, name, access, connect: Box::new(connect) })
}

impl Transaction {
    fn begin(settings: &PostgresSettings, access: TransactionMode) -> Result<Self, SqlFailure> {
        let link = login::connect(settings).map_err(SqlFailure::Passing)?;
        let (last_character, client_encoding) = match link.server_encoding.as_str() {
            "UTF8" => (char::MAX, "UTF8"),
            // Such a database holds any bytes, and would fail a whole scan over one that is not UTF-8.
            "SQL_ASCII" => (char::MAX, "SQL_ASCII"),
            "LATIN1" => ('\u{FF}', "UTF8"),
            _ => ('\u{7F}', "UTF8"),
        };
        let (mode, client_encoding) = match access {
            TransactionMode::Read => ("REPEATABLE READ READ ONLY", client_encoding),
            TransactionMode::Write => ("READ COMMITTED", "UTF8"),
        };
        // The server must keep the time limits itself: while it waits or works, it does not notice
        // that its client has gone.
        let begin = format!(
            "BEGIN ISOLATION LEVEL {mode}; \
             SET LOCAL statement_timeout = {}; SET LOCAL lock_timeout = {}; \
             SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO, MDY'; \
             SET LOCAL extra_float_digits = 2; SET LOCAL client_encoding = '{client_encoding}'",
            STATEMENT_TIME.as_millis(),
            LOCK_TIME.as_millis(),
        );
        let mut transaction = Self { link, last_character, is_idle: true, is_committed: false };
        transaction.execute(&begin)?;
        Ok(transaction)
    }

    /// Runs statements that give no rows.
    fn execute(&mut self, sql: &str) -> Result<(), SqlFailure> {
        self.link.allow(ANSWER_TIME);
        self.exchange(|out| frontend::query(sql, out), &mut |_| Ok(()))
    }

    /// Sends a request, and reads until the server is ready for the next.
    fn exchange(
        &mut self,
        request: impl FnOnce(&mut BytesMut) -> io::Result<()>,
        each: EachRow<'_>,
    ) -> Result<(), SqlFailure> {
        if !std::mem::replace(&mut self.is_idle, false) {
            return Err(SqlFailure::passing("an earlier statement was broken off"));
        }
        self.link.send(request)?;
        let (mut types, mut cells) = (Vec::new(), Vec::new());
        loop {
            match self.link.receive()? {
                Message::RowDescription(row) => {
                    types = row.fields().map(|field| Ok(field.type_oid())).collect()?;
                }
                Message::DataRow(row) => {
                    read_cells(&row, &types, &mut cells)?;
                    each(&cells).map_err(SqlFailure::Caller)?;
                }
                Message::ErrorResponse(error) => {
                    // After a fatal error the server closes the connection instead.
                    self.is_idle = matches!(self.link.receive(), Ok(Message::ReadyForQuery(_)));
                    return Err(ServerError::new(&error).into());
                }
                Message::ReadyForQuery(_) => {
                    self.is_idle = true;
                    return Ok(());
                }
                _ => {}
            }
        }
    }
}

impl DriverSession for Transaction {
    fn fetch(
        &mut self,
        sql: &str,
        parameters: &[SqlCell],
        each: EachRow<'_>,
    ) -> Result<(), SqlFailure> {
        self.link.allow(STATEMENT_TIME + ANSWER_TIME);
        self.exchange(|out| write_statement(sql, parameters, out), each)
    }

    fn commit(&mut self) -> Result<(), SqlFailure> {
        self.execute("COMMIT").map(|()| self.is_committed = true)
    }

    fn last_character(&self) -> char {
        self.last_character
    }
}

impl Drop for Transaction {
    /// Says goodbye, so that the server logs no broken connection and a pooler can keep its own.
    fn drop(&mut self) {
        if self.is_committed || self.execute("ROLLBACK").is_ok() {
            let terminate = |out: &mut BytesMut| {
                frontend::terminate(out);
                Ok(())
            };
            self.link.send(terminate).ok();
        }
    }
}

fn write_statement(sql: &str, parameters: &[SqlCell], out: &mut BytesMut) -> io::Result<()> {
    let type_of = |cell: &SqlCell| match cell {
        SqlCell::Int(_) => INT8,
        SqlCell::Real(_) => FLOAT8,
        _ => TEXT,
    };
    let write = |cell: &SqlCell, out: &mut BytesMut| {
        match cell {
            SqlCell::Int(int) => types::int8_to_sql(*int, out),
            SqlCell::Real(real) => types::float8_to_sql(*real, out),
            other => types::text_to_sql(other.text(), out),
        }
        Ok(IsNull::No)
    };
    frontend::parse("", sql, parameters.iter().map(type_of), out)?;
    frontend::bind("", "", [BINARY], parameters, write, [BINARY], out)
        .map_err(|_| io::Error::other("the parameters of a statement are too large"))?;
    frontend::describe(b'P', "", out)?;
    frontend::execute("", 0, out)?;
    frontend::sync(out);
    Ok(())
}

fn read_cells(row: &DataRowBody, types: &[Oid], cells: &mut Vec<SqlCell>) -> io::Result<()> {
    cells.clear();
    let mut ranges = row.ranges();
    for kind in types {
        let range = ranges.next()?.ok_or_else(|| io::Error::other("a row lacks a cell"))?;
        cells.push(match (range.and_then(|range| row.buffer().get(range)), *kind) {
            (None, _) => SqlCell::Null,
            (Some(bytes), INT8) => {
                SqlCell::Int(types::int8_from_sql(bytes).map_err(io::Error::other)?)
            }
            (Some(bytes), FLOAT8) => {
                SqlCell::Real(types::float8_from_sql(bytes).map_err(io::Error::other)?)
            }
            (Some(bytes), _) => SqlCell::of_text(bytes),
        });
    }
    Ok(())
}

impl From<io::Error> for SqlFailure {
    fn from(error: io::Error) -> Self {
        Self::passing(error)
    }
}

impl From<ServerError> for SqlFailure {
    fn from(error: ServerError) -> Self {
        match error.code.get(..2) {
            // "Data exception" and "integrity constraint violation".
            Some("22" | "23") => Self::Unfit(Diagnostic::new(error.message)),
            // "Syntax error or access rule violation".
            Some("42") => Self::Lasting(Diagnostic::new(error.message)),
            _ => Self::passing(error.message),
        }
    }
}
