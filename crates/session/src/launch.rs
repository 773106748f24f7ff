//! Takes a registered query from its text to a place in a run.

use crate::answers::{StaticAnswers, leaves_of};
use crate::directory::{Directory, ReceivedOffer};
use crate::feed::{ClockRewind, RunInput};
use crate::lookup::{Lookup, QueryOffers};
use crate::ontology::QueryOntology;
use crate::options::{Event, Options};
use crate::requests::Requester;
use crate::run::{EventSink, Run, SharingClass};
use eywa_compile::{CompileOptions, Compiled};
use eywa_engine::{Circuit, LiveTerms, QueryId, QueryTerms, Resume};
use eywa_model::{
    Changes, Description, Diagnostic, Duration, Iri, Op, Pace, Place, Plan, Program, Result,
    Selector, SourceId, Time,
};
use eywa_syntax::StandingQuery;
use foldhash::HashMap;
use std::sync::Arc;
use std::time::Instant;

/// How long a window over labels waits for a member, unless `max_wait` says otherwise.
const MEMBER_PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Registered {
    pub query: StandingQuery,
    pub options: Options,
    pub lookup: Lookup,
    pub phase: Phase,
    pub offers: QueryOffers,
    pub ontology: QueryOntology,
    /// The static answers that it uses.
    pub answers: Vec<Plan>,
    /// The query's plan, if it filters a stream by a graph's keys and so depends on the graph's rows.
    pub keyed_plan: Option<Plan>,
    /// What an earlier run of it leaves to the next.
    pub handover: Handover,
    /// The last warning that it has given of two sources that offer one IRI.
    pub warned: Option<String>,
    /// Since when it has waited for a stream, and whether a report has said so.
    pub waiting: Option<(Instant, bool)>,
    /// See [`Settings::edition`].
    edition: u64,
}

pub(crate) enum Phase {
    Finding,
    /// It waits for the statements of its ontologies.
    Reasoning,
    Loading(Box<Compiled>),
    /// Since when it has waited only for the queries that were registered with it.
    Ready(Box<Compiled>, Instant),
    Running,
}

#[derive(Default)]
pub(crate) struct Handover {
    /// When it counts as registered, once it has started.
    pub registered: Option<Instant>,
    /// For each stream: its source's clock at registration, and when the stream joined the query.
    pub streams: HashMap<Iri, (Time, Time)>,
    /// When it was registered, by the clocks of the streams that it then had.
    pub since: Option<Time>,
    pub away: Vec<Iri>,
    pub missing: Vec<Iri>,
    /// The instants before this have been reported.
    pub reported: Option<Time>,
    /// See [`Circuit::parting`].
    pub results: Option<Changes>,
    pub earliest_row: Option<Time>,
    /// For each stream, the last time at which it started anew and the query followed.
    pub rewound: HashMap<Iri, Time>,
    /// A source refused work that the query shared, so it now runs alone, to see if it was the cause.
    pub alone: bool,
    /// A source refused to hold the query's OMQ windows, so the client holds them.
    pub without_stages: bool,
}

/// The moment at which the queries that start together count as registered.
pub(crate) struct RegistrationTime {
    at: Instant,
    /// Each offer of a stream gives a slightly different clock, and only equal ones share work.
    clocks: HashMap<(Iri, SourceId), Time>,
}

impl RegistrationTime {
    pub fn new(at: Instant) -> Self {
        Self { at, clocks: HashMap::default() }
    }

    fn clock_of(&mut self, offer: &ReceivedOffer) -> Time {
        let stream = (offer.description.iri.clone(), offer.description.source);
        *self.clocks.entry(stream).or_insert_with(|| offer.clock_at(self.at))
    }
}

/// A query as it enters a run.
pub(crate) struct ReadyQuery {
    id: QueryId,
    program: Program,
    terms: QueryTerms,
    class: SharingClass,
    inputs: Vec<RunInput>,
    results: Option<Changes>,
    alone: bool,
}

