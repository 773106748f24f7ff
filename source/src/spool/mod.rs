//! A live stream's log on disk: a ring of files that are only ever appended to.
//!
//! A commit is one write and one sync at the end of the newest file, and room is made by deleting
//! the oldest. An embedded database would rewrite several pages for each commit, which wears out
//! an SD card, and would give nothing that a log needs.

#[cfg(test)]
mod fuzz;
mod record;
mod segments;

pub(crate) use record::{Head, Reach, Rewind};
pub(crate) use segments::{Segments, SpoolReader};

use bytesize::ByteSize;
use eywa_model::{Diagnostic, Result, TimedRows};
use segments::Segment;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A file takes at least a block.
const MIN_SEGMENT: u64 = 4 << 10;
/// A reader holds one file in memory.
const MAX_SEGMENT: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub(crate) struct SpoolSettings {
    pub directory: PathBuf,
    /// For each stream.
    pub size: ByteSize,
    pub sync: bool,
}

pub(crate) struct Spool {
    pub segments: Arc<Segments>,
    size: u64,
    sync: bool,
    /// The newest file, unless it may end in a torn write.
    file: Option<File>,
    _lock: File,
}

impl SpoolSettings {
    pub fn new(directory: PathBuf) -> Self {
        Self { directory, size: ByteSize::mb(256), sync: true }
    }

    /// The directory of one stream: the end of its IRI for people, and a hash to set it apart.
    pub fn directory_of(&self, iri: &str) -> PathBuf {
        let last = iri.rsplit(['/', '#', ':']).next().unwrap_or_default();
        let name: String = last.chars().filter(char::is_ascii_alphanumeric).take(40).collect();
        self.directory.join(format!("{name}-{:016x}", eywa_model::origin(&[iri])))
    }
}

impl Spool {
    /// Opens or creates the spool of a stream, and gives its last commit.
    pub fn open(settings: &SpoolSettings, iri: &str) -> Result<(Self, Option<Head>)> {
        let directory = settings.directory_of(iri);
        let failed = |error: io::Error| {
            Diagnostic::new(format!("cannot open the spool {}: {error}", directory.display()))
                .help("set `directory` in the node file's [spool] to a place that can be written")
        };
        create_private(&directory).map_err(failed)?;
        let lock = File::create(directory.join("lock")).map_err(failed)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::Error(error) => failed(error),
            TryLockError::WouldBlock => {
                Diagnostic::new(format!("another node uses the spool {}", directory.display()))
                    .help("stop it, or set another `directory` in the node file's [spool]")
            }
        })?;
        let segments = Arc::new(Segments::scan(directory.clone()).map_err(failed)?);
        let last = segments.last_head()?;
        let (size, sync) = (settings.size.as_u64(), settings.sync);
        Ok((Self { segments, size, sync, file: None, _lock: lock }, last))
    }

    pub fn directory(&self) -> &Path {
        self.segments.directory()
    }

    /// Stores one commit. On a full disk, old rows make room for new ones.
    pub fn append(&mut self, head: &Head, rows: &TimedRows) -> io::Result<()> {
        let frame = record::frame(&record::payload(head, rows)?)?;
        let full = |error: &io::Error| {
            matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
        };
        let mut written = self.write(head, &frame);
        // The two newest files stay: one of them holds the last commit.
        while written.as_ref().is_err_and(full) && self.delete_oldest(|list| list.len() > 2) {
            written = self.write(head, &frame);
        }
        written?;
        let taken = |segment: &Segment| segment.bytes.max(MIN_SEGMENT);
        while self
            .delete_oldest(|list| list.len() > 1 && list.iter().map(taken).sum::<u64>() > self.size)
        {
        }
        Ok(())
    }

    fn write(&mut self, head: &Head, frame: &[u8]) -> io::Result<()> {
        let limit = (self.size / 8).clamp(MIN_SEGMENT, MAX_SEGMENT);
        let newest = self.segments.list.lock().back().copied();
        let open = self.file.take().filter(|_| newest.is_some_and(|newest| newest.bytes < limit));
        let Some(mut file) = open else { return self.begin_segment(newest, head, frame) };
        if let Some(newest) = self.segments.list.lock().back_mut() {
            newest.bytes += frame.len() as u64;
        }
        file.write_all(frame)?;
        self.sync(&file)?;
        self.file = Some(file);
        Ok(())
    }

    fn begin_segment(
        &mut self,
        newest: Option<Segment>,
        head: &Head,
        frame: &[u8],
    ) -> io::Result<()> {
        let bytes = [record::MAGIC, &[record::VERSION], frame].concat();
        let number = newest.map_or(0, |newest| newest.number.saturating_add(1));
        let Head { first, arrived, .. } = *head;
        let segment = Segment { number, first, arrived, bytes: bytes.len() as u64 };
        let path = segment.path(self.directory());
        let create = || {
            let mut file = File::create(&path)?;
            file.write_all(&bytes)?;
            self.sync(&file)?;
            // The new name must outlive a power cut too.
            if cfg!(unix) && self.sync {
                File::open(self.directory())?.sync_all()?;
            }
            Ok(file)
        };
        self.file = Some(create().inspect_err(|_: &io::Error| drop(fs::remove_file(&path)))?);
        self.segments.list.lock().push_back(segment);
        Ok(())
    }

    fn sync(&self, file: &File) -> io::Result<()> {
        if self.sync { file.sync_data() } else { Ok(()) }
    }

    fn delete_oldest(&self, when: impl Fn(&[Segment]) -> bool) -> bool {
        let mut list = self.segments.list.lock();
        if !when(list.make_contiguous()) {
            return false;
        }
        let path = list.pop_front().map(|oldest| oldest.path(self.directory()));
        drop(list);
        if let Some(Err(error)) = path.map(fs::remove_file) {
            tracing::warn!("cannot delete a file in {}: {error}", self.directory().display());
        }
        true
    }
}

/// A spool holds every column of every row, so only its owner may enter it.
fn create_private(directory: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(directory)?;
    if cfg!(unix) {
        let directory = directory.canonicalize()?;
        directory.ancestors().take(2).try_for_each(|made| File::open(made)?.sync_all())?;
    }
    Ok(())
}
