//! What people type who know SQL or another stream processor, and what Eywa calls it.

/// For `10m` and its like, which only a window takes.
pub const DURATION: &str = "in an expression, write a duration as \"PT10M\"^^xsd:dayTimeDuration";

const HINTS: &[(&str, &str)] = &[
    ("LAG PREV PRIOR PREVIOUS_VALUE", "write PREVIOUS(?x PER ?key)"),
    ("LEAD NEXT", "a row cannot see ahead: at the later row, write PREVIOUS(?x PER ?key)"),
    (
        "DELTA DIFF DIFFERENCE IDELTA CHANGE",
        "write ?x - PREVIOUS(?x PER ?key), or for a counter that can be reset INCREASE(?x PER ?key)",
    ),
    (
        "RATE IRATE DERIVATIVE DERIV",
        "write INCREASE(?x PER ?key) / TOTAL_SECONDS(TIME(?x) - PREVIOUS(TIME(?x) PER ?key))",
    ),
    ("CHANGED HAD_CHANGED CHANGED_COL", "write ?x != PREVIOUS(?x PER ?key)"),
    ("HYSTERESIS", "write LATCH(?x > 30, ?x < 28 PER ?key)"),
    ("ROWTIME EVENT_TIME EVENTTIME TSTAMP TS", "write TIME(?x)"),
    ("STDEV STD STDDEV_SAMP STDDEVS SD", "write STDDEV(?x), or for a population STDDEV_POP(?x)"),
    ("STDEVP STDDEVP", "write STDDEV_POP(?x)"),
    ("VAR VAR_SAMP VARS VARP", "write VARIANCE(?x), or for a population VAR_POP(?x)"),
    (
        "QUANTILE QUANTILE_CONT PERCENTILE_CONT PERCENTILE_DISC APPROX_PERCENTILE P50 P90 P95 P99",
        "write PERCENTILE(?x, 0.95)",
    ),
    ("MEAN AVERAGE", "write AVG(?x)"),
    ("FIRST_VALUE EARLIEST", "write FIRST(?x)"),
    (
        "LAST_VALUE LATEST",
        "write LAST(?x), or for each device's state the window [LATEST PER column]",
    ),
    ("MAX_BY ARGMAX", "write ARG_MAX(?x, ?by)"),
    ("MIN_BY ARGMIN", "write ARG_MIN(?x, ?by)"),
    ("LOG LOG2", "write LN(?x) or LOG10(?x), and for another base LN(?x) / LN(2)"),
    ("POWER SQUARE ^", "write POW(?x, 2)"),
    ("SQR ROOT SQUARE_ROOT", "write SQRT(?x)"),
    ("MODULO REMAINDER FMOD %", "write MOD(?a, ?b)"),
    ("CEILING", "write CEIL(?x)"),
    ("DAYOFWEEK DAY_OF_WEEK DOW ISODOW", "write WEEKDAY(?t), which is 1 for Monday"),
    ("CONVERT_TZ AT_TIME_ZONE LOCALTIME", "write ADJUST(?t, \"Europe/Berlin\")"),
    ("DATEDIFF DATE_DIFF TIMESTAMPDIFF", "write TOTAL_SECONDS(?later - ?earlier)"),
    ("OVER PARTITION", "write PER within the call, as in PREVIOUS(?x PER ?key)"),
    ("ROW_NUMBER RANK TOPK", "write LATERAL { SELECT ?key … ORDER BY … LIMIT 3 }"),
    ("INTERVAL", DURATION),
    ("IFNULL NVL", "write COALESCE(?x, 0)"),
];

/// The help for a word or an operator that Eywa does not have, if it is a known one.
pub fn hint(word: &str) -> Option<&'static str> {
    let has_it = |words: &str| words.split(' ').any(|own| own.eq_ignore_ascii_case(word));
    HINTS.iter().find(|(words, _)| has_it(words)).map(|(_, help)| *help)
}
