//! PostgreSQL. The statements cast every column to one of three types.

use super::{Driver, Target};
use crate::cell::Cell;
use crate::dialect::Dialect;
use eywa_model::{Diagnostic, Result};
use sqlx::postgres::{PgConnectOptions, PgRow};
use sqlx::{ConnectOptions, Postgres, Row, TypeInfo, ValueRef};

/// No message quotes `url`, which may hold a password by mistake.
pub(super) fn target(url: &str, password: Option<&str>) -> Result<Target> {
    let invalid = || {
        Diagnostic::new("the database's URL is not valid")
            .help("write \"postgres://USER@HOST:PORT/NAME\", with no password")
    };
    let url = url::Url::parse(url).map_err(|_| invalid())?;
    let secret = url.query_pairs().any(|(key, _)| key.to_lowercase().contains("pass"));
    // A password with `/`, `?` or `#` in it pushes the `@` out of the URL's user part.
    let after_host = &url[url::Position::AfterHost..];
    if secret || url.password().is_some() || after_host.contains('@') {
        return Err(Diagnostic::new("the database's URL holds a password")
            .help("put it in an environment variable, and name that in `password_env`"));
    }
    let mut options = PgConnectOptions::from_url(&url).map_err(|_| invalid())?;
    if let Some(password) = password {
        options = options.password(password);
    }
    let (host, port) = (options.get_host(), options.get_port());
    let name = format!("{host}:{port}/{}", options.get_database().unwrap_or_default());
    Ok(Target::new::<Postgres>(name, options.application_name("eywa")))
}

impl Driver for Postgres {
    const DIALECT: Dialect = Dialect::Postgres;

    fn cell(row: &PgRow, index: usize) -> sqlx::Result<Cell> {
        let value = row.try_get_raw(index)?;
        match value.type_info().name() {
            _ if value.is_null() => Ok(Cell::Null),
            "INT8" => row.try_get(index).map(Cell::Int),
            "FLOAT8" => row.try_get(index).map(Cell::Real),
            _ => row.try_get(index).map(Cell::Text),
        }
    }

    /// The classes "data exception" and "syntax error or access rule violation".
    fn is_lasting(code: &str) -> bool {
        code.starts_with("22") || code.starts_with("42")
    }
}
