//! Damaged files give rows or an error, and never a panic. `EYWA_MUTATIONS` sets how many to try.

use crate::support::Folder;

const KEYS: &str = "file = 'd'\ntime = 't'\ntimezone = 'Europe/Copenhagen'\ncolumns = { i = 'integer', \
                    d = 'double', e = 'decimal', s = 'string', day = 'date' }";
/// Each text, and the keys that it needs besides.
const SEEDS: [(&str, &str); 9] = [
    ("{\"t\":1,\"s\":\"a\",\"r\":[{\"i\":1,\"d\":NaN},{\"i\":-2,\"e\":0.5}]}\n", "rows = '$.r[*]'"),
    (
        "[{\"t\":1,\"r\":{\"a\":{\"i\":1},\"b\":{\"i\":2}}}]",
        "rows = '$..[?@.i > 0]'\nfields.s = '~'",
    ),
    ("{\"s\":\"a\",\"h\":{\"t\":[1,2],\"d\":[0.5,null]}}", "rows = '$.h'\nlists = 'parallel'"),
    (
        "[{\"bn\":\"a\",\"bt\":1.7e9,\"bv\":1.5,\"v\":1},{\"t\":-5,\"v\":2}]",
        "format = 'senml'\nfields.d = 'v'",
    ),
    (
        "m,s=a\\ b i=1i,d=0.5,x=\"a\\\" b\" 1711029900000000000\nm e=1 2\n",
        "format = 'line-protocol'\nfields.t = 'time'",
    ),
    (
        "#t i d e s day\n#s - m m - -\n2024-10-27 02:30 1 2 3 \"a b\" 20240301\n# c\n2024-10-27 02:00 1 2 3 b 20240301\n\nend\n",
        "",
    ),
    (
        "t,i,d,e,s,day\n2024-03-01T10:00:00.5+01:00,12.0,\"1,5\",1.5e3,\"a\"\"b\",2024-03-01\n1711029900,1,2,3,x,\n",
        "",
    ),
    ("sep=;\nt;i;d;e;s;day\n21.03.2024 2:05 PM;1 234;1.234,5;-0,1;é;21 Mar 2024\n", ""),
    (
        "[{\"t\":1711029900000,\"i\":1,\"d\":1e3,\"e\":0.1,\"s\":\"\\u00e9}\",\"day\":\"2024/03/01\"},\n{\"t\":1}]",
        "",
    ),
];
const PIECES: [&str; 20] = [
    "[",
    "]",
    "#",
    "=",
    "\"",
    ",",
    ";",
    "\n",
    "\r",
    "{",
    "}",
    "\\",
    "-",
    ".",
    "e",
    "0",
    "é",
    "9999",
    "99999999999999999999",
    " ",
];

pub fn damage(random: &mut fastrand::Rng, text: &mut Vec<u8>) {
    for _ in 0..random.usize(1..4) {
        let start = random.usize(..text.len());
        let end = text.len().min(start + random.usize(..4));
        text.splice(start..end, random.choice(PIECES).unwrap().bytes());
    }
}

#[test]
fn damaged_tables_never_panic() {
    let count = std::env::var("EYWA_MUTATIONS").map_or(3000, |count| count.parse().unwrap());
    let (folder, mut random, mut read) = (Folder::new(), fastrand::Rng::with_seed(count), 0);
    for _ in 0..count {
        let (text, keys) = random.choice(SEEDS).unwrap();
        let mut text = text.as_bytes().to_vec();
        damage(&mut random, &mut text);
        folder.write("d", &text);
        match folder.rows(&format!("{KEYS}\n{keys}")) {
            Ok(_) => read += 1,
            Err(error) => assert!(error.place.is_some(), "{error}"),
        }
    }
    assert!(read > count / 100, "the damage is too heavy to reach the cells");
}
