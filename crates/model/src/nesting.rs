//! Keeps a peer's deeply nested plan or expression from overflowing the stack as it is decoded.

use serde::{Deserialize, Deserializer, de::Error};
use std::cell::Cell;

/// The levels of plan and expression together. The compiler stays below it.
const MAX_DEPTH: usize = crate::Plan::MAX_DEPTH + crate::Expr::MAX_DEPTH;

thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });

pub(crate) fn nested<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    let depth = DEPTH.get();
    if depth >= MAX_DEPTH {
        return Err(D::Error::custom(format_args!("nested more than {MAX_DEPTH} levels deep")));
    }
    DEPTH.set(depth + 1);
    let result = T::deserialize(deserializer);
    DEPTH.set(depth);
    result
}
