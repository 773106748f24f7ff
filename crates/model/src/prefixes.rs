//! IRIs as people write them.

/// The shortest prefixed name of `iri`, or else `<iri>`. SPARQL accepts either.
pub fn prefixed(iri: &str, prefixes: &[(String, String)]) -> String {
    let is_local = |name: &str| {
        !name.starts_with(['-', '.'])
            && !name.ends_with('.')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.'))
    };
    let names = prefixes.iter().filter_map(|(prefix, namespace)| {
        let name = iri.strip_prefix(namespace).filter(|name| is_local(name))?;
        Some(format!("{prefix}:{name}"))
    });
    names.min_by_key(String::len).unwrap_or_else(|| format!("<{iri}>"))
}
