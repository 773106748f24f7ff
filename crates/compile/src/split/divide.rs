//! Divides one select over a table into the source's part and the client's.

use super::Pushdown;
use crate::catalog::QueryCatalog;
use crate::relation::{Projection, builds_term};
use eywa_model::{Expr, POSITION, Select};

/// What a source will do, as far as the client asks for it.
#[derive(Clone, Copy)]
pub(super) struct Allowed {
    pub projection: bool,
    pub filters: bool,
    pub expressions: bool,
    pub aggregates: bool,
    pub joins: bool,
    places: bool,
    /// Windows over its panes. A key that may read only aggregates gets none.
    pub stages: bool,
}

impl Allowed {
    pub fn new(catalog: &QueryCatalog, iri: &str, pushdown: Pushdown) -> Self {
        let accepts = catalog
            .description(iri)
            .map(|offer| &offer.accepts)
            .filter(|_| pushdown == Pushdown::All);
        Self {
            projection: pushdown != Pushdown::None,
            filters: accepts.is_some_and(|accepts| accepts.filters),
            expressions: accepts.is_some_and(|accepts| accepts.expressions),
            aggregates: accepts.is_some_and(|accepts| accepts.aggregates),
            joins: accepts.is_some_and(|accepts| accepts.joins),
            places: accepts.is_some_and(|accepts| accepts.places),
            stages: accepts.is_some_and(|accepts| accepts.aggregates && accepts.only.is_none()),
        }
    }

    /// Whether the source has all functions of the expression.
    pub fn knows(self, expr: &Expr) -> bool {
        expr.is_native() && (self.places || !expr.uses_places())
    }

    /// `expr` over what the source sends, which is added to `sent`. Cells travel, and not the
    /// longer terms that the mapping builds of them. A program's own functions stay on the client.
    pub fn send(self, expr: &Expr, sent: &mut Projection) -> Expr {
        match expr {
            Expr::Call(function, arguments) if !self.knows(expr) => {
                let arguments = arguments.iter().map(|argument| self.send(argument, sent));
                Expr::call(function.clone(), arguments.collect::<Vec<_>>())
            }
            _ => sent.under(expr, &|function| !self.expressions || builds_term(function)),
        }
    }
}

/// Every row has a position.
pub(super) fn drop_position_guard(select: &mut Select) {
    let guard = Expr::Column(POSITION).bound();
    select.filter.retain(|filter| *filter != guard);
}

/// The source's select over a table of `width` columns, which starts with the columns `leading`,
/// and the client's select over that.
pub(super) fn divide(
    select: Select,
    width: usize,
    allowed: Allowed,
    leading: Vec<usize>,
) -> (Select, Select) {
    let mut sent = Projection::default();
    for column in leading.into_iter().chain((0..width).filter(|_| !allowed.projection)) {
        sent.of(&Expr::Column(column));
    }
    let (remote, local): (_, Vec<_>) =
        select.filter.into_iter().partition(|filter| allowed.filters && allowed.knows(filter));
    let columns = select.columns.iter().map(|column| allowed.send(column, &mut sent)).collect();
    let filter = local.iter().map(|filter| sent.under(filter, &|_| true)).collect();
    (Select { filter: remote, columns: sent.0 }, Select { filter, columns })
}
