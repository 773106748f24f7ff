//! Reads a whole sample, and finds for each field the narrowest type that all its cells have.
//!
//! Each guess is tried with the readers that a stream will use, under every value of `decimal`
//! and `time_format`. A key is set only when one value reads more columns than all others.

use crate::table::{
    CellReader, DAY_OR_MONTH_FIRST, DecimalMark, Decoder, Field, Format, Numbers, Shape, TableFile,
    TimeFormat,
};
use eywa_model::{Diagnostic, Duration, Result, Time, Type, Value};
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

const NULLS: [&str; 16] = [
    "NA", "N/A", "n/a", "NULL", "null", "None", "-", "NaN", "nan", "#N/A", "#DIV/0!", "#VALUE!",
    "#REF!", "#NAME?", "#NUM!", "#NULL!",
];
const ENOUGH_VALUES: u64 = 100;
/// A longer whole number is a counter or a code.
const READING_DIGITS: usize = 6;
/// A number is taken for a time only after 1973.
const EARLIEST_EPOCH: Time = Time(100_000_000_000_000);

pub(super) struct Survey {
    pub columns: Vec<Surveyed>,
    pub headless: Option<u8>,
    pub time: Option<usize>,
    /// From the first row to the last, at one row a second if there is no time.
    pub span: Duration,
    /// Lines for the node file: keys that the sample settles, and comments on those it cannot.
    pub keys: Vec<String>,
}

pub(super) struct Surveyed {
    pub path: String,
    pub kind: Type,
    pub is_complete: bool,
    pub is_time_like: bool,
    /// Its numbers are whole, but too few to show that they always are.
    pub may_have_decimals: bool,
}

