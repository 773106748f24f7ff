//! JSONPath, as in RFC 9535. The `jsonpath-rust` crate parses and evaluates it. A path that has
//! only names, indexes and wildcards is walked on the tape, which spares a copy of the document.

use super::{Json, JsonKind};
use eywa_model::{Diagnostic, Result};
use jsonpath_rust::parser::model::{JpQuery, Segment, Selector};
use serde_json::Value;
use std::collections::HashMap;

#[derive(Clone, Debug)]
pub(crate) struct JsonPath {
    text: String,
    query: JpQuery,
    /// The segments, if the tape can be walked by them.
    steps: Option<Vec<PathSegment>>,
}

#[derive(Clone, Debug, PartialEq)]
enum PathSegment {
    Name(String),
    Index(usize),
    Each,
}

impl JsonPath {
    pub fn new(text: &str) -> Result<Self> {
        let query = jsonpath_rust::parser::parse_json_path(text.trim()).map_err(|_| {
            Diagnostic::new(format!(
                "`{}` is not a JSONPath",
                crate::text::excerpt(text.as_bytes())
            ))
            .help("write one such as \"$.readings[*]\", or \"$['odd key'][*]\"")
        })?;
        let step = |segment: &Segment| match segment {
            Segment::Selector(Selector::Name(name)) => Some(PathSegment::Name(name.clone())),
            Segment::Selector(Selector::Index(index)) => {
                (*index).try_into().ok().map(PathSegment::Index)
            }
            Segment::Selector(Selector::Wildcard) => Some(PathSegment::Each),
            _ => None,
        };
        Ok(Self { text: text.into(), steps: query.segments.iter().map(step).collect(), query })
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether what it matches depends only on keys and positions, and not on values.
    pub fn is_plain(&self) -> bool {
        self.steps.is_some()
    }

    /// Whether it can match more than one value.
    pub fn is_plural(&self) -> bool {
        let is_single =
            |it: &Segment| matches!(it, Segment::Selector(Selector::Name(_) | Selector::Index(_)));
        !self.query.segments.iter().all(is_single)
    }

    /// For a plain path that starts with `$[*]`, the path within each of those items.
    pub fn within_items(&self) -> Option<Self> {
        let steps = self.steps.as_ref()?.strip_prefix(&[PathSegment::Each])?.to_vec();
        let query = JpQuery::new(self.query.segments[1..].to_vec());
        Some(Self { text: self.text.clone(), query, steps: Some(steps) })
    }

    /// Whether a document in which nothing matches has the list that the path leads to. It may
    /// well have, if the path has a filter.
    pub fn has_list_in(&self, root: Json<'_>) -> bool {
        let Some(steps) = &self.steps else { return true };
        let way = steps.split(|step| *step == PathSegment::Each).next().unwrap_or_default();
        let mut found = Vec::new();
        walk(root, way, &mut found);
        !found.is_empty()
    }

    /// Appends the indexes of the matches.
    pub fn select(&self, root: Json<'_>, found: &mut Vec<usize>) {
        if let Some(steps) = &self.steps {
            return walk(root, steps, found);
        }
        let (copy, mut indexes) = (copy(root), HashMap::new());
        pair(&copy, root, &mut indexes);
        let matches = jsonpath_rust::query::js_path_process(&self.query, &copy).unwrap_or_default();
        let first = found.len();
        found.extend(matches.iter().filter_map(|it| indexes.get(&std::ptr::from_ref(it.val))));
        // The copy's objects do not keep the order of their members.
        found[first..].sort_unstable();
    }
}

fn walk(json: Json<'_>, steps: &[PathSegment], found: &mut Vec<usize>) {
    let Some((step, rest)) = steps.split_first() else { return found.push(json.index) };
    let next = match step {
        PathSegment::Name(name) => json.get(name),
        PathSegment::Index(index) => {
            json.children().nth(*index).filter(|_| json.kind() == JsonKind::Array)
        }
        PathSegment::Each => return json.children().for_each(|child| walk(child, rest, found)),
    };
    if let Some(next) = next {
        walk(next, rest, found);
    }
}

fn copy(json: Json<'_>) -> Value {
    match json.kind() {
        JsonKind::Array => json.children().map(copy).collect(),
        JsonKind::Object => {
            let member = |it: Json<'_>| (String::from_utf8_lossy(&it.key()).into_owned(), copy(it));
            Value::Object(json.children().map(member).collect())
        }
        _ => serde_json::from_slice(json.text()).unwrap_or_default(),
    }
}

/// Notes for each value of a copy, by its address, where it is on the tape.
fn pair(copy: &Value, json: Json<'_>, indexes: &mut HashMap<*const Value, usize>) {
    indexes.insert(copy, json.index);
    for (position, child) in json.children().enumerate() {
        let key = child.key();
        if let Some(copy) = copy.get(position).or_else(|| copy.get(str::from_utf8(&key).ok()?)) {
            pair(copy, child, indexes);
        }
    }
}
