//! The statements of a query's ontologies, and what they make follow from a single triple.
//!
//! All rules but transitivity have one premise. So what follows from `x p y` can be worked out once
//! for each property `p`, with `x` and `y` left open. Only the classes above a class are kept apart,
//! since they depend on `y`.

use crate::catalog::QueryCatalog;
use crate::unfold::{Atom, PatternTerm, Unfolder, join_all};
use crate::{CompileOptions, optimise, split};
use eywa_model::Value;
use eywa_model::{Columns, Description, Diagnostic, Expr, Function, Iri, KeySet, Plan, Result};
use eywa_syntax::Query;
use foldhash::{HashMap, HashSet};
use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) const TYPE: &str = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type";
const SUB_CLASS: &str = "http://www.w3.org/2000/01/rdf-schema#subClassOf";
const SUB_PROPERTY: &str = "http://www.w3.org/2000/01/rdf-schema#subPropertyOf";
const DOMAIN: &str = "http://www.w3.org/2000/01/rdf-schema#domain";
const RANGE: &str = "http://www.w3.org/2000/01/rdf-schema#range";
const EQUIVALENT_CLASS: &str = "http://www.w3.org/2002/07/owl#equivalentClass";
const EQUIVALENT_PROPERTY: &str = "http://www.w3.org/2002/07/owl#equivalentProperty";
const INVERSE: &str = "http://www.w3.org/2002/07/owl#inverseOf";
const SYMMETRIC: &str = "http://www.w3.org/2002/07/owl#SymmetricProperty";
const TRANSITIVE: &str = "http://www.w3.org/2002/07/owl#TransitiveProperty";

type Hierarchy = HashMap<Iri, Vec<Iri>>;

/// What the graphs of `FROM ONTOLOGY` clauses say about classes and properties.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Ontology {
    superclasses: Hierarchy,
    subclasses: Hierarchy,
    properties: BTreeMap<Iri, Property>,
}

#[derive(Debug, Default, PartialEq, Eq)]
struct Property {
    superproperties: Vec<Iri>,
    inverses: Vec<Iri>,
    domains: Vec<Iri>,
    ranges: Vec<Iri>,
    is_transitive: bool,
}

/// A term of a triple that follows from another, which is its premise.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Role {
    /// The premise's subject (0) or object (2).
    Premise(usize),
    /// Each class above the one that is the premise's subject (0) or object (2).
    Above(usize),
    Named(Iri),
}

/// A triple that follows from every triple with some property.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Consequence {
    pub roles: [Role; 3],
    /// It follows only if the premise's object is no literal.
    pub needs_node: bool,
}

const SUBJECT: Role = Role::Premise(0);
const OBJECT: Role = Role::Premise(2);

/// The plan whose rows are the statements for [`Ontology::new`]. Its leaves are `Answer`s, and it
/// has no rows for a query with no ontology.
pub fn ontology_plan(
    query: &Query,
    offered: &[Arc<Description>],
    settings: CompileOptions,
) -> Result<Plan> {
    let catalog = QueryCatalog::new(query, offered, Arc::default())?;
    let one_of = |term: &Expr, iris: &[&str]| {
        let keys: KeySet = iris.iter().map(|iri| vec![Value::iri(iri)]).collect();
        Expr::call(Function::InSet(keys.into()), [term.clone()])
    };
    let mut parts = Vec::new();
    for iri in &query.ontologies {
        let scope = catalog.graph(iri).map_err(|error| error.at(query.place_of(iri)))?;
        let (variables, mut unfolder) = (["s", "p", "o"], Unfolder::new(&catalog));
        let slots = variables.map(|name| PatternTerm::Var(name.into()));
        let (relations, _) = unfolder.unfold(&[Atom { slots, scope }])?;
        let triples = join_all(relations, &mut unfolder)?;
        let terms = variables.map(|name| triples.expr(name));
        let [_, predicate, object] = &terms;
        let relations = [
            SUB_CLASS,
            SUB_PROPERTY,
            DOMAIN,
            RANGE,
            EQUIVALENT_CLASS,
            EQUIVALENT_PROPERTY,
            INVERSE,
        ];
        let kinds = vec![one_of(predicate, &[TYPE]), one_of(object, &[SYMMETRIC, TRANSITIVE])];
        for filter in [vec![one_of(predicate, &relations)], kinds] {
            parts.push(triples.plan.filter(filter).project(terms.to_vec()));
        }
    }
    let plan = optimise::optimise(&Plan::union(3, parts), &catalog);
    Ok(split::place_static(&plan, &catalog, settings))
}

impl Ontology {
    /// Takes rows of subject, predicate and object. Those that state no rule are passed over.
    ///
    /// # Errors
    /// If the statements make `rdf:type` its own inverse.
    pub fn new(triples: &Columns) -> Result<Self> {
        let between_iris = triples.iter().filter_map(|row| match &*row {
            [Value::Iri(s), Value::Iri(p), Value::Iri(o)] => Some([s, p, o].map(Iri::clone)),
            _ => None,
        });
        // Equal statements must give equal plans, in whichever order they come.
        let mut statements: Vec<_> = between_iris.collect();
        statements.sort_unstable();
        statements.dedup();
        let mut ontology = Self::default();
        statements.iter().for_each(|[s, p, o]| ontology.add(s, p, o));
        let flipped = [OBJECT, Role::Named(TYPE.into()), SUBJECT];
        if ontology.follow(&TYPE.into()).iter().any(|next| next.roles == flipped) {
            return Err(Diagnostic::new("the ontology makes rdf:type its own inverse")
                .help("remove the owl:inverseOf or owl:SymmetricProperty that leads back to it"));
        }
        Ok(ontology)
    }

