//! The forms for time series: functions of a row's place, timers, LATERAL and their windows.

use super::pattern::{Pattern, widen};
use super::query::{Rows, Variable, Writer};
use super::{Sort, pick};

/// `#` stands for a PER, and `@` for the row's node.
const CALLS: &[(&str, Sort)] = &[
    ("TIME( @ )", Sort::Time),
    ("PREVIOUS( TIME( @ ) # )", Sort::Time),
    ("TOTAL_SECONDS( TIME( @ ) - PREVIOUS( TIME( @ ) # ) )", Sort::Number),
    ("TIME( %R )", Sort::Time),
    ("PREVIOUS( %R # )", Sort::Other),
    ("PREVIOUS( %R # )", Sort::Number),
    ("PREVIOUS( PREVIOUS( %R # ) # )", Sort::Other),
    ("INCREASE( %R # )", Sort::Number),
    ("INCREASE( %R # )", Sort::Number),
    ("INCREASE( 2 - %R # ) / %R", Sort::Number),
    ("LATCH( %R > 1 , %R < 1 # )", Sort::Other),
    ("LATCH( %R , %R = 2 # )", Sort::Other),
];

/// `@` stands for a time.
const TIMERS: &[&str] = &[
    "@ < NOW() - 'PT2S'^^xsd:dayTimeDuration",
    "NOW() >= @ + 'PT1.5S'^^xsd:dayTimeDuration",
    "NOW() - @ > 'PT1S'^^xsd:dayTimeDuration",
    "@ - NOW() >= '-PT0.5S'^^xsd:dayTimeDuration",
    "TOTAL_SECONDS( NOW() - @ ) < 2",
    "NOW() + 'PT1S'^^xsd:dayTimeDuration = @ + 'PT2S'^^xsd:dayTimeDuration",
];

impl Writer<'_> {
    /// A window that SPARQL's stream dialects do not have. An RDF stream has no columns for PER.
    pub fn series_window(&mut self, is_rdf: bool, range: &str, step: &str) -> String {
        let per = pick(self.rng, &["PER k", "PER k", "PER b", "PER j , b"]);
        let (from, to) =
            pick(self.rng, &[("3s", "1s"), ("4s", "2s"), ("2500ms", "2s"), ("6s", "500ms")]);
        match self.rng.u8(..if is_rdf { 7 } else { 16 }) {
            0 | 5 => "ALL".into(),
            1 => format!("ALL STEP {step}"),
            2 => format!("FROM NOW-{from} TO NOW-{to}"),
            3 => format!("FROM NOW-{from} TO NOW-{to} STEP {step}"),
            4 => format!("SESSION {range}"),
            6 => format!("NOW - {range} SLIDE {step}"),
            7..10 => format!("LATEST {per}"),
            10 => format!("LATEST {per} RANGE {range}"),
            11 => format!("LATEST {per} STEP {step}"),
            12 => format!("LATEST {per} RANGE {range} STEP {step}"),
            13 => format!("ROWS {} {per} STEP {step}", self.rng.u8(1..3)),
            _ => format!("SESSION {range} {per}"),
        }
    }

    /// A window by the calendar. The rows begin at a midnight in UTC that ends a year.
    pub fn calendar_window(&mut self) -> String {
        let [range, step] = [(); 2].map(|()| pick(self.rng, &["P1D", "P2D", "P1W", "P1M"]));
        let zone = pick(self.rng, &["UTC", "Europe/Berlin", "America/St_Johns", "Asia/Kathmandu"]);
        format!("RANGE {range} STEP {step} ZONE '{zone}'")
    }

    /// Patterns around one row, and calls that speak of it. `None` if no window is fit for that.
    pub fn of_a_row(&mut self) -> Option<Pattern> {
        let target = pick(self.rng, &self.windows);
        let plain = [":num", ":val", ":txt", ":at"];
        let is_fit = |subject: &str| subject == "_:r" || target.rows == Rows::Rdf;
        let shapes = target
            .shapes
            .iter()
            .filter(|own| is_fit(own.subject) && plain.contains(&own.predicate));
        let shapes: Vec<_> = shapes.collect();
        if shapes.is_empty() || target.rows == Rows::Mixed {
            return None;
        }
        let node = self.fresh(Sort::Node, "_:r");
        let (mut text, mut row) = (String::new(), Vec::new());
        for index in 0..if target.rows == Rows::Rdf { 1 } else { self.rng.u8(1..=3) } {
            let shape = pick(self.rng, &shapes);
            let object = self.fresh(shape.sort, shape.object);
            let triple = format!("{} {} {} .", node.name, shape.predicate, object.name);
            text += &if index > 0 && self.chance(40) {
                format!(" OPTIONAL {{ {triple} }}")
            } else {
                format!(" {triple}")
            };
            row.push(object);
        }
        let mark = if target.rows == Rows::Rdf {
            String::new()
        } else {
            format!("{} :row true .", node.name)
        };
        let (mut text, mut scope) = (format!("{} {{ {mark}{text} }}", target.opening), row.clone());
        scope.push(node.clone());
        if target.rows == Rows::Mapped && self.chance(20) {
            let (other, more) = self.switch(None, 0);
            text += &format!(" {other}");
            widen(&mut scope, more);
        }
        for _ in 0..self.rng.u8(1..=2) {
            let (form, sort) =
                if target.rows == Rows::Rdf { CALLS[3] } else { pick(self.rng, CALLS) };
            let (call, variable) = (self.call(form, &node, &row), self.fresh(sort, ""));
            text += &format!(" BIND ( {call} AS {} )", variable.name);
            scope.push(variable);
        }
        if self.chance(25) {
            text += &format!(" FILTER ( {} )", self.condition(&scope, 1));
        }
        self.row = if target.rows == Rows::Mapped { row } else { Vec::new() };
        Some((format!("{{ {text} }}"), scope))
    }

    fn call(&mut self, form: &str, node: &Variable, row: &[Variable]) -> String {
        let words = form.split(' ').map(|word| match word {
            "@" => node.name.clone(),
            "%R" => pick(self.rng, row).name,
            "#" if self.chance(35) => String::new(),
            "#" => (0..self.rng.u8(1..=2))
                .fold("PER".into(), |per, _| format!("{per} {}", pick(self.rng, row).name)),
            _ => word.into(),
        });
        Vec::from_iter(words).join(" ")
    }

    /// The pattern under a filter that compares one of its times with `NOW()`, if it has a time.
    pub fn with_timer(&mut self, (pattern, scope): Pattern) -> Pattern {
        let Some(time) = scope.iter().rfind(|variable| variable.sort == Sort::Time) else {
            return (pattern, scope);
        };
        let test = pick(self.rng, TIMERS).replace('@', &time.name);
        (format!("{{ {pattern} FILTER ( {test} ) }}"), scope)
    }

    /// Triples, and a subquery that is answered for each of their solutions.
    pub fn lateral(&mut self) -> Pattern {
        let (left, mut scope) = self.switch(None, 0);
        let (right, inner) = self.switch(None, 0);
        let (head, mut tail, selected) = self.select(&inner);
        if !tail.contains("LIMIT") && !tail.contains("OFFSET") && self.chance(70) {
            tail += " LIMIT 1";
        }
        widen(&mut scope, selected);
        (format!("{{ {left} LATERAL {{ SELECT {head} WHERE {{ {right} }} {tail} }} }}"), scope)
    }
}
