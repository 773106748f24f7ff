//! At which times a query's answers must be the reference evaluator's, and for which graph and
//! which members.

use super::Trial;
use super::late::Revising;
use crate::record::Report;
use crate::story::{Fault, FaultKind, START, seconds};
use eywa_model::{Duration, Time};
use std::ops::Range;

/// How far a query that has caught up may be behind the clock: by a device's lag, its stream's
/// `lateness`, and the gap between two rows.
const TRAIL: Duration = seconds(14);
/// The longest time from one instant of a query to the next, while its streams have rows.
pub const GAP: Duration = seconds(12);

pub struct Scope {
    /// All instants before this must have been evaluated.
    pub horizon: Time,
    /// The times at which answers may differ.
    excuses: Vec<Range<Time>>,
    late: Vec<Range<Time>>,
    /// The edits that concern the query, in order: when each was made, and when it has counted.
    edits: Vec<(Time, Time)>,
}

impl Scope {
    pub fn covers(&self, time: Time) -> bool {
        time < self.horizon
            && !self.excuses.iter().chain(&self.late).any(|excuse| excuse.contains(&time))
    }

    /// Whether nothing but late rows allows any difference.
    pub fn is_undisturbed(&self) -> bool {
        self.excuses.is_empty()
    }

    /// The stretches between edits, each with a true time at which the files were as it needs them.
    pub fn epochs(&self) -> impl Iterator<Item = (Range<Time>, Time)> {
        let starts = [(START, Time::START)].into_iter().chain(self.edits.iter().copied());
        let ends = self.edits.iter().map(|(_, counted)| *counted).chain([self.horizon]);
        starts.zip(ends).map(|((made, counted), end)| (counted..end.min(self.horizon), made))
    }
}

impl Trial<'_> {
    pub fn scope(self, index: usize) -> Scope {
        let (story, query, record) =
            (self.story, &self.story.queries[index], &self.record.queries[index]);
        let is_of_this_age = |report: &&Report| report.time < story.end + seconds(60);
        let last =
            record.reports.iter().rfind(is_of_this_age).map_or(Time::START, |last| last.time);
        let trail =
            if self.upstream_of(index).is_some() { Duration(TRAIL.0 + GAP.0) } else { TRAIL };
        let is_to_the_end = record.ended.is_none_or(|ended| ended > story.end);
        let horizon =
            if is_to_the_end { story.end - trail } else { last.min(record.ended.unwrap()) };
        let (excuses, late) = (self.missing(index), self.late_excuses(index));
        let mut scope = Scope { horizon, excuses, late, edits: Vec::new() };

        // What changes at some time shows in the next evaluation, which may be its only one.
        let settled = |time: Time| {
            story.unrest(time).1
                + query.lasting
                + if query.is_periodic() { seconds(0) } else { GAP }
        };
        // A report that was seen before a change is as it was before.
        let before = |time: Time| {
            let earlier = record.reports.iter().take_while(|report| report.seen < time);
            earlier.last().map_or(Time::START, |report| report.time)
        };
        for Fault { from, kind, .. } in &story.faults {
            let concerns = match kind {
                FaultKind::EditGraph { .. } => query.reads_graph(),
                FaultKind::Relabel { .. } => query.reads_group(),
                _ => false,
            };
            if concerns {
                // A row that comes after its stream has left is not the query's, whatever its time.
                let entries = match kind {
                    FaultKind::Relabel { stream, .. } => self.entries(*stream).unwrap_or_default(),
                    _ => Vec::new(),
                };
                let later = entries.iter().filter(|entry| entry.arrived.1 > *from);
                let times = later.map(|own| own.logged.time);
                let times = times.filter(|time| *time > START || query.remembers());
                scope.excuses.push(times.fold(before(*from), Time::min)..settled(*from));
                scope.edits.push((*from, settled(*from)));
            }
        }
        // A search by label knows only the sources that it can reach.
        if let Some(asked) =
            record.asked.filter(|at| query.reads_group() && !story.is_calm(*at, *at + seconds(1)))
        {
            scope.excuses.push(Time::START..settled(asked + seconds(1)));
        }
        // Rows that a spool has let go of are in the oracle's log.
        for report in record.reports.iter().filter(|report| report.is_marked("dropped")) {
            let is_edited =
                |stream: &usize| story.column_edits(story.streams[*stream].host, report.seen) > 0;
            if self.may_outrun_spool(index, report.seen)
                || ((!query.in_service || story.has_small_spools)
                    && self.streams_of(index).iter().any(is_edited))
            {
                let lost = story.unrest(report.seen).0.min(report.time);
                let end = if query.remembers() {
                    Time::END
                } else {
                    settled(report.seen) + query.range()
                };
                // A late row that is lost has corrected nothing.
                let start = before(lost).min(lost - TRAIL - GAP);
                scope.excuses.push(if query.remembers() { Time::START } else { start }..end);
            }
            let closed = self.past_is_closed(index, report.seen);
            scope.excuses.extend(closed.map(|closed| Time::START..closed));
        }
        // Where work is shared, a query does not hear of the rows that its filter leaves out, until
        // the next batch. So its first `false` can come later, or be overtaken.
        if query.body.contains("ASK") && !query.is_periodic() {
            let first = record.reports.iter().find(|report| !report.results.is_empty());
            scope.excuses.push(Time::START..first.map_or(Time::END, |first| first.time.next()));
        }
        for fault in self.wrong_clocks() {
            let end =
                if query.remembers() { Time::END } else { settled(fault.from) + query.range() };
            // The logs have given up the rows from before.
            scope.excuses.push(Time::START..end);
        }
        scope
    }

    /// The stretches in which a query went on without a stream, by its marks.
    fn missing(self, index: usize) -> Vec<Range<Time>> {
        let (query, reports) = (&self.story.queries[index], &self.record.queries[index].reports);
        // Any other query has this mark only for stamps after a break, and those are in the log.
        // What a query with corrections went on without is corrected when its stream is back.
        let is_mended = self.revising(index) == Revising::Corrects
            && !self.streams_of(index).into_iter().any(|own| self.is_untold(index, own, Time::END))
            && self.record.queries[index].ended.is_none_or(|ended| ended > self.story.end);
        if (query.max_wait.is_none() || is_mended) && !query.reads_group() {
            return Vec::new();
        }
        let (mut stretches, mut began, mut after) = (Vec::new(), None, Time::START);
        // What such a query reports at one instant depends on the one before.
        let looks_back = query.body.contains("(NOW() AS")
            || query.windows.iter().any(|(_, window)| window.takes_turns());
        for (at, report) in reports.iter().enumerate().filter(|own| !own.1.is_marked("waiting")) {
            if report.is_marked("missing") {
                // With no steps, instants may have been skipped before there was one to mark.
                began.get_or_insert(if query.is_periodic() { report.time } else { after });
            } else if let Some(began) = began.take() {
                // The first report after it makes up for the difference, unless it has all results.
                let end = if query.is_periodic() { report.time } else { report.time.next() };
                let next = reports[at..].iter().find(|own| own.time > report.time && looks_back);
                stretches.push(began..next.map_or(end, |next| next.time.next()));
            }
            after = report.time.next();
        }
        // A query with steps says nothing once it has neither marks nor results.
        // One without may have no instant after its stream is back.
        let back = |last: &Report| self.story.unrest(last.seen).1;
        let last = reports.last().map(|own| if query.is_periodic() { own.time } else { back(own) });
        stretches.extend(began.zip(last).map(|(began, last)| began..last + GAP));
        stretches
    }
}
