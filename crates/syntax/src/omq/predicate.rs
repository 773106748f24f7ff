//! The predicates of a filter: comparisons joined by `&` and `|`, of which `&` binds tighter.

use super::json::OmqJson;
use eywa_model::{Comparison, Expr, Function, Result, Type, Value};
use nom::branch::alt;
use nom::bytes::complete::{is_not, tag, take_till};
use nom::character::complete::{char, multispace0};
use nom::combinator::{all_consuming, recognize};
use nom::multi::separated_list1;
use nom::sequence::delimited;
use nom::{IResult, Parser};

/// A comparison as it is spelt: left, operator, right.
type Spelt<'a> = (&'a str, &'a str, &'a str);

/// `names` gives the column of each name that the predicates may use.
pub(super) fn parse(json: &OmqJson<'_>, names: &[(&str, usize)]) -> Result<Expr> {
    let text = flatten(json, 2)?;
    let (_, alternatives) = all_consuming(alternatives).parse(&text).map_err(|_| {
        json.error(format_args!("cannot read the predicates `{}`", crate::excerpt(&text))).help(
            "write comparisons with = != < <= > >=, and & or | between them: \"a > 1 & b <= 2\"",
        )
    })?;
    let all = |comparisons: Vec<Spelt<'_>>| {
        let tests = comparisons.into_iter().map(|spelt| comparison(spelt, json, names));
        Ok(joined(Function::And, tests.collect::<Result<_>>()?))
    };
    Ok(joined(Function::Or, alternatives.into_iter().map(all).collect::<Result<_>>()?))
}

fn joined(by: Function, mut tests: Vec<Expr>) -> Expr {
    if tests.len() == 1 { tests.remove(0) } else { Expr::call(by, tests) }
}

/// A list of predicates, and a comparison that is a list itself, read as their words in a row.
fn flatten(json: &OmqJson<'_>, depth: usize) -> Result<String> {
    match json.items() {
        Some(items) if depth > 0 => Ok(items
            .iter()
            .map(|item| flatten(item, depth - 1))
            .collect::<Result<Vec<_>>>()?
            .join(" ")),
        _ if json.get::<f64>().is_some() => Ok(json.spelling().to_owned()),
        _ => json.get().ok_or_else(|| json.error("predicates are a string, or a list of strings")),
    }
}

fn alternatives(text: &str) -> IResult<&str, Vec<Vec<Spelt<'_>>>> {
    let operator = alt(["<=", ">=", "==", "!=", "<", ">", "="].map(tag));
    let all = separated_list1(alt([tag("&&"), tag("&")]), (operand, operator, operand));
    separated_list1(alt([tag("||"), tag("|")]), all).parse(text)
}

fn operand(text: &str) -> IResult<&str, &str> {
    let quoted = |quote| recognize((char(quote), take_till(move |c| c == quote), char(quote)));
    delimited(
        multispace0,
        alt((quoted('"'), quoted('\''), is_not("<>=!&|\"'()").map(str::trim))),
        multispace0,
    )
    .parse(text)
}

fn comparison(
    (left, operator, right): Spelt<'_>,
    json: &OmqJson<'_>,
    names: &[(&str, usize)],
) -> Result<Expr> {
    let column = |text: &str| {
        names.iter().find(|(name, _)| *name == text).map(|(_, index)| Expr::Column(*index))
    };
    let unknown = |text: &str| {
        json.unknown("name", text, &names.iter().map(|(name, _)| *name).collect::<Vec<_>>())
    };
    // A name may look like a number, such as a road's. On the right, it is the number.
    let a = column(left).or_else(|| constant(left)).ok_or_else(|| unknown(left))?;
    let b = constant(right).or_else(|| column(right)).ok_or_else(|| unknown(right))?;
    let how = match operator {
        "<" => Comparison::Less,
        "<=" => Comparison::LessOrEqual,
        ">" => Comparison::Greater,
        ">=" => Comparison::GreaterOrEqual,
        _ => Comparison::Equal,
    };
    let test = Expr::call(Function::Compare(how), [a, b]);
    Ok(if operator == "!=" { test.negated() } else { test })
}

fn constant(text: &str) -> Option<Expr> {
    let value = match text.strip_prefix(['"', '\'']) {
        Some(quoted) => Value::string(quoted.strip_suffix(['"', '\''])?),
        None => number(text).or_else(|| Value::parse(text, Type::Boolean))?,
    };
    Some(Expr::Const(value))
}

/// Typed by its spelling, as in SPARQL.
pub(super) fn number(text: &str) -> Option<Value> {
    let kinds = [Type::Integer, Type::Decimal, Type::Double];
    kinds
        .into_iter()
        .find_map(|kind| Value::parse(text, kind))
        .filter(|_| text.contains(|c: char| c.is_ascii_digit()))
}
