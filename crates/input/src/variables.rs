//! `${NAME}` in the strings of a node file, which stands for an environment variable.
//!
//! The file is parsed first, so a variable's value stays text: it cannot end its string, add a key
//! or name another variable.

use eywa_model::{Diagnostic, Result};
use std::ops::Range;
use toml::Spanned;
use toml::de::DeValue;

/// Replaces the variables in all strings. An error comes with the span of its string.
pub(crate) fn expand_all(
    value: &mut Spanned<DeValue<'_>>,
) -> Result<(), (Range<usize>, Diagnostic)> {
    let span = value.span();
    match value.get_mut() {
        DeValue::String(text) if text.contains("${") => {
            *text = expand(text).map_err(|error| (span, error))?.into();
            Ok(())
        }
        DeValue::Array(items) => items.iter_mut().try_for_each(expand_all),
        DeValue::Table(table) => table.iter_mut().try_for_each(|(_, value)| expand_all(value)),
        _ => Ok(()),
    }
}

fn expand(mut text: &str) -> Result<String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${") {
        expanded += before;
        text = rest;
        if before.ends_with('$') {
            expanded.push('{');
            continue;
        }
        let (inside, rest) = rest.split_once('}').unwrap_or_default();
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(a, b)| (a, Some(b)));
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        {
            return Err(Diagnostic::new("this `${` does not start a variable")
                .help("write ${NAME} or ${NAME:-default}, and $${ for the text `${`"));
        }
        let value = std::env::var(name).ok().filter(|value| !value.is_empty() || default.is_none());
        expanded += value.as_deref().or(default).ok_or_else(|| {
            Diagnostic::new(format!("the environment variable {name} is not set"))
                .help(format!("set it before starting, or give a default: ${{{name}:-VALUE}}"))
        })?;
        text = rest;
    }
    Ok(expanded + text)
}
