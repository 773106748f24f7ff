//! Reads a mapping's Turtle into triples whose terms name cells, before any table is known.

use super::file::{Budget, place_of};
use crate::{BASE, SourceText, excerpt, resolve_iri};
use eywa_model::{Diagnostic, Place, Result, Value};
use oxrdf::{Literal, Term};
use oxttl::{TurtleParser, TurtleSyntaxError};
use std::collections::{HashMap, HashSet};

const S2SML: &str = "http://iot.soton.ac.uk/s2s/s2sml#";

/// `table.column`
pub(super) struct ColumnReference {
    pub table: String,
    pub column: String,
}

pub(super) enum TemplatePart {
    Constant(Value),
    Cell(ColumnReference),
    /// The text before the first hole, then each hole with the text that follows it.
    Template(String, Vec<(ColumnReference, String)>),
    Blank(String),
}

pub(super) struct Document<'a> {
    text: SourceText<'a>,
    pub triples: Vec<[TemplatePart; 3]>,
    pub prefixes: Vec<(String, String)>,
}

impl TemplatePart {
    pub fn cells(&self) -> Vec<&ColumnReference> {
        match self {
            Self::Cell(cell) => vec![cell],
            Self::Template(_, holes) => holes.iter().map(|(cell, _)| cell).collect(),
            Self::Constant(_) | Self::Blank(_) => Vec::new(),
        }
    }
}

impl<'a> Document<'a> {
    pub fn read(text: &'a str, file: &'a str) -> Result<Self> {
        let text = SourceText::new(text, file);
        let mut document = Self { text, triples: Vec::new(), prefixes: Vec::new() };
        let (mut budget, text) = (Budget::new(text)?, text.content);
        // With a base, the parser would resolve an IRI that is nothing but one hole.
        let parser = TurtleParser::new().lenient().with_prefix("", BASE);
        let mut parser = parser.map_err(|e| Diagnostic::new(e.to_string()))?.for_slice(text);
        let mut labels = BlankLabels::of(text);
        for triple in parser.by_ref() {
            let triple = triple.map_err(|error| document.syntax_error(&error))?;
            budget.spend(&triple)?;
            let mut part = |term: Term| match term {
                Term::NamedNode(iri) => document.iri(iri.as_str()),
                Term::BlankNode(blank) => Ok(TemplatePart::Blank(labels.stable(blank.as_str()))),
                Term::Literal(literal) => document.literal(&literal),
            };
            let (subject, predicate) = (triple.subject.into(), triple.predicate.into());
            let parts = [part(subject)?, part(predicate)?, part(triple.object)?];
            document.triples.push(parts);
        }
        let declared = parser.prefixes().filter(|prefix| *prefix != ("", BASE));
        document.prefixes = declared.map(|(name, iri)| (name.into(), iri.into())).collect();
        document.prefixes.sort();
        Ok(document)
    }

    pub fn place_of(&self, needle: &str) -> Place {
        place_of(self.text, needle)
    }

    pub fn place_of_cell(&self, cell: &ColumnReference) -> Place {
        self.place_of(&format!("{}.{}", cell.table, cell.column))
    }

    fn syntax_error(&self, error: &TurtleSyntaxError) -> Diagnostic {
        let offset = usize::try_from(error.location().start.offset).unwrap_or(usize::MAX);
        let rest = self.text.content.get(offset..).unwrap_or_default();
        let word = rest.split_whitespace().next().unwrap_or_default();
        let help = if word.starts_with('"') && word.contains("literalMap") {
            "a literalMap can only be an object; make a subject or a predicate from a cell with a \
             template, as in <http://example.org/{table.column}>"
        } else if word.contains('{') && !word.starts_with('<') {
            "a template needs angle brackets, as in <http://example.org/{table.column}>"
        } else {
            "a mapping is Turtle, whose IRIs may hold {table.column}"
        };
        Diagnostic::new(format!("the mapping is not valid: {}", error.message()))
            .at(self.text.place(offset))
            .help(help)
    }

    fn cell(&self, name: &str) -> Result<ColumnReference> {
        match name.split_once('.') {
            Some((table, column)) if !table.is_empty() && !column.is_empty() => {
                Ok(ColumnReference { table: table.into(), column: column.into() })
            }
            _ => Err(Diagnostic::new(format!("`{}` does not name a cell", excerpt(name)))
                .at(self.place_of(name))
                .help("write the table, a dot and the column, as in `readings.value`")),
        }
    }

