//! Static graphs.

use crate::support::{Folder, assert_says, line};
use eywa_input::{GraphInput, Refresh};
use eywa_model::{Duration, Result};

fn load(folder: &Folder, iri: &str, keys: &str) -> Result<Vec<String>> {
    let GraphInput::Files { files, .. } = folder.graph(iri, keys)?.input else {
        panic!("not a file")
    };
    Ok(files[0].load()?.iter().map(|row| line(&row)).collect())
}

#[test]
fn every_syntax_gives_each_triple_once() {
    let xml = "<rdf:RDF xmlns:rdf='http://www.w3.org/1999/02/22-rdf-syntax-ns#' xmlns:x='x:'>\
               <rdf:Description rdf:about='x:s'><x:p>a</x:p><x:p>a</x:p></rdf:Description></rdf:RDF>";
    for (name, text) in [
        ("g.ttl", "\u{feff}<x:s> <x:p> 'a', 'a' ."),
        ("g.N3", "<x:s> <x:p> 'a' ."),
        ("g.nt", "<x:s> <x:p> \"a\" .\r\n"),
        ("g.trig", "<x:s> <x:p> 'a' . <x:g> { <x:s> <x:p> 'a' }"),
        ("g.nq", "<x:s> <x:p> \"a\" <x:g> ."),
        ("g.rdf", xml),
    ] {
        assert_eq!(
            load(&Folder::with(name, text), "g", &format!("file = '{name}'")).unwrap(),
            ["x:s|x:p|a"]
        );
    }
}

#[test]
fn blank_nodes_are_the_same_on_reload_and_differ_between_graphs() {
    let folder = Folder::with("g.ttl", "[] <x:p> _:a . [] <x:p> _:a .");
    let [first, again, other] =
        ["g", "g", "h"].map(|iri| load(&folder, iri, "file = 'g.ttl'").unwrap());
    assert_eq!((first.len(), &first), (2, &again));
    assert!(first[0].split("|x:p|").all(|blank| !other.concat().contains(blank)));
}

#[test]
fn a_syntax_error_has_its_place() {
    let folder = Folder::with("g.ttl", "<x:s> <x:p> 1 .\n<x:s> ex:p 1 .");
    assert_says(load(&folder, "g", "file = 'g.ttl'"), &["not valid Turtle", "g.ttl:2:7"]);
}

#[test]
fn a_mapped_table_is_loaded_with_its_derived_columns() {
    let folder = Folder::with("g.csv", "id,n\na,1\nb,\n");
    folder.write(
        "m.ttl",
        "<x:{t.id}> <x:p> \"t.next\"^^<http://iot.soton.ac.uk/s2s/s2sml#literalMap> .",
    );
    let keys = "file = 'g.csv'\nmapping = 'm.ttl'\ncolumns = { id = 'string', n = 'integer' }\nderived.next = '?n + 1'";
    assert_eq!(load(&folder, "g", keys).unwrap(), ["a|1|2", "b||"]);
}

#[test]
fn a_database_is_passed_on_with_its_path_resolved() {
    let folder = Folder::with("m.ttl", "# empty");
    let graph = folder
        .graph("g", "database = 'sqlite:city.db'\nmapping = 'm.ttl'\nrefresh = '1m'")
        .unwrap();
    let GraphInput::Database(database) = graph.input else { panic!("not a database") };
    assert_eq!(database.url, format!("sqlite:{}", folder.path("city.db").display()));
    assert_eq!(graph.refresh, Refresh::Every(Duration::from_secs(60)));
}
