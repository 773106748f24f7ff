//! Streams that are RDF already.

use crate::support::{Folder, assert_says, recording};
use eywa_model::Value;

fn at(graph: &str, second: u32) -> String {
    format!(
        "{graph} <http://www.w3.org/ns/prov#generatedAtTime> \
         \"1970-01-01T01:00:0{second}+01:00\"^^<http://www.w3.org/2001/XMLSchema#dateTime> .\n"
    )
}

#[test]
fn an_element_is_a_named_graph_wherever_its_parts_lie() {
    let graphs = "<x:b> { <x:s> <x:p> 1 } _:a { <x:s> <x:p> 2 } <x:c> { <x:s> <x:p> 3 } <x:b> { <x:s> <x:p> 1, 4 }";
    let folder = Folder::with(
        "d.trig",
        format!("{}{graphs}\n{}{}", at("<x:c>", 5), at("<x:b>", 5), at("_:a", 1)),
    );
    let stream = folder.stream("file = 'd.trig'").unwrap();
    let rows = recording(&stream).read(0, &[]).unwrap().next().unwrap().unwrap().rows;
    let found: Vec<_> = rows
        .iter()
        .map(|(time, _, row)| (time.0 / 1_000_000, row[0].clone(), row[3].clone()))
        .collect();
    let expected = [(1, 0, 2), (5, 1, 1), (5, 1, 4), (5, 2, 3)];
    assert_eq!(
        found,
        expected.map(|(time, position, object)| (time, Value::Int(position), Value::Int(object)))
    );

    let cut = folder.rows("file = 'd.trig'\nfrom = 2\nlimit = 1\nevery = '1s'").unwrap();
    assert_eq!(cut, ["1970-01-01T00:00:00Z|x:s|x:p|1", "1970-01-01T00:00:00Z|x:s|x:p|4"]);
}

#[test]
fn n_quads_are_a_stream_too() {
    let folder = Folder::with("d.nq", format!("<x:s> <x:p> \"a\" <x:g> .\n{}", at("<x:g>", 3)));
    assert_eq!(folder.rows("file = 'd.nq'").unwrap(), ["1970-01-01T00:00:03Z|x:s|x:p|a"]);
}

#[test]
fn an_element_needs_exactly_one_time() {
    let read = |times: &str| {
        Folder::with("d.trig", format!("<x:g> {{ <x:s> <x:p> 1 }} {times}")).rows("file = 'd.trig'")
    };
    assert_says(read(""), &["<x:g> has no time", "d.trig", "generatedAtTime"]);
    assert_says(read(&(at("<x:g>", 1) + &at("<x:g>", 2))), &["more than one time"]);
    assert_says(
        read("<x:g> <http://www.w3.org/ns/prov#generatedAtTime> 5 ."),
        &["not an xsd:dateTime"],
    );
}
