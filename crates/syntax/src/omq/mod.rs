//! OMQ: queries in JSON that pick sensors by their labels, and pass their values through numbered
//! operators.

mod json;
mod operators;
mod predicate;
mod stage;

pub use stage::{Aggregation, Stage};

use eywa_model::{Diagnostic, Events, Labels, Place, Result, Selector};
use json::OmqJson;
use std::borrow::Cow;

/// The longest query in bytes, and the most entries.
const MAX_LENGTH: usize = 1 << 18;
const MAX_ENTRIES: usize = 1000;

#[derive(Clone, Debug)]
pub struct Omq {
    /// The file's name, for messages.
    pub file: String,
    /// At least one.
    pub entries: Vec<OmqEntry>,
    /// [`Events::Latest`] or [`Events::Simultaneous`].
    pub join: Events,
    /// Over the joined rows, which have one column for each entry.
    pub stages: Vec<(Stage, Spot)>,
    /// The names of the columns that it reports.
    pub columns: Vec<String>,
}

/// One entry of `select`: a stream of single values.
#[derive(Clone, Debug)]
pub struct OmqEntry {
    pub spot: Spot,
    /// Always by labels.
    pub source: Selector,
    pub column: Option<String>,
    pub stages: Vec<Stage>,
}

/// Where a part of a query stands, for messages.
#[derive(Clone, Debug)]
pub struct Spot {
    /// Its JSON path.
    pub path: String,
    pub place: Place,
}

impl Spot {
    /// Says that `error` lies here. `key` continues the path.
    pub fn blame(&self, key: &str, error: Diagnostic) -> Diagnostic {
        let message = format!("{}{key}: {}", self.path, error.message);
        Diagnostic { message, ..error }.at(self.place.clone())
    }
}

pub fn parse_omq(text: &str, file: &str) -> Result<Omq> {
    if text.len() > MAX_LENGTH {
        return Err(Diagnostic::new(format!("the query is longer than {MAX_LENGTH} bytes"))
            .at(Place::new(file, 0, 0)));
    }
    let root = OmqJson::parse(text, file)?;
    let ([select, join], numbered) = operators::sort_out(&root, ["select", "join"])?;
    let select = root.required(select, "select")?;
    let members = select.members()?;
    if !(1..=MAX_ENTRIES).contains(&members.len()) {
        return Err(select.error(format_args!("there must be 1 to {MAX_ENTRIES} entries")));
    }
    let (mut entries, mut columns) = (Vec::with_capacity(members.len()), Vec::new());
    for (name, json) in members {
        let ([source, column], numbered) = operators::sort_out(&json, ["source", "column"])?;
        let (source, mut names) = (json.required(source, "source")?, vec![name.to_string()]);
        let stages = operators::stages(&numbered, &mut names)?;
        if let Some(name) = names.iter().find(|name| columns.contains(*name)) {
            return Err(json.error(format_args!("two columns are named `{name}`")));
        }
        columns.append(&mut names);
        let column = column.map(|column| column.string()).transpose()?;
        entries.push(OmqEntry {
            spot: Spot { path: format!("$.select.{name}"), place: source.place() },
            source: labels(&source)?,
            column,
            stages,
        });
    }
    let join = join.map_or(Ok(Events::Latest { max_age: None }), |join| parse_join(&join))?;
    let spots =
        numbered.iter().map(|(key, json)| Spot { path: format!("$.{key}"), place: json.place() });
    let stages = operators::stages(&numbered, &mut columns)?.into_iter().zip(spots).collect();
    Ok(Omq { file: file.to_owned(), entries, join, stages, columns })
}

fn labels(source: &OmqJson<'_>) -> Result<Selector> {
    let label = |(key, value): (Cow<'_, str>, OmqJson<'_>)| match value.get() {
        Some(text) => Ok((key.into_owned(), text)),
        None if value.get::<f64>().is_some() || value.get::<bool>().is_some() => {
            Ok((key.into_owned(), value.spelling().to_owned()))
        }
        None => Err(value.error("a label's value is a string or a number")),
    };
    let labels = source.members()?.into_iter().map(label).collect::<Result<Labels>>()?;
    if labels.is_empty() {
        return Err(source.error("there must be at least one label"));
    }
    Ok(Selector::Labels(labels.into()))
}

fn parse_join(join: &OmqJson<'_>) -> Result<Events> {
    let [column, size] = join.fields([&["join_column"], &["window_size"]])?;
    let max_age = size.as_ref().map(operators::seconds).transpose()?;
    match column {
        None => Ok(Events::Latest { max_age }),
        Some(column) if column.string()?.eq_ignore_ascii_case("timestamp") => match size {
            None => Ok(Events::Simultaneous),
            Some(size) => Err(size
                .error("values of equal time need no window")
                .help("remove window_size, or set join_column to null for the latest of each")),
        },
        Some(column) => Err(column
            .error("values can only be joined by time")
            .help("write \"timestamp\" for values of equal time, or null for the latest of each")),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_join_by_timestamp_takes_no_window() {
        let text = r#"{"select": {"a": {"source": {"k": "v"}}},
            "join": {"join_column": "timestamp", "window_size": 5}}"#;
        let error = super::parse_omq(text, "q.json").unwrap_err().to_string();
        assert!(error.starts_with("$.join.window_size: values of equal time"), "{error}");
    }
}
