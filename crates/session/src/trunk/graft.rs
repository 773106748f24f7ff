//! Moves the branches of a live trunk onto an older one that has their outputs.
//!
//! Work that is opened later must leave out the rows from before its time, so it starts alone. But a
//! work function's batches depend only on its cursor and the log. So once both trunks stand at one
//! place, with no open pane that reaches back to those rows, they give the same from then on.

use super::{Branch, Trunk, Trunks};
use crate::inbox::Ticket;
use eywa_model::{Output, StreamWork, Time};
use foldhash::HashMap;
use std::collections::hash_map::Entry;
use std::hash::BuildHasher;

#[derive(Default)]
pub(super) struct Grafts {
    /// The trunks that each output of each stream was opened in, oldest first, by a hash of the two.
    carriers: HashMap<u64, Vec<Ticket>>,
    /// The trunks that may have a carrier, each with the one that it is waiting for.
    waiting: HashMap<Ticket, Option<Ticket>>,
}

fn hash(work: &StreamWork, output: &Output) -> u64 {
    foldhash::fast::FixedState::default().hash_one((&work.stream, work.source, work.from, output))
}

impl Grafts {
    pub fn enter(&mut self, Trunk { line, bundle, .. }: &Trunk) {
        for output in &bundle.work.outputs {
            self.carriers.entry(hash(&bundle.work, output)).or_default().push(line.ticket);
        }
        if bundle.branches.iter().all(|branch| branch.wants_from.is_some()) {
            self.waiting.insert(line.ticket, None);
        }
    }

    pub fn leave(&mut self, Trunk { line, bundle, .. }: &Trunk) {
        for output in &bundle.work.outputs {
            if let Entry::Occupied(mut carriers) = self.carriers.entry(hash(&bundle.work, output)) {
                carriers.get_mut().retain(|carrier| *carrier != line.ticket);
                if carriers.get().is_empty() {
                    carriers.remove();
                }
            }
        }
    }

    /// Takes note that a branch of a live trunk has had a row, and so wants all later ones. A source
    /// that gives only aggregates hides its positions, as 0, and then nothing can be compared.
    pub fn settle(&mut self, trunk: &mut Trunk, branch: usize) {
        if let Some(next @ 1..) = trunk.bundle.work.resume.map(|at| at.next) {
            trunk.bundle.branches[branch].wants_from = Some(next);
            self.waiting.insert(trunk.line.ticket, None);
        }
    }
}

impl Trunks {
    /// Grafts the waiting trunks that have come level with their carrier.
    pub(super) fn graft(&mut self) {
        let mut waiting = std::mem::take(&mut self.grafts.waiting);
        waiting.retain(|ticket, carrier| {
            let Some(young) = self.trunks.get(ticket) else { return false };
            let known = carrier.and_then(|carrier| self.trunks.get(&carrier));
            let Some(old) = known.or_else(|| self.carrier_of(young)) else { return false };
            *carrier = Some(old.line.ticket);
            if !young.is_level_with(old) {
                return true;
            }
            match young.places_in(old) {
                Some(places) => self.transplant(*ticket, old.line.ticket, &places),
                None => *carrier = None,
            }
            carrier.is_none()
        });
        self.grafts.waiting = waiting;
    }

    fn carrier_of(&self, young: &Trunk) -> Option<&Trunk> {
        let (work, first) = (&young.bundle.work, young.sent.iter().position(|sent| *sent)?);
        let carriers = self.grafts.carriers.get(&hash(work, &work.outputs[first]))?.iter();
        let others = carriers.filter(|carrier| **carrier != young.line.ticket);
        others.filter_map(|old| self.trunks.get(old)).find(|old| young.places_in(old).is_some())
    }

    fn transplant(&mut self, from: Ticket, to: Ticket, places: &[Option<usize>]) {
        let (Some(bundle), Some(trunk)) = (self.fell(from), self.trunks.get_mut(&to)) else {
            return;
        };
        for mut branch in bundle.branches {
            branch
                .outputs
                .iter_mut()
                .for_each(|output| *output = output.and_then(|own| places[own]));
            self.homes.insert(branch.ticket, to);
            trunk.bundle.branches.push(branch);
        }
        trunk.prompt();
    }
}

impl Trunk {
    /// The number that each of its outputs has in `old`, if that sends them, and sees its rows.
    fn places_in(&self, old: &Self) -> Option<Vec<Option<usize>>> {
        let (own, other) = (&self.bundle.work, &old.bundle.work);
        if (&own.stream, own.source, own.from) != (&other.stream, other.source, other.from)
            || own.since < other.since
        {
            return None;
        }
        let places: HashMap<&Output, usize> =
            other.outputs.iter().zip(0..).filter(|(_, at)| old.sent[*at]).collect();
        let place = |(output, sent): (&Output, &bool)| {
            if *sent { places.get(output).copied().map(Some) } else { Some(None) }
        };
        own.outputs.iter().zip(&self.sent).map(place).collect()
    }

    fn is_level_with(&self, old: &Self) -> bool {
        let Some((own, other)) = self.bundle.work.resume.zip(old.bundle.work.resume) else {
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
            && self.bundle.branches.iter().all(is_ready)
    }
}
