//! What must hold of a query's reports apart from their results: their order, and their marks.

use super::{Trial, Verdict};
use crate::record::Report;
use crate::story::{At, Clock, Fault, FaultKind, Input, SKEW, SMALL_SPOOL, Window, seconds};
use eywa_model::Time;

impl Trial<'_> {
    /// A query starts unless a fault hides its streams, and then never fails.
    pub fn check_runs(self, index: usize) -> Verdict {
        let record = &self.record.queries[index];
        let Some(asked) = record.asked else { return Ok(()) };
        let upstream = self.upstream_of(index).map(|upstream| &self.record.queries[upstream]);
        let may_not_start = !self.story.is_calm(asked, asked + seconds(1))
            || upstream.is_some_and(|upstream| upstream.started.is_none_or(|at| at > asked))
            || record.ended.is_some_and(|ended| ended < asked + seconds(2));
        match (record.started, record.errors.first()) {
            (None, _) if may_not_start => Ok(()),
            (_, Some((time, error))) => Err(format!("it failed at {}: {error}", At(*time))),
            (None, None) => Err("it never started".into()),
            (Some(_), None) => Ok(()),
        }
    }

    /// Times go back only where time starts anew after a wrong clock, and that is marked.
    pub fn check_order(self, index: usize) -> Verdict {
        for pair in self.record.queries[index].reports.windows(2) {
            let starts_anew = pair[1].is_marked("dropped") && self.wrong_clocks().next().is_some();
            if pair[1].time < pair[0].time && !starts_anew {
                return Err(format!(
                    "its time goes from {} to {}",
                    At(pair[0].time),
                    At(pair[1].time)
                ));
            }
        }
        Ok(())
    }

    /// With `--changes`, nothing is ever removed that does not stand, whatever the marks say.
    pub fn check_changes(self, index: usize) -> Verdict {
        let mut standing = Vec::new();
        for report in &self.record.queries[index].reports {
            for result in &report.removed {
                let at = standing.iter().position(|own| *own == result);
                let why =
                    || format!("at {} it removes {result}, which does not stand", At(report.time));
                standing.swap_remove(at.ok_or_else(why)?);
            }
            standing.extend(&report.results);
        }
        Ok(())
    }

    /// Whether a small spool may have let go of rows before a query could read them, by the
    /// bytes that were sent during some unrest before `time`.
    pub fn may_outrun_spool(self, index: usize, time: Time) -> bool {
        let story = self.story;
        let streams = self.streams_of(self.upstream_of(index).unwrap_or(index));
        // A source alone holds OMQ's windows.
        let held = if story.queries[index].omq.is_some() {
            story.queries[index].range()
        } else {
            seconds(0)
        };
        story.faults.iter().filter(|fault| fault.from <= time).any(|fault| {
            let (from, until) = story.unrest(fault.from);
            streams.iter().any(|stream| {
                let rows = story.streams[*stream].rows.iter();
                let missed = rows.filter(|row| (from - held..until).contains(&row.sent));
                missed.map(|row| row.padding).sum::<usize>() > SMALL_SPOOL / 2
            })
        })
    }

    pub fn wrong_clocks(self) -> impl Iterator<Item = Fault> {
        self.story.faults.iter().filter(|fault| fault.misleads).cloned()
    }

    /// A mark that nothing explains would hide a wrong answer, and teach users to ignore marks.
    pub fn check_marks_have_causes(self, index: usize) -> Verdict {
        let (story, query) = (self.story, &self.story.queries[index]);
        let streams = self.streams_of(index);
        let may_lose = story.faults.iter().any(|fault| {
            matches!(fault.kind, FaultKind::InputDown { stream, forgets: true } if streams.contains(&stream))
        });
        // A plain session begins a new journal when columns change, and fills it from the spool.
        // So does the service where the query's outputs change.
        let is_edited = |time: Time| {
            let mut hosts = streams.iter().map(|stream| story.streams[*stream].host);
            (!query.in_service || story.has_small_spools)
                && hosts.any(|host| story.column_edits(host, time) > 0)
        };
        let mut previous = crate::story::START;
        for report in &self.record.queries[index].reports {
            let reach = if query.remembers() { seconds(1000) } else { query.range() };
            let is_calm = story.is_calm(report.time - reach - seconds(5), report.seen);
            // With no steps, a report also stands for the instants that were skipped before it.
            let previous = std::mem::replace(&mut previous, report.time);
            let follows_calm = query.is_periodic() || story.is_calm(previous, report.seen);
            let wrong = [
                ("missing", is_calm && follows_calm),
                ("waiting", is_calm),
                (
                    "dropped",
                    report.is_marked("dropped")
                        && !is_edited(report.seen)
                        && self.past_is_closed(index, report.seen).is_none()
                        && (is_calm || !(may_lose || self.may_outrun_spool(index, report.seen))),
                ),
                ("partial", !query.partial && query.summarises),
            ];
            let is_wrong = |(mark, is_wrong): &&(&str, bool)| *is_wrong && report.is_marked(mark);
            if let Some((mark, _)) = wrong.iter().find(is_wrong)
                && self.wrong_clocks().next().is_none()
            {
                return Err(format!("nothing explains `{mark}` at {}", At(report.time)));
            }
        }
        Ok(())
    }

    /// A window that lacks a reading says so: `dropped` if the MQTT broker forgot the reading, and
    /// `missing` if it was stamped on arrival after a break.
    pub fn check_losses_are_marked(self, index: usize) -> Verdict {
        let query = &self.story.queries[index];
        if !query.is_periodic() || query.reads_group() || query.windows.len() > 1 {
            return Ok(());
        }
        for stream in self.streams_of(index).into_iter().filter(|own| !self.has_clock_step(*own)) {
            let sender = &self.story.streams[stream];
            let lost = self.record.streams[stream].lost.iter().map(|row| &sender.rows[*row]);
            // A lost row whose time lies outside the break cannot be known of.
            let lost = lost.filter(|row| sender.clock == Clock::Arrival || row.time == row.sent);
            for row in lost.filter(|row| !self.crashes_on_hearing_of_loss(stream, row.sent)) {
                self.require_mark(index, row.sent, &["dropped", "missing"])?;
            }
            if (sender.clock, sender.input) == (Clock::Arrival, Input::Mqtt) {
                for entry in self.entries(stream)? {
                    let (sent, arrived) = (entry.row.sent, entry.arrived.0);
                    if arrived - sent > seconds(4)
                        && !self.is_delayed_unnoticed(stream, sent, arrived)
                    {
                        self.require_mark(index, sent, &["missing", "dropped"])?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Whether a source was killed as it stored that the MQTT broker had lost the session. The
    /// broker says so only once.
    fn crashes_on_hearing_of_loss(self, stream: usize, sent: Time) -> bool {
        let deaths = &self.record.hosts[self.story.streams[stream].host];
        let heard = self.record.streams[stream].told_of_loss.iter().find(|time| **time > sent);
        heard.is_some_and(|heard| {
            deaths.iter().any(|death| (*heard..*heard + SKEW).contains(&death.from))
        })
    }

    /// Each report whose window is sure to cover `time` has one of the marks.
    fn require_mark(self, index: usize, time: Time, marks: &[&str]) -> Verdict {
        let (query, record) = (&self.story.queries[index], &self.record.queries[index]);
        let youngest = match query.windows[0].1 {
            Window::Past { to, .. } => seconds(to),
            _ => seconds(0),
        };
        let covers = |report: &&Report| {
            (report.time - query.range() + SKEW..report.time - youngest - SKEW).contains(&time)
                && record.started.is_some_and(|started| started + SKEW < time)
                && report.is_evaluation()
        };
        let is_bare = |report: &&Report| !marks.iter().any(|mark| report.is_marked(mark));
        match record.reports.iter().filter(covers).find(is_bare) {
            Some(bare) => Err(format!(
                "the report of {} lacks a row of {}, and is not marked `{}`",
                At(bare.time),
                At(time),
                marks[0]
            )),
            None => Ok(()),
        }
    }
}
