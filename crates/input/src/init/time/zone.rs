//! What a sample says about the zone of its times.

use super::spelling::is_local;
use crate::init::shape::SampleShape;
use crate::init::words::Words;
use crate::table::TimeFormat;

/// Words for a local time, and abbreviations that have several meanings.
const LOCAL: &str = "local lst lt ortszeit cet cest mez mesz est pst cst cdt mst bst ist";

/// The zone that the time's name gives, as in `Date Time, GMT+01:00` or `Time (Europe/Berlin)`,
/// or that another column does.
pub(super) fn stated_zone(shape: &SampleShape, columns: &[usize]) -> Option<String> {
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
    let in_label = || columns.iter().find_map(|at| zone_name(&shape.columns[*at].label));
    let is_utc = columns.iter().any(|at| shape.columns[*at].words.mentions("utc gmt"));
    let needs_one = !is_utc && is_local(shape, columns, &TimeFormat::default());
    in_name.or_else(|| in_label().or_else(in_seconds).or_else(named).filter(|_| needs_one))
}

/// What in the time's name, or in the lines above the table, suggests that times are not in UTC.
pub(super) fn mentioned_zone(shape: &SampleShape, column: usize) -> Option<&str> {
    let (label, words) = (&shape.columns[column].label, &shape.columns[column].words);
    let is_offset = |word: &str| {
        let [time, utc] = [word, "UTC"].map(|zone| format!("2000-01-01 00:00 {zone}"));
        let read = |text: String| TimeFormat::default().time(text.as_bytes()).ok();
        let is_numbered = word.starts_with("UTC") || word.starts_with("GMT");
        match word.starts_with(char::is_uppercase) {
            true if is_numbered => word.contains(|it| matches!(it, '1'..='9')),
            true => read(time).is_some_and(|time| Some(time) != read(utc)),
            false => false,
        }
    };
    let has_zone = |text: &&String| zone_name(text).is_some() || zone_words(text).any(is_offset);
    let is_about_time = |text: &&String| {
        let words = Words::of(text, false);
        words.mentions("lst ortszeit") || (words.mentions("local") && words.names_time())
    };
    if words.mentions("utc gmt") {
        None
    } else if words.mentions(LOCAL) || has_zone(&label) {
        Some(label)
    } else {
        shape.titles.iter().find(|text| has_zone(text) || is_about_time(text)).map(|text| &**text)
    }
}

/// A name such as `Europe/Berlin` in a text.
fn zone_name(text: &str) -> Option<String> {
    let is_zone = |word: &&str| word.contains('/') && jiff::tz::TimeZone::get(word).is_ok();
    zone_words(text).find(is_zone).map(String::from)
}

fn zone_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_ascii_alphanumeric() && !"/_+-".contains(it))
}
