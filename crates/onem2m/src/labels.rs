//! A stream's labels: from where its container is, from metadata, and from the container's own.

use crate::address::ResourceAddress;
use crate::content::text_of;
use eywa_model::Labels;
use serde_json::value::RawValue;
use std::collections::{BTreeMap, BTreeSet};

const MAX_LABELS: usize = 64;
const MAX_LENGTH: usize = 256;
const SIBLING: &str = "xx";
const SHARED: &str = "metadata";

/// The containers whose latest instance may describe this one. The later has the last word.
pub(crate) fn describers(container: &ResourceAddress) -> [ResourceAddress; 2] {
    let application = container.cse.root().child(container.path.first().map_or("", |name| name));
    [application.child(SHARED), container.parent().child(&format!("{SIBLING}{}", container.name()))]
}

/// Whether a container describes others among `all`, and so holds no readings.
pub(crate) fn is_metadata(container: &ResourceAddress, all: &BTreeSet<ResourceAddress>) -> bool {
    let described = container.name().strip_prefix(SIBLING);
    described.is_some_and(|name| all.contains(&container.parent().child(name)))
        || (container.path.len() == 2 && container.name() == SHARED)
}

/// The members of a JSON object that hold a string, a number or a boolean.
pub(crate) fn of_metadata(content: &RawValue) -> Labels {
    let (text, mut labels) = (text_of(content), Labels::new());
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(&text).unwrap_or_default();
    for (key, value) in members {
        if !value.get().starts_with(['{', '[', 'n']) {
            add(&mut labels, &key, &text_of(value));
        }
    }
    labels
}

pub(crate) fn of_container<'a>(
    container: &ResourceAddress,
    metadata: impl IntoIterator<Item = &'a Labels>,
    own: &[String],
) -> Labels {
    let mut labels = Labels::new();
    add(&mut labels, "cse", &container.cse.id);
    add(&mut labels, "container", container.name());
    if let [application, _, ..] = container.path.as_slice() {
        add(&mut labels, "ae", application);
    }
    metadata.into_iter().flatten().for_each(|(key, value)| add(&mut labels, key, value));
    for label in own {
        let (key, value) = label.split_once([':', '=']).unwrap_or((label, ""));
        add(&mut labels, key.trim(), value.trim());
    }
    labels
}

fn add(labels: &mut Labels, key: &str, value: &str) {
    let is_plain = |text: &str| text.len() <= MAX_LENGTH && !text.contains(char::is_control);
    let fits = labels.len() < MAX_LABELS || labels.contains_key(key);
    if fits && !key.is_empty() && is_plain(key) && is_plain(value) {
        labels.insert(key.into(), value.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::address::Cse;

    fn at(path: &str) -> ResourceAddress {
        Cse::new("id", "cse").unwrap().resolve(&format!("cse/{path}")).unwrap()
    }

    #[test]
    fn the_most_specific_label_wins() {
        let json = r#""{\"unit\": \"F\", \"floor\": 2, \"parts\": [1], \"none\": null}""#;
        let metadata = of_metadata(serde_json::from_str(json).unwrap());
        let own = ["unit:C", "home=http://example.org", "outdoor"].map(String::from);
        let labels = of_container(&at("app/temp"), [&metadata], &own);
        let labels: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        assert_eq!(
            labels.join(" "),
            "ae=app container=temp cse=id floor=2 home=http://example.org outdoor= unit=C"
        );
    }

    #[test]
    fn labels_are_limited_in_number_and_length() {
        let odd = ["bell:\u{7}".to_owned(), format!("long:{}", "x".repeat(MAX_LENGTH + 1))];
        let own: Vec<_> = odd.into_iter().chain((0..500).map(|n| format!("k{n}:v"))).collect();
        let labels = of_container(&at("app/temp"), [], &own);
        assert_eq!(labels.len(), MAX_LABELS);
        assert!(!labels.contains_key("bell") && !labels.contains_key("long"));
    }

    #[test]
    fn a_container_is_metadata_only_beside_what_it_describes() {
        let paths = ["app/temp", "app/xxtemp", "app/xxl", "app/metadata", "app/temp/metadata"];
        let all = paths.map(at).into();
        assert_eq!(
            paths.map(|path| is_metadata(&at(path), &all)),
            [false, true, false, true, false]
        );
    }
}