/// One value of `decimal` or `time_format`.
#[derive(Clone, Copy, PartialEq)]
enum Setting {
    Unset,
    Decimal(DecimalMark),
    TimeFormat(&'static str),
}

/// A way to read a field that no cell has ruled out.
struct Guess {
    kind: Type,
    setting: Setting,
    reader: CellReader,
    numbers: Numbers,
    times: TimeFormat,
    span: Option<(Time, Time)>,
}

struct Evidence {
    guesses: Vec<Guess>,
    values: u64,
    longest: usize,
    /// How many of the first values are dates or times of day, with nothing else between them.
    times: u64,
    has_time_of_day: bool,
    nulls: BTreeSet<&'static str>,
}

impl Survey {
    pub fn of(path: &Path) -> Result<Self> {
        let Shape { paths, headless } = Shape::of(path)?;
        let (evidence, rows) = gather(path, &paths, headless)?;
        let mut keys = Vec::new();
        let decimal = settle(&evidence, &decimal_settings(), &mut keys);
        let dates = settle(&evidence, &time_settings(), &mut keys);
        let chosen = [decimal, dates];
        let is_complete = |index: usize| evidence[index].values == rows;
        let times = (0..paths.len()).filter(|&index| is_complete(index)).filter_map(|index| {
            let (first, last) = evidence[index].guess(Type::DateTime, chosen)?.span?;
            let is_named = names_a_time(&paths[index]);
            let is_number = evidence[index].guess(Type::Double, chosen).is_some();
            let rank = (evidence[index].kind(chosen) == Type::Date, !is_named, index);
            (!is_number || is_named).then_some((rank, last - first))
        });
        let time = times.min().map(|((.., index), span)| (index, span));
        let has_only_days =
            time.is_none_or(|(index, _)| evidence[index].kind(chosen) == Type::Date);
        if let Some(index) =
            evidence.iter().position(|field| field.has_time_of_day).filter(|_| has_only_days)
        {
            let advice = format!(
                "{:?} holds times of day, which the rows' time leaves out: join the date and the time of day in one column, and run `init` again",
                paths[index]
            );
            tracing::warn!("{advice}");
            keys.push(format!("# {advice}."));
        }
        let mut nulls = BTreeSet::new();
        let mut columns = Vec::new();
        for (index, path) in paths.into_iter().enumerate() {
            let is_time = time.is_some_and(|(time, _)| time == index);
            let kind = if is_time { Type::DateTime } else { evidence[index].kind(chosen) };
            if kind != Type::String {
                nulls.extend(evidence[index].nulls.iter().copied());
            }
            let Evidence { values, longest, .. } = evidence[index];
            let may_have_decimals =
                kind == Type::Integer && values < ENOUGH_VALUES && longest <= READING_DIGITS;
            columns.push(Surveyed {
                path,
                kind,
                is_complete: is_complete(index),
                is_time_like: evidence[index].times > 0,
                may_have_decimals,
            });
        }
        if !nulls.is_empty() {
            keys.push(format!("nulls = {:?}", Vec::from_iter(nulls)));
        }
        let span = time.map_or(Duration::from_secs(rows as i64), |(_, span)| span);
        Ok(Self { columns, headless, time: time.map(|(index, _)| index), span, keys })
    }
}

fn gather(path: &Path, paths: &[String], headless: Option<u8>) -> Result<(Vec<Evidence>, u64)> {
    let field = |path: &String| Field::new(path, Type::String);
    let format = Format {
        columns: paths.iter().map(field).collect(),
        separator: headless,
        header: headless.map(|_| paths.to_vec()),
        ..Format::default()
    };
    let mut file = TableFile::open(path, Decoder::new(&Arc::new(format)))?;
    let mut evidence: Vec<_> = paths.iter().map(|_| Evidence::new()).collect();
    let (mut rows, mut row, mut scratch) = (0, Vec::new(), Vec::new());
    let mut footer = None;
    while file.advance()? {
        let (record, decoder) = file.current();
        let read = decoder.load(record).and_then(|_| {
            let mut faults = Vec::new();
            decoder.row(record, &[], &mut row, &mut faults);
            faults.pop().map_or(Ok(()), Err)
        });
        let help = match read.is_err() && str::from_utf8(record).is_err() {
            true => Shape::ENCODING_HELP,
            false => "give a sample whose rows are all whole",
        };
        read.map_err(|error| error.at(file.place()).help(help))?;
        footer = None;
        for (cell, evidence) in row.drain(..).zip(&mut evidence) {
            if let Value::Str(text) = cell {
                evidence.add(&text, &mut scratch);
                if rows > 1 && evidence.times == rows && evidence.values > rows {
                    footer = Some((crate::text::excerpt(text.as_bytes()), file.place()));
                }
            }
        }
        rows += 1;
    }
    if let Some((cell, place)) = footer {
        let message = format!("the last row has `{cell}` where all the others have a time");
        return Err(Diagnostic::new(message)
            .at(place)
            .help("remove the row if it is a total, or correct its time"));
    }
    if rows == 0 {
        return Err(Diagnostic::new(format!(
            "{} has no rows to learn the types from",
            path.display()
        ))
        .help("add at least one row"));
    }
    Ok((evidence, rows))
}

fn decimal_settings() -> Vec<Setting> {
    [DecimalMark::Point, DecimalMark::Comma].map(Setting::Decimal).into()
}

fn time_settings() -> Vec<Setting> {
    DAY_OR_MONTH_FIRST.as_flattened().iter().copied().map(Setting::TimeFormat).collect()
}

/// The setting that alone reads the most columns.
fn settle(evidence: &[Evidence], settings: &[Setting], keys: &mut Vec<String>) -> Setting {
    let score = |setting: Setting| {
        let choice = match setting {
            Setting::TimeFormat(_) => [Setting::Unset, setting],
            _ => [setting, Setting::Unset],
        };
        evidence.iter().filter(|field| field.kind(choice) != Type::String).count()
    };
    let best =
        settings.iter().copied().map(score).max().filter(|best| *best > score(Setting::Unset));
    let winners: Vec<_> =
        settings.iter().copied().filter(|setting| Some(score(*setting)) == best).collect();
    let lines: Vec<_> = winners.iter().filter_map(|setting| setting.line()).collect();
    if let [winner] = winners.as_slice() {
        keys.extend(lines);
        return *winner;
    }
    if !lines.is_empty() {
        let choice = lines.join(" or ");
        tracing::warn!("some cells can be read in two ways, so they stay strings: add {choice}");
        keys.push(
            "# Some cells can be read in two ways. Choose one, and correct their type.".into(),
        );
        keys.extend(lines.iter().map(|line| format!("# {line}")));
    }
    Setting::Unset
}

impl Setting {
    fn line(self) -> Option<String> {
        match self {
            Self::Unset => None,
            Self::Decimal(DecimalMark::Point) => Some("decimal = \".\"".into()),
            Self::Decimal(DecimalMark::Comma) => Some("decimal = \",\"".into()),
            Self::TimeFormat(pattern) => Some(format!("time_format = \"{pattern}\"")),
        }
    }
}

impl Evidence {
    fn new() -> Self {
        let kinds = [
            (Type::Integer, decimal_settings()),
            (Type::Double, decimal_settings()),
            (Type::Boolean, Vec::new()),
            (Type::Date, time_settings()),
            (Type::DateTime, time_settings()),
        ];
        let guesses = kinds.into_iter().flat_map(|(kind, settings)| {
            [Setting::Unset]
                .into_iter()
                .chain(settings)
                .map(move |setting| Guess::new(kind, setting))
        });
        Self {
            guesses: guesses.collect(),
            values: 0,
            longest: 0,
            times: 0,
            has_time_of_day: false,
            nulls: BTreeSet::new(),
        }
    }

