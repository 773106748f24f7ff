//! Listens to an MQTT topic, and works out which of its levels are columns and which messages count.

use super::Hints;
use super::cells::is_number;
use super::columns::identifier;
use super::draft::Draft;
use super::live::{LiveSample, parse, table};
use crate::live::mqtt::MqttSettings;
use crate::table::{Field, TableFormat, is_json};
use eywa_model::{Diagnostic, Result, Type};
use std::collections::BTreeSet;

const MAX_MESSAGES: usize = 200;
const MAX_EXCLUDED: usize = 20;
/// The last levels of topics that carry commands or a device's presence, and no readings.
const SIDE_TOPICS: [&str; 5] = ["set", "get", "availability", "LWT", "config"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Payload {
    Json,
    Number,
    Other,
}

fn kind(payload: &[u8]) -> Payload {
    match str::from_utf8(payload) {
        _ if is_json(payload) => Payload::Json,
        Ok(text) if is_number(text.trim()) => Payload::Number,
        _ => Payload::Other,
    }
}

pub(super) fn sample(url: &str, hints: &Hints, draft: &mut Draft) -> Result<LiveSample> {
    let at = url.match_indices('/').nth(2).map_or(url.len(), |(at, _)| at);
    let (server, filter) =
        (&url[..at], url.get(at + 1..).filter(|it| !it.is_empty()).unwrap_or("#"));
    let (topic, captures) = with_captures(filter);
    let mut excluded = Vec::new();
    if let Some(base) = filter
        .strip_suffix("/#")
        .or(filter.strip_suffix("/+"))
        .filter(|it| it.ends_with("zigbee2mqtt"))
    {
        excluded.push(format!("{base}/bridge/#"));
        excluded.extend(SIDE_TOPICS[..3].iter().map(|last| format!("{base}/{{device...}}/{last}")));
    }
    let input = |excluded: &[String]| {
        let mut keys = vec![("url", server.into()), ("topic", topic.clone().into())];
        keys.extend((!excluded.is_empty()).then(|| ("exclude", excluded.to_vec().into())));
        format!("mqtt = {}", table(keys, hints))
    };
    let settings = settings(&input(&excluded), &captures)
        .map_err(|error| Diagnostic { place: None, ..error })?;
    tracing::info!("listening to `{filter}` for up to {:?}", hints.patience);
    let mut messages = settings.sample(MAX_MESSAGES, hints.patience)?;
    messages.retain(|(_, payload)| !payload.trim_ascii().is_empty());

    let is_side = |topic: &str| {
        !captures.is_empty() && SIDE_TOPICS.iter().any(|last| topic.ends_with(&format!("/{last}")))
    };
    let count = |wanted| {
        messages.iter().filter(|(topic, it)| kind(it) == wanted && !is_side(topic)).count()
    };
    let usual = if count(Payload::Json) + count(Payload::Number) == 0 {
        Payload::Other
    } else if count(Payload::Json) >= count(Payload::Number) {
        Payload::Json
    } else {
        Payload::Number
    };
    let (wanted, others): (Vec<_>, Vec<_>) =
        messages.iter().partition(|(topic, it)| kind(it) == usual && !is_side(topic));
    let Some((first_topic, first)) = wanted.first() else {
        return Err(Diagnostic::new(format!(
            "no message with a reading came on `{filter}` in {:?}",
            hints.patience
        ))
        .help("check the topic, or listen for longer with --wait"));
    };
    let topics: BTreeSet<_> = wanted.iter().map(|(topic, _)| topic).collect();
    let odd: BTreeSet<_> = others
        .iter()
        .map(|(topic, _)| topic)
        .filter(|it| !topics.contains(it) && !it.contains(['{', '}']))
        .collect();
    if let Some(example) = odd.first() {
        draft.doubt(format!(
            "topics such as `{}` have messages of another kind, and up to {MAX_EXCLUDED} of them \
             are in `exclude`",
            crate::text::excerpt(example.as_bytes())
        ));
        excluded.extend(odd.into_iter().take(MAX_EXCLUDED).cloned());
    }
    let is_bare = usual == Payload::Number
        || (usual == Payload::Other && !first.trim_ascii().iter().any(|it| b"\n=,;".contains(it)));
    let last_level = filter.rsplit('/').next().unwrap_or_default();
    let mut text = Vec::new();
    if is_bare {
        let name = identifier(last_level.trim_matches(['+', '#']), "value");
        text = format!("{name}\n").into();
        draft.bare_column = Some(name);
    }
    wanted.iter().for_each(|(_, payload)| text.extend(payload.trim_ascii().iter().chain(b"\n")));
    let names_quantity = is_bare && matches!(last_level, "+" | "#");
    let quantity = settings
        .captures(first_topic, captures.len())
        .and_then(|cells| cells.last().map(|it| it.to_string()));
    let name = filter
        .split('/')
        .find(|level| !level.contains(['+', '#', '{', '$']))
        .unwrap_or_default()
        .into();
    Ok(LiveSample {
        name,
        input: input(&excluded),
        text,
        has_topics: topics.len() > 1,
        quantity: quantity.filter(|_| names_quantity),
        captures,
    })
}

/// The filter with a capture for each of its wildcards, and the names of all its captures.
fn with_captures(filter: &str) -> (String, Vec<String>) {
    let count = filter.split('/').filter(|level| matches!(*level, "+" | "#")).count();
    let (mut levels, mut names) = (Vec::new(), Vec::new());
    for (index, level) in filter.split('/').enumerate() {
        let name = if count == 1 { "topic".into() } else { format!("topic{}", index + 1) };
        let level = match level {
            "+" => format!("{{{name}}}"),
            "#" => format!("{{{name}...}}"),
            _ => level.into(),
        };
        let inside = level.split('{').skip(1).filter_map(|rest| rest.split_once('}'));
        names.extend(inside.map(|(name, _)| name.trim_end_matches('.').to_owned()));
        levels.push(level);
    }
    (levels.join("/"), names)
}

fn settings(input: &str, captures: &[String]) -> Result<MqttSettings> {
    if let Some(odd) = captures.iter().find(|name| identifier(name, "") != **name) {
        return Err(Diagnostic::new(format!("`{odd}` cannot name a column"))
            .help("use letters, digits and `_`"));
    }
    let ((spec, file), columns) =
        (parse(input)?, captures.iter().map(|name| Field::new(name, Type::String)));
    let mqtt = spec.mqtt.ok_or_else(|| Diagnostic::new("this is not the URL of an MQTT broker"))?;
    MqttSettings::new(
        mqtt.get_ref(),
        &mut TableFormat { columns: columns.collect(), ..TableFormat::default() },
        &file,
    )
}
