//! `eywa explain`: a query's plan, and what each source is asked to do.

use crate::args::{Origin, Tuning};
use crate::screen::{self, CommandResult};
use crate::workers::Scaling;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct ExplainArguments {
    /// The file of the query
    query: PathBuf,
    #[command(flatten)]
    origin: Origin,
    #[command(flatten)]
    tuning: Tuning,
    #[command(flatten)]
    scaling: Scaling,
}

impl ExplainArguments {
    pub fn run(self) -> CommandResult {
        let query = eywa::read_query(&self.query)?;
        let (sources, node) = self.origin.open_with_node()?;
        let workers = self.scaling.open(&self.origin, node.as_ref(), false)?;
        let options = eywa::Options { workers, ..self.tuning.options(&self.origin)? };
        let plan = eywa::explain(&*sources, &query, &options)?;
        plan.warnings.iter().for_each(screen::warning);
        screen::print(screen::harmless(plan.text.trim_end()) + "\n")
    }
}
