//! An RML or R2RML file as a graph, in which the three vocabularies are one.

use crate::mapping::file::{Budget, place_of};
use crate::{BASE, SourceText};
use eywa_model::{Diagnostic, Place, Result};
use oxrdf::Term;
use oxttl::TurtleParser;
use std::collections::HashMap;

pub(super) const RML: &str = "http://w3id.org/rml/";

/// Each vocabulary, with its usual prefix. The last two are only known in order to be refused.
const VOCABULARIES: [(&str, &str); 6] = [
    ("rml:", RML),
    ("rr:", "http://www.w3.org/ns/r2rml#"),
    ("rml:", "http://semweb.mmlab.be/ns/rml#"),
    ("ql:", "http://semweb.mmlab.be/ns/ql#"),
    ("fnml:", "http://semweb.mmlab.be/ns/fnml#"),
    ("rmlt:", "http://semweb.mmlab.be/ns/rml-target#"),
];

/// The properties that Eywa reads, or may pass over since they change no triple.
const SUPPORTED: &str = "baseIRI child childMap class column constant datatype datatypeMap graph \
    graphMap inverseExpression iterator joinCondition language languageMap logicalSource \
    logicalTable object objectMap parent parentMap parentTriplesMap path predicate predicateMap \
    predicateObjectMap reference referenceFormulation root source sqlVersion subject subjectMap \
    tableName template termType";

pub(super) struct MappingGraph<'a> {
    pub text: SourceText<'a>,
    pub base: String,
    pub prefixes: Vec<(String, String)>,
    /// The subjects, in the order of the file.
    pub subjects: Vec<Term>,
    /// The IRI of each of a subject's properties, with its value.
    properties: HashMap<Term, Vec<(String, Term)>>,
}

/// The name of an IRI within one of the vocabularies.
pub(super) fn local_name(iri: &str) -> Option<&str> {
    VOCABULARIES.iter().find_map(|(_, namespace)| iri.strip_prefix(namespace))
}

/// A term as a mapping usually spells it.
pub(super) fn spelt(term: &Term) -> String {
    match term {
        Term::NamedNode(iri) => spelt_iri(iri.as_str()),
        Term::BlankNode(_) => "[ … ]".into(),
        Term::Literal(literal) => format!("\"{}\"", crate::excerpt(literal.value())),
    }
}

fn spelt_iri(iri: &str) -> String {
    let short = |(prefix, namespace): &(&str, &str)| {
        Some(format!("{prefix}{}", iri.strip_prefix(namespace)?))
    };
    VOCABULARIES.iter().find_map(short).unwrap_or_else(|| format!("<{}>", crate::excerpt(iri)))
}

pub(super) fn unsupported(what: &str) -> Diagnostic {
    Diagnostic::new(format!("the mapping uses {what}, which Eywa does not support"))
        .help("docs/mappings.md lists what it reads of RML and R2RML")
}

impl<'a> MappingGraph<'a> {
    /// `None` unless the text uses one of the vocabularies.
    pub fn read(text: SourceText<'a>) -> Result<Option<Self>> {
        let parser = || {
            TurtleParser::new()
                .with_base_iri(BASE)
                .map_err(|error| Diagnostic::new(error.to_string()))
        };
        let mut budget = Budget::new(text)?;
        let mut some = parser()?
            .lenient()
            .for_slice(text.content)
            .flatten()
            .take_while(|triple| budget.spend(triple).is_ok());
        let is_named = VOCABULARIES.iter().any(|(_, namespace)| text.content.contains(namespace));
        let is_ours = |term: &Term| matches!(term, Term::NamedNode(iri) if local_name(iri.as_str()).is_some());
        if !is_named
            || !some.any(|triple| is_ours(&triple.predicate.into()) || is_ours(&triple.object))
        {
            return Ok(None);
        }
        let (mut triples, mut budget) = (parser()?.for_slice(text.content), Budget::new(text)?);
        let (mut subjects, mut properties) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for triple in triples.by_ref() {
            let triple = triple.map_err(|error| {
                let offset = usize::try_from(error.location().start.offset).unwrap_or(usize::MAX);
                text.error(offset, format!("the mapping is not valid Turtle: {}", error.message()))
            })?;
            budget.spend(&triple)?;
            let subject = Term::from(triple.subject);
            subjects.extend((!properties.contains_key(&subject)).then(|| subject.clone()));
            properties
                .entry(subject)
                .or_default()
                .push((triple.predicate.into_string(), triple.object));
        }
        let base = triples.base_iri().unwrap_or(BASE).to_owned();
        let prefixes = triples.prefixes().filter(|(_, iri)| local_name(iri).is_none());
        let mut prefixes: Vec<_> =
            prefixes.map(|(name, iri)| (name.to_owned(), iri.to_owned())).collect();
        prefixes.sort();
        let graph = Self { text, base, prefixes, subjects, properties };
        graph.refuse_unsupported().map(|()| Some(graph))
    }

