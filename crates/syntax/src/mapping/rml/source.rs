//! Logical sources: where a triples map's rows are, and which cells it reads of them.

use super::graph::{MappingGraph, RML, unsupported};
use eywa_model::{Diagnostic, Result};
use oxrdf::Term;

/// Rows that one or more triples maps read.
#[derive(Clone, Debug)]
pub struct LogicalSource {
    /// Tells it from the mapping's other sources. For a database it is the table's name.
    pub name: String,
    pub origin: RowOrigin,
    /// For JSON, the JSONPath whose matches are the rows.
    pub iterator: Option<String>,
    /// JSON values keep their types. In the older vocabulary all are strings.
    pub keeps_types: bool,
    pub references: Vec<Reference>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RowOrigin {
    /// A path from the mapping's folder, or else from the working directory.
    File {
        path: String,
        is_beside_mapping: bool,
    },
    Table(String),
    /// The mapping's own words for something that Eywa cannot open.
    Other(String),
}

/// A column of a logical source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub name: String,
    /// For JSON, the JSONPath from the row.
    pub path: Option<String>,
    /// It can have several values.
    pub is_list: bool,
}

impl LogicalSource {
    pub(super) fn read(graph: &MappingGraph<'_>, map: &Term) -> Result<Self> {
        let node = graph.one(map, &["logicalSource", "logicalTable"])?;
        let node = node.ok_or_else(|| Diagnostic::new("it has no logical source or table"))?;
        let (mut iterator, mut table) =
            (graph.text_of(node, &["iterator"])?, graph.text_of(node, &["tableName"])?);
        match graph.name_of(node, "referenceFormulation")? {
            Some(("JSONPath", _)) => iterator = iterator.or(Some("$")),
            Some(("SQL2008Table", _)) => table = iterator.take().or(table),
            Some(("CSV" | "SQL2008", _)) => iterator = None,
            Some((_, other)) => {
                return Err(unsupported(&format!("the reference formulation {other}")));
            }
            None if iterator.is_none_or(|path| path.starts_with('$')) => {}
            None => {
                return Err(Diagnostic::new("its iterator has no reference formulation")
                    .help("add rml:referenceFormulation rml:JSONPath"));
            }
        }
        let file = |path: &str, is_beside_mapping| match path.contains("://") {
            true => RowOrigin::Other(format!("the URL {}", crate::excerpt(path))),
            false => RowOrigin::File { path: path.into(), is_beside_mapping },
        };
        let origin = match (table, graph.one(node, &["source"])?) {
            (Some(table), _) => RowOrigin::Table(unquoted(table)),
            (_, Some(Term::Literal(path))) => file(path.value(), true),
            (_, Some(source)) if let Some(path) = graph.text_of(source, &["path"])? => match graph
                .one(
                source,
                &["root"],
            )? {
                Some(Term::Literal(root)) => file(&format!("{}/{path}", root.value()), true),
                _ => file(
                    path,
                    !matches!(graph.name_of(source, "root")?, Some(("CurrentWorkingDirectory", _))),
                ),
            },
            (_, Some(source)) => RowOrigin::Other(graph.describe(source)),
            (None, None) => RowOrigin::Other("a logical source with no `source`".into()),
        };
        let name = match &origin {
            RowOrigin::Table(name) | RowOrigin::Other(name) => name.clone(),
            RowOrigin::File { path, .. } => {
                let stem = std::path::Path::new(path).file_stem().unwrap_or_default();
                stem.to_string_lossy().into_owned()
            }
        };
        let keeps_types = graph.has(map, &format!("{RML}logicalSource"));
        Ok(Self {
            name,
            origin,
            iterator: iterator.map(standard_path),
            keeps_types,
            references: Vec::new(),
        })
    }

    pub(super) fn has_rows_of(&self, other: &Self) -> bool {
        (&self.origin, &self.iterator, self.keeps_types)
            == (&other.origin, &other.iterator, other.keeps_types)
    }

    /// The index of a reference, which is added if it is new. `serial` is new for each call.
    pub(super) fn refer(&mut self, text: &str, serial: usize) -> usize {
        let mut reference = match (&self.origin, &self.iterator) {
            (_, Some(_)) => Reference::of_json(&standard_path(text)),
            (RowOrigin::Table(_), _) => {
                Reference { name: unquoted(text), path: None, is_list: false }
            }
            _ => Reference { name: text.into(), path: None, is_list: false },
        };
        // Each use of a list is a column of its own, so that two in one triple give every pair.
        let is_taken = |own: &Reference| {
            own.name == reference.name && (own.is_list || own.path != reference.path)
        };
        if self.references.iter().any(is_taken) {
            reference.name = format!("{} ({serial})", reference.name);
        }
        self.references.iter().position(|own| *own == reference).unwrap_or_else(|| {
            self.references.push(reference);
            self.references.len() - 1
        })
    }
}

impl Reference {
    /// The older vocabulary leaves out the `$`, and takes any character in a key.
    fn of_json(text: &str) -> Self {
        let rest = match text.as_bytes() {
            [b'$' | b'@'] | [b'$' | b'@', b'.' | b'[', ..] => text[1..].to_owned(),
            [b'[', ..] => text.to_owned(),
            _ => format!(".{text}"),
        };
        let is_keys = rest.starts_with('.') && !rest.contains(['[', '*']) && !rest.contains("..");
        if is_keys {
            let quoted = |key: &str| match key.starts_with(|c: char| c.is_ascii_alphabetic())
                && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            {
                true => format!(".{key}"),
                false => format!("['{}']", key.replace('\\', "\\\\").replace('\'', "\\'")),
            };
            let path = format!("${}", String::from_iter(rest[1..].split('.').map(quoted)));
            return Self { name: rest[1..].into(), path: Some(path), is_list: false };
        }
        let unquoted: String = rest.split(['\'', '"']).step_by(2).collect();
        let is_list = unquoted.contains(['*', '?', ':', ',']) || unquoted.contains("..");
        let key = rest
            .strip_prefix("['")
            .and_then(|key| key.strip_suffix("']"))
            .filter(|key| !key.contains('\''));
        let name = key.or(rest.strip_prefix('.')).unwrap_or(text);
        Self { name: name.into(), path: Some(format!("${rest}")), is_list }
    }
}

/// A JSONPath without the dot that many mappings put before a bracket, as in `$.readings.[*]`.
fn standard_path(path: &str) -> String {
    let (mut standard, mut quote) = (String::new(), None);
    for letter in path.trim().chars() {
        match (letter, quote) {
            ('[', None) if standard.ends_with('.') && !standard.ends_with("..") => {
                standard.pop();
            }
            ('\'' | '"', None) => quote = Some(letter),
            _ if quote == Some(letter) && !standard.ends_with('\\') => quote = None,
            _ => {}
        }
        standard.push(letter);
    }
    standard
}

/// An SQL identifier without its quotes.
fn unquoted(name: &str) -> String {
    let within = |open: char, close: char| name.strip_prefix(open)?.strip_suffix(close);
    match within('"', '"') {
        Some(inner) => inner.replace("\"\"", "\""),
        None => within('`', '`').unwrap_or(name).into(),
    }
}
