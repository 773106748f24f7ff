//! `eywa streams`: what a node file or a network offers.

use crate::args::Origin;
use crate::screen::{self, CommandResult};
use eywa::{Description, Diagnostic, Duration, Heading, Result, Selector, Sources, Summary};
use std::collections::BTreeSet;
use std::sync::Arc;

#[derive(clap::Args)]
pub struct StreamsArguments {
    /// List only the streams with this label; give it again for more labels
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = label)]
    labels: Vec<(String, String)>,
    /// Print a query that reads this stream, and nothing else
    #[arg(long, value_name = "IRI", conflicts_with_all = ["labels", "json"])]
    example: Option<String>,
    /// Also show the patterns that follow under this ontology; give it again for more
    #[arg(long = "ontology", value_name = "IRI", conflicts_with = "example")]
    ontologies: Vec<String>,
    /// Print one JSON object for each stream or graph
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    origin: Origin,
}

impl StreamsArguments {
    pub fn run(self) -> CommandResult {
        let (sources, wait) = (self.origin.open()?, self.origin.wait());
        if let Some(name) = &self.example {
            let Summary { iri, example, .. } = Summary::new(&*find_one(&*sources, name, wait)?);
            let none =
                || Diagnostic::new(format!("<{iri}> is no stream with a mapping of its rows"));
            return screen::print(screen::harmless(example.ok_or_else(none)?));
        }
        let mut keys = BTreeSet::new();
        if let Some((key, _)) = self.labels.iter().find(|(key, _)| !keys.insert(key)) {
            let twice = Diagnostic::new(format!("the label `{key}` is given twice"));
            return Err(twice.help("a stream has one value for a key, and must match all").into());
        }
        let selector = match self.labels.is_empty() {
            true => Selector::All,
            false => Selector::labels(self.labels),
        };
        let mut found = eywa::find(&*sources, selector, wait)?;
        if !self.ontologies.is_empty() {
            let iris: Vec<_> = self
                .ontologies
                .iter()
                .map(|name| Heading::iri_of(name.trim_matches(['<', '>'])))
                .collect();
            found = eywa_session::under_ontologies(&*sources, &found, &iris, wait)?;
        }
        found.sort_by_key(|offer| (offer.pace().is_none(), offer.iri.clone()));
        if found.is_empty() {
            screen::note("no source offers anything that matches");
        }
        found.iter().map(|offer| Summary::new(offer)).try_for_each(|summary| match self.json {
            true => screen::print(format!("{}\n", serde_json::json!(summary))),
            false => screen::print(format!("{summary}\n")),
        })
    }
}

/// The stream or graph with this IRI or local name.
pub fn find_one(sources: &dyn Sources, name: &str, wait: Duration) -> Result<Arc<Description>> {
    let iri = Heading::iri_of(name.trim_start_matches('<').trim_end_matches('>'));
    eywa::find(sources, Selector::Iri(iri.clone()), wait)?.pop().ok_or_else(|| {
        Diagnostic::new(format!("no source offers <{iri}>"))
            .help("`eywa streams` lists what is offered")
    })
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}
