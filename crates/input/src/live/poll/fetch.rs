//! One request of a polled address.

use crate::live::PollSpec;
use crate::live::network::{DeclaredIdentity, SecretVariable};
use crate::toml_file::TomlFile;
use axum::body::{Body, Bytes};
use axum::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use axum::http::{Request, Response, StatusCode, Uri};
use eywa_http::{Client, Proxy, is_loopback, retry_after, root_cause};
use eywa_model::{Diagnostic, Place, Result};
use flate2::read::MultiGzDecoder;
use serde::{Deserialize, Serialize};
use std::io::Read;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

const MAX_BODY: usize = 16 << 20;
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 5;
/// A server cannot ask for a longer pause than this.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub(crate) struct FetchSettings {
    url: Uri,
    place: Place,
    headers: HeaderMap,
    token: Option<SecretVariable>,
    ca: Option<PathBuf>,
    identity: Option<DeclaredIdentity>,
}

pub(crate) struct Fetcher {
    client: Client,
    url: Uri,
    shown: String,
    headers: HeaderMap,
}

/// What lets the server say that nothing has changed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Validators {
    etag: Option<String>,
    last_modified: Option<String>,
}

pub(crate) struct PolledResponse {
    pub body: Bytes,
    pub validators: Validators,
}

pub(crate) struct PollFailure {
    pub why: Diagnostic,
    /// How long the server asks to be left alone.
    pub pause: Duration,
}

/// The URL and the headers may hold secrets.
impl std::fmt::Debug for FetchSettings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&shown(&self.url))
    }
}

impl FetchSettings {
    /// No error repeats the URL or a header's value.
    pub fn new(spec: &PollSpec, file: &TomlFile) -> Result<Self> {
        let is_web =
            |url: &Uri| matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some();
        let url = spec.url.get_ref().parse().ok().filter(is_web).ok_or_else(|| {
            file.error(&spec.url, "this is not an HTTP address")
                .help("write it as https://HOST/PATH, with %20 for a space")
        })?;
        let mut headers = HeaderMap::new();
        for (name, value) in &spec.headers {
            let both =
                HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.get_ref()).ok());
            let (name, mut value) = both.ok_or_else(|| {
                file.error(value, "this is not an HTTP header")
                    .help("write its name and value in ASCII")
            })?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        if url.scheme_str() == Some("http") {
            file.forbid(&spec.ca, "ca", "needs an https:// URL")?;
            file.forbid(&spec.cert, "cert", "needs an https:// URL")?;
            if !url.host().is_some_and(is_loopback) {
                file.forbid(&spec.token_env, "token_env", "needs an https:// URL")?;
            }
        }
        Ok(Self {
            url,
            place: file.place(spec.url.span()),
            headers,
            token: SecretVariable::new(&spec.token_env, file),
            ca: spec.ca.as_ref().map(|ca| file.existing(ca)).transpose()?,
            identity: DeclaredIdentity::new(&spec.cert, &spec.key, file)?,
        })
    }
}

impl Fetcher {
    pub fn new(settings: &FetchSettings) -> Result<Self> {
        let FetchSettings { url, place, token, ca, identity, .. } = settings;
        let blame = |message: String| Diagnostic::new(message).at(place.clone());
        let mut headers = settings.headers.clone();
        if let Some(token) = token {
            let value = HeaderValue::try_from(format!("Bearer {}", token.read()?));
            let mut value = value.map_err(|_| blame("the token is not ASCII text".into()))?;
            value.set_sensitive(true);
            headers.insert(header::AUTHORIZATION, value);
        }
        headers.entry(header::ACCEPT_ENCODING).or_insert(HeaderValue::from_static("gzip"));
        let identity = identity.as_ref().map(DeclaredIdentity::files);
        let client = Proxy::beyond_loopback(url)
            .and_then(|proxy| Client::new(url, proxy, ca.as_deref(), identity));
        let client = client.map_err(|error| blame(error.to_string()))?;
        Ok(Self { client, url: url.clone(), shown: shown(url), headers })
    }

    pub fn address(&self) -> &Uri {
        &self.url
    }

    pub fn shown(&self) -> &str {
        &self.shown
    }

    /// Gives no answer if the server says that nothing has changed.
    pub async fn get(&self, known: &Validators) -> Result<Option<PolledResponse>, PollFailure> {
        let timed = tokio::time::timeout(PATIENCE, self.follow(known)).await;
        timed.unwrap_or_else(|_| {
            Err(self.failure(format!("no whole answer came within {PATIENCE:?}")))
        })
    }

