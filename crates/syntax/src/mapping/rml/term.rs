//! Term maps: how one term is made of a row's cells, and the expression that makes it.

use super::graph::{MappingGraph, spelt, unsupported};
use crate::excerpt;
use eywa_model::{Diagnostic, Expr, Function, NamedFunction, Result, Template, Type, Value, XSD};
use oxrdf::Term;

/// Where a term map stands, which limits the kinds of term that it may give.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TermPosition {
    Subject,
    /// A predicate, a class or a datatype.
    Name,
    Object,
    /// A language, or a side of a join's condition.
    Text,
}

pub(super) struct TermMap {
    text: TermText,
    kind: TermKind,
}

/// A reference is its index among those of the logical source.
enum TermText {
    Constant(Value),
    Reference(usize),
    /// The text before the first hole, then each hole with the text that follows it.
    Template(String, Vec<(usize, String)>),
    /// There is none, for the blank node with this number, which is new for each row.
    Fresh(usize),
}

enum TermKind {
    Iri,
    Blank,
    Literal,
    Typed(Box<TermMap>),
    Tagged(Box<TermMap>),
}

/// Reads the term maps of one triples map.
pub(super) struct TermReader<'a> {
    pub graph: &'a MappingGraph<'a>,
    /// Gives a reference's index.
    pub refer: &'a mut dyn FnMut(&str) -> usize,
    pub fresh_nodes: &'a mut usize,
}

/// What the terms of one triples map are made with.
pub(super) struct TermContext<'a> {
    /// The column of each reference, with its type.
    pub columns: &'a [(usize, Type)],
    pub base: &'a str,
    pub owner_iri: &'a str,
}

