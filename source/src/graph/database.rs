//! A graph that is a mapping over a database's tables.

use eywa_model::{Diagnostic, Mapping, Result};
use eywa_sql::Database;
use eywa_syntax::{MappingError, mapping_tables, parse_mapping};

/// Connects once, to learn the types of the columns that the mapping uses.
pub(super) fn open(iri: &str, spec: &eywa_input::DeclaredDatabase) -> Result<(Database, Mapping)> {
    let (text, file) = (&spec.mapping_text, spec.mapping_path.display().to_string());
    let wanted = mapping_tables(text, &file)?;
    let password = spec.password_env.as_deref().map(password).transpose();
    let database =
        password.and_then(|password| Database::open(&spec.url, password.as_deref(), &wanted));
    let database = database.map_err(|error| error.at(spec.place.clone()))?;
    match parse_mapping(text, &file, iri, &database.tables(), true) {
        Ok(mapping) => Ok((database, mapping)),
        Err(MappingError::Invalid(error)) => Err(error),
        Err(MappingError::UnknownColumn { table, column, place }) => {
            Err(Diagnostic::new(format!("the table `{table}` has no column `{column}`")).at(place))
        }
    }
}

/// The message leaves out the variable's name, in case someone wrote the password there.
fn password(variable: &str) -> Result<String> {
    std::env::var(variable).map_err(|_| {
        Diagnostic::new("the environment variable that `password_env` names is not set")
            .help("set it to the database's password before the source starts")
    })
}
