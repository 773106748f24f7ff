//! Resolves the IRIs that users write.

use crate::BASE;
use eywa_model::{Diagnostic, Iri, Result};

/// Checks an IRI, and resolves a relative one against [`BASE`].
pub fn resolve_iri(text: &str) -> Result<Iri> {
    resolve_against(BASE, text)
}

pub(crate) fn resolve_against(base: &str, text: &str) -> Result<Iri> {
    match oxiri::Iri::parse(base).and_then(|base| base.resolve(text)) {
        Ok(iri) => Ok(iri.as_str().into()),
        Err(error) => {
            Err(Diagnostic::new(format!("<{}> is not an IRI: {error}", crate::excerpt(text)))
                .help("percent-encode what an IRI cannot hold, such as %20 for a space"))
        }
    }
}
