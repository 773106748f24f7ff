//! Webhooks that fail, refuse or redirect, and what the commands say about them.

use crate::support::{Folder, PATIENCE, Process, assert_has, column, json_lines};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use eywa_http::{Access, BoundServer, Guard, ServerLimits};
use serde_json::{Value, json};
use std::net::SocketAddr;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use tokio::sync::oneshot;

/// A webhook whose answers the test gives, one at a time.
struct Hook {
    address: SocketAddr,
    posts: mpsc::Receiver<Post>,
    _runtime: tokio::runtime::Runtime,
}

struct Post {
    target: String,
    headers: axum::http::HeaderMap,
    body: String,
    answer: oneshot::Sender<Response>,
}

impl Hook {
    fn start() -> Self {
        let (sender, posts) = mpsc::channel();
        let take = async move |request: Request| {
            let (target, (answer, response)) = (request.uri().to_string(), oneshot::channel());
            let headers = request.headers().clone();
            let body = eywa_http::read_body(request.into_body(), 1 << 20).await.unwrap();
            sender
                .send(Post {
                    target,
                    headers,
                    body: String::from_utf8(body.into()).unwrap(),
                    answer,
                })
                .ok();
            response.await.unwrap_or(StatusCode::GONE.into_response())
        };
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let server = BoundServer::bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let (address, refuse) = (server.address(), IntoResponse::into_response);
        let guard = Guard { access: Access::Loopback, serves_pages: false, refuse };
        let router = axum::Router::new().fallback(take);
        runtime.spawn(async { server.serve(router, guard, ServerLimits::BRIEF).unwrap().await });
        Self { address, posts, _runtime: runtime }
    }

    /// Starts a service, and registers `levels.rq` with this webhook as its output.
    fn subscribe(&self, folder: &Folder, options: &str) -> (Process, String) {
        let (service, url) = folder.serve("--node node.toml");
        let to = format!("--to http://{}/secret", self.address);
        folder.output(&format!("eywa register levels.rq {to} {options} --service {url}"));
        (service, url)
    }

    /// The next request, which must bring this level.
    #[track_caller]
    fn expect(&self, level: i64) -> Post {
        let post = self.posts.recv_timeout(PATIENCE).unwrap();
        assert_eq!(column(&post.body, "level"), [level]);
        post
    }
}

impl Post {
    fn answer(self, status: u16) {
        self.answer_with(status, ("x-test", "1"), "");
    }

    fn answer_with(self, status: u16, header: (&str, &str), body: &'static str) {
        let response = (StatusCode::from_u16(status).unwrap(), [header], body);
        self.answer.send(response.into_response()).unwrap();
    }
}

/// Waits until the only output has this value under `key`, and gives its state.
fn output_with(folder: &Folder, url: &str, key: &str, value: impl Into<Value>) -> Value {
    let value = value.into();
    folder.query_when(url, |query| query["outputs"][0][key] == value)["outputs"][0].take()
}

#[test]
fn a_webhook_gets_every_report_in_order_despite_failures_and_a_kill() {
    let (folder, hook) = (Folder::new(), Hook::start());
    let (service, url) = hook.subscribe(&folder, "");
    hook.expect(5).answer(200);
    hook.expect(-7).answer(500);
    hook.expect(-7).answer(200);
    let _unanswered = hook.expect(9);
    assert!(!folder.output(&format!("eywa list --json --service {url}")).contains("secret"));
    drop(service);
    let _service = folder.serve("--node node.toml");
    hook.expect(9).answer(200);
    hook.expect(1).answer(200);
}

#[test]
fn refused_reports_are_set_aside_until_they_are_resent_or_discarded() {
    let (folder, hook) = (Folder::new(), Hook::start());
    let (service, url) = hook.subscribe(&folder, "");
    hook.expect(5).answer(200);
    hook.expect(-7).answer_with(413, ("x-test", "1"), "/secret takes\nno more");
    hook.expect(9).answer(415);
    hook.expect(1).answer(422);
    output_with(&folder, &url, "set_aside", 3);
    drop(service);

    let (_service, url) = folder.serve("--node node.toml");
    let eywa = |line| folder.start(&format!("eywa {line} --service {url}"));
    let output = output_with(&folder, &url, "out_of_step", true);
    assert_eq!([&output["delivered"], &output["pending"]], [1, 0]);
    assert_has(&eywa("list").end().out, &["out of step, with 3 reports set aside", "422"]);
    let listed = json_lines(&eywa("resend levels --list").end().out);
    assert_eq!(listed.iter().map(|report| &report["number"]).collect::<Vec<_>>(), [2, 3, 4]);
    assert_has(listed[0]["cause"].as_str().unwrap(), &["413", ": … takes no more"]);
    assert_eq!(column(listed[0]["message"].as_str().unwrap(), "level"), [-7]);

    assert_has(&eywa("resend levels --report 3 --discard").end().err, &["discarded 1 report"]);
    let resend = eywa("resend levels");
    hook.expect(-7).answer(204);
    hook.expect(1).answer(400);
    let refused = resend.end();
    assert_eq!(refused.code, Some(1));
    assert_has(&refused.err, &["report 4 is not delivered", "400"]);
    let resend = eywa("resend levels");
    hook.expect(1).answer(200);
    assert_has(&resend.end().err, &["delivered 1 report"]);
    let output = output_with(&folder, &url, "out_of_step", false);
    assert_eq!([&output["delivered"], &output["error"]], [&json!(4), &Value::Null]);
}

