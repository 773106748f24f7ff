//! The values of `time_format` that the first rows of a sample suggest.

use super::columns::{PARTS, is_within, mostly};
use crate::init::cells::{DATE_PATTERNS, is_number, is_time_of_day};
use crate::init::shape::SampleShape;
use crate::table::TimeFormat;

/// The `time_format` that a column of numbers needs, if it needs one.
pub(super) fn number_pattern(shape: &SampleShape, column: usize) -> Option<&'static str> {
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

fn first_text(shape: &SampleShape, columns: &[usize], format: &TimeFormat) -> Vec<u8> {
    let (mut text, row) = (Vec::new(), shape.head.get(usize::from(shape.head.len() > 2)));
    format.join(columns.iter().flat_map(|at| row.map(|row| row[*at].as_bytes())), &mut text);
    text
}

pub(super) fn is_local(shape: &SampleShape, columns: &[usize], format: &TimeFormat) -> bool {
    !format.has_offset(&first_text(shape, columns, format))
}

/// The pattern for a last column that has the time of day as a number, such as 130 for 01:30.
fn number_clock(shape: &SampleShape, columns: &[usize]) -> Option<&'static str> {
    let numbers = shape.cells(*columns.last()?).map(|cell| cell.parse::<u32>().ok());
    match numbers.flatten().max()? {
        25..=2400 => Some(" %H%M"),
        2401..=235_959 => Some(" %H%M%S"),
        _ => None,
    }
}

/// The values of `time_format` to try. `None` is the usual spellings.
pub(super) fn patterns(shape: &SampleShape, columns: &[usize]) -> Vec<Option<String>> {
    let (first, words) = (columns[0], |at: usize| &shape.columns[columns[at]].words);
    let is_year = mostly(shape, first, |cell| cell.len() <= 4 && is_number(cell));
    let has_minutes = columns.len() > 2 && !is_year && words(2).is(PARTS[4]);
    let number_clock =
        number_clock(shape, columns).filter(|_| columns.len() == 2 + usize::from(is_year));
    let clock = if has_minutes { " %H %M" } else { number_clock.unwrap_or_default() };
    let only = |pattern: String| vec![Some(pattern)];
    if is_year && columns.len() > 1 {
        let year = if is_within(shape, first, 0.0..=99.0) { "%y" } else { "%Y" };
        let is_ordinal = match shape.columns[0].path == "column1" {
            true => !is_within(shape, columns[1], 1.0..=12.0),
            false => !words(1).starts_with(PARTS[1]),
        };
        let has_clock = columns.len() == 4 && mostly(shape, columns[3], is_time_of_day);
        return match (is_ordinal, has_clock || year == "%y") {
            (true, _) => only(format!("{year} %j{clock}")),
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
        true if !clock.is_empty() => &["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d"],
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
