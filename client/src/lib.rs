//! Eywa runs RSP-QL queries over streams of flat rows, and gives the answers that SPARQL would give
//! if each row were written out as RDF.
//!
//! To embed it:
//!
//! 1. Choose the [`Sources`]: a [`Node`] reads the streams of a node file in this process, and a
//!    [`Network`] finds them through brokers.
//! 2. Read each [`Query`] with [`Query::parse`] or [`read_query`], and register it in a [`Session`].
//! 3. Call [`Session::turn`] in a loop. It waits for rows, and hands over each [`Event`].
//!
//! A query that is to be answered just once needs no session: call [`once`].
//!
//! [`Options::workers`] spreads a query over [`Threads`], or over a [`Cluster`] of other machines.
//!
//! A [`Report`] holds [`Value`]s, and a [`Printer`] writes it in any of the command line's formats.
//! Parsing and compiling recurse as deeply as a query nests, so run queries that others write on a
//! thread from [`spawn`].
//!
//! ```
#![doc = include_str!("../examples/embed.rs")]
//! ```
//!
//! [`register_function`] and [`register_aggregate`] let queries call the program's own code:
//!
//! ```
#![doc = include_str!("../examples/extend.rs")]
//! ```

pub use eywa_broker::{Broker, BrokerOptions};
pub use eywa_cluster::{Cluster, RemoteKeepers, Threads, WorkerOptions, WorkerServer};
pub use eywa_format::{Format, Heading, Printer, Summary, Terms};
pub use eywa_model::{
    Accumulator, Correction, Description, Diagnostic, Duration, Iri, Marks, Place, Report, Result,
    ResultRows, Results, Rows, Selector, Sources, Time, Value, register_aggregate,
    register_function,
};
pub use eywa_net::{ClientOptions, Network, SourceOptions};
pub use eywa_service::spawn;
pub use eywa_session::{
    Event, Explanation, Keepers, OneTimeAnswer, Options, Pushdown, QueryId, Session, Status,
    Workers, explain, find, once,
};
pub use eywa_source::Node;
pub use eywa_syntax::StandingQuery as Query;

/// Reads and parses a query's file: RSP-QL, C-SPARQL, CQELS or OMQ.
pub fn read_query(path: &std::path::Path) -> Result<Query> {
    Query::parse(&eywa_input::read_text(path)?, &path.to_string_lossy())
}
