//! Warns of expressions that the declared types of the columns leave with no value.
//!
//! SPARQL makes a type error silent: a FILTER drops every solution, and a BIND binds nothing.

use super::is_named;
use crate::catalog::QueryCatalog;
use crate::relation::Relation;
use eywa_model::{Aggregate, AggregateFunction as Kind, Arithmetic, Diagnostic, Expr, Function};
use eywa_model::{Op, Plan, Type, Value, XSD};
use eywa_syntax::Query;

/// Working out a plan's types at each expression takes time in proportion to the plan.
const LARGEST_PLAN: usize = 2_000;

const OF_NUMBERS: &str =
    "ABS CEIL FLOOR ROUND MOD SQRT LN LOG10 EXP POW SIN COS TAN ASIN ACOS ATAN ATAN2";
const OF_TIMES: &str = "YEAR MONTH DAY HOURS MINUTES SECONDS WEEKDAY";
const TEXT_TO_TEXT: &str =
    "CONCAT UCASE LCASE STRBEFORE STRAFTER ENCODE_FOR_URI MD5 SHA1 SHA256 SHA384 SHA512";
const TEXT_TO_TRUTH: &str = "CONTAINS STRSTARTS STRENDS REGEX";

/// What all the values of an expression are.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ValueSort {
    Number,
    Text,
    Boolean,
    Time,
    Date,
    Duration,
    Node,
}

/// The sort of each column, where it is known.
type Sorts = Vec<Option<ValueSort>>;

impl ValueSort {
    fn name(self) -> &'static str {
        [
            "a number",
            "a string",
            "a boolean",
            "a dateTime",
            "a date",
            "a duration",
            "an IRI or a blank node",
        ][self as usize]
    }

    fn of_type(kind: Type) -> Option<Self> {
        Self::of_datatype(kind.name())
    }

    fn of_datatype(name: &str) -> Option<Self> {
        Some(match name {
            "integer" | "decimal" | "float" | "double" => Self::Number,
            "string" => Self::Text,
            "boolean" => Self::Boolean,
            "dateTime" => Self::Time,
            "date" => Self::Date,
            "dayTimeDuration" => Self::Duration,
            _ => return None,
        })
    }

    fn of(expr: &Expr, columns: &[Option<Self>]) -> Option<Self> {
        let (function, arguments) = match expr {
            Expr::Column(column) => return *columns.get(*column)?,
            Expr::Const(Value::Iri(_)) => return Some(Self::Node),
            Expr::Const(value) => return Self::of_datatype(value.datatype()?.strip_prefix(XSD)?),
            Expr::Call(function, arguments) => (function, arguments),
        };
        let common = |all: &[Expr]| {
            let mut sorts =
                all.iter().filter(|own| **own != Expr::NULL).map(|own| Self::of(own, columns));
            let first = sorts.next()?;
            first.filter(|_| sorts.all(|sort| sort == first))
        };
        match (function, arguments.as_slice()) {
            (Function::Template(_) | Function::RowNode(_) | Function::Iri(_), _) => {
                Some(Self::Node)
            }
            (Function::Now, _) => Some(Self::Time),
            (Function::Coalesce | Function::Negate | Function::Plus, all)
            | (Function::If, [_, all @ ..]) => common(all),
            (Function::Arithmetic(how), [a, b]) => {
                Self::result(*how, Self::of(a, columns)?, Self::of(b, columns)?)
            }
            (Function::Named(named), _) => match named.name() {
                "STR" | "SUBSTR" => Some(Self::Text),
                "STRLEN" | "TOTAL_SECONDS" => Some(Self::Number),
                name if is_in(OF_NUMBERS, name) || is_in(OF_TIMES, name) => Some(Self::Number),
                name if is_in(TEXT_TO_TEXT, name) => Some(Self::Text),
                name => Self::of_datatype(name.strip_prefix(XSD)?),
            },
            _ => None,
        }
    }

    /// `None` if there is no such operation.
    fn result(how: Arithmetic, a: Self, b: Self) -> Option<Self> {
        use Arithmetic::{Add, Divide, Multiply, Subtract};
        match (how, a, b) {
            (_, Self::Number, Self::Number) | (Divide, Self::Duration, Self::Duration) => {
                Some(Self::Number)
            }
            (Subtract, Self::Time, Self::Time)
            | (Subtract, Self::Date, Self::Date)
            | (Multiply, Self::Number, Self::Duration) => Some(Self::Duration),
            (Add | Subtract, Self::Time | Self::Date | Self::Duration, Self::Duration)
            | (Multiply | Divide, Self::Duration, Self::Number) => Some(a),
            _ => None,
        }
    }

    /// How to make a value of this sort fit where `wanted` is needed.
    fn advice(self, wanted: Self, name: &str) -> String {
        match (self, wanted) {
            (Self::Node, Self::Text) => format!("write STR({name}), or compare it with an IRI"),
            (_, Self::Text) => format!("write STR({name})"),
            (Self::Text, Self::Number) => {
                format!("write xsd:double({name}), or declare its column as a number")
            }
            (Self::Duration, Self::Number) => format!("write TOTAL_SECONDS({name})"),
            (Self::Time, Self::Number) => {
                format!("write TOTAL_SECONDS(NOW() - {name}) for its age")
            }
            (_, Self::Duration) => "write a duration as \"PT10M\"^^xsd:dayTimeDuration".into(),
            (Self::Text, Self::Date) => format!("write xsd:date({name})"),
            (_, Self::Time) => format!("write xsd:dateTime({name})"),
            _ => {
                "check which variable is meant, and the type of its column in the node file".into()
            }
        }
    }
}

