//! Makes the messages of an output that takes text: one for each report or for each result, as
//! JSON or from a template.

use super::template::{OutputTemplate, TemplateSyntax, from_json};
use super::{OutputMessage, Setup};
use crate::store::{NumberedReport, is_sendable};
use eywa_format::{Terms, result_rows};
use serde_json::{Value as Json, json};

/// What every template can use.
const COMMON: [&str; 8] =
    ["time", "query", "number", "partial", "late", "dropped", "missing", "waiting"];
const OF_REPORT: [&str; 5] = ["bindings", "triples", "boolean", "removed", "corrections"];
const OF_RESULT: [&str; 2] = ["change", "result"];

pub(super) struct Composer {
    query: String,
    terms: Terms,
    each: bool,
    route: Option<OutputTemplate>,
    body: Option<OutputTemplate>,
    /// An empty message says something: it clears what a broker has retained.
    sends_empty: bool,
}

impl Composer {
    /// `route` is the part of the URL that may be a template. `body` is the syntax that the
    /// receiver expects, if that is known.
    pub fn new(
        setup: &Setup<'_>,
        route: Option<(&str, TemplateSyntax)>,
        body: Option<TemplateSyntax>,
    ) -> Result<Self, String> {
        let (destination, variables) = (setup.destination, setup.heading.columns.iter());
        let mut names: Vec<&str> = match destination.each {
            true => variables.map(String::as_str).chain(OF_RESULT).collect(),
            false => OF_REPORT.into(),
        };
        names.extend(COMMON);
        let template = |(source, syntax)| {
            OutputTemplate::new(source, syntax, &names).map_err(|why| match destination.each {
                false if why.contains("can use only") => {
                    why + "; for the query's variables, give --each"
                }
                _ => why,
            })
        };
        let body = destination
            .body
            .as_deref()
            .map(|own| (own, body.unwrap_or(TemplateSyntax::of_body(own))));
        Ok(Self {
            query: setup.heading.name.clone(),
            terms: setup.registration.encoding().terms(),
            each: destination.each,
            route: route
                .filter(|(source, _)| OutputTemplate::has_tags(source))
                .map(template)
                .transpose()?,
            body: body.map(template).transpose()?,
            sends_empty: destination.retain,
        })
    }

    pub fn syntax(&self) -> TemplateSyntax {
        self.body.as_ref().map_or(TemplateSyntax::Json, |body| body.syntax)
    }

    pub fn messages(&self, numbered: &NumberedReport) -> Vec<OutputMessage> {
        let NumberedReport { columns, report, tally, .. } = numbered;
        let has_template = self.route.is_some() || self.body.is_some();
        let mut values = Json::Null;
        if has_template {
            values = numbered.to_json(&self.query, Terms::Plain).parse().unwrap_or_default();
        }
        if !self.each {
            let whole = is_sendable(report).then(|| numbered.to_json(&self.query, self.terms));
            return Vec::from_iter(
                whole.and_then(|json| self.message((tally.reports, 0), json, &values)),
            );
        }
        if let Json::Object(values) = &mut values {
            values.retain(|key, _| COMMON.contains(&&**key));
        }
        // What goes comes first, so that a receiver is left with what holds.
        let removed = report.removed.iter().flat_map(result_rows).map(|row| ("removed", row));
        let changes = removed.chain(result_rows(&report.results).map(|row| ("added", row)));
        let message = |(part, (change, row))| {
            let mut values = values.clone();
            if has_template {
                let result: Json = Terms::Plain.result(columns, row).parse().unwrap_or_default();
                values["change"] = json!(change);
                values["result"] = result.clone();
                columns.iter().for_each(|name| values[name] = result[name].clone());
            }
            let json = format!(
                r#"{{"time":"{}","query":{},"number":{},"change":"{change}","result":{}}}"#,
                report.time,
                json!(self.query),
                tally.reports,
                self.terms.result(columns, row)
            );
            self.message((tally.reports, part), json, &values)
        };
        changes.enumerate().filter_map(message).collect()
    }

    /// `json` is the body unless a template makes one.
    fn message(
        &self,
        (number, part): (u64, usize),
        json: String,
        values: &Json,
    ) -> Option<OutputMessage> {
        let values = from_json(values);
        let render =
            |own: &Option<OutputTemplate>| own.as_ref().map(|own| own.render(&values)).transpose();
        let message = OutputMessage { number, part, body: json, ..OutputMessage::default() };
        let body = match render(&self.body) {
            Ok(Some(body)) if body.trim().is_empty() && !self.sends_empty => return None,
            Ok(body) => body,
            Err(why) => return Some(message.flawed(why)),
        };
        Some(match render(&self.route) {
            Ok(route) => OutputMessage { route, body: body.unwrap_or(message.body), ..message },
            Err(why) => message.flawed(why),
        })
    }
}
