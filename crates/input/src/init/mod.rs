//! From a sample of data to a node file, a SOSA mapping and a first query.

mod survey;
mod templates;

use crate::text;
use eywa_model::{Diagnostic, Result};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use survey::Survey;
use templates::Project;

/// Writes a node file, a mapping and a query for a CSV or JSON sample into `folder`, and gives
/// their paths in that order. If any of the three is there already, it writes none.
pub fn init(sample: &Path, folder: &Path) -> Result<Vec<PathBuf>> {
    if crate::rdf::is_rdf(sample) {
        return Err(Diagnostic::new(format!(
            "{} is RDF already, and needs no mapping",
            sample.display()
        ))
        .help("name it as the `file` of a [[stream]] or a [[graph]] in a node file"));
    }
    let stem = sample.file_prefix().unwrap_or_default().to_string_lossy();
    let name = templates::identifier(&stem, "data");
    let paths = ["node.toml".into(), format!("{name}.ttl"), format!("{name}.rq")]
        .map(|file| folder.join(file));
    if let Some(path) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
        return Err(Diagnostic::new(format!("{} exists already", path.display()))
            .help("move it away, or write to another folder"));
    }
    let project = Project::new(name, Survey::of(sample)?);
    let unwritable =
        |path: &Path, error| Diagnostic::new(format!("cannot write {}: {error}", path.display()));
    let folder = &Path::new(".").join(folder);
    fs::create_dir_all(folder).map_err(|error| unwritable(folder, error))?;
    let texts =
        [project.node_file(&seen_from(folder, sample)?), project.mapping(), project.query()];
    for (path, text) in paths.iter().zip(texts) {
        let written = File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
        written.map_err(|error| unwritable(path, error))?;
    }
    Ok(paths.into())
}

/// Relative for a file in the folder, so that the two can move together.
fn seen_from(folder: &Path, file: &Path) -> Result<String> {
    let real = |path: &Path| path.canonicalize().map_err(|error| text::unreadable(path, &error));
    let whole = real(&file.with_file_name("."))?.join(file.file_name().unwrap_or_default());
    let path = whole.strip_prefix(real(folder)?).unwrap_or(&whole);
    path.to_str().map(str::to_owned).ok_or_else(|| {
        Diagnostic::new(format!("a node file cannot name {}", path.display()))
            .help("give it a name in UTF-8")
    })
}
