//! Chooses the operators for a program.
//!
//! A part whose windows all tumble with one step becomes a batch plan, and so does a whole RSTREAM
//! query whose windows overlap little. The rest is incremental. In both, a join with static rows is a lookup in a shared index.

use super::alarms::{alarms, with_now_alone};
use super::properties::{
    batch_step, has_answer, is_aggregate, is_static, is_volatile, needs_rows, overlaps_little,
    tumbles,
};
use super::{OperatorKind, Physical, all};
use crate::QueryTerms;
use crate::operator::JoinSpec;
use eywa_model::{
    Cadence, Duration, Events, Expr, Form, Function, Join, JoinKind, Op, Plan, Program, Select,
    Shows, TemplateTerm, Time, Window,
};

/// What a query's sink reads.
pub(crate) struct Lowered {
    /// The program's columns, and then those that `template` reads.
    pub root: Physical,
    /// If the root is a batch plan, its ticks.
    pub ticks: Option<Physical>,
    /// Marks the instants that are no steps: those of its windows, and of its timers.
    pub beats: Option<Physical>,
    pub steps: Vec<Cadence>,
    /// That of a CONSTRUCT, unless the root gives triples already.
    pub template: Option<Vec<[TemplateTerm; 3]>>,
    /// See [`Physical::keeps_order`].
    pub keeps_order: bool,
}

struct Lowering {
    steps: Vec<Cadence>,
    beats: Option<Physical>,
    /// A late row can go before rows that came earlier.
    has_late_rows: bool,
    is_saved: bool,
}

/// The ticks of the batch plan that is being lowered, or `None` for an incremental one.
type Mode<'a> = Option<&'a Physical>;

/// `first` is a time before which the query is not evaluated.
pub(crate) fn lower(program: &Program, terms: &QueryTerms, first: Time) -> Lowered {
    let QueryTerms { has_late_rows, is_saved, .. } = *terms;
    let mut steps = Vec::new();
    for step in program.windows.iter().filter_map(|(_, window)| window.cadence()) {
        steps.extend(Some(step).filter(|step| !steps.contains(step)));
    }
    let (mut lowering, plan) = (
        Lowering { steps, beats: beats(program, has_late_rows), has_late_rows, is_saved },
        &program.plan,
    );
    if !program.windows.iter().any(|(_, window)| window.has_step()) {
        for (rows, times) in alarms(plan) {
            let timers =
                Physical::new(OperatorKind::Timers(times), 0, [lowering.lower(rows, None)]);
            lowering.beats = merged(lowering.beats.into_iter().chain([timers]).collect());
        }
    }
    // A query that reports changes would have to compare each whole result with the last.
    let step_of = if program.shows == Shows::All { overlaps_little } else { tumbles };
    let is_only_step =
        |step: &Cadence| program.windows.iter().all(|(_, window)| step_of(window) == Some(*step));
    let mut ticks = batch_step(plan, step_of, has_late_rows)
        .filter(|step| program.shows != Shows::Events && is_only_step(step))
        .map(|step| ticks(plan, step));
    let passing = all::passing(plan).filter(|_| program.shows == Shows::Arrivals);
    let (mut root, mut template) =
        (passing.unwrap_or_else(|| lowering.lower(plan, ticks.as_ref())), None);
    let by_triples = matches!(program.form, Form::Construct { by_triples: true, .. });
    if let Form::Construct { template: own, .. } = &program.form {
        let (widened, own) = with_terms(root, own);
        (root, template) = (widened, Some(own));
    }
    if let Some(ticks) = ticks.take_if(|_| program.shows != Shows::All || by_triples) {
        root = Physical::new(OperatorKind::Retract(root.width), root.width, [root, ticks]);
    }
    if let Some(template) = template.take_if(|_| by_triples) {
        let triples = Physical::new(
            OperatorKind::Construct { template, identity: program.identity },
            3,
            [root],
        );
        root = Physical::new(OperatorKind::Distinct(3), 3, [triples]);
    }
    if program.lasting > Duration::ZERO {
        root = Physical::new(
            OperatorKind::Lasting(root.width, program.lasting, first),
            root.width,
            Vec::from_iter([root].into_iter().chain(lowering.beats.clone())),
        );
        lowering.beats =
            merged(lowering.beats.into_iter().chain([arrivals(root.clone())]).collect());
    }
    if reports_only_arrivals(program, terms) {
        lowering.beats = Some(arrivals(root.clone()));
    }
    let keeps_order = root.keeps_order();
    Lowered { root, ticks, beats: lowering.beats, steps: lowering.steps, template, keeps_order }
}

