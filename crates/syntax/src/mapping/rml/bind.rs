//! Ties triples maps to the columns of tables, and writes out the triples that they stand for.

use super::graph::unsupported;
use super::term::{TermContext, TermMap};
use super::{MAX_TRIPLES, ObjectMap, Reference, Rml, TriplesMap, blame, too_large};
use crate::MappingError;
use eywa_model::{
    Diagnostic, Expr, Function, MappedTriple, Mapping, POSITION, Parent, Result, Table, Type,
};
use std::collections::{BTreeSet, HashSet};

impl Rml<'_> {
    /// `table_of` gives each source's index among the `tables`. On a stream, no triple may join rows.
    pub(in crate::mapping) fn bind(
        &self,
        owner_iri: &str,
        tables: &[Table],
        table_of: &[usize],
        is_stream: bool,
    ) -> Result<Mapping, MappingError> {
        let mut mapping = Mapping {
            prefixes: self.graph.prefixes.clone(),
            is_strict: true,
            ..Mapping::default()
        };
        let mut columns = Vec::new();
        for (source, &table) in self.sources.iter().zip(table_of) {
            let column = |reference: &Reference| {
                let found =
                    tables.get(table).and_then(|own| Some((own, own.column(&reference.name)?)));
                let (own, index) = found.ok_or_else(|| MappingError::UnknownColumn {
                    table: source.name.clone(),
                    column: reference.name.clone(),
                    place: self.graph.place_of(&reference.name),
                })?;
                mapping.lists.extend(reference.is_list.then_some((table, index)));
                Ok((index, own.columns[index].kind))
            };
            columns.push(
                source.references.iter().map(column).collect::<Result<Vec<_>, MappingError>>()?,
            );
        }
        let binder = MapBinder { rml: self, owner_iri, tables, table_of, columns, is_stream };
        for map in &self.maps {
            binder
                .add_triples(map, &mut mapping.triples)
                .map_err(|error| blame(&self.graph, &map.node, error))?;
        }
        let mut seen = HashSet::new();
        mapping.triples.retain(|triple| seen.insert(triple.clone()));
        Ok(mapping)
    }
}

struct MapBinder<'a> {
    rml: &'a Rml<'a>,
    owner_iri: &'a str,
    tables: &'a [Table],
    table_of: &'a [usize],
    /// For each source, the column and the type of each reference.
    columns: Vec<Vec<(usize, Type)>>,
    is_stream: bool,
}

impl MapBinder<'_> {
    fn context<'a>(&'a self, map: &'a TriplesMap) -> TermContext<'a> {
        TermContext {
            columns: &self.columns[map.source],
            base: &map.base,
            owner_iri: self.owner_iri,
        }
    }

    fn add_triples(&self, map: &TriplesMap, triples: &mut Vec<MappedTriple>) -> Result<()> {
        let (context, table) = (self.context(map), self.table_of[map.source]);
        let subject = map.subject.expr(&context)?;
        for (predicates, objects) in &map.statements {
            if triples.len() + predicates.len() * objects.len() > MAX_TRIPLES {
                return Err(too_large());
            }
            for object in objects {
                let (object, parent) = match object {
                    ObjectMap::Term(term) => (term.expr(&context)?, None),
                    ObjectMap::Parent(index, conditions) => {
                        self.join(map, &self.rml.maps[*index], conditions)?
                    }
                };
                for predicate in predicates {
                    let terms = [subject.clone(), predicate.expr(&context)?, object.clone()];
                    let mut triple =
                        MappedTriple { table, terms, parent: parent.clone().map(Box::new) };
                    // Unlike in S2SML, even a triple of constants is only there if a row is.
                    if triple.is_constant() {
                        let has_row = Expr::Column(POSITION).bound();
                        triple.terms[0] =
                            Expr::call(Function::If, [has_row, subject.clone(), Expr::NULL]);
                    }
                    triples.push(triple);
                }
            }
        }
        Ok(())
    }

    /// The object of a referencing object map, and the join that it needs, if any.
    fn join(
        &self,
        map: &TriplesMap,
        parent: &TriplesMap,
        conditions: &[[TermMap; 2]],
    ) -> Result<(Expr, Option<Parent>)> {
        let ([own, theirs], table) =
            ([map, parent].map(|map| self.context(map)), self.table_of[parent.source]);
        let key = |[child, parent]: &[TermMap; 2]| match (child.cell(&own), parent.cell(&theirs)) {
            // Equal integers have equal texts, and a database can look them up.
            (Some((a, Type::Integer)), Some((b, Type::Integer))) => {
                (Expr::Column(a), Expr::Column(b))
            }
            _ => (child.text(&own), parent.text(&theirs)),
        };
        let (keys, object) =
            (Vec::from_iter(conditions.iter().map(key)), parent.subject.expr(&theirs)?);
        // Rows that agree in just the cells of the parent's subject all give the row's own.
        let cells = conditions
            .iter()
            .map(|[child, _]| Some(child.cell(&own)?.0))
            .collect::<Option<BTreeSet<_>>>();
        let is_own = keys.iter().all(|(a, b)| a == b)
            && cells == Some(object.columns().into_iter().collect());
        match (table == self.table_of[map.source], keys.is_empty()) {
            (true, needs_none) if needs_none || is_own => Ok((object, None)),
            (false, true) => {
                Err(Diagnostic::new("a parent with another logical source needs a join condition"))
            }
            _ if self.is_stream => {
                Err(unsupported("a join condition between the rows of a stream")
                    .help("give both the same IRI by a template, and join them in the query"))
            }
            _ => {
                let width = self
                    .tables
                    .get(self.table_of[map.source])
                    .map_or(0, |table| table.columns.len());
                Ok((object.renumber(|column| column + width), Some(Parent { table, keys })))
            }
        }
    }
}
