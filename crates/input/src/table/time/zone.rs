//! Abbreviations of time zones, such as `CEST`.

use super::{DAY, SECOND};
use crate::table::cell::Fault;
use jiff::Timestamp;
use jiff::tz::TimeZone;

/// Those that stand for one offset wherever they are used, with that offset in minutes.
const UNIQUE: [(&[&str], i32); 18] = [
    (&["HST"], -600),
    (&["AKST"], -540),
    (&["AKDT"], -480),
    (&["PDT", "MST"], -420),
    (&["MDT"], -360),
    (&["EST"], -300),
    (&["EDT"], -240),
    (&["UTC", "GMT", "WET"], 0),
    (&["CET", "MEZ", "WEST"], 60),
    (&["CEST", "MESZ", "EET", "SAST"], 120),
    (&["EEST", "MSK"], 180),
    (&["AWST", "HKT", "SGT"], 480),
    (&["JST", "KST"], 540),
    (&["ACST"], 570),
    (&["AEST"], 600),
    (&["AEDT"], 660),
    (&["NZST"], 720),
    (&["NZDT"], 780),
];

/// A time's text without the abbreviation in it, and that abbreviation.
pub(super) fn split_abbreviation(text: &str) -> Option<(String, &str)> {
    let is_one = |word: &&str| {
        let letters = word.trim_matches(['(', ')']);
        (3..=5).contains(&letters.len())
            && letters.bytes().all(|byte| byte.is_ascii_uppercase())
            && (letters.ends_with(['T', 'Z']) || matches!(letters, "UTC" | "MSK"))
    };
    // It follows the time of day, unlike a month in capitals.
    let (date, clock) = text.split_at(text.find(':')?);
    let word = clock.split(char::is_whitespace).find(is_one)?;
    Some((date.to_owned() + clock.replacen(word, "", 1).trim_end(), word.trim_matches(['(', ')'])))
}

/// A time's text without the name that Java and JavaScript write after its offset, as in
/// `10:00+02:00[Europe/Berlin]` and `10:00:00 GMT+0200 (Central European Summer Time)`.
pub(super) fn without_name(text: &str) -> Option<&str> {
    let (bare, _) = text.strip_suffix([']', ')'])?.rsplit_once(['[', '('])?;
    Some(bare.trim_end())
}

/// The offset in seconds that an abbreviation has in `zone` in the year of `wall`, or else anywhere.
pub(super) fn offset_of(name: &str, zone: Option<&TimeZone>, wall: i64) -> Result<i32, Fault> {
    let in_zone = |days: i64| {
        let micros = wall + days * DAY;
        let info = zone?.to_offset_info(Timestamp::from_second(micros / SECOND).ok()?);
        (info.abbreviation() == name).then(|| info.offset().seconds())
    };
    let unique = || UNIQUE.iter().find(|(names, _)| names.contains(&name)).map(|it| it.1 * 60);
    [0, -1, 1, -91, 91, -182, 182]
        .into_iter()
        .find_map(in_zone)
        .or_else(unique)
        .ok_or(Fault::ZoneName)
}
