//! What a cell of a sample looks like.

use crate::table::{DecimalMark, NumberReader, TimeFormat};

/// The spellings of dates that need a `time_format`, the likelier of two that look alike first.
pub(super) const DATE_PATTERNS: [&str; 15] = [
    "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%m.%d.%Y", "%d/%m/%y", "%m/%d/%y",
    "%y/%m/%d", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d", "%d.%m.%y", "%d-%b-%y", "%d %b %y",
];

/// Whether it is a number under some value of `decimal`.
pub(super) fn is_number(cell: &str) -> bool {
    let reads =
        |mark| NumberReader::new(Some(mark)).double(cell.as_bytes()).is_ok_and(f64::is_finite);
    cell.contains(|it: char| it.is_ascii_digit())
        && (reads(DecimalMark::Point) || reads(DecimalMark::Comma))
}

/// Whether it is a date that is no number, with or without a time of day, even an ambiguous one.
pub(super) fn is_date(cell: &str) -> bool {
    let reads = |format: TimeFormat| format.may_read(cell.as_bytes());
    (6..80).contains(&cell.len())
        && cell.bytes().filter(u8::is_ascii_digit).count() >= 4
        && !is_number(cell)
        && (reads(TimeFormat::default())
            || DATE_PATTERNS.into_iter().map(TimeFormat::with_pattern).any(reads))
}

pub(super) fn is_time_of_day(cell: &str) -> bool {
    let has_marks =
        cell.contains([':', 'h']) || cell.matches('.').count() == 2 || cell.ends_with(['M', 'm']);
    has_marks
        && cell.len() < 30
        && TimeFormat::default().may_read(format!("2000-01-01 {cell}").as_bytes())
}

/// Whether it is a number that, counted from the epoch or as digits of a date, is in these decades.
pub(super) fn is_epoch(cell: &str) -> bool {
    let format = TimeFormat::default();
    let is_recent =
        |time: eywa_model::Time| (631_152_000..2_524_608_000).contains(&(time.0 / 1_000_000));
    cell.starts_with(['1', '2', '9'])
        && is_number(cell)
        && format.time(cell.as_bytes()).map_or(format.may_read(cell.as_bytes()), is_recent)
}
