//! Shows what happens to some queries: reports on standard output, and the rest on standard error.

use crate::screen::{self, Out, Outcome, Stop};
use eywa::{Diagnostic, Event, Format, Heading, Printer, Report};
use eywa_format::describe_marks;

pub struct Audience {
    printer: Printer<Out>,
    format: Format,
    /// What each query's messages begin with.
    labels: Vec<String>,
    pub failed: bool,
}

impl Audience {
    pub fn new(format: Format, headings: Vec<Heading>) -> Self {
        let several = headings.len() > 1;
        let label = |of: &Heading| if several { format!("{}: ", of.name) } else { String::new() };
        let labels = headings.iter().map(label).collect();
        Self { printer: Printer::new(format, headings, Out), format, labels, failed: false }
    }

    pub fn note(&mut self, query: usize, event: Event<'_>) -> Outcome {
        let label = &self.labels[query];
        match event {
            Event::Report(report) => return self.report(query, None, report),
            Event::Started { first_report: Some(time), .. } => {
                screen::note(format!(
                    "{label}the windows are filling; no report comes before {time}"
                ));
            }
            Event::Started { .. }
            | Event::Members(_)
            | Event::Rewound { .. }
            | Event::Present(_)
            | Event::Finished => {}
            Event::Notice(notice) => screen::note(format!("{label}{notice}")),
            Event::Warning(problem) => screen::warning(format!("{label}{problem}")),
            Event::Failed(problem) => {
                self.printer.flush()?;
                screen::error(format!("{label}{problem}"));
                self.failed = true;
            }
        }
        Ok(())
    }

    pub fn report(&mut self, query: usize, number: Option<u64>, report: &Report) -> Outcome {
        if !report.marks.is_empty() && !self.format.shows_marks() {
            let (label, marks) = (&self.labels[query], describe_marks(&report.marks));
            screen::warning(format!("{label}the report at {} is marked: {marks}", report.time));
        }
        Ok(self.printer.numbered(query, number, report)?)
    }

    pub fn flush(&mut self) -> Outcome {
        Ok(self.printer.flush()?)
    }

    /// Ends the output. A query that failed makes the command fail, even if the pipe has closed.
    pub fn finish(mut self, outcome: Outcome) -> Outcome {
        // A CSV header alone, or a count of nothing, would pass for an answer with no results.
        let is_one_count = self.format == Format::Count && self.labels.len() == 1;
        let is_cut = self.failed && (is_one_count || matches!(self.format, Format::Csv { .. }));
        let end = || if is_cut { self.printer.flush() } else { self.printer.finish().map(drop) };
        match outcome.and_then(|()| Ok(end()?)) {
            Ok(()) | Err(Stop::Closed) if self.failed => Err(Stop::Reported),
            outcome => outcome,
        }
    }
}

pub fn check_format(format: Format, query: &Heading) -> eywa::Result<()> {
    if format == Format::Trig && !query.triples {
        let problem = Diagnostic::new(format!("TriG holds triples, and {} gives none", query.name));
        return Err(problem.help("use a CONSTRUCT query, or another --format"));
    }
    Ok(())
}
