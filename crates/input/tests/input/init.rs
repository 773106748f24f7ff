//! What `init` writes can be read as it is.

use crate::support::{Folder, Node, assert_says, rows};
use eywa_input::{Stream, init, read_text, read_toml};

/// The node file and the rows.
fn start(name: &str, sample: &str) -> (String, Vec<String>) {
    let folder = Folder::with(name, sample);
    let paths = init(&folder.path(name), &folder.path("")).unwrap();
    let (mut node, file): (Node, _) = read_toml(&paths[0]).unwrap();
    let stream = Stream::new(node.stream.remove(0), &file).unwrap();
    assert!(!stream.mapping.triples.is_empty());
    assert!(read_text(&paths[2]).unwrap().contains("sosa:hasSimpleResult"));
    (read_text(&paths[0]).unwrap(), rows(&stream).unwrap())
}

#[test]
fn types_and_keys_come_from_the_whole_sample() {
    let sample = "Export;;;;\nRoom;When;Temp (°C);code;n\nhall;03/04/2024 10:00;1,234;007;NA\nlab;13/04/2024 10:00;21,5;12;3\n";
    let (node, rows) = start("my data.csv", sample);
    assert_eq!(
        rows,
        [
            "2024-04-03T10:00:00Z|hall|2024-04-03T10:00:00Z|1.234|007|",
            "2024-04-13T10:00:00Z|lab|2024-04-13T10:00:00Z|21.5|12|3"
        ]
    );
    assert!(
        node.contains("file = \"my data.csv\"") && node.contains("columns.code = \"string\""),
        "{node}"
    );
}

#[test]
fn one_json_message_is_enough() {
    let (node, rows) =
        start("m.json", "{\n \"id\": \"a\", \"ts\": 1711029900000,\n \"data\": {\"temp\": 21}\n}");
    assert_eq!(rows, ["2024-03-21T14:05:00Z|a|2024-03-21T14:05:00Z|21"]);
    assert!(node.contains("columns.data_temp = \"double\""), "{node}");
}

#[test]
fn what_is_ambiguous_stays_text_and_names_its_key() {
    let (node, rows) = start("d.csv", "day;n\n03/04/2024;1,234\n");
    assert_eq!(rows, ["1970-01-01T00:00:00Z|03/04/2024|1,234"]);
    assert!(
        node.contains("# time_format = \"%d/%m/%Y\"") && node.contains("# decimal = \",\""),
        "{node}"
    );
}

#[test]
fn odd_names_and_missing_headers_still_give_a_project() {
    assert_eq!(start("d.csv", "a,x\na,y\n").1.len(), 2);
    assert_eq!(start("1.csv", "\"a\"\"> }\",a,温度\nx,1,2\n").1, ["1970-01-01T00:00:00Z|x|1|2"]);
    assert_eq!(
        start("d.csv", "a|1.5\nb|2\n").1,
        ["1970-01-01T00:00:00Z|a|1.5", "1970-01-01T00:00:01Z|b|2"]
    );
}

#[test]
fn whole_numbers_are_integers_once_there_are_many() {
    let (node, _) = start("d.csv", &format!("n\n{}", "1\n".repeat(100)));
    assert!(node.contains("columns.n = \"integer\""), "{node}");
}

#[test]
fn nothing_is_overwritten() {
    let folder = Folder::with("d.csv", "a\n1\n");
    folder.write("d.rq", "mine");
    assert_says(init(&folder.path("d.csv"), &folder.path("")), &["d.rq exists already"]);
    assert_eq!(read_text(&folder.path("d.rq")).unwrap(), "mine");
    assert!(!folder.path("node.toml").exists());
}

#[test]
fn a_time_of_day_is_not_the_sensor() {
    let folder =
        Folder::with("d.csv", "Tag;Zeit;Raum;n\n21.03.2024;14:05;Bad;1\n21.03.2024;14:06;Bad;2\n");
    let paths = init(&folder.path("d.csv"), &folder.path("")).unwrap();
    assert!(read_text(&paths[0]).unwrap().contains("\"Zeit\" holds times of day"));
    assert!(read_text(&paths[1]).unwrap().contains("sensor/{d.Raum}"));
}

#[test]
fn a_spreadsheets_errors_are_nulls() {
    let (node, rows) = start("d.csv", "n\n1.5\n#N/A\n#DIV/0!\n");
    assert!(node.contains("nulls = [\"#DIV/0!\", \"#N/A\"]") && rows.len() == 3, "{node}");
}

#[test]
fn a_total_and_another_encoding_are_refused_with_the_way_out() {
    let refused = |sample: &[u8], parts: &[&str]| {
        let folder = Folder::with("d.csv", sample);
        assert_says(init(&folder.path("d.csv"), &folder.path("")), parts);
    };
    refused(b"time,n\n2024-03-01 10:00,1\n2024-03-01 10:01,2\nTotal,3\n", &["`Total`", "d.csv:4"]);
    refused(b"room;\xb0C\nBad;1\n", &["`encoding`"]);
    refused(b"room;n\nK\xfcche;1\n", &["`encoding`"]);
}
