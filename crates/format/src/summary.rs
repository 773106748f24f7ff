//! What a stream or a graph offers, in the words of a query.

use crate::names::printable;
use eywa_model::{Description, Expr, Function, MappedTriple, Offering, Pace, Value};
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt;

const RDF_TYPE: &str = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type";

/// A description, made ready to be shown.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Summary {
    pub iri: String,
    /// `stream` or `graph`.
    pub kind: &'static str,
    /// For a stream: `recorded`, `played` or `live`.
    pub pace: Option<&'static str>,
    pub source: String,
    /// The value `*` stands for each value of a column that the stream is split by.
    pub labels: BTreeMap<String, String>,
    /// Each column's name and type.
    pub columns: Vec<(String, &'static str)>,
    /// The prefixes that the patterns use.
    pub prefixes: Vec<(String, String)>,
    /// The triple patterns that one can ask for.
    pub patterns: Vec<String>,
    /// A query over a stream that runs as it is.
    pub example: Option<String>,
}

impl Summary {
    pub fn new(description: &Description) -> Self {
        let mut namer = Namer { description, variables: Vec::new() };
        let triples = description.mapping.triples.iter();
        let terms: Vec<_> = triples.map(|triple| namer.pattern(triple)).collect();
        let mut prefixes = description.mapping.prefixes.clone();
        prefixes.retain(|(prefix, _)| {
            terms.iter().flatten().any(|term| term.starts_with(&format!("{prefix}:")))
        });
        let mut labels = description.labels.clone();
        if let Offering::Stream { split_by, .. } = &description.offering {
            labels.extend(split_by.iter().map(|column| (column.clone(), "*".to_owned())));
        }
        let several = description.tables.len() > 1;
        let columns = description.tables.iter().flat_map(|table| {
            let owner = if several { format!("{}.", table.name) } else { String::new() };
            let columns = table.columns.iter().skip(1);
            columns.map(move |column| (format!("{owner}{}", column.name), column.kind.name()))
        });
        Self {
            iri: description.iri.to_string(),
            kind: if description.pace().is_some() { "stream" } else { "graph" },
            pace: description.pace().map(|pace| match pace {
                Pace::Recorded => "recorded",
                Pace::Played => "played",
                Pace::Clocked | Pace::Data => "live",
            }),
            source: description.source_name.clone(),
            labels,
            columns: columns.collect(),
            patterns: terms.iter().map(|terms| format!("{} .", terms.join(" "))).collect(),
            example: example(description, &prefixes, &terms),
            prefixes,
        }
    }
}

/// Asks for the values of each row as it comes. A window of one row keeps rows from mixing.
fn example(
    description: &Description,
    prefixes: &[(String, String)],
    terms: &[[String; 3]],
) -> Option<String> {
    description.pace()?;
    let mut selected: Vec<&str> = Vec::new();
    let mut patterns = String::new();
    for (triple, names) in description.mapping.triples.iter().zip(terms) {
        if triple.is_constant() {
            continue;
        }
        patterns += &format!("    {} .\n", names.join(" "));
        for (term, name) in triple.terms.iter().zip(names) {
            let hidden = matches!(term, Expr::Const(_) | Expr::Call(Function::RowNode(_), _));
            if !hidden && !selected.contains(&&**name) {
                selected.push(name);
            }
        }
    }
    let prefixes: String =
        prefixes.iter().map(|(prefix, iri)| format!("PREFIX {prefix}: <{iri}>\n")).collect();
    let selected = if selected.is_empty() { "*".to_owned() } else { selected.join(" ") };
    let window = format!("FROM NAMED WINDOW <latest> ON <{}> [ROWS 1]", description.iri);
    let body = format!("WHERE {{\n  WINDOW <latest> {{\n{patterns}  }}\n}}");
    (!patterns.is_empty()).then(|| format!("{prefixes}SELECT {selected}\n{window}\n{body}\n"))
}

/// Gives each term of a mapping that depends on the row a variable of its own.
struct Namer<'a> {
    description: &'a Description,
    variables: Vec<(usize, &'a Expr, String)>,
}

impl<'a> Namer<'a> {
    fn pattern(&mut self, triple: &'a MappedTriple) -> [String; 3] {
        let mut terms = triple.terms.each_ref().map(|term| self.term(triple.table, term));
        if triple.terms[1] == Expr::Const(Value::iri(RDF_TYPE)) {
            terms[1] = "a".to_owned();
        }
        terms
    }

    fn term(&mut self, table: usize, term: &'a Expr) -> String {
        match term {
            Expr::Const(Value::Iri(iri)) => {
                return eywa_model::prefixed(iri, &self.description.mapping.prefixes);
            }
            Expr::Const(value) => return value.to_string(),
            _ => {}
        }
        if let Some((.., name)) = self.variables.iter().find(|v| (v.0, v.1) == (table, term)) {
            return name.clone();
        }
        let column = |term: &Expr| match term {
            Expr::Column(index @ 1..) => self.description.tables.get(table)?.columns.get(*index),
            _ => None,
        };
        let stem = match term {
            Expr::Call(_, cells) => cells.iter().find_map(column).map(|c| format!("{}Iri", c.name)),
            _ => column(term).map(|column| column.name.clone()),
        };
        let stem = stem.unwrap_or_else(|| "node".to_owned());
        let stem = format!("?{}", stem.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
        let (mut name, mut number) = (stem.clone(), 1);
        while self.variables.iter().any(|(.., taken)| *taken == name) {
            number += 1;
            name = format!("{stem}{number}");
        }
        self.variables.push((table, term, name.clone()));
        name
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pace = self.pace.map(|pace| format!("{pace} ")).unwrap_or_default();
        writeln!(f, "<{}>", printable(&self.iri))?;
        let mut section = |title: &str, lines: Vec<String>| {
            let titles = std::iter::once(title).chain(std::iter::repeat(""));
            let mut lines = titles.zip(lines).filter(|(_, line)| !line.is_empty());
            lines.try_for_each(|(title, line)| writeln!(f, "  {title:<10}{}", printable(&line)))
        };
        let labels: Vec<_> = self.labels.iter().map(|(k, v)| format!("{k}={v}")).collect();
        let columns: Vec<_> = self.columns.iter().map(|(n, t)| format!("{n} ({t})")).collect();
        let prefixes = self.prefixes.iter().map(|(prefix, iri)| format!("{prefix}: <{iri}>"));
        section("kind", vec![format!("{pace}{} on {}", self.kind, self.source)])?;
        section("labels", vec![labels.join(", ")])?;
        section("columns", vec![columns.join(", ")])?;
        section("prefixes", prefixes.collect())?;
        section("patterns", self.patterns.clone())
    }
}
