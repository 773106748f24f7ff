//! Hand-written loops over the `csv` crate, each for one query on traffic files that are in order.

use crate::answers::Tally;
use anyhow::{Context, Result};
use csv::{ByteRecord, Reader};
use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::path::Path;
use std::str::FromStr;

const TIME: usize = 5;
const VEHICLES: usize = 6;
const ROAD: usize = 8;

struct Traffic {
    reader: Reader<File>,
    record: ByteRecord,
}

impl Traffic {
    fn open(path: &Path) -> Result<Self> {
        Ok(Self { reader: Reader::from_path(path)?, record: ByteRecord::new() })
    }

    /// Moves to the next row, and gives its time in seconds.
    fn next(&mut self) -> Result<Option<i64>> {
        if !self.reader.read_byte_record(&mut self.record)? {
            return Ok(None);
        }
        let parser = jiff::fmt::temporal::DateTimeParser::new();
        let time = parser.parse_datetime(self.record.get(TIME).context("a row has no time")?)?;
        Ok(Some(jiff::tz::Offset::UTC.to_timestamp(time)?.as_second()))
    }

    fn cell<T: FromStr>(&self, column: usize) -> Result<T> {
        let text = self.record.get(column).and_then(|cell| str::from_utf8(cell).ok());
        text.and_then(|text| text.parse().ok()).context("a cell is no number")
    }
}

/// The hourly sum of each road's vehicles.
pub fn hourly_sums(path: &Path) -> Result<Tally> {
    let (mut traffic, mut tally) = (Traffic::open(path)?, Tally::default());
    let (mut hour, mut sums) = (0, HashMap::<u64, u64>::new());
    while let Some(time) = traffic.next()? {
        if time / 3600 != hour {
            sums.drain().for_each(|(_, sum)| tally.add(sum));
            hour = time / 3600;
        }
        *sums.entry(traffic.cell(ROAD)?).or_default() += traffic.cell::<u64>(VEHICLES)?;
    }
    sums.into_values().for_each(|sum| tally.add(sum));
    Ok(tally)
}

/// The number of Q1's solutions: each row pairs with the other road's last three seconds.
pub fn q1(paths: [&Path; 2]) -> Result<u64> {
    const LENGTHS: [f64; 2] = [2065.0, 511.0];
    let mut roads = [Traffic::open(paths[0])?, Traffic::open(paths[1])?];
    let mut times = [roads[0].next()?, roads[1].next()?];
    let mut windows = [VecDeque::<(i64, f64)>::new(), VecDeque::new()];
    let mut solutions = 0;
    while let Some((time, side)) = (0..2).filter_map(|side| Some((times[side]?, side))).min() {
        for window in &mut windows {
            while window.pop_front_if(|(then, _)| *then <= time - 3).is_some() {}
        }
        let level = roads[side].cell::<f64>(VEHICLES)? / LENGTHS[side];
        for (_, other) in &windows[1 - side] {
            std::hint::black_box((level, *other));
            solutions += 1;
        }
        windows[side].push_back((time, level));
        times[side] = roads[side].next()?;
    }
    Ok(solutions)
}
