//! What sources offer, for the selectors that queries ask about.

use crate::inbox::{Letter, Line, Post, Ticket};
use eywa_model::{Description, Diagnostic, Iri, Reply, Request, Selector, SourceId};
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

#[derive(Default)]
pub(crate) struct Directory {
    finds: HashMap<Selector, Find>,
    selectors: HashMap<Ticket, Selector>,
}

pub(crate) struct Find {
    line: Line,
    opened: Instant,
    pub offers: BTreeMap<(Iri, SourceId), Offer>,
    /// The sources that were there have had their time to answer.
    pub settled: bool,
    /// Why no answer can come just now.
    pub trouble: Option<Diagnostic>,
}

#[derive(Clone)]
pub(crate) struct Offer {
    pub description: Arc<Description>,
    pub arrived: Instant,
}

impl Directory {
    /// The standing question for `selector`, asked anew unless it was asked since `fresh`.
    pub fn ask(&mut self, selector: &Selector, fresh: Instant, post: &mut Post<'_>) -> &Find {
        if self.finds.get(selector).is_none_or(|find| find.settled && find.opened < fresh) {
            let line = post.open(Request::Find(selector.clone()));
            self.selectors.insert(line.ticket, selector.clone());
            let find = Find {
                line,
                opened: eywa_clock::instant(),
                offers: BTreeMap::new(),
                settled: false,
                trouble: None,
            };
            if let Some(old) = self.finds.insert(selector.clone(), find) {
                self.selectors.remove(&old.line.ticket);
            }
        }
        &self.finds[selector]
    }

    pub fn get(&self, selector: &Selector) -> Option<&Find> {
        self.finds.get(selector)
    }

    /// Takes a letter, or gives back one that is not for it.
    pub fn deliver(&mut self, letter: Letter) -> Option<Letter> {
        let Some(selector) = self.selectors.get(&letter.ticket) else { return Some(letter) };
        let find = self.finds.get_mut(selector)?;
        match letter.reply {
            Reply::Offer(description) if selector.matches(&description) => {
                let key = (description.iri.clone(), description.source);
                find.offers.insert(key, Offer { description, arrived: letter.arrived });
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

    /// Drops the questions that nobody has any more.
    pub fn retain(&mut self, is_wanted: impl Fn(&Selector) -> bool) {
        self.finds.retain(|selector, _| is_wanted(selector));
        self.selectors.retain(|_, selector| is_wanted(selector));
    }
}

impl Find {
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
