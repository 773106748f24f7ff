//! What a user asks the service to run.

use crate::outputs::{Destination, OutputLink};
use crate::status::QueryOptions;
use eywa_format::{Heading, Terms};
use eywa_model::{Diagnostic, Duration, Result, Time, Type, Value};
use eywa_session::Options;
use eywa_syntax::{StandingQuery, parse_duration};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A query, and how to run it. An option that is left out has its default, or in a replacement
/// stays as it was.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Registration {
    /// The query's text. An OMQ query goes in as a string, too.
    pub query: String,
    /// A word or an IRI. By default, the name in the REGISTER header, or else the file's.
    pub name: Option<String>,
    /// The name of the query's file, for messages.
    pub file: Option<String>,
    /// Report both what appears and what goes.
    pub changes: Option<bool>,
    /// With `changes`, report a result only once it has lasted this long, such as `5m`, or `off`.
    #[serde(rename = "for")]
    pub lasting: Option<String>,
    /// Report before the windows have been open for their whole range.
    pub partial: Option<bool>,
    /// Go on without a source that has been unreachable for this long, such as `30s`, or `off`.
    pub max_wait: Option<String>,
    /// How much work goes to the sources: `none`, `projection` or `all`.
    #[schema(pattern = "^(none|projection|all)$")]
    pub pushdown: Option<String>,
    /// The most bytes that the query's state may take.
    pub memory_limit: Option<usize>,
    /// Start at this point of the streams' history: a time, so long ago, such as `7d`, or `off`.
    pub since: Option<String>,
    /// End with this instant, which is written in the same way.
    pub until: Option<String>,
    /// How far back late rows correct the reports, or `off`. By default `1d`.
    pub corrections: Option<String>,
    /// Where the reports are sent.
    #[schema(max_items = 16, value_type = Option<Vec<UrlOrDestination>>)]
    pub outputs: Option<Vec<Destination>>,
    /// In a replacement: the old query's outputs that stay, each by its place from 1. They come
    /// before `outputs`. So a client can keep an output whose secrets it is not shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_outputs: Option<Vec<usize>>,
    /// How reports are written for the outputs. By default `json`.
    pub format: Option<Encoding>,
}

/// An output's URL, or an output with its settings.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes")]
enum UrlOrDestination {
    Url(String),
    Destination(Destination),
}

/// How a report is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    /// With plain JSON values.
    Json,
    /// With RDF terms as in SPARQL 1.1 JSON results.
    Jsonl,
}

impl Registration {
    /// It needs a thread from [`spawn`](crate::spawn).
    pub fn parse(&self) -> Result<StandingQuery> {
        let query = StandingQuery::parse(&self.query, self.file.as_deref().unwrap_or("query"))?;
        query.check_windows().map(|()| query)
    }

    /// The session's options for the query.
    pub fn options(&self) -> Result<Options> {
        let usual = Options::default();
        let pushdown = self.pushdown.as_deref().map(str::parse).transpose();
        let options = Options {
            changes: self.reports_changes(),
            lasting: read("for", &self.lasting, parse_duration)?.flatten().unwrap_or_default(),
            partial: self.partial.unwrap_or(false),
            max_wait: read("max_wait", &self.max_wait, parse_duration)?.flatten(),
            pushdown: pushdown.map_err(|e| Diagnostic::new(format!("{e}")))?.unwrap_or_default(),
            memory_limit: self.memory_limit.unwrap_or(usual.memory_limit),
            history: read("since", &self.since, parse_moment)?.flatten(),
            until: read("until", &self.until, parse_moment)?.flatten(),
            corrections: read("corrections", &self.corrections, parse_duration)?
                .unwrap_or(usual.corrections),
            ..usual
        };
        match options.history.zip(options.until) {
            Some((since, until)) if until < since => {
                Err(Diagnostic::new(format!("`until` ({until}) is before `since` ({since})")))
            }
            _ if options.lasting > Duration::ZERO && !options.changes => {
                Err(Diagnostic::new("`for` works only with `changes`")
                    .help("add --changes, or say --for off"))
            }
            _ => Ok(options),
        }
    }

    pub fn reports_changes(&self) -> bool {
        self.changes.unwrap_or(false)
    }

    pub(crate) fn heading(&self, query: &StandingQuery) -> Heading {
        self.name.iter().fold(Heading::new(query), |heading, name| heading.named(name))
    }

    /// Whether its reports can have corrections, as far as that shows before its streams are known.
    pub(crate) fn may_correct(&self) -> bool {
        !self.reports_changes() && self.options().is_ok_and(|own| own.corrections.is_some())
    }

    /// Whether the query reports on the time before its registration, which an output does not get.
    pub(crate) fn skips_history(&self, output: &dyn OutputLink) -> bool {
        self.since.as_deref().is_some_and(|since| since != "off") && !output.takes_history()
    }

