//! Chooses the columns that hold the rows' time, and their spelling.
//!
//! The first rows suggest some choices. Each is then tried on the whole sample, with the reader that
//! the stream will use.

use super::Draft;
use super::cells::{DATE_PATTERNS, is_date, is_epoch, is_number, is_time_of_day};
use super::shape::Shape;
use crate::table::{Decoder, Field, Format, TableFile, TimeFormat};
use eywa_model::{Duration, Result, Time, Type};
use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

const DAY: i64 = 86_400_000_000;
const YEAR: Duration = Duration(366 * DAY);
/// The names of a time's parts, from the year to the second.
const PARTS: [&str; 6] = [
    "year yr yy yyyy jahr ano año",
    "month mo mon mm mth monat mes",
    "day dy dd da tag dia",
    "hour hr hh h he stunde hora",
    "minute min mn mm mi",
    "second sec ss",
];

/// The rows' time.
#[derive(Clone, Default)]
pub(super) struct Timing {
    pub columns: Vec<usize>,
    pub first: Option<Time>,
    pub last: Option<Time>,
    /// Its texts have no zone or offset.
    pub is_local: bool,
}

/// How the whole sample reads in one spelling.
struct Trial {
    pattern: Option<String>,
    span: Option<(Time, Time)>,
    /// How much time passes from row to row, forth and back, in all.
    travel: i128,
}

/// Whether nearly all of a column's first cells pass a test. The others may be units or a footer.
fn mostly(shape: &Shape, column: usize, test: impl Fn(&str) -> bool) -> bool {
    let cells: Vec<_> = shape.cells(column).take(100).collect();
    let passed = cells.iter().filter(|cell| test(cell)).count();
    passed > 0 && passed >= cells.len() - (cells.len() / 10).max(usize::from(cells.len() > 2))
}

fn is_within(shape: &Shape, column: usize, range: std::ops::RangeInclusive<f64>) -> bool {
    mostly(shape, column, |cell| cell.replace(',', ".").parse().is_ok_and(|it| range.contains(&it)))
}

/// Sets the keys of the time that it chooses. `hinted` are the columns that the user has named.
pub(super) fn choose(
    path: &Path,
    shape: &Shape,
    hinted: Vec<usize>,
    draft: &mut Draft,
) -> Result<Timing> {
    let choices = if hinted.is_empty() { choices(shape) } else { vec![hinted] };
    let mut first_error = None;
    for columns in choices.into_iter().take(4) {
        let mut tried = draft.clone();
        match settle(path, shape, columns, &mut tried) {
            Ok(timing) => {
                *draft = tried;
                if let Some((column, error)) = first_error {
                    draft.doubt(format!(
                        "`{column}` seems to be the time, but is not taken: {}",
                        eywa_model::Diagnostic { help: None, place: None, ..error }
                    ));
                }
                return Ok(timing);
            }
            Err((column, error)) => drop(first_error.get_or_insert((column, error))),
        }
    }
    first_error.map_or(Ok(Timing::default()), |(_, error)| Err(error))
}

/// The columns that may be the time, the likeliest first.
fn choices(shape: &Shape) -> Vec<Vec<usize>> {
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

fn has_only_days(shape: &Shape, column: usize) -> bool {
    let is_midnight = |cell: &str| cell.trim_end_matches(['0', ':', '.']).ends_with([' ', 'T']);
    mostly(shape, column, |cell| match is_number(cell) {
        true => cell.len() <= 8,
        false => {
            (!cell.contains(':') && cell.len() <= 18 && !cell.contains('T')) || is_midnight(cell)
        }
    })
}

/// A date, the time of day that goes with it, and their zone.
fn with_clock(shape: &Shape, date: usize) -> Vec<usize> {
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
    let is_zone = |cell: &str| {
        !cell.is_empty()
            && !is_number(cell)
            && TimeFormat::default().may_read(format!("2000-01-01 00:00 {cell}").as_bytes())
    };
    let zone =
        find(&|at| words(at).mentions("tz timezone zone offset") && mostly(shape, at, is_zone));
    let needs_zone = is_local(shape, &columns, &TimeFormat::default())
        && (columns.len() > 1 || !has_only_days(shape, date));
    columns.extend(zone.filter(|_| needs_zone && columns.len() < 3));
    columns
}

/// The columns of a year, and of a month, a day and so on, or of a day of the year.
fn parts(shape: &Shape) -> Option<Vec<usize>> {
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
        columns.extend(find(&|at| {
            words(at).is("doy jday julian yday day") && is_within(shape, at, 1.0..=366.0)
        }));
        let hour =
            find(&|at| words(at).is("hour hr hhmm time") && is_within(shape, at, 0.0..=2400.0));
        columns.extend(hour.filter(|_| columns.len() == 2));
    } else if columns.len() == 3 {
        columns
            .extend(find(&|at| !words(at).names_other_time() && mostly(shape, at, is_time_of_day)));
    }
    let is_year = |at: &usize| is_within(shape, *at, 1000.0..=2100.0);
    (columns.len() > 2 || columns.first().is_some_and(is_year)).then_some(columns)
}

