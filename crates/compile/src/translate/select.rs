//! Selected and its modifiers, for subqueries and for the query as a whole.

use super::pattern::slot;
use super::{Environment, Translator};
use crate::CompileOptions;
use crate::algebra::{any_part, children, has_exists};
use crate::relation::{Binding, Projection, Relation, is_row_variable};
use crate::unfold::PatternTerm;
use eywa_model::{Aggregate, AggregateFunction, Comparison, Expr, Form, Function, Op, Pace, Plan};
use eywa_model::{
    Diagnostic, Duration, Program, Result, Shows, SortKey, TemplateTerm, Top, Value, Window,
};
use eywa_syntax::StreamOperator;
use spargebra::algebra::{GraphPattern, OrderExpression};
use spargebra::term::{TermPattern, TriplePattern};

/// The clauses of one SELECT.
pub(super) struct Clauses<'p> {
    inner: &'p GraphPattern,
    order: &'p [OrderExpression],
    pub projected: Vec<String>,
    /// The solutions that agree in this many of the first variables have a slice of their own.
    per: usize,
    distinct: bool,
    offset: u64,
    limit: Option<u64>,
}

impl<'p> Clauses<'p> {
    pub fn of(mut pattern: &'p GraphPattern) -> Self {
        let (mut offset, mut limit, mut distinct, mut order) = (0, None, false, &[][..]);
        if let GraphPattern::Slice { inner, start, length } = pattern {
            (pattern, offset, limit) = (inner, *start as u64, length.map(|length| length as u64));
        }
        if let GraphPattern::Distinct { inner } | GraphPattern::Reduced { inner } = pattern {
            (pattern, distinct) = (inner, true);
        }
        let mut projected = Vec::new();
        pattern.on_in_scope_variable(|variable| {
            if !projected.iter().any(|name| name == variable.as_str()) {
                projected.push(variable.as_str().to_owned());
            }
        });
        if let GraphPattern::Project { inner, .. } = pattern {
            pattern = inner;
        }
        if let GraphPattern::OrderBy { inner, expression } = pattern {
            (pattern, order) = (inner, expression);
        }
        Self { inner: pattern, order, projected, per: 0, distinct, offset, limit }
    }

    fn is_sliced(&self) -> bool {
        self.offset > 0 || self.limit.is_some()
    }

    /// Whether its rows are something else than the solutions of its pattern.
    fn merges_solutions(&self) -> bool {
        let mut pattern = self.inner;
        while let GraphPattern::Extend { inner, .. }
        | GraphPattern::Filter { inner, .. }
        | GraphPattern::Join { left: inner, .. } = pattern
        {
            pattern = inner;
        }
        self.distinct || self.is_sliced() || matches!(pattern, GraphPattern::Group { .. })
    }
}

/// The selected variables, then what else tells solutions apart, then what else they sort by.
struct Selected {
    plan: Plan,
    identity: usize,
    order: Vec<SortKey>,
}

