//! Prunes the columns that nothing above reads.

use eywa_model::{Expr, Join, JoinKind, Op, Plan, Select};

pub(super) fn narrow_all(plan: &Plan) -> Plan {
    narrow(plan, &(0..plan.width()).collect::<Vec<_>>())
}

/// The plan with only these of its columns, which are in ascending order.
fn narrow(plan: &Plan, wanted: &[usize]) -> Plan {
    let pick = |plan: Plan| plan.project(wanted.iter().copied().map(Expr::Column).collect());
    match plan.op() {
        Op::Select(input, select) => {
            let columns: Vec<_> =
                wanted.iter().map(|column| select.columns[*column].clone()).collect();
            let used = Used::by(columns.iter().chain(&select.filter));
            let narrowed = narrow(input, &used.0);
            if wanted.len() == plan.width() && narrowed == *input {
                return plan.clone();
            }
            narrowed.select(Select {
                filter: used.renumber_all(&select.filter),
                columns: used.renumber_all(&columns),
            })
        }
        Op::Union(inputs) => {
            Plan::union(wanted.len(), inputs.iter().map(|input| narrow(input, wanted)))
        }
        Op::Aggregate { input, keys, aggregates } => {
            let used = Used::by(plan.op().expressions());
            let aggregates =
                aggregates.iter().map(|a| a.map_arguments(|expr| used.renumber(expr))).collect();
            pick(Plan::new(Op::Aggregate {
                input: narrow(input, &used.0),
                keys: used.renumber_all(keys),
                aggregates,
            }))
        }
        Op::Join(join) => narrow_join(join, wanted),
        _ => pick(plan.map_inputs(narrow_all)),
    }
}

fn narrow_join(join: &Join, wanted: &[usize]) -> Plan {
    let width = join.left.width();
    let is_mark = |column: usize| join.kind == JoinKind::Mark && column == width;
    let shown =
        wanted.iter().filter(|column| !is_mark(**column)).map(|column| Expr::Column(*column));
    let keys =
        join.keys.iter().flat_map(|(left, right)| [left.clone(), right.renumber(|c| c + width)]);
    let used = Used::by(&shown.chain(keys).chain(join.filter.iter().cloned()).collect::<Vec<_>>());
    let (left, right) = used.0.split_at(used.0.partition_point(|column| *column < width));
    let right = Used(right.iter().map(|column| column - width).collect());
    let narrowed = Join {
        kind: join.kind,
        left: narrow(&join.left, left),
        right: narrow(&join.right, &right.0),
        keys: join.keys.iter().map(|(a, b)| (used.renumber(a), right.renumber(b))).collect(),
        filter: used.renumber_all(&join.filter),
    };
    let column = |column: &usize| {
        Expr::Column(if is_mark(*column) { left.len() } else { used.index(*column) })
    };
    Plan::new(Op::Join(narrowed)).project(wanted.iter().map(column).collect())
}

/// Some columns of an input, in ascending order.
struct Used(Vec<usize>);

impl Used {
    fn by<'a>(expressions: impl IntoIterator<Item = &'a Expr>) -> Self {
        let mut columns: Vec<_> = expressions.into_iter().flat_map(Expr::columns).collect();
        columns.sort_unstable();
        columns.dedup();
        Self(columns)
    }

    fn index(&self, column: usize) -> usize {
        self.0.partition_point(|own| *own < column)
    }

    fn renumber(&self, expr: &Expr) -> Expr {
        expr.renumber(|column| self.index(column))
    }

    fn renumber_all(&self, expressions: &[Expr]) -> Vec<Expr> {
        expressions.iter().map(|expr| self.renumber(expr)).collect()
    }
}
