//! Expressions over the cells of a row, with SPARQL's rules. An error gives `Value::Null`.

mod conjunct;
mod display;
mod eval;
mod key_set;
mod pattern;
mod template;

pub use key_set::KeySet;
pub use pattern::Pattern;
pub use template::Template;

use crate::{Arithmetic, Comparison, NamedFunction};
use eywa_data::{Iri, Time, Value};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// The index of every table's first column: an integer that tells the row from all others of its
/// table. The triples of one element of an RDF stream share one.
pub const POSITION: usize = 0;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Expr {
    Const(Value),
    /// A column that the row does not have is null.
    Column(usize),
    /// A call with the wrong number of arguments is an error.
    Call(Function, #[serde(deserialize_with = "crate::nesting::nested")] Vec<Expr>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Function {
    /// Of any number of arguments, as are `Or` and `Coalesce`.
    And,
    Or,
    Not,
    Compare(Comparison),
    SameTerm,
    Arithmetic(Arithmetic),
    Negate,
    /// The unary plus.
    Plus,
    Bound,
    If,
    Coalesce,
    /// SPARQL's IRI, with the query's base.
    Iri(Option<Iri>),
    /// REGEX with a constant pattern: (text).
    Matches(Arc<Pattern>),
    /// REPLACE with a constant pattern: (text, replacement).
    Replace(Arc<Pattern>),
    /// A function of the registry, casts included.
    Named(NamedFunction),
    /// `BNODE("label")`: (the label, then the terms that tell the solution from all others).
    LabelledNode,
    Now,
    /// An IRI with one argument for each hole.
    Template(Arc<Template>),
    /// The cell that a template needs in this hole to give the argument, if any cells give it.
    TemplateCell(Arc<Template>, usize),
    /// The blank node of the row at a position, in the series with this origin.
    RowNode(u64),
    /// The identifier of the row at a position, as a string, in the series with this origin.
    RowId(u64),
    /// The blank node that stands for the argument's text, in the series with this origin.
    ValueNode(u64),
    /// Whether the arguments are the same terms as one of the keys.
    InSet(Arc<KeySet>),
    /// A term that is the same for all values that are `=` to the argument, and maybe for others.
    EqualityKey,
    /// The partial sum of a term, or of a partial sum, taken several times: (term, count). It has no
    /// value only where it would have more terms than a sum can safely count.
    Weighted,
}

impl Expr {
    pub const NULL: Self = Self::Const(Value::Null);
    pub const TRUE: Self = Self::Const(Value::Bool(true));
    pub const FALSE: Self = Self::Const(Value::Bool(false));
    /// The deepest expression that a plan may hold.
    pub const MAX_DEPTH: usize = 256;

    /// A call, worked out now as far as its constant arguments allow.
    pub fn call(function: Function, arguments: impl Into<Vec<Self>>) -> Self {
        let mut arguments: Vec<Self> = arguments.into();
        match (&function, arguments.first()) {
            (Function::If, Some(Self::Const(condition))) if arguments.len() == 3 => {
                let branch = condition.truth().map(|truth| if truth { 1 } else { 2 });
                return branch.map_or(Self::NULL, |branch| arguments.swap_remove(branch));
            }
            (Function::Coalesce, _) => {
                arguments.retain(|argument| *argument != Self::NULL);
                if arguments.len() == 1 || matches!(arguments.first(), Some(Self::Const(_))) {
                    return arguments.swap_remove(0);
                }
            }
            (Function::Named(named), _) => crate::scalar::read_wall_clock(named, &mut arguments),
            _ => {}
        }
        let constant = arguments.iter().all(|argument| matches!(argument, Self::Const(_)));
        if constant && !function.is_volatile() {
            return Self::Const(Self::Call(function, arguments).eval(&[], Time::default()));
        }
        Self::Call(function, arguments)
    }

    pub fn bound(self) -> Self {
        Self::call(Function::Bound, [self])
    }

    pub fn negated(self) -> Self {
        Self::call(Function::Not, [self])
    }

    pub fn same_term(self, other: Self) -> Self {
        Self::call(Function::SameTerm, [self, other])
    }

    /// The blank node that each row has in the series `origin`.
    pub fn row_node(origin: u64) -> Self {
        Self::Call(Function::RowNode(origin), vec![Self::Column(POSITION)])
    }

    /// The identifier that each row has in the series `origin`.
    pub fn row_id(origin: u64) -> Self {
        Self::Call(Function::RowId(origin), vec![Self::Column(POSITION)])
    }

    /// The expression with each column replaced.
    #[must_use]
    pub fn substitute(&self, column: &mut impl FnMut(usize) -> Self) -> Self {
        match self {
            Self::Const(_) => self.clone(),
            Self::Column(index) => column(*index),
            Self::Call(function, arguments) => {
                let arguments = arguments.iter().map(|argument| argument.substitute(column));
                Self::call(function.clone(), arguments.collect::<Vec<_>>())
            }
        }
    }

    /// The expression over the input of a projection to `columns`.
    #[must_use]
    pub fn through(&self, columns: &[Self]) -> Self {
        self.substitute(&mut |index| columns.get(index).cloned().unwrap_or(Self::NULL))
    }

    /// The expression with each column moved to another index.
    #[must_use]
    pub fn renumber(&self, mut index: impl FnMut(usize) -> usize) -> Self {
        self.substitute(&mut |old| Self::Column(index(old)))
    }

    /// Visits this expression and all below it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        if let Self::Call(_, arguments) = self {
            arguments.iter().for_each(|argument| argument.walk(visit));
        }
    }

    /// The columns that it reads, once for each use.
    pub fn columns(&self) -> Vec<usize> {
        let mut columns = Vec::new();
        self.walk(&mut |expr| {
            if let Self::Column(index) = expr {
                columns.push(*index);
            }
        });
        columns
    }

    pub fn size(&self) -> usize {
        let mut size = 0;
        self.walk(&mut |_| size += 1);
        size
    }

    pub fn depth(&self) -> usize {
        match self {
            Self::Call(_, arguments) => 1 + arguments.iter().map(Self::depth).max().unwrap_or(0),
            _ => 1,
        }
    }

    /// Whether the same row can give another value at another instant.
    pub fn is_volatile(&self) -> bool {
        match self {
            Self::Call(function, arguments) => {
                function.is_volatile() || arguments.iter().any(Self::is_volatile)
            }
            _ => false,
        }
    }

    /// Whether it calls a function that a source may have been built without.
    pub fn uses_places(&self) -> bool {
        let Self::Call(function, arguments) = self else { return false };
        matches!(function, Function::Named(named) if named.is_of_places())
            || arguments.iter().any(Self::uses_places)
    }

    /// Whether every source has all its functions.
    pub fn is_native(&self) -> bool {
        match self {
            Self::Call(function, arguments) => {
                function.is_native() && arguments.iter().all(Self::is_native)
            }
            _ => true,
        }
    }
}

impl Function {
    pub fn is_volatile(&self) -> bool {
        match self {
            Self::Named(function) => function.is_volatile(),
            _ => matches!(self, Self::Now | Self::LabelledNode),
        }
    }

    /// Whether every source has it. One that a program has added is known only there.
    pub fn is_native(&self) -> bool {
        !matches!(self, Self::Named(function) if !function.is_native())
    }
}
