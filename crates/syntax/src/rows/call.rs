//! Settles which row one call speaks of, or says why there is none.

use super::scope::{VisibleTriples, Walker};
use super::{PlacedTriple, RowCall, RowFunction, RowPattern, TripleOrigin};
use crate::{limits, operands};
use eywa_model::{Diagnostic, Result};
use spargebra::algebra::{Expression, Function};
use spargebra::term::{Literal, Variable};

const NO_VALUE: Expression = Expression::Coalesce(Vec::new());

/// The patterns that are tied to one row, and the variables that tie them.
struct TiedRow {
    pattern: RowPattern,
    nodes: Vec<Variable>,
}

impl TiedRow {
    /// Just the patterns of one node, if this variable is one. An OPTIONAL may leave the others untied.
    fn around(&self, node: &Variable) -> Option<Self> {
        let nodes = vec![self.nodes.iter().find(|own| *own == node)?.clone()];
        Some(Self { pattern: self.pattern.around(&nodes)?, nodes })
    }
}

impl Walker<'_> {
    /// What stands in place of a call.
    pub fn call(&mut self, mut call: Expression, visible: &VisibleTriples) -> Result<Expression> {
        let name = RowFunction::of(&call).map_or("", RowFunction::name);
        let variables = self.write_out(name, &mut call, visible)?;
        let is_time = RowFunction::of(&call) == Some(RowFunction::Time);
        match self.row_of(&variables, visible)? {
            Some(row) => self.replace_all(&mut call, &row).map(|()| call),
            None if let (true, [variable]) = (is_time, variables.as_slice())
                && let Some(time) = self.time_of_triples(variable, visible)? =>
            {
                Ok(time)
            }
            None => self.refuse(name, &variables, visible),
        }
    }

    /// The order of the rows that the argument of FIRST or LAST comes from.
    pub fn order(
        &mut self,
        name: &str,
        mut argument: Expression,
        visible: &VisibleTriples,
    ) -> Result<Expression> {
        let variables = self.write_out(name, &mut argument, visible)?;
        match self.row_of(&variables, visible)? {
            Some(row) => self.replace(RowFunction::Order, Vec::new(), &row),
            None => self.refuse(name, &variables, visible),
        }
    }

    /// Puts each BIND's expression in place of its variable, and gives the variables that are left.
    fn write_out(
        &mut self,
        name: &str,
        whole: &mut Expression,
        visible: &VisibleTriples,
    ) -> Result<Vec<Variable>> {
        let (mut variables, mut pending) = (Vec::new(), vec![(whole, 1)]);
        while let Some((expression, depth)) = pending.pop() {
            self.effort += 1;
            limits::ROW_EFFORT.allows(self.effort)?;
            limits::EXPRESSION_DEPTH.allows(depth)?;
            let is_test = matches!(expression, Expression::Bound(_));
            match expression {
                Expression::Variable(variable) | Expression::Bound(variable) => {
                    let Some(bind) = visible.binds.iter().rfind(|bind| bind.0 == *variable) else {
                        variables
                            .extend(Some(variable.clone()).filter(|new| !variables.contains(new)));
                        continue;
                    };
                    *expression = if is_test { has_value(&bind.1) } else { bind.1.clone() };
                    pending.push((expression, depth + 1));
                }
                Expression::Exists(_)
                | Expression::FunctionCall(
                    Function::Now
                    | Function::Rand
                    | Function::Uuid
                    | Function::StrUuid
                    | Function::BNode,
                    _,
                ) => {
                    return Err(Diagnostic::new(format!("{name} can read only what a row holds"))
                        .at(self.query.spellings.place_of(name, ""))
                        .help("take NOW(), RAND(), EXISTS and their like out of its arguments; a row's time is TIME(?x)"));
                }
                _ => pending
                    .extend(operands(expression).into_iter().rev().map(|own| (own, depth + 1))),
            }
        }
        Ok(variables)
    }

    fn origin(&mut self, triple: &PlacedTriple) -> Result<TripleOrigin> {
        if let Some(origin) = self.origins.get(triple) {
            return Ok(*origin);
        }
        let origin = self.resolver.origin(triple)?;
        self.origins.insert(triple.clone(), origin);
        Ok(origin)
    }

    /// The first row whose visible patterns have all these variables.
    fn row_of(
        &mut self,
        variables: &[Variable],
        visible: &VisibleTriples,
    ) -> Result<Option<TiedRow>> {
        let whole = RowPattern::Join(self.whole.clone());
        let (triples, mut open) = (whole.triples(), Vec::new());
        for triple in &triples {
            if let TripleOrigin::Mapped(tells) = self.origin(triple)? {
                let nodes = triple.variables().into_iter().zip(tells).filter(|(_, tells)| *tells);
                open.extend(nodes.filter_map(|(node, _)| node));
            }
        }
        while !open.is_empty() && !variables.is_empty() {
            let (mut nodes, mut next) = (vec![open.remove(0).clone()], 0);
            while let Some(node) = nodes.get(next).cloned() {
                self.effort += triples.len() / 8;
                limits::ROW_EFFORT.allows(self.effort)?;
                for tied in triples
                    .iter()
                    .filter(|triple| triple.has(&node))
                    .flat_map(|t| t.variables())
                    .flatten()
                {
                    nodes.extend(
                        Some(tied.clone())
                            .filter(|tied| open.contains(&tied) && !nodes.contains(tied)),
                    );
                    open.retain(|other| *other != tied);
                }
                next += 1;
            }
            let own = || {
                visible.triples.iter().filter(|triple| nodes.iter().any(|node| triple.has(node)))
            };
            if variables.iter().all(|variable| own().any(|triple| triple.has(variable))) {
                return Ok(whole.around(&nodes).map(|pattern| TiedRow { pattern, nodes }));
            }
        }
        Ok(None)
    }

    /// Replaces the calls in an expression that has been written out, the inner ones first.
    fn replace_all(&mut self, expression: &mut Expression, row: &TiedRow) -> Result<()> {
        operands(expression).into_iter().try_for_each(|operand| self.replace_all(operand, row))?;
        let (Some(function), Expression::FunctionCall(_, arguments)) =
            (RowFunction::of(expression), &mut *expression)
        else {
            return Ok(());
        };
        let arguments = std::mem::take(arguments);
        *expression = match (function, arguments.as_slice()) {
            (RowFunction::Time, [value]) => {
                let own = if let Expression::Variable(variable) = value {
                    row.around(variable)
                } else {
                    None
                };
                let time = self.replace(function, Vec::new(), own.as_ref().unwrap_or(row))?;
                match value {
                    Expression::Variable(node) if row.nodes.contains(node) => time,
                    _ => Expression::If(has_value(value).into(), time.into(), NO_VALUE.into()),
                }
            }
            _ => self.replace(function, arguments, row)?,
        };
        // A call's argument may stand several times in its place, so nested calls multiply.
        let mut pending = vec![(expression, 1)];
        while let Some((part, depth)) = pending.pop() {
            self.effort += 1;
            limits::ROW_EFFORT.allows(self.effort)?;
            limits::EXPRESSION_DEPTH.allows(depth)?;
            pending.extend(operands(part).into_iter().map(|operand| (operand, depth + 1)));
        }
        Ok(())
    }

    fn replace(
        &mut self,
        function: RowFunction,
        mut arguments: Vec<Expression>,
        row: &TiedRow,
    ) -> Result<Expression> {
        let per = arguments.split_off(function.arity().min(arguments.len()));
        let call = RowCall { function, arguments, per, pattern: &row.pattern, nodes: &row.nodes };
        self.resolver.replace(call).map_err(|error| match error.place {
            Some(_) => error,
            None => error.at(self.query.spellings.place_of(function.name(), "")),
        })
    }

    /// On an RDF stream: the time of the first triple that binds the variable.
    fn time_of_triples(
        &mut self,
        variable: &Variable,
        visible: &VisibleTriples,
    ) -> Result<Option<Expression>> {
        let mut times = Vec::new();
        for triple in visible.triples.iter().filter(|triple| triple.has(variable)) {
            if self.origin(triple)? == TripleOrigin::Rdf {
                let pattern = RowPattern::Triple(PlacedTriple::clone(triple).into());
                times.push(self.replace(
                    RowFunction::Time,
                    Vec::new(),
                    &TiedRow { pattern, nodes: Vec::new() },
                )?);
            }
        }
        Ok((!times.is_empty()).then_some(Expression::Coalesce(times)))
    }

    /// A call over a pattern that can never match has no value, and that pattern gets a warning.
    fn refuse(
        &mut self,
        name: &str,
        variables: &[Variable],
        visible: &VisibleTriples,
    ) -> Result<Expression> {
        let (mut origins, mut stray) = (Vec::new(), None);
        for variable in variables {
            let known = origins.len();
            for triple in visible.triples.iter().filter(|triple| triple.has(variable)) {
                origins.push(self.origin(triple)?);
            }
            if origins[known..].iter().all(|origin| *origin == TripleOrigin::Static) {
                stray = stray.or(Some(variable));
            }
        }
        if stray.is_none() && origins.contains(&TripleOrigin::Nothing) {
            return Ok(NO_VALUE);
        }
        let list = Vec::from_iter(variables.iter().take(4).map(Variable::to_string)).join(", ");
        let (message, help) = match (stray, variables) {
            (_, []) => (
                format!("{name} reads no variable of a row"),
                "give it a variable of the window's patterns",
            ),
            // The parser's names for aggregates are nowhere in the text.
            (Some(stray), _) if self.query.spellings.place_of(&stray.to_string(), "").line == 0 => {
                (
                    format!("{name} reads single rows, and cannot take an aggregate"),
                    "put the aggregate outside, as in SUM(INCREASE(?x PER ?key)); to compare windows, add [FROM NOW-2h TO NOW-1h STEP 1h]",
                )
            }
            (Some(stray), _) => (
                format!("{name} reads {stray}, which no pattern of a window gives it here"),
                "check its spelling, and use a variable of the row; if it comes from a subquery or is grouped, make the call before that",
            ),
            _ if origins.contains(&TripleOrigin::Rdf) => (
                format!("{name} needs a stream of rows, and {list} comes from an RDF stream"),
                "there only TIME(?x) works; for the newest value write ARG_MAX(?x, TIME(?x))",
            ),
            _ => (
                format!("{name} needs one row, and nothing ties {list} to one"),
                "match its variables around one subject that the mapping makes for each row: a blank node, or an IRI with {table.uuid}",
            ),
        };
        let neighbour = stray.or(variables.first()).map(Variable::to_string).unwrap_or_default();
        let place = match self.query.spellings.place_of(name, &neighbour) {
            unknown if unknown.line == 0 => self.query.spellings.place_of(&neighbour, "TIMESTAMP"),
            place => place,
        };
        Err(Diagnostic::new(message).at(place).help(help))
    }
}

/// BOUND, of any expression.
pub(super) fn has_value(expression: &Expression) -> Expression {
    if let Expression::Variable(variable) = expression {
        return Expression::Bound(variable.clone());
    }
    let same = Expression::SameTerm(expression.clone().into(), expression.clone().into());
    Expression::Coalesce(vec![same, Literal::from(false).into()])
}
