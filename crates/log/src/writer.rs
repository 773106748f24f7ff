//! The writing end of a log.

use crate::{Entry, LogFormat, Offset, Segment, Segments, folder, frame};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::PathBuf;

/// Only one may write a folder at a time. See [`Lock`](crate::Lock).
pub struct Log<const KEYS: usize> {
    segments: Segments<KEYS>,
    /// The newest file is known to end with an intact frame.
    is_whole: bool,
    /// The oldest segment that has changed since the last sync.
    unsynced: Option<u64>,
    /// Files have been created since the last sync, and so many folders.
    new_names: Option<usize>,
    /// The number of the next segment, if none is left to count on from.
    next_number: u64,
}

/// Whether deleting files would help.
pub fn is_disk_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

impl<const KEYS: usize> Log<KEYS> {
    /// Lists the folder. It reads no file, and creates nothing.
    pub fn open(folder: impl Into<PathBuf>, format: LogFormat) -> io::Result<Self> {
        let segments = Segments::scan(folder, format)?;
        Ok(Self { segments, is_whole: false, unsynced: None, new_names: None, next_number: 0 })
    }

    pub fn segments(&self) -> &Segments<KEYS> {
        &self.segments
    }

    /// Begins a segment with these frames, and gives its end. The folder is created if need be.
    pub fn begin(
        &mut self,
        keys: [u64; KEYS],
        frames: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> io::Result<Offset> {
        let previous = self.mend()?;
        let number = previous.map_or(self.next_number, |last| last.number.saturating_add(1));
        let mut segment = Segment { number, keys, bytes: 0 };
        let header = self.segments.format().header(previous.map_or(0, |last| last.bytes));
        let mut bytes = Vec::new();
        frame::write(&mut bytes, segment.start(), &header)?;
        for payload in frames {
            frame::write(&mut bytes, segment.start(), payload.as_ref())?;
        }
        let made = folder::create(self.segments.folder())?;
        self.new_names = self.new_names.max(Some(made));
        let path = self.segments.path(&segment);
        fs::write(&path, &bytes).inspect_err(|_| drop(fs::remove_file(&path)))?;
        segment.bytes = bytes.len() as u64;
        eywa_clock::wrote(&path, segment.bytes);
        self.segments.change(|list| list.push_back(segment));
        self.unsynced.get_or_insert(number);
        Ok(segment.end())
    }

    /// Adds frames to the newest segment in one write, and gives its end. The error is
    /// [`ErrorKind::NotFound`] if there is no segment, or its file has been deleted.
    ///
    /// After an error none of the frames is in the log. A crash may leave the first few, so what
    /// has to be kept whole or not at all belongs in one frame.
    pub fn append(
        &mut self,
        frames: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> io::Result<Offset> {
        let segment = self.mend()?.ok_or(ErrorKind::NotFound)?;
        let mut bytes = Vec::new();
        for payload in frames {
            frame::write(&mut bytes, segment.end(), payload.as_ref())?;
        }
        let mut file = self.file(&segment)?;
        file.seek(SeekFrom::Start(segment.bytes))?;
        file.write_all(&bytes).inspect_err(|_| drop(file.set_len(segment.bytes)))?;
        eywa_clock::wrote(&self.segments.path(&segment), bytes.len() as u64);
        let end = segment.end().after(bytes.len());
        self.set_end(end);
        Ok(end)
    }

    /// Makes all that has been written outlive a power cut.
    pub fn sync(&mut self) -> io::Result<()> {
        while let Some(segment) = self.unsynced.and_then(|first| self.segments.at_or_after(first)) {
            // A file that someone has deleted must not fail every later sync.
            match self.file(&segment) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                file => file?.sync_data()?,
            }
            self.unsynced = segment.number.checked_add(1);
        }
        self.unsynced = None;
        if let Some(made) = self.new_names {
            folder::sync_names(self.segments.folder(), made)?;
            self.new_names = None;
        }
        Ok(())
    }

    /// Deletes the segments before the one with this number.
    pub fn remove_before(&mut self, number: u64) -> io::Result<()> {
        while let Some(oldest) = self.segments.oldest().filter(|oldest| oldest.number < number) {
            self.remove_file(&oldest)?;
            self.segments.change(|list| list.pop_front());
            self.next_number = oldest.number + 1;
        }
        Ok(())
    }

    /// Deletes one segment that is not the newest. A reader that comes to it finds it lost.
    pub fn remove(&mut self, number: u64) -> io::Result<()> {
        if let Some(segment) = self.segments.at_or_after(number).filter(|at| at.number == number) {
            self.remove_file(&segment)?;
            self.segments.change(|list| list.retain(|other| other.number != number));
        }
        Ok(())
    }

    /// Takes back all frames from `offset` on, such as those of a commit that a crash cut short.
    /// A reader that has read beyond it is of no more use.
    pub fn cut(&mut self, offset: Offset) -> io::Result<()> {
        while let Some(newest) = self.segments.newest().filter(|newest| newest.start() >= offset) {
            self.remove_file(&newest)?;
            self.segments.change(|list| list.pop_back());
            (self.next_number, self.is_whole) = (newest.number, false);
            self.new_names.get_or_insert(0);
        }
        if let Some(newest) = self.segments.newest().filter(|newest| newest.end() > offset) {
            self.file(&newest)?.set_len(offset.byte)?;
            self.set_end(offset);
            self.is_whole = false;
        }
        Ok(())
    }

    /// Takes back the torn write that a crash may have left, and gives the newest segment. One that
    /// has no frame goes as a whole, so a segment's first frame is always the one it was begun with.
    pub fn mend(&mut self) -> io::Result<Option<Segment<KEYS>>> {
        while let Some(newest) = self.segments.newest().filter(|_| !self.is_whole) {
            let (mut reader, mut end) = (self.segments.read(newest.start()), newest.start());
            while let Some(entry) = reader.read()? {
                if entry != Entry::Lost {
                    end = reader.offset();
                }
            }
            self.cut(end)?;
            self.is_whole = end > newest.start();
        }
        self.is_whole = true;
        Ok(self.segments.newest())
    }

    fn set_end(&mut self, end: Offset) {
        self.segments.change(|list| list.back_mut().map(|newest| newest.bytes = end.byte));
        self.unsynced = Some(self.unsynced.map_or(end.segment, |first| first.min(end.segment)));
    }

    fn file(&self, segment: &Segment<KEYS>) -> io::Result<File> {
        File::options().write(true).open(self.segments.path(segment))
    }

    fn remove_file(&self, segment: &Segment<KEYS>) -> io::Result<()> {
        match fs::remove_file(self.segments.path(segment)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }
}
