//! The bytes that a source sends for a query, beside the size of its file.

use super::Bench;
use super::traffic::grouped;
use crate::answers::{Tally, check, reports};
use crate::figure::{Figure, Target};
use crate::lab::{Finished, Fog};
use crate::roads::{Roads, Window};
use crate::statistics::Unit::Bytes;
use anyhow::{Result, ensure};

const EVERY_ROW: &str = "SELECT ?vehicles
FROM NAMED WINDOW :w ON :traffic [RANGE 10s]
WHERE { WINDOW :w { [] :vehicles ?vehicles } }";

const ONE_IN_1000: &str = "SELECT ?road ?vehicles
FROM NAMED WINDOW :w ON :traffic [RANGE 10s]
WHERE {
  WINDOW :w { [] :road ?road ; :vehicles ?vehicles ; :duration ?duration }
  FILTER (?duration > 998)
}";

pub fn bytes(bench: &Bench) -> Result<Vec<Figure>> {
    let (lab, roads) = (&bench.lab, Roads::city(bench.rows()));
    let node = bench.traffic(&roads)?;
    let size = roads.file(lab)?.metadata()?.len() as f64;
    let fog = Fog::start(lab, std::slice::from_ref(&node))?;
    let sent = |name, text: &str| -> Result<(f64, Finished)> {
        let (query, before) = (bench.query(name, text)?, fog.sent()?);
        let run = lab.run(lab.client(&[query], "json")?.args(fog.arguments()))?;
        Ok((fog.sent()? - before, run))
    };
    let rows_over = |duration| {
        let mut tally = Tally::default();
        let kept = roads.readings().filter(|reading| reading.duration >= duration);
        kept.for_each(|reading| tally.add(reading.vehicles));
        tally
    };

    let text = grouped("(AVG(?vehicles) AS ?mean)", Window::tumbling(500 * roads.every));
    let (means, run) = sent("mean", &text)?;
    let mut embedded = lab.embedded(&[bench.query("mean", &text)?], &node, "json")?;
    let embedded = lab.run(embedded.args(["--pushdown", "none"]))?;
    ensure!(
        reports(run.output()?)? == reports(embedded.output()?)?,
        "wrong answers: the means differ"
    );
    let (filter, run) = sent("filter", ONE_IN_1000)?;
    check(Tally::of(&run)?, rows_over(999))?;
    let (column, run) = sent("column", EVERY_ROW)?;
    check(Tally::of(&run)?, rows_over(0))?;

    let of_file = |what, bytes| {
        Figure::new(what, bytes, Bytes).beside("the file", size).target(Target::AtMostTimes(0.01))
    };
    let rows = roads.rows() as f64;
    Ok(vec![
        of_file("Sent for a mean of 500 rows in each group and pane", means),
        of_file("Sent for a filter that keeps one row in 1,000", filter),
        Figure::new("Sent for one integer column, for each row", column / rows, Bytes)
            .beside("the file", size / rows)
            .target(Target::AtMost(8.0)),
    ])
}