impl TermReader<'_> {
    /// The term maps of a property such as `objectMap`, and of its shortcut `object`.
    pub fn all(
        &mut self,
        owner: &Term,
        shortcut: &str,
        position: TermPosition,
    ) -> Result<Vec<TermMap>> {
        let constants = self
            .graph
            .all(owner, &[shortcut])
            .into_iter()
            .map(|term| TermMap::constant(term, position));
        let maps = self.graph.all(owner, &[&format!("{shortcut}Map")]);
        constants.chain(maps.into_iter().map(|node| self.read(node, position))).collect()
    }

    /// As `all`, where there may be one.
    pub fn one(
        &mut self,
        owner: &Term,
        shortcut: &str,
        position: TermPosition,
    ) -> Result<Option<TermMap>> {
        let mut all = self.all(owner, shortcut, position)?;
        match (all.pop(), all.is_empty()) {
            (only, true) => Ok(only),
            _ => {
                Err(Diagnostic::new(format!("it has more than one {shortcut} map"))
                    .help("keep one"))
            }
        }
    }

    pub fn reference(&mut self, text: &str) -> TermMap {
        TermMap { text: TermText::Reference((self.refer)(text)), kind: TermKind::Literal }
    }

    pub fn read(&mut self, node: &Term, position: TermPosition) -> Result<TermMap> {
        let graph = self.graph;
        let (constant, reference) =
            (graph.one(node, &["constant"])?, graph.text_of(node, &["reference", "column"])?);
        let (template, stated) =
            (graph.text_of(node, &["template"])?, graph.name_of(node, "termType")?);
        let is_object = position == TermPosition::Object;
        let annotations =
            graph.all(node, &["datatype", "datatypeMap", "language", "languageMap"]).len();
        let mut kind = match (&stated, constant) {
            (Some(("IRI", _)), _) | (None, Some(Term::NamedNode(_))) => TermKind::Iri,
            (Some(("BlankNode", _)), _) => TermKind::Blank,
            (Some(("Literal", _)), _) | (None, Some(_)) => TermKind::Literal,
            (Some((_, other)), _) => return Err(unsupported(&format!("the term type {other}"))),
            _ if position == TermPosition::Text
                || (is_object && (reference.is_some() || annotations > 0)) =>
            {
                TermKind::Literal
            }
            _ => TermKind::Iri,
        };
        kind.check(position)?;
        if annotations > usize::from(is_object && matches!(kind, TermKind::Literal)) {
            return Err(Diagnostic::new(
                "only a literal object has a datatype or a language, and only one",
            ));
        } else if let Some(datatype) = self.one(node, "datatype", TermPosition::Name)? {
            kind = TermKind::Typed(datatype.into());
        } else if let Some(language) = self.one(node, "language", TermPosition::Text)? {
            kind = TermKind::Tagged(language.into());
        }
        let text = match (constant, reference, template, &kind) {
            (Some(Term::NamedNode(_)), None, None, TermKind::Iri)
            | (
                Some(Term::Literal(_)),
                None,
                None,
                TermKind::Literal | TermKind::Typed(_) | TermKind::Tagged(_),
            ) => TermText::Constant(constant.map(|term| Value::from_term(term.as_ref())).into()),
            // Many mappings write an IRI as a string, and say so by the term type.
            (Some(Term::Literal(iri)), None, None, TermKind::Iri) => {
                TermText::Constant(Value::string(iri.value()))
            }
            (Some(other), None, None, _) => {
                return Err(Diagnostic::new(format!(
                    "the constant {} is not of its term type",
                    spelt(other)
                )));
            }
            (None, Some(reference), None, _) => TermText::Reference((self.refer)(reference)),
            (None, None, Some(template), _) => self.template(template)?,
            (None, None, None, TermKind::Blank) => {
                *self.fresh_nodes += 1;
                TermText::Fresh(*self.fresh_nodes)
            }
            _ => {
                let message = format!(
                    "a term map ({}) has not just one constant, reference or template",
                    graph.describe(node)
                );
                return Err(Diagnostic::new(message).help("give it one of the three"));
            }
        };
        Ok(TermMap { text, kind })
    }

    fn template(&mut self, template: &str) -> Result<TermText> {
        let invalid = || {
            Diagnostic::new(format!("the template \"{}\" is not valid", excerpt(template)))
                .at(self.graph.place_of(template))
                .help(r"a hole is {reference}; in Turtle, a brace or a backslash as text is \\{, \\} or \\\\")
        };
        // Texts and references take turns.
        let (mut pieces, mut piece, mut letters) = (Vec::new(), String::new(), template.chars());
        while let Some(letter) = letters.next() {
            match (letter, pieces.len() % 2 == 1) {
                ('\\', _) => piece.push(
                    letters.next().filter(|next| "{}\\".contains(*next)).ok_or_else(invalid)?,
                ),
                ('{', false) => pieces.push(std::mem::take(&mut piece)),
                ('}', true) if !piece.is_empty() => pieces.push(std::mem::take(&mut piece)),
                ('{' | '}', _) => return Err(invalid()),
                _ => piece.push(letter),
            }
        }
        pieces.push(piece);
        let (holes, []) = pieces[1..].as_chunks() else { return Err(invalid()) };
        let holes = holes.iter().map(|[reference, after]| ((self.refer)(reference), after.clone()));
        Ok(TermText::Template(pieces[0].clone(), holes.collect()))
    }
}

impl TermKind {
    fn check(&self, position: TermPosition) -> Result<()> {
        match (position, self) {
            (TermPosition::Subject, Self::Literal) => {
                Err(Diagnostic::new("a subject cannot be a literal"))
            }
            (TermPosition::Name, Self::Literal | Self::Blank) => {
                Err(Diagnostic::new("a predicate, a class or a datatype must be an IRI"))
            }
            _ => Ok(()),
        }
    }
}

fn call(name: &str, arguments: impl Into<Vec<Expr>>) -> Expr {
    NamedFunction::find(name)
        .map_or(Expr::NULL, |function| Expr::call(Function::Named(function), arguments))
}

fn string(text: &str) -> Expr {
    Expr::Const(Value::string(text))
}

impl TermMap {
    pub fn constant(term: &Term, position: TermPosition) -> Result<Self> {
        let kind = match term {
            Term::NamedNode(_) => TermKind::Iri,
            Term::Literal(_) => TermKind::Literal,
            Term::BlankNode(_) => {
                return Err(Diagnostic::new("a constant cannot be a blank node")
                    .help("a map stands after subjectMap, predicateMap or objectMap"));
            }
        };
        kind.check(position)?;
        Ok(Self { text: TermText::Constant(Value::from_term(term.as_ref())), kind })
    }

    /// The type of a term that is just a cell.
    pub fn cell(&self, context: &TermContext<'_>) -> Option<(usize, Type)> {
        if let TermText::Reference(index) = self.text { Some(context.columns[index]) } else { None }
    }

