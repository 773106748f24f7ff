//! Reads the tables of a graph from SQLite or PostgreSQL, and writes queries' results to them.
//!
//! For a graph, the database only narrows down the rows and columns. Every filter and expression is then applied
//! here, by SPARQL's rules, so the way in which a database compares never changes an answer.

// Most of the code is for whichever drivers are built in.
#![cfg_attr(not(all(feature = "sqlite", feature = "postgres")), allow(dead_code, unused))]

mod cell;
mod condition;
mod database;
mod dialect;
mod driver;
mod results;
mod schema;

pub use database::{Database, DatabaseSnapshot};
pub use results::{ResultTable, TableEdit, TableEdits, WriteFailure};
