//! The numbered operators: `1-aggregation`, `2-transform`, `3-filter`.

use super::json::OmqJson;
use super::predicate;
use super::{Aggregation, Stage};
use eywa_model::{AggregateFunction, Arithmetic, Duration, Expr, Function};
use eywa_model::{Result, Value};
use std::borrow::Cow;

const KINDS: [&str; 4] = ["aggregation", "aggregate", "transform", "filter"];

/// Operators by their keys, in the order of their numbers.
type NumberedOperators<'a> = Vec<(Cow<'a, str>, OmqJson<'a>)>;

/// An object's values for `keys`, and its operators.
pub(super) fn sort_out<'a, const N: usize>(
    object: &OmqJson<'a>,
    keys: [&str; N],
) -> Result<([Option<OmqJson<'a>>; N], NumberedOperators<'a>)> {
    let (mut fields, mut numbered) = ([const { None }; N], std::collections::BTreeMap::new());
    for (key, value) in object.members()? {
        if let Some(index) = keys.iter().position(|own| *own == key) {
            fields[index] = Some(value).filter(|value| !value.is_null());
            continue;
        }
        let operator = key
            .split_once('-')
            .and_then(|(number, kind)| Some((number.parse::<u64>().ok()?, kind)));
        let Some((number, kind)) = operator else {
            let known = [&keys[..], &["1-aggregation", "1-transform", "1-filter"]].concat();
            return Err(value.unknown("key", &key, &known));
        };
        if !KINDS.contains(&kind) {
            return Err(value.unknown("operator", kind, &KINDS));
        }
        if numbered.insert(number, (key, value)).is_some() {
            return Err(value.error(format_args!(
                "two operators have the number {number}, so their order is not known"
            )));
        }
        if numbered.len() > Stage::MAX {
            let most = Stage::MAX;
            return Err(value.error(format_args!("there may be at most {most} operators in a row")));
        }
    }
    Ok((fields, numbered.into_values().collect()))
}

/// The stages over columns with these `names`, which follow what transforms make of them.
pub(super) fn stages(
    numbered: &NumberedOperators<'_>,
    names: &mut Vec<String>,
) -> Result<Vec<Stage>> {
    let first_name = names.first().filter(|_| names.len() == 1).cloned();
    let stage = |(key, json): &(Cow<'_, str>, OmqJson<'_>)| match key.split_once('-') {
        Some((_, "transform")) => transform(json, names),
        Some((_, "filter")) => {
            let [predicates] = json.fields([&["predicates"]])?;
            let mut known: Vec<_> = names.iter().map(String::as_str).zip(0..).collect();
            if names.len() == 1 {
                known.extend(["x"].into_iter().chain(first_name.as_deref()).map(|name| (name, 0)));
            }
            predicate::parse(&json.required(predicates, "predicates")?, &known).map(Stage::Filter)
        }
        _ => aggregation(json),
    };
    numbered.iter().map(stage).collect()
}

/// A positive number of seconds.
pub(super) fn seconds(json: &OmqJson<'_>) -> Result<Duration> {
    let micros = json
        .get::<f64>()
        .map(|seconds| (seconds * 1e6).round())
        .filter(|micros| (1.0..1e17).contains(micros));
    micros
        .map(|micros| Duration(micros as i64))
        .ok_or_else(|| json.error("this must be a number of seconds, from 0.000001 to 10^11"))
}

fn aggregation(json: &OmqJson<'_>) -> Result<Stage> {
    use AggregateFunction::*;
    let functions = [
        ("mean", Avg),
        ("sum", Sum),
        ("count", Count),
        ("min", Min),
        ("max", Max),
        ("latest", Latest),
    ];
    let [function, size, rate] =
        json.fields([&["function", "func"], &["window_size"], &["output_rate"]])?;
    let function = json.required(function, "function")?;
    let name = function.string()?;
    let Some((_, found)) = functions.iter().find(|(own, _)| own.eq_ignore_ascii_case(&name)) else {
        return Err(function.unknown("function", &name, &functions.map(|(name, _)| name)));
    };
    let range = seconds(&json.required(size, "window_size")?)?;
    let step = rate.as_ref().map_or(Ok(range), seconds)?;
    Ok(Stage::Aggregate(Aggregation { function: found.clone(), range, step }))
}

fn transform(json: &OmqJson<'_>, names: &mut Vec<String>) -> Result<Stage> {
    let [function, arguments, output] =
        json.fields([&["func", "function"], &["args"], &["output_column"]])?;
    let function = json.required(function, "func")?;
    let arguments = match &arguments {
        Some(arguments) => {
            arguments.items().ok_or_else(|| arguments.error("this must be a list"))?
        }
        None => Vec::new(),
    };
    let apply = |how, a, b| Expr::call(Function::Arithmetic(how), [a, b]);
    let name = function.string()?.to_lowercase();
    let columns = match (name.as_str(), arguments.as_slice()) {
        ("percentage", [whole]) => {
            let number =
                predicate::number(whole.spelling()).filter(|number| number.truth() == Some(true));
            let whole = Expr::Const(
                number.ok_or_else(|| whole.error("this must be a number other than zero"))?,
            );
            let hundredfold = |column| {
                apply(Arithmetic::Multiply, Expr::Const(Value::Int(100)), Expr::Column(column))
            };
            (0..names.len())
                .map(|column| apply(Arithmetic::Divide, hundredfold(column), whole.clone()))
                .collect()
        }
        ("percentage", _) => {
            return Err(json
                .error("`percentage` takes one argument")
                .help("write \"args\": [the value that is 100%]"));
        }
        ("sum" | "mean", []) => {
            let (total, count) = (sum(0..names.len()), Expr::Const(Value::Int(names.len() as i64)));
            if names.len() > 1 {
                *names = vec![name.clone()];
            }
            vec![if name == "sum" { total } else { apply(Arithmetic::Divide, total, count) }]
        }
        ("sum" | "mean", [first, ..]) => {
            return Err(
                first.error(format_args!("`{name}` combines all columns, and takes no argument"))
            );
        }
        _ => return Err(function.unknown("function", &name, &["percentage", "sum", "mean"])),
    };
    match (output, names.as_mut_slice()) {
        (None, _) => {}
        (Some(output), [only]) => *only = output.string()?,
        (Some(output), _) => return Err(output.error("one name cannot stand for several columns")),
    }
    Ok(Stage::Transform(columns))
}

/// As a balanced tree, which stays shallow however many columns there are.
fn sum(columns: std::ops::Range<usize>) -> Expr {
    if columns.len() == 1 {
        return Expr::Column(columns.start);
    }
    let middle = columns.start + columns.len().div_ceil(2);
    Expr::call(
        Function::Arithmetic(Arithmetic::Add),
        [sum(columns.start..middle), sum(middle..columns.end)],
    )
}

#[cfg(test)]
mod tests {
    use crate::parse_omq;

    fn error(entry: &str) -> String {
        let text = format!(r#"{{"select": {{"a": {{"source": {{"k": "v"}}, {entry}}}}}}}"#);
        parse_omq(&text, "q.json").unwrap_err().to_string()
    }

    #[test]
    fn an_error_gives_the_json_path_and_the_way_out() {
        let misspelt = error(r#""1-aggregation": {"function": "meen", "window_size": 5}"#);
        assert!(misspelt.starts_with("$.select.a.1-aggregation.function: unknown function `meen`"));
        assert!(misspelt.contains("q.json:1:71") && misspelt.contains("the nearest are `mean`"));
        assert!(
            error(r#""1-aggregate": {"function": "sum", "window_size": 0}"#)
                .contains("window_size: this must")
        );
        assert!(error(r#""1-filter": {"predicates": "y > 1"}"#).contains("unknown name `y`"));
        assert!(error(r#""1-filter": {"predicates": "x >"}"#).contains("cannot read"));
        assert!(
            error(r#""1-transform": {"func": "percentage", "args": [0]}"#)
                .starts_with("$.select.a.1-transform.args[0]: ")
        );
        assert!(
            error(r#""1-f\u0069lter": {"predicates": ["x > 1", ["x", {}]]}"#)
                .starts_with("$.select.a.1-filter.predicates[1][1]: ")
        );
        assert!(error(r#""1-filter": {}, "01-filter": {}"#).contains("the number 1"));
        assert!(error(r#""source": {"k": "w"}"#).contains("given twice"));
    }
}
