//! `${NAME}` in the strings of a node file or an output, which stands for an environment variable.
//!
//! A file is parsed first, so a variable's value stays text: it cannot end its string, add a key
//! or name another variable.

use eywa_model::{Diagnostic, Result};
use std::ops::Range;
use toml::Spanned;
use toml::de::DeValue;

/// One `${NAME}` or `${NAME:-default}` in a text.
pub struct Variable<'a> {
    pub name: &'a str,
    default: Option<&'a str>,
    /// The text before it, with its variables replaced, and the text after it as it is written.
    pub before: &'a str,
    pub after: &'a str,
}

impl Variable<'_> {
    /// As in a shell, the default also takes the place of an empty value.
    pub fn value(&self) -> Option<String> {
        let value = std::env::var(self.name).ok();
        let value = value.filter(|value| !value.is_empty() || self.default.is_none());
        value.or(self.default.map(String::from))
    }
}

/// Replaces the variables in all strings. An error comes with the span of its string.
pub(crate) fn expand_all(
    value: &mut Spanned<DeValue<'_>>,
) -> Result<(), (Range<usize>, Diagnostic)> {
    let span = value.span();
    match value.get_mut() {
        DeValue::String(text) if text.contains("${") => {
            *text = expand_variables(text, from_environment).map_err(|error| (span, error))?.into();
            Ok(())
        }
        DeValue::Array(items) => items.iter_mut().try_for_each(expand_all),
        DeValue::Table(table) => table.iter_mut().try_for_each(|(_, value)| expand_all(value)),
        _ => Ok(()),
    }
}

fn from_environment(variable: &Variable<'_>) -> Result<String> {
    let name = variable.name;
    variable.value().ok_or_else(|| {
        Diagnostic::new(format!("the environment variable {name} is not set"))
            .help(format!("set it before starting, or give a default: ${{{name}:-VALUE}}"))
    })
}

/// Puts what `value` gives in the place of each variable. `$${` is the text `${`.
pub fn expand_variables(
    mut text: &str,
    value: impl Fn(&Variable<'_>) -> Result<String>,
) -> Result<String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${") {
        expanded += before;
        text = rest;
        if before.ends_with('$') {
            expanded.push('{');
            continue;
        } else if rest.starts_with(['{', '%']) {
            // It is a dollar sign before a template's tag.
            expanded += "${";
            continue;
        }
        let (inside, after) = rest.split_once('}').unwrap_or_default();
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(a, b)| (a, Some(b)));
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        {
            return Err(Diagnostic::new("a `${` does not start a variable")
                .help("write ${NAME} or ${NAME:-default}, and $${ for the text `${`"));
        }
        let value = value(&Variable { name, default, before: &expanded, after })?;
        expanded += &value;
        text = after;
    }
    Ok(expanded + text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_has_its_value_or_its_default() {
        let expand = |text| expand_variables(text, from_environment);
        assert_eq!(expand("${CARGO_PKG_NAME:-x}/${EYWA_UNSET:-y}").unwrap(), "eywa-input/y");
        assert_eq!(expand("$${a} ${{ b }} $c").unwrap(), "${a} ${{ b }} $c");
        for wrong in ["${EYWA_UNSET}", "${}", "${a b}", "${a"] {
            assert!(expand(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn any_text_can_be_escaped_and_no_value_is_expanded_again() {
        let pieces = ["$", "{", "}", "${", ":-", "%", "A", "é"];
        for mut random in crate::table::tests::rounds(5000) {
            let text: String =
                (0..random.usize(..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let expand = |source: &str| expand_variables(source, |_| Ok(text.clone()));
            assert_eq!(expand(&text.replace("${", "$${")).unwrap(), text);
            assert_eq!(expand("${A}${B}").unwrap(), text.repeat(2));
            assert!(expand(&text).is_ok() || text.contains("${"));
        }
    }
}
