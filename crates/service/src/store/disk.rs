//! The writing end of the store: the log, the ledgers, and their snapshot in SQLite.

use super::ledger::{Delivery, Extent, Ledger};
use super::record::{FORMAT, FrameHead, ReportCommit, Tally, decode, encode};
use super::{Account, Db, Fallible};
use eywa_log::{Entry, Log, Offset};
use rusqlite::Connection;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

/// The size at which a segment ends, unless `keep` is small.
const SEGMENT: u64 = 8 << 20;
const SMALLEST_SEGMENT: u64 = 64 << 10;
/// The log grows by at least this many times a snapshot's size before the next is written.
const SNAPSHOT_SHARE: u64 = 4;

/// The log, and the ledgers that follow it.
pub(super) struct Books {
    pub log: Log<1>,
    /// Tells this log from any other that has been in its folder.
    pub identity: u64,
    pub accounts: BTreeMap<i64, Arc<Account>>,
    /// The queries whose ledgers have changed since the snapshot.
    pub changed: BTreeSet<i64>,
    keep: u64,
    /// The bytes that may still be logged before a snapshot is due.
    allowance: u64,
}

pub(super) struct Disk {
    pub connection: Connection,
    pub books: Books,
}

impl Books {
    /// Opens the log with this identity. If the folder has none or another's, it begins a new one.
    pub fn open(folder: &Path, identity: u64, keep: u64) -> io::Result<Self> {
        let mut log = Log::open(folder, FORMAT)?;
        let is_own = log.mend()?.is_some_and(|newest| newest.keys == [identity]);
        let identity = if is_own { identity } else { fastrand::u64(1..1 << 63) };
        if !is_own {
            log.cut(Offset::default())?;
            // A segment with no frame would not outlast the next start.
            log.begin([identity], [encode(&FrameHead::Beginning)?])?;
        }
        let (accounts, changed) = Default::default();
        Ok(Self { log, identity, accounts, changed, keep, allowance: 0 })
    }

    /// Reads the snapshot, and the frames that follow it.
    pub fn load(db: &Db<'_>, folder: &Path, keep: u64) -> Fallible<Self> {
        let (identity, segment, byte) =
            db.0.query_row("SELECT log, segment, byte FROM snapshot", [], |row| row.try_into())?;
        let mut books = Self::open(folder, identity, keep)?;
        let is_own = books.identity == identity;
        let segments: BTreeSet<_> = books.log.segments().list().iter().map(|s| s.number).collect();
        let ledgers = db.all("SELECT query, ledger FROM ledgers", [], |row| row.try_into())?;
        for (id, bytes) in ledgers as Vec<(i64, Vec<u8>)> {
            let (mut ledger, _) = decode::<Ledger>(&bytes)?;
            let is_gone = |extent: &Extent| !is_own || !segments.contains(&extent.segment);
            if let Some(last) = ledger.extents.iter().rposition(is_gone) {
                ledger.evict(last + 1);
                books.changed.insert(id);
            }
            books.accounts.insert(id, Account::new(id, ledger));
        }
        if is_own {
            books.replay(Offset { segment, byte })?;
        }
        Ok(books)
    }

    fn replay(&mut self, from: Offset) -> io::Result<()> {
        let mut reader = self.log.segments().read(from);
        while let Some(entry) = reader.read()? {
            let Entry::Frame(frame) = entry else {
                tracing::error!(
                    "a part of the log of reports is damaged, and its reports are lost"
                );
                continue;
            };
            let ((head, rest), bytes) = (decode(frame)?, frame.len());
            let commit =
                matches!(head, FrameHead::Commit { .. }).then(|| decode(rest)).transpose()?;
            let commit = commit.map(|(commit, _)| commit);
            self.take_in(head, commit.as_ref(), (reader.frame_offset(), bytes as u64));
        }
        Ok(())
    }

