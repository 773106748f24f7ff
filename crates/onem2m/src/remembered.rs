//! The containers that were offered last, in a file. A source that restarts offers them at once,
//! so that queries go on where they were even if the CSE does not answer yet.

use crate::address::ResourceAddress;
use eywa_model::Labels;
use serde::{Deserialize, Serialize};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

const VERSION: u32 = 1;

pub(crate) type Containers = Vec<(ResourceAddress, Labels)>;

#[derive(Serialize, Deserialize)]
struct RememberedFile {
    version: u32,
    containers: Containers,
}

pub(crate) fn load(path: &Path) -> io::Result<Containers> {
    let file: RememberedFile = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        bytes => serde_json::from_slice(&bytes?)?,
    };
    match file.version {
        VERSION => Ok(file.containers),
        other => Err(io::Error::other(format!("it has the version {other}, not {VERSION}"))),
    }
}

pub(crate) fn save(path: &Path, containers: Containers) -> io::Result<()> {
    // Offering a stream has made the directory.
    let mut new = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    new.write_all(&serde_json::to_vec(&RememberedFile { version: VERSION, containers })?)?;
    new.as_file().sync_all()?;
    new.persist(path).map(drop).map_err(|error| error.error)
}
