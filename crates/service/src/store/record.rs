//! What the frames of the log of reports hold.
//!
//! A frame is a [`FrameHead`] in postcard, and for a commit the [`ReportCommit`] after it. A reader thus skips
//! the frames of other queries without decoding them. A change to any type here, to a report or to
//! the ledger needs a new version of [`FORMAT`] and of the store.

use super::ledger::{Delivery, Position};
use super::standing::Standing;
use eywa_log::LogFormat;
use eywa_model::{Iri, Marks, Report, Results, Time};
use serde::{Deserialize, Serialize};
use std::io;
use std::sync::Arc;

pub(super) const FORMAT: LogFormat = LogFormat { magic: "log of reports", version: 1 };

#[derive(Serialize, Deserialize)]
pub(super) enum FrameHead {
    Beginning,
    Commit { query: i64, before: Tally, after: Tally },
    Delivery { query: i64, output: usize, delivery: Box<Delivery> },
}

/// All that one query adds at once. It is one frame, so a crash keeps all of it or nothing.
#[derive(Serialize, Deserialize)]
pub(crate) struct ReportCommit {
    pub stored_at: Time,
    /// Where the query stands after these reports.
    pub position: Position,
    /// The streams that its labels have matched, if they have changed.
    pub members: Option<Vec<Iri>>,
    /// The names of the reports' columns, which a replacement of the query may change.
    pub columns: Arc<[String]>,
    pub reports: Vec<Report>,
    /// The sum of all its reports up to here, if that has only now become known.
    pub standing: Option<Standing>,
}

/// How much a query has reported up to some point, in the units of its three kinds of reader.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Tally {
    /// The number of the latest report.
    pub reports: u64,
    /// How many reports were for outputs.
    pub sendable: u64,
    /// The elements of the query's stream: one for each evaluation, and one for each correction.
    pub elements: u64,
}

impl ReportCommit {
    pub fn new(position: Position, columns: Arc<[String]>, reports: Vec<Report>) -> Self {
        Self { stored_at: Time::now(), position, members: None, columns, reports, standing: None }
    }
}

impl Tally {
    #[must_use]
    pub fn with(self, report: &Report) -> Self {
        let elements = report.corrections.len() + usize::from(is_element(report));
        Self {
            reports: self.reports + 1,
            sendable: self.sendable + u64::from(is_sendable(report)),
            elements: self.elements + elements as u64,
        }
    }
}

/// Outputs get every report but those that have only a `partial` mark.
pub(crate) fn is_sendable(report: &Report) -> bool {
    has_content(report) || !Marks { partial: false, ..report.marks.clone() }.is_empty()
}

/// Whether a report says anything beside its marks.
pub(crate) fn has_content(report: &Report) -> bool {
    !report.results.is_empty()
        || report.removed.as_ref().is_some_and(|removed| !removed.is_empty())
        || !report.corrections.is_empty()
}

/// A report is an element of its query's stream, unless it only carries corrections of others.
pub(crate) fn is_element(report: &Report) -> bool {
    report.results != Results::NONE || report.corrections.is_empty()
}

pub(super) fn encode(value: &impl Serialize) -> io::Result<Vec<u8>> {
    postcard::to_stdvec(value).map_err(io::Error::other)
}

/// The value that some bytes begin with, and the rest of them.
pub(super) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> io::Result<(T, &'a [u8])> {
    postcard::take_from_bytes(bytes).map_err(|why| io::Error::new(io::ErrorKind::InvalidData, why))
}
