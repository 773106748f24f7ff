//! What `init` writes can be read as it is.

use crate::support::{Folder, Node, assert_says, rows};
use eywa_input::{Hints, Stream, init, read_text, read_toml};

/// The node file and the rows.
fn start(name: &str, sample: &str) -> (String, Vec<String>) {
    let folder = Folder::with(name, sample);
    let paths = init(&folder.path(name), &folder.path(""), &Hints::default()).unwrap().files;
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
fn what_is_ambiguous_names_its_key() {
    let (node, rows) = start("d.csv", "day;n\n03/04/2024;1,234\n");
    assert_eq!(rows, ["2024-04-03T00:00:00Z|2024-04-03T00:00:00Z|1,234"]);
    assert!(node.contains("may have to be \"%m/%d/%Y\"") && node.contains("--decimal"), "{node}");
}

#[test]
fn hints_settle_what_the_sample_does_not() {
    let folder = Folder::with("d.csv", b"Tag;a;b;\xb0C;c\n03/04/2024;x;y;7;1,234\n");
    let pair = |(key, value): (&str, &str)| (key.to_owned(), value.to_owned());
    let keys = [
        ("time_format", "%m/%d/%Y"),
        ("timezone", "+01:00"),
        ("encoding", "latin1"),
        ("decimal", ","),
    ];
    let hints = Hints {
        sensor: vec!["b".into()],
        reading: Some("c".into()),
        nulls: vec!["7".into()],
        keys: keys.map(pair).into(),
        ..Hints::default()
    };
    let unknown = Hints { time: vec!["Tage".into()], ..hints.clone() };
    assert_says(init(&folder.path("d.csv"), &folder.path(""), &unknown), &["--time names `Tage`"]);
    let started = init(&folder.path("d.csv"), &folder.path(""), &hints).unwrap();
    let time = "2024-03-03T23:00:00Z";
    assert_eq!(
        started.summary,
        format!("Time      Tag: {time} to {time}\nSensor    b\nReadings  c\n")
    );
    assert!(started.doubts.is_empty(), "{started:?}");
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
    assert_says(
        init(&folder.path("d.csv"), &folder.path(""), &Hints::default()),
        &["d.rq exists already"],
    );
    assert_eq!(read_text(&folder.path("d.rq")).unwrap(), "mine");
    assert!(!folder.path("node.toml").exists());
}

#[test]
fn a_time_of_day_is_not_the_sensor() {
    let folder =
        Folder::with("d.csv", "Tag;Zeit;Raum;n\n21.03.2024;14:05;Bad;1\n21.03.2024;14:06;Bad;2\n");
    let paths = init(&folder.path("d.csv"), &folder.path(""), &Hints::default()).unwrap().files;
    assert!(read_text(&paths[0]).unwrap().contains("time = [\"Tag\", \"Zeit\"]"));
    assert!(read_text(&paths[1]).unwrap().contains("sensor/{d.Raum}"));
}

#[test]
fn a_spreadsheets_errors_are_nulls() {
    let (node, rows) = start("d.csv", "n\n1.5\n#N/A\n#DIV/0!\n");
    assert!(node.contains("nulls.n = [\"#DIV/0!\", \"#N/A\"]") && rows.len() == 3, "{node}");
}

#[test]
fn amounts_keep_their_sign_and_lose_their_currency() {
    let (_, rows) =
        start("d.csv", "time;cost\n1716282000;€ 0,31\n1716282060;-€ 2\n1716282120;€ -1,5\n");
    let amounts: Vec<_> = rows.iter().filter_map(|row| row.rsplit('|').next()).collect();
    assert_eq!(amounts, ["0.31", "-2", "-1.5"]);
}

#[test]
fn a_damaged_row_and_another_encoding_are_refused_with_the_way_out() {
    let refused = |sample: &[u8], parts: &[&str]| {
        let folder = Folder::with("d.csv", sample);
        assert_says(init(&folder.path("d.csv"), &folder.path(""), &Hints::default()), parts);
    };
    refused(b"time,n\n2024-03-01 10:00,1\n2024-03-01 10:01,2\n2024-03-0\n", &["1 cell", "d.csv:4"]);
    refused(b"room;\xb0C\nBad;1\n", &["`encoding`"]);
    refused(b"room;n\nK\xfcche;1\n", &["`encoding`"]);
}

/// Each sample stands under its name, and above what `init` is to make of it: its summary, and the
/// start of each doubt.
#[test]
fn samples_in_the_shapes_that_are_published_get_their_roles() {
    for case in include_str!("samples.txt").split("=== ").skip(1) {
        let (name, rest) = case.split_once('\n').unwrap();
        let (sample, expected) = rest.split_once("---\n").unwrap();
        let folder = Folder::with(name, sample);
        let started = init(&folder.path(name), &folder.path(""), &Hints::default()).unwrap();
        let (doubts, roles): (Vec<_>, Vec<_>) =
            expected.lines().partition(|it| it.starts_with("? "));
        let summary = started.summary.lines().filter(|line| !line.starts_with(' '));
        assert_eq!(summary.collect::<Vec<_>>(), roles, "{name}");
        let is_told = |(start, doubt): (&&str, &String)| doubt.starts_with(&start[2..]);
        let are_told =
            doubts.len() == started.doubts.len() && doubts.iter().zip(&started.doubts).all(is_told);
        assert!(are_told, "{name}: {:?}", started.doubts);
    }
}

#[test]
fn a_damaged_sample_gives_a_project_that_can_be_read_or_an_error() {
    let cases: Vec<_> = include_str!("samples.txt").split("=== ").skip(1).collect();
    let count = std::env::var("EYWA_MUTATIONS").map_or(300, |count| count.parse().unwrap());
    let (mut random, mut started) = (fastrand::Rng::with_seed(count), 0);
    for _ in 0..count {
        let (name, rest) = random.choice(&cases).unwrap().split_once('\n').unwrap();
        let mut sample = rest.split_once("---\n").unwrap().0.as_bytes().to_vec();
        crate::mutation::damage(&mut random, &mut sample);
        let folder = Folder::with(name, &sample);
        match init(&folder.path(name), &folder.path(""), &Hints::default()) {
            Ok(_) => started += 1,
            Err(error) => {
                let blames_sample = error.place.as_ref().is_none_or(|it| it.file.ends_with(name));
                assert!(blames_sample, "{error}\n{}", String::from_utf8_lossy(&sample));
            }
        }
    }
    assert!(started > count / 10);
}