fn no_value(symbol: &str, other: ValueSort) -> String {
    format!("`{symbol}` has no value for that and {}", other.name())
}

fn is_in(names: &str, name: &str) -> bool {
    names.split(' ').any(|own| own == name)
}

fn sorts_of(plan: &Plan, catalog: &QueryCatalog) -> Sorts {
    let table = |iri: &str, table: usize| -> Sorts {
        let table = catalog.description(iri).and_then(|offer| offer.tables.get(table));
        table
            .iter()
            .flat_map(|table| &table.columns)
            .map(|column| ValueSort::of_type(column.kind))
            .collect()
    };
    let of = |all: &[Expr], columns: &Sorts| {
        all.iter().map(|expr| ValueSort::of(expr, columns)).collect::<Sorts>()
    };
    let inputs: Vec<_> = plan.op().inputs().map(|input| sorts_of(input, catalog)).collect();
    let mut sorts = match (plan.op(), inputs.as_slice()) {
        (Op::Table { graph, table: number, select }, _) => {
            of(&select.columns, &table(graph, *number))
        }
        (Op::Window { stream, output, sequences, .. }, _) => {
            let mut sorts = of(
                &output.select.columns,
                &[table(stream, 0), vec![Some(ValueSort::Time)]].concat(),
            );
            for lanes in sequences.iter().map(|sequence| &sequence.lanes) {
                let all = Expr::Call(
                    Function::Coalesce,
                    lanes.iter().map(|lane| lane.value.clone()).collect(),
                );
                sorts.extend(vec![ValueSort::of(&all, &sorts); lanes.len()]);
            }
            sorts
        }
        (Op::Select(_, select), [input]) => of(&select.columns, input),
        (Op::Aggregate { keys, aggregates, .. }, [input]) => {
            let results = aggregates.iter().map(|aggregate| sort_of_aggregate(aggregate, input));
            of(keys, input).into_iter().chain(results).collect()
        }
        (Op::Join(join), [left, _]) if join.kind == eywa_model::JoinKind::Mark => left.clone(),
        (Op::Join(_) | Op::Distinct(_) | Op::Top(..), _) => inputs.concat(),
        (Op::Union(_), [first, ..]) => {
            let agreed = |column: usize| {
                first[column].filter(|_| inputs.iter().all(|own| own[column] == first[column]))
            };
            (0..first.len()).map(agreed).collect()
        }
        _ => Vec::new(),
    };
    sorts.resize(plan.width(), None);
    sorts
}

fn sort_of_aggregate(
    Aggregate { function, arguments, .. }: &Aggregate,
    columns: &Sorts,
) -> Option<ValueSort> {
    match function {
        Kind::CountRows | Kind::Count | Kind::Spread(_) | Kind::Median | Kind::Percentile(_) => {
            Some(ValueSort::Number)
        }
        Kind::GroupConcat(_) => Some(ValueSort::Text),
        Kind::Named(_) | Kind::Skipping(_) => None,
        _ => ValueSort::of(arguments.first()?, columns),
    }
}

/// Looks at the expressions over one relation.
pub(super) struct TypeCheck<'a> {
    query: &'a Query,
    relation: &'a Relation,
    columns: Sorts,
    warnings: &'a mut Vec<Diagnostic>,
}

impl<'a> TypeCheck<'a> {
    pub fn new(
        query: &'a Query,
        catalog: &QueryCatalog,
        relation: &'a Relation,
        warnings: &'a mut Vec<Diagnostic>,
    ) -> Self {
        let is_small = relation.plan.size() <= LARGEST_PLAN;
        let columns = if is_small { sorts_of(&relation.plan, catalog) } else { Vec::new() };
        Self { query, relation, columns, warnings }
    }

    pub fn aggregate(&mut self, Aggregate { function, arguments, .. }: &Aggregate) {
        let fitting: &[_] = match function {
            Kind::Sum | Kind::Avg => &[ValueSort::Number, ValueSort::Duration],
            Kind::Spread(_) | Kind::Median | Kind::Percentile(_) => &[ValueSort::Number],
            _ => return,
        };
        self.call(function.name(), arguments, fitting);
    }

