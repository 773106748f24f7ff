//! Finds the comparisons of `NOW()` with a time, and works out when each of them changes.

use super::properties::is_volatile;
use eywa_model::{Arithmetic, Comparison, Duration, Expr, Function, Op, Plan};

/// A comparison that is larger than this, with the BINDs that it reads written out, sets no timer.
const LARGEST: usize = 200;

/// Each plan whose rows are compared with `NOW()`, with the times at which that changes for a row.
/// One that feeds another comes first.
pub(super) fn alarms(plan: &Plan) -> Vec<(&Plan, Vec<Expr>)> {
    let mut found = Vec::new();
    collect(plan, Vec::new(), &mut found);
    found
}

/// `above` are comparisons over the plan's columns, of which one may be `NOW() - ?t`.
fn collect<'p>(plan: &'p Plan, above: Vec<Expr>, found: &mut Vec<(&'p Plan, Vec<Expr>)>) {
    if !plan.any(&is_volatile) {
        return;
    }
    let Op::Select(input, select) = plan.op() else {
        return plan.op().inputs().for_each(|input| collect(input, Vec::new(), found));
    };
    let mut tests: Vec<_> = above.iter().map(|test| test.through(&select.columns)).collect();
    for expr in select.expressions() {
        expr.walk(&mut |part| {
            tests.extend(matches!(part, Expr::Call(Function::Compare(_), _)).then(|| part.clone()));
        });
    }
    tests.retain(|test| test.size() <= LARGEST);
    let (timed, others): (Vec<_>, _) = tests.into_iter().partition(Expr::is_volatile);
    collect(input, others, found);
    let times: Vec<_> = timed.iter().filter_map(solve).flat_map(changes).collect();
    found.extend((!times.is_empty()).then_some((input, times)));
}

/// The first microseconds at which `NOW() how time` has another answer than just before.
fn changes((how, time): (Comparison, Expr)) -> Vec<Expr> {
    let next = calculate(Arithmetic::Add, &time, &Expr::Const(Duration(1).into()));
    match how {
        Comparison::GreaterOrEqual | Comparison::Less => vec![time],
        Comparison::Greater | Comparison::LessOrEqual => vec![next],
        Comparison::Equal => vec![time, next],
    }
}

fn calculate(how: Arithmetic, a: &Expr, b: &Expr) -> Expr {
    Expr::call(Function::Arithmetic(how), [a.clone(), b.clone()])
}

/// Restates a comparison as one of `NOW()` alone with a time, if `NOW()` is in it once.
fn solve(test: &Expr) -> Option<(Comparison, Expr)> {
    use Arithmetic::{Add, Multiply, Subtract};
    let Expr::Call(Function::Compare(how), sides) = test else { return None };
    let (mut how, mut side, mut other) = match sides.as_slice() {
        [a, b] if !b.is_volatile() => (*how, a, b.clone()),
        [a, b] if !a.is_volatile() => (how.mirrored(), b, a.clone()),
        _ => return None,
    };
    while let Expr::Call(function, operands) = side
        && other.size() <= LARGEST
    {
        (side, other) = match (function, operands.as_slice()) {
            (Function::Now, []) => return Some((how, other)),
            (Function::Arithmetic(Add), [own, steady]) if !steady.is_volatile() => {
                (own, calculate(Subtract, &other, steady))
            }
            // One of the two is a time, and that has to come first.
            (Function::Arithmetic(Subtract), [own, steady]) if !steady.is_volatile() => {
                let either = [calculate(Add, steady, &other), calculate(Add, &other, steady)];
                match (steady, &other) {
                    (Expr::Const(value), _) if value.as_duration().is_some() => {
                        (own, either[1].clone())
                    }
                    (_, Expr::Const(value)) if value.as_duration().is_some() => {
                        (own, either[0].clone())
                    }
                    _ => (own, Expr::call(Function::Coalesce, either)),
                }
            }
            (Function::Arithmetic(Subtract), [steady, own]) if !steady.is_volatile() => {
                how = how.mirrored();
                (own, calculate(Subtract, steady, &other))
            }
            (Function::Named(named), [own]) if named.name() == "TOTAL_SECONDS" => {
                (own, calculate(Multiply, &Expr::Const(Duration::from_secs(1).into()), &other))
            }
            _ => return None,
        };
    }
    None
}

/// For `NOW() - ?t > d` the same test with `NOW()` alone on its side, which an ordered index can serve.
pub(super) fn with_now_alone(test: &Expr) -> Expr {
    let now = Expr::Call(Function::Now, Vec::new());
    match test {
        Expr::Call(Function::Compare(_), sides)
            if let [
                Expr::Call(Function::Arithmetic(Arithmetic::Subtract), times),
                Expr::Const(length),
            ] = &**sides
                && times.contains(&now)
                && length.as_duration().is_some()
                && let Some((how, time)) = solve(test) =>
        {
            Expr::Call(Function::Compare(how), vec![now, time])
        }
        _ => test.clone(),
    }
}
