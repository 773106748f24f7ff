//! The files that the cases read. A row's values follow from the seed and the row's
//! number alone, so the same rows can be written in any format and any order.

use crate::lab::Lab;
use anyhow::{Result, bail};
use fastrand::Rng;
use flate2::{Compression, write::GzEncoder};
use jiff::{SignedDuration, civil};
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Even a file of a few seconds crosses the end of a minute, an hour and a day.
const START: civil::DateTime = civil::datetime(2024, 2, 29, 23, 59, 57, 0);
const SENSORS: u64 = 1000;
const DEVICES: u64 = 100_000;
const METERS: u64 = 20;
const SITES: [&str; 8] = ["north", "south", "east", "west", "harbour", "airport", "mill", "centre"];
const PARTS: [&str; 6] = ["door", "valve", "pump", "fan", "boiler", "kühler"];
const EVENTS: [&str; 5] = ["opened", "closed", "checked", "reset by operator", "running"];
const PREFIXES: &str = "@prefix : <eywa://local/> .
@prefix prov: <http://www.w3.org/ns/prov#> .
@prefix xsd: <http://www.w3.org/2001/XMLSchema#> .";

#[derive(Clone, Copy)]
pub struct Data {
    pub rows: u64,
    pub seed: u64,
}

/// A row of the fast stream, which has one in each millisecond.
pub struct Reading {
    id: u64,
    pub sensor: u64,
    device: u64,
    pub status: &'static str,
    pub value: f64,
    pub pulses: u64,
    note: String,
}

impl Data {
    /// The name in the lab of one of the files that belong with this data.
    pub fn name(self, file: &str) -> String {
        format!("contest-{}-{}/{file}", self.rows, self.seed)
    }

    pub fn file(self, lab: &Lab, file: &str) -> Result<PathBuf> {
        fs::create_dir_all(lab.path(&self.name("")))?;
        lab.generated(&self.name(file), |path| self.write(file, path))
    }

    fn write(self, file: &str, path: &Path) -> Result<()> {
        let mut out = BufWriter::new(File::create(path)?);
        match file {
            "readings.csv" => self.csv(&mut out, 0..self.rows)?,
            "readings.csv.gz" => {
                let mut packed = BufWriter::new(GzEncoder::new(&mut out, Compression::default()));
                self.csv(&mut packed, 0..self.rows)?;
                packed.flush()?;
                packed.get_mut().try_finish()?;
            }
            "readings-by-sensor.csv" => {
                let mut ids: Vec<_> = (0..self.rows).collect();
                ids.sort_by_cached_key(|id| self.reading(*id).sensor);
                self.csv(&mut out, ids.into_iter())?;
            }
            "readings.jsonl" => self.json_lines(&mut out)?,
            "readings-nested.jsonl" => self.nested(&mut out)?,
            "readings-lists.jsonl" => self.parallel_lists(&mut out)?,
            "readings.senml" => self.senml(&mut out)?,
            "readings.lp" => self.line_protocol(&mut out)?,
            "readings.parquet" => self.parquet(&mut out)?,
            "readings.trig" => self.trig(&mut out)?,
            "alarms.csv" => self.alarms(&mut out)?,
            "meters.csv" => self.meters(&mut out)?,
            "sensors.csv" => self.sensor_table(&mut out)?,
            "sensors.ttl" => self.sensor_graph(&mut out)?,
            "devices.csv" => self.devices(&mut out)?,
            "people.csv" => self.people(&mut out)?,
            "auctions.csv" => self.auctions(&mut out)?,
            "bids.csv" => self.bids(&mut out)?,
            "side.csv" => Self::side(&mut out)?,
            _ => bail!("there is no generator for {file}: add one to contest/data.rs"),
        }
        Ok(out.flush()?)
    }

    pub(super) fn random(self, table: &str, row: u64) -> Rng {
        let seed = xxh3_64_with_seed(table.as_bytes(), self.seed);
        Rng::with_seed(xxh3_64_with_seed(&row.to_le_bytes(), seed))
    }

    pub fn reading(self, id: u64) -> Reading {
        let mut random = self.random("readings", id);
        let status = match random.u8(..100) {
            0 => "fault",
            1..=5 => "warning",
            _ => "ok",
        };
        let (part, event) = (random.usize(..PARTS.len()), random.usize(..EVENTS.len()));
        Reading {
            id,
            status,
            sensor: random.u64(..SENSORS),
            device: random.u64(..DEVICES),
            value: f64::from(random.u32(..10_000)) / 100.0,
            pulses: random.u64(..1000),
            note: format!("{} {} {}", PARTS[part], EVENTS[event], random.u32(..100)),
        }
    }

    fn csv(self, out: &mut dyn Write, ids: impl Iterator<Item = u64>) -> Result<()> {
        writeln!(out, "ts,id,sensor,device,site,status,value,pulses,note")?;
        for id in ids {
            let Reading { id, sensor, device, status, value, pulses, note } = self.reading(id);
            write!(out, "{:.3},{id},s{sensor:03},d{device:05},{}", at(id)?, site(sensor))?;
            writeln!(out, ",{status},{value:.2},{pulses},{note}")?;
        }
        Ok(())
    }

