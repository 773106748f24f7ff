//! A query's header, windows and solution modifiers.

use super::node::{Node, Offer, Shape};
use super::{Sort, chance, pick};
use fastrand::Rng;

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    pub sort: Sort,
    /// The term of a mapping that it was made for, if any.
    pub term: &'static str,
}

/// Where patterns can look: what opens its group, and the triples that are there.
#[derive(Clone)]
pub struct Target {
    pub opening: String,
    pub shapes: Vec<Shape>,
    pub rows: Rows,
}

/// What a target's triples come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rows {
    Mapped,
    Rdf,
    /// Several streams, or graphs.
    Mixed,
}

pub struct Writer<'a> {
    pub rng: &'a mut Rng,
    pub windows: Vec<Target>,
    pub graphs: Vec<Target>,
    /// All that the query has so far, in any scope.
    pub variables: Vec<Variable>,
    /// How many more groups of triples may be joined, which bounds the answer's size.
    pub budget: usize,
    /// The variables of one row, for FIRST and LAST in the outermost SELECT.
    pub row: Vec<Variable>,
    /// Mostly a flat pattern with aggregates over stepped windows, which sources can work out.
    summary: bool,
    /// Aggregates over a plain join of many, which the optimiser reorders and aggregates early.
    product: bool,
}

pub fn random(rng: &mut Rng, node: &Node) -> String {
    let summary = chance(rng, 20);
    let product = !summary && chance(rng, 15);
    let budget = if summary { pick(rng, &[1, 1, 2]) } else { pick(rng, &[1, 2, 2, 3, 3, 4, 5]) };
    let (windows, graphs, variables) = (Vec::new(), Vec::new(), Vec::new());
    let mut writer =
        Writer { rng, windows, graphs, variables, budget, row: Vec::new(), summary, product };
    let from = writer.dataset(node);
    let operator = pick(writer.rng, &["", "", "", "RSTREAM", "RSTREAM", "ISTREAM", "DSTREAM"]);
    let series = match writer.rng.u8(..100) {
        ..25 => writer.of_a_row(),
        25..30 => Some(writer.lateral()),
        _ => None,
    };
    let (pattern, scope) = match series {
        Some(pattern) if writer.chance(40) => writer.with_timer(pattern),
        Some(pattern) => pattern,
        None if product => writer.product(),
        None => writer.group(None, if summary { 1 } else { 3 }),
    };
    let (head, tail) = match writer.rng.u8(..100) {
        ..6 => (format!("ASK {operator}"), String::new()),
        6..18 => writer.construct(operator, &scope),
        _ => {
            let (columns, tail, _) = writer.select(&scope);
            (format!("SELECT {operator} {columns}"), tail)
        }
    };
    let prefix = "PREFIX xsd: <http://www.w3.org/2001/XMLSchema#>";
    format!("{prefix} {head} {from}WHERE {pattern} {tail}")
}

fn all_shapes<'a>(offers: impl Iterator<Item = &'a Offer>) -> Vec<Shape> {
    offers.flat_map(|offer| offer.shapes.clone()).collect()
}

fn names(variables: &[Variable]) -> String {
    variables.iter().map(|variable| format!("{} ", variable.name)).collect()
}

