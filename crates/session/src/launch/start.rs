//! Builds runs: a circuit for the queries that read the same rows, its snapshot, and its feeds.

use super::RunInput;
use super::enter::{ReadyQuery, RunPast};
use super::hire::QueryWorkers;
use crate::answers::StaticAnswers;
use crate::checkpoint::{Checkpoints, Snapshot};
use crate::corrections::Corrector;
use crate::folder::Folders;
use crate::requests::Waker;
use crate::run::{Feed, Inlet, Intake, ReplayStart, Run, Saver, SharedCheckpoints, SharingClass};
use crate::run::{fits, leaf_namer, restore};
use crate::subscription::{
    BUDGET, Opening, SubscriptionId, Subscriptions, Wanted, identity_of, weight,
};
use eywa_engine::Circuit;
use eywa_model::{Duration, Gap, Iri, JournalName, Mapping, Op, Output, Pace, Plan, Time};
use foldhash::HashMap;
use parking_lot::Mutex;
use std::sync::Arc;

/// What new runs are built on.
pub(crate) struct Launchpad<'a> {
    pub answers: &'a StaticAnswers,
    pub works: &'a mut Subscriptions,
    pub folders: &'a mut Folders,
    /// The session has several queries. One that is slow then has to go on from a journal.
    pub has_neighbours: bool,
    pub waker: &'a Waker,
    /// Set if workers may keep rows for the session's journals. See [`JournalName::owner`].
    pub owner: Option<u64>,
}

/// A run that has its circuit, and no feeds yet.
struct Unfed<'a> {
    circuit: &'a Circuit,
    class: &'a SharingClass,
    workers: Option<&'a QueryWorkers>,
    /// It has windows or operators that only a snapshot or all rows so far could fill again.
    remembers: bool,
    past: RunPast,
    /// The subscriptions that its queries last read.
    preferred: &'a [SubscriptionId],
    snapshot: Option<&'a Snapshot>,
    /// Rows that were due before this do not matter, unless the snapshot turns out to lack them.
    from: Time,
}

/// Starts runs for the queries, one for all that read the same rows.
pub(crate) fn start_runs(starting: Vec<ReadyQuery>, pad: &mut Launchpad<'_>) -> Vec<Run> {
    let (mut groups, mut indexes) = (Vec::<Vec<ReadyQuery>>::new(), HashMap::default());
    for query in starting {
        let starts = query
            .inputs
            .iter()
            .map(|input| (input.opening, input.joined, input.rewound, input.past.clone()));
        let checkpoints = query.checkpoints.as_ref().map(Arc::as_ptr);
        let key = (
            query.class.clone(),
            starts.collect::<Vec<_>>(),
            query.past,
            checkpoints,
            query.workers.clone(),
        );
        let index = *indexes.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(index + 1), Vec::new);
        groups[index].push(query);
    }
    groups.into_iter().map(|group| start_run(group, pad)).collect()
}

