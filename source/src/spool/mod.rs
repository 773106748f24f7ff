//! A live stream's commits on disk: a ring of files, in which the oldest makes room for the newest.

mod edit;
mod frame;
mod head;
mod migration;
mod reader;
mod receipt;
#[cfg(test)]
mod tests;

pub(crate) use head::{CommitHead, Reach, Rewind, SpoolHead};
pub(crate) use reader::{SpoolReader, SpoolView};

use bytesize::ByteSize;
use edit::CheckpointEdit;
use eywa_link::Throttle;
use eywa_log::{Lock, Log, is_disk_full};
use eywa_model::{Diagnostic, Result, Table, TimedRows};
use frame::{FORMAT, KEYS, SegmentKeys};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

/// A file takes at least a block.
const MIN_SEGMENT: u64 = 4 << 10;
/// To find a position, a reader goes through one file from its start.
const MAX_SEGMENT: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SpoolSettings {
    pub directory: PathBuf,
    /// For each stream.
    pub size: ByteSize,
    pub sync: bool,
}

pub(crate) struct Spool {
    pub view: SpoolView,
    log: Log<KEYS>,
    /// The head after the last commit that was stored.
    last: SpoolHead,
    /// The keys and the checkpoint of the newest segment's snapshot, if this run has begun it.
    segment: Option<(SegmentKeys, Vec<u8>)>,
    size: u64,
    /// The bytes that it has room for, which a full disk makes fewer than `size`.
    room: u64,
    sync: bool,
    warnings: Throttle,
    _lock: Lock,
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
    /// Opens the spool of a stream, or creates one that goes on from the head `fresh`.
    pub fn open(
        settings: &SpoolSettings,
        iri: &str,
        table: Arc<Table>,
        fresh: SpoolHead,
    ) -> Result<Self> {
        let directory = settings.directory_of(iri);
        let failed = |error: io::Error| reader::unreadable(&directory, &error);
        let _lock = Lock::take(&directory).map_err(failed)?.ok_or_else(|| {
            Diagnostic::new(format!("another node uses the spool {}", directory.display()))
                .help("stop it, or set another `directory` in the node file's [spool]")
        })?;
        let log = Log::open(&directory, FORMAT).map_err(failed)?;
        let view = SpoolView::new(log.segments().clone(), table);
        let (stored, now) = (view.last_head()?, fresh.opened);
        let (has_commits, last) = (stored.is_some(), stored.unwrap_or(fresh));
        let (size, sync, warnings) = (settings.size.as_u64(), settings.sync, Throttle::default());
        let mut spool =
            Self { view, log, last, segment: None, size, room: size, sync, warnings, _lock };
        if migration::migrate(&mut spool, has_commits).map_err(failed)? {
            spool.last.opened = now.max(spool.last.opened.next());
            spool.notice_cut();
        }
        (spool.segment, spool.last.commit.first) = (None, spool.last.commit.next);
        (spool.last.commit.notes.gap, spool.last.commit.notes.aside) = Default::default();
        // A cursor has to find the same log after a crash, though no row has come.
        let begun = spool.begin().and_then(|_| spool.sync());
        begun.or_else(|error| if is_disk_full(&error) { Ok(()) } else { Err(failed(error)) })?;
        Ok(spool)
    }

    pub fn last(&self) -> &SpoolHead {
        &self.last
    }

    /// Leaves the positions empty that the spool has had and lost, so that readers count them.
    fn notice_cut(&mut self) {
        let (directory, commit) = (self.view.directory(), &mut self.last.commit);
        let known = receipt::read(directory, self.last.id).filter(|(next, _)| *next > commit.next);
        if let Some((next, reach)) = known {
            let (directory, rows) = (directory.display(), next - commit.next);
            tracing::warn!("the spool {directory} has lost its last {rows} rows");
            (commit.next, commit.reach) = (next, reach);
        }
    }

