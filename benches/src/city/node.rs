//! Node files as data, so that variants of CityBench's can be written.

use super::Query;
use crate::lab::{read, write};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize, Serializer};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const NAMESPACE: &str = "http://www.insight-centre.org/dataset/SampleEventService#";

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Node {
    pub stream: Vec<Entry>,
    pub graph: Vec<Entry>,
}

/// A stream or a graph.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Entry {
    pub iri: String,
    pub file: PathBuf,
    pub mapping: Option<PathBuf>,
    pub time: Option<String>,
    pub every: Option<String>,
    pub limit: Option<u64>,
    pub speed: Option<f64>,
    pub r#loop: Option<bool>,
    pub separator: Option<char>,
    pub header: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty", serialize_with = "as_written")]
    pub derived: Derived,
    #[serde(flatten)]
    pub other: toml::Table,
}

type Derived = BTreeMap<String, toml::Spanned<String>>;

/// A derived column may use those before it, so their order has to last.
fn as_written<S: Serializer>(derived: &Derived, serializer: S) -> Result<S::Ok, S::Error> {
    let mut columns: Vec<_> = derived.iter().collect();
    columns.sort_by_key(|(_, expression)| expression.span().start);
    serializer.collect_map(columns)
}

impl Node {
    pub(super) fn of_citybench(mappings: &Path, checkout: &Path) -> Result<Self> {
        let mut node: Self = toml::from_str(&read(&mappings.join("node.toml"))?)?;
        node.graph.retain(|graph| graph.iri.starts_with(NAMESPACE));
        for entry in node.stream.iter_mut().chain(&mut node.graph) {
            entry.file = checkout.join(entry.file.strip_prefix("checkout")?);
            entry.mapping = entry.mapping.as_ref().map(|mapping| mappings.join(mapping));
        }
        Ok(node)
    }

    /// Only what the queries read.
    pub fn for_queries(&self, queries: &[Query]) -> Self {
        let needed = |entries: &[Entry]| {
            let read = |entry: &&Entry| queries.iter().any(|query| query.reads(entry.name()));
            entries.iter().filter(read).cloned().collect()
        };
        Self { stream: needed(&self.stream), graph: needed(&self.graph) }
    }

    pub fn write(&self, path: PathBuf) -> Result<PathBuf> {
        write(&path, &toml::to_string(self)?)?;
        Ok(path)
    }

    /// Writes a folder that can be moved to another machine, and gives its node file.
    pub fn export(mut self, folder: &Path) -> Result<PathBuf> {
        std::fs::create_dir_all(folder)?;
        for entry in self.stream.iter_mut().chain(&mut self.graph) {
            for path in [&mut entry.file].into_iter().chain(&mut entry.mapping) {
                let name = PathBuf::from(path.file_name().unwrap_or_default());
                // Unlike a copy, this leaves the new file writable for the next run.
                let copied =
                    std::fs::read(&path).and_then(|b| std::fs::write(folder.join(&name), b));
                copied.with_context(|| format!("cannot copy {}", path.display()))?;
                *path = name;
            }
        }
        self.write(folder.join("node.toml"))
    }
}

impl Entry {
    pub fn name(&self) -> &str {
        self.iri.strip_prefix(NAMESPACE).unwrap_or(&self.iri)
    }
}
