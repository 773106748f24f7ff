//! Takes notifications. Each subscription has a URL of its own that ends in a secret, and a body
//! is read only once that secret is right.

use crate::resource::Instance;
use axum::Router;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use eywa_http::{Access, AccessToken, BoundServer, Guard, Refusal, ServerLimits, read_body};
use eywa_model::{Diagnostic, Result};
use parking_lot::Mutex;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use tokio::sync::mpsc;

/// So many instances with so much content may wait for one container. Others are fetched.
pub(crate) const MAX_WAITING: usize = 256;
const MAX_CONTENT: usize = 16 << 10;
const MAX_BODY: usize = 1 << 20;

pub(crate) struct Notifications {
    url: String,
    next: AtomicUsize,
    expected: Mutex<BTreeMap<usize, (AccessToken, mpsc::Sender<Instance>)>>,
}

/// The URL of one subscription. Notifications to it are refused once this is dropped.
pub(crate) struct NotificationUrl<'a> {
    pub url: String,
    number: usize,
    notifications: &'a Notifications,
}

#[derive(Deserialize)]
struct NotificationBody {
    #[serde(rename = "m2m:sgn")]
    notification: Notification,
}

/// A request to verify the subscription has no event.
#[derive(Deserialize)]
struct Notification {
    #[serde(rename = "nev")]
    event: Option<NotifiedEvent>,
}

#[derive(Deserialize)]
struct NotifiedEvent {
    #[serde(rename = "rep")]
    child: Option<Child>,
}

#[derive(Deserialize)]
struct Child {
    #[serde(rename = "m2m:cin")]
    instance: Option<Instance>,
}

impl Notifications {
    pub fn new(url: String) -> Self {
        Self { url, next: AtomicUsize::new(0), expected: Mutex::default() }
    }

    /// Takes notifications for as long as the current runtime runs.
    pub fn listen(self: Arc<Self>, server: BoundServer) -> Result<()> {
        let guard = Guard { access: Access::SecretPaths, serves_pages: false, refuse };
        let serving = server.serve(
            Router::new().fallback(answer).with_state(self),
            guard,
            ServerLimits::BRIEF,
        );
        let failed = |error| Diagnostic::new(format!("cannot listen for notifications: {error}"));
        tokio::spawn(serving.map_err(failed)?);
        Ok(())
    }

    pub fn expect(&self) -> Result<(NotificationUrl<'_>, mpsc::Receiver<Instance>)> {
        let (number, secret) = (self.next.fetch_add(1, Ordering::Relaxed), unguessable()?);
        let url = format!("{}/{number}/{secret}", self.url);
        let secret = AccessToken::new(secret).map_err(|weak| Diagnostic::new(weak.to_string()))?;
        let (sender, receiver) = mpsc::channel(MAX_WAITING);
        self.expected.lock().insert(number, (secret, sender));
        Ok((NotificationUrl { url, number, notifications: self }, receiver))
    }

    fn addressee(&self, path: &str) -> Option<mpsc::Sender<Instance>> {
        let mut names = path.rsplit('/');
        let (given, number) = (names.next()?, names.next()?.parse().ok()?);
        let expected = self.expected.lock();
        let (secret, sender) = expected.get(&number)?;
        secret.matches(given.as_bytes()).then(|| sender.clone())
    }

    async fn take(&self, request: Request) -> Result<(), Refusal> {
        let addressee = self.addressee(request.uri().path());
        let addressee =
            addressee.filter(|_| request.method() == Method::POST).ok_or_else(|| {
                Refusal::new(StatusCode::FORBIDDEN, "this source has no such subscription")
            })?;
        let body = read_body(request.into_body(), MAX_BODY).await?;
        let NotificationBody { notification } = serde_json::from_slice(&body).map_err(|_| {
            Refusal::new(StatusCode::BAD_REQUEST, "the body is not a notification in JSON")
        })?;
        let instance = notification.event.and_then(|event| event.child?.instance);
        let size = |instance: &Instance| {
            instance.id.len()
                + instance.name.as_ref().map_or(0, String::len)
                + instance.content.as_ref().map_or(0, |json| json.get().len())
        };
        if let Some(instance) = instance.filter(|instance| size(instance) <= MAX_CONTENT) {
            addressee.try_send(instance).ok();
        }
        Ok(())
    }
}

async fn answer(State(notifications): State<Arc<Notifications>>, request: Request) -> Response {
    let id = request.headers().get("X-M2M-RI").cloned();
    let mut response = match notifications.take(request).await {
        Ok(()) => [("X-M2M-RSC", "2000")].into_response(),
        Err(refusal) => refuse(refusal),
    };
    if let Some(id) = id {
        response.headers_mut().insert("X-M2M-RI", id);
    }
    response
}

fn refuse(refusal: Refusal) -> Response {
    let code = if refusal.status == StatusCode::FORBIDDEN { "4103" } else { "4000" };
    ([("X-M2M-RSC", code)], refusal).into_response()
}

impl Drop for NotificationUrl<'_> {
    fn drop(&mut self) {
        self.notifications.expected.lock().remove(&self.number);
    }
}

/// 128 bits from the system's generator.
pub(crate) fn unguessable() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|error| Diagnostic::new(format!("cannot make a secret: {error}")))?;
    Ok(hex::encode(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_opens_only_its_own_subscription_and_only_while_that_stands() {
        let notifications = Notifications::new(String::new());
        let [first, second] = [(); 2].map(|()| notifications.expect().unwrap().0);
        let url = first.url.clone();
        assert!(notifications.addressee(&url).is_some());
        for foreign in ["/", "/0/", &url[..url.len() - 1], &second.url.replacen("/1/", "/0/", 1)] {
            assert!(notifications.addressee(foreign).is_none(), "{foreign}");
        }
        drop(first);
        assert!(notifications.addressee(&url).is_none());
    }
}
