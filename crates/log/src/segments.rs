//! The list of a log's files, which its writer and its readers share.
//!
//! A file's name is its number and its keys, in hexadecimal. Its first frame is the log's own
//! header: the length of the file before it, the user's version, and the user's magic.

use crate::LogReader;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const EXTENSION: &str = ".log";

/// What a log's frames are. A reader refuses a file that was written with another format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogFormat {
    pub magic: &'static str,
    pub version: u8,
}

/// A place between two frames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Offset {
    /// The segment's number.
    pub segment: u64,
    pub byte: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Segment<const KEYS: usize> {
    /// Numbers count up from 0, so that a missing file shows.
    pub number: u64,
    pub keys: [u64; KEYS],
    pub bytes: u64,
}

/// A log's segments, oldest first. Its clones see what the log's writer appends and deletes.
#[derive(Clone)]
pub struct Segments<const KEYS: usize>(Arc<Listing<KEYS>>);

struct Listing<const KEYS: usize> {
    folder: PathBuf,
    format: LogFormat,
    list: Mutex<VecDeque<Segment<KEYS>>>,
}

impl LogFormat {
    pub(crate) fn header(self, previous_bytes: u64) -> Vec<u8> {
        [&previous_bytes.to_le_bytes()[..], &[self.version], self.magic.as_bytes()].concat()
    }

    /// The length of the file before, if the header is of this format.
    pub(crate) fn check(self, header: &[u8]) -> io::Result<u64> {
        let Self { magic, version } = self;
        let parts = header.split_first_chunk().and_then(|(a, rest)| Some((a, rest.split_first()?)));
        let why = match parts {
            Some((previous, (found, name))) if name == magic.as_bytes() => {
                match *found == version {
                    true => return Ok(u64::from_le_bytes(*previous)),
                    false => format!("it is a {magic} of version {found}, not {version}"),
                }
            }
            _ => format!("it is no {magic}"),
        };
        Err(io::Error::new(ErrorKind::InvalidData, why))
    }
}

impl Offset {
    pub(crate) fn after(self, bytes: usize) -> Self {
        Self { byte: self.byte.saturating_add(bytes as u64), ..self }
    }
}

impl<const KEYS: usize> Segment<KEYS> {
    pub fn start(&self) -> Offset {
        Offset { segment: self.number, byte: 0 }
    }

    pub fn end(&self) -> Offset {
        Offset { segment: self.number, byte: self.bytes }
    }

    /// `None` for a file that is not the log's, or is gone.
    fn of_entry(entry: &std::fs::DirEntry) -> Option<io::Result<Self>> {
        let name = entry.file_name().into_string().ok()?;
        let parts = name.strip_suffix(EXTENSION)?.split('-');
        let parts: Option<Vec<_>> = parts.map(|part| u64::from_str_radix(part, 16).ok()).collect();
        let (&number, keys) = parts.as_deref()?.split_first()?;
        let bytes = entry.metadata().ok()?.len();
        let foreign = format!("{name} was written by another version of Eywa");
        let keys = keys.try_into().map_err(|_| io::Error::new(ErrorKind::InvalidData, foreign));
        Some(keys.map(|keys| Self { number, keys, bytes }))
    }
}

impl<const KEYS: usize> Segments<KEYS> {
    /// Lists a folder as it is now, and neither locks nor writes it. So another process may be
    /// writing the log. A folder that does not exist is an empty log.
    pub fn scan(folder: impl Into<PathBuf>, format: LogFormat) -> io::Result<Self> {
        let listing = Listing { folder: folder.into(), format, list: Mutex::default() };
        let segments = Self(Arc::new(listing));
        segments.rescan()?;
        Ok(segments)
    }

    /// Lists the folder again, to see what another process has written since.
    pub fn rescan(&self) -> io::Result<()> {
        let entries = match self.folder().read_dir() {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            entries => entries?.collect::<io::Result<_>>()?,
        };
        let mut list: Vec<_> =
            entries.iter().filter_map(Segment::of_entry).collect::<Result<_, _>>()?;
        list.sort_unstable();
        list.dedup_by_key(|segment| segment.number);
        *self.0.list.lock() = list.into();
        Ok(())
    }

    pub fn folder(&self) -> &Path {
        &self.0.folder
    }

    pub fn path(&self, segment: &Segment<KEYS>) -> PathBuf {
        let keys: String = segment.keys.iter().map(|key| format!("-{key:x}")).collect();
        self.folder().join(format!("{:08x}{keys}{EXTENSION}", segment.number))
    }

    pub fn list(&self) -> Vec<Segment<KEYS>> {
        self.0.list.lock().iter().copied().collect()
    }

    pub fn oldest(&self) -> Option<Segment<KEYS>> {
        self.0.list.lock().front().copied()
    }

    pub fn newest(&self) -> Option<Segment<KEYS>> {
        self.0.list.lock().back().copied()
    }

    /// The newest segment that passes the test.
    pub fn last_where(&self, test: impl Fn(&Segment<KEYS>) -> bool) -> Option<Segment<KEYS>> {
        self.0.list.lock().iter().rfind(|segment| test(segment)).copied()
    }

    /// The segment with this number, or else the next that there is.
    pub fn at_or_after(&self, number: u64) -> Option<Segment<KEYS>> {
        let list = self.0.list.lock();
        list.get(list.partition_point(|segment| segment.number < number)).copied()
    }

    /// The length of all files.
    pub fn bytes(&self) -> u64 {
        self.0.list.lock().iter().map(|segment| segment.bytes).sum()
    }

    /// Reads from the start of a segment, or from an offset that the log or a reader has given.
    pub fn read(&self, from: Offset) -> LogReader<KEYS> {
        LogReader::new(self.clone(), from)
    }

    pub(crate) fn format(&self) -> LogFormat {
        self.0.format
    }

    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut VecDeque<Segment<KEYS>>) -> T) -> T {
        change(&mut self.0.list.lock())
    }
}
