//! Keeps the streams and graphs of running queries in step with what sources offer.

use super::{Session, requester};
use crate::directory::{Directory, ReceivedOffer, Search};
use crate::launch::{Phase, RegisteredQuery};
use crate::options::Event;
use crate::requests::Requester;
use crate::run::{EventSink, Run};
use eywa_engine::QueryId;
use eywa_model::{Description, Diagnostic, Iri, Selector};
use std::time::Duration;

/// Sources often start together, and one handover then serves for all of them.
const REVIEW_DELAY: Duration = Duration::from_millis(250);
/// How long a source that is back has to offer its streams again.
const GRACE: Duration = Duration::from_secs(1);

enum MemberChange {
    /// It is new, or takes the place of one with its IRI.
    Joins(ReceivedOffer),
    Leaves(Iri),
    /// The stream's source is back, and still has time to offer it again.
    Doubtful,
}

impl Session {
    pub(super) fn schedule_review(&mut self) {
        self.review.get_or_insert_with(|| eywa_clock::instant() + REVIEW_DELAY);
    }

    /// Hands over the queries whose labels or default graphs now match something else, and warns
    /// of a second source for something that a query reads.
    pub(super) fn review_offers(&mut self, emit: &mut EventSink<'_>) {
        let mut changes = Vec::new();
        for run in &self.runs {
            for iri in run.lost_members() {
                let need = Selector::Iri(iri.clone());
                if self.directory.get(&need).is_none() {
                    self.directory.ask(&need, eywa_clock::instant(), requester!(self));
                }
            }
            for id in run.queries.iter().copied() {
                let Some(query) =
                    self.queries.get_mut(&id).filter(|query| matches!(query.phase, Phase::Running))
                else {
                    continue;
                };
                if let Some(clash) = new_clash(query, &self.directory) {
                    emit(id, Event::Warning(clash));
                }
                changes.push((id, changes_of(query, run, &self.directory)));
            }
        }
        for (id, mut changes) in changes {
            if changes.extract_if(.., |own| matches!(own, MemberChange::Doubtful)).count() > 0 {
                self.schedule_review();
            }
            // The last members stay, as missing, until another stream has the labels.
            if changes.is_empty()
                || self.queries.get(&id).is_some_and(|query| empties(&changes, query))
            {
                continue;
            }
            self.take_out(id, emit);
            self.change_members(id, changes, emit);
        }
        for run in &mut self.runs {
            let queries: Vec<_> =
                run.queries.iter().filter_map(|id| self.queries.get(id)).collect();
            run.admit(
                |iri| queries.iter().all(|query| is_offered(iri, query, &self.directory)),
                emit,
            );
        }
    }

    /// Hands over a query that has left its run, if a source now describes one of its streams or graphs
    /// otherwise. Returns whether one does.
    pub(super) fn take_new_offers(&mut self, id: QueryId, emit: &mut EventSink<'_>) -> bool {
        let query = self.queries.get(&id).into_iter();
        let changes: Vec<_> = query.flat_map(|query| redescribed(query, &self.directory)).collect();
        let has_changed = !changes.is_empty();
        if has_changed {
            self.change_members(id, changes, emit);
        }
        has_changed
    }

    fn change_members(
        &mut self,
        id: QueryId,
        changes: Vec<MemberChange>,
        emit: &mut EventSink<'_>,
    ) {
        let Some(query) = self.queries.get_mut(&id) else { return };
        for notice in changes.into_iter().filter_map(|own| apply(own, query)) {
            emit(id, Event::Notice(notice));
        }
        self.relaunch(id, emit);
    }
}

/// The streams and graphs whose columns or mapping have been edited since the query was compiled.
fn redescribed(
    query: &RegisteredQuery,
    directory: &Directory,
) -> impl Iterator<Item = MemberChange> {
    query.offers.iter().filter_map(|(iri, own)| {
        let (key, old) = ((iri.clone(), own.description.source), &own.description);
        let searches = query.lookup.needs.iter().filter_map(|need| directory.get(need));
        let newest = searches
            .filter_map(|search| search.offers.get(&key))
            .max_by_key(|offer| offer.arrived)?;
        let new = &newest.description;
        let differs =
            (&old.tables, &old.mapping, old.pace()) != (&new.tables, &new.mapping, new.pace());
        (newest.arrived > own.arrived && differs).then(|| MemberChange::Joins(newest.clone()))
    })
}

/// Whether the source that the query reads a stream from offers it for what the query asks.
fn is_offered(iri: &Iri, query: &RegisteredQuery, directory: &Directory) -> bool {
    let Some(own) = query.offers.get(iri) else { return false };
    let key = (iri.clone(), own.description.source);
    let needs = query.lookup.needs.iter().filter(|need| **need != Selector::All);
    needs.filter_map(|need| directory.get(need)).any(|find| find.offers.contains_key(&key))
}

/// Whether the changes would leave the query with no stream.
fn empties(changes: &[MemberChange], query: &RegisteredQuery) -> bool {
    let streams = query.offers.values().filter(|offer| offer.description.pace().is_some());
    let leaves = |own: &&MemberChange| matches!(own, MemberChange::Leaves(iri) if query.offers.contains_key(iri));
    let joins = |own: &MemberChange| matches!(own, MemberChange::Joins(offer) if offer.description.pace().is_some());
    !changes.iter().any(joins) && changes.iter().filter(leaves).count() == streams.count()
}

