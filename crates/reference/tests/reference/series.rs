//! Answers for time series that were worked out by hand. The rows are those of [`reports`]:
//! at the seconds 1, 2, 2 and 4, with the keys a, b, a and a, and the values 5, 7, 5 and 5.

use crate::examples::reports;
use crate::functions::check;

#[test]
fn mathematical_functions_give_doubles() {
    check(&[
        ("SQRT(16)", "4e0"),
        ("pow(2, 10)", "1.024e3"),
        ("LOG10(1000)", "3e0"),
        ("<http://www.w3.org/2005/xpath-functions/math#log>(1)", "0e0"),
        ("ATAN2(1, 1) * 4 = PI()", "true"),
        ("SQRT('4')", "UNDEF"),
    ]);
}

#[test]
fn remainders_and_rounding_keep_their_types() {
    check(&[
        ("MOD(-7, 5)", "-2"),
        ("MOD(7, -5)", "2"),
        ("MOD(7, 2.5)", "2.0"),
        ("MOD(7, 0)", "UNDEF"),
        ("MOD(7.5e0, 2)", "1.5e0"),
        ("ROUND(1.125, 2)", "1.13"),
        ("ROUND(-1.125, 2)", "-1.12"),
        ("ROUND(8452, -2)", "8500"),
        ("ROUND(35.425e0, 2)", "3.542e1"),
        ("ROUND(0.125e0, 2)", "1.3e-1"),
        ("ROUND(1250e0, -2)", "1.3e3"),
        ("ROUND(1.5e0, 999)", "1.5e0"),
        ("ROUND(1.5e0, -999)", "0e0"),
        ("ROUND(1.5, 0.5)", "UNDEF"),
    ]);
}

#[test]
fn durations_and_zones_compute() {
    let time = |text: &str| format!("'{text}'^^xsd:dateTime");
    let (winter, summer) = (time("2024-03-31T00:59:59Z"), time("2024-03-31T01:00:00Z"));
    check(&[
        ("TOTAL_SECONDS('P1DT0.5S'^^xsd:dayTimeDuration)", "86400.5"),
        ("SECONDS(TIME(?r) + 'PT2S'^^xsd:dayTimeDuration) - SECONDS(TIME(?r))", "2.0"),
        ("SECONDS(NOW() + 'PT3S'^^xsd:dayTimeDuration) - SECONDS(NOW())", "3.0"),
        ("STR('PT1H'^^xsd:dayTimeDuration * 1.5)", "\"PT1H30M\""),
        ("STR('PT1H'^^xsd:dayTimeDuration / 8e0)", "\"PT7M30S\""),
        ("'PT1H'^^xsd:dayTimeDuration / 'PT40M'^^xsd:dayTimeDuration", "1.5"),
        ("'PT1H'^^xsd:dayTimeDuration / 0", "UNDEF"),
        (&format!("STR(ADJUST({winter}, 'Europe/Berlin'))"), "\"2024-03-31T01:59:59+01:00\""),
        (&format!("STR(ADJUST({summer}, 'Europe/Berlin'))"), "\"2024-03-31T03:00:00+02:00\""),
        (&format!("WEEKDAY({summer})"), "7"),
        (&format!("WEEKDAY(ADJUST({summer}, 'America/New_York'))"), "6"),
        ("MINUTES(ADJUST(TIME(?r), 'Asia/Kathmandu'))", "30"),
    ]);
}

#[test]
fn a_decimal_with_too_many_digits_is_still_a_number() {
    check(&[
        ("0.33333333333333333333333 * 3", "0.999999999999999999"),
        ("0.0000000000000000000000005 > 0", "true"),
        ("1234567890123456789012345.5 > 1e24", "true"),
    ]);
}

#[test]
fn each_window_for_time_series_has_its_own_instants_and_rows() {
    for (window, expected) in [
        ("ALL", "1:5 2:17 4:22"),
        ("ALL STEP 2s", "2:5 4:17 6:22"),
        ("LATEST PER k", "1:5 2:12 2:12 4:12"),
        ("LATEST PER k RANGE 2s", "1:5 2:12 3:12 4:5 6:0"),
        ("LATEST PER k STEP 2s", "2:5 4:12 6:12"),
        ("ROWS 2 PER k STEP 2s", "2:5 4:17 6:17"),
        ("SESSION 2s", "4:17 6:5"),
        ("SESSION 3s PER k", "5:7 7:15"),
        ("FROM NOW-3s TO NOW-1s", "2:5 3:17 4:12 5:5 7:0"),
        ("FROM NOW-4s TO NOW-2s STEP 2s", "2:0 4:5 6:12 8:5"),
        ("RANGE P1D STEP P1D ZONE 'Europe/Berlin'", "82800:22"),
        ("RANGE P1M STEP P1M", "2678400:22"),
    ] {
        assert_eq!(
            reports("SELECT RSTREAM (SUM(?n) AS ?s)", window, "[] :n ?n"),
            expected,
            "{window}"
        );
    }
}

