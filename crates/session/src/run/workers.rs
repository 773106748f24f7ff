//! A run's workers: when it waits for them, and what it does when one is lost.

use super::evaluate::failure;
use super::{EventSink, Halt, Run, RunEnd};
use eywa_engine::CrewTrouble;
use eywa_model::{Iri, Pace};

impl Run {
    pub(super) fn has_worker_news(&self) -> bool {
        self.circuit.failure().is_some()
            || self.circuit.lost_batch().is_some()
            || self
                .circuit
                .crew()
                .is_some_and(|crew| crew.has_news() || crew.trouble() != self.worker_trouble)
    }

    /// Whether it reads nothing until its workers have caught up. What it would learn of a live
    /// stream's faults is not true of the instants that they are working on.
    pub(super) fn is_held_by_workers(&self) -> bool {
        self.circuit.awaits_workers()
            && self.feeds.iter().any(|feed| feed.pace != Pace::Recorded || feed.patience.is_some())
    }

    /// The worker that cannot be reached.
    pub(super) fn awaited_worker(&self) -> Option<&Iri> {
        self.worker_trouble.as_ref().map(|trouble| &trouble.worker)
    }

    /// Tells its users of a change in its workers' trouble. The run ends if their state is gone.
    pub(super) fn follow_workers(&mut self, emit: &mut EventSink<'_>) -> Option<RunEnd> {
        if let Some(why) = self.circuit.failure() {
            return Some(failure(why.clone()));
        }
        if let Some(place) = self.circuit.lost_batch() {
            return Some(RunEnd::Halted(Halt::LostRows(place)));
        }
        let trouble = self.circuit.crew()?.trouble();
        let before = std::mem::replace(&mut self.worker_trouble, trouble.clone());
        let notice = match (trouble, before) {
            (Some(CrewTrouble { worker, why, is_loss: true }), _) => {
                self.tell(vec![format!("lost the worker at {worker}: {}", why.message)], emit);
                return Some(RunEnd::Halted(Halt::LostWorker));
            }
            (Some(CrewTrouble { worker, why, .. }), None) => {
                format!("waiting for the worker at {worker}: {}", why.message)
            }
            (None, Some(_)) => "all workers can be reached again".to_owned(),
            _ => return None,
        };
        self.tell(vec![notice], emit);
        None
    }
}
