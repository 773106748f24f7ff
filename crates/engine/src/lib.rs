//! Eywa's incremental engine: rows and progress in, changes out.
//!
//! It is synchronous, and knows no clock, socket or file. A change is a row with a signed count,
//! and each operator keeps its answer up to date from the changes of its inputs. The same operators
//! serve three callers:
//!
//! - a [`Worker`] runs a work function over a stream, at its source;
//! - [`answer`] works out a plan over static tables once;
//! - a [`Circuit`] runs the client's part of standing queries, instant by instant, and a worker's
//!   stages.

mod accumulator;
mod answer;
mod circuit;
mod dataflow;
mod operator;
mod row_map;
mod window;
mod worker;

pub use answer::{Tables, answer, difference, sum};
pub use circuit::{Circuit, Live, Outcome, QueryId, Resume, Terms};
pub use worker::Worker;
