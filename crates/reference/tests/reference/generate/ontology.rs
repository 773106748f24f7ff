//! Ontologies over the classes and properties that the random mappings use.

use super::pick;
use fastrand::Rng;

const CLASSES: &[&str] = &[":C", ":C", ":D", ":D", ":E", "<s/a>", "<s/b>", "<s/b-a>", "[]"];
const LINKS: &[&str] = &[":link", ":link", ":next", ":next", ":any", ":near", "<p/a>"];
const PROPERTIES: &[&str] =
    &[":num", ":val", ":txt", ":link", ":next", ":any", ":near", "<p/a>", "<p/b>"];

/// Turtle, with a statement on each line. Ontologies with one `setting` can be used together.
pub fn random(rng: &mut Rng, setting: u64) -> String {
    let mut text = String::from(
        "@prefix : <eywa://local/> . @prefix owl: <http://www.w3.org/2002/07/owl#> . \
         @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> . \
         @prefix rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#> .\n",
    );
    // Other properties imply rdf:type or follow from it, but not both: it may not be its own inverse.
    let (type_is_plain, type_is_implied) = (setting & 1 == 0, setting & 2 == 0);
    for _ in 0..pick(rng, &[1, 2, 3, 5, 8, 14]) {
        let (subjects, predicate, objects): (&[&str], _, &[&str]) = match rng.u8(..20) {
            ..4 => (CLASSES, "rdfs:subClassOf", CLASSES),
            4 => (CLASSES, "owl:equivalentClass", CLASSES),
            5..8 => (PROPERTIES, "rdfs:subPropertyOf", PROPERTIES),
            8 => (PROPERTIES, "owl:equivalentProperty", PROPERTIES),
            9..11 => (PROPERTIES, "rdfs:domain", CLASSES),
            11..13 => (PROPERTIES, "rdfs:range", CLASSES),
            13 => (LINKS, "owl:inverseOf", LINKS),
            14 => (LINKS, "a", &["owl:SymmetricProperty"]),
            15..17 => (LINKS, "a", &["owl:TransitiveProperty"]),
            _ if type_is_plain => continue,
            17 => (&["rdf:type"], pick(rng, &["rdfs:domain", "rdfs:range"]), CLASSES),
            18 if rng.bool() => (&["rdf:type"], "a", &["owl:TransitiveProperty"]),
            18 => (&["rdf:type"], "owl:inverseOf", &[":holds"]),
            _ if type_is_implied => (LINKS, "rdfs:subPropertyOf", &["rdf:type"]),
            _ => (&["rdf:type"], "rdfs:subPropertyOf", LINKS),
        };
        text += &format!("{} {predicate} {} .\n", pick(rng, subjects), pick(rng, objects));
    }
    text
}
