//! Topics, URLs and bodies as Jinja templates, in which a value stays text.
//!
//! A template first writes each value as JSON, and says which parts of its output are values. Each
//! of those is then escaped for the place where it stands. So no filter, not even `safe`, lets a
//! value add a topic level, a path or a key.

use minijinja::{Environment, ErrorKind, OutputSpanKind, Value, value::ValueKind};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value as Json;

const NAME: &str = "template";
/// Compiling recurses as deeply as an expression is long.
const LONGEST: usize = 8192;
/// It bounds a rendering to about this many steps, and 64 times as many bytes.
const FUEL: u64 = 1_000_000;
const DEEPEST_VALUE: usize = 32;

const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// Topics that begin with `$` are the broker's.
const IN_TOPIC: &[char] = &['/', '+', '#', '%', '$'];

/// What a template makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TemplateSyntax {
    Topic,
    /// The path and the query of a URL.
    Url,
    Json,
    /// A body of `key=value&…`.
    Form,
    /// Text in which no value has a line break or another control character.
    Text,
}

pub(super) struct OutputTemplate {
    environment: Environment<'static>,
    pub syntax: TemplateSyntax,
}

impl TemplateSyntax {
    /// That of a body which nothing else is known about: JSON if it begins as an object or a list.
    pub fn of_body(mut body: &str) -> Self {
        while let Some((_, end)) = [("{%", "%}"), ("{#", "#}")]
            .into_iter()
            .find(|(begin, _)| body.trim_start().starts_with(begin))
        {
            body = body.split_once(end).map_or("", |(_, rest)| rest);
        }
        let body = body.trim_start();
        // `[{{ room }}] is hot` is no list.
        let is_list = body.starts_with('[')
            && (body.trim_end().ends_with(']') || body.trim_end().ends_with("%}"))
            && !body[1..].trim_start().starts_with(char::is_alphabetic);
        if body.starts_with('{') && !body.starts_with("{{") || is_list {
            Self::Json
        } else {
            Self::Text
        }
    }
}

impl OutputTemplate {
    pub fn has_tags(text: &str) -> bool {
        text.contains("{{") || text.contains("{%")
    }

    /// `names` are those that it may use.
    pub fn new(source: &str, syntax: TemplateSyntax, names: &[&str]) -> Result<Self, String> {
        if source.len() > LONGEST {
            return Err(format!("a template can have at most {LONGEST} bytes"));
        }
        let mut environment = Environment::new();
        environment.set_debug(false);
        environment.set_fuel(Some(FUEL));
        environment.set_formatter(|out, _, value| {
            Ok(write!(out, "{}", to_json(value, 0, &mut { FUEL })?)?)
        });
        environment.add_filter("local", local_name);
        environment.add_template_owned(NAME, source.to_owned()).map_err(explain)?;
        let used = environment.get_template(NAME).map_err(explain)?.undeclared_variables(false);
        let is_global = |name: &str| environment.globals().any(|(global, _)| global == name);
        if let Some(name) =
            used.iter().filter(|own| !names.contains(&&***own) && !is_global(own)).min()
        {
            return Err(format!(
                "a template uses `{name}`, and can use only: {}",
                names.join(", ")
            ));
        }
        Ok(Self { environment, syntax })
    }

