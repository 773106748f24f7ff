//! TIME, PREVIOUS, INCREASE and LATCH, and the order of rows for FIRST and LAST.
//!
//! Each becomes a column that is added to a stream's rows before they enter their window. The scans
//! of the call's patterns bind that column to a variable of the compiler's, which then stands in
//! the call's place. So the optimiser and the operators need to know nothing of these functions.

use super::pattern::slot;
use crate::catalog::{ActiveGraph, AddedColumns, QueryCatalog};
use crate::relation::{Projection, Relation, keeps_cells_apart, row_variable};
use crate::unfold::{Atom, RowMatch, Unfolder};
use eywa_model::{Expr, Iri, Lane, POSITION, ROW_ORDER, Result, Sequence, XSD};
use eywa_syntax::{
    PlacedTriple, Query, RowCall, RowFunction, RowPattern, RowResolver, TripleOrigin,
};
use spargebra::algebra::{Expression, Function, GraphPattern};
use spargebra::term::{Literal, NamedNode, NamedNodePattern, Variable};

const NO_VALUE: Expression = Expression::Coalesce(Vec::new());

/// The query's pattern with its calls replaced, if it has any. The inputs gain the columns for them.
pub(super) fn resolve(query: &Query, catalog: &mut QueryCatalog) -> Result<Option<GraphPattern>> {
    let added = vec![AddedColumns::default(); catalog.inputs.len()];
    let mut resolver = ColumnAdder {
        query,
        catalog,
        unfolder: Unfolder::new(catalog),
        added,
        rows: Vec::new(),
        calls: 0,
    };
    let pattern = eywa_syntax::resolve_rows(query, &mut resolver)?;
    let added = resolver.added;
    catalog.inputs.iter_mut().zip(added).for_each(|(input, added)| input.added = added);
    Ok(pattern)
}

struct ColumnAdder<'a> {
    query: &'a Query,
    catalog: &'a QueryCatalog,
    unfolder: Unfolder<'a>,
    /// For each input.
    added: Vec<AddedColumns>,
    /// The patterns of each row that a call speaks of.
    rows: Vec<RowPattern>,
    calls: usize,
}

/// One of the rows, with the inputs that it can be from.
struct Row<'p> {
    number: usize,
    pattern: &'p RowPattern,
    inputs: Vec<usize>,
}

/// The names of a call's expressions, in one way that a row matches.
struct MatchScope<'a> {
    solution: &'a Relation,
    added: &'a AddedColumns,
    query: &'a Query,
}

impl eywa_syntax::Scope for MatchScope<'_> {
    fn variable(&mut self, variable: &Variable) -> Result<Expr> {
        let added =
            self.added.variables.values().flatten().find(|own| own.var == variable.as_str());
        Ok(added.map_or_else(|| self.solution.expr(variable.as_str()), |own| own.expr.clone()))
    }

    /// The parser has refused these in a call.
    fn exists(&mut self, _: &GraphPattern) -> Result<Expr> {
        Ok(Expr::NULL)
    }

    fn base(&self) -> Option<Iri> {
        self.query.sparql.base_iri().map(|base| base.as_str().into())
    }
}

