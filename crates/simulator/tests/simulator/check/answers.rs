//! Holds a query's results to those of the reference evaluator.

use super::late::{Revising, corrected, surplus};
use super::oracle::{Beginning, Epoch, Oracle};
use super::scope::Scope;
use super::{Tally, Trial, Verdict};
use crate::record::{Bag, Report};
use crate::story::{At, Reporting, seconds};
use eywa_model::{Duration, Time};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// The most ways of beginning that are tried for one query.
const MOST_TRIES: usize = 3000;

struct Comparison<'a> {
    oracle: Oracle<'a>,
    scope: Scope,
    epochs: Vec<(Range<Time>, Epoch)>,
    found: &'a [Report],
    /// The corrected instants of a query with a count window.
    corrected: BTreeSet<Time>,
    adds_up: bool,
    /// Up to when each result has to come once, if that is checked.
    completes: Option<Time>,
}

/// The first time at which the reports are not as expected, and how.
type Difference = (Time, String);

impl Trial<'_> {
    pub fn check_answers(self, index: usize) -> Verdict<Tally> {
        let (query, record) = (&self.story.queries[index], &self.record.queries[index]);
        let (oracle, scope) = (Oracle::new(self, index)?, self.scope(index));
        let epochs = scope.epochs().map(|(times, made)| (times, oracle.epoch(made))).collect();
        let adds_up = query.reporting == Reporting::Changes;
        let is_whole = scope.is_undisturbed() && record.ended.is_none_or(|at| at > self.story.end);
        let completes =
            (is_whole && self.revising(index) == Revising::Completes).then_some(self.story.end);
        let found = &corrected(&record.reports);
        let corrections = record.reports.iter().flat_map(|report| &report.corrections);
        let takes_turns = query.windows.iter().any(|(_, window)| window.takes_turns());
        let corrected =
            corrections.filter(|_| takes_turns).map(|correction| correction.time).collect();
        let comparison = Comparison { oracle, scope, epochs, found, corrected, adds_up, completes };
        // Most wrong beginnings show within the first windows, which are quick to work out.
        let soon = record.started.unwrap() + query.range() + seconds(8);
        let mut furthest = None::<(Difference, Beginning)>;
        for beginning in comparison.oracle.beginnings().into_iter().take(MOST_TRIES) {
            let difference = comparison.differ(&beginning, soon);
            let Some(difference) = difference
                .or_else(|| comparison.differ(&beginning, Time::END))
                .or_else(|| comparison.miscount(&beginning, query.range()))
            else {
                return Ok(comparison.tally());
            };
            if furthest.as_ref().is_none_or(|((time, _), _)| *time < difference.0) {
                furthest = Some((difference, beginning));
            }
        }
        let ((time, how), Beginning { registered, unseen }) = furthest.unwrap();
        let (time, registered) = (At(time), At(registered));
        Err(format!("at {time} {how}\n  (registered at {registered}, after {unseen:?} rows)"))
    }
}

impl Comparison<'_> {
    fn differ(&self, beginning: &Beginning, until: Time) -> Option<Difference> {
        self.epochs.iter().find_map(|(times, epoch)| {
            let times = times.start..times.end.min(until);
            if times.is_empty() {
                return None;
            }
            let expected = self.oracle.reports(epoch, beginning, times.end);
            let instants = expected.iter().chain(self.found).map(|report| report.time);
            let instants = instants.filter(|time| times.contains(time) && self.scope.covers(*time));
            instants.collect::<BTreeSet<_>>().into_iter().find_map(|time| {
                let [expected, found] = [&expected, self.found].map(|side| self.said(side, time));
                let how =
                    || format!("it reports\n  {found:?}\n  and should report\n  {expected:?}");
                // Rows of one time take turns in a count window, and a correction has only the last.
                let is_last_turn = self.corrected.contains(&time)
                    && found.iter().all(|own| expected.contains(own));
                (expected != found && !is_last_turn).then(|| (time, how()))
            })
        })
    }

    /// A result of the sorted rows that has not come, or one that has come too often.
    fn miscount(&self, beginning: &Beginning, range: Duration) -> Option<Difference> {
        let (end, (_, epoch)) = (self.completes?, self.epochs.first()?);
        let expected = self.oracle.reports(epoch, beginning, end + seconds(20));
        // No instant from before the query's first is made up for.
        let first = self.found.first().map_or(Time::START, |first| first.time);
        let first = (first + range).max(beginning.registered);
        let due = expected.iter().filter(|own| (first..self.scope.horizon).contains(&own.time));
        // A report has each triple once, so their counts depend on which rows enter together.
        let counts = |(_, result): &(Time, String), others: &[Report]| {
            !result.contains("predicate=") || others.iter().all(|own| !own.results.contains(result))
        };
        let lacking = surplus(due, self.found).find(|own| counts(own, self.found));
        let lacking = lacking.map(|(time, it)| (time, format!("it lacks {it}")));
        let extra = || surplus(self.found.iter(), &expected).find(|own| counts(own, &expected));
        lacking.or_else(|| extra().map(|(time, it)| (time, format!("it has {it} once too often"))))
    }

    /// The results of each report of one time. With `--changes`, all so far are added up.
    fn said(&self, reports: &[Report], time: Time) -> Vec<Bag> {
        if !self.adds_up {
            let said = reports.iter().filter(|own| own.time == time && !own.results.is_empty());
            return said.map(|report| report.results.clone()).collect();
        }
        let mut counts = BTreeMap::<&str, i64>::new();
        for report in reports.iter().filter(|report| report.time <= time) {
            report.results.iter().for_each(|result| *counts.entry(result).or_default() += 1);
            report.removed.iter().for_each(|result| *counts.entry(result).or_default() -= 1);
        }
        counts.retain(|_, count| *count != 0);
        vec![counts.iter().map(|(result, count)| format!("{count} × {result}")).collect()]
    }

    fn tally(&self) -> Tally {
        let has_results = |report: &&Report| {
            report.time < self.scope.horizon && report.results.len() + report.removed.len() > 0
        };
        let (compared, excused): (Vec<&Report>, _) =
            self.found.iter().filter(has_results).partition(|own| self.scope.covers(own.time));
        let corrections = self.found.iter().map(|report| report.corrections.len()).sum();
        Tally { rows: 0, queries: 1, corrections, compared: compared.len(), excused: excused.len() }
    }
}
