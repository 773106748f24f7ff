//! Reads one query's reports from the log, in order.

use super::ledger::Extent;
use super::record::{FrameHead, ReportCommit, Tally, decode};
use super::{Account, Store};
use crate::tasks::blocking;
use eywa_format::Terms;
use eywa_log::{Entry, Offset, Segments};
use eywa_model::{Report, Result, Time};
use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

/// A page ends with the commit that reaches this many bytes.
const PAGE: usize = 64 << 10;

/// A stored report.
#[derive(Clone)]
pub(crate) struct NumberedReport {
    /// It counts this report too, and so has its number.
    pub tally: Tally,
    pub stored_at: Time,
    pub columns: Arc<[String]>,
    pub report: Report,
}

pub(crate) struct ReportCursor {
    store: Arc<Store>,
    account: Arc<Account>,
    /// What the cursor counts, and how many of those it has passed.
    unit: fn(&Tally) -> u64,
    pub passed: u64,
    /// The start of the extent that it last read in, and the byte at which it stopped.
    bookmark: (Offset, u64),
}

impl NumberedReport {
    pub fn to_json(&self, query: &str, terms: Terms) -> String {
        terms.numbered(&self.columns, query, self.tally.reports, &self.report)
    }
}

impl ReportCursor {
    pub fn new(
        store: Arc<Store>,
        account: Arc<Account>,
        unit: fn(&Tally) -> u64,
        passed: u64,
    ) -> Self {
        Self { store, account, unit, passed, bookmark: Default::default() }
    }

    /// As [`read`](Self::read), for a task. Only a few tasks wait for the disk at once.
    pub async fn next(&mut self) -> Result<Vec<NumberedReport>> {
        let store = self.store.clone();
        let _turn = store.readers.acquire().await;
        blocking(|| self.read())
    }

    /// The next few reports that are kept. There are none once it has passed them all.
    pub fn read(&mut self) -> Result<Vec<NumberedReport>> {
        while let Some(extent) = self.next_extent() {
            let page = self.read_in(&extent).map_err(|error| self.store.failed(&error))?;
            if let Some(last) = page.last() {
                self.passed = (self.unit)(&last.tally);
                return Ok(page);
            }
            // Unless the reports have been moved meanwhile, they are damaged.
            if self.next_extent() == Some(extent) {
                self.passed = (self.unit)(&extent.end.tally);
            }
        }
        Ok(Vec::new())
    }

    fn has_passed(&self, tally: &Tally) -> bool {
        (self.unit)(tally) <= self.passed
    }

    fn next_extent(&mut self) -> Option<Extent> {
        let ledger = self.account.ledger.borrow();
        let index = ledger.extents.partition_point(|extent| self.has_passed(&extent.end.tally));
        if index == ledger.extents.len() {
            self.passed = self.passed.max((self.unit)(&ledger.tally));
        }
        ledger.extents.get(index).copied()
    }

    fn read_in(&mut self, extent: &Extent) -> io::Result<Vec<NumberedReport>> {
        let start = Offset { segment: extent.segment, byte: extent.first.0 };
        let from = match self.bookmark {
            _ if self.has_passed(&extent.last.1) => extent.last.0,
            (marked, byte) if marked == start => byte,
            _ => start.byte,
        };
        let (mut page, mut bytes) = (Vec::new(), 0);
        let stopped = extent.visit(&self.store.segments, self.account.id, from, |frame| {
            if !self.has_passed(&frame.after) {
                let (ReportCommit { stored_at, columns, reports, .. }, _) = decode(frame.commit)?;
                let mut tally = frame.before;
                for report in reports {
                    tally = tally.with(&report);
                    if !self.has_passed(&tally) {
                        page.push(NumberedReport {
                            tally,
                            stored_at,
                            columns: columns.clone(),
                            report,
                        });
                    }
                }
                bytes += frame.commit.len();
            }
            Ok(if bytes < PAGE { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        self.bookmark = (start, stopped);
        Ok(page)
    }
}

/// The frame of a commit that has reports.
pub(super) struct Frame<'a> {
    pub before: Tally,
    pub after: Tally,
    pub whole: &'a [u8],
    pub commit: &'a [u8],
}

impl Extent {
    /// Shows its frames from a byte on. Gives the byte after the last one that it has shown.
    pub(super) fn visit(
        &self,
        segments: &Segments<1>,
        owner: i64,
        mut byte: u64,
        mut visitor: impl FnMut(Frame<'_>) -> io::Result<ControlFlow<()>>,
    ) -> io::Result<u64> {
        let mut reader = segments.read(Offset { segment: self.segment, byte });
        let last = Offset { segment: self.segment, byte: self.last.0 };
        // Copies of the query's other reports may lie in between.
        let numbers = self.first.1.reports..self.end.tally.reports;
        while reader.offset() <= last {
            let whole = match reader.read()? {
                Some(Entry::Frame(frame)) => frame,
                Some(Entry::Lost) => continue,
                None => break,
            };
            if let (FrameHead::Commit { query, before, after }, commit) = decode(whole)?
                && query == owner
                && before != after
                && numbers.contains(&before.reports)
            {
                let flow = visitor(Frame { before, after, whole, commit })?;
                byte = reader.offset().byte;
                if flow.is_break() {
                    break;
                }
            }
        }
        Ok(byte)
    }
}