impl Translator<'_> {
    /// A subquery knows nothing of the solutions around it, except for the seed of a LATERAL.
    pub(super) fn subquery(
        &mut self,
        pattern: &GraphPattern,
        context: &Environment<'_>,
    ) -> Result<Relation> {
        let (mut clauses, keys) = (Clauses::of(pattern), context.seed_keys());
        clauses.per = keys.len();
        clauses.projected.splice(..0, keys);
        let solutions = self.pattern(clauses.inner, context)?;
        let projected = solutions.clone().keep(clauses.projected.iter().map(String::as_str));
        if !clauses.is_sliced() {
            return Ok(if clauses.distinct { projected.distinct() } else { projected });
        }
        let plan = self.project(solutions, &clauses, false, context)?.plan;
        let column = |(index, var): (usize, &String)| {
            Some(Binding { expr: Expr::Column(index), ..projected.get(var)?.clone() })
        };
        Ok(Relation {
            plan,
            bindings: clauses.projected.iter().enumerate().filter_map(column).collect(),
        })
    }

    /// With `whole`, rows differ wherever the solutions do, also in variables that are not selected.
    fn project(
        &mut self,
        mut solutions: Relation,
        clauses: &Clauses<'_>,
        whole: bool,
        context: &Environment<'_>,
    ) -> Result<Selected> {
        let mut columns =
            Projection(clauses.projected.iter().map(|var| solutions.expr(var)).collect());
        if whole {
            let mut hidden = solutions.clone();
            hidden
                .bindings
                .retain(|own| !clauses.projected.contains(&own.var) && !is_row_variable(&own.var));
            hidden.compact().0.iter().for_each(|expr| _ = columns.of(expr));
        }
        let (identity, mut order) = (columns.0.len(), Vec::new());
        for key in clauses.order {
            let (OrderExpression::Asc(expression) | OrderExpression::Desc(expression)) = key;
            let expr = columns.of(&self.lower(expression, &mut solutions, context)?);
            order.push(SortKey { expr, descending: matches!(key, OrderExpression::Desc(_)) });
        }
        let distinct = Some(identity).filter(|_| clauses.distinct && identity < columns.0.len());
        let mut plan = if clauses.distinct && distinct.is_none() {
            // Cells are made distinct, and terms are built of those that are left.
            let unique = solutions.keep(clauses.projected.iter().map(String::as_str)).distinct();
            unique.plan.project(clauses.projected.iter().map(|var| unique.expr(var)).collect())
        } else {
            solutions.plan.project(columns.0)
        };
        if clauses.is_sliced() || distinct.is_some() {
            let top = Top {
                order: order.clone(),
                offset: clauses.offset,
                limit: clauses.limit,
                distinct,
                per: clauses.per,
            };
            plan = Plan::new(Op::Top(plan, top));
        }
        Ok(Selected { plan, identity, order })
    }

    /// The whole query, and the names of the variables that it selects.
    pub(super) fn program(&mut self, settings: CompileOptions) -> Result<(Program, Vec<String>)> {
        let clauses = Clauses::of(self.root);
        let context =
            Environment { scope: self.catalog.default.clone(), seed: None, is_lateral: false };
        let operator = self.query.effective_operator();
        let mut shows = match operator {
            _ if settings.changes => Shows::AddedAndRemoved,
            Some(StreamOperator::RStream) => Shows::All,
            Some(StreamOperator::DStream) => Shows::Removed,
            Some(StreamOperator::IStream) | None => Shows::Added,
        };
        let what_is_new = operator.is_none() && !settings.changes;
        let mut only_gains = false;
        let (projection, form, variables) = if let spargebra::Query::Ask { .. } = &self.query.sparql
        {
            (ask(self.subquery(self.root, &context)?.plan), Form::Ask, Vec::new())
        } else {
            let solutions = self.pattern(clauses.inner, &context)?;
            let mut whole = what_is_new && !clauses.merges_solutions();
            only_gains = whole
                && is_monotone(clauses.inner, true, &solutions.plan)
                && !solutions.plan.any(&Op::has_sequences);
            if whole
                && clauses.order.is_empty()
                && self.only_gains_new_solutions(clauses.inner, &solutions.plan)
            {
                (shows, whole) = (Shows::Arrivals, false);
            }
            let projection = self.project(solutions, &clauses, whole, &context)?;
            match &self.query.sparql {
                spargebra::Query::Construct { template, .. } => {
                    let by_triples = !what_is_new && shows != Shows::All;
                    let template = construct(template, &clauses.projected);
                    (projection, Form::Construct { template, by_triples }, Vec::new())
                }
                _ => (
                    projection,
                    Form::Select { columns: clauses.projected.len() },
                    clauses.projected,
                ),
            }
        };
        let Selected { mut plan, identity, mut order } = projection;
        let lasting = if settings.changes { settings.lasting } else { Duration::ZERO };
        if lasting > Duration::ZERO {
            let mut windows = self.query.windows.iter();
            if let Some(session) = windows.find(|own| matches!(own.window, Window::Session { .. }))
            {
                let problem =
                    "--for cannot take a session, which is gone once it has been reported";
                let help =
                    "leave out --for; for long sessions, compare MAX(TIME(?x)) with MIN(TIME(?x))";
                return Err(Diagnostic::new(problem).at(session.place.clone()).help(help));
            }
            // A result whose sort key alone changes has had no break.
            plan = plan.project(plan.columns()[..identity].to_vec());
            order.retain(|key| key.expr.columns().iter().all(|column| *column < identity));
        }
        let plan = self.unfolder.check(Relation::new(plan))?.plan;
        let (windows, needs_full_windows) =
            (self.catalog.stream_windows(), self.needs_full_windows);
        let program = Program {
            plan,
            form,
            shows,
            identity,
            order,
            windows,
            clocks: Vec::new(),
            needs_full_windows,
            only_gains,
            lasting,
        };
        Ok((program, variables))
    }

    /// Whether each row that the plan gains is a solution that it did not have.
    ///
    /// A solution of a join of triple patterns is fixed by its triples, so it is new exactly when
    /// one of them is. That needs each triple's coming to show, even where its cells are pruned.
    fn only_gains_new_solutions(&self, pattern: &GraphPattern, plan: &Plan) -> bool {
        // Before its first instant, a query beside a live stream lets recorded rows come and go.
        let follows_clock =
            self.catalog.any_pace(|pace| matches!(pace, Pace::Played | Pace::Clocked));
        let mixed = follows_clock
            && self.catalog.any_pace(|pace| matches!(pace, Pace::Recorded | Pace::Data));
        // LATEST takes earlier rows from a spool, and gives a key's row anew for a late one.
        let is_latest = |op: &Op| matches!(op, Op::Window { window: Window::Latest { .. }, .. });
        let is_amended = self.catalog.any_pace(|pace| pace != Pace::Recorded)
            && (self.catalog.may_change(plan)
                || plan.any(&is_latest)
                || plan.any(&Op::has_sequences));
        is_monotone(pattern, false, plan) && !mixed && !is_amended
    }
}