    pub fn render(&self, values: &Value) -> Result<String, String> {
        let template = self.environment.get_template(NAME).map_err(explain)?;
        let (output, spans) = template.render_with_spans(values).map_err(explain)?;
        let (mut text, mut string) = (String::new(), JsonString::default());
        for span in spans {
            let part = &output[span.output_range()];
            if span.kind() == OutputSpanKind::Raw {
                string.read(part);
                match self.syntax {
                    TemplateSyntax::Topic => text += &percent_decode_str(part).decode_utf8_lossy(),
                    _ => text += part,
                }
                continue;
            }
            let value = serde_json::from_str(part).unwrap_or_else(|_| Json::from(part));
            let own = match &value {
                Json::Null => String::new(),
                Json::String(own) => own.clone(),
                other => other.to_string(),
            };
            let is_in_path = self.syntax == TemplateSyntax::Url && !text.contains('?');
            if own.is_empty() && (is_in_path || self.syntax == TemplateSyntax::Topic) {
                let source = template.source().get(span.source_range()).unwrap_or_default();
                return Err(format!("`{source}` has no value for the message's address"));
            }
            match self.syntax {
                TemplateSyntax::Url if is_in_path && matches!(&*own, "." | "..") => {
                    return Err(format!("the value `{own}` cannot be a part of a path"));
                }
                TemplateSyntax::Url | TemplateSyntax::Form => {
                    text.extend(utf8_percent_encode(&own, IN_URL))
                }
                TemplateSyntax::Topic => own.chars().for_each(|c| push_to_topic(&mut text, c)),
                TemplateSyntax::Json if string.is_escaping => {
                    return Err("a value follows a `\\`".into());
                }
                TemplateSyntax::Json if string.is_open => {
                    let quoted = Json::String(own).to_string();
                    text += &quoted[1..quoted.len() - 1];
                }
                TemplateSyntax::Json => text += &value.to_string(),
                TemplateSyntax::Text => text += &eywa_format::printable(&own),
            }
        }
        if self.syntax == TemplateSyntax::Json && !text.trim().is_empty() {
            let checked = serde_json::from_str::<serde::de::IgnoredAny>(&text);
            checked.map_err(|error| format!("the body is no JSON: {error}"))?;
        }
        Ok(text)
    }
}

/// Follows a JSON text, to tell whether it has come to the inside of a string.
#[derive(Default)]
struct JsonString {
    is_open: bool,
    is_escaping: bool,
}

impl JsonString {
    fn read(&mut self, text: &str) {
        for byte in text.bytes() {
            if !std::mem::take(&mut self.is_escaping) {
                self.is_open ^= byte == b'"';
                self.is_escaping = self.is_open && byte == b'\\';
            }
        }
    }
}

/// A broker may hang up on a topic that has a control character or a noncharacter.
fn push_to_topic(topic: &mut String, c: char) {
    let is_noncharacter = matches!(c, '\u{FDD0}'..='\u{FDEF}') || u32::from(c) & 0xFFFE == 0xFFFE;
    if IN_TOPIC.contains(&c) || c.is_control() || is_noncharacter {
        topic.extend(utf8_percent_encode(c.encode_utf8(&mut [0; 4]), NON_ALPHANUMERIC));
    } else {
        topic.push(c);
    }
}

/// The last part of an IRI, as it was before a mapping percent-encoded it.
fn local_name(iri: &str) -> String {
    let last = iri.rsplit(['/', '#', ':']).next().unwrap_or_default();
    percent_decode_str(last).decode_utf8_lossy().into_owned()
}

fn explain(error: minijinja::Error) -> String {
    let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
    format!("a template has failed: {}{detail}", error.kind())
}

pub(super) fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::from(()),
        Json::Bool(truth) => Value::from(*truth),
        Json::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Value::from),
        Json::String(text) => Value::from(text),
        Json::Array(items) => items.iter().map(from_json).collect(),
        Json::Object(members) => {
            Value::from_pairs(members.iter().map(|(key, value)| (key, from_json(value))))
        }
    }
}

