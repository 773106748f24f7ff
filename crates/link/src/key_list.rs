//! A file of public keys that is followed while a node runs, so that keys can be revoked.
//!
//! Each line has a key, then any words about it. A word that starts with `#` begins a comment.

use crate::{Key, LinkError, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

type KeyEntries = BTreeMap<Key, Vec<String>>;

pub struct KeyList {
    path: PathBuf,
    text: String,
    entries: KeyEntries,
}

impl KeyList {
    pub fn read(path: &Path) -> Result<Self> {
        let text = fs::read_to_string(path).map_err(|error| {
            LinkError::new(format!("cannot read the list of keys {}: {error}", path.display()))
                .help("write a file with one public key on each line")
        })?;
        let (entries, errors) = parse(path, &text);
        errors.into_iter().next().map_or(Ok(Self { path: path.into(), text, entries }), Err)
    }

    /// Reads the file again, and gives the keys whose entries changed. A bad line or a missing
    /// file admits nobody, so a mistake cannot keep a revoked key alive.
    pub fn reload(&mut self) -> BTreeSet<Key> {
        let text = fs::read_to_string(&self.path).unwrap_or_default();
        if text == self.text {
            return BTreeSet::new();
        }
        let (entries, errors) = parse(&self.path, &text);
        errors.iter().for_each(|error| tracing::warn!("{error}"));
        tracing::info!("{} now lists {} keys", self.path.display(), entries.len());
        let keys = entries.keys().chain(self.entries.keys());
        let changed = keys.filter(|key| entries.get(key) != self.entries.get(key));
        let changed = changed.copied().collect();
        (self.text, self.entries) = (text, entries);
        changed
    }

    pub fn keys(&self) -> BTreeSet<Key> {
        self.entries.keys().copied().collect()
    }

    /// The words after a key, from all its lines.
    pub fn words(&self, key: &Key) -> &[String] {
        self.entries.get(key).map_or(&[], Vec::as_slice)
    }
}

fn parse(path: &Path, text: &str) -> (KeyEntries, Vec<LinkError>) {
    let (mut entries, mut errors) = (KeyEntries::new(), Vec::new());
    for (number, line) in (1u64..).zip(text.lines()) {
        let mut words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
        match words.next().map(str::parse::<Key>) {
            Some(Ok(key)) => entries.entry(key).or_default().extend(words.map(String::from)),
            Some(Err(error)) => errors.push(LinkError {
                message: format!("{}:{number}: {}", path.display(), error.message),
                ..error
            }),
            None => {}
        }
    }
    (entries, errors)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_stops_a_start_but_not_a_revocation() {
        let (a, b) = (Key([1; 32]), Key([2; 32]));
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, format!("# keys\n{a} http://x/#s # roof\n{b}\n")).unwrap();
        let mut list = KeyList::read(file.path()).unwrap();
        assert_eq!(list.words(&a), ["http://x/#s"]);

        fs::write(&file, format!("{b}\noops\n")).unwrap();
        assert_eq!(list.reload(), [a].into());
        assert_eq!(list.keys(), [b].into());
        assert!(KeyList::read(file.path()).err().unwrap().message.contains(":2: a public key"));
    }
}
