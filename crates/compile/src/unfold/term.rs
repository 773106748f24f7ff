//! What can be told of a mapping's terms before any row is seen.

use eywa_model::{Expr, Function, Table, Type, Value};
use std::hash::{Hash, Hasher};

/// A subject, predicate or object of a mapping, or a constant of the query.
#[derive(Clone, Copy)]
pub(super) struct MappedTerm<'a> {
    pub expr: &'a Expr,
    /// The type of a term that is a cell.
    cell: Option<Type>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sort {
    Iri,
    Blank,
    Literal,
}

impl PartialEq for MappedTerm<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for MappedTerm<'_> {}

impl Hash for MappedTerm<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl<'a> MappedTerm<'a> {
    /// A series of rows' blank nodes is one term, wherever a join of tables has put the position.
    fn identity(self) -> Result<(&'a Expr, Option<Type>), u64> {
        match self.expr {
            Expr::Call(Function::RowNode(origin), _) => Err(*origin),
            expr => Ok((expr, self.cell)),
        }
    }

    /// Whether its values are literals, if that is the same for all rows.
    pub fn is_literal(self) -> Option<bool> {
        self.sort().map(|sort| sort == Sort::Literal)
    }

    fn sort(self) -> Option<Sort> {
        match (self.expr, self.cell) {
            (_, Some(Type::Any)) | (Expr::Column(_), None) => None,
            (Expr::Const(Value::Iri(_)), _) => Some(Sort::Iri),
            (Expr::Const(value), _) if value.is_blank() => Some(Sort::Blank),
            (Expr::Const(_), _) | (_, Some(_)) => Some(Sort::Literal),
            (Expr::Call(function, arguments), None) => match function {
                Function::Template(_) | Function::Iri(_) => Some(Sort::Iri),
                Function::RowNode(_) | Function::ValueNode(_) => Some(Sort::Blank),
                Function::Named(named)
                    if matches!(named.name(), "STR" | "CONCAT" | "STRDT" | "STRLANG") =>
                {
                    Some(Sort::Literal)
                }
                Function::Coalesce => {
                    let mut sorts =
                        arguments.iter().map(|argument| Self::new(argument, None).sort());
                    sorts.next()?.filter(|first| sorts.all(|sort| sort == Some(*first)))
                }
                _ => None,
            },
        }
    }

    pub fn new(expr: &'a Expr, table: Option<&Table>) -> Self {
        let cell = match expr {
            Expr::Column(index) => {
                table.and_then(|table| table.columns.get(*index)).map(|column| column.kind)
            }
            Expr::Call(Function::RowId(_), _) => Some(Type::String),
            _ => None,
        };
        Self { expr, cell }
    }

    /// A rigid term can equal another rigid one only if they are the same expression.
    pub fn is_rigid(self) -> bool {
        matches!(self.expr, Expr::Const(_) | Expr::Call(Function::RowNode(_), _))
    }

    /// Whether no two rows give it the same value.
    pub fn identifies_row(self) -> bool {
        let is_id =
            |expr: &Expr| matches!(expr, Expr::Call(Function::RowNode(_) | Function::RowId(_), _));
        match self.expr {
            Expr::Call(Function::Template(template), cells) => {
                template.is_injective() && cells.iter().any(is_id)
            }
            expr => is_id(expr),
        }
    }

    /// False only if no two rows give the two terms the same value.
    pub fn may_equal(self, other: Self) -> bool {
        use Expr::{Call, Const};
        use Function::{RowNode, Template};
        if self.is_rigid() && other.is_rigid() {
            return self == other;
        }
        match (self.cell, other.cell, self.expr, other.expr) {
            // A column that is no table's, such as the end of a chain, may hold any term.
            (None, _, Expr::Column(_), _) | (_, None, _, Expr::Column(_)) => true,
            (.., Call(RowNode(_), _), _) | (.., Call(RowNode(_), _)) => false,
            (Some(Type::Any), ..) | (_, Some(Type::Any), ..) => true,
            (Some(one), Some(another), ..) => one == another,
            (Some(kind), _, _, Const(value)) | (_, Some(kind), Const(value), _) => {
                value.datatype().and_then(|iri| iri.rsplit('#').next()) == Some(kind.name())
            }
            (.., Call(Template(one), _), Call(Template(another), _)) => one.may_overlap(another),
            (.., Call(Template(template), _), Const(Value::Iri(iri)))
            | (.., Const(Value::Iri(iri)), Call(Template(template), _)) => template.may_give(iri),
            _ => self.sort().zip(other.sort()).is_none_or(|(one, another)| one == another),
        }
    }
}
