//! An `[[onem2m]]` entry of a node file, as it is written and once it is checked.

use crate::address::{Cse, last_name};
use crate::content::InstanceContent;
use axum::http::Uri;
use eywa_input::parts::{DeclaredIdentity, Listen, SecretVariable};
use eywa_input::parts::{declared_type, duration, positive_duration, scalar};
use eywa_input::{Spanned, TomlFile};
use eywa_model::{Duration, Iri, Labels, Place, Result};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// A spooled stream holds two open files, and a process may usually have 1024.
const MAX_CONTAINERS: usize = 400;

type EntryKey<T> = Option<Spanned<T>>;

/// An `[[onem2m]]` entry. [`CseSettings::new`] checks it.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    url: Spanned<String>,
    originator: EntryKey<String>,
    #[serde(default)]
    remote: Vec<Spanned<String>>,
    base: EntryKey<String>,
    #[serde(default)]
    content: Vec<ContentSpec>,
    notify: Option<NotifySpec>,
    scan: EntryKey<toml::Value>,
    check: EntryKey<toml::Value>,
    lateness: EntryKey<toml::Value>,
    lease: EntryKey<toml::Value>,
    max_containers: Option<usize>,
    token_env: EntryKey<String>,
    ca: EntryKey<String>,
    cert: EntryKey<String>,
    key: EntryKey<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct ContentSpec {
    #[serde(default)]
    labels: BTreeMap<String, Spanned<toml::Value>>,
    r#type: Spanned<String>,
    field: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct NotifySpec {
    listen: Spanned<toml::Value>,
    url: EntryKey<String>,
    cert: EntryKey<String>,
    key: EntryKey<String>,
}

/// A checked `[[onem2m]]` entry.
#[derive(Debug)]
pub struct CseSettings {
    pub(crate) place: Place,
    /// The URL up to the name of the root resource.
    pub(crate) server: String,
    pub(crate) root: String,
    pub(crate) originator: String,
    pub(crate) remote: Vec<Cse>,
    pub(crate) base: Iri,
    contents: Vec<(Labels, InstanceContent)>,
    pub(crate) listen: Listen,
    /// How CSEs reach the listener, if not by the address that it listens on.
    pub(crate) notify_url: Option<String>,
    pub(crate) scan: Duration,
    pub(crate) check: Duration,
    pub(crate) lateness: Duration,
    pub(crate) lease: Duration,
    pub(crate) max_containers: usize,
    pub(crate) token: Option<SecretVariable>,
    pub(crate) ca: Option<PathBuf>,
    pub(crate) identity: Option<DeclaredIdentity>,
}

struct Url<'a> {
    text: &'a str,
    path: String,
    has_tls: bool,
    is_loopback: bool,
}

impl CseSettings {
    pub fn new(spec: &Spec, file: &TomlFile) -> Result<Self> {
        let place = file.place(spec.url.span());
        let (server, root) = server(spec, file)?;
        let (listen, notify_url) = match &spec.notify {
            Some(notify) => notify.checked(file)?,
            None => (Listen::anywhere_local(place.clone()), None),
        };
        let period = |key: &EntryKey<toml::Value>, seconds| {
            let usual = Ok(Duration::from_secs(seconds));
            key.as_ref().map_or(usual, |key| positive_duration(key, file))
        };
        let lateness = spec.lateness.as_ref().map(|key| duration(key, file)).transpose()?;
        let base = match &spec.base {
            Some(key) => eywa_syntax::resolve_iri(key.get_ref()).map_err(|e| file.blame(key, e))?,
            None => eywa_syntax::resolve_iri("onem2m/")?,
        };
        Ok(Self {
            originator: originator(&spec.originator, file)?,
            remote: spec.remote.iter().map(|key| remote(key, file)).collect::<Result<_>>()?,
            contents: spec.content.iter().map(|rule| rule.checked(file)).collect::<Result<_>>()?,
            scan: period(&spec.scan, 30)?,
            check: period(&spec.check, 1)?,
            lateness: lateness.unwrap_or(Duration::from_secs(2)),
            lease: period(&spec.lease, 600)?,
            max_containers: spec.max_containers.unwrap_or(MAX_CONTAINERS),
            token: SecretVariable::new(&spec.token_env, file),
            ca: spec.ca.as_ref().map(|ca| file.existing(ca)).transpose()?,
            identity: DeclaredIdentity::new(&spec.cert, &spec.key, file)?,
            place,
            server,
            root,
            base,
            listen,
            notify_url,
        })
    }

