//! From the `[[stream]]` and `[[graph]]` entries of a node file to typed rows.
//!
//! [`Stream::new`] and [`Graph::new`] check an entry. A stream's rows then come from a
//! [`Recording`], in time order, or from a [`Live`] input, as they arrive.

mod derived;
mod graph;
mod init;
mod live;
#[cfg_attr(not(feature = "parquet"), path = "parquet/absent.rs")]
mod parquet;
mod rdf;
mod recording;
mod rml;
mod schema;
mod spec;
mod stream;
mod table;
mod text;
mod toml_file;
mod variables;

pub use derived::{Derived, Deriver};
pub use graph::{DeclaredDatabase, Graph, GraphFile, GraphInput, Refresh};
pub use init::{Hints, Started, init};
pub use live::{Contact, DeclaredClock, Envelope, Live, LiveInput, RowSink, Supply};
pub use recording::{Chunks, Reading, Recording};
pub use spec::{GraphSpec, StreamSpec};
pub use stream::{DEFAULT_MAX_LAG, Input, Stream};
pub use table::read_cell;
pub use text::read_text;
pub use toml::Spanned;
pub use toml_file::{TomlFile, parse_toml, read_toml, read_toml_verbatim};
pub use variables::{Variable, expand_variables};

pub use eywa_http::is_loopback;

/// What an input in another crate shares with those here.
#[cfg(feature = "http")]
pub mod parts {
    pub use crate::live::checkpoint::{decode as decode_checkpoint, encode as encode_checkpoint};
    pub use crate::live::http::Listen;
    pub use crate::live::network::{DeclaredIdentity, SecretVariable, runtime};
    pub use crate::spec::{duration, positive_duration, scalar};
    pub use crate::table::declared_type;
}
