//! Works out a plan over graphs once, on a thread of its own, so that a heavy one holds up no other.

use super::{GraphSnapshot, ServedGraph};
use crate::catalog::not_offered;
use crate::figures::Counter;
use crate::limits::{Allowance, CpuCap};
use crate::mailbox::{Mailbox, spawn};
use eywa_engine::{Tables, Urgency, answer};
use eywa_model::{Changes, Columns, Diagnostic, Iri, Plan, Result, Select};
use parking_lot::Mutex;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The longest that an evaluation rests without seeing whether it is still wanted.
const NAP: Duration = Duration::from_millis(100);
/// To read the processor's time costs more than to read the clock.
const CHARGE_EVERY: Duration = Duration::from_millis(5);

/// A plan with the graphs that it reads.
#[derive(Clone)]
pub(crate) struct Question {
    pub plan: Plan,
    pub graphs: BTreeMap<Iri, Arc<ServedGraph>>,
    pub allowance: Allowance,
}

/// What all work over a node's graphs shares.
pub(crate) struct GraphDesk {
    pub mailbox: Mailbox<Question>,
    /// In nanoseconds.
    pub cpu: Counter,
}

pub(super) struct AnswerError {
    pub error: Diagnostic,
    /// A database was out of reach, so the same question may be answered later.
    pub may_pass: bool,
}

type OutcomeSlot = Mutex<Option<Result<Changes, AnswerError>>>;

/// Dropping it stops the work.
pub(super) struct GraphEvaluation {
    verdict: Arc<OutcomeSlot>,
    pub began: Instant,
}

struct Snapshots<'a> {
    graphs: RefCell<BTreeMap<Iri, GraphSnapshot>>,
    memory: usize,
    urgency: &'a dyn Fn() -> Urgency,
}

impl GraphEvaluation {
    /// The desk's mailbox is nudged when it is through.
    pub fn start(question: Question, desk: Arc<GraphDesk>) -> Self {
        let verdict = Arc::<OutcomeSlot>::default();
        let wanted = Arc::downgrade(&verdict);
        let spawned = spawn("eywa-graph", move || {
            let (cap, used) = (RefCell::new(CpuCap::new(question.allowance.cpu)), Cell::default());
            let charge = || {
                let more = eywa_clock::cpu_time().saturating_sub(used.get());
                used.set(used.get() + more);
                desk.cpu.add(more.as_nanos() as u64);
                cap.borrow_mut().charge(more);
            };
            let charged = Cell::new(eywa_clock::instant());
            let urgency = || {
                if eywa_clock::since(charged.get()) >= CHARGE_EVERY {
                    charged.set(eywa_clock::instant());
                    charge();
                }
                while let Some(until) =
                    cap.borrow().rests_until().filter(|_| wanted.strong_count() > 0)
                {
                    eywa_clock::sleep(
                        until.saturating_duration_since(eywa_clock::instant()).min(NAP),
                    );
                }
                if wanted.strong_count() > 0 { Urgency::None } else { Urgency::Abort }
            };
            let outcome = question.answer(&urgency);
            charge();
            wanted.upgrade().inspect(|verdict| *verdict.lock() = Some(outcome));
            desk.mailbox.nudge();
        });
        if let Err(error) = spawned {
            *verdict.lock() = Some(Err(AnswerError { error, may_pass: true }));
        }
        Self { verdict, began: eywa_clock::instant() }
    }

    pub fn take_outcome(&self) -> Option<Result<Changes, AnswerError>> {
        self.verdict.lock().take()
    }
}

impl Question {
    pub(super) fn may_change(&self) -> bool {
        self.graphs.values().any(|graph| graph.may_change())
    }

    fn answer(&self, urgency: &dyn Fn() -> Urgency) -> Result<Changes, AnswerError> {
        let graphs = self.graphs.iter().map(|(iri, graph)| Ok((iri.clone(), graph.snapshot()?)));
        let graphs = graphs.collect::<Result<_>>();
        let graphs = RefCell::new(graphs.map_err(|error| AnswerError { error, may_pass: true })?);
        let snapshots = Snapshots { graphs, memory: self.allowance.memory, urgency };
        let check = |graph: &Arc<ServedGraph>| graph.check_terms(&snapshots, snapshots.memory);
        let checked = self.graphs.values().try_for_each(check);
        checked.map_err(|error| AnswerError { error, may_pass: true })?;
        answer(&self.plan, &snapshots, snapshots.memory).map_err(|error| {
            let may_pass = snapshots.graphs.borrow().values().any(GraphSnapshot::was_interrupted);
            AnswerError { error, may_pass }
        })
    }
}

impl Tables for Snapshots<'_> {
    fn scan(&self, graph: &Iri, table: usize, select: &Select) -> Result<Columns> {
        let mut graphs = self.graphs.borrow_mut();
        let graph = graphs.get_mut(graph).ok_or_else(|| not_offered(graph))?;
        graph.scan(table, select, self.memory, &|| self.go_on())
    }

    fn urgency(&self) -> Urgency {
        (self.urgency)()
    }
}
