//! One query's end of a circuit: which instants are its own, and what it reports at them.

use super::results::Gathered;
use super::{QueryId, Terms};
use crate::dataflow::NodeId;
use crate::operator::Overflow;
use eywa_model::{Batch, Duration, Gap, Iri, Marks, Program, Report, Shows, Step, Time, Window};
use std::collections::VecDeque;

pub(super) struct Sink {
    /// Names it for good, also when the query with this number has been dropped.
    pub id: QueryId,
    /// The copies of one query that it reports for.
    pub queries: Vec<QueryId>,
    pub program: Program,
    pub terms: Terms,
    pub root: NodeId,
    pub gathered: Gathered,
    /// The instant now in hand is known to be one of its own.
    pub due: bool,
    /// It is on the circuit's list for the instant now in hand.
    pub listed: bool,
    pub has_started: bool,
    /// The last step that was put on the agenda for it.
    pub scheduled: Time,
    /// It has no instant after this.
    pub horizon: Time,
    /// Its plan's, worked out once.
    pub afterlife: Duration,
    steps: Vec<Step>,
    /// Its steps come after this: its registration, or else its earliest row.
    begin: Time,
    /// When its time windows have been open for their whole range, if it has to wait for that.
    full: Time,
    late: VecDeque<(Time, u64)>,
    dropped: Vec<Loss>,
    /// The breaks in its streams' inputs, each with whether an instant has been marked for it.
    gaps: Vec<(Iri, Gap, bool)>,
    /// A loss of rows, or of a stream, has not been in any report yet.
    pub has_untold_loss: bool,
    /// Streams that were missing between two of its instants, and whose rows count too late for it.
    was_missing: Vec<Iri>,
}

struct Loss {
    rows: u64,
    /// The last instant whose windows it can touch.
    until: Time,
    /// Others may count the same rows.
    overlaps: bool,
}

impl Sink {
    pub fn new(id: QueryId, program: Program, terms: Terms) -> Self {
        let mut steps = Vec::new();
        for (_, window) in &program.windows {
            if let Window::Stepped { step, .. } = window
                && !steps.contains(step)
            {
                steps.push(*step);
            }
        }
        Self {
            id,
            queries: vec![id],
            root: 0,
            gathered: Gathered::new(&program, &terms),
            due: false,
            listed: false,
            has_started: false,
            scheduled: Time::START,
            horizon: Time::END,
            afterlife: program.plan.afterlife(),
            steps,
            begin: terms.live.map_or(Time::END, |live| live.since),
            full: terms.full_at(&program).unwrap_or(Time::START),
            late: VecDeque::new(),
            dropped: Vec::new(),
            gaps: Vec::new(),
            has_untold_loss: false,
            was_missing: Vec::new(),
            program,
            terms,
        }
    }

    /// The instants that it has whatever the streams bring.
    pub fn certain_instants(&self) -> impl Iterator<Item = Time> + use<> {
        let full = Some(self.full).filter(|full| *full > Time::START);
        let resumed = self.terms.resume.filter(|resume| resume.had_started);
        [self.step_from(self.begin.next()), full, resumed.map(|resume| resume.at - Duration(1))]
            .into_iter()
            .flatten()
    }

    /// Notes the time of a stream's earliest row. Returns the first instants that follow from it.
    pub fn see_first_row(&mut self, stream: &Iri, time: Time) -> [Option<Time>; 2] {
        if self.terms.live.is_none() {
            self.begin = self.begin.min(time);
        }
        let row = self.slides_over(stream).then(|| time.max(self.not_before()));
        [row, self.step_from(self.begin.next())].map(|at| at.filter(|_| !self.has_started))
    }

    /// Notes late rows. Returns the instants at which to report them.
    pub fn see_late(&mut self, stream: &Iri, late: &[(Time, u64)], frontier: Time) -> Vec<Time> {
        let mut instants = Vec::new();
        for &(due, count) in late {
            let due = due.max(frontier);
            self.late.insert(self.late.partition_point(|(at, _)| *at <= due), (due, count));
            instants.extend(if self.slides_over(stream) { Some(due) } else { self.step_from(due) });
        }
        instants
    }

    /// Notes a batch's dropped rows.
    pub fn see_loss(&mut self, batch: &Batch, overlaps: bool) {
        let until = batch.cursor.progress + self.program.span();
        self.dropped.push(Loss { rows: batch.dropped, until, overlaps });
        self.has_untold_loss = true;
    }

    /// Notes that the missing streams are no longer those of `before`.
    pub fn see_missing_change(&mut self, before: &[Iri]) {
        if self.has_untold_loss && self.steps.is_empty() {
            self.was_missing.extend_from_slice(before);
        }
        self.has_untold_loss = true;
    }

    /// Notes a break in a stream's input.
    pub fn see_gap(&mut self, stream: &Iri, gap: Gap) {
        let is_known = self.gaps.iter().any(|(own, known, _)| own == stream && *known == gap);
        if !is_known {
            self.gaps.push((stream.clone(), gap, false));
        }
    }

