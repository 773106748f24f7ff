//! A plan together with what each variable is in its rows.
//!
//! A variable stays an expression over cells for as long as it can. An IRI template is then joined
//! and grouped by its cells, and a row's blank node by the row's position, so neither is built.

use eywa_model::{Aggregate, AggregateFunction, Expr, Function, JoinKind, Op, Plan};

/// A variable's name. The query's blank nodes and the compiler's own variables have names that no
/// variable can have.
pub(crate) type Var = String;

#[derive(Clone)]
pub(crate) struct Relation {
    pub plan: Plan,
    /// In order of appearance, so that a plan does not depend on the names.
    pub bindings: Vec<Binding>,
}

#[derive(Clone)]
pub(crate) struct Binding {
    pub var: Var,
    pub expr: Expr,
    /// It has a value in every row.
    pub certain: bool,
}

/// A variable for something that a stream's row has besides its cells, such as its time. All
/// patterns of that row bind it, and they agree in it since they agree in the row.
pub(crate) fn row_variable(row: usize, what: &str) -> Var {
    format!("#@{row} {what}")
}

pub(crate) fn is_row_variable(var: &str) -> bool {
    var.starts_with("#@")
}

/// The columns of a projection that is being put together, each once.
#[derive(Default)]
pub(crate) struct Projection(pub Vec<Expr>);

impl Projection {
    /// The column that holds `expr`.
    pub fn of(&mut self, expr: &Expr) -> Expr {
        let known = self.0.iter().position(|own| own == expr).filter(|_| !expr.is_volatile());
        Expr::Column(known.unwrap_or_else(|| {
            self.0.push(expr.clone());
            self.0.len() - 1
        }))
    }

    /// `expr` over these columns, which take its parts that `is_kept` does not keep.
    pub fn under(&mut self, expr: &Expr, is_kept: &impl Fn(&Function) -> bool) -> Expr {
        match expr {
            Expr::Const(_) => expr.clone(),
            Expr::Call(function, arguments) if is_kept(function) => {
                let arguments = arguments.iter().map(|argument| self.under(argument, is_kept));
                Expr::call(function.clone(), arguments.collect::<Vec<_>>())
            }
            _ => self.of(expr),
        }
    }
}

/// Whether the function is one of a mapping's, which make terms of cells.
pub(crate) fn builds_term(function: &Function) -> bool {
    matches!(function, Function::Template(_) | Function::RowNode(_) | Function::RowId(_))
}

/// Whether it builds a term, and another of any other cells. Where a template may have no value,
/// different cells can give the same lack of one.
pub(crate) fn keeps_cells_apart(function: &Function, is_certain: bool) -> bool {
    match function {
        Function::Template(template) => {
            let one_hole = template.holes.len() == 1 && template.is_always_valid();
            template.is_injective() && (is_certain || one_hole)
        }
        _ => builds_term(function),
    }
}

impl Relation {
    pub fn new(plan: Plan) -> Self {
        Self { plan, bindings: Vec::new() }
    }

    pub fn get(&self, var: &str) -> Option<&Binding> {
        self.bindings.iter().find(|binding| binding.var == var)
    }

    /// A variable that is not in scope has no value.
    pub fn expr(&self, var: &str) -> Expr {
        self.get(var).map_or(Expr::NULL, |binding| binding.expr.clone())
    }

    #[must_use]
    pub fn bind(mut self, var: impl Into<Var>, expr: Expr, certain: bool) -> Self {
        if expr != Expr::NULL {
            self.bindings.push(Binding { var: var.into(), expr, certain });
        }
        self
    }

    #[must_use]
    pub fn filter(mut self, filters: Vec<Expr>) -> Self {
        self.plan = self.plan.filter(filters);
        self
    }

    /// Adds a column that holds `expr`, and returns it.
    pub fn compute(&mut self, expr: Expr) -> Expr {
        self.plan = self.plan.project([self.plan.columns(), vec![expr]].concat());
        Expr::Column(self.plan.width() - 1)
    }

