//! Lifts the stream clauses of RSP-QL, C-SPARQL and CQELS out of a query, and leaves plain SPARQL
//! in which every IRI is absolute.

mod cursor;
mod header;
mod length;
mod spelling;
mod window;

pub use spelling::Spellings;

use crate::token::{Token, TokenKind, tokenize};
use crate::{BASE, Query, SourceText, WindowClause, limits, sparql};
use cursor::TokenCursor;
use eywa_model::{Diagnostic, Iri, Labels, Result, Selector, nearest};
use header::{QueryHeader, operator};
use std::collections::HashSet;

const DECLARE: &str = "declare a window as in FROM NAMED WINDOW :w ON <stream> [RANGE 10s], and \
                       read it with WINDOW :w { … }";

/// Reads a query in any of the three dialects. `file` is its name in messages.
///
/// ```
/// let text = "SELECT ?o FROM NAMED WINDOW :w ON <doors> [RANGE 5s] { WINDOW :w { ?s ?p ?o } }";
/// let query = eywa_syntax::parse_query(text, "doors.rq")?;
/// assert_eq!(query.windows[0].window.to_string(), "[RANGE 5s]");
/// # Ok::<(), eywa_model::Diagnostic>(())
/// ```
pub fn parse_query(text: &str, file: &str) -> Result<Query> {
    let text = SourceText::new(text, file);
    let tokens = tokenize(text, false)?;
    let mut cursor = TokenCursor { text, rest: &tokens };
    let header = QueryHeader::read(&mut cursor)?;
    let mut lifter = Lifter::new(cursor, header);
    lifter.form()?;
    lifter.body()?;
    let Lifter {
        header,
        plain,
        windows,
        default_graphs,
        named_graphs,
        ontologies,
        mentions,
        warnings,
        ..
    } = lifter;
    let sparql = sparql::parse(text, &plain, &header.names.base)?;

    let places = text.places(mentions.iter().map(|(_, offset)| *offset));
    Ok(Query {
        file: file.into(),
        name: header.name,
        operator: header.operator,
        sparql,
        windows,
        default_graphs,
        named_graphs,
        ontologies,
        prefixes: header.names.prefixes.into_iter().collect(),
        mentions: mentions.iter().map(|(iri, _)| iri.clone()).zip(places).collect(),
        spellings: Spellings::new(text, &tokens),
        warnings,
    })
}

struct Lifter<'a, 't> {
    cursor: TokenCursor<'a, 't>,
    header: QueryHeader,
    plain: Vec<Token<'a>>,
    windows: Vec<WindowClause>,
    /// The names that were made up for windows.
    unnamed: Vec<Iri>,
    default_graphs: Vec<Iri>,
    named_graphs: Vec<Iri>,
    ontologies: Vec<Iri>,
    mentions: Vec<(Iri, usize)>,
    mentioned: HashSet<Iri>,
    warnings: Vec<Diagnostic>,
    /// The bytes of all IRIs so far, written in full.
    expanded: usize,
    /// The depths at which a closing brace must be doubled.
    doubled: Vec<usize>,
}

impl<'a, 't> Lifter<'a, 't> {
    fn new(cursor: TokenCursor<'a, 't>, header: QueryHeader) -> Self {
        Self {
            cursor,
            header,
            plain: Vec::new(),
            windows: Vec::new(),
            unnamed: Vec::new(),
            default_graphs: Vec::new(),
            named_graphs: Vec::new(),
            ontologies: Vec::new(),
            mentions: Vec::new(),
            mentioned: HashSet::new(),
            warnings: Vec::new(),
            expanded: 0,
            doubled: Vec::new(),
        }
    }

    /// SELECT, CONSTRUCT or ASK, and the operator that may follow it.
    fn form(&mut self) -> Result<()> {
        let cursor = &mut self.cursor;
        if cursor.sees(&["DESCRIBE"]) {
            return Err(cursor
                .error("DESCRIBE is not supported")
                .help("write the triples that you want with CONSTRUCT"));
        }
        let help = "a query is PREFIX declarations, then SELECT ?x FROM NAMED WINDOW … WHERE { … }";
        let form = cursor.next_if(|token| token.is_any(&["SELECT", "CONSTRUCT", "ASK"]));
        let form = form.ok_or_else(|| cursor.expected("SELECT, CONSTRUCT or ASK", help))?;
        let distinct = cursor.next_if(|token| token.is_any(&["DISTINCT", "REDUCED"]));
        self.plain.extend([form].into_iter().chain(distinct).cloned());
        if let Some(operator) = cursor.rest.first().and_then(operator) {
            if self.header.operator.replace(operator).is_some_and(|other| other != operator) {
                return Err(cursor
                    .error("the header names another operator")
                    .help("keep one of the two, or write REGISTER QUERY"));
            }
            cursor.next();
        }
        Ok(())
    }