    /// Marks an instant whose windows overlap a break. A break is forgotten once they have passed it.
    fn mark_gaps(&mut self, now: Time, marks: &mut Marks) {
        let (windows, afterlife) = (&self.program.windows, self.afterlife);
        self.gaps.retain_mut(|(stream, gap, is_told)| {
            let (mut overlaps, mut is_ahead) = (false, false);
            for (_, window) in windows.iter().filter(|(own, _)| own == stream) {
                let (oldest, newest) = match *window {
                    Window::Stepped { range, step } => {
                        (step.floor(now) - range, step.floor(now) - Duration(1))
                    }
                    Window::Sliding { range } => (now - range, now),
                    // Rows keep their order, so it is enough to mark the first instant after the break.
                    Window::Count { .. } => (if *is_told { now } else { Time::START }, now),
                };
                is_ahead |= newest < gap.from;
                overlaps |= newest >= gap.from && oldest - afterlife < gap.to;
                // Time has started anew. That has to show even if the windows fill before they report.
                overlaps |=
                    gap.is_lost && gap.to == gap.from.next() && newest >= gap.from && !*is_told;
            }
            if overlaps {
                self.has_untold_loss |= !std::mem::replace(is_told, true);
                marks.dropped = marks.dropped.max(gap.is_lost.into());
                if gap.is_stamped && !marks.missing.contains(stream) {
                    marks.missing.push(stream.clone());
                }
            }
            overlaps || is_ahead
        });
    }

    fn slides_over(&self, stream: &Iri) -> bool {
        let slides =
            |(own, window): &(Iri, _)| own == stream && matches!(window, Window::Sliding { .. });
        self.program.windows.iter().any(slides)
    }

    fn not_before(&self) -> Time {
        self.terms.live.map_or(Time::START, |live| {
            let since = if live.beside_recorded { live.since } else { Time::START };
            since.max(if live.partial { Time::START } else { self.full })
        })
    }

    /// Its first step at `time` or later.
    pub fn step_from(&self, time: Time) -> Option<Time> {
        let time = time.max(self.begin.next()).max(self.not_before());
        self.steps.iter().map(|step| step.ceil(time)).min().filter(|_| time < Time::END)
    }

    /// The next step after `now` that it has to be evaluated at even if no window changes.
    #[inline]
    pub fn wanted_step(&self, now: Time, unsettled: bool) -> Option<Time> {
        if self.steps.is_empty() {
            return None;
        }
        let marked = !self.dropped.is_empty() || !self.gaps.is_empty() || now < self.full;
        let from = self.terms.resume.map_or(now.next(), |resume| resume.at.max(now.next()));
        self.step_from(from).filter(|_| unsettled || marked || !self.gathered.is_empty())
    }

    #[inline]
    pub fn owns(&self, now: Time) -> bool {
        let is_step = || now > self.begin && self.steps.iter().any(|step| step.floor(now) == now);
        let has_event = self.program.shows == Shows::Events && !self.gathered.is_empty();
        (self.due || has_event || is_step()) && now <= self.horizon && now >= self.not_before()
    }

    #[inline]
    pub fn end_instant(&mut self) {
        (self.due, self.listed) = (false, false);
        if self.program.shows == Shows::Events {
            self.gathered.forget_arrivals();
        }
    }

    /// Whether an earlier run has reported this instant.
    #[inline]
    fn is_silent(&self, now: Time) -> bool {
        self.terms.resume.is_some_and(|resume| now < resume.at)
    }

    /// Evaluates one of its instants, and hands on the report if there is anything in it.
    #[inline]
    pub fn evaluate(
        &mut self,
        now: Time,
        missing: &[Iri],
        mut emit: impl FnMut(QueryId, &Report),
    ) -> Result<(), Overflow> {
        self.has_started = true;
        let marks = self.marks(now, missing);
        // Every row can be an instant, so with no steps a loss alone makes only one report.
        let tells_loss = self.has_untold_loss || !self.steps.is_empty();
        self.has_untold_loss &= self.is_silent(now);
        let is_marked = marks.partial
            || marks.late > 0
            || (tells_loss && (marks.dropped > 0 || !marks.missing.is_empty()));
        if !self.is_silent(now) {
            self.gathered.catch_up();
        }
        if self.gathered.is_empty() && !is_marked {
            return Ok(());
        }
        let (results, removed) = self.gathered.take(&self.program, now)?;
        let report = Report { time: now, results, removed, marks };
        let is_empty = report.results.is_empty()
            && report.removed.as_ref().is_none_or(|removed| removed.is_empty())
            && !is_marked;
        if !is_empty && !self.is_silent(now) {
            self.queries.iter().for_each(|id| emit(*id, &report));
        }
        self.gathered.recycle(&self.program, report.results);
        Ok(())
    }

    #[inline]
    fn marks(&mut self, now: Time, missing: &[Iri]) -> Marks {
        let mut marks = Marks { partial: now < self.full, ..Marks::default() };
        if !missing.is_empty() || !self.was_missing.is_empty() {
            marks.missing = missing.iter().cloned().chain(self.was_missing.drain(..)).collect();
            marks.missing.sort_unstable();
            marks.missing.dedup();
        }
        while let Some((_, count)) = self.late.pop_front_if(|(due, _)| *due <= now) {
            marks.late = marks.late.saturating_add(count);
        }
        // What a replay lacks has to show in a report that somebody sees.
        let is_silent = self.is_silent(now);
        let mut overlapping = 0;
        self.dropped.retain(|loss| {
            if loss.overlaps {
                overlapping = loss.rows.max(overlapping);
            } else {
                marks.dropped = marks.dropped.saturating_add(loss.rows);
            }
            now < loss.until || is_silent
        });
        marks.dropped = marks.dropped.max(overlapping);
        if !self.gaps.is_empty() {
            self.mark_gaps(now, &mut marks);
        }
        marks
    }
}