    /// Keeps the variables that are in `vars`, in that order.
    #[must_use]
    pub fn keep<'a>(self, vars: impl IntoIterator<Item = &'a str>) -> Self {
        let bindings = vars.into_iter().filter_map(|var| self.get(var).cloned()).collect();
        Self { plan: self.plan, bindings }
    }

    /// Columns in which two rows agree exactly if they agree in all variables, and the variables
    /// over those columns.
    pub fn compact(&self) -> (Vec<Expr>, Vec<Binding>) {
        let mut columns = Projection::default();
        let bindings = self.bindings.iter().map(|binding| {
            let is_kept = |function: &Function| keeps_cells_apart(function, binding.certain);
            Binding { expr: columns.under(&binding.expr, &is_kept), ..binding.clone() }
        });
        let bindings = bindings.collect();
        (columns.0, bindings)
    }

    #[must_use]
    pub fn distinct(&self) -> Self {
        let (columns, bindings) = self.compact();
        Self { plan: self.plan.project(columns).distinct(), bindings }
    }

    /// As [`distinct`](Self::distinct), where a solution has the latest of the times of its rows.
    #[must_use]
    pub fn newest(&self) -> Self {
        let (times, bindings): (Vec<_>, _) =
            self.bindings.iter().cloned().partition(|own| is_row_variable(&own.var));
        if times.is_empty() || self.plan.is_empty() {
            return self.distinct();
        }
        let (mut keys, mut bindings) = Self { plan: self.plan.clone(), bindings }.compact();
        keys.extend(keys.is_empty().then_some(Expr::TRUE));
        let latest = |time: &Binding| match time.certain {
            true => Aggregate::new(AggregateFunction::Max, [time.expr.clone()]),
            false => {
                Aggregate::new(AggregateFunction::ArgMax, [time.expr.clone(), time.expr.clone()])
            }
        };
        let aggregates = times.iter().map(latest).collect();
        bindings.extend(
            times
                .into_iter()
                .zip(keys.len()..)
                .map(|(time, at)| Binding { expr: Expr::Column(at), ..time }),
        );
        Self {
            plan: Plan::new(Op::Aggregate { input: self.plan.clone(), keys, aggregates }),
            bindings,
        }
    }

    /// Whether this variable is settled in every row. One of a stream's row is, even with no value,
    /// wherever that row is.
    fn settles(&self, var: &str) -> bool {
        let time = var
            .split_once(' ')
            .filter(|_| is_row_variable(var))
            .map(|(row, _)| format!("{row} time"));
        self.get(time.as_deref().unwrap_or(var)).is_some_and(|own| own.certain)
    }

    /// Whether both have a variable that can narrow their join.
    pub fn is_tied_to(&self, other: &Self) -> bool {
        let varies = |binding: &Binding| !matches!(binding.expr, Expr::Const(_));
        self.bindings.iter().any(|own| varies(own) && other.get(&own.var).is_some_and(varies))
    }

    #[must_use]
    pub fn join(&self, right: &Self) -> Self {
        let (compatible, bindings) = self.pair(right);
        Self {
            plan: Plan::join(JoinKind::Inner, self.plan.clone(), right.plan.clone(), compatible),
            bindings,
        }
    }

    /// For a row of this followed by one of `right`: the tests that they are compatible, and the
    /// variables of the merged solution.
    pub fn pair(&self, right: &Self) -> (Vec<Expr>, Vec<Binding>) {
        let (mut compatible, mut bindings) = (Vec::new(), self.bindings.clone());
        for other in &right.bindings {
            let expr = other.expr.renumber(|column| column + self.plan.width());
            let Some(own) = bindings.iter_mut().find(|own| own.var == other.var) else {
                bindings.push(Binding { expr, ..other.clone() });
                continue;
            };
            if is_row_variable(&own.var) {
                if !self.settles(&own.var) {
                    own.expr = Expr::call(Function::Coalesce, [own.expr.clone(), expr]);
                    own.certain = other.certain;
                }
                continue;
            }
            let mut either = vec![own.expr.clone().same_term(expr.clone())];
            either.extend((!own.certain).then(|| own.expr.clone().bound().negated()));
            either.extend((!other.certain).then(|| expr.clone().bound().negated()));
            compatible.push(if either.len() == 1 {
                either.remove(0)
            } else {
                Expr::call(Function::Or, either)
            });
            if other.certain && (!own.certain || matches!(expr, Expr::Const(_))) {
                (own.expr, own.certain) = (expr, true);
            } else if !own.certain {
                own.expr = Expr::call(Function::Coalesce, [own.expr.clone(), expr]);
            }
        }
        (compatible, bindings)
    }

    /// OPTIONAL. `tests` are over a row of this followed by one of `right`.
    #[must_use]
    pub fn left_join(&self, mut right: Self, tests: Vec<Expr>) -> Self {
        let mut bindings = self.bindings.clone();
        for Binding { var, expr, .. } in right.bindings.clone() {
            let own = bindings.iter().position(|own| own.var == var);
            if own.is_some() && self.settles(&var) {
                continue;
            }
            let expr = if needs_a_cell(&expr) { expr } else { right.compute(expr) };
            let expr = expr.renumber(|column| column + self.plan.width());
            match own.map(|own| &mut bindings[own].expr) {
                Some(own) => *own = Expr::call(Function::Coalesce, [own.clone(), expr]),
                None => bindings.push(Binding { var, expr, certain: false }),
            }
        }
        Self { plan: Plan::join(JoinKind::Left, self.plan.clone(), right.plan, tests), bindings }
    }

    /// Adds a column that says whether a row of `right` passes `tests` with this one.
    pub fn mark(&mut self, right: Plan, tests: Vec<Expr>) -> Expr {
        self.plan = Plan::join(JoinKind::Mark, self.plan.clone(), right, tests);
        Expr::Column(self.plan.width() - 1)
    }

    pub fn union(mut branches: Vec<Self>) -> Self {
        branches.retain(|branch| !branch.plan.is_empty());
        if branches.len() <= 1 {
            return branches.pop().unwrap_or_else(|| Self::new(Plan::empty(0)));
        }
        let (mut columns, mut bindings) = (Vec::new(), Vec::<Binding>::new());
        for var in branches.iter().flat_map(|branch| &branch.bindings).map(|binding| &binding.var) {
            if bindings.iter().all(|binding| binding.var != *var) {
                let each: Vec<_> = branches.iter().map(|branch| branch.expr(var)).collect();
                let certain = branches.iter().all(|b| b.get(var).is_some_and(|own| own.certain));
                bindings.push(Binding {
                    var: var.clone(),
                    expr: common_form(each, &mut columns),
                    certain,
                });
            }
        }
        let plans = branches.iter().enumerate().map(|(index, branch)| {
            branch.plan.project(columns.iter().map(|each| each[index].clone()).collect())
        });
        Self { plan: Plan::union(columns.len(), plans), bindings }
    }
}

