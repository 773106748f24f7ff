//! A folder with a node file in it, and rows as text.

use eywa_input::{Graph, GraphSpec, Input, Live, Recording, Stream, StreamSpec, parse_toml};
use eywa_model::{Result, Value};
use std::path::PathBuf;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Node {
    #[serde(default)]
    pub stream: Vec<StreamSpec>,
    #[serde(default)]
    pub graph: Vec<GraphSpec>,
}

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with(name: &str, content: impl AsRef<[u8]>) -> Self {
        let folder = Self::new();
        folder.write(name, content);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    /// The keys start on line 3 of the node file.
    pub fn stream(&self, keys: &str) -> Result<Stream> {
        let text = format!("[[stream]]\niri = 's'\n{keys}");
        let (mut node, file): (Node, _) = parse_toml(&text, &self.path("node.toml"))?;
        Stream::new(node.stream.remove(0), &file)
    }

    pub fn graph(&self, iri: &str, keys: &str) -> Result<Graph> {
        let text = format!("[[graph]]\niri = '{iri}'\n{keys}");
        let (mut node, file): (Node, _) = parse_toml(&text, &self.path("node.toml"))?;
        Graph::new(node.graph.remove(0), &file)
    }

    pub fn live(&self, keys: &str) -> Live {
        match self.stream(keys).unwrap().input {
            Input::Live { live, .. } => live,
            Input::File { .. } => panic!("not a live input"),
        }
    }

    pub fn rows(&self, keys: &str) -> Result<Vec<String>> {
        rows(&self.stream(keys)?)
    }
}

/// The rows of a file `d` with this text.
pub fn read(text: &str, keys: &str) -> Result<Vec<String>> {
    Folder::with("d", text).rows(&format!("file = 'd'\n{keys}"))
}

/// The same, with each time as its seconds past the first minute of 1970.
#[track_caller]
pub fn brief(text: &str, keys: &str) -> Vec<String> {
    let brief = |row: &String| row.replacen("1970-01-01T00:00:0", "", 1).replacen("Z|", "|", 1);
    read(text, keys).unwrap().iter().map(brief).collect()
}

pub fn recording(stream: &Stream) -> &Recording {
    match &stream.input {
        Input::File { recording, .. } => recording,
        Input::Live { .. } => panic!("not a file"),
    }
}

/// Each row as its time and its cells, without its position.
pub fn rows(stream: &Stream) -> Result<Vec<String>> {
    let mut rows = Vec::new();
    for chunk in recording(stream).read(0, &vec![true; stream.table.columns.len()])? {
        rows.extend(chunk?.rows.iter().map(|(time, _, row)| format!("{time}|{}", line(&row))));
    }
    Ok(rows)
}

pub fn line(row: &[Value]) -> String {
    let text = |cell: &Value| cell.text().or(cell.blank_label()).unwrap_or_default().into_owned();
    row[1..].iter().map(text).collect::<Vec<_>>().join("|")
}

#[track_caller]
pub fn assert_says<T: std::fmt::Debug>(result: Result<T>, parts: &[&str]) {
    let error = result.unwrap_err().to_string();
    for part in parts {
        assert!(error.contains(part), "expected `{part}` in: {error}");
    }
}
