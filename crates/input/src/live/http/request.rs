//! Checks one request, and answers it once its rows are stored.

use crate::live::intake::{IntakeTally, MAX_MESSAGE};
use axum::Router;
use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use eywa_http::{Access, AccessToken, Guard, Refusal, read_body};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

/// A body, its content type, and the way to tell its sender what became of it.
pub(super) type Post = (Bytes, Option<String>, oneshot::Sender<IntakeTally>);

pub(super) fn router(posts: mpsc::Sender<Post>) -> Router {
    let misdirected = |status| async move || refuse(Refusal::new(status, "POST rows to /"));
    Router::new()
        .route("/", post(take).fallback(misdirected(StatusCode::METHOD_NOT_ALLOWED)))
        .fallback(misdirected(StatusCode::NOT_FOUND))
        .with_state(posts)
}

pub(super) fn guard(token: Option<AccessToken>) -> Guard {
    let access = match token {
        Some(token) => Access::Bearer { token, is_public: |_| false },
        None => Access::Loopback,
    };
    Guard { access, serves_pages: false, refuse }
}

async fn take(State(posts): State<mpsc::Sender<Post>>, request: Request) -> Response {
    match store(&posts, request).await {
        Ok(IntakeTally { accepted, first_fault: None, .. }) => {
            answer(StatusCode::OK, &json!({ "accepted": accepted, "rejected": 0 }))
        }
        Ok(IntakeTally { accepted, rejected, incomplete, first_fault: Some(fault), .. }) => answer(
            StatusCode::UNPROCESSABLE_ENTITY,
            &json!({ "accepted": accepted, "rejected": rejected, "incomplete": incomplete, "error": fault.to_string() }),
        ),
        Err(refusal) => refuse(refusal),
    }
}

async fn store(posts: &mpsc::Sender<Post>, request: Request) -> Result<IntakeTally, Refusal> {
    let encoding = request.headers().get(header::CONTENT_ENCODING);
    if encoding.is_some_and(|encoding| encoding != "identity") {
        return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "send the body uncompressed"));
    }
    let content_type = request
        .headers()
        .get(header::CONTENT_TYPE)
        .and_then(|kind| kind.to_str().ok())
        .map(str::to_owned);
    let body = read_body(request.into_body(), MAX_MESSAGE).await?;
    let stopping = || Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the source is stopping");
    let (reply, tally) = oneshot::channel();
    posts.send((body, content_type, reply)).await.map_err(|_| stopping())?;
    tally.await.map_err(|_| stopping())
}

fn refuse(Refusal { status, message }: Refusal) -> Response {
    answer(status, &json!({ "error": message }))
}

fn answer(status: StatusCode, body: &Value) -> Response {
    (status, [(header::CONTENT_TYPE, "application/json")], format!("{body}\n")).into_response()
}
