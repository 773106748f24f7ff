//! Expressions and aggregates: mostly well typed, and now and then not.

use super::query::{Variable, Writer};
use super::{Sort, pick};
use fastrand::Rng;

// In a form, a word after `%` stands for an operand: a Number, Text, node (IRI), time (When),
// Condition, Any value, or Variable.
const NUMBERS: &[&str] = &[
    "( %N + %N )",
    "( %N - %N )",
    "( %N * %N )",
    "( %N / %N )",
    "( - %N )",
    "ABS( %N )",
    "ROUND( %N )",
    "ROUND( %N , 1 )",
    "MOD( %N , %N )",
    "SQRT( ABS( %N ) )",
    "POW( %N , 2 )",
    "WEEKDAY( %W )",
    "HOURS( ADJUST( %W , 'Asia/Kolkata' ) )",
    "TOTAL_SECONDS( %W - %W )",
    "FLOOR( %N )",
    "CEIL( %N )",
    "STRLEN( %T )",
    "SECONDS( %W )",
    "xsd:integer( %A )",
    "xsd:double( %A )",
    "IF( %C , %N , %N )",
    "COALESCE( %N , %N )",
];
const TEXTS: &[&str] = &[
    "STR( %I )",
    "STR( %N )",
    "UCASE( %T )",
    "CONCAT( %T , %T )",
    "STRAFTER( STR( %I ) , 's/' )",
    "STRBEFORE( %T , '-' )",
    "SUBSTR( %T , 1 , 1 )",
    "REPLACE( %T , 'a' , 'b' )",
    "ENCODE_FOR_URI( %T )",
    "LANG( %T )",
];
const IRIS: &[&str] =
    &["IRI( CONCAT( 's/' , %T ) )", "DATATYPE( %A )", "COALESCE( %I , %I )", "IF( %C , %I , %I )"];
const CONDITIONS: &[&str] = &[
    "%N < %N",
    "%N <= %N",
    "%N > %N",
    "%N >= %N",
    "%N = %N",
    "%N != %N",
    "%N != %N",
    "%T = %T",
    "%T < %T",
    "%T != %T",
    "%I = %I",
    "%I != %I",
    "%I != %I",
    "%A = %A",
    "%W <= %W",
    "%W > xsd:dateTime( NOW() ) - 'PT2S'^^xsd:dayTimeDuration",
    "sameTerm( %A , %A )",
    "%N IN ( 1 , 2 , %N )",
    "%I NOT IN ( <s/a> , %A )",
    "%A NOT IN ( )",
    "BOUND( %V )",
    "BOUND( %V )",
    "! BOUND( %V )",
    "isIRI( %A )",
    "isBlank( %I )",
    "isLiteral( %A )",
    "isNumeric( %A )",
    "REGEX( %T , '^A' , 'i' )",
    "CONTAINS( STR( %A ) , 'a' )",
    "STRSTARTS( %T , %T )",
    "%A",
    "( %C ) && ( %C )",
    "( %C ) || ( %C )",
    "( %C ) || ( %C )",
    "! ( %C )",
];

pub fn constant(rng: &mut Rng, sort: Sort) -> &'static str {
    let constants: &[_] = match sort {
        Sort::Node => {
            &["<s/a>", "<s/a>", "<s/b>", "<s/b>", "<s/1>", "<s/a-b-a>", "<s/é%20b>", ":C"]
        }
        Sort::Number => &["1", "1", "2", "2", "0", "1e0", "1.0", "2.5e0"],
        Sort::Text => &["'a'", "'a'", "'b'", "'1'", "'a'@en"],
        Sort::Time => &["'2020-01-01T00:00:04Z'^^xsd:dateTime"],
        Sort::Other => &["true", "false", "1", "'a'", "<s/a>"],
    };
    pick(rng, constants)
}

