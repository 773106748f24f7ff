//! `eywa get`: a registered query's present results.

use crate::args::{Appearance, ServiceAddress};
use crate::audience::{Audience, check_format};
use crate::screen::{self, CommandResult};
use eywa::Format;
use eywa_format::Line;

#[derive(clap::Args)]
pub struct GetArguments {
    /// The query's name or IRI
    name: String,
    #[command(flatten)]
    appearance: Appearance,
    #[command(flatten)]
    address: ServiceAddress,
}

impl GetArguments {
    pub fn run(self) -> CommandResult {
        let (remote, format) = (self.address.open()?, self.appearance.format(false));
        let heading = remote.get(&self.name)?.heading();
        check_format(format, &heading)?;
        let line = Line::parse(&remote.results(&self.name)?)?;
        let (number, report) = (line.number.unwrap_or(0), line.into_report(&heading.columns)?);
        // A printer leaves out a report that has no results, but here that is the answer.
        if let Format::Json(terms) = format {
            return screen::print(
                terms.numbered(&heading.columns, &heading.name, number, &report) + "\n",
            );
        }
        if report.results.is_empty() {
            screen::note(format!("{} has no results at {}", heading.name, report.time));
        }
        let mut audience = Audience::new(format, vec![heading]);
        let shown = audience.report(0, Some(number), &report);
        audience.finish(shown)
    }
}
