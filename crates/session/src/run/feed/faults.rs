//! What a feed makes of a stream's faults: outages, losses, late rows and wrong clocks.

use super::{ClockRewind, Consumer, Feed};
use crate::subscription::{JUMP, SharedWork};
use eywa_engine::Circuit;
use eywa_model::{Batch, Cursor, Gap, Pace, Time};

impl Feed {
    /// Takes note of outages and problems. Returns what the run's users should hear of that.
    pub fn follow(&mut self, work: &SharedWork) -> Vec<String> {
        let (link, mut notices) = (&work.link, Vec::new());
        if self.failure.is_some()
            || std::mem::replace(&mut self.replies, link.replies) == link.replies
        {
            return notices;
        }
        let outage = link.outage.filter(|outage| self.outage.replace(*outage) != Some(*outage));
        if let Some(outage) = outage.filter(|_| work.head.cursor.progress < Time::END) {
            if let Some(why) = link.problem.as_ref().filter(|_| self.unreachable.is_none()) {
                let (stream, source) = (self.stream(), &self.intake.description.source_name);
                notices
                    .push(format!("waiting for <{stream}> from source {source}: {}", why.message));
            }
            self.unreachable.get_or_insert(outage.began);
            self.hold = self.hold.or(self.is_member.then_some(outage.batch));
        }
        self.returned = link.heard.filter(|_| self.hold.is_some());
        if self.unreachable.is_some() && link.heard.is_some() && self.hold.is_none() {
            notices.push(self.admit());
        }
        if let Some(why) =
            link.problem.as_ref().filter(|_| self.problem.is_none() && !link.is_down())
        {
            notices.push(format!("<{}>: {}", self.stream(), why.message));
        }
        if self.returned.is_none() {
            self.problem.clone_from(&link.problem);
        }
        notices
    }

    /// Ends an outage, and gives the notice of that.
    pub fn admit(&mut self) -> String {
        (self.unreachable, self.missing, self.problem) = (None, false, None);
        (self.returned, self.hold, self.replies) = (None, None, u64::MAX);
        format!("<{}> can be reached again", self.stream())
    }

    /// Where it stands, if it has had no rows since an outage. The source may come back with other
    /// columns, and the rows of the outage must then not be taken for those of a replay.
    pub fn as_predecessor(&self) -> Option<Cursor> {
        let is_broken_off = self.outage.is_some_and(|outage| outage.batch == self.next);
        (is_broken_off && self.cursor.next > 0).then_some(self.cursor)
    }

    pub(super) fn see_marks(&mut self, batch: &Batch, is_replay: bool, to: &mut Consumer<'_>) {
        let lost =
            batch.gaps.iter().filter(|gap| gap.is_lost && !gap.is_rewind()).map(|gap| gap.to);
        let lost = lost.chain((batch.dropped > 0).then_some(batch.cursor.progress));
        self.past.lost_until = self.past.lost_until.max(lost.max());
        // A replay repeats old losses. One that has left all windows has been in reports already.
        let is_told = |until: Time| is_replay && until + to.span < self.reported;
        let is_in_snapshot = self.start.cut.is_none_or(|cut| self.next < cut);
        let is_stale = |until| is_told(until) && (is_in_snapshot || !self.intake.has_saved());
        // Each feed replays from its own cursor, so it can lose rows that the lead does not.
        if batch.dropped > 0 && !is_stale(batch.cursor.progress) {
            let leaves: Vec<_> = self.intake.inlets.iter().map(|inlet| &inlet.leaf).collect();
            to.circuit.lose(batch.dropped, batch.cursor.progress, (!self.leads).then_some(&leaves));
        }
        for gap in batch.gaps.iter().filter(|gap| !is_stale(gap.to)) {
            to.circuit.see_gap(self.stream(), *gap);
        }
        self.see_span(batch, to.circuit);
        if self.leads {
            to.circuit.see_late(self.stream(), &batch.late);
            self.late =
                batch.late.iter().fold(self.late, |sum, (_, late)| sum.saturating_add(*late));
        }
    }

    /// Notes which log the source has. A new subscription lacks the rows that an earlier one has
    /// heard were lost, and all rows of another log.
    pub(super) fn see_log(&mut self, work: &SharedWork, circuit: &mut Circuit) {
        if !work.link.has_begun || !matches!(self.pace, Pace::Clocked | Pace::Data) {
            return;
        }
        let log = work.head.cursor.log();
        let has_changed = self.past.log.replace(log).is_some_and(|old| old != log);
        if std::mem::take(&mut self.is_new) {
            self.past.lost_until = self.past.lost_until.max(has_changed.then_some(self.reported));
            if let Some(to) = self.past.lost_until.filter(|to| *to > self.start.from) {
                let gap = Gap { from: Time::START, to, is_stamped: false, is_lost: true };
                circuit.see_gap(self.stream(), gap);
            }
        }
    }

    pub(super) fn see_span(&self, batch: &Batch, circuit: &mut Circuit) {
        let Some((first, last)) = batch.span else { return };
        // The first row of a subscription that it has joined later was not its own.
        if self.intake.since == Time::START {
            circuit.see_span(self.stream(), (first, last));
        } else if last >= self.intake.since || self.rows > 0 {
            circuit.see_span(self.stream(), (last, last));
        }
    }

    /// The time to which the run has to go back, if its source shows that it has followed a wrong clock.
    pub(super) fn rewind_for(&self, work: &SharedWork) -> Option<ClockRewind> {
        let SharedWork { link, head, .. } = work;
        let clock = link.told_clock.filter(|_| self.pace != Pace::Played)?;
        let is_future = |time: Time| time > clock + JUMP && time < Time::END;
        let rewound = link.rewound.filter(|_| link.rewound != self.rewound);
        match rewound
            .filter(|_| is_future(self.progress.max(self.reported).max(head.cursor.progress)))
        {
            Some(to) => Some(ClockRewind::Stream(self.stream().clone(), to)),
            // A source's clock may be stale, so the client's own has to say so too. And if the stream
            // has come as far as the registration, it is the clocks that are behind.
            None => (is_future(self.registered)
                && self.registered > Time::now().max(head.cursor.progress) + JUMP)
                .then(|| ClockRewind::Registration(clock.min(Time::now()))),
        }
    }
}
