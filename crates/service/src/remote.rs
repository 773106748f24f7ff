//! A client of a service's HTTP API.

use crate::http::{Chosen, DISCARDED_REPORTS};
use crate::outputs::{Selection, SetAside};
use crate::plan::Difference;
use crate::registration::Registration;
use crate::status::{Problem, QueryInfo};
use crate::tasks::no_thread;
use axum::body::{Body, Bytes};
use axum::http::{Method, Request, Response, Uri, header};
use eywa_http::{Client, Proxy, is_loopback};
use eywa_model::{Diagnostic, Result};
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use std::io::{self, BufRead, BufReader, Read};
use std::time::Duration;
use tokio::runtime::{Builder, Runtime};
use url::Url;

/// How long a service may stay silent. One that has no report to send sends a comment every 15 s.
const PATIENCE: Duration = Duration::from_secs(120);

/// A service that runs in another process.
pub struct Remote {
    client: Client,
    runtime: Runtime,
    url: Url,
    token: Option<String>,
}

/// The reports of a query, as lines of the `jsonl` format. It ends when the query does.
pub struct Reports<'a>(io::Lines<BufReader<BodyReader<'a>>>);

/// Reads a response's body from a thread that may block.
struct BodyReader<'a> {
    runtime: &'a Runtime,
    body: Body,
    unread: Bytes,
}

impl Remote {
    pub fn new(url: &str, token: Option<String>) -> Result<Self> {
        let parsed = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let parsed = parsed.and_then(|url| Some((url.as_str().parse::<Uri>().ok()?, url)));
        let (server, url) = parsed.ok_or_else(|| {
            Diagnostic::new(format!("`{url}` is not the URL of a service"))
                .help("write http://HOST:PORT or https://HOST:PORT")
        })?;
        if token.is_some() && url.scheme() == "http" && !url.host_str().is_some_and(is_loopback) {
            let problem = Diagnostic::new(format!("the token would go to {url} unencrypted"));
            return Err(problem.help("use https://"));
        }
        let client = Proxy::beyond_loopback(&server)
            .and_then(|proxy| Client::new(&server, proxy, None, None))
            .map_err(|error| Diagnostic::new(error.to_string()))?;
        let runtime = Builder::new_current_thread().enable_all().build().map_err(no_thread)?;
        Ok(Self { client, runtime, url, token })
    }

    pub fn register(&self, registration: &Registration) -> Result<QueryInfo> {
        let body = serde_json::json!(registration).to_string();
        self.json(self.send(Method::POST, self.url(&[], &[]), body.into())?)
    }

    /// Replaces the query with this name, or registers one if there is none.
    pub fn replace(&self, name: &str, registration: &Registration) -> Result<QueryInfo> {
        let body = serde_json::json!(registration).to_string();
        self.json(self.send(Method::PUT, self.url(&[name], &[]), body.into())?)
    }

    /// What [`replace`](Self::replace) would change.
    pub fn compare(&self, name: &str, registration: &Registration) -> Result<Vec<Difference>> {
        let body = serde_json::json!(registration).to_string();
        self.json(self.send(Method::POST, self.url(&[name, "differences"], &[]), body.into())?)
    }

    /// Fails unless the query could run now.
    pub fn check(&self, registration: &Registration) -> Result<()> {
        let url = self.url(&[], &[]).join("explain").map_err(|error| self.unreachable(error))?;
        self.send(Method::POST, url, serde_json::json!(registration).to_string().into()).map(drop)
    }

    /// A query's present results, as a line of the `jsonl` format.
    pub fn results(&self, name: &str) -> Result<String> {
        let body = self.reader(self.call(Method::GET, &[name, "results"], &[])?);
        io::read_to_string(body).map_err(|error| self.unreachable(error))
    }

    pub fn list(&self) -> Result<Vec<QueryInfo>> {
        self.json(self.call(Method::GET, &[], &[])?)
    }

    pub fn get(&self, name: &str) -> Result<QueryInfo> {
        self.json(self.call(Method::GET, &[name], &[])?)
    }

    /// Gives the number of reports that the query's outputs had not delivered.
    pub fn drop_query(&self, name: &str) -> Result<u64> {
        let response = self.call(Method::DELETE, &[name], &[])?;
        let count = response.headers().get(DISCARDED_REPORTS);
        Ok(count.and_then(|count| count.to_str().ok()?.parse().ok()).unwrap_or(0))
    }

