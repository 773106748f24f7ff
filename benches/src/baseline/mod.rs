//! What Eywa is held against: the same work, done in the plainest way.

pub mod hop;
pub mod loops;

/// Takes a traffic file, and prints the tally of its hourly sums and the query's CPU seconds.
pub const DUCKDB_SUM: &str = include_str!("duckdb_sum.py");
