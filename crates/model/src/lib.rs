//! The values, expressions, plans and messages that all Eywa nodes share.
//!
//! Nothing here reads a file or a socket. A [`Mapping`] says which triples a row stands for, a
//! [`Plan`] says what to compute from rows, and [`Sources`] is how a client asks for either.

mod accumulator;
mod description;
mod expr;
mod mapping;
mod nesting;
mod plan;
mod prefixes;
mod program;
mod protocol;
mod report;
mod window;

pub use accumulator::{Accumulators, Goes};
pub use description::{
    Accepts, AggregatesOnly, Column, Description, Labels, Offering, Pace, SourceId, Table,
};
pub use expr::{
    Arithmetic, Builtin, Comparison, Evaluator, Expr, Filter, Function, KeySet, Pattern, Template,
};
pub use eywa_data::*;
pub use mapping::{MappedTriple, Mapping, POSITION, origin};
pub use plan::{
    Aggregate, AggregateFunction, Aggregation, Events, Join, JoinKind, Op, Output, Panes, Plan,
    Select, SortKey, Stage, Top,
};
pub use prefixes::prefixed;
pub use program::{Form, Program, Shows, TemplateTerm};
pub use protocol::{
    Batch, Chunk, Cursor, Gap, GraphWork, Reply, ReplySink, Request, Selector, Sources, StreamWork,
    Subscription,
};
pub use report::{Marks, Report, Results};
pub use window::{Step, Window};
