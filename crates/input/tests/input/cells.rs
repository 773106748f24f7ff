//! How one cell is read.

use crate::support::{Folder, assert_says};
use eywa_model::Result;

fn read(kind: &str, keys: &str, cells: &[&str]) -> Result<Vec<String>> {
    let rows: String = cells.iter().map(|cell| format!("x;{cell}\n")).collect();
    let keys = format!("file = 'd.csv'\nevery = '1s'\ncolumns.v = '{kind}'\n{keys}");
    let rows = Folder::with("d.csv", format!("k;v\n{rows}")).rows(&keys)?;
    Ok(rows.iter().map(|row| row.split_once('|').unwrap().1.to_owned()).collect())
}

#[track_caller]
fn check(kind: &str, keys: &str, cases: &[(&str, &str)]) {
    for (cell, value) in cases {
        assert_eq!(read(kind, keys, &[cell]), Ok(vec![value.to_string()]), "{cell}");
    }
}

#[test]
fn numbers_are_read_in_their_usual_spellings() {
    check(
        "integer",
        "",
        &[("12.0", "12"), ("+7", "7"), ("−3", "-3"), ("1e3", "1000"), ("12,0", "12")],
    );
    check("integer", "", &[("1 234", "1234"), ("1,234,567", "1234567"), ("1.234.567", "1234567")]);
    check("integer", "", &[("-9223372036854775808", "-9223372036854775808")]);
    check("double", "", &[("12,5", "12.5"), ("1,234.5", "1234.5"), ("1.234,5", "1234.5")]);
    check("double", "", &[("0,125", "0.125"), ("1.234", "1.234"), ("-INF", "-INF"), (".5", "0.5")]);
    check("double", "", &[("(0.25)", "-0.25"), ("0.25-", "-0.25")]);
    check("decimal", "", &[("-0.10", "-0.1"), ("1.5E-3", "0.0015"), ("-.5", "-0.5"), ("-.0", "0")]);
    check("decimal", "", &[("12345678901234567.891", "12345678901234567.891")]);
    check("double", "decimal = ','", &[("1,234", "1.234"), ("1.234", "1234")]);
    check("double", "decimal = '.'", &[("1,234", "1234"), ("1.234", "1.234")]);
    check("boolean", "", &[("TRUE", "true"), ("0", "false"), ("Yes", "true")]);
    check("double", "nulls = ['NA', '-999']", &[("NA", ""), ("-999", ""), ("-99", "-99")]);
}

#[test]
fn doubles_agree_with_the_standard_library() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut digits =
        |most| (0..random.usize(1..most)).map(|_| random.digit(10)).collect::<String>();
    let cells: Vec<_> = (0..5000).map(|_| format!("-{}.{}", digits(10), digits(10))).collect();
    let found = read("double", "", &cells.iter().map(String::as_str).collect::<Vec<_>>()).unwrap();
    let bits = |all: &[String]| {
        all.iter().map(|text| text.parse::<f64>().unwrap().to_bits()).collect::<Vec<_>>()
    };
    assert_eq!(bits(&found), bits(&cells));
}

#[test]
fn an_ambiguous_number_names_the_key_that_settles_it() {
    assert_says(read("double", "", &["1,234"]), &["d.csv:2", "`1,234`", "decimal = "]);
    assert_says(read("integer", "", &["1.000"]), &["decimal = "]);
    assert_says(read("double", "", &["12,5", "1.234"]), &["d.csv:3", "decimal = "]);
    assert_says(read("double", "", &["1.234", "12,5"]), &["d.csv:3", "decimal = "]);
}

#[test]
fn a_cell_of_another_type_is_refused() {
    assert_says(read("integer", "", &["12.5"]), &["not an integer", "\"double\""]);
    assert_says(read("integer", "", &["9223372036854775808"]), &["more digits"]);
    assert_says(read("double", "", &["NA"]), &["nulls = [\"NA\"]"]);
    assert_says(read("double", "decimal = ','", &["12.5"]), &["not a double"]);
    for cell in ["1 2", "--1", "1,2,3", "-", "1.2.3", "12 kW"] {
        assert_says(read("double", "", &[cell]), &["not a double"]);
    }
    for cell in ["2023-02-29T00:00:00", "2024-03-01T25:00:00", "01.03.24", "2024-03-01 10:00 noon"]
    {
        assert_says(read("dateTime", "", &[cell]), &["not a dateTime", "time_format"]);
    }
}

