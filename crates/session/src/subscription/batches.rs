//! The batches of a subscription, by number: the newest in memory, and older ones in its journal.

use super::Opening;
use eywa_journal::{Journal, JournalView, NumberedBatch, Passed, Retention, StoredJournal};
use eywa_model::{Batch, Diagnostic, Time};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

/// The bytes of batches that stay in memory for runs that are behind the fastest.
const SLACK: usize = 2_500_000;
/// A journal is written once it has gathered this much, and given up if it cannot write this much.
const WRITE_BYTES: usize = 64 << 10;
const MOST_UNWRITTEN: usize = 8 << 20;

pub(crate) struct BatchLog {
    pub(super) preamble: Preamble,
    /// Why its journal cannot be written.
    pub trouble: Option<Diagnostic>,
    /// The newest batches, and what had passed before and after them.
    tail: VecDeque<Arc<Batch>>,
    before_tail: Passed,
    passed: Passed,
    journal: Option<Journal>,
}

/// What each segment of its journal begins with.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Preamble {
    pub identity: Option<u64>,
    pub opening: Opening,
    pub from: Time,
    /// For each time whose element has been replaced, the batch that did so last.
    pub replaced: BTreeMap<Time, u64>,
}

impl BatchLog {
    pub(super) fn new(preamble: Preamble, passed: Passed) -> Self {
        let tail = VecDeque::new();
        Self { preamble, trouble: None, tail, before_tail: passed, passed, journal: None }
    }

    /// With it comes its last batch, without the rows.
    pub(super) fn stored(stored: StoredJournal<Preamble>) -> (Self, Batch) {
        let StoredJournal { journal, mut preamble, passed, newest } = stored;
        let mut head = Batch::default();
        for (number, batch) in newest {
            preamble.replaced.extend(batch.replaced.iter().map(|time| (*time, number)));
            (head.cursor, head.span) = (batch.cursor, batch.span);
        }
        (Self { journal: Some(journal), ..Self::new(preamble, passed) }, head)
    }

    /// What is left without the batches from this number on, as for [`stored`](Self::stored). It
    /// gives up its journal.
    pub(super) fn cut(&mut self, number: u64) -> Option<(Self, Batch)> {
        let is_written = self.flush();
        let journal = self.journal.take()?;
        let folder = journal.folder().to_owned();
        let left = is_written.then(|| journal.cut(number).ok()?).flatten();
        if left.is_none() {
            crate::folder::remove(&folder);
        }
        left.map(Self::stored)
    }

    /// The number that its next batch will have.
    pub fn end(&self) -> u64 {
        self.passed.batches
    }

    /// See [`Preamble::replaced`].
    pub fn replaced(&self) -> &BTreeMap<Time, u64> {
        &self.preamble.replaced
    }

    pub fn has_journal(&self) -> bool {
        self.journal.is_some()
    }

    /// All its batches so far, to be read on another thread.
    pub fn view(&mut self) -> Option<JournalView> {
        self.flush().then(|| self.journal.as_ref().map(Journal::view))?
    }

    /// What had passed before the first batch that it can still give.
    pub fn first(&self) -> Passed {
        let journaled = self.journal.as_ref().and_then(Journal::first);
        journaled.filter(|own| own.batches < self.before_tail.batches).unwrap_or(self.before_tail)
    }

    /// The first batch that matters to one who wants the rows that are due `from` a time, and that
    /// arrived `since` another.
    pub fn seek(&self, from: Time, since: Time) -> u64 {
        let view = self.journal.as_ref().map(Journal::view);
        let journaled = || view?.seek(|passed| passed.precedes(from, since));
        let in_tail = self.before_tail.precedes(from, since).then_some(self.before_tail.batches);
        in_tail.or_else(journaled).unwrap_or(self.first().batches)
    }

