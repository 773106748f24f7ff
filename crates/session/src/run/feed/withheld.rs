//! What a feed does with a batch whose rows are at a worker.
//!
//! That worker deals them out itself if it is one of the run's, and the windows are on the workers.
//! Otherwise the rows are fetched, and the batch is then like any other.

use super::{Consumer, Feed, Halt};
use crate::background::Background;
use eywa_engine::{JournalPlace, Release};
use eywa_journal::Fetched;
use eywa_model::{Batch, Iri, Time, Withheld};
use std::sync::Arc;

#[derive(Default)]
pub(super) struct Fetching {
    fetched: Fetched,
    /// With the worker that is asked.
    under_way: Option<(Iri, Background<Fetched>)>,
}

impl Feed {
    /// The worker whose rows it waits for.
    pub fn awaited_keeper(&self) -> Option<&Iri> {
        let under_way = self.fetching.under_way.as_ref();
        under_way.filter(|(_, fetch)| !fetch.is_done()).map(|(worker, _)| worker)
    }

    fn place(&self) -> JournalPlace {
        JournalPlace { subscription: self.intake.subscription.0, batch: self.next }
    }

    /// The batch in a form that the run can take, or `None` while its rows are being fetched.
    pub(super) fn resolve(
        &mut self,
        batch: Arc<Batch>,
        to: &Consumer<'_>,
    ) -> Result<Option<Arc<Batch>>, Halt> {
        let Some(withheld) = &batch.withheld else { return Ok(Some(batch)) };
        // Its worker may have let go of rows that no window needs any more.
        let is_overdue = self.past.entered(self.next).is_some();
        let from =
            if is_overdue { self.intake.from } else { self.start.from.max(self.intake.from) };
        if self.next < self.replayed && withheld.latest() < from {
            return Ok(Some(Arc::new(Batch { withheld: None, ..(*batch).clone() })));
        }
        let mut leaves = self.intake.inlets.iter().map(|inlet| &inlet.leaf);
        if to.circuit.crew().is_some_and(|crew| crew.place_of(&withheld.worker).is_some())
            && leaves.all(|leaf| to.circuit.is_on_workers(leaf))
        {
            return Ok(Some(batch));
        }
        let lost = Halt::LostRows(self.place());
        let Fetching { fetched, under_way } = &mut self.fetching;
        if let Some((_, fetch)) = under_way.take() {
            *fetched = fetch.wait().unwrap_or_default().0;
            return fetched.complete(&batch).map(|whole| Some(whole.into())).ok_or(lost);
        } else if let Some(whole) = fetched.complete(&batch) {
            return Ok(Some(whole.into()));
        }
        let (Some(keepers), own) = (to.keepers.cloned(), withheld.clone()) else {
            return Err(lost);
        };
        let fetch =
            Background::start(to.waker, move |_, is_aborted| keepers.fetch(&own, is_aborted));
        *under_way = Some((withheld.worker.clone(), fetch.map_err(|_| lost)?));
        Ok(None)
    }

    /// Has a worker deal out the rows of the next batch, of which none enters before `entered`.
    pub(super) fn release(&mut self, withheld: &Withheld, entered: Time, to: &mut Consumer<'_>) {
        let intake = &self.intake;
        for times in withheld.times.iter().filter(|times| times.last >= intake.from) {
            if let Some(missed) = &mut to.missed {
                for inlet in intake.inlets_of(times.output) {
                    missed.see_times(&inlet.leaf, times, entered, intake.joined);
                }
            }
            if self.progress < entered && times.due < entered {
                to.circuit.see_overdue(self.stream(), entered);
            }
        }
        let release = Release {
            batch: withheld.id,
            from: intake.from,
            due: entered.max(intake.joined),
            place: self.place(),
        };
        let leaves = intake.inlets.iter().map(|inlet| (inlet.output, &inlet.leaf));
        to.circuit.push_withheld(&withheld.worker, release, leaves);
        (self.rows, self.bytes) = (self.rows + withheld.rows, self.bytes + withheld.bytes);
    }
}