/// The `time_format` that a column of numbers needs, if it needs one.
fn number_pattern(shape: &Shape, column: usize) -> Option<&'static str> {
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

fn is_local(shape: &Shape, columns: &[usize], format: &TimeFormat) -> bool {
    !format.has_offset(&first_text(shape, columns, format))
}

/// The values of `time_format` to try. `None` is the usual spellings.
fn patterns(shape: &Shape, columns: &[usize]) -> Vec<Option<String>> {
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

/// An error comes with the name of the first column.
fn settle(
    path: &Path,
    shape: &Shape,
    columns: Vec<usize>,
    draft: &mut Draft,
) -> Result<Timing, (String, eywa_model::Diagnostic)> {
    let name = crate::text::excerpt(shape.columns[columns[0]].path.as_bytes());
    if let Some(zone) = stated_zone(shape, &columns).filter(|_| !draft.has("timezone")) {
        draft.set("timezone", zone);
    }
    let patterns = if draft.has("time_format") { vec![None] } else { patterns(shape, &columns) };
    let (mut trials, mut errors) = (Vec::new(), Vec::new());
    for pattern in patterns {
        match trial(path, shape, &columns, pattern, draft) {
            Ok(trial) => trials.push(trial),
            Err(error) => errors.push(error),
        }
    }
    // Dates with points have the day first, and a year that is still to come is another part of a date.
    let is_past = |trial: &Trial| trial.span.is_none_or(|(_, last)| last < Time::now() + YEAR);
    if trials.iter().any(is_past) {
        trials.retain(is_past);
    }
    if trials
        .first()
        .is_some_and(|it| it.pattern.as_ref().is_some_and(|it| it.starts_with("%d.%m.%Y")))
    {
        trials.truncate(1);
    }
    trials.sort_by_key(|trial| trial.travel);
    let line = |error: &eywa_model::Diagnostic| error.place.as_ref().map(|place| place.line);
    let Some((best, others)) = trials.split_first() else {
        let error = errors.into_iter().rev().max_by_key(line);
        return Err((
            name,
            error.unwrap_or_else(|| eywa_model::Diagnostic::new("the time cannot be read")),
        ));
    };
    if let Some(pattern) = &best.pattern {
        draft.set("time_format", &**pattern);
        let others: Vec<_> = others.iter().filter_map(|trial| trial.pattern.as_deref()).collect();
        if !others.is_empty() {
            draft.doubt(format!(
                "the dates in `{name}` are ambiguous, and time_format = \"{pattern}\" is a guess: --time-format may have to be \"{}\"",
                others.join("\" or \"")
            ));
        } else if matches!(&**pattern, "excel" | "%y%m%d" | "%Y%j") {
            draft.doubt(format!(
                "the numbers in `{name}` are taken for dates, with time_format = \"{pattern}\""
            ));
        }
    }
    let times = draft.format().map_err(|error| (name.clone(), error))?.times;
    let is_local = !times.has_zone() && is_local(shape, &columns, &times);
    if is_local
        && shape.columns[columns[0]]
            .words
            .mentions("local lst lt cet cest mez mesz est pst cst mst ortszeit")
    {
        draft.doubt(format!(
            "`{name}` seems to be a local time, but is read as UTC: --timezone names its zone"
        ));
    }
    Ok(Timing {
        columns,
        first: best.span.map(|it| it.0),
        last: best.span.map(|it| it.1),
        is_local,
    })
}

pub(super) fn fields(shape: &Shape, columns: &[usize]) -> Vec<Field> {
    let paths = || shape.columns.iter().map(|column| &column.path);
    let field = |path: &String| Field {
        is_exact: paths().any(|other| other != path && crate::table::same_name(other, path)),
        ..Field::new(path, Type::DateTime)
    };
    columns.iter().map(|at| field(&shape.columns[*at].path)).collect()
}

fn trial(
    path: &Path,
    shape: &Shape,
    columns: &[usize],
    pattern: Option<String>,
    draft: &Draft,
) -> Result<Trial> {
    let mut draft = draft.clone();
    pattern.iter().for_each(|pattern| draft.set("time_format", &**pattern));
    let format = Format { time: fields(shape, columns), ..shape.format(&draft)? };
    format.keep_quiet();
    let mut file = TableFile::open(path, Decoder::new(&Arc::new(format)))?;
    let (mut trial, mut previous) = (Trial { pattern, span: None, travel: 0 }, None);
    while file.advance_many()? > 0 {
        for &time in file.times() {
            let (first, last) = trial.span.unwrap_or((time, time));
            trial.span = Some((first.min(time), last.max(time)));
            trial.travel += i128::from((time - previous.replace(time).unwrap_or(time)).0).abs();
        }
    }
    Ok(trial)
}

/// The zone that the time's name gives, as in `Date Time, GMT+01:00`, or that another column does.
fn stated_zone(shape: &Shape, columns: &[usize]) -> Option<String> {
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
