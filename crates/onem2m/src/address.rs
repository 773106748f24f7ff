//! Names of CSEs and of their resources.
//!
//! A CSE supplies most of them, so they are kept as lists of names, and each is percent-encoded
//! on its way out. No name can make a request leave the configured server, or an IRI its base.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use std::fmt;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const MAX_LENGTH: usize = 1024;

/// A CSE: its ID, and the name of its root resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Cse {
    pub id: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ResourceAddress {
    pub cse: Cse,
    /// The names below the root resource.
    pub path: Vec<String>,
}

pub(crate) fn encoded(name: &str) -> PercentEncode<'_> {
    utf8_percent_encode(name, RESERVED)
}

fn is_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && name.len() <= MAX_LENGTH && !name.contains(char::is_control)
}

/// What follows the last slash. The rest of a CSE's address may be a host, which is never used.
pub(crate) fn last_name(address: &str) -> Option<&str> {
    address.rsplit('/').next().filter(|name| is_name(name))
}

impl Cse {
    pub fn new(id: &str, base: &str) -> Option<Self> {
        Some(Self { id: last_name(id)?.into(), name: last_name(base)?.into() })
    }

    pub fn root(&self) -> ResourceAddress {
        ResourceAddress { cse: self.clone(), path: Vec::new() }
    }

    /// Reads a structured address that a discovery gave, unless it lies outside this CSE.
    pub fn resolve(&self, text: &str) -> Option<ResourceAddress> {
        let mut names = text.split('/');
        // `//provider/id/name/...`, `/id/name/...` or `name/...`
        let before_id = if text.starts_with("//") { 3 } else { 1 };
        if text.len() > MAX_LENGTH || (text.starts_with('/') && names.nth(before_id)? != self.id) {
            return None;
        }
        names.next().filter(|name| *name == self.name)?;
        let path = names.map(|name| is_name(name).then(|| name.to_owned()));
        let path: Vec<_> = path.collect::<Option<_>>()?;
        (!path.is_empty()).then(|| ResourceAddress { cse: self.clone(), path })
    }
}

impl ResourceAddress {
    pub fn name(&self) -> &str {
        self.path.last().unwrap_or(&self.cse.name)
    }

    pub fn child(&self, name: &str) -> Self {
        let mut child = self.clone();
        child.path.push(name.into());
        child
    }

    pub fn parent(&self) -> Self {
        let mut parent = self.clone();
        parent.path.pop();
        parent
    }

    /// The end of a container's IRI. It is the same through whichever CSE the container is reached.
    pub fn iri_path(&self) -> String {
        let names = std::iter::once(&self.cse.id).chain(&self.path);
        names.map(|name| encoded(name).to_string()).collect::<Vec<_>>().join("/")
    }
}

/// As the path of a request, which the configured CSE forwards if it is meant for another.
impl fmt::Display for ResourceAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("/~")?;
        let mut names = [&self.cse.id, &self.cse.name].into_iter().chain(&self.path);
        names.try_for_each(|name| write!(f, "/{}", encoded(name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(text: &str) -> Option<ResourceAddress> {
        Cse::new("/id-mn", "/id-mn/cse-mn").unwrap().resolve(text)
    }

    #[test]
    fn a_container_has_one_iri_however_it_is_addressed() {
        for text in ["cse-mn/a/b", "/id-mn/cse-mn/a/b", "//example.org/id-mn/cse-mn/a/b"] {
            assert_eq!(resolve(text).unwrap().iri_path(), "id-mn/a/b");
        }
    }

    #[test]
    fn addresses_outside_the_cse_are_not_followed() {
        let outside =
            ["http://example.org/cse-mn/a", "/id-x/cse-mn/a", "cse-mn/../a", "cse-mn//a", "cse-mn"];
        assert_eq!(outside.map(resolve), [const { None }; 5]);
    }

    #[test]
    fn names_stay_names_in_a_request() {
        let address = resolve("cse-mn/a b?rcn=1#{x}>").unwrap();
        assert_eq!(address.to_string(), "/~/id-mn/cse-mn/a%20b%3Frcn%3D1%23%7Bx%7D%3E");
        let cse = Cse::new("/id-x", "http://example.org:8080/cse-x").unwrap();
        assert_eq!(cse.root().to_string(), "/~/id-x/cse-x");
    }
}
