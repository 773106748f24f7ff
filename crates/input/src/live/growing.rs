//! Reads a file whose end is not the end of its text, and remembers enough of what it has read to
//! know a copy of it.

use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use xxhash_rust::xxh3::Xxh3Default;

/// So many of the first and of the last bytes that were read are kept.
const SAMPLE: usize = 1024;

/// Clones share the file and the position, so that one can be inside a decoder.
#[derive(Clone)]
pub(super) struct Growing(Arc<Mutex<FileInHand>>);

struct FileInHand {
    file: File,
    offset: u64,
    digest: Xxh3Default,
    first: Vec<u8>,
    last: Vec<u8>,
}

/// The first bytes of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Prefix {
    pub length: u64,
    digest: u64,
}

/// How a file compares with what has been read.
pub(super) enum FileLikeness {
    /// It begins with all of that.
    Copy,
    /// It begins alike but has only so many bytes, as a copy does while it is being written.
    Shorter(u64),
    Other,
}

impl Growing {
    pub fn new(file: File) -> Self {
        let (offset, digest, first, last) = Default::default();
        Self(Arc::new(Mutex::new(FileInHand { file, offset, digest, first, last })))
    }

    /// All that has been read.
    pub fn prefix(&self) -> Prefix {
        let reading = self.lock();
        Prefix { length: reading.offset, digest: reading.digest.digest() }
    }

    /// Notices a file that was cut short, also if it has grown again since the last look.
    pub fn is_intact(&self) -> io::Result<bool> {
        let FileInHand { file, offset, first, last, .. } = &*self.lock();
        let length = file.metadata()?.len();
        Ok(length == *offset
            || (length > *offset
                && bytes_at(file, 0, first.len())? == *first
                && bytes_at(file, offset - last.len() as u64, last.len())? == *last))
    }

    pub fn compare(&self, file: &File) -> io::Result<FileLikeness> {
        let (prefix, length) = (self.prefix(), file.metadata()?.len());
        let first = &self.lock().first;
        Ok(if !first.starts_with(&bytes_at(file, 0, first.len())?) {
            FileLikeness::Other
        } else if length < prefix.length {
            FileLikeness::Shorter(length)
        } else if prefix.begins(file)? {
            FileLikeness::Copy
        } else {
            FileLikeness::Other
        })
    }

    /// Reads on in a copy, from the same byte.
    pub fn go_on_in(&self, copy: File) {
        self.lock().file = copy;
    }

    fn lock(&self) -> MutexGuard<'_, FileInHand> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Read for Growing {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let FileInHand { file, offset, digest, first, last } = &mut *self.lock();
        file.seek(SeekFrom::Start(*offset))?;
        let count = file.read(buffer)?;
        if count == 0 {
            return Err(ErrorKind::WouldBlock.into());
        }
        let bytes = &buffer[..count];
        *offset += count as u64;
        digest.update(bytes);
        first.extend_from_slice(&bytes[..count.min(SAMPLE - first.len())]);
        last.extend_from_slice(&bytes[count.saturating_sub(SAMPLE)..]);
        last.drain(..last.len().saturating_sub(SAMPLE));
        Ok(count)
    }
}

impl Prefix {
    /// Whether the file begins with these bytes.
    pub fn begins(&self, mut file: &File) -> io::Result<bool> {
        file.rewind()?;
        let (mut start, mut digest) = (file.take(self.length), Xxh3Default::new());
        let mut buffer = vec![0; 64 << 10];
        while let count @ 1.. = start.read(&mut buffer)? {
            digest.update(&buffer[..count]);
        }
        Ok(start.limit() == 0 && digest.digest() == self.digest)
    }
}

fn bytes_at(mut file: &File, offset: u64, most: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(most);
    file.seek(SeekFrom::Start(offset))?;
    file.take(most as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}
