//! Checks a set of queries, and tells how one differs from a registered one, without running any.

use crate::outputs::{self, Trust};
use crate::publish;
use crate::registration::Registration;
use eywa_format::Heading;
use eywa_model::{Diagnostic, Duration, Result, Selector, Time};
use eywa_session::Options;
use eywa_source::{Element, Node, StoredEnd, StoredOffer, StoredStream};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use utoipa::ToSchema;

/// One way in which a registration differs from a registered query.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    /// `query`, an option's key, or `outputs`.
    pub key: String,
    /// What goes, as text. An output is shown without what may be secret.
    pub old: Option<String>,
    /// What comes.
    pub new: Option<String>,
}

/// Puts each query after those whose streams it reads. They need a thread from
/// [`spawn`](crate::spawn).
pub fn in_order(queries: Vec<Registration>) -> Result<Vec<(Heading, Registration)>> {
    let mut waiting = Vec::<(Heading, _, Registration)>::new();
    for registration in queries {
        let query = registration.parse()?;
        let heading = registration.heading(&query);
        if let Some((.., other)) = waiting.iter().find(|(other, ..)| other.iri == heading.iri) {
            let [one, other] =
                [&registration, other].map(|own| own.file.as_deref().unwrap_or("a query"));
            return Err(Diagnostic::new(format!(
                "{other} and {one} are both named `{}`",
                heading.name
            )));
        }
        waiting.push((heading, query, registration));
    }
    let mut ordered = Vec::new();
    while let Some((first, ..)) = waiting.first() {
        let is_ready = |query: &eywa_syntax::StandingQuery| {
            let reads = |other: &Heading| {
                query.place_of_streams(&Selector::Iri(other.iri.clone())).is_some()
            };
            !waiting.iter().any(|(other, ..)| reads(other))
        };
        let Some(ready) = waiting.iter().position(|(_, query, _)| is_ready(query)) else {
            let message = format!(
                "`{}` reads queries that read each other's streams, or its own",
                first.name
            );
            return Err(Diagnostic::new(message));
        };
        let (heading, _, registration) = waiting.remove(ready);
        ordered.push((heading, registration));
    }
    Ok(ordered)
}

/// Checks queries one after the other, as a service on a node would.
pub struct Checker {
    node: Option<Node>,
    /// The streams of the queries so far, which later ones may read.
    offers: Vec<StoredOffer>,
}

/// The stream of a query that does not run.
struct NoReports;

impl Checker {
    /// Without a node, what the queries read is not checked.
    pub fn new(node: Option<Node>) -> Self {
        Self { node, offers: Vec::new() }
    }

    /// Gives the query's warnings.
    pub fn check(
        &mut self,
        heading: &Heading,
        registration: &Registration,
    ) -> Result<Vec<Diagnostic>> {
        if let Some(node) = &self.node {
            let description = publish::describe(heading, registration);
            self.offers.push(node.offer_stored(description, Box::new(NoReports))?);
        }
        let options = Options { wait: Duration::ZERO, ..registration.options()? };
        outputs::open_all(heading, registration, &Trust::Draft)?;
        let Some(node) = &self.node else { return Ok(Vec::new()) };
        Ok(eywa_session::explain(node, &registration.parse()?, &options)?.warnings)
    }
}

impl StoredStream for NoReports {
    fn identity(&self) -> u64 {
        0
    }

    fn end(&self) -> StoredEnd {
        StoredEnd { begun: Time::START, next: 1, progress: Time::END, rewound: None }
    }

    fn find(&self, _: Time, _: Time) -> (u64, Option<Time>) {
        (1, None)
    }

    fn recent(&self) -> u64 {
        0
    }

    fn read(&self, _: u64) -> Box<dyn FnMut() -> Result<Vec<Element>>> {
        Box::new(|| Ok(Vec::new()))
    }
}

/// Each registration comes with the names of its outputs.
pub(crate) fn differences(
    (old, old_names): (&Registration, &[String]),
    (new, new_names): (&Registration, &[String]),
) -> Vec<Difference> {
    let texts = |own: &Registration| {
        let mut all = json!(own.shown());
        (all["changes"], all["query"]) = (json!(own.reports_changes()), json!(own.query));
        let text = |(key, value): (&String, &Json)| match value {
            Json::Null => (key.clone(), "off".to_owned()),
            Json::String(text) => (key.clone(), text.clone()),
            other => (key.clone(), other.to_string()),
        };
        all.as_object().into_iter().flatten().map(text).collect::<Vec<_>>()
    };
    let changed = texts(old).into_iter().zip(texts(new)).filter(|(old, new)| old != new);
    let mut all: Vec<_> = changed
        .map(|((key, old), (_, new))| Difference { key, old: Some(old), new: Some(new) })
        .collect();
    let only_in = |own: &Registration, names: &[String], other: &Registration| -> Vec<String> {
        let outputs = own.outputs().iter().zip(names);
        outputs
            .filter(|(own, _)| !other.outputs().contains(own))
            .map(|(_, name)| name.clone())
            .collect()
    };
    let output = |old, new| Difference { key: "outputs".to_owned(), old, new };
    all.extend(only_in(old, old_names, new).into_iter().map(|name| output(Some(name), None)));
    all.extend(only_in(new, new_names, old).into_iter().map(|name| output(None, Some(name))));
    all
}
