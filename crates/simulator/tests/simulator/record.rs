//! What was seen while a story was played. All times but those of rows and reports are true times.

use crate::story::Story;
use eywa_model::{Time, Type, Value};
use serde_json::Value as Json;
use std::collections::BTreeMap;

pub struct Record {
    pub hosts: Vec<Vec<Absence>>,
    pub streams: Vec<StreamRecord>,
    pub queries: Vec<QueryRecord>,
    /// What the hosts did and logged, for whoever reads of a failure.
    pub journal: Vec<(Time, String)>,
    /// Panics, hangs, and errors that no fault explains.
    pub failures: Vec<String>,
}

/// A stretch in which a host's process did not run.
#[derive(Clone, Copy)]
pub struct Absence {
    pub from: Time,
    /// When it was started or resumed.
    pub until: Time,
    /// When it had opened its inputs.
    pub ready: Time,
}

#[derive(Default)]
pub struct StreamRecord {
    /// For each row that came over the input's link: the first and the last time that it did.
    pub deliveries: BTreeMap<usize, (Time, Time)>,
    /// The rows that the MQTT broker did not keep.
    pub lost: Vec<usize>,
    /// Those that it forgot after delivering them, which a crash may have taken too.
    pub unacknowledged: Vec<usize>,
    /// When the input pinged the MQTT broker, and when it heard that its session was lost.
    pub pings: Vec<Time>,
    pub told_of_loss: Vec<Time>,
    /// The stream's log at the end of the story.
    pub log: Vec<Logged>,
}

#[derive(Clone, Debug)]
pub struct Logged {
    pub time: Time,
    /// When it enters windows, which is after its time if it came late.
    pub due: Time,
    /// The position, and then the other cells.
    pub cells: Vec<Value>,
}

#[derive(Default)]
pub struct QueryRecord {
    /// When the session or the service was asked to run it.
    pub asked: Option<Time>,
    /// When it was known to be registered.
    pub started: Option<Time>,
    /// When it was dropped, or its session ended.
    pub ended: Option<Time>,
    pub errors: Vec<(Time, String)>,
    pub reports: Vec<Report>,
}

/// The results of one report, each as text, sorted.
pub type Bag = Vec<String>;

/// A line of the `jsonl` format.
#[derive(Clone, Debug)]
pub struct Report {
    pub seen: Time,
    pub time: Time,
    pub results: Bag,
    pub removed: Bag,
    pub corrections: Vec<Self>,
    pub json: Json,
}

impl Record {
    pub fn new(story: &Story) -> Self {
        Self {
            hosts: vec![Vec::new(); story.hosts.len()],
            streams: story.streams.iter().map(|_| StreamRecord::default()).collect(),
            queries: story.queries.iter().map(|_| QueryRecord::default()).collect(),
            journal: Vec::new(),
            failures: Vec::new(),
        }
    }
}

impl StreamRecord {
    pub fn delivered(&mut self, row: usize, now: Time) {
        self.deliveries.entry(row).or_insert((now, now)).1 = now;
    }
}

impl Report {
    pub fn parse(line: &str, seen: Time) -> Self {
        Self::of(serde_json::from_str(line).expect("a report is JSON"), seen)
    }

    fn of(json: Json, seen: Time) -> Self {
        let corrections = json["corrections"].as_array().into_iter().flatten();
        let corrections = corrections.map(|json| Self::of(json.clone(), seen)).collect();
        let time = json["time"].as_str().and_then(|time| Value::parse(time, Type::DateTime));
        let time = time.and_then(|time| time.as_time()).expect("a report has a time");
        let results = ["bindings", "triples", "boolean"].iter().flat_map(|key| bag(&json[key]));
        Self {
            seen,
            time,
            results: results.collect(),
            removed: bag(&json["removed"]),
            corrections,
            json,
        }
    }

    pub fn is_evaluation(&self) -> bool {
        ["bindings", "triples", "boolean"].iter().any(|key| self.json.get(key).is_some())
    }

    pub fn is_marked(&self, mark: &str) -> bool {
        self.json.get(mark).is_some()
    }
}

fn bag(json: &Json) -> Bag {
    let mut bag = match json {
        Json::Null => Vec::new(),
        Json::Array(results) => results.iter().map(brief).collect(),
        answer => vec![answer.to_string()],
    };
    bag.sort();
    bag
}

/// A result with its terms as short as they can be without losing anything.
fn brief(result: &Json) -> String {
    let terms = result.as_object().into_iter().flatten().map(|(name, term)| {
        let text = |key: &str| term[key].as_str().unwrap_or_default();
        let kind = text("datatype").rsplit_once('#').map_or(text("type"), |(_, kind)| kind);
        format!("{name}={}:{kind}", text("value").trim_start_matches("http://example.org/"))
    });
    terms.collect::<Vec<_>>().join(" ")
}