/// Whether a query has nothing to say at an instant at which no result comes. It then need not hear
/// of the others, of which each row makes two.
fn reports_only_arrivals(program: &Program, terms: &QueryTerms) -> bool {
    program.shows == Shows::Arrivals
        && !(terms.may_mark || terms.reports_empty || program.is_volatile())
        && program.form != Form::Ask
        && program.windows.iter().all(|(_, window)| window.is_by_time() && !window.has_step())
}

/// The different leaves of some plans that pass a test.
fn leaves<'a>(plans: impl Iterator<Item = &'a Plan>, test: impl Fn(&Op) -> bool) -> Vec<&'a Plan> {
    let (mut found, mut seen) = (Vec::new(), foldhash::HashSet::default());
    for plan in plans {
        plan.walk(&mut |part| {
            found.extend(Some(part).filter(|part| test(part.op()) && seen.insert(*part)))
        });
    }
    found
}

pub(super) fn window(plan: &Plan, retracts: bool) -> Physical {
    Physical::new(
        OperatorKind::Window { plan: plan.clone(), retracts, exchange: None },
        plan.width(),
        [],
    )
}

fn static_leaf(plan: &Plan) -> Physical {
    Physical::new(OperatorKind::Static(plan.clone()), plan.width(), [])
}

fn beats(program: &Program, has_late_rows: bool) -> Option<Physical> {
    let makes_instants =
        |op: &Op| matches!(op, Op::Window { window, .. } if window.cadence().is_none());
    let marks = |plan: &Plan| match plan.op() {
        Op::Window { window: Window::All { .. }, .. } => window(plan, false),
        // A session's rows go at no instant of their own.
        Op::Window { window: Window::Session { .. }, .. } => arrivals(window(plan, true)),
        _ => window(plan, true),
    };
    let roots = program.roots().filter(|_| program.shows != Shows::Events);
    // A late row can close a count window without changing it, and amend one without closing it.
    let is_counted = |plan: &&Plan| {
        has_late_rows && matches!(plan.op(), Op::Window { window: Window::Count { .. }, .. })
    };
    let (counted, others): (Vec<_>, _) =
        leaves(roots, makes_instants).into_iter().partition(is_counted);
    let closings = (!counted.is_empty()).then(|| {
        Physical::new(OperatorKind::Closings, 0, Vec::from_iter(counted.into_iter().map(marks)))
    });
    merged(others.into_iter().map(marks).chain(closings).collect())
}

/// Marks the instants at which any of these changes.
fn merged(mut inputs: Vec<Physical>) -> Option<Physical> {
    if inputs.len() > 1 {
        Some(Physical::new(OperatorKind::Beats, 0, inputs))
    } else {
        inputs.pop()
    }
}

fn arrivals(input: Physical) -> Physical {
    Physical::new(OperatorKind::Arrivals, 0, [input])
}

fn ticks(plan: &Plan, step: Cadence) -> Physical {
    let windows = leaves([plan].into_iter(), |op| matches!(op, Op::Window { .. }));
    let answers = leaves([plan].into_iter(), |op| matches!(op, Op::Answer { .. }))
        .into_iter()
        .map(static_leaf);
    let kind = OperatorKind::Ticks { step, windows: windows.len() };
    Physical::new(
        kind,
        0,
        windows.into_iter().map(|plan| window(plan, false)).chain(answers).collect::<Vec<_>>(),
    )
}

pub(super) fn select(input: Physical, select: Select) -> Physical {
    if select == Select::of_columns(0..input.width) {
        return input;
    }
    let width = select.columns.len();
    Physical::new(OperatorKind::Select(select), width, [input])
}

/// Adds a column for each term of a template that has to be computed, and has the template read it.
fn with_terms(
    root: Physical,
    template: &[[TemplateTerm; 3]],
) -> (Physical, Vec<[TemplateTerm; 3]>) {
    let (mut all, mut template) = (Select::of_columns(0..root.width), template.to_vec());
    for term in template.iter_mut().flatten() {
        if let TemplateTerm::Expr(expr @ Expr::Call(..)) = term
            && !expr.is_volatile()
        {
            let column =
                all.columns.iter().position(|own| own == expr).unwrap_or(all.columns.len());
            all.columns.extend(Some(expr.clone()).filter(|_| column == all.columns.len()));
            *expr = Expr::Column(column);
        }
    }
    (select(root, all), template)
}

/// The expression with `NOW()` read from a column.
fn now_from(expr: &Expr, column: usize) -> Expr {
    match expr {
        Expr::Call(Function::Now, _) => Expr::Column(column),
        Expr::Call(function, arguments) => Expr::Call(
            function.clone(),
            arguments.iter().map(|own| now_from(own, column)).collect(),
        ),
        _ => expr.clone(),
    }
}