    fn json_lines(self, out: &mut dyn Write) -> Result<()> {
        for id in 0..self.rows {
            let Reading { id, sensor, device, status, value, pulses, note } = self.reading(id);
            write!(out, r#"{{"ts":"{:.3}","id":{id},"sensor":"s{sensor:03}","#, at(id)?)?;
            write!(out, r#""device":"d{device:05}","site":"{}","#, site(sensor))?;
            write!(out, r#""status":"{status}","value":{value:.2},"pulses":{pulses},"#)?;
            writeln!(out, r#""note":"{note}"}}"#)?;
        }
        Ok(())
    }

    /// Each element is on a line of its own, so that the peers can read it with no TriG parser.
    fn trig(self, out: &mut dyn Write) -> Result<()> {
        writeln!(out, "{PREFIXES}")?;
        for id in 0..self.rows {
            let Reading { sensor, value, .. } = self.reading(id);
            write!(out, r#":e{id} prov:generatedAtTime "{:.3}Z"^^xsd:dateTime . "#, at(id)?)?;
            write!(out, ":e{id} {{ :r{id} :sensor <http://example.org/sensor/s{sensor:03}> ; ")?;
            writeln!(out, ":value {value:.2}e0 }}")?;
        }
        Ok(())
    }

    /// There is an alarm for every 100 readings.
    fn alarms(self, out: &mut dyn Write) -> Result<()> {
        writeln!(out, "ts,sensor,level")?;
        for row in (0..self.rows).step_by(100) {
            let mut random = self.random("alarms", row);
            writeln!(out, "{:.3},s{:03},{}", at(row)?, random.u64(..SENSORS), random.u8(1..=5))?;
        }
        Ok(())
    }

    /// The slow stream has a row a second, from each meter in turn. Some humidities are missing.
    /// Power has rare spikes, and comes in halves, so that every program adds it up exactly and
    /// a comparison with its mean has one right answer.
    fn meters(self, out: &mut dyn Write) -> Result<()> {
        writeln!(out, "ts,id,meter,temperature,humidity,power")?;
        for id in 0..self.rows {
            let mut random = self.random("meters", id);
            let temperature = f64::from(random.i32(-100..350)) / 10.0;
            let humidity = (random.u8(..50) > 0).then(|| random.u8(20..100).to_string());
            let halves = if random.u8(..100) == 0 { 500..2000 } else { 100..300 };
            let power = f64::from(random.u32(halves)) / 2.0;
            write!(out, "{},{id},m{:02},{temperature:.1},", at(id * 1000)?, id % METERS)?;
            writeln!(out, "{},{power:.1}", humidity.unwrap_or_default())?;
        }
        Ok(())
    }

    fn maximum(self, sensor: u64) -> u32 {
        self.random("sensors", sensor).u32(90..100)
    }

    fn sensor_table(self, out: &mut dyn Write) -> Result<()> {
        writeln!(out, "sensor,maximum,room,floor,building")?;
        for sensor in 0..SENSORS {
            let [room, floor, building] = places(sensor);
            writeln!(out, "s{sensor:03},{},r{room},f{floor},b{building}", self.maximum(sensor))?;
        }
        Ok(())
    }

    fn sensor_graph(self, out: &mut dyn Write) -> Result<()> {
        writeln!(out, "{PREFIXES}\n@base <http://example.org/> .")?;
        for sensor in 0..SENSORS {
            let ([room, floor, building], maximum) = (places(sensor), self.maximum(sensor));
            writeln!(out, "<sensor/s{sensor:03}> :maximum {maximum}e0 ; :in <room/r{room}> .")?;
            writeln!(out, "<room/r{room}> :in <floor/f{floor}> .")?;
            writeln!(out, "<floor/f{floor}> :in <building/b{building}> .")?;
            writeln!(out, "<building/b{building}> a :Building .")?;
        }
        Ok(())
    }

    /// A small input has a small table, in which most of its devices are not listed.
    fn devices(self, out: &mut dyn Write) -> Result<()> {
        writeln!(out, "device,model,year")?;
        for device in 0..DEVICES.min(self.rows) {
            let mut random = self.random("devices", device);
            writeln!(out, "d{device:05},model-{},{}", random.u8(..50), random.u32(2010..2025))?;
        }
        Ok(())
    }
}

pub fn at(milliseconds: u64) -> Result<civil::DateTime> {
    Ok(START.checked_add(SignedDuration::from_millis(milliseconds.try_into()?))?)
}

fn site(sensor: u64) -> &'static str {
    SITES[sensor as usize % SITES.len()]
}

/// The numbers of a sensor's room, floor and building.
fn places(sensor: u64) -> [u64; 3] {
    [sensor / 4, sensor / 20, sensor / 100]
}
