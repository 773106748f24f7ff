//! Topic filters, as section 4.7 of the MQTT specification defines them.

use mqtt_proto::TopicFilter;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MqttFilter(pub(crate) TopicFilter);

impl MqttFilter {
    /// Gives nothing unless `+` and `#` are whole levels, and `#` is the last.
    pub fn new(text: &str) -> Option<Self> {
        let is_level = |level: &str| level.len() == 1 || !level.contains(['+', '#']);
        TopicFilter::try_from(text).ok().filter(|_| text.split('/').all(is_level)).map(Self)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether a subscription to this filter receives messages of `topic`.
    pub fn matches(&self, topic: &str) -> bool {
        let filter = self.0.shared_filter().unwrap_or(&self.0);
        // Some brokers have prefixes of their own, such as `$queue/`, which they strip from topics.
        let prefixed = filter.strip_prefix('$').and_then(|rest| rest.split_once('/'));
        matches(filter, topic)
            || prefixed.is_some_and(|(prefix, rest)| prefix != "SYS" && matches(rest, topic))
    }
}

fn matches(filter: &str, topic: &str) -> bool {
    if topic.starts_with('$') && filter.starts_with(['+', '#']) {
        return false;
    }
    let mut levels = topic.as_bytes().split(|byte| *byte == b'/');
    for wanted in filter.as_bytes().split(|byte| *byte == b'/') {
        if wanted == b"#" {
            return true;
        }
        if !levels.next().is_some_and(|level| wanted == b"+" || wanted == level) {
            return false;
        }
    }
    levels.next().is_none()
}

#[cfg(test)]
mod tests {
    use super::MqttFilter;

    #[test]
    fn topics_match_as_the_specification_says() {
        for (filter, topic, matches) in [
            ("home/#", "home", true),
            ("home/#", "home/a/b", true),
            ("home/#", "homes", false),
            ("home/+", "home", false),
            ("home/+", "home/", true),
            ("home/+", "home/a/b", false),
            ("+/+", "/a", true),
            ("+", "/a", false),
            ("#", "$SYS/load", false),
            ("$SYS/#", "$SYS/load", true),
            ("$SYS/#", "load", false),
            ("$share/group/home/+", "home/a", true),
            ("$share/group/home/+", "work/a", false),
            ("$queue/home/+", "home/a", true),
        ] {
            assert_eq!(
                MqttFilter::new(filter).unwrap().matches(topic),
                matches,
                "{filter} {topic}"
            );
        }
    }

    #[test]
    fn wildcards_are_whole_levels() {
        for filter in ["", "a+", "a/+b", "a#", "#/a", "a\0", "$share/group"] {
            assert_eq!(MqttFilter::new(filter), None, "{filter}");
        }
    }
}
