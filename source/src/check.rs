//! The checks that a work function passes before it runs. It may come from anyone.

use eywa_model::{
    Accepts, Aggregate, AggregateFunction, Description, Diagnostic, Duration, Events, Expr,
    Function, Iri, Op, Output, Plan, Result, Select, Step, StreamWork,
};
use std::collections::HashSet;

/// The most columns of all outputs of a work function together.
const MAX_COLUMNS: usize = 4096;
/// The most regular expressions in a work function. Each may take a megabyte.
const MAX_PATTERNS: usize = 64;
const NOT_NATIVE: &str = "it calls a function that a program has added, which runs on the client";

/// The most operators of a plan over panes: OMQ has 32 in a row, and each takes up to five.
const MAX_CHAIN: usize = 160;

struct WorkChecker<'a> {
    accepts: &'a Accepts,
    nodes: usize,
    /// Equal patterns count apart, for each is compiled on its own.
    patterns: HashSet<usize>,
}

/// Checks that a work function was made for the columns that its stream has now.
pub(crate) fn shape(work: &StreamWork, stream: &Description) -> Result<()> {
    if work.shape.is_none_or(|shape| Some(shape) == stream.shape()) {
        return Ok(());
    }
    let why = format!("the columns of <{}> changed while a query read it", work.stream);
    Err(Diagnostic::new(why).help("run the query again"))
}

/// Checks the outputs of a work function over a stream whose table has `width` columns.
pub(crate) fn outputs(outputs: &[Output], width: usize, accepts: &Accepts) -> Result<()> {
    let mut checker = WorkChecker::new(accepts);
    let columns = outputs.iter().map(|output| output.scan_width().max(1)).sum();
    at_most(columns, MAX_COLUMNS, "columns")?;
    for output in outputs {
        checker.select(&output.select, width)?;
        if let Some(panes) = &output.panes {
            if panes.step.size.0 <= 0 {
                return Err(malformed("its panes have no length"));
            }
            checker.aggregates(&panes.aggregates, width)?;
        }
        output.then.iter().try_for_each(|plan| checker.plan_over_panes(plan, output))?;
    }
    Ok(())
}

/// Checks a plan over graphs. `width_of` gives the number of columns of a graph's table.
pub(crate) fn plan(
    plan: &Plan,
    width_of: &dyn Fn(&Iri, usize) -> Result<usize>,
    accepts: &Accepts,
) -> Result<()> {
    at_most(plan.size(), Plan::MAX_SIZE, "parts")?;
    at_most(plan.depth(), Plan::MAX_DEPTH, "levels")?;
    accepted(accepts.joins || matches!(plan.op(), Op::Table { .. }), "joins")?;
    let (mut checker, mut parts) = (WorkChecker::new(accepts), Vec::new());
    plan.walk(&mut |part| parts.push(part));
    parts.into_iter().try_for_each(|part| {
        at_most(part.width(), MAX_COLUMNS, "columns")?;
        checker.operator(part.op(), width_of)
    })
}

impl<'a> WorkChecker<'a> {
    fn new(accepts: &'a Accepts) -> Self {
        Self { accepts, nodes: 0, patterns: HashSet::new() }
    }

    fn operator(&mut self, op: &Op, width_of: &dyn Fn(&Iri, usize) -> Result<usize>) -> Result<()> {
        match op {
            Op::Window { .. } | Op::Answer { .. } | Op::Events(..) => {
                Err(malformed("a plan over graphs may read nothing but their tables"))
            }
            Op::Table { graph, table, select } => self.select(select, width_of(graph, *table)?),
            Op::Select(input, select) => self.select(select, input.width()),
            Op::Join(join) => {
                for (left, right) in &join.keys {
                    self.value(left, join.left.width())?;
                    self.value(right, join.right.width())?;
                }
                self.filter(&join.filter, join.left.width() + join.right.width())
            }
            Op::Aggregate { input, keys, aggregates } => {
                keys.iter().try_for_each(|key| self.value(key, input.width()))?;
                self.aggregates(aggregates, input.width())
            }
            Op::Top(input, top) => {
                top.order.iter().try_for_each(|key| self.value(&key.expr, input.width()))
            }
            Op::Values(_)
            | Op::Union(_)
            | Op::Distinct(_)
            | Op::Closure { .. }
            | Op::Unnest(..) => Ok(()),
        }
    }

