//! `eywa resend`: the reports that a query's receivers have refused for good.

use crate::args::ServiceAddress;
use crate::remote::reports;
use crate::screen::{self, CommandResult};
use eywa::Diagnostic;
use eywa_service::{OutputInfo, Remote, Selection, SetAside};
use std::time::Duration;

const POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct ResendArguments {
    /// The query's name or IRI
    name: String,
    /// Only the report with this number
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(i64).range(1..))]
    report: Option<i64>,
    /// Only those of this output, counting the query's outputs from 1
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(i64).range(1..))]
    output: Option<i64>,
    /// Print each with the cause of its refusal, as one JSON object, and send nothing
    #[arg(long)]
    list: bool,
    /// Delete them, and send nothing
    #[arg(long, conflicts_with = "list")]
    discard: bool,
    #[command(flatten)]
    address: ServiceAddress,
}

impl ResendArguments {
    pub fn run(self) -> CommandResult {
        let remote = self.address.open()?;
        let outputs = remote.get(&self.name)?.outputs.len();
        if let Some(output) = self.output.filter(|output| *output > outputs as i64) {
            let message = format!("{} has no output {output}: it has {outputs}", self.name);
            return Err(Diagnostic::new(message).help("`eywa list` shows them").into());
        }
        if self.list {
            let print = |report| screen::print(format!("{}\n", serde_json::json!(report)));
            return self.for_each(&remote, print);
        }
        let count = match self.discard {
            true => remote.discard(&self.name, self.selection())?,
            false => remote.resend(&self.name, self.selection())?,
        };
        let count = count as u64;
        match (count, self.discard) {
            (0, _) => screen::note("no such report is set aside"),
            (_, true) => screen::note(format!("discarded {}", reports(count, ""))),
            (_, false) => {
                self.await_outcome(&remote, count)?;
                screen::note(format!("delivered {}", reports(count, "")));
            }
        }
        Ok(())
    }

    fn selection(&self) -> Selection {
        Selection { output: self.output, number: self.report }
    }

    fn for_each(
        &self,
        remote: &Remote,
        mut visit: impl FnMut(SetAside) -> CommandResult,
    ) -> CommandResult {
        let mut after = 0;
        loop {
            let page = remote.set_aside(&self.name, self.selection(), after)?;
            let Some(last) = page.last() else { return Ok(()) };
            after = last.id;
            page.into_iter().try_for_each(&mut visit)?;
        }
    }

    /// Waits while the `count` queued reports are being sent. Fails unless all are delivered.
    fn await_outcome(&self, remote: &Remote, count: u64) -> CommandResult {
        let is_sending = |output: &OutputInfo| output.queued > 0 && !output.retrying;
        let outputs = loop {
            let outputs = remote.get(&self.name)?.outputs;
            if !outputs.iter().any(is_sending) {
                break outputs;
            }
            std::thread::sleep(POLL);
        };
        let (mut left, mut first) = (0, None);
        self.for_each(remote, |report| {
            left += 1;
            first.get_or_insert(report);
            Ok(())
        })?;
        let Some(first) = first else { return Ok(()) };
        let output = outputs.get(usize::from(first.output).wrapping_sub(1));
        let (why, help) = match output.and_then(|output| output.error.as_ref()) {
            Some(error) if first.queued => (error, "the service goes on trying"),
            _ => (&first.cause, "mend the receiver and resend, or give --discard"),
        };
        let number = first.number;
        let message =
            format!("report {number} is not delivered ({left} of {count} are not): {why}");
        Err(Diagnostic::new(message).help(help).into())
    }
}
