//! The keys of the node file that are settled so far, and what is uncertain.

use crate::spec::StreamSpec;
use crate::table::TableFormat;
use crate::toml_file::parse_toml;
use eywa_model::{Diagnostic, Result};
use std::path::Path;

#[derive(Clone, Default)]
pub(super) struct Draft {
    keys: Vec<(String, toml::Value)>,
    pub doubts: Vec<String>,
    /// The name that a sample of bare payloads has been given as its header.
    pub bare_column: Option<String>,
}

/// A value as a node file has it, where `${` would read the environment.
pub(super) fn written(value: impl Into<toml::Value>) -> String {
    value.into().to_string().replace("${", "$${")
}

impl Draft {
    pub fn has(&self, key: &str) -> bool {
        self.keys.iter().any(|(known, _)| known == key)
    }

    pub fn set(&mut self, key: &str, value: impl Into<toml::Value>) {
        self.keys.retain(|(known, _)| known != key);
        self.keys.push((key.into(), value.into()));
    }

    pub fn doubt(&mut self, text: String) {
        self.doubts.push(text);
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.keys.iter().map(|(key, value)| format!("{key} = {}", written(value.clone())))
    }

    /// What a stream with these keys would read by. It has no columns yet.
    pub fn format(&self) -> Result<TableFormat> {
        let text = self.lines().fold("iri = 's'".to_owned(), |text, line| text + "\n" + &line);
        let format = parse_toml::<StreamSpec>(&text, Path::new(""))
            .and_then(|(spec, file)| TableFormat::new(&spec.common(), &None, &file));
        format.map_err(|error| Diagnostic { place: None, ..error })
    }
}
