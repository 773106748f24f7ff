//! Gives each column of a sample its name, its type and the cells that mean no value in it.

use super::Draft;
use super::profile::{MARKS, MAX_WORDS, Profile};
use super::shape::SampleColumn;
use crate::table::DecimalMark;
use crate::text::excerpt;
use eywa_model::Type;

/// Whole numbers are declared as integers only when there are so many, or they are this long.
const ENOUGH_VALUES: u64 = 100;
const READING_DIGITS: usize = 6;
/// Numbers besides -999 and its like that devices and archives write for no value.
const SENTINELS: [f64; 13] = [
    -200.0, -127.0, -100.0, -1.0, -6999.0, -7999.0, -8888.0, -32767.0, -32768.0, 6999.0, 32767.0,
    65535.0, 6553.5,
];

pub(super) struct DraftColumn {
    pub source: SampleColumn,
    pub profile: Profile,
    pub name: String,
    pub kind: Type,
    pub nulls: Vec<toml::Value>,
    /// For a string that holds numbers, the expression that gives them. `?` stands for the column.
    pub number: Option<String>,
    /// What is uncertain about it, if it turns out to be a reading.
    pub doubts: Vec<String>,
}

/// A number at the edge of a column that may stand for no value.
struct Suspect {
    number: f64,
    count: u64,
    is_sure: bool,
}

pub(super) fn type_all(
    sources: Vec<SampleColumn>,
    profiles: Vec<Profile>,
    draft: &mut Draft,
) -> Vec<DraftColumn> {
    let mark = decimal_mark(&profiles, draft);
    let mut columns: Vec<DraftColumn> = Vec::new();
    let names = names(&sources);
    for ((source, profile), name) in sources.into_iter().zip(profiles).zip(names) {
        let (nulls, number, doubts) = Default::default();
        let mut column =
            DraftColumn { source, profile, name, kind: Type::String, nulls, number, doubts };
        column.choose_type(mark);
        columns.push(column);
    }
    let suspects: Vec<_> = columns.iter().map(DraftColumn::suspects).collect();
    for (column, own) in columns.iter_mut().zip(&suspects) {
        for Suspect { number, is_sure, .. } in own {
            let alike = || suspects.iter().flatten().filter(|other| other.number == *number);
            let recurs = *number <= -99.0 && alike().filter(|other| other.count > 1).count() > 1;
            let label = column.label();
            if *is_sure || recurs || (*number < 0.0 && alike().any(|other| other.is_sure)) {
                column.nulls.push(if number.fract() == 0.0 {
                    (*number as i64).into()
                } else {
                    (*number).into()
                });
                column.doubts.push(format!(
                    "{number} in `{label}` is taken for no value, and is in `nulls`"
                ));
            } else {
                let how = match column.profile.extremes.least.len() {
                    1 => "is its only number",
                    _ => "is far from its other numbers",
                };
                column.doubts.push(format!(
                    "{number} in `{label}` {how}. If it means no value, \
                     add it to `nulls`, as --null={number} does"
                ));
            }
        }
    }
    columns
}

/// The index in [`MARKS`] of the value of `decimal`, which it sets if the sample needs and shows one.
fn decimal_mark(profiles: &[Profile], draft: &mut Draft) -> usize {
    if let Some(given) = draft.format().ok().and_then(|format| format.decimal) {
        return 1 + usize::from(given == DecimalMark::Comma);
    }
    let numeric = || profiles.iter().filter(|it| 2 * it.numbers[1].max(it.numbers[2]) > it.values);
    let has_comma = numeric().any(|it| it.has_comma);
    let index = match [0, 1].map(|mark| numeric().any(|it| it.shows[mark])) {
        [false, true] => 2,
        [true, false] if has_comma => 1,
        _ => 0,
    };
    let may_group = |it: &&Profile| it.has_group_of_three && !it.shows[0] && it.wholes[0] > 0;
    if index > 0 {
        draft.set("decimal", if index == 1 { "." } else { "," });
    } else if numeric().any(|it| it.numbers[0] < it.numbers[1].min(it.numbers[2])) {
        draft.doubt(
            "numbers such as 1,234 can be read in two ways, so they stay strings: \
            --decimal . or --decimal , says which mark starts their decimals"
                .into(),
        );
    } else if numeric().any(|it| may_group(&it)) && !numeric().any(|it| it.shows[0]) {
        draft.doubt(
            "numbers such as 1.234 are read with three decimals: if their points group \
            thousands, give --decimal ,"
                .into(),
        );
    }
    index
}

