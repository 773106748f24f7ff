//! Hands each static part of a plan to the source that holds its graphs.

use super::divide::{Allowed, divide, drop_position_guard};
use crate::CompileOptions;
use crate::catalog::QueryCatalog;
use eywa_model::{Iri, Op, Plan, SourceId, Table};

/// Where a plan can run as a whole.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Placement {
    /// It reads nothing.
    Anywhere,
    /// It reads only graphs of this source.
    Source(SourceId),
    Client,
}

impl Placement {
    pub fn of(plan: &Plan, catalog: &QueryCatalog) -> Self {
        match plan.op() {
            Op::Table { graph, .. } => {
                catalog.description(graph).map_or(Self::Client, |d| Self::Source(d.source))
            }
            Op::Window { .. } | Op::Answer { .. } => Self::Client,
            Op::Select(_, select) if select.is_volatile() => Self::Client,
            op => op.inputs().fold(Self::Anywhere, |home, input| match home {
                Self::Client => home,
                _ => home.with(Self::of(input, catalog)),
            }),
        }
    }

    pub fn with(self, other: Self) -> Self {
        match (self, other) {
            (Self::Anywhere, home) | (home, Self::Anywhere) => home,
            (one, other) if one == other => one,
            _ => Self::Client,
        }
    }
}

pub(crate) fn place_static(plan: &Plan, catalog: &QueryCatalog, settings: CompileOptions) -> Plan {
    let pushdown = settings.pushdown;
    let descend = || plan.map_inputs(|input| place_static(input, catalog, settings));
    let Placement::Source(source) = Placement::of(plan, catalog) else { return descend() };
    let edition = if catalog.may_change(plan) { 0 } else { settings.edition };
    let answer =
        |graph: &Iri, plan| Plan::new(Op::Answer { graph: graph.clone(), source, edition, plan });
    if let Op::Table { graph, table, select } = plan.op() {
        let tables = catalog.description(graph).map_or(&[][..], |description| &description.tables);
        let (width, mut select) =
            (tables.get(*table).map_or(0, |table| table.columns.len()), select.clone());
        drop_position_guard(&mut select);
        let allowed = Allowed::new(catalog, graph, pushdown);
        // Unfiltered, every pattern needs the same triples, and they then travel once.
        let is_whole = !allowed.filters && *tables == [Table::triples()];
        let (select, local) =
            divide(select, width, allowed, (1..width).filter(|_| is_whole).collect());
        return answer(graph, Plan::new(Op::Table { graph: graph.clone(), table: *table, select }))
            .select(local);
    }
    let mut graphs = Vec::new();
    plan.walk(&mut |part| {
        if let Op::Table { graph, .. } = part.op() {
            graphs.push(graph);
        }
    });
    let runs_all = |graph: &&Iri| {
        let allowed = Allowed::new(catalog, graph, pushdown);
        allowed.filters
            && allowed.expressions
            && allowed.aggregates
            && allowed.joins
            && !plan.any(&|op| op.expressions().into_iter().any(|expr| !allowed.knows(expr)))
    };
    match graphs.first() {
        Some(graph) if graphs.iter().all(runs_all) && !is_product(plan) && plan.is_native() => {
            answer(graph, plan.clone())
        }
        _ => descend(),
    }
}

/// A product is larger than its two sides, so they travel apart.
fn is_product(plan: &Plan) -> bool {
    match plan.op() {
        Op::Select(input, _) => is_product(input),
        Op::Join(join) => join.keys.is_empty() && join.filter.is_empty(),
        _ => false,
    }
}
