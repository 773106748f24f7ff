//! Remembers what has gone wrong with a query's streams, for as long as its reports have to say so.

use eywa_model::{Duration, Gap, Iri, Marks, Time, Window};
use std::collections::VecDeque;

#[derive(Default)]
pub(super) struct Marker {
    /// How many late rows are due at each time, in order.
    late: VecDeque<(Time, u64)>,
    dropped: Vec<Loss>,
    /// The breaks in the streams' inputs, each with whether an instant has been marked for it.
    gaps: Vec<(Iri, Gap, bool)>,
    /// Streams that were missing between two instants, and whose rows count too late for them.
    was_missing: Vec<Iri>,
    /// Streams whose absence still shows in the results, and the time from which it does not.
    short: Vec<(Iri, Time)>,
    /// A loss of rows, or of a stream, has not been in any report yet.
    pub has_untold_loss: bool,
}

struct Loss {
    rows: u64,
    /// The last instant whose windows it can touch.
    until: Time,
    /// Others may count the same rows.
    overlaps: bool,
    is_told: bool,
}

impl Marker {
    pub fn see_late(&mut self, due: Time, count: u64) {
        self.late.insert(self.late.partition_point(|(at, _)| *at <= due), (due, count));
    }

    pub fn see_loss(&mut self, rows: u64, until: Time, overlaps: bool) {
        self.dropped.push(Loss { rows, until, overlaps, is_told: false });
        self.has_untold_loss = true;
    }

    pub fn see_gap(&mut self, stream: &Iri, gap: Gap) {
        if !self.gaps.iter().any(|(own, known, _)| own == stream && *known == gap) {
            self.gaps.push((stream.clone(), gap, false));
        }
    }

    /// Notes a change in the missing streams. Those of `before` are marked if no instant has said so.
    pub fn see_missing_change(&mut self, before: &[Iri]) {
        if std::mem::replace(&mut self.has_untold_loss, true) {
            self.was_missing.extend_from_slice(before);
        }
    }

    /// Marks the instants before `until` as made without a stream, though that is back.
    pub fn see_short(&mut self, stream: &Iri, until: Time) {
        match self.short.iter_mut().find(|(own, _)| own == stream) {
            Some((_, own)) => *own = until.max(*own),
            None => self.short.push((stream.clone(), until)),
        }
    }

    /// Marks an instant for the streams that are `missing`, or were since the last one, or were when
    /// one of the `windows` took the rows that it still holds. An instant that is silent
    /// tells nobody, so it leaves the mark for the next.
    pub fn mark_missing(
        &mut self,
        (now, is_silent): (Time, bool),
        missing: &[Iri],
        windows: &[(Iri, Window)],
        marks: &mut Marks,
    ) {
        self.short.retain(|(_, until)| now < *until);
        for (stream, window) in windows.iter().filter(|(stream, _)| missing.contains(stream)) {
            if let Some(step) = window.cadence()
                && step.floor(now) == now
            {
                self.see_short(stream, step.after(now));
            }
        }
        let short = self.short.iter().map(|(stream, _)| stream);
        marks.missing = missing.iter().chain(short).cloned().collect();
        if !is_silent {
            marks.missing.append(&mut self.was_missing);
        }
        marks.missing.sort_unstable();
        marks.missing.dedup();
    }

    /// Whether a loss may touch the windows of the coming instants.
    #[inline]
    pub fn has_loss(&self) -> bool {
        !self.dropped.is_empty() || !self.gaps.is_empty()
    }

    /// Whether it has no mark to give.
    #[inline]
    pub fn is_clear(&self) -> bool {
        self.late.is_empty() && self.short.is_empty() && !self.has_loss() && !self.has_untold_loss
    }

    /// Whether rows have been lost, and no report has said so yet.
    pub fn has_untold_rows(&self) -> bool {
        (self.has_untold_loss && !self.dropped.is_empty())
            || self.gaps.iter().any(|(_, gap, is_told)| gap.is_lost && !is_told)
    }

    /// Counts the late rows that are due by `now`, and forgets them.
    pub fn take_late(&mut self, now: Time) -> u64 {
        let due = std::iter::from_fn(|| self.late.pop_front_if(|(due, _)| *due <= now));
        due.fold(0, |sum, (_, count)| sum.saturating_add(count))
    }

    /// Marks an instant for dropped rows. What a replay lacks has to show in a report that
    /// somebody sees, so a loss outlasts the instants that are `silent`.
    pub fn mark_dropped_rows(&mut self, now: Time, is_silent: bool, marks: &mut Marks) {
        let mut overlapping = 0;
        self.dropped.retain(|loss| now <= loss.until || !loss.is_told);
        self.dropped.retain_mut(|loss| {
            loss.is_told |= !is_silent;
            if loss.overlaps {
                overlapping = loss.rows.max(overlapping);
            } else {
                marks.dropped = marks.dropped.saturating_add(loss.rows);
            }
            now < loss.until || is_silent
        });
        marks.dropped = marks.dropped.max(overlapping);
    }

    /// Marks an instant whose windows overlap a break. A break is forgotten once they have passed it.
    pub fn mark_gaps(
        &mut self,
        now: Time,
        windows: &[(Iri, Window)],
        retention: Duration,
        marks: &mut Marks,
    ) {
        self.gaps.retain_mut(|(stream, gap, is_told)| {
            let (mut overlaps, mut is_ahead) = (false, false);
            for (_, window) in windows.iter().filter(|(own, _)| own == stream) {
                // A window with no range could hold a break for good, so it marks the first instant after it.
                let unbounded = (if *is_told { now } else { Time::START }, now);
                let (oldest, newest) = window.covers(now).unwrap_or(unbounded);
                is_ahead |= newest < gap.from;
                overlaps |= newest >= gap.from && oldest - retention < gap.to;
                // That time has started anew has to show even if the windows fill before they report.
                overlaps |= gap.is_rewind() && now >= gap.from && !*is_told;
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
}
