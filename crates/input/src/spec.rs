//! The `[[stream]]` and `[[graph]]` entries of a node file, as they are written.

use crate::live::{DeclaredClock, HttpSpec, MqttSpec, PollSpec};
use crate::table::{DecimalMark, Fold, Lists};
use crate::toml_file::TomlFile;
use eywa_model::{Duration, Iri, Labels, Result};
use serde::Deserialize;
use std::collections::BTreeMap;
use toml::Spanned;

pub(crate) type SpecKey<T> = Option<Spanned<T>>;
pub(crate) type SpecEntries = BTreeMap<Spanned<String>, Spanned<String>>;

/// Declares an entry with its own keys and those of [`Common`]. Serde's `flatten` would lose
/// both the spans and the check for unknown keys.
macro_rules! entries {
    (@common { $($key:ident: $kind:ty,)* }) => {
        /// The keys that streams and graphs share.
        pub(crate) struct Common<'a> {
            pub iri: &'a Spanned<String>,
            $(pub $key: &'a SpecKey<$kind>,)*
        }
    };
    (@entry $(#[$doc:meta])* $name:ident { $($own:ident: $own_kind:ty,)* } { $($key:ident: $kind:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Deserialize)]
        #[serde(deny_unknown_fields, rename_all = "snake_case")]
        pub struct $name {
            pub(crate) iri: Spanned<String>,
            $(pub(crate) $key: SpecKey<$kind>,)*
            $(pub(crate) $own: SpecKey<$own_kind>,)*
        }

        impl $name {
            pub(crate) fn common(&self) -> Common<'_> {
                Common { iri: &self.iri, $($key: &self.$key,)* }
            }
        }
    };
    ($common:tt $($(#[$doc:meta])* $name:ident $own:tt)*) => {
        entries!(@common $common);
        $(entries!(@entry $(#[$doc])* $name $own $common);)*
    };
}

entries! {
    {
        mapping: String,
        columns: SpecEntries,
        fields: SpecEntries,
        derived: SpecEntries,
        contexts: SpecEntries,
        labels: BTreeMap<String, Spanned<toml::Value>>,
        format: String,
        rows: String,
        lists: Lists,
        separator: String,
        header: Vec<String>,
        encoding: String,
        decimal: DecimalMark,
        nulls: NullsSpec,
        timezone: String,
        time_format: String,
        ambiguous_time: Fold,
    }
    /// A `[[stream]]` entry. [`Stream::new`](crate::Stream::new) checks it.
    StreamSpec {
        file: String,
        time: OneOrMany,
        from: toml::Value,
        limit: u64,
        every: toml::Value,
        speed: f64,
        r#loop: bool,
        split_by: OneOrMany,
        mqtt: MqttSpec,
        http: HttpSpec,
        poll: PollSpec,
        stdin: bool,
        follow: String,
        lateness: toml::Value,
        max_lag: toml::Value,
        clock: DeclaredClock,
    }
    /// A `[[graph]]` entry. [`Graph::new`](crate::Graph::new) checks it.
    GraphSpec {
        file: String,
        default: bool,
        refresh: toml::Value,
        database: String,
        password_env: String,
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a name or a list of names")]
pub(crate) enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl OneOrMany {
    pub fn as_slice(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Many(names) => names,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a list of cells, or a table with one for each column")]
pub(crate) enum NullsSpec {
    All(Vec<Null>),
    ByColumn(BTreeMap<String, Vec<Null>>),
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub(crate) enum Null {
    Text(String),
    Whole(i64),
    Number(f64),
}

impl NullsSpec {
    /// The cells of each column. `*` stands for all columns.
    pub fn by_column(&self) -> Vec<(&str, Vec<String>)> {
        let text = |null: &Null| match null {
            Null::Text(text) => text.clone(),
            Null::Whole(number) => number.to_string(),
            // With an exponent, no table's `decimal` can take its point for a group's.
            Null::Number(number) => format!("{number:e}"),
        };
        let texts = |nulls: &[Null]| nulls.iter().map(text).collect();
        match self {
            Self::All(nulls) => vec![("*", texts(nulls))],
            Self::ByColumn(all) => all.iter().map(|(name, it)| (&**name, texts(it))).collect(),
        }
    }
}

impl StreamSpec {
    /// The keys of which a stream has one, and whether it has each.
    pub(crate) fn inputs(&self) -> [(&'static str, bool); 6] {
        [
            ("file", self.file.is_some()),
            ("follow", self.follow.is_some()),
            ("mqtt", self.mqtt.is_some()),
            ("http", self.http.is_some()),
            ("poll", self.poll.is_some()),
            ("stdin = true", value(&self.stdin) == Some(true)),
        ]
    }
}

impl Common<'_> {
    pub fn resolved_iri(&self, file: &TomlFile) -> Result<Iri> {
        eywa_syntax::resolve_iri(self.iri.get_ref()).map_err(|error| file.blame(self.iri, error))
    }

    pub fn label_texts(&self, file: &TomlFile) -> Result<Labels> {
        let labels = self.labels.iter().flat_map(Spanned::get_ref);
        labels.map(|(key, value)| Ok((key.clone(), scalar(value, file)?))).collect()
    }

    /// Refuses the keys that describe a table, for an input that is not one.
    pub fn forbid_table_keys(&self, file: &TomlFile, why: &str) -> Result<()> {
        file.forbid(self.columns, "columns", why)?;
        file.forbid(self.fields, "fields", why)?;
        file.forbid(self.derived, "derived", why)?;
        if crate::rdf::RdfSyntax::of_key(self).is_none() {
            file.forbid(self.format, "format", why)?;
        }
        file.forbid(self.rows, "rows", why)?;
        file.forbid(self.lists, "lists", why)?;
        file.forbid(self.separator, "separator", why)?;
        file.forbid(self.header, "header", why)?;
        file.forbid(self.decimal, "decimal", why)?;
        file.forbid(self.nulls, "nulls", why)?;
        file.forbid(self.timezone, "timezone", why)?;
        file.forbid(self.time_format, "time_format", why)?;
        file.forbid(self.ambiguous_time, "ambiguous_time", why)
    }
}

pub(crate) fn value<T: Clone>(key: &SpecKey<T>) -> Option<T> {
    key.as_ref().map(|value| value.get_ref().clone())
}

pub(crate) fn in_written_order(
    entries: &SpecKey<SpecEntries>,
) -> Vec<(&Spanned<String>, &Spanned<String>)> {
    let mut entries: Vec<_> = entries.iter().flat_map(Spanned::get_ref).collect();
    entries.sort_by_key(|(name, _)| name.span().start);
    entries
}

/// The text of a value that may be written with or without quotes.
pub fn scalar(value: &Spanned<toml::Value>, file: &TomlFile) -> Result<String> {
    match value.get_ref() {
        toml::Value::String(text) => Ok(text.clone()),
        toml::Value::Datetime(time) => Ok(time.to_string()),
        toml::Value::Array(_) | toml::Value::Table(_) => {
            Err(file.error(value, "expected a single value here, not a list or a table"))
        }
        other => Ok(other.to_string()),
    }
}

pub fn duration(value: &Spanned<toml::Value>, file: &TomlFile) -> Result<Duration> {
    eywa_syntax::parse_duration(&scalar(value, file)?).map_err(|error| file.blame(value, error))
}

pub fn positive_duration(value: &Spanned<toml::Value>, file: &TomlFile) -> Result<Duration> {
    Some(duration(value, file)?).filter(|length| *length > Duration::ZERO).ok_or_else(|| {
        file.error(value, "this duration must be longer than zero").help("write one such as \"1s\"")
    })
}
