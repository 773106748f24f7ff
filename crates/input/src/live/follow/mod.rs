//! A file that another program appends to, and may rotate: by renaming it, or by cutting it short.
//! A file that takes its place and begins with all that was read is a copy, and is read on from there.

mod settings;

pub(super) use settings::kind;

use super::growing::{FileLikeness, Growing, Prefix};
use super::intake::{IntakeTally, LiveIntake};
use super::rotation::{Rotated, is_rotation_of, rotated_since};
use super::{Envelope, LiveInput, RowSink, checkpoint};
use crate::table::Parsed;
use crate::text::{self, Text};
use eywa_model::Result;
use serde::{Deserialize, Serialize};
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

const POLL: Duration = Duration::from_millis(50);
/// An open quote may hold back the lines after it for this many idle looks.
const QUOTE_POLLS: u32 = 20;
/// A file that may become a copy is waited for during this many looks, and again each time that it
/// has grown by this many bytes.
const COPY_POLLS: u32 = 40;
const COPY_STRIDE: u64 = 16 << 10;
/// The decoder looks at this many bytes for a byte-order mark.
const LEAST: u64 = 3;

struct Follow {
    path: PathBuf,
    intake: LiveIntake,
    open: Option<Open>,
    mark: Mark,
    /// What is left to read after an outage, the last first. They are open, since names can shift.
    behind: Vec<File>,
    copy_wait: CopyWait,
}

struct Open {
    file: Growing,
    text: Text,
}

/// How long a file that may become a copy has had about this length.
#[derive(Default)]
struct CopyWait {
    length: u64,
    polls: u32,
}

/// The checkpoint: which file is being read, and how far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Mark {
    number: u64,
    /// What has been read of it, or at least the start of that.
    prefix: Prefix,
    /// Rows that start on this line or before have been taken.
    line: u64,
}

impl Follow {
    /// With no checkpoint, the rows that are there already count only `from_start`.
    pub fn open(
        path: &Path,
        from_start: bool,
        intake: LiveIntake,
        stored: Option<&[u8]>,
    ) -> Result<Self> {
        let (open, mark, behind, copy_wait) = Default::default();
        let mut follow = Self { path: path.to_owned(), intake, open, mark, behind, copy_wait };
        let started = match checkpoint::decode::<Mark>(stored) {
            Some(mark) if mark.prefix.length > 0 => follow.resume(&mark),
            None if !from_start => follow.begin(path).and_then(|()| follow.skip(u64::MAX)),
            _ => Ok(()),
        };
        started.map_err(|error| text::unreadable(path, &error))?;
        if !path.exists() {
            tracing::warn!("waiting for {} to appear", path.display());
        }
        Ok(follow)
    }

    /// Goes on in the marked file, which may have been renamed or replaced by a copy meanwhile.
    fn resume(&mut self, mark: &Mark) -> io::Result<()> {
        let marked = self.find(mark.number).filter(|path| mark.begins(path));
        let is_settled = |path: &PathBuf| *path == self.path || is_rotation_of(path, &self.path);
        let has_copy = !marked.as_ref().is_some_and(is_settled) && mark.begins(&self.path);
        match if has_copy { Some(self.path.clone()) } else { marked } {
            Some(path) => {
                let Rotated { sure, doubtful } = rotated_since(&path, &self.path);
                let next = (path != self.path).then_some(&self.path);
                for path in next.into_iter().chain(&sure) {
                    self.behind.extend(open_if_there(path)?);
                }
                for missed in doubtful {
                    let (path, missed) = (self.path.display(), missed.display());
                    tracing::warn!(
                        "{path} may have been rotated more than once while the source was down; the rows in {missed} are not read"
                    );
                }
                self.begin(&path).and_then(|()| self.skip(mark.line))
            }
            None => {
                let path = self.path.display();
                tracing::warn!(
                    "{path} was replaced or compressed while the source was down; the end of the old file, and any file that was rotated away since, are not read"
                );
                Ok(())
            }
        }
    }

    /// Opens a file at its start, if it is there and has something to read.
    fn begin(&mut self, path: &Path) -> io::Result<()> {
        (self.open, self.mark) = (None, Mark::default());
        open_if_there(path)?.map_or(Ok(()), |file| self.begin_in(file))
    }

    fn begin_in(&mut self, file: File) -> io::Result<()> {
        let (metadata, file) = (file.metadata()?, Growing::new(file));
        if metadata.len() >= LEAST {
            self.mark = Mark { number: number(&metadata), ..Mark::default() };
            let text = text::decode(file.clone(), self.intake.format.encoding);
            self.intake.parser.restart();
            self.open = Some(Open { file, text });
        }
        Ok(())
    }

    /// Leaves the open file for the next that was rotated away, if there is one.
    fn move_on(&mut self) -> io::Result<()> {
        (self.open, self.mark, self.copy_wait) = Default::default();
        while self.open.is_none()
            && let Some(file) = self.behind.pop()
        {
            self.begin_in(file)?;
        }
        Ok(())
    }

    /// Passes over the rows up to a line. Reading them, and not seeking, finds the header too.
    fn skip(&mut self, line: u64) -> io::Result<()> {
        while self.mark.line < line {
            match self.intake.parser.advance() {
                Ok(Parsed::Hungry | Parsed::End) if !self.read()? => break,
                Ok(Parsed::Hungry | Parsed::End) => {}
                step => self.mark.line = self.intake.skip_row(step.is_ok()),
            }
        }
        Ok(())
    }

