//! What an input needs to go on after a restart, as bytes with a version.

use eywa_model::{Diagnostic, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The version of a state whose layout has never changed.
const FIRST: u8 = 1;

pub fn encode(state: &impl Serialize) -> Result<Vec<u8>> {
    encode_version(FIRST, state)
}

pub fn encode_version(version: u8, state: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_extend(state, vec![version])
        .map_err(|error| Diagnostic::new(format!("cannot save an input's state: {error}")))
}

/// Warns if something is stored that cannot be read.
pub fn decode<T: DeserializeOwned>(stored: Option<&[u8]>) -> Option<T> {
    let state = decode_version(FIRST, stored.filter(|bytes| !bytes.is_empty())?);
    if state.is_none() {
        tracing::warn!("an input starts afresh: its saved state is of another version or input");
    }
    state
}

pub fn decode_version<T: DeserializeOwned>(version: u8, stored: &[u8]) -> Option<T> {
    postcard::from_bytes(stored.strip_prefix(&[version])?).ok()
}
