//! Reads frames in order, and skips bytes that are none. So a damaged block costs only the frames
//! that it touches.

use crate::frame::{FramePrefix, MAX_PREFIX};
use crate::{Offset, Segment, Segments};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;

/// A reader holds this much of a file, or one frame if that is larger.
const READ_AHEAD: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry<'a> {
    Frame(&'a [u8]),
    /// Frames may have been here: bytes are damaged, or a file has been cut short or deleted.
    Lost,
}

pub struct LogReader<const KEYS: usize> {
    segments: Segments<KEYS>,
    offset: Offset,
    /// Where the last frame that it gave begins.
    frame: Offset,
    /// Bytes of one segment, and where they begin.
    buffer: Vec<u8>,
    buffered: Offset,
}

impl<const KEYS: usize> LogReader<KEYS> {
    pub(crate) fn new(segments: Segments<KEYS>, offset: Offset) -> Self {
        Self { segments, offset, frame: offset, buffer: Vec::new(), buffered: offset }
    }

    /// The place after the last entry.
    pub fn offset(&self) -> Offset {
        self.offset
    }

    /// The place before the last frame.
    pub fn frame_offset(&self) -> Offset {
        self.frame
    }

    /// Frees its buffer, until it reads again.
    pub fn rest(&mut self) {
        self.buffer = Vec::new();
    }

    /// The next entry. `None` at the log's end, after which it can be asked again. Bytes at the end
    /// that are no frame are a write that is under way or was torn, and so are no loss.
    ///
    /// A frame can be read once it has been appended, whether or not it has been synced.
    pub fn read(&mut self) -> io::Result<Option<Entry<'_>>> {
        let (mut at, mut is_lost, mut previous_bytes) = (self.offset, false, None);
        while let Some(mut segment) = self.segments.at_or_after(at.segment) {
            if segment.number > at.segment {
                (at, is_lost) = (segment.start(), true);
            }
            let in_file = |error: io::Error, path: std::path::PathBuf| {
                io::Error::new(error.kind(), format!("{}: {error}", path.display()))
            };
            let listed = segment.bytes;
            while at.byte < segment.bytes {
                let found = self.frame_at(at, &mut segment);
                let found = found.map_err(|error| in_file(error, self.segments.path(&segment)))?;
                let Some((payload, end)) = found else {
                    (at, is_lost) = (at.after(1), true);
                    continue;
                };
                if at.byte == 0 {
                    let expected = self.segments.format().check(&self.buffer[payload]);
                    let expected =
                        expected.map_err(|error| in_file(error, self.segments.path(&segment)))?;
                    is_lost |= previous_bytes.is_some_and(|found| found < expected);
                    at = end;
                } else if is_lost {
                    self.offset = at;
                    return Ok(Some(Entry::Lost));
                } else {
                    (self.frame, self.offset) = (at, end);
                    return Ok(Some(Entry::Frame(&self.buffer[payload])));
                }
            }
            // The writer may have added to this segment, and begun the next, since it was looked up.
            let next = segment.number.saturating_add(1);
            if next == segment.number || self.segments.at_or_after(next).is_none() {
                break;
            }
            let now = self.segments.at_or_after(segment.number);
            if now.is_some_and(|now| now.number < next && now.bytes > listed) {
                continue;
            }
            (previous_bytes, at) = (Some(at.byte), Offset { segment: next, byte: 0 });
        }
        // The writer replaces a torn end, so none of it may be kept.
        self.rest();
        Ok(None)
    }

    /// The payload's place in the buffer and the frame's end, if an intact frame begins `at`.
    fn frame_at(
        &mut self,
        at: Offset,
        segment: &mut Segment<KEYS>,
    ) -> io::Result<Option<(Range<usize>, Offset)>> {
        let held = self.hold(at, MAX_PREFIX, segment)?;
        let Some(prefix) = FramePrefix::parse(&self.buffer[held], at) else { return Ok(None) };
        let length = prefix.bytes.saturating_add(prefix.payload);
        if at.after(length).byte > segment.bytes {
            return Ok(None);
        }
        let held = self.hold(at, length, segment)?;
        let payload = held.start + prefix.bytes..held.end;
        let is_intact = held.len() == length && prefix.fits(&self.buffer[payload.clone()], at);
        Ok(is_intact.then_some((payload, at.after(length))))
    }

    /// Gets `length` bytes into the buffer, or as many as the segment has, and says where they are.
    /// If the file is shorter than it was listed, so is `segment` afterwards.
    fn hold(
        &mut self,
        at: Offset,
        length: usize,
        segment: &mut Segment<KEYS>,
    ) -> io::Result<Range<usize>> {
        let rest = segment.bytes - at.byte;
        let length = rest.min(length as u64) as usize;
        if at < self.buffered || at.after(length) > self.buffered.after(self.buffer.len()) {
            let wanted = rest.min(READ_AHEAD.max(length as u64));
            (self.buffer, self.buffered) = (Vec::with_capacity(wanted as usize), at);
            match File::open(self.segments.path(segment)) {
                Err(error)
                    if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
                file => {
                    let mut file = file?;
                    file.seek(SeekFrom::Start(at.byte))?;
                    file.take(wanted).read_to_end(&mut self.buffer)?;
                }
            }
            if (self.buffer.len() as u64) < wanted {
                segment.bytes = at.after(self.buffer.len()).byte;
            }
        }
        let start = (at.byte - self.buffered.byte) as usize;
        Ok(start..self.buffer.len().min(start + length))
    }
}
