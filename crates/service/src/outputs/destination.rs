//! What a user says about one output, and what such words may reach.

use eywa_input::{Variable, expand_variables};
use eywa_model::Diagnostic;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::collections::BTreeMap;
use std::fmt;
use std::path::{Component, Path, PathBuf};
use utoipa::ToSchema;

/// What the names of the variables begin with that a service's outputs may read.
const SECRETS: &str = "EYWA_SECRET_";

/// One output. A URL alone stands for one that has no other key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Destination {
    /// Its URL. A topic, and a webhook's path and query, may be templates.
    pub to: String,
    /// Send one message for each result, and not for each report.
    #[serde(default)]
    pub each: bool,
    /// A template for the message.
    pub body: Option<String>,
    /// Have the MQTT broker keep the last message of each topic.
    #[serde(default)]
    pub retain: bool,
    /// More headers for each HTTP request.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
}

/// A setting of a [`Destination`] that only some kinds of output take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Setting {
    Each,
    Body,
    Retain,
    Headers,
}

/// Whose words an output is made from.
#[derive(Clone, Debug)]
pub(crate) enum Trust {
    /// Those of whoever has started this process. They may name any file and any variable.
    Owner,
    /// Those of a user of the API. They may name only files in this folder, and the variables that
    /// are meant for outputs.
    Guest(PathBuf),
    /// The same, for words that are only checked, where the secrets need not be at hand.
    Draft,
}

impl Destination {
    pub(super) fn settings(&self) -> impl Iterator<Item = (Setting, &'static str)> {
        let all = [
            (Setting::Each, "each", self.each),
            (Setting::Body, "body", self.body.is_some()),
            (Setting::Retain, "retain", self.retain),
            (Setting::Headers, "headers", !self.headers.is_empty()),
        ];
        all.into_iter().filter_map(|(setting, name, is_set)| is_set.then_some((setting, name)))
    }

    /// Gives each URL those of this one's settings that its kind of output takes. It fails with the
    /// name of a setting that none takes.
    pub fn shared_by(&self, urls: &[String]) -> Result<Vec<Self>, &'static str> {
        let takes = |url: &String, setting| {
            // The kind of a URL that is all a secret is not known here.
            super::kind_of(url).is_none_or(|kind| kind.takes.contains(&setting))
        };
        let mut settings = self.settings();
        if let Some((_, name)) = settings.find(|(own, _)| !urls.iter().any(|url| takes(url, *own)))
        {
            return Err(name);
        }
        let fitted = |url: &String| Self {
            to: url.clone(),
            each: self.each && takes(url, Setting::Each),
            body: self.body.clone().filter(|_| takes(url, Setting::Body)),
            retain: self.retain && takes(url, Setting::Retain),
            headers: if takes(url, Setting::Headers) {
                self.headers.clone()
            } else {
                BTreeMap::new()
            },
        };
        Ok(urls.iter().map(fitted).collect())
    }
}

impl From<String> for Destination {
    fn from(to: String) -> Self {
        Self { to, ..Self::default() }
    }
}

impl Serialize for Destination {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.settings().next() {
            None => serializer.serialize_str(&self.to),
            Some(_) => Self::serialize(self, serializer),
        }
    }
}

/// An untagged enum would not say which key is wrong.
impl<'de> Deserialize<'de> for Destination {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct UrlOrTable;

        impl<'de> Visitor<'de> for UrlOrTable {
            type Value = Destination;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a URL, or an object that has one as `to`")
            }

            fn visit_str<E>(self, url: &str) -> Result<Destination, E> {
                Ok(url.to_owned().into())
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Destination, A::Error> {
                Destination::deserialize(de::value::MapAccessDeserializer::new(map))
            }
        }

        deserializer.deserialize_any(UrlOrTable)
    }
}

impl Trust {
    /// Puts its variable's value in place of each `${NAME}`. In the login of a URL, the value is
    /// percent-encoded, so that a password may have any character.
    pub(super) fn expand(&self, text: &str) -> Result<String, String> {
        let value = |variable: &Variable<'_>| {
            let value = self.secret(variable).map_err(Diagnostic::new)?;
            let (_, authority) = variable.before.split_once("://").unwrap_or(("", "/"));
            let is_login = !authority.contains(['/', '@'])
                && variable.after.split('/').next().is_some_and(|host| host.contains('@'));
            Ok(match is_login {
                true => utf8_percent_encode(&value, NON_ALPHANUMERIC).to_string(),
                false => value,
            })
        };
        expand_variables(text, value).map_err(crate::status::in_one_line)
    }

    fn secret(
        &self,
        variable @ Variable { name, before, .. }: &Variable<'_>,
    ) -> Result<String, String> {
        if !matches!(self, Self::Owner) && !name.starts_with(SECRETS) {
            return Err(format!(
                "a service reads only variables that begin with {SECRETS}, and not {name}"
            ));
        }
        match (variable.value(), self) {
            (Some(value), _) => Ok(value),
            (_, Self::Draft) => {
                Ok(if before.is_empty() { "http://secret.invalid/" } else { "1" }.to_owned())
            }
            (_, Self::Guest(_)) => Err(format!("the service's environment has no {name}")),
            (_, Self::Owner) => Err(format!("the environment has no {name}")),
        }
    }

    /// Where the file with this name lies.
    pub(super) fn locate(&self, name: &str) -> Result<PathBuf, String> {
        let path = Path::new(name);
        let is_within = path.components().all(|part| matches!(part, Component::Normal(_)));
        match self {
            _ if path.file_name().is_none() => Err("it names no file".to_owned()),
            Self::Owner => std::path::absolute(path).map_err(|error| error.to_string()),
            Self::Guest(folder) if is_within => Ok(folder.join(path)),
            Self::Draft if is_within => Ok(path.to_owned()),
            _ => Err(
                "a service writes only within the folder of its --outputs, so give a name in that"
                    .to_owned(),
            ),
        }
    }
}
