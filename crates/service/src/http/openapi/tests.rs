//! Holds the description against a running service.

mod schema;

use crate::{HttpSettings, Service, Settings};
use axum::Router;
use axum::body::Body;
use axum::http::{Request, Response, StatusCode, header};
use axum::response::IntoResponse;
use eywa_format::Terms;
use eywa_http::{Access, BoundServer, Client, Guard, ServerLimits};
use eywa_model::{Duration, Marks, Report, Results, Rows, Time};
use eywa_source::Node;
use http_body_util::BodyExt;
use serde_json::{Value, json};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;
use tokio::runtime::Runtime;

const TOKEN: (&str, &str) = ("authorization", "Bearer 0123456789abcdef");
const JSON: (&str, &str) = ("content-type", "application/json");
const SPARQL: (&str, &str) = ("content-type", "application/sparql-query");
const QUERY: &str = "SELECT ?n FROM NAMED WINDOW <urn:w> ON <urn:s> [ROWS 1]
    WHERE { WINDOW <urn:w> { [] <urn:n> ?n } }";
const FILES: [(&str, &str); 3] = [
    ("s.csv", "time,n\n1,5\n"),
    ("s.ttl", "_:r <urn:n> \"s.n\"^^<http://iot.soton.ac.uk/s2s/s2sml#literalMap> ."),
    (
        "node.toml",
        "[[stream]]\niri = 'urn:s'\nfile = 's.csv'\nmapping = 's.ttl'\ntime = 'time'\ncolumns.n = 'integer'",
    ),
];

/// A service, and a client that checks each response against the service's description.
struct Api {
    service: Service,
    runtime: Runtime,
    description: Value,
    /// The operations that have succeeded, as in `get /health`.
    succeeded: RefCell<BTreeSet<String>>,
    _folder: tempfile::TempDir,
}

impl Api {
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        FILES
            .iter()
            .for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
        let node = Node::start(&folder.path().join("node.toml")).unwrap();
        let settings = Settings {
            workers: None,
            keepers: None,
            store: folder.path().join("db"),
            keep: 1 << 20,
            outputs: folder.path().join("outputs"),
            wait: Duration::ZERO,
            node: node.clone(),
            metrics: Box::new(Default::default),
        };
        let token = TOKEN.1.strip_prefix("Bearer ").map(Into::into);
        let http = HttpSettings { address: "127.0.0.1:0".parse().unwrap(), token, tls: None };
        let service = Service::start(Arc::new(node), settings, http).unwrap();
        let (runtime, description, succeeded) =
            (Runtime::new().unwrap(), Value::Null, RefCell::default());
        let api = Self { service, runtime, description, succeeded, _folder: folder };
        Self { description: api.body(api.send("get", "/api/openapi.json", &[TOKEN], "")), ..api }
    }

    fn send(
        &self,
        method: &str,
        target: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Response<Body> {
        let url = format!("{}{}", self.service.url(), target.replace("{name}", "q"));
        let request = Request::builder().method(&*method.to_uppercase()).uri(url);
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let request = request.body(body.to_owned().into()).unwrap();
        let client = Client::new(request.uri(), None, None, None).unwrap();
        self.runtime.block_on(client.send(request)).unwrap()
    }

    /// The body as JSON. Of a stream of events, it is the first event's data.
    fn body(&self, response: Response<Body>) -> Value {
        let (kind, mut body, mut text) =
            (media_type(&response), response.into_body(), String::new());
        while !(kind == "text/event-stream" && text.contains("\n\n"))
            && let Some(frame) = self.runtime.block_on(body.frame())
        {
            text += str::from_utf8(frame.unwrap().data_ref().unwrap()).unwrap();
        }
        match &*kind {
            "application/json" | "application/sparql-results+json" => text.parse().unwrap(),
            "text/event-stream" => {
                text.lines().find_map(|line| line.strip_prefix("data: ")).unwrap().parse().unwrap()
            }
            _ => text.into(),
        }
    }

    fn operations(&self) -> BTreeSet<String> {
        let paths = self.description["paths"].as_object().unwrap().iter();
        let of_path = |(path, item): (&String, &Value)| -> Vec<_> {
            item.as_object().unwrap().keys().map(|method| format!("{method} {path}")).collect()
        };
        paths.flat_map(of_path).collect()
    }

    /// Sends a request such as `get /path?key=value`, which must get `status` as it is described.
    fn expect(&self, status: u16, request: &str, headers: &[(&str, &str)], body: &str) -> Value {
        let (method, target) = request.split_once(' ').unwrap();
        let path = target.split('?').next().unwrap();
        let response = self.send(method, target, headers, body);
        assert_eq!(response.status(), status, "{request}: {}", self.body(response));
        let described = &self.description["paths"][path][method]["responses"][status.to_string()];
        assert!(described.is_object(), "{request}: {status} is not described");
        let own = response
            .headers()
            .keys()
            .map(|name| name.as_str())
            .filter(|name| name.starts_with("eywa-"));
        let listed =
            described["headers"].as_object().into_iter().flat_map(|headers| headers.keys());
        assert!(own.eq(listed.map(|name| name.to_lowercase())), "{request}: the headers differ");
        if response.status().is_success() {
            self.succeeded.borrow_mut().insert(format!("{method} {path}"));
        }
        let (kind, body) = (media_type(&response), self.body(response));
        if !kind.is_empty() || described.get("content").is_some() {
            let schema = &described["content"][&kind]["schema"];
            let schema = schema.pointer("/properties/data/contentSchema").unwrap_or(schema);
            let fit = schema::check(&self.description, schema, &body);
            assert_eq!(fit, Ok(()), "{request} as {kind}: {body}");
        }
        body
    }

    fn get(&self, target: &str) -> Value {
        self.expect(200, &format!("get {target}"), &[TOKEN], "")
    }

    /// Starts a webhook that refuses everything, and gives its URL.
    fn refusing_webhook(&self) -> String {
        let server = BoundServer::bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let (url, _entered) = (server.url(), self.runtime.enter());
        let router = Router::new().fallback(StatusCode::UNPROCESSABLE_ENTITY);
        let refuse = IntoResponse::into_response;
        let guard = Guard { access: Access::Loopback, serves_pages: false, refuse };
        self.runtime.spawn(server.serve(router, guard, ServerLimits::BRIEF).unwrap());
        url
    }
}