impl DraftColumn {
    pub fn label(&self) -> String {
        let SampleColumn { path, label, .. } = &self.source;
        excerpt(if label.is_empty() || path.contains('#') { path } else { label }.as_bytes())
    }

    pub fn is_number(&self) -> bool {
        matches!(self.kind, Type::Integer | Type::Double)
    }

    /// Whether all its cells are whole numbers or no numbers.
    pub fn has_no_fractions(&self) -> bool {
        let Profile { numbers, has_fraction, values, .. } = &self.profile;
        !has_fraction || 2 * numbers[1].max(numbers[2]) < *values
    }

    fn choose_type(&mut self, mark: usize) {
        let (profile, words, label) = (&self.profile, &self.source.words, self.label());
        let (numbers, values) = (profile.numbers[mark], profile.values);
        let is_ambiguous = numbers < profile.numbers[1].min(profile.numbers[2]);
        let is_reading = words.names_quantity() || words.names_value();
        let has_fraction = profile.wholes[mark] < numbers
            && (profile.shows != [false; 2] || profile.has_group_of_three);
        let is_label = (words.names_identifier() && !is_reading && !has_fraction)
            || words.mentions("version firmware");
        let is_code = profile.has_code && !has_fraction && !is_reading && profile.longest > 2;
        let is_quoted = profile.strings > 0 && profile.bare_numbers == 0;
        let mut nulls: Vec<_> = profile.nulls.iter().cloned().collect();
        let others = profile
            .words
            .keys()
            .map(|word| format!("`{}`", excerpt(word.as_bytes())))
            .collect::<Vec<_>>()
            .join(", ");
        let comma = if MARKS[mark] == Some(DecimalMark::Comma) {
            "REPLACE(REPLACE(?, '[.]', ''), ',', '.')"
        } else {
            "?"
        };
        let may_be_number =
            numbers > 0 && !is_ambiguous && !is_code && (2 * numbers >= values || is_reading);
        let has_few_words = profile.words.len() <= MAX_WORDS
            && profile.words.values().sum::<u64>() + numbers == values
            && !profile.words.keys().any(|word| word.contains(|it: char| it.is_ascii_digit()));
        self.kind = match () {
            () if values == 0 && !nulls.is_empty() && profile.strings == 0 => Type::Double,
            () if values == 0 => Type::String,
            () if profile.booleans == values && !is_quoted => Type::Boolean,
            () if profile.dates == values => Type::Date,
            () if profile.times == values => Type::DateTime,
            () if may_be_number
                && !is_quoted
                && (numbers == values || (has_few_words && !is_label)) =>
            {
                let is_sure =
                    numbers >= ENOUGH_VALUES || profile.longest > READING_DIGITS || is_label;
                if numbers < values {
                    nulls.extend(profile.words.keys().cloned());
                    self.doubts.push(format!(
                        "`{label}` has words among its numbers, which are \
                        taken for no value and are in `nulls`: {others}"
                    ));
                }
                if profile.wholes[mark] == numbers && is_sure {
                    Type::Integer
                } else {
                    Type::Double
                }
            }
            () if may_be_number && !is_label => {
                self.number = Some(format!("xsd:double({comma})"));
                if numbers < values {
                    self.doubts.push(format!(
                        "`{label}` has cells that are no numbers, and give no reading: {others}"
                    ));
                }
                Type::String
            }
            () => {
                let unit =
                    profile.unit.as_ref().filter(|(_, count)| 2 * count > values && !is_label);
                if let Some((unit, count)) = unit {
                    let (number, doubt) = self.without_unit(unit, *count, MARKS[mark]);
                    self.number = number;
                    self.doubts.push(doubt);
                }
                Type::String
            }
        };
        if self.kind != Type::String || self.number.is_some() {
            self.nulls.extend(nulls.into_iter().map(toml::Value::from));
        }
    }

