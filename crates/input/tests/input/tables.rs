//! The same table, saved in many ways.

use crate::support::{Folder, assert_says, line, recording};
use std::io::Write;

const KEYS: &str = "file = 'd'\ntime = 't'\ncolumns = { name = 'string', v = 'double' }\n";
const PLAIN: &str = "t,name,v\n1,Æble,1.5\n2,b,\n";
const ROWS: [&str; 2] = ["1970-01-01T00:00:01Z|Æble|1.5", "1970-01-01T00:00:02Z|b|"];

#[test]
fn csv_as_people_save_it_gives_the_same_rows() {
    for text in [
        PLAIN,
        "t,name,v\r\n1,Æble,1.5\r\n2,b,",
        "t,name,v\r1,Æble,1.5\r2,b,\r",
        "\u{feff}T, Name ,V\n 1 , Æble , 1.5\n2,b,\n",
        "t;name;v\n1;Æble;1,5\n2;b;\n",
        "t\tname\tv\n1\tÆble\t1.5\n2\tb\t\n",
        "sep=:\nt:name:v\n1:Æble:1.5\n2:b:\n",
        "Readings, March\n,,\n\nt,name,v\n\n1,Æble,1.5\n,,\n  \n2,b,\n\n",
        "\"t\",\"name\",\"v\"\n\"1\", \"Æble\" ,\"1.5\"\n\"\",\"\",\"\"\n2,\"b\",\"\"\n",
        "v,extra,name,t,\n1.5,5\" pipe,Æble,1,\n,\"a\nb\",b,2\n",
        "t,name,v\n2,b,\nt,name,v\n1,Æble,1.5\n",
    ] {
        assert_eq!(Folder::with("d", text).rows(KEYS).unwrap(), ROWS, "{text}");
    }
}

#[test]
fn json_lines_and_arrays_give_the_same_rows() {
    for text in [
        "{\"t\":1,\"name\":\"\\u00c6ble\",\"v\":1.5}\n\n{\"name\":\"b\",\"t\":\"2\",\"x\":\"}\\\"\"}",
        "[\n {\n  \"T\": 2, \"Name\": \"b\", \"v\": null\n },\n {\"t\":1,\"name\":\"Æble\",\"v\":\"1.5\"}\n]\n",
    ] {
        assert_eq!(Folder::with("d", text).rows(KEYS).unwrap(), ROWS, "{text}");
    }
}

#[test]
fn fields_say_where_a_column_is() {
    let json = r#"{"at":{"s":1},"a.b":"Æble","data":[{"v":0},{"v":1.5}]}
                  {"at":{"s":2},"a":{"b":"b"},"data":[]}"#;
    let keys = format!("{KEYS}fields = {{ t = 'at.s', name = 'a.b', v = 'data.1.v' }}");
    assert_eq!(Folder::with("d", json).rows(&keys).unwrap(), ROWS);
    let csv = Folder::with("d", PLAIN.replace(",v", ",Power (W)"));
    assert_eq!(csv.rows(&format!("{KEYS}fields.v = 'Power (W)'")).unwrap(), ROWS);
}

#[test]
fn a_file_with_no_header_takes_its_names_from_the_node_file() {
    let keys = format!("{KEYS}separator = '|'\nheader = ['t', 'name', 'v']");
    assert_eq!(Folder::with("d", "1|Æble|1.5\n2|b|").rows(&keys).unwrap(), ROWS);
}

#[test]
fn other_encodings_and_gzip_are_read() {
    let utf16: Vec<u8> =
        format!("\u{feff}{PLAIN}").encode_utf16().flat_map(u16::to_be_bytes).collect();
    assert_eq!(Folder::with("d", utf16).rows(KEYS).unwrap(), ROWS);

    let latin =
        Folder::with("d", PLAIN.chars().map(|character| character as u8).collect::<Vec<_>>());
    assert_says(latin.rows(KEYS), &["d:2", "encoding = "]);
    assert_eq!(latin.rows(&format!("{KEYS}encoding = 'latin-1'")).unwrap(), ROWS);

    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(PLAIN.as_bytes()).unwrap();
    let (gzip, keys) = (gzip.finish().unwrap(), KEYS.replace("'d'", "'d.csv.gz'"));
    assert_eq!(Folder::with("d.csv.gz", &gzip).rows(&keys).unwrap(), ROWS);
    assert_says(Folder::with("d.csv.gz", &gzip[..gzip.len() - 9]).rows(&keys), &["cannot read"]);
}

