//! Parts physical plans by key, for workers.
//!
//! An operator with state needs all rows of one key together. That need is passed down the plan as
//! far as it goes, at best to a window, whose rows are then dealt out by that key before anything
//! is done with them. Where it cannot go further there is an exchange. A side that is static, or has
//! no key, is broadcast. An aggregate or a LIMIT over all rows is worked out on each worker for its
//! own rows, and those results are merged.
//!
//! What depends on the order of rows or on the query's own instants stays on the client, with all
//! that is above it: count windows, sessions, PREVIOUS and its like, `NOW()`, `--for` and OMQ.

use super::{Lowered, OperatorKind as Kind, Physical};
use crate::operator::JoinSpec;
use crate::shard::{Exchange, ExchangeOrigin, Route};
use eywa_model::{
    Aggregate, Expr, Goes, JoinKind, MAX_NESTING, Op, POSITION, Plan, Program, Shows, TemplateTerm,
    Top, halves,
};
use foldhash::HashMap;

/// How an operator's rows have to lie on the workers.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Need {
    /// Each on one worker, whichever that is.
    Any,
    /// Those that agree in these on one worker.
    Together(Vec<Expr>),
    /// Each on the worker that a hash of just these gives, where it meets the rows of another input.
    By(Vec<Expr>),
    /// Each on all workers.
    All,
}

pub(crate) struct Partition {
    is_saved: bool,
    exchanges: Vec<Exchange>,
    numbers: HashMap<Exchange, usize>,
    /// What has become of each operator, on the workers or with `None` on the client.
    placed: HashMap<(Physical, Option<Need>), Physical>,
    /// For each window that has its rows on the workers, how it first needed them.
    windows: HashMap<Plan, Need>,
}

impl Need {
    /// The same need in terms of an input, if it can be met there. `translate` gives `None` for an
    /// expression that the input cannot work out.
    fn below(&self, translate: impl Fn(&Expr) -> Option<Expr>) -> Option<Self> {
        match self {
            Self::Any | Self::All => Some(self.clone()),
            Self::By(keys) => keys.iter().map(translate).collect::<Option<_>>().map(Self::By),
            Self::Together(keys) => {
                let some: Vec<_> = keys.iter().filter_map(translate).collect();
                some.iter().any(|key| !key.columns().is_empty()).then_some(Self::Together(some))
            }
        }
    }

    /// The same need, if only these columns decide it.
    fn within(&self, is_among: impl Fn(usize) -> bool) -> Option<Self> {
        self.below(|key| key.columns().into_iter().all(&is_among).then(|| key.clone()))
    }

    /// The need of an operator that has to see the rows together that agree in these `keys`, if that
    /// also meets this need. Its output begins with the keys.
    fn of_groups(&self, keys: &[Expr]) -> Option<Self> {
        match self {
            Self::Any => Some(Self::Together(keys.to_vec())),
            Self::All => None,
            _ => self.within(|column| column < keys.len())?.below(|key| Some(key.through(keys))),
        }
    }

    fn route(&self) -> Route {
        match self {
            Self::Any => Route::Evenly,
            Self::Together(keys) | Self::By(keys) => Route::ByKey(keys.clone()),
            Self::All => Route::All,
        }
    }
}

fn columns(range: std::ops::Range<usize>) -> Vec<Expr> {
    range.map(Expr::Column).collect()
}

impl Partition {
    /// If the circuit `is_saved`, the windows and operators that go into a snapshot stay on the client.
    pub fn new(is_saved: bool) -> Self {
        let (exchanges, numbers, placed, windows) = Default::default();
        Self { is_saved, exchanges, numbers, placed, windows }
    }

    /// Leaves of each plan what the client runs, and gives the rest.
    pub fn apply(mut self, plans: &mut [(&Program, Lowered)]) -> Vec<Exchange> {
        let is_parted = |(program, lowered): &&mut (&Program, Lowered)| {
            // Workers would change the order of results that are not sorted.
            let is_unsorted = lowered.keeps_order && program.shows.ignores_removals();
            !is_unsorted
                && program.shows != Shows::Events
                && program.plan.depth() < MAX_NESTING / 16
        };
        // Windows also tell when there is an instant. The first pass finds out where they are.
        for (_, lowered) in plans.iter_mut().filter(is_parted) {
            self.on_client(&lowered.root);
        }
        self = Self { windows: self.windows, ..Self::new(self.is_saved) };
        for (_, lowered) in plans.iter_mut().filter(is_parted) {
            lowered.root = self.on_client(&lowered.root);
            for marks in [&mut lowered.ticks, &mut lowered.beats].into_iter().flatten() {
                *marks = self.instants_on_client(marks);
            }
        }
        self.exchanges
    }

