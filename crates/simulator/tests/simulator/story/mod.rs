//! What happens in one run, drawn from its seed before anything starts.
//!
//! All times are true times. A host's clock may differ from them.

mod faults;
mod files;
mod queries;
mod rows;
pub mod script;
mod shapes;
mod windows;

pub use faults::{Fault, FaultKind};
pub use files::{GRAPH, MAPPING};
pub use queries::{Query, Reads, Reporting};
pub use rows::{Kind, Row};
pub use windows::Window;

use eywa_model::{Duration, Time};
use fastrand::Rng;
use std::fmt;

/// 2024-05-01T09:59:30Z, when every story begins. That is half a minute before midnight on Kiritimati.
pub const START: Time = Time(1_714_557_570_000_000);
/// The most that a host's clock is off, apart from its steps.
pub const SKEW: Duration = Duration::from_millis(200);

pub const SMALL_SPOOL: usize = 32 << 10;

pub struct Story {
    pub hosts: Vec<Host>,
    pub streams: Vec<Stream>,
    pub queries: Vec<Query>,
    pub faults: Vec<Fault>,
    /// The graph as it is at first, and after each edit: the floor of each room that has one.
    pub graphs: Vec<Vec<(&'static str, u8)>>,
    /// Its rows are padded, so that a spool holds about fifteen.
    pub has_small_spools: bool,
    pub end: Time,
}

/// A machine that runs one process. With no broker in the story, one host has all other roles.
#[derive(Debug, Default)]
pub struct Host {
    pub name: String,
    pub skew: Duration,
    pub is_broker: bool,
    pub is_source: bool,
    pub has_session: bool,
    pub has_service: bool,
    /// As a source it only selects columns.
    pub is_limited: bool,
}

#[derive(Clone)]
pub struct Stream {
    pub name: String,
    pub host: usize,
    pub input: Input,
    pub clock: Clock,
    pub lateness: Duration,
    /// How far its device's clock is steadily behind.
    pub lag: Duration,
    /// Whether it has the label of the group at first.
    pub is_member: bool,
    pub rows: Vec<Row>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    Followed,
    Mqtt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    Arrival,
    Source,
    Data,
}

impl Story {
    pub fn draw(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let hosts = draw_hosts(rng);
        let sources: Vec<_> = (0..hosts.len()).filter(|host| hosts[*host].is_source).collect();
        let mut streams = Vec::new();
        for index in 0..sources.len() + rng.usize(..2) {
            let stream = Stream::draw(rng, index, sources[index % sources.len()], streams.first());
            streams.push(stream);
        }
        let (queries, faults, graphs) = (Vec::new(), Vec::new(), vec![faults::draw_graph(rng)]);
        let has_small_spools = rng.u8(..4) == 0;
        let mut story =
            Self { hosts, streams, queries, faults, graphs, has_small_spools, end: START };
        faults::draw(rng, &mut story);
        queries::draw(rng, &mut story);
        story.streams.iter_mut().for_each(|stream| rows::draw(rng, stream, story.end));
        let rows = story.streams.iter_mut().flat_map(|stream| &mut stream.rows);
        rows.filter(|_| has_small_spools).for_each(|row| row.padding = SMALL_SPOOL / 17);
        story
    }

    /// The addresses of the brokers, each with its host.
    pub fn brokers(&self) -> impl Iterator<Item = (usize, String)> {
        let hosts = (0..self.hosts.len()).filter(|host| self.hosts[*host].is_broker);
        hosts.map(|host| (host, format!("127.0.0.1:{}", 7700 + host)))
    }

    /// The source that has the graph.
    pub fn graph_host(&self) -> usize {
        self.streams[0].host
    }

    pub fn streams_of(&self, host: usize) -> impl Iterator<Item = (usize, &Stream)> {
        self.streams.iter().enumerate().filter(move |(_, stream)| stream.host == host)
    }
}

fn draw_hosts(rng: &mut Rng) -> Vec<Host> {
    let is_embedded = rng.u8(..4) == 0;
    let (brokers, sources) = (rng.usize(1..=2), rng.usize(1..=2));
    let mut host = |name: String| {
        let skew = if rng.bool() { between(rng, Duration(-SKEW.0), SKEW) } else { seconds(0) };
        Host { name, skew, is_limited: rng.u8(..8) == 0, ..Host::default() }
    };
    if is_embedded {
        let box_ = host("box".into());
        return vec![Host { is_source: true, has_session: true, has_service: true, ..box_ }];
    }
    let mut hosts = Vec::new();
    hosts.extend((0..brokers).map(|n| Host { is_broker: true, ..host(format!("broker{n}")) }));
    hosts.extend((0..sources).map(|n| Host { is_source: true, ..host(format!("source{n}")) }));
    hosts.push(Host { has_session: true, ..host("client".into()) });
    hosts.push(Host { has_service: true, ..host("service".into()) });
    hosts
}

impl Stream {
    fn draw(rng: &mut Rng, index: usize, host: usize, first: Option<&Self>) -> Self {
        let clock = pick(rng, &[Clock::Arrival, Clock::Source, Clock::Source, Clock::Data]);
        let lags = clock != Clock::Arrival && rng.u8(..6) == 0;
        let mut stream = Self {
            name: format!("s{index}"),
            host,
            input: pick(rng, &[Input::Followed, Input::Mqtt, Input::Mqtt]),
            clock,
            lateness: seconds(pick(rng, &[2, 2, 3, 5])),
            lag: if lags { seconds(4) } else { Duration::ZERO },
            is_member: true,
            rows: Vec::new(),
        };
        stream.is_member = first.is_none_or(|first| stream.may_join(first) && rng.u8(..4) > 0);
        stream
    }

    /// The first stream is always in the group, and the others follow a clock if it does.
    fn may_join(&self, first: &Self) -> bool {
        (self.clock == Clock::Data) == (first.clock == Clock::Data)
    }
}

pub const fn seconds(seconds: i64) -> Duration {
    Duration::from_secs(seconds)
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// A length in whole milliseconds, which is how fine simulated time is.
fn between(rng: &mut Rng, least: Duration, most: Duration) -> Duration {
    Duration::from_millis(rng.i64(least.0 / 1000..=most.0 / 1000))
}

/// Shows a time as the seconds since the story's start.
pub struct At(pub Time);

impl fmt::Display for At {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}", (self.0 - START).0 as f64 / 1e6)
    }
}

impl fmt::Display for Story {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Times are seconds after {START}. The story ends at {}.", At(self.end))?;
        for (index, host) in self.hosts.iter().enumerate() {
            let (name, skew) = (&host.name, host.skew.0 / 1000);
            let limits = if host.is_source && host.is_limited { ", no operators" } else { "" };
            writeln!(f, "host {index}: {name}, clock off by {skew} ms{limits}")?;
        }
        for Stream { name, host, input, clock, lateness, lag, is_member, .. } in &self.streams {
            let host = &self.hosts[*host].name;
            write!(f, "stream {name} on {host}: {input:?}, clock {clock:?}, lateness {lateness}")?;
            writeln!(f, ", lag {lag}{}", if *is_member { ", in the group" } else { "" })?;
        }
        writeln!(f, "graphs: {:?}, small spools: {}", self.graphs, self.has_small_spools)?;
        for Fault { from, until, kind, .. } in &self.faults {
            writeln!(f, "fault from {} until {}: {kind:?}", At(*from), At(*until))?;
        }
        self.queries.iter().try_for_each(|query| writeln!(f, "{query}"))
    }
}
