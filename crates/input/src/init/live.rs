//! Takes a sample of an MQTT topic or an HTTP address.

use super::Hints;
use super::draft::{Draft, written};
use eywa_model::{Diagnostic, Result};

/// A sample that is no file.
#[derive(Default)]
pub(super) struct LiveSample {
    pub name: String,
    /// The node file's line for its input.
    pub input: String,
    pub text: Vec<u8>,
    /// The columns that its topics hold.
    pub captures: Vec<String>,
    /// Its messages come on more than one topic.
    pub has_topics: bool,
    /// Where the last capture names the quantity of a bare value: one such name.
    pub quantity: Option<String>,
}

/// Gives nothing unless `sample` is a URL.
#[cfg_attr(not(all(feature = "mqtt", feature = "poll")), allow(unused_variables))]
pub(super) fn take(sample: &str, hints: &Hints, draft: &mut Draft) -> Option<Result<LiveSample>> {
    Some(match sample.split_once("://")?.0 {
        #[cfg(feature = "mqtt")]
        "mqtt" | "mqtts" => super::topic::sample(sample, hints, draft),
        #[cfg(feature = "poll")]
        "http" | "https" => fetch(sample, hints),
        scheme => Err(Diagnostic::new(format!("this program cannot take a sample by `{scheme}`"))
            .help("give a file, mqtt://HOST/TOPIC or https://HOST/PATH")),
    })
}

/// An inline table of these keys, and of those that the hints have for the input.
#[cfg_attr(not(any(feature = "mqtt", feature = "poll")), expect(dead_code))]
pub(super) fn table(keys: Vec<(&str, toml::Value)>, hints: &Hints) -> String {
    let hinted = hints.input.iter().map(|(key, value)| (&**key, toml::Value::from(&**value)));
    let pairs =
        keys.into_iter().chain(hinted).map(|(key, value)| format!("{key} = {}", written(value)));
    format!("{{ {} }}", pairs.collect::<Vec<_>>().join(", "))
}

/// Reads an input's line as a node file in the present folder would have it.
#[cfg(any(feature = "mqtt", feature = "poll"))]
pub(super) fn parse(line: &str) -> Result<(crate::StreamSpec, crate::TomlFile)> {
    crate::parse_toml(&format!("iri = 's'\n{line}"), "".as_ref())
}

#[cfg(feature = "poll")]
fn fetch(url: &str, hints: &Hints) -> Result<LiveSample> {
    use crate::live::poll::{Fetcher, PollSettings};
    let input =
        format!("poll = {}", table(vec![("url", url.into()), ("every", "1m".into())], hints));
    let fetched = || {
        let (spec, file) = parse(&input)?;
        let Some(poll) = &spec.poll else { return Ok(None) };
        let fetcher = Fetcher::new(&PollSettings::new(poll.get_ref(), &file)?.request)?;
        let answer = crate::live::network::runtime()?.block_on(fetcher.get(&Default::default()));
        answer.map_err(|failure| failure.why)
    };
    let answer = fetched().map_err(|error| Diagnostic { place: None, ..error })?;
    let path =
        url.split(['?', '#']).next().unwrap_or_default().splitn(4, '/').nth(3).unwrap_or_default();
    let name = path.trim_end_matches('/').rsplit('/').next().and_then(|it| it.split('.').next());
    let text = answer.map(|answer| answer.body.into()).unwrap_or_default();
    Ok(LiveSample { name: name.unwrap_or_default().into(), input, text, ..LiveSample::default() })
}
