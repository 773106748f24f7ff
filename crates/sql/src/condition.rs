//! The WHERE clause for a filter: one that every row passes which the filter keeps, and maybe more.
//!
//! A collation can only make more strings equal, so strings are tested for equality and never for
//! order. Arithmetic and functions stay here. Constants go as parameters, never as text.
//! A cell that does not fit its column has no value, and no test here stands for one that keeps
//! such a row, so it does not matter how the database compares it.

use crate::cell::SqlCell;
use crate::dialect::Dialect;
use crate::schema::SqlTable;
use eywa_model::{Comparison, Expr, Function, Type, Value};

/// Both stay well within the limits of both databases.
const MAX_PARAMETERS: usize = 10_000;
const MAX_TESTS: usize = 100;
/// Up to here, a double tells every integer from its neighbours.
const EXACT: f64 = (1u64 << 52) as f64;

pub(crate) struct SqlCondition<'a> {
    dialect: Dialect,
    /// A string with a character beyond this one may not be in the database's encoding.
    last_character: char,
    table: &'a SqlTable,
    tests: Vec<String>,
    pub parameters: Vec<SqlCell>,
}

impl<'a> SqlCondition<'a> {
    pub fn new(
        dialect: Dialect,
        last_character: char,
        table: &'a SqlTable,
        filter: &[Expr],
    ) -> Self {
        let mut condition =
            Self { dialect, last_character, table, tests: Vec::new(), parameters: Vec::new() };
        let is_bound = |test: &&Expr| matches!(test, Expr::Call(Function::Bound, _));
        let (presence, others): (Vec<_>, Vec<_>) = filter.iter().partition(is_bound);
        others.into_iter().chain(presence).for_each(|test| condition.add(test));
        condition
    }

    /// Empty, or with a space in front.
    pub fn clause(&self) -> String {
        if self.tests.is_empty() {
            String::new()
        } else {
            format!(" WHERE {}", self.tests.join(" AND "))
        }
    }

    fn add(&mut self, test: &Expr) {
        use Expr::{Column, Const};
        let Expr::Call(function, arguments) = test else { return };
        match (function, arguments.as_slice()) {
            (Function::Bound, [Column(column)]) => {
                if let Some(reading) = self.table.reading(*column) {
                    let cell = reading.compared.as_ref().unwrap_or(&reading.selected);
                    self.push(&format!("({cell})"), "IS NOT NULL", Vec::new());
                }
            }
            (Function::SameTerm, [Column(column), Const(value)]) => self.one_of(*column, [value]),
            (Function::Compare(how), [Column(column), Const(value)]) => {
                self.compare(*column, *how, value);
            }
            (Function::InSet(keys), _) => {
                for (part, argument) in arguments.iter().enumerate() {
                    if let Column(column) = argument {
                        self.one_of(*column, keys.iter().filter_map(|key| key.get(part)));
                    }
                }
            }
            _ => {}
        }
    }

    fn compared(&self, column: usize) -> Option<(&'a str, Type)> {
        let reading = self.table.reading(column)?;
        Some((reading.compared.as_deref()?, reading.kind))
    }

    fn one_of<'v>(&mut self, column: usize, values: impl IntoIterator<Item = &'v Value>) {
        let Some((cell, kind)) = self.compared(column) else { return };
        let mut values: Vec<_> = values.into_iter().collect();
        values.sort_unstable();
        values.dedup();
        let parameters = values.into_iter().map(|value| self.parameter(kind, value));
        match parameters.collect::<Option<Vec<_>>>() {
            Some(one) if one.len() == 1 => self.push_typed(cell, "=", kind, one),
            Some(many) if many.len() > 1 => self.push_typed(cell, "IN", kind, many),
            _ => {}
        }
    }

    fn compare(&mut self, column: usize, how: Comparison, value: &Value) {
        let Some((cell, kind)) = self.compared(column) else { return };
        let operator = match how {
            Comparison::Equal => "=",
            _ if kind == Type::String => return,
            Comparison::Less => "<",
            Comparison::LessOrEqual => "<=",
            Comparison::Greater => ">",
            Comparison::GreaterOrEqual => ">=",
        };
        // A single float would round the cell before comparing.
        let number =
            value.as_double().filter(|n| n.abs() < EXACT && !matches!(value, Value::Float(_)));
        match (self.parameter(kind, value), kind, number) {
            (Some(same), _, _) => self.push_typed(cell, operator, kind, vec![same]),
            (None, Type::Double, Some(number)) => {
                self.push(cell, operator, vec![SqlCell::Real(number)])
            }
            (None, Type::Integer, Some(number)) => {
                if !operator.starts_with('<') {
                    self.push(cell, ">=", vec![SqlCell::Int(number.floor() as i64 - 1)]);
                }
                if !operator.starts_with('>') {
                    self.push(cell, "<=", vec![SqlCell::Int(number.ceil() as i64 + 1)]);
                }
            }
            _ => {}
        }
    }

    fn push(&mut self, cell: &str, operator: &str, parameters: Vec<SqlCell>) {
        self.push_typed(cell, operator, Type::Any, parameters);
    }

    fn push_typed(&mut self, cell: &str, operator: &str, kind: Type, parameters: Vec<SqlCell>) {
        let (known, total) = (self.parameters.len(), self.parameters.len() + parameters.len());
        if total > MAX_PARAMETERS || self.tests.len() >= MAX_TESTS {
            return;
        }
        let cast = if kind == Type::DateTime { "::timestamptz" } else { "" };
        let places = (known + 1..=total).map(|number| self.dialect.placeholder(number) + cast);
        let places = places.collect::<Vec<_>>().join(", ");
        self.tests.push(match parameters.len() {
            0 => format!("{cell} {operator}"),
            1 => format!("{cell} {operator} {places}"),
            _ => format!("{cell} {operator} ({places})"),
        });
        self.parameters.extend(parameters);
    }

    /// A value of the column's own type, if the database can take it.
    fn parameter(&self, kind: Type, value: &Value) -> Option<SqlCell> {
        let can_hold = |character| ('\u{1}'..=self.last_character).contains(&character);
        match (kind, value) {
            (Type::Integer, Value::Int(int)) => Some(SqlCell::Int(*int)),
            (Type::Double, Value::Double(double)) if double.abs() < EXACT => {
                Some(SqlCell::Real(*double))
            }
            (Type::String, Value::Str(text)) if text.chars().all(can_hold) => {
                Some(SqlCell::Text(text.to_string()))
            }
            (Type::DateTime, Value::DateTime(time)) if time.civil()?.year() > 0 => {
                Some(SqlCell::Text(time.to_string()))
            }
            _ => None,
        }
    }
}
