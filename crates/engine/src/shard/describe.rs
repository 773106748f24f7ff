//! Shows how a program is parted, for `explain`.

use super::{Exchange, ExchangeOrigin, Route};
use crate::circuit::QueryTerms;
use crate::physical::{OperatorKind, Partition, Physical};
use eywa_model::{Expr, JoinKind, Op, Plan, Program};
use std::fmt::Write;

/// Gives a line about a `Window`, `Answer` or `Values` plan, and the names of its columns.
type LeafDescriber<'a> = dyn Fn(&Plan) -> (String, Vec<String>) + 'a;

/// The operators that workers run for a program, with the way that rows take between them. It is
/// empty if they run none.
pub fn describe_parting(program: &Program, terms: &QueryTerms, leaf: &LeafDescriber<'_>) -> String {
    let mut lowered = [(program, terms.lower(program))];
    let exchanges = Partition::new(terms.is_saved).apply(&mut lowered);
    let (describer, mut text) = (Describer { exchanges: &exchanges, leaf }, String::new());
    for exchange in exchanges.iter().filter(|own| own.route == Route::Client) {
        if !matches!(&exchange.origin, ExchangeOrigin::Operator(root, _) if root.only_marks()) {
            describer.exchange(exchange, 1, &mut text);
        }
    }
    text
}

struct Describer<'a> {
    exchanges: &'a [Exchange],
    leaf: &'a LeafDescriber<'a>,
}

fn show(exprs: &[Expr], names: &[String]) -> Vec<String> {
    let name = |column: usize| names.get(column).cloned().unwrap_or_default();
    exprs.iter().map(|expr| format!("{:.80}", expr.show(&name, &ToString::to_string))).collect()
}

impl Describer<'_> {
    /// Adds the lines of an exchange and of what feeds it, and gives the names of its columns.
    fn exchange(&self, exchange: &Exchange, level: usize, text: &mut String) -> Vec<String> {
        let (mut below, deeper) =
            (String::new(), level + usize::from(exchange.route != Route::Stay));
        let names = match &exchange.origin {
            ExchangeOrigin::Operator(root, _) => self.node(root, deeper, &mut below),
            ExchangeOrigin::Stream(leaf) => (self.leaf)(leaf).1,
        };
        let way = match &exchange.route {
            Route::ByKey(keys) => format!("exchange by {}", show(keys, &names).join(", ")),
            Route::Evenly => "deal out evenly".to_owned(),
            Route::All => "broadcast".to_owned(),
            Route::Client => "merge on the client".to_owned(),
            Route::Stay => String::new(),
        };
        add_line(text, level, &way);
        *text += &below;
        names
    }

    fn node(&self, node: &Physical, level: usize, text: &mut String) -> Vec<String> {
        use OperatorKind as Kind;
        if let Kind::Inlet(exchange) = node.kind {
            return self.exchange(&self.exchanges[exchange], level, text);
        }
        let (mut below, mut sides) = (String::new(), Vec::new());
        let is_shown = node.kind.parts_by_key()
            || matches!(
                node.kind,
                Kind::Union | Kind::Share(_) | Kind::Lookup(_) | Kind::BatchLookup(_)
            );
        for input in node.inputs.iter().filter(|input| !input.only_marks()) {
            sides.push(self.node(input, level + usize::from(is_shown), &mut below));
        }
        let first = sides.first().cloned().unwrap_or_default();
        let (line, names) = match &node.kind {
            Kind::Window { plan, exchange, .. } => {
                exchange.iter().for_each(|own| {
                    _ = self.exchange(&self.exchanges[*own], level + 1, &mut below)
                });
                (self.leaf)(plan)
            }
            Kind::Static(plan) => {
                let (line, names) = (self.leaf)(plan);
                let is_sent = matches!(plan.op(), Op::Answer { .. });
                (if is_sent { format!("broadcast: {line}") } else { line }, names)
            }
            Kind::Select(select) => (String::new(), show(&select.columns, &first)),
            Kind::Share(keys) => (
                format!("keep the rows whose key is its own, by {}", show(keys, &first).join(", ")),
                first,
            ),
            Kind::Join(spec)
            | Kind::BatchJoin(spec)
            | Kind::Lookup(spec)
            | Kind::BatchLookup(spec) => {
                let right = if spec.kind == JoinKind::Mark {
                    vec!["matched".to_owned()]
                } else {
                    sides[1].clone()
                };
                ("join".to_owned(), [first, right].concat())
            }
            Kind::Aggregate { keys, aggregates, .. }
            | Kind::BatchAggregate { keys, aggregates } => {
                let line = match &keys[..] {
                    [] => "merge the partial aggregates".to_owned(),
                    [Expr::Const(_)] => "aggregate its own rows in part".to_owned(),
                    _ => format!("group by {}", show(keys, &first).join(", ")),
                };
                let results = aggregates.iter().map(|own| {
                    format!("{}({})", own.function.name(), show(&own.arguments, &first).join(", "))
                });
                (line, show(keys, &first).into_iter().chain(results).collect())
            }
            Kind::Top(_, top, _) | Kind::BatchTop(top) => {
                let count = top.limit.map_or("rows".to_owned(), |limit| limit.to_string());
                (format!("keep the first {count}"), first)
            }
            Kind::Distinct(_) | Kind::BatchDistinct => ("distinct".to_owned(), first),
            Kind::Union => ("union".to_owned(), first),
            Kind::Construct { .. } => {
                (String::new(), ["subject", "predicate", "object"].map(String::from).into())
            }
            _ => (String::new(), first),
        };
        add_line(text, level, &line);
        *text += &below;
        names
    }
}

fn add_line(text: &mut String, level: usize, line: &str) {
    if !line.is_empty() {
        _ = writeln!(text, "{:indent$}{line}", "", indent = 2 * level);
    }
}