/// An inner join with its sides swapped, and `above` over that.
fn swapped(join: &Join, above: &Select) -> (Join, Select) {
    let (left, right) = (join.left.width(), join.right.width());
    let moved = |exprs: &[Expr]| {
        let place = |column: usize| if column < left { column + right } else { column - left };
        exprs.iter().map(|expr| expr.renumber(place)).collect()
    };
    let keys = join.keys.iter().map(|(left, right)| (right.clone(), left.clone())).collect();
    let join = Join {
        kind: join.kind,
        left: join.right.clone(),
        right: join.left.clone(),
        keys,
        filter: moved(&join.filter),
    };
    (join, Select { filter: moved(&above.filter), columns: moved(&above.columns) })
}

impl Lowering {
    fn lower(&self, plan: &Plan, mode: Mode<'_>) -> Physical {
        let (op, width) = (plan.op(), plan.width());
        match (op, mode) {
            (_, Some(ticks)) if is_static(plan) => Physical::new(
                OperatorKind::Repeat(width),
                width,
                [self.lower(plan, None), ticks.clone()],
            ),
            _ if let Some(kept) = all::kept(plan, self.is_saved) => kept,
            (Op::Window { .. }, _) => window(plan, mode.is_none()),
            (Op::Values(_) | Op::Table { .. } | Op::Answer { .. }, _) => static_leaf(plan),
            (_, None) if let Some(retracted) = self.as_batch_part(plan) => retracted,
            (Op::Select(input, own), None) if own.is_volatile() => self.volatile(input, own),
            (Op::Select(input, own), _) => match input.op() {
                Op::Join(join) if !own.is_volatile() => self.join(join, own, mode),
                Op::Aggregate { .. } if mode.is_none() => {
                    select(self.aggregate(input, &own.filter), own.clone())
                }
                _ => select(self.lower(input, mode), own.clone()),
            },
            (Op::Join(join), _) => self.join(join, &Select::of_columns(0..width), mode),
            (Op::Aggregate { .. }, None) => self.aggregate(plan, &[]),
            (Op::Events(events, inputs), _) => self.events(*events, inputs, width),
            (Op::Distinct(input), None) => {
                Physical::new(OperatorKind::Distinct(width), width, [self.lower(input, None)])
            }
            (Op::Top(input, top), None) => {
                let input = self.lower(input, None);
                let goes = input.goes(self.has_late_rows);
                Physical::new(OperatorKind::Top(width, top.clone(), goes), width, [input])
            }
            (
                Op::Union(_)
                | Op::Closure { .. }
                | Op::Unnest(..)
                | Op::Distinct(_)
                | Op::Top(..)
                | Op::Aggregate { .. },
                _,
            ) => {
                let has_one_group = matches!(op, Op::Aggregate { keys, .. } if keys.is_empty());
                let inputs = op.inputs().map(|input| self.lower(input, mode));
                let inputs: Vec<_> =
                    inputs.chain(mode.filter(|_| has_one_group).cloned()).collect();
                Physical::new(
                    OperatorKind::of_batch(op).unwrap_or(OperatorKind::Union),
                    width,
                    inputs,
                )
            }
        }
    }

    /// A part of an incremental plan as a batch plan, where that spares some operator its state.
    /// It cannot be evaluated between its steps, so nothing but its windows may change it.
    fn as_batch_part(&self, plan: &Plan) -> Option<Physical> {
        let has_state = |op: &Op| {
            matches!(op, Op::Aggregate { .. } | Op::Distinct(_) | Op::Top(..) | Op::Join(_))
        };
        let step = batch_step(plan, tumbles, self.has_late_rows)
            .filter(|_| plan.any(&has_state) && !has_answer(plan) && !plan.any(&is_volatile))?;
        let ticks = ticks(plan, step);
        Some(Physical::new(
            OperatorKind::Retract(plan.width()),
            plan.width(),
            [self.lower(plan, Some(&ticks)), ticks],
        ))
    }

