//! A standing search over all the sources on its topic.

use super::calls::{Calls, Heard};
use super::peer::SourcePeer;
use crate::wire::{Instruction, ReplyPart, RequestId};
use eywa_link::{Hub, LinkId, Name, Throttle, encode};
use eywa_model::{Description, Iri, Reply, ReplySink, Request, Selector, SourceId};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long no broker may answer before the caller is told.
const WAIT_FOR_BROKER: Duration = Duration::from_secs(2);
/// How long a source that a broker has named may take to connect, and then to make its offers.
const WAIT_FOR_LINK: Duration = Duration::from_secs(3);
const WAIT_FOR_OFFERS: Duration = Duration::from_secs(10);
/// How long an offer outlives its link, so that a short break withdraws nothing.
const GRACE: Duration = Duration::from_secs(5);
/// The bytes that the record of one search's offers may take.
const MAX_RECORD: usize = 16 << 20;

pub struct Find {
    id: RequestId,
    pub request: Request,
    sink: ReplySink,
    asked: BTreeMap<LinkId, Option<Name>>,
    /// Those of the sources asked that have not made all their offers yet.
    awaited: BTreeSet<LinkId>,
    offers: BTreeMap<(Iri, SourceId), Holder>,
    record: usize,
    /// Whether any broker has the call, and since when that has been so.
    has_broker: (bool, Instant),
    settled: bool,
    unreachable: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Holder {
    Link(LinkId),
    LostAt(Instant),
}

impl Find {
    pub fn new(id: RequestId, request: Request, sink: ReplySink) -> Self {
        Self {
            id,
            request,
            sink,
            asked: BTreeMap::new(),
            awaited: BTreeSet::new(),
            offers: BTreeMap::new(),
            record: 0,
            has_broker: (false, eywa_clock::instant()),
            settled: false,
            unreachable: false,
        }
    }

    pub fn is_settled(&self) -> bool {
        self.settled
    }

    pub fn ask(&mut self, hub: &Hub, link: LinkId, peer: &SourcePeer) {
        if self.asked.insert(link, peer.identity.map(|(name, _)| name)).is_none() {
            self.awaited.insert(link);
            hub.send(link, encode(&(self.id, Instruction::Open(encode(&self.request)))));
        }
    }

    pub fn receive(&mut self, link: LinkId, peer: &SourcePeer, part: ReplyPart, log: &Throttle) {
        let (Request::Find(selector), Some((name, source))) = (&self.request, peer.identity) else {
            return;
        };
        match part {
            ReplyPart::Offer(offer) if !peer.is_trusted_for(&offer.iri) => {
                let (iri, key) = (offer.iri.escape_debug(), peer.key.map(String::from));
                let key = key.unwrap_or_default();
                log.warn(format_args!("ignored <{iri}>: `--trust` does not list it for {key}"));
            }
            ReplyPart::Offer(mut offer) if offer.source == source && selector.matches(&offer) => {
                if self.is_twin(name, &offer) {
                    Arc::make_mut(&mut offer).source = SourceId(name.0);
                }
                let name = (offer.iri.clone(), offer.source);
                let more = if self.offers.contains_key(&name) { 0 } else { cost(&offer.iri) };
                if self.record + more > MAX_RECORD {
                    log.warn("ignored an offer, for one search has too many");
                } else {
                    self.record += more;
                    self.offers.insert(name, Holder::Link(link));
                    (self.sink)(Reply::Offer(offer));
                }
            }
            ReplyPart::Offer(_)
            | ReplyPart::Rows(..)
            | ReplyPart::Unreachable(_)
            | ReplyPart::Reachable
            | ReplyPart::Problem(_)
            | ReplyPart::Rewound { .. } => {}
            ReplyPart::Withdrawn(gone) => {
                self.withdraw(|(iri, _), by| *iri == gone && by == Holder::Link(link))
            }
            ReplyPart::Refused(reason) | ReplyPart::Failed(reason) => {
                log.warn(format_args!("a source did not say what it offers: {reason}"));
                self.awaited.remove(&link);
            }
            ReplyPart::Settled => {
                self.awaited.remove(&link);
                self.regain(link, source);
            }
        }
    }

    /// Machines made from one image have one id. If two processes answer a new search under it,
    /// they are not one source that has restarted, and the caller must see them as two.
    fn is_twin(&self, name: Name, offer: &Description) -> bool {
        let holder = self.offers.get(&(offer.iri.clone(), offer.source));
        let other = |link| self.asked.get(link).is_some_and(|held| *held != Some(name));
        !self.settled && matches!(holder, Some(Holder::Link(link)) if other(link))
    }

    pub fn lose(&mut self, link: LinkId) {
        if self.asked.remove(&link).is_some() {
            self.awaited.remove(&link);
            let held = self.offers.values_mut().filter(|holder| **holder == Holder::Link(link));
            held.for_each(|holder| *holder = Holder::LostAt(eywa_clock::instant()));
        }
    }

    /// Withdraws what a source that is back on `link` has not offered again. Searches are asked
    /// before work is, so the caller hears of it before any more rows of such a stream.
    pub fn regain(&mut self, link: LinkId, source: SourceId) {
        if !self.awaited.contains(&link) {
            self.withdraw(|(_, own), by| *own == source && matches!(by, Holder::LostAt(_)));
        }
    }

    pub fn expire(&mut self) {
        self.withdraw(
            |_, holder| matches!(holder, Holder::LostAt(lost) if eywa_clock::since(lost) >= GRACE),
        );
    }

    fn withdraw(&mut self, gone: impl Fn(&(Iri, SourceId), Holder) -> bool) {
        for ((iri, source), _) in self.offers.extract_if(.., |name, by| gone(name, *by)) {
            self.record -= cost(&iri);
            (self.sink)(Reply::Withdrawn { iri, source });
        }
    }

    /// Tells the caller what follows from how far the call has come.
    pub fn advance(&mut self, heard: Heard, calls: &Calls) {
        let has_broker = heard != Heard::NoBroker;
        if self.has_broker.0 != has_broker {
            self.has_broker = (has_broker, eywa_clock::instant());
        }
        let waited = eywa_clock::since(self.has_broker.1);
        if !has_broker {
            if waited >= WAIT_FOR_BROKER && !std::mem::replace(&mut self.unreachable, true) {
                (self.sink)(Reply::Unreachable(calls.no_broker()));
            }
            return;
        }
        // Otherwise the caller would take it that no source has what it looks for.
        let is_unanswered = heard == Heard::Unanswered
            && self.offers.is_empty()
            && matches!(self.request, Request::Find(Selector::Iri(_) | Selector::All))
            && waited >= WAIT_FOR_LINK
            && (!self.settled || self.unreachable);
        if std::mem::replace(&mut self.unreachable, is_unanswered) != is_unanswered {
            (self.sink)(if is_unanswered {
                Reply::Unreachable(calls.unanswered())
            } else {
                Reply::Reachable
            });
        }
        let linked = heard == Heard::Fully || waited >= WAIT_FOR_LINK;
        if !self.settled && linked && (self.awaited.is_empty() || waited >= WAIT_FOR_OFFERS) {
            self.settled = true;
            (self.sink)(Reply::Settled);
        }
    }

    pub fn close(&self, hub: &Hub) {
        self.asked.keys().for_each(|&link| hub.send(link, encode(&(self.id, Instruction::Close))));
    }
}

fn cost(iri: &str) -> usize {
    iri.len() + size_of::<((Iri, SourceId), Holder)>()
}
