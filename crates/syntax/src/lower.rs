//! Turns a SPARQL expression into one over the columns of a row.

use crate::rows::{RowFunction, SKIPPED};
use eywa_model::{
    Arithmetic, Comparison, Diagnostic, Expr, Function, Iri, NamedFunction, Pattern, XSD,
};
use eywa_model::{PRIVATE_NAMESPACE, Result, Value, all_registered, skipped};
use spargebra::algebra::{self, Expression, GraphPattern};
use spargebra::term::{NamedNode, Variable};

/// SPARQL's algebra gives an aggregate one argument, so several are a call of this.
const ARGUMENTS: &str = "urn:eywa:arguments";

/// The arguments of an aggregate whose one argument in the algebra is `expression`.
pub fn aggregate_arguments(expression: &Expression) -> &[Expression] {
    match expression {
        Expression::FunctionCall(algebra::Function::Custom(iri), all) if *iri == ARGUMENTS => all,
        _ => std::slice::from_ref(expression),
    }
}

pub(crate) fn with_arguments(mut arguments: Vec<Expression>) -> Expression {
    if arguments.len() == 1 {
        return arguments.remove(0);
    }
    Expression::FunctionCall(
        algebra::Function::Custom(NamedNode::new_unchecked(ARGUMENTS)),
        arguments,
    )
}

/// What an expression's names stand for.
pub trait Scope {
    fn variable(&mut self, variable: &Variable) -> Result<Expr>;

    /// An expression that is true where the pattern has a solution.
    fn exists(&mut self, pattern: &GraphPattern) -> Result<Expr>;

    /// The base for `IRI()`.
    fn base(&self) -> Option<Iri>;
}

pub fn lower(expression: &Expression, scope: &mut impl Scope) -> Result<Expr> {
    use Expression as E;
    let (function, operands): (_, Vec<&Expression>) = match expression {
        _ if let Some(function) = RowFunction::of(expression) => {
            return Err(Diagnostic::new(format!("{} can stand only in a query", function.name()))
                .help("a derived column sees the cells of one row; make the call in the query"));
        }
        E::NamedNode(iri) if *iri == SKIPPED => return Ok(Expr::Const(skipped())),
        E::NamedNode(iri) => return Ok(Expr::Const(Value::iri(iri.as_str()))),
        E::Literal(literal) => return Ok(Expr::Const(Value::from_literal(literal.as_ref()))),
        E::Variable(variable) => return scope.variable(variable),
        E::Bound(variable) => return Ok(scope.variable(variable)?.bound()),
        E::Exists(pattern) => return scope.exists(pattern),
        E::In(needle, list) => {
            let needle = lower(needle, scope)?;
            let equal =
                |item| Expr::call(Function::Compare(Comparison::Equal), [needle.clone(), item]);
            let tests: Vec<_> = lower_all(list, scope)?.into_iter().map(equal).collect();
            return Ok(Expr::call(Function::Or, tests));
        }
        E::FunctionCall(function, arguments) => {
            return call(function, lower_all(arguments, scope)?, scope.base());
        }
        E::Or(..) => (Function::Or, chain(expression)),
        E::And(..) => (Function::And, chain(expression)),
        E::Not(a) => (Function::Not, vec![a]),
        E::SameTerm(a, b) => (Function::SameTerm, vec![a, b]),
        E::Equal(a, b) => (Function::Compare(Comparison::Equal), vec![a, b]),
        E::Less(a, b) => (Function::Compare(Comparison::Less), vec![a, b]),
        E::LessOrEqual(a, b) => (Function::Compare(Comparison::LessOrEqual), vec![a, b]),
        E::Greater(a, b) => (Function::Compare(Comparison::Greater), vec![a, b]),
        E::GreaterOrEqual(a, b) => (Function::Compare(Comparison::GreaterOrEqual), vec![a, b]),
        E::Add(a, b) => (Function::Arithmetic(Arithmetic::Add), vec![a, b]),
        E::Subtract(a, b) => (Function::Arithmetic(Arithmetic::Subtract), vec![a, b]),
        E::Multiply(a, b) => (Function::Arithmetic(Arithmetic::Multiply), vec![a, b]),
        E::Divide(a, b) => (Function::Arithmetic(Arithmetic::Divide), vec![a, b]),
        E::UnaryPlus(a) => (Function::Plus, vec![a]),
        E::UnaryMinus(a) => (Function::Negate, vec![a]),
        E::If(a, b, c) => (Function::If, vec![a, b, c]),
        E::Coalesce(list) => (Function::Coalesce, list.iter().collect()),
    };
    Ok(Expr::call(function, lower_all(operands, scope)?))
}