    fn add(&mut self, text: &str, scratch: &mut Vec<Value>) {
        if let Some(null) = NULLS.into_iter().find(|null| *null == text) {
            self.nulls.insert(null);
            return;
        }
        if self.times == self.values {
            let is_date = Shape::is_date(text);
            let is_time_of_day = !is_date && Shape::is_time_of_day(text);
            self.has_time_of_day |= is_time_of_day;
            self.times += u64::from(is_date || is_time_of_day);
        }
        self.values += 1;
        self.longest = self.longest.max(text.len());
        // As a number, a code such as 007 would lose its zeros, and a very long one its last digits.
        let is_digits = text.bytes().all(|byte| byte.is_ascii_digit());
        let is_code = is_digits && ((text.len() > 1 && text.starts_with('0')) || text.len() > 19);
        self.guesses.retain_mut(|guess| !is_code && guess.holds(text, scratch));
    }

    /// `chosen` are the settings of `decimal` and `time_format`.
    fn guess(&self, kind: Type, [decimal, dates]: [Setting; 2]) -> Option<&Guess> {
        let setting = match kind {
            Type::Integer | Type::Double => decimal,
            Type::Date | Type::DateTime => dates,
            _ => Setting::Unset,
        };
        self.guesses
            .iter()
            .find(|guess| guess.kind == kind && guess.setting == setting && self.values > 0)
    }

    fn kind(&self, chosen: [Setting; 2]) -> Type {
        let kinds = [Type::Integer, Type::Double, Type::Boolean, Type::Date, Type::DateTime];
        kinds.into_iter().find(|kind| self.guess(*kind, chosen).is_some()).unwrap_or(Type::String)
    }
}

impl Guess {
    fn new(kind: Type, setting: Setting) -> Self {
        let (mark, times) = match setting {
            Setting::Unset => (None, TimeFormat::default()),
            Setting::Decimal(mark) => (Some(mark), TimeFormat::default()),
            Setting::TimeFormat(pattern) => (None, TimeFormat::with_pattern(pattern)),
        };
        Self {
            kind,
            setting,
            reader: CellReader::new(kind),
            numbers: Numbers::new(mark),
            times,
            span: None,
        }
    }

    fn holds(&mut self, text: &str, scratch: &mut Vec<Value>) -> bool {
        // A sensor that writes 21.0 will one day write 21.5.
        let has_decimals = text.rfind(['.', ',']).is_some_and(|mark| text.len() - mark != 4);
        if self.kind == Type::Integer && has_decimals {
            return false;
        }
        let read = self.reader.read(text.as_bytes(), &mut self.numbers, &self.times, scratch);
        if let Some(Value::DateTime(time)) = scratch.pop() {
            if time < EARLIEST_EPOCH && text.replacen(',', ".", 1).parse::<f64>().is_ok() {
                return false;
            }
            let (first, last) = self.span.unwrap_or((time, time));
            self.span = Some((first.min(time), last.max(time)));
        }
        read.is_ok()
    }
}

fn names_a_time(path: &str) -> bool {
    let path = path.to_lowercase();
    let mut words = path.split(|character: char| !character.is_alphabetic());
    ["time", "date", "epoch"].iter().any(|part| path.contains(part))
        || words.any(|word| ["t", "ts", "at", "when"].contains(&word))
}