    /// A redirect is followed only on the same server, so that no secret goes to another.
    async fn follow(&self, known: &Validators) -> Result<Option<PolledResponse>, PollFailure> {
        let mut url = self.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send(&url, known).await?;
            let (status, headers) = (response.status(), response.headers());
            let location = headers.get(header::LOCATION).and_then(|value| value.to_str().ok());
            match (status, location) {
                (StatusCode::NOT_MODIFIED | StatusCode::NO_CONTENT, _) => return Ok(None),
                (StatusCode::OK, _) => return self.read(response).await.map(Some),
                (_, Some(location)) if status.is_redirection() => {
                    url = self.redirect(&url, location)?
                }
                _ => {
                    let pause = retry_after(headers, SystemTime::now()).unwrap_or_default();
                    let failure = self.failure(format!("it answers {status}"));
                    return Err(PollFailure { pause: pause.min(LONGEST_PAUSE), ..failure });
                }
            }
        }
        Err(self.failure("it redirects again and again".into()))
    }

    async fn send(&self, url: &Uri, known: &Validators) -> Result<Response<Body>, PollFailure> {
        let mut request = Request::new(Bytes::new());
        (*request.uri_mut(), *request.headers_mut()) = (url.clone(), self.headers.clone());
        // A date counts only seconds, so it is sent only where there is no tag.
        let condition = known.etag.as_ref().map(|tag| (header::IF_NONE_MATCH, tag));
        let since = || known.last_modified.as_ref().map(|date| (header::IF_MODIFIED_SINCE, date));
        if let Some((name, value)) = condition.or_else(since) {
            request
                .headers_mut()
                .extend(HeaderValue::try_from(value).ok().map(|value| (name, value)));
        }
        self.client.send(request).await.map_err(|error| self.failure(error.to_string()))
    }

    fn redirect(&self, from: &Uri, location: &str) -> Result<Uri, PollFailure> {
        let resolved = oxiri::Iri::parse_unchecked(from.to_string()).resolve(location).ok();
        let to: Option<Uri> = resolved.and_then(|iri| iri.as_str().parse().ok());
        let server =
            |url: &Uri| (url.scheme().cloned(), url.host().map(str::to_lowercase), url.port_u16());
        match to {
            Some(to) if server(&to) == server(from) => Ok(to),
            Some(to) => {
                let PollFailure { why, pause } =
                    self.failure(format!("it redirects to {}", shown(&to)));
                Err(PollFailure {
                    why: why.help("if you trust that server, write its address as `url`"),
                    pause,
                })
            }
            None => Err(self.failure("it redirects to no valid address".into())),
        }
    }

    async fn read(&self, response: Response<Body>) -> Result<PolledResponse, PollFailure> {
        let (head, body) = response.into_parts();
        let text = |name| {
            Some(head.headers.get(name)?.to_str().ok()?.to_owned()).filter(|it| it.len() <= 512)
        };
        // Within the second of the answer the document may change again, under the same date.
        let last_modified =
            text(header::LAST_MODIFIED).filter(|it| Some(it) != text(header::DATE).as_ref());
        let validators = Validators { etag: text(header::ETAG), last_modified };
        let too_large =
            || self.failure(format!("its answer is larger than {} MiB", MAX_BODY >> 20));
        let mut body =
            axum::body::to_bytes(body, MAX_BODY).await.map_err(|error| {
                match root_cause(&error) {
                    cause if cause.contains("length limit") => too_large(),
                    cause => self.failure(cause),
                }
            })?;
        if body.starts_with(&[0x1f, 0x8b]) {
            let mut plain = Vec::new();
            let read =
                MultiGzDecoder::new(&body[..]).take(MAX_BODY as u64 + 1).read_to_end(&mut plain);
            read.map_err(|error| self.failure(error.to_string()))?;
            body = plain.into();
        }
        if body.len() > MAX_BODY {
            Err(too_large())
        } else {
            Ok(PolledResponse { body, validators })
        }
    }

    fn failure(&self, cause: String) -> PollFailure {
        let why = Diagnostic::new(format!("cannot fetch {}: {cause}", self.shown));
        PollFailure {
            why: why.help("check the address, and what the server needs to let you in"),
            pause: Duration::ZERO,
        }
    }
}

/// Only the server, since a login, a path and a query can all hold a key.
fn shown(url: &Uri) -> String {
    let port = url.port_u16().map(|port| format!(":{port}")).unwrap_or_default();
    format!("{}://{}{port}", url.scheme_str().unwrap_or_default(), url.host().unwrap_or_default())
}