    fn take_in(&mut self, head: FrameHead, commit: Option<&ReportCommit>, place: (Offset, u64)) {
        let (FrameHead::Commit { query, .. } | FrameHead::Delivery { query, .. }) = head else {
            return;
        };
        self.allowance = self.allowance.saturating_sub(place.1);
        let Some(account) = self.accounts.get(&query) else { return };
        self.changed.insert(query);
        account.ledger.send_modify(|ledger| match (head, commit) {
            (FrameHead::Commit { before, .. }, Some(commit)) => {
                ledger.commit(before, commit, place, self.keep);
            }
            (FrameHead::Delivery { output, delivery, .. }, _) => {
                ledger.deliver(output, *delivery, self.keep);
            }
            _ => {}
        });
    }

    /// Logs the commits of some queries with one sync, and then shows them to readers.
    pub fn commit(&mut self, commits: &[(i64, ReportCommit)]) -> io::Result<()> {
        let (mut heads, mut frames, mut tallies) = (Vec::new(), Vec::new(), BTreeMap::new());
        for (query, commit) in commits {
            // With no account, the query was dropped while its reports were being made.
            let Some(account) = self.accounts.get(query) else { continue };
            let tally = tallies.entry(query).or_insert_with(|| account.ledger.borrow().tally);
            let after = commit.reports.iter().fold(*tally, Tally::with);
            let before = std::mem::replace(tally, after);
            let head = FrameHead::Commit { query: *query, before, after };
            frames.push(encode(&(&head, commit))?);
            heads.push((head, commit));
        }
        let places = self.append(&frames)?;
        if let (Err(error), Some(first)) = (self.log.sync(), places.first()) {
            self.log.cut(*first)?;
            return Err(error);
        }
        for (((head, commit), frame), at) in heads.into_iter().zip(&frames).zip(places) {
            self.take_in(head, Some(commit), (at, frame.len() as u64));
        }
        Ok(())
    }

    /// Logs how far an output has come. It is not synced, since a power cut only repeats messages.
    pub fn deliver(&mut self, query: i64, output: usize, delivery: Delivery) -> io::Result<()> {
        let head = FrameHead::Delivery { query, output, delivery: Box::new(delivery) };
        let frame = encode(&head)?;
        let at = self.append(&[&frame])?[0];
        self.take_in(head, None, (at, frame.len() as u64));
        Ok(())
    }

    /// Adds frames to one segment, and gives the place of each.
    fn append(&mut self, frames: &[impl AsRef<[u8]>]) -> io::Result<Vec<Offset>> {
        let has_room = self.log.mend()?.is_some_and(|newest| newest.bytes < self.segment_size());
        let mut end = match has_room.then(|| self.log.append(frames)) {
            Some(Err(error)) if error.kind() != ErrorKind::NotFound => return Err(error),
            Some(Ok(end)) => end,
            _ => self.log.begin([self.identity], frames)?,
        };
        let mut places = vec![end; frames.len()];
        for (place, frame) in places.iter_mut().zip(frames).rev() {
            end.byte -= eywa_log::frame_bytes(frame.as_ref().len());
            *place = end;
        }
        Ok(places)
    }

    fn segment_size(&self) -> u64 {
        self.keep.clamp(SMALLEST_SEGMENT, SEGMENT)
    }

    /// Writes the changed ledgers in the caller's transaction, which must then be committed before
    /// [`saved`](Self::saved) is called with the bytes that this gives.
    pub fn save(&mut self, db: &Db<'_>) -> Fallible<u64> {
        self.log.sync()?;
        let mut bytes = 0;
        for account in self.changed.iter().filter_map(|id| self.accounts.get(id)) {
            let ledger = encode(&*account.ledger.borrow())?;
            bytes += db.put_ledger(account.id, &ledger)?;
        }
        let end = self.log.segments().newest().map(|newest| newest.end()).unwrap_or_default();
        let update = "UPDATE snapshot SET log = ?, segment = ?, byte = ?";
        db.execute(update, (self.identity, end.segment, end.byte))?;
        Ok(bytes)
    }