impl Writer<'_> {
    /// A variable or a constant. `Sort::Other` takes any variable.
    pub fn leaf(&mut self, sort: Sort, scope: &[Variable]) -> String {
        let any = sort == Sort::Other || self.chance(4);
        let fitting: Vec<_> = scope.iter().filter(|known| any || known.sort == sort).collect();
        if fitting.is_empty() || self.chance(20) {
            return constant(self.rng, sort).into();
        }
        pick(self.rng, &fitting).name.clone()
    }

    fn value(&mut self, sort: Sort, scope: &[Variable], depth: u8) -> String {
        let forms = match sort {
            _ if depth == 0 || self.chance(65) => return self.leaf(sort, scope),
            Sort::Number | Sort::Other => NUMBERS,
            Sort::Text => TEXTS,
            Sort::Node => IRIS,
            // The cast keeps it from setting timers, which `series` draws where their instants are plain.
            Sort::Time => return "xsd:dateTime( NOW() )".into(),
        };
        let form = pick(self.rng, forms);
        self.fill(form, scope, depth - 1)
    }

    /// An expression of the sort of some variable in scope.
    pub fn any_value(&mut self, scope: &[Variable]) -> (String, Sort) {
        let sort = match self.rng.u8(..10) {
            0 => return (self.condition(scope, 1), Sort::Other),
            1 => pick(self.rng, &[Sort::Text, Sort::Number, Sort::Time]),
            _ if scope.is_empty() => Sort::Number,
            _ => pick(self.rng, scope).sort,
        };
        (self.value(sort, scope, 2), sort)
    }

    pub fn condition(&mut self, scope: &[Variable], depth: u8) -> String {
        let has = |letter, sort| letter && scope.iter().any(|variable| variable.sort == sort);
        let reads_a_variable = |form: &&str| {
            let sorts =
                [("%N", Sort::Number), ("%T", Sort::Text), ("%I", Sort::Node), ("%W", Sort::Time)];
            sorts.iter().any(|(letter, sort)| has(form.contains(letter), *sort))
                || form.contains("%A")
                || form.contains("%V")
                || (depth > 0 && form.contains("%C"))
        };
        let forms: Vec<_> = CONDITIONS.iter().copied().filter(reads_a_variable).collect();
        let form = pick(self.rng, &forms);
        self.fill(form, scope, depth.saturating_sub(1))
    }

    fn fill(&mut self, form: &str, scope: &[Variable], depth: u8) -> String {
        let words = form.split(' ').map(|word| match word {
            "%N" => self.value(Sort::Number, scope, depth),
            "%T" => self.value(Sort::Text, scope, depth),
            "%I" => self.value(Sort::Node, scope, depth),
            "%W" => self.value(Sort::Time, scope, depth),
            "%A" => self.value(Sort::Other, scope, depth),
            "%C" => self.condition(scope, depth),
            "%V" if scope.is_empty() => "?unbound".into(),
            "%V" => pick(self.rng, scope).name,
            _ => word.into(),
        });
        Vec::from_iter(words).join(" ")
    }

    pub fn numeric_aggregate(&mut self, scope: &[Variable]) -> String {
        let distinct = if self.chance(20) { "DISTINCT " } else { "" };
        let forms =
            ["COUNT( *", "COUNT( %A", "SUM( %N", "SUM( %N", "AVG( %N", "MIN( %N", "MAX( %N"];
        let form = pick(self.rng, &forms).replace(' ', &format!(" {distinct}"));
        self.fill(&form, scope, 1) + " )"
    }

    pub fn aggregate(&mut self, scope: &[Variable]) -> (String, Sort) {
        if !self.row.is_empty() && self.chance(30) {
            let Variable { name, sort, .. } = pick(self.rng, &self.row);
            return (format!("{}( {name} )", pick(self.rng, &["FIRST", "LAST"])), sort);
        }
        let (form, sort) = match self.rng.u8(..27) {
            20 => (pick(self.rng, &["STDDEV( %N )", "VARIANCE( DISTINCT %N )"]), Sort::Number),
            21 => (pick(self.rng, &["STDDEV_POP( %N )", "VAR_POP( %N )"]), Sort::Number),
            22 => ("MEDIAN( %N )", Sort::Number),
            23 => (
                pick(self.rng, &["PERCENTILE( %N , 0.9 )", "PERCENTILE( DISTINCT %N , 0.25 )"]),
                Sort::Number,
            ),
            24 => ("ARG_MIN( %A , %N )", Sort::Other),
            25 => ("ARG_MAX( %A , %A )", Sort::Other),
            0 => ("MIN( %A )", Sort::Other),
            1 => ("MAX( %A )", Sort::Other),
            2 | 3 => ("SAMPLE( %A )", Sort::Other),
            4 => ("GROUP_CONCAT( %T )", Sort::Text),
            5 => ("GROUP_CONCAT( DISTINCT %A ; SEPARATOR = '|' )", Sort::Text),
            _ => return (self.numeric_aggregate(scope), Sort::Number),
        };
        (self.fill(form, scope, 1), sort)
    }
}
