//! The demo's city: its generated files, and the nodes that play them.

use eywa::{Broker, BrokerOptions, ClientOptions, Diagnostic, Network, Node, Place, Result};
use eywa::{SourceOptions, Sources};
use std::f64::consts::TAU;
use std::path::Path;
use std::sync::Arc;
use tempfile::TempDir;

pub const QUERY: &str = include_str!("districts.rq");

const NODES: [(&str, &str); 3] = [
    ("traffic.toml", include_str!("traffic.toml")),
    ("parking.toml", include_str!("parking.toml")),
    ("weather.toml", include_str!("weather.toml")),
];
const FILES: [(&str, &str); 5] = [
    ("districts.rq", QUERY),
    ("map.ttl", include_str!("map.ttl")),
    ("traffic.ttl", include_str!("traffic.ttl")),
    ("parking.ttl", include_str!("parking.ttl")),
    ("weather.ttl", include_str!("weather.ttl")),
];

/// Each road, and its speed when it is dry and empty.
const ROADS: [(&str, f64); 8] = [
    ("HighStreet", 34.0),
    ("MarketSquare", 26.0),
    ("QuayRoad", 52.0),
    ("FerryLane", 40.0),
    ("CollegeWay", 48.0),
    ("ParkAvenue", 56.0),
    ("RingRoad", 88.0),
    ("RunwayDrive", 70.0),
];
const GARAGES: [(&str, f64); 4] =
    [("TownHall", 220.0), ("Pier", 140.0), ("Library", 90.0), ("Terminal", 600.0)];
/// The files hold one shower, which takes this many half seconds.
const TICKS: u32 = 120;

/// Stops its nodes and deletes its files when it is dropped.
pub struct City {
    _sources: Vec<eywa_net::Server>,
    pub broker: Broker,
    pub folder: TempDir,
}

impl City {
    pub fn start() -> Result<Self> {
        let folder =
            tempfile::tempdir().map_err(|error| unwritable(&std::env::temp_dir(), &error))?;
        write(folder.path())?;
        let broker = Broker::start("tcp://127.0.0.1:0", BrokerOptions::default());
        let broker = broker.map_err(|error| Diagnostic::new(error.to_string()))?;
        let brokers = [broker.address().to_owned()];
        let source = |(file, _)| {
            Node::start(&folder.path().join::<&str>(file))?
                .serve(&brokers, SourceOptions::default())
        };
        let sources = NODES.into_iter().map(source).collect::<Result<_>>()?;
        Ok(Self { _sources: sources, broker, folder })
    }

    pub fn connect(&self) -> Result<Arc<dyn Sources>> {
        let brokers = [self.broker.address().to_owned()];
        Ok(Arc::new(Network::connect(&brokers, ClientOptions::default())?))
    }
}

pub fn save(folder: &Path) -> Result<()> {
    std::fs::create_dir(folder).map_err(|error| unwritable(folder, &error))?;
    write(folder)
}

fn write(folder: &Path) -> Result<()> {
    let city = NODES.map(|(_, text)| text).join("\n");
    let [traffic, parking, weather] = rows();
    let generated = [
        ("city.toml", &*city),
        ("traffic.csv", &traffic),
        ("parking.csv", &parking),
        ("weather.csv", &weather),
    ];
    NODES.into_iter().chain(FILES).chain(generated).try_for_each(|(name, text)| {
        std::fs::write(folder.join(name), text).map_err(|error| unwritable(folder, &error))
    })
}

/// As the rain sets in, the traffic slows and the garages fill.
fn rows() -> [String; 3] {
    let mut files =
        ["time,road,speed\n", "time,garage,spaces,cars\n", "time,rain\n"].map(String::from);
    let [traffic, parking, weather] = &mut files;
    for tick in 0..TICKS {
        let time = eywa::Time(i64::from(tick) * 500_000);
        let wet = (1.0 - (TAU * f64::from(tick) / f64::from(TICKS)).cos()) / 2.0;
        let jitter = |seed: f64| (f64::from(tick) * 0.7 + seed).sin();
        for (road, speed) in ROADS {
            let speed = speed * (1.0 - 0.6 * wet.sqrt() + 0.06 * jitter(speed));
            *traffic += &format!("{time},{road},{speed:.0}\n");
        }
        for (garage, spaces) in GARAGES {
            let cars = spaces * (0.55 + 0.4 * wet.sqrt() + 0.02 * jitter(spaces));
            *parking += &format!("{time},{garage},{spaces},{cars:.0}\n");
        }
        *weather += &format!("{time},{:.1}\n", 12.0 * wet);
    }
    files
}

fn unwritable(folder: &Path, error: &std::io::Error) -> Diagnostic {
    Diagnostic::new(format!("cannot write the city's files: {error}")).at(Place::new(
        folder.display(),
        0,
        0,
    ))
}