fn lower_all<'a>(
    expressions: impl IntoIterator<Item = &'a Expression>,
    scope: &mut impl Scope,
) -> Result<Vec<Expr>> {
    expressions.into_iter().map(|expression| lower(expression, scope)).collect()
}

/// The operands of a run of `||` or of `&&`, which may be too long to recurse over.
fn chain(top: &Expression) -> Vec<&Expression> {
    let (mut operands, mut pending) = (Vec::new(), vec![top]);
    while let Some(next) = pending.pop() {
        match (top, next) {
            (Expression::Or(..), Expression::Or(a, b))
            | (Expression::And(..), Expression::And(a, b)) => pending.extend([&**b, &**a]),
            _ => operands.push(next),
        }
    }
    operands
}

fn call(function: &algebra::Function, mut arguments: Vec<Expr>, base: Option<Iri>) -> Result<Expr> {
    use algebra::Function as F;
    let function = match function {
        F::Now => Some(Function::Now),
        F::Iri => Some(Function::Iri(base)),
        F::Regex if let Some(pattern) = constant_pattern(&arguments, 2) => {
            arguments.truncate(1);
            Some(Function::Matches(pattern.into()))
        }
        F::Replace if let Some(pattern) = constant_pattern(&arguments, 3) => {
            arguments.truncate(3);
            arguments.remove(1);
            Some(Function::Replace(pattern.into()))
        }
        F::BNode if !arguments.is_empty() => Some(Function::LabelledNode),
        F::Custom(iri) => NamedFunction::find(iri.as_str()).map(Function::Named),
        _ => NamedFunction::find(&function.to_string()).map(Function::Named),
    }
    .ok_or_else(|| unknown_function(&function.to_string()))?;
    Ok(Expr::call(function, arguments))
}

pub(crate) fn unknown_function(name: &str) -> Diagnostic {
    let registered = all_registered();
    let iris = registered.iter().map(|entry| entry.name()).filter(|name| {
        name.contains(':') && !name.starts_with(PRIVATE_NAMESPACE) && !name.contains("/math#")
    });
    let (casts, others): (Vec<_>, Vec<_>) = iris.partition(|iri| iri.starts_with(XSD));
    let casts = casts.join(", ").replace(XSD, "");
    let others: String = others.iter().map(|iri| format!(", <{iri}>")).collect();
    // Other engines have functions such as `afn:sqrt`, of which Eywa knows the last part.
    let local = name.trim_end_matches('>').rsplit(['#', '/', ':']).next().unwrap_or_default();
    let keyword = eywa_model::find_registered(local).map(|known| format!("write {}", known.name()));
    let help = keyword.or_else(|| crate::hints::hint(local).map(String::from)).unwrap_or_else(|| {
        format!("SPARQL 1.1's and XPath's math: functions are known{others}, and casts to xsd:{casts}")
    });
    Diagnostic::new(format!("unknown function {name}")).help(help)
}

/// The pattern in the second argument, if it and any flags at `flags` are constant strings.
fn constant_pattern(arguments: &[Expr], flags: usize) -> Option<Pattern> {
    match (arguments.get(1)?, arguments.get(flags)) {
        (Expr::Const(pattern), None) => Pattern::of_values(pattern, None),
        (Expr::Const(pattern), Some(Expr::Const(flags))) => {
            Pattern::of_values(pattern, Some(flags))
        }
        _ => None,
    }
}
