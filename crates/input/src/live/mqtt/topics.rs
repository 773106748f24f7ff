//! The keys `topic` and `exclude`: which messages become rows, and which cells their topics hold.

use crate::table::{TableFormat, same_name, undeclared};
use eywa_model::{Diagnostic, Result};
use eywa_mqtt::MqttFilter;

#[derive(Clone, Debug, Default)]
pub(crate) struct Topics {
    wanted: Vec<TopicPattern>,
    excluded: Vec<TopicPattern>,
    /// What to subscribe to. No two overlap, or the MQTT broker might send a message twice.
    pub filters: Vec<MqttFilter>,
}

#[derive(Clone, Debug)]
struct TopicPattern {
    levels: Vec<TopicLevel>,
    filter: MqttFilter,
}

#[derive(Clone, Debug)]
enum TopicLevel {
    /// A text, and then any number of captures, each with the text after it.
    Parts(String, Vec<(usize, String)>),
    /// `+`.
    Any,
    /// `{column...}`: one or more levels.
    Many(usize),
    /// `#`.
    Rest,
}

impl Topics {
    /// Also tells `format` which of its columns are captures.
    pub fn add(&mut self, topic: &str, format: &mut TableFormat) -> Result<()> {
        let pattern = TopicPattern::new(topic, |name| {
            let column = format.columns.iter().position(|column| same_name(&column.name, name));
            let column = column.ok_or_else(|| undeclared("the topic", name))?;
            format.columns[column].level = Some(column);
            Ok(column)
        })?;
        let mut filter = pattern.filter.clone();
        while let Some((at, both)) = self
            .filters
            .iter()
            .enumerate()
            .find_map(|(at, other)| Some((at, union(&filter, other)?)))
        {
            self.filters.remove(at);
            filter = both;
        }
        self.filters.push(filter);
        self.wanted.push(pattern);
        Ok(())
    }

    pub fn exclude(&mut self, topic: &str) -> Result<()> {
        self.excluded.push(TopicPattern::new(topic, |_| Ok(usize::MAX))?);
        Ok(())
    }

    /// For a wanted topic, the cell that it holds for each of so many columns. The first pattern
    /// that matches gives them.
    pub fn captures<'a>(&self, topic: &'a str, columns: usize) -> Option<Vec<&'a str>> {
        if self.excluded.iter().any(|pattern| pattern.captures(topic, 0).is_some()) {
            return None;
        }
        self.wanted.iter().find_map(|pattern| pattern.captures(topic, columns))
    }

    /// The filters as one text. No filter has a NUL.
    pub fn subscription(&self) -> String {
        self.filters.iter().map(MqttFilter::as_str).collect::<Vec<_>>().join("\0")
    }
}

/// A filter for all that two match, if some topic matches both.
fn union(a: &MqttFilter, b: &MqttFilter) -> Option<MqttFilter> {
    let (mut a, mut b, mut levels) = (a.as_str().split('/'), b.as_str().split('/'), Vec::new());
    loop {
        match (a.next(), b.next()) {
            (Some("#"), Some(other))
            | (Some(other), Some("#"))
            | (Some("+"), Some(other))
            | (Some(other), Some("+"))
                if levels.is_empty() && other.starts_with('$') =>
            {
                return None;
            }
            (Some("#"), _) | (_, Some("#")) => break levels.push("#"),
            (Some("+"), Some(_)) | (Some(_), Some("+")) => levels.push("+"),
            (Some(a), Some(b)) if a == b => levels.push(a),
            (None, None) => break,
            _ => return None,
        }
    }
    MqttFilter::new(&levels.join("/"))
}

impl TopicPattern {
    fn new(text: &str, mut column: impl FnMut(&str) -> Result<usize>) -> Result<Self> {
        let invalid = || {
            Diagnostic::new("this is not an MQTT topic").help(
                "`+` stands for one level, and `#` for all the rest. `{column}` captures a level or \
                 a part of one, and one `{column...}` several levels",
            )
        };
        let (mut levels, mut filter) = (Vec::new(), Vec::new());
        for level in text.split('/') {
            let many = level.strip_prefix('{').and_then(|rest| rest.strip_suffix("...}"));
            let is_open = filter.last() == Some(&"#");
            let (parsed, wildcard) = match (level, many) {
                ("#", _) | (_, Some(_)) if is_open => return Err(invalid()),
                _ if matches!(levels.last(), Some(TopicLevel::Rest)) => return Err(invalid()),
                ("#", _) => (TopicLevel::Rest, "#"),
                ("+", _) => (TopicLevel::Any, "+"),
                (_, Some(name)) => (TopicLevel::Many(column(name)?), "#"),
                _ if level.contains(['+', '#']) => return Err(invalid()),
                _ => {
                    let parts = parts(level, &mut column)?.ok_or_else(invalid)?;
                    (parts, if level.contains('{') { "+" } else { level })
                }
            };
            levels.push(parsed);
            filter.extend((!is_open).then_some(wildcard));
        }
        Ok(Self { levels, filter: MqttFilter::new(&filter.join("/")).ok_or_else(invalid)? })
    }

