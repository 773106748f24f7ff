//! What late rows do to a query's past instants.

use super::Trial;
use super::scope::GAP;
use crate::record::Report;
use crate::story::{Clock, Fault, FaultKind, Kind, Reporting, SKEW, Window, seconds};
use eywa_model::{Duration, Time};
use std::ops::Range;

/// How long a correction may take once its row has reached the client.
const CORRECTING: Duration = seconds(12);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Revising {
    /// With its corrections, it reports what a run over the sorted rows does.
    Corrects,
    /// It reports each result of such a run once, but some later.
    Completes,
    /// A late row counts from its arrival on.
    Never,
}

/// The reports, with each correction in the place of what it corrects.
pub fn corrected(reports: &[Report]) -> Vec<Report> {
    let mut all = Vec::<Report>::new();
    for report in reports {
        // Where time starts anew, the reports that were made under the wrong clock are void. But
        // changes still add up.
        let future = all.partition_point(|own| own.time <= report.time);
        if future < all.len() && report.json.get("removed").is_some() {
            all[future..].iter_mut().for_each(|own| own.time = report.time);
        } else if future < all.len() {
            all.retain(|own| own.time < report.time);
        }
        for correction in &report.corrections {
            let start = all.partition_point(|own| own.time < correction.time);
            let end = all.partition_point(|own| own.time <= correction.time);
            let (old, mut own): (Vec<_>, _) =
                all[start..end].iter().cloned().partition(Report::is_evaluation);
            let seen = old.first().map_or(correction.seen, |old| old.seen);
            own.push(Report { seen, ..correction.clone() });
            all.splice(start..end, own);
        }
        all.push(report.clone());
    }
    all
}

/// The results that `part` has more often than `whole`.
pub fn surplus<'a>(
    part: impl Iterator<Item = &'a Report>,
    whole: &'a [Report],
) -> impl Iterator<Item = (Time, String)> {
    let timed = |report: &'a Report| report.results.iter().map(|result| (report.time, result));
    let (mut part, mut left): (Vec<_>, Vec<_>) =
        (part.flat_map(timed).collect(), whole.iter().flat_map(timed).collect());
    // Those of one time are paired first, so that the time of what is left over is its own.
    for minds_time in [true, false] {
        part.retain(|(time, result)| {
            let is_equal =
                |own: &(Time, &String)| own.1 == *result && (own.0 == *time || !minds_time);
            left.iter().position(is_equal).map(|at| left.swap_remove(at)).is_none()
        });
    }
    part.into_iter().map(|(time, result)| (time, result.clone()))
}

