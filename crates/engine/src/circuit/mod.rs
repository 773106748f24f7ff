//! Runs queries that read the same streams, on one graph of operators and one line of instants.
//!
//! Time jumps from one entry of an agenda to the next: a window's next change, or a step at which a
//! query has something to say. So silence costs nothing, and a query that an instant does not
//! concern is not looked at.

mod instant;
mod results;
mod sink;
mod terms;

pub use terms::{Live, Resume, Terms};

use crate::dataflow::{Dataflow, NodeId, Pool, State};
use eywa_model::{Batch, Changes, Diagnostic, Iri, Op, Plan, Program, Report, Shows, Time};
use eywa_model::{TimedRows, Window};
use foldhash::{HashMap, HashSet};
use sink::Sink;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueryId(pub u64);

pub enum Outcome<'a> {
    Report(&'a Report),
    /// The query has been taken out of the circuit.
    Failed(Diagnostic),
}

/// All its queries must have the same streams, and the same count windows in the same order.
pub struct Circuit {
    flow: Dataflow,
    sinks: Vec<Sink>,
    /// What the circuit knows of each node of `flow`.
    wiring: Vec<Wiring>,
    agenda: BinaryHeap<Reverse<(Time, Entry)>>,
    /// The count windows of each stream that has some, in the order in which rows enter.
    counters: Vec<Vec<NodeId>>,
    /// The static leaves that have changes waiting.
    changing: Vec<NodeId>,
    /// All instants before this are over.
    frontier: Time,
    /// The times of each stream's earliest and latest rows.
    spans: HashMap<Iri, (Time, Time)>,
    missing: Vec<Iri>,
    /// A stretch of time that a source's clock jumped over. It has no steps.
    gap: Option<(Time, Time)>,
    /// The sinks that the instant in hand may concern.
    listed: Vec<usize>,
    /// The most that any of its queries may hold.
    memory_limit: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Entry {
    Window(NodeId),
    Sink(usize),
}

#[derive(Default)]
struct Wiring {
    /// The sinks that take this node's rows.
    readers: Vec<usize>,
    /// The sinks for which each change of this sliding window is an instant.
    watchers: Vec<usize>,
    /// The time of this window's entry in the agenda. Any other entry of its is out of date.
    scheduled: Option<Time>,
}

impl Circuit {
    pub fn new(queries: impl IntoIterator<Item = (QueryId, Program, Terms)>) -> Self {
        let (mut sinks, mut by_plan) = (Vec::<Sink>::new(), HashMap::<Plan, Vec<usize>>::default());
        for (id, program, terms) in queries {
            let alike = by_plan.entry(program.plan.clone()).or_default();
            match alike
                .iter()
                .find(|index| sinks[**index].program == program && sinks[**index].terms == terms)
            {
                Some(copy) => sinks[*copy].queries.push(id),
                None => {
                    alike.push(sinks.len());
                    sinks.push(Sink::new(id, program, terms));
                }
            }
        }
        let mut circuit = Self {
            flow: Dataflow::default(),
            sinks,
            wiring: Vec::new(),
            agenda: BinaryHeap::new(),
            counters: Vec::new(),
            changing: Vec::new(),
            frontier: Time::START,
            spans: HashMap::default(),
            missing: Vec::new(),
            gap: None,
            listed: Vec::new(),
            memory_limit: 0,
        };
        let certain = circuit.sinks.iter().flat_map(|sink| {
            let id = sink.id;
            sink.certain_instants().map(move |time| (time, id))
        });
        circuit.rebuild(Pool::default(), certain.collect());
        circuit
    }

    /// Wires up the sinks' plans afresh. Nodes in `pool` keep their state, and unused ones are freed.
    fn rebuild(&mut self, mut pool: Pool, instants: Vec<(Time, QueryId)>) {
        let mut flow = Dataflow::default();
        let mut wiring = Vec::new();
        for (index, sink) in self.sinks.iter_mut().enumerate() {
            sink.root =
                flow.add(&sink.program.plan, !sink.program.shows.ignores_removals(), &mut pool);
            let mut used = flow.upstream(sink.root);
            used.extend(sink.program.clocks.iter().map(|clock| flow.add(clock, true, &mut pool)));
            // Equal plans are kept once.
            sink.program.plan = flow.nodes()[sink.root].plan.clone();
            wiring.resize_with(flow.nodes().len(), Wiring::default);
            wiring[sink.root].readers.push(index);
            for id in used {
                if sink.program.shows != Shows::Events
                    && matches!(&flow.nodes()[id].state, State::Time(window) if window.is_sliding())
                {
                    wiring[id].watchers.push(index);
                }
            }
        }
        (self.flow, self.wiring) = (flow, wiring);
        self.counters = self.find_counters();
        let nodes = self.flow.nodes().iter().enumerate();
        let changing =
            nodes.filter(|(_, node)| matches!(&node.state, State::Static(all) if !all.is_empty()));
        self.changing = changing.map(|(id, _)| id).collect();
        self.memory_limit =
            self.sinks.iter().map(|sink| sink.terms.memory_limit).max().unwrap_or(0);
        let indexes: HashMap<_, _> =
            self.sinks.iter().zip(0..).map(|(sink, i)| (sink.id, i)).collect();
        let entry = |(time, id)| Some(Reverse((time, Entry::Sink(*indexes.get(&id)?))));
        self.agenda = instants.into_iter().filter_map(entry).collect();
        (0..self.wiring.len()).for_each(|id| self.schedule_window(id));
    }

