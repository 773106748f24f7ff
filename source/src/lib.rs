//! An Eywa source: offers streams and graphs, and runs work functions beside the sensor.
//!
//! A [`Node`] implements [`Sources`](eywa_model::Sources). A client in the same process asks it
//! directly, and [`Node::serve`] lets clients on the network ask it under its access rules.
//!
//! ```
//! use eywa_model::{Column, Rows, Table, Type, Value};
//! use eywa_source::{NewStream, Node, Timing};
//!
//! let node = Node::empty("greenhouse", None)?;
//! let mut celsius = node.publish(NewStream {
//!     iri: "http://example.org/celsius".into(),
//!     labels: Default::default(),
//!     split_by: Vec::new(),
//!     table: Table::new("readings", [Column::new("celsius", Type::Double)]),
//!     mapping: Default::default(),
//!     timing: Timing::Arrival,
//! })?;
//! let mut rows = Rows::new(2);
//! rows.push([Value::Null, Value::Double(21.5)]);
//! celsius.push(None, rows)?;
//! celsius.commit(None)?;
//! assert_eq!(node.figures()[0].rows, 1);
//! # Ok::<(), eywa_model::Diagnostic>(())
//! ```

#![cfg_attr(not(test), warn(clippy::disallowed_methods))]

mod access;
mod catalog;
mod check;
mod figures;
mod graph;
mod limits;
mod live;
mod mailbox;
mod node;
mod node_file;
mod offers;
#[cfg(feature = "onem2m")]
mod onem2m;
mod spool;
mod stored;
mod stream;

pub use figures::{RejectedMessage, StreamFigures};
pub use live::{NewStream, OpenInput, Publisher, Timing};
pub use node::Node;
pub use stored::{Element, StoredDescription, StoredEnd, StoredOffer, StoredStream};
