//! Reads the tables of a graph from SQLite or PostgreSQL.
//!
//! The database only narrows down the rows and columns. Every filter and expression is then applied
//! here, by SPARQL's rules, so the way in which a database compares never changes an answer.

mod cell;
mod condition;
mod database;
mod dialect;
mod driver;
mod schema;

pub use database::{Database, Snapshot};
