//! Requests to the configured CSE, and to no other host: redirects are not followed, and a
//! remote CSE is reached through this one.

use crate::address::{Cse, ResourceAddress, encoded};
use crate::resource::{Instance, Resource, stamp};
use crate::settings::CseSettings;
use axum::body::Bytes;
use axum::http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use axum::http::{Method, Request, Uri};
use eywa_http::{Proxy, root_cause};
use eywa_input::parts::DeclaredIdentity;
use eywa_model::{Diagnostic, Time};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::error::Error;
use std::fmt;
use std::rc::Rc;
use std::time::Duration;
use tokio::sync::Semaphore;

const MAX_ANSWER: usize = 4 << 20;
/// Mobius cuts an answer at 2000 instances, and does not say so if one of them has just been deleted.
const MAX_FROM_MOBIUS: usize = 1900;
const PATIENCE: Duration = Duration::from_secs(30);
/// For each CSE, so that one that hangs holds up no other.
pub(crate) const AT_ONCE: usize = 4;
pub(crate) const RELEASE: &str = "3";

pub(crate) const NOT_FOUND: u32 = 4004;
pub(crate) const NO_PRIVILEGE: u32 = 4103;
pub(crate) const CONFLICT: u32 = 4105;

pub(crate) type CseResult<T> = Result<T, CseFailure>;

#[derive(Debug)]
pub(crate) enum CseFailure {
    /// With oneM2M's response status code.
    Refused(u32, String),
    /// The answer is beyond the limit here, or the CSE has cut it short.
    TooLarge,
    /// The CSE answers, in a way that cannot be worked with.
    Unfit(Diagnostic),
    Other(String),
}

/// The instances that a CSE gives for a stretch of time. OM2M gives all, whatever the stretch.
pub(crate) struct Fetched {
    pub instances: Vec<Instance>,
    pub is_from_mobius: bool,
}

pub(crate) struct CseClient {
    http: eywa_http::Client,
    server: String,
    originator: String,
    token: Option<String>,
    turns: RefCell<BTreeMap<String, Rc<Semaphore>>>,
}

/// Where a request goes.
#[derive(Clone, Copy)]
pub(crate) enum RequestTarget<'a> {
    /// A name or an ID on the configured CSE, for use before that CSE's own ID is known.
    Local(&'a str),
    At(&'a ResourceAddress),
}

impl CseClient {
    pub fn new(settings: &CseSettings) -> eywa_model::Result<Self> {
        let open = || {
            let server: Uri = settings.server.parse().map_err(std::io::Error::other)?;
            let identity = settings.identity.as_ref().map(DeclaredIdentity::files);
            let proxy = Proxy::beyond_loopback(&server)?;
            eywa_http::Client::new(&server, proxy, settings.ca.as_deref(), identity)
        };
        Ok(Self {
            http: open()
                .map_err(|error| Diagnostic::new(error.to_string()).at(settings.place.clone()))?,
            server: settings.server.clone(),
            originator: settings.originator.clone(),
            token: settings.token.as_ref().map(|token| token.read()).transpose()?,
            turns: RefCell::default(),
        })
    }

    pub async fn retrieve<R: Resource>(&self, target: RequestTarget<'_>) -> CseResult<R> {
        member(&self.send(Method::GET, target, "", None).await?, R::KEY)
    }

    pub async fn create<R: Resource>(
        &self,
        parent: RequestTarget<'_>,
        attributes: Value,
    ) -> CseResult<R> {
        let body = (format!("application/json;ty={}", R::TYPE), json!({ R::KEY: attributes }));
        member(&self.send(Method::POST, parent, "", Some(body)).await?, R::KEY)
    }

    /// The answer may have only the attributes that have changed.
    pub async fn update<R: Resource>(
        &self,
        address: &ResourceAddress,
        attributes: Value,
    ) -> CseResult<R> {
        member(&self.put::<R>(address, attributes).await?, R::KEY)
    }

    /// Moves the time at which the CSE deletes a resource by itself.
    pub async fn prolong<R: Resource>(
        &self,
        address: &ResourceAddress,
        until: Time,
    ) -> CseResult<()> {
        self.put::<R>(address, json!({ "et": stamp(until) })).await.map(drop)
    }

    async fn put<R: Resource>(
        &self,
        address: &ResourceAddress,
        attributes: Value,
    ) -> CseResult<Bytes> {
        let body = ("application/json".into(), json!({ R::KEY: attributes }));
        self.send(Method::PUT, RequestTarget::At(address), "", Some(body)).await
    }

    pub async fn delete(&self, address: &ResourceAddress) -> CseResult<()> {
        optional(self.send(Method::DELETE, RequestTarget::At(address), "", None).await).map(drop)
    }

    /// The resources of one type on a CSE that meet all the `criteria`, in order.
    pub async fn discover<R: Resource>(
        &self,
        cse: &Cse,
        criteria: &[(&str, &str)],
    ) -> CseResult<Vec<ResourceAddress>> {
        let mut query = format!("?fu=1&drt=1&ty={}", R::TYPE);
        query.extend(criteria.iter().map(|(key, value)| format!("&{key}={}", encoded(value))));
        let answer = self.send(Method::GET, RequestTarget::At(&cse.root()), &query, None).await?;
        let found: Vec<String> = member(&answer, "m2m:uril")?;
        let mut found: Vec<_> = found.iter().filter_map(|text| cse.resolve(text)).collect();
        found.sort();
        found.dedup();
        Ok(found)
    }

    /// The instances of a container that were made after one time, up to and including another.
    pub async fn instances(
        &self,
        container: &ResourceAddress,
        after: Time,
        until: Option<Time>,
    ) -> CseResult<Fetched> {
        #[derive(Deserialize)]
        struct Children {
            #[serde(rename = "m2m:cin", alias = "cin", default)]
            instances: Vec<Instance>,
        }
        let bound = |key, time| format!("&{key}={}", encoded(&stamp(time)));
        let query = format!(
            "?fu=2&rcn=4&ty={}&lvl=1{}{}",
            Instance::TYPE,
            bound("cra", after),
            until.map(|until| bound("crb", until.next())).unwrap_or_default()
        );
        let answer = self.send(Method::GET, RequestTarget::At(container), &query, None).await?;
        if let Some(Children { mut instances }) = member_if_any(&answer, "m2m:rsp")? {
            if instances.len() > MAX_FROM_MOBIUS {
                return Err(CseFailure::TooLarge);
            }
            // Only Mobius answers so. Its IDs begin with the time, to the millisecond.
            instances.sort_by(|a, b| a.id.cmp(&b.id));
            return Ok(Fetched { instances, is_from_mobius: true });
        }
        let Children { instances } = member(&answer, "m2m:cnt")?;
        Ok(Fetched { instances, is_from_mobius: false })
    }

    async fn send(
        &self,
        method: Method,
        target: RequestTarget<'_>,
        query: &str,
        body: Option<(String, Value)>,
    ) -> CseResult<Bytes> {
        let (cse, path) = match target {
            RequestTarget::Local(name) => (String::new(), format!("/{}", encoded(name))),
            RequestTarget::At(address) => (address.cse.id.clone(), address.to_string()),
        };
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}{path}{query}", self.server))
            .header("X-M2M-Origin", &self.originator)
            .header("X-M2M-RI", format!("{:032x}", fastrand::u128(..)))
            .header("X-M2M-RVI", RELEASE)
            .header(ACCEPT, "application/json");
        if let Some(token) = &self.token {
            request = request.header(AUTHORIZATION, format!("Bearer {token}"));
        }
        let request = match body {
            Some((kind, body)) => request.header(CONTENT_TYPE, kind).body(body.to_string().into()),
            None => request.body(Bytes::new()),
        };
        let request = request.map_err(|error| other(&error))?;
        let new = || Rc::new(Semaphore::new(AT_ONCE));
        let turns = self.turns.borrow_mut().entry(cse).or_insert_with(new).clone();
        let _turn = turns.acquire().await;
        let silent = |_| CseFailure::Other(format!("no answer came in {}s", PATIENCE.as_secs()));
        tokio::time::timeout(PATIENCE, self.exchange(request)).await.map_err(silent)?
    }

    async fn exchange(&self, request: Request<Bytes>) -> CseResult<Bytes> {
        let response = self.http.send(request).await.map_err(|error| other(&error))?;
        let (head, body) = response.into_parts();
        let body = match Limited::new(body, MAX_ANSWER).collect().await {
            Ok(body) => body.to_bytes(),
            Err(error) if error.is::<LengthLimitError>() => return Err(CseFailure::TooLarge),
            Err(error) => return Err(other(&*error)),
        };
        let number = |name| head.headers.get(name)?.to_str().ok()?.parse::<u32>().ok();
        match number("X-M2M-RSC") {
            Some(2000..3000) if number("X-M2M-CTS") == Some(1) => Err(CseFailure::TooLarge),
            Some(2000..3000) => Ok(body),
            Some(code) => {
                Err(CseFailure::Refused(code, member(&body, "m2m:dbg").unwrap_or_default()))
            }
            None => Err(CseFailure::Other(format!("the answer, {}, is not oneM2M's", head.status))),
        }
    }
}

