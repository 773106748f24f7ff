//! Keeps the streams and graphs of running queries in step with what sources offer.

use super::{Session, post};
use crate::directory::{Directory, Find, Offer};
use crate::inbox::Post;
use crate::launch::{Registered, Stage};
use crate::options::Event;
use crate::run::{Emit, Run};
use eywa_model::{Description, Diagnostic, Iri, Selector};
use std::time::{Duration, Instant};

/// Sources often start together, and one handover then serves for all of them.
const CALM: Duration = Duration::from_millis(250);
/// How long a source that is back has to offer its streams again.
const GRACE: Duration = Duration::from_secs(1);

enum Move {
    /// It is new, or takes the place of one with its IRI.
    Joins(Offer),
    Leaves(Iri),
    /// It may have left. That shows in a moment.
    Doubtful,
}

impl Session {
    pub(super) fn schedule_review(&mut self) {
        self.review.get_or_insert_with(|| Instant::now() + CALM);
    }

    /// Hands over the queries whose labels or default graphs now match something else, and warns
    /// of a second source for something that a query reads.
    pub(super) fn review_offers(&mut self, emit: &mut Emit<'_>) {
        let mut moves = Vec::new();
        for run in &self.runs {
            for iri in &run.kind.absent {
                let need = Selector::Iri(iri.clone());
                if self.directory.get(&need).is_none() {
                    self.directory.ask(&need, Instant::now(), post!(self));
                }
            }
            for id in run.circuit.queries() {
                let Some(query) =
                    self.queries.get_mut(&id).filter(|query| matches!(query.stage, Stage::Running))
                else {
                    continue;
                };
                if let Some(clash) = new_clash(query, &self.directory) {
                    emit(id, Event::Warning(clash));
                }
                moves.push((id, moves_of(query, run, &self.directory)));
            }
        }
        for (id, mut moves) in moves {
            if moves.extract_if(.., |own| matches!(own, Move::Doubtful)).count() > 0 {
                self.schedule_review();
            }
            if moves.is_empty() {
                continue;
            }
            self.take_out(id);
            let Some(query) = self.queries.get_mut(&id) else { continue };
            for notice in moves.into_iter().filter_map(|own| apply(own, query)) {
                emit(id, Event::Notice(notice));
            }
            if query.offers.values().any(|offer| offer.description.pace().is_some()) {
                self.relaunch(id, emit);
            } else {
                self.fail(id, Diagnostic::new("no stream has the query's labels any more"), emit);
            }
        }
    }
}

fn new_clash(query: &mut Registered, directory: &Directory) -> Option<Diagnostic> {
    let clash =
        query.lookup.needs.iter().find_map(|need| directory.get(need)?.check_claims().err())?;
    (query.warned.replace(clash.message.clone()).as_ref() != Some(&clash.message))
        .then(|| clash.help("the query goes on with the source that it began with; stop the other"))
}

fn moves_of(query: &Registered, run: &Run, directory: &Directory) -> Vec<Move> {
    // An OMQ entry has found its one stream.
    let needs = query
        .lookup
        .needs
        .iter()
        .filter(|need| query.query.rsp_ql().is_some() && !matches!(need, Selector::Iri(_)));
    let finds: Vec<(&Selector, &Find)> =
        needs.filter_map(|need| Some((need, directory.get(need)?))).collect();
    let mut moves = Vec::new();
    for (need, find) in &finds {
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
            moves.extend(joins.then(|| Move::Joins(offer.clone())));
        }
    }
    for iri in &run.kind.absent {
        let mut offers = directory
            .get(&Selector::Iri(iri.clone()))
            .into_iter()
            .flat_map(|find| find.offers.values());
        let is_relabelled =
            offers.any(|offer| !finds.iter().any(|(need, _)| need.matches(&offer.description)));
        moves.extend(is_relabelled.then(|| Move::Leaves(iri.clone())));
    }
    // A member whose source is back, and does not offer it for these labels, has changed them.
    for (iri, own) in query.offers.iter().filter(|_| finds.iter().all(|(_, find)| find.settled)) {
        let key = (iri.clone(), own.description.source);
        if finds.is_empty() || finds.iter().any(|(_, find)| find.offers.contains_key(&key)) {
            continue;
        }
        let back = run.lead(iri).filter(|feed| feed.is_member && feed.unreachable.is_none());
        if let Some(returned) = back.and_then(|feed| feed.returned) {
            moves.push(if returned.elapsed() < GRACE {
                Move::Doubtful
            } else {
                Move::Leaves(iri.clone())
            });
        }
    }
    moves
}

/// Whether one plan serves for both.
fn reads_alike(a: &Description, b: &Description) -> bool {
    (a.source, &a.labels, &a.tables, &a.mapping, &a.accepts, a.pace())
        == (b.source, &b.labels, &b.tables, &b.mapping, &b.accepts, b.pace())
}

/// Returns what to tell of it.
fn apply(change: Move, query: &mut Registered) -> Option<String> {
    let (iri, notice) = match change {
        Move::Joins(offer) => {
            let (iri, is_stream) =
                (offer.description.iri.clone(), offer.description.pace().is_some());
            let is_new = query.offers.insert(iri.clone(), offer).is_none();
            if is_new && query.options.members.contains(&iri) {
                query.history.missing.retain(|missing| *missing != iri);
                return Some(format!("<{iri}> can be reached again"));
            }
            (iri, is_stream.then_some("now matches, and joins the query"))
        }
        Move::Leaves(iri) => {
            query.offers.remove(&iri);
            (iri, Some("no longer matches, and leaves the query"))
        }
        Move::Doubtful => return None,
    };
    query.options.members.retain(|member| *member != iri);
    query.history.streams.remove(&iri);
    query.history.missing.retain(|missing| *missing != iri);
    notice.map(|notice| format!("<{iri}> {notice}"))
}
