//! A session that writes down what its queries report, and streams to feed it by hand.

use eywa_model::{Column, Duration, Report, Results, Rows, Sources, Table, Time, Type, Value};
use eywa_session::{Event, Options, QueryId, Session};
use eywa_source::{NewStream, Node, Publisher, Timing};
use eywa_syntax::{StandingQuery, parse_mapping};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;
use tempfile::TempDir;

pub const MAPPING: &str = r#"
    @prefix : <eywa://local/> . @prefix m: <http://iot.soton.ac.uk/s2s/s2sml#> .
    _:reading :sensor <eywa://local/{t.sensor}> ; :value "t.value"^^m:literalMap ."#;

pub struct Rig {
    pub session: Session,
    pub logs: BTreeMap<QueryId, Log>,
}

#[derive(Default)]
pub struct Log {
    pub started: bool,
    pub first_report: Option<Time>,
    pub members: Vec<eywa_model::Iri>,
    pub reports: Vec<Report>,
    pub present: Option<Option<Report>>,
    /// Warnings and notices.
    pub remarks: Vec<String>,
    pub end: Option<Result<(), String>>,
}

impl Rig {
    pub fn new(sources: impl Sources + 'static) -> Self {
        Self { session: Session::new(Arc::new(sources)), logs: BTreeMap::new() }
    }

    pub fn register(&mut self, text: &str, options: Options) -> QueryId {
        let id = self.session.register(StandingQuery::parse(text, "query").unwrap(), options);
        self.logs.insert(id, Log::default());
        id
    }

    /// Registers a query, and waits until it runs.
    pub fn start(&mut self, text: &str) -> QueryId {
        self.start_with(text, Options::default())
    }

    pub fn start_with(&mut self, text: &str, options: Options) -> QueryId {
        let id = self.register(text, options);
        self.until(|rig| rig.logs[&id].started || rig.logs[&id].end.is_some());
        assert!(self.logs[&id].started, "{:?}", self.logs[&id].end);
        id
    }

    pub fn until(&mut self, mut is_done: impl FnMut(&Self) -> bool) {
        let began = Instant::now();
        while !is_done(self) {
            let seen: Vec<_> =
                self.logs.values().map(|log| (log.reports.len(), &log.remarks, &log.end)).collect();
            assert!(began.elapsed().as_secs() < 60, "it never happened: {seen:?}");
            self.session.turn(std::time::Duration::from_millis(20), &mut |id, event| {
                let log = self.logs.get_mut(&id).unwrap();
                match event {
                    Event::Started { first_report, .. } => {
                        (log.started, log.first_report) = (true, first_report)
                    }
                    Event::Members(members) => log.members = members.to_vec(),
                    Event::Warning(warning) => log.remarks.push(warning.to_string()),
                    Event::Notice(notice) => log.remarks.push(notice),
                    Event::Rewound { .. } => {}
                    Event::Present(report) => log.present = Some(report.cloned()),
                    Event::Report(report) => log.reports.push(report.clone()),
                    Event::Finished => log.end = Some(Ok(())),
                    Event::Failed(why) => log.end = Some(Err(why.to_string())),
                }
            });
        }
    }

    /// Waits until no report of the query can come before `time`.
    pub fn reach(&mut self, id: QueryId, time: Time) {
        self.until(|rig| rig.session.status(id).is_none_or(|status| status.time >= Some(time)));
    }

    /// Waits for the query's end, and gives its reports as lines.
    pub fn finish(&mut self, id: QueryId) -> Result<Vec<String>, String> {
        self.until(|rig| rig.logs[&id].end.is_some());
        self.logs[&id]
            .end
            .clone()
            .unwrap()
            .map(|()| self.logs[&id].reports.iter().map(line).collect())
    }
}

impl Log {
    /// The instants that have results, with every correction applied.
    pub fn corrected(&self) -> BTreeMap<Time, String> {
        let mut all = BTreeMap::new();
        for report in &self.reports {
            let own = Some((report.time, &report.results)).filter(|own| *own.1 != Results::NONE);
            let corrections = report.corrections.iter().map(|own| (own.time, &own.results));
            all.extend(corrections.chain(own).map(|(time, results)| (time, solutions(results))));
        }
        all.retain(|_, results| !results.is_empty());
        all
    }