/// `None` for a resource that does not exist.
pub(crate) fn optional<T>(answer: CseResult<T>) -> CseResult<Option<T>> {
    match answer {
        Err(CseFailure::Refused(NOT_FOUND, _)) => Ok(None),
        answer => answer.map(Some),
    }
}

fn member<T: DeserializeOwned>(body: &[u8], key: &str) -> CseResult<T> {
    member_if_any(body, key)?.ok_or_else(|| unreadable(&format!("it has no `{key}`")))
}

fn member_if_any<T: DeserializeOwned>(body: &[u8], key: &str) -> CseResult<Option<T>> {
    let malformed = |error: serde_json::Error| unreadable(&excerpt(&error.to_string()));
    let members: BTreeMap<String, &RawValue> = serde_json::from_slice(body).map_err(malformed)?;
    members.get(key).map(|member| serde_json::from_str(member.get()).map_err(malformed)).transpose()
}

fn unreadable(why: &str) -> CseFailure {
    CseFailure::Other(format!("the answer cannot be read: {why}"))
}

/// A CSE's words go into logs, so they are kept short and on one line.
fn excerpt(text: &str) -> String {
    text.chars().filter(|c| !c.is_control()).take(200).collect()
}

fn other(error: &(dyn Error + 'static)) -> CseFailure {
    CseFailure::Other(root_cause(error))
}

impl CseFailure {
    /// Says what could not be done, and why.
    pub fn explain(&self, attempt: impl fmt::Display) -> Diagnostic {
        let failed = |why: &str| Diagnostic::new(format!("cannot {attempt}: {why}"));
        match self {
            Self::Refused(code, text) => {
                let error = failed(&format!("the CSE answers {code} ({})", excerpt(text)));
                match *code {
                    NO_PRIVILEGE => error.help("allow the originator in an access control policy"),
                    _ => error,
                }
            }
            Self::TooLarge => {
                failed(&format!("the answer is cut short, or over {} MiB", MAX_ANSWER >> 20))
            }
            Self::Unfit(why) => Diagnostic { help: why.help.clone(), ..failed(&why.message) },
            Self::Other(why) => {
                failed(why).help("check that the CSE runs, and `url`, `ca` and `token_env`")
            }
        }
    }
}
