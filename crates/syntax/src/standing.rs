//! A query in either of the two languages.

use crate::{Omq, Query, parse_omq, parse_query};
use eywa_model::{Diagnostic, Iri, Place, Result, Selector};

#[derive(Clone, Debug)]
pub enum StandingQuery {
    /// RSP-QL, C-SPARQL or CQELS.
    RspQl(Box<Query>),
    Omq(Omq),
}

impl StandingQuery {
    /// Reads JSON as OMQ, and all else as RSP-QL, which cannot begin with a brace.
    pub fn parse(text: &str, file: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        if text.trim_start().starts_with('{') || file.to_lowercase().ends_with(".json") {
            parse_omq(text, file).map(Self::Omq)
        } else {
            parse_query(text, file).map(Self::from)
        }
    }

    pub fn rsp_ql(&self) -> Option<&Query> {
        match self {
            Self::RspQl(query) => Some(query),
            Self::Omq(_) => None,
        }
    }

    /// Whether it has no window, and so is answered once over the static graphs.
    pub fn is_one_time(&self) -> bool {
        self.rsp_ql().is_some_and(|query| query.windows.is_empty())
    }

    /// An error for a query that cannot keep running, since it has no window.
    pub fn check_windows(&self) -> Result<()> {
        if !self.is_one_time() {
            return Ok(());
        }
        Err(Diagnostic::new("the query has no window, so it cannot keep running").at(Place::new(self.file(), 0, 0)).help("declare one, as in FROM NAMED WINDOW :w ON <stream> [RANGE 10s], or ask it once with `eywa run` or at /sparql"))
    }

    /// The file's name, for messages.
    pub fn file(&self) -> &str {
        match self {
            Self::RspQl(query) => &query.file,
            Self::Omq(query) => &query.file,
        }
    }

    /// From a REGISTER header.
    pub fn name(&self) -> Option<&Iri> {
        self.rsp_ql()?.name.as_ref()
    }

    pub fn prefixes(&self) -> &[(String, String)] {
        self.rsp_ql().map_or(&[], |query| &query.prefixes)
    }

    /// Where it asks for streams by `selector`, if it does.
    pub fn place_of_streams(&self, selector: &Selector) -> Option<&Place> {
        match self {
            Self::RspQl(query) => {
                query.windows.iter().find(|own| own.streams == *selector).map(|own| &own.place)
            }
            Self::Omq(query) => {
                query.entries.iter().find(|own| own.source == *selector).map(|own| &own.spot.place)
            }
        }
    }
}

impl From<Query> for StandingQuery {
    fn from(query: Query) -> Self {
        Self::RspQl(query.into())
    }
}

impl From<&Query> for StandingQuery {
    fn from(query: &Query) -> Self {
        query.clone().into()
    }
}

impl From<&Self> for StandingQuery {
    fn from(query: &Self) -> Self {
        query.clone()
    }
}