#[test]
fn times_are_read_in_their_usual_spellings() {
    for cell in [
        "2024-03-21T14:05:00Z",
        "2024-03-21 14:05:00",
        "2024-03-21 14:05",
        "2024-03-21T15:05:00+01:00",
        "2024-03-21T08:35:00-0530",
        "2024-03-21 16:05:00+02",
        "2024-03-21 14:05:00 UTC",
        "2024/03/21 14:05:00",
        "21.03.2024 14:05",
        "21/03/2024 14:05:00",
        "3/21/2024 2:05 PM",
        "21 Mar 2024 14:05:00",
        "March 21, 2024 2:05:00 PM",
        "Thu, 21 Mar 2024 14:05:00 GMT",
        "20240321T140500Z",
        "20240321140500",
        "202403211405",
        "2024-03-21 15:05 CET",
        "2024-03-21 10:05:00 AM EDT",
        "Thu Mar 21 14:05:00 UTC 2024",
        "21/03/2024 14.05.00",
        "20240321:1405",
        "1711029900",
        "1711029900000",
        "1711029900000000",
        "1711029900000000000",
    ] {
        check("dateTime", "", &[(cell, "2024-03-21T14:05:00Z")]);
    }
    check(
        "dateTime",
        "",
        &[("-1.25", "1969-12-31T23:59:58.75Z"), ("2024-03-21", "2024-03-21T00:00:00Z")],
    );
    check("dateTime", "", &[("2024-02-29T00:00:00.1234567", "2024-02-29T00:00:00.123456Z")]);
    check("dateTime", "time_format = 'epoch_ms'", &[("1500", "1970-01-01T00:00:01.5Z")]);
    check("dateTime", "time_format = 'excel'", &[("45372.5868055556", "2024-03-21T14:05:00Z")]);
    check("date", "", &[("2024-03-21", "2024-03-21"), ("21.03.2024", "2024-03-21")]);
}

#[test]
fn iso_times_agree_with_a_calendar_library() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut time = || {
        jiff::Timestamp::from_microsecond(
            random.i64(-62_000_000_000_000_000..250_000_000_000_000_000),
        )
    };
    let cells: Vec<_> = (0..5000).map(|_| time().unwrap().to_string()).collect();
    assert_eq!(
        read("dateTime", "", &cells.iter().map(String::as_str).collect::<Vec<_>>()),
        Ok(cells)
    );
}

#[test]
fn day_or_month_first_needs_a_time_format() {
    assert_says(read("dateTime", "", &["03/04/2024 10:00"]), &["time_format = \"%d/%m/%Y\""]);
    check("dateTime", "time_format = '%d/%m/%Y'", &[("03/04/2024 10:00", "2024-04-03T10:00:00Z")]);
    check("date", "time_format = '%m/%d/%Y %H:%M'", &[("03/04/2024", "2024-03-04")]);
    assert_says(read("date", "time_format = '%d/%m/%Y'", &["03/21/2024"]), &["not a date"]);
}

#[test]
fn local_times_follow_the_timezone() {
    let zone = "timezone = 'Europe/Copenhagen'";
    check(
        "dateTime",
        zone,
        &[("2024-07-01 12:00:00", "2024-07-01T10:00:00Z"), ("0", "1970-01-01T00:00:00Z")],
    );
    check("dateTime", "timezone = '-03:30'", &[("2024-07-01 12:00:00", "2024-07-01T15:30:00Z")]);
    let twice = "2024-10-27 02:30:00";
    assert_says(read("dateTime", zone, &[twice]), &["occurs twice", "ambiguous_time"]);
    assert_says(read("dateTime", zone, &["2024-03-31 02:30:00"]), &["does not occur"]);
    check(
        "dateTime",
        &format!("{zone}\nambiguous_time = 'earlier'"),
        &[(twice, "2024-10-27T00:30:00Z")],
    );
    check(
        "dateTime",
        &format!("{zone}\nambiguous_time = 'later'"),
        &[(twice, "2024-10-27T01:30:00Z")],
    );
}
