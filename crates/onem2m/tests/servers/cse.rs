//! A stand-in for a CSE with one container, `/in/root/pier/wind`, that behaves as Mobius or OM2M does.

use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use eywa_http::{Access, BoundServer, Guard, ServerLimits};
use eywa_model::{Duration, Time};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Mobius,
    Om2m,
}

pub struct Cse {
    kind: Kind,
    /// How far its times are ahead of UTC.
    pub skew: Duration,
    pub capacity: usize,
    /// Oldest first.
    pub instances: Vec<Value>,
    made: u64,
    created: String,
    /// The name and the URL of the container's subscription.
    pub subscription: Option<(String, String)>,
}

impl Cse {
    /// Returns its URL too.
    pub fn start(kind: Kind) -> (Arc<Mutex<Self>>, String) {
        let cse = Arc::new(Mutex::new(Self {
            kind,
            skew: Duration::ZERO,
            capacity: 1000,
            instances: Vec::new(),
            made: 0,
            created: "20200101T000000".into(),
            subscription: None,
        }));
        let server = BoundServer::bind(([127, 0, 0, 1], 0).into()).unwrap();
        let url = format!("{}/root", server.url());
        let router = Router::new().fallback(answer).with_state(cse.clone());
        let refuse = IntoResponse::into_response;
        let guard = Guard { access: Access::SecretPaths, serves_pages: false, refuse };
        std::thread::spawn(move || {
            let serve = async { server.serve(router, guard, ServerLimits::BRIEF).unwrap().await };
            eywa_input::parts::runtime().unwrap().block_on(serve)
        });
        (cse, url)
    }

    fn stamp(&self) -> String {
        (Time::now() + self.skew).civil().unwrap().strftime("%Y%m%dT%H%M%S").to_string()
    }

    pub fn write(&mut self, content: impl ToString) -> Value {
        self.made += 1;
        let (id, state) = match self.kind {
            Kind::Mobius => (format!("4-{:09}", self.made), self.made.div_ceil(3)),
            Kind::Om2m => (format!("/in/cin-{}", fastrand::u64(..)), 0),
        };
        let instance = json!({ "ri": id, "rn": self.made.to_string(), "ct": self.stamp(), "st": state, "con": content.to_string() });
        self.instances.push(instance.clone());
        self.instances.drain(..self.instances.len().saturating_sub(self.capacity));
        instance
    }

    fn get(&mut self, path: &str, query: &str) -> Value {
        let parameter = |key: &str| {
            let value = query.split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='));
            value.map(|value| value.replace("%2C", ","))
        };
        // A worker of Mobius may show the container as it was before any instance.
        let (state, count) = match self.kind {
            Kind::Mobius => (0, 0),
            Kind::Om2m => (self.made, self.instances.len()),
        };
        let mut container = json!({
            "ri": "3-1", "ct": self.created, "st": state, "cni": count,
            "mni": self.capacity, "mbs": 3_153_600_000_u64, "mia": 31_536_000,
        });
        if parameter("fu").as_deref() == Some("1") {
            let found = match (parameter("ty").as_deref(), &self.subscription) {
                _ if parameter("lbl").is_some() => vec![],
                (Some("3"), _) => vec!["root/pier/wind".to_owned()],
                (Some("23"), Some((name, _))) => vec![format!("root/pier/wind/{name}")],
                _ => vec![],
            };
            return json!({ "m2m:uril": found });
        }
        if parameter("rcn").is_some() {
            if self.kind == Kind::Mobius {
                let is_within = |instance: &&Value| {
                    let created = instance["ct"].as_str().map(str::to_owned);
                    parameter("cra") <= created
                        && parameter("crb").is_none_or(|end| created < Some(end))
                };
                let found =
                    Vec::from_iter(self.instances.iter().rev().filter(is_within).take(1999));
                return json!({ "m2m:rsp": { "m2m:cin": found } });
            }
            container["m2m:cin"] = self.instances.clone().into();
        }
        match path.rsplit('/').next() {
            Some("wind") => json!({ "m2m:cnt": container }),
            Some("Ceywa") => {
                json!({ "m2m:ae": { "rn": "Ceywa", "rr": false, "lt": self.created } })
            }
            _ => json!({ "m2m:cb": { "rn": "root", "csi": "/in" } }),
        }
    }
}

async fn answer(State(cse): State<Arc<Mutex<Cse>>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let body = axum::body::to_bytes(body, 1 << 20).await.unwrap();
    let (mut cse, body) = (cse.lock(), serde_json::from_slice(&body).unwrap_or(Value::Null));
    let content = match head.method.as_str() {
        "GET" => cse.get(head.uri.path(), head.uri.query().unwrap_or_default()),
        "PUT" => json!({ "m2m:ae": { "lt": cse.stamp() } }),
        "POST" => {
            let text = |value: &Value| value.as_str().map(str::to_owned);
            cse.subscription = text(&body["m2m:sub"]["rn"]).zip(text(&body["m2m:sub"]["nu"][0]));
            body
        }
        _ => {
            cse.subscription = None;
            body
        }
    };
    ([("X-M2M-RSC", "2000")], content.to_string()).into_response()
}
