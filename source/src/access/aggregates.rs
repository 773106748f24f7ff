//! Keeps single readings from an asker who may only read aggregates.
//!
//! Two sums that differ in one row give that row away. So the asker has no say in which rows a sum
//! covers, other than by whole panes and by dimensions: not by a filter on a reading or on the
//! position, not by a computed argument, and not by the time or the cursor at which its work starts.

use eywa_model::{Aggregate, AggregateFunction, AggregatesOnly, Batch, Cursor, Description};
use eywa_model::{Diagnostic, Duration, Expr, Function, Output, POSITION, Pace, Result, Step};
use eywa_model::{StreamWork, Time};

/// Makes a work function's batches as coarse as its panes.
pub(super) struct Coarsen {
    pub least: Step,
    /// The length of each output's panes.
    panes: Vec<Duration>,
    /// The asker has the panes that end by this time.
    delivered: Time,
}

/// `description` is the asker's.
pub(super) fn check(
    outputs: &[Output],
    only: &AggregatesOnly,
    description: &Description,
) -> Result<()> {
    let width = description.tables.first().map_or(0, |table| table.columns.len());
    outputs.iter().try_for_each(|output| check_output(output, only, width)).map_err(|why| {
        let columns = description.tables.iter().flat_map(|table| &table.columns).enumerate();
        let dimensions = columns.filter(|(index, _)| only.dimensions.contains(index));
        let names: Vec<_> = dimensions.map(|(_, column)| column.name.as_str()).collect();
        let names = if names.is_empty() { "nothing".to_owned() } else { names.join(", ") };
        let (iri, least) = (&description.iri, only.least_pane);
        Diagnostic::new(format!("this key may read only aggregates of <{iri}>, but {why}")).help(
            format!("aggregate over a RANGE and STEP in multiples of {least}; group and filter by {names}"),
        )
    })
}

/// The rows' times follow their `width` columns.
fn check_output(output: &Output, only: &AggregatesOnly, width: usize) -> Result<(), &'static str> {
    let require = |holds: bool, otherwise| if holds { Ok(()) } else { Err(otherwise) };
    let whole = |length: Duration| length.0.checked_rem(only.least_pane.0) == Some(0);
    let coarse = |expr: &Expr| expr.columns().iter().all(|column| only.dimensions.contains(column));
    let reading = |expr: &Expr| matches!(expr, Expr::Column(column) if *column != POSITION && *column < width);
    let presence = |expr: &Expr| matches!(expr, Expr::Call(Function::Bound, cells) if matches!(**cells, [Expr::Column(_)]));
    let panes = output.panes.as_ref().ok_or("the query reads single rows")?;
    // Two windows that differ in a late row would give it away.
    require(output.then.is_none(), "the query has the source merge its panes")?;
    require(whole(panes.step.size) && whole(panes.step.offset), "the query's panes are finer")?;
    let mut filter = output.select.filter.iter();
    require(filter.all(|test| coarse(test) || presence(test)), "the query filters by a reading")?;
    require(output.select.columns.iter().all(coarse), "the query groups by a reading")?;
    panes.aggregates.iter().try_for_each(|Aggregate { function, arguments, distinct }| {
        use AggregateFunction::{Avg, Count, Max, Min, Moment, PartialSum, Sum};
        let summary =
            !distinct && matches!(function, Count | Sum | PartialSum | Avg | Min | Max | Moment(_));
        let allowed = |argument| coarse(argument) || (reading(argument) && summary);
        require(arguments.iter().all(allowed), "the query computes with or picks single readings")
    })
}

impl Coarsen {
    /// Moves the start of `work` to the edge of a pane.
    pub fn new(work: &mut StreamWork, only: &AggregatesOnly, pace: Pace) -> Self {
        let least = Step { size: only.least_pane, offset: Duration::ZERO };
        let steps = work.outputs.iter().filter_map(|output| Some(output.panes.as_ref()?.step));
        let steps: Vec<_> = steps.collect();
        let delivered = work.resume.map_or(Time::START, |cursor| cursor.progress);
        let unsent = steps.iter().map(|step| floor(*step, delivered)).min().unwrap_or(delivered);
        let follows_clock = matches!(pace, Pace::Played | Pace::Clocked);
        let since = if follows_clock && !work.history { work.since } else { Time::START };
        let from = work.from.max(since).max(unsent);
        work.from = if floor(least, from) == from { from } else { least.after(from) };
        // No row is left out for its arrival, and none is history, so a late one stays late.
        (work.since, work.predecessor) = (Time::START, None);
        let at_edge = |Cursor { incarnation, .. }| Cursor {
            incarnation,
            progress: Time::START,
            ..Cursor::default()
        };
        work.resume = work.resume.map(at_edge);
        Self { least, panes: steps.iter().map(|step| step.size).collect(), delivered }
    }

    pub fn apply(&self, batch: &mut Batch) {
        let floor = |time| floor(self.least, time);
        let progress = floor(batch.cursor.progress).max(self.delivered);
        batch.cursor = Cursor { replay: 0, next: 0, progress, ..batch.cursor };
        batch.first_arrival = batch.first_arrival.map(floor);
        batch.span = batch.span.map(|(first, last)| (floor(first), floor(last)));
        for gap in &mut batch.gaps {
            (gap.from, gap.to) = (floor(gap.from), self.least.ceil(gap.to));
        }
        batch.late.iter_mut().for_each(|(due, _)| *due = floor(*due));
        batch.late.retain(|(due, _)| *due >= self.delivered);
        for (index, rows) in &mut batch.outputs {
            let pane = self.panes.get(*index).copied().unwrap_or_default();
            // A row that comes after its pane has closed would be an aggregate of one.
            let whole = (0..).zip(&rows.times).filter(|&(row, &begin)| {
                rows.due(row as usize) == begin && begin + pane > self.delivered
            });
            *rows = rows.take(&whole.map(|(row, _)| row).collect::<Vec<u32>>());
        }
        batch.outputs.retain(|(_, rows)| !rows.is_empty());
    }
}

fn floor(step: Step, time: Time) -> Time {
    if time == Time::START || time == Time::END { time } else { step.floor(time) }
}