    fn captures<'a>(&self, topic: &'a str, columns: usize) -> Option<Vec<&'a str>> {
        // Messages arrive without a prefix such as `$share/GROUP/` or `$queue/`.
        let hidden = match self.filter.as_str().split_once('/') {
            Some(("$share", _)) => 2,
            Some((first, _)) => usize::from(first.starts_with('$') && !topic.starts_with(first)),
            None => 0,
        };
        let levels = self.levels.get(hidden..).filter(|_| self.filter.matches(topic))?;
        let (mut cells, mut rest) = (vec![""; columns], Some(topic));
        let mut capture =
            |column: usize, text| cells.get_mut(column).into_iter().for_each(|it| *it = text);
        for (index, level) in levels.iter().enumerate() {
            let end = match level {
                TopicLevel::Rest => return Some(cells),
                TopicLevel::Many(_) => match (levels.len() - index).checked_sub(2) {
                    Some(others) => Some(rest?.rmatch_indices('/').nth(others)?.0),
                    None => None,
                },
                _ => rest?.find('/'),
            };
            let text = &rest?[..end.unwrap_or(rest?.len())];
            rest = end.and_then(|end| rest?.get(end + 1..));
            match level {
                TopicLevel::Many(column) => capture(*column, text),
                TopicLevel::Parts(start, captures) => {
                    let mut text = text.strip_prefix(start.as_str())?;
                    for (index, (column, after)) in captures.iter().enumerate() {
                        let cell;
                        (cell, text) = match index + 1 == captures.len() {
                            true => (text.strip_suffix(after.as_str())?, ""),
                            false => text.split_once(after.as_str())?,
                        };
                        capture(*column, cell);
                    }
                    text.is_empty().then_some(())?;
                }
                TopicLevel::Any | TopicLevel::Rest => {}
            }
        }
        rest.is_none().then_some(cells)
    }
}

/// A level such as `meter-{id}`. Two captures need some text between them.
fn parts(
    level: &str,
    column: &mut impl FnMut(&str) -> Result<usize>,
) -> Result<Option<TopicLevel>> {
    let mut pieces = level.split('{');
    let (start, mut captures) = (pieces.next().unwrap_or_default(), Vec::<(usize, String)>::new());
    for piece in pieces {
        let is_apart = captures.last().is_none_or(|(_, between)| !between.is_empty());
        match piece.split_once('}') {
            Some((name, after)) if is_apart && !after.contains('}') && !name.ends_with("...") => {
                captures.push((column(name)?, after.into()));
            }
            _ => return Ok(None),
        }
    }
    Ok((!start.contains('}')).then(|| TopicLevel::Parts(start.into(), captures)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::Field;

    fn topics(patterns: &[&str]) -> Result<Topics> {
        let columns = ["a", "b"].map(|name| Field::new(name, eywa_model::Type::String)).into();
        let (mut format, mut topics) =
            (TableFormat { columns, ..TableFormat::default() }, Topics::default());
        patterns.iter().try_for_each(|pattern| topics.add(pattern, &mut format)).map(|()| topics)
    }

    #[test]
    fn captures_are_levels_parts_of_one_or_several() {
        for (pattern, topic, cells) in [
            ("x/{a}/#", "x/1", Some(["1", ""])),
            ("x/m-{a}_{b}.v", "x/m-1_2_3.v", Some(["1", "2_3"])),
            ("x/m-{a}", "x/n-1", None),
            ("x/{a...}", "x/1/2/3", Some(["1/2/3", ""])),
            ("x/{a...}", "x", None),
            ("x/{a...}/{b}/v", "x/1/2/3/v", Some(["1/2", "3"])),
            ("x/{a...}/{b}/v", "x/1/v", None),
            ("x/{a...}/v", "x/1/w", None),
            ("$share/g/x/{a}", "x/1", Some(["1", ""])),
            ("$queue/x/{b}", "x/1", Some(["", "1"])),
            ("$SYS/{a}", "$SYS/1", Some(["1", ""])),
        ] {
            assert_eq!(
                topics(&[pattern]).unwrap().captures(topic, 2),
                cells.map(Vec::from),
                "{pattern}"
            );
        }
        for pattern in
            ["{a}{b}", "x{a...}", "{a...}/{b...}", "{a...}/#", "#/x", "{a", "a}", "x+", "{c}"]
        {
            assert!(topics(&[pattern]).is_err(), "{pattern}");
        }
    }

    #[test]
    fn a_wanted_topic_matches_just_one_subscription() {
        let levels = ["x", "y", "", "$x", "+", "#", "{a}", "x{b}", "{a...}", "é{", "}"];
        let mut wanted = 0;
        for mut random in crate::table::tests::rounds(20_000) {
            let mut text = |among: usize| {
                (0..random.usize(1..4))
                    .map(|_| levels[random.usize(..among)])
                    .collect::<Vec<_>>()
                    .join("/")
            };
            let (patterns, topic) = ([text(9), text(9), text(11)], text(3));
            if let Ok(topics) = topics(&patterns.each_ref().map(String::as_str))
                && topics.captures(&topic, 2).is_some()
                && !patterns.iter().any(|pattern| pattern.starts_with('$'))
            {
                let count = topics.filters.iter().filter(|filter| filter.matches(&topic)).count();
                assert_eq!(count, 1, "{patterns:?} {topic}");
                wanted += 1;
            }
        }
        assert!(wanted > 0);
    }
}
