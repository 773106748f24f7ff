//! SQLite, where each cell has a type of its own.

use super::{Driver, Target};
use crate::cell::Cell;
use crate::dialect::Dialect;
use eywa_model::{Diagnostic, Result};
use sqlx::sqlite::{SqliteConnectOptions, SqliteRow};
use sqlx::{Row, Sqlite, TypeInfo, ValueRef};

pub(super) fn target(path: &str, password: Option<&str>) -> Result<Target> {
    if password.is_some() {
        return Err(Diagnostic::new("an SQLite file has no password").help("remove `password_env`"));
    }
    let options = SqliteConnectOptions::new().filename(path).read_only(true);
    Ok(Target::new::<Sqlite>(path.to_owned(), options))
}

impl Driver for Sqlite {
    const DIALECT: Dialect = Dialect::Sqlite;

    fn cell(row: &SqliteRow, index: usize) -> sqlx::Result<Cell> {
        let value = row.try_get_raw(index)?;
        match value.type_info().name() {
            _ if value.is_null() => Ok(Cell::Null),
            "INTEGER" => row.try_get_unchecked(index).map(Cell::Int),
            "REAL" => row.try_get_unchecked(index).map(Cell::Real),
            "BLOB" => row.try_get_unchecked(index).map(Cell::Bytes),
            // SQLite does not check that a text is UTF-8.
            _ => (row.try_get_unchecked(index).map(Cell::Text))
                .or_else(|_| row.try_get_unchecked(index).map(Cell::Bytes)),
        }
    }

    /// SQLITE_ERROR, as for a table that is gone. A lock or a damaged file has another code.
    fn is_lasting(code: &str) -> bool {
        code == "1"
    }
}
