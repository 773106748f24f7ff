//! Reads a whole sample, and notes what the cells of each column are like.

use super::shape::{SampleShape, not_utf8};
use crate::table::{DecimalMark, NumberReader, RecordDecoder, TableFile, TableFormat, TimeFormat};
use eywa_model::{Diagnostic, Result, Time};
use foldhash::HashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64;

/// Words that mean no value among numbers, in any letter case.
const NULLS: [&str; 27] = [
    "na",
    "n/a",
    "n.a.",
    "null",
    "none",
    "nil",
    "-",
    "--",
    "---",
    "?",
    "nan",
    "mm",
    "missing",
    "unknown",
    "unavailable",
    "undefined",
    "nodata",
    "no data",
    "nd",
    "\\n",
    "#n/a",
    "#div/0!",
    "#value!",
    "#ref!",
    "#name?",
    "#num!",
    "#null!",
];
pub(super) const MARKS: [Option<DecimalMark>; 3] =
    [None, Some(DecimalMark::Point), Some(DecimalMark::Comma)];
pub(super) const MAX_WORDS: usize = 8;
const MAX_DISTINCT: usize = 5000;
/// The most cells of which a digest is kept.
const MAX_KEPT: usize = 4 << 20;

pub(super) struct Profiles {
    pub columns: Vec<Profile>,
    pub rows: u64,
    /// The times of some rows, and a digest of each of their cells, which is 0 for an empty one.
    /// Of the rows that have one time, all are here or none.
    pub kept: Vec<(Option<Time>, Vec<u32>)>,
}

#[derive(Default)]
pub(super) struct Profile {
    /// The cells that are not empty and mean something.
    pub values: u64,
    pub nulls: BTreeSet<String>,
    /// The numbers that JSON or the like has as numbers, and the strings that it has as strings.
    pub bare_numbers: u64,
    pub strings: u64,
    /// Under each of [`MARKS`], how many are numbers, and how many of those are written as whole.
    pub numbers: [u64; 3],
    pub wholes: [u64; 3],
    /// Some number is not whole in value either.
    pub has_fraction: bool,
    /// Some number can be read only with a decimal point, or only with a decimal comma.
    pub shows: [bool; 2],
    pub has_comma: bool,
    pub has_group_of_three: bool,
    /// Some number would lose a part of its text, as `007` and `12E3` would.
    pub has_code: bool,
    pub longest: usize,
    /// The first few different cells that are numbers in no way.
    pub words: BTreeMap<String, u64>,
    /// What stands beside the number in the first cell such as `21.5 °C` or `$4.20`, and how many
    /// cells have that.
    pub unit: Option<(String, u64)>,
    /// Such a number has a comma that may stand between thousands.
    pub has_unit_in_thousands: bool,
    pub booleans: u64,
    pub dates: u64,
    pub times: u64,
    pub extremes: Extremes,
    /// The first different cells, each with how often it comes.
    pub distinct: HashMap<String, u64>,
    /// How often a cell differs from the one before, and how often it is one more.
    pub changes: u64,
    pub increments: u64,
    last: (u32, Option<f64>),
}

/// The two least and the two greatest different numbers, the outer ones first, and how often each comes.
#[derive(Default)]
pub(super) struct Extremes {
    pub least: Vec<(f64, u64)>,
    pub greatest: Vec<(f64, u64)>,
}

pub(super) fn digest(text: &str) -> u32 {
    xxh3_64(text.as_bytes()) as u32 | 1
}

