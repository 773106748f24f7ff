//! SenML and InfluxDB's line protocol.

use crate::support::{Folder, assert_says, brief, read};

const SENML: &str = "format = 'senml'\ntime = 'time'\n\
                     columns = { name = 'string', unit = 'string', v = 'decimal', vs = 'string' }";

#[test]
fn senml_base_values_hold_until_the_next_or_the_end_of_the_pack() {
    let text = r#"[{"bn":"a:","bt":1.7110299e9,"bu":"V","bv":0.1},
                   {"n":"x","v":0.2}, {"n":"y","u":"A","t":-1.5,"v":1}, {"bn":"b:","n":"x","vs":"on"}]
                  [{"n":"z","t":1711029960,"v":2}]"#;
    assert_eq!(
        read(text, SENML).unwrap(),
        [
            "2024-03-21T14:04:58.5Z|a:y|A|1.1|",
            "2024-03-21T14:05:00Z|a:x|V|0.3|",
            "2024-03-21T14:05:00Z|b:x|V||on",
            "2024-03-21T14:06:00Z|z||2|"
        ]
    );
}

#[test]
fn senml_that_cannot_be_resolved_is_refused() {
    assert_says(read(r#"[{"n":"x","t":-5,"v":1}]"#, SENML), &["counts from its arrival"]);
    assert_says(read(r#"[{"n":"x","v":1,"scale_":2}]"#, SENML), &["must understand"]);
    let long = format!(
        "[{{\"bt\":1711029900}},\n{}{{\"v\":,}}]",
        "{\"v\":1,\"t\":0.5} ,\r\n".repeat(9000)
    );
    assert_says(read(&long, SENML), &["a value is missing", "d:9002"]);
    assert_says(read(r#"[{"temp":1}]"#, SENML), &["has no value"]);
}

const LINES: &str = "time = 'time'\ntime_format = 'epoch_ns'\n\
                     columns = { measurement = 'string', room = 'string', n = 'integer', s = 'string' }";

#[test]
fn line_protocol_has_tags_fields_and_escapes() {
    let text = "# a comment\nair,room=big\\ hall\\,2 n=-3i,s=\"a \\\"b\\\", c=d\" 1000000000\r\n\
                my\\ air s=\"\",x=t,n=4u  2000000000\n";
    let expected = ["1|air|big hall,2|-3|a \"b\", c=d", "2|my air||4|"];
    assert_eq!(brief(text, &format!("format = 'line-protocol'\n{LINES}")), expected);
    let named = Folder::with("d.lp", "air n=1i 1716282000123456789");
    let rows = named.rows(&format!("file = 'd.lp'\n{LINES}")).unwrap();
    assert_eq!(rows, ["2024-05-21T09:00:00.123456Z|air||1|"]);
}

#[test]
fn a_damaged_line_of_line_protocol_is_an_error() {
    for (line, fault) in [
        ("air,room n=1 2", "a tag has no `=`"),
        ("air,room=a", "a field is missing"),
        ("air s=\"a 2", "never closed"),
        ("air n=1 2 3", "not a whole number"),
        ("air n=1", "no time"),
    ] {
        let keys = format!("format = 'line-protocol'\n{LINES}");
        assert_says(read(&format!("air n=1 1\n{line}\n"), &keys), &[fault, "d:2"]);
    }
}
