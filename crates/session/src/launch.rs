//! Takes a registered query from its text to a place in a run.

use crate::answers::{Answers, leaves_of};
use crate::directory::{Directory, Offer};
use crate::feed::{Rewind, Tap};
use crate::inbox::Post;
use crate::lookup::{Lookup, Offers};
use crate::options::{Event, Options};
use crate::run::{Emit, Kind, Run};
use eywa_compile::{CompileOptions, Compiled};
use eywa_engine::{Circuit, Live, QueryId, Resume, Terms};
use eywa_model::{
    Changes, Diagnostic, Duration, Iri, Op, Pace, Place, Plan, Program, Result, Selector, SourceId,
    Time,
};
use eywa_syntax::StandingQuery;
use foldhash::HashMap;
use std::time::Instant;

/// How long a window over labels waits for a member, unless `max_wait` says otherwise.
const MEMBER_PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Registered {
    pub query: StandingQuery,
    pub options: Options,
    pub lookup: Lookup,
    pub stage: Stage,
    pub offers: Offers,
    /// The static answers that it uses.
    pub answers: Vec<Plan>,
    /// Its plan, if keys of static rows filter a stream in it.
    pub keyed_plan: Option<Plan>,
    /// What an earlier run of it leaves to the next.
    pub history: History,
    /// The last claim of a second source that it has warned of.
    pub warned: Option<String>,
    /// Since when it has waited for a stream, and whether a report has said so.
    pub waiting: Option<(Instant, bool)>,
    /// See [`Settings::edition`].
    edition: u64,
}

pub(crate) enum Stage {
    Finding,
    Loading(Box<Compiled>),
    /// Since when it has waited only for the queries that were registered with it.
    Ready(Box<Compiled>, Instant),
    Running,
}

#[derive(Default)]
pub(crate) struct History {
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
    /// See [`Circuit::results`].
    pub results: Option<Changes>,
    pub earliest_row: Option<Time>,
    /// For each stream, the last time at which it started anew and the query followed.
    pub rewound: HashMap<Iri, Time>,
    /// A source stopped work that it shared. Alone, it shows whether the cause was its own.
    pub alone: bool,
    /// A source refused it with its windows there.
    pub without_stages: bool,
}

/// The moment at which the queries that start together count as registered.
pub(crate) struct Moment {
    at: Instant,
    /// Each offer of a stream gives a slightly different clock, and only equal ones share work.
    clocks: HashMap<(Iri, SourceId), Time>,
}

impl Moment {
    pub fn new(at: Instant) -> Self {
        Self { at, clocks: HashMap::default() }
    }

    fn clock_of(&mut self, offer: &Offer) -> Time {
        let stream = (offer.description.iri.clone(), offer.description.source);
        *self.clocks.entry(stream).or_insert_with(|| offer.clock_at(self.at))
    }
}

/// A query as it enters a run.
pub(crate) struct Entrant {
    id: QueryId,
    program: Program,
    terms: Terms,
    kind: Kind,
    taps: Vec<Tap>,
    results: Option<Changes>,
    alone: bool,
}

impl Registered {
    pub fn new(query: StandingQuery, options: Options, edition: u64) -> Self {
        Self {
            lookup: Lookup::new(&query, options.wait),
            stage: Stage::Finding,
            offers: Offers::new(),
            answers: Vec::new(),
            keyed_plan: None,
            history: History { reported: options.resume_from, ..History::default() },
            warned: None,
            waiting: None,
            edition,
            query,
            options,
        }
    }

    /// Moves on through the stages before `Ready`, as far as replies allow.
    pub fn prepare(
        &mut self,
        directory: &mut Directory,
        answers: &mut Answers,
        post: &mut Post<'_>,
    ) -> Result<()> {
        if let Stage::Finding = self.stage {
            let Some(offers) = self.lookup.poll(&self.query, directory, post) else {
                return Ok(());
            };
            self.offers = offers?;
            self.stage = Stage::Loading(self.compile()?.into());
        }
        self.stage = match std::mem::replace(&mut self.stage, Stage::Running) {
            Stage::Loading(compiled) => {
                let leaves = leaves_of(&compiled.program.plan);
                let loaded = answers.poll(&leaves, post).transpose()?;
                self.answers = leaves.iter().map(|leaf| answers.shared(leaf)).collect();
                if loaded.is_some() {
                    Stage::Ready(compiled, eywa_clock::instant())
                } else {
                    Stage::Loading(compiled)
                }
            }
            stage => stage,
        };
        Ok(())
    }

