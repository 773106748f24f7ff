//! The functions and aggregates that a query calls by name.
//!
//! A name is a keyword, whose letter case does not matter, or an IRI. Eywa's own are *native*: every
//! source has them. A program can add more, which run only in that program.

use crate::scalar::{self, Definition};
use crate::{Accumulator, AggregateFunction, NamedFunction, aggregate};
use eywa_data::{Diagnostic, Result, Value};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::RangeInclusive;
use std::sync::{LazyLock, PoisonError, RwLock};

/// SPARQL's grammar has no room for new keywords, so the parser turns them into IRIs that begin so.
pub const KEYWORD_NAMESPACE: &str = "urn:eywa:keyword:";
/// The IRIs that begin so are for the parser and the planner, and no query may call them.
pub const PRIVATE_NAMESPACE: &str = "urn:eywa:";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Registered {
    Function(NamedFunction),
    Aggregate(AggregateFunction),
}

impl Registered {
    pub fn name(&self) -> &str {
        match self {
            Self::Function(function) => function.name(),
            Self::Aggregate(aggregate) => aggregate.name(),
        }
    }
}

static REGISTRY: LazyLock<RwLock<BTreeMap<String, Registered>>> = LazyLock::new(|| {
    let functions = scalar::native().map(|function| Registered::Function(function.into()));
    let all = functions.chain(aggregate::native().into_iter().map(Registered::Aggregate));
    RwLock::new(all.map(|entry| (key(entry.name()), entry)).collect())
});

fn key(name: &str) -> String {
    let name = name.strip_prefix(KEYWORD_NAMESPACE).unwrap_or(name);
    if name.contains(':') { name.to_owned() } else { name.to_ascii_uppercase() }
}

/// What a keyword or an IRI stands for.
pub fn find_registered(name: &str) -> Option<Registered> {
    REGISTRY.read().unwrap_or_else(PoisonError::into_inner).get(&key(name)).cloned()
}

/// In the order of their names.
pub fn all_registered() -> Vec<Registered> {
    REGISTRY.read().unwrap_or_else(PoisonError::into_inner).values().cloned().collect()
}

/// Lets all later queries of this program call `function` under the IRI `name`.
///
/// It is called with a number of arguments within `arity`, which all have values. `None` is an
/// error in the expression. Equal arguments must give equal results, since results are remembered
/// and a row is evaluated again when it leaves a window.
///
/// # Errors
/// If `name` is taken, or is not an absolute IRI.
pub fn register_function(
    name: &str,
    arity: RangeInclusive<usize>,
    function: impl Fn(&[&Value]) -> Option<Value> + Send + Sync + 'static,
) -> Result<()> {
    add(Registered::Function(Definition::new(name, arity, function).of_a_program().into()))
}

/// Lets all later queries of this program use an aggregate of one argument under the IRI `name`.
/// Each group starts with a clone of `empty`.
///
/// # Errors
/// If `name` is taken, or is not an absolute IRI.
pub fn register_aggregate(name: &str, empty: impl Accumulator + Sync) -> Result<()> {
    add(Registered::Aggregate(AggregateFunction::named(name, empty, false)))
}

fn add(entry: Registered) -> Result<()> {
    let name = entry.name();
    let refusal = |why: &str| {
        Diagnostic::new(format!("cannot register <{name}>: {why}"))
            .help("choose an IRI of your own, such as https://example.org/functions#dewPoint")
    };
    if oxiri::Iri::parse(name).is_err() {
        return Err(refusal("it is not an absolute IRI"));
    }
    match REGISTRY.write().unwrap_or_else(PoisonError::into_inner).entry(key(name)) {
        Entry::Occupied(_) => Err(refusal("the name is taken")),
        Entry::Vacant(place) => {
            place.insert(entry);
            Ok(())
        }
    }
}

/// Makes a handle on an entry compare, hash, show and travel as its name, which is unique.
macro_rules! known_by_name {
    ($handle:ty, $entry:pat => $found:expr) => {
        impl PartialEq for $handle {
            fn eq(&self, other: &Self) -> bool {
                self.name() == other.name()
            }
        }

        impl Eq for $handle {}

        impl std::hash::Hash for $handle {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                self.name().hash(state);
            }
        }

        impl std::fmt::Debug for $handle {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.name())
            }
        }

        impl serde::Serialize for $handle {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.name())
            }
        }

        impl<'de> serde::Deserialize<'de> for $handle {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let name = String::deserialize(deserializer)?;
                match crate::find_registered(&name) {
                    Some($entry) => Ok($found),
                    _ => Err(serde::de::Error::custom(format_args!("{name} is not known here"))),
                }
            }
        }
    };
}

pub(crate) use known_by_name;
