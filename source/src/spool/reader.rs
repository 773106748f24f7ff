//! Reading a spool, which takes no lock and writes nothing.

use super::frame::{self, FORMAT, KEYS, SegmentKeys, SpoolFrame};
use super::head::{CommitHead, Reach, SpoolHead};
use eywa_log::{Entry, LogReader, Offset, Segments};
use eywa_model::{Cells, Column, Columns, Diagnostic, POSITION, Result, Table, Time, TimedRows};
use eywa_model::{Type, Value, Vector};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

/// A spool's files, as rows of the stream's present table.
#[derive(Clone)]
pub(crate) struct SpoolView {
    pub(super) segments: Segments<KEYS>,
    pub(super) table: Arc<Table>,
    pub(super) shape: u32,
}

/// Reads commits by position.
pub(crate) struct SpoolReader {
    view: SpoolView,
    /// With the position after the last commit that it gave.
    frames: Option<(LogReader<KEYS>, u64)>,
    /// The number of the segment in hand, with its keys and, if they are known, its columns.
    segment: Option<(u64, SegmentKeys)>,
    columns: Option<Vec<Column>>,
}

impl SpoolView {
    pub(super) fn new(segments: Segments<KEYS>, table: Arc<Table>) -> Self {
        Self { segments, shape: table.shape(), table }
    }

    /// Of a spool that another process may be writing.
    pub fn scan(directory: &Path, table: Arc<Table>) -> Result<Self> {
        let segments = Segments::scan(directory, FORMAT);
        Ok(Self::new(segments.map_err(|error| unreadable(directory, &error))?, table))
    }

    pub fn rescan(&self) -> Result<()> {
        self.segments.rescan().map_err(|error| unreadable(self.directory(), &error))
    }

    pub fn directory(&self) -> &Path {
        self.segments.folder()
    }

    /// The places at which reading can begin, oldest first, each with the reach of the rows before it.
    pub fn starts(&self) -> impl DoubleEndedIterator<Item = (u64, Reach)> + use<> {
        let keys = self.segments.list().into_iter().map(|segment| SegmentKeys::of(&segment));
        keys.map(|keys| (keys.first, keys.earlier))
    }

    /// Where the next run went on, after the one that opened the log at this time.
    pub fn end_of_run(&self, opened: Time) -> Option<u64> {
        let list = self.segments.list();
        list.iter().map(SegmentKeys::of).find(|keys| keys.opened > opened).map(|keys| keys.first)
    }

    pub fn reader(&self) -> SpoolReader {
        SpoolReader { view: self.clone(), frames: None, segment: None, columns: None }
    }

    /// The head after the last intact commit.
    pub fn last_head(&self) -> Result<Option<SpoolHead>> {
        let list = self.segments.list();
        for (index, segment) in list.iter().enumerate().rev() {
            // If no snapshot is intact, the commits are kept as those of a new log.
            let SegmentKeys { first, earlier, opened, .. } = SegmentKeys::of(segment);
            let mut stand_in = SpoolHead { origin: first, ..SpoolHead::new(opened.next()) };
            (stand_in.commit.next, stand_in.commit.reach) = (first, earlier);
            let last = self.head_from(segment.start(), (index == 0).then_some(stand_in));
            if let Some(last) = last.map_err(|error| unreadable(self.directory(), &error))? {
                return Ok(Some(last));
            }
        }
        Ok(None)
    }

    /// Brings `head` up to date. Without one, it begins at the first snapshot.
    fn head_from(
        &self,
        start: Offset,
        mut head: Option<SpoolHead>,
    ) -> io::Result<Option<SpoolHead>> {
        // The checkpoints of the segment's snapshot and of the last commit, unless they are damaged.
        let mut earlier = [Vec::new(), Vec::new()];
        let (mut frames, mut snapshot_segment) = (self.segments.read(start), None);
        while let Some(entry) = frames.read()? {
            let frame = match entry {
                Entry::Frame(bytes) => postcard::from_bytes(bytes).ok(),
                Entry::Lost => None,
            };
            let number = frames.offset().segment;
            match (frame, &mut head) {
                (Some(SpoolFrame::Snapshot(_, whole)), _) => {
                    earlier = [(); 2].map(|()| whole.checkpoint.clone().unwrap_or_default());
                    (head, snapshot_segment) = (Some(*whole), Some(number));
                }
                (Some(SpoolFrame::Commit(packed) | SpoolFrame::LateCommit(packed)), Some(head)) => {
                    let Some(keys) = self.keys(number) else { continue };
                    let Some(commit) = packed.unpack(keys) else { continue };
                    (head.commit, head.opened) = (commit, keys.opened);
                    if let Some(rare) = &packed.rare {
                        (head.begun, head.rewind) = (rare.begun, rare.rewind);
                    }
                    if !packed.checkpoint.is_empty() && snapshot_segment == Some(number) {
                        let new = packed.checkpoint.apply([&earlier[0], &earlier[1]]);
                        earlier[1] = new.clone().unwrap_or_default();
                        head.checkpoint = new.or(head.checkpoint.take());
                    }
                }
                _ => earlier[1].clear(),
            }
        }
        Ok(head)
    }

