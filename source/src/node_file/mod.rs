//! A node file: its top level, what it declares, and what runs for that.

mod declared;
mod loaded;
mod watch;

pub(crate) use declared::Declared;
#[cfg(feature = "onem2m")]
pub(crate) use declared::Keyed;
pub(crate) use loaded::Loaded;
pub(crate) use watch::{reload, watch};

use crate::access::RuleSpec;
use crate::limits::SourceLimits;
use crate::spool::SpoolSettings;
use bytesize::ByteSize;
use eywa_input::{GraphSpec, StreamSpec, TomlFile};
use serde::Deserialize;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct NodeFile {
    pub name: Option<String>,
    pub stream: Vec<StreamSpec>,
    pub graph: Vec<GraphSpec>,
    #[cfg(feature = "onem2m")]
    pub onem2m: Vec<eywa_onem2m::Spec>,
    pub limits: SourceLimits,
    pub spool: SpoolSpec,
    pub access: Vec<RuleSpec>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SpoolSpec {
    directory: Option<String>,
    size: Option<ByteSize>,
    sync: Option<bool>,
}

impl SpoolSpec {
    pub fn settings(&self, file: &TomlFile) -> SpoolSettings {
        let beside = || file.path().with_extension("spool");
        let directory = self.directory.as_ref().map_or_else(beside, |path| file.resolve(path));
        let usual = SpoolSettings::new(directory);
        SpoolSettings {
            size: self.size.unwrap_or(usual.size),
            sync: self.sync.unwrap_or(usual.sync),
            ..usual
        }
    }
}
