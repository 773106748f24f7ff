//! Works out what the functions of a row's place look up: each row is written out as a graph of its
//! own, and Oxigraph matches the patterns that are tied to it there.

use crate::closure::close;
use crate::cut::{Cut, WindowElement};
use crate::dataset::{Dataset, TripleSet, ontologies_of};
use crate::inputs::StaticGraph;
use crate::rewrite::Rewriter;
use crate::row_functions::{SharedRows, numbered};
use eywa_model::{
    Description, Expr, Function, MappedTriple, Mapping, POSITION, Result, Time, Value,
};
use eywa_syntax::{
    PlacedTriple, Query, RowCall, RowFunction, RowPattern, RowResolver, TripleOrigin, WindowClause,
};
use spargebra::algebra::{Expression, GraphPattern};
use spargebra::term::{NamedNodePattern, TermPattern, Variable};
use std::rc::Rc;
use std::sync::Arc;

pub struct Sequences {
    streams: Vec<Arc<Description>>,
    calls: Vec<SequenceCall>,
    known: SharedRows,
    /// Every row so far, with its stream, in time order.
    rows: Vec<(usize, Rc<WindowElement>)>,
}

struct SequenceCall {
    function: RowFunction,
    pattern: RowPattern,
    /// Its nodes, its keys, and then its arguments.
    terms: Vec<Expression>,
}

struct Finder<'a> {
    query: &'a Query,
    sequences: &'a mut Sequences,
}

fn reads(triple: &PlacedTriple, clause: &WindowClause) -> bool {
    match &triple.window {
        None => clause.in_default_graph,
        Some(NamedNodePattern::Variable(_)) => !clause.in_default_graph,
        Some(NamedNodePattern::NamedNode(name)) => *name == *clause.name,
    }
}

fn is_rdf(stream: &Description) -> bool {
    stream.mapping.triples == Mapping::identity().triples
}

/// Whether a mapping's term has another value in each row.
fn tells_row(term: &Expr) -> bool {
    match term {
        Expr::Call(Function::Template(template), holes) => {
            template.is_injective() && holes.iter().any(tells_row)
        }
        _ => matches!(term, Expr::Call(Function::RowNode(_) | Function::RowId(_), _)),
    }
}

fn terms(PlacedTriple { triple, .. }: &PlacedTriple) -> [TermPattern; 3] {
    [triple.subject.clone(), triple.predicate.clone().into(), triple.object.clone()]
}

fn as_expression(term: TermPattern) -> Expression {
    match term {
        TermPattern::NamedNode(iri) => iri.into(),
        TermPattern::Literal(literal) => literal.into(),
        TermPattern::Variable(variable) => variable.into(),
        TermPattern::BlankNode(_) => Expression::Coalesce(Vec::new()),
    }
}

impl RowResolver for Finder<'_> {
    fn origin(&mut self, triple: &PlacedTriple) -> Result<TripleOrigin> {
        let is_read = |stream: &&Arc<Description>| {
            self.query
                .windows
                .iter()
                .any(|clause| reads(triple, clause) && clause.streams.matches(stream))
        };
        let (rdf, mapped): (Vec<_>, Vec<_>) =
            self.sequences.streams.iter().filter(is_read).partition(|own| is_rdf(own));
        let may_match = |mapped: &&MappedTriple| {
            terms(triple).iter().zip(&mapped.terms).all(|(wanted, term)| {
                let constant = match wanted {
                    TermPattern::NamedNode(iri) => Value::iri(iri.as_str()),
                    TermPattern::Literal(literal) => Value::from_literal(literal.as_ref()),
                    _ => return true,
                };
                Expr::conjuncts([term.clone().same_term(Expr::Const(constant))]) != [Expr::FALSE]
            })
        };
        let all = mapped.iter().flat_map(|stream| &stream.mapping.triples);
        let stated: Vec<_> = all.clone().filter(may_match).collect();
        let has_nodes = || all.clone().any(|own| tells_row(&own.terms[0]));
        Ok(match stated.as_slice() {
            [_, ..] => TripleOrigin::Mapped(
                [0, 1, 2].map(|slot| stated.iter().all(|own| tells_row(&own.terms[slot]))),
            ),
            [] if !rdf.is_empty() => TripleOrigin::Rdf,
            // Such a triple may follow from one that is stated of a row.
            [] if !self.query.ontologies.is_empty() && has_nodes() => {
                TripleOrigin::Mapped([true, false, false])
            }
            [] => TripleOrigin::Nothing,
        })
    }

    fn replace(&mut self, call: RowCall<'_>) -> Result<Expression> {
        let (number, RowCall { function, arguments, per, pattern, nodes }) =
            (self.sequences.calls.len(), call);
        self.sequences.known.lock().calls.push((function, nodes.len(), per.len()));
        let terms: Vec<_> = match pattern {
            RowPattern::Triple(triple) if nodes.is_empty() => {
                terms(triple).map(as_expression).into()
            }
            _ => nodes.iter().cloned().map(Expression::from).chain(per).chain(arguments).collect(),
        };
        self.sequences.calls.push(SequenceCall {
            function,
            pattern: pattern.clone(),
            terms: terms.clone(),
        });
        Ok(numbered(number, terms))
    }
}