    /// A batch, unless it is gone. `loaded` keeps the part of the journal that the caller is reading.
    pub fn get(
        &mut self,
        number: u64,
        loaded: &mut Option<Arc<[NumberedBatch]>>,
    ) -> Option<Arc<Batch>> {
        if let Some(index) = number.checked_sub(self.before_tail.batches) {
            *loaded = None;
            return self.tail.get(usize::try_from(index).ok()?).cloned();
        }
        let find = |batches: &Arc<[NumberedBatch]>| {
            let index = batches.binary_search_by_key(&number, |(own, _)| *own).ok()?;
            Some(batches[index].1.clone())
        };
        loaded.as_ref().and_then(find).or_else(|| {
            self.flush();
            *loaded = self.journal.as_mut()?.load(number).ok();
            find(loaded.as_ref()?)
        })
    }

    /// The journal begins with the batches that are in memory.
    pub(super) fn begin_journal(&mut self, folder: io::Result<PathBuf>) {
        match folder.and_then(Journal::new) {
            Ok(mut journal) => {
                let mut passed = self.before_tail;
                for batch in &self.tail {
                    journal.add(passed, batch);
                    passed.add(batch);
                }
                self.journal = Some(journal);
            }
            Err(error) => self.trouble = Some(cannot_write(&error)),
        }
    }

    pub(super) fn add(&mut self, batch: Batch) {
        self.preamble
            .replaced
            .extend(batch.replaced.iter().map(|time| (*time, self.passed.batches)));
        let gathered = self.journal.as_mut().map_or(0, |journal| journal.add(self.passed, &batch));
        self.passed.add(&batch);
        self.tail.push_back(Arc::new(batch));
        if gathered >= WRITE_BYTES && !self.flush() && gathered > MOST_UNWRITTEN {
            // What it has written stays, and a restart goes on from there by the source's spool.
            self.journal = None;
        }
    }

    /// Does something to its journal, and says whether it has one and that worked.
    fn write(&mut self, work: impl FnOnce(&mut Journal, &Preamble) -> io::Result<()>) -> bool {
        let Some(journal) = &mut self.journal else { return false };
        self.trouble = work(journal, &self.preamble).err().map(|error| cannot_write(&error));
        self.trouble.is_none()
    }

    pub(super) fn flush(&mut self) -> bool {
        self.write(Journal::write)
    }

    /// Makes its batches so far outlive a power cut, if it is stored. Returns whether they are written.
    pub fn sync(&mut self) -> bool {
        self.flush()
            && (self.preamble.identity.is_none() || self.write(|journal, _| journal.sync()))
    }

    /// Frees the batches before `read`, and those before `passed` that take more than the slack.
    pub(super) fn forget(&mut self, read: u64, passed: u64) {
        let index = |number: u64| {
            (number.saturating_sub(self.before_tail.batches) as usize).min(self.tail.len())
        };
        let mut bytes = 0;
        let is_too_far = |index: &usize| {
            bytes += self.tail[*index].memory() + size_of::<Batch>();
            bytes > SLACK
        };
        let cut = (index(read)..index(passed)).rev().find(is_too_far);
        let count = cut.map_or(index(read), |cut| cut + 1);
        self.tail.drain(..count).for_each(|batch| self.before_tail.add(&batch));
    }

    /// Deletes what nobody needs of its journal, and writes the rest if it is stored.
    pub(super) fn tend(&mut self, retention: Option<Retention>) {
        self.write(|journal, preamble| {
            retention.into_iter().try_for_each(|retention| journal.trim(retention))?;
            if preamble.identity.is_some() { journal.write(preamble) } else { Ok(()) }
        });
        let first = self.first().batches;
        self.preamble.replaced.retain(|_, number| *number > first);
    }

    pub(super) fn delete_journal(&mut self) {
        self.journal.take().inspect(|journal| crate::folder::remove(journal.folder()));
    }
}

fn cannot_write(error: &io::Error) -> Diagnostic {
    Diagnostic::new(format!("its rows cannot be written to the client's journal: {error}"))
        .help("make room on the disk; until then there are no corrections and no checkpoints")
}
