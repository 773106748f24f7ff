//! The HTML report: one page that needs no other file and runs no script.

use super::chart;
use super::experiment::Experiment;
use super::record::{Column, LATENCY, MEMORY, Record, Results, TRAFFIC};
use crate::live::Memory;
use crate::statistics::Unit;
use maud::{DOCTYPE, Markup, PreEscaped, html};

pub fn page(results: &Results) -> Markup {
    let Results { hardware, data, sources, rate, seconds, runs, .. } = results;
    let place = if results.sources_elsewhere { "started elsewhere" } else { "on loopback" };
    html! { (DOCTYPE) html lang="en" {
        head {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            title { "Eywa on CityBench" }
            style { (PreEscaped(include_str!("report.css"))) }
        }
        body {
            h1 { "Eywa on CityBench" }
            @if let Some(failure) = &results.failure {
                p.failure { "The run stopped early. " (failure) }
            }
            dl {
                dt { "Client" } dd { (hardware) }
                dt { "Sources" } dd { (sources) ", " (place) }
                dt { "Data" } dd { (data) ", " (Unit::RowsPerSecond.show(*rate)) " for each stream" }
                dt { "Trials" } dd { (runs) " × " (seconds) " s each" }
            }
            p {
                "Latency runs from the moment a row is due at its source until its report is read "
                "from the client's output. A report that had not come by the end is unanswered, and "
                "counts as that late. Memory is resident memory, and of several sources the largest. "
                "The reports of every trial below equal those of an embedded run over the same rows."
            }
            @for (experiment, records) in results.experiments() {
                (section(results, experiment, &records))
            }
        }
    } }
}

fn section(results: &Results, experiment: Experiment, records: &[&Record]) -> Markup {
    let dots = |title, columns: &[Column]| {
        let figures = |record: &Record| columns.iter().map(|c| (c.of)(&record.outcome)).collect();
        let rows: Vec<_> = records.iter().map(|r| (results.label(r), figures(r))).collect();
        let names: Vec<_> = columns.iter().map(|column| column.title).collect();
        chart::dots(title, columns.first().map_or(Unit::Bytes, |c| c.unit), &names, &rows)
    };
    let lines = |title: &str, unit, points: &dyn Fn(&Record) -> Vec<(f64, f64)>| {
        let first = records.iter().filter(|record| record.run == 1);
        let series: Vec<_> = first.map(|record| (record.case.clone(), points(record))).collect();
        let title = if results.runs > 1 { format!("{title}, first run") } else { title.into() };
        chart::lines(&title, unit, results.seconds, &series)
    };
    let memory = |node, of: fn(&Memory) -> Option<f64>| {
        let point = |sample: &Memory| Some((sample.at, of(sample)?));
        let points = |record: &Record| record.outcome.memory.iter().filter_map(point).collect();
        lines(&format!("Memory of the {node} over time"), Unit::Bytes, &points)
    };
    let rows = results.rows(records);
    html! {
        h2 { (experiment.title()) }
        p { (introduction(results, experiment)) }
        div.charts {
            (dots("Latency", &LATENCY))
            (lines("Latency over time", Unit::Seconds, &|record| record.outcome.latencies.clone()))
            (dots("Peak memory", &MEMORY))
            (dots("Bytes on the wire", &TRAFFIC[..1]))
            @if matches!(experiment, Experiment::Queries | Experiment::Copies) {
                (memory("client", |sample| Some(sample.client)))
                (memory("source", |sample| sample.source))
            }
            @if experiment == Experiment::Queries { (memory("broker", |sample| sample.broker)) }
        }
        div.table { table { @for (index, row) in rows.iter().enumerate() {
            tr { @for cell in row { @if index == 0 { th { (cell) } } @else { td { (cell) } } } }
        } } }
    }
}

fn introduction(results: &Results, experiment: Experiment) -> String {
    match experiment {
        Experiment::Queries => {
            "Each query runs alone. Q11 and Q12 report every evaluation, and Q12's window holds four \
             rows, since on steady streams they would otherwise stay silent."
        }
        Experiment::Copies => "One client runs all the copies, and prints each one's reports.",
        Experiment::Streams => {
            "Each window holds three rows, so each further stream about triples the solutions."
        }
        Experiment::Placement => {
            "A single node plays the streams in the client's process. In the fog, the push-down \
             level says how much of the work the source does."
        }
        Experiment::Reference => {
            "The same queries and sources, but the client writes each window out as triples and asks \
             plain SPARQL, as C-SPARQL does."
        }
        Experiment::Rate => return results.highest_rate(),
    }
    .into()
}
