//! Keeps a peer's deeply nested plan or expression from overflowing the stack as it is decoded.

use serde::{Deserialize, Deserializer, de::Error};
use std::cell::Cell;

/// The most levels of plan and expression together.
pub const MAX_NESTING: usize = 768;

thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });

/// Decodes a value one level further down.
pub fn nested<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    let depth = DEPTH.get();
    if depth >= MAX_NESTING {
        return Err(D::Error::custom(format_args!("nested more than {MAX_NESTING} levels deep")));
    }
    DEPTH.set(depth + 1);
    let result = T::deserialize(deserializer);
    DEPTH.set(depth);
    result
}