    fn saved(&mut self, bytes: u64) {
        self.changed.clear();
        self.allowance = self.segment_size().max(bytes * SNAPSHOT_SHARE);
    }

    /// The bytes of the reports that are kept in each segment but the newest.
    fn kept_bytes(&self) -> BTreeMap<u64, u64> {
        let mut kept: BTreeMap<_, _> =
            self.log.segments().list().iter().rev().skip(1).map(|s| (s.number, 0)).collect();
        for account in self.accounts.values() {
            for extent in &account.ledger.borrow().extents {
                kept.entry(extent.segment).and_modify(|bytes| *bytes += extent.bytes);
            }
        }
        kept
    }

    /// A few reports of a quiet query would keep a whole segment of a busy one's. So while most of
    /// the log is no longer kept, the emptiest segments are copied to its end.
    fn compact(&mut self) -> io::Result<()> {
        let kept = self.kept_bytes();
        let mut segments: Vec<_> = (self.log.segments().list().into_iter())
            .filter_map(|s| Some((*kept.get(&s.number).filter(|kept| **kept > 0)?, s)))
            .collect();
        segments.sort_by_key(|(kept, segment)| kept * 1024 / segment.bytes.max(1));
        let needed = 2 * kept.values().sum::<u64>() + self.segment_size();
        let mut taken: u64 = segments.iter().map(|(_, segment)| segment.bytes).sum();
        // Queries wait meanwhile, so the work is bounded.
        let mut budget = self.segment_size();
        for (kept, segment) in segments {
            if taken <= needed || budget == 0 {
                break;
            }
            for account in self.accounts.clone().values() {
                self.move_out(account, segment.number)?;
            }
            (taken, budget) = (taken - segment.bytes, budget.saturating_sub(kept));
        }
        Ok(())
    }

    fn move_out(&mut self, account: &Account, segment: u64) -> io::Result<()> {
        let extents = account.ledger.borrow().extents.clone();
        for (index, mut extent) in extents.into_iter().enumerate() {
            if extent.segment != segment {
                continue;
            }
            let (mut frames, mut before_last) = (Vec::new(), extent.last.1);
            extent.visit(self.log.segments(), account.id, extent.first.0, |frame| {
                frames.push(frame.whole.to_vec());
                before_last = frame.before;
                Ok(ControlFlow::Continue(()))
            })?;
            let places = self.append(&frames)?;
            if let Some((first, last)) = places.first().zip(places.last()) {
                (extent.segment, extent.first.0) = (first.segment, first.byte);
                extent.last = (last.byte, before_last);
                account.ledger.send_modify(|ledger| ledger.extents[index] = extent);
                self.changed.insert(account.id);
            }
        }
        Ok(())
    }
}

impl Disk {
    /// Writes a snapshot, in one transaction with `work`.
    pub fn snapshot<T>(&mut self, work: impl FnOnce(&Db<'_>) -> Fallible<T>) -> Fallible<T> {
        let transaction = self.connection.transaction()?;
        let bytes = self.books.save(&Db(&transaction))?;
        let outcome = work(&Db(&transaction))?;
        transaction.commit()?;
        self.books.saved(bytes);
        Ok(outcome)
    }

    /// Writes a snapshot, and deletes the segments that it does not need. A failure costs only
    /// room and a longer start, and it is tried again later.
    pub fn tidy(&mut self) {
        let mut tidy = || -> Fallible<()> {
            // On a full disk nothing can be copied, but whole segments can still go.
            let compacted = self.books.compact();
            self.snapshot(|_| Ok(()))?;
            for (segment, _) in self.books.kept_bytes().into_iter().filter(|(_, kept)| *kept == 0) {
                self.books.log.remove(segment)?;
            }
            Ok(compacted?)
        };
        if let Err(error) = tidy() {
            tracing::warn!("cannot delete old reports: {error}");
            self.books.allowance = self.books.segment_size();
        }
    }

    pub fn tidy_if_due(&mut self) {
        if self.books.allowance == 0 {
            self.tidy();
        }
    }
}