fn new_clash(query: &mut RegisteredQuery, directory: &Directory) -> Option<Diagnostic> {
    let clash =
        query.lookup.needs.iter().find_map(|need| directory.get(need)?.check_claims().err())?;
    (query.warned.replace(clash.message.clone()).as_ref() != Some(&clash.message))
        .then(|| clash.help("the query goes on with the source that it began with; stop the other"))
}

fn changes_of(query: &RegisteredQuery, run: &Run, directory: &Directory) -> Vec<MemberChange> {
    // An OMQ entry has found its one stream.
    let needs = query
        .lookup
        .needs
        .iter()
        .filter(|need| query.query.rsp_ql().is_some() && !matches!(need, Selector::Iri(_)));
    let searches: Vec<(&Selector, &Search)> =
        needs.filter_map(|need| Some((need, directory.get(need)?))).collect();
    // A member's source may have other labels too, which is looked at below.
    let is_member = |iri: &Iri| run.lead(iri).is_some_and(|feed| feed.is_member);
    let is_other = |change: &_| !matches!(change, MemberChange::Joins(offer) if is_member(&offer.description.iri));
    let mut changes: Vec<_> = redescribed(query, directory).filter(is_other).collect();
    for (need, find) in &searches {
        for ((iri, _), offer) in &find.offers {
            let joins = match query.offers.get(iri) {
                None => **need != Selector::All || offer.description.pace().is_none(),
                Some(own) => run.lead(iri).filter(|feed| feed.is_member).is_some_and(|feed| {
                    let has_rival = own.description.source != offer.description.source
                        && find.offers.contains_key(&(iri.clone(), own.description.source));
                    let is_second_try = feed.failure.is_some() && offer.arrived > own.arrived;
                    !has_rival
                        && (is_second_try || !reads_alike(&own.description, &offer.description))
                }),
            };
            changes.extend(joins.then(|| MemberChange::Joins(offer.clone())));
        }
    }
    // A stream that one window names can come to match the labels of another, or cease to.
    if searches.iter().any(|(need, _)| matches!(need, Selector::Labels(_))) {
        for (iri, own) in &query.offers {
            let is_named = run.lead(iri).is_some_and(|feed| !feed.is_member);
            let find = directory.get(&Selector::Iri(iri.clone())).filter(|_| is_named);
            let offer =
                find.and_then(|find| find.offers.get(&(iri.clone(), own.description.source)));
            let relabelled = offer.filter(|new| new.description.labels != own.description.labels);
            changes.extend(relabelled.cloned().map(MemberChange::Joins));
        }
    }
    for iri in run.lost_members() {
        let mut offers = directory
            .get(&Selector::Iri(iri.clone()))
            .into_iter()
            .flat_map(|find| find.offers.values());
        let is_relabelled =
            offers.any(|offer| !searches.iter().any(|(need, _)| need.matches(&offer.description)));
        changes.extend(is_relabelled.then(|| MemberChange::Leaves(iri.clone())));
    }
    // A member whose source is back, and does not offer it for these labels, has changed them.
    for iri in run.away().filter(|_| searches.iter().all(|(_, find)| find.settled)) {
        let returned = run.lead(iri).and_then(|feed| feed.returned);
        if let Some(returned) = returned.filter(|_| !is_offered(iri, query, directory)) {
            changes.push(if eywa_clock::since(returned) < GRACE {
                MemberChange::Doubtful
            } else {
                MemberChange::Leaves(iri.clone())
            });
        }
    }
    changes
}

/// Whether a plan that was compiled for one description is right for the other.
fn reads_alike(a: &Description, b: &Description) -> bool {
    (a.source, &a.labels, &a.tables, &a.mapping, &a.accepts, a.pace())
        == (b.source, &b.labels, &b.tables, &b.mapping, &b.accepts, b.pace())
}

/// Applies the change to the query, and returns a notice for its user.
fn apply(change: MemberChange, query: &mut RegisteredQuery) -> Option<String> {
    let (iri, notice) = match change {
        MemberChange::Joins(offer) => {
            let (iri, is_stream) =
                (offer.description.iri.clone(), offer.description.pace().is_some());
            let origin = |own: &ReceivedOffer| (own.description.source, own.description.pace());
            let is_same = query.offers.get(&iri).is_some_and(|old| origin(old) == origin(&offer));
            let is_new = query.offers.insert(iri.clone(), offer).is_none();
            // A new stream's rows count from when it joins, so earlier instants stay as they were.
            if is_same && is_stream && query.options.key.is_some() {
                query.handover.is_redescribed = true;
            } else if !is_new || !is_stream {
                query.handover.close_past();
            }
            if is_new && query.options.members.contains(&iri) {
                query.handover.missing.retain(|missing| *missing != iri);
                return Some(format!("<{iri}> can be reached again"));
            }
            let notice =
                if is_new { "now matches, and joins the query" } else { "is offered anew" };
            (iri, is_stream.then_some(notice))
        }
        MemberChange::Leaves(iri) => {
            query.offers.remove(&iri);
            query.handover.streams.remove(&iri);
            query.handover.joined.remove(&iri);
            query.handover.close_past();
            (iri, Some("no longer matches, and leaves the query"))
        }
        MemberChange::Doubtful => return None,
    };
    query.options.members.retain(|member| *member != iri);
    query.handover.away.retain(|away| *away != iri);
    query.handover.missing.retain(|missing| *missing != iri);
    notice.map(|notice| format!("<{iri}> {notice}"))
}