impl RowResolver for ColumnAdder<'_> {
    fn origin(&mut self, triple: &PlacedTriple) -> Result<TripleOrigin> {
        self.unfolder.origin(&atom(triple, self.catalog))
    }

    fn replace(&mut self, call: RowCall<'_>) -> Result<Expression> {
        let row = self.row(call.pattern);
        let time = self.bind_everywhere(&row, "time", |width| width);
        let (value, per) = (call.arguments.first().cloned().unwrap_or(NO_VALUE), &call.per);
        Ok(match call.function {
            RowFunction::Time => time,
            RowFunction::Order => {
                let position = self.bind_everywhere(&row, "position", |_| POSITION);
                Expression::FunctionCall(
                    Function::Custom(NamedNode::new_unchecked(ROW_ORDER)),
                    vec![time, position],
                )
            }
            RowFunction::Previous => self.carried(&row, &value, per, false)?,
            RowFunction::Increase => {
                let previous = self.carried(&row, &value, per, false)?;
                let gain = Expression::Subtract(value.clone().into(), previous.into());
                let zeros = [
                    Literal::from(0),
                    Literal::new_typed_literal(
                        "PT0S",
                        NamedNode::new_unchecked(format!("{XSD}dayTimeDuration")),
                    ),
                ];
                let below =
                    zeros.map(|zero| Expression::Less(gain.clone().into(), Box::new(zero.into())));
                Expression::If(or_false(below.into()).into(), value.into(), gain.into())
            }
            RowFunction::Latch => {
                // The least value of a row counts, so "on" is 0 and wins over "off".
                let number = |number: i64| Box::new(Expression::from(Literal::from(number)));
                let holds = |test: Option<&Expression>| {
                    let truth = Expression::Not(
                        Expression::Not(test.cloned().unwrap_or(NO_VALUE).into()).into(),
                    );
                    Box::new(or_false(vec![truth]))
                };
                let off = Expression::If(holds(call.arguments.get(1)), number(1), NO_VALUE.into());
                let switch = Expression::If(holds(call.arguments.first()), number(0), off.into());
                let last = self.carried(&row, &switch, per, true)?;
                let is_on = or_false(vec![Expression::SameTerm(last.into(), number(0))]);
                // A solution that has no such row, as from an OPTIONAL, has no latch.
                let has_row = Expression::SameTerm(time.clone().into(), time.into());
                Expression::If(has_row.into(), is_on.into(), NO_VALUE.into())
            }
        })
    }
}

fn or_false(mut tests: Vec<Expression>) -> Expression {
    tests.push(Literal::from(false).into());
    Expression::Coalesce(tests)
}

fn atom(PlacedTriple { triple, window }: &PlacedTriple, catalog: &QueryCatalog) -> Atom {
    let scope: ActiveGraph = match window {
        None => catalog.default.clone(),
        Some(NamedNodePattern::NamedNode(name)) => {
            catalog.window(name.as_str()).unwrap_or_default()
        }
        Some(NamedNodePattern::Variable(_)) => {
            catalog.named_windows.iter().flat_map(|(_, scope)| scope.iter().copied()).collect()
        }
    };
    Atom {
        slots: [&triple.subject, &triple.predicate.clone().into(), &triple.object].map(slot),
        scope,
    }
}