    fn keys(&self, number: u64) -> Option<SegmentKeys> {
        let segment = self.segments.at_or_after(number)?;
        (segment.number == number).then(|| SegmentKeys::of(&segment))
    }
}

impl SpoolReader {
    /// The first intact commit that ends after `position`. After a loss, it may have no rows.
    pub fn read(&mut self, position: u64) -> Result<Option<(CommitHead, TimedRows)>> {
        self.find(position, true).map_err(|error| unreadable(self.view.directory(), &error))
    }

    /// The same, but faster: it leaves out the rows of a commit that has no late ones.
    pub fn skim(&mut self, position: u64) -> Result<Option<(CommitHead, TimedRows)>> {
        self.find(position, false).map_err(|error| unreadable(self.view.directory(), &error))
    }

    /// Frees its buffer.
    pub fn rest(&mut self) {
        self.frames = None;
    }

    fn find(&mut self, position: u64, all: bool) -> io::Result<Option<(CommitHead, TimedRows)>> {
        let segments = &self.view.segments;
        let (frames, next) = match &mut self.frames {
            Some((frames, next)) if *next == position => (frames, next),
            other => {
                let segment =
                    segments.last_where(|segment| SegmentKeys::of(segment).first <= position);
                let start = segment.map(|segment| segment.start()).unwrap_or_default();
                let (frames, next) = other.insert((segments.read(start), position));
                (frames, next)
            }
        };
        let mut bytes = Vec::new();
        while let Some(entry) = frames.read()? {
            let Entry::Frame(frame) = entry else { continue };
            let Ok((frame, rest)) = postcard::take_from_bytes(frame) else { continue };
            rest.clone_into(&mut bytes);
            let number = frames.offset().segment;
            if self.segment.is_none_or(|(own, _)| own != number) {
                self.segment = self.view.keys(number).map(|keys| (number, keys));
                self.columns = None;
            }
            let (packed, has_late) = match frame {
                SpoolFrame::Snapshot(columns, _) => {
                    self.columns = Some(columns);
                    continue;
                }
                SpoolFrame::Commit(packed) => (packed, false),
                SpoolFrame::LateCommit(packed) => (packed, true),
            };
            let Some((_, keys)) = self.segment else { continue };
            let Some(mut head) = packed.unpack(keys).filter(|head| head.next > position) else {
                continue;
            };
            let table = &self.view.table;
            let stored = match keys.shape == self.view.shape {
                true => Some(&table.columns),
                false => self.columns.as_ref(),
            };
            let by_name = |rows| by_name(rows, stored?, table);
            let rows = match all || has_late {
                true => frame::rows(&packed, &head, &bytes).and_then(by_name),
                false => Some(TimedRows::default()),
            };
            let aside = by_name(std::mem::take(&mut head.notes.aside));
            if let Some((rows, aside)) = rows.zip(aside) {
                (head.notes.aside, *next) = (aside, head.next);
                return Ok(Some((head, rows)));
            }
        }
        Ok(None)
    }
}

/// Rows that were `stored` with these columns, as rows of `table`. A new column has no values.
fn by_name(mut rows: TimedRows, stored: &[Column], table: &Table) -> Option<TimedRows> {
    if rows.is_empty() {
        return Some(TimedRows::new(table.columns.len()));
    }
    (rows.rows.width() == stored.len()).then_some(())?;
    if stored == table.columns {
        return Some(rows);
    }
    let (old, stored) =
        (rows.rows.vectors(), Table { name: String::new(), columns: stored.to_vec() });
    let vector = |(index, column): (usize, &Column)| {
        let found = if index == POSITION { Some(POSITION) } else { stored.column(&column.name) };
        match found.map(|at| (stored.columns[at].kind, &old[at])) {
            Some((kind, cells)) if kind == column.kind || column.kind == Type::Any => cells.clone(),
            Some((_, cells)) => {
                let convert = |cell: &Value| Value::parse(&cell.text()?, column.kind);
                Arc::new(cells.iter().map(|cell| convert(&cell).into()).collect())
            }
            None => Arc::new(Vector::from(Cells::Null(rows.len()))),
        }
    };
    rows.rows = Columns::from_vectors(rows.len(), table.columns.iter().enumerate().map(vector));
    Some(rows)
}

pub(super) fn unreadable(directory: &Path, error: &io::Error) -> Diagnostic {
    let help = match error.kind() {
        ErrorKind::InvalidData => "run the Eywa that wrote it, or delete it and lose its rows",
        _ => "set `directory` in the node file's [spool] to a place that can be read and written",
    };
    Diagnostic::new(format!("cannot open the spool {}: {error}", directory.display())).help(help)
}
