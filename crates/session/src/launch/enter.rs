//! Settles on what terms a query enters a run, and where it reads each stream from.

use super::hire::QueryWorkers;
use super::{Phase, RegisteredQuery};
use crate::answers::{StaticAnswers, leaves_of};
use crate::directory::ReceivedOffer;
use crate::options::Event;
use crate::run::{EventSink, SharedCheckpoints, SharingClass, StreamPast};
use crate::subscription::{Opening, Sharing, SubscriptionId};
use eywa_compile::Compiled;
use eywa_engine::{LiveTerms, QueryId, QueryTerms, Resume};
use eywa_model::{Changes, Cursor, Duration, Iri, Pace, Plan, Program, Revision, Selector};
use eywa_model::{SourceId, Time, Window};
use foldhash::HashMap;
use std::time::Instant;

/// How long a window over labels waits for a member, unless `max_wait` says otherwise.
const MEMBER_PATIENCE: Duration = Duration::from_secs(5);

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

/// A stream of a run, and where the run starts to read it.
#[derive(Clone)]
pub(crate) struct RunInput {
    pub offer: ReceivedOffer,
    pub opening: Opening,
    /// When it joined the query. Its earlier rows enter the windows then.
    pub joined: Time,
    /// How long to wait for its source before going on without it.
    pub patience: Option<Duration>,
    /// The query selects the stream by its labels, and can do without it.
    pub is_member: bool,
    /// The query's last run could not reach it.
    pub is_away: bool,
    /// The query's last run went on without the stream.
    pub missing: bool,
    /// It has gone on without the stream, and a query without steps may have made no report since.
    pub was_missing: bool,
    /// The instants before this have been reported.
    pub reported: Time,
    /// The last [`Reply::Rewound`](eywa_model::Reply::Rewound) that the query has followed.
    pub rewound: Option<Time>,
    /// A stretch that its source's clock has jumped over, and that the last run may not have passed.
    pub jump: Option<(Time, Time)>,
    /// See [`Feed::as_predecessor`](crate::run::Feed::as_predecessor).
    pub predecessor: Option<Cursor>,
    pub past: StreamPast,
    /// A row from before the query's registration would show in its reports.
    pub begins_exactly: bool,
}

/// A query as it enters a run.
pub(crate) struct ReadyQuery {
    pub id: QueryId,
    pub program: Program,
    pub terms: QueryTerms,
    pub class: SharingClass,
    pub inputs: Vec<RunInput>,
    pub past: RunPast,
    pub results: Option<Changes>,
    pub checkpoints: Option<SharedCheckpoints>,
    /// Those that its last run read.
    pub subscriptions: Vec<SubscriptionId>,
    pub graph_changes: Vec<crate::corrections::GraphChange>,
    /// See [`Saver::plan`](crate::run::Saver::plan).
    pub plan: (u64, Vec<Plan>),
    pub workers: Option<QueryWorkers>,
}

/// What the queries of one run must agree in, of all that lies behind them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct RunPast {
    /// The fields of the same names in [`Handover`](super::Handover), with `Time::START` for none.
    pub reported: Time,
    pub corrected_until: Time,
    pub exact_from: Time,
    pub lost_before: Time,
    pub earliest_row: Option<Time>,
    pub replaced: Option<Time>,
    /// The time windows can be filled by a replay of their last rows, since it is known how the query began.
    pub is_under_way: bool,
    pub key: Option<u64>,
    pub sharing: Sharing,
    /// Set for a query that shares no operator.
    pub alone: Option<QueryId>,
}

impl RunInput {
    pub fn pace(&self) -> Pace {
        self.offer.description.pace().unwrap_or(Pace::Recorded)
    }

    pub fn can_be_late(&self) -> bool {
        self.offer.description.can_be_late()
    }

    /// Where a window begins that starts from what a live stream had before the query. It
    /// takes whatever the spool holds, so a spool that is younger than its range is no loss.
    pub fn spooled_opening(&self, window: &Window) -> Option<Opening> {
        let Opening { since, history } = self.opening;
        (window.wants_history() && self.pace() == Pace::Clocked && history.is_none())
            .then_some(Opening { since, history: Some(Time::START) })
    }

