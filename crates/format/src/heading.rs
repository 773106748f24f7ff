//! What a query is called, and the columns of its results.

use eywa_model::{Iri, ResultRows, Results};
use eywa_syntax::{BASE, StandingQuery};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use spargebra::algebra::{Expression, GraphPattern};
use spargebra::term::Variable;
use std::path::Path;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// What the formats show of a query.
#[derive(Clone, Debug, Default)]
pub struct Heading {
    /// The query's IRI, or just its last part if it is a local one.
    pub name: String,
    pub iri: Iri,
    /// The selected variables, or the three parts of a triple, or `boolean`.
    pub columns: Vec<String>,
    /// Those of the columns that its GROUP BY names, which tell its series apart.
    pub group_by: Vec<String>,
    /// Whether it is a CONSTRUCT query.
    pub triples: bool,
    /// Whether it is an ASK query.
    pub boolean: bool,
    pub prefixes: Vec<(String, String)>,
}

impl Heading {
    /// The columns of a CONSTRUCT query.
    pub const TRIPLE: [&str; 3] = ["subject", "predicate", "object"];

    /// A query is named by its REGISTER header, or else after its file.
    pub fn new(query: &StandingQuery) -> Self {
        let (mut columns, mut triples, mut boolean) = (Vec::new(), false, false);
        let mut group_by = Vec::new();
        match query {
            StandingQuery::Omq(query) => columns.clone_from(&query.columns),
            StandingQuery::RspQl(query) => match &query.sparql {
                spargebra::Query::Select { pattern, .. } => {
                    pattern.on_in_scope_variable(|name| columns.push(name.as_str().to_owned()));
                    let keys = group_keys(&mut pattern.clone());
                    let is_key = |name: &&String| keys.iter().any(|key| key.as_str() == *name);
                    group_by = columns.iter().filter(is_key).cloned().collect();
                }
                spargebra::Query::Ask { .. } => {
                    (columns, boolean) = (vec!["boolean".to_owned()], true)
                }
                _ => (columns, triples) = (Self::TRIPLE.map(str::to_owned).into(), true),
            },
        }
        let stem = Path::new(query.file()).file_stem().unwrap_or_default().to_string_lossy();
        let heading = Self {
            columns,
            group_by,
            triples,
            boolean,
            prefixes: query.prefixes().into(),
            ..Self::default()
        };
        heading.named(query.name().map_or(&stem, |iri| iri))
    }

    /// No results, in the query's form.
    pub fn no_results(&self) -> Results {
        match (self.triples, self.boolean) {
            (true, _) => Results::Triples(ResultRows::new(self.columns.len())),
            (_, true) => Results::NONE,
            _ => Results::Solutions(ResultRows::new(self.columns.len())),
        }
    }

    /// The same under another name.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        let iri = Self::iri_of(name);
        Self { name: iri.strip_prefix(BASE).unwrap_or(&iri).to_owned(), iri, ..self }
    }

    /// The IRI that a name stands for: itself, or a local one.
    pub fn iri_of(name: &str) -> Iri {
        let local = format!("{BASE}{name}");
        let valid = [name, &local].into_iter().find(|iri| oxiri::Iri::parse(*iri).is_ok());
        let encoded = || format!("{BASE}{}", utf8_percent_encode(name, RESERVED)).into();
        valid.map_or_else(encoded, Iri::from)
    }
}

/// The variables of a pattern's outermost GROUP BY clauses, and the names that AS gives to them.
fn group_keys(pattern: &mut GraphPattern) -> Vec<Variable> {
    if let GraphPattern::Group { variables, .. } = pattern {
        return variables.clone();
    }
    let mut keys: Vec<_> = eywa_syntax::parts(pattern).0.into_iter().flat_map(group_keys).collect();
    if let GraphPattern::Extend { variable, expression: Expression::Variable(old), .. } = pattern
        && keys.contains(old)
    {
        keys.push(variable.clone());
    }
    keys
}
