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
        match (self.expr, self.cell) {
            (Expr::Const(value), _) => Some(value.is_literal()),
            (Expr::Call(Function::Template(_) | Function::RowNode(_), _), _) => Some(false),
            (_, None | Some(Type::Any)) => None,
            (_, Some(_)) => Some(true),
        }
    }

    pub fn new(expr: &'a Expr, table: Option<&Table>) -> Self {
        let cell = match expr {
            Expr::Column(index) => Some(
                table.and_then(|table| table.columns.get(*index)).map_or(Type::Any, |c| c.kind),
            ),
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
            (.., Call(RowNode(_), _), _) | (.., Call(RowNode(_), _)) => false,
            (Some(Type::Any), ..) | (_, Some(Type::Any), ..) => true,
            (Some(one), Some(another), ..) => one == another,
            (Some(kind), _, _, Const(value)) | (_, Some(kind), Const(value), _) => {
                value.datatype().and_then(|iri| iri.rsplit('#').next()) == Some(kind.name())
            }
            (.., Call(Template(one), _), Call(Template(another), _)) => one.may_overlap(another),
            (.., Call(Template(template), _), Const(Value::Iri(iri)))
            | (.., Const(Value::Iri(iri)), Call(Template(template), _)) => template.may_give(iri),
            _ => false,
        }
    }
}
