//! A file of vehicle counts, which can be repeated to any length.

use super::Bench;
use anyhow::{Context, Result, ensure};
use csv::StringRecord;
use jiff::civil::DateTime;
use jiff::{SignedDuration, Unit};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub struct Counts {
    header: StringRecord,
    time_column: usize,
    /// In the order of time, as a stream gives them.
    rows: Vec<Count>,
    /// Tells the files of one `--dir` apart.
    digest: u64,
}

struct Count {
    cells: StringRecord,
    road: u64,
    time: DateTime,
    vehicles: u64,
}

impl Counts {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path)?;
        let mut reader = csv::Reader::from_reader(bytes.as_slice());
        let header = reader.headers()?.clone();
        let column = |name| {
            header.iter().position(|own| own == name).context(format!("it has no column {name}"))
        };
        let (road, time_column) = (column("REPORT_ID")?, column("TIMESTAMP")?);
        let vehicles = column("vehicleCount")?;
        let count = |cells: StringRecord| {
            let (road, vehicles) = (cells[road].parse()?, cells[vehicles].parse()?);
            anyhow::Ok(Count { road, vehicles, time: cells[time_column].parse()?, cells })
        };
        let rows = reader.records().zip(2..);
        let rows =
            rows.map(|(cells, line)| count(cells?).with_context(|| format!("in line {line}")));
        let mut rows = rows.collect::<Result<Vec<_>>>()?;
        rows.sort_by_key(|row| row.time);
        ensure!(!rows.is_empty(), "it has no rows");
        Ok(Self { header, time_column, rows, digest: xxhash_rust::xxh3::xxh3_64(&bytes) })
    }

    pub fn rows(&self) -> u64 {
        self.rows.len() as u64
    }

    /// For each road, the sum of each hour in which it has a row.
    pub fn hourly_sums(&self) -> BTreeMap<u64, BTreeMap<(jiff::civil::Date, i8), u64>> {
        let mut roads = BTreeMap::<_, BTreeMap<_, _>>::new();
        for Count { road, time, vehicles, .. } in &self.rows {
            *roads.entry(*road).or_default().entry((time.date(), time.hour())).or_default() +=
                vehicles;
        }
        roads
    }

    /// A node with the rows `laps` times. Laps share no hour.
    pub fn node(&self, bench: &Bench, laps: u64) -> Result<PathBuf> {
        let name = format!("counts-{:016x}-{laps}", self.digest);
        bench.lab.generated(&format!("{name}.csv"), |path| self.write(path, laps))?;
        bench.traffic_in(&name)
    }

    fn write(&self, path: &Path, laps: u64) -> Result<()> {
        let (first, last) = self.rows.first().zip(self.rows.last()).context("there are no rows")?;
        let hours = last.time.duration_since(first.time).round(Unit::Hour)?.as_hours() + 2;
        let mut out = csv::Writer::from_path(path)?;
        out.write_record(&self.header)?;
        for lap in 0..laps.cast_signed() {
            for Count { cells, time, .. } in &self.rows {
                let time = time.checked_add(SignedDuration::from_hours(lap * hours))?.to_string();
                let cell =
                    |(column, cell)| if column == self.time_column { time.as_str() } else { cell };
                out.write_record(cells.iter().enumerate().map(cell))?;
            }
        }
        Ok(out.flush()?)
    }
}