    /// The solutions of all reports, sorted.
    pub fn all_results(&self) -> Vec<String> {
        let reports = self.reports.iter().filter(|report| !report.results.is_empty());
        let lines: Vec<_> = reports.map(|report| solutions(&report.results)).collect();
        let mut all: Vec<_> =
            lines.iter().flat_map(|line| line.split(" | ")).map(Into::into).collect();
        all.sort_unstable();
        all
    }
}

/// `seconds: solution | solution`
pub fn line(report: &Report) -> String {
    let late = if report.marks.late > 0 {
        format!(" (late {})", report.marks.late)
    } else {
        String::new()
    };
    format!("{}: {}{late}", report.time.0 as f64 / 1e6, solutions(&report.results))
}

pub fn solutions(results: &Results) -> String {
    let rows = match results {
        Results::Solutions(rows) => rows,
        Results::Boolean(None) => return "no evaluation".into(),
        _ => panic!("not a SELECT"),
    };
    let cell = |value: &Value| value.text().unwrap_or_default().replace("eywa://local/", "");
    rows.iter()
        .map(|row| row.iter().map(cell).collect::<Vec<_>>().join(" "))
        .collect::<Vec<_>>()
        .join(" | ")
}

pub fn at(seconds: i64) -> Time {
    Time(0) + Duration::from_secs(seconds)
}

/// Options under which a query's `Status::time` follows its streams closely.
pub fn attentive() -> Options {
    Options { heartbeat: Some(Duration(1)), ..Options::default() }
}

/// A stream of (sensor, value) with the label `kind = "meter"`.
pub struct Meter(pub Publisher);

impl Meter {
    pub fn on(node: &Node, name: &str, timing: Timing) -> Self {
        Self::of_kind(node, name, timing, "meter")
    }

    pub fn of_kind(node: &Node, name: &str, timing: Timing, kind: &str) -> Self {
        let table = Table::new(
            "t",
            [Column::new("sensor", Type::String), Column::new("value", Type::Integer)],
        );
        let iri = format!("eywa://local/{name}");
        let mapping = parse_mapping(MAPPING, "mapping", &iri, std::slice::from_ref(&table), false)
            .ok()
            .unwrap();
        let labels = [("kind".to_owned(), kind.to_owned())].into();
        Self(
            node.publish(NewStream {
                iri: iri.into(),
                labels,
                split_by: Vec::new(),
                table,
                mapping,
                timing,
            })
            .unwrap(),
        )
    }

    pub fn read(&mut self, time: Option<Time>, sensor: &str, value: i64) {
        let cells = vec![Value::Null, Value::string(sensor), Value::Int(value)];
        self.0.push(time, Rows::from_cells(3, 1, cells).unwrap()).unwrap();
        self.0.commit(None).unwrap();
    }

    pub fn progress(&mut self, time: Time) {
        self.0.progress(time);
        self.0.commit(None).unwrap();
    }
}

/// A node whose stream `:s` is a CSV file of `time,sensor,value`. `more` continues its node file.
pub fn file_node(rows: &str, more: &str, files: &[(&str, &str)]) -> (TempDir, Node) {
    let folder = tempfile::tempdir().unwrap();
    let node = format!(
        "[[stream]]\niri = 's'\nfile = 's.csv'\nmapping = 's.ttl'\ntime = 'time'\n\
         columns = {{ sensor = 'string', value = 'integer' }}\n{more}"
    );
    let rows = format!("time,sensor,value\n{}\n", rows.replace(' ', "\n"));
    for (name, text) in
        [("node.toml", &*node), ("s.csv", &rows), ("s.ttl", MAPPING)].iter().chain(files)
    {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let node = Node::open(&folder.path().join("node.toml")).unwrap();
    (folder, node)
}

pub fn work_functions(node: &Node) -> usize {
    node.figures().iter().map(|figures| figures.work_functions).sum()
}