    fn on_client(&mut self, node: &Physical) -> Physical {
        self.once(node, None, |this| {
            let gather = |this: &mut Self, part| this.exchange(part, Route::Client);
            if node.only_marks() {
                let inputs =
                    node.inputs.iter().map(|input| this.instants_on_client(input)).collect();
                node.over(inputs)
            } else if node.is_static() {
                node.clone()
            } else if !node.has_keyed_work()
                || !this.is_portable(node)
                || (node.is_global() && halved(node).is_none())
            {
                let inputs = node.inputs.iter().map(|input| this.on_client(input)).collect();
                node.over(inputs)
            } else if let Some((local, merge)) = halved(node) {
                let own = this.on_workers(&node.inputs[0], &Need::Any);
                let parts = gather(this, local.over(vec![own]));
                let ticks = node.inputs.get(1).map(|ticks| this.on_client(ticks));
                merge.over([parts].into_iter().chain(ticks).collect())
            } else {
                let parts = this.on_workers(node, &Need::Any);
                gather(this, parts)
            }
        })
    }

    /// What has the instants of a node, on the client. The rows of a window need not come for that.
    fn instants_on_client(&mut self, node: &Physical) -> Physical {
        match &node.kind {
            Kind::Window { plan, .. } if self.windows.contains_key(plan) => {
                self.instants(node, Route::Client)
            }
            _ => self.on_client(node),
        }
    }

    /// Sends the instants at which a window changes on any worker.
    fn instants(&mut self, window: &Physical, route: Route) -> Physical {
        let Kind::Window { plan, .. } = &window.kind else { return window.clone() };
        let known = self.windows.get(plan).cloned();
        let own = self.on_workers(window, known.as_ref().unwrap_or(&Need::Any));
        if known.is_none() {
            self.windows.remove(plan);
        }
        self.exchange(Physical::new(Kind::Beats, 0, [own]), route)
    }

    /// `node` must be [portable](Self::is_portable).
    fn on_workers(&mut self, node: &Physical, need: &Need) -> Physical {
        self.once(node, Some(need.clone()), |this| {
            if let Some(whole) = this.everywhere(node) {
                let keys = match need {
                    Need::All => return whole,
                    Need::Any => columns(0..node.width),
                    Need::Together(keys) | Need::By(keys) => keys.clone(),
                };
                return Physical::new(Kind::Share(keys), node.width, [whole]);
            }
            let direct = if *need == Need::All { None } else { this.meeting(node, need) };
            direct.unwrap_or_else(|| {
                let anyhow = this.on_workers(node, &Need::Any);
                this.exchange(anyhow, need.route())
            })
        })
    }

    /// A node that each worker works out in full, if it is one of those.
    fn everywhere(&mut self, node: &Physical) -> Option<Physical> {
        if node.is_static() {
            return Some(node.clone());
        }
        if let Kind::Ticks { .. } = node.kind {
            let inputs = node.inputs.iter().map(|input| self.instants(input, Route::All)).collect();
            return Some(node.over(inputs));
        }
        let (own, first) = match halved(node) {
            Some((local, merge)) => {
                let own = self.on_workers(&node.inputs[0], &Need::Any);
                (merge, self.exchange(local.over(vec![own]), Route::All))
            }
            None if node.is_global() => {
                (node.clone(), self.on_workers(&node.inputs[0], &Need::All))
            }
            None => return None,
        };
        let others = node.inputs[1..].iter().map(|input| self.on_workers(input, &Need::All));
        let inputs = [first].into_iter().chain(others).collect();
        Some(self.aligned(&own, inputs))
    }

    /// The node over inputs that lie so that it meets a need, if there are such. There always are
    /// for `Need::Any`.
    fn meeting(&mut self, node: &Physical, need: &Need) -> Option<Physical> {
        let first = match &node.kind {
            Kind::Window { plan, retracts, .. } => return self.window(plan, *retracts, need),
            Kind::Join(spec)
            | Kind::BatchJoin(spec)
            | Kind::Lookup(spec)
            | Kind::BatchLookup(spec) => {
                return self.join(node, spec, need);
            }
            Kind::Union => {
                let need =
                    if let Need::Together(keys) = need { &Need::By(keys.clone()) } else { need };
                let inputs = node.inputs.iter().map(|input| self.on_workers(input, need)).collect();
                return Some(self.aligned(node, inputs));
            }
            Kind::Select(select) => need.below(|key| Some(key.through(&select.columns)))?,
            Kind::Unnest(list) => need.within(|column| column != *list)?,
            Kind::Construct { .. } => need.within(|_| false)?,
            Kind::Aggregate { keys, .. } | Kind::BatchAggregate { keys, .. } => {
                need.of_groups(keys)?
            }
            Kind::Distinct(_) | Kind::BatchDistinct => need.of_groups(&columns(0..node.width))?,
            Kind::Top(_, top, _) | Kind::BatchTop(top) => need.of_groups(&columns(0..top.per))?,
            _ => need.clone(),
        };
        let needs = [&first].into_iter().chain(std::iter::repeat(&Need::All));
        let inputs =
            node.inputs.iter().zip(needs).map(|(input, need)| self.on_workers(input, need));
        let inputs = inputs.collect();
        Some(self.aligned(node, inputs))
    }

