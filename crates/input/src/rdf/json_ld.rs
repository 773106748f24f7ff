//! JSON-LD, read by `oxjsonld` behind a check of what would exhaust its stack or the memory.
//!
//! That parser recurses through brackets, and from each term of a context to the term that defines it.
//! It also writes out each term's whole IRI, and copies them all for each context within.

use super::syntax::{Contexts, Quads, SyntaxFault};
use eywa_model::{Diagnostic, Result};
use eywa_syntax::BASE;
use oxjsonld::{JsonLdParseError, JsonLdParser, JsonLdRemoteDocument};
use serde_json::{Map, Value};
use std::io::{self, Read};

const MAX_DEPTH: usize = 64;

/// The most terms in a row of which each is defined through the next. Real contexts have 2 or 3.
const MAX_CHAIN: usize = 16;

/// `@context` with each of its letters escaped.
const LONGEST_KEY: usize = 2 + 6 * 8;

pub(super) fn quads<'a>(text: impl Read + 'a, contexts: Contexts) -> Result<Quads<'a>> {
    let parser = JsonLdParser::new().with_base_iri(BASE);
    let parser = parser.map_err(|error| Diagnostic::new(error.to_string()))?;
    let quads = parser.for_reader(LimitedJson::new(text, contexts.max_written));
    let quads = quads.with_load_document_callback(move |iri, _| {
        let text = contexts.named.get(iri).ok_or_else(|| {
            let entry = format!("contexts = {{ \"{iri:.200}\" = \"FILE\" }}");
            format!("Eywa fetches nothing; save it, and add {entry} to the node file")
        })?;
        Ok(JsonLdRemoteDocument { document: text.clone().into(), document_url: iri.into() })
    });
    Ok(Box::new(quads.map(|next| {
        next.map_err(|error| match error {
            JsonLdParseError::Io(error) => SyntaxFault::Unreadable(error),
            JsonLdParseError::Syntax(error) => {
                let (line, column) =
                    error.location().map_or((0, 0), |at| (at.start.line + 1, at.start.column + 1));
                SyntaxFault::At(error.to_string(), line, column)
            }
        })
    })))
}

/// Checks a file that stands for a remote context, so that no message is blamed for its mistakes.
pub(super) fn check_context_file(text: &str) -> io::Result<()> {
    io::copy(&mut LimitedJson::new(text.as_bytes(), usize::MAX), &mut io::sink())?;
    match serde_json::from_str::<Value>(text)?.get("@context") {
        Some(_) => Ok(()),
        None => Err(io::Error::other("it has no key `@context`")),
    }
}

/// JSON that fails to be read where it passes a limit, before the parser has seen that part.
struct LimitedJson<R> {
    text: R,
    max_context: usize,
    open: Vec<ContextBytes>,
    /// The start of the last string, with its quotes.
    string: Vec<u8>,
    in_string: bool,
    is_escaped: bool,
    /// The value of `@context` so far, and the number of open brackets at its key.
    context: Option<(Vec<u8>, usize)>,
}

/// The bytes of the contexts in an array or object: its own, and the most on one path below it.
#[derive(Default)]
struct ContextBytes {
    own: usize,
    below: usize,
}

impl<R> LimitedJson<R> {
    fn new(text: R, max_context: usize) -> Self {
        let (open, string) = (Vec::new(), Vec::new());
        Self { text, max_context, open, string, in_string: false, is_escaped: false, context: None }
    }

    fn take(&mut self, byte: u8) -> io::Result<()> {
        let ends_value = !self.in_string && matches!(byte, b',' | b'}');
        match self.context.take_if(|(_, depth)| ends_value && *depth == self.open.len()) {
            Some((context, _)) => self.check(&context)?,
            None => self.context.iter_mut().for_each(|(context, _)| context.push(byte)),
        }
        if self.in_string {
            self.string.extend((self.string.len() < LONGEST_KEY).then_some(byte));
            self.in_string = byte != b'"' || self.is_escaped;
            self.is_escaped = byte == b'\\' && !self.is_escaped;
            return Ok(());
        }
        match byte {
            b'"' => {
                self.in_string = true;
                self.string.splice(.., [byte]);
            }
            b':' if self.context.is_none() && self.is_at_context() => {
                self.context = Some((Vec::new(), self.open.len()));
            }
            b'{' | b'[' if self.open.len() == MAX_DEPTH => {
                return Err(io::Error::other(format!(
                    "it has more than {MAX_DEPTH} open brackets"
                )));
            }
            b'{' | b'[' => self.open.push(ContextBytes::default()),
            b'}' | b']' => {
                if let (Some(closed), Some(around)) = (self.open.pop(), self.open.last_mut()) {
                    around.below = around.below.max(closed.own + closed.below);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn is_at_context(&self) -> bool {
        let unescaped = || serde_json::from_slice::<String>(&self.string).ok();
        self.string == br#""@context""#
            || (self.string.contains(&b'\\') && unescaped().as_deref() == Some("@context"))
    }

    fn check(&mut self, context: &[u8]) -> io::Result<()> {
        // A context also holds for the nodes that were written before it in its object.
        let below = self.open.last_mut().map_or(0, |object| {
            object.own += context.len();
            object.below
        });
        if below + self.open.iter().map(|open| open.own).sum::<usize>() > self.max_context {
            return Err(io::Error::other(format!(
                "its contexts take more than {} KiB; name a large one by an IRI, and give its file under `contexts`",
                self.max_context >> 10
            )));
        }
        if has_long_chain(&serde_json::from_slice(context)?) {
            return Err(io::Error::other(format!(
                "its context defines a term through itself, or through more than {MAX_CHAIN} others"
            )));
        }
        Ok(())
    }
}

impl<R: Read> Read for LimitedJson<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.text.read(buffer)?;
        buffer[..count].iter().try_for_each(|byte| self.take(*byte)).map(|()| count)
    }
}

/// Looks at a context, a list of them, and those within their terms.
fn has_long_chain(context: &Value) -> bool {
    match context {
        Value::Array(all) => all.iter().any(has_long_chain),
        Value::Object(terms) => {
            // Each round leaves the terms that end a chain which is one longer.
            let mut ends = Vec::from_iter(terms.keys());
            for _ in 0..=MAX_CHAIN {
                ends = ends.into_iter().flat_map(|term| needed_by(term, terms)).collect();
                ends.sort_unstable();
                ends.dedup();
            }
            !ends.is_empty()
                || terms.values().filter_map(|term| term.get("@context")).any(has_long_chain)
        }
        _ => false,
    }
}

/// The other terms that a term's name or its definition uses, whole or as a prefix.
fn needed_by<'a>(term: &'a str, terms: &'a Map<String, Value>) -> impl Iterator<Item = &'a String> {
    let definition = &terms[term];
    let parts = ["@id", "@type", "@reverse", "@index"].map(|key| &definition[key]);
    let texts = parts.into_iter().chain([definition]).filter_map(Value::as_str).chain([term]);
    let prefix = |text: &'a str| text.split_once(':').filter(|(_, rest)| !rest.starts_with("//"));
    let names = texts.flat_map(move |text| [text, prefix(text).map_or(text, |(name, _)| name)]);
    let others = names.filter(move |name| *name != term && !name.starts_with('@'));
    others.filter_map(|name| Some(terms.get_key_value(name)?.0))
}
