//! `eywa watch`: a registered query's reports, from its service or from anywhere in the network.

use crate::args::{Appearance, ServiceAddress, WaitArguments};
use crate::audience::{Audience, check_format};
use crate::screen::{self, CommandResult};
use eywa::{ClientOptions, Diagnostic, Format, Heading, Network, Sources, Time};
use eywa_format::Line;
use eywa_model::{Reply, Request};
use eywa_service::Published;
use std::sync::mpsc;
use std::time::Duration;

#[derive(clap::Args)]
pub struct WatchArguments {
    /// The query's name or IRI
    name: String,
    /// Begin after the report with this number [default: with the oldest that is kept]
    #[arg(long, value_name = "NUMBER")]
    after: Option<u64>,
    /// Begin with the next report
    #[arg(long, conflicts_with = "after")]
    new: bool,
    /// End after this many reports
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    reports: Option<u64>,
    #[command(flatten)]
    appearance: Appearance,
    /// Find the reports through this broker, and not over HTTP; give it again for more brokers
    #[arg(long = "broker", value_name = "tcp://HOST:PORT")]
    brokers: Vec<String>,
    #[command(flatten)]
    wait: WaitArguments,
    #[command(flatten)]
    network: ClientOptions,
    #[command(flatten)]
    address: ServiceAddress,
}

/// Prints each report once, and tells of gaps in their numbers.
struct Viewer {
    audience: Audience,
    format: Format,
    heading: Heading,
    may_correct: bool,
    /// The number of the latest report, or 0 before the first.
    after: u64,
    remaining: u64,
}

impl WatchArguments {
    pub fn run(self) -> CommandResult {
        if self.brokers.is_empty() { self.over_http() } else { self.over_network() }
    }

    fn viewer(
        &self,
        heading: Heading,
        changes: bool,
        may_correct: bool,
        after: u64,
    ) -> CommandResult<Viewer> {
        let format = self.appearance.format(changes);
        check_format(format, &heading)?;
        let remaining = self.reports.unwrap_or(u64::MAX);
        let mut audience = Audience::new(format, vec![heading.clone()]);
        if may_correct {
            audience.expect_corrections();
        }
        Ok(Viewer { audience, format, heading, may_correct, after, remaining })
    }

    fn over_http(self) -> CommandResult {
        let remote = self.address.open()?;
        let query = remote.get(&self.name)?;
        let after = if self.new { query.last_report } else { self.after.unwrap_or(0) };
        let mut viewer =
            self.viewer(query.heading(), query.changes, query.health.may_correct, after)?;
        let mut reports = remote.reports(&self.name, after)?;
        while viewer.remaining > 0 {
            match reports.next() {
                None => break,
                Some(Ok(line)) => viewer.show(&line)?,
                Some(Err(broken)) => {
                    screen::note(format!("{broken}; waiting for it to come back"));
                    while remote.list().is_err() {
                        std::thread::sleep(Duration::from_millis(500));
                    }
                    reports = remote.reports(&self.name, viewer.after)?;
                }
            }
        }
        viewer.audience.finish(Ok(()))
    }

    fn over_network(self) -> CommandResult {
        let since = if self.new { Time::now() } else { Time::START };
        let network = Network::connect(&self.brokers, self.network.clone())?;
        let offer = crate::streams::find_one(&network, &self.name, self.wait.wait)?;
        let Published { heading, changes, may_correct, work } = Published::new(&offer, since)?;
        let mut viewer = self.viewer(heading, changes, may_correct, self.after.unwrap_or(0))?;
        let (sender, replies) = mpsc::channel();
        let sink = Box::new(move |reply| drop(sender.send(reply)));
        let subscription = network.open(Request::Stream(work), sink);
        subscription.credit(4);
        while viewer.remaining > 0 {
            match replies.recv().map_err(|_| Diagnostic::new("the stream was withdrawn"))? {
                Reply::Batch(batch) => {
                    let cells =
                        batch.outputs.iter().flat_map(|(_, rows)| rows.rows.iter().flatten());
                    for cell in cells {
                        cell.text().map_or(Ok(()), |line| viewer.show(&line))?;
                    }
                    if batch.cursor.progress == Time::END {
                        break;
                    }
                    subscription.credit(1);
                }
                Reply::Refused(problem) | Reply::Failed(problem) => return Err(problem.into()),
                Reply::Unreachable(problem) => screen::note(problem),
                _ => {}
            }
        }
        viewer.audience.finish(Ok(()))
    }
}

impl Viewer {
    fn show(&mut self, line: &str) -> CommandResult {
        let line = Line::parse(line)?;
        let number = line.number.unwrap_or(0);
        if number <= self.after || self.remaining == 0 {
            return Ok(());
        }
        if self.after > 0 && number > self.after + 1 {
            screen::warning(format!(
                "reports {} to {} are no longer kept",
                self.after + 1,
                number - 1
            ));
        }
        (self.after, self.remaining) = (number, self.remaining - 1);
        self.make_room_for(line.variables());
        self.audience.report(0, Some(number), &line.into_report(&self.heading.columns)?)?;
        self.audience.flush()
    }

    /// A query that is replaced may have other variables. The output then begins anew, with all.
    fn make_room_for(&mut self, mut variables: Vec<String>) {
        variables.retain(|variable| !self.heading.columns.contains(variable));
        if !variables.is_empty() {
            let has_triples =
                Heading::TRIPLE.iter().all(|part| variables.iter().any(|own| own == part));
            if has_triples {
                self.heading.columns = Heading::TRIPLE.map(str::to_owned).into();
            } else {
                self.heading.columns.append(&mut variables);
            }
            self.audience = Audience::new(self.format, vec![self.heading.clone()]);
            if self.may_correct {
                self.audience.expect_corrections();
            }
        }
    }
}
