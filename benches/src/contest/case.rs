//! A case: one query, written for Eywa and for each peer, and the inputs that it reads.

use super::data::Data;
use crate::lab::{self, Lab};
use crate::results::{Format, Rules};
use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

/// A file in the folder `cases`. docs/performance.md describes its keys.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    pub path: PathBuf,
    inputs: Vec<String>,
    peer_inputs: Option<Vec<String>>,
    #[serde(default)]
    pub options: Vec<String>,
    #[serde(default)]
    pub format: Format,
    #[serde(default)]
    approximate: Vec<String>,
    #[serde(default)]
    ordered: bool,
    query: String,
    pub duckdb: String,
    pub polars: Option<String>,
    pub flink: Option<String>,
    #[serde(default)]
    pub bounded: bool,
}

/// A case's files in the lab.
pub struct Staged {
    pub query: [PathBuf; 1],
    pub node: PathBuf,
    pub peer_node: PathBuf,
    /// The streams and graphs of `node`.
    pub entries: Vec<Entry>,
}

/// The part of a node file that names other files.
#[derive(Deserialize)]
struct Node {
    #[serde(default)]
    stream: Vec<Entry>,
    #[serde(default)]
    graph: Vec<Entry>,
}

#[derive(Deserialize)]
pub struct Entry {
    pub iri: String,
    pub file: String,
    mapping: Option<String>,
    /// Their XSD types, by their names.
    #[serde(default)]
    pub columns: HashMap<String, String>,
}

impl Case {
    /// Reads the cases with these names, or all if no name is given.
    pub fn select(folder: &Path, names: &[String]) -> Result<Vec<Self>> {
        let folder = folder.join("cases");
        let listed = fs::read_dir(&folder).with_context(|| {
            format!("cannot read {}: name its parent with --cases", folder.display())
        })?;
        let mut known = Vec::new();
        for entry in listed {
            let file = entry?.file_name().to_string_lossy().into_owned();
            known.extend(file.strip_suffix(".toml").map(String::from));
        }
        // A number within a name counts by its value.
        known.sort_by_key(|name| {
            (name.replace(|c: char| c.is_ascii_digit(), ""), name.len(), name.clone())
        });
        let read = |name: &String| {
            ensure!(known.contains(name), "no case is named {name}: try {}", known.join(", "));
            let path = folder.join(format!("{name}.toml"));
            let case = toml::from_str(&lab::read(&path)?);
            let case: Self = case.with_context(|| format!("in {}", path.display()))?;
            Ok(Self { name: name.clone(), path, ..case })
        };
        if names.is_empty() { &known } else { names }.iter().map(read).collect()
    }

    pub fn rules(&self) -> Rules<'_> {
        Rules { approximate: &self.approximate, ordered: self.ordered, untimed: false }
    }

    /// Writes the query, the node files and the mappings, and generates the data that they name.
    pub fn stage(&self, lab: &Lab, data: Data) -> Result<Staged> {
        let write = |suffix, text: &str| lab.write(&data.name(&(self.name.clone() + suffix)), text);
        let node = |inputs| node_file(lab, &self.path.with_file_name("../inputs"), inputs, data);
        let is_omq = self.query.starts_with('{');
        let (text, entries) = node(&self.inputs)?;
        let (peer_text, _) = node(self.peer_inputs.as_ref().unwrap_or(&self.inputs))?;
        Ok(Staged {
            query: [write(if is_omq { ".json" } else { ".rq" }, &self.query)?],
            node: write(".toml", &text)?,
            peer_node: write(".peers.toml", &peer_text)?,
            entries,
        })
    }
}

/// Joins the inputs into one node file, and puts the files that it names in the lab. Gives its
/// text and its entries.
fn node_file(
    lab: &Lab,
    folder: &Path,
    inputs: &[String],
    data: Data,
) -> Result<(String, Vec<Entry>)> {
    let texts = inputs.iter().map(|input| lab::read(&folder.join(format!("{input}.toml"))));
    let text = texts.collect::<Result<Vec<_>>>()?.join("\n");
    let Node { stream, graph } =
        toml::from_str(&text).with_context(|| format!("in the inputs {inputs:?}"))?;
    let entries: Vec<_> = stream.into_iter().chain(graph).collect();
    for Entry { file, mapping, .. } in &entries {
        data.file(lab, file)?;
        if let Some(mapping) = mapping {
            lab.write(&data.name(mapping), &lab::read(&folder.join(mapping))?)?;
        }
    }
    Ok((text, entries))
}
