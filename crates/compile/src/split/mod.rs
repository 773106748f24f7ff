//! Decides what runs at the sources, and what is left for the client.

mod divide;
mod keys;
mod panes;
mod place;
mod sequences;
mod stages;

pub use keys::KnownRows;
pub(crate) use place::{Placement, place_static};

use crate::CompileOptions;
use crate::catalog::QueryCatalog;
use crate::optimise::join_graphs_by_cells;
use divide::Allowed;
use eywa_model::{
    Diagnostic, Iri, Op, POSITION, Pace, Plan, Program, Select, Sequence, Shows, Window,
};
use std::fmt;
use std::str::FromStr;

/// How much the client asks sources to do. It never changes an answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pushdown {
    /// Whole rows.
    None,
    /// Only the columns that are needed.
    Projection,
    /// All that the source accepts.
    #[default]
    All,
}

const LEVELS: [(Pushdown, &str); 3] =
    [(Pushdown::None, "none"), (Pushdown::Projection, "projection"), (Pushdown::All, "all")];

impl FromStr for Pushdown {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let level = LEVELS.iter().find(|(_, name)| name.eq_ignore_ascii_case(text));
        level
            .map(|(level, _)| *level)
            .ok_or_else(|| Diagnostic::new("it is one of none, projection and all"))
    }
}

impl fmt::Display for Pushdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(LEVELS[*self as usize].1)
    }
}

pub(crate) fn is_volatile(plan: &Plan) -> bool {
    plan.any(&|op| matches!(op, Op::Select(_, select) if select.is_volatile()))
}

pub(crate) fn split(
    program: &Program,
    catalog: &QueryCatalog,
    settings: CompileOptions,
    known: &KnownRows<'_>,
) -> Program {
    let splitter = Splitter { catalog, settings };
    let plan = match settings.pushdown {
        Pushdown::All => keys::restrict(&program.plan, catalog, known),
        _ => program.plan.clone(),
    };
    let plan = splitter.split(&join_graphs_by_cells(&plan));
    // A row that a source's filter rejects still makes instants. Mostly nothing changes at those.
    // But a session's rows go between instants, which the next one of any kind has to show.
    let shows_every_instant = program.shows == Shows::All
        || program.windows.iter().any(|(_, window)| matches!(window, Window::Session { .. }))
        || settings.partial
        || is_volatile(&plan)
        || (catalog.any_pace(|pace| pace != Pace::Recorded) && catalog.may_change(&plan));
    let mut unfiltered = foldhash::HashSet::default();
    plan.walk(&mut |part| {
        if let Op::Window { stream, window, output, .. } = part.op()
            && output.select.filter.is_empty()
        {
            unfiltered.insert((stream, window));
        }
    });
    let needs_clock = |(stream, window): &&(Iri, Window)| {
        let is_sliding = shows_every_instant && program.shows != Shows::Events;
        let counts = window.cadence().is_none() && (is_sliding || !window.is_by_time());
        counts && !unfiltered.contains(&(stream, window))
    };
    let clocks = program.windows.iter().filter(needs_clock).map(|(stream, window)| {
        let output = Select::of_columns(splitter.leading_columns(stream, window)).into();
        Plan::window(stream.clone(), window.clone(), output)
    });
    let clocks = clocks.collect();
    Program { plan, clocks, ..program.clone() }
}

pub(crate) struct Splitter<'a> {
    pub catalog: &'a QueryCatalog,
    pub settings: CompileOptions,
}

/// A window of whole rows, and what the query selects from them.
struct WindowScan<'p> {
    stream: &'p Iri,
    window: &'p Window,
    width: usize,
    select: Select,
    /// Those that it reads. Their columns follow the first `width`.
    sequences: Vec<Sequence>,
}

impl<'p> WindowScan<'p> {
    fn of(plan: &'p Plan) -> Option<Self> {
        let (rows, mut select) = match plan.op() {
            Op::Select(rows, select) if !select.is_volatile() => (rows, select.clone()),
            _ => (plan, Select::of_columns(0..plan.width())),
        };
        let Op::Window { stream, window, output, sequences } = rows.op() else { return None };
        output.then.is_none().then_some(())?;
        divide::drop_position_guard(&mut select);
        let sequences = sequences::prune(sequences, output.width(), &mut select);
        Some(Self { stream, window, width: output.width(), select, sequences })
    }
}

impl Splitter<'_> {
    fn split(&self, plan: &Plan) -> Plan {
        if let Some(scan) = WindowScan::of(plan) {
            return self.split_scan(scan);
        }
        match plan.op() {
            Op::Answer { .. } => plan.clone(),
            op => self.in_panes(op).unwrap_or_else(|| plan.map_inputs(|input| self.split(input))),
        }
    }

    fn allowed(&self, stream: &str) -> Allowed {
        Allowed::new(self.catalog, stream, self.settings.pushdown)
    }

    fn split_scan(&self, scan: WindowScan<'_>) -> Plan {
        let WindowScan { stream, window, width, .. } = scan;
        let mut leading = self.leading_columns(stream, window);
        if !scan.sequences.is_empty() || matches!(window, Window::Latest { .. }) {
            leading.insert(0, POSITION);
            return self.split_by_cells(&scan, leading);
        }
        let mut allowed = self.allowed(stream);
        // Rows that a filter rejects still fill a count window, and still keep a session open.
        allowed.filters &= window.is_by_time();
        let (remote, local) = divide::divide(scan.select, width, allowed, leading);
        Plan::window(stream.clone(), window.clone(), remote.into()).select(local)
    }

    /// The columns that a window needs for itself.
    fn leading_columns(&self, stream: &str, window: &Window) -> Vec<usize> {
        let column = |name: &String| self.catalog.description(stream)?.tables.first()?.column(name);
        let position = (!window.is_by_time()).then_some(POSITION);
        position.into_iter().chain(window.per().iter().filter_map(column)).collect()
    }
}
