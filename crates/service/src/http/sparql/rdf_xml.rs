//! Writes triples as RDF/XML, which rdflib and SPARQLWrapper ask for by default.
//!
//! `oxrdfxml` makes a subject's class the name of its element, which gives ill-formed XML for a class
//! such as `<kind/7>`. It also leaves a carriage return as it is, which readers turn into a line feed.

use oxrdf::vocab::xsd;
use oxrdf::{NamedOrBlankNode, Term, Triple};
use std::io::{self, Write};

const RDF: &str = "http://www.w3.org/1999/02/22-rdf-syntax-ns#";

/// The names in RDF's namespace that are part of the syntax, and so can be no property.
const RESERVED: &str = "RDF ID about aboutEach aboutEachPrefix bagID datatype Description li nodeID parseType resource";

pub(super) fn write(triples: impl Iterator<Item = Triple>, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<rdf:RDF xmlns:rdf=\"{RDF}\">")?;
    for Triple { subject, predicate, object } in triples {
        let (namespace, name) = split(predicate.as_str()).ok_or_else(|| {
            io::Error::other(format!(
                "the property {:.200} ends in no XML name",
                predicate.as_str()
            ))
        })?;
        let about = match &subject {
            NamedOrBlankNode::NamedNode(iri) => attribute("rdf:about", iri.as_str()),
            NamedOrBlankNode::BlankNode(blank) => attribute("rdf:nodeID", blank.as_str()),
        };
        let (kind, text) = match &object {
            Term::NamedNode(iri) => (attribute("rdf:resource", iri.as_str()), ""),
            Term::BlankNode(blank) => (attribute("rdf:nodeID", blank.as_str()), ""),
            Term::Literal(literal) => match (literal.language(), literal.datatype()) {
                (Some(language), _) => (attribute("xml:lang", language), literal.value()),
                (None, xsd::STRING) => (String::new(), literal.value()),
                (None, datatype) => (attribute("rdf:datatype", datatype.as_str()), literal.value()),
            },
        };
        let (namespace, text) = (attribute("xmlns", namespace), escaped(text));
        let property = format!("<{name}{namespace}{kind}>{text}</{name}>");
        writeln!(out, "<rdf:Description{about}>{property}</rdf:Description>")?;
    }
    writeln!(out, "</rdf:RDF>")
}

/// An IRI as a namespace and the longest XML name at its end.
fn split(iri: &str) -> Option<(&str, &str)> {
    let starts_name = |c: char| c == '_' || (c.is_alphabetic() && !matches!(c, 'ª' | 'µ' | 'º'));
    let head = iri.trim_end_matches(|c| starts_name(c) || matches!(c, '0'..='9' | '-' | '.'));
    // The digits of an escape such as %2F stay together, or the namespace would be no IRI.
    let from = head.len() + if head.ends_with('%') { 2 } else { 0 };
    let (namespace, name) = iri.split_at(from + iri.get(from..)?.find(starts_name)?);
    let is_reserved = namespace == RDF && RESERVED.split(' ').any(|own| own == name);
    (!is_reserved).then_some((namespace, name))
}

fn attribute(name: &str, value: &str) -> String {
    format!(" {name}=\"{}\"", escaped(value))
}

fn escaped(text: &str) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\r', "&#13;")];
    entities.iter().fold(text.into(), |text, (mark, entity)| text.replace(*mark, entity))
}
