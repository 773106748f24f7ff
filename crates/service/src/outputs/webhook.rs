//! POSTs each report to a URL. Any 2xx status acknowledges it.

use super::{Failure, Output, PATIENCE};
use axum::body::{Body, Bytes};
use axum::http::{Request, Response, Uri, header};
use eywa_http::{Client, Proxy, read_body, retry_after};
use url::Url;

/// These statuses blame the report itself, so it would meet them again.
const REFUSALS: [u16; 4] = [400, 413, 415, 422];
/// A longer answer is not read, which costs the connection.
const LONGEST_ANSWER: usize = 64 << 10;

pub(super) struct Webhook {
    url: Url,
    /// It is made for the first report, so that a failure to make it shows as the output's error.
    client: Option<Client>,
}

impl Webhook {
    pub fn new(url: Url) -> Self {
        Self { url, client: None }
    }

    async fn post(&mut self, report: &str) -> std::io::Result<Response<Body>> {
        let uri: Uri = self.url.as_str().parse().map_err(std::io::Error::other)?;
        let client = match &mut self.client {
            Some(client) => client,
            none => none.insert(Client::new(&uri, Proxy::for_server(&uri)?, None, None)?),
        };
        let request = Request::post(uri).header(header::CONTENT_TYPE, "application/json");
        let request = request.body(Bytes::copy_from_slice(report.as_bytes()));
        client.send(request.map_err(std::io::Error::other)?).await
    }

    /// The start of an answer on one line, without the URL's path, which is often a secret.
    fn excerpt(&self, answer: &[u8]) -> String {
        let mut text = String::from_utf8_lossy(answer).into_owned();
        for secret in [self.url.path(), self.url.query().unwrap_or_default()] {
            if secret.len() > 1 {
                text = text.replace(secret, "…");
            }
        }
        text.trim().chars().map(|c| if c.is_control() { ' ' } else { c }).take(200).collect()
    }
}

impl Output for Webhook {
    async fn send(&mut self, reports: &[&str]) -> Result<usize, Failure> {
        let Some(report) = reports.first() else { return Ok(0) };
        let silent = |_| Failure::retry(format!("no answer came in {}s", PATIENCE.as_secs()));
        let response = tokio::time::timeout(PATIENCE, self.post(report)).await.map_err(silent)?;
        let (head, body) = response.map_err(Failure::retry)?.into_parts();
        let answer = read_body(body, LONGEST_ANSWER).await.unwrap_or_default();
        let mut why = format!("the webhook answered {}", head.status);
        if head.status.is_success() {
            return Ok(1);
        }
        if REFUSALS.contains(&head.status.as_u16()) {
            let words = self.excerpt(&answer);
            return Err(Failure::Refused(if words.is_empty() {
                why
            } else {
                format!("{why}: {words}")
            }));
        }
        if head.status.is_redirection() {
            why += " (redirects are not followed, so register the URL that it leads to)";
        }
        Err(Failure::Retry { why, after: retry_after(&head.headers, eywa_clock::wall()) })
    }
}
