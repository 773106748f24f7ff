//! A small file that says how far the spool had come, so that it shows when its end is cut off.
//!
//! It is overwritten after each commit, and never synced. It may therefore be older than the
//! spool, which does no harm.

use super::head::{Reach, SpoolHead};
use std::fs::File;
use std::io::Write;
use std::path::Path;
use xxhash_rust::xxh3::xxh3_64;

const FILE: &str = "receipt";
const VERSION: u8 = 1;

pub(super) fn write(directory: &Path, head: &SpoolHead) {
    let receipt = (VERSION, head.id, head.commit.next, head.commit.reach);
    let Ok(mut bytes) = postcard::to_stdvec(&receipt) else { return };
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    let file = File::options().write(true).create(true).truncate(false).open(directory.join(FILE));
    // The commit itself is safe, and the next one tries again.
    file.and_then(|mut file| file.write_all(&bytes)).ok();
}

/// The position and the reach that this log is known to have had.
pub(super) fn read(directory: &Path, id: u32) -> Option<(u64, Reach)> {
    let bytes = std::fs::read(directory.join(FILE)).ok()?;
    let ((version, own, next, reach), rest) =
        postcard::take_from_bytes::<(u8, u32, u64, Reach)>(&bytes).ok()?;
    let is_intact = rest.starts_with(&xxh3_64(&bytes[..bytes.len() - rest.len()]).to_le_bytes());
    (is_intact && version == VERSION && own == id).then_some((next, reach))
}
