//! Shows what happens to some queries: reports on standard output, and the rest on standard error.

use crate::screen::{self, CommandResult, Out, Stop};
use eywa::{Correction, Diagnostic, Event, Format, Heading, Options, Printer, Report, Time};
use eywa_format::describe_marks;
use eywa_service::DirectOutputs;

pub struct Audience {
    printer: Printer<Out>,
    format: Format,
    /// What each query's messages begin with.
    labels: Vec<String>,
    pub failed: bool,
    /// The last instant, if the run has one.
    until: Option<Time>,
    /// For each query: it has no report yet, and on live streams would begin after its end.
    is_too_late: Vec<bool>,
    /// Where the reports are sent as well.
    pub outputs: Option<DirectOutputs>,
}

impl Audience {
    pub fn new(format: Format, headings: Vec<Heading>) -> Self {
        let several = headings.len() > 1;
        let label = |of: &Heading| if several { format!("{}: ", of.name) } else { String::new() };
        let labels: Vec<_> = headings.iter().map(label).collect();
        Self {
            printer: Printer::new(format, headings, Out),
            format,
            is_too_late: vec![false; labels.len()],
            labels,
            until: None,
            failed: false,
            outputs: None,
        }
    }

    /// Lets it explain why `--until` leaves a query with no reports.
    pub fn end_with(&mut self, options: &Options) {
        self.until = options.until;
        let is_past = options.until.is_some_and(|until| until < Time::now());
        self.is_too_late.fill(is_past && options.history.is_none());
    }

    pub fn note(&mut self, query: usize, event: Event<'_>) -> CommandResult {
        let label = &self.labels[query];
        match event {
            Event::Report(report) => return self.report(query, None, report),
            Event::Started { first_report, may_correct, .. } => {
                match first_report.filter(|_| !self.is_too_late[query]) {
                    Some(time) if self.until.is_some_and(|until| until < time) => {
                        screen::note(format!(
                            "{label}the windows are not full before {time}, which is after \
                             --until; give --partial, or an earlier --since"
                        ));
                    }
                    Some(time) => screen::note(format!(
                        "{label}the windows are filling; no report comes before {time}"
                    )),
                    None => {}
                }
                if may_correct {
                    self.expect_corrections();
                }
            }
            Event::Finished if self.is_too_late[query] => screen::note(format!(
                "{label}there is no report up to --until. Live streams are read from now on, \
                 unless --since starts in their history"
            )),
            Event::Members(_) | Event::Present(_) | Event::Rewound { .. } | Event::Finished => {}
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

    pub fn report(&mut self, query: usize, number: Option<u64>, report: &Report) -> CommandResult {
        self.is_too_late[query] = false;
        self.outputs.iter_mut().for_each(|outputs| outputs.report(query, report));
        if !report.marks.is_empty() && !self.format.shows_marks() {
            let (label, marks) = (&self.labels[query], describe_marks(&report.marks));
            screen::warning(format!("{label}the report at {} is marked: {marks}", report.time));
        }
        for Correction { time, .. } in
            report.corrections.iter().filter(|_| !self.printer.shows_corrections())
        {
            let label = &self.labels[query];
            screen::warning(format!(
                "{label}the output has no `revision` for a correction of {time}"
            ));
        }
        Ok(self.printer.numbered(query, number, report)?)
    }

    /// Shows the report of a one-time query, even if it is empty.
    pub fn answer(&mut self, query: usize, answer: eywa::OneTimeAnswer) -> CommandResult {
        answer
            .warnings
            .into_iter()
            .try_for_each(|warning| self.note(query, Event::Warning(warning)))?;
        self.printer.shows_empty = true;
        let shown = self.report(query, None, &answer.report);
        self.printer.shows_empty = false;
        self.outputs.iter_mut().for_each(|outputs| outputs.advance(query, eywa::Time::END));
        shown.and_then(|()| self.flush())
    }

    pub fn expect_corrections(&mut self) {
        self.printer.expect_corrections();
    }

    pub fn flush(&mut self) -> CommandResult {
        self.outputs.iter_mut().try_for_each(DirectOutputs::flush)?;
        Ok(self.printer.flush()?)
    }

    /// Ends the output. A query that failed makes the command fail, even if the pipe has closed.
    pub fn finish(mut self, outcome: CommandResult) -> CommandResult {
        // A CSV header alone, or a count of nothing, would pass for an answer with no results.
        let is_one_count = self.format == Format::Count && self.labels.len() == 1;
        let is_cut = self.failed && (is_one_count || matches!(self.format, Format::Csv { .. }));
        let end = || if is_cut { self.printer.flush() } else { self.printer.finish().map(drop) };
        let sent = self.outputs.map_or(Ok(()), DirectOutputs::finish);
        match outcome.and_then(|()| Ok(end()?)).and_then(|()| Ok(sent?)) {
            Ok(()) | Err(Stop::Closed) if self.failed => Err(Stop::Reported),
            outcome => outcome,
        }
    }
}

pub fn check_format(format: Format, query: &Heading) -> eywa::Result<()> {
    if matches!(format, Format::Trig | Format::NTriples) && !query.triples {
        let name = if format == Format::Trig { "TriG" } else { "N-Triples" };
        let problem =
            Diagnostic::new(format!("{name} holds triples, and {} gives none", query.name));
        return Err(problem.help("use a CONSTRUCT query, or another --format"));
    }
    Ok(())
}
