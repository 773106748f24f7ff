//! The service's HTTP API, and who may use it.

use crate::support::{Folder, LEVELS, Process, assert_has};
use serde_json::{Value, json};

const JSON: (&str, &str) = ("content-type", "application/json");

/// Sends a GET, or a POST if there is a body, and gives the answer's status and text.
pub fn call(url: &str, headers: &[(&str, &str)], body: Option<Value>) -> (u16, String) {
    let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build();
    let mut request = ureq::http::Request::builder().uri(url);
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    let response = match body {
        Some(body) => agent.new_agent().run(request.method("POST").body(body.to_string()).unwrap()),
        None => agent.new_agent().run(request.body(()).unwrap()),
    };
    let response = response.unwrap();
    (response.status().as_u16(), response.into_body().read_to_string().unwrap())
}

#[test]
fn events_resume_after_the_last_event_id_and_metrics_count_them() {
    let folder = Folder::new();
    let (_service, url) = folder.serve("--node node.toml");
    let registration = json!({"query": LEVELS, "name": "q"});
    assert_eq!(call(&format!("{url}/api/queries"), &[JSON], Some(registration)).0, 201);
    let reports = format!("{url}/api/queries/q/reports?format=json");
    assert_eq!(call(&reports, &[], None).1.matches("id: ").count(), 4);
    let last = r#"{"time":"1970-01-01T00:00:04Z","query":"q","number":4,"bindings":[{"room":"http://example.org/lab","level":1}]}"#;
    assert_eq!(
        call(&reports, &[("last-event-id", "3")], None),
        (200, format!("id: 4\ndata: {last}\n\nevent: end\ndata: {{}}\n\n"))
    );
    assert_eq!(call(&reports, &[("last-event-id", "5")], None).0, 400);
    let metrics = call(&format!("{url}/metrics"), &[], None).1;
    assert_has(&metrics, &["eywa_query_reports_total{query=\"q\"} 4"]);
    assert_eq!(call(&format!("{url}/health"), &[], None).0, 200);
}

#[test]
fn streams_plans_and_mistakes_are_described() {
    let folder = Folder::new();
    let (_service, url) = folder.serve("--node node.toml");
    let get = |path| -> Value { call(&format!("{url}{path}"), &[], None).1.parse().unwrap() };
    let explain =
        |query| call(&format!("{url}/api/explain"), &[JSON], Some(json!({"query": query})));
    let (status, plan) = explain(get("/api/streams")[0]["example"].as_str().unwrap().to_owned());
    assert_eq!(status, 200);
    assert_has(&plan, &["rooms"]);
    let (status, problem) = explain(LEVELS.replace("ROWS 1", "ROWS 0"));
    assert_eq!((status, &problem.parse::<Value>().unwrap()["line"]), (400, &json!(3)));
}

#[test]
fn a_web_page_cannot_drive_the_service() {
    let folder = Folder::new();
    let (_service, url) = folder.serve("--node node.toml");
    let queries = format!("{url}/api/queries");
    let register = |headers: &[_]| call(&queries, headers, Some(json!({"query": LEVELS}))).0;
    assert_eq!(register(&[JSON, ("origin", "http://page.example")]), 403);
    assert_eq!(register(&[JSON, ("origin", "null")]), 403);
    assert_eq!(register(&[JSON, ("host", "page.example"), ("origin", "http://page.example")]), 403);
    assert_eq!(register(&[("content-type", "text/plain")]), 415);
    assert_eq!(call(&queries, &[], None), (200, "[]".into()));
    assert_eq!(register(&[JSON, ("origin", &url)]), 201);
}

#[test]
fn a_token_is_checked_and_is_needed_with_tls_beyond_loopback() {
    let folder = Folder::new();
    folder
        .write("token", "0123456789abcdef\n")
        .write("wrong", "0123456789abcdeF")
        .write("short", "x");
    let open = folder.run("eywa serve --node node.toml --http 0.0.0.0:0 --token-file token");
    assert_has(&open.err, &["needs a token and TLS"]);
    let weak = folder.run("eywa serve --node node.toml --http 127.0.0.1:0 --token-file short");
    assert_has(&weak.err, &["16 or more"]);

    let (_service, url) = folder.serve("--node node.toml --token-file token");
    let list = |token| folder.run(&format!("eywa list --service {url} {token}")).code;
    assert_eq!(
        [list(""), list("--token-file wrong"), list("--token-file token")],
        [1, 1, 0].map(Some)
    );
    let status = |path| call(&format!("{url}{path}"), &[], None).0;
    assert_eq!(["/metrics", "/api/network", "/console/other"].map(status), [401; 3]);
    assert_eq!(["/health", "/", "/console/main.js"].map(status), [200; 3]);
}

#[test]
fn the_http_input_demands_its_token() {
    let folder = Folder::new();
    folder.edit("node.toml", "file = \"rooms.csv\"", "http = { listen = 0, token_env = 'TOKEN' }");
    let mut serve = folder.command("eywa serve --node node.toml --http 127.0.0.1:0");
    let service = Process::new(serve.env("TOKEN", "0123456789abcdef"));
    let input = service.logged("taking rows at").rsplit(' ').next().unwrap().to_owned();
    let post = |token| {
        let headers = [("host", "gateway"), ("authorization", token)];
        call(&input, &headers, Some(json!({"time": 1, "room": "lab", "level": 1}))).0
    };
    assert_eq!(["", "Bearer wrong", "Bearer 0123456789abcdef"].map(post), [401, 401, 200]);
}
