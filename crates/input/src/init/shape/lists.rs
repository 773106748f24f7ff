//! Finds the lists in JSON documents, and chooses the one whose items are the rows.

use super::json::{MAX_ITEMS, key_of};
use crate::init::cells::{is_date, is_epoch, is_number};
use crate::init::words::Words;
use crate::table::{Json, JsonKind};
use std::collections::BTreeMap;

/// What each JSONPath leads to that may give rows. `$` is the documents themselves.
#[derive(Default)]
pub(super) struct ListSurvey(BTreeMap<String, ListLevel>);

#[derive(Default)]
struct ListLevel {
    /// The level around it.
    outer: String,
    /// The numbers in its items, without those of the levels inside.
    numbers: usize,
    longest: usize,
    has_time: bool,
    /// Its items have a string or an identifier that can tell them apart.
    has_label: bool,
    has_value: bool,
    has_bare_items: bool,
    is_parallel: bool,
    /// Keys that are data, and what to call them: a time, or the name of a series.
    keys: Vec<(&'static str, &'static str)>,
}

#[derive(Default)]
pub(super) struct RowsChoice {
    pub rows: String,
    pub is_parallel: bool,
    pub keys: Vec<(&'static str, &'static str)>,
    /// Other series in the sample.
    pub left_out: Vec<String>,
}

/// The step to a member, in a JSONPath.
pub(super) fn jsonpath_step(key: &str) -> String {
    let is_plain = key.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if is_plain { format!(".{key}") } else { format!("[{}]", serde_json::Value::from(key)) }
}

fn text_of(json: Json<'_>) -> String {
    String::from_utf8_lossy(&json.cell(false).unwrap_or_default()).into_owned()
}

fn is_time(json: Json<'_>, key: &str) -> bool {
    let text =
        if json.is_scalar() && json.text().len() < 50 { text_of(json) } else { return false };
    is_date(&text) || (is_epoch(&text) && (key.is_empty() || Words::of(key, false).names_time()))
}

fn is_keyed_by_time(json: Json<'_>) -> bool {
    let is_time = |member| is_date(&key_of(member)) || is_epoch(&key_of(member));
    json.kind() == JsonKind::Object
        && json.children().next().is_some()
        && json.children().take(20).all(is_time)
}

/// An object such as `"sensors": {"hall": {...}, "lab": {...}}`.
fn is_keyed_by_sensor(json: Json<'_>) -> bool {
    json.kind() == JsonKind::Object
        && Words::of(&key_of(json), false).is("sensors devices stations nodes rooms meters")
        && json.children().all(|member| member.kind() == JsonKind::Object)
}

/// An array of objects, or of arrays that start with a time.
fn is_list(json: Json<'_>) -> bool {
    let is_row = |item: Json<'_>| {
        item.kind() == JsonKind::Object
            || (item.is_array() && item.children().take(3).any(|it| is_time(it, "")))
    };
    json.is_array() && json.children().next().is_some_and(is_row)
}

/// An object with an array of times, and another array that is as long.
fn is_parallel(json: Json<'_>) -> bool {
    let arrays =
        || json.children().filter(|it| it.is_array() && it.children().all(Json::is_scalar));
    let is_times =
        |array: &Json<'_>| array.children().next().is_some_and(|it| is_time(it, &key_of(*array)));
    let len = arrays().find(is_times).map(|times| times.children().count());
    !json.is_array() && arrays().filter(|it| Some(it.children().count()) == len).count() > 1
}

/// An object whose members are series of one form, each under its name.
fn is_named_series(json: Json<'_>) -> bool {
    let is_series =
        |it: Json<'_>| is_keyed_by_time(it) || (is_list(it) && it.children().take(1).any(has_time));
    let form = |it: Json<'_>| {
        it.children().take(1).flat_map(Json::children).map(key_of).collect::<Vec<_>>()
    };
    let first = json.children().next().map(form);
    json.kind() == JsonKind::Object
        && json.children().nth(1).is_some()
        && json.children().all(|member| is_series(member) && Some(form(member)) == first)
}

fn has_time(item: Json<'_>) -> bool {
    item.children().any(|member| is_time(member, &key_of(member)))
}

impl ListSurvey {
    pub fn add(&mut self, root: Json<'_>) {
        self.0.entry("$".into()).or_default();
        self.visit(root, "$", "$");
    }