#[test]
fn retry_after_is_obeyed_and_a_redirect_is_no_delivery() {
    let (folder, hook) = (Folder::new(), Hook::start());
    let (_service, url) = hook.subscribe(&folder, "");
    let (post, asked) = (hook.expect(5), Instant::now());
    post.answer_with(429, ("retry-after", "2"), "");
    let post = hook.expect(5);
    assert!(asked.elapsed() >= Duration::from_secs(2));
    post.answer_with(302, ("location", "/elsewhere"), "");
    let unanswered = hook.expect(5);
    assert_eq!(unanswered.target, "/secret");
    let output = output_with(&folder, &url, "pending", 4);
    assert_eq!(output["delivered"], 0);
    assert_has(output["error"].as_str().unwrap(), &["302", "redirects are not followed"]);
    let dropped = folder.run(&format!("eywa drop levels --service {url}"));
    assert_has(&dropped.err, &["discarded 4 undelivered reports"]);
}

#[test]
fn a_report_with_only_a_partial_mark_is_not_sent() {
    let (folder, hook) = (Folder::new(), Hook::start());
    folder.edit("node.toml", "file = \"rooms.csv\"", "follow = \"rooms.csv\"");
    folder.edit("node.toml", "time = \"time\"\n", "").write("rooms.csv", "room,level\n");
    folder.edit("levels.rq", "?room ?level\n", "(MAX(?n) AS ?level)\n");
    folder.edit("levels.rq", "ROWS 1", "RANGE 1d");
    folder.edit("levels.rq", "?level } }", "?n } } HAVING (MAX(?n) > 8)");
    let (_service, url) = hook.subscribe(&folder, "--partial --changes");
    let mut file =
        std::fs::File::options().append(true).open(folder.path().join("rooms.csv")).unwrap();
    std::io::Write::write_all(&mut file, b"lab,1\n").unwrap();
    let quiet = folder.query_when(&url, |query| query["last_report"] != 0);
    assert_eq!(quiet["outputs"][0]["pending"], 0);
    std::io::Write::write_all(&mut file, b"lab,9\n").unwrap();
    hook.expect(9).answer(200);
}

#[test]
fn a_webhook_is_reached_through_the_proxy_that_the_environment_names() {
    let (folder, proxy) = (Folder::new(), Hook::start());
    let mut serve = folder.command("eywa serve --node node.toml --http 127.0.0.1:0");
    let service = Process::new(serve.env("http_proxy", proxy.address.to_string()));
    let url = service.logged("the service listens at").rsplit(' ').next().unwrap().to_owned();
    let receiver = Hook::start();
    let target = format!("http://{}/path", receiver.address);
    let mut register =
        folder.command(&format!("eywa register levels.rq --to {target} --service {url}"));
    // The command reaches a service on this machine directly.
    assert_eq!(
        Process::new(register.env("http_proxy", proxy.address.to_string())).end().code,
        Some(0)
    );
    assert_eq!(proxy.expect(5).target, target);
}

#[test]
fn each_result_goes_to_its_own_path_with_a_secret_header_and_its_values_as_text() {
    let (folder, hook) = (Folder::new(), Hook::start());
    folder.edit(
        "rooms.ttl",
        "<http://example.org/{rooms.room}>",
        "\"rooms.room\"^^s2sml:literalMap",
    );
    folder.write("rooms.csv", "time,room,level\n1,..,1\n2,\"a/b\"\",\"\"x\"\":\"\"\",2\n");
    let to = format!("http://{}/rooms/{{{{room}}}}?n={{{{number}}}}", hook.address);
    let mut run = folder.command(&format!("eywa run levels.rq --node node.toml --each --to {to}"));
    run.args([
        "--header",
        "Authorization: Bearer ${TOKEN}",
        "--body",
        r#"{"say": "in {{ room }}", "n": {{ level }}}"#,
    ]);
    let run = Process::new(run.env("TOKEN", "s3cret"));
    let post = hook.posts.recv_timeout(PATIENCE).unwrap();
    assert_eq!(post.target, "/rooms/a%2Fb%22%2C%22x%22%3A%22?n=2");
    assert_eq!(json_lines(&post.body), [json!({"say": "in a/b\",\"x\":\"", "n": 2})]);
    assert_eq!(post.headers["authorization"], "Bearer s3cret");
    assert_eq!(post.headers["content-type"], "application/json");
    post.answer(200);
    assert_has(&run.end().err, &["`..` cannot be a part of a path", "did not get 1"]);
}

#[test]
fn a_webhook_gets_no_history_but_the_results_that_it_leaves() {
    let (folder, hook) = (Folder::new(), Hook::start());
    let (_service, url) = hook.subscribe(&folder, "--since 1970-01-01 --changes");
    let post = hook.expect(1);
    let last = folder.query_when(&url, |query| query["state"] == "finished")["last_report"].take();
    assert_eq!(json_lines(&post.body)[0]["number"], last);
    post.answer(200);
    output_with(&folder, &url, "pending", 0);
}
