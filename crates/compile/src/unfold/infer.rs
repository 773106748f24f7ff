//! Folds an ontology into a mapping, for one triple pattern at a time.
//!
//! The result is the triples that the mapping would have to state for the pattern to need no
//! reasoning. Where a cell holds the class or the property, such a triple has a filter on that cell.
//! Where the pattern leaves the class or the property open too, the cell is looked up in a table.

use super::premise::{Premise, key_set};
use super::term::MappedTerm;
use super::{PatternTerm, Unfolder};
use crate::ontology::{Consequence, Role, TYPE};
use eywa_model::{Expr, Function, Iri, JoinKind, KeySet, NamedFunction, Op, Plan, Result, Rows};
use eywa_model::{MappedTriple, Table, Value};
use foldhash::HashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

/// Up to this many consequences of a cell get a scan each, and more a table.
const FEW: usize = 4;

/// A triple that follows from the rows of an input.
pub(super) struct Inferred {
    pub input: usize,
    pub triple: MappedTriple,
    /// The rows that its terms read, unless they are just those of its table.
    pub rows: Option<Plan>,
    pub filter: Vec<Expr>,
}

/// A triple that follows for one reason.
pub(super) struct Derivation {
    pub terms: [Expr; 3],
    pub premise: Premise,
    /// A term of the row, and rows that begin with a value of it. Their columns follow the row's.
    pub lookup: Option<(Expr, Rows)>,
    /// It is the stated triple itself.
    pub is_stated: bool,
}

/// A triple that rows state, and from which others follow.
pub(super) struct Stated<'t> {
    pub terms: &'t [Expr; 3],
    pub table: Option<&'t Table>,
    /// The number of columns in its rows.
    pub width: usize,
    /// Its terms always have values.
    pub is_whole: bool,
}

/// What has been worked out of the ontology for one query.
#[derive(Default)]
pub(super) struct Findings {
    consequences: HashMap<Iri, Rc<[Consequence]>>,
    at_or_below: HashMap<Iri, Arc<KeySet>>,
}

/// Consequences that differ only in their IRIs, each with the properties that it follows from.
type Alike = BTreeMap<Consequence, BTreeSet<Iri>>;

impl Derivation {
    /// The rows that its terms read, if `stated` are those of the stated triple.
    pub fn rows(&self, stated: Plan) -> Plan {
        let Some((key, table)) = &self.lookup else { return stated };
        let matches = key.clone().same_term(Expr::Column(stated.width()));
        Plan::join(JoinKind::Inner, stated, Plan::new(Op::Values(table.clone())), vec![matches])
    }
}

impl Stated<'_> {
    fn may_be(&self, slot: usize, value: &Value) -> bool {
        let constant = Expr::Const(value.clone());
        MappedTerm::new(&self.terms[slot], self.table).may_equal(MappedTerm::new(&constant, None))
    }
}

