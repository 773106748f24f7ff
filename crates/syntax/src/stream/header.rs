//! What comes before SELECT, CONSTRUCT or ASK: BASE, PREFIX and REGISTER, in any order.

use super::cursor::TokenCursor;
use crate::iri::Names;
use crate::token::{Token, TokenKind};
use crate::{StreamOperator, resolve_iri};
use eywa_model::{Iri, Result};

const REGISTER: &str = "write REGISTER RSTREAM <name> AS, with ISTREAM, DSTREAM or QUERY in place \
                        of RSTREAM, or leave the header out";

#[derive(Default)]
pub struct QueryHeader {
    pub names: Names,
    pub name: Option<Iri>,
    pub operator: Option<StreamOperator>,
}

pub fn operator(token: &Token) -> Option<StreamOperator> {
    use StreamOperator::{DStream, IStream, RStream};
    let all = [("RSTREAM", RStream), ("ISTREAM", IStream), ("DSTREAM", DStream)];
    all.into_iter().find(|(word, _)| token.is(word)).map(|(_, operator)| operator)
}

impl QueryHeader {
    pub fn read(cursor: &mut TokenCursor) -> Result<Self> {
        let mut header = Self::default();
        header.declarations(cursor)?;
        if !cursor.eat(&["REGISTER"]) {
            return Ok(header);
        }
        header.operator = cursor.rest.first().and_then(operator);
        if !cursor.eat(&["RSTREAM", "ISTREAM", "DSTREAM", "QUERY", "STREAM"]) {
            return Err(cursor.expected("RSTREAM, ISTREAM, DSTREAM, QUERY or STREAM", REGISTER));
        }
        let (start, iri) = (cursor.offset(), cursor.next_if(|token| token.is_iri()));
        if iri.is_none() {
            let word = cursor.name("the query's name", REGISTER)?;
            header.name = Some(resolve_iri(&word).map_err(|e| e.at(cursor.text.place(start)))?);
        }
        if cursor.sees(&["COMPUTED"]) {
            return Err(cursor
                .error("COMPUTED EVERY is not supported")
                .help("give the period to the windows, as in [RANGE 1m STEP 10s]"));
        }
        cursor.expect("AS", REGISTER)?;
        header.declarations(cursor)?;
        // C-SPARQL declares its prefixes after the name.
        if let Some(iri) = iri {
            header.name = Some(header.names.resolve(iri, cursor.text)?);
        }
        Ok(header)
    }

    fn declarations(&mut self, cursor: &mut TokenCursor) -> Result<()> {
        const PREFIX: &str = "write PREFIX ex: <http://example.org/>, with no dot after it";
        loop {
            if cursor.eat(&["BASE"]) {
                self.names.base = self.bracketed(cursor, "write BASE <http://example.org/>")?;
            } else if cursor.eat(&["PREFIX"]) {
                let prefix = cursor.next_if(|token| {
                    token.kind == TokenKind::Prefixed
                        && token.text.find(':') == Some(token.text.len() - 1)
                });
                let prefix = prefix.ok_or_else(|| cursor.expected("a prefix", PREFIX))?;
                let iri = self.bracketed(cursor, PREFIX)?;
                self.names.prefixes.insert(prefix.text.replace(':', ""), iri.to_string());
            } else if cursor.sees(&["."]) {
                return Err(cursor.expected("PREFIX, SELECT, CONSTRUCT or ASK", PREFIX));
            } else {
                return Ok(());
            }
        }
    }

    fn bracketed(&self, cursor: &mut TokenCursor, help: &str) -> Result<Iri> {
        let iri = cursor.next_if(|token| token.kind == TokenKind::Iri);
        let iri = iri.ok_or_else(|| cursor.expected("an IRI in angle brackets", help))?;
        self.names.resolve(iri, cursor.text)
    }
}
