//! What a query reports at one instant. A service stores these types, so a change to them needs a
//! new version of its log.

use crate::{Iri, ResultRows, Time};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub time: Time,
    /// It is [`Results::NONE`] in a report that is no evaluation.
    pub results: Results,
    /// The results that were removed at this instant, if the query reports removals as well.
    pub removed: Option<Results>,
    pub marks: Marks,
    /// Earlier instants that late rows had missed, in order.
    pub corrections: Vec<Correction>,
}

/// All results of an earlier instant. They replace those that were reported for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Correction {
    pub time: Time,
    pub results: Results,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Results {
    /// One row for each solution and one column for each selected variable. An ORDER BY is kept.
    Solutions(ResultRows),
    /// The answer of an ASK. It is `None` in a report that is only made for its marks.
    Boolean(Option<bool>),
    /// Rows of subject, predicate and object.
    Triples(ResultRows),
}

/// The ways in which a report may differ from that of an undisturbed run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marks {
    /// A time window has not been open for its whole range.
    pub partial: bool,
    /// Rows that arrived behind their stream's progress since the previous report.
    pub late: u64,
    /// Rows that a source had to drop, and that this report's windows may have held.
    pub dropped: u64,
    /// Streams that the report was made without, or whose rows may be in the wrong windows.
    pub missing: Vec<Iri>,
    /// Streams that the query has waited a minute for. Such a report has no results of its own.
    pub waiting: Vec<Iri>,
}

impl Report {
    /// A report that is no evaluation, and so says nothing of the results at its time.
    pub fn of_marks(time: Time, marks: Marks) -> Self {
        Self { time, results: Results::NONE, removed: None, marks, corrections: Vec::new() }
    }
}

impl Results {
    pub const NONE: Self = Self::Boolean(None);

    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Solutions(rows) | Self::Triples(rows) => rows.len(),
            Self::Boolean(answer) => usize::from(answer.is_some()),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn memory(&self) -> usize {
        match self {
            Self::Solutions(rows) | Self::Triples(rows) => rows.memory(),
            Self::Boolean(_) => 0,
        }
    }
}

impl Marks {
    #[inline]
    pub fn is_empty(&self) -> bool {
        let Self { partial, late, dropped, missing, waiting } = self;
        !partial && late | dropped == 0 && missing.is_empty() && waiting.is_empty()
    }
}
