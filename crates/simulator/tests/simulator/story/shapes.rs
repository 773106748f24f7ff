//! What the queries of a story ask, apart from their windows.

/// A query's form, its WHERE clause and what follows that. `$a` and `$b` are readings in the first
/// and the second window, and `$floor` is the graph's pattern.
pub struct Shape {
    pub text: &'static str,
    pub summarises: bool,
    pub only_gains: bool,
}

const fn gaining(text: &'static str) -> Shape {
    Shape { text, summarises: false, only_gains: true }
}

const fn plain(text: &'static str) -> Shape {
    Shape { text, summarises: false, only_gains: false }
}

pub const fn summary(text: &'static str) -> Shape {
    Shape { text, summarises: true, only_gains: false }
}

pub const SHAPES: &[Shape] = &[
    gaining("SELECT ?id ?room ?v | $a |"),
    gaining("SELECT ?id (?v * 2 AS ?double) | $a FILTER(?v > 4) |"),
    plain("SELECT ?id (NOW() AS ?now) | $a FILTER(?v < 3) |"),
    plain("SELECT DISTINCT ?room | $a FILTER(?v > 2) |"),
    plain("SELECT ?id ?v | $a | ORDER BY DESC(?v) LIMIT 2"),
    plain("ASK | $a FILTER(?v > 6) |"),
    gaining("CONSTRUCT { ?room ex:v ?v } | $a |"),
    gaining("SELECT ?id ?id2 | $a $b FILTER(?v < ?v2) |"),
    plain("SELECT ?id ?id2 | $a OPTIONAL { $b FILTER(?v = ?v2) } |"),
    gaining("SELECT ?id ?id2 | { $a } UNION { $b } |"),
    gaining("SELECT ?id ?floor | $a $floor |"),
    summary("SELECT (COUNT(*) AS ?n) (SUM(?v) AS ?sum) | $a |"),
    summary("SELECT (COUNT(*) AS ?n) (SUM(?v) AS ?sum) | $a |"),
    summary("SELECT (MIN(?v) AS ?min) (MAX(?id) AS ?max) (AVG(?v) AS ?mean) | $a |"),
    summary("SELECT ?room (SUM(?v) AS ?sum) (COUNT(*) AS ?n) | $a | GROUP BY ?room"),
    summary("SELECT ?room | $a | GROUP BY ?room HAVING(SUM(?v) > 8)"),
    summary("SELECT (COUNT(DISTINCT ?room) AS ?n) | $a FILTER(?v > 1) |"),
    summary("SELECT ?room (COUNT(*) AS ?n) | $a $b | GROUP BY ?room"),
    summary("SELECT ?id | $a FILTER NOT EXISTS { $b } |"),
    summary("SELECT ?floor (SUM(?v) AS ?sum) | $a $floor | GROUP BY ?floor"),
];

/// The forms for time series. Deviations are rounded, since the two engines may differ in their last bit.
pub const SERIES_SHAPES: &[Shape] = &[
    gaining(
        "SELECT ?id (SQRT(?v) AS ?root) (MOD(?id, 3) AS ?rest) (ROUND(?v / 8, 2) AS ?part) | $a |",
    ),
    gaining(
        "SELECT ?id (TIME(?v) AS ?t) (WEEKDAY(ADJUST(TIME(?v), 'Pacific/Kiritimati')) AS ?day) | $a |",
    ),
    gaining("SELECT ?id ?id2 | $a $b FILTER(TIME(?id) < TIME(?id2)) |"),
    plain("SELECT ?id (PREVIOUS(?id) AS ?before) (INCREASE(?v PER ?room) AS ?more) | $a |"),
    plain("SELECT ?id ?id2 | $a $b FILTER(?v < PREVIOUS(?v2 PER ?room)) |"),
    plain("SELECT DISTINCT ?room | $a FILTER(LATCH(?v > 6, ?v < 3 PER ?room)) |"),
    gaining("SELECT ?room | $a FILTER(?v > 2) |"),
    plain("SELECT ?id | $a FILTER(TOTAL_SECONDS(NOW() - TIME(?v)) > 1.5) |"),
    plain(
        "SELECT ?room ?id2 | { SELECT DISTINCT ?room { $a } } LATERAL { SELECT ?room ?id2 { $b } ORDER BY DESC(?v2) ?id2 LIMIT 2 } |",
    ),
    summary("SELECT ?room | $a | GROUP BY ?room HAVING(TOTAL_SECONDS(NOW() - MAX(TIME(?v))) >= 2)"),
    summary("SELECT ?room (SUM(INCREASE(?v PER ?room)) AS ?used) | $a | GROUP BY ?room"),
    summary("SELECT (SUM(TIME(?v) - PREVIOUS(TIME(?v) PER ?room)) AS ?gaps) | $a |"),
    summary("SELECT (ROUND(STDDEV(?v), 6) AS ?spread) (ROUND(VAR_POP(?v), 6) AS ?variance) | $a |"),
    summary(
        "SELECT ?room (MEDIAN(?v) AS ?middle) (PERCENTILE(?v, 0.75) AS ?high) | $a | GROUP BY ?room",
    ),
    summary("SELECT (ARG_MIN(?id, ?v) AS ?least) (ARG_MAX(?room, ?v) AS ?most) | $a |"),
    summary("SELECT ?room (FIRST(?id) AS ?first) (LAST(?id) AS ?last) | $a | GROUP BY ?room"),
];

/// The two links of a chain of queries.
pub const UPSTREAM: Shape = summary(
    "CONSTRUCT { ?room ex:sum ?sum } | { SELECT ?room (SUM(?v) AS ?sum) { $a } GROUP BY ?room } |",
);
pub const DOWNSTREAM: Shape =
    summary("SELECT ?room (SUM(?sum) AS ?all) | WINDOW :w0 { ?room ex:sum ?sum } | GROUP BY ?room");