fn as_pattern(pattern: &RowPattern) -> GraphPattern {
    let both = |parts: &[RowPattern; 2]| parts.each_ref().map(|part| Box::new(as_pattern(part)));
    match pattern {
        RowPattern::Triple(placed) => {
            let inner = GraphPattern::Bgp { patterns: vec![placed.triple.clone()] };
            match placed.window.clone() {
                Some(name) => GraphPattern::Service { name, inner: inner.into(), silent: false },
                None => inner,
            }
        }
        RowPattern::Join(parts) => parts.iter().fold(GraphPattern::default(), |left, part| {
            GraphPattern::Join { left: left.into(), right: as_pattern(part).into() }
        }),
        RowPattern::Optional(parts) => {
            let [left, right] = both(parts);
            GraphPattern::LeftJoin { left, right, expression: None }
        }
        RowPattern::Union(parts) => {
            let [left, right] = both(parts);
            GraphPattern::Union { left, right }
        }
    }
}

/// The pattern with each of its triples optional.
fn as_far_as_it_matches(pattern: &RowPattern) -> GraphPattern {
    pattern.triples().into_iter().fold(GraphPattern::default(), |left, triple| {
        let right = as_pattern(&RowPattern::Triple(triple.clone().into())).into();
        GraphPattern::LeftJoin { left: left.into(), right, expression: None }
    })
}

impl Sequences {
    /// Gives the query with its calls replaced too, if it has any.
    pub fn new(query: &Query, streams: Vec<Arc<Description>>) -> Result<(Option<Query>, Self)> {
        let mut sequences =
            Self { streams, calls: Vec::new(), known: SharedRows::default(), rows: Vec::new() };
        let pattern =
            eywa_syntax::resolve_rows(query, &mut Finder { query, sequences: &mut sequences })?;
        Ok((pattern.map(|pattern| query.with_pattern(pattern)), sequences))
    }

    pub fn known(&self) -> SharedRows {
        self.known.clone()
    }

    fn note_nodes(&self, stream: usize, row: &[Value], time: Time) {
        let terms = self.streams[stream].mapping.triples.iter().flat_map(|triple| &triple.terms);
        let nodes = terms
            .filter(|term| tells_row(term))
            .map(|term| term.eval(row, time))
            .filter(Value::is_bound);
        self.known
            .lock()
            .nodes
            .extend(nodes.map(|node| (node, (stream, (time, row[POSITION].clone())))));
    }

    /// Takes note of the rows that the windows show. An inferred triple has the time of the stated
    /// one from which it follows.
    pub fn show(&self, query: &Query, cuts: &[Cut], graphs: &[StaticGraph]) {
        let ontologies = ontologies_of(query, graphs);
        self.known.lock().triples.clear();
        for cut in cuts.iter().filter(|_| !self.calls.is_empty()) {
            let is_read = |(_, call): &(usize, &SequenceCall)| {
                call.pattern
                    .triples()
                    .iter()
                    .any(|triple| reads(triple, &query.windows[cut.clause]))
            };
            let calls: Vec<_> = self.calls.iter().enumerate().filter(is_read).collect();
            for (row, time) in cut.rows() {
                self.note_nodes(cut.stream, &row, time);
                if calls.is_empty() || !is_rdf(&self.streams[cut.stream]) {
                    continue;
                }
                let (mut known, mut stated) = (self.known.lock(), TripleSet::default());
                stated.insert([1, 2, 3].map(|column| row[column].clone()));
                for triple in close(&[&stated], &ontologies).matching([None; 3]) {
                    for (number, _) in &calls {
                        let newest =
                            known.triples.entry((*number, triple.to_vec())).or_insert(time);
                        *newest = time.max(*newest);
                    }
                }
            }
        }
    }

