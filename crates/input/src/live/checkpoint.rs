//! What an input needs to go on after a restart, as bytes with a version.

use eywa_model::{Diagnostic, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

const VERSION: u8 = 1;

pub fn encode(state: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_extend(state, vec![VERSION])
        .map_err(|error| Diagnostic::new(format!("cannot save an input's state: {error}")))
}

pub fn decode<T: DeserializeOwned>(stored: Option<&[u8]>) -> Option<T> {
    let state = match stored? {
        [] => return None,
        [VERSION, bytes @ ..] => postcard::from_bytes(bytes).ok(),
        _ => None,
    };
    if state.is_none() {
        tracing::warn!("an input starts afresh: its saved state is of another version or input");
    }
    state
}
