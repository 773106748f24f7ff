//! Chooses the columns that hold the rows' time, and their spelling.
//!
//! The first rows suggest some choices. Each is then tried on the whole sample, with the reader that
//! the stream will use.

mod columns;
mod spelling;
mod zone;

use super::Draft;
use super::shape::SampleShape;
use crate::table::{Field, RecordDecoder, TableFile, TableFormat};
use columns::choices;
use eywa_model::{Diagnostic, Duration, Result, Time, Type};
use spelling::{is_local, patterns};
use std::path::Path;
use std::sync::Arc;
use zone::{mentioned_zone, stated_zone};

const DAY: i64 = 86_400_000_000;
const YEAR: Duration = Duration(366 * DAY);
/// A longer step from one row to the next is likely from a clock that was not set.
const JUMP: Duration = Duration(11 * YEAR.0);

/// The rows' time.
#[derive(Clone, Default)]
pub(super) struct SampleTiming {
    pub columns: Vec<usize>,
    pub first: Option<Time>,
    pub last: Option<Time>,
    /// Its texts have no zone or offset.
    pub is_local: bool,
}

/// How the whole sample reads in one spelling.
struct SpellingTrial {
    pattern: Option<String>,
    span: Option<(Time, Time)>,
    /// How much time passes from row to row, forth and back, in all.
    travel: i128,
    /// The first two times that are a [`JUMP`] apart, from one row to the next.
    jump: Option<(Time, Time)>,
}

/// Sets the keys of the time that it chooses. `hinted` are the columns that the user has named.
pub(super) fn choose(
    path: &Path,
    shape: &SampleShape,
    hinted: Vec<usize>,
    draft: &mut Draft,
) -> Result<SampleTiming> {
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
                        Diagnostic { help: None, place: None, ..error }
                    ));
                }
                return Ok(timing);
            }
            Err((column, error)) => drop(first_error.get_or_insert((column, error))),
        }
    }
    first_error.map_or(Ok(SampleTiming::default()), |(_, error)| Err(error))
}

/// An error comes with the name of the first column.
fn settle(
    path: &Path,
    shape: &SampleShape,
    columns: Vec<usize>,
    draft: &mut Draft,
) -> Result<SampleTiming, (String, Diagnostic)> {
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
    let is_past =
        |trial: &SpellingTrial| trial.span.is_none_or(|(_, last)| last < Time::now() + YEAR);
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
    let line = |error: &Diagnostic| error.place.as_ref().map(|place| place.line);
    let Some((best, others)) = trials.split_first() else {
        let error = errors.into_iter().rev().max_by_key(line);
        return Err((name, error.unwrap_or_else(|| Diagnostic::new("the time cannot be read"))));
    };
    if let Some(pattern) = &best.pattern {
        draft.set("time_format", &**pattern);
        let others: Vec<_> = others.iter().filter_map(|trial| trial.pattern.as_deref()).collect();
        if !others.is_empty() {
            draft.doubt(format!(
                "the dates in `{name}` are ambiguous, and time_format = \"{pattern}\" is a \
                 guess: --time-format may have to be \"{}\"",
                others.join("\" or \"")
            ));
        } else if matches!(&**pattern, "excel" | "%y%m%d" | "%d%m%Y" | "%Y%j") {
            draft.doubt(format!(
                "the numbers in `{name}` are taken for dates, with time_format = \"{pattern}\""
            ));
        }
    }
    let times = draft.format().map_err(|error| (name.clone(), error))?.times;
    let is_local = !times.has_zone() && is_local(shape, &columns, &times);
    if let Some(text) =
        columns.iter().filter(|_| is_local).find_map(|at| mentioned_zone(shape, *at))
    {
        draft.doubt(format!(
            "the times seem to be local, since the sample says `{}`, but are read as UTC: \
             --timezone names their zone",
            crate::text::excerpt(text.as_bytes())
        ));
    }
    if let Some((from, to)) = best.jump {
        draft.doubt(format!(
            "`{name}` jumps from {from} to {to}. If a clock was not set, `from` in the node file \
             leaves out its rows"
        ));
    }
    Ok(SampleTiming {
        columns,
        first: best.span.map(|it| it.0),
        last: best.span.map(|it| it.1),
        is_local,
    })
}

pub(super) fn fields(shape: &SampleShape, columns: &[usize]) -> Vec<Field> {
    let paths = || shape.columns.iter().map(|column| &column.path);
    let field = |path: &String| Field {
        is_exact: paths().any(|other| other != path && crate::table::same_name(other, path)),
        ..Field::new(path, Type::DateTime)
    };
    columns.iter().map(|at| field(&shape.columns[*at].path)).collect()
}

fn trial(
    path: &Path,
    shape: &SampleShape,
    columns: &[usize],
    pattern: Option<String>,
    draft: &Draft,
) -> Result<SpellingTrial> {
    let mut draft = draft.clone();
    pattern.iter().for_each(|pattern| draft.set("time_format", &**pattern));
    let format = TableFormat { time: fields(shape, columns), ..shape.format(&draft)? };
    format.keep_quiet();
    let mut file = TableFile::open(path, RecordDecoder::new(&Arc::new(format)))?;
    let (mut trial, mut previous) =
        (SpellingTrial { pattern, span: None, travel: 0, jump: None }, None);
    while file.advance_many()? > 0 {
        for &time in file.times() {
            let (first, last) = trial.span.unwrap_or((time, time));
            trial.span = Some((first.min(time), last.max(time)));
            let before = previous.replace(time).unwrap_or(time);
            let step = (time - before).0.abs();
            trial.travel += i128::from(step);
            trial.jump = trial.jump.or((step > JUMP.0).then_some((before, time)));
        }
    }
    Ok(trial)
}