    pub fn expression(&mut self, expr: &Expr) {
        let Expr::Call(function, arguments) = expr else { return };
        // COALESCE is how a query says that it expects an error.
        let expected =
            if *function == Function::Coalesce { arguments.len().saturating_sub(1) } else { 0 };
        arguments[expected..].iter().for_each(|argument| self.expression(argument));
        let first = arguments.get(..1).unwrap_or_default();
        match (function, arguments.as_slice()) {
            (Function::Compare(how), [a, b]) => self.comparison(how.symbol(), [a, b]),
            (Function::Arithmetic(how), [a, b]) => self.arithmetic(*how, [a, b]),
            (Function::Matches(_), _) => self.call("REGEX", first, &[ValueSort::Text]),
            (Function::Replace(_), _) => self.call("REPLACE", first, &[ValueSort::Text]),
            (Function::Named(named), all) => match named.name() {
                name @ ("SUBSTR" | "STRLEN") => self.call(name, first, &[ValueSort::Text]),
                name @ "TOTAL_SECONDS" => self.call(name, all, &[ValueSort::Duration]),
                name if is_in(OF_NUMBERS, name) => self.call(name, all, &[ValueSort::Number]),
                name if is_in(OF_TIMES, name) => {
                    self.call(name, all, &[ValueSort::Time, ValueSort::Date])
                }
                name if is_in(TEXT_TO_TEXT, name) || is_in(TEXT_TO_TRUTH, name) => {
                    self.call(name, all, &[ValueSort::Text])
                }
                _ => {}
            },
            _ => {}
        }
    }

    /// The variable that stands for the expression, if the query has one.
    fn variable(&self, expr: &Expr) -> Option<String> {
        let own =
            self.relation.bindings.iter().find(|own| own.expr == *expr && is_named(&own.var))?;
        // The parser's names for aggregates are nowhere in the text.
        Some(format!("?{}", own.var))
            .filter(|name| self.query.spellings.place_of(name, "").line > 0)
    }

    fn call(&mut self, function: &str, arguments: &[Expr], fitting: &[ValueSort]) {
        for argument in arguments {
            if let Some(sort) =
                ValueSort::of(argument, &self.columns).filter(|sort| !fitting.contains(sort))
            {
                let problem = format!("{function} needs {}", fitting[0].name());
                self.warn(argument, sort, function, &problem, fitting[0]);
            }
        }
    }

    /// Both operands with their sorts, if those are known.
    fn sorted<'e>(&self, [a, b]: [&'e Expr; 2]) -> Option<[(&'e Expr, ValueSort); 2]> {
        Some([(a, ValueSort::of(a, &self.columns)?), (b, ValueSort::of(b, &self.columns)?)])
    }

    fn comparison(&mut self, symbol: &str, operands: [&Expr; 2]) {
        let Some([a, b]) = self.sorted(operands).filter(|[a, b]| a.1 != b.1) else { return };
        // A string beside a time or a duration is one that lacks its datatype.
        let blames_second = match (a.1, b.1) {
            (ValueSort::Time | ValueSort::Date | ValueSort::Duration, ValueSort::Text) => true,
            (ValueSort::Text, ValueSort::Time | ValueSort::Date | ValueSort::Duration) => false,
            _ => matches!(a.0, Expr::Const(_)),
        };
        let ((culprit, own), (_, other)) = if blames_second { (b, a) } else { (a, b) };
        let problem = match symbol {
            "=" => format!("so never equals {}", other.name()),
            _ => no_value(symbol, other),
        };
        self.warn(culprit, own, symbol, &problem, other);
    }

    fn arithmetic(&mut self, how: Arithmetic, operands: [&Expr; 2]) {
        let is_unfit =
            |[a, b]: &[(&Expr, ValueSort); 2]| ValueSort::result(how, a.1, b.1).is_none();
        let Some([a, b]) = self.sorted(operands).filter(is_unfit) else { return };
        let shifts = matches!(how, Arithmetic::Add | Arithmetic::Subtract);
        let ((culprit, own), other, wanted) = match (a.1, b.1) {
            (ValueSort::Time | ValueSort::Date | ValueSort::Duration, _) if shifts => {
                (b, a.1, ValueSort::Duration)
            }
            (_, ValueSort::Duration) if shifts => (a, b.1, ValueSort::Time),
            (ValueSort::Number | ValueSort::Duration, _) => (b, a.1, ValueSort::Number),
            _ => (a, b.1, ValueSort::Number),
        };
        self.warn(culprit, own, how.symbol(), &no_value(how.symbol(), other), wanted);
    }

    fn warn(
        &mut self,
        culprit: &Expr,
        sort: ValueSort,
        near: &str,
        problem: &str,
        wanted: ValueSort,
    ) {
        let (variable, spellings) = (self.variable(culprit), &self.query.spellings);
        let place = match &variable {
            Some(variable) => spellings.place_of(variable, near),
            None => spellings.place_of(near, ""),
        };
        let subject = variable.clone().unwrap_or_else(|| "a value here".into());
        let warning = Diagnostic::new(format!("{subject} is {}, and {problem}", sort.name()));
        self.warnings
            .push(warning.at(place).help(sort.advice(wanted, variable.as_deref().unwrap_or("…"))));
    }
}