    /// Reads once, and tells whether anything came.
    fn read(&mut self) -> io::Result<bool> {
        let Some(open) = &mut self.open else { return Ok(false) };
        match self.intake.parser.fill(&mut open.text) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
            count => Ok(count? > 0),
        }
    }

    /// Reads more if there is more. `Parsed::End` says that the open file has been rotated away.
    fn poll(&mut self) -> io::Result<Parsed> {
        if self.open.is_none() {
            self.begin(&self.path.clone())?;
        }
        let Some(open) = &self.open else { return Ok(Parsed::Hungry) };
        let named = fs::metadata(&self.path).ok();
        let is_named = named.as_ref().is_some_and(|named| number(named) == self.mark.number);
        if !open.file.is_intact()? {
            return if is_named { self.meet_successor() } else { Ok(Parsed::End) };
        }
        // The writer has left a renamed file once it writes to the new one.
        let mut later = self.behind.iter().filter_map(|file| file.metadata().ok()).chain(named);
        let is_left = !is_named && later.any(|file| file.len() > 0);
        if self.read()? {
            self.copy_wait = CopyWait::default();
            return Ok(Parsed::Record);
        }
        let is_rotated = |path: PathBuf| is_rotation_of(&path, &self.path);
        if !is_left {
            Ok(Parsed::Hungry)
        } else if !self.behind.is_empty() || self.find(self.mark.number).is_some_and(is_rotated) {
            Ok(Parsed::End)
        } else {
            self.meet_successor()
        }
    }

    /// Reads on in what now stands under the followed name, if that is a copy of what was read.
    fn meet_successor(&mut self) -> io::Result<Parsed> {
        let (Some(open), Some(file)) = (&self.open, open_if_there(&self.path)?) else {
            return Ok(Parsed::Hungry);
        };
        match open.file.compare(&file)? {
            FileLikeness::Copy => {
                self.mark.number = number(&file.metadata()?);
                open.file.go_on_in(file);
                Ok(Parsed::Record)
            }
            FileLikeness::Shorter(length) if self.copy_wait.goes_on(length) => Ok(Parsed::Hungry),
            FileLikeness::Shorter(_) | FileLikeness::Other => Ok(Parsed::End),
        }
    }

    /// The name that the file with this number has in the followed one's folder.
    fn find(&self, wanted: u64) -> Option<PathBuf> {
        let siblings = fs::read_dir(self.path.with_file_name(".")).into_iter().flatten().flatten();
        let mut paths = [self.path.clone()].into_iter().chain(siblings.map(|entry| entry.path()));
        paths.find(|path| fs::metadata(path).is_ok_and(|it| it.is_file() && number(&it) == wanted))
    }

    fn deliver(&mut self, sink: &mut dyn RowSink) -> Result<()> {
        let mut tally = IntakeTally::default();
        if let Some(open) = &self.open {
            let name = || self.path.display().to_string();
            self.intake.drain(Envelope::default(), &name, sink, &mut tally);
            self.mark.prefix = open.file.prefix();
        }
        self.mark.line = self.mark.line.max(tally.last_line);
        sink.commit(Some(&checkpoint::encode(&self.mark)?), false)
    }
}

impl LiveInput for Follow {
    fn run(mut self: Box<Self>, sink: &mut dyn RowSink) -> Result<()> {
        self.deliver(sink)?;
        let mut stalled = 0;
        while !sink.is_closed() {
            match self.poll().map_err(|error| text::unreadable(&self.path, &error))? {
                Parsed::Record => self.deliver(sink)?,
                Parsed::Hungry if stalled == QUOTE_POLLS => {
                    stalled = 0;
                    self.intake.parser.set_impatient(true);
                    self.deliver(sink)?;
                    self.intake.parser.set_impatient(false);
                }
                Parsed::Hungry => {
                    stalled = if self.intake.parser.holds_a_line() { stalled + 1 } else { 0 };
                    eywa_clock::sleep(POLL);
                }
                Parsed::End => {
                    self.intake.parser.end();
                    self.deliver(sink)?;
                    self.move_on().map_err(|error| text::unreadable(&self.path, &error))?;
                    self.deliver(sink)?;
                }
            }
        }
        Ok(())
    }
}

impl Mark {
    fn begins(&self, path: &Path) -> bool {
        File::open(path).and_then(|file| self.prefix.begins(&file)).unwrap_or(false)
    }
}

impl CopyWait {
    /// Counts a look at a file of this length, and tells whether to wait on. To wait for an empty
    /// file holds up no row.
    fn goes_on(&mut self, length: u64) -> bool {
        if length == 0 || length.abs_diff(self.length) >= COPY_STRIDE {
            *self = Self { length, polls: 0 };
        }
        self.polls += 1;
        self.polls <= COPY_POLLS
    }
}

fn open_if_there(path: &Path) -> io::Result<Option<File>> {
    match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        file => file.map(Some),
    }
}

/// Stays the same when the file is renamed.
#[cfg(unix)]
fn number(metadata: &Metadata) -> u64 {
    std::os::unix::fs::MetadataExt::ino(metadata)
}

#[cfg(not(unix))]
fn number(metadata: &Metadata) -> u64 {
    let age =
        metadata.created().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    age.map_or(0, |age| age.as_nanos() as u64)
}
