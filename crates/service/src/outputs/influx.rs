//! Writes each result to InfluxDB as a point, in its line protocol.
//!
//! A point with the tags and the time of an earlier one replaces it. So a repeat does no harm, and
//! a correction moves the points of its instant.

use super::poster::Poster;
use super::{DeliveryFailure, Opened, OutputLink, OutputMessage, SendFuture, Setup, plain_text};
use crate::store::NumberedReport;
use eywa_format::result_rows;
use eywa_model::{Results, Time, Value};
use std::collections::BTreeMap;
use std::fmt::Write;
use url::Url;

/// The messages that share a request end with the one that reaches this many bytes.
const REQUEST: usize = 1 << 20;

struct Influx {
    name: String,
    url: Url,
    measurement: String,
    /// The variables that are tags. Without a list, those whose values are text.
    tags: Option<Vec<String>>,
    changes: bool,
    poster: Poster,
    /// Those of the last report's instant, which the next report may share.
    instant: Points,
}

/// How many points each series has at one instant. Those of one series would replace each other.
#[derive(Default)]
struct Points {
    time: Time,
    series: BTreeMap<String, usize>,
}

pub(super) fn open(setup: &Setup<'_>) -> Opened {
    let given = Url::parse(&setup.url).map_err(|error| error.to_string())?;
    let database = percent_encoding::percent_decode_str(given.path().trim_matches('/'));
    let database = database.decode_utf8_lossy();
    let host = given.host_str().filter(|_| !database.is_empty());
    let host = host.ok_or("it must name a host and a database")?;
    let (scheme, port) = if given.scheme() == "influxs" { ("https", 443) } else { ("http", 8086) };
    let port = given.port().unwrap_or(port);
    let login = given.authority().rsplit_once('@').map(|(login, _)| format!("{login}@"));
    let server = format!("{scheme}://{}{host}:{port}/write", login.unwrap_or_default());
    let url = Url::parse_with_params(&server, [("db", &*database), ("precision", "u")]);
    let url = url.map_err(|error| error.to_string())?;
    let (mut measurement, mut tags) = (setup.short_name(), None);
    for (key, value) in given.query_pairs() {
        match &*key {
            "measurement" if !value.is_empty() => measurement = value.into_owned(),
            "tags" => {
                tags = Some(
                    value
                        .split(',')
                        .filter(|tag| !tag.is_empty())
                        .map(str::to_owned)
                        .collect::<Vec<_>>(),
                )
            }
            _ => return Err("its only parameters are `measurement` and `tags`".to_owned()),
        }
    }
    if let Some(tag) = tags.iter().flatten().find(|tag| !setup.heading.columns.contains(tag)) {
        return Err(format!("the tag `{tag}` is not a variable of the query"));
    }
    Ok(Box::new(Influx {
        name: format!("{}://{host}:{port}/{database}", given.scheme()),
        // A line that begins with `#` is a comment.
        measurement: escape(&measurement, ", ").replace('#', "%23"),
        tags,
        changes: setup.registration.reports_changes(),
        poster: Poster::new(setup, &url, "InfluxDB")?,
        url,
        instant: Points::default(),
    }))
}

impl OutputLink for Influx {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn takes_history(&self) -> bool {
        true
    }

    fn messages(
        &mut self,
        NumberedReport { tally, columns, report, .. }: &NumberedReport,
    ) -> Vec<OutputMessage> {
        let mut body = String::new();
        for correction in &report.corrections {
            let instant = &mut Points::at(correction.time);
            self.points(&mut body, columns, (instant, &correction.results), true);
        }
        if let Some(removed) = &report.removed {
            self.points(&mut body, columns, (&mut Points::at(report.time), removed), false);
        }
        // A later change is meant to replace an earlier one.
        let mut instant = match !self.changes && self.instant.time == report.time {
            true => std::mem::take(&mut self.instant),
            false => Points::at(report.time),
        };
        self.points(&mut body, columns, (&mut instant, &report.results), true);
        self.instant = instant;
        let has_points = !body.is_empty();
        Vec::from_iter(has_points.then(|| OutputMessage {
            number: tally.reports,
            body,
            ..OutputMessage::default()
        }))
    }

    fn send<'a>(&'a mut self, messages: &'a [OutputMessage]) -> SendFuture<'a> {
        Box::pin(async move {
            let (mut body, mut count) = (String::new(), 0);
            while let Some(message) = messages.get(count).filter(|_| body.len() < REQUEST) {
                (body, count) = (body + &message.body, count + 1);
            }
            let posted = self.poster.post(&self.url, &body).await;
            posted.map(|()| count).map_err(|failure| DeliveryFailure::among(failure, count))
        })
    }
}

impl Points {
    fn at(time: Time) -> Self {
        Self { time, series: BTreeMap::new() }
    }
}

impl Influx {
    fn points(
        &self,
        out: &mut String,
        columns: &[String],
        (Points { time, series: seen }, results): (&mut Points, &Results),
        is_present: bool,
    ) {
        for row in result_rows(results) {
            let (mut series, mut fields) = (self.measurement.clone(), String::new());
            for (name, value) in columns.iter().zip(row).filter(|(_, value)| value.is_bound()) {
                let is_text =
                    !value.is_numeric() && !matches!(value, Value::Bool(_) | Value::DateTime(_));
                let is_tag = self.tags.as_ref().map_or(is_text, |tags| tags.contains(name));
                // InfluxDB keeps the key `time` for itself.
                let key = if name == "time" { "time-value" } else { name };
                let text = plain_text(value);
                let _ = match value.as_double() {
                    _ if is_tag && text.is_empty() => Ok(()),
                    _ if is_tag => write!(series, ",{key}={}", escape(&text, ", =")),
                    _ if !is_present => Ok(()),
                    // A field has one type for good, and a sum may be whole one time and not the next.
                    Some(number) if number.is_finite() => write!(fields, ",{key}={number:?}"),
                    Some(_) => Ok(()),
                    None if matches!(value, Value::Bool(_)) => write!(fields, ",{key}={text}"),
                    None => {
                        let text =
                            text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', " ");
                        write!(fields, ",{key}=\"{text}\"")
                    }
                };
            }
            if self.changes || fields.is_empty() {
                let _ = write!(fields, ",is-present={is_present}");
            }
            let count = *seen.entry(series.clone()).and_modify(|count| *count += 1).or_insert(1);
            let repeat = if count > 1 { format!(",nth-result={count}") } else { String::new() };
            let _ = writeln!(out, "{series}{repeat} {} {}", &fields[1..], time.0);
        }
    }
}

/// The protocol has no sure way to write a backslash or a line break in a name or a tag.
fn escape(text: &str, special: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        let _ = match c {
            _ if c == '\\' || c.is_ascii_control() => write!(escaped, "%{:02X}", u32::from(c)),
            _ if special.contains(c) => write!(escaped, "\\{c}"),
            _ => write!(escaped, "{c}"),
        };
    }
    escaped
}
