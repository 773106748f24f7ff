//! The memory that large state takes: many groups, and a large graph.

use super::Bench;
use super::traffic::{HOURLY, sum, sums_of};
use crate::answers::{Tally, check};
use crate::figure::{Figure, Target};
use crate::lab::{self, Process};
use crate::roads::Roads;
use crate::statistics::Unit::Bytes;
use anyhow::Result;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

const TRIPLES_A_ROAD: u64 = 4;
const QUERIES: u64 = 20;

pub fn groups(bench: &Bench) -> Result<Vec<Figure>> {
    let roads = many_roads(bench);
    let (query, node) = (bench.query("sum", &sum(HOURLY))?, bench.traffic(&roads)?);
    let peak = printed_peak(bench, &[query], &node, sums_of(&roads, HOURLY))?;
    let what = format!("Hourly sum in {} groups, peak memory", roads.roads);
    Ok(vec![Figure::new(what, peak, Bytes).target(Target::AtMost(150e6))])
}

/// A worker's links take some memory however small its share is, so there are two sizes.
pub fn shares(bench: &Bench) -> Result<Vec<Figure>> {
    let few = many_roads(bench);
    [many_roads(bench), Roads { roads: 3 * few.roads, ..few }]
        .iter()
        .map(|roads| share(bench, roads))
        .collect()
}

/// A worker's share is how far its peak memory lies above that at its start.
fn share(bench: &Bench, roads: &Roads) -> Result<Figure> {
    let (query, node) = ([bench.query("sum", &sum(HOURLY))?], bench.traffic(roads)?);
    let largest_share = |count| {
        let (mut client, mut workers) = (bench.lab.embedded(&query, &node, "json")?, Vec::new());
        for _ in 0..count {
            let mut command = bench.lab.program("eywa")?;
            let mut worker = bench.lab.start(command.args(["worker", "--listen=127.0.0.1:0"]))?;
            client.arg("--worker").arg(worker.logged("listens at ")?);
            workers.push((worker.peak()?, worker));
        }
        check(Tally::of(&bench.lab.run(&mut client)?)?, sums_of(roads, HOURLY))?;
        let grow = |most: f64, (idle, worker): &(f64, Process)| Ok(most.max(worker.peak()? - idle));
        workers.iter().try_fold(0.0, grow) as Result<f64>
    };
    let what = format!("Hourly sum in {} groups, the largest of four workers", roads.roads);
    let four = Figure::new(what, largest_share(4)?, Bytes);
    Ok(four.beside("one worker", largest_share(1)?).target(Target::AtMostTimes(0.3)))
}

fn many_roads(bench: &Bench) -> Roads {
    Roads { roads: bench.size(1_000_000, 5000), rounds: 2, ..Roads::city(0) }
}

/// Each query holds the rows to the limits in the graph, with a margin of its own.
pub fn graph(bench: &Bench) -> Result<Vec<Figure>> {
    let triples = bench.size(1_000_000, 4000);
    let roads = Roads { roads: 1000, rounds: bench.size(100, 2), ..Roads::city(0) };
    let name = format!("roads-{triples}.ttl");
    bench.lab.generated(&name, |path| write_graph(path, roads.first_id, triples))?;
    let streams = lab::read(&bench.traffic(&roads)?)?;
    let node = format!("{streams}\n[[graph]]\niri = \"roads\"\nfile = \"{name}\"\n");
    let node = bench.lab.write(&format!("{name}.toml"), &node)?;

    let peak = |count| {
        let (mut queries, mut expected) = (Vec::new(), Tally::default());
        for margin in 0..count {
            queries.push(bench.query(&format!("limit-{margin}"), &above_limit(margin))?);
            for (reading, road) in roads.readings().zip((0..roads.roads).cycle()) {
                if reading.duration > limit(road) + margin {
                    expected.add(reading.duration + district(road));
                }
            }
        }
        printed_peak(bench, &queries, &node, expected)
    };
    let (one, many) = (peak(1)?, peak(QUERIES)?);
    Ok(vec![
        Figure::new(format!("A query on a graph of {triples} triples, peak memory"), one, Bytes)
            .target(Target::AtMost(100e6)),
        Figure::new(format!("{QUERIES} queries on that graph, peak memory"), many, Bytes)
            .beside("one", one)
            .target(Target::AtMostTimes(1.3)),
    ])
}

fn printed_peak(bench: &Bench, queries: &[PathBuf], node: &Path, expected: Tally) -> Result<f64> {
    let run = bench.lab.run(&mut bench.lab.embedded(queries, node, "json")?)?;
    check(Tally::of(&run)?, expected)?;
    Ok(run.peak)
}

fn above_limit(margin: u64) -> String {
    format!(
        "SELECT ?name ?district ?duration
FROM NAMED WINDOW :w ON :traffic [RANGE 5s STEP 5s]
WHERE {{
  WINDOW :w {{ [] :road ?road ; :duration ?duration }}
  GRAPH :roads {{ ?road a :Road ; :name ?name ; :district ?district ; :limit ?limit }}
  FILTER(?duration > ?limit + {margin})
}}
"
    )
}

fn write_graph(path: &Path, first_id: u64, triples: u64) -> Result<()> {
    let mut out = BufWriter::new(File::create(path)?);
    writeln!(out, "@prefix : <eywa://local/> .")?;
    for road in 0..triples / TRIPLES_A_ROAD {
        let id = first_id + road;
        write!(out, "<http://example.org/road/{id}> a :Road ; :name \"Road {id}\" ; ")?;
        writeln!(out, ":district {} ; :limit {} .", district(road), limit(road))?;
    }
    Ok(out.flush()?)
}

fn district(road: u64) -> u64 {
    road / 100
}

fn limit(road: u64) -> u64 {
    900 + road % 70
}
