//! The service, and a user of its HTTP API.

use super::Process;
use super::host::STACK;
use crate::record::Report;
use crate::story::{Reporting, seconds};
use axum::Router;
use axum::body::Body;
use axum::http::{Request, StatusCode};
use eywa_model::{Result, Sources};
use eywa_service::{Core, Settings};
use eywa_source::Node;
use http_body_util::BodyExt;
use serde_json::{Value as Json, json};
use std::path::Path;
use std::sync::Arc;
use tower::ServiceExt;

/// Dropping it stops the service.
pub struct Service {
    api: Api,
    core: Option<Core>,
}

#[derive(Clone)]
struct Api {
    process: Process,
    router: Router,
}

impl Service {
    /// Starts the service, and reads again all reports of the queries that it should have kept.
    pub fn start(
        process: &Process,
        sources: Arc<dyn Sources>,
        node: &Node,
        home: &Path,
    ) -> Result<Self> {
        let settings = Settings {
            workers: None,
            keepers: None,
            store: home.join("eywa.db"),
            keep: 64 << 20,
            outputs: home.join("outputs"),
            wait: seconds(10),
            node: node.clone(),
            metrics: Box::new(Default::default),
        };
        let core = eywa_clock::block_on(Core::start(sources, settings))?;
        let api = Api { process: process.clone(), router: core.router() };
        let world = &process.world;
        for index in 0..world.story.queries.len() {
            let is_kept = world.record(|record| {
                record.queries[index].started.is_some() && record.queries[index].ended.is_none()
            });
            if is_kept && world.story.queries[index].in_service {
                api.on_thread(async move |api| api.watch(index).await);
            }
        }
        Ok(Self { api, core: Some(core) })
    }

    pub fn register(&self, index: usize) {
        self.api.on_thread(async move |api| api.register(index).await);
    }

    pub fn drop_query(&self, index: usize) {
        self.api.on_thread(async move |api| api.drop_query(index).await);
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.core.take().into_iter().for_each(|core| eywa_clock::block_on(core.stop()));
    }
}

impl Api {
    /// Does something beside the process's main thread, until the process ends.
    fn on_thread(&self, work: impl AsyncFnOnce(&Self) + Send + 'static) {
        let api = self.clone();
        let work = move || {
            let ends = api.process.life.until(|life| life.is_ending);
            eywa_clock::block_on(async {
                tokio::select! { biased; () = ends => {}, () = work(&api) => {} }
            });
        };
        eywa_clock::spawn("user", STACK, work).unwrap();
    }

    async fn call(&self, method: &str, path: &str, body: Json) -> (StatusCode, Body) {
        let request = Request::builder().method(method).uri(format!("/api/queries{path}"));
        let request =
            request.header("host", "localhost").header("content-type", "application/json");
        let request = request.body(Body::from(body.to_string())).unwrap();
        let response = self.router.clone().oneshot(request).await.unwrap();
        (response.status(), response.into_body())
    }

    async fn register(&self, index: usize) {
        let world = &self.process.world;
        let query = &world.story.queries[index];
        let registration = json!({
            "query": query.text(),
            "name": query.name,
            "changes": query.reporting == Reporting::Changes,
            "partial": query.partial,
            "for": (query.lasting.0 > 0).then(|| query.lasting.to_string()),
            "max_wait": query.max_wait.map(|wait| wait.to_string()),
            "pushdown": query.pushdown,
        });
        world.record(|record| record.queries[index].asked = Some(world.now()));
        let (status, body) = self.call("POST", "", registration).await;
        if status != StatusCode::CREATED {
            return self.refused(index, status, body).await;
        }
        world.record(|record| record.queries[index].started = Some(world.now()));
        self.watch(index).await;
    }

    async fn drop_query(&self, index: usize) {
        let world = &self.process.world;
        if world.record(|record| record.queries[index].started.is_some()) {
            world.record(|record| record.queries[index].ended = Some(world.now()));
            let path = format!("/{}", world.story.queries[index].name);
            let (status, body) = self.call("DELETE", &path, Json::Null).await;
            if status != StatusCode::NO_CONTENT {
                self.refused(index, status, body).await;
            }
        }
    }

    async fn refused(&self, index: usize, status: StatusCode, body: Body) {
        let (world, body) = (&self.process.world, body.collect().await.unwrap().to_bytes());
        let error = format!("{status}: {}", String::from_utf8_lossy(&body));
        world.record(|record| record.queries[index].errors.push((world.now(), error)));
    }

    /// Reads a query's reports from the first on, as server-sent events.
    async fn watch(&self, index: usize) {
        let world = &self.process.world;
        let name = &world.story.queries[index].name;
        let (status, mut body) = self.call("GET", &format!("/{name}/reports"), Json::Null).await;
        // The user may have dropped it just after the service's start.
        if status != StatusCode::OK && world.record(|record| record.queries[index].ended.is_none())
        {
            return self.refused(index, status, body).await;
        }
        let (mut text, mut number) = (String::new(), 0);
        while let Some(Ok(frame)) = body.frame().await {
            text.push_str(str::from_utf8(&frame.into_data().unwrap_or_default()).unwrap());
            while let Some(end) = text.find("\n\n") {
                let event: String = text.drain(..end + 2).collect();
                let field = |name| event.lines().find_map(|line| line.strip_prefix(name));
                if field("event: ") == Some("end") {
                    world.record(|record| {
                        let query = &mut record.queries[index];
                        let error = (world.now(), "it has finished".to_owned());
                        query.errors.extend(query.ended.is_none().then_some(error));
                    });
                } else if let Some((id, data)) = field("id: ").zip(field("data: ")) {
                    number += 1;
                    if id != number.to_string() {
                        world.fail(format!("report {number} of {name} has the number {id}"));
                    }
                    self.hear(index, number, Report::parse(data, world.now()));
                }
            }
        }
    }

    /// A report that was read before a restart must be the same after it.
    fn hear(&self, index: usize, number: usize, report: Report) {
        let (world, now) = (&self.process.world, report.json.clone());
        let before = world.record(|record| {
            let reports = &mut record.queries[index].reports;
            if reports.len() < number {
                reports.push(report);
            }
            reports[number - 1].json.clone()
        });
        if before != now {
            let name = &world.story.queries[index].name;
            world.fail(format!("report {number} of {name} was {before}, and is now {now}"));
        }
    }
}
