//! Which of a subscription's rows go to which windows, live or in a replay.

use crate::checkpoint::Snapshot;
use crate::subscription::{SubscriptionId, identity_of};
use eywa_engine::Circuit;
use eywa_model::{Batch, Description, Duration, Op, Plan, Time, TimedRows};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Clone)]
pub(crate) struct Intake {
    pub subscription: SubscriptionId,
    pub description: Arc<Description>,
    /// In the order of their outputs.
    pub inlets: Vec<Inlet>,
    /// For one that joined a running subscription: batches that left before this are not its own.
    pub since: Time,
    /// Nor are rows with an earlier time than this.
    pub from: Time,
    /// When its stream joined the query. Earlier rows enter the windows then.
    pub joined: Time,
    /// Rows stay when their element is replaced, since what they gave has been reported for good.
    pub keeps_void_rows: bool,
}

/// A window, and the output that fills it.
#[derive(Clone)]
pub(crate) struct Inlet {
    pub output: usize,
    pub leaf: Plan,
    /// See [`Circuit::saves`].
    pub is_saved: bool,
}

/// Where the replay of a subscription begins.
#[derive(Clone, Copy)]
pub(crate) struct ReplayStart {
    /// Windows get the rows that are due from this time on.
    pub from: Time,
    /// A window that is restored from a snapshot gets the rows from this batch on.
    pub cut: Option<u64>,
}

impl ReplayStart {
    pub const WHOLE: Self = Self { from: Time::START, cut: None };
}

impl Intake {
    pub fn has_saved(&self) -> bool {
        self.inlets.iter().any(|inlet| inlet.is_saved)
    }

    pub fn has_unsaved(&self) -> bool {
        self.inlets.iter().any(|inlet| !inlet.is_saved)
    }

    pub fn inlets_of(&self, output: usize) -> impl Iterator<Item = &Inlet> {
        let first = self.inlets.partition_point(|inlet| inlet.output < output);
        self.inlets[first..].iter().take_while(move |inlet| inlet.output == output)
    }

    pub fn is_own(&self, batch: &Batch) -> bool {
        batch.clock.is_none_or(|clock| clock >= self.since)
    }

    /// The rows that were waiting to enter each of its windows at a snapshot. No replay has them,
    /// since their batches are before the snapshot's cut.
    pub fn waiting<'a>(
        &'a self,
        snapshot: &'a Snapshot,
    ) -> impl Iterator<Item = (&'a Plan, &'a TimedRows)> {
        let name = leaf_namer([&self.description].into_iter());
        self.inlets.iter().filter(|inlet| inlet.is_saved).filter_map(
            move |Inlet { leaf, .. }| {
                let (_, saved) = snapshot.nodes.iter().find(|(own, _)| *own == name(leaf))?;
                Some((leaf, &saved.waiting))
            },
        )
    }

    /// The rows that each window takes from the batch with this number. `replaced` says which
    /// batch has last replaced the element of a time.
    pub fn rows<'a>(
        &'a self,
        (number, batch): (u64, &'a Batch),
        start: ReplayStart,
        replaced: &'a BTreeMap<Time, u64>,
    ) -> impl Iterator<Item = (&'a Plan, Cow<'a, TimedRows>)> {
        let has_void = !self.keeps_void_rows && !replaced.is_empty();
        let pairs = (batch.outputs.iter())
            .flat_map(|(output, rows)| self.inlets_of(*output).map(move |inlet| (inlet, rows)));
        pairs.filter_map(move |(inlet, rows)| {
            let cut = start.cut.filter(|_| inlet.is_saved);
            if sent_width(&inlet.leaf) != rows.rows.width() || cut.is_some_and(|cut| number < cut) {
                return None;
            }
            let due = if cut.is_some() { Time::START } else { start.from };
            let first = due.max(self.from);
            if !has_void && (first == Time::START || rows.times.iter().all(|time| *time >= first)) {
                return Some((&inlet.leaf, Cow::Borrowed(rows)));
            }
            let is_void = |time| has_void && replaced.get(&time).is_some_and(|by| *by > number);
            let rows = rows
                .filter(|row, time| time >= self.from && rows.due(row) >= due && !is_void(time));
            (!rows.is_empty()).then_some((&inlet.leaf, Cow::Owned(rows)))
        })
    }
}

/// How many columns a leaf gets from its source. PREVIOUS and its like add more on the client.
fn sent_width(leaf: &Plan) -> usize {
    match leaf.op() {
        Op::Window { output, .. } => output.width(),
        _ => leaf.width(),
    }
}

/// Names the leaves of a plan over these streams, as a snapshot knows them.
pub(crate) fn leaf_namer<'a>(
    streams: impl Iterator<Item = &'a Arc<Description>> + Clone,
) -> impl Fn(&Plan) -> u64 {
    move |leaf| {
        let mut window = leaf.op().clone();
        let Op::Window { stream, output, .. } = &mut window else { return 0 };
        let table =
            streams.clone().find(|own| own.iri == *stream).and_then(|own| own.tables.first());
        let seed = identity_of(stream, table, &std::mem::take(output));
        xxhash_rust::xxh3::xxh3_64_with_seed(
            &postcard::to_stdvec(&window).unwrap_or_default(),
            seed,
        )
    }
}

/// Whether a snapshot has all that the operators of a new circuit remember. A window that it lacks
/// can be filled from its stream's beginning, but an operator cannot.
pub(crate) fn fits(snapshot: &Snapshot, circuit: &Circuit, name: &dyn Fn(&Plan) -> u64) -> bool {
    saved_operators(circuit, name).all(|own| snapshot.has(own))
}

/// The names of the operators of a new circuit that go into a snapshot.
fn saved_operators(
    circuit: &Circuit,
    name: &dyn Fn(&Plan) -> u64,
) -> impl Iterator<Item = u64> + use<> {
    let windows: Vec<_> = circuit.leaves().filter(|leaf| circuit.saves(leaf)).map(name).collect();
    let names = circuit.save(name).into_iter().map(|(own, _)| own);
    names.filter(move |own| !windows.contains(own))
}

/// Fills a new circuit from a snapshot that [`fits`], and says where each intake's replay begins.
/// `span` is how old the rows in its time windows can be.
pub(crate) fn restore(
    circuit: &mut Circuit,
    mut snapshot: Snapshot,
    intakes: &[&Intake],
    span: Duration,
) -> Vec<ReplayStart> {
    let name = leaf_namer(intakes.iter().map(|intake| &intake.description));
    // A window that is filled from its beginning would give an operator's saved rows a second time.
    let is_uncut = |own: &&Intake| own.has_saved() && snapshot.cut(own.subscription).is_none();
    if intakes.iter().any(is_uncut) && saved_operators(circuit, &name).next().is_some() {
        return vec![ReplayStart::WHOLE; intakes.len()];
    }
    let mut starts = Vec::new();
    for intake in intakes {
        let saved = intake.inlets.iter().filter(|inlet| inlet.is_saved);
        let names: Vec<_> = saved.map(|inlet| name(&inlet.leaf)).collect();
        let cut = snapshot.cut(intake.subscription);
        let cut = cut.filter(|_| names.iter().all(|name| snapshot.has(*name)));
        if cut.is_none() {
            snapshot.nodes.retain(|(name, _)| !names.contains(name));
        }
        let is_restored = cut.is_some() || names.is_empty();
        let from = if is_restored { snapshot.reaches_back(span) } else { Time::START };
        starts.push(ReplayStart { from, cut: cut.filter(|_| !names.is_empty()) });
    }
    circuit.restore(&snapshot.nodes, snapshot.time, &name);
    starts
}
