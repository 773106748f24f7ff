use crate::rig::{at, file_node, line};
use eywa_model::{Diagnostic, Result, Results};
use eywa_session::{Options, once};
use eywa_syntax::StandingQuery;

fn ask(text: &str, options: Options, go_on: &dyn Fn() -> Result<()>) -> Result<eywa_model::Report> {
    let graph = [("g.ttl", "<a> <floor> 2 . <b> <floor> 1 . <c> <floor> 3 .")];
    let (_folder, node) = file_node(
        "1,a,1 4,b,2 7,a,4 12,b,8",
        "[[graph]]\niri = 'g'\nfile = 'g.ttl'\ndefault = true",
        &graph,
    );
    Ok(once(&node, StandingQuery::parse(text, "q.rq")?, &options, go_on)?.report)
}

fn at_second(text: &str, second: i64) -> String {
    line(&ask(text, Options { until: Some(at(second)), ..Options::default() }, &|| Ok(())).unwrap())
}

#[test]
fn a_query_with_no_window_is_answered_over_the_graphs() {
    assert_eq!(at_second("SELECT ?s { ?s :floor ?n } ORDER BY DESC(?n)", 0), "0: c | a | b");
    assert_eq!(at_second("SELECT ?s { ?s :floor 2 }", 0), "0: a");
    assert_eq!(at_second("SELECT ?s { ?s :floor 9 }", 0), "0: ");
    let report = ask("ASK { ?s :floor 9 }", Options::default(), &|| Ok(())).unwrap();
    assert_eq!(report.results, Results::Boolean(Some(false)));
}

#[test]
fn each_window_holds_what_it_would_in_a_standing_query() {
    for (window, second, sum) in [
        ("RANGE 5s", 8, 6),
        ("RANGE 5s", 7, 6),
        ("RANGE 5s STEP 5s", 11, 4),
        ("RANGE 10s STEP 5s", 10, 7),
        ("RANGE 5s STEP 5s", 100, 0),
        ("ROWS 2", 11, 6),
    ] {
        let text = format!(
            "SELECT (SUM(?v) AS ?sum) FROM NAMED WINDOW :w ON :s [{window}] {{ WINDOW :w {{ ?r :value ?v }} }}"
        );
        assert_eq!(at_second(&text, second), format!("{second}: {sum}"), "{window}");
    }
}

#[test]
fn it_ends_at_its_memory_limit_and_when_its_caller_says_so() {
    let text = "SELECT * { ?a :floor ?b . ?c :floor ?d . ?e :floor ?f }";
    let error =
        ask(text, Options { memory_limit: 2000, ..Options::default() }, &|| Ok(())).unwrap_err();
    assert!(error.message.contains("memory limit"), "{error}");
    let error = ask(text, Options::default(), &|| Err(Diagnostic::new("enough"))).unwrap_err();
    assert_eq!(error.message, "enough");
}

#[test]
fn a_recording_that_is_asked_about_the_present_gets_a_warning() {
    let (_folder, node) = file_node("1,a,1", "", &[]);
    for (window, until, warns) in
        [("RANGE 5s", None, true), ("RANGE 5s", Some(at(100)), false), ("ROWS 2", None, false)]
    {
        let text = format!("SELECT ?v FROM STREAM :s [{window}] {{ ?r :value ?v }}");
        let query = StandingQuery::parse(&text, "q.rq").unwrap();
        let answer = once(&node, query, &Options { until, ..Options::default() }, &|| Ok(()));
        let warnings = answer.unwrap().warnings;
        assert_eq!(warnings.iter().any(|own| own.message.contains("recording")), warns, "{text}");
    }
}