/// Whether the expression has no value on a row that has none.
fn needs_a_cell(expr: &Expr) -> bool {
    match expr {
        Expr::Const(_) => false,
        Expr::Column(_) => true,
        Expr::Call(function, arguments) => {
            builds_term(function) && arguments.iter().any(needs_a_cell)
        }
    }
}

/// One expression for what is `each` in the branches of a union. The parts in which they differ are
/// added to `columns`, each as its expression in every branch.
fn common_form(each: Vec<Expr>, columns: &mut Vec<Vec<Expr>>) -> Expr {
    let present = each.iter().find(|expr| **expr != Expr::NULL).unwrap_or(&Expr::NULL);
    if matches!(present, Expr::Const(_)) && each.iter().all(|expr| expr == present) {
        return present.clone();
    }
    if let Expr::Call(function, arguments) = present
        && builds_term(function)
    {
        let argument = |index: usize| {
            let of = |expr: &Expr| match expr {
                Expr::Call(own, arguments) if own == function => arguments.get(index).cloned(),
                _ => Some(Expr::NULL).filter(|null| null == expr),
            };
            each.iter().map(of).collect::<Option<Vec<_>>>()
        };
        if let Some(arguments) = (0..arguments.len()).map(argument).collect::<Option<Vec<_>>>() {
            let arguments = arguments.into_iter().map(|each| common_form(each, columns));
            return Expr::call(function.clone(), arguments.collect::<Vec<_>>());
        }
    }
    Expr::Column(columns.iter().position(|own| *own == each).unwrap_or_else(|| {
        columns.push(each);
        columns.len() - 1
    }))
}
