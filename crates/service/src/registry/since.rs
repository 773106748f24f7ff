//! When each present result of a query that reports changes came.
//!
//! The stored sum of its changes has no times, so they are looked up in the reports that are kept.

use super::Registry;
use crate::entry::RegistryEntry;
use crate::store::{NumberedReport, ReportCursor};
use eywa_format::result_rows;
use eywa_model::{Result, Results, Time, Value};
use foldhash::HashMap;
use std::collections::VecDeque;

/// Most results came lately. So the search reads this many reports, and then eight times as many.
const FIRST_REACH: u64 = 64;

/// For each distinct result, the latest times at which a copy of it came: one for each that stands.
struct ResultTimes(HashMap<Vec<Value>, VecDeque<Option<Time>>>);

impl Registry {
    /// A time for each of the `results` that follow the report with this `number`. It is `None`
    /// where the report that added the result is no longer kept.
    pub async fn since(
        &self,
        entry: &RegistryEntry,
        number: u64,
        results: &Results,
    ) -> Result<Vec<Option<Time>>> {
        let mut reach = FIRST_REACH;
        loop {
            let after = number.saturating_sub(reach);
            let (store, account) = (self.store.clone(), entry.account.clone());
            let mut cursor = ReportCursor::new(store, account, |at| at.reports, after);
            let (mut arrivals, mut first) = (ResultTimes::new(results), None);
            while cursor.passed < number {
                let page = cursor.next().await?;
                first = first.or(page.first().map(|report| report.tally.reports));
                let earlier = page.iter().filter(|report| report.tally.reports <= number);
                earlier.for_each(|report| arrivals.note(report, &entry.heading.columns));
            }
            let times = arrivals.times(results);
            let has_read_all = after == 0 || first != Some(after + 1);
            if has_read_all || times.iter().all(Option::is_some) {
                return Ok(times);
            }
            reach = reach.saturating_mul(8);
        }
    }
}

impl ResultTimes {
    fn new(results: &Results) -> Self {
        let mut all = HashMap::<_, VecDeque<_>>::default();
        result_rows(results).for_each(|row| all.entry(row.to_vec()).or_default().push_back(None));
        Self(all)
    }

    /// A replacement may have changed the order of the `columns` since the report was made.
    fn note(
        &mut self,
        NumberedReport { columns: own, report, .. }: &NumberedReport,
        columns: &[String],
    ) {
        let place = |name| own.iter().position(|other| other == name);
        let Some(order) = columns.iter().map(place).collect::<Option<Vec<_>>>() else { return };
        for row in result_rows(&report.results) {
            let row: Vec<Value> = order.iter().map(|old| row.get(*old).cloned().into()).collect();
            if let Some(times) = self.0.get_mut(&row) {
                times.pop_front();
                times.push_back(Some(report.time));
            }
        }
    }

    fn times(mut self, results: &Results) -> Vec<Option<Time>> {
        result_rows(results).map(|row| self.0.get_mut(row)?.pop_front()?).collect()
    }
}
