//! A mistake in a node file gets its cause, its place and a way out.

use crate::support::{Folder, assert_says};

#[test]
fn each_mistake_is_named() {
    let folder = Folder::with("data.csv", "t,speed\n1,2\n");
    folder.write("empty.csv", "");
    folder.write("m.ttl", "_:r <x:p> \"t.free\"^^<http://iot.soton.ac.uk/s2s/s2sml#literalMap> .");
    folder.write("broken.ttl", "\n_:r <x:p> .");
    let cases: [(&str, &[&str]); 17] = [
        ("colums = {}", &["unknown key `colums`", "node.toml:5:1", "did you mean `columns`"]),
        ("columns.speed = 'float'", &["unknown type", "node.toml:5:17", "did you mean `double`"]),
        ("columns.sped = 'double'", &["no column `sped`", "data.csv:1", "`speed`"]),
        ("mapping = 'm.ttl'", &["column `free`", "m.ttl:1", "add free = \"string\" to `columns`"]),
        ("mapping = 'broken.ttl'", &["broken.ttl:2"]),
        ("mapping = 'n.ttl'", &["does not exist", "node.toml:5:11", "m.ttl?"]),
        ("derived.x = '?y +'", &["node.toml:5:13"]),
        ("every = '0s'", &["longer than zero", "node.toml:5:9"]),
        ("limit = '5'", &["expected a whole number", "node.toml:5:9"]),
        ("every = “1s”", &["retype"]),
        ("speed = 0", &["above zero"]),
        ("loop = true", &["add speed"]),
        ("from = 'noon'", &["not a time"]),
        ("timezone = 'Mars'", &["unknown time zone"]),
        ("stdin = true", &["both `file` and `stdin = true`"]),
        ("split_by = 'road'", &["`road`", "not declared"]),
        ("header = ['a', 'b']", &["no column `t`", "node.toml:5:10"]),
    ];
    for (key, parts) in cases {
        assert_says(folder.stream(&format!("file = 'data.csv'\ntime = 't'\n{key}")), parts);
    }
    assert_says(folder.stream("file = 'data.csv'"), &["no time", "every"]);
    assert_says(folder.stream("file = 'C:\\data'\nmapping = \"C:\\data\""), &["single quotes"]);
    assert_says(
        folder.stream("file = 'empty.csv'\ntime = 't'\ncolumns.a = 'string'"),
        &["is empty"],
    );
    assert_says(
        folder.stream("follow = 'data.csv'\ntime = 'when'\ncolumns.speed = 'double'"),
        &["no column `when`"],
    );
    assert_says(folder.stream("stdin = true\nlimit = 5"), &["only to a `file`"]);
    assert_says(folder.graph("g", "file = 'data.csv'"), &["needs a `mapping`"]);
}

#[test]
fn a_string_can_read_the_environment() {
    let folder = Folder::new();
    let label = |text: &str| {
        let stream = folder.stream(&format!("stdin = true\nlabels.a = '{text}'"));
        stream.map(|stream| stream.labels["a"].clone())
    };
    let name = env!("CARGO_PKG_NAME");
    let text = "${CARGO_PKG_NAME}/${EYWA_NOT_SET:-\"x\"} $${a} $a";
    assert_eq!(label(text), Ok(format!("{name}/\"x\" ${{a}} $a")));
    assert_says(label("${EYWA_NOT_SET}"), &["EYWA_NOT_SET is not set", "node.toml:4"]);
    assert_says(label("${a b}"), &["does not start a variable"]);
}
