//! A client of a service's HTTP API.

use crate::registration::{Problem, QueryInfo, Registration};
use crate::web;
use eywa_model::{Diagnostic, Result};
use serde::de::DeserializeOwned;
use std::io::{BufRead, BufReader};
use std::time::Duration;
use ureq::Body;
use ureq::http::{Method, Request};
use url::Url;

/// A service that runs in another process.
pub struct Remote {
    agent: ureq::Agent,
    url: Url,
    token: Option<String>,
}

/// The reports of a query, as lines of the `jsonl` format. It ends when the query does.
pub struct Reports(std::io::Lines<BufReader<ureq::BodyReader<'static>>>);

impl Remote {
    pub fn new(url: &str, token: Option<String>) -> Result<Self> {
        let parsed = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = parsed.ok_or_else(|| {
            Diagnostic::new(format!("`{url}` is not the URL of a service"))
                .help("write http://HOST:PORT or https://HOST:PORT")
        })?;
        if token.is_some()
            && url.scheme() == "http"
            && !url.host_str().is_some_and(eywa_input::is_loopback)
        {
            let problem = Diagnostic::new(format!("the token would go to {url} unencrypted"));
            return Err(problem.help("use https://"));
        }
        let agent = web::agent(&url)
            .timeout_connect(Some(Duration::from_secs(10)))
            .timeout_recv_response(Some(Duration::from_secs(120)));
        Ok(Self { agent: agent.build().into(), url, token })
    }

    pub fn register(&self, registration: &Registration) -> Result<QueryInfo> {
        self.json(self.call(
            Method::POST,
            &[],
            None,
            serde_json::json!(registration).to_string(),
        )?)
    }

    pub fn list(&self) -> Result<Vec<QueryInfo>> {
        self.json(self.call(Method::GET, &[], None, ())?)
    }

    pub fn get(&self, name: &str) -> Result<QueryInfo> {
        self.json(self.call(Method::GET, &[name], None, ())?)
    }

    pub fn drop_query(&self, name: &str) -> Result<()> {
        self.call(Method::DELETE, &[name], None, ()).map(drop)
    }

    /// The reports after the one with this number.
    pub fn reports(&self, name: &str, after: u64) -> Result<Reports> {
        let body = self.call(Method::GET, &[name, "reports"], Some(after), ())?;
        Ok(Reports(BufReader::new(body.into_reader()).lines()))
    }

    fn call(
        &self,
        method: Method,
        path: &[&str],
        after: Option<u64>,
        body: impl ureq::AsSendBody,
    ) -> Result<Body> {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["api", "queries"]).extend(path);
        }
        let mut request = Request::builder().method(method).uri(url.as_str());
        let headers = [
            ("content-type", Some("application/json".to_owned())),
            ("authorization", self.token.as_ref().map(|token| format!("Bearer {token}"))),
            ("last-event-id", after.map(|number| number.to_string())),
        ];
        for (name, value) in headers.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            request = request.header(name, value);
        }
        let request = request.body(body).map_err(|error| self.unreachable(error))?;
        let response = self.agent.run(request).map_err(|error| self.unreachable(error))?;
        if response.status().is_success() {
            return Ok(response.into_body());
        }
        let status = response.status();
        let problem = self.json::<Problem>(response.into_body());
        Err(problem.map_or_else(|_| self.unreachable(status), Into::into))
    }

    fn json<T: DeserializeOwned>(&self, body: Body) -> Result<T> {
        let reader = BufReader::new(body.into_reader());
        serde_json::from_reader(reader).map_err(|error| self.unreachable(error))
    }

    fn unreachable(&self, why: impl std::fmt::Display) -> Diagnostic {
        Diagnostic::new(format!("no Eywa service answers at {}: {why}", self.url))
            .help("start one with `eywa serve`, or name another with --service")
    }
}

impl Iterator for Reports {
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
