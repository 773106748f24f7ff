//! Runs one case on both engines, and finds the first report in which they differ.

use crate::engines::{Bench, Run, workers};
use crate::generate::Case;
use eywa_model::{Duration, Report, Results, Value};
use eywa_syntax::{Query, StreamOperator, parse_query};
use std::panic::{AssertUnwindSafe, catch_unwind};

const REFUSALS: [&str; 4] = [
    "whose chains run through several",
    "needs one row",
    "can match the patterns of this call",
    "too many inferred",
];

pub enum Verdict {
    Agree {
        /// The first query has a solution, a triple or a true answer.
        non_empty: bool,
    },
    Differ(String),
    /// It asks for a row's time or place where inference leaves no single row, or too many ways.
    Refused,
    /// The compiled engine gave an error or panicked.
    Failed(String),
    /// The files or a query are not valid, which only shrinking should bring about.
    Invalid(String),
}

pub fn compare(case: &Case) -> Verdict {
    let prepare = || {
        let queries = case.queries.iter().map(|text| parse_query(text, "query.rq"));
        let queries = queries.collect::<Result<Vec<_>, _>>()?;
        let bench = Bench::new(&case.files)?;
        let alone = queries.iter().map(|query| bench.reference(query, usize::MAX));
        alone.collect::<Result<Vec<_>, _>>().map(|expected| (bench, queries, expected))
    };
    let (bench, queries, expected) = match prepare() {
        Ok(prepared) => prepared,
        Err(error) => return Verdict::Invalid(error.to_string()),
    };
    let is_due_to_inference = || {
        let mut plain = queries.clone();
        plain.iter_mut().for_each(|query| query.ontologies.clear());
        bench.compiled(&plain, case.setting).is_ok()
    };
    let runs = match catch_unwind(AssertUnwindSafe(|| bench.compiled(&queries, case.setting))) {
        Ok(Ok(runs)) => runs,
        Ok(Err(error))
            if REFUSALS.iter().any(|why| error.message.contains(why)) && is_due_to_inference() =>
        {
            return Verdict::Refused;
        }
        Ok(Err(error)) => return Verdict::Failed(error.to_string()),
        Err(_) => return Verdict::Failed("a panic".into()),
    };
    for (index, run) in runs.iter().enumerate() {
        let lines = |reports: &[Report]| -> Vec<String> {
            let said = reports.iter().filter(|report| !report.results.is_empty());
            said.map(|report| line(report, &queries[index], &case.queries[index])).collect()
        };
        let (mut expected, found) = (lines(&expected[index]), lines(&run.reports));
        if run.dropped {
            expected.truncate(found.len());
        }
        if let Some(at) =
            (0..expected.len().max(found.len())).find(|&at| expected.get(at) != found.get(at))
        {
            let [expected, found] = [&expected, &found].map(|l| l.get(at).map_or("nothing", |l| l));
            let sides = format!("reference: {expected}\ncompiled:  {found}");
            return Verdict::Differ(format!("query {index}, report {at}\n{sides}"));
        }
    }
    let workers = workers(case.setting);
    match bench.compiled_for(&queries, Duration::ZERO, case.setting, Some(workers.clone())) {
        Ok(parted) if let Some(how) = first_difference(&runs, &parted) => {
            return Verdict::Differ(format!("on {workers:?}, {how}"));
        }
        Ok(_) => {}
        Err(error) => return Verdict::Failed(format!("on {workers:?}: {error}")),
    }
    let positive = |report: &Report| report.results != Results::Boolean(Some(false));
    Verdict::Agree {
        non_empty: expected.first().is_some_and(|reports| reports.iter().any(positive)),
    }
}

/// Workers must give the very reports that one thread does, with their results in the same order.
fn first_difference(alone: &[Run], parted: &[Run]) -> Option<String> {
    alone.iter().zip(parted).enumerate().find_map(|(index, (alone, parted))| {
        let lengths = [alone.reports.len(), parted.reports.len()];
        let is_cut = alone.dropped || parted.dropped;
        let compared = if is_cut { lengths[0].min(lengths[1]) } else { lengths[0].max(lengths[1]) };
        let at = (0..compared).find(|at| alone.reports.get(*at) != parted.reports.get(*at))?;
        let [alone, parted] = [alone, parted].map(|run| format!("{:?}", run.reports.get(at)));
        Some(format!("query {index}, report {at}\nalone:  {alone}\nparted: {parted}"))
    })
}

/// A report as text, less what an engine is free to choose.
fn line(report: &Report, query: &Query, text: &str) -> String {
    let rows = match &report.results {
        Results::Solutions(rows) | Results::Triples(rows) => rows,
        Results::Boolean(answer) => return format!("{} {answer:?}", report.time),
    };
    let labels_are_free = text.contains("_:new");
    let cell = |value: &Value| match value {
        _ if labels_are_free && value.is_blank() => "[]".into(),
        _ => value.to_string().replace("eywa://local/", ""),
    };
    let mut rows: Vec<_> =
        rows.iter().map(|row| Vec::from_iter(row.iter().map(cell)).join(" ")).collect();
    let modifiers = text.rsplit('}').next().unwrap_or_default();
    let is_ordered = modifiers.contains("ORDER BY")
        && matches!(report.results, Results::Solutions(_))
        && query.effective_operator() == Some(StreamOperator::RStream);
    if !is_ordered {
        rows.sort();
    }
    format!("{} ({})", report.time, rows.join(") ("))
}