fn start_run(mut group: Vec<ReadyQuery>, pad: &mut Launchpad<'_>) -> Run {
    let span = group.iter().map(|query| query.program.span()).max().unwrap_or_default();
    let memory_limit = group.iter().map(|query| query.terms.memory_limit).max().unwrap_or(0);
    let begins_exactly = group.iter().flat_map(|own| &own.inputs).any(|input| input.begins_exactly);
    let is_saved = group.iter().any(|query| query.terms.is_saved);
    let earlier = group.iter_mut().filter_map(|own| Some((own.id, own.results.take()?))).collect();
    let first = &mut group[0];
    let (class, past, checkpoints) = (first.class.clone(), first.past, first.checkpoints.take());
    let (mut inputs, preferred, graph_changes, plan) = (
        std::mem::take(&mut first.inputs),
        std::mem::take(&mut first.subscriptions),
        std::mem::take(&mut first.graph_changes),
        std::mem::take(&mut first.plan),
    );
    let workers = first.workers.take();
    let mut circuit = circuit_of(group, workers.as_ref(), pad.waker);
    circuit.follow_on(earlier);
    for leaf in circuit.leaves().cloned().collect::<Vec<_>>() {
        if let Some(contents) = pad.answers.contents(&leaf) {
            circuit.push_answer(&leaf, contents, Time::START);
        }
    }
    let has_saved = circuit.leaves().any(|leaf| circuit.saves(leaf));
    inputs.iter_mut().for_each(|input| input.begins_exactly = begins_exactly || has_saved);

    // The replay has to fill the windows, and to find the late rows that are still owed a correction.
    let replay_time = past.corrected_until.min(past.replaced.unwrap_or(Time::END)) - span;
    let name = leaf_namer(inputs.iter().map(|input| &input.offer.description));
    let remembers = has_saved || !circuit.save(&name).is_empty();
    let snapshot = checkpoints
        .as_ref()
        .filter(|_| remembers)
        .and_then(|own| own.lock().view().snapshot(replay_time));
    let snapshot = snapshot.filter(|snapshot| fits(snapshot, &circuit, &name));
    let from = match &snapshot {
        Some(snapshot) => snapshot.reaches_back(span),
        None if remembers || !past.is_under_way => Time::START,
        None => replay_time - Duration(1),
    };
    let unfed = Unfed {
        circuit: &circuit,
        class: &class,
        workers: workers.as_ref().filter(|_| circuit.crew().is_some()),
        remembers,
        past,
        preferred: &preferred,
        snapshot: snapshot.as_ref(),
        from,
    };
    let intakes = unfed.subscribe(&inputs, pad);
    let restored = snapshot.as_ref().map(|snapshot| snapshot.time);
    let corrector = class.revision.map(|revision| {
        let lost = Some(past.lost_before).filter(|lost| *lost > Time::START);
        let exact_from = past.exact_from.max(lost.map_or(Time::START, |lost| lost + span));
        let mut corrector =
            Corrector::new(revision, exact_from, past.corrected_until, past.reported, &circuit);
        for (intake, _) in &intakes {
            for (leaf, rows) in snapshot.iter().flat_map(|snapshot| intake.waiting(snapshot)) {
                corrector.missed.see_rows(leaf, rows, Time::START, intake.joined);
            }
        }
        corrector
    });
    let starts = match snapshot {
        Some(snapshot) => {
            restore(&mut circuit, snapshot, &Vec::from_iter(intakes.iter().map(|own| &own.0)), span)
        }
        None => vec![ReplayStart { from, cut: None }; intakes.len()],
    };
    // Where the snapshot was of no use after all, a journal may have let go of rows that it held.
    let is_short = |((intake, input), start): (&(Intake, RunInput), &ReplayStart)| {
        let from = intake.from.max(input.opening.history.unwrap_or(Time::START));
        let first = pad.works.get(intake.subscription).map(|work| work.batches.first());
        start.from == Time::START && first.is_some_and(|first| !first.precedes(from, intake.since))
    };
    if restored.is_some() && intakes.iter().zip(&starts).any(is_short) {
        circuit.mark_dropped(|_| true);
    }
    let feed = |((intake, input), start): ((Intake, _), _)| {
        let work = pad.works.get(intake.subscription)?;
        Some(Feed::new(intake, &input, start, work, circuit.crew().is_some()))
    };
    let feeds: Vec<_> = intakes.into_iter().zip(starts).filter_map(feed).collect();
    tell_past(&mut circuit, &inputs, past, span);

    let is_journaled = |feed: &Feed| {
        pad.works.get(feed.intake.subscription).is_some_and(|work| work.batches.has_journal())
    };
    let needs_checkpoints =
        past.key.is_some() || (remembers && is_saved && feeds.iter().any(is_journaled));
    let (checkpoints, is_continued) =
        own_checkpoints(checkpoints, needs_checkpoints, past, pad.folders);
    if let Some(own) =
        checkpoints.as_ref().filter(|_| restored.is_none() || past.replaced.is_some())
    {
        // Later snapshots are of another plan, or hold void rows. One that stays is just never used.
        own.lock().forget_after(restored.unwrap_or(Time::START)).ok();
    }
    let mut saver = Saver::new(checkpoints, past.key.is_some(), remembers);
    (saver.settled, saver.memory_limit, saver.plan) = (past.corrected_until, memory_limit, plan);
    saver.is_due |= restored.is_some() && !is_continued;
    let mut run = Run::new(class, circuit, feeds, (past.reported, span), saver);
    (run.corrector, run.graph_changes) = (corrector, graph_changes);
    run
}

fn circuit_of(group: Vec<ReadyQuery>, workers: Option<&QueryWorkers>, waker: &Waker) -> Circuit {
    let queries = group.into_iter().map(|own| (own.id, own.program, own.terms));
    let Some(QueryWorkers(workers)) = workers.filter(|own| own.0.have_room()) else {
        return Circuit::new(queries);
    };
    let waker = waker.clone();
    let wake = Arc::new(move || waker.wake());
    Circuit::on_workers(queries, &**workers, wake)
}

/// Tells a new circuit what its replay would not show.
fn tell_past(circuit: &mut Circuit, inputs: &[RunInput], past: RunPast, span: Duration) {
    if let Some((row, input)) = past.earliest_row.zip(inputs.first()) {
        circuit.see_span(&input.offer.description.iri, (row, row));
    }
    for (from, to) in inputs.iter().filter_map(|input| input.jump) {
        circuit.skip(from + span, to);
    }
    let returned = inputs.iter().filter(|input| input.was_missing);
    circuit.set_missing(returned.map(|input| input.offer.description.iri.clone()).collect());
    if past.lost_before > Time::START && past.lost_before + span >= past.reported {
        let gap = Gap { from: Time::START, to: past.lost_before, is_stamped: false, is_lost: true };
        inputs.iter().for_each(|input| circuit.see_gap(&input.offer.description.iri, gap));
        circuit.mark_dropped(|_| true);
    }
}

