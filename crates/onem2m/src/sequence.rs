//! Puts one container's instances in order, and lets each through once.
//!
//! A container counts its changes, and an instance carries that count, its state. So an instance
//! whose state is the next has none missing before it. After any other gap only the CSE can say
//! what is missing. Instances are told apart by their IDs, since fetches overlap each other and
//! the notifications. This is stored with the rows, so a restart changes nothing.

use crate::resource::{Container, Instance};
use eywa_model::{Duration, Time, origin};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// How far a fetch reaches back behind the newest instance. A CSE may store instances in another
/// order than it stamps them in, or stamp them in whole seconds.
const OVERLAP: Duration = Duration::from_secs(2);
/// A container that is younger is read from its first instance. A query over labels may have been
/// waiting for it since before a scan found it.
const YOUNG: Duration = Duration::from_secs(600);
const MAX_RECENT: usize = 4096;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct InstanceOrder {
    /// Where the first fetch begins, by the source's clock.
    start: Time,
    /// What was made up to this time, by the CSE's clock, is dealt with.
    horizon: Time,
    /// The times and hashed IDs of the instances after the horizon that have been let through.
    recent: BTreeSet<(Time, u64)>,
    /// The container's hashed ID. One that is made anew counts its states anew.
    container: u64,
    state: Option<u64>,
    /// The container's state at the last fetch.
    fetched: Option<u64>,
    /// The time of the last row.
    last: Time,
    /// No query has needed the container since the last row.
    pub is_paused: bool,
}

impl InstanceOrder {
    pub fn new(start: Time) -> Self {
        Self {
            start: start - OVERLAP,
            horizon: Time::START,
            recent: BTreeSet::new(),
            container: 0,
            state: None,
            fetched: None,
            last: Time::START,
            is_paused: true,
        }
    }

    /// Passes over the instances that were made before `start`.
    pub fn skip_to(&mut self, start: Time) {
        let horizon = self.recent.last().map_or(self.horizon, |(newest, _)| *newest);
        *self = Self { horizon, last: self.last, ..Self::new(start) };
    }

    /// No row to come is before this.
    pub fn progress(&self) -> Time {
        if self.last == Time::START { Time::START } else { self.last.next() }
    }

    /// Whether an instance can be dealt with before a fetch.
    pub fn is_due(&self, instance: &Instance) -> bool {
        self.gap_before(instance) == Some(0) || !self.is_new(instance)
    }

    /// How many changes of the container lie between the last instance and this one.
    pub fn gap_before(&self, instance: &Instance) -> Option<u64> {
        Some(instance.state?.saturating_sub(self.state?).saturating_sub(1))
    }

    pub fn is_new(&self, instance: &Instance) -> bool {
        // The state still rises when the CSE's clock has been set back.
        let is_later = self.state.is_some() && instance.state > self.state;
        (instance.created.0 > self.horizon || is_later) && !self.recent.contains(&key(instance))
    }

    pub fn has_recent(&self) -> bool {
        !self.recent.is_empty()
    }

    /// The time of an instance's row, unless it has had one. Rows have rising times.
    pub fn admit(&mut self, instance: &Instance) -> Option<Time> {
        if !self.is_new(instance) {
            return None;
        }
        self.state = self.state.max(instance.state);
        self.recent.insert(key(instance));
        self.pass(instance.created.0 - OVERLAP);
        // More instances may follow with this stamp, so it is never passed.
        let oldest = self.recent.first().map(|(oldest, _)| *oldest);
        if self.recent.len() > MAX_RECENT && oldest < Some(instance.created.0) {
            self.pass(oldest?);
        }
        self.last = instance.created.0.max(self.last.next());
        Some(self.last)
    }

    /// Gives up on what was made up to `time`.
    pub fn pass(&mut self, time: Time) {
        self.horizon = self.horizon.max(time);
        while self.recent.first().is_some_and(|(oldest, _)| *oldest <= self.horizon) {
            self.recent.pop_first();
        }
    }

    /// The time after which to fetch, unless the container shows that nothing is missing.
    pub fn missing_after(&mut self, container: &Container) -> Option<Time> {
        let id = origin(&[&container.id]);
        if std::mem::replace(&mut self.container, id) != id {
            let created = container.created.map(|created| created.0);
            let young = created.filter(|created| *created > self.start - YOUNG);
            self.start = young.map_or(self.start, |created| self.start.min(created - OVERLAP));
            (self.state, self.fetched) = (young.map(|_| 0), None);
        }
        (self.state.is_none() || container.state != self.state).then(|| self.fetch_from())
    }

    pub fn fetch_from(&self) -> Time {
        if self.has_recent() { self.horizon } else { self.horizon.max(self.start) }
    }

    /// Notes a whole fetch. A CSE may count an instance just before it can be fetched, so a state
    /// that no instance accounts for is believed only the second time. It may be lower:
    /// a CSE can lose a count when two requests change a container at once.
    ///
    /// Returns how many changes it has now given up on finding an instance for.
    pub fn has_fetched(&mut self, container: &Container) -> u64 {
        if std::mem::replace(&mut self.fetched, container.state) != container.state {
            return 0;
        }
        let before = std::mem::replace(&mut self.state, container.state);
        container.state.zip(before).map_or(0, |(now, before)| now.saturating_sub(before))
    }
}

