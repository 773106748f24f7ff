//! Traffic files in CityBench's shape, of any length, and the answers to expect from them.
//!
//! In each *round* every road gives one row. A round's values follow from its number alone, so a
//! file can be written in any order, and answers are worked out without reading it.

use crate::answers::Tally;
use crate::lab::Lab;
use anyhow::Result;
use fastrand::Rng;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

/// 2014-08-01, where CityBench's recordings begin.
pub const START: u64 = 1_406_851_200;
const VEHICLES: u64 = 30;

#[derive(Clone, Copy)]
pub struct Roads {
    pub first_id: u64,
    pub roads: u64,
    pub rounds: u64,
    /// The seconds between rounds.
    pub every: u64,
    pub sorted: bool,
}

pub struct Reading {
    pub vehicles: u64,
    /// Evenly spread over 0 to 999.
    pub duration: u64,
    speed: u64,
}

/// A time window, in seconds.
#[derive(Clone, Copy)]
pub struct Window {
    pub range: u64,
    pub step: Option<u64>,
}

/// The vehicle counts of one road in one window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summary {
    pub sum: u64,
    pub least: u64,
    pub most: u64,
}

impl Roads {
    /// Fifty roads that report every five seconds.
    pub fn city(rows: u64) -> Self {
        Self { first_id: 158_000, roads: 50, rounds: rows / 50, every: 5, sorted: true }
    }

    /// One road that reports every second.
    pub fn single(id: u64, rows: u64) -> Self {
        Self { first_id: id, roads: 1, rounds: rows, every: 1, sorted: true }
    }

    pub fn rows(&self) -> u64 {
        self.roads * self.rounds
    }

    pub fn reading(&self, round: u64, road: u64) -> Reading {
        let seed = (round << 20) + self.first_id + road;
        let mut random = Rng::with_seed(xxhash_rust::xxh3::xxh3_64(&seed.to_le_bytes()));
        let (vehicles, duration) = (random.u64(..VEHICLES), random.u64(..1000));
        Reading { vehicles, duration, speed: random.u64(..110) }
    }

    pub fn readings(&self) -> impl Iterator<Item = Reading> {
        (0..self.rows()).map(|row| self.reading(row / self.roads, row % self.roads))
    }

    pub fn name(&self) -> String {
        let order = if self.sorted { "sorted" } else { "shuffled" };
        format!("roads-{}-{}x{}-{}s-{order}", self.first_id, self.roads, self.rounds, self.every)
    }

    pub fn file(&self, lab: &Lab) -> Result<PathBuf> {
        lab.generated(&format!("{}.csv", self.name()), |path| self.write(path))
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let mut out = BufWriter::new(File::create(path)?);
        let header = "status,avgMeasuredTime,avgSpeed,extID,medianMeasuredTime,TIMESTAMP";
        writeln!(out, "{header},vehicleCount,_id,REPORT_ID")?;
        let mut rounds: Vec<_> = (0..self.rounds).collect();
        if !self.sorted {
            Rng::with_seed(self.first_id).shuffle(&mut rounds);
        }
        for round in rounds {
            let time = civil(START + round * self.every)?.to_string();
            for road in 0..self.roads {
                let Reading { vehicles, duration, speed } = self.reading(round, road);
                let (sensor, row) = (600 + road, 20_000_000 + round * self.roads + road);
                let id = self.first_id + road;
                let before = format_args!("OK,{duration},{speed},{sensor},{duration}");
                writeln!(out, "{before},{time},{vehicles},{row},{id}")?;
            }
        }
        Ok(out.flush()?)
    }

    /// What a query over one road reports: with a step each window that has rows, else each change.
    /// The range is a multiple of the time between rounds.
    pub fn summaries(&self, road: u64, Window { range, step }: Window) -> Vec<Summary> {
        let last = START + (self.rounds - 1) * self.every;
        let first = step.map_or(START, |step| (START + 1).next_multiple_of(step));
        let rounds_before =
            |time: u64| time.saturating_sub(START).div_ceil(self.every).min(self.rounds);
        let vehicles = |round| self.reading(round, road).vehicles as usize;
        let (mut held, mut entered, mut left) = ([0_u64; VEHICLES as usize], 0, 0);
        let mut summaries = Vec::new();
        for instant in (first..=last + range).step_by(step.unwrap_or(self.every) as usize) {
            let end = instant + u64::from(step.is_none());
            (entered..rounds_before(end)).for_each(|round| held[vehicles(round)] += 1);
            (left..rounds_before(end - range)).for_each(|round| held[vehicles(round)] -= 1);
            (entered, left) = (rounds_before(end), rounds_before(end - range));
            let present = || (0..VEHICLES).zip(held).filter(|(_, rows)| *rows > 0);
            if let (Some((least, _)), Some((most, _))) = (present().next(), present().last()) {
                let sum = present().map(|(vehicles, rows)| vehicles * rows).sum();
                summaries.push(Summary { sum, least, most });
            }
        }
        if step.is_none() {
            summaries.dedup();
        }
        summaries
    }

    /// The results of a query that groups by road. `result` sums the numbers of one, if it is one.
    pub fn tally(&self, window: Window, result: impl Fn(Summary) -> Option<u64>) -> Tally {
        let mut tally = Tally::default();
        let summaries = (0..self.roads).flat_map(|road| self.summaries(road, window));
        summaries.filter_map(result).for_each(|sum| tally.add(sum));
        tally
    }
}

impl Window {
    pub const fn tumbling(range: u64) -> Self {
        Self { range, step: Some(range) }
    }
}

pub fn civil(seconds: u64) -> Result<jiff::civil::DateTime> {
    Ok(jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::from_second(seconds.try_into()?)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_counts_once_in_each_window_that_covers_it() {
        let roads = Roads::city(5000);
        let total: u64 = roads.readings().map(|reading| reading.vehicles).sum();
        let sum = |range, step| roads.tally(Window { range, step }, |group| Some(group.sum)).sum;
        assert_eq!(sum(60, Some(60)), total);
        assert_eq!(sum(180, Some(60)), 3 * total);
    }
}