#[test]
fn a_session_is_gone_at_the_next_instant_of_any_window() {
    let head = "SELECT DSTREAM ?k FROM NAMED WINDOW :unread ON :s [RANGE 4s]";
    assert_eq!(reports(head, "SESSION 1500ms PER k", "[] :by ?k"), "4:<a/>,<a/>,<b/> 6:<a/>");
}

#[test]
fn the_last_session_ends_though_its_rows_wait_for_a_sequence() {
    let head = "SELECT RSTREAM (SUM(INCREASE(?n)) AS ?s)";
    assert_eq!(reports(head, "SESSION 2s", "[] :n ?n"), "4:7 6:0");
}

#[test]
fn aggregates_for_time_series_skip_what_has_no_value() {
    for (aggregate, expected) in [
        ("VARIANCE(?n)", "1e0"),
        ("VAR_POP(?n)", "7.5e-1"),
        ("STDDEV(?n + 1e15)", "1e0"),
        ("STDDEV(IF(?n = 7, ?n, ?none))", "UNDEF"),
        ("STDDEV_POP(IF(?n = 7, ?n, ?none))", "0e0"),
        ("MEDIAN(?n)", "5e0"),
        ("PERCENTILE(?n, 0.75)", "5.5e0"),
        ("MEDIAN(IF(?n = 7, 'n/a', ?n))", "UNDEF"),
        ("ARG_MAX(?k, ?n)", "<b/>"),
        ("ARG_MIN(SECONDS(TIME(?r)), ?n)", "1.0"),
        ("LAST(IF(SECONDS(TIME(?r)) < 3, ?k, 1/0))", "<a/>"),
        ("FIRST(IF(SECONDS(TIME(?r)) > 1, ?k, 1/0))", "<b/>"),
        ("SUM(INCREASE(?n))", "7"),
        ("MIN(PREVIOUS(?n PER ?k))", "5"),
        ("GROUP_CONCAT(PREVIOUS(?n))", "\"5 5 7\""),
        ("SUM(PREVIOUS(?n) / 0)", "UNDEF"),
        ("TOTAL_SECONDS(AVG(TIME(?r) - PREVIOUS(TIME(?r) PER ?k)))", "1.5"),
    ] {
        let head = format!("SELECT ({aggregate} AS ?x)");
        let found = reports(&head, "RANGE 9s STEP 9s", "?r :n ?n ; :by ?k");
        assert_eq!(found, format!("9:{expected}"), "{aggregate}");
    }
}

#[test]
fn a_sequence_goes_on_outside_the_window_and_is_not_filtered() {
    for (tail, expected) in [
        ("BIND(PREVIOUS(?n) AS ?x) FILTER(?n = 5)", "1:UNDEF 2:7 4:5"),
        ("BIND(INCREASE(?n PER ?k) AS ?x)", "1:UNDEF 2:UNDEF 2:0 4:0"),
        ("BIND(LATCH(?n > 6, SECONDS(TIME(?r)) > 3) AS ?x)", "1:false 2:true 2:true 4:false"),
    ] {
        assert_eq!(
            reports("SELECT ?x", "ROWS 1", &format!("?r :n ?n ; :by ?k {tail}")),
            expected,
            "{tail}"
        );
    }
}

#[test]
fn a_comparison_with_now_fires_during_the_silence() {
    let second = "'PT1S'^^<http://www.w3.org/2001/XMLSchema#dayTimeDuration>";
    for test in [
        format!("FILTER(TIME(?r) < NOW() - {second})"),
        format!("BIND(NOW() - TIME(?r) AS ?age) FILTER(?age >= {second} * 1.5)"),
        "FILTER(TOTAL_SECONDS(NOW() - TIME(?r)) > 1.5)".into(),
    ] {
        let found = reports("SELECT ISTREAM ?k", "LATEST PER k", &format!("?r :by ?k {test}"));
        assert_eq!(found, "3:<a/>,<b/>", "{test}");
    }
}

#[test]
fn lateral_limits_each_key_apart() {
    let top = "SELECT ?k (SECONDS(TIME(?r)) AS ?x) { ?r :by ?k } ORDER BY DESC(?x) LIMIT 2";
    let pattern = format!("{{ SELECT DISTINCT ?k {{ [] :by ?k }} }} LATERAL {{ {top} }}");
    assert_eq!(reports("SELECT ?x", "RANGE 9s STEP 9s", &pattern), "9:2.0,2.0,4.0");
    assert_eq!(reports("SELECT ISTREAM ?x", "ALL", &pattern), "1:1.0 2:2.0,2.0 4:4.0");
}
