//! The queries of a story, and when they come and go.

use super::rows::ROOMS;
use super::shapes::{DOWNSTREAM, SERIES_SHAPES, SHAPES, Shape, UPSTREAM, summary};
use super::{At, FaultKind, GRAPH, START, Story, Window, between, pick, seconds};
use eywa_model::{Duration, Time};
use fastrand::Rng;
use std::fmt;

#[derive(Clone)]
pub struct Query {
    pub name: String,
    pub host: usize,
    /// It is registered with the service, and not in a plain session.
    pub in_service: bool,
    pub from: Time,
    /// When it is dropped.
    pub until: Option<Time>,
    pub windows: Vec<(Reads, Window)>,
    /// RSP-QL with no `REGISTER` header.
    pub body: String,
    /// The same question in OMQ, which is then the one that is registered.
    pub omq: Option<String>,
    pub reporting: Reporting,
    /// It has an aggregate or a negation, and so waits until its windows are full.
    pub summarises: bool,
    /// More rows can only give it more solutions.
    pub only_gains: bool,
    pub partial: bool,
    /// Its `--for`, or zero.
    pub lasting: Duration,
    pub max_wait: Option<Duration>,
    pub pushdown: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reads {
    Stream(usize),
    /// The streams with the group's label, and of their rows perhaps only one room's.
    Group(Option<&'static str>),
    /// The triples that this CONSTRUCT query reports.
    Query(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reporting {
    /// All results if a window has a step, and otherwise what is new.
    Default,
    Operator(&'static str),
    Changes,
}

impl Query {
    /// The text that is registered.
    pub fn text(&self) -> String {
        self.omq.clone().unwrap_or_else(|| match self.reporting {
            Reporting::Operator(operator) => self.under(operator),
            Reporting::Default | Reporting::Changes => self.body.clone(),
        })
    }

    /// The query in RSP-QL, under this operator.
    pub fn under(&self, operator: &str) -> String {
        format!("REGISTER {operator} :{} AS {}", self.name, self.body)
    }

    /// The range of its longest time window.
    pub fn range(&self) -> Duration {
        self.windows.iter().filter_map(|(_, window)| window.range()).max().unwrap_or_default()
    }

    pub fn reads_group(&self) -> bool {
        self.windows.iter().any(|(reads, _)| matches!(reads, Reads::Group(_)))
    }

    pub fn reads_graph(&self) -> bool {
        self.body.contains(GRAPH)
    }

    /// Whether it reports all its results, at the steps of its windows and at no other time.
    pub fn is_periodic(&self) -> bool {
        matches!(self.reporting, Reporting::Default | Reporting::Operator("RSTREAM"))
            && self.windows.iter().all(|(_, window)| window.step().is_some())
    }

    /// Whether a row can count in it at any age.
    pub fn remembers(&self) -> bool {
        self.has_sequences() || self.windows.iter().any(|(_, window)| window.range().is_none())
    }

    pub fn has_sequences(&self) -> bool {
        ["PREVIOUS", "INCREASE", "LATCH"].iter().any(|call| self.body.contains(call))
    }

    /// Whether its windows start from the rows that their streams had before it.
    pub fn starts_from_spool(&self) -> bool {
        self.windows.iter().any(|(_, window)| window.starts_from_spool())
    }

    /// A query with default options and no windows yet, in the session or the service.
    fn new(rng: &mut Rng, story: &Story, in_service: bool, from: Time) -> Self {
        let runs_it =
            |host: &super::Host| if in_service { host.has_service } else { host.has_session };
        Self {
            name: format!("q{}", story.queries.len()),
            host: story.hosts.iter().position(runs_it).unwrap(),
            in_service,
            from,
            until: None,
            windows: Vec::new(),
            body: String::new(),
            omq: None,
            reporting: Reporting::Default,
            summarises: false,
            only_gains: false,
            partial: false,
            lasting: Duration::ZERO,
            max_wait: None,
            pushdown: pick(rng, &["all", "all", "all", "all", "projection", "none"]),
        }
    }

    fn shaped(self, shape: &Shape, windows: Vec<(Reads, Window)>) -> Self {
        let clauses = windows.iter().enumerate();
        let clauses = clauses
            .map(|(n, (reads, window))| format!("FROM NAMED WINDOW :w{n} ON {reads} {window} "));
        let text =
            (shape.text.replacen('|', &format!("{}WHERE {{", clauses.collect::<String>()), 1))
                .replace('|', "}")
                .replace("$a", "WINDOW :w0 { [] ex:id ?id ; ex:room ?room ; ex:v ?v }")
                .replace("$b", "WINDOW :w1 { [] ex:id ?id2 ; ex:room ?room ; ex:v ?v2 }")
                .replace("$floor", &format!("GRAPH <{GRAPH}> {{ ?room ex:floor ?floor }}"));
        let body = format!("PREFIX ex: <http://example.org/> {text}");
        Self { body, windows, summarises: shape.summarises, only_gains: shape.only_gains, ..self }
    }

    fn with_rsp_ql(mut self, rng: &mut Rng, story: &Story) -> Self {
        let shapes = pick(rng, &[SHAPES, SHAPES, SERIES_SHAPES]);
        let shape = &shapes[rng.usize(..shapes.len())];
        let windows = (0..1 + usize::from(shape.text.contains("$b"))).map(|_| {
            let mut window = pick(rng, &[Window::draw, Window::draw, Window::draw_series])(rng);
            let stream = rng.usize(..story.streams.len());
            // The oracle does not know which rows a small spool still has.
            if story.has_small_spools && (rng.u8(..3) == 0 || window.starts_from_spool()) {
                window = Window::Stepped { range: 30, step: 10, offset: 0 };
            }
            match rng.u8(..10) {
                0 if window.is_by_time() => (Reads::Group(Some(pick(rng, &ROOMS))), window),
                0..3 => (Reads::Group(None), window),
                _ => (Reads::Stream(stream), window),
            }
        });
        let mut windows: Vec<_> = windows.collect();
        // The oracle gives all windows over a stream the same rows, so all start from the spool or none.
        if let [(_, first), (reads, second)] = &mut windows[..]
            && first.starts_from_spool() != second.starts_from_spool()
        {
            *second = *first;
            // A keyed window cannot select by a column.
            if matches!(reads, Reads::Group(_)) && !second.is_by_time() {
                *reads = Reads::Group(None);
            }
        }
        self.reporting = match rng.u8(..10) {
            0..3 if shape.text.starts_with("SELECT") => Reporting::Changes,
            3..6 => Reporting::Operator(pick(rng, &["RSTREAM", "RSTREAM", "ISTREAM", "DSTREAM"])),
            _ => Reporting::Default,
        };
        let never_fills = windows.iter().any(|(_, window)| *window == Window::LocalDay);
        self.partial = shape.summarises && (rng.u8(..5) == 0 || never_fills);
        if self.reporting == Reporting::Changes {
            let lasting = pick(rng, &[0, 0, 0, 1, 4]);
            let has_session = windows.iter().any(|(_, own)| matches!(own, Window::Session { .. }));
            // Neither a session nor the time itself ever lasts.
            let is_fleeting = has_session || shape.text.contains("(NOW() AS");
            self.lasting = seconds(if is_fleeting { 0 } else { lasting });
        }
        self.max_wait = (rng.u8(..5) == 0).then(|| seconds(pick(rng, &[1, 3, 8])));
        self.shaped(shape, windows)
    }

    /// The reference evaluator does not read OMQ, so these are questions that RSP-QL can put too.
    fn with_omq(self, rng: &mut Rng, story: &Story) -> Self {
        let (stream, (range, step)) =
            (rng.usize(..story.streams.len()), pick(rng, &[(2, 2), (6, 2), (5, 3)]));
        let (function, shape) = pick(
            rng,
            &[
                ("sum", "SELECT (SUM(?v) AS ?x) | $a | HAVING(SUM(?v) > 3)"),
                ("max", "SELECT (MAX(?v) AS ?x) | $a | HAVING(MAX(?v) > 3)"),
                ("mean", "SELECT (AVG(?v) AS ?x) | $a | HAVING(AVG(?v) > 3)"),
            ],
        );
        let omq = serde_json::json!({ "select": { "x": {
            "source": { "name": story.streams[stream].name },
            "column": "v",
            "1-aggregation": { "function": function, "window_size": range, "output_rate": step },
            "2-filter": { "predicates": "x > 3" },
        }}});
        let window = (Reads::Stream(stream), Window::Stepped { range, step, offset: 0 });
        Self { omq: Some(omq.to_string()), ..self.shaped(&summary(shape), vec![window]) }
    }
}

/// Adds four queries that start at `from` and read the first stream in windows of five seconds: a
/// count in the session and one in the service, and then a chain of two in the service.
pub(super) fn add_plain(rng: &mut Rng, story: &mut Story, from: Time) {
    let window = Window::Stepped { range: 5, step: 5, offset: 0 };
    let count = summary("SELECT (COUNT(*) AS ?n) | $a |");
    for (shape, in_service, reads, from) in [
        (&count, false, Reads::Stream(0), from),
        (&count, true, Reads::Stream(0), from),
        (&UPSTREAM, true, Reads::Stream(0), from),
        (&DOWNSTREAM, true, Reads::Query(2), from + seconds(1)),
    ] {
        let query = Query::new(rng, story, in_service, from).shaped(shape, vec![(reads, window)]);
        story.queries.push(query);
    }
}

pub(super) fn draw(rng: &mut Rng, story: &mut Story) {
    for _ in 0..rng.usize(2..=4) {
        let (in_service, from) = (rng.bool(), draw_start(rng, story));
        let new = Query::new(rng, story, in_service, from);
        let earlier = rng.choice(&story.queries);
        let mut query = match (rng.u8(..12), earlier) {
            // Equal queries, and those that start together, share their work.
            (0 | 1, Some(earlier)) => Query { name: new.name, from, ..earlier.clone() },
            (2 | 3, Some(&Query { host, in_service, from, .. })) => {
                Query { host, in_service, from, ..new }.with_rsp_ql(rng, story)
            }
            (4, _) => new.with_omq(rng, story),
            _ => new.with_rsp_ql(rng, story),
        };
        query.until =
            (rng.u8(..4) == 0).then(|| query.from + between(rng, seconds(0), seconds(35)));
        story.queries.push(query);
    }
    if rng.u8(..5) == 0 {
        draw_chain(rng, story);
    }
}

fn draw_chain(rng: &mut Rng, story: &mut Story) {
    let (first, second) = (draw_start(rng, story), draw_start(rng, story));
    let window = (Reads::Stream(rng.usize(..story.streams.len())), Window::draw_stepped(rng));
    let upstream = Query::new(rng, story, true, first.min(second)).shaped(&UPSTREAM, vec![window]);
    story.queries.push(upstream);
    let window = (Reads::Query(story.queries.len() - 1), Window::draw_stepped(rng));
    let in_service = rng.bool();
    let downstream = Query::new(rng, story, in_service, first.max(second) + seconds(1));
    story.queries.push(downstream.shaped(&DOWNSTREAM, vec![window]));
}

/// Most queries start before the faults, and none while a clock is wrong.
fn draw_start(rng: &mut Rng, story: &Story) -> Time {
    let latest = if rng.u8(..3) == 0 { seconds(40) } else { seconds(4) };
    let from = START + between(rng, seconds(1), latest);
    let is_misdated = story.faults.iter().any(|fault| {
        matches!(fault.kind, FaultKind::ClockStep { .. })
            && (story.unrest(fault.from).0 - seconds(2)..fault.healed).contains(&from)
    });
    if is_misdated { draw_start(rng, story) } else { from }
}

impl fmt::Display for Reads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stream(index) => write!(f, ":s{index}"),
            Self::Group(None) => write!(f, "LABELS(group = \"in\")"),
            Self::Group(Some(room)) => write!(f, "LABELS(group = \"in\", room = \"{room}\")"),
            Self::Query(index) => write!(f, ":q{index}"),
        }
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = if self.in_service { "service" } else { "session" };
        write!(f, "query {} in the {place} from {}", self.name, At(self.from))?;
        self.until.map_or(Ok(()), |until| write!(f, " until {}", At(until)))?;
        write!(f, ", --pushdown {}", self.pushdown)?;
        self.max_wait.map_or(Ok(()), |wait| write!(f, " --max-wait {wait}"))?;
        if self.lasting > Duration::ZERO {
            write!(f, " --for {}", self.lasting)?;
        }
        let changes = if self.reporting == Reporting::Changes { " --changes" } else { "" };
        write!(f, "{changes}{}\n    {}", if self.partial { " --partial" } else { "" }, self.text())
    }
}
