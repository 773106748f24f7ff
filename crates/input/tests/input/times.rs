//! The times of rows.

use crate::support::{assert_says, read};

#[track_caller]
fn times(text: &str, keys: &str) -> Vec<String> {
    read(text, keys)
        .unwrap()
        .iter()
        .map(|row| row.replace(":00Z", "").replace("2024-", ""))
        .collect()
}

#[test]
fn a_time_may_be_in_several_columns() {
    for (text, keys) in [
        ("a,b\n21/5/2024,9:00:00", "time = ['a', 'b']"),
        ("a,b\n21.05.2024,09.00.00", "time = ['a', 'b']"),
        ("a,b\n2024-05-21,9", "time = ['a', 'b']"),
        ("a,b\n20240521,0900", "time = ['a', 'b']"),
        ("b,a,c\n11:00,2024-05-21,CEST", "time = ['a', 'b', 'c']"),
        ("y,m,d,h\n2024,5,21,9", "time = ['y', 'm', 'd', 'h']"),
        ("y,m,d,h\n2024.0,5.0,21.0,9.0", "time = ['y', 'm', 'd', 'h']"),
        ("a,b\n21/05/2024,09h00", "time = ['a', 'b']"),
        ("y,j,h\n24,142,9", "time = ['y', 'j', 'h']\ntime_format = '%y %j %H'"),
        ("{\"a\":\"05/21/24\",\"b\":\"9:00 AM\"}", "time = ['a', 'b']\ntime_format = '%m/%d/%y'"),
    ] {
        assert_eq!(times(text, keys), ["05-21T09:00|"], "{text}");
    }
    assert_eq!(times("y,m,d,h\n2024,5,21,24", "time = ['y', 'm', 'd', 'h']"), ["05-22T00:00|"]);
    assert_eq!(times("a,b\n21.05.2024,24:00", "time = ['a', 'b']"), ["05-22T00:00|"]);
    assert_says(read("a,b\n2024-05-21,100", "time = ['a', 'b']"), &["`a` and `b`", "d:2"]);
    assert_says(read("a,b\n2024-05-21,", "time = ['a', 'b']"), &["no time", "d:2"]);
}

#[test]
fn a_time_of_day_that_is_a_number_may_lack_its_first_zeros() {
    let keys = "time = ['y', 'j', 'h']\ntime_format = '%Y %j %H%M'";
    assert_eq!(
        times("y,j,h\n2024,142,0\n2024,142,10\n2024,142,130\n2024,142,1300\n2024,142,2400", keys),
        ["05-21T00:00|", "05-21T00:10|", "05-21T01:30|", "05-21T13:00|", "05-22T00:00|"]
    );
    let keys = "time = 't'\ntime_format = '%Y%m%d %H%M%S'";
    assert_eq!(times("t\n20240521 13000\n20240521 130000", keys), ["05-21T01:30|", "05-21T13:00|"]);
}

#[test]
fn last_rows_whose_time_has_unreadable_parts_are_no_footer() {
    let text = "y,j,h\n2024,142,10.5\n2024,142,11.5";
    assert_says(read(text, "time = ['y', 'j', 'h']\ntime_format = '%Y %j'"), &["10.5", "d:2"]);
}

#[test]
fn times_are_read_as_programs_write_them() {
    for (time, keys) in [
        ("2024-05-21T11:00:00+02:00[Europe/Berlin]", ""),
        ("Tue May 21 2024 11:00:00 GMT+0200 (Central European Summer Time)", ""),
        ("1.716282E9", "time_format = 'epoch_s'"),
        ("20240521090000000", "time_format = '%Y%m%d%H%M%S%3f'"),
    ] {
        assert_eq!(times(&format!("t\n{time}"), &format!("time = 't'\n{keys}")), ["05-21T09:00|"]);
    }
    // With no offset, the name is all that tells the zone.
    assert_says(read("t\n2024-05-21T11:00:00[Europe/Berlin]", "time = 't'"), &["d:2"]);
}

