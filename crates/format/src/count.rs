//! The `count` format: how many reports and results each query gave.

use crate::Heading;
use crate::printer::{Spill, Writer, changes, put};
use eywa_model::Report;

/// The reports and the results of each query.
#[derive(Default)]
pub(crate) struct Count(Vec<(u64, u64)>);

impl Writer for Count {
    fn report(
        &mut self,
        _: &mut Vec<u8>,
        headings: &[Heading],
        query: usize,
        report: &Report,
        _: &mut Spill<'_>,
    ) {
        self.0.resize(headings.len(), (0, 0));
        let (reports, results) = &mut self.0[query];
        *reports += 1;
        *results += report.corrections.iter().map(|later| later.results.len() as u64).sum::<u64>();
        *results += changes(report).map(|(_, results)| results.len() as u64).sum::<u64>();
    }

    fn finish(&mut self, out: &mut Vec<u8>, headings: &[Heading]) {
        self.0.resize(headings.len(), (0, 0));
        for (heading, (reports, results)) in headings.iter().zip(&self.0) {
            let name = crate::printable(&heading.name);
            put!(out, "{name}: {results} results in {reports} reports\n");
        }
    }
}
