//! The values of `time_format` and `timezone` that the first rows of a sample suggest.

use super::columns::{PARTS, is_within, mostly};
use crate::init::cells::{DATE_PATTERNS, is_number, is_time_of_day};
use crate::init::shape::Shape;
use crate::table::TimeFormat;

/// The `time_format` that a column of numbers needs, if it needs one.
pub(super) fn number_pattern(shape: &Shape, column: usize) -> Option<&'static str> {
    let is_hours = |cell: &str| {
        let is_old = cell.starts_with("18") && cell.len() == 10;
        (is_old || TimeFormat::default().time(cell.as_bytes()).is_err())
            && cell.len() == 10
            && TimeFormat::with_pattern("%Y%m%d%H").time(cell.as_bytes()).is_ok()
    };
    let doubt = |cell: &str| TimeFormat::default().doubt(cell.as_bytes());
    let pattern = shape
        .cells(column)
        .find_map(doubt)
        .filter(|it| mostly(shape, column, |cell| doubt(cell) == Some(it)));
    pattern.or(mostly(shape, column, is_hours).then_some("%Y%m%d%H"))
}

fn first_text(shape: &Shape, columns: &[usize], format: &TimeFormat) -> Vec<u8> {
    let (mut text, row) = (Vec::new(), shape.head.get(usize::from(shape.head.len() > 2)));
    format.join(columns.iter().flat_map(|at| row.map(|row| row[*at].as_bytes())), &mut text);
    text
}

pub(super) fn is_local(shape: &Shape, columns: &[usize], format: &TimeFormat) -> bool {
    !format.has_offset(&first_text(shape, columns, format))
}

/// The values of `time_format` to try. `None` is the usual spellings.
pub(super) fn patterns(shape: &Shape, columns: &[usize]) -> Vec<Option<String>> {
    let (first, words) = (columns[0], |at: usize| &shape.columns[columns[at]].words);
    let is_year = mostly(shape, first, |cell| cell.len() <= 4 && is_number(cell));
    let has_minutes = columns.len() > 2 && !is_year && words(2).is(PARTS[4]);
    let clock = if has_minutes { " %H %M" } else { "" };
    let only = |pattern: String| vec![Some(pattern)];
    if is_year && columns.len() > 1 {
        let year = if is_within(shape, first, 0.0..=99.0) { "%y" } else { "%Y" };
        let is_ordinal = !words(1).starts_with(PARTS[1]) && shape.columns[0].path != "column1";
        let has_clock = columns.len() == 4 && mostly(shape, columns[3], is_time_of_day);
        return match (is_ordinal, has_clock || year == "%y") {
            (true, _) => only(format!("{year} %j")),
            (_, true) if has_clock => only(format!("{year} %m %d")),
            (_, true) => {
                only([year, "%m", "%d", "%H", "%M", "%S"][..columns.len().min(6)].join(" "))
            }
            _ => vec![None],
        };
    } else if is_year && is_within(shape, first, 1000.0..=2100.0) {
        return only("%Y".into());
    } else if let Some(pattern) = number_pattern(shape, first) {
        return only(format!("{pattern}{clock}"));
    }
    let is_iso =
        mostly(shape, first, |cell| cell.get(..4).is_some_and(|year| year.parse::<u16>().is_ok()));
    let dates: &[&str] = match is_iso {
        true if columns.len() > 1 && mostly(shape, first, |cell| cell.len() > 10) => {
            &["%Y-%m-%d 00:00:00", "%Y-%m-%dT00:00:00", "%Y-%m-%dT00:00:00.000"]
        }
        true if has_minutes => &["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d"],
        true => &[],
        false => &DATE_PATTERNS,
    };
    let fitting = dates.iter().map(|date| format!("{date}{clock}")).filter(|pattern| {
        let format = TimeFormat::with_pattern(pattern);
        format.may_read(&first_text(shape, columns, &format))
    });
    let fitting: Vec<_> = fitting.map(Some).collect();
    if fitting.is_empty() { vec![None] } else { fitting }
}

/// The zone that the time's name gives, as in `Date Time, GMT+01:00`, or that another column does.
pub(super) fn stated_zone(shape: &Shape, columns: &[usize]) -> Option<String> {
    let offset = |seconds: i64| {
        let minutes = seconds.abs() / 60;
        format!("{}{:02}:{:02}", if seconds < 0 { '-' } else { '+' }, minutes / 60, minutes % 60)
    };
    let in_name = columns.iter().find_map(|at| {
        let label = shape.columns[*at].label.replace(' ', "");
        let rest = label.split_once("GMT").or(label.split_once("UTC"))?.1;
        let digits: String = rest
            .strip_prefix(['+', '-'])?
            .chars()
            .take_while(|it| it.is_ascii_digit() || *it == ':')
            .filter(|it| *it != ':')
            .collect();
        let number: i64 = digits.parse().ok().filter(|number| *number < 1500)?;
        let minutes = if digits.len() > 2 { number / 100 * 60 + number % 100 } else { number * 60 };
        (minutes <= 14 * 60).then(|| offset(minutes * if rest.starts_with('-') { -60 } else { 60 }))
    });
    let constant = |names: &[&str]| {
        let is_named = |label: &str| {
            names.contains(&&*label.rsplit('.').next().unwrap_or(label).to_lowercase())
        };
        let at = shape.columns.iter().position(|column| is_named(&column.label))?;
        let first = shape.cells(at).next()?;
        (!columns.contains(&at) && shape.cells(at).all(|cell| cell == first)).then_some(first)
    };
    let in_seconds =
        || constant(&["utc_offset_seconds"])?.parse::<i32>().ok().map(|it| offset(it.into()));
    let named = || {
        constant(&["timezone", "time_zone", "tz"])
            .filter(|it| jiff::tz::TimeZone::get(it).is_ok())
            .map(String::from)
    };
    let is_utc = columns.iter().any(|at| shape.columns[*at].words.mentions("utc gmt"));
    let needs_one = !is_utc && is_local(shape, columns, &TimeFormat::default());
    in_name.or_else(|| in_seconds().or_else(named).filter(|_| needs_one))
}