    /// The expression for the numbers in a column of which `count` cells have this unit, if those can
    /// be read in one way only, and what to tell the user.
    fn without_unit(
        &self,
        unit: &str,
        count: u64,
        mark: Option<DecimalMark>,
    ) -> (Option<String>, String) {
        let (label, unit) = (self.label(), excerpt(unit.trim().as_bytes()));
        let text =
            |why| (None, format!("`{label}` has numbers beside `{unit}`, and stays text: {why}"));
        let digits = "REPLACE(?, '^(-*)[^-0-9.,]*(-*[0-9.,]+).*$', '$1$2')";
        let number = match mark {
            _ if count < self.profile.values => return text("not all of its cells are such"),
            None if self.profile.has_unit_in_thousands => {
                return text("say with --decimal whether its comma is the decimal mark");
            }
            None => format!("REPLACE({digits}, ',', '.')"),
            Some(DecimalMark::Point) => format!("REPLACE({digits}, ',', '')"),
            Some(DecimalMark::Comma) => format!("REPLACE(REPLACE({digits}, '[.]', ''), ',', '.')"),
        };
        (
            Some(format!("xsd:double({number})")),
            format!("`{label}` is read as the numbers beside `{unit}`"),
        )
    }

    /// Marks of no value stand far beyond all readings.
    fn suspects(&self) -> Vec<Suspect> {
        let extremes = &self.profile.extremes;
        let suspect = |outer: &[(f64, u64)], opposite: &[(f64, u64)]| {
            let (&(number, count), inner) = (outer.first()?, outer.get(1).map(|it| it.0));
            let digits = number.abs().to_string().replace('.', "");
            let is_nines = digits.len() > 1 && digits.bytes().all(|digit| digit == b'9');
            (is_nines || SENTINELS.contains(&number)).then_some(())?;
            let Some(inner) = inner else {
                return (number <= -99.0 || (number >= 99.0 && count > 1)).then_some(Suspect {
                    number,
                    count,
                    is_sure: is_nines && number <= -999.0,
                });
            };
            let far_end = opposite
                .iter()
                .map(|it| it.0)
                .find(|it| !is_mark(*it) || *it == inner)
                .unwrap_or(inner);
            let (gap, spread) = ((inner - number).abs(), (far_end - inner).abs());
            let is_apart = inner / number < 0.5 && (number < 0.0) == (number < inner);
            let is_far = gap > spread
                || (number <= -99.0 && inner >= 0.0)
                || (number == -1.0 && inner >= 0.0 && count > 1 && gap > spread / 2.0);
            let is_sure = match number {
                ..=-999.0 => inner / number < 0.2 && is_far,
                ..=-99.0 => is_nines && gap > 2.0 * spread && (number.fract() != 0.0 || count > 1),
                _ => is_nines && number > 999.0 && inner / number < 0.2,
            };
            (is_apart && is_far).then_some(Suspect { number, count, is_sure })
        };
        if !self.is_number() && self.number.is_none() || self.source.words.names_identifier() {
            return Vec::new();
        }
        let low = suspect(&extremes.least, &extremes.greatest).filter(|it| it.number < 0.0);
        let high = suspect(&extremes.greatest, &extremes.least).filter(|it| it.number > 0.0);
        low.into_iter().chain(high).collect()
    }
}

fn is_mark(number: f64) -> bool {
    number.abs() >= 999.0 && number.abs().to_string().bytes().all(|digit| b"9.".contains(&digit))
}

/// Names that need no quotes, and differ in more than letter case. A long path keeps as few of its
/// last keys as tell it from the others.
fn names(sources: &[SampleColumn]) -> Vec<String> {
    let tail = |source: &SampleColumn, count: usize| {
        let keys: Vec<_> = source.label.split('.').collect();
        let is_long = keys.len() > 2 && !source.label.contains(' ');
        identifier(
            &keys[if is_long { keys.len().saturating_sub(count) } else { 0 }..].join("_"),
            "column",
        )
    };
    let mut names: Vec<String> = Vec::new();
    for (index, source) in sources.iter().enumerate() {
        let is_own = |count: &usize| {
            let name = tail(source, *count);
            !name.starts_with("column_")
                && sources.iter().filter(|other| tail(other, *count) == name).count() == 1
        };
        let mut name = tail(source, (1..4).find(is_own).unwrap_or(usize::MAX));
        // A mapping has `uuid` for itself.
        while name.eq_ignore_ascii_case("uuid")
            || names.iter().any(|other| other.eq_ignore_ascii_case(&name))
        {
            name = format!("{name}_{}", index + 1);
        }
        names.push(name);
    }
    names
}

/// A name that needs no quotes in TOML, Turtle or SPARQL.
pub(super) fn identifier(text: &str, otherwise: &str) -> String {
    let words = text.split(|character: char| !character.is_ascii_alphanumeric());
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    match name.chars().next() {
        None => otherwise.into(),
        Some('0'..='9') => format!("{otherwise}_{name}"),
        Some(_) => name,
    }
}
