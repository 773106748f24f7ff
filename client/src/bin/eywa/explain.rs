//! `eywa explain`: a query's plan, and what each source is asked to do.

use crate::args::{Origin, Tuning};
use crate::screen::{self, CommandResult};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// The file of the query
    query: PathBuf,
    #[command(flatten)]
    origin: Origin,
    #[command(flatten)]
    tuning: Tuning,
}

impl Arguments {
    pub fn run(self) -> CommandResult {
        let query = eywa::read_query(&self.query)?;
        let plan =
            eywa::explain(&*self.origin.open()?, &query, &self.tuning.options(&self.origin)?)?;
        plan.warnings.iter().for_each(screen::warning);
        screen::print(screen::harmless(plan.text.trim_end()) + "\n")
    }
}