    fn window(&mut self, plan: &Plan, retracts: bool, need: &Need) -> Option<Physical> {
        let Op::Window { window, .. } = plan.op() else { return None };
        let per = POSITION + 1..POSITION + 1 + window.per().len();
        let need = match need {
            _ if window.is_by_time() => need.clone(),
            Need::Any => Need::By(columns(per)),
            _ => need.within(|column| per.contains(&column))?,
        };
        let exchange = Exchange {
            origin: ExchangeOrigin::Stream(plan.clone()),
            route: need.route(),
            depth: 1,
        };
        self.windows.entry(plan.clone()).or_insert(need);
        let kind =
            Kind::Window { plan: plan.clone(), retracts, exchange: Some(self.number(exchange)) };
        Some(Physical::new(kind, plan.width(), []))
    }

    fn join(&mut self, node: &Physical, spec: &JoinSpec, need: &Need) -> Option<Physical> {
        let [left, right] = [&node.inputs[0], &node.inputs[1]];
        let is_lookup = matches!(right.kind, Kind::Index(..));
        // The places among the join's keys of those that are needed.
        let place = |key: &Expr| {
            let shifted = |own: &Expr| own.renumber(|column| column + spec.widths[0]);
            let on_right = || spec.keys[1].iter().position(|own| shifted(own) == *key);
            let on_right = on_right().filter(|_| spec.kind == JoinKind::Inner && !spec.hides_right);
            spec.keys[0].iter().position(|own| own == key).or(on_right).map(Expr::Column)
        };
        let places = match need.below(place) {
            Some(Need::By(places) | Need::Together(places)) => places,
            Some(_) => columns(0..spec.keys[0].len()),
            None => Vec::new(),
        };
        let needs = if !places.is_empty() && !right.is_global() {
            spec.keys
                .each_ref()
                .map(|keys| Need::By(places.iter().map(|at| at.through(keys)).collect()))
        } else if is_lookup || right.is_global() || spec.keys[0].is_empty() {
            [need.within(|column| column < spec.widths[0])?, Need::All]
        } else {
            return None;
        };
        let left = self.on_workers(left, &needs[0]);
        let right = match is_lookup {
            true => right.over(vec![self.on_workers(&right.inputs[0], &needs[1])]),
            false => self.on_workers(right, &needs[1]),
        };
        Some(self.aligned(node, vec![left, right]))
    }

    /// Whether workers can run a node and all that is below it.
    fn is_portable(&self, node: &Physical) -> bool {
        let is_own = match &node.kind {
            _ if node.is_static() => return true,
            Kind::Window { plan, .. } => match plan.op() {
                Op::Window { window, sequences, .. } if sequences.is_empty() => {
                    let is_keyed = !window.per().is_empty()
                        && (window.cadence().is_some() || window.range().is_some());
                    (window.is_by_time() || is_keyed) && (!self.is_saved || !window.remembers())
                }
                _ => false,
            },
            Kind::Select(select) => !select.is_volatile(),
            Kind::Aggregate { keys, .. } | Kind::BatchAggregate { keys, .. } => {
                !keys.is_empty() || halved(node).is_some()
            }
            Kind::Top(_, top, _) | Kind::BatchTop(top) => top.per > 0 || halved(node).is_some(),
            Kind::Construct { template, .. } => !template
                .iter()
                .flatten()
                .any(|term| matches!(term, TemplateTerm::Expr(expr) if expr.is_volatile())),
            kind => {
                kind.parts_by_key()
                    || matches!(
                        kind,
                        Kind::Union
                            | Kind::Unnest(_)
                            | Kind::Lookup(_)
                            | Kind::BatchLookup(_)
                            | Kind::Keep(_)
                            | Kind::Totals(..)
                            | Kind::Ticks { .. }
                            | Kind::Repeat(_)
                            | Kind::Retract(_)
                    )
            }
        };
        is_own && node.inputs.iter().all(|input| self.is_portable(input))
    }