/// Lists can share their items, and so be far larger than the fuel that they cost. `room` counts
/// down the items that may still come.
fn to_json(value: &Value, depth: usize, room: &mut u64) -> Result<Json, minijinja::Error> {
    *room = room.checked_sub(1).filter(|_| depth <= DEEPEST_VALUE).ok_or_else(|| {
        minijinja::Error::new(ErrorKind::InvalidOperation, "a value is too large")
    })?;
    Ok(match value.kind() {
        ValueKind::Undefined | ValueKind::None => Json::Null,
        ValueKind::Bool => value.is_true().into(),
        ValueKind::Number if value.is_integer() => value.as_i64().map_or(Json::Null, Json::from),
        ValueKind::Number => f64::try_from(value.clone())?.into(),
        ValueKind::Seq | ValueKind::Iterable => value
            .try_iter()?
            .map(|item| to_json(&item, depth + 1, room))
            .collect::<Result<_, _>>()?,
        ValueKind::Map => {
            let member = |key: Value| {
                Ok((key.to_string(), to_json(&value.get_item(&key)?, depth + 1, room)?))
            };
            Json::Object(value.try_iter()?.map(member).collect::<Result<_, minijinja::Error>>()?)
        }
        _ => {
            let text = value.to_string();
            *room = room.saturating_sub(text.len() as u64 / 64);
            text.into()
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn render(
        source: &str,
        syntax: TemplateSyntax,
        value: impl Into<Json>,
    ) -> Result<String, String> {
        OutputTemplate::new(source, syntax, &["v"])?.render(&from_json(&json!({"v": value.into()})))
    }

    #[test]
    fn a_value_is_escaped_for_its_place() {
        let topic = render("a/{{ v }}/set", TemplateSyntax::Topic, "my lamp/+#å");
        assert_eq!(topic.unwrap(), "a/my lamp%2F%2B%23å/set");
        let url = render("/a/{{ v | safe }}?b={{ v }}", TemplateSyntax::Url, "../c?d&e");
        assert_eq!(url.unwrap(), "/a/..%2Fc%3Fd%26e?b=..%2Fc%3Fd%26e");
        let body =
            render(r#"{"a": {{ v }}, "b": "\"{{ v }}"}"#, TemplateSyntax::Json, "\", \"c\": \"");
        assert_eq!(body.unwrap(), r#"{"a": "\", \"c\": \"", "b": "\"\", \"c\": \""}"#);
        assert_eq!(
            render(r#"{"a": {{ v * 2 }}}"#, TemplateSyntax::Json, 1.25).unwrap(),
            r#"{"a": 2.5}"#
        );
        assert_eq!(
            render("{{ v | local }}!", TemplateSyntax::Text, "urn:a/b%20c%0A").unwrap(),
            "b c\\n!"
        );
    }

    #[test]
    fn a_value_that_would_change_an_address_is_refused() {
        for (syntax, value) in [
            (TemplateSyntax::Url, json!("..")),
            (TemplateSyntax::Url, json!("")),
            (TemplateSyntax::Topic, Json::Null),
        ] {
            assert!(render("/a/{{ v }}/b", syntax, value).is_err());
        }
    }

    #[test]
    fn random_values_never_change_the_shape_of_what_is_made() {
        let mut rng = fastrand::Rng::with_seed(1);
        let pieces =
            ["\"", "\\", "/", "+", "#", "%", "2F", "{{", "}", ",", ":", "\n", "\0", "?", "a", "é"];
        for _ in 0..2000 {
            let value: String =
                (0..rng.usize(1..8)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            let body = render(r#"{"a": {{ v }}, "b": "<{{ v }}>"}"#, TemplateSyntax::Json, &*value)
                .unwrap();
            assert_eq!(
                body.parse::<Json>().unwrap(),
                json!({"a": value, "b": format!("<{value}>")})
            );
            for syntax in [TemplateSyntax::Topic, TemplateSyntax::Url] {
                let made = render("{{ v }}", syntax, &*value).unwrap();
                assert!(!made.contains(['/', '+', '#', '\0']), "{made}");
                assert_eq!(percent_decode_str(&made).decode_utf8().unwrap(), value);
            }
        }
    }

    #[test]
    fn mistakes_and_endless_work_are_errors() {
        let error = |source: &str| render(source, TemplateSyntax::Json, 1).unwrap_err();
        assert!(error("{{ w }}").contains("uses `w`"));
        assert!(error("{{ v").contains("syntax"));
        assert!(error("{\"a\": }").contains("no JSON"));
        let loops = "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}";
        assert!(error(loops).contains("fuel"));
        let doubled =
            "{% set a = [v] * 999 %}{% set a = [a] * 999 %}{% set a = [a] * 999 %}{{ [a] * 999 }}";
        assert!(error(doubled).contains("too large"));
    }

    #[test]
    fn a_body_is_json_if_it_begins_as_an_object_or_a_list() {
        for body in [r#" {"a": 1}"#, r#"{% if v %}{"a": 1}{% endif %}"#, "[{{ v }}]"] {
            assert_eq!(TemplateSyntax::of_body(body), TemplateSyntax::Json, "{body}");
        }
        for body in ["{{ v }} is hot", "[{{ v }}] is hot", "[hot] [{{ v }}]", "ON"] {
            assert_eq!(TemplateSyntax::of_body(body), TemplateSyntax::Text, "{body}");
        }
    }
}
