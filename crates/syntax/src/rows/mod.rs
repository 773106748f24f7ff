//! Finds the row that each call of TIME, PREVIOUS, INCREASE, LATCH, FIRST or LAST speaks of.
//!
//! This is a matter of scope, as SPARQL's own variables are: which patterns does a call see, and
//! which of them does a row's node tie together? An engine then says what stands in the call's place.

mod call;
mod scope;
mod tied;

pub use tied::{PlacedTriple, RowPattern};

use crate::Query;
use eywa_model::{KEYWORD_NAMESPACE, Result};
use spargebra::algebra::{Expression, Function, GraphPattern};
use spargebra::term::Variable;

/// Stands for the argument of a solution that an aggregate is to leave out.
pub const SKIPPED: &str = "urn:eywa:skipped";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowFunction {
    Time,
    Previous,
    Increase,
    Latch,
    /// A value that is ordered as the rows are. It becomes the second argument of FIRST and LAST.
    Order,
}

/// What a triple pattern can match.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TripleOrigin {
    /// Triples of a stream's mapping. These of its three terms always tell their row from all others.
    Mapped([bool; 3]),
    /// Triples of an RDF stream.
    Rdf,
    /// Only triples of static graphs.
    Static,
    Nothing,
}

/// A call whose row has been found.
pub struct RowCall<'a> {
    pub function: RowFunction,
    /// They have no variable that a BIND made, and other calls in them have been replaced.
    pub arguments: Vec<Expression>,
    pub per: Vec<Expression>,
    /// All patterns that are tied to the row.
    pub pattern: &'a RowPattern,
    /// The variables that tie them. For TIME on an RDF stream there is none, and just one triple.
    pub nodes: &'a [Variable],
}

/// An engine's part.
pub trait RowResolver {
    fn origin(&mut self, triple: &PlacedTriple) -> Result<TripleOrigin>;

    fn replace(&mut self, call: RowCall<'_>) -> Result<Expression>;
}

/// The query's pattern with every such call replaced. `None` if it has none.
pub fn resolve_rows(query: &Query, resolver: &mut dyn RowResolver) -> Result<Option<GraphPattern>> {
    let mut pattern = query.pattern().clone();
    if !scope::has_calls(&mut pattern) {
        return Ok(None);
    }
    scope::Walker::new(query, resolver).subquery(&mut pattern, &Some(None))?;
    Ok(Some(pattern))
}

impl RowFunction {
    pub(crate) const WRITTEN: [Self; 4] = [Self::Time, Self::Previous, Self::Increase, Self::Latch];

    pub(crate) fn named(word: &str) -> Option<Self> {
        let word = if word.eq_ignore_ascii_case("timestamp") { "TIME" } else { word };
        Self::WRITTEN.into_iter().find(|function| function.name().eq_ignore_ascii_case(word))
    }

    /// The function that an expression of a parsed query calls, if it is one of these.
    pub fn of(expression: &Expression) -> Option<Self> {
        let Expression::FunctionCall(Function::Custom(iri), _) = expression else { return None };
        Self::named(iri.as_str().strip_prefix(KEYWORD_NAMESPACE)?)
    }

    pub fn name(self) -> &'static str {
        ["TIME", "PREVIOUS", "INCREASE", "LATCH", "FIRST or LAST"][self as usize]
    }

    /// How many arguments it has before any PER.
    pub fn arity(self) -> usize {
        if self == Self::Latch { 2 } else { 1 }
    }

    pub(crate) fn example(self) -> &'static str {
        match self {
            Self::Time | Self::Order => "TIME(?x)",
            Self::Previous => "PREVIOUS(?x PER ?sensor)",
            Self::Increase => "INCREASE(?x PER ?meter)",
            Self::Latch => "LATCH(?x > 30, ?x < 28 PER ?room)",
        }
    }
}