    /// `json` is at `path`, within an item of `level`.
    fn visit(&mut self, json: Json<'_>, path: &str, level: &str) {
        if json.is_scalar() {
            return self.count(json, level);
        } else if !json.key().is_empty() && Words::of(&key_of(json), false).is_radio() {
            return;
        }
        if is_parallel(json) {
            let inner = self.enter(path, level, 0);
            (inner.is_parallel, inner.has_time) = (true, true);
            inner.numbers += json.extent().len();
        } else if is_named_series(json) {
            for series in json.children() {
                self.visit_items(series, &format!("{path}.*"), level, true);
            }
        } else if is_keyed_by_sensor(json) {
            self.visit_items(json, path, level, false);
            let inner = self.enter(&format!("{path}.*"), level, 0);
            (inner.keys, inner.has_label) = (vec![("~", "sensor")], true);
        } else if is_list(json) || is_keyed_by_time(json) {
            self.visit_items(json, path, level, false);
        } else {
            for child in
                json.children().take(if json.is_array() { MAX_ITEMS[1] } else { usize::MAX })
            {
                let step =
                    if json.is_array() { "[*]".into() } else { jsonpath_step(&key_of(child)) };
                self.visit(child, &format!("{path}{step}"), level);
            }
        }
    }

    fn visit_items(&mut self, list: Json<'_>, path: &str, level: &str, is_named: bool) {
        let path = format!("{path}{}", if list.is_array() { "[*]" } else { ".*" });
        let inner = self.enter(&path, level, list.children().count());
        let time = is_keyed_by_time(list).then_some(("~", "time"));
        inner.keys = time.into_iter().chain(is_named.then_some(("^~", "name"))).collect();
        inner.has_time |= time.is_some();
        inner.has_bare_items |= list.children().take(1).any(Json::is_array);
        list.children().take(200).for_each(|item| self.visit(item, &path, &path));
    }

    fn enter(&mut self, path: &str, outer: &str, len: usize) -> &mut ListLevel {
        let level = self.0.entry(path.into()).or_default();
        if path != outer {
            level.outer = outer.into();
        }
        level.longest = level.longest.max(len);
        level
    }

    fn count(&mut self, value: Json<'_>, level: &str) {
        let (key, level) = (key_of(value), self.0.entry(level.into()).or_default());
        let words = Words::of(&key, false);
        if is_time(value, &key) {
            level.has_time |= !words.names_other_time();
        } else if words.names_identifier()
            || words.property_rank().is_some_and(|_| value.is_string())
        {
            level.has_label = true;
        } else if is_number(&text_of(value)) {
            level.numbers += usize::from(!words.names_overhead());
            level.has_value |= words.names_value();
        } else {
            level.has_label |= value.is_string();
        }
    }

    fn inside<'a>(&'a self, outer: &'a str) -> impl Iterator<Item = (&'a String, &'a ListLevel)> {
        self.0.iter().filter(move |(_, level)| level.outer == outer)
    }

    fn total(&self, path: &str) -> usize {
        self.0[path].numbers + self.inside(path).map(|(inner, _)| self.total(inner)).sum::<usize>()
    }

    pub fn has_bare_items(&self) -> bool {
        self.0.get("$[*]").is_some_and(|level| level.has_bare_items)
    }

    pub fn given(&self, rows: &str, is_parallel: bool) -> RowsChoice {
        let level = self.0.get(rows);
        let keys = level.map(|level| level.keys.clone()).unwrap_or_default();
        let is_parallel = is_parallel || level.is_some_and(|level| level.is_parallel);
        RowsChoice { rows: rows.into(), is_parallel, keys, left_out: Vec::new() }
    }

    /// Goes inwards for as long as a list holds the readings.
    pub fn choose(&self) -> RowsChoice {
        let (mut path, mut has_time, mut left_out) = ("$", false, Vec::new());
        while let Some(level) = self.0.get(path) {
            has_time |= level.has_time;
            let holds_rows = |(inner, list): &(&String, &ListLevel)| {
                let total = self.total(inner);
                // A short list with nothing to tell its items apart is better read by position.
                let is_told = list.has_time
                    || list.has_label
                    || list.longest > MAX_ITEMS[0]
                    || total > list.numbers;
                let is_series = (list.has_time && !has_time) || (list.has_label && list.has_value);
                *inner == "$[*]" || (is_told && total > 0 && (is_series || total > level.numbers))
            };
            let lists: Vec<_> = self.inside(path).filter(holds_rows).collect();
            let is_timed =
                |path: &str| self.0[path].has_time || self.inside(path).any(|it| it.1.has_time);
            let Some((best, _)) = lists.iter().max_by_key(|it| (is_timed(it.0), self.total(it.0)))
            else {
                break;
            };
            let others = lists.iter().filter(|(other, list)| other != best && list.has_time);
            left_out.extend(others.map(|(other, _)| (*other).clone()));
            path = best;
        }
        RowsChoice { left_out, ..self.given(path, false) }
    }
}
