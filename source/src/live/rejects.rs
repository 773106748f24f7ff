//! Messages that are no rows. They are logged, and the latest are kept beside the spool.

use eywa_link::Throttle;
use eywa_model::{Diagnostic, Time};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const FILE: &str = "rejected.jsonl";
const OLDER_FILE: &str = "rejected.1.jsonl";
const FILE_BYTES: u64 = 1 << 20;
const MESSAGE_BYTES: usize = 4 << 10;

pub(super) struct Rejects {
    directory: Option<PathBuf>,
    warnings: Throttle,
}

impl Rejects {
    pub fn new(directory: Option<PathBuf>) -> Self {
        Self { directory, warnings: Throttle::default() }
    }

    /// Takes the `count`th rejected message of a stream.
    pub fn keep(&self, iri: &str, raw: &[u8], why: &Diagnostic, count: u64) {
        let kept = match self.directory.as_deref().map(|directory| append(directory, raw, why)) {
            Some(Ok(path)) => format!(", kept in {}", path.display()),
            Some(Err(error)) => format!(", not kept: {error}"),
            None => String::new(),
        };
        self.warnings.warn(format_args!("<{iri}> rejects a message ({count} so far{kept}): {why}"));
    }
}

fn append(directory: &Path, raw: &[u8], why: &Diagnostic) -> io::Result<PathBuf> {
    let path = directory.join(FILE);
    if path.metadata().is_ok_and(|metadata| metadata.len() >= FILE_BYTES) {
        fs::rename(&path, directory.join(OLDER_FILE))?;
    }
    let line = serde_json::json!({
        "version": 1,
        "time": Time::now().to_string(),
        "reason": why.message,
        "message": String::from_utf8_lossy(raw.get(..MESSAGE_BYTES).unwrap_or(raw)),
    });
    File::options()
        .create(true)
        .append(true)
        .open(&path)?
        .write_all(format!("{line}\n").as_bytes())?;
    Ok(path)
}