impl Unfolder<'_> {
    /// The triples of an input that may match the pattern, stated ones included. `None` if nothing
    /// is inferred, so that the mapping will do as it is.
    pub(super) fn infer(
        &mut self,
        slots: &[PatternTerm; 3],
        input: usize,
    ) -> Result<Option<Vec<Inferred>>> {
        let source = &self.catalog.inputs[input];
        let (mut found, mut reasons) = (Vec::new(), Vec::<Vec<Premise>>::new());
        let (mut places, mut is_any_new) = (HashMap::default(), false);
        let scanned = source.window.is_some().then(|| source.scan(0).width());
        for (triple, joined) in source.description.mapping.triples.iter().zip(&source.joined) {
            let table = source.description.tables.get(triple.table);
            let width =
                joined.as_ref().map_or(scanned.unwrap_or(source.width(triple.table)), Plan::width);
            let stated = Stated { terms: &triple.terms, table, width, is_whole: source.is_rdf };
            for derivation in self.derive(slots, &stated)? {
                is_any_new |= !derivation.is_stated;
                let rows = match (joined, &derivation.lookup) {
                    (None, None) => None,
                    (Some(joined), _) => Some(derivation.rows(joined.clone())),
                    _ if triple.is_constant() => None,
                    _ => Some(derivation.rows(source.scan(triple.table))),
                };
                let triple = MappedTriple::new(triple.table, derivation.terms);
                let place = *places.entry((triple.clone(), rows.clone())).or_insert(found.len());
                if place == found.len() {
                    found.push(Inferred { input, triple, rows, filter: Vec::new() });
                    reasons.push(Vec::new());
                }
                self.spend(reasons[place].len())?;
                derivation.premise.add_to(&mut reasons[place]);
            }
        }
        let with_filter = |(inferred, reasons): (Inferred, &Vec<Premise>)| {
            Some(Inferred { filter: Premise::any_of(reasons)?, ..inferred })
        };
        Ok(is_any_new.then(|| found.into_iter().zip(&reasons).filter_map(with_filter).collect()))
    }

    /// All that follows from one triple and may match the pattern.
    pub(super) fn derive(
        &mut self,
        slots: &[PatternTerm; 3],
        stated: &Stated<'_>,
    ) -> Result<Vec<Derivation>> {
        let (ontology, predicate) = (&self.catalog.ontology, &stated.terms[1]);
        let varies = !matches!(predicate, Expr::Const(_));
        let mut properties = BTreeSet::from_iter(iri_of(predicate).cloned());
        if varies {
            let known = ontology.properties().chain(slots[1].iri()).cloned().chain([TYPE.into()]);
            properties.extend(known.filter(|iri| stated.may_be(1, &Value::Iri(iri.clone()))));
        }
        let mut derivations = Vec::new();
        // A pattern with an open property also matches the properties that the ontology lacks.
        let takes_all = varies && slots[1].iri().is_none();
        if takes_all {
            let (terms, premise) = (stated.terms.clone(), Premise::default());
            derivations.push(Derivation { terms, premise, lookup: None, is_stated: true });
        }
        let mut groups = BTreeMap::<_, Alike>::new();
        for property in properties {
            let consequences = self.consequences(&property)?;
            self.spend(consequences.len())?;
            for next in consequences.iter().filter(|next| fits(next, slots)) {
                if takes_all && restates(next, &property) {
                    continue;
                }
                let form = next
                    .roles
                    .clone()
                    .map(|role| Some(role).filter(|role| !matches!(role, Role::Named(_))));
                let alike = groups.entry((form, next.needs_node)).or_default();
                alike.entry(next.clone()).or_default().insert(property.clone());
            }
        }
        for ((form, _), alike) in groups {
            let has_class = form.iter().any(|role| matches!(role, Some(Role::Above(_))));
            if varies && alike.len() > FEW && !has_class {
                derivations.extend(by_property(stated, &alike));
                continue;
            }
            for (next, properties) in alike {
                let mut derivation = instance(stated, &next);
                derivation.is_stated = properties.iter().all(|property| restates(&next, property));
                if varies {
                    let properties = key_set(properties.into_iter().map(Value::Iri));
                    derivation.premise.require_member(predicate, properties);
                }
                derivations.extend(self.with_classes(derivation, &next, slots, stated)?);
            }
        }
        self.spend(20 * derivations.len())?;
        Ok(derivations.into_iter().filter_map(|one| narrowed(one, slots, stated)).collect())
    }

    fn consequences(&mut self, property: &Iri) -> Result<Rc<[Consequence]>> {
        if let Some(known) = self.findings.consequences.get(property) {
            return Ok(known.clone());
        }
        let all: Rc<[_]> = self.catalog.ontology.consequences(property).into();
        self.spend(20 * all.len())?;
        self.findings.consequences.insert(property.clone(), all.clone());
        Ok(all)
    }

    /// Where the consequence speaks of the classes above one of the premise, fills those in.
    fn with_classes(
        &mut self,
        mut derivation: Derivation,
        next: &Consequence,
        slots: &[PatternTerm; 3],
        stated: &Stated<'_>,
    ) -> Result<Vec<Derivation>> {
        let above = (0..3).find_map(|slot| match next.roles[slot] {
            Role::Above(of) => Some((slot, of)),
            _ => None,
        });
        let Some((slot, of)) = above else { return Ok(vec![derivation]) };
        let (ontology, class) = (&*self.catalog.ontology, &stated.terms[of]);
        match (slots[slot].iri(), class) {
            (Some(wanted), _) => {
                let below = self.findings.at_or_below.entry(wanted.clone()).or_insert_with(|| {
                    key_set(ontology.at_or_below(wanted).into_iter().cloned().map(Value::Iri))
                });
                derivation.terms[slot] = Expr::Const(Value::Iri(wanted.clone()));
                derivation.is_stated = *class == derivation.terms[slot];
                match class {
                    _ if below.iter().len() == 1 => return Ok(Vec::new()),
                    Expr::Const(own) if below.contains(&[own]) => {}
                    Expr::Const(_) => return Ok(Vec::new()),
                    _ => derivation.premise.require_member(class, below.clone()),
                }
                Ok(vec![derivation])
            }
            (None, Expr::Const(_)) => {
                let each =
                    iri_of(class).into_iter().flat_map(|own| ontology.above(own)).map(|iri| {
                        let (mut terms, premise) =
                            (derivation.terms.clone(), derivation.premise.clone());
                        terms[slot] = Expr::Const(Value::Iri(iri.clone()));
                        Derivation { terms, premise, lookup: None, is_stated: false }
                    });
                Ok(each.collect())
            }
            (None, _) => {
                let mut pairs = Rows::new(2);
                for own in ontology
                    .subclasses()
                    .into_iter()
                    .filter(|own| stated.may_be(of, &Value::Iri(Iri::clone(own))))
                {
                    let above = ontology.above(own);
                    self.spend(10 * above.len())?;
                    above
                        .into_iter()
                        .for_each(|iri| pairs.push([own, iri].map(|iri| Value::Iri(iri.clone()))));
                }
                derivation.terms[slot] = Expr::Column(stated.width + 1);
                let lookup = Some((class.clone(), pairs)).filter(|(_, pairs)| !pairs.is_empty());
                Ok(Vec::from_iter(lookup.is_some().then_some(Derivation { lookup, ..derivation })))
            }
        }
    }
}

