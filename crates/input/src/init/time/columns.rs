//! The columns of a sample that may hold its time.

use super::spelling::{is_local, number_pattern};
use crate::init::cells::{is_date, is_epoch, is_number, is_time_of_day};
use crate::init::shape::SampleShape;
use crate::table::TimeFormat;
use std::collections::HashSet;

/// The names of a time's parts, from the year to the second.
pub(super) const PARTS: [&str; 6] = [
    "year yr yy yyyy jahr ano año",
    "month mo mon mm mth monat mes",
    "day dy dd da tag dia",
    "hour hr hh h he stunde hora",
    "minute min mn mm mi",
    "second sec ss",
];

/// Whether nearly all of a column's first cells pass a test. The others may be units or a footer.
pub(super) fn mostly(shape: &SampleShape, column: usize, test: impl Fn(&str) -> bool) -> bool {
    let cells: Vec<_> = shape.cells(column).take(100).collect();
    let passed = cells.iter().filter(|cell| test(cell)).count();
    passed > 0 && passed >= cells.len() - (cells.len() / 10).max(usize::from(cells.len() > 2))
}

pub(super) fn is_within(
    shape: &SampleShape,
    column: usize,
    range: std::ops::RangeInclusive<f64>,
) -> bool {
    mostly(shape, column, |cell| cell.replace(',', ".").parse().is_ok_and(|it| range.contains(&it)))
}

/// The columns that may be the time, the likeliest first.
pub(super) fn choices(shape: &SampleShape) -> Vec<Vec<usize>> {
    let all = || 0..shape.columns.len();
    let words = |column: usize| &shape.columns[column].words;
    let is_stamp = |column: &usize| {
        let is_named =
            words(*column).names_time() || words(*column).starts_with("yyyymmdd yyyymmddhh yyyymm");
        let is_headless = shape.columns[0].path == "column1";
        let is_first = (*column == 0 || is_headless)
            && !words(0).names_quantity()
            && !words(0).names_identifier();
        mostly(shape, *column, is_date)
            || ((is_named || is_first) && mostly(shape, *column, is_epoch))
            || (is_named && number_pattern(shape, *column).is_some())
    };
    let mut found: Vec<_> =
        all().filter(is_stamp).map(|column| with_clock(shape, column)).collect();
    found.extend(parts(shape));
    let distinct = |columns: &[usize]| {
        let cells =
            |row: &Vec<String>| columns.iter().map(|at| row[*at].clone()).collect::<Vec<_>>();
        shape.head.iter().map(cells).collect::<HashSet<_>>().len()
    };
    let most = found.iter().map(|columns| distinct(columns)).max().unwrap_or_default();
    found.sort_by_cached_key(|columns| {
        let (source, distinct) = (&shape.columns[columns[0]], distinct(columns));
        let is_utc = source.words.mentions("utc gmt");
        let is_coarse = columns.len() == 1 && has_only_days(shape, columns[0]);
        let is_number = mostly(shape, columns[0], is_number);
        let depth = if shape.is_typed { source.label.matches('.').count() } else { 0 };
        let doubts = (
            distinct == 1 && most > 1 && !source.words.mentions("observed measured sampled"),
            is_coarse && distinct < most,
            source.words.names_other_time(),
        );
        let has_offset = columns.len() == 1 && !is_local(shape, columns, &TimeFormat::default());
        (
            doubts,
            source.is_inherited,
            depth,
            is_coarse,
            source.words.names_receipt(),
            !is_utc && !has_offset,
            !source.words.names_time(),
            is_number,
        )
    });
    found
}

fn has_only_days(shape: &SampleShape, column: usize) -> bool {
    let is_midnight = |cell: &str| cell.trim_end_matches(['0', ':', '.']).ends_with([' ', 'T']);
    mostly(shape, column, |cell| match is_number(cell) {
        true => cell.len() <= 8,
        false => {
            (!cell.contains(':') && cell.len() <= 18 && !cell.contains('T')) || is_midnight(cell)
        }
    })
}