fn key(instance: &Instance) -> (Time, u64) {
    (instance.created.0, origin(&[&instance.id]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resource::CseTime;

    fn at(millis: i64) -> Time {
        Time(millis * 1000)
    }

    fn instance(state: u64, millis: i64) -> Instance {
        let (id, created) = (format!("{state}@{millis}"), CseTime(at(millis)));
        Instance { id, name: None, created, state: Some(state), content: None }
    }

    fn container(id: &str, state: u64) -> Container {
        serde_json::from_value(serde_json::json!({ "ri": id, "st": state })).unwrap()
    }

    /// Has let through the instance with the state 1, made at 10 s.
    fn begun() -> InstanceOrder {
        let mut sequence = InstanceOrder::new(at(9_000));
        assert_eq!(sequence.missing_after(&container("c", 1)), Some(at(7_000)));
        assert_eq!(sequence.admit(&instance(1, 10_000)), Some(at(10_000)));
        sequence
    }

    #[test]
    fn an_instance_waits_for_the_one_before_it() {
        let (mut sequence, second, third) = (begun(), instance(2, 10_100), instance(3, 10_200));
        assert!(!sequence.is_due(&third) && sequence.is_due(&second));
        sequence.admit(&second);
        assert!(sequence.is_due(&third));
    }

    #[test]
    fn no_instance_counts_twice_even_across_a_restart() {
        let mut sequence = begun();
        sequence.admit(&instance(2, 20_000));
        let stored = eywa_input::parts::encode_checkpoint(&sequence).unwrap();
        let mut sequence: InstanceOrder =
            eywa_input::parts::decode_checkpoint(Some(&stored)).unwrap();
        assert_eq!(sequence.missing_after(&container("c", 3)), Some(at(18_000)));
        let again = [instance(1, 10_000), instance(2, 20_000), instance(3, 21_000)];
        assert_eq!(again.map(|instance| sequence.admit(&instance)), [None, None, Some(at(21_000))]);
        assert_eq!(sequence.missing_after(&container("c", 3)), None);
    }

    #[test]
    fn times_rise_though_the_cse_stamps_alike_or_goes_back() {
        let mut sequence = begun();
        assert_eq!(sequence.admit(&instance(2, 10_000)), Some(Time(10_000_001)));
        assert_eq!(sequence.admit(&instance(3, 500)), Some(Time(10_000_002)));
        assert_eq!(sequence.admit(&instance(3, 500)), None);
    }

    #[test]
    fn any_number_of_instances_may_share_a_second() {
        let mut sequence = begun();
        let unnumbered = |number| Instance { state: None, ..instance(number, 11_000) };
        assert!((0..2 * MAX_RECENT as u64).all(|n| sequence.admit(&unnumbered(n)).is_some()));
        assert_eq!(sequence.admit(&unnumbered(0)), None);
    }

    #[test]
    fn a_change_that_is_no_instance_stops_being_fetched_for() {
        let (mut sequence, relabelled) = (begun(), container("c", 2));
        for _ in 0..2 {
            assert!(sequence.missing_after(&relabelled).is_some());
            sequence.has_fetched(&relabelled);
        }
        assert_eq!(sequence.missing_after(&relabelled), None);
        assert!(sequence.is_due(&instance(3, 11_000)));
    }

    #[test]
    fn an_instance_is_fetched_though_the_cse_gives_it_a_state_again() {
        let (mut sequence, set_back) = (begun(), container("c", 0));
        (0..2).for_each(|_| _ = sequence.has_fetched(&set_back));
        assert!(sequence.missing_after(&container("c", 1)).is_some());
        assert_eq!(sequence.admit(&instance(1, 11_000)), Some(at(11_000)));
    }

    #[test]
    fn a_container_that_is_made_anew_is_fetched_though_its_state_is_the_same() {
        let mut sequence = begun();
        assert!(sequence.missing_after(&container("other", 1)).is_some());
        assert_eq!(sequence.admit(&instance(1, 30_000)), Some(at(30_000)));
    }

    #[test]
    fn only_a_young_container_is_read_from_its_first_instance() {
        let begin = |created| {
            let mut sequence = InstanceOrder::new(at(1_000_000));
            let container = Container { created: Some(CseTime(at(created))), ..container("c", 9) };
            (sequence.missing_after(&container), sequence.gap_before(&instance(4, 990_000)))
        };
        assert_eq!(begin(970_000), (Some(at(968_000)), Some(3)));
        assert_eq!(begin(5_000), (Some(at(998_000)), None));
    }

    #[test]
    fn instances_that_have_all_expired_count_once() {
        let mut sequence = begun();
        assert_eq!([7, 7, 7].map(|state| sequence.has_fetched(&container("c", state))), [0, 6, 0]);
        assert!(sequence.is_due(&instance(8, 20_000)));
    }

    #[test]
    fn skipping_ahead_repeats_nothing() {
        let mut sequence = begun();
        sequence.skip_to(at(10_500));
        assert_eq!(sequence.admit(&instance(1, 10_000)), None);
        sequence.skip_to(at(99_000));
        assert_eq!(sequence.fetch_from(), at(97_000));
    }
}
