//! Node files that play CityBench's streams, and the same rows as a recording to check against.
//!
//! As in CityBench, a file is played in its own order at a steady rate, again and again. Each
//! source also plays a *metronome*: a stream of numbered beats, any one of which tells when that
//! source started. From there follows the exact time of each of its rows.

use crate::city::{Entry, Node, Query};
use crate::lab::Lab;
use anyhow::{Context, Result, ensure};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

/// In microseconds.
const BEAT: i64 = 200_000;
/// Enough for five hours.
const BEATS: i64 = 90_000;
const METRONOME: &str = "metronome-";

#[derive(Clone, Copy)]
pub struct Play {
    /// The microseconds between the rows of a stream.
    pub period: f64,
    /// Among how many sources the streams are dealt out.
    pub sources: usize,
}

impl Play {
    /// From one source, at about this many rows a second. The shortest periods go by thirds of a
    /// microsecond, so that a window of three rows is still a whole number of them.
    pub fn at(rate: f64) -> Self {
        let period = if rate > 1e5 { (3e6 / rate).round() / 3.0 } else { (1e6 / rate).round() };
        Self { period: period.max(1.0), sources: 1 }
    }

    pub fn rate(self) -> f64 {
        1e6 / self.period
    }

    /// The microseconds that so many rows take.
    pub fn length_of(self, rows: i64) -> i64 {
        (rows as f64 * self.period).round() as i64
    }

    /// The source that has a stream, whichever other streams there are.
    fn source_of(self, entry: &Entry) -> usize {
        entry.name().bytes().map(usize::from).sum::<usize>() % self.sources
    }

    /// Writes a folder for each source, and gives their node files. The first has the graphs.
    pub fn export(self, lab: &Lab, node: &Node, folder: &Path) -> Result<Vec<PathBuf>> {
        let played = |entry: &Entry| Entry {
            time: None,
            every: Some("1s".into()),
            speed: Some(self.rate()),
            r#loop: Some(true),
            ..entry.clone()
        };
        let export = |source| {
            let own = node.stream.iter().filter(|entry| self.source_of(entry) == source);
            let stream = own.map(played).chain([metronome(lab, source)?]).collect();
            let graph = if source == 0 { node.graph.clone() } else { Vec::new() };
            Node { stream, graph }.export(&folder.join(format!("source-{}", source + 1)))
        };
        (0..self.sources).map(export).collect()
    }

    /// A query for each source's beats.
    pub(super) fn metronomes(self) -> Vec<Query> {
        let query = |source| {
            let name = format!("{METRONOME}{source}");
            let window = format!("FROM NAMED WINDOW :w ON :{name} [RANGE 1s]");
            let pattern = "WINDOW :w { [] :beat ?beat }";
            Query {
                text: format!("SELECT ?beat ({source} AS ?source) {window} {{ {pattern} }}"),
                name,
            }
        };
        (0..self.sources).map(query).collect()
    }

    /// Writes a node with the rows that were due during `times`, recorded with those times.
    pub(super) fn record(
        self,
        lab: &Lab,
        node: &Node,
        starts: &[i64],
        times: RangeInclusive<i64>,
    ) -> Result<PathBuf> {
        let mut node = node.clone();
        for entry in &mut node.stream {
            let start = *starts.get(self.source_of(entry)).context("a source has no start")?;
            let row_at = |time: &i64| ((time - start).max(0) as f64 / self.period) as i64;
            let rows = row_at(times.start())..=row_at(times.end());
            let file = lab.path(&format!("{}.due", entry.name()));
            stamp(entry, &file, rows.map(|row| (row, start + self.length_of(row))))
                .with_context(|| format!("cannot record {}", entry.file.display()))?;
            entry.header.iter_mut().for_each(|header| header.insert(0, "due".into()));
            (entry.file, entry.time, entry.every) = (file, Some("due".into()), None);
        }
        node.write(lab.path("due.toml"))
    }
}

/// The source and its start, from the numbers of a report that a metronome made at `time`.
pub(super) fn start_of(time: i64, numbers: &[f64]) -> Option<(usize, i64)> {
    let [beat, source] = *numbers else { return None };
    Some((source as usize, time - beat as i64 * BEAT))
}

pub(super) fn is_metronome(query: &str) -> bool {
    query.starts_with(METRONOME)
}

fn metronome(lab: &Lab, source: usize) -> Result<Entry> {
    let beats = || (0..BEATS).map(|beat| format!("{beat}\n")).collect::<String>();
    let mapping =
        r#"[] <eywa://local/beat> "t.beat"^^<http://iot.soton.ac.uk/s2s/s2sml#literalMap> ."#;
    Ok(Entry {
        iri: format!("{METRONOME}{source}"),
        file: lab.generated("metronome.csv", |path| crate::lab::write(path, &beats()))?,
        mapping: Some(lab.write("metronome.ttl", mapping)?),
        header: Some(vec!["beat".into()]),
        every: Some(format!("{}ms", BEAT / 1000)),
        speed: Some(1.0),
        other: toml::toml! { columns = { beat = "integer" } },
        ..Entry::default()
    })
}

/// Copies rows by their number, counting round and round the file, each behind its time.
fn stamp(entry: &Entry, to: &Path, rows: impl Iterator<Item = (i64, i64)>) -> Result<()> {
    let separator = u8::try_from(entry.separator.unwrap_or(','))?;
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(separator).has_headers(entry.header.is_none());
    let mut reader = reader.from_path(&entry.file)?;
    let mut writer = csv::WriterBuilder::new().delimiter(separator).from_path(to)?;
    if entry.header.is_none() {
        writer.write_field("due")?;
        writer.write_record(reader.byte_headers()?)?;
    }
    let records = reader.byte_records().collect::<Result<Vec<_>, _>>()?;
    ensure!(!records.is_empty(), "it has no rows");
    for (row, time) in rows {
        writer.write_field(jiff::Timestamp::from_microsecond(time)?.to_string())?;
        writer.write_record(&records[usize::try_from(row % records.len() as i64)?])?;
    }
    Ok(writer.flush()?)
}