impl Profiles {
    /// `nulls` are the cells that the user has said to mean no value.
    pub fn of(
        path: &Path,
        shape: &SampleShape,
        format: TableFormat,
        nulls: &[String],
    ) -> Result<Self> {
        let mut given = crate::table::Nulls::default();
        nulls.iter().for_each(|null| given.add(null, format.decimal));
        format.keep_quiet();
        let format = Arc::new(format);
        let mut file = TableFile::open(path, RecordDecoder::new(&format))?;
        let columns = shape.columns.iter().map(|_| Profile::default()).collect();
        let (mut all, mut thinning) = (Self { columns, rows: 0, kept: Vec::new() }, 0);
        while let rows @ 1.. = file.advance_many()? {
            for row in 0..rows {
                let mut digests = Vec::with_capacity(all.columns.len());
                for (field, profile) in all.columns.iter_mut().enumerate() {
                    let cell = str::from_utf8(file.cell(row, field));
                    let cell = cell.map_err(|_| not_utf8(path).at(file.place_of(row)))?;
                    let string = cell
                        .strip_prefix('"')
                        .and_then(|it| it.strip_suffix('"'))
                        .filter(|_| shape.is_typed);
                    let text = string.map_or(cell, str::trim);
                    let is_null = given.has_text(text.as_bytes())
                        || text
                            .parse()
                            .is_ok_and(|it| given.has_number(&eywa_model::Value::Double(it)));
                    let kind = shape.is_typed.then_some(string.is_some());
                    digests.push(if is_null { 0 } else { profile.add(text, kind, &format.times) });
                }
                all.rows += 1;
                all.keep(file.times().get(row).copied(), digests, &mut thinning);
            }
        }
        if all.rows == 0 {
            return Err(Diagnostic::new(format!(
                "{} has no rows to learn the types from",
                path.display()
            ))
            .help("add at least one row"));
        }
        Ok(all)
    }

    /// Keeps the rows of every second time, then of every fourth, and so on, as they become too many.
    fn keep(&mut self, time: Option<Time>, digests: Vec<u32>, thinning: &mut u32) {
        let is_kept = |time: Option<Time>, bits| {
            time.is_none_or(|it| xxh3_64(&it.0.to_le_bytes()).trailing_zeros() >= bits)
        };
        let most = MAX_KEPT / digests.len().max(16);
        if self.kept.len() < most && is_kept(time, *thinning) {
            self.kept.push((time, digests));
        } else if self.kept.len() >= most && time.is_some() && *thinning < 16 {
            *thinning += 1;
            self.kept.retain(|(time, _)| is_kept(*time, *thinning));
        }
    }
}

impl Profile {
    /// `is_string` is known where the format has types. Gives the cell's digest.
    fn add(&mut self, text: &str, is_string: Option<bool>, times: &TimeFormat) -> u32 {
        if text.len() < 12 && NULLS.iter().any(|null| null.eq_ignore_ascii_case(text)) {
            if !self.nulls.contains(text) {
                self.nulls.insert(text.into());
            }
            return digest(text);
        }
        let number = self.add_number(text, is_string == Some(false));
        if number.is_none() {
            self.add_word(text, times);
        }
        self.values += 1;
        self.strings += u64::from(is_string == Some(true));
        self.longest = self.longest.max(text.len());
        let has_room = self.distinct.len() < MAX_DISTINCT && text.len() < 200;
        match self.distinct.get_mut(text) {
            Some(count) => *count += 1,
            None if has_room => drop(self.distinct.insert(text.into(), 1)),
            None => {}
        }
        let (last_digest, last_number) = std::mem::replace(&mut self.last, (digest(text), number));
        self.changes += u64::from(last_digest != self.last.0 && self.values > 1);
        self.increments +=
            u64::from(number.zip(last_number).is_some_and(|(now, last)| (now - last).abs() == 1.0));
        self.last.0
    }