    /// Such a plan may make many values of one row before its memory is looked at. So each value is
    /// a single cell, nothing makes it longer, and each window gives one value at each of its steps.
    fn plan_over_panes(&mut self, plan: &Plan, output: &Output) -> Result<()> {
        at_most(plan.depth(), MAX_CHAIN, "operators in a row")?;
        let chain = plan.chain();
        if !chain.first().is_some_and(|leaf| merges_whole_panes(leaf.op(), output)) {
            return Err(malformed("its plan does not begin by merging whole panes"));
        }
        // The step of the window that has not been turned into events yet, and whether it has been aggregated.
        let mut open: Option<(Step, bool)> = None;
        for op in chain.into_iter().map(Plan::op) {
            open = match (op, open) {
                _ if op.inputs().count() > 1 => return Err(malformed("its plan has two inputs")),
                (_, None) if let Some((range, step)) = op.stepped_window() => {
                    if range.0 <= 0 || step.size.0 <= 0 {
                        return Err(malformed("a window of its plan has no length"));
                    }
                    Some((step, false))
                }
                (Op::Aggregate { input, keys, aggregates }, Some((step, false))) => {
                    if *keys != [Expr::TRUE]
                        || !matches!(&**aggregates, [only] if gives_a_cell(only))
                    {
                        return Err(malformed(
                            "its plan has an aggregate that is not one of OMQ's",
                        ));
                    }
                    self.aggregates(aggregates, input.width())?;
                    Some((step, true))
                }
                (Op::Select(input, select), None | Some((_, true))) => {
                    self.select_of_value(select, input.width())?;
                    open
                }
                (Op::Events(Events::Pulse(own), _), Some((step, true))) if *own == step => None,
                _ => {
                    return Err(malformed(
                        "each window of its plan must give one value at each step",
                    ));
                }
            };
        }
        if open.is_some() || plan.width() != 1 {
            return Err(malformed("its plan must end with events of one value"));
        }
        if plan.spread() > Plan::MAX_SPREAD {
            return Err(too_many(Plan::MAX_SPREAD, "values for one row"));
        }
        Ok(())
    }

    fn select_of_value(&mut self, select: &Select, width: usize) -> Result<()> {
        for test in &select.filter {
            // That a value is missing is part of aggregating and computing, and no filter of the query.
            accepted(
                self.accepts.filters || matches!(test, Expr::Call(Function::Bound, _)),
                "filters",
            )?;
            self.expression(test, width, 1)?;
        }
        match select.columns.as_slice() {
            [value] if is_arithmetic(value) => self.value(value, width),
            _ => Err(malformed("a transform must be arithmetic that gives one value")),
        }
    }

    fn select(&mut self, select: &Select, width: usize) -> Result<()> {
        self.filter(&select.filter, width)?;
        select.columns.iter().try_for_each(|column| self.value(column, width))
    }

    fn filter(&mut self, filter: &[Expr], width: usize) -> Result<()> {
        accepted(self.accepts.filters || filter.is_empty(), "filters")?;
        filter.iter().try_for_each(|condition| self.expression(condition, width, 1))
    }

    fn aggregates(&mut self, aggregates: &[Aggregate], width: usize) -> Result<()> {
        accepted(self.accepts.aggregates, "aggregates")?;
        for Aggregate { function, arguments, .. } in aggregates {
            if !function.is_native() {
                return Err(malformed(NOT_NATIVE));
            }
            if function.arity().is_some_and(|wanted| arguments.len() != wanted) {
                return Err(malformed("an aggregate has the wrong number of arguments"));
            }
            arguments.iter().try_for_each(|argument| self.value(argument, width))?;
        }
        Ok(())
    }

