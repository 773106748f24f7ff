//! The triple patterns of a WHERE clause, without what filters or computes.

use spargebra::algebra::GraphPattern;
use spargebra::term::{NamedNodePattern, TermPattern, TriplePattern, Variable};

/// A triple pattern that may be matched in a stream. Its blank nodes are variables named `_:label`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PlacedTriple {
    pub triple: TriplePattern,
    /// `None` is the default graph.
    pub window: Option<NamedNodePattern>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RowPattern {
    Triple(Box<PlacedTriple>),
    Join(Vec<Self>),
    Optional(Box<[Self; 2]>),
    Union(Box<[Self; 2]>),
}

/// Where a pattern stands: in a window or the default graph, or with `None` in a static graph.
pub(super) type PatternPlace = Option<Option<NamedNodePattern>>;

/// Where the inputs of `pattern` stand.
pub(super) fn within(pattern: &GraphPattern, around: &PatternPlace) -> PatternPlace {
    match pattern {
        GraphPattern::Service { name, .. } => Some(Some(name.clone())),
        GraphPattern::Graph { .. } => None,
        _ => around.clone(),
    }
}

impl PlacedTriple {
    pub(super) fn all(patterns: &[TriplePattern], standing: &PatternPlace) -> Vec<Self> {
        let named = |term: &TermPattern| match term {
            TermPattern::BlankNode(blank) => Variable::new_unchecked(blank.to_string()).into(),
            other => other.clone(),
        };
        let place = |TriplePattern { subject, predicate, object }: &TriplePattern| {
            let (subject, object) = (named(subject), named(object));
            let triple = TriplePattern { subject, predicate: predicate.clone(), object };
            Some(Self { triple, window: standing.clone()? })
        };
        patterns.iter().filter_map(place).collect()
    }

    /// The variable, if any, of its subject, its predicate and its object.
    pub fn variables(&self) -> [Option<&Variable>; 3] {
        fn of(term: &TermPattern) -> Option<&Variable> {
            if let TermPattern::Variable(variable) = term { Some(variable) } else { None }
        }
        let predicate = match &self.triple.predicate {
            NamedNodePattern::Variable(variable) => Some(variable),
            NamedNodePattern::NamedNode(_) => None,
        };
        [of(&self.triple.subject), predicate, of(&self.triple.object)]
    }

    pub(super) fn has(&self, variable: &Variable) -> bool {
        self.variables().contains(&Some(variable))
    }
}

impl RowPattern {
    /// Those of one SELECT or EXISTS. A subquery or an EXISTS within has patterns of its own.
    pub(super) fn of(pattern: &GraphPattern, standing: &PatternPlace) -> Self {
        use GraphPattern as P;
        let standing = within(pattern, standing);
        let of = |inner: &GraphPattern| Self::of(inner, &standing);
        match pattern {
            P::Bgp { patterns } => {
                let all = PlacedTriple::all(patterns, &standing).into_iter();
                Self::Join(all.map(|triple| Self::Triple(triple.into())).collect())
            }
            P::Join { left, right } | P::Lateral { left, right } => {
                Self::Join(vec![of(left), of(right)])
            }
            P::LeftJoin { left, right, .. } => Self::Optional([of(left), of(right)].into()),
            P::Union { left, right } => Self::Union([of(left), of(right)].into()),
            P::Minus { left: inner, .. }
            | P::Filter { inner, .. }
            | P::Extend { inner, .. }
            | P::Graph { inner, .. }
            | P::Service { inner, .. }
            | P::Group { inner, .. }
            | P::OrderBy { inner, .. } => of(inner),
            _ => Self::Join(Vec::new()),
        }
    }

    /// In the order written.
    pub fn triples(&self) -> Vec<&PlacedTriple> {
        match self {
            Self::Triple(triple) => vec![triple],
            Self::Join(parts) => parts.iter().flat_map(Self::triples).collect(),
            Self::Optional(parts) | Self::Union(parts) => {
                parts.iter().flat_map(Self::triples).collect()
            }
        }
    }

    /// The triples that have one of the `nodes`, if there are any.
    pub(super) fn around(&self, nodes: &[Variable]) -> Option<Self> {
        let both = |parts: &[Self; 2]| parts.each_ref().map(|part| part.around(nodes));
        match self {
            Self::Triple(triple) => nodes.iter().any(|node| triple.has(node)).then(|| self.clone()),
            Self::Join(parts) => {
                let parts: Vec<_> = parts.iter().filter_map(|part| part.around(nodes)).collect();
                (!parts.is_empty()).then_some(Self::Join(parts))
            }
            Self::Optional(parts) => match both(parts) {
                [Some(left), Some(right)] => Some(Self::Optional([left, right].into())),
                [left, right] => left.or(right),
            },
            Self::Union(parts) => match both(parts) {
                [None, None] => None,
                parts => {
                    Some(Self::Union(parts.map(|part| part.unwrap_or(Self::Join(vec![]))).into()))
                }
            },
        }
    }
}