    pub fn expr(&self, context: &TermContext<'_>) -> Result<Expr> {
        let (text, cell) = (self.text(context), self.cell(context));
        let expr = match (&self.kind, &self.text) {
            (_, TermText::Fresh(number)) => {
                Expr::row_node(eywa_model::origin(&[context.owner_iri, &number.to_string()]))
            }
            (TermKind::Blank, _) => {
                Expr::call(Function::ValueNode(eywa_model::origin(&[context.owner_iri])), [text])
            }
            (TermKind::Iri, TermText::Template(prefix, holes)) if !holes.is_empty() => {
                iri_template(prefix, holes, context)
            }
            (TermKind::Iri, _) => {
                let appended = call("CONCAT", [string(context.base), text.clone()]);
                Expr::call(
                    Function::Coalesce,
                    [text, appended].map(|text| Expr::call(Function::Iri(None), [text])),
                )
            }
            (TermKind::Literal, TermText::Constant(value)) => Expr::Const(value.clone()),
            (TermKind::Literal, _) => cell.map_or(text, |(column, _)| Expr::Column(column)),
            (TermKind::Tagged(language), _) => {
                let language = language.text(context);
                let is_invalid = call("STRLANG", [string(""), language.clone()]) == Expr::NULL;
                if is_invalid { Expr::NULL } else { call("STRLANG", [text, language]) }
            }
            (TermKind::Typed(datatype), _) => match (datatype.expr(context)?, cell) {
                (Expr::Const(Value::Iri(iri)), Some((column, kind)))
                    if iri.strip_prefix(XSD) == Some(kind.name()) =>
                {
                    Expr::Column(column)
                }
                (datatype, _) => call("STRDT", [text, datatype]),
            },
        };
        if expr == Expr::NULL {
            let what =
                if matches!(self.kind, TermKind::Iri) { "IRI" } else { "language tag or datatype" };
            let shown = self.text(context).show(&|_| "…".into(), &Value::to_string);
            return Err(Diagnostic::new(format!(
                "the term map for {} has no valid {what}",
                excerpt(&shown)
            )));
        }
        Ok(expr)
    }

    /// Its text as a string, with no cell encoded.
    pub fn text(&self, context: &TermContext<'_>) -> Expr {
        let cell = |index: &usize| match context.columns[*index] {
            (column, Type::String) => Expr::Column(column),
            (column, _) => call("STR", [Expr::Column(column)]),
        };
        match &self.text {
            TermText::Constant(value) => call("STR", [Expr::Const(value.clone())]),
            TermText::Reference(index) => cell(index),
            TermText::Template(prefix, holes) => {
                let rest = holes.iter().flat_map(|(index, after)| [cell(index), string(after)]);
                let parts = [string(prefix)].into_iter().chain(rest);
                call("CONCAT", Vec::from_iter(parts.filter(|part| *part != string(""))))
            }
            TermText::Fresh(_) => Expr::NULL,
        }
    }
}

/// The template's IRI, or the base with the template after it where that is relative.
fn iri_template(prefix: &str, holes: &[(usize, String)], context: &TermContext<'_>) -> Expr {
    let with_prefix = |prefix: String| {
        // A scheme takes letters, and a port digits.
        let sample =
            |cell: &str| holes.iter().fold(prefix.clone(), |text, (_, after)| text + cell + after);
        ["x", "1"].iter().any(|cell| oxiri::Iri::parse(sample(cell)).is_ok()).then_some(())?;
        let cell = |(index, after): &(usize, String)| {
            let (column, kind) = context.columns[*index];
            (Expr::Column(column), (kind, after.clone()))
        };
        let (cells, holes): (Vec<_>, _) = holes.iter().map(cell).unzip();
        Some(Expr::Call(Function::Template(Template { prefix, holes }.into()), cells))
    };
    // Where the scheme comes from a cell, the row decides which of the two it is.
    let relative = with_prefix(format!("{}{prefix}", context.base));
    match with_prefix(prefix.to_owned()) {
        Some(absolute) if prefix.contains(':') => absolute,
        absolute => {
            Expr::call(Function::Coalesce, Vec::from_iter(absolute.into_iter().chain(relative)))
        }
    }
}