    fn once(
        &mut self,
        node: &Physical,
        need: Option<Need>,
        place: impl FnOnce(&mut Self) -> Physical,
    ) -> Physical {
        let key = (node.clone(), need);
        self.placed.get(&key).cloned().unwrap_or_else(|| {
            let placed = place(self);
            self.placed.insert(key, placed.clone());
            placed
        })
    }

    /// The fragment of a node on the workers. A static one is in each fragment that reads it.
    fn depth(&self, node: &Physical) -> Option<usize> {
        let own = node.kind.exchange().map(|exchange| self.exchanges[exchange].depth);
        own.or_else(|| node.inputs.iter().filter_map(|input| self.depth(input)).max())
    }

    /// The node over these inputs, of which the earlier ones are handed on to the latest one's fragment.
    fn aligned(&mut self, node: &Physical, mut inputs: Vec<Physical>) -> Physical {
        let latest = inputs.iter().filter_map(|input| self.depth(input)).max().unwrap_or(0);
        for input in &mut inputs {
            if self.depth(input).is_some_and(|depth| depth < latest) {
                *input = self.inlet(input.clone(), Route::Stay, latest);
            }
        }
        node.over(inputs)
    }

    fn exchange(&mut self, input: Physical, route: Route) -> Physical {
        let next = self.depth(&input).unwrap_or(1) + 1;
        self.inlet(input, route, next)
    }

    fn inlet(&mut self, input: Physical, route: Route, depth: usize) -> Physical {
        let (width, from) = (input.width, self.depth(&input).unwrap_or(1));
        let number =
            self.number(Exchange { origin: ExchangeOrigin::Operator(input, from), route, depth });
        Physical::new(Kind::Inlet(number), width, [])
    }

    fn number(&mut self, exchange: Exchange) -> usize {
        *self.numbers.entry(exchange).or_insert_with_key(|exchange| {
            self.exchanges.push(exchange.clone());
            self.exchanges.len() - 1
        })
    }
}

/// For an aggregate or a LIMIT over all rows: what each worker does with its own, and what merges
/// those results. Both are without their inputs.
fn halved(node: &Physical) -> Option<(Physical, Physical)> {
    let of_own = |top: &Top| {
        let limit = top.limit.filter(|_| top.per == 0)?.saturating_add(top.offset);
        Some(Top { offset: 0, limit: Some(limit), ..top.clone() })
    };
    // With a constant key, a worker that has no rows has no group.
    let keys = vec![Expr::TRUE];
    let (local, merge, width) = match &node.kind {
        Kind::Top(width, top, goes) => (
            Kind::Top(*width, of_own(top)?, *goes),
            Kind::Top(*width, top.clone(), Goes::AnyOrder),
            *width,
        ),
        Kind::BatchTop(top) => (Kind::BatchTop(of_own(top)?), node.kind.clone(), node.width),
        Kind::Aggregate { keys: own, aggregates, having, goes } if own.is_empty() => {
            let ((partials, aggregates), having) =
                (partials_and_merges(aggregates)?, having.clone());
            let width = 1 + partials.len();
            let local =
                Kind::Aggregate { keys, aggregates: partials, having: Vec::new(), goes: *goes };
            (
                local,
                Kind::Aggregate { keys: Vec::new(), aggregates, having, goes: Goes::AnyOrder },
                width,
            )
        }
        Kind::BatchAggregate { keys: own, aggregates } if own.is_empty() => {
            let (partials, aggregates) = partials_and_merges(aggregates)?;
            let width = 1 + partials.len();
            let local = Kind::BatchAggregate { keys, aggregates: partials };
            (local, Kind::BatchAggregate { keys: Vec::new(), aggregates }, width)
        }
        _ => return None,
    };
    Some((Physical::new(local, width, []), Physical::new(merge, node.width, [])))
}

/// The merges read the partials from the second column on.
fn partials_and_merges(aggregates: &[Aggregate]) -> Option<(Vec<Aggregate>, Vec<Aggregate>)> {
    let (mut partials, mut merges) = (Vec::new(), Vec::new());
    for aggregate in aggregates {
        let merges_repeats = !aggregate.distinct || aggregate.function.ignores_repeats();
        let (own, function) = halves(aggregate).filter(|_| merges_repeats)?;
        let first = 1 + partials.len();
        merges.push(Aggregate::new(function, columns(first..first + own.len())));
        partials.extend(own);
    }
    Some((partials, merges))
}