    pub(crate) fn url(&self) -> String {
        format!("{}/{}", self.server, self.root)
    }

    /// What the first rule that matches a container's labels declares.
    pub(crate) fn content(&self, labels: &Labels) -> InstanceContent {
        let has = |(key, value)| labels.get(key) == Some(value);
        let rule = self.contents.iter().find(|(wanted, _)| wanted.iter().all(has));
        rule.map(|(_, content)| content.clone()).unwrap_or_default()
    }

    /// How often a lease is renewed. That also brings back what a CSE has forgotten.
    pub(crate) fn renewal(&self) -> std::time::Duration {
        self.scan.to_std().min(self.lease.to_std() / 3)
    }
}

impl ContentSpec {
    fn checked(&self, file: &TomlFile) -> Result<(Labels, InstanceContent)> {
        let labels = self.labels.iter().map(|(key, value)| Ok((key.clone(), scalar(value, file)?)));
        let kind = declared_type(&self.r#type, file)?;
        Ok((labels.collect::<Result<_>>()?, InstanceContent { kind, field: self.field.clone() }))
    }
}

impl NotifySpec {
    fn checked(&self, file: &TomlFile) -> Result<(Listen, Option<String>)> {
        // The token is each subscription's secret, which is part of its URL.
        let identity = DeclaredIdentity::new(&self.cert, &self.key, file)?;
        let listen = Listen::new(&self.listen, true, identity, file)?;
        let Some(key) = &self.url else {
            if listen.address().ip().is_unspecified() {
                return Err(file
                    .error(&self.listen, "this address does not tell a CSE where to notify")
                    .help("add this machine's name, as in url = \"https://gateway:8090\""));
            }
            return Ok((listen, None));
        };
        let url = Url::new(key, file)?;
        if !url.has_tls && !url.is_loopback {
            return Err(file
                .error(key, "notifications would carry their secret over the network unencrypted")
                .help("write an https:// URL"));
        }
        Ok((listen, Some(url.text.into())))
    }
}

impl<'a> Url<'a> {
    /// No error repeats the URL, which may hold a password.
    fn new(key: &'a Spanned<String>, file: &TomlFile) -> Result<Self> {
        let text = key.get_ref().trim_end_matches('/');
        let parts = || {
            let uri: Uri = text.parse().ok().filter(|_| !text.contains(['@', '?', '#']))?;
            let has_tls = uri.scheme_str().filter(|s| matches!(*s, "http" | "https"))? == "https";
            let host = uri.host().filter(|host| !host.is_empty())?;
            if uri.authority()?.as_str() != host {
                uri.port_u16()?;
            }
            let is_loopback = eywa_http::is_loopback(host);
            Some(Self { text, path: uri.path().into(), has_tls, is_loopback })
        };
        parts().ok_or_else(|| {
            file.error(key, "this is not an http:// or https:// URL")
                .help("write it as https://HOST:PORT/PATH, with no user, password or query")
        })
    }
}

fn server(spec: &Spec, file: &TomlFile) -> Result<(String, String)> {
    let url = Url::new(&spec.url, file)?;
    if !url.has_tls {
        file.forbid(&spec.ca, "ca", "needs an https:// URL")?;
        file.forbid(&spec.cert, "cert", "needs an https:// URL")?;
        if !url.is_loopback {
            file.forbid(&spec.token_env, "token_env", "needs an https:// URL")?;
        }
    }
    let split = last_name(&url.path).and_then(|_| url.text.rsplit_once('/'));
    split.map(|(server, root)| (server.into(), root.into())).ok_or_else(|| {
        file.error(&spec.url, "this URL does not end in the name of the CSE")
            .help("write it as in \"http://127.0.0.1:8080/cse-in\"")
    })
}

fn originator(key: &EntryKey<String>, file: &TomlFile) -> Result<String> {
    let Some(key) = key else { return Ok("Ceywa".into()) };
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    // A lone `C` or `S` asks for a new ID each time, which no policy could name.
    match key.get_ref().strip_prefix(['C', 'S']) {
        Some(rest) if !rest.is_empty() && rest.chars().all(is_plain) => Ok(key.get_ref().clone()),
        _ => Err(file
            .error(key, "this is not the ID of an application")
            .help("write C or S, and then letters, digits, `-`, `.` or `_`, as in \"Ceywa\"")),
    }
}

fn remote(key: &Spanned<String>, file: &TomlFile) -> Result<Cse> {
    let names = key.get_ref().strip_prefix('/').and_then(|rest| rest.split_once('/'));
    let names = names.filter(|(_, name)| !name.contains('/'));
    names.and_then(|(id, name)| Cse::new(id, name)).ok_or_else(|| {
        file.error(key, "this is not the address of a CSE")
            .help("write its ID and its name, as in \"/id-mn/cse-mn\"")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use eywa_model::Type;

    const URL: &str = "url = 'http://127.0.0.1:8080/onem2m/cse-in/'\n";

    fn settings(text: &str) -> Result<CseSettings> {
        let (spec, file) = eywa_input::parse_toml(text, "node.toml".as_ref())?;
        CseSettings::new(&spec, &file)
    }

    #[test]
    fn a_url_is_enough_and_the_listener_stays_on_loopback() {
        let settings = settings(URL).unwrap();
        assert_eq!(settings.server, "http://127.0.0.1:8080/onem2m");
        assert_eq!(settings.root, "cse-in");
        assert!(settings.listen.address().ip().is_loopback());
    }

    #[test]
    fn the_first_matching_rule_declares_the_type() {
        let rules = "content = [{ labels.floor = 2, type = 'boolean' }, { type = 'string' }]";
        let settings = settings(&format!("{URL}{rules}")).unwrap();
        let kind = |floor: &str| settings.content(&[("floor".into(), floor.into())].into()).kind;
        assert_eq!([kind("2"), kind("3")], [Type::Boolean, Type::String]);
    }

    #[test]
    fn mistakes_are_explained_at_their_line() {
        let added = [
            ("notify.listen = '0.0.0.0:8090'", "needs a token and TLS"),
            ("notify = { listen = 8090, url = 'http://example.org' }", "unencrypted"),
            ("originator = 'C'", "not the ID of an application"),
            ("originator = \"Ca\\r\\nb\"", "not the ID of an application"),
            ("remote = ['http://example.org/cse']", "not the address of a CSE"),
            ("content = [{ type = 'float' }]", "did you mean `double`"),
            ("scan = '0s'", "longer than zero"),
            ("base = 'a b'", "not an IRI"),
        ];
        let whole = [
            ("\nurl = 'http://127.0.0.1:8080'", "name of the CSE"),
            ("\nurl = 'http://me:hunter2@127.0.0.1/cse'", "no user, password"),
            ("url = 'http://example.org/cse'\ntoken_env = 'TOKEN'", "needs an https://"),
        ];
        let added = added.map(|(line, says)| (format!("{URL}{line}"), says));
        for (text, says) in added.into_iter().chain(whole.map(|(text, says)| (text.into(), says))) {
            let error = settings(&text).unwrap_err().to_string();
            assert!(error.contains(says) && error.contains("node.toml:2:"), "{error}");
            assert!(!error.contains("hunter2"), "{error}");
        }
    }
}