    fn find_counters(&self) -> Vec<Vec<NodeId>> {
        let mut by_stream = HashMap::<&Iri, Vec<NodeId>>::default();
        for (id, node) in self.flow.nodes().iter().enumerate() {
            if let Op::Window { stream, window: Window::Count { .. }, .. } = node.plan.op() {
                by_stream.entry(stream).or_default().push(id);
            }
        }
        let windows = self.sinks.iter().take(1).flat_map(|sink| &sink.program.windows);
        let counted = windows.filter(|(_, window)| matches!(window, Window::Count { .. }));
        counted.filter_map(|(stream, _)| by_stream.remove(stream)).collect()
    }

    /// Takes it apart for [`rebuild`](Self::rebuild).
    fn dissolve(&mut self, pool: &mut Pool) -> Vec<(Time, QueryId)> {
        std::mem::take(&mut self.flow).dissolve(pool);
        let instants = self.agenda.drain().filter_map(|Reverse((time, entry))| match entry {
            Entry::Sink(index) => Some((time, self.sinks[index].id)),
            Entry::Window(_) => None,
        });
        instants.collect()
    }

    /// Takes queries out, and frees what they alone used.
    pub fn remove(&mut self, is_removed: impl Fn(QueryId) -> bool) {
        let mut pool = Pool::default();
        let instants = self.dissolve(&mut pool);
        self.sinks.iter_mut().for_each(|sink| sink.queries.retain(|id| !is_removed(*id)));
        self.sinks.retain(|sink| !sink.queries.is_empty());
        self.rebuild(pool, instants);
    }

    /// Takes over the queries of a circuit that began later, if both are at the same instant and
    /// the windows that both have now hold the same rows. Those then go on as this one's.
    pub fn absorb(&mut self, other: &mut Self) -> bool {
        let agree = self.frontier == other.frontier
            && other.sinks.iter().all(|sink| sink.has_started)
            && self.flow.agrees_with(&other.flow);
        if agree {
            let mut pool = Pool::default();
            let instants = [self.dissolve(&mut pool), other.dissolve(&mut pool)].concat();
            self.sinks.append(&mut other.sinks);
            self.rebuild(pool, instants);
        }
        agree
    }

    pub fn queries(&self) -> impl Iterator<Item = QueryId> {
        self.sinks.iter().flat_map(|sink| sink.queries.iter().copied())
    }

    /// The `Window` and `Answer` plans that it has to be fed.
    pub fn leaves(&self) -> impl Iterator<Item = &Plan> {
        let plans = self.flow.nodes().iter().map(|node| &node.plan);
        plans.filter(|plan| matches!(plan.op(), Op::Window { .. } | Op::Answer { .. }))
    }

    /// All instants before this are over.
    pub fn frontier(&self) -> Time {
        self.frontier
    }

    /// What the reports of a query add up to, if they tell what goes and its terms say to keep that.
    pub fn results(&self, query: QueryId) -> Option<Changes> {
        self.sinks.iter().find(|sink| sink.queries.contains(&query))?.gathered.results()
    }

    /// Has resumed queries report first how they differ from the results of their earlier runs.
    pub fn follow_on(&mut self, mut earlier: HashMap<QueryId, Changes>) {
        for (index, sink) in self.sinks.iter_mut().enumerate() {
            if let Some((results, resume)) = earlier.remove(&sink.id).zip(sink.terms.resume) {
                sink.gathered.follow_on(results);
                let first = sink.step_from(resume.at).unwrap_or(resume.at);
                self.agenda.push(Reverse((first, Entry::Sink(index))));
            }
        }
    }

    /// The time of the earliest row of all its streams.
    pub fn earliest_row(&self) -> Option<Time> {
        self.spans.values().map(|(first, _)| *first).min()
    }

