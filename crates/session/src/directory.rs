//! What sources offer, for the selectors that queries ask about.

use crate::requests::{ArrivedReply, OpenRequest, RequestKey, Requester};
use crate::subscription::run_on;
use eywa_model::{
    Description, Diagnostic, Duration, Iri, Offering, Reply, Request, Selector, SourceId, Time,
};
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

#[derive(Default)]
pub(crate) struct Directory {
    searches: HashMap<Selector, Search>,
    selectors: HashMap<RequestKey, Selector>,
}

pub(crate) struct Search {
    request: OpenRequest,
    opened: Instant,
    pub offers: BTreeMap<(Iri, SourceId), ReceivedOffer>,
    /// The sources that were there have had their time to answer.
    pub settled: bool,
    /// Why no answer can come just now.
    pub trouble: Option<Diagnostic>,
}

#[derive(Clone)]
pub(crate) struct ReceivedOffer {
    pub description: Arc<Description>,
    pub arrived: Instant,
}

impl ReceivedOffer {
    /// The source's clock at `now`, which is not before the offer.
    pub fn clock_at(&self, now: Instant) -> Time {
        match self.description.offering {
            Offering::Stream { clock, .. } => run_on((clock, self.arrived), now),
            Offering::Graph { .. } => Time::START,
        }
    }

    /// The source's clock at a moment that may be long before the offer.
    pub fn clock_back_at(&self, then: Instant) -> Time {
        self.clock_at(then) - Duration::from_std(self.arrived.saturating_duration_since(then))
    }
}

impl Directory {
    /// The standing search for `selector`. One that was opened before `fresh` is opened anew.
    pub fn ask(
        &mut self,
        selector: &Selector,
        fresh: Instant,
        requester: &mut Requester<'_>,
    ) -> &Search {
        if self.searches.get(selector).is_none_or(|find| find.settled && find.opened < fresh) {
            let request = requester.open(Request::Find(selector.clone()));
            self.selectors.insert(request.key, selector.clone());
            let find = Search {
                request,
                opened: eywa_clock::instant(),
                offers: BTreeMap::new(),
                settled: false,
                trouble: None,
            };
            if let Some(old) = self.searches.insert(selector.clone(), find) {
                self.selectors.remove(&old.request.key);
            }
        }
        &self.searches[selector]
    }

    pub fn get(&self, selector: &Selector) -> Option<&Search> {
        self.searches.get(selector)
    }

    /// Takes a reply to a search. Any other reply is given back.
    pub fn deliver(&mut self, delivery: ArrivedReply) -> Option<ArrivedReply> {
        let Some(selector) = self.selectors.get(&delivery.key) else { return Some(delivery) };
        let find = self.searches.get_mut(selector)?;
        match delivery.reply {
            Reply::Offer(description) if selector.matches(&description) => {
                let key = (description.iri.clone(), description.source);
                find.offers.insert(key, ReceivedOffer { description, arrived: delivery.arrived });
            }
            Reply::Withdrawn { iri, source } => _ = find.offers.remove(&(iri, source)),
            Reply::Settled => find.settled = true,
            Reply::Unreachable(why) | Reply::Refused(why) | Reply::Failed(why) => {
                find.trouble = Some(why)
            }
            Reply::Reachable => find.trouble = None,
            _ => {}
        }
        None
    }

    /// Ends the searches that no query needs any more.
    pub fn retain(&mut self, is_wanted: impl Fn(&Selector) -> bool) {
        self.searches.retain(|selector, _| is_wanted(selector));
        self.selectors.retain(|_, selector| is_wanted(selector));
    }
}

impl Search {
    /// Whether waiting longer would only be waiting for sources that are not there yet.
    pub fn is_answered(&self) -> bool {
        self.settled || self.trouble.is_some()
    }

    /// An error if two sources claim one IRI.
    pub fn check_claims(&self) -> Result<(), Diagnostic> {
        let descriptions = || self.offers.values().map(|offer| &offer.description);
        match descriptions().zip(descriptions().skip(1)).find(|(a, b)| a.iri == b.iri) {
            Some((a, b)) => Err(Diagnostic::new(format!(
                "two sources offer <{}>: {} and {}",
                a.iri, a.source_name, b.source_name
            ))
            .help("give each stream and graph an IRI of its own, or stop one of the sources")),
            None => Ok(()),
        }
    }
}