    fn literal(&self, literal: &Literal) -> Result<TemplatePart> {
        let datatype = literal.datatype().as_str();
        match datatype.strip_prefix(S2SML) {
            Some("literalMap") => self.cell(literal.value()).map(TemplatePart::Cell),
            Some(other) => Err(Diagnostic::new(format!("S2SML has no `{}`", excerpt(other)))
                .at(self.place_of(datatype))
                .help("a cell's value is \"table.column\"^^s2sml:literalMap")),
            None if datatype.ends_with("literalMap") => {
                Err(Diagnostic::new(format!("<{}> is not in S2SML's namespace", excerpt(datatype)))
                    .at(self.place_of(datatype))
                    .help(format!("write @prefix s2sml: <{S2SML}> .")))
            }
            None if literal.language().is_some() => {
                Ok(TemplatePart::Constant(Value::from_literal(literal.as_ref())))
            }
            None => {
                Ok(TemplatePart::Constant(Value::typed(literal.value(), &self.absolute(datatype)?)))
            }
        }
    }

    fn absolute(&self, iri: &str) -> Result<String> {
        match oxiri::Iri::parse(iri) {
            Ok(_) => Ok(iri.into()),
            Err(_) => Ok(resolve_iri(iri).map_err(|e| e.at(self.place_of(iri)))?.to_string()),
        }
    }

    fn iri(&self, iri: &str) -> Result<TemplatePart> {
        if !iri.contains(['{', '}']) {
            return Ok(TemplatePart::Constant(Value::iri(&self.absolute(iri)?)));
        }
        let (prefix, holes) = self.split(iri)?;
        let bare = prefix.is_empty() && matches!(&*holes, [(_, after)] if after.is_empty());
        // A scheme takes letters, and a port digits.
        let samples = ["x", "1"].map(|cell| {
            holes.iter().fold(prefix.clone(), |filled, (_, after)| filled + cell + after)
        });
        if bare || samples.iter().any(|sample| oxiri::Iri::parse(&**sample).is_ok()) {
            return Ok(TemplatePart::Template(prefix, holes));
        }
        let [sample, _] = samples;
        resolve_iri(&sample).map_err(|error| {
            let message = format!("the template <{}> gives no IRI", excerpt(iri));
            Diagnostic { message, ..error }.at(self.place_of(iri))
        })?;
        let resolved = oxiri::Iri::parse_unchecked(BASE).resolve_unchecked(iri);
        self.split(resolved.as_str()).map(|(prefix, holes)| TemplatePart::Template(prefix, holes))
    }

    fn split(&self, template: &str) -> Result<(String, Vec<(ColumnReference, String)>)> {
        let unpaired = || {
            Diagnostic::new(format!("the braces in <{}> do not pair up", excerpt(template)))
                .at(self.place_of(template))
                .help("a hole is {table.column}; a brace as text is %7B or %7D")
        };
        let mut pieces = template.split('{');
        let prefix = pieces.next().filter(|prefix| !prefix.contains('}')).ok_or_else(unpaired)?;
        let holes = pieces.map(|piece| match piece.split_once('}') {
            Some((name, after)) if !after.contains('}') => Ok((self.cell(name)?, after.into())),
            _ => Err(unpaired()),
        });
        Ok((prefix.into(), holes.collect::<Result<_>>()?))
    }
}

/// The parser gives `[]` a random label, but a row's blank nodes must be the same in every run.
struct BlankLabels<'a> {
    written: HashSet<&'a str>,
    anonymous: HashMap<String, usize>,
}

impl<'a> BlankLabels<'a> {
    fn of(text: &'a str) -> Self {
        let written = text.split("_:").skip(1).map(hex_start).collect();
        Self { written, anonymous: HashMap::new() }
    }

    fn stable(&mut self, label: &str) -> String {
        if hex_start(label) != label || self.written.contains(label) {
            return label.into();
        }
        let next = self.anonymous.len() + 1;
        format!("[{}]", self.anonymous.entry(label.into()).or_insert(next))
    }
}

/// Random labels are all hexadecimal digits.
fn hex_start(text: &str) -> &str {
    text.split(|c: char| !c.is_ascii_hexdigit()).next().unwrap_or_default()
}