#[test]
fn a_time_may_be_computed() {
    let keys = "time = 'at'\ncolumns.n = 'integer'\n";
    let seconds = format!("{keys}derived.at = '1716282000 + 60 * ?n'");
    assert_eq!(
        times("n\n2\n1\n", &seconds),
        ["05-21T09:01|1|1716282060", "05-21T09:02|2|1716282120"]
    );
    let local =
        format!("{keys}timezone = '+02:00'\nderived.at = 'CONCAT(\"2024-05-21 \", STR(?n))'");
    assert_eq!(times("n\n11\n", &local), ["05-21T09:00|11|05-21 11"]);
    assert_says(read("n,m\n1,1\n,2\n3,3", &seconds), &["no time in `at`", "d:3"]);
    assert_says(read("n\n1", &format!("{keys}derived.at = 'NOW()'")), &["computed from NOW()"]);
}

#[test]
fn digits_of_a_date_are_never_seconds_in_silence() {
    assert_eq!(times("t\n20240501.0\n20240502", "time = 't'"), ["05-01T00:00|", "05-02T00:00|"]);
    assert_says(read("t\n20240501\n20240532", "time = 't'"), &["d:3"]);
    assert_says(read("t\n2024050110", "time = 't'"), &["ambiguous", "%Y%m%d%H", "epoch_s"]);
    let hours = times("t\n2024050110\n2024050124", "time = 't'\ntime_format = '%Y%m%d%H'");
    assert_eq!(hours, ["05-01T10:00|", "05-02T00:00|"]);
    // Seconds that only pass through such a number stay seconds.
    assert_eq!(times("t\n2024049960\n2024050200", "time = 't'")[1], "2034-02-20T12:10|");
    assert_eq!(times("t\n2024049960\n2024050110", "time = 't'")[1], "2034-02-20T12:08:30Z|");
}

const BERLIN: &str = "time = 't'\ntimezone = 'Europe/Berlin'\ncolumns.id = 'string'\n";

fn autumn(rows: &str) -> String {
    rows.split(' ').fold("t,id\n".into(), |text, row| format!("{text}2024-10-27 {row}\n"))
}

#[test]
fn the_order_of_the_rows_settles_the_repeated_hour() {
    for (rows, expected) in [
        (
            "01:30,a 02:00,b 02:30,c 02:00,d 02:30,e 03:00,f",
            "23:30|a 00:00|b 00:30|c 01:00|d 01:30|e 02:00|f",
        ),
        ("03:00,a 02:30,b 02:00,c 02:30,d 02:00,e", "00:00|e 00:30|d 01:00|c 01:30|b 02:00|a"),
        ("01:00,a 02:00,b 02:00,c 03:00,d", "23:00|a 00:00|b 01:00|c 02:00|d"),
        (
            "01:00,a 01:00,b 02:00,a 02:00,b 02:00,a 02:00,b",
            "23:00|a 23:00|b 00:00|a 00:00|b 01:00|a 01:00|b",
        ),
        (
            "01:00,a 02:00,a 02:00,a 03:00,a 01:00,b 02:00,b 02:00,b",
            "23:00|a 23:00|b 00:00|a 00:00|b 01:00|a 01:00|b 02:00|a",
        ),
    ] {
        let found: Vec<_> =
            times(&autumn(rows), BERLIN).iter().map(|row| row[6..].to_owned()).collect();
        assert_eq!(found.join(" "), expected);
    }
    let keys = format!("{BERLIN}columns.t = 'dateTime'");
    assert_eq!(times(&autumn("02:00,a 02:00,b 01:00,c"), &keys)[2], "10-27T01:00|a|10-27T01:00");
}

#[test]
fn an_order_that_does_not_tell_is_an_error() {
    for rows in [
        "01:30,a 02:00,a 02:30,a 03:00,a",
        "01:00,a 01:00,b 02:00,a 02:00,b 03:00,a",
        "01:00,a 01:00,b 02:00,a 02:00,a 02:00,b 02:00,b",
        "01:30,a 02:00,a 02:00,a 02:30,a 02:30,a 03:00,a",
    ] {
        assert_says(read(&autumn(rows), BERLIN), &["occurs twice", "ambiguous_time"]);
    }
}

#[test]
fn an_abbreviation_is_that_of_the_timezone_or_has_one_meaning() {
    let text = "t\n2024-07-01 12:00 CST\n2024-11-03 01:30 CDT\n2024-11-03 01:30 CST\n";
    let found = times(text, "time = 't'\ntimezone = 'America/Chicago'");
    assert_eq!(found, ["07-01T18:00|", "11-03T06:30|", "11-03T07:30|"]);
    assert_says(read(text, "time = 't'"), &["several zones", "timezone = "]);
}
