//! The forms for time series whose cost could grow with the rows that they cover.

use super::Bench;
use crate::answers::{Tally, check};
use crate::figure::{Figure, Target};
use crate::roads::Roads;
use crate::statistics::Unit::{Bytes, Seconds};
use anyhow::Result;
use std::fs::File;
use std::io::{BufWriter, Write};

/// The rows in the narrow window.
const NARROW: usize = 50;

pub fn percentile(bench: &Bench) -> Result<Vec<Figure>> {
    let roads = Roads::single(1, bench.size(500_000, 2_000));
    let (node, wide) = (bench.traffic(&roads)?, NARROW * bench.size(1_000, 10));
    // Two readings together have 30,000 values, so that few in a window are equal.
    let values = roads.readings().map(|reading| 30 * reading.duration + reading.vehicles);
    let values = values.map(u16::try_from).collect::<Result<Vec<_>, _>>()?;
    let cpu = |range: usize| -> Result<f64> {
        let text = format!(
            "SELECT RSTREAM (4 * PERCENTILE(30 * ?duration + ?vehicles, 0.75) AS ?quarters)
FROM NAMED WINDOW :w ON :traffic [RANGE {range}s]
WHERE {{ WINDOW :w {{ [] :duration ?duration ; :vehicles ?vehicles }} }}
HAVING (COUNT(*) > 0)"
        );
        let query = bench.query(&format!("percentile-{range}s"), &text)?;
        Ok(bench.timed(&[query], &node, upper_quartiles(&values, range))?.cpu)
    };
    let what = format!("A sliding percentile over {wide} rows, CPU");
    let figure =
        Figure::new(what, cpu(wide)?, Seconds).beside(format!("over {NARROW}"), cpu(NARROW)?);
    Ok(vec![figure.target(Target::AtMostTimes((wide as f64).log(NARROW as f64)))])
}

/// The 75th percentile of each window that has rows. Four times that is a whole number.
fn upper_quartiles(values: &[u16], range: usize) -> Tally {
    let (mut held, mut tally) = (Vec::<u16>::new(), Tally::default());
    for now in 0..values.len() + range - 1 {
        if let Some(gone) = now.checked_sub(range).map(|row| values[row]) {
            held.remove(held.partition_point(|own| *own < gone));
        }
        if let Some(&new) = values.get(now) {
            held.insert(held.partition_point(|own| *own < new), new);
        }
        let rank = 3 * (held.len() - 1);
        let [below, above] = [rank / 4, rank.div_ceil(4)].map(|index| u64::from(held[index]));
        tally.add(4 * below + (above - below) * (rank % 4) as u64);
    }
    tally
}

pub fn running_sum(bench: &Bench) -> Result<Vec<Figure>> {
    let rows = bench.size(100_000_000, 100_000);
    let what = format!("A sum over [ALL] of {rows} rows, peak memory");
    let figure = Figure::new(what, peak_of_sum(bench, rows)?, Bytes);
    let figure = figure.beside("a tenth of the rows", peak_of_sum(bench, rows / 10)?);
    Ok(vec![figure.target(Target::AtMostTimes(1.2))])
}

/// The rows are the numbers from 0 on, so no two are alike. The sum changes with each, and only the
/// last is reported.
fn peak_of_sum(bench: &Bench, rows: u64) -> Result<f64> {
    let name = format!("numbers-{rows}");
    bench.lab.generated(&format!("{name}.csv"), |path| {
        let mut out = BufWriter::new(File::create(path)?);
        writeln!(out, "n")?;
        (0..rows).try_for_each(|number| writeln!(out, "{number}"))?;
        Ok(out.flush()?)
    })?;
    let mapping =
        "[] <eywa://local/n> 'numbers.n'^^<http://iot.soton.ac.uk/s2s/s2sml#literalMap> .";
    bench.lab.write("numbers.ttl", mapping)?;
    let node = format!(
        "[[stream]]
iri = 'numbers'
file = '{name}.csv'
mapping = 'numbers.ttl'
every = '1ms'
columns = {{ n = 'integer' }}
"
    );
    let node = bench.lab.write(&format!("{name}.toml"), &node)?;
    let text = format!(
        "SELECT (SUM(?n) AS ?sum) FROM NAMED WINDOW :w ON :numbers [ALL]
WHERE {{ WINDOW :w {{ [] :n ?n }} }} HAVING (COUNT(*) = {rows})"
    );
    let run =
        bench.lab.run(&mut bench.lab.embedded(&[bench.query(&name, &text)?], &node, "json")?)?;
    check(Tally::of(&run)?, Tally { results: 1, sum: rows * (rows - 1) / 2 })?;
    Ok(run.peak)
}