    /// Adds rows to the sequences. After a late one, all are worked out again.
    pub fn extend(
        &mut self,
        query: &Query,
        arrived: Vec<(usize, Rc<WindowElement>)>,
        graphs: &[StaticGraph],
    ) -> Result<()> {
        if self
            .calls
            .iter()
            .all(|call| matches!(call.function, RowFunction::Time | RowFunction::Order))
        {
            return Ok(());
        }
        let mut first = self.rows.len();
        self.rows.extend(arrived);
        if !self.rows[first.saturating_sub(1)..].is_sorted_by_key(|(_, element)| element.time) {
            self.rows.sort_by_key(|(_, element)| element.time);
            self.known.lock().values.clear();
            first = 0;
        }
        let mut rows =
            self.rows[first..].iter().filter(|(stream, _)| !is_rdf(&self.streams[*stream]));
        rows.try_for_each(|(stream, element)| self.take(query, *stream, element, graphs))
    }

    fn take(
        &self,
        query: &Query,
        stream: usize,
        element: &WindowElement,
        graphs: &[StaticGraph],
    ) -> Result<()> {
        let (description, row) = (&self.streams[stream], &element.rows[0][..]);
        self.note_nodes(stream, row, element.time);
        let mut windows = vec![TripleSet::default(); query.windows.len()];
        for (graph, clause) in windows.iter_mut().zip(&query.windows) {
            if clause.streams.matches(description) {
                graph.write_out(&description.mapping, 0, [row].into_iter());
            }
        }
        let mut dataset = Dataset::new(query, &windows, graphs);
        dataset.rows = self.known();
        for (number, call) in self.calls.iter().enumerate() {
            let (function, nodes, keys) = self.known.lock().calls[number];
            if matches!(function, RowFunction::Time | RowFunction::Order) {
                continue;
            }
            let place = (element.time, row[POSITION].clone());
            if keys > 0 && query.windows.iter().any(|own| own.window.wants_history()) {
                let terms = &call.terms[nodes..nodes + keys];
                let own =
                    solve(as_far_as_it_matches(&call.pattern), terms, &dataset, element.time)?;
                self.known.lock().own_keys.insert((number, stream, place.clone()), own);
            }
            let mut solutions =
                solve(as_pattern(&call.pattern), &call.terms, &dataset, element.time)?;
            let mut known = self.known.lock();
            solutions.retain(|own| own[..nodes].iter().any(|node| known.nodes.contains_key(node)));
            for solution in solutions {
                let (key, arguments) = solution[nodes..].split_at(keys);
                let value = match (function, arguments) {
                    (RowFunction::Latch, [on, _]) if on.truth() == Some(true) => true.into(),
                    (RowFunction::Latch, [_, off]) if off.truth() == Some(true) => false.into(),
                    (_, [value]) if value.is_bound() => value.clone(),
                    _ => continue,
                };
                let values = known.values.entry((number, stream, key.to_vec())).or_default();
                let kept = values.entry(place.clone()).or_insert(value.clone());
                *kept = if function == RowFunction::Latch {
                    value.max(kept.clone())
                } else {
                    value.min(kept.clone())
                };
            }
        }
        Ok(())
    }
}

/// The `terms` in each solution of a pattern.
fn solve(
    mut inner: GraphPattern,
    terms: &[Expression],
    dataset: &Dataset,
    now: Time,
) -> Result<Vec<Vec<Value>>> {
    let mut variables = Vec::new();
    for expression in terms.iter().cloned() {
        let variable = Variable::new_unchecked(format!(" term {}", variables.len()));
        variables.push(variable.clone());
        inner = GraphPattern::Extend { inner: inner.into(), variable, expression };
    }
    let select = GraphPattern::Project { inner: inner.into(), variables };
    Ok(Rewriter::new(dataset, now).solve(select, false)?.rows)
}