/// A date, the time of day that goes with it, and their zone.
fn with_clock(shape: &SampleShape, date: usize) -> Vec<usize> {
    let words = |column: usize| &shape.columns[column].words;
    let mut others: Vec<_> = (0..shape.columns.len())
        .filter(|at| *at != date && !words(*at).names_other_time())
        .collect();
    others.sort_by_key(|at| (2 * at).abs_diff(2 * date + 1));
    let find = |test: &dyn Fn(usize) -> bool| others.iter().copied().find(|at| test(*at));
    let is_hour = |at| {
        words(at).starts_with(PARTS[3]) && !words(at).is("h") && is_within(shape, at, 0.0..=2400.0)
    };
    let is_digits = |at| {
        words(at).names_time()
            && mostly(shape, at, |it| matches!(it.len(), 1..=6) && it.parse::<u32>().is_ok())
    };
    let mut columns = vec![date];
    if has_only_days(shape, date) {
        let clock = find(&|at| mostly(shape, at, is_time_of_day));
        let hour = find(&is_hour).filter(|_| clock.is_none());
        let minute = find(&|at| words(at).is(PARTS[4]) && is_within(shape, at, 0.0..=59.0));
        columns.extend(
            clock
                .or(hour)
                .or_else(|| find(&|at| words(at).is("time zeit uhrzeit") && is_digits(at))),
        );
        columns.extend(minute.filter(|minute| hour.is_some_and(|hour| hour + 1 == *minute)));
    }
    let is_half = |cell: &str| ["am", "pm"].iter().any(|half| half.eq_ignore_ascii_case(cell));
    let has_clock = columns.len() > 1 || !has_only_days(shape, date);
    let half = find(&|at| mostly(shape, at, is_half));
    // Beside a clock of 24 hours, such a column only says again what the time says.
    columns.extend(half.filter(|half| has_clock && all_read(shape, &columns, *half)));
    let is_zone = |cell: &str| {
        !cell.is_empty()
            && !is_number(cell)
            && TimeFormat::default().may_read(format!("2000-01-01 00:00 {cell}").as_bytes())
    };
    let zone =
        find(&|at| words(at).mentions("tz timezone zone offset") && mostly(shape, at, is_zone));
    let needs_zone = has_clock && is_local(shape, &columns, &TimeFormat::default());
    columns.extend(zone.filter(|_| needs_zone && columns.len() < 3));
    columns
}

/// Whether the first rows' times can be read with the cell of one `more` column after them.
fn all_read(shape: &SampleShape, columns: &[usize], more: usize) -> bool {
    shape.head.iter().all(|row| {
        let cells: Vec<_> = columns.iter().chain([&more]).map(|at| &*row[*at]).collect();
        is_date(&cells.join(" "))
    })
}

/// The columns of a year, and of a month, a day and so on, or of a day of the year.
fn parts(shape: &SampleShape) -> Option<Vec<usize>> {
    const RANGES: [(f64, f64); 6] =
        [(0.0, 2100.0), (1.0, 12.0), (1.0, 31.0), (0.0, 24.0), (0.0, 59.0), (0.0, 60.0)];
    let is_headless = shape.columns[0].path == "column1";
    let mut columns = Vec::new();
    for (names, (least, most)) in PARTS.into_iter().zip(RANGES) {
        let is_part = |at: &usize| {
            let is_next = columns
                .last()
                .map_or(is_within(shape, *at, 1900.0..=2100.0), |last| last + 1 == *at);
            let is_named = shape.columns[*at].words.is(names)
                || (columns.len() < 4
                    && shape.columns[*at]
                        .words
                        .starts_with(names.split(' ').next().unwrap_or_default()));
            let is_whole = || mostly(shape, *at, |cell| cell.parse::<u32>().is_ok());
            (is_named || (is_headless && is_next && columns.len() < 5 && is_whole()))
                && !columns.contains(at)
                && is_within(shape, *at, least..=most)
        };
        let Some(column) = (0..shape.columns.len()).find(is_part) else { break };
        columns.push(column);
    }
    let find = |test: &dyn Fn(usize) -> bool| (0..shape.columns.len()).find(|at| test(*at));
    let words = |at: usize| &shape.columns[at].words;
    if columns.len() == 1 {
        // Campbell's older loggers write no header, and then the year, its day and the time of day.
        let year = columns[0];
        let is_part = |at: usize, place: usize, names: &str, range| {
            let is_whole = || mostly(shape, at, |cell| cell.parse::<u32>().is_ok());
            (words(at).is(names) || (is_headless && at == year + place && is_whole()))
                && is_within(shape, at, range)
        };
        columns.extend(find(&|at| is_part(at, 1, "doy jday julian yday day", 1.0..=366.0)));
        let hour = find(&|at| is_part(at, 2, "hour hr hhmm time", 0.0..=2400.0));
        columns.extend(hour.filter(|_| columns.len() == 2));
    } else if columns.len() == 3 {
        columns
            .extend(find(&|at| !words(at).names_other_time() && mostly(shape, at, is_time_of_day)));
    }
    let is_year = |at: &usize| is_within(shape, *at, 1000.0..=2100.0);
    (columns.len() > 2 || columns.first().is_some_and(is_year)).then_some(columns)
}