    /// `above` is a filter that will be applied to its groups.
    fn aggregate(&self, plan: &Plan, above: &[Expr]) -> Physical {
        let Op::Aggregate { input, keys, aggregates } = plan.op() else {
            return self.lower(plan, None);
        };
        if self.is_saved
            && let Some(totals) = all::aggregate(plan, self.has_late_rows)
        {
            return totals;
        }
        let is_costly = |column: usize| {
            column
                .checked_sub(keys.len())
                .and_then(|at| aggregates.get(at))
                .is_some_and(|own| own.function.is_costly())
        };
        let spares_work = |test: &&Expr| {
            (0..plan.width()).any(is_costly) && !test.columns().into_iter().any(is_costly)
        };
        let (input, having) =
            (self.lower(input, None), above.iter().filter(spares_work).cloned().collect());
        let kind = OperatorKind::Aggregate {
            keys: keys.clone(),
            aggregates: aggregates.clone(),
            having,
            goes: input.goes(self.has_late_rows),
        };
        Physical::new(kind, plan.width(), [input])
    }

    /// A join with a select `above` it. The side that is static, or else the smaller, goes right.
    fn join(&self, join: &Join, above: &Select, mode: Mode<'_>) -> Physical {
        let rank = |side: &Plan| (is_static(side), is_aggregate(side));
        if join.kind == JoinKind::Inner && rank(&join.left) > rank(&join.right) {
            let (join, above) = swapped(join, above);
            return self.join(&join, &above, mode);
        }
        let (mut spec, left) = (JoinSpec::new(join), self.lower(&join.left, mode));
        let width = spec.widths[0] + if join.kind == JoinKind::Mark { 1 } else { spec.widths[1] };
        let joined = if is_static(&join.right) {
            let index = Physical::new(
                OperatorKind::Index(spec.widths[1], spec.keys[1].clone()),
                0,
                [self.lower(&join.right, None)],
            );
            let kind = if mode.is_some() {
                OperatorKind::BatchLookup(spec)
            } else {
                OperatorKind::Lookup(spec)
            };
            Physical::new(kind, width, []).over(vec![left, index])
        } else {
            let reads_right =
                above.expressions().flat_map(Expr::columns).any(|column| column >= spec.widths[0]);
            spec.hides_right = join.kind == JoinKind::Inner
                && !reads_right
                && is_aggregate(&join.right)
                && spec.has_threshold();
            let kind = if mode.is_some() {
                OperatorKind::BatchJoin(spec)
            } else {
                OperatorKind::Join(spec)
            };
            Physical::new(kind, width, [left, self.lower(&join.right, mode)])
        };
        select(joined, above.clone())
    }

    fn volatile(&self, input: &Plan, own: &Select) -> Physical {
        let (input, steps) = (self.lower(input, None), self.steps.clone());
        let (width, inputs) = (input.width, |input| {
            [input].into_iter().chain(self.beats.clone()).collect::<Vec<_>>()
        });
        let with_column =
            |exprs: &[Expr]| exprs.iter().map(|expr| now_from(expr, width)).collect::<Vec<_>>();
        let filter: Vec<_> = own.filter.iter().map(with_now_alone).collect();
        let (filter, columns) = (with_column(&filter), with_column(&own.columns));
        if filter.iter().chain(&columns).any(Expr::is_volatile) {
            return Physical::new(
                OperatorKind::Redraw(width, own.clone(), steps),
                columns.len(),
                inputs(input),
            );
        }
        let reads_now = |expr: &Expr| expr.columns().contains(&width);
        let (filter, steady) = filter.into_iter().partition(reads_now);
        let input = select(input, Select { filter: steady, ..Select::of_columns(0..width) });
        let hides_right = !columns.iter().any(reads_now);
        let join = JoinSpec {
            kind: JoinKind::Inner,
            widths: [width, 1],
            keys: Default::default(),
            filter,
            hides_right,
        };
        select(
            Physical::new(OperatorKind::WithNow(join, steps), width + 1, inputs(input)),
            Select { filter: Vec::new(), columns },
        )
    }

    fn events(&self, events: Events, inputs: &[Plan], width: usize) -> Physical {
        let kind = match (events, inputs) {
            // The rows of a batch plan come at its steps, and so are the events already.
            (Events::Pulse(step), [input])
                if batch_step(input, tumbles, self.has_late_rows) == Some(step.into())
                    && needs_rows(input) =>
            {
                return self.lower(input, Some(&ticks(input, step.into())));
            }
            (Events::Pulse(step), _) => OperatorKind::Pulse(width, step),
            (Events::Window { range, step }, _) => {
                OperatorKind::EventWindow(width - 1, range, step)
            }
            (Events::Latest { max_age }, _) => {
                OperatorKind::Latest { inputs: inputs.len(), max_age }
            }
            (Events::Simultaneous, _) => OperatorKind::Simultaneous,
        };
        Physical::new(
            kind,
            width,
            inputs.iter().map(|input| self.lower(input, None)).collect::<Vec<_>>(),
        )
    }
}
