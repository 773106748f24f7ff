//! Resolves the IRIs and the prefixed names that users write.

use crate::token::{Token, TokenKind};
use crate::{BASE, SourceText, excerpt, limits};
use eywa_model::{Diagnostic, Iri, Result, nearest};
use std::collections::BTreeMap;

/// Checks an IRI, and resolves a relative one against [`BASE`].
pub fn resolve_iri(text: &str) -> Result<Iri> {
    resolve_against(BASE, text)
}

fn resolve_against(base: &str, text: &str) -> Result<Iri> {
    checked(text, oxiri::Iri::parse_unchecked(base).resolve(text))
}

fn checked(text: &str, iri: Result<oxiri::Iri<String>, oxiri::IriParseError>) -> Result<Iri> {
    iri.map(|iri| iri.as_str().into()).map_err(|error| {
        Diagnostic::new(format!("<{}> is not an IRI: {error}", excerpt(text)))
            .help("percent-encode what an IRI cannot hold, such as %20 for a space")
    })
}

/// A query's BASE and PREFIX declarations.
pub struct Names {
    pub base: Iri,
    pub prefixes: BTreeMap<String, String>,
}

impl Default for Names {
    fn default() -> Self {
        Self { base: BASE.into(), prefixes: BTreeMap::new() }
    }
}

impl Names {
    /// The IRI that a token spells, in brackets or with a prefix.
    pub fn resolve(&self, token: &Token, text: SourceText) -> Result<Iri> {
        let iri = match token.text.split_once(':') {
            Some((prefix, local)) if token.kind == TokenKind::Prefixed => {
                self.expand(prefix, local)
            }
            _ => unescape(token.text.trim_matches(['<', '>']))
                .and_then(|iri| resolve_against(&self.base, &iri)),
        };
        let iri = iri.map_err(|error| error.at(text.place(token.start)))?;
        limits::IRI_LENGTH.check(iri.len(), text, token.start)?;
        Ok(iri)
    }

    fn expand(&self, prefix: &str, local: &str) -> Result<Iri> {
        let declared = self.prefixes.get(prefix).map(String::as_str);
        let Some(start) = declared.or(prefix.is_empty().then_some(BASE)) else {
            let near = nearest(prefix, self.prefixes.keys().map(String::as_str), 1);
            let near = near.first().map(|name| format!("; the nearest declared one is `{name}:`"));
            // Eywa's own help spells durations and casts with it.
            let iri = if prefix == "xsd" { eywa_model::XSD } else { "…" };
            return Err(Diagnostic::new(format!("the prefix `{prefix}:` is not declared")).help(
                format!("add PREFIX {prefix}: <{iri}> at the top{}", near.unwrap_or_default()),
            ));
        };
        let iri = format!("{start}{}", local.replace('\\', ""));
        checked(&iri, oxiri::Iri::parse(iri.clone()))
    }
}

/// Replaces `\uXXXX` and `\UXXXXXXXX`, which an IRI spells as a string does.
fn unescape(iri: &str) -> Result<String> {
    if !iri.contains('\\') {
        return Ok(iri.into());
    }
    string_value(&format!("\"{iri}\""))
}

/// The text that a quoted string stands for.
pub fn string_value(quoted: &str) -> Result<String> {
    let triple = format!("<a:> <a:> {quoted} .");
    match oxttl::TurtleParser::new().for_slice(&triple).next() {
        Some(Ok(oxrdf::Triple { object: oxrdf::Term::Literal(literal), .. })) => {
            Ok(literal.value().into())
        }
        _ => Err(Diagnostic::new(format!("{} has a broken escape", excerpt(quoted)))
            .help(r#"the escapes are \t \b \n \r \f \" \' \\ and \uXXXX; a regex's \d is \\d"#)),
    }
}
