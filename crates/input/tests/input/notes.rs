//! Tables with more in them than a header and rows.

use crate::support::{assert_says, brief, read};

const KEYS: &str = "time = 't'\ncolumns = { id = 'string', v = 'double' }\n";
const TABLE: &str = "t,id,v\n2024-03-01 10:00,a,1\n2024-03-01 10:01,b,2\n";
const ROWS: [&str; 2] = ["2024-03-01T10:00:00Z|a|1", "2024-03-01T10:01:00Z|b|2"];

#[test]
fn comments_units_preambles_and_footers_are_passed_over() {
    for text in [
        TABLE.replace("\n2024-03-01 10:01", "\n# new battery, \"clock set, all well\n#x\n2024-03-01 10:01"),
        TABLE.replace("v\n", "v\nUTC+1,,m/s\n,,Avg\n"),
        TABLE.replace("v\n", "v\n---,--,--\n[ISO 8601],[-],1\n"),
        "Station 7, on the hill\n".repeat(300) + TABLE,
        "# a \"note\n".repeat(2000) + TABLE,
        format!("# columns: v,t,id\n# v,id,t\nThe t and id and v of 2024\n{TABLE}"),
        format!("v,id,t\nare the columns\n{TABLE}"),
        format!("# {TABLE}"),
        format!("{TABLE}\nv: wind (m/s)\n2024 by the office, with \"thanks\n\n(2 rows)"),
        format!("{TABLE}Total,,3\n"),
        "\"t\",\"id\",\"v\"\n\"7\",2024-03-01 10:00,a,1\n\"8\",2024-03-01 10:01,b,2".into(),
        "  t                id    v\n  UTC  -  m/s\n2024-03-01 10:01  b   2\n2024-03-01T10:00 \"a\"\t 1\n".into(),
    ] {
        assert_eq!(read(&text, KEYS), Ok(ROWS.map(String::from).into()), "{text}");
    }
}

#[test]
fn a_damaged_row_is_no_comment_no_unit_and_no_footer() {
    for (text, line) in [
        (TABLE.replace("v\n", "v\n2024-03-01 9:x,a,\n"), "d:2"),
        (TABLE.replace("v\n", "v\n,a,1\n"), "d:2"),
        (TABLE.replace("v\n", "v\nnoon,a,5\n"), "d:2"),
        (TABLE.replace("a,1\n", "a,1\n#VALUE!,a,5\n"), "d:3"),
        (TABLE.replace("a,1\n", "a,1\n\nsome words\n"), "d:4"),
        (format!("{TABLE}20"), "d:4"),
        (format!("{TABLE}\nMärz 1,c,3"), "d:5"),
        (format!("{TABLE}\n2024-03-01 10:0"), "d:5"),
        (format!("{TABLE}\nv,id,t\n3,c,x\n"), "d:5"),
        (TABLE.replace("a,1", "a,1,5"), "d:2"),
    ] {
        assert_says(read(&text, KEYS), &[line]);
    }
}

#[test]
fn a_row_may_start_with_a_hash() {
    assert_eq!(brief("id,t,v\n#1,1,5\n# off\n#2,2,6\n", KEYS), ["1|#1|5", "2|#2|6"]);
    assert_says(read("id,t,v\n#1,1,5\n#2,2\n#3,3,7\n", KEYS), &["has 2 cells", "d:3"]);
}

#[test]
fn a_column_with_no_name_of_its_own_has_a_number() {
    let text = ",x,x\n1,a,5\n";
    assert_eq!(
        brief(text, &format!("{KEYS}fields = {{ t = '#1', id = 'x#1', v = 'x#2' }}")),
        ["1|a|5"]
    );
    assert_says(read(text, "time = 't'"), &["fields.t = \"#1\""]);
    assert_says(read(text, "every = '1s'\ncolumns.x = 'string'"), &["more than one", "x#2"]);
}

#[test]
fn nulls_match_numbers_by_value_and_may_be_for_one_column() {
    let text = "t;id;v;n\n1;-200;-200,0;-200\n2;-200,0;-2e2;999\n3;c;999;-200,00\n";
    let keys =
        "time = 't'\ndecimal = ','\ncolumns = { id = 'string', v = 'double', n = 'integer' }\n";
    assert_eq!(
        brief(text, &format!("{keys}nulls = ['-200']")),
        ["1|||", "2|-200,0||999", "3|c|999|"]
    );
    let own = format!("{keys}nulls = {{ '*' = [-200.0], n = [999] }}");
    assert_eq!(brief(text, &own), ["1|-200||", "2|-200,0||", "3|c|999|"]);
}