    /// Queues the rows of a `Window` leaf's output. Those from before `due` count as late until then.
    pub fn push_rows(&mut self, leaf: &Plan, rows: &TimedRows, due: Time) {
        let Some(id) = self.flow.id(leaf) else { return };
        match self.flow.leaf(id).0 {
            State::Time(window) => window.push(rows, due.max(self.frontier)),
            State::Count(window) => window.push(rows, due.max(self.frontier)),
            _ => {}
        }
        self.schedule_window(id);
    }

    /// Changes an `Answer` leaf at the first instant that is not before `time`.
    pub fn push_answer(&mut self, leaf: &Plan, changes: &Changes, time: Time) {
        let Some(id) = self.flow.id(leaf) else { return };
        if let (State::Static(waiting), _) = self.flow.leaf(id) {
            waiting.push((time, changes.clone()));
            if !self.changing.contains(&id) {
                self.changing.push(id);
            }
        }
        if time > Time::START {
            self.wake_all(time);
        }
    }

    /// Takes note of what a batch tells about its stream as a whole.
    pub fn observe(&mut self, stream: &Iri, batch: &Batch) {
        let mut new_first = None;
        if let Some((first, last)) = batch.span {
            let span = self.spans.entry(stream.clone()).or_insert((Time::END, Time::START));
            new_first = Some(first).filter(|first| *first < span.0);
            *span = (span.0.min(first), span.1.max(last));
        }
        for gap in &batch.gaps {
            self.sinks.iter_mut().for_each(|sink| sink.see_gap(stream, *gap));
            self.wake_all(gap.from);
        }
        if new_first.is_none() && batch.late.is_empty() {
            return;
        }
        for (index, sink) in self.sinks.iter_mut().enumerate() {
            let first = new_first.map(|time| sink.see_first_row(stream, time)).unwrap_or_default();
            let instants = sink.see_late(stream, &batch.late, self.frontier).into_iter();
            for time in
                instants.chain(first.into_iter().flatten()).filter(|time| *time >= self.frontier)
            {
                self.agenda.push(Reverse((time, Entry::Sink(index))));
            }
        }
    }

    /// Marks reports for the rows that a batch has dropped. Of a stream's work functions one counts
    /// for all queries. Another gives its `leaves`, and its count may be of the same rows.
    pub fn lose(&mut self, batch: &Batch, leaves: Option<&[&Plan]>) {
        let hit: Option<HashSet<_>> =
            leaves.map(|leaves| leaves.iter().filter_map(|leaf| self.flow.id(leaf)).collect());
        for (index, sink) in self.sinks.iter_mut().enumerate() {
            if hit.as_ref().is_none_or(|hit| !hit.is_disjoint(&self.flow.upstream(sink.root))) {
                sink.see_loss(batch, hit.is_some());
                let step = sink.step_from(self.frontier);
                self.agenda.extend(step.map(|step| Reverse((step, Entry::Sink(index)))));
            }
        }
    }

    /// Marks the reports from now on as made without these streams.
    pub fn set_missing(&mut self, streams: Vec<Iri>) {
        if self.missing != streams {
            let before = std::mem::replace(&mut self.missing, streams);
            self.sinks.iter_mut().for_each(|sink| sink.see_missing_change(&before));
            self.wake_all(self.frontier);
        }
    }

    /// Makes no steps of its own between two times, which a source's clock jumped over.
    pub fn skip(&mut self, from: Time, to: Time) {
        self.gap =
            Some((self.gap.filter(|gap| gap.1 > self.frontier).map_or(from, |gap| gap.0), to));
    }

    /// Has every query evaluate its first step at `time` or later.
    fn wake_all(&mut self, time: Time) {
        for (index, sink) in self.sinks.iter().enumerate() {
            if let Some(step) = sink.step_from(time.max(self.frontier)) {
                self.agenda.push(Reverse((step, Entry::Sink(index))));
            }
        }
    }

    /// The bytes of all its windows and operators.
    pub fn total_memory(&self) -> usize {
        self.flow.nodes().iter().map(|node| node.memory()).sum()
    }

    /// The bytes that a query holds, with all that it shares.
    pub fn memory(&self, query: QueryId) -> usize {
        self.sinks
            .iter()
            .find(|sink| sink.queries.contains(&query))
            .map_or(0, |sink| self.memory_of(sink))
    }

    fn memory_of(&self, sink: &Sink) -> usize {
        let nodes = self.flow.upstream(sink.root).into_iter();
        nodes.map(|id| self.flow.nodes()[id].memory()).sum::<usize>() + sink.gathered.memory()
    }
}
