//! A node file with its streams, graphs, mappings and rows.

use super::{Sort, chance, pick};
use fastrand::Rng;
use std::collections::BTreeMap;

/// Each column, with its type and the cells that it may hold.
const COLUMNS: [(&str, &str, &[&str]); 7] = [
    ("k", "string", &["a", "a", "b", "b", "1", "a-b", "é b"]),
    ("j", "string", &["a", "b", "b", "b-a"]),
    ("n", "integer", &["0", "1", "1", "2", "2", "3", "-1"]),
    ("x", "double", &["1", "1.0", "2", "0.1", "2.5", "1e16", "-1e16"]),
    ("d", "decimal", &["1", "1.5", "2.0", "-0.25"]),
    ("b", "boolean", &["true", "false"]),
    ("u", "string", &["eywa://local/s/a", "eywa://local/s/1", "urn:b", "no iri"]),
];

/// Several of these can give the same IRI.
const NODES: &[&str] = &[
    "_:r",
    "_:r",
    "_:r",
    "_:r",
    "_:q",
    "<s/{r.k}>",
    "<s/{r.k}>",
    "<s/{r.k}>",
    "<s/{r.j}>",
    "<s/{r.j}>",
    "<s/{r.n}>",
    "<s/{r.k}-{r.j}>",
    "<t/{r.k}/{r.n}>",
    "<o/{r.n}/a>",
    "<o/{r.n}/b>",
    "<o/{r.k}/{r.j}/c>",
    "<id/{r.uuid}>",
    "<{r.u}>",
    "<s/a>",
    "<s/b>",
];

/// Each predicate, with the sort of its objects and what they may be. `@` marks a cell.
const PREDICATES: [(&str, Sort, &[&str]); 9] = [
    (":num", Sort::Number, &["@n", "@n", "@n", "@x", "@m", "1"]),
    (":val", Sort::Number, &["@x", "@x", "@n", "@d", "2.5"]),
    (":txt", Sort::Text, &["@k", "@k", "@j", "\"a\"", "\"a\"@en"]),
    (":link", Sort::Node, NODES),
    (":next", Sort::Node, &["<s/{r.j}>", "<s/{r.k}>", "<s/a>"]),
    ("a", Sort::Node, &[":C", ":C", ":D", "<s/{r.j}>"]),
    (":at", Sort::Time, &["@t"]),
    (":any", Sort::Other, &["@b", "@b", "@k", "@n", "<s/{r.k}>"]),
    ("<p/{r.j}>", Sort::Number, &["@n"]),
];

/// A triple of a mapping.
#[derive(Clone)]
pub struct Shape {
    pub subject: &'static str,
    pub predicate: &'static str,
    pub object: &'static str,
    pub sort: Sort,
}

/// A stream or a graph.
#[derive(Clone)]
pub struct Offer {
    pub name: String,
    pub shapes: Vec<Shape>,
    pub is_rdf: bool,
    /// A graph's `default`, or whether a stream has the label.
    pub marked: bool,
}

pub struct Node {
    pub files: BTreeMap<String, String>,
    pub streams: Vec<Offer>,
    pub graphs: Vec<Offer>,
}

type Row = BTreeMap<&'static str, String>;

impl Node {
    pub fn random(rng: &mut Rng) -> Self {
        let mut node = Self { files: BTreeMap::new(), streams: Vec::new(), graphs: Vec::new() };
        let mut toml = String::new();
        if chance(rng, 30) {
            let all = ["filters", "expressions", "aggregates", "joins"];
            let some: Vec<_> = all.into_iter().filter(|_| rng.bool()).collect();
            toml += &format!("[limits]\noperators = {some:?}\n");
        }
        for index in 0..pick(rng, &[1, 1, 2, 2, 3]) {
            let alike = node.streams.first().filter(|_| rng.bool()).map(|s| s.shapes.clone());
            let shapes = alike.unwrap_or_else(|| shapes(rng));
            let (is_rdf, marked) = (chance(rng, 15), index == 0 || rng.bool());
            let stream = Offer { name: format!("stream{index}"), shapes, is_rdf, marked };
            toml += &format!("\n[[stream]]\n{}", node.write(rng, &stream, true));
            toml += if marked { "labels = { kind = \"marked\" }\n" } else { "" };
            node.streams.push(stream);
        }
        for index in 0..pick(rng, &[0, 1, 1, 2]) {
            let (shapes, is_rdf, marked) = (shapes(rng), rng.bool(), chance(rng, 40));
            let graph = Offer { name: format!("graph{index}"), shapes, is_rdf, marked };
            toml += &format!("\n[[graph]]\n{}default = {marked}\n", node.write(rng, &graph, false));
            node.graphs.push(graph);
        }
        node.files.insert("node.toml".into(), toml);
        node
    }

