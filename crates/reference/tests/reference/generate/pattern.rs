//! Graph patterns, with every operator of SPARQL 1.1.

use super::expression::constant;
use super::node::Shape;
use super::query::{Target, Variable, Writer};
use super::{Sort, pick};

/// A pattern's text, and the variables that are in scope after it.
pub type Pattern = (String, Vec<Variable>);

/// The term of a variable that an EXISTS assigns. No later pattern has it, since SPARQL does not
/// say what an assignment to an outer variable means there.
const RETIRED: &str = "assigned within EXISTS";

pub fn widen(scope: &mut Vec<Variable>, more: Vec<Variable>) {
    for variable in more {
        if scope.iter().all(|known| known.name != variable.name) {
            scope.push(variable);
        }
    }
}

impl Writer<'_> {
    /// `{ … }`, within the window or graph `active`, nested at most `depth` deep.
    pub fn group(&mut self, active: Option<&Target>, depth: u8) -> Pattern {
        let (mut text, mut scope) = self.operand(active, depth);
        for _ in 0..pick(self.rng, &[0, 0, 1, 1, 1, 2, 3]).min(depth + 1) {
            let may_grow = depth > 0 && self.budget > 0;
            let (part, more) = match self.rng.u8(..100) {
                ..25 if may_grow => self.operand(active, depth),
                25..42 if may_grow => self.optional(active, depth, &scope),
                42..50 if may_grow => {
                    (format!("MINUS {}", self.group(active, depth - 1).0), Vec::new())
                }
                50..64 if may_grow => self.exists(active, depth, &scope),
                64..76 => {
                    let (expression, sort) = self.any_value(&scope);
                    let variable = self.fresh(sort, "");
                    (format!("BIND ( {expression} AS {} )", variable.name), vec![variable])
                }
                76..81 => self.values(&scope),
                81.. => (format!("FILTER ( {} )", self.condition(&scope, 2)), Vec::new()),
                _ => continue,
            };
            text += &format!(" {part}");
            widen(&mut scope, more);
        }
        (format!("{{ {text} }}"), scope)
    }

    /// A few groups of triples side by side, which variables or a filter may tie together.
    pub fn product(&mut self) -> Pattern {
        let (mut text, mut scope) = (String::new(), Vec::new());
        for _ in 0..self.rng.u8(2..=3) {
            let has_values = !scope.is_empty() && self.chance(10);
            let (part, more) = if has_values { self.values(&scope) } else { self.switch(None, 0) };
            text += &format!("{part} ");
            widen(&mut scope, more);
        }
        if !scope.is_empty() && self.chance(25) {
            let [a, b] = [(); 2].map(|()| pick(self.rng, &scope).name);
            text += &format!(
                "FILTER ( {} ) ",
                pick(self.rng, &[format!("{a} = {b}"), format!("sameTerm ( {a} , {b} )")])
            );
        }
        (format!("{{ {text}}}"), scope)
    }

    fn operand(&mut self, active: Option<&Target>, depth: u8) -> Pattern {
        match (self.rng.u8(..100), active) {
            (..10, _) if depth > 0 && self.budget > 0 => {
                let budget = self.budget;
                let (left, mut scope) = self.group(active, depth - 1);
                let spent = std::mem::replace(&mut self.budget, budget);
                let (right, more) = self.group(active, depth - 1);
                self.budget = self.budget.min(spent);
                widen(&mut scope, more);
                (format!("{left} UNION {right}"), scope)
            }
            (10..18, _) if depth > 0 => {
                let (pattern, scope) = self.group(active, depth - 1);
                let (head, tail, selected) = self.select(&scope);
                (format!("{{ SELECT {head} WHERE {pattern} {tail} }}"), selected)
            }
            (18..95, Some(target)) => self.triples(target),
            _ => self.switch(active, depth),
        }
    }

    /// A pattern in a window or a graph.
    pub fn switch(&mut self, active: Option<&Target>, depth: u8) -> Pattern {
        let is_static = !self.graphs.is_empty() && !self.variables.is_empty() && self.chance(35);
        let target = pick(self.rng, if is_static { &self.graphs } else { &self.windows });
        // There is no way back to the default graph.
        let target = active
            .filter(|_| target.opening.is_empty())
            .map_or(target, |active| Target { opening: String::new(), ..active.clone() });
        let (pattern, mut scope) = if depth > 0 && self.chance(35) {
            self.group(Some(&target), depth - 1)
        } else {
            let (triples, scope) = self.triples(&target);
            (format!("{{ {triples} }}"), scope)
        };
        if let Some((_, name)) = target.opening.split_once(" ?") {
            widen(
                &mut scope,
                vec![Variable { name: format!("?{name}"), sort: Sort::Node, term: "" }],
            );
        }
        (format!("{} {pattern}", target.opening), scope)
    }

    fn optional(&mut self, active: Option<&Target>, depth: u8, outer: &[Variable]) -> Pattern {
        let (pattern, scope) = self.correlated(active, depth, outer);
        (format!("OPTIONAL {pattern}"), scope)
    }

    fn exists(&mut self, active: Option<&Target>, depth: u8, outer: &[Variable]) -> Pattern {
        let not = pick(self.rng, &["", "NOT"]);
        let before = self.variables.len();
        let test = format!("{not} EXISTS {}", self.correlated(active, depth, outer).0);
        let assigned = self.variables[before..].iter_mut().filter(|own| own.term.is_empty());
        assigned.for_each(|variable| variable.term = RETIRED);
        match self.rng.u8(..10) {
            0 => (format!("FILTER ( {} || {test} )", self.condition(outer, 1)), Vec::new()),
            1 => {
                let variable = self.fresh(Sort::Other, "");
                (format!("BIND ( {test} AS {} )", variable.name), vec![variable])
            }
            _ => (format!("FILTER {test}"), Vec::new()),
        }
    }

    /// A group whose FILTER may see the variables around it.
    fn correlated(&mut self, active: Option<&Target>, depth: u8, outer: &[Variable]) -> Pattern {
        let (mut pattern, scope) = self.group(active, depth - 1);
        if self.chance(40) {
            let test = self.condition(&[outer, &scope].concat(), 1);
            let braces = if self.chance(25) {
                pattern.len() - pattern.trim_end_matches([' ', '}']).len()
            } else {
                1
            };
            let in_subquery = pattern.contains("SELECT") || pattern.contains("VALUES");
            let at = pattern.len() - if in_subquery { 1 } else { braces };
            pattern.insert_str(at, &format!(" FILTER ( {test} ) "));
        }
        (pattern, scope)
    }

    fn values(&mut self, scope: &[Variable]) -> Pattern {
        let mut variables = Vec::new();
        for _ in 0..self.rng.u8(1..=2) {
            let known = !scope.is_empty() && self.chance(60);
            let variable = if known { pick(self.rng, scope) } else { self.fresh(Sort::Number, "") };
            widen(&mut variables, vec![variable]);
        }
        let mut text = String::from("VALUES ( ");
        text.extend(variables.iter().map(|variable| format!("{} ", variable.name)));
        text += ") { ";
        for _ in 0..self.rng.u8(2..=3) {
            let cells = variables.iter().map(|variable| {
                if self.chance(25) { "UNDEF" } else { constant(self.rng, variable.sort) }
            });
            text += &format!("( {} ) ", Vec::from_iter(cells).join(" "));
        }
        (text + "}", variables)
    }

    /// Triple patterns around one subject of the target's mapping.
    fn triples(&mut self, target: &Target) -> Pattern {
        self.budget = self.budget.saturating_sub(1);
        let term = pick(self.rng, &target.shapes).subject;
        let around: Vec<_> = target.shapes.iter().filter(|shape| shape.subject == term).collect();
        let (mut text, mut scope) = (String::new(), Vec::new());
        let subject = self.term(Sort::Node, term, &mut scope);
        for _ in 0..pick(self.rng, &[1, 1, 2, 2, 3]).min(around.len()) {
            let shape = pick(self.rng, &around);
            let predicate = self.predicate(shape, target, &mut scope);
            let sort = if predicate.starts_with('?') { Sort::Other } else { shape.sort };
            let object = self.term(sort, shape.object, &mut scope);
            text += &if self.chance(4) && !predicate.starts_with('?') {
                format!("{object} ^( {predicate} ) {subject} . ")
            } else {
                format!("{subject} {predicate} {object} . ")
            };
        }
        (text, scope)
    }

    fn predicate(&mut self, shape: &Shape, target: &Target, scope: &mut Vec<Variable>) -> String {
        let name = |shape: &Shape| shape.predicate.replace("{r.j}", "b");
        let (own, other) = (name(shape), name(&pick(self.rng, &target.shapes)));
        match self.rng.u8(..100) {
            ..5 => {
                let variable = self.fresh(Sort::Node, "predicate");
                scope.push(variable.clone());
                variable.name
            }
            5..8 => format!("{own} | {other}"),
            8..10 => format!("{own} / ^{own} / {own}"),
            10 => format!("!( {other} | ^{own} )"),
            11 => format!("!{other}"),
            12..22 if shape.sort == Sort::Node => {
                let form =
                    pick(self.rng, &["A +", "A *", "A ?", "A / B", "( A | ^B ) +", "A * / B"]);
                let form = if self.chance(15) { "( A / B ? ) | A" } else { form };
                form.replace('A', &own).replace('B', &other)
            }
            _ => own,
        }
    }

    /// Mostly a variable: a new one, or one that stood for the same term or sort before.
    fn term(&mut self, sort: Sort, term: &'static str, scope: &mut Vec<Variable>) -> String {
        let is_constant = !term.contains(['{', '_']) && !term.starts_with('@');
        if self.chance(if is_constant { 35 } else { 0 }) {
            return term.into();
        }
        match self.rng.u8(..100) {
            ..5 if !term.starts_with("_:") => return constant(self.rng, sort).into(),
            5..9 => return "[]".into(),
            _ => {}
        }
        let by_sort = self.chance(12);
        let known =
            self.variables.iter().filter(|v| if by_sort { v.sort == sort } else { v.term == term });
        let known: Vec<_> = known.filter(|variable| variable.term != RETIRED).cloned().collect();
        let variable = match !known.is_empty() && self.chance(65) {
            true => pick(self.rng, &known),
            false => self.fresh(sort, term),
        };
        widen(scope, vec![variable.clone()]);
        variable.name
    }
}
