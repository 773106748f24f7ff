//! With `--changes` and `--for`, the compiled engine agrees with the reference evaluator too.

use crate::engines::Bench;
use crate::generate::case;
use crate::property::setting;
use eywa_model::{Duration, Report, Results, Time, Value, Window};
use eywa_syntax::{Query, StreamOperator, parse_query};
use std::collections::BTreeMap;

/// By how many copies each solution has gained at each time. Several reports can have one time.
#[derive(Debug, Default, PartialEq)]
struct Gains(BTreeMap<(Time, Vec<Value>), i64>);

impl Gains {
    fn add(&mut self, time: Time, results: &Results, count: i64) {
        let Results::Solutions(rows) = results else { return };
        rows.iter().for_each(|row| *self.0.entry((time, row.to_vec())).or_default() += count);
        self.0.retain(|_, count| *count != 0);
    }
}

#[test]
fn results_are_reported_once_they_have_lasted() {
    let mut reported = 0;
    for seed in 0..setting("EYWA_CASES", 150) as u64 {
        let case = case(seed);
        let query = parse_query(&case.queries[0], "query.rq").unwrap();
        if !matches!(query.sparql, spargebra::Query::Select { .. }) {
            continue;
        }
        let (query, bench) = (Query { operator: None, ..query }, Bench::new(&case.files).unwrap());
        let lasting = Duration::from_millis([500, 1_000, 2_000][seed as usize % 3]);
        if query.windows.iter().any(|own| matches!(own.window, Window::Session { .. })) {
            let refusal = bench.compiled_for(&[query], lasting, case.setting, None).err().unwrap();
            assert!(refusal.message.contains("cannot take a session"), "{refusal}");
            continue;
        }
        let (mut expected, mut found) = (Gains::default(), Gains::default());
        for (operator, count) in [(StreamOperator::IStream, 1), (StreamOperator::DStream, -1)] {
            let query = Query { operator: Some(operator), ..query.clone() };
            let reports = bench.reference_for(&query, lasting, usize::MAX).unwrap();
            reports.iter().for_each(|report| expected.add(report.time, &report.results, count));
        }
        let workers = case.setting.is_multiple_of(5).then(|| crate::engines::workers(case.setting));
        let run = bench.compiled_for(&[query], lasting, case.setting, workers).unwrap().remove(0);
        for Report { time, results, removed, .. } in &run.reports {
            found.add(*time, results, 1);
            removed.iter().for_each(|removed| found.add(*time, removed, -1));
        }
        assert_eq!(found, expected, "seed {seed}, --for {lasting}: {}", case.queries[0]);
        reported += usize::from(!found.0.is_empty());
    }
    assert!(reported > 25, "only {reported} cases show anything");
}