/// The checkpoints that a new run writes, and whether they are those of the run before. Two runs
/// cannot write the same, so queries that have parted from others begin anew.
fn own_checkpoints(
    earlier: Option<SharedCheckpoints>,
    are_needed: bool,
    past: RunPast,
    folders: &mut Folders,
) -> (Option<SharedCheckpoints>, bool) {
    match earlier {
        Some(own) if past.key.is_some() || Arc::strong_count(&own) == 1 => (Some(own), true),
        _ if !are_needed => (None, false),
        // Without a temporary folder it has no journal either, which shows in its status.
        _ => {
            let opened =
                folders.checkpoints(None).and_then(|folder| Checkpoints::open(folder, true));
            (opened.ok().map(|own| Arc::new(Mutex::new(own))), false)
        }
    }
}

impl Unfed<'_> {
    /// One subscription for each stream and each place to begin at, unless that would pass a
    /// source's limits.
    fn subscribe(&self, inputs: &[RunInput], pad: &mut Launchpad<'_>) -> Vec<(Intake, RunInput)> {
        let mut by_stream = HashMap::<&Iri, Vec<(&Output, &Plan)>>::default();
        for leaf in self.circuit.leaves() {
            if let Op::Window { stream, output, .. } = leaf.op() {
                by_stream.entry(stream).or_default().push((output, leaf));
            }
        }
        let mut intakes = Vec::new();
        for input in inputs {
            let windows = by_stream.remove(&input.offer.description.iri).unwrap_or_default();
            for (opening, windows) in by_opening(input, windows) {
                let input = RunInput { opening, ..input.clone() };
                for own in within_budget(windows) {
                    intakes.push((self.intake(&input, own, pad), input.clone()));
                }
            }
        }
        intakes
    }

    fn intake(
        &self,
        input: &RunInput,
        mut windows: Vec<(&Output, &Plan)>,
        pad: &mut Launchpad<'_>,
    ) -> Intake {
        let (description, past) = (&input.offer.description, self.past);
        let is_live = matches!(input.pace(), Pace::Clocked | Pace::Data);
        let identity = past.key.filter(|_| is_live).map(|_| {
            let name = |output| identity_of(&description.iri, description.tables.first(), output);
            // Outputs are numbered in this order, which has to be the same after a restart.
            windows.sort_by_cached_key(|(output, _)| name(output));
            let mut names: Vec<_> = windows.iter().map(|(output, _)| name(output)).collect();
            names.dedup();
            eywa_model::origin(&[&description.iri, &format!("{names:?}")])
        });
        let outputs: Vec<_> = windows.iter().map(|(output, _)| *output).collect();
        let is_saved: Vec<_> = windows.iter().map(|(_, leaf)| self.circuit.saves(leaf)).collect();
        let is_summed = |output: &&Output| output.panes.is_some() || output.then.is_some();
        let floor = input.opening.history.unwrap_or(Time::START).max(past.lost_before);
        // A worker can be lost, and the next run then needs the rows again.
        let has_remote_workers =
            self.workers.is_some_and(|QueryWorkers(workers)| workers.are_remote());
        let needs_journal = self.class.revision.is_some()
            || input.can_be_late()
            || (is_live && (identity.is_some() || pad.has_neighbours || has_remote_workers));
        let is_for_workers =
            self.is_for_workers(input, &windows) && (pad.owner.is_some() || !needs_journal);
        let mut wanted = Wanted {
            description,
            now: input.offer.clock_at(eywa_clock::instant()),
            opening: input.opening,
            from: self.from.max(floor),
            outputs: &outputs,
            identity,
            needs_journal,
            joins_later: matches!(input.pace(), Pace::Clocked | Pace::Played)
                && !(input.begins_exactly && outputs.iter().any(is_summed)),
            sharing: past.sharing,
            predecessor: input.predecessor.filter(|_| is_live),
            is_for_workers,
        };
        let restored = self.restored(&wanted, &windows, &is_saved, pad.works);
        if restored.is_none() && is_saved.contains(&true) {
            wanted.from = floor;
        }
        let subscription = restored.unwrap_or_else(|| pad.works.choose(&wanted, self.preferred));
        let name = |owner| JournalName {
            owner,
            subscription: subscription.0,
            is_stored: identity.is_some(),
        };
        let crew = self.circuit.crew().filter(|_| is_for_workers);
        let through =
            crew.and_then(|crew| crew.sources(pad.owner.filter(|_| needs_journal).map(name)));
        let numbers = pad.works.join(subscription, &wanted, through, pad.folders);
        let inlet = |((output, (_, leaf)), is_saved): ((_, &(_, &Plan)), _)| Inlet {
            output,
            leaf: (*leaf).clone(),
            is_saved,
        };
        let mut inlets: Vec<_> =
            numbers.into_iter().zip(&windows).zip(is_saved).map(inlet).collect();
        inlets.sort_by_key(|inlet| inlet.output);
        let is_later =
            pad.works.get(subscription).is_some_and(|work| work.opening() != input.opening);
        let since = if is_later { input.opening.since } else { Time::START };
        // A row that cannot be late has the time of its arrival, so its time tells whose it is.
        let by_time = input.begins_exactly && !input.can_be_late();
        Intake {
            subscription,
            description: description.clone(),
            inlets,
            since,
            from: if by_time { past.lost_before.max(since) } else { past.lost_before },
            joined: input.joined,
            keeps_void_rows: self.class.keeps_void_rows,
        }
    }

    /// Whether the rows of these windows can go straight from their source to the workers.
    fn is_for_workers(&self, input: &RunInput, windows: &Windows<'_>) -> bool {
        let description = &input.offer.description;
        let is_live = matches!(input.pace(), Pace::Clocked | Pace::Data);
        // A snapshot is of no use without all rows since, and an RDF stream's elements can be replaced.
        let is_rdf = || description.mapping.triples == Mapping::identity().triples;
        let needs_rows = (is_live || self.class.revision.is_some()) && (self.remembers || is_rdf());
        let is_theirs =
            !windows.is_empty() && windows.iter().all(|(_, leaf)| self.circuit.is_on_workers(leaf));
        // A worker's key may see more of the stream than the client's.
        let is_open = description.accepts.only.is_none();
        let has_sources = || self.circuit.crew().is_some_and(|crew| crew.sources(None).is_some());
        is_theirs && is_open && !needs_rows && has_sources()
    }

    /// The subscription with which the snapshot of these windows can go on.
    fn restored(
        &self,
        wanted: &Wanted<'_>,
        windows: &[(&Output, &Plan)],
        is_saved: &[bool],
        works: &Subscriptions,
    ) -> Option<SubscriptionId> {
        let (snapshot, name) = (self.snapshot?, leaf_namer([wanted.description].into_iter()));
        let mut saved = windows.iter().zip(is_saved).filter(|(_, is_saved)| **is_saved);
        (is_saved.contains(&true) && saved.all(|((_, leaf), _)| snapshot.has(name(leaf))))
            .then_some(())?;
        let serves = |(id, cut): &&(SubscriptionId, u64)| {
            works.serves(*id, wanted, Some(*cut))
                && (!is_saved.contains(&false) || works.serves(*id, wanted, None))
        };
        snapshot.cuts.iter().find(serves).map(|(id, _)| *id)
    }
}