    pub fn compile(&self) -> Result<Compiled> {
        let offered: Vec<_> = self.offers.values().map(|offer| offer.description.clone()).collect();
        let Options { pushdown, changes, partial, .. } = self.options;
        let (edition, without_stages) = (self.edition, self.history.without_stages);
        let settings = CompileOptions { pushdown, without_stages, changes, partial, edition };
        eywa_compile::compile(&self.query, &offered, settings)
    }

    /// The compiler's warnings, and one for each graph whose patterns find nothing.
    pub fn warnings(&self, compiled: &Compiled, answers: &Answers) -> Vec<Diagnostic> {
        let mut warnings = compiled.warnings.clone();
        // Where windows are in the default graph, their patterns are tried on its graphs too.
        if self.query.rsp_ql().is_some_and(|query| query.has_default_window()) {
            return warnings;
        }
        for leaf in
            self.answers.iter().filter(|leaf| answers.contents(leaf).is_some_and(Changes::is_empty))
        {
            let Op::Answer { graph, .. } = leaf.op() else { continue };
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
        let history = &mut self.history;
        history.results = run.circuit.results(id);
        history.reported =
            history.reported.max(Some(run.circuit.frontier()).filter(|time| *time > Time::START));
        history.earliest_row = history.earliest_row.or(run.circuit.earliest_row());
        history.away = run.away().cloned().collect();
        history.missing = run.missing().cloned().collect();
    }

    /// Takes its time back to the present. Gives the time from which it reports, and since when it
    /// now counts as registered.
    pub fn rewind(&mut self, rewind: &Rewind) -> (Time, Time) {
        let history = &mut self.history;
        let (at, since) = match rewind {
            Rewind::Stream(stream, at) => {
                history.rewound.insert(stream.clone(), *at);
                (*at, *at - Duration(1))
            }
            Rewind::Registration(now) => (*now, *now),
        };
        history.reported = history.reported.map(|reported| reported.min(at));
        history.since = history.since.map(|old| old.min(since));
        self.options.since = self.options.since.map(|old| old.min(since));
        for (registered, joined) in history.streams.values_mut() {
            (*registered, *joined) = (since.min(*registered), at.min(*joined));
        }
        (history.reported.unwrap_or(at), since)
    }

    /// Splits the plan, and settles where each stream is read from. `change` is one that
    /// the run will get next.
    pub fn enter(
        &mut self,
        id: QueryId,
        compiled: &Compiled,
        registered: &mut Moment,
        answers: &Answers,
        change: Option<(&Plan, &Changes)>,
        emit: &mut Emit<'_>,
    ) -> Entrant {
        let asked_for_keys = std::cell::Cell::new(false);
        let program = compiled.split(&|plan| {
            asked_for_keys.set(true);
            answers.rows(plan, change)
        });
        self.keyed_plan = asked_for_keys.get().then(|| program.plan.clone());
        let mut taps = self.taps(registered);
        let follows_clock =
            |tap: &&Tap| matches!(tap.offer.description.pace(), Some(Pace::Played | Pace::Clocked));
        let latest = taps.iter().filter(follows_clock).map(|tap| tap.since).max();
        self.history.since = self.history.since.or(latest);
        let live = self.history.since.map(|since| Live {
            since,
            partial: self.options.partial,
            beside_recorded: !taps.iter().all(|tap| follows_clock(&tap)),
        });
        let (memory_limit, has_members) =
            (self.options.memory_limit, taps.iter().any(|tap| tap.is_member));
        // Members come and go, and time can start anew.
        let keeps_results = has_members || live.is_some();
        let mut terms = Terms { live, resume: None, memory_limit, keeps_results };
        if let Some(at) = self.history.reported {
            // Well into the run, the rows that its windows hold are all that has to be replayed.
            let began = terms
                .full_at(&program)
                .or(live.map(|live| live.since))
                .or(self.history.earliest_row);
            let from = program
                .reach()
                .map(|reach| at - reach - Duration(1))
                .filter(|from| began.is_some_and(|began| began < *from));
            terms.resume = Some(Resume { at, had_started: from.is_some() });
            taps.iter_mut().for_each(|tap| tap.from = from.unwrap_or(Time::START));
        }
        let absent = self.note_members(&taps, &mut |members| emit(id, Event::Members(members)));
        if self.history.registered.is_none() {
            self.history.registered = Some(registered.at);
            self.warnings(compiled, answers)
                .into_iter()
                .for_each(|warning| emit(id, Event::Warning(warning)));
            let first_report = terms
                .full_at(&program)
                .filter(|full| !self.options.partial && Some(*full) > self.history.reported);
            emit(id, Event::Started { variables: &compiled.variables, first_report });
        }
        let stream = |tap: &Tap| {
            (
                tap.offer.description.iri.clone(),
                tap.offer.description.source,
                tap.patience,
                tap.is_member,
            )
        };
        let count_windows = program
            .windows
            .iter()
            .filter(|(_, window)| window.range().is_none())
            .cloned()
            .collect();
        let kind = Kind {
            streams: taps.iter().map(stream).collect(),
            absent,
            count_windows,
            heartbeat: self.options.heartbeat,
        };
        self.stage = Stage::Running;
        let (results, alone) = (self.history.results.take(), self.history.alone);
        Entrant { id, program, terms, kind, taps, results, alone }
    }

    /// Brings its members up to date. Returns those that no source has offered in this session.
    fn note_members(&mut self, taps: &[Tap], tell: &mut dyn FnMut(&[Iri])) -> Vec<Iri> {
        let known = &mut self.options.members;
        let absent: Vec<_> =
            known.iter().filter(|iri| !self.offers.contains_key(*iri)).cloned().collect();
        let present =
            taps.iter().filter(|tap| tap.is_member).map(|tap| tap.offer.description.iri.clone());
        let mut members: Vec<_> = present.chain(absent.clone()).collect();
        members.sort_unstable();
        if !members.is_empty() || self.history.registered.is_some() {
            tell(&members);
        }
        *known = members;
        absent
    }

    fn taps(&mut self, registered: &mut Moment) -> Vec<Tap> {
        let history = &mut self.history;
        let joins =
            history.reported.filter(|_| history.registered.is_some()).unwrap_or(Time::START);
        let streams = self.offers.iter().filter(|(_, offer)| offer.description.pace().is_some());
        let taps = streams.map(|(iri, offer)| {
            let earlier = history.registered.map(|registered| offer.clock_back_at(registered));
            let since =
                self.options.since.or(earlier).unwrap_or_else(|| registered.clock_of(offer));
            // A member of an earlier run has rows in the windows already.
            let joins = || if self.options.members.contains(iri) { Time::START } else { joins };
            let (since, joined) =
                *history.streams.entry(iri.clone()).or_insert_with(|| (since, joins()));
            let is_named = self.query.rsp_ql().is_none()
                || self.query.place_of_streams(&Selector::Iri(iri.clone())).is_some();
            Tap {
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
                is_away: !is_named && history.away.contains(iri),
                missing: history.missing.contains(iri),
                reported: history.reported.unwrap_or(Time::START),
                rewound: history.rewound.get(iri).copied(),
            }
        });
        taps.collect()
    }
}

/// Starts runs for the entrants, one for all that read the same rows.
pub(crate) fn start_runs(
    entrants: Vec<Entrant>,
    answers: &Answers,
    post: &mut Post<'_>,
) -> Vec<Run> {
    let (mut groups, mut indexes) = (Vec::<Vec<Entrant>>::new(), HashMap::default());
    for entrant in entrants {
        let starts: Vec<_> =
            entrant.taps.iter().map(|tap| (tap.since, tap.from, tap.joined, tap.rewound)).collect();
        let key = (entrant.kind.clone(), starts, entrant.alone.then_some(entrant.id));
        let index = *indexes.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(index + 1), Vec::new);
        groups[index].push(entrant);
    }
    let start = |mut group: Vec<Entrant>| {
        let (kind, taps) = (group[0].kind.clone(), group[0].taps.clone());
        let reach = group.iter().map(|entrant| entrant.program.span()).max().unwrap_or_default();
        let earlier = group.iter_mut().filter_map(|own| Some((own.id, own.results.take()?)));
        let earlier: HashMap<_, _> = earlier.collect();
        let mut circuit = Circuit::new(
            group.into_iter().map(|entrant| (entrant.id, entrant.program, entrant.terms)),
        );
        circuit.follow_on(earlier);
        for leaf in circuit.leaves().cloned().collect::<Vec<_>>() {
            if let Some(contents) = answers.contents(&leaf) {
                circuit.push_answer(&leaf, contents, Time::START);
            }
        }
        Run::start(kind, circuit, &taps, reach, post)
    };
    groups.into_iter().map(start).collect()
}
