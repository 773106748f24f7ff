//! What any node's command needs, with its errors as diagnostics.

use eywa_link::{Address, Key, LinkError, Secret};
use eywa_model::{Diagnostic, Result};
use std::path::Path;

/// Makes a secret key in a new file that only its owner can read, and gives its public key.
pub fn keygen(path: &Path) -> Result<Key> {
    Ok(Secret::create(path).map_err(diagnostic)?.public())
}

/// The public key that belongs to a key file.
pub fn public_key(path: &Path) -> Result<Key> {
    Ok(Secret::read(path).map_err(diagnostic)?.public())
}

/// Calls `handler` at the first SIGINT or SIGTERM. A second one ends the process at once.
pub fn on_signal(handler: impl FnOnce() + Send + 'static) -> Result<()> {
    eywa_link::on_signal(handler).map_err(diagnostic)
}

pub(crate) fn diagnostic(LinkError { message, help }: LinkError) -> Diagnostic {
    Diagnostic { message, place: None, help }
}

pub(crate) fn broker_addresses(brokers: &[String]) -> Result<Vec<Address>> {
    if brokers.is_empty() {
        return Err(Diagnostic::new("no broker is named").help("pass `--broker HOST:PORT`"));
    }
    brokers.iter().map(|broker| broker.parse().map_err(diagnostic)).collect()
}

pub(crate) fn secret(path: Option<&Path>) -> Result<Option<Secret>> {
    path.map(Secret::read).transpose().map_err(diagnostic)
}
