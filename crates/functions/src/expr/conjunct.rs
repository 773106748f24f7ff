//! Rewrites a filter into simple conjuncts over cells, which sources and indexes can use.
//!
//! A filter drops a row for false and for an error alike, so the rules here may turn one into the
//! other. That makes them wrong anywhere but at the top of a filter.

use super::{Expr, Function, KeySet, Template};
use crate::Comparison;
use eywa_data::Value;

impl Expr {
    /// Filters that together keep the rows that `filters` keep. `[FALSE]` if they keep none.
    pub fn conjuncts(filters: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut conjuncts = Vec::new();
        filters.into_iter().for_each(|filter| split(filter, &mut conjuncts));
        if conjuncts.contains(&Self::FALSE) {
            return vec![Self::FALSE];
        }
        if conjuncts.len() > 1 {
            let mut seen = foldhash::HashSet::default();
            conjuncts.retain(|conjunct| conjunct.is_volatile() || seen.insert(conjunct.clone()));
        }
        conjuncts
    }
}

fn split(filter: Expr, out: &mut Vec<Expr>) {
    let Expr::Call(function, arguments) = &filter else {
        match &filter {
            Expr::Const(value) if value.truth() == Some(true) => {}
            Expr::Const(_) => out.push(Expr::FALSE),
            _ => out.push(filter),
        }
        return;
    };
    let simpler = match (function, arguments.as_slice()) {
        (Function::And, _) => Some(arguments.clone()),
        (Function::Or, _) => membership(arguments).map(|test| vec![test]),
        (Function::Bound, [Expr::Call(function, cells)]) if needs_only_its_cells(function) => {
            Some(cells.iter().cloned().map(Expr::bound).collect())
        }
        (Function::SameTerm, [a, b]) => same_term(a, b),
        (Function::Compare(Comparison::Equal), [a, b])
            if is_only_itself(a) || is_only_itself(b) =>
        {
            Some(vec![a.clone().same_term(b.clone())])
        }
        (Function::Compare(how), [a @ Expr::Const(_), b]) => {
            Some(vec![Expr::call(Function::Compare(how.mirrored()), [b.clone(), a.clone()])])
        }
        (Function::InSet(keys), _) => in_set(keys, arguments),
        _ => None,
    };
    match simpler {
        Some(parts) => parts.into_iter().for_each(|part| split(part, out)),
        None => out.push(filter),
    }
}

fn needs_only_its_cells(function: &Function) -> bool {
    match function {
        Function::Template(template) => template.is_always_valid(),
        _ => matches!(function, Function::RowNode(_) | Function::RowId(_)),
    }
}

/// Whether `=` holds only between the expression's value and the very same term.
fn is_only_itself(expr: &Expr) -> bool {
    matches!(
        expr,
        Expr::Const(Value::Iri(_) | Value::Str(_))
            | Expr::Call(Function::Template(_) | Function::RowNode(_), _)
    )
}

fn same_term(a: &Expr, b: &Expr) -> Option<Vec<Expr>> {
    use Expr::{Call, Const};
    use Function::{RowId, RowNode, Template};
    let never = Some(vec![Expr::FALSE]);
    let pairwise = |a: &[Expr], b: &[Expr]| {
        Some(a.iter().zip(b).map(|(a, b)| a.clone().same_term(b.clone())).collect())
    };
    match (a, b) {
        (Const(_), _) => Some(vec![b.clone().same_term(a.clone())]),
        (_, Const(Value::Null)) => never,
        _ if a == b && !a.is_volatile() => Some(vec![a.clone().bound()]),
        (Call(Template(template), cells), Const(Value::Iri(iri))) => match template.cells_of(iri) {
            _ if !template.is_injective() => never.filter(|_| !template.may_give(iri)),
            Some(values) => pairwise(cells, &values.into_iter().map(Const).collect::<Vec<_>>()),
            None => never,
        },
        (Call(Template(one), cells), Call(Template(other), other_cells)) => {
            if one == other && one.is_injective() && one.is_always_valid() {
                return pairwise(cells, other_cells);
            }
            never.filter(|_| !one.may_overlap(other))
        }
        (Call(RowNode(one), position), Call(RowNode(other), other_position))
        | (Call(RowId(one), position), Call(RowId(other), other_position)) => {
            if one == other {
                pairwise(position, other_position)
            } else {
                never
            }
        }
        (Call(RowNode(_), _), Const(value)) if !value.is_blank() => never,
        (Call(Template(_), _), Const(_) | Call(RowNode(_), _))
        | (Call(RowNode(_), _), Call(Template(_), _)) => never,
        _ => None,
    }
}

/// `x = a || x = b || …` as one test of membership.
fn membership(alternatives: &[Expr]) -> Option<Expr> {
    let (mut tested, mut keys) = (None, Vec::new());
    for alternative in alternatives {
        match Expr::conjuncts([alternative.clone()]).as_slice() {
            [never] if *never == Expr::FALSE => {}
            [Expr::Call(Function::SameTerm, pair)] => match pair.as_slice() {
                [x, Expr::Const(key)] if tested.get_or_insert_with(|| x.clone()) == x => {
                    keys.push(vec![key.clone()]);
                }
                _ => return None,
            },
            _ => return None,
        }
    }
    let keys = KeySet::from_iter(keys);
    match tested {
        Some(tested) if tested.is_volatile() => None,
        Some(tested) => Some(Expr::call(Function::InSet(keys.into()), [tested])),
        None => Some(Expr::FALSE),
    }
}

fn in_set(keys: &KeySet, arguments: &[Expr]) -> Option<Vec<Expr>> {
    if keys.iter().len() == 0 {
        return Some(vec![Expr::FALSE]);
    }
    if keys.iter().any(|key| key.len() != arguments.len() || key.contains(&Value::Null)) {
        return None;
    }
    if let [key] = *keys.iter().take(2).collect::<Vec<_>>() {
        let test = |(x, value): (&Expr, &Value)| x.clone().same_term(Expr::Const(value.clone()));
        return Some(arguments.iter().zip(key).map(test).collect());
    }
    let invertible = |template: &Template| template.is_injective();
    let index = arguments.iter().position(|argument| match argument {
        Expr::Call(Function::Template(template), _) => invertible(template),
        _ => matches!(argument, Expr::Const(_)),
    })?;
    let cells_of = |value: &Value| match (&arguments[index], value) {
        (Expr::Call(Function::Template(template), _), Value::Iri(iri)) => template.cells_of(iri),
        (Expr::Const(constant), _) if constant == value => Some(Vec::new()),
        _ => None,
    };
    let keys = keys.iter().filter_map(|key| {
        Some([&key[..index], &cells_of(&key[index])?, &key[index + 1..]].concat())
    });
    let cells = match &arguments[index] {
        Expr::Call(_, cells) => cells.as_slice(),
        _ => &[],
    };
    let arguments = [&arguments[..index], cells, &arguments[index + 1..]].concat();
    Some(vec![Expr::call(Function::InSet(KeySet::from_iter(keys).into()), arguments)])
}