fn iri_of(term: &Expr) -> Option<&Iri> {
    if let Expr::Const(Value::Iri(iri)) = term { Some(iri) } else { None }
}

impl PatternTerm {
    pub(super) fn iri(&self) -> Option<&Iri> {
        if let Self::Const(term) = self { iri_of(term) } else { None }
    }
}

fn fits(next: &Consequence, slots: &[PatternTerm; 3]) -> bool {
    next.roles.iter().zip(slots).all(|(role, slot)| match (role, slot) {
        (Role::Premise(_), _) | (_, PatternTerm::Var(_)) => true,
        (Role::Above(_), _) => slot.iri().is_some(),
        (Role::Named(iri), _) => slot.iri() == Some(iri),
    })
}

fn restates(next: &Consequence, property: &Iri) -> bool {
    matches!(&next.roles, [Role::Premise(0), Role::Named(own), Role::Premise(2)] if own == property)
}

/// The consequence in the terms of a stated triple.
fn instance(stated: &Stated<'_>, next: &Consequence) -> Derivation {
    let terms = next.roles.each_ref().map(|role| match role {
        Role::Premise(slot) | Role::Above(slot) => stated.terms[*slot].clone(),
        Role::Named(iri) => Expr::Const(Value::Iri(iri.clone())),
    });
    let (mut premise, object) = (Premise::default(), &stated.terms[2]);
    match MappedTerm::new(object, stated.table).is_literal() {
        _ if !next.needs_node => {}
        Some(is_literal) => premise.require(is_literal.then_some(Expr::FALSE)),
        None => {
            premise.require(NamedFunction::find("isLITERAL").map(|is_literal| {
                Expr::call(Function::Named(is_literal), [object.clone()]).negated()
            }))
        }
    }
    Derivation { terms, premise, lookup: None, is_stated: false }
}

/// One derivation for many consequences, which a table gives for each property.
fn by_property(stated: &Stated<'_>, alike: &Alike) -> Option<Derivation> {
    let first = alike.keys().next()?;
    let differs = |slot: &usize| alike.keys().any(|next| next.roles[*slot] != first.roles[*slot]);
    let (open, mut derivation) = (Vec::from_iter((0..3).filter(differs)), instance(stated, first));
    let mut table = Rows::new(1 + open.len());
    for (next, properties) in alike {
        let named = open.iter().filter_map(|slot| match &next.roles[*slot] {
            Role::Named(iri) => Some(iri),
            _ => None,
        });
        for property in properties {
            table.push([property].into_iter().chain(named.clone()).cloned().map(Value::Iri));
        }
    }
    for (slot, column) in open.into_iter().zip(stated.width + 1..) {
        derivation.terms[slot] = Expr::Column(column);
    }
    Some(Derivation { lookup: Some((stated.terms[1].clone(), table)), ..derivation })
}

/// Puts the pattern's constants in place of the terms that must equal them. Derivations of one
/// triple then look alike, and share a scan.
fn narrowed(
    mut derivation: Derivation,
    slots: &[PatternTerm; 3],
    stated: &Stated<'_>,
) -> Option<Derivation> {
    for (term, slot) in derivation.terms.iter_mut().zip(slots) {
        let PatternTerm::Const(constant @ Expr::Const(value)) = slot else { continue };
        MappedTerm::new(term, stated.table)
            .may_equal(MappedTerm::new(constant, None))
            .then_some(())?;
        if term != constant {
            derivation.premise.require_member(term, key_set([value.clone()]));
            *term = constant.clone();
        }
    }
    // Nothing follows from a triple that lacks a cell.
    if !stated.is_whole {
        derivation.premise.require(stated.terms.iter().cloned().map(Expr::bound));
        derivation.premise.assume(&derivation.terms);
    }
    Some(derivation)
}