    /// Adds the offer's files, and returns its keys for the node file.
    fn write(&mut self, rng: &mut Rng, offer: &Offer, is_stream: bool) -> String {
        let Offer { name, shapes, .. } = offer;
        let count = if is_stream { pick(rng, &[0, 1, 4, 5, 6, 7, 8, 8, 10, 12]) } else { 4 };
        let rows = rows(rng, count);
        if offer.is_rdf {
            let file = format!("{name}.{}", if is_stream { "trig" } else { "ttl" });
            self.files.insert(file.clone(), rdf(shapes, &rows, is_stream));
            return format!("iri = \"{name}\"\nfile = \"{file}\"\n");
        }
        let header: Vec<_> = COLUMNS.iter().map(|column| column.0).chain(["t"]).collect();
        let line =
            |row: &Row| Vec::from_iter(header.iter().map(|name| &*row[name])).join(",") + "\n";
        let lines: String = rows.iter().map(line).collect();
        self.files.insert(format!("{name}.csv"), format!("{}\n{lines}", header.join(",")));
        self.files.insert(format!("{name}.ttl"), mapping(shapes));
        let columns: String =
            COLUMNS.map(|(name, kind, _)| format!("{name} = \"{kind}\", ")).concat();
        format!(
            "iri = \"{name}\"\nfile = \"{name}.csv\"\nmapping = \"{name}.ttl\"\n{}\
             columns = {{ {columns}t = \"dateTime\" }}\nderived.m = \"{}\"\n",
            if is_stream { "time = \"t\"\nsplit_by = \"j\"\n" } else { "" },
            pick(rng, &["?n * 2", "2 / ?n", "IF(?b, ?n, ?x)"]),
        )
    }
}

fn shapes(rng: &mut Rng) -> Vec<Shape> {
    let mut shapes = Vec::new();
    for _ in 0..rng.usize(1..=3) {
        let subject = pick(rng, NODES);
        for _ in 0..rng.usize(1..=4) {
            let common = if chance(rng, 70) { 6 } else { PREDICATES.len() };
            let (predicate, sort, objects) = pick(rng, &PREDICATES[..common]);
            shapes.push(Shape { subject, predicate, object: pick(rng, objects), sort });
        }
        // A subject with a time is taken for a reading, which the compiler expects to have one row.
        if subject.starts_with("<o/") && rng.bool() {
            shapes.push(Shape { subject, predicate: ":at", object: "@t", sort: Sort::Time });
        }
    }
    // Only a row's node has this, so that a query can be sure to speak of one.
    if shapes.iter().any(|shape| shape.subject == "_:r") {
        shapes.push(Shape { subject: "_:r", predicate: ":row", object: "true", sort: Sort::Other });
    }
    shapes
}

fn rows(rng: &mut Rng, count: usize) -> Vec<Row> {
    let (mut rows, mut millis) = (Vec::<Row>::new(), rng.u32(..3) * 1000);
    let empty = pick(rng, &[0, 8, 8, 25]);
    for _ in 0..count {
        let mut cell = |cells| if chance(rng, empty) { "" } else { pick(rng, cells) };
        let mut row: Row =
            COLUMNS.iter().map(|(name, _, cells)| (*name, cell(cells).into())).collect();
        if let Some(previous) = rows.last().filter(|_| chance(rng, 15)) {
            row.clone_from(previous);
        }
        millis += pick(rng, &[0, 0, 500, 1000, 1000, 1000, 2000, 4500]);
        row.insert("t", format!("2020-01-01T00:00:{:02}.{:03}Z", millis / 1000, millis % 1000));
        rows.push(row);
    }
    // Rising numbers are joined and made distinct without hashing.
    if chance(rng, 15) {
        let numbered = rows.iter_mut().zip(0..).filter(|(row, _)| !row["n"].is_empty());
        numbered.for_each(|(row, number)| _ = row.insert("n", format!("{number}")));
    }
    if chance(rng, 20) {
        rng.shuffle(&mut rows);
    }
    rows
}

fn mapping(shapes: &[Shape]) -> String {
    let triple = |Shape { subject, predicate, object, .. }: &Shape| match object.strip_prefix('@') {
        Some(column) => format!("{subject} {predicate} \"r.{column}\"^^s2sml:literalMap .\n"),
        None => format!("{subject} {predicate} {object} .\n"),
    };
    let triples: String = shapes.iter().map(triple).collect();
    format!("@prefix s2sml: <http://iot.soton.ac.uk/s2s/s2sml#> .\n{triples}")
}

/// Roughly what the mapping would make of the rows: TriG with an element on each line, or Turtle.
fn rdf(shapes: &[Shape], rows: &[Row], is_stream: bool) -> String {
    let mut text = String::from(
        "@base <eywa://local/> . @prefix : <eywa://local/> . @prefix prov: \
         <http://www.w3.org/ns/prov#> . @prefix xsd: <http://www.w3.org/2001/XMLSchema#> .\n",
    );
    for (index, row) in rows.iter().enumerate() {
        let triples = shapes.iter().filter_map(|shape| {
            let [s, p, o] =
                [shape.subject, shape.predicate, shape.object].map(|t| fill(t, row, index));
            Some(format!("{} {} {} . ", s?, p?, o?))
        });
        let (triples, time): (String, _) = (triples.collect(), &row["t"]);
        text += &if is_stream {
            format!(
                ":e{index} {{ {triples}}} :e{index} prov:generatedAtTime \"{time}\"^^xsd:dateTime .\n"
            )
        } else {
            triples + "\n"
        };
    }
    text
}

fn fill(term: &str, row: &Row, index: usize) -> Option<String> {
    let cell = |name: &str| row.get(name).filter(|cell| !cell.is_empty());
    if let Some(name) = term.strip_prefix('@') {
        let kind = COLUMNS.iter().find(|column| column.0 == name).map_or("dateTime", |c| c.1);
        return Some(format!("\"{}\"^^xsd:{kind}", cell(name)?));
    }
    let mut term =
        term.replace("{r.uuid}", &index.to_string()).replace("_:", &format!("_:n{index}"));
    for (name, ..) in COLUMNS {
        let hole = format!("{{r.{name}}}");
        if term.contains(&hole) {
            term = term.replace(&hole, &cell(name)?.replace(' ', "%20"));
        }
    }
    Some(term)
}
