//! The parameters of the operators.

use crate::{Plan, Step};
use eywa_data::{Duration, Time, Value};
use eywa_functions::{Aggregate, Expr};
use serde::{Deserialize, Serialize};

/// Keeps the rows that pass every filter, and computes new columns from each.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Select {
    pub filter: Vec<Expr>,
    pub columns: Vec<Expr>,
}

/// One result of a work function over a stream. Its expressions read the stream's table, and in the
/// column after the table's last the row's time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Output {
    pub select: Select,
    pub panes: Option<Panes>,
    /// A plan of [`Events`] that the source runs on the panes, and whose values it sends in their
    /// place. Its one leaf is a stepped window over this same output, without the `then`.
    pub then: Option<Plan>,
}

/// Groups the selected rows by pane and by all their columns. Each group gives one row, with the
/// time at which its pane begins: the columns, then the aggregates.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Panes {
    pub step: Step,
    /// The aggregates' arguments read the stream's table, as the select's columns do.
    pub aggregates: Vec<Aggregate>,
}

/// Carries a value for each key from a stream's rows to its later ones, in time order. It adds a
/// column for each lane, which holds the latest value under that lane's key.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sequence {
    /// One for each solution that a row can give. Of a row's values under one key, the least counts.
    pub lanes: Vec<Lane>,
    /// A row sees its own values too, and not only those of earlier rows.
    pub includes_row: bool,
}

/// Its expressions read the row, with the columns that earlier sequences have added.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Lane {
    pub key: Vec<Expr>,
    /// Where it has no value, the key keeps the one that it had.
    pub value: Expr,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Join {
    pub kind: JoinKind,
    pub left: Plan,
    pub right: Plan,
    /// Pairs of an expression over the left row and one over the right row. Two rows match if each
    /// pair gives the same term, or no value on both sides.
    pub keys: Vec<(Expr, Expr)>,
    /// Further conditions, which read the left columns followed by the right ones.
    pub filter: Vec<Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum JoinKind {
    Inner,
    /// A left row with no match stays, with no values on the right.
    Left,
    /// Each left row once, with one more column that says whether it has a match.
    Mark,
}

/// An *event* is the insertion of a row. Its later retraction is ignored, so a plan of events is a
/// stream in its own right, and OMQ's operators can follow one another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Events {
    /// At each step, every row of its input is an event.
    Pulse(Step),
    /// The events of its input that a stepped window holds, each followed by its time.
    Window { range: Duration, step: Step },
    /// For each event of an input, the latest event of every input, once all have one that is at
    /// most `max_age` old. Events of several inputs at one instant make one.
    Latest { max_age: Option<Duration> },
    /// Each combination of one event of every input at the same instant.
    Simultaneous,
}

/// ORDER BY with OFFSET and LIMIT. Ties are broken by the term order of the rows.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Top {
    pub order: Vec<SortKey>,
    pub offset: u64,
    pub limit: Option<u64>,
    /// Of the rows that agree in this many leading columns, only the first counts.
    pub distinct: Option<usize>,
    /// The rows that agree in this many leading columns have an OFFSET and a LIMIT of their own.
    pub per: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SortKey {
    pub expr: Expr,
    pub descending: bool,
}

impl Select {
    /// Keeps all rows, and only the given columns.
    pub fn of_columns(columns: impl IntoIterator<Item = usize>) -> Self {
        Self { filter: Vec::new(), columns: columns.into_iter().map(Expr::Column).collect() }
    }

    #[inline]
    pub fn keeps(&self, row: &[Value], now: Time) -> bool {
        self.filter.iter().all(|filter| filter.holds(row, now))
    }

    #[inline]
    pub fn project<'a>(&'a self, row: &'a [Value], now: Time) -> impl Iterator<Item = Value> + 'a {
        self.columns.iter().map(move |column| column.eval(row, now))
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.filter.iter().chain(&self.columns)
    }

    pub fn is_volatile(&self) -> bool {
        self.expressions().any(Expr::is_volatile)
    }
}

impl Sequence {
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.lanes.iter().flat_map(|lane| lane.key.iter().chain([&lane.value]))
    }

    /// The same sequence over other columns.
    #[must_use]
    pub fn map_expressions(&self, mut replace: impl FnMut(&Expr) -> Expr) -> Self {
        let lane = |lane: &Lane| Lane {
            key: lane.key.iter().map(&mut replace).collect(),
            value: replace(&lane.value),
        };
        Self { lanes: self.lanes.iter().map(lane).collect(), includes_row: self.includes_row }
    }
}

impl Output {
    pub fn width(&self) -> usize {
        self.then.as_ref().map_or_else(|| self.scan_width(), Plan::width)
    }

    /// The number of columns that the select and the panes make, before any `then`.
    pub fn scan_width(&self) -> usize {
        self.select.columns.len() + self.panes.as_ref().map_or(0, |panes| panes.aggregates.len())
    }

    /// The part that looks at the stream's rows. Outputs with a `then` that agree in this share it.
    pub fn scan(&self) -> (&Select, Option<&Panes>) {
        (&self.select, self.panes.as_ref())
    }

    /// The expressions that read the stream's table.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let aggregates = self.panes.iter().flat_map(|panes| &panes.aggregates);
        self.select.expressions().chain(aggregates.flat_map(|aggregate| &aggregate.arguments))
    }
}

impl From<Select> for Output {
    fn from(select: Select) -> Self {
        Self { select, ..Self::default() }
    }
}
