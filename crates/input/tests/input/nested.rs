//! Rows inside JSON documents.

use crate::support::{assert_says, brief, read};

const KEYS: &str = "time = 't'\ncolumns = { id = 'string', v = 'double' }\n";

fn rows(text: &str, keys: &str) -> Vec<String> {
    brief(text, &format!("{KEYS}{keys}"))
}

#[test]
fn each_match_is_a_row_that_also_reads_its_parents() {
    let text = r#"{"id":"a","r":[{"t":3,"v":1.5},{"v":2,"t":1},{"t":2,"id":"own"},{"t":2,"id":null}]}
                  {"r":[]}
                  {"r":[{"t":4,"v":NaN}],"ID":"b"}"#;
    assert_eq!(rows(text, "rows = '$.r[*]'"), ["1|a|2", "2|own|", "2||", "3|a|1.5", "4|b|"]);
    assert_eq!(rows(text, "rows = '$.r[?@.v > 1.5]'"), ["1|a|2"]);
    assert_eq!(rows(text, "rows = '$..[?@.t == 3]'"), ["3|a|1.5"]);
}

#[test]
fn a_field_can_say_just_where_it_is() {
    let text = r#"{"id":"root","at":{"x":{"id":"near","r":[[1,5],[2,6]]},"y":{"r":[[3,7]]}}}"#;
    let keys =
        |id| format!("rows = '$.at.*.r[*]'\nfields = {{ t = '0', v = '@[1]', id = '{id}' }}");
    for (id, [x, y]) in [
        ("id", ["near", "root"]),
        ("$.id", ["root", "root"]),
        ("^^.id", ["near", ""]),
        ("^^~", ["x", "y"]),
        ("@.id", ["", ""]),
    ] {
        let expected = [format!("1|{x}|5"), format!("2|{x}|6"), format!("3|{y}|7")];
        assert_eq!(rows(text, &keys(id)), expected, "{id}");
    }
    let keys = "rows = '$.*'\nfields = { t = '~', v = '@' }";
    assert_eq!(rows(r#"{"1":0.5,"2":0.25}"#, keys), ["1||0.5", "2||0.25"]);
}

#[test]
fn an_outermost_array_is_read_item_by_item() {
    let text = r#"[{"id":"a","r":[{"t":1}]}, {"id":"b","r":[{"t":2}]}]"#;
    for path in ["$[*].r[*]", "$[0:].r[*]"] {
        assert_eq!(rows(text, &format!("rows = '{path}'")), ["1|a|", "2|b|"]);
    }
}

#[test]
fn parallel_lists_give_a_row_for_each_position() {
    let keys = "rows = '$.hourly'\nlists = 'parallel'";
    let text = r#"{"id":"a","units":{"v":"m"},"hourly":{"t":[1,2,3],"v":[0.5,null,2]}}"#;
    assert_eq!(rows(text, keys), ["1|a|0.5", "2|a|", "3|a|2"]);
    let short = read(&text.replace(",2]", "]"), &format!("{KEYS}{keys}"));
    assert_says(short, &["`v` has 2 values, but `t` has 3", "d:1"]);
}

#[test]
fn several_values_are_an_error_unless_they_are_to_be_combined() {
    let (text, keys) =
        (r#"{"t":1,"a":["x","y"],"b":[1,2]}"#, "fields = { id = '@.a[*]', v = '@.b[*]' }\n");
    assert_says(read(text, &format!("{KEYS}{keys}")), &["`@.a[*]` has several values"]);
    assert_eq!(
        rows(text, &format!("{keys}lists = 'product'")),
        ["1|x|1", "1|y|1", "1|x|2", "1|y|2"]
    );
}

#[test]
fn a_long_document_out_of_order_keeps_the_order_within_a_time() {
    let count = 60_000;
    let items: Vec<_> = (0..count).map(|v| format!(r#"{{"t":{},"v":{v}}}"#, 2 - v % 3)).collect();
    let text = format!(r#"{{"id":"a\n\"b","r":[{}]}}"#, items.join(","));
    let order =
        (0..3).flat_map(|t| (0..count).filter(move |v| 2 - v % 3 == t).map(move |v| (t, v)));
    let expected = order.map(|(t, v)| format!("{t}|a\n\"b|{v}"));
    assert!(rows(&text, "rows = '$.r[*]'").into_iter().eq(expected));
}

#[test]
fn an_error_names_the_line_of_its_row() {
    let keys = format!("{KEYS}rows = '$.r[*]'");
    let text = "{\"r\": [\n{\"t\": 2},\n{\"t\": 1, \"v\": \"x\"}\n]}";
    assert_says(read(text, &keys), &["`x` in the column `v`", "d:3"]);
    assert_says(read(&text.replace("\"x\"", ""), &keys), &["a value is missing", "d:3"]);
    assert_says(read(&text[..20], &keys), &["ends too soon"]);
    assert_says(read(text, &format!("{KEYS}rows = 'r[*'")), &["not a JSONPath", "node.toml:6"]);
}

#[test]
fn a_bare_nan_is_no_value_and_keys_that_differ_in_case_stay_apart() {
    let text =
        "{\"t\":1,\"p\":NaN,\"P\":1}\n{\"t\":2,\"p\":nan,\"P\":-Infinity}\n{\"t\":3,\"P\":3}";
    let keys = "time = 't'\ncolumns = { p = 'double', q = 'double' }\nfields.q = 'P'";
    assert_eq!(brief(text, keys), ["1||1", "2||-INF", "3||3"]);
}
