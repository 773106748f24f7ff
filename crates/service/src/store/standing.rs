//! The results that stand after all reports of a query that reports changes.

use eywa_format::{Heading, result_rows};
use eywa_model::{Marks, Report, Results, Rows, Time, Value};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// A bag of rows. The answer of an ASK is a row of one cell.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Standing {
    pub columns: Arc<[String]>,
    /// No results, in the query's form.
    nothing: Results,
    counts: HashMap<Box<[Value]>, usize>,
}

impl Standing {
    pub fn new(heading: &Heading) -> Self {
        let (columns, nothing) = (heading.columns.as_slice().into(), heading.no_results());
        Self { columns, nothing, counts: HashMap::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    pub fn add(&mut self, report: &Report) {
        for row in report.removed.iter().flat_map(result_rows) {
            match self.counts.get_mut(row) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(self.counts.remove(row)),
            }
        }
        for row in result_rows(&report.results).filter(|row| row.len() == self.columns.len()) {
            *self.counts.entry(row.into()).or_default() += 1;
        }
    }

    /// The same results for a query of the same form, with the same variables in any order.
    pub fn fitted(&self, heading: &Heading) -> Option<Self> {
        let place = |name| self.columns.iter().position(|own| own == name);
        let order: Vec<_> = heading.columns.iter().map(place).collect::<Option<_>>()?;
        let cells = |row: &[Value]| order.iter().map(|old| row.get(*old).cloned().into()).collect();
        (heading.no_results() == self.nothing).then(|| Self {
            counts: self.counts.iter().map(|(row, count)| (cells(row), *count)).collect(),
            ..Self::new(heading)
        })
    }

    /// In the order of their terms.
    pub fn rows(&self) -> Rows {
        let mut counts: Vec<_> = self.counts.iter().collect();
        counts.sort_unstable();
        let mut rows = Rows::with_capacity(self.columns.len(), counts.len());
        for (row, count) in counts {
            (0..*count).for_each(|_| rows.push_slice(row));
        }
        rows
    }

    /// A report that has all these results.
    pub fn report(&self, time: Time) -> Report {
        let rows = eywa_model::ResultRows::from(self.rows());
        let results = match self.nothing {
            Results::Solutions(_) => Results::Solutions(rows),
            Results::Triples(_) => Results::Triples(rows),
            Results::Boolean(_) => Results::Boolean(rows.cells().first().and_then(Value::truth)),
        };
        Report { results, ..Report::of_marks(time, Marks::default()) }
    }

    /// A report that removes them all.
    pub fn removal(&self, time: Time) -> Report {
        let all = self.report(time);
        Report { results: self.nothing.clone(), removed: Some(all.results), ..all }
    }
}