/// Whether more triples can only give more solutions. Only a join of triple patterns passes, unless
/// it may have `alternatives`.
fn is_monotone(pattern: &GraphPattern, alternatives: bool, plan: &Plan) -> bool {
    use GraphPattern::*;
    let is_other = |part: &GraphPattern| match part {
        Bgp { .. } | Join { .. } | Graph { .. } | Service { .. } => false,
        Filter { .. } | Extend { .. } => children(part).1.into_iter().any(has_exists),
        Union { .. } | Values { .. } | Path { .. } => !alternatives,
        _ => true,
    };
    // A triple of an RDF stream gets a later TIME, and a merged row loses cells, while they stay.
    let changes_rows = |op: &Op| {
        matches!(
            op,
            Op::Aggregate { .. } | Op::Window { window: Window::Latest { range: Some(_), .. }, .. }
        )
    };
    !any_part(pattern, &is_other) && !crate::split::is_volatile(plan) && !plan.any(&changes_rows)
}

fn ask(solutions: Plan) -> Selected {
    let aggregates = vec![Aggregate::new(AggregateFunction::CountRows, [])];
    let count = Plan::new(Op::Aggregate { input: solutions, keys: Vec::new(), aggregates });
    let any = Expr::call(
        Function::Compare(Comparison::Greater),
        [Expr::Column(0), Expr::Const(Value::Int(0))],
    );
    Selected { plan: count.project(vec![any]), identity: 1, order: Vec::new() }
}

fn construct(template: &[TriplePattern], columns: &[String]) -> Vec<[TemplateTerm; 3]> {
    let mut blanks = foldhash::HashMap::default();
    let mut term = |term: &TermPattern| match slot(term) {
        PatternTerm::Const(constant) => TemplateTerm::Expr(constant),
        PatternTerm::Var(label) if matches!(term, TermPattern::BlankNode(_)) => {
            let next = blanks.len() as u64;
            TemplateTerm::Fresh(*blanks.entry(label).or_insert(next))
        }
        PatternTerm::Var(var) => TemplateTerm::Expr(
            columns.iter().position(|own| *own == var).map_or(Expr::NULL, Expr::Column),
        ),
    };
    template
        .iter()
        .map(|triple| {
            [&triple.subject, &triple.predicate.clone().into(), &triple.object].map(&mut term)
        })
        .collect()
}