/// Windows, each with the output that fills it.
type Windows<'a> = Vec<(&'a Output, &'a Plan)>;

/// Parts the windows of one stream by where they begin to read it. There is always one part.
fn by_opening<'a>(input: &RunInput, windows: Windows<'a>) -> Vec<(Opening, Windows<'a>)> {
    let mut parts = Vec::<(Opening, Windows<'a>)>::new();
    for (output, leaf) in windows {
        let Op::Window { window, .. } = leaf.op() else { continue };
        let opening = input.spooled_opening(window).unwrap_or(input.opening);
        match parts.iter_mut().find(|(own, _)| *own == opening) {
            Some((_, part)) => part.push((output, leaf)),
            None => parts.push((opening, vec![(output, leaf)])),
        }
    }
    if parts.is_empty() {
        parts.push((input.opening, Vec::new()));
    }
    parts
}

/// Parts the windows of one stream so that no work function is too large. There is always one part.
fn within_budget(mut windows: Windows<'_>) -> Vec<Windows<'_>> {
    // Outputs share their panes only within a work function, so those that can stand together.
    let mut ranks = HashMap::default();
    windows.sort_by_cached_key(|(output, _)| {
        let next = ranks.len();
        *ranks.entry(output.scan()).or_insert(next)
    });
    let (mut parts, mut places, mut spent) = (vec![Vec::new()], HashMap::default(), 0);
    for (output, leaf) in windows {
        let part = *places.entry(output).or_insert_with(|| {
            if spent > 0 && spent + weight(output) > BUDGET {
                parts.push(Vec::new());
                spent = 0;
            }
            spent += weight(output);
            parts.len() - 1
        });
        parts[part].push((output, leaf));
    }
    parts
}