    fn value(&mut self, value: &Expr, width: usize) -> Result<()> {
        accepted(self.accepts.expressions || !matches!(value, Expr::Call(..)), "expressions")?;
        self.expression(value, width, 1)
    }

    fn expression(&mut self, expr: &Expr, width: usize, depth: usize) -> Result<()> {
        self.nodes += 1;
        at_most(self.nodes, Plan::MAX_SIZE, "parts")?;
        at_most(depth, Expr::MAX_DEPTH, "levels in an expression")?;
        match expr {
            Expr::Column(index) if *index >= width => {
                Err(malformed(&format!("it reads column {index} of {width}")))
            }
            Expr::Const(_) | Expr::Column(_) => Ok(()),
            Expr::Call(function, _) if function.is_volatile() => {
                Err(malformed("it uses the time or chance, so it could not be replayed"))
            }
            Expr::Call(function, _) if !function.is_native() => Err(malformed(NOT_NATIVE)),
            Expr::Call(function, arguments) => {
                match function {
                    Function::Matches(pattern) | Function::Replace(pattern) => {
                        self.patterns.insert(std::sync::Arc::as_ptr(pattern).addr());
                    }
                    Function::Named(named) if named.has_pattern() => {
                        self.patterns.insert(std::ptr::from_ref(expr).addr());
                    }
                    _ => {}
                }
                at_most(self.patterns.len(), MAX_PATTERNS, "regular expressions")?;
                arguments.iter().try_for_each(|inner| self.expression(inner, width, depth + 1))
            }
        }
    }
}

fn accepted(allowed: bool, operator: &str) -> Result<()> {
    if allowed {
        return Ok(());
    }
    Err(Diagnostic::new(format!("the source does not accept {operator}"))
        .help(format!("add \"{operator}\" to `operators` in the source's [limits]")))
}

/// Whether `leaf` is a stepped window over the panes of `output`, and cuts none of them.
fn merges_whole_panes(leaf: &Op, output: &Output) -> bool {
    let (Op::Window { output: own, .. }, Some((range, step)), Some(panes)) =
        (leaf, leaf.stepped_window(), &output.panes)
    else {
        return false;
    };
    let is_whole = |length: &Duration| length.0 % panes.step.size.0 == 0;
    own.then.is_none()
        && own.scan() == output.scan()
        && output.select.columns.is_empty()
        && [range, step.size, step.offset, panes.step.offset].iter().all(is_whole)
}

/// Whether the aggregate's result is no longer than one of its values.
fn gives_a_cell(aggregate: &Aggregate) -> bool {
    use AggregateFunction::{Avg, Count, Latest, Max, Min, Sum};
    matches!(aggregate.function, Avg | Count | Latest | Max | Min | Sum)
        && !aggregate.distinct
        && aggregate.arguments.iter().all(|argument| matches!(argument, Expr::Column(_)))
}

fn is_arithmetic(expr: &Expr) -> bool {
    match expr {
        Expr::Call(Function::Arithmetic(_), arguments) => arguments.iter().all(is_arithmetic),
        Expr::Call(..) => false,
        Expr::Const(_) | Expr::Column(_) => true,
    }
}

fn at_most(count: usize, limit: usize, what: &str) -> Result<()> {
    if count <= limit { Ok(()) } else { Err(too_many(limit, what)) }
}

fn too_many(limit: impl std::fmt::Display, what: &str) -> Diagnostic {
    Diagnostic::new(format!("the work function has more than {limit} {what}"))
        .help("make the query smaller, or run it with `--pushdown projection`")
}

pub(crate) fn malformed(why: &str) -> Diagnostic {
    Diagnostic::new(format!("the work function is malformed: {why}"))
}