    fn follows_clock(&self) -> bool {
        matches!(self.pace(), Pace::Played | Pace::Clocked)
    }
}

impl RegisteredQuery {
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
        let inputs = self.inputs(&program, registered);
        let terms = self.terms(&program, &inputs);
        let absent = self.note_members(&inputs, &mut |members| emit(id, Event::Members(members)));
        let class = self.class(&program, &inputs, absent);
        let mut plan = (0, Vec::new());
        if self.options.key.is_some() && class.revision.is_some() {
            let text = eywa_compile::explain(compiled, &program, self.query.prefixes());
            plan = (eywa_model::origin(&[&text]), leaves_of(&program.plan));
        }
        self.handover.check_past(&plan, answers);
        if self.handover.registered.is_none() {
            self.handover.registered = Some(registered.at);
            self.warnings(compiled, answers)
                .into_iter()
                .for_each(|warning| emit(id, Event::Warning(warning)));
            let first_report = terms
                .full_at(&program)
                .filter(|full| !self.options.partial && Some(*full) > self.handover.reported);
            let may_correct = matches!(class.revision, Some((Revision::Corrects, _)));
            emit(id, Event::Started { variables: &compiled.variables, first_report, may_correct });
        }
        self.phase = Phase::Running;
        let workers = self.hired_workers(&program);
        let handover = &mut self.handover;
        let sharing = match (std::mem::take(&mut handover.is_apart), handover.alone) {
            (true, _) => Sharing::Not,
            (false, true) => Sharing::EqualWork,
            (false, false) => Sharing::Freely,
        };
        let reported = handover.reported.unwrap_or(Time::START);
        let past = RunPast {
            reported,
            corrected_until: handover.corrected_until.unwrap_or(reported).min(reported),
            exact_from: handover.exact_from.unwrap_or(Time::START),
            lost_before: handover.lost_before.unwrap_or(Time::START),
            earliest_row: handover.earliest_row,
            replaced: handover.replaced.take(),
            is_under_way: terms.live.is_some() || handover.earliest_row.is_some(),
            key: self.options.key,
            sharing,
            alone: handover.alone.then_some(id),
        };
        ReadyQuery {
            id,
            program,
            terms,
            class,
            inputs,
            past,
            results: handover.results.take(),
            checkpoints: handover.checkpoints.take(),
            subscriptions: std::mem::take(&mut handover.subscriptions),
            graph_changes: std::mem::take(&mut handover.graph_changes),
            plan,
            workers,
        }
    }

    fn terms(&mut self, program: &Program, inputs: &[RunInput]) -> QueryTerms {
        let is_saved = self.is_saved();
        let (options, handover) = (&self.options, &mut self.handover);
        let clocks = inputs.iter().filter(|input| input.follows_clock());
        handover.since = handover.since.or(clocks.map(|input| input.opening.since).max());
        let reads_spool = program.windows.iter().any(|(_, window)| window.wants_history());
        let live = handover.since.map(|since| LiveTerms {
            since,
            partial: options.partial,
            has_earlier_rows: reads_spool || !inputs.iter().all(RunInput::follows_clock),
            has_history: options.history.is_some(),
        });
        let is_file = |input: &RunInput| input.pace() == Pace::Recorded && !input.is_member;
        let mut terms = QueryTerms {
            live,
            resume: None,
            until: options.until.unwrap_or(Time::END),
            memory_limit: options.memory_limit,
            // Only a file that is read once gives a later run the same rows for certain.
            keeps_results: !inputs.iter().all(is_file)
                || options.key.is_some()
                || handover.results.is_some()
                || !self.ontology.leaves.is_empty(),
            is_saved,
            has_late_rows: inputs.iter().any(RunInput::can_be_late),
            may_mark: !inputs
                .iter()
                .all(|own| is_file(own) && own.patience.is_none() && !own.can_be_late()),
            reports_empty: false,
        };
        if let Some(at) = handover.reported {
            let since = live.filter(|live| !live.has_history).map(|live| live.since);
            let began = terms.full_at(program).or(since).or(handover.earliest_row);
            let had_started = began
                .zip(program.reach())
                .is_some_and(|(began, reach)| began < at - reach - Duration(1));
            terms.resume = Some(Resume { at, turns: handover.turns, had_started });
        }
        terms
    }

    fn class(&self, program: &Program, inputs: &[RunInput], absent: Vec<Iri>) -> SharingClass {
        let stream = |input: &RunInput| {
            let description = &input.offer.description;
            (description.iri.clone(), description.source, input.patience, input.is_member)
        };
        let can_miss = |input: &RunInput| {
            input.can_be_late() || (input.patience.is_some() && input.pace() != Pace::Recorded)
        };
        // The difference between a sum and its correction would be a single reading.
        let hides_rows = |input: &RunInput| input.offer.description.accepts.only.is_some();
        // A late row can join two sessions, and so change instants that are still to come.
        let has_sessions =
            program.windows.iter().any(|(_, window)| matches!(window, Window::Session { .. }));
        let revises =
            inputs.iter().any(can_miss) && !inputs.iter().any(hides_rows) && !has_sessions;
        let counts = program.windows.iter().filter(|(_, window)| window.range().is_none());
        SharingClass {
            streams: inputs.iter().map(stream).collect(),
            absent,
            count_windows: counts.cloned().collect(),
            own_instants: (program.lasting > Duration::ZERO && program.is_volatile())
                .then(|| (program.plan.clone(), program.lasting, self.options.partial)),
            heartbeat: self.options.heartbeat,
            until: self.options.until.unwrap_or(Time::END),
            revision: program.revision().zip(self.options.corrections).filter(|_| revises),
            keeps_void_rows: program.only_gains && inputs.iter().any(RunInput::can_be_late),
            is_heavy: self.handover.is_heavy,
        }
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

    fn inputs(&mut self, program: &Program, registered: &mut RegistrationTime) -> Vec<RunInput> {
        let (options, handover) = (&self.options, &mut self.handover);
        let joins =
            handover.reported.filter(|_| handover.registered.is_some()).unwrap_or(Time::START);
        // A query that is silent until its windows are full cannot tell when they were opened.
        let is_silent_at_first = program.needs_full_windows
            && !options.partial
            && program.windows.iter().all(|(_, window)| window.range().is_some());
        let streams = self.offers.iter().filter(|(_, offer)| offer.description.pace().is_some());
        let inputs = streams.map(|(iri, offer)| {
            let earlier = handover.registered.map(|registered| offer.clock_back_at(registered));
            let since = options.since.or(earlier).unwrap_or_else(|| registered.clock_of(offer));
            // A member of an earlier run has rows in the windows already.
            let stored = handover.joined.get(iri).copied();
            let joins = || {
                stored.unwrap_or(if options.members.contains(iri) { Time::START } else { joins })
            };
            let (since, joined) =
                *handover.streams.entry(iri.clone()).or_insert_with(|| (since, joins()));
            let is_named = self.query.rsp_ql().is_none()
                || self.query.place_of_streams(&Selector::Iri(iri.clone())).is_some();
            let is_file = offer.description.pace() == Some(Pace::Recorded);
            let jump = handover.clocks.remove(iri).and_then(|mut clock| {
                clock.see(offer.clock_at(offer.arrived), offer.arrived, offer.description.pace());
                clock.jump.filter(|(_, to)| Some(*to) > handover.reported)
            });
            let reported = handover.reported.unwrap_or(Time::START);
            let past = handover.pasts.get(iri).cloned().unwrap_or_default();
            RunInput {
                offer: offer.clone(),
                opening: Opening {
                    since: if is_file { Time::START } else { since },
                    history: options.history,
                },
                joined,
                patience: options.max_wait.or((!is_named).then_some(MEMBER_PATIENCE)),
                is_member: !is_named,
                is_away: !is_named && handover.away.contains(iri),
                missing: handover.missing.contains(iri),
                was_missing: handover.was_missing.contains(iri) || past.has_overdue_from(reported),
                reported,
                rewound: handover.rewound.get(iri).copied(),
                jump,
                predecessor: handover.predecessors.remove(iri),
                past,
                begins_exactly: !is_silent_at_first,
            }
        });
        inputs.collect()
    }
}