    /// The reports after the one with this number.
    pub fn reports(&self, name: &str, after: u64) -> Result<Reports<'_>> {
        let after = ("after", Some(after.try_into().unwrap_or(i64::MAX)));
        Ok(Reports(self.reader(self.call(Method::GET, &[name, "reports"], &[after])?).lines()))
    }

    /// The next few reports that are set aside, after the one with the id `after`.
    pub fn set_aside(&self, name: &str, which: Selection, after: i64) -> Result<Vec<SetAside>> {
        let [output, number] = parameters(which);
        let parameters = [output, number, ("after", Some(after))];
        self.json(self.call(Method::GET, &[name, "set-aside"], &parameters)?)
    }

    /// Queues reports that are set aside to be sent again, and gives their count.
    pub fn resend(&self, name: &str, which: Selection) -> Result<usize> {
        let response =
            self.call(Method::POST, &[name, "set-aside", "resend"], &parameters(which))?;
        Ok(self.json::<Chosen>(response)?.count)
    }

    /// Deletes reports that are set aside, and gives their count.
    pub fn discard(&self, name: &str, which: Selection) -> Result<usize> {
        let response = self.call(Method::DELETE, &[name, "set-aside"], &parameters(which))?;
        Ok(self.json::<Chosen>(response)?.count)
    }

    fn url(&self, path: &[&str], parameters: &[Parameter]) -> Url {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["api", "queries"]).extend(path);
        }
        for (name, value) in parameters.iter().filter_map(|(name, value)| Some((name, (*value)?))) {
            url.query_pairs_mut().append_pair(name, &value.to_string());
        }
        url
    }

    fn call(
        &self,
        method: Method,
        path: &[&str],
        parameters: &[Parameter],
    ) -> Result<Response<Body>> {
        self.send(method, self.url(path, parameters), Bytes::new())
    }

    fn send(&self, method: Method, url: Url, body: Bytes) -> Result<Response<Body>> {
        // The runtime stands still between calls, so it would not notice a kept connection's end.
        let mut request = Request::builder()
            .method(method)
            .uri(url.as_str())
            .header(header::CONNECTION, "close")
            .header(header::CONTENT_TYPE, "application/json");
        if let Some(token) = &self.token {
            request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
        }
        let request = request.body(body).map_err(|error| self.unreachable(error))?;
        let response = patiently(&self.runtime, self.client.send(request)).flatten();
        let response = response.map_err(|error| self.unreachable(error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        Err(self.json::<Problem>(response).map_or_else(|_| self.unreachable(status), Into::into))
    }

    fn reader(&self, response: Response<Body>) -> BufReader<BodyReader<'_>> {
        let (runtime, body) = (&self.runtime, response.into_body());
        BufReader::new(BodyReader { runtime, body, unread: Bytes::new() })
    }

    fn json<T: DeserializeOwned>(&self, response: Response<Body>) -> Result<T> {
        serde_json::from_reader(self.reader(response)).map_err(|error| self.unreachable(error))
    }

    fn unreachable(&self, why: impl std::fmt::Display) -> Diagnostic {
        Diagnostic::new(format!("no Eywa service answers at {}: {why}", self.url))
            .help("start one with `eywa serve`, or name another with --service")
    }
}

/// A part of a URL's query. It is left out if it has no value.
type Parameter = (&'static str, Option<i64>);

fn parameters(which: Selection) -> [Parameter; 2] {
    [("output", which.output), ("number", which.number)]
}

fn patiently<T>(runtime: &Runtime, work: impl Future<Output = T>) -> io::Result<T> {
    Ok(runtime.block_on(async { tokio::time::timeout(PATIENCE, work).await })?)
}

impl Read for BodyReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            let Some(frame) = patiently(self.runtime, self.body.frame())? else { return Ok(0) };
            self.unread = frame.map_err(io::Error::other)?.into_data().unwrap_or_default();
        }
        let bytes = self.unread.split_to(self.unread.len().min(buffer.len()));
        (&*bytes).read(buffer)
    }
}

impl Iterator for Reports<'_> {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        // Only an empty line shows that the data before it was not cut short.
        let mut data = None;
        while let Some(Ok(line)) = self.0.next() {
            match line.split_once(": ") {
                Some(("event", "end")) => return None,
                Some(("data", report)) => data = Some(report.to_owned()),
                None if line.is_empty() && data.is_some() => return data.map(Ok),
                _ => {}
            }
        }
        Some(Err(Diagnostic::new("the connection to the service broke")))
    }
}