    /// The same with every option given, so that as a replacement it keeps none of the `old` ones.
    /// The exception is a time that is written as "so long ago", which would differ each time.
    #[must_use]
    pub fn completed(self, old: Option<&QueryOptions>) -> Self {
        let (usual, off) = (Self::default().shown(), || Some("off".to_owned()));
        let settled = |text: Option<String>, old: Option<&String>| match text {
            Some(text) if parse_duration(&text).is_ok() => Some(old.cloned().unwrap_or(text)),
            text => text.or_else(off),
        };
        let since = settled(self.since.clone(), old.and_then(|old| old.since.as_ref()));
        let until = settled(self.until.clone(), old.and_then(|old| old.until.as_ref()));
        Self { since, until, ..self }.or(Self {
            changes: Some(false),
            lasting: off(),
            partial: Some(usual.partial),
            max_wait: off(),
            pushdown: Some(usual.pushdown),
            memory_limit: Some(usual.memory_limit),
            corrections: Some(usual.corrections),
            outputs: Some(Vec::new()),
            format: Some(usual.format),
            ..Self::default()
        })
    }

    pub(crate) fn encoding(&self) -> Encoding {
        self.format.unwrap_or(Encoding::Json)
    }

    pub(crate) fn outputs(&self) -> &[Destination] {
        self.outputs.as_deref().unwrap_or_default()
    }

    /// The same with times in place of "so long ago", which would move with each restart.
    pub(crate) fn anchored(self) -> Result<Self> {
        let Options { history, until, .. } = self.options()?;
        let text = |time: Option<Time>| time.map(|time| time.to_string());
        Ok(Self { since: text(history), until: text(until), ..self })
    }

    /// What it makes of `old`, whose options stay where it has none.
    pub(crate) fn replacing(mut self, old: Self) -> Result<Self> {
        if let Some(places) = self.keep_outputs.take() {
            let kept = |place: usize| {
                let output = place.checked_sub(1).and_then(|index| old.outputs().get(index));
                output.cloned().ok_or_else(|| {
                    Diagnostic::new(format!("keep_outputs: there is no output {place} to keep"))
                })
            };
            if places.len() > old.outputs().len() {
                let count = old.outputs().len();
                return Err(Diagnostic::new(format!(
                    "keep_outputs: the old query has only {count}"
                )));
            }
            let outputs =
                places.into_iter().map(kept).chain(self.outputs().iter().cloned().map(Ok));
            self.outputs = Some(outputs.collect::<Result<_>>()?);
        }
        Ok(self.or(old))
    }

    /// The same with the options of `old` where it has none.
    fn or(self, old: Self) -> Self {
        Self {
            changes: self.changes.or(old.changes),
            lasting: self.lasting.or(old.lasting),
            partial: self.partial.or(old.partial),
            max_wait: self.max_wait.or(old.max_wait),
            pushdown: self.pushdown.or(old.pushdown),
            memory_limit: self.memory_limit.or(old.memory_limit),
            since: self.since.or(old.since),
            until: self.until.or(old.until),
            corrections: self.corrections.or(old.corrections),
            outputs: self.outputs.or(old.outputs),
            format: self.format.or(old.format),
            ..self
        }
    }

    pub(crate) fn shown(&self) -> QueryOptions {
        let options = self.options().unwrap_or_default();
        QueryOptions {
            lasting: (options.lasting > Duration::ZERO).then(|| options.lasting.to_string()),
            partial: options.partial,
            max_wait: options.max_wait.as_ref().map(Duration::to_string),
            pushdown: options.pushdown.to_string(),
            memory_limit: options.memory_limit,
            since: options.history.as_ref().map(Time::to_string),
            until: options.until.as_ref().map(Time::to_string),
            corrections: options.corrections.as_ref().map_or("off".into(), Duration::to_string),
            format: self.encoding(),
        }
    }
}

/// An option that may be left out, and may be `off`.
fn read<T>(
    name: &str,
    text: &Option<String>,
    parse: fn(&str) -> Result<T>,
) -> Result<Option<Option<T>>> {
    let value = text.as_deref().map(|text| (text != "off").then(|| parse(text)).transpose());
    let named = |why: Diagnostic| Diagnostic { message: format!("{name}: {}", why.message), ..why };
    value.transpose().map_err(named)
}

/// Reads a time, a day, or a duration that stands for so long ago.
pub fn parse_moment(text: &str) -> Result<Time> {
    let time = |text: &str| Value::parse(text, Type::DateTime)?.as_time();
    // A bare number might be meant as a year, as seconds ago, or as seconds since 1970.
    let dated =
        text.contains('-').then(|| time(text).or_else(|| time(&format!("{text}T00:00:00Z"))));
    let moment = dated.unwrap_or_else(|| Some(Time::now() - parse_duration(text).ok()?));
    moment.filter(|time| time.civil().is_some()).ok_or_else(|| {
        Diagnostic::new(format!("`{text}` is neither a time nor a duration"))
            .help("write 2024-05-01T10:00:00Z, 2024-05-01, or 7d for a week ago")
    })
}

impl Encoding {
    pub(crate) fn terms(self) -> Terms {
        match self {
            Self::Json => Terms::Plain,
            Self::Jsonl => Terms::Sparql,
        }
    }
}