    fn body(&mut self) -> Result<()> {
        let text = self.cursor.text;
        while let Some(token) = self.cursor.next() {
            if token.is("FROM") && token.depth == 0 {
                self.dataset_clause(token)?;
            } else if token.is("FROM") {
                return Err(text
                    .error(token.start, "FROM cannot stand within brackets")
                    .help("put every FROM before the outermost WHERE; subqueries share them"));
            } else if token.is("STREAM") && token.depth > 0 {
                let name = self.unnamed_window(token, false)?;
                self.open_window(token, &name);
            } else if token.is("WINDOW") && token.depth > 0 {
                self.window_pattern(token)?;
            } else if token.is("GRAPH") {
                self.graph_pattern(token)?;
            } else if token.is("SERVICE") {
                return Err(text.error(token.start, "SERVICE is not supported").help(
                    "nothing is ever fetched: offer the data as a [[graph]] in a node file, and \
                     read it with GRAPH",
                ));
            } else if token.is_iri() {
                let iri = self.mention(token)?;
                self.plain.push(token.with(TokenKind::Iri, format!("<{iri}>")));
            } else {
                if token.is("}") && self.doubled.pop_if(|depth| *depth == token.depth).is_some() {
                    self.plain.push(token.clone());
                }
                self.plain.push(token.clone());
            }
        }
        Ok(())
    }

    fn mention(&mut self, token: &Token) -> Result<Iri> {
        let iri = self.header.names.resolve(token, self.cursor.text)?;
        self.expanded += iri.len();
        limits::LENGTH.check(self.expanded, self.cursor.text, token.start)?;
        if self.mentioned.insert(iri.clone()) {
            self.mentions.push((iri.clone(), token.start));
        }
        Ok(iri)
    }

    fn iri(&mut self, what: &str, help: &str) -> Result<Iri> {
        let token = self.cursor.iri(what, help)?;
        self.mention(token)
    }

    /// What follows FROM.
    fn dataset_clause(&mut self, from: &Token) -> Result<()> {
        let named = self.cursor.eat(&["NAMED"]);
        if self.cursor.eat(&["STREAM"]) {
            return self.unnamed_window(from, true).map(drop);
        }
        if named && self.cursor.eat(&["WINDOW"]) {
            return self.named_window(from);
        }
        let is_ontology = !named && self.cursor.eat(&["ONTOLOGY"]);
        let graph = match is_ontology {
            true => self.iri(
                "the ontology's IRI",
                "offer it as a [[graph]], and write FROM ONTOLOGY <its IRI>",
            )?,
            false => self.iri("a graph's IRI, STREAM, ONTOLOGY or NAMED WINDOW", DECLARE)?,
        };
        if self.cursor.sees(&["[", "ON"]) {
            return Err(self.cursor.error("a graph has no window").help(DECLARE));
        }
        let graphs = match (is_ontology, named) {
            (true, _) => &mut self.ontologies,
            (_, true) => &mut self.named_graphs,
            _ => &mut self.default_graphs,
        };
        if !graphs.contains(&graph) {
            graphs.push(graph);
        }
        limits::GRAPHS.check(graphs.len(), self.cursor.text, from.start)
    }

    fn named_window(&mut self, from: &Token) -> Result<()> {
        let start = self.cursor.offset();
        let name = self.iri("the window's name, such as :w", DECLARE)?;
        if let Some(first) = self.windows.iter().find(|clause| clause.name == name) {
            let message = format!("the window <{name}> is declared twice");
            let help = format!("the first is on line {}; rename one", first.place.line);
            return Err(self.cursor.text.error(start, message).help(help));
        }
        self.cursor.expect("ON", DECLARE)?;
        self.cursor.eat(&["STREAM"]);
        let (streams, window) =
            (self.streams()?, window::window(&mut self.cursor, &mut self.warnings)?);
        let place = self.cursor.text.place(from.start);
        self.windows.push(WindowClause { name, streams, window, in_default_graph: false, place });
        limits::WINDOWS.check(self.windows.len(), self.cursor.text, from.start)
    }