impl Writer<'_> {
    pub fn chance(&mut self, percent: u8) -> bool {
        chance(self.rng, percent)
    }

    pub fn fresh(&mut self, sort: Sort, term: &'static str) -> Variable {
        let variable = Variable { name: format!("?v{}", self.variables.len()), sort, term };
        self.variables.push(variable.clone());
        variable
    }

    /// The FROM clauses.
    fn dataset(&mut self, node: &Node) -> String {
        let (mut from, mut default, mut named) = (String::new(), Vec::new(), Vec::new());
        // Beside steps of seconds, days would make too many instants.
        let has_days = self.chance(3);
        for index in 0..pick(self.rng, &[1, 1, 1, 2, 2, 3]) {
            let stream = pick(self.rng, &node.streams);
            let window = if has_days { self.calendar_window() } else { self.window(stream.is_rdf) };
            let (streams, shapes): (String, _) = if !window.contains("PER") && self.chance(12) {
                let marked = node.streams.iter().filter(|stream| stream.marked);
                ("LABELS(kind=\"marked\")".into(), all_shapes(marked))
            } else if !stream.is_rdf && window.starts_with("RANGE") && self.chance(8) {
                ("LABELS(j=\"b\")".into(), all_shapes(node.streams.iter().filter(|s| !s.is_rdf)))
            } else {
                (format!(":{}", stream.name), stream.shapes)
            };
            let opening = if self.chance(15) {
                from += &format!("FROM STREAM {streams} [ {window} ] ");
                default.extend(shapes.clone());
                String::new()
            } else {
                from += &format!("FROM NAMED WINDOW :w{index} ON {streams} [ {window} ] ");
                named.extend(shapes.clone());
                format!("WINDOW :w{index}")
            };
            let rows = match (opening.is_empty() || streams.starts_with("LABELS"), stream.is_rdf) {
                (true, _) => Rows::Mixed,
                (_, true) => Rows::Rdf,
                _ => Rows::Mapped,
            };
            self.windows.push(Target { opening, shapes, rows });
        }
        if !named.is_empty() && self.chance(15) {
            self.windows.push(Target {
                opening: "WINDOW ?w".into(),
                shapes: named,
                rows: Rows::Mixed,
            });
        }
        let mut in_default: Vec<_> = node.graphs.iter().filter(|_| self.chance(20)).collect();
        from.extend(in_default.iter().map(|graph| format!("FROM :{} ", graph.name)));
        if in_default.is_empty() {
            in_default.extend(node.graphs.iter().filter(|graph| graph.marked));
        }
        default.extend(all_shapes(in_default.into_iter()));
        if !default.is_empty() {
            self.graphs.push(Target { opening: String::new(), shapes: default, rows: Rows::Mixed });
        }
        for Offer { name, shapes, .. } in &node.graphs {
            from += &if self.chance(25) { format!("FROM NAMED :{name} ") } else { String::new() };
            let opening =
                if self.chance(20) { "GRAPH ?g".into() } else { format!("GRAPH :{name}") };
            self.graphs.push(Target { opening, shapes: shapes.clone(), rows: Rows::Mixed });
        }
        from
    }

    fn window(&mut self, is_rdf: bool) -> String {
        let range = pick(self.rng, &["1s", "1500ms", "2s", "3s", "3s", "4s", "6s"]);
        let step = pick(self.rng, &["1s", "2s", "2s", "3s", "5s"]);
        let rows = self.rng.u8(1..5);
        if self.chance(30) {
            return self.series_window(is_rdf, range, step);
        }
        let kinds = if self.summary && self.chance(80) { 7..14 } else { 0..20 };
        match self.rng.u8(kinds) {
            ..7 => format!("RANGE {range}"),
            7..12 => format!("RANGE {range} STEP {step}"),
            12 => format!("RANGE {range} TUMBLING"),
            13 => format!("RANGE {range} STEP {step} OFFSET {}", pick(self.rng, &["500ms", "1s"])),
            14 | 15 => format!("ROWS {rows} STEP {}", self.rng.u8(1..4)),
            16 | 17 if !is_rdf => {
                format!("ROWS {} PER {}", rows.min(2), pick(self.rng, &["k", "b", "k , b"]))
            }
            _ => format!("ROWS {rows}"),
        }
    }

    fn some(&mut self, scope: &[Variable], percent: u8) -> Vec<Variable> {
        scope.iter().filter(|_| self.chance(percent)).cloned().collect()
    }

    /// What follows SELECT, what follows its pattern, and the variables that it selects.
    pub fn select(&mut self, scope: &[Variable]) -> (String, String, Vec<Variable>) {
        let grouped = self.chance(if self.summary || self.product { 90 } else { 30 });
        let (mut head, mut tail, mut selected) = match grouped {
            true => self.grouping(scope),
            false if scope.is_empty() || self.chance(25) => {
                ("*".into(), String::new(), scope.into())
            }
            false => {
                let mut selected = self.some(scope, 60);
                selected.extend(selected.is_empty().then(|| pick(self.rng, scope)));
                (names(&selected), String::new(), selected)
            }
        };
        if head != "*" && self.chance(20) {
            let (expression, sort) = self.any_value(if grouped { &selected } else { scope });
            let variable = self.fresh(sort, "");
            head += &format!(" ( {expression} AS {} )", variable.name);
            selected.push(variable);
        }
        if self.chance(18) {
            head = format!("{} {head}", pick(self.rng, &["DISTINCT", "DISTINCT", "REDUCED"]));
        }
        tail += &self.order_and_limit(if grouped { &selected } else { scope });
        (head, tail, selected)
    }

    fn grouping(&mut self, scope: &[Variable]) -> (String, String, Vec<Variable>) {
        let mut selected = self.some(scope, 25);
        let mut keys = names(&selected);
        selected.retain(|_| chance(self.rng, 85));
        if self.chance(12) {
            let (expression, sort) = self.any_value(scope);
            let key = self.fresh(sort, "");
            keys += &format!("( {expression} AS {} )", key.name);
            selected.push(key);
        }
        let mut head = names(&selected);
        for _ in 0..self.rng.u8(1..=3) {
            let (aggregate, sort) = self.aggregate(scope);
            let variable = self.fresh(sort, "");
            head += &format!("( {aggregate} AS {} ) ", variable.name);
            selected.push(variable);
        }
        let mut tail = if keys.is_empty() { keys } else { format!("GROUP BY {keys} ") };
        if self.chance(20) {
            let test = pick(self.rng, &["> 1", ">= 1", "< 2", "!= 1"]);
            tail += &format!("HAVING ( {} {test} ) ", self.numeric_aggregate(scope));
        }
        (head, tail, selected)
    }

    fn order_and_limit(&mut self, scope: &[Variable]) -> String {
        let mut tail = String::new();
        if self.chance(18) {
            tail += "ORDER BY ";
            for _ in 0..self.rng.u8(1..=2) {
                let key = self.any_value(scope).0;
                tail += &format!("{} ( {key} ) ", pick(self.rng, &["ASC", "DESC"]));
            }
        }
        if self.chance(if tail.is_empty() { 5 } else { 70 }) {
            tail +=
                pick(self.rng, &["LIMIT 1", "LIMIT 2", "LIMIT 3", "LIMIT 2 OFFSET 1", "OFFSET 1"]);
        }
        tail
    }

    fn construct(&mut self, operator: &str, scope: &[Variable]) -> (String, String) {
        let mut template = String::new();
        for _ in 0..self.rng.u8(1..=3) {
            let subject =
                if self.chance(15) { "_:new".into() } else { self.leaf(Sort::Node, scope) };
            let predicate =
                if self.chance(10) { self.leaf(Sort::Node, scope) } else { ":out".into() };
            template += &format!("{subject} {predicate} {} . ", self.leaf(Sort::Other, scope));
        }
        (format!("CONSTRUCT {operator} {{ {template}}}"), self.order_and_limit(scope))
    }
}