impl Trial<'_> {
    pub fn revising(self, index: usize) -> Revising {
        let query = &self.story.queries[index];
        let mut windows = query.windows.iter().map(|(_, window)| window);
        let has_steps = windows.clone().any(|window| window.step().is_some());
        let has_sessions = windows.clone().any(|window| matches!(window, Window::Session { .. }));
        match query.reporting {
            _ if query.omq.is_some() || has_sessions => Revising::Never,
            Reporting::Default | Reporting::Operator("RSTREAM") if has_steps => Revising::Corrects,
            Reporting::Default
                if query.only_gains
                    && !query.remembers()
                    && windows.all(|window| window.is_by_time()) =>
            {
                Revising::Completes
            }
            _ => Revising::Never,
        }
    }

    /// The times at which late rows allow a query's reports to differ from the oracle's.
    pub fn late_excuses(self, index: usize) -> Vec<Range<Time>> {
        let (story, query) = (self.story, &self.story.queries[index]);
        let end = self.record.queries[index].ended.unwrap_or(Time::END).min(story.end);
        let began = self.record.queries[index].started.unwrap_or(Time::START) + seconds(1);
        let settled = |arrived: Time| story.unrest(arrived).1 + CORRECTING;
        let mut excuses = Vec::new();
        for stream in self.streams_of(index) {
            let clock = story.streams[stream].clock;
            let crashes = story.faults.iter().filter(|fault| {
                matches!(fault.kind, FaultKind::Crash { host } | FaultKind::CrashInCommit { host } if host == story.streams[stream].host)
            });
            for entry in self.entries(stream).unwrap_or_default() {
                let (time, due, arrived) = (entry.logged.time, entry.logged.due, entry.arrived.1);
                // A source does not store idle progress, so a client may know better that a row is late.
                let ahead = seconds(if self.has_clock_step(stream) { 17 } else { 2 });
                let may_be_behind = entry.row.kind != Kind::Punctual
                    || story.streams[stream].lag > Duration::ZERO
                    || self.has_clock_step(stream);
                let mut straddled = (crashes.clone()).filter(|crash| {
                    may_be_behind && due < crash.from + ahead && crash.from < arrived + SKEW
                });
                let straddles = straddled.clone().next().is_some();
                // A power cut of both takes the cursor that would have shown it.
                let loses_cursor = query.in_service
                    && straddled
                        .any(|own| own.kind == FaultKind::CrashInCommit { host: query.host });
                let is_untold = self.is_untold(index, stream, arrived);
                let may_be_overdue = (query.max_wait.is_some() || query.reads_group())
                    && !story.is_calm(time, arrived);
                let is_excused = match self.revising(index) {
                    // Rows that are stamped on arrival are not corrected.
                    Revising::Corrects if clock == Clock::Arrival => straddles,
                    Revising::Corrects => {
                        (due > time || straddles)
                            && (settled(arrived) > end || loses_cursor || is_untold)
                    }
                    Revising::Completes => due > time || straddles || may_be_overdue,
                    Revising::Never => straddles,
                };
                // Without steps, a late row may make an instant as it enters. One from before the
                // query began has no instant of its own.
                let shows_all = self.revising(index) == Revising::Corrects
                    || query.reporting == Reporting::Operator("RSTREAM");
                if due > time && shows_all && !query.is_periodic() {
                    excuses.push(due..due.next());
                    excuses.extend((time < began).then_some(Time::START..began));
                }
                // The oracle shows such a row at the first instant, and a query only if it is in range.
                let completes = self.revising(index) == Revising::Completes;
                if due > time && time < began && (completes || clock == Clock::Data) {
                    excuses
                        .extend((completes || query.reads_group()).then_some(Time::START..began));
                }
                // What it has missed is made up for once progress has passed its entry.
                if due > time && completes && !story.is_calm(arrived, arrived + CORRECTING) {
                    excuses.push(time..settled(arrived + CORRECTING));
                }
                // It may be the first row, and make the first instant as it enters.
                if straddles && due > time && due < began + GAP && !query.is_periodic() {
                    excuses.push(due..settled(arrived));
                }
                if straddles && shows_all && !query.is_periodic() {
                    let reports = self.record.queries[index].reports.iter();
                    let marked = reports.filter(|own| own.is_marked("late")).map(|own| own.time);
                    let entered = marked.filter(|time| (due..arrived).contains(time));
                    excuses.extend(entered.map(|time| time..time.next()));
                }
                // Until its first step, a window shows such a row as it would in a file. The
                // reference evaluator's windows are empty until then.
                let steps = query.windows.iter().filter_map(|(_, window)| window.step());
                if due > time && time < began && query.windows.len() > 1 {
                    let is_clocked = clock != Clock::Data;
                    let first = if is_clocked { began } else { began + GAP };
                    excuses.extend(steps.clone().max().map(|step| Time::START..first + step));
                }
                // Such a row can be the first of a stream that follows no clock. The reference
                // evaluator then has no step at the time at which it is due.
                if due > time && clock == Clock::Data && due < began + GAP {
                    excuses.extend(query.is_periodic().then_some(due..due.next()));
                }
                // In the oracle, such rows take their turns in the order of their arrival.
                let takes_turns = query.windows.iter().any(|(_, window)| window.takes_turns());
                if due > time && time < began && takes_turns && query.reads_group() {
                    excuses.push(Time::START..began + GAP + GAP);
                }
                // `--for` counts such a row from a step before the registration.
                if time < began && query.lasting > Duration::ZERO && query.windows.len() > 1 {
                    excuses.extend(steps.max().map(|step| time..began + step + GAP));
                }
                // A row that came early, before the registration, counts where work is shared.
                if arrived < began && time + SKEW > arrived && query.summarises {
                    excuses.push(time..time.next() + query.range() + query.lasting + GAP);
                }
                // It amends what PREVIOUS and its like gave as it enters, and `--for` counts from
                // then, though the next evaluation may be later.
                if due > time && query.lasting > Duration::ZERO && query.has_sequences() {
                    excuses.push(due..due + GAP + query.lasting);
                }
                if is_excused && (query.remembers() || time + query.range() > crate::story::START) {
                    excuses.push(time..settled(arrived) + query.range());
                }
            }
        }
        let upstream =
            self.upstream_of(index).map_or(&[][..], |own| &self.record.queries[own].reports);
        // An element from before the query's first reaches it all the same once it is corrected.
        let is_certain =
            |own: &&Report| own.seen > settled(began) - CORRECTING && !own.results.is_empty();
        let first = upstream.iter().find(is_certain).map_or(Time::END, |first| first.time);
        for report in upstream {
            let times = report.corrections.iter().map(|correction| correction.time);
            let times = times.filter(|time| *time < first || settled(report.seen) > end);
            excuses.extend(times.map(|time| time..time.next() + query.range() + GAP));
        }
        excuses
    }

    /// A query may have no rows to correct with from before an edit of columns. It says so at its
    /// next step. This is whether that comes after the story, for an edit before `time`.
    pub fn is_untold(self, index: usize, stream: usize, time: Time) -> bool {
        let story = self.story;
        story.queries[index].range() > story.end - crate::story::START
            && story.column_edits(story.streams[stream].host, time) > 0
    }

    /// The time before which a query's instants may have had another plan, so that a late row
    /// cannot correct them, if it is marked `dropped` in a report that was `seen` then.
    pub fn past_is_closed(self, index: usize, seen: Time) -> Option<Time> {
        let (story, query, streams) =
            (self.story, &self.story.queries[index], self.streams_of(index));
        let changes_plan = |fault: &&Fault| match fault.kind {
            FaultKind::EditColumns { host, .. } => {
                streams.iter().any(|stream| story.streams[*stream].host == host)
            }
            // A query may first hear of an edit when the source starts again.
            FaultKind::Crash { host } | FaultKind::CrashInCommit { host }
                if host != query.host && story.column_edits(host, fault.from) > 0 =>
            {
                true
            }
            FaultKind::Relabel { .. } => query.reads_group(),
            // A service may start again while one of the members is away.
            FaultKind::Crash { host }
            | FaultKind::CrashInCommit { host }
            | FaultKind::Stop { host } => query.reads_group() && host == query.host,
            _ => false,
        };
        let faults = story.faults.iter().filter(|fault| fault.from <= seen).filter(changes_plan);
        let closed = faults.map(|fault| story.unrest(fault.from).1).max()?;
        let mut entries = streams.iter().flat_map(|own| self.entries(*own).unwrap_or_default());
        let goes_on = query.max_wait.is_some() || query.reads_group();
        (goes_on || entries.any(|own| own.logged.time < own.logged.due.min(closed)))
            .then_some(closed)
    }
}