#[test]
fn whatever_the_csv_crate_writes_is_read_back() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut cell = || {
        let inner = (0..random.usize(..40))
            .map(|_| random.choice("ab\",; \n\r'é".chars().collect::<Vec<_>>()));
        format!("<{}>", inner.flatten().collect::<String>())
    };
    let table: Vec<_> = (0..6000).map(|_| [cell(), cell()]).collect();
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(["a", "t", "b"]).unwrap();
    table.iter().for_each(|[a, b]| writer.write_record([a, "0", b]).unwrap());
    let folder = Folder::with("d", writer.into_inner().unwrap());
    let rows = folder.rows("file = 'd'\ntime = 't'\ncolumns = { a = 'string', b = 'string' }");
    let expected = table.iter().map(|[a, b]| format!("1970-01-01T00:00:00Z|{a}|{b}"));
    assert!(rows.unwrap().into_iter().eq(expected));
}

#[test]
fn derived_columns_are_computed_in_the_order_written() {
    let derived = "derived.z = '?v * 2'\nderived.a = '?z + 1'\nderived.at = 'SECONDS(NOW())'";
    let folder = Folder::with("d", PLAIN);
    let stream = folder.stream(&format!("{KEYS}{derived}")).unwrap();
    assert_eq!((stream.derived.inputs(4), stream.derived.inputs(2)), (vec![2], vec![]));
    assert!(stream.derived.uses_time());
    let needed = [false, false, false, false, true, true];
    let chunk = recording(&stream).read(0, &needed).unwrap().next().unwrap().unwrap();
    assert_eq!(
        chunk.rows.rows.iter().map(|row| line(&row)).collect::<Vec<_>>(),
        ["|1.5|3|4|1", "||||2"]
    );
}

#[test]
fn a_bad_cell_is_an_error_even_if_no_query_needs_it() {
    let folder = Folder::with("d", "t,name,v\n1,\"two\r\nlines\",1\r\n\n2,b,x\n");
    let stream = folder.stream(KEYS).unwrap();
    let mut chunks = recording(&stream).read(0, &[]).unwrap();
    assert_eq!(chunks.next().unwrap().unwrap().rows.len(), 1);
    assert_says(chunks.next().unwrap(), &["`x` in the column `v` is not a double", "d:5"]);
    assert!(chunks.next().is_none());
}

#[test]
fn a_broken_row_is_an_error_at_its_line() {
    let long = format!("3,\"{}", "x".repeat(2 << 20));
    for (row, fault) in [
        ("3,a", "has 2 cells, but the header has 3"),
        ("3,a,1,5", "has 4 cells"),
        ("3,\"a,1\n4,b,1", "never closed"),
        ("3,\"a\"b,1", "closed before"),
        (",a,1", "no time"),
        ("0,a,\u{1b}[2J", "\\u{1b}[2J"),
        (&long, "longer than 1 MiB"),
    ] {
        assert_says(Folder::with("d", format!("{PLAIN}{row}\n")).rows(KEYS), &[fault, "d:4"]);
    }
    assert_says(
        Folder::with("d", "{\"t\":1}\n{\"t\":2,}").rows(KEYS),
        &["not a JSON object", "d:2"],
    );
}

#[test]
fn lines_are_counted_through_a_long_file_with_mixed_line_ends() {
    let mut random = fastrand::Rng::with_seed(9);
    let (mut text, mut line) = (String::from("t,name,v\n"), 2);
    for _ in 0..20_000 {
        let ends = [("\n", 1), ("\r\n", 1), ("\r", 1), ("\r\n\r\n", 2), ("\n,,\n", 2)];
        let (end, lines) = random.choice(ends).unwrap();
        text += &format!("1,{},1{end}", "x".repeat(random.usize(..40)));
        line += lines;
    }
    assert_eq!(Folder::with("d", &text).rows(KEYS).unwrap().len(), 20_000);
    assert_says(Folder::with("d", text + "1,a,x").rows(KEYS), &[&format!("d:{line}\n")]);
}

#[test]
fn a_bare_value_names_the_header_key() {
    let rows =
        Folder::with("d.csv", "21.5").rows("file = 'd.csv'\nevery = '1s'\ncolumns.n = 'double'");
    crate::support::assert_says(
        rows,
        &["`21.5` is neither JSON nor CSV with a header", "`header`"],
    );
}
