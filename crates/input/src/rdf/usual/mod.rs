//! The fast way through Turtle, TriG and N-Quads, for files that keep to their usual forms.
//!
//! It knows no collections, long strings, escapes in names or names outside ASCII, and it has no
//! errors of its own. At anything else it gives up, and the full parser reads the file from its start.

mod tokens;

use super::terms::{self, Blanks};
use super::{RdfSyntax, Sink};
use crate::text::Text;
use eywa_model::Diagnostic;
use oxrdf::BlankNode;
use oxrdf::vocab::rdf;
use tokens::Tokens;

/// How deep `[ ]` may nest.
const MAX_DEPTH: usize = 16;

/// Each method gives `None` to give up.
struct TurtleReader<'a, S> {
    tokens: Tokens,
    sink: &'a mut S,
    blanks: Blanks,
    graph: Option<EncodedTerm>,
    /// Terms that are not in use, for their allocations.
    spare: Vec<EncodedTerm>,
    failure: Option<Diagnostic>,
}

#[derive(Default)]
struct EncodedTerm {
    bytes: Vec<u8>,
    /// A blank node gets its bytes when it is first in a statement.
    blank: Option<BlankNode>,
}

/// Gives all the statements to the sink and returns `true`, or gives up on the way.
pub(super) fn read(
    text: Text,
    syntax: RdfSyntax,
    blanks: Blanks,
    sink: &mut impl Sink,
) -> Result<bool, Diagnostic> {
    let tokens = Tokens::new(text, syntax == RdfSyntax::NQuads);
    let mut reader =
        TurtleReader { tokens, sink, blanks, graph: None, spare: Vec::new(), failure: None };
    let is_through = reader.document(syntax).is_some();
    reader.failure.map_or(Ok(is_through), Err)
}

impl<S: Sink> TurtleReader<'_, S> {
    fn document(&mut self, syntax: RdfSyntax) -> Option<()> {
        while self.tokens.peek().is_some() {
            match syntax {
                RdfSyntax::NQuads => self.quad()?,
                _ if self.tokens.directive()? => {}
                _ => self.block(syntax == RdfSyntax::TriG)?,
            }
        }
        self.tokens.has_ended().then_some(())
    }

    fn quad(&mut self) -> Option<()> {
        let mut subject = self.node()?;
        let mut predicate = self.iri()?;
        let mut object = if self.tokens.peek()? == b'"' { self.literal()? } else { self.node()? };
        if self.tokens.peek()? != b'.' {
            self.graph = Some(self.node()?);
        }
        self.tokens.expect(b'.')?;
        self.tokens.end_line()?;
        self.emit(&mut subject, &mut predicate, &mut object)?;
        self.spare.extend([subject, predicate, object].into_iter().chain(self.graph.take()));
        Some(())
    }

    /// Triples up to their full stop, or a graph.
    fn block(&mut self, has_graphs: bool) -> Option<()> {
        if has_graphs && self.tokens.peek()? == b'{' {
            return self.graph();
        }
        let is_graph = has_graphs && self.tokens.keyword("GRAPH");
        if self.tokens.peek()? == b'[' && !is_graph {
            self.triples()?;
            return self.tokens.expect(b'.');
        }
        let mut first = self.node()?;
        if is_graph || (has_graphs && self.tokens.peek()? == b'{') {
            self.graph = Some(first);
            return self.graph();
        }
        self.properties(&mut first, 0)?;
        self.spare.push(first);
        self.tokens.expect(b'.')
    }

    fn graph(&mut self) -> Option<()> {
        self.tokens.expect(b'{')?;
        while self.tokens.peek()? != b'}' {
            self.triples()?;
            if self.tokens.expect(b'.').is_none() {
                break;
            }
        }
        self.spare.extend(self.graph.take());
        self.tokens.expect(b'}')
    }

    fn triples(&mut self) -> Option<()> {
        let is_unnamed = self.tokens.peek()? == b'[';
        let (mut subject, is_described) =
            if is_unnamed { self.unnamed(0)? } else { (self.node()?, false) };
        if !(is_described && matches!(self.tokens.peek()?, b'.' | b'}')) {
            self.properties(&mut subject, 0)?;
        }
        self.spare.push(subject);
        Some(())
    }

    fn properties(&mut self, subject: &mut EncodedTerm, depth: usize) -> Option<()> {
        loop {
            let mut predicate = self.predicate()?;
            loop {
                let mut object = self.object(depth)?;
                self.emit(subject, &mut predicate, &mut object)?;
                self.spare.push(object);
                if self.tokens.expect(b',').is_none() {
                    break;
                }
            }
            self.spare.push(predicate);
            if self.tokens.expect(b';').is_none()
                || matches!(self.tokens.peek()?, b'.' | b']' | b'}')
            {
                return Some(());
            }
        }
    }

    fn predicate(&mut self) -> Option<EncodedTerm> {
        if !self.tokens.keyword("a") {
            return self.iri();
        }
        let mut term = self.term();
        term.bytes.push(terms::IRI);
        term.bytes.extend_from_slice(rdf::TYPE.as_str().as_bytes());
        Some(term)
    }

    fn object(&mut self, depth: usize) -> Option<EncodedTerm> {
        match self.tokens.peek()? {
            b'[' => Some(self.unnamed(depth)?.0),
            b'"' | b'0'..=b'9' | b'-' | b'+' => self.literal(),
            b't' | b'f' if self.tokens.is_at("true") || self.tokens.is_at("false") => {
                self.literal()
            }
            _ => self.node(),
        }
    }

    /// `[ … ]`, and whether it has properties.
    fn unnamed(&mut self, depth: usize) -> Option<(EncodedTerm, bool)> {
        self.tokens.expect(b'[').filter(|()| depth < MAX_DEPTH)?;
        let mut term = EncodedTerm { blank: Some(BlankNode::default()), ..self.term() };
        let is_described = self.tokens.peek()? != b']';
        if is_described {
            self.properties(&mut term, depth + 1)?;
        }
        self.tokens.expect(b']').map(|()| (term, is_described))
    }

    /// An IRI, or a blank node with a label.
    fn node(&mut self) -> Option<EncodedTerm> {
        if self.tokens.peek()? != b'_' {
            return self.iri();
        }
        Some(EncodedTerm {
            blank: Some(BlankNode::new_unchecked(self.tokens.label()?)),
            ..self.term()
        })
    }

    fn iri(&mut self) -> Option<EncodedTerm> {
        let mut term = self.term();
        term.bytes.push(terms::IRI);
        self.tokens.iri(&mut term.bytes).map(|()| term)
    }

    fn literal(&mut self) -> Option<EncodedTerm> {
        let mut term = self.term();
        self.tokens.literal(&mut term.bytes).map(|()| term)
    }

    #[inline]
    fn term(&mut self) -> EncodedTerm {
        let mut bytes = self.spare.pop().unwrap_or_default().bytes;
        bytes.clear();
        EncodedTerm { bytes, blank: None }
    }

    fn emit(
        &mut self,
        subject: &mut EncodedTerm,
        predicate: &mut EncodedTerm,
        object: &mut EncodedTerm,
    ) -> Option<()> {
        for term in self.graph.iter_mut().chain([&mut *subject, &mut *object]) {
            if let Some(blank) = term.blank.take() {
                terms::encode(&self.blanks.value(&blank), &mut term.bytes);
            }
        }
        let graph = self.graph.as_ref().map(|graph| &graph.bytes[..]);
        let added = self.sink.add([&subject.bytes, &predicate.bytes, &object.bytes], graph);
        added.map_err(|error| self.failure = Some(error)).ok()
    }
}
