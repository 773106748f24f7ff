//! The parsers, through their public functions.

mod clauses;
mod durations;
mod expressions;
mod fuzz;
mod limits;
mod mappings;
mod mistakes;
mod sparql;

use eywa_model::{Column, Table, Type};
use eywa_syntax::{Query, parse_query};

/// A query over one window, `:w`.
fn over_a_window(head: &str, pattern: &str, tail: &str) -> String {
    format!("{head} FROM NAMED WINDOW :w ON :s [RANGE 1s] WHERE {{ {pattern} }} {tail}")
}

#[track_caller]
fn parsed(text: &str) -> Query {
    parse_query(text, "q.rq").unwrap_or_else(|error| panic!("{text}\n{error}"))
}

fn meter() -> Table {
    Table::new("meter", [Column::new("name", Type::String), Column::new("Watts", Type::Integer)])
}
