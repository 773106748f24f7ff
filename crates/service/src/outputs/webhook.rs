//! POSTs each message to a URL.

use super::composer::Composer;
use super::poster::Poster;
use super::template::TemplateSyntax;
use super::{DeliveryFailure, Opened, OutputLink, OutputMessage, SendFuture, Setup};
use crate::store::NumberedReport;
use axum::http::{HeaderValue, header};
use url::Url;

struct Webhook {
    /// It ends before the path.
    server: String,
    url: Url,
    composer: Composer,
    poster: Poster,
}

pub(super) fn open(setup: &Setup<'_>) -> Opened {
    let (server, path) = setup.split()?;
    let mut poster = Poster::new(setup, &server, "the webhook")?;
    let media_type = poster.headers.get(header::CONTENT_TYPE).and_then(|own| own.to_str().ok());
    let syntax = media_type.map(|media_type| match media_type.to_ascii_lowercase() {
        own if own.contains("json") => TemplateSyntax::Json,
        own if own.contains("x-www-form-urlencoded") => TemplateSyntax::Form,
        _ => TemplateSyntax::Text,
    });
    let composer = Composer::new(setup, Some((path, TemplateSyntax::Url)), syntax)?;
    let usual = if composer.syntax() == TemplateSyntax::Json {
        "application/json"
    } else {
        "text/plain; charset=utf-8"
    };
    poster.headers.entry(header::CONTENT_TYPE).or_insert(HeaderValue::from_static(usual));
    let url = Url::parse(&setup.url).map_err(|error| error.to_string())?;
    Ok(Box::new(Webhook {
        server: server.as_str().trim_end_matches('/').to_owned(),
        url,
        composer,
        poster,
    }))
}

impl OutputLink for Webhook {
    /// A webhook's path is often its secret.
    fn name(&self) -> String {
        format!("{}/…", self.url.origin().ascii_serialization())
    }

    fn messages(&mut self, report: &NumberedReport) -> Vec<OutputMessage> {
        self.composer.messages(report)
    }

    fn send<'a>(&'a mut self, messages: &'a [OutputMessage]) -> SendFuture<'a> {
        Box::pin(async move {
            let Some(OutputMessage { route, body, .. }) = messages.first() else { return Ok(0) };
            let own = route.as_ref().map(|path| Url::parse(&format!("{}{path}", self.server)));
            let own =
                own.transpose().map_err(|error| DeliveryFailure::Refused(error.to_string()))?;
            self.poster.post(own.as_ref().unwrap_or(&self.url), body).await.map(|()| 1)
        })
    }
}