impl Registered {
    pub fn new(query: StandingQuery, options: Options, edition: u64) -> Self {
        Self {
            lookup: Lookup::new(&query, options.wait),
            phase: Phase::Finding,
            offers: QueryOffers::new(),
            ontology: QueryOntology::default(),
            answers: Vec::new(),
            keyed_plan: None,
            handover: Handover { reported: options.resume_from, ..Handover::default() },
            warned: None,
            waiting: None,
            edition,
            query,
            options,
        }
    }

    /// Moves on through the phases before `Ready`, as far as replies allow.
    pub fn prepare(
        &mut self,
        directory: &mut Directory,
        answers: &mut StaticAnswers,
        requester: &mut Requester<'_>,
    ) -> Result<()> {
        if let Phase::Finding = self.phase {
            let Some(offers) = self.lookup.poll(&self.query, directory, requester) else {
                return Ok(());
            };
            self.offers = offers?;
            self.phase = Phase::Reasoning;
        }
        if let Phase::Reasoning = self.phase {
            let (offered, settings) = self.compile_inputs();
            let is_known = self.ontology.poll(&self.query, &offered, settings, answers, requester);
            self.answers.extend(Vec::from_iter(
                self.ontology.leaves.iter().filter(|leaf| !self.answers.contains(leaf)).cloned(),
            ));
            if !is_known? {
                return Ok(());
            }
            self.phase = Phase::Loading(self.compile()?.into());
        }
        self.phase = match std::mem::replace(&mut self.phase, Phase::Running) {
            Phase::Loading(compiled) => {
                let leaves = leaves_of(&compiled.program.plan);
                let loaded = answers.poll(&leaves, requester).transpose()?;
                self.answers = leaves
                    .iter()
                    .chain(&self.ontology.leaves)
                    .map(|leaf| answers.shared(leaf))
                    .collect();
                if loaded.is_some() {
                    Phase::Ready(compiled, eywa_clock::instant())
                } else {
                    Phase::Loading(compiled)
                }
            }
            phase => phase,
        };
        Ok(())
    }

    pub fn compile(&self) -> Result<Compiled> {
        let (offered, settings) = self.compile_inputs();
        eywa_compile::compile(&self.query, &offered, &self.ontology.statements, settings)
    }

    fn compile_inputs(&self) -> (Vec<Arc<Description>>, CompileOptions) {
        let offered: Vec<_> = self.offers.values().map(|offer| offer.description.clone()).collect();
        let Options { pushdown, changes, partial, .. } = self.options;
        let (edition, without_stages) = (self.edition, self.handover.without_stages);
        let settings = CompileOptions { pushdown, without_stages, changes, partial, edition };
        (offered, settings)
    }

