//! Moves the branches of a live trunk onto an older one that has their outputs.
//!
//! Work that is opened later must leave out the rows from before its time, so it starts alone. But a
//! work function's batches depend only on its cursor and the log. So once both trunks stand at one
//! place, with no open pane that reaches back to those rows, they give the same from then on.

use super::{Branch, Shoot, Trunk, Trunks};
use crate::inbox::Ticket;
use eywa_model::{Output, Pace, Time};
use foldhash::HashMap;
use std::hash::BuildHasher;

#[derive(Default)]
pub(super) struct Grafts {
    /// A trunk for each output of each stream, by a hash of the two.
    carriers: HashMap<u64, Ticket>,
    /// The trunks whose first output another carries, each with that output's hash.
    waiting: Vec<(Ticket, u64)>,
}

/// Each query reads a recorded stream from its start, so those are left out.
fn hashes(shoot: &Shoot) -> impl Iterator<Item = u64> {
    let (work, hasher) = (&shoot.work, foldhash::fast::FixedState::default());
    let outputs = work.outputs.iter().filter(|_| shoot.pace != Pace::Recorded);
    outputs.map(move |output| hasher.hash_one((&work.stream, work.source, work.from, output)))
}

impl Grafts {
    pub fn enter(&mut self, ticket: Ticket, shoot: &Shoot) {
        for (index, hash) in hashes(shoot).enumerate() {
            if *self.carriers.entry(hash).or_insert(ticket) != ticket && index == 0 {
                self.waiting.push((ticket, hash));
            }
        }
    }

    pub fn leave(&mut self, ticket: Ticket, shoot: &Shoot) {
        for hash in hashes(shoot) {
            if self.carriers.get(&hash) == Some(&ticket) {
                self.carriers.remove(&hash);
            }
        }
    }
}

impl Trunks {
    /// Grafts the waiting trunks that have come level with their carrier.
    pub(super) fn graft(&mut self) {
        let mut waiting = std::mem::take(&mut self.grafts.waiting);
        waiting.retain(|&(ticket, hash)| {
            let Some(young) = self.trunks.get(&ticket) else { return false };
            let carrier = *self.grafts.carriers.entry(hash).or_insert(ticket);
            let Some(old) = self.trunks.get(&carrier).filter(|_| carrier != ticket) else {
                return false;
            };
            if !young.is_level_with(old) {
                return true;
            }
            if let Some(places) = young.shoot.places_in(&old.shoot) {
                self.transplant(ticket, carrier, &places);
            }
            false
        });
        self.grafts.waiting = waiting;
    }

    fn transplant(&mut self, from: Ticket, to: Ticket, places: &[usize]) {
        let (Some(shoot), Some(trunk)) = (self.fell(from), self.trunks.get_mut(&to)) else {
            return;
        };
        for mut branch in shoot.branches {
            branch.outputs.iter_mut().flatten().for_each(|output| *output = places[*output]);
            self.homes.insert(branch.ticket, to);
            trunk.shoot.branches.push(branch);
        }
        trunk.prompt();
    }
}

impl Trunk {
    fn is_level_with(&self, old: &Self) -> bool {
        let Some((own, other)) = self.shoot.work.resume.zip(old.shoot.work.resume) else {
            return false;
        };
        // A branch that has been cut off for falling behind first has to catch up.
        let is_ready = |branch: &Branch| {
            branch.credit > 0 && branch.wants_from.is_some_and(|from| from <= other.replay)
        };
        self.flows
            && old.flows
            && own.progress < Time::END
            && own.replay >= old.intact_from
            && (own.incarnation, own.next, own.progress)
                == (other.incarnation, other.next, other.progress)
            && self.shoot.branches.iter().all(is_ready)
    }
}

impl Shoot {
    /// The number that each of its outputs has in `old`, if that sees all rows that it sees.
    fn places_in(&self, old: &Self) -> Option<Vec<usize>> {
        let (own, old) = (&self.work, &old.work);
        let same_rows = (&own.stream, own.source, own.from) == (&old.stream, old.source, old.from);
        let places: HashMap<&Output, usize> = old.outputs.iter().zip(0..).collect();
        let found = own.outputs.iter().map(|output| places.get(output).copied());
        (same_rows && old.since <= own.since).then(|| found.collect())?
    }
}