impl ColumnAdder<'_> {
    fn row<'p>(&mut self, pattern: &'p RowPattern) -> Row<'p> {
        let scopes = pattern.triples().into_iter().map(|triple| atom(triple, self.catalog).scope);
        let mut inputs: Vec<_> = scopes.flat_map(|scope| scope.to_vec()).collect();
        inputs.retain(|input| self.catalog.inputs[*input].window.is_some());
        inputs.sort_unstable();
        inputs.dedup();
        Row { number: crate::partial::place_of(pattern.clone(), &mut self.rows), pattern, inputs }
    }

    /// Has the scans of the row's patterns in one input bind a variable.
    fn bind(&mut self, row: &Row, input: usize, what: &str, expr: &Expr, certain: bool) {
        let var = row_variable(row.number, what);
        for Atom { slots, scope } in
            row.pattern.triples().into_iter().map(|triple| atom(triple, self.catalog))
        {
            if scope.contains(&input) {
                let bound = self.added[input].variables.entry(slots).or_default();
                if bound.iter().all(|own| own.var != var) {
                    bound.push(crate::relation::Binding {
                        var: var.clone(),
                        expr: expr.clone(),
                        certain,
                    });
                }
            }
        }
    }

    /// A variable for the column that `column` picks, by the width of the stream's table.
    fn bind_everywhere(&mut self, row: &Row, what: &str, column: fn(usize) -> usize) -> Expression {
        for &input in &row.inputs {
            let width = self.catalog.inputs[input].width(0);
            self.bind(row, input, what, &Expr::Column(column(width)), true);
        }
        variable(row, what)
    }

    /// The latest `value` of the rows that agree with a solution in `per`.
    fn carried(
        &mut self,
        row: &Row,
        value: &Expression,
        per: &[Expression],
        includes_row: bool,
    ) -> Result<Expression> {
        self.calls += 1;
        let (call, mut most) = (self.calls, 0);
        let value_of = |lane: usize| format!("value {call}.{lane}");
        let key_of = |lane: usize, part: usize| format!("key {call}.{lane}.{part}");
        for &input in row.inputs.iter().filter(|input| !self.catalog.inputs[**input].is_rdf) {
            let lanes = self.lanes(row, input, value, per)?;
            let sequence = Sequence { lanes: by_cells(lanes.clone()), includes_row };
            let first = self.catalog.inputs[input].width(0) + self.added[input].add(sequence);
            for (number, lane) in lanes.iter().enumerate() {
                self.bind(row, input, &value_of(number), &Expr::Column(first + number), false);
                for (part, key) in lane.key.iter().enumerate() {
                    self.bind(row, input, &key_of(number, part), key, false);
                }
            }
            most = most.max(lanes.len());
        }
        if most <= 1 || per.is_empty() {
            return Ok(variable(row, &value_of(0)));
        }
        // A row that gives several solutions has a column for each, and a solution's key tells which.
        let or_none = |key: Expression| {
            Box::new(Expression::Coalesce(vec![key, NamedNode::new_unchecked("no value").into()]))
        };
        let own = (0..most).map(|lane| {
            per.iter().enumerate().fold(variable(row, &value_of(lane)), |value, (part, key)| {
                let same = Expression::SameTerm(
                    or_none(key.clone()),
                    or_none(variable(row, &key_of(lane, part))),
                );
                Expression::If(same.into(), value.into(), NO_VALUE.into())
            })
        });
        Ok(Expression::Coalesce(own.collect()))
    }

    /// A lane for each way in which a row of this input matches.
    fn lanes(
        &mut self,
        row: &Row,
        input: usize,
        value: &Expression,
        per: &[Expression],
    ) -> Result<Vec<Lane>> {
        let (catalog, stream) = (self.catalog, &self.catalog.inputs[input].description.iri);
        // Two windows over one stream can tie their patterns to one row.
        let atom_of = |triple: &PlacedTriple| {
            let Atom { slots, scope } = atom(triple, catalog);
            let reads_stream =
                scope.iter().any(|other| catalog.inputs[*other].description.iri == *stream);
            Atom { slots, scope: reads_stream.then_some(input).into_iter().collect() }
        };
        let matches = self.unfolder.row_matches(row.pattern, &atom_of)?;
        let lane = |one: &RowMatch| {
            let mut scope = MatchScope {
                solution: &one.solution,
                added: &self.added[input],
                query: self.query,
            };
            let key =
                per.iter().map(|key| eywa_syntax::lower(key, &mut scope)).collect::<Result<_>>()?;
            Ok(Lane { key, value: one.guarded(eywa_syntax::lower(value, &mut scope)?) })
        };
        matches.iter().filter(|one| !one.solution.bindings.is_empty()).map(lane).collect()
    }
}

fn variable(row: &Row, what: &str) -> Expression {
    Variable::new_unchecked(row_variable(row.number, what)).into()
}

/// The same lanes, with cells for keys where that comes to the same, so that no IRI is built.
fn by_cells(mut lanes: Vec<Lane>) -> Vec<Lane> {
    if lanes.iter().all(|lane| lane.key == lanes[0].key) {
        for lane in &mut lanes {
            let mut cells = Projection::default();
            lane.key.iter().for_each(|key| {
                _ = cells.under(key, &|function| keeps_cells_apart(function, false))
            });
            lane.key = cells.0;
        }
    }
    lanes
}