    /// The compiler's warnings, and one for each graph whose patterns find nothing.
    pub fn warnings(&self, compiled: &Compiled, answers: &StaticAnswers) -> Vec<Diagnostic> {
        let mut warnings = compiled.warnings.clone();
        // Where windows are in the default graph, their patterns are tried on its graphs too.
        if self.query.rsp_ql().is_some_and(|query| query.has_default_window()) {
            return warnings;
        }
        for leaf in
            self.answers.iter().filter(|leaf| answers.contents(leaf).is_some_and(Changes::is_empty))
        {
            let Op::Answer { graph, .. } = leaf.op() else { continue };
            if self.ontology.leaves.contains(leaf) {
                continue;
            }
            let warning = Diagnostic::new(format!("patterns over the graph <{graph}> match nothing in it"))
                .at(Place::new(self.query.file(), 0, 0))
                .help("check their spelling, and that those meant for a stream stand inside WINDOW; `eywa explain` shows them");
            if !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
        warnings
    }

    /// Notes where its run is, so that another can take over from there.
    pub fn leave(&mut self, id: QueryId, run: &Run) {
        let handover = &mut self.handover;
        handover.results = run.circuit.parting(id).and_then(|parting| parting.results);
        handover.reported =
            handover.reported.max(Some(run.circuit.frontier()).filter(|time| *time > Time::START));
        handover.earliest_row = handover.earliest_row.or(run.circuit.earliest_row());
        handover.away = run.away().cloned().collect();
        handover.missing = run.missing().cloned().collect();
    }

    /// Takes its time back to the present. Gives the time from which it reports, and since when it
    /// now counts as registered.
    pub fn rewind(&mut self, rewind: &ClockRewind) -> (Time, Time) {
        let handover = &mut self.handover;
        let (at, since) = match rewind {
            ClockRewind::Stream(stream, at) => {
                handover.rewound.insert(stream.clone(), *at);
                (*at, *at - Duration(1))
            }
            ClockRewind::Registration(now) => (*now, *now),
        };
        handover.reported = handover.reported.map(|reported| reported.min(at));
        handover.since = handover.since.map(|old| old.min(since));
        self.options.since = self.options.since.map(|old| old.min(since));
        for (registered, joined) in handover.streams.values_mut() {
            (*registered, *joined) = (since.min(*registered), at.min(*joined));
        }
        (handover.reported.unwrap_or(at), since)
    }

    /// Splits the plan, and settles where each stream is read from. `change` is one that
    /// the run will get next.
    pub fn enter(
        &mut self,
        id: QueryId,
        compiled: &Compiled,
        registered: &mut RegistrationTime,
        answers: &StaticAnswers,
        change: Option<(&Plan, &Changes)>,
        emit: &mut EventSink<'_>,
    ) -> ReadyQuery {
        let asked_for_keys = std::cell::Cell::new(false);
        let program = compiled.split(&|plan| {
            asked_for_keys.set(true);
            answers.rows(plan, change)
        });
        self.keyed_plan = asked_for_keys.get().then(|| program.plan.clone());
        let mut inputs = self.inputs(registered);
        let follows_clock = |input: &&RunInput| {
            matches!(input.offer.description.pace(), Some(Pace::Played | Pace::Clocked))
        };
        let latest = inputs.iter().filter(follows_clock).map(|input| input.since).max();
        self.handover.since = self.handover.since.or(latest);
        let live = self.handover.since.map(|since| LiveTerms {
            has_history: false,
            since,
            partial: self.options.partial,
            has_earlier_rows: !inputs.iter().all(|input| follows_clock(&input)),
        });
        let (memory_limit, has_members) =
            (self.options.memory_limit, inputs.iter().any(|input| input.is_member));
        // Members come and go, an ontology can change, and time can start anew.
        let keeps_results = has_members || live.is_some() || !self.ontology.leaves.is_empty();
        let mut terms = QueryTerms {
            live,
            memory_limit,
            keeps_results,
            has_late_rows: true,
            ..QueryTerms::default()
        };
        if let Some(at) = self.handover.reported {
            // Well into the run, the rows that its windows hold are all that has to be replayed.
            let began = terms
                .full_at(&program)
                .or(live.map(|live| live.since))
                .or(self.handover.earliest_row);
            let from = program
                .reach()
                .map(|reach| at - reach - Duration(1))
                .filter(|from| began.is_some_and(|began| began < *from));
            terms.resume = Some(Resume { at, turns: 0, had_started: from.is_some() });
            inputs.iter_mut().for_each(|input| input.from = from.unwrap_or(Time::START));
        }
        let absent = self.note_members(&inputs, &mut |members| emit(id, Event::Members(members)));
        if self.handover.registered.is_none() {
            self.handover.registered = Some(registered.at);
            self.warnings(compiled, answers)
                .into_iter()
                .for_each(|warning| emit(id, Event::Warning(warning)));
            let first_report = terms
                .full_at(&program)
                .filter(|full| !self.options.partial && Some(*full) > self.handover.reported);
            emit(id, Event::Started { variables: &compiled.variables, first_report });
        }
        let stream = |input: &RunInput| {
            (
                input.offer.description.iri.clone(),
                input.offer.description.source,
                input.patience,
                input.is_member,
            )
        };
        let count_windows = program
            .windows
            .iter()
            .filter(|(_, window)| window.range().is_none())
            .cloned()
            .collect();
        let class = SharingClass {
            streams: inputs.iter().map(stream).collect(),
            absent,
            count_windows,
            heartbeat: self.options.heartbeat,
        };
        self.phase = Phase::Running;
        let (results, alone) = (self.handover.results.take(), self.handover.alone);
        ReadyQuery { id, program, terms, class, inputs, results, alone }
    }

    /// Updates the list of the streams that the query's labels match. Returns those that no source has offered in this session.
    fn note_members(&mut self, inputs: &[RunInput], tell: &mut dyn FnMut(&[Iri])) -> Vec<Iri> {
        let known = &mut self.options.members;
        let absent: Vec<_> =
            known.iter().filter(|iri| !self.offers.contains_key(*iri)).cloned().collect();
        let present = inputs
            .iter()
            .filter(|input| input.is_member)
            .map(|input| input.offer.description.iri.clone());
        let mut members: Vec<_> = present.chain(absent.clone()).collect();
        members.sort_unstable();
        if !members.is_empty() || self.handover.registered.is_some() {
            tell(&members);
        }
        *known = members;
        absent
    }

    fn inputs(&mut self, registered: &mut RegistrationTime) -> Vec<RunInput> {
        let handover = &mut self.handover;
        let joins =
            handover.reported.filter(|_| handover.registered.is_some()).unwrap_or(Time::START);
        let streams = self.offers.iter().filter(|(_, offer)| offer.description.pace().is_some());
        let inputs = streams.map(|(iri, offer)| {
            let earlier = handover.registered.map(|registered| offer.clock_back_at(registered));
            let since =
                self.options.since.or(earlier).unwrap_or_else(|| registered.clock_of(offer));
            // A member of an earlier run has rows in the windows already.
            let joins = || if self.options.members.contains(iri) { Time::START } else { joins };
            let (since, joined) =
                *handover.streams.entry(iri.clone()).or_insert_with(|| (since, joins()));
            let is_named = self.query.rsp_ql().is_none()
                || self.query.place_of_streams(&Selector::Iri(iri.clone())).is_some();
            RunInput {
                offer: offer.clone(),
                since: if offer.description.pace() == Some(Pace::Recorded) {
                    Time::START
                } else {
                    since
                },
                from: Time::START,
                joined,
                patience: self.options.max_wait.or((!is_named).then_some(MEMBER_PATIENCE)),
                is_member: !is_named,
                is_away: !is_named && handover.away.contains(iri),
                missing: handover.missing.contains(iri),
                reported: handover.reported.unwrap_or(Time::START),
                rewound: handover.rewound.get(iri).copied(),
            }
        });
        inputs.collect()
    }
}

/// Starts runs for the queries, one for all that read the same rows.
pub(crate) fn start_runs(
    starting: Vec<ReadyQuery>,
    answers: &StaticAnswers,
    requester: &mut Requester<'_>,
) -> Vec<Run> {
    let (mut groups, mut indexes) = (Vec::<Vec<ReadyQuery>>::new(), HashMap::default());
    for query in starting {
        let starts: Vec<_> = query
            .inputs
            .iter()
            .map(|input| (input.since, input.from, input.joined, input.rewound))
            .collect();
        let key = (query.class.clone(), starts, query.alone.then_some(query.id));
        let index = *indexes.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(index + 1), Vec::new);
        groups[index].push(query);
    }
    let start = |mut group: Vec<ReadyQuery>| {
        let (class, inputs) = (group[0].class.clone(), group[0].inputs.clone());
        let reach = group.iter().map(|query| query.program.span()).max().unwrap_or_default();
        let earlier = group.iter_mut().filter_map(|own| Some((own.id, own.results.take()?)));
        let earlier: HashMap<_, _> = earlier.collect();
        let mut circuit =
            Circuit::new(group.into_iter().map(|query| (query.id, query.program, query.terms)));
        circuit.follow_on(earlier);
        for leaf in circuit.leaves().cloned().collect::<Vec<_>>() {
            if let Some(contents) = answers.contents(&leaf) {
                circuit.push_answer(&leaf, contents, Time::START);
            }
        }
        Run::start(class, circuit, &inputs, reach, requester)
    };
    groups.into_iter().map(start).collect()
}
