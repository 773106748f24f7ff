//! Fetches the instances that notifications have not brought, and marks those that are gone.

use super::Follower;
use super::uncounted::UnlinkedFetch;
use crate::client::{CseFailure, CseResult, Fetched};
use crate::clock::MAX_SKEW;
use crate::resource::{Container, Instance};
use eywa_model::{Diagnostic, Duration, Time};

/// A fetch is not split into shorter stretches than this.
const SHORTEST: Duration = Duration::from_millis(1);
/// A fetch that comes so much later than it was due follows an outage.
const OUTAGE: Duration = Duration::from_secs(5);

/// The time after one moment, up to and including another. With no end, it reaches the present.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Stretch {
    after: Time,
    until: Option<Time>,
}

/// What one fetch knows as it goes from stretch to stretch.
struct Fetch<'a> {
    container: &'a Container,
    whole: Stretch,
    /// The stretches that are left, with the earliest last.
    waiting: Vec<Stretch>,
    /// No instance has yet shown that the CSE holds all that came after the last row.
    may_have_lost: bool,
    /// Where states do not count, the first instances that are found settle whether there is a loss.
    has_found_any: bool,
    /// Progress will move to here once the fetch is done.
    confirmed: Time,
}

impl Stretch {
    fn reaches(self, instance: &Instance) -> bool {
        self.until.is_none_or(|until| instance.created.0 <= until)
    }
}

impl Follower {
    /// A stretch of time with too many instances is halved, since CSEs do not page reliably.
    pub(super) async fn fetch(
        &mut self,
        container: &Container,
        after: Time,
        may_have_lost: bool,
        confirmed: Time,
    ) -> CseResult<()> {
        let whole = Stretch { after, until: None };
        let waiting = vec![whole];
        let mut fetch =
            Fetch { container, whole, waiting, may_have_lost, has_found_any: false, confirmed };
        while let Some(stretch @ Stretch { after, until }) = fetch.waiting.pop() {
            let end = until.unwrap_or_else(|| Time::now().max(after));
            match self.context.client.instances(&self.container, after, until).await {
                Ok(fetched) => {
                    if fetched.is_from_mobius || !fetched.instances.iter().all(Instance::has_number)
                    {
                        self.uncounted.get_or_insert_default();
                    }
                    match self.uncounted {
                        Some(_) => self.take_uncounted(&mut fetch, stretch, fetched),
                        None => self.take_counted(&mut fetch, stretch, fetched.instances),
                    }
                    self.commit(Time::START);
                }
                Err(CseFailure::TooLarge) if end - after > SHORTEST => {
                    if stretch == whole {
                        self.check_that_halving_helps(after).await?;
                    }
                    let middle = after + Duration((end - after).0 / 2);
                    let earlier = Stretch { after, until: Some(middle) };
                    fetch.waiting.extend([Stretch { after: middle, until }, earlier]);
                }
                Err(CseFailure::TooLarge) if until.is_some() => {
                    self.sequence.pass(end);
                    self.lose(1, end);
                    (fetch.may_have_lost, fetch.has_found_any) = (false, true);
                }
                Err(failure) => return Err(failure),
            }
        }
        Ok(())
    }

    /// Asks for a stretch that can hold no instance.
    async fn check_that_halving_helps(&self, time: Time) -> CseResult<()> {
        match self.context.client.instances(&self.container, time, Some(time)).await {
            Err(CseFailure::TooLarge) => Err(CseFailure::Unfit(
                Diagnostic::new(
                    "it is too large for one answer, and the CSE ignores `cra` and `crb`",
                )
                .help("lower the container's `mni` or `mbs`"),
            )),
            other => other.map(drop),
        }
    }

