//! What a node file declares, checked as far as that can be without starting anything.

use super::NodeFile;
use crate::access::RuleSpec;
use crate::catalog::offered_twice;
use crate::limits::SourceLimits;
use crate::spool::SpoolSettings;
use eywa_input::{GraphInput, Input, TomlFile, parse_toml};
use eywa_model::{Diagnostic, Iri, Place, Result};
use serde::Deserialize;
use serde_json::{Map, Value as Json};
use std::collections::BTreeSet;
use std::path::Path;

pub(crate) struct Declared {
    pub name: String,
    pub limits: SourceLimits,
    pub spool: SpoolSettings,
    pub access: Vec<RuleSpec>,
    pub streams: Vec<Keyed<eywa_input::Stream>>,
    pub graphs: Vec<Keyed<eywa_input::Graph>>,
    #[cfg(feature = "onem2m")]
    pub onem2m: Vec<Keyed<eywa_onem2m::Spec>>,
    pub file: TomlFile,
    pub text: String,
}

/// An entry, with a text that is the same for as long as what runs for it need not be restarted.
pub(crate) struct Keyed<T> {
    pub key: String,
    pub entry: T,
}

/// The entries as plain values, which have no places in the file.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Written {
    stream: Vec<Map<String, Json>>,
    graph: Vec<Json>,
    #[cfg(feature = "onem2m")]
    onem2m: Vec<Json>,
}

impl Declared {
    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let (spec, file) = parse_toml::<NodeFile>(text, path)?;
        let (written, _) = parse_toml::<Written>(text, path)?;
        let spool = spec.spool.settings(&file);
        let streams = spec.stream.into_iter().zip(written.stream).map(|(spec, mut written)| {
            let entry = eywa_input::Stream::new(spec, &file)?;
            // These only describe the rows.
            written.retain(|key, _| !["mapping", "labels", "split_by"].contains(&key.as_str()));
            let key = format!("{:?}", (written, &entry.table, &entry.derived, &spool));
            Ok(Keyed { key, entry })
        });
        let streams = streams.collect::<Result<Vec<_>>>()?;
        let graphs = spec.graph.into_iter().zip(written.graph).map(|(spec, written)| {
            let entry = eywa_input::Graph::new(spec, &file)?;
            let key = match &entry.input {
                GraphInput::Files { files, mapping } => {
                    let tables: Vec<_> =
                        files.iter().map(|it| (it.path(), &it.table, &it.derived)).collect();
                    format!("{:?}", (written, tables, mapping))
                }
                GraphInput::Database(it) => format!("{:?}", (written, &it.mapping_text)),
            };
            Ok(Keyed { key, entry })
        });
        let graphs = graphs.collect::<Result<Vec<_>>>()?;
        let names = streams.iter().map(|stream| (&stream.entry.iri, &stream.entry.place));
        check_unique(
            names.chain(graphs.iter().map(|graph| (&graph.entry.iri, &graph.entry.place))),
        )?;
        if let Some(second) = streams.iter().filter(|stream| reads_stdin(&stream.entry)).nth(1) {
            return Err(Diagnostic::new("two streams read standard input")
                .at(second.entry.place.clone())
                .help("let one of them `follow` a file"));
        }
        let stem = || path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self {
            name: spec.name.unwrap_or_else(stem),
            limits: spec.limits,
            access: spec.access,
            #[cfg(feature = "onem2m")]
            onem2m: (spec.onem2m.into_iter().zip(written.onem2m))
                .map(|(entry, written)| Keyed { key: written.to_string(), entry })
                .collect(),
            spool,
            streams,
            graphs,
            file,
            text: text.to_owned(),
        })
    }
}

pub(super) fn reads_stdin(stream: &eywa_input::Stream) -> bool {
    matches!(&stream.input, Input::Live { live, .. } if live.is_stdin())
}

fn check_unique<'a>(mut names: impl Iterator<Item = (&'a Iri, &'a Place)>) -> Result<()> {
    let mut seen = BTreeSet::new();
    match names.find(|(iri, _)| !seen.insert(*iri)) {
        Some((iri, place)) => Err(offered_twice(iri).at(place.clone())),
        None => Ok(()),
    }
}
