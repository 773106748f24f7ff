use crate::meter;
use eywa_model::{Column, Mapping, Place, Table, Type, Value};
use eywa_syntax::{MappingError, mapping_tables, parse_mapping};

const PREFIXES: &str =
    "@prefix e: <http://e.org/> .\n@prefix m: <http://iot.soton.ac.uk/s2s/s2sml#> .\n";

fn of_meter(body: &str) -> Result<Mapping, MappingError> {
    parse_mapping(&format!("{PREFIXES}{body}"), "m.ttl", "urn:s", &[meter()], false)
}

fn of_database(body: &str) -> Result<Mapping, MappingError> {
    let tables = [meter(), Table::new("Room", [Column::new("id", Type::Integer)])];
    parse_mapping(&format!("{PREFIXES}{body}"), "m.ttl", "urn:s", &tables, true)
}

fn triples(mapping: &Mapping, position: i64) -> Vec<[Value; 3]> {
    let row = [Value::Int(position), Value::string("urn:a/b"), Value::Int(5)];
    mapping.triples.iter().filter_map(|triple| triple.of_row(&row)).collect()
}

#[test]
fn cells_and_templates_are_filled_from_the_row() {
    let mapping = of_meter(
        "@prefix t: <http://e.org/{x.NAME}/> .
         t:in e:p \"x.watts\"^^m:literalMap, \"x.WATTS\"^^m:literalMap, <{x.name}>, <w/{x.watts}>, :c .",
    );
    let written = triples(&mapping.unwrap(), 0).into_iter().map(|[s, _, o]| format!("{s} {o}"));
    let objects = ["5", "<urn:a/b>", "<eywa://local/w/5>", "<eywa://local/c>"];
    let expected = objects.map(|object| format!("<http://e.org/urn%3Aa%2Fb/in> {object}"));
    assert_eq!(Vec::from_iter(written), expected);
}

#[test]
fn row_nodes_differ_between_rows_but_not_between_runs() {
    let body = "[] e:p [ e:q <urn:x:{t.uuid}> ], _:abc .";
    let (first, second) = (of_meter(body).unwrap(), of_meter(body).unwrap());
    assert_eq!(first, second);
    let terms = [0, 1].into_iter().flat_map(|position| triples(&first, position)).flatten();
    let distinct: std::collections::HashSet<_> = terms.collect();
    assert_eq!(distinct.iter().filter(|term| term.is_blank()).count(), 6);
    assert_eq!(distinct.iter().filter(|term| term.to_string().starts_with("<urn:x:")).count(), 2);
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let plain = format!("{PREFIXES}_:r e:p \"t.name\"^^m:literalMap .\n");
    let read = |text: &str| parse_mapping(text, "m.ttl", "urn:s", &[meter()], false).unwrap();
    assert_eq!(read(&format!("\u{feff}{}", plain.replace('\n', "\r\n"))), read(&plain));
}

#[test]
fn an_undeclared_column_comes_with_its_place() {
    let error = of_meter("# t.volts\n_:r e:p \"t.volts\"^^m:literalMap .").unwrap_err();
    let (table, column, place) = ("t".into(), "volts".into(), Place::new("m.ttl", 4, 10));
    assert_eq!(error, MappingError::UnknownColumn { table, column, place });
}

#[test]
fn a_triple_takes_its_table_from_its_cells_or_its_blank_node() {
    let body = "_:r a e:Room ; e:part _:p . _:p e:id \"room.id\"^^m:literalMap .
                <urn:m:{meter.name}> a e:Meter .";
    let tables = of_database(body).unwrap().triples.into_iter().map(|triple| triple.table);
    assert_eq!(Vec::from_iter(tables), [1, 1, 1, 0]);
    let used = mapping_tables(&format!("{PREFIXES}{body}"), "m.ttl").unwrap();
    assert_eq!(used, [("meter".into(), vec!["name".into()]), ("room".into(), vec!["id".into()])]);
}

#[test]
fn a_broken_mapping_names_the_cause_and_the_line() {
    for (body, expected) in [
        ("e:a e:p .", "not valid"),
        ("\"meter.name\"^^m:literalMap e:p 1 .", "can only be an object"),
        ("e:a \"meter.name\"^^m:literalMap 1 .", "can only be an object"),
        ("<http://e.org/a b> e:p 1 .", "is not an IRI"),
        ("<http://e.org/a b/{meter.name}> e:p 1 .", "gives no IRI"),
        ("<http://e.org/{meter.name> e:p 1 .", "do not pair up"),
        ("<http://e.org/{name}> e:p 1 .", "does not name a cell"),
        ("e:a e:p \"meter.name\"^^m:literalmap .", "S2SML has no `literalmap`"),
        ("e:a e:p \"meter.name\"^^e:literalMap .", "is not in S2SML's namespace"),
        ("<urn:{meter.name}> e:in <urn:{room.id}> .", "two tables"),
        ("<urn:{rom.id}> e:p 1 .", "the nearest is `Room`"),
        ("_:r a e:Room .", "belongs to no table"),
    ] {
        let Err(MappingError::Invalid(error)) = of_database(body) else { panic!("{body}") };
        let error = error.to_string();
        assert!(error.contains(expected) && error.contains("m.ttl:3:"), "{body}: {error}");
    }
}

#[test]
fn a_plain_literal_that_looks_like_a_cell_gets_a_warning() {
    let text = r#"_:r :a "meter.watts" ; :b "{t.name} W" ; :c "example.org" , "1.5" ."#;
    let warnings = eywa_syntax::mapping_warnings(text, "m.ttl", &[crate::meter()]);
    let about =
        |warning: &eywa_model::Diagnostic| warning.message.split('"').nth(1).unwrap().to_owned();
    assert_eq!(Vec::from_iter(warnings.iter().map(about)), ["meter.watts", "{t.name} W"]);
}