    fn add_number(&mut self, text: &str, is_bare: bool) -> Option<f64> {
        let is_digits =
            text.strip_prefix('-').unwrap_or(text).bytes().all(|byte| byte.is_ascii_digit());
        text.bytes().any(|byte| byte.is_ascii_digit()).then_some(())?;
        let read =
            |mark| NumberReader::new(mark).double(text.as_bytes()).ok().filter(|it| it.is_finite());
        let values = if is_bare || is_digits { [read(MARKS[1]); 3] } else { MARKS.map(read) };
        let number = values.into_iter().flatten().next()?;
        for (index, mark) in
            MARKS.into_iter().enumerate().filter(|(index, _)| values[*index].is_some())
        {
            // A sensor that writes 21.0 will one day write 21.5.
            let point = if mark == Some(DecimalMark::Comma) && !is_bare { ',' } else { '.' };
            let is_whole =
                !text.contains([point, 'e', 'E']) && (mark.is_some() || !text.contains(','));
            self.numbers[index] += 1;
            self.wholes[index] +=
                u64::from(is_whole && NumberReader::new(mark).integer(text.as_bytes()).is_ok());
        }
        self.has_fraction |= number.fract() != 0.0;
        self.bare_numbers += u64::from(is_bare);
        self.shows[0] |= values[2].is_none();
        self.shows[1] |= values[1].is_none();
        self.has_comma |= text.contains(',');
        self.has_group_of_three |= !text.contains(',') && values[2].is_some_and(|it| it != number);
        let is_hex = text.contains(['e', 'E']) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_padded = is_digits && text.len() > 1 && text.starts_with('0');
        self.has_code |= (!is_bare && (is_hex || is_padded)) || (is_digits && text.len() > 19);
        note(&mut self.extremes.least, number, |a, b| a < b);
        note(&mut self.extremes.greatest, number, |a, b| a > b);
        Some(number)
    }

    fn add_word(&mut self, text: &str, times: &TimeFormat) {
        if self.words.len() <= MAX_WORDS || self.words.contains_key(text) {
            *self.words.entry(text.into()).or_default() += 1;
        }
        self.booleans +=
            u64::from(["true", "false"].iter().any(|it| it.eq_ignore_ascii_case(text)));
        if self.times == self.values && times.time(text.as_bytes()).is_ok() {
            self.times += 1;
            self.dates += u64::from(!text.contains(':') && times.date(text.as_bytes()).is_ok());
        }
        if let Some((number, unit)) = number_and_unit(text) {
            let (first, count) = self.unit.get_or_insert_with(|| (unit.into(), 0));
            *count += u64::from(first == unit);
            self.has_unit_in_thousands |= number
                .rsplit_once(',')
                .is_some_and(|(_, last)| last.len() == 3 || number.contains('.'));
        }
    }

    /// No cell comes twice.
    pub fn is_unique(&self) -> bool {
        self.values > 1 && self.distinct.values().all(|count| *count == 1)
    }

    pub fn varies(&self) -> bool {
        self.changes > 0
    }

    /// Its numbers mostly go up or down by one.
    pub fn counts_rows(&self) -> bool {
        let is_steady = self.values > 2 && 10 * self.increments >= 8 * (self.values - 1);
        is_steady && self.is_unique() && !self.has_fraction
    }

    /// A few cells come again and again, and never twice in a row.
    pub fn cycles(&self) -> bool {
        self.changes + 1 == self.values && self.values >= 3 * self.distinct.len() as u64
    }
}

/// The two parts of a number with a unit after it, or with a currency's sign before it.
fn number_and_unit(text: &str) -> Option<(&str, &str)> {
    let is_of_number = |it: char| it.is_ascii_digit() || "-.,".contains(it);
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (sign, amount) = unsigned.split_at(unsigned.find(is_of_number)?);
    let is_currency = |it| matches!(it, '$' | '¢'..='¥' | '\u{20a0}'..='\u{20cf}');
    let (number, unit) = match sign.trim_end().ends_with(is_currency) {
        true => (amount, sign),
        false => text.split_at(text.find(|it| !is_of_number(it))?),
    };
    let is_unit = unit.len() < 10
        && !unit.contains(':')
        && !unit.ends_with(|it: char| it.is_ascii_digit() && unit.len() < 3);
    (is_unit && super::cells::is_number(number)).then_some((number, unit))
}

fn note(outer: &mut Vec<(f64, u64)>, number: f64, is_beyond: fn(f64, f64) -> bool) {
    let at = outer.iter().position(|(known, _)| !is_beyond(*known, number)).unwrap_or(outer.len());
    match outer.get_mut(at) {
        Some((known, count)) if *known == number => *count += 1,
        _ if at < 2 => {
            outer.insert(at, (number, 1));
            outer.truncate(2);
        }
        _ => {}
    }
}
