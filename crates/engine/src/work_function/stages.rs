//! The outputs that go on from their panes: they run in one circuit, as they would on a client.
//! So those that begin alike share their panes, and their operators as far as they agree.

use super::scan::OutputScan;
use crate::circuit::{Circuit, Outcome, QueryId, QueryTerms};
use eywa_model::{Duration, Output, Plan, Program, Results, Time, TimedRows};
use std::collections::BTreeMap;

pub(super) struct Stages {
    /// Each output is a query, under its number.
    circuit: Circuit,
    takers: Vec<Taker>,
    inputs: BTreeMap<usize, StageInput>,
    /// The values before this had been delivered when it started.
    delivered: Time,
    /// The circuit's, when it last changed.
    memory: usize,
}

/// An output.
struct Taker {
    number: usize,
    scan: usize,
    window: Plan,
    reach: Duration,
}

/// What the outputs of one scan need of it.
#[derive(Default)]
struct StageInput {
    windows: Vec<Plan>,
    reach: Duration,
}

impl Stages {
    /// `outputs` come with their numbers, and with the numbers of their scans.
    pub fn new(outputs: &[(usize, &Output, usize)], delivered: Time) -> Self {
        let (mut takers, mut queries) = (Vec::new(), Vec::new());
        for &(number, output, scan) in outputs {
            let Some(plan) = output.then.clone() else { continue };
            let (window, reach) = (plan.chain()[0].clone(), plan.reach());
            // The source keeps the limit, over all that a work function holds.
            let terms = QueryTerms::default();
            queries.push((QueryId(number as u64), Program::of_events(plan, Vec::new()), terms));
            takers.push(Taker { number, scan, window, reach });
        }
        let (circuit, inputs) = (Circuit::new(queries), inputs(&takers));
        Self { circuit, takers, inputs, delivered, memory: 0 }
    }

    /// Whether some output takes the panes of this scan.
    pub fn takes(&self, scan: usize) -> bool {
        self.inputs.contains_key(&scan)
    }

    pub fn retain(&mut self, is_kept: impl Fn(usize) -> bool) {
        if self.takers.extract_if(.., |taker| !is_kept(taker.number)).count() > 0 {
            self.circuit.remove(|id| !is_kept(id.0 as usize));
            (self.inputs, self.memory) = (inputs(&self.takers), self.circuit.total_memory());
        }
    }

    /// Works out the values before `progress`, or as many as one batch should hold. Returns how
    /// far it got.
    pub fn advance(
        &mut self,
        scans: &mut [OutputScan],
        progress: Time,
        out: &mut BTreeMap<usize, TimedRows>,
    ) -> Time {
        let mut has_changed = false;
        for (scan, input) in &self.inputs {
            let Some(panes) = scans[*scan].flush(progress) else { continue };
            input
                .windows
                .iter()
                .for_each(|window| self.circuit.push_rows(window, &panes, Time::START));
            has_changed = true;
        }
        let (mut reached, delivered) = (progress, self.delivered);
        // At the very end a circuit would stop by its streams' rows, of which this one is not told.
        let end = progress.min(Time::END - Duration(1));
        if self.circuit.next_instant().is_some_and(|next| next < end) {
            let is_through = self.circuit.advance(end, &mut |id, outcome| {
                if let Outcome::Report(report) = outcome
                    && let Results::Solutions(values) = &report.results
                    && report.time >= delivered
                {
                    let rows = out.entry(id.0 as usize).or_insert_with(|| TimedRows::new(1));
                    for row in 0..values.len() {
                        rows.push(report.time, report.time, [values.value(row, 0)]);
                    }
                }
            });
            reached = if is_through { progress } else { self.circuit.frontier() };
            has_changed = true;
        }
        if has_changed {
            self.memory = self.circuit.total_memory();
        }
        self.inputs.iter().for_each(|(scan, input)| scans[*scan].release(input.reach, reached));
        reached
    }

    /// The first time at which it may have a value, if no more rows come.
    pub fn next_instant(&self, scans: &[OutputScan]) -> Option<Time> {
        let closing = self.inputs.keys().filter_map(|scan| scans[*scan].next_close());
        closing.chain(self.circuit.next_instant()).min()
    }

    pub fn memory(&self) -> usize {
        self.memory
    }
}

fn inputs(takers: &[Taker]) -> BTreeMap<usize, StageInput> {
    let mut inputs = BTreeMap::<usize, StageInput>::new();
    for Taker { scan, window, reach, .. } in takers {
        let input = inputs.entry(*scan).or_default();
        input.reach = input.reach.max(*reach);
        if !input.windows.contains(window) {
            input.windows.push(window.clone());
        }
    }
    inputs
}
