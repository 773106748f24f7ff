//! What Eywa's nodes say to each other, and to their users.
//!
//! Nothing here reads a file or a socket. A [`Description`] says what a source offers, and its
//! [`Mapping`] which triples a row stands for. [`Sources`] is how a client asks for either, or for
//! the work of a [`Plan`]. The values, functions and plans that these are made of have crates of
//! their own, which this one re-exports.

mod description;
mod mapping;
mod prefixes;
mod program;
mod protocol;
mod report;
mod withheld;

pub use eywa_data::*;
pub use eywa_functions::*;
pub use eywa_plan::*;

pub use description::{
    Accepts, AggregatesOnly, Column, Description, Labels, Offering, Pace, Table,
};
pub use mapping::{MappedTriple, Mapping, Parent, origin};
pub use prefixes::prefixed;
pub use program::{Form, Program, Revision, Shows, TemplateTerm};
pub use protocol::{
    Batch, Chunk, Cursor, Gap, GraphWork, Reply, ReplySink, Request, Selector, Sources, StreamWork,
    Subscription,
};
pub use report::{Correction, Marks, Report, Results};
pub use withheld::{JournalName, RowTimes, Withheld, WithheldId};
