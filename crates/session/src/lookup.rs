//! Waits until all that a query reads is offered, or says what is not.

use crate::directory::{Directory, ReceivedOffer};
use crate::requests::Requester;
use eywa_model::{
    Description, Diagnostic, Duration, Iri, Offering, Result, Selector, Time, nearest,
};
use eywa_syntax::StandingQuery;
use std::collections::BTreeMap;
use std::time::Instant;

/// The streams and graphs of a query, in an order that does not depend on the network.
pub(crate) type QueryOffers = BTreeMap<Iri, ReceivedOffer>;

pub(crate) struct Lookup {
    pub needs: Vec<Selector>,
    pub began: Instant,
    /// After this it no longer waits for sources that are not there.
    pub deadline: Instant,
    /// The last poll was after the deadline.
    pub has_expired: bool,
    /// When all that the query names by IRI had been found.
    named_found: Option<Instant>,
    /// These count where nobody offers their streams.
    stand_ins: QueryOffers,
}

/// The moment at which a wait that begins now is over.
pub(crate) fn after(wait: Duration) -> Instant {
    // Far enough to mean "for good", and near enough for every platform's clock.
    eywa_clock::instant() + wait.min(Duration::from_secs(1 << 30)).to_std()
}

impl Lookup {
    pub fn new(query: &StandingQuery, wait: Duration) -> Self {
        let (needs, began) = (eywa_compile::needs(query), eywa_clock::instant());
        Self {
            needs,
            began,
            deadline: after(wait),
            has_expired: false,
            named_found: None,
            stand_ins: QueryOffers::new(),
        }
    }

    /// Makes do with old descriptions of streams, for a query that does not wait for their sources.
    pub fn stand_in(&mut self, descriptions: Vec<Description>) {
        for mut description in descriptions {
            if let Offering::Stream { clock, .. } = &mut description.offering {
                *clock = Time::now();
            }
            let offer =
                ReceivedOffer { description: description.into(), arrived: eywa_clock::instant() };
            self.stand_ins.insert(offer.description.iri.clone(), offer);
        }
    }

    /// Asks what has not been asked. `None` while there is more to wait for.
    pub fn poll(
        &mut self,
        query: &StandingQuery,
        directory: &mut Directory,
        requester: &mut Requester<'_>,
    ) -> Option<Result<QueryOffers>> {
        self.has_expired = eywa_clock::instant() >= self.deadline;
        let (named, others): (Vec<_>, Vec<_>) =
            self.needs.iter().partition(|need| matches!(need, Selector::Iri(_)));
        let mut offers = QueryOffers::new();
        if let Err(error) =
            self.gather(&named, self.began, query, directory, requester, &mut offers)?
        {
            return Some(Err(error));
        }
        // A source that was slow to start has its default graphs too, so those are asked for last.
        let found = if named.is_empty() {
            self.began
        } else {
            *self.named_found.get_or_insert_with(eywa_clock::instant)
        };
        Some(
            self.gather(&others, found, query, directory, requester, &mut offers)?.map(|()| offers),
        )
    }

    fn gather(
        &self,
        needs: &[&Selector],
        fresh: Instant,
        query: &StandingQuery,
        directory: &mut Directory,
        requester: &mut Requester<'_>,
        offers: &mut QueryOffers,
    ) -> Option<Result<()>> {
        needs.iter().for_each(|need| _ = directory.ask(need, fresh, requester));
        for need in needs {
            let find = directory.get(need).filter(|find| find.is_answered())?;
            let stand_in =
                self.stand_ins.iter().find(|(_, offer)| need.matches(&offer.description));
            if let Some((iri, offer)) =
                stand_in.filter(|_| find.offers.is_empty() && matches!(need, Selector::Iri(_)))
            {
                offers.insert(iri.clone(), offer.clone());
                continue;
            }
            let required = matches!(need, Selector::Iri(_) | Selector::Labels(_));
            let likely = **need == Selector::DefaultGraphs
                && query.rsp_ql().is_some_and(|query| !query.has_default_window());
            if find.offers.is_empty() && (required || likely) && !self.has_expired {
                return None;
            }
            if find.offers.is_empty() && required {
                return Some(Err(match find.trouble.clone() {
                    Some(trouble) => trouble,
                    None => self.unknown(need, query, directory, requester)?,
                }));
            }
            if let Err(error) = find.check_claims() {
                return Some(Err(error));
            }
            let wanted = find
                .offers
                .values()
                .filter(|offer| **need != Selector::All || offer.description.pace().is_none());
            offers.extend(wanted.map(|offer| (offer.description.iri.clone(), offer.clone())));
        }
        Some(Ok(()))
    }

    /// The error for something that nobody offers, once it is known what they do offer.
    fn unknown(
        &self,
        need: &Selector,
        query: &StandingQuery,
        directory: &mut Directory,
        requester: &mut Requester<'_>,
    ) -> Option<Diagnostic> {
        let all = Some(directory.ask(&Selector::All, self.deadline, requester))
            .filter(|find| find.is_answered())?;
        let clause = query.place_of_streams(need);
        let alike = all
            .offers
            .values()
            .map(|offer| &offer.description)
            .filter(|d| d.pace().is_some() == clause.is_some());
        let spell = |labels: &eywa_model::Labels| {
            labels
                .iter()
                .map(|(key, value)| format!("{key} = {value:?}"))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let kind = if clause.is_some() { "stream" } else { "graph" };
        let (wanted, known, place): (_, Vec<_>, _) = match need {
            Selector::Iri(iri) => (
                format!("<{iri}>"),
                alike.map(|d| format!("<{}>", d.iri)).collect(),
                query.rsp_ql()?.place_of(iri),
            ),
            Selector::Labels(labels) => {
                let known = alike
                    .filter(|d| !d.labels.is_empty())
                    .map(|d| format!("one with the labels {}", spell(&d.labels)));
                (format!("with the labels {}", spell(labels)), known.collect(), clause?.clone())
            }
            _ => return None,
        };
        let help = match nearest(&wanted, known.iter().map(String::as_str), 3).as_slice() {
            [] => format!(
                "no {kind} like it is offered; check that its source runs, and lets this client read it"
            ),
            near => format!("the nearest {kind}s are {}", near.join("; ")),
        };
        let error = Diagnostic::new(format!("no source offers the {kind} {wanted}")).help(help);
        let entry = match query {
            StandingQuery::Omq(query) => query.entries.iter().find(|entry| entry.source == *need),
            StandingQuery::RspQl(_) => None,
        };
        Some(match entry {
            Some(entry) => entry.spot.blame(".source", error),
            None => error.at(place),
        })
    }
}
