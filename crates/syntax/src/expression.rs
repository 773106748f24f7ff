//! The expression of a derived column.

use crate::iri::Names;
use crate::token::{TokenKind, tokenize};
use crate::{BASE, Scope, SourceText, lower, sparql};
use eywa_model::{Diagnostic, Expr, Function, Iri, Result, Table, XSD, nearest};
use spargebra::algebra::{Expression, GraphPattern};
use spargebra::term::Variable;

/// Reads a SPARQL expression whose variables are the columns of `table`. An error has no place:
/// the caller knows where the text stands.
pub fn parse_expression(text: &str, table: &Table) -> Result<Expr> {
    let expr =
        read(SourceText::new(text, "")).map_err(|error| Diagnostic { place: None, ..error })?;
    let expr = lower(&expr, &mut TableScope(table))?;
    let mut random = None;
    expr.walk(&mut |expr| match expr {
        Expr::Call(Function::Named(function), _) if function.is_volatile() => {
            random = Some(function.name());
        }
        Expr::Call(Function::LabelledNode, _) => random = Some("BNODE"),
        _ => {}
    });
    match random {
        Some(function) => Err(Diagnostic::new(format!("a derived column cannot use {function}()"))
            .help("a row must be the same each time it is read; for an identifier, map {t.uuid}")),
        None => Ok(expr),
    }
}

fn read(text: SourceText) -> Result<Expression> {
    let mut names = Names::default();
    names.prefixes.insert("xsd".into(), XSD.into());
    let mut tokens = tokenize(text, true)?;
    for token in tokens.iter_mut().filter(|token| token.is_iri()) {
        *token = token.with(TokenKind::Iri, format!("<{}>", names.resolve(token, text)?));
    }
    sparql::parse_expression(text, tokens)
}

struct TableScope<'a>(&'a Table);

impl Scope for TableScope<'_> {
    fn variable(&mut self, variable: &Variable) -> Result<Expr> {
        self.0.column(variable.as_str()).map(Expr::Column).ok_or_else(|| {
            let names = self.0.columns.iter().skip(1).map(|column| column.name.as_str());
            let near = nearest(variable.as_str(), names, 1);
            let near = near.first().map(|name| format!("the nearest is ?{name}; "));
            Diagnostic::new(format!("{variable} is not a column")).help(format!(
                "{}an expression reads `columns` and the derived columns above it",
                near.unwrap_or_default()
            ))
        })
    }

    fn exists(&mut self, _: &GraphPattern) -> Result<Expr> {
        Err(Diagnostic::new("a derived column cannot use EXISTS")
            .help("it sees one row only; put the pattern in the query"))
    }

    fn base(&self) -> Option<Iri> {
        Some(BASE.into())
    }
}