fn media_type(response: &Response<Body>) -> String {
    let kind =
        response.headers().get(header::CONTENT_TYPE).map_or("", |kind| kind.to_str().unwrap());
    kind.split(';').next().unwrap().to_owned()
}

#[test]
fn the_operations_that_are_served_are_those_that_are_described() {
    let api = Api::start();
    let mut served = BTreeSet::new();
    for (path, _) in crate::http::routes() {
        for method in ["get", "post", "put", "patch", "delete"] {
            if api.send(method, path, &[TOKEN], "").status() != StatusCode::METHOD_NOT_ALLOWED {
                served.insert(format!("{method} {path}"));
            }
        }
    }
    assert_eq!(served, api.operations());
}

#[test]
fn every_operation_answers_as_it_is_described() {
    let api = Api::start();
    let registration =
        json!({"query": QUERY, "name": "q", "outputs": [api.refusing_webhook()]}).to_string();
    api.expect(200, "post /api/explain", &[TOKEN, JSON], &registration);
    let trial = json!({"query": QUERY, "since": "1970-01-01"}).to_string();
    let trial = api.expect(200, "post /api/trial", &[TOKEN, JSON], &trial);
    assert_eq!(trial["reports"][0]["bindings"][0]["n"]["value"], "5");
    api.expect(200, "get /sparql?query=ASK%7B%7D", &[TOKEN], "");
    api.expect(200, "post /sparql", &[TOKEN, SPARQL], "ASK {}");
    api.expect(201, "post /api/queries", &[TOKEN, JSON], &registration);
    api.expect(200, "put /api/queries/{name}", &[TOKEN, JSON], &registration);
    let other = json!({"query": QUERY, "outputs": [{"to": "file:a", "each": true}]}).to_string();
    api.expect(200, "post /api/queries/{name}/differences", &[TOKEN, JSON], &other);
    api.expect(409, "post /api/queries", &[TOKEN, JSON], &registration);
    assert_eq!(api.get("/api/queries/{name}/reports?format=json&after=0")["bindings"][0]["n"], 5);
    assert_eq!(api.get("/api/queries/{name}/reports")["bindings"][0]["n"]["value"], "5");
    while api.get("/api/queries/{name}/set-aside?output=1&number=1&after=0") == json!([]) {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    for path in [
        "queries",
        "queries/{name}",
        "queries/{name}/results",
        "streams",
        "network",
        "overview",
        "rejected?stream=urn:s",
        "queries/{name}/reports?follow=false",
        "openapi.json",
    ] {
        api.get(&format!("/api/{path}"));
    }
    api.expect(404, "get /api/rejected?stream=urn:other", &[TOKEN], "");
    api.expect(400, "get /api/rejected", &[TOKEN], "");
    api.get("/metrics");
    api.get("/health");
    api.expect(202, "post /api/queries/{name}/set-aside/resend?number=2", &[TOKEN], "");
    assert_eq!(api.expect(200, "delete /api/queries/{name}/set-aside", &[TOKEN], "")["count"], 1);
    let has_parameters = |own: &&String| own.contains("{name}/") && !own.ends_with("differences");
    for operation in api.operations().iter().filter(has_parameters) {
        api.expect(400, &format!("{operation}?unknown=1"), &[TOKEN], "");
    }
    api.expect(204, "delete /api/queries/{name}", &[TOKEN], "");
    assert_eq!(api.succeeded.take(), api.operations());
}

#[test]
fn a_replacement_keeps_outputs_by_their_places_and_shows_no_secret() {
    let api = Api::start();
    let hook = json!({"to": api.refusing_webhook() + "/secret", "headers": {"key": "secret"}});
    let old = json!({"query": QUERY, "name": "q", "outputs": ["file:a", hook]}).to_string();
    api.expect(201, "post /api/queries", &[TOKEN, JSON], &old);
    let put = |status, places: &[usize]| {
        let new = json!({"query": QUERY, "keep_outputs": places, "outputs": ["file:b"]});
        api.expect(status, "put /api/queries/{name}", &[TOKEN, JSON], &new.to_string())
    };
    [&[0][..], &[3], &[1, 1, 1]].into_iter().for_each(|places| drop(put(400, places)));
    let outputs = &put(200, &[2])["outputs"];
    assert_eq!(outputs[0]["settings"]["headers"], json!(["key"]));
    assert_eq!(outputs[1]["settings"]["to"], "file:b");
    assert!(outputs[2].is_null() && !outputs.to_string().contains("secret"), "{outputs}");
}

#[test]
fn a_finished_query_has_its_last_counts_and_the_times_of_its_results() {
    let api = Api::start();
    let query = QUERY.replace("SELECT ?n", "SELECT (?n AS ?key) (COUNT(*) AS ?c)") + " GROUP BY ?n";
    let query = json!({"query": query, "name": "q", "changes": true}).to_string();
    let registered = api.expect(201, "post /api/queries", &[TOKEN, JSON], &query);
    assert_eq!(registered["group_by"], json!(["key"]));
    while api.get("/api/queries/{name}")["state"] != "finished" {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    assert_eq!(api.get("/api/queries/{name}")["rows"], 1);
    let present = api.get("/api/queries/{name}/results?with_since=true");
    assert_eq!(present["since"], json!(["1970-01-01T00:00:01Z"]));
}

#[test]
fn every_refusal_is_described() {
    let api = Api::start();
    for operation in &api.operations() {
        let (method, path) = operation.split_once(' ').unwrap();
        let described = &api.description["paths"][path][method];
        let is_public = described["security"] == json!([{}]);
        api.expect(if is_public { 200 } else { 401 }, operation, &[], "");
        api.expect(403, operation, &[TOKEN, ("origin", "null")], "");
        if path.contains("{name}") && described.get("requestBody").is_none() {
            api.expect(404, operation, &[TOKEN], "");
        }
        if described.get("requestBody").is_some() {
            api.expect(415, operation, &[TOKEN], "");
            let (kind, bodies): (_, &[_]) = match path {
                "/sparql" => (SPARQL, &[(400, "{")]),
                _ => (JSON, &[(400, "{"), (400, r#"{"query": "?"}"#), (422, "{}")]),
            };
            api.expect(413, operation, &[TOKEN, kind, ("content-length", "2097153")], "");
            for (status, body) in bodies {
                api.expect(*status, operation, &[TOKEN, kind], body);
            }
        }
    }
}

#[test]
fn a_report_with_every_mark_is_described() {
    let description = Api::start().description;
    let mut rows = Rows::new(3);
    rows.push([eywa_model::Value::iri("urn:a"), eywa_model::Value::string("b"), true.into()]);
    let streams = vec!["urn:s".into()];
    let marks =
        Marks { partial: true, late: 1, dropped: 1, missing: streams.clone(), waiting: streams };
    let columns = ["a", "b", "c"].map(String::from);
    let schema = &description["components"]["schemas"]["Report"];
    for results in [
        Results::Solutions(rows.clone().into()),
        Results::Triples(rows.into()),
        Results::Boolean(Some(true)),
    ] {
        let report = Report {
            removed: Some(results.clone()),
            corrections: vec![eywa_model::Correction { time: Time(0), results: results.clone() }],
            results,
            ..Report::of_marks(Time(0), marks.clone())
        };
        for terms in [Terms::Plain, Terms::Sparql] {
            let line = terms.numbered(&columns, "q", 1, &report).parse().unwrap();
            assert_eq!(schema::check(&description, schema, &line), Ok(()), "{line}");
        }
    }
}
