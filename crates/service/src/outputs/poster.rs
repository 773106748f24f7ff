//! POSTs to one HTTP server, and tells what its answers mean.

use super::pool::{Pool, Pools};
use super::{DeliveryFailure, Setup};
use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Request, Response, Uri, header};
use eywa_http::{Client, Proxy, read_body, retry_after};
use std::sync::Arc;
use std::time::Duration;
use url::Url;

/// How long a receiver may take to answer.
const PATIENCE: Duration = Duration::from_secs(30);
/// These statuses blame the message itself, so it would meet them again.
const REFUSALS: [u16; 4] = [400, 413, 415, 422];
/// A longer answer is not read, which costs the connection.
const LONGEST_ANSWER: usize = 64 << 10;

static SERVERS: Pools<Client> = Pools::new();

pub(super) struct Poster {
    /// What messages call the receiver.
    receiver: &'static str,
    pub headers: HeaderMap,
    /// A client is made for a message, so that a failure to make it shows as the output's error.
    pool: Arc<Pool<Client>>,
}

impl Poster {
    pub fn new(setup: &Setup<'_>, url: &Url, receiver: &'static str) -> Result<Self, String> {
        let mut headers = HeaderMap::new();
        for (name, value) in &setup.destination.headers {
            let framing = [header::HOST, header::CONTENT_LENGTH, header::TRANSFER_ENCODING];
            let name = HeaderName::try_from(name).ok().filter(|name| !framing.contains(name));
            let name = name.ok_or("a header has a name that cannot be set")?;
            let mut value = HeaderValue::try_from(setup.trust.expand(value)?).map_err(|_| {
                format!("the header `{name}` has a character that no header may have")
            })?;
            value.set_sensitive(true);
            headers.append(name, value);
        }
        Ok(Self { receiver, headers, pool: SERVERS.of(url.origin().ascii_serialization()) })
    }

    /// Any 2xx status acknowledges the body.
    pub async fn post(&self, url: &Url, body: &str) -> Result<(), DeliveryFailure> {
        let uri = url
            .as_str()
            .parse()
            .map_err(|why| DeliveryFailure::Refused(format!("its URL is not valid: {why}")))?;
        let mut lease = self.pool.lease().await;
        let silent =
            |_| DeliveryFailure::retry(format!("no answer came in {}s", PATIENCE.as_secs()));
        let response = tokio::time::timeout(PATIENCE, self.send(&mut lease.connection, uri, body))
            .await
            .map_err(silent)?;
        let (head, body) = response.map_err(DeliveryFailure::retry)?.into_parts();
        let answer = read_body(body, LONGEST_ANSWER).await.unwrap_or_default();
        if head.status.is_success() {
            return Ok(());
        }
        let mut why = format!("{} answered {}", self.receiver, head.status);
        if head.status.is_redirection() {
            why += " (redirects are not followed, so register the URL that it leads to)";
        } else if let words = self.excerpt(url, &answer)
            && !words.is_empty()
        {
            why = format!("{why}: {words}");
        }
        Err(match REFUSALS.contains(&head.status.as_u16()) {
            true => DeliveryFailure::Refused(why),
            false => DeliveryFailure::Retry {
                why,
                after: retry_after(&head.headers, eywa_clock::wall()),
            },
        })
    }

    async fn send(
        &self,
        client: &mut Option<Client>,
        uri: Uri,
        body: &str,
    ) -> std::io::Result<Response<Body>> {
        let client = match client {
            Some(client) => client,
            none => none.insert(Client::new(&uri, Proxy::for_server(&uri)?, None, None)?),
        };
        let request = Request::post(uri).body(Bytes::copy_from_slice(body.as_bytes()));
        let mut request = request.map_err(std::io::Error::other)?;
        request.headers_mut().clone_from(&self.headers);
        client.send(request).await
    }

    /// The start of an answer on one line, without what may be a secret of the request's.
    fn excerpt(&self, url: &Url, answer: &[u8]) -> String {
        let mut text = String::from_utf8_lossy(answer).into_owned();
        let headers = self.headers.values().filter(|value| value.is_sensitive());
        let tokens = headers.filter_map(|value| value.to_str().ok()?.rsplit(' ').next());
        let own = [Some(url.path()), url.query(), url.password()].into_iter().flatten();
        for secret in own.chain(tokens).filter(|secret| secret.len() > 1) {
            text = text.replace(secret, "…");
        }
        text.trim().chars().map(|c| if c.is_control() { ' ' } else { c }).take(200).collect()
    }
}
