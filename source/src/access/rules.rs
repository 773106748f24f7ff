//! One `[[access]]` table, as it is written and as it is applied.

use super::visible::{Visible, names};
use crate::catalog::{Catalog, CatalogEntry};
use eywa_input::{Spanned, TomlFile};
use eywa_model::{Diagnostic, Duration, Iri, Result, nearest};
use eywa_net::Key;
use eywa_syntax::{parse_duration, resolve_iri};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RuleSpec {
    keys: Option<Spanned<Vec<Key>>>,
    #[serde(default)]
    streams: Vec<Spanned<String>>,
    #[serde(default)]
    graphs: Vec<Spanned<String>>,
    columns: Option<Vec<Spanned<String>>>,
    aggregates: Option<AggregatesSpec>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct AggregatesSpec {
    least_pane: Spanned<String>,
    #[serde(default)]
    dimensions: Vec<Spanned<String>>,
}

/// What one rule allows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Grant {
    streams: Vec<GrantedName>,
    graphs: Vec<GrantedName>,
    /// `None` is all.
    pub columns: Option<Vec<String>>,
    /// The least pane and the dimensions.
    pub aggregates: Option<(Duration, Vec<String>)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum GrantedName {
    Any,
    Iri(Iri),
}

impl RuleSpec {
    pub(super) fn read(self, file: &TomlFile, catalog: &Catalog) -> Result<(Vec<Key>, Grant)> {
        let place = |text: &Spanned<String>| file.place(text.span());
        let name = |text: &Spanned<String>| match text.get_ref().as_str() {
            "*" => Ok(GrantedName::Any),
            iri => resolve_iri(iri).map(GrantedName::Iri).map_err(|error| error.at(place(text))),
        };
        let texts = |list: &[Spanned<String>]| list.iter().map(|n| n.get_ref().clone()).collect();
        let aggregates =
            self.aggregates.as_ref().map(|AggregatesSpec { least_pane, dimensions }| {
                let least = parse_duration(least_pane.get_ref()).and_then(positive);
                Ok((least.map_err(|error| error.at(place(least_pane)))?, texts(dimensions)))
            });
        let grant = Grant {
            streams: self.streams.iter().map(name).collect::<Result<_>>()?,
            graphs: self.graphs.iter().map(name).collect::<Result<_>>()?,
            columns: self.columns.as_deref().map(texts),
            aggregates: aggregates.transpose()?,
        };
        if let Some(keys) = &self.keys
            && grant.streams.is_empty()
            && grant.graphs.is_empty()
        {
            return Err(Diagnostic::new("the rule allows nothing")
                .at(file.place(keys.span()))
                .help("list IRIs in `streams` or `graphs`; [\"*\"] stands for all"));
        }
        // A mistake in a name only ever allows less, and a stream may yet be published.
        for warning in self.warnings(&grant, file, catalog) {
            tracing::warn!("{warning}");
        }
        Ok((self.keys.map(Spanned::into_inner).unwrap_or_default(), grant))
    }

    fn warnings(&self, grant: &Grant, file: &TomlFile, catalog: &Catalog) -> Vec<Diagnostic> {
        let mut entries = catalog.entries();
        let mut warnings = Vec::new();
        let written = self.streams.iter().chain(&self.graphs);
        for (text, name) in written.zip(grant.streams.iter().chain(&grant.graphs)) {
            if let GrantedName::Iri(iri) = name
                && catalog.get(iri).is_none_or(|entry| !grant.covers(&entry))
            {
                let known = entries.iter().map(|entry| &*entry.description().iri);
                let mut warning = Diagnostic::new(format!("the node does not offer <{iri}> now"));
                warning.help =
                    nearest(iri, known, 1).first().map(|n| format!("the nearest is <{n}>"));
                warnings.push(warning.at(file.place(text.span())));
            }
        }
        entries.retain(|entry| grant.covers(entry));
        let views: Vec<_> = entries.iter().map(|entry| Visible::new(entry, grant)).collect();
        let descriptions = views.iter().zip(&entries).map(|(v, e)| v.restrict(e.description()));
        let tables: Vec<_> = descriptions.flat_map(|description| description.tables).collect();
        let dimensions = self.aggregates.iter().flat_map(|aggregates| &aggregates.dimensions);
        for text in self.columns.iter().flatten().chain(dimensions) {
            let name = text.get_ref();
            if !tables.is_empty() && !tables.iter().any(|table| names(name, table).is_some()) {
                warnings.push(
                    Diagnostic::new(format!("the rule shows no column `{name}`"))
                        .at(file.place(text.span()))
                        .help("check its spelling; a derived column needs those that it reads"),
                );
            }
        }
        warnings
    }
}

impl Grant {
    pub fn covers(&self, entry: &CatalogEntry) -> bool {
        let iri = &entry.description().iri;
        let names =
            if matches!(entry, CatalogEntry::Stream(_)) { &self.streams } else { &self.graphs };
        names.iter().any(|name| {
            matches!(name, GrantedName::Iri(own) if own == iri) || *name == GrantedName::Any
        })
    }
}

fn positive(least_pane: Duration) -> Result<Duration> {
    if least_pane > Duration::ZERO {
        return Ok(least_pane);
    }
    Err(Diagnostic::new("`least_pane` has no length").help("write a duration such as \"15m\""))
}
