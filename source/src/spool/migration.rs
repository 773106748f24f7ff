//! Moves a spool of version 2 or 3 into the present format, file by file.
//!
//! Such a file ends in `.rows`, and is `EYWASPOOL`, a version byte, and frames. A frame is the
//! length of its payload (4 bytes), a check of that length (4), a check of the payload (8), and
//! the payload: a head, in version 3 its notes, and rows, all in postcard. It has only a hash of
//! its columns, so its rows can be read only while the table is still the same.

use super::Spool;
use super::frame::has_positions_of;
use super::head::{CommitHead, Notes, Reach, Rewind, SpoolHead};
use crate::live::{Timeline, Waiting};
use eywa_model::{Gap, Rows, Time, TimedRows};
use serde::Deserialize;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use xxhash_rust::xxh3::xxh3_64;

const MAGIC: &[u8] = b"EYWASPOOL";
const FRAME_HEADER: usize = 16;

#[derive(Deserialize)]
struct OldHead {
    /// The hash of the columns, and then the log's id.
    incarnation: u64,
    origin: u64,
    first: u64,
    next: u64,
    _arrived: Time,
    progress: Time,
    clock: Time,
    _leased: Time,
    newest: Option<(Time, Time)>,
    checkpoint: Option<Vec<u8>>,
    earlier: Option<Reach>,
    reach: Option<Reach>,
}

#[derive(Default, Deserialize)]
struct OldNotes {
    gap: Option<Gap>,
    aside: OldRows,
    waiting: Option<Waiting>,
    jump: Option<Time>,
    rewind: Option<Rewind>,
}

#[derive(Default, Deserialize)]
struct OldRows {
    rows: Rows,
    times: Vec<Time>,
    late: Vec<(usize, Time)>,
}

/// A file is deleted once its commits are safe, so a crash on the way loses and repeats none.
pub(super) fn migrate(spool: &mut Spool, mut has_commits: bool) -> io::Result<bool> {
    let entries = spool.view.directory().read_dir()?.map(|entry| Ok(entry?.path()));
    let mut paths: Vec<PathBuf> = entries.collect::<io::Result<_>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "rows"));
    paths.sort();
    if !paths.is_empty() {
        tracing::info!("converting the spool {}", spool.view.directory().display());
    }
    for path in paths {
        let bytes = std::fs::read(&path)?;
        let version = bytes.strip_prefix(MAGIC).and_then(|rest| rest.first().copied());
        if let Some(other) = version.filter(|version| ![2, 3].contains(version)) {
            let why = format!("{} is a spool of version {other}", path.display());
            return Err(io::Error::new(ErrorKind::InvalidData, why));
        }
        for (old, notes, rows) in payloads(&bytes).filter_map(|bytes| decode(bytes, version)) {
            if !has_commits || old.first >= spool.last.commit.next {
                has_commits |= append(spool, (old, notes, rows), has_commits)?;
            }
        }
        spool.log.sync()?;
        std::fs::remove_file(path)?;
    }
    Ok(has_commits)
}

/// Returns whether the commit was sound.
fn append(
    spool: &mut Spool,
    (old, notes, rows): (OldHead, OldNotes, OldRows),
    has_commits: bool,
) -> io::Result<bool> {
    let OldHead { incarnation, origin, first, next, progress, clock, newest, checkpoint, .. } = old;
    let OldNotes { gap, aside, waiting, jump, rewind } = notes;
    let (width, fits) =
        (spool.view.table.columns.len(), (incarnation >> 32) as u32 == spool.view.shape);
    let (Some(mut rows), Some(aside)) = (rows.checked(width, fits), aside.checked(width, fits))
    else {
        return Ok(false);
    };
    let (timeline, notes) =
        (Timeline { progress, clock, newest }, Notes { gap, aside, waiting, jump });
    let mut reach = old.reach.unwrap_or(Reach::NONE);
    rows.late.iter().for_each(|(_, due)| reach.extend(clock, *due));
    let mut commit = CommitHead { first, next, timeline, reach, notes };
    if first > next || i64::try_from(next).is_err() || !has_positions_of(&commit, &rows) {
        return Ok(false);
    }
    if !fits {
        // Its positions stay empty, so readers count them as lost.
        (commit.first, commit.notes.gap, rows) = (next, None, TimedRows::new(width));
    }
    let begun = if has_commits { spool.last.begun } else { Time(origin.cast_signed()) };
    let (id, origin) = (incarnation as u32, if has_commits { spool.last.origin } else { origin });
    let mut head = SpoolHead {
        id,
        origin,
        opened: Time(origin.cast_signed()),
        begun,
        rewind,
        checkpoint,
        commit,
    };
    if !has_commits {
        let (reach, notes) = (old.earlier.unwrap_or(Reach::NONE), Notes::default());
        let commit = CommitHead { first, next: first, timeline, reach, notes };
        spool.last = SpoolHead { commit, checkpoint: None, ..head.clone() };
    }
    head.note_rows(&rows);
    spool.write(&head, &rows, false)?;
    Ok(true)
}

impl OldRows {
    /// No rows if they do not fit the table, and `None` if they are unsound.
    fn checked(self, width: usize, fits: bool) -> Option<TimedRows> {
        let Self { rows, times, late } = self;
        if !fits || times.is_empty() {
            return Some(TimedRows::new(width));
        }
        let is_late = |(row, due): &(usize, Time)| times.get(*row).is_some_and(|time| time < due);
        let is_sound = (rows.width(), rows.len()) == (width, times.len())
            && late.is_sorted_by(|a, b| a.0 < b.0)
            && late.iter().all(is_late);
        is_sound.then(|| TimedRows { rows: rows.into(), times, late })
    }
}

fn decode(payload: &[u8], version: Option<u8>) -> Option<(OldHead, OldNotes, OldRows)> {
    if version != Some(2) {
        return postcard::from_bytes(payload).ok();
    }
    let (head, rows) = postcard::from_bytes(payload).ok()?;
    Some((head, OldNotes::default(), rows))
}

/// Those of the intact frames. Other bytes are skipped.
fn payloads(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        loop {
            match unframe(bytes) {
                Some(payload) => {
                    bytes = &bytes[FRAME_HEADER + payload.len()..];
                    return Some(payload);
                }
                None => bytes = bytes.get(1..)?,
            }
        }
    })
}

fn unframe(bytes: &[u8]) -> Option<&[u8]> {
    let (length, rest) = bytes.split_first_chunk::<4>()?;
    let rest = rest.strip_prefix(&(xxh3_64(length) as u32).to_le_bytes())?;
    let (check, rest) = rest.split_first_chunk::<8>()?;
    let payload = rest.get(..usize::try_from(u32::from_le_bytes(*length)).ok()?)?;
    (xxh3_64(payload).to_le_bytes() == *check).then_some(payload)
}