    fn add(&mut self, subject: &Iri, predicate: &str, object: &Iri) {
        let both_ways = matches!(predicate, EQUIVALENT_CLASS | EQUIVALENT_PROPERTY | INVERSE);
        for (from, to) in
            [(subject, object), (object, subject)].into_iter().take(1 + usize::from(both_ways))
        {
            if let SUB_CLASS | EQUIVALENT_CLASS = predicate {
                self.superclasses.entry(from.clone()).or_default().push(to.clone());
                self.subclasses.entry(to.clone()).or_default().push(from.clone());
                continue;
            }
            let (properties, to) = (&mut self.properties, to.clone());
            let property = move || {
                let properties = properties;
                properties.entry(from.clone()).or_default()
            };
            match (predicate, &*to) {
                (SUB_PROPERTY | EQUIVALENT_PROPERTY, _) => property().superproperties.push(to),
                (INVERSE, _) => property().inverses.push(to),
                (DOMAIN, _) => property().domains.push(to),
                (RANGE, _) => property().ranges.push(to),
                (TYPE, SYMMETRIC) => property().inverses.push(from.clone()),
                (TYPE, TRANSITIVE) => property().is_transitive = true,
                _ => {}
            }
        }
    }

    /// Whether nothing follows under it.
    pub fn is_empty(&self) -> bool {
        self.superclasses.is_empty() && self.properties.is_empty()
    }

    /// The properties that a statement is about, in order.
    pub(crate) fn properties(&self) -> impl Iterator<Item = &Iri> {
        self.properties.keys()
    }

    pub(crate) fn transitive_properties(&self) -> impl Iterator<Item = &Iri> {
        self.properties.iter().filter(|(_, property)| property.is_transitive).map(|(iri, _)| iri)
    }

    /// The classes that have a class above them, in order.
    pub(crate) fn subclasses(&self) -> Vec<&Iri> {
        let mut classes: Vec<_> = self.superclasses.keys().collect();
        classes.sort_unstable();
        classes
    }

    /// The other classes that a member of `class` is in.
    pub(crate) fn above<'a>(&'a self, class: &'a Iri) -> Vec<&'a Iri> {
        reach(&self.superclasses, class).split_off(1)
    }

    /// The classes whose members are in `class`, itself included.
    pub(crate) fn at_or_below<'a>(&'a self, class: &'a Iri) -> Vec<&'a Iri> {
        reach(&self.subclasses, class)
    }

    /// All that follows from one triple with this property, itself included.
    pub(crate) fn consequences(&self, property: &Iri) -> Vec<Consequence> {
        let (mut all, of_a_type) = (self.follow(property), self.follow(&TYPE.into()));
        // Where a term of the premise is a class, each class above it is a type as well.
        for typing in all.clone().into_iter().filter(|_| !self.superclasses.is_empty()) {
            let [member, Role::Named(predicate), Role::Premise(class)] = &typing.roles else {
                continue;
            };
            let about_class = of_a_type.iter().filter(|next| next.roles.contains(&OBJECT));
            all.extend(about_class.filter(|_| &**predicate == TYPE).map(|next| Consequence {
                roles: next.roles.clone().map(|role| match role {
                    SUBJECT => member.clone(),
                    OBJECT => Role::Above(*class),
                    named => named,
                }),
                needs_node: typing.needs_node,
            }));
        }
        all
    }

    /// Applies the rules with one premise until nothing more follows, knowing nothing of the
    /// premise's subject and object.
    fn follow(&self, property: &Iri) -> Vec<Consequence> {
        let (rdf_type, unknown) = (Iri::from(TYPE), Property::default());
        let mut pending = vec![([SUBJECT, Role::Named(property.clone()), OBJECT], false)];
        let mut found = BTreeMap::new();
        while let Some((roles, needs_node)) = pending.pop() {
            if found.get(&roles).is_some_and(|needed| *needed <= needs_node) {
                continue;
            }
            let [subject, Role::Named(predicate), object] = &roles else { continue };
            let rules = self.properties.get(predicate).unwrap_or(&unknown);
            let of_object = needs_node || *object == OBJECT;
            let mut infer = |s: &Role, p: &Iri, o: &Role, needs_node| {
                pending.push(([s.clone(), Role::Named(p.clone()), o.clone()], needs_node));
            };
            let class = |iri: &Iri| Role::Named(iri.clone());
            rules.superproperties.iter().for_each(|p| infer(subject, p, object, needs_node));
            rules.inverses.iter().for_each(|p| infer(object, p, subject, of_object));
            rules.domains.iter().for_each(|c| infer(subject, &rdf_type, &class(c), needs_node));
            rules.ranges.iter().for_each(|c| infer(object, &rdf_type, &class(c), of_object));
            if let (TYPE, Role::Named(own)) = (&**predicate, object) {
                let above = self.superclasses.get(own).into_iter().flatten();
                above.for_each(|c| infer(subject, &rdf_type, &class(c), needs_node));
            }
            found.insert(roles, needs_node);
        }
        found.into_iter().map(|(roles, needs_node)| Consequence { roles, needs_node }).collect()
    }
}

/// `start`, and then the other classes that the hierarchy leads to from there.
fn reach<'a>(hierarchy: &'a Hierarchy, start: &'a Iri) -> Vec<&'a Iri> {
    let (mut found, mut seen, mut done) = (vec![start], HashSet::from_iter([start]), 0);
    while let Some(class) = found.get(done) {
        let next = hierarchy.get(*class).into_iter().flatten();
        found.extend(next.filter(|class| seen.insert(*class)));
        done += 1;
    }
    found
}
