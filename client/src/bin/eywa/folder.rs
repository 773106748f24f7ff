//! A folder of queries, with their options and outputs in `queries.toml`.

use bytesize::ByteSize;
use eywa::{Diagnostic, Place, Result};
use eywa_service::{Destination, Encoding, Registration};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const SETTINGS: &str = "queries.toml";
const EXTENSIONS: [&str; 4] = ["rq", "sparql", "json", "omq"];

/// A table of `queries.toml`. It is named after its query's file, without the extension.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct QuerySettings {
    name: Option<String>,
    changes: Option<bool>,
    #[serde(rename = "for")]
    lasting: Option<String>,
    partial: Option<bool>,
    since: Option<String>,
    until: Option<String>,
    corrections: Option<String>,
    max_wait: Option<String>,
    pushdown: Option<String>,
    memory_limit: Option<ByteSize>,
    outputs: Option<Vec<Destination>>,
    format: Option<Encoding>,
}

/// The queries in a folder, by the order of their files' names.
pub fn read_folder(folder: &Path) -> Result<Vec<Registration>> {
    let at = |path: &Path, message: String| {
        Diagnostic::new(message).at(Place::new(path.display(), 0, 0))
    };
    let listed =
        folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> =
        listed.map_err(|error| at(folder, format!("cannot read the folder: {error}")))?;
    files.retain(|file| {
        let is_hidden =
            file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        !is_hidden
            && file.extension().is_some_and(|own| EXTENSIONS.iter().any(|known| own == *known))
    });
    files.sort();
    if files.is_empty() {
        let help = format!("a query's file ends in one of: .{}", EXTENSIONS.join(", ."));
        return Err(at(folder, "the folder has no queries".to_owned()).help(help));
    }
    let path = folder.join(SETTINGS);
    let mut settings: BTreeMap<String, QuerySettings> =
        if path.exists() { eywa_input::read_toml_verbatim(&path)? } else { BTreeMap::new() };
    let query = |file: &PathBuf| {
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        settings.remove(&*stem).unwrap_or_default().register(file)
    };
    let queries = files.iter().map(query).collect::<Result<_>>()?;
    match settings.keys().next() {
        Some(stem) => Err(at(&path, format!("[{stem}] has no query"))
            .help(format!("add {stem}.rq, or remove the table"))),
        None => Ok(queries),
    }
}

/// The folder of a path that names its `queries.toml`, or else that path.
pub fn folder_of(path: PathBuf) -> PathBuf {
    if path.ends_with(SETTINGS) { path.with_file_name(".") } else { path }
}

/// A query with no options.
pub fn read_file(file: &Path) -> Result<Registration> {
    QuerySettings::default().register(file)
}

impl QuerySettings {
    fn register(self, file: &Path) -> Result<Registration> {
        Ok(Registration {
            query: eywa_input::read_text(file)?,
            name: self.name,
            file: Some(file.to_string_lossy().into()),
            changes: self.changes,
            lasting: self.lasting,
            partial: self.partial,
            since: self.since,
            until: self.until,
            corrections: self.corrections,
            max_wait: self.max_wait,
            pushdown: self.pushdown,
            memory_limit: self.memory_limit.map(|size| size.0.try_into().unwrap_or(usize::MAX)),
            outputs: self.outputs,
            keep_outputs: None,
            format: self.format,
        })
    }
}