    fn take_counted(&mut self, fetch: &mut Fetch<'_>, stretch: Stretch, mut found: Vec<Instance>) {
        // While the CSE holds an instance from before the new ones, it holds all later.
        let holds_older =
            stretch == fetch.whole && fetch.container.count > Some(found.len() as u64);
        fetch.may_have_lost &= !holds_older && found.iter().all(|one| self.sequence.is_new(one));
        // A CSE that ignores the bounds also gives what was there before the stream was read.
        found.retain(|one| one.created.0 > stretch.after && stretch.reaches(one));
        found.extend(self.held.extract_if(.., |held| stretch.reaches(held)));
        found.sort_by_key(|instance| (instance.created.0, instance.state));
        for instance in &found {
            if fetch.may_have_lost {
                let gap = self.sequence.gap_before(instance).unwrap_or_default();
                self.lose_before(gap, instance.created.0);
            }
            self.push(instance);
        }
    }

    fn take_uncounted(&mut self, fetch: &mut Fetch<'_>, stretch: Stretch, fetched: Fetched) {
        let Fetched { instances: mut found, is_from_mobius } = fetched;
        let mut notified: Vec<_> = self.held.extract_if(.., |held| stretch.reaches(held)).collect();
        for instances in [&mut found, &mut notified] {
            self.leave_out_the_future(instances);
            for instance in instances {
                instance.state = None;
                // Two instances of one millisecond may draw the same ID there, but not the same name.
                if is_from_mobius {
                    instance.id.extend(instance.name.take());
                }
            }
        }
        let is_first = !fetch.has_found_any && (!found.is_empty() || fetch.waiting.is_empty());
        fetch.has_found_any |= is_first;
        let may_have_lost = is_first && self.has_gap(fetch, stretch, &found);
        // An instance that is stamped long before the last row shows that the CSE's clock has been
        // set back. No fetch reaches those that come until it has caught up.
        let is_passed_over = |instance: &Instance| {
            let is_row = self.uncounted.as_ref().is_some_and(|known| known.has_admitted(instance));
            !self.sequence.is_new(instance) && !is_row
        };
        let is_set_back = notified.iter().any(is_passed_over);

        found.retain(|one| one.created.0 > stretch.after && stretch.reaches(one));
        found.append(&mut notified);
        // Instances of one second stay in the order in which the CSE gave them.
        found.sort_by_key(|instance| instance.created.0);
        if may_have_lost || is_set_back {
            let next = found.iter().find(|instance| self.sequence.is_new(instance));
            self.lose_before(1, next.map_or(fetch.confirmed, |next| next.created.0));
        }
        found.iter().for_each(|instance| self.push(instance));
    }

    /// Whether instances may be missing between the last row and the first that are `found`.
    fn has_gap(&self, fetch: &Fetch<'_>, stretch: Stretch, found: &[Instance]) -> bool {
        let Fetch { container, whole, .. } = *fetch;
        if found.iter().any(|one| one.created.0 <= whole.after || !self.sequence.is_new(one)) {
            return false;
        }
        let fetched_at = self.uncounted.as_ref().and_then(|uncounted| uncounted.fetched_at);
        let length = Time::now() - fetched_at.unwrap_or(whole.after);
        let due = fetched_at.map(|then| then + self.context.settings.check);
        let was_away = due.is_none_or(|due| Time::now() > due + OUTAGE);
        let was_emptied_unseen = was_away && self.sequence.has_recent();
        UnlinkedFetch { container, found, is_split: stretch != whole, length, was_emptied_unseen }
            .may_hide_a_loss()
    }

    /// Such instances are left from when the CSE's clock was wrong. As rows, they would make every
    /// new instance look like an old one.
    fn leave_out_the_future(&self, instances: &mut Vec<Instance>) {
        let (before, limit) = (instances.len(), Time::now() + MAX_SKEW);
        instances.retain(|instance| instance.created.0 <= limit);
        if instances.len() < before {
            let container = &self.container;
            let why =
                format!("{container} has instances from the future, which wait for their time");
            let help = "run the CSE in UTC, and delete the instances that it stamped in local time";
            self.context.warnings.warn(Diagnostic::new(why).help(help));
        }
    }

    fn lose_before(&mut self, count: u64, time: Time) {
        // What went while nobody read is no loss to the query that reads now.
        self.lose(count, if self.sequence.is_paused { time.min(self.began) } else { time });
    }
}