    /// What follows STREAM in C-SPARQL and CQELS. Equal clauses are one window.
    fn unnamed_window(&mut self, first: &Token, in_default_graph: bool) -> Result<Iri> {
        let (streams, window) =
            (self.streams()?, window::window(&mut self.cursor, &mut self.warnings)?);
        let equal = self.windows.iter().find(|clause| {
            (&clause.streams, &clause.window) == (&streams, &window)
                && clause.in_default_graph == in_default_graph
                && self.unnamed.contains(&clause.name)
        });
        if let Some(clause) = equal {
            return Ok(clause.name.clone());
        }
        let name: Iri = format!("{BASE}.window/{}", self.unnamed.len() + 1).into();
        self.unnamed.push(name.clone());
        let place = self.cursor.text.place(first.start);
        let clause = WindowClause { name: name.clone(), streams, window, in_default_graph, place };
        self.windows.push(clause);
        limits::WINDOWS.check(self.windows.len(), self.cursor.text, first.start)?;
        Ok(name)
    }

    fn streams(&mut self) -> Result<Selector> {
        const LABELS: &str = r#"write LABELS(sensor_type = "traffic", location = "aarhus")"#;
        if !self.cursor.eat(&["LABELS"]) {
            let help = "name one stream by its IRI, or many with LABELS(key = \"value\")";
            return self.iri("a stream's IRI", help).map(Selector::Iri);
        }
        let (cursor, mut labels) = (&mut self.cursor, Labels::new());
        cursor.expect("(", LABELS)?;
        loop {
            let (start, key) = (cursor.offset(), cursor.name("a label's key", LABELS)?);
            cursor.expect("=", LABELS)?;
            if labels.insert(key, cursor.name("a label's value", LABELS)?).is_some() {
                return Err(cursor.text.error(start, "this label is given twice").help(
                    "a stream has one value for each key; for either of two, use two windows",
                ));
            }
            if !cursor.eat(&[","]) {
                return cursor.expect(")", LABELS).map(|()| Selector::Labels(labels.into()));
            }
        }
    }

    fn open_window(&mut self, keyword: &Token<'a>, name: &str) {
        self.plain.push(keyword.with(TokenKind::Word, "SERVICE"));
        self.plain.push(keyword.with(TokenKind::Iri, format!("<{name}>")));
    }

    /// What follows WINDOW.
    fn window_pattern(&mut self, keyword: &Token<'a>) -> Result<()> {
        let (text, start) = (self.cursor.text, self.cursor.offset());
        if let Some(variable) = self.cursor.next_if(|token| token.kind == TokenKind::Variable) {
            if self.windows.iter().all(|clause| clause.in_default_graph) {
                return Err(text.error(start, "the query has no named window").help(DECLARE));
            }
            if !self.cursor.sees(&["{"]) {
                return Err(self.cursor.expected("`{`", DECLARE));
            }
            self.plain.extend(sparql::variable_window(keyword, variable));
            self.doubled.push(keyword.depth);
            return Ok(());
        }
        let name = self.iri("a window's name or a variable", DECLARE)?;
        let declared = self.windows.iter().map(|clause| &clause.name);
        let declared: Vec<_> = declared.filter(|name| !self.unnamed.contains(name)).collect();
        if !declared.contains(&&name) {
            let help = match nearest(&name, declared.into_iter().map(|name| &**name), 1).first() {
                Some(near) => format!("the nearest declared one is <{near}>"),
                None => DECLARE.into(),
            };
            return Err(text
                .error(start, format!("the window <{name}> is not declared"))
                .help(help));
        }
        self.open_window(keyword, &name);
        Ok(())
    }

    /// GRAPH also reads a window by its name, or a C-SPARQL window by its stream's.
    fn graph_pattern(&mut self, keyword: &Token<'a>) -> Result<()> {
        let Some(token) = self.cursor.next_if(|token| token.is_iri()) else {
            self.plain.push(keyword.clone());
            return Ok(());
        };
        let iri = self.mention(token)?;
        let stream = Selector::Iri(iri.clone());
        let mut meant = self.windows.iter().filter(|clause| {
            clause.name == iri || (clause.in_default_graph && clause.streams == stream)
        });
        match (meant.next().map(|clause| clause.name.clone()), meant.next()) {
            (None, _) => {
                self.plain
                    .extend([keyword.clone(), token.with(TokenKind::Iri, format!("<{iri}>"))]);
            }
            (Some(name), None) => self.open_window(keyword, &name),
            (Some(_), Some(_)) => {
                let message = format!("<{iri}> stands for more than one window");
                return Err(self.cursor.text.error(token.start, message).help(DECLARE));
            }
        }
        Ok(())
    }
}
