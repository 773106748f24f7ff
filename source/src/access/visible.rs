//! A stream or graph with its hidden columns taken out.
//!
//! The asker's tables do not have those columns at all. Its work function counts only the others,
//! so there is no way to name a hidden one.

use super::rules::Grant;
use crate::catalog::{CatalogEntry, Lineage};
use crate::check::malformed;
use crate::offers::no_such_table;
use eywa_model::{
    AggregatesOnly, Description, Expr, MappedTriple, Offering, POSITION, Result, Table,
};
use std::collections::HashSet;

pub(super) struct Visible {
    /// The tables of which anything shows.
    tables: Vec<VisibleTable>,
    pub only: Option<AggregatesOnly>,
    /// The rule may hold something back.
    pub is_restricted: bool,
}

pub(super) struct VisibleTable {
    pub index: usize,
    /// The node's index of each column that the asker sees, the position first.
    columns: Vec<usize>,
    /// A database row's position tells its key, which may be hidden.
    shows_position: bool,
    /// The node's index of the rows' times, which follow the columns, if the asker may read single rows.
    time: Option<usize>,
}

/// The column of `table` that `name` or `table.name` stands for.
pub(super) fn names(name: &str, table: &Table) -> Option<usize> {
    let qualified = || name.strip_prefix(&table.name)?.strip_prefix('.');
    table.column(name).or_else(|| table.column(qualified()?))
}

impl Visible {
    pub fn new(entry: &CatalogEntry, grant: &Grant) -> Self {
        let all = &entry.description().tables;
        let tables = all.iter().enumerate();
        let tables: Vec<_> = tables
            .filter_map(|(index, table)| {
                VisibleTable::new(index, table, entry.lineage(index)?, grant)
            })
            .collect();
        let aggregates =
            grant.aggregates.as_ref().filter(|_| matches!(entry, CatalogEntry::Stream(_)));
        let only = aggregates.map(|(least_pane, dimensions)| {
            let shown = |name: &String| tables.first()?.shown_as(names(name, all.first()?)?);
            let dimensions = dimensions.iter().filter_map(shown).collect();
            AggregatesOnly { least_pane: *least_pane, dimensions }
        });
        Self { is_restricted: grant.columns.is_some() || only.is_some(), tables, only }
    }

    pub fn is_empty(&self) -> bool {
        self.tables.is_empty() && self.is_restricted
    }

    pub fn table(&self, index: usize) -> Result<&VisibleTable> {
        self.tables.get(index).ok_or_else(no_such_table)
    }

    pub fn restrict(&self, whole: &Description) -> Description {
        let mut description = whole.clone();
        description.accepts.only.clone_from(&self.only);
        // Its panes are never corrected, so it may have them of a stream whose elements are.
        description.accepts.aggregates |= self.only.is_some();
        let table = |visible: &VisibleTable| {
            let Table { name, columns } = whole.tables.get(visible.index)?;
            let shown = visible.columns.iter().filter_map(|index| columns.get(*index).cloned());
            Some(Table { name: name.clone(), columns: shown.collect() })
        };
        description.tables = self.tables.iter().filter_map(table).collect();
        description.mapping.triples =
            whole.mapping.triples.iter().filter_map(|triple| self.triple(triple, whole)).collect();
        let list = |(table, column): &(usize, usize)| {
            let shown = self.tables.iter().position(|own| own.index == *table)?;
            Some((shown, self.tables[shown].shown_as(*column)?))
        };
        description.mapping.lists = whole.mapping.lists.iter().filter_map(list).collect();
        if let Offering::Stream { split_by, .. } = &mut description.offering {
            let table = description.tables.first();
            let selectable =
                |index| self.only.as_ref().is_none_or(|o| o.dimensions.contains(&index));
            split_by
                .retain(|name| table.and_then(|table| table.column(name)).is_some_and(selectable));
        }
        description
    }

    /// The triple over the asker's columns, unless it needs a hidden one.
    fn triple(&self, triple: &MappedTriple, whole: &Description) -> Option<MappedTriple> {
        if triple.is_constant() {
            return Some(MappedTriple { table: 0, ..triple.clone() });
        }
        let find = |index| self.tables.iter().enumerate().find(|(_, table)| table.index == index);
        let (table, child) = find(triple.table)?;
        let width = whole.tables.get(triple.table)?.columns.len();
        let (mut parent, mut other) = (triple.parent.clone(), None);
        if let Some(parent) = &mut parent {
            let (index, visible) = find(parent.table)?;
            for (own, theirs) in &mut parent.keys {
                *own = renumbered(own, |column| child.shown_as(column))?;
                *theirs = renumbered(theirs, |column| visible.shown_as(column))?;
            }
            (parent.table, other) = (index, Some(visible));
        }
        let shown_as = |column: usize| match column.checked_sub(width) {
            None => child.shown_as(column),
            Some(column) => Some(child.columns.len() + other?.shown_as(column)?),
        };
        let [subject, predicate, object] =
            triple.terms.each_ref().map(|term| renumbered(term, shown_as));
        Some(MappedTriple { table, terms: [subject?, predicate?, object?], parent })
    }
}

/// The expression over the asker's columns, unless it reads a hidden one.
fn renumbered(expr: &Expr, shown_as: impl Fn(usize) -> Option<usize>) -> Option<Expr> {
    let is_shown = expr.columns().into_iter().all(|column| shown_as(column).is_some());
    is_shown.then(|| expr.renumber(|column| shown_as(column).unwrap_or(POSITION)))
}

impl VisibleTable {
    fn new(index: usize, table: &Table, lineage: &Lineage, grant: &Grant) -> Option<Self> {
        let listed: Option<HashSet<_>> = (grant.columns.as_ref())
            .map(|listed| listed.iter().filter_map(|name| names(name, table)).collect());
        let is_listed = |column: &usize| listed.as_ref().is_none_or(|all| all.contains(column));
        let leaks_none = |column: &usize| lineage.get(*column).into_iter().flatten().all(is_listed);
        let shown = (1..table.columns.len()).filter(is_listed).filter(leaks_none);
        let columns: Vec<_> = std::iter::once(POSITION).chain(shown).collect();
        let shows_position = leaks_none(&POSITION);
        let time = grant.aggregates.is_none().then_some(table.columns.len());
        (columns.len() > 1 || listed.is_none()).then_some(Self {
            index,
            columns,
            shows_position,
            time,
        })
    }

    fn shown_as(&self, column: usize) -> Option<usize> {
        let shown = self.columns.iter().position(|own| *own == column);
        shown.filter(|_| column != POSITION || self.shows_position)
    }

    /// Turns an expression over the asker's columns into one over the node's.
    pub fn translate(&self, expr: &mut Expr) -> Result<()> {
        match expr {
            Expr::Const(_) => Ok(()),
            Expr::Call(_, arguments) => arguments.iter_mut().try_for_each(|e| self.translate(e)),
            Expr::Column(index) => {
                let own =
                    self.columns.get(*index).filter(|_| *index != POSITION || self.shows_position);
                let own = own.or(self.time.as_ref().filter(|_| *index == self.columns.len()));
                *index = *own.ok_or_else(|| malformed("it reads a column that is not offered"))?;
                Ok(())
            }
        }
    }
}