    fn refuse_unsupported(&self) -> Result<()> {
        for (iri, _) in self.subjects.iter().flat_map(|subject| self.of(subject)) {
            let Some(name) =
                local_name(iri).filter(|name| !SUPPORTED.split(' ').any(|own| own == *name))
            else {
                continue;
            };
            let error = unsupported(&spelt_iri(iri)).at(self.place_of(name));
            return Err(match name {
                "sqlQuery" | "query" => {
                    error.help("make it a view in the database, and name that with rr:tableName")
                }
                _ => error,
            });
        }
        Ok(())
    }

    fn of(&self, subject: &Term) -> &[(String, Term)] {
        self.properties.get(subject).map_or(&[], Vec::as_slice)
    }

    pub fn place_of(&self, needle: &str) -> Place {
        place_of(self.text, needle)
    }

    /// The values of the properties with these names, each once.
    pub fn all(&self, subject: &Term, names: &[&str]) -> Vec<&Term> {
        let named = self
            .of(subject)
            .iter()
            .filter(|(iri, _)| local_name(iri).is_some_and(|name| names.contains(&name)));
        let mut seen = std::collections::HashSet::new();
        named.map(|(_, value)| value).filter(|value| seen.insert(*value)).collect()
    }

    /// The value of a property that may be given once.
    pub fn one(&self, subject: &Term, names: &[&str]) -> Result<Option<&Term>> {
        match *self.all(subject, names) {
            [] => Ok(None),
            [only] => Ok(Some(only)),
            _ => Err(Diagnostic::new(format!("`{}` is given more than once", names[0]))
                .help("keep one, or write a map for each")),
        }
    }

    pub fn text_of(&self, subject: &Term, names: &[&str]) -> Result<Option<&str>> {
        self.one(subject, names)?
            .map(|value| match value {
                Term::Literal(literal) => Ok(literal.value()),
                other => Err(Diagnostic::new(format!(
                    "`{}` is a string, and not {}",
                    names[0],
                    spelt(other)
                ))),
            })
            .transpose()
    }

    /// The local name of the property's value, or else that value as it is spelt.
    pub fn name_of(&self, subject: &Term, name: &str) -> Result<Option<(&str, String)>> {
        Ok(self.one(subject, &[name])?.map(|value| match value {
            Term::NamedNode(iri) => (local_name(iri.as_str()).unwrap_or_default(), spelt(value)),
            _ => ("", spelt(value)),
        }))
    }

    /// Whether the subject has the property with this IRI.
    pub fn has(&self, subject: &Term, iri: &str) -> bool {
        self.of(subject).iter().any(|(own, _)| own == iri)
    }

    /// Whether the subject is said to be of the class with this name.
    pub fn is_a(&self, subject: &Term, class: &str) -> bool {
        self.of(subject).iter().any(|(iri, value)| {
            iri == oxrdf::vocab::rdf::TYPE.as_str()
                && matches!(value, Term::NamedNode(own) if local_name(own.as_str()) == Some(class))
        })
    }

    /// What the file says of a subject, for a message that refuses it.
    pub fn describe(&self, subject: &Term) -> String {
        let said = self.of(subject).iter().map(|(iri, value)| {
            match iri == oxrdf::vocab::rdf::TYPE.as_str() {
                true => spelt(value),
                false => spelt_iri(iri),
            }
        });
        let said = Vec::from_iter(said.take(3)).join(", ");
        if said.is_empty() { spelt(subject) } else { said }
    }
}
