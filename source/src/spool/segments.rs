//! The files of one spool, oldest first, and reading them by position.

use super::record::{self, Frames, Head};
use eywa_model::{Diagnostic, Result, Time, TimedRows};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A file's name says where it begins, so that opening a spool need not read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Segment {
    pub number: u64,
    pub first: u64,
    pub arrived: Time,
    pub bytes: u64,
}

pub(crate) struct Segments {
    directory: PathBuf,
    pub(super) list: Mutex<VecDeque<Segment>>,
}

/// Reads the commits of one log.
pub(crate) struct SpoolReader {
    segments: Arc<Segments>,
    incarnation: u64,
    width: usize,
    frames: Frames,
}

impl Segment {
    pub fn path(&self, directory: &Path) -> PathBuf {
        let Self { number, first, arrived, .. } = self;
        directory.join(format!("{number:08x}-{first:x}-{:x}.rows", arrived.0))
    }

    fn of_entry(entry: &std::fs::DirEntry) -> Option<Self> {
        let name = entry.file_name().into_string().ok()?;
        let mut parts = name.strip_suffix(".rows")?.split('-');
        let mut part = || u64::from_str_radix(parts.next()?, 16).ok();
        let (number, first, arrived) = (part()?, part()?, Time(part()?.cast_signed()));
        Some(Self { number, first, arrived, bytes: entry.metadata().ok()?.len() })
    }
}

impl Segments {
    pub(super) fn scan(directory: PathBuf) -> std::io::Result<Self> {
        let entries = directory.read_dir()?.collect::<std::io::Result<Vec<_>>>()?;
        let mut list: Vec<_> = entries.iter().filter_map(Segment::of_entry).collect();
        list.sort_unstable();
        Ok(Self { directory, list: Mutex::new(list.into()) })
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    fn frames(&self, segment: &Segment) -> Result<Frames> {
        let path = segment.path(&self.directory);
        match std::fs::read(&path) {
            Ok(bytes) => Frames::new(bytes).map_err(|version| {
                let (path, own) = (path.display(), record::VERSION);
                Diagnostic::new(format!("{path} is a spool of version {version}, not {own}"))
                    .help("run the Eywa that wrote it, or delete its directory and lose its rows")
            }),
            // It has just made room for newer rows.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Frames::default()),
            Err(error) => Err(Diagnostic::new(format!("cannot read {}: {error}", path.display()))),
        }
    }

    /// The head of the last intact commit.
    pub(super) fn last_head(&self) -> Result<Option<Head>> {
        for segment in self.list.lock().iter().rev() {
            let mut frames = self.frames(segment)?;
            let last = std::iter::from_fn(|| frames.next().map(|(head, _)| head)).last();
            if last.is_some() {
                return Ok(last);
            }
        }
        Ok(None)
    }

    /// A position before all rows that arrived at `since` or later, unless some may be gone.
    pub fn before(&self, since: Time) -> Option<u64> {
        let list = self.list.lock();
        let earlier = list.iter().rfind(|segment| segment.arrived < since);
        earlier.map(|segment| segment.first)
    }
}

impl SpoolReader {
    pub fn new(segments: Arc<Segments>, incarnation: u64, width: usize) -> Self {
        Self { segments, incarnation, width, frames: Frames::default() }
    }

    /// The first intact commit that ends after `position`. After a gap, it may have no rows.
    pub fn read(&mut self, position: u64) -> Result<Option<(Head, TimedRows)>> {
        if let Some(found) = self.read_on(position) {
            return Ok(Some(found));
        }
        let candidates: Vec<_> = {
            let list = self.segments.list.lock();
            let after = list.iter().rposition(|segment| segment.first <= position);
            list.iter().skip(after.unwrap_or(0)).copied().collect()
        };
        for segment in candidates {
            self.frames = self.segments.frames(&segment)?;
            if let Some(found) = self.read_on(position) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    fn read_on(&mut self, position: u64) -> Option<(Head, TimedRows)> {
        loop {
            let (head, bytes) = self.frames.next()?;
            if head.incarnation == self.incarnation
                && head.next > position
                && let Some(rows) = record::rows(&head, bytes, self.width)
            {
                return Some((head, rows));
            }
        }
    }

    /// Frees the file that it holds.
    pub fn rest(&mut self) {
        self.frames = Frames::default();
    }
}
