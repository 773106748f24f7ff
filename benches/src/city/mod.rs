//! CityBench: the project's queries, mappings and node file, over a checkout or generated data.

mod generate;
mod node;
mod query;

pub use node::{Entry, Node};
pub use query::Query;

use crate::lab::{Lab, read};
use anyhow::{Result, ensure};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct CityOptions {
    /// A CityBench checkout [default: generated data of the same shape]
    #[arg(long, value_name = "CHECKOUT")]
    data: Option<PathBuf>,
    /// Eywa's repository, for its queries/ and mappings/ [default: where this program was built]
    #[arg(long, value_name = "FOLDER", hide_default_value = true)]
    #[arg(default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/.."))]
    project: PathBuf,
}

pub struct City {
    /// Every stream and graph, with whole paths.
    pub node: Node,
    /// Where the data comes from, in words.
    pub origin: String,
    queries: PathBuf,
}

impl City {
    pub fn new(lab: &Lab, CityOptions { data, project }: CityOptions) -> Result<Self> {
        let mappings = std::path::absolute(project.join("mappings/citybench"))?;
        ensure!(mappings.is_dir(), "there is no {}: pass --project", mappings.display());
        let (checkout, origin) = match data {
            Some(data) => (std::path::absolute(data)?, "a CityBench checkout"),
            None => (lab.path("checkout"), "generated data in CityBench's shape"),
        };
        let node = Node::of_citybench(&mappings, &checkout)?;
        if checkout == lab.path("checkout") {
            lab.generated("checkout", |folder| generate::checkout(folder, &node))?;
        }
        let streams = checkout.join("streams");
        ensure!(streams.is_dir(), "there is no {}: is it a checkout?", streams.display());
        Ok(Self { node, origin: origin.into(), queries: project.join("queries/citybench") })
    }

    /// One of Q1 to Q12.
    pub fn query(&self, number: u8) -> Result<Query> {
        let text = read(&self.queries.join(format!("q{number:02}.rq")))?;
        let query = Query { name: format!("Q{number}"), text };
        // On steady streams these two have no news, so there would be nothing to time.
        Ok(match number {
            11 => query.reporting_all(),
            12 => query.reporting_all().replace("PT3S", "PT4S"),
            _ => query,
        })
    }

    /// Q10 over this many pollution streams.
    pub fn pollution_query(&self, streams: usize) -> Query {
        let names = self.node.stream.iter().map(Entry::name);
        Query::pollution(names.filter(|name| name.contains("Pollution")).take(streams))
    }
}
