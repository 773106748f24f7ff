//! Refuses operators that the columns' types show can never give a value.

use eywa_model::{AggregateFunction, Column, Diagnostic, Expr, Function};
use eywa_model::{Result, Type, Value};
use eywa_syntax::{Aggregation, OmqEntry, Stage};
use std::fmt;

/// What is known of a value before any row has come.
#[derive(Clone, Copy)]
pub(super) enum KnownType<'a> {
    Nothing,
    Number,
    /// A cell of an entry's column, which is no number.
    Cell(&'a OmqEntry, &'a Column),
    /// Text or a boolean in a filter.
    Constant(&'a Value),
}

impl<'a> KnownType<'a> {
    pub fn of_column(entry: &'a OmqEntry, column: &'a Column) -> Self {
        match column.kind {
            Type::Any => Self::Nothing,
            Type::Integer | Type::Decimal | Type::Double => Self::Number,
            _ => Self::Cell(entry, column),
        }
    }

    fn of_operand(operand: &'a Expr, values: &[Self]) -> Self {
        match operand {
            Expr::Column(column) => values[*column],
            Expr::Const(constant) if constant.is_numeric() => Self::Number,
            Expr::Const(constant) => Self::Constant(constant),
            _ => Self::Nothing,
        }
    }

    /// Equal for values that can be compared.
    fn kind(self) -> Option<Type> {
        match self {
            Self::Nothing => None,
            Self::Number => Some(Type::Double),
            Self::Cell(_, column) => Some(column.kind),
            Self::Constant(Value::Bool(_)) => Some(Type::Boolean),
            Self::Constant(_) => Some(Type::String),
        }
    }
}

impl fmt::Display for KnownType<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nothing => f.write_str("a value"),
            Self::Number => f.write_str("a number"),
            Self::Cell(_, Column { name, kind }) => write!(f, "the {kind} column `{name}`"),
            Self::Constant(Value::Bool(truth)) => write!(f, "the boolean {truth}"),
            Self::Constant(text) => write!(f, "the text {:?}", text.text().unwrap_or_default()),
        }
    }
}

/// Takes `values` through a stage.
pub(super) fn check(stage: &Stage, values: &mut Vec<KnownType<'_>>) -> Result<()> {
    use AggregateFunction::{Avg, Count, Sum};
    let width = match stage {
        Stage::Filter(test) => return check_comparisons(test, values),
        Stage::Transform(columns) => need_numbers(values).map(|()| columns.len())?,
        Stage::Aggregate(Aggregation { function: Sum | Avg, .. }) => {
            need_numbers(values).map(|()| values.len())?
        }
        Stage::Aggregate(Aggregation { function: Count, .. }) => values.len(),
        Stage::Aggregate(_) => return Ok(()),
    };
    *values = vec![KnownType::Number; width];
    Ok(())
}

fn need_numbers(values: &[KnownType<'_>]) -> Result<()> {
    values.iter().try_for_each(|value| match value {
        KnownType::Cell(entry, _) => {
            Err(Diagnostic::new(format!("an operator needs numbers, and gets {value}"))
                .help(change_column(entry)))
        }
        _ => Ok(()),
    })
}

fn check_comparisons(test: &Expr, values: &[KnownType<'_>]) -> Result<()> {
    let Expr::Call(function, arguments) = test else { return Ok(()) };
    let (Function::Compare(_), [a, b]) = (function, &**arguments) else {
        return arguments.iter().try_for_each(|test| check_comparisons(test, values));
    };
    let [a, b] = [a, b].map(|operand| KnownType::of_operand(operand, values));
    if a.kind().zip(b.kind()).is_none_or(|(a, b)| a == b) {
        return Ok(());
    }
    let help = match (a, b) {
        (KnownType::Cell(entry, _), KnownType::Number | KnownType::Cell(..))
        | (KnownType::Number, KnownType::Cell(entry, _)) => change_column(entry),
        (KnownType::Cell(entry, column), _) | (_, KnownType::Cell(entry, column))
            if matches!(column.kind, Type::DateTime | Type::Date) =>
        {
            format!("a filter cannot spell a time: {}", change_column(entry))
        }
        _ => "a filter takes text in quotes, and numbers, true and false without".to_owned(),
    };
    Err(Diagnostic::new(format!("a filter compares {a} with {b}")).help(help))
}

fn change_column(entry: &OmqEntry) -> String {
    let path = &entry.spot.path;
    format!("name another \"column\" in {path}, or declare another type for it in the node file")
}