    /// Stores one commit.
    pub fn append(&mut self, head: &SpoolHead, rows: &TimedRows) -> io::Result<()> {
        let has_positions = head.commit.next > self.last.commit.next;
        self.write(head, rows, self.sync)?;
        if has_positions {
            receipt::write(self.view.directory(), head);
        }
        let (list, mut taken) = (self.view.segments.list(), 0);
        let too_old = list.iter().rev().position(|segment| {
            taken += segment.bytes.max(MIN_SEGMENT);
            taken > self.size
        });
        self.room = self.room.max(taken).min(self.size);
        if let Some(kept) = too_old
            && let Err(error) = self.log.remove_before(list[list.len() - kept.max(1)].number)
        {
            let directory = self.view.directory().display();
            self.warnings.warn(format_args!("cannot delete a file in {directory}: {error}"));
        }
        Ok(())
    }

    /// The first position of about the newest eighth. A cursor before it should be moved on.
    pub fn recent(&self) -> u64 {
        let mut taken = 0;
        let list = self.view.segments.list();
        let older = list.iter().rposition(|segment| {
            taken += segment.bytes.max(MIN_SEGMENT);
            taken > (self.room / 8).max(MIN_SEGMENT)
        });
        let first = |older| list.get(older + 1).map(|segment| SegmentKeys::of(segment).first);
        older.map_or(0, |older| first(older).unwrap_or(self.last.commit.next))
    }

    /// On a full disk, old rows make room for new ones.
    fn write(&mut self, head: &SpoolHead, rows: &TimedRows, sync: bool) -> io::Result<()> {
        let mut written = self.write_once(head, rows, sync);
        if written.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            let directory = self.view.directory().display();
            tracing::warn!("the spool {directory} has been deleted, and its rows are lost");
            self.segment = None;
            written = self.write_once(head, rows, sync);
        }
        while written.as_ref().is_err_and(is_disk_full) {
            // The two newest files stay: one of them holds the last commit.
            let [_, second, _, ..] = self.view.segments.list()[..] else { break };
            self.log.remove_before(second.number)?;
            self.room = self.view.segments.bytes();
            let (directory, room) = (self.view.directory().display(), ByteSize(self.room));
            self.warnings.warn(format_args!(
                "the disk is full, so the spool {directory} gives up its oldest rows, and holds only {room}"
            ));
            written = self.write_once(head, rows, sync);
        }
        written
    }

    fn write_once(&mut self, head: &SpoolHead, rows: &TimedRows, sync: bool) -> io::Result<()> {
        let limit = (self.size / 8).clamp(MIN_SEGMENT, MAX_SEGMENT);
        let is_open = self.view.segments.newest().is_some_and(|newest| newest.bytes < limit);
        let (keys, first) = match self.segment.clone().filter(|_| is_open) {
            Some(open) => open,
            None => self.begin()?,
        };
        let last = self.last.checkpoint.as_deref().unwrap_or_default();
        let checkpoint =
            head.checkpoint.as_ref().filter(|_| head.checkpoint != self.last.checkpoint);
        let edit =
            checkpoint.map(|new| CheckpointEdit::new([&first, last], new)).unwrap_or_default();
        let frame =
            frame::commit(keys, (&self.last, head), edit, rows).map_err(io::Error::other)?;
        let end = self.view.segments.newest().map(|newest| newest.end()).unwrap_or_default();
        self.log.append([frame])?;
        if sync {
            // The commit's sender is told that it has failed, so no reader may find it.
            self.log.sync().inspect_err(|_| drop(self.log.cut(end)))?;
        }
        self.last.clone_from(head);
        (self.last.commit.notes.gap, self.last.commit.notes.aside) = Default::default();
        Ok(())
    }

    fn begin(&mut self) -> io::Result<(SegmentKeys, Vec<u8>)> {
        let keys = SegmentKeys::after(&self.last, self.view.shape);
        let snapshot = frame::snapshot(&self.view.table.columns, &self.last);
        self.log.begin(keys.numbers(), [snapshot.map_err(io::Error::other)?])?;
        Ok(self.segment.insert((keys, self.last.checkpoint.clone().unwrap_or_default())).clone())
    }

    fn sync(&mut self) -> io::Result<()> {
        if self.sync { self.log.sync() } else { Ok(()) }
    }
}
