//! Each format's exact output for a few awkward reports.

use eywa_format::{Format, Heading, Line, Printer, Terms};
use eywa_model::{Correction, Marks, Report, ResultRows, Results, Rows, Time, Value};

const XSD: &str = "http://www.w3.org/2001/XMLSchema#";

fn heading(name: &str, columns: &[&str]) -> Heading {
    Heading {
        name: name.into(),
        iri: format!("eywa://local/{name}").into(),
        columns: columns.iter().map(ToString::to_string).collect(),
        group_by: Vec::new(),
        triples: false,
        boolean: false,
        prefixes: vec![("ex".into(), "http://example.org/".into())],
    }
}

fn rows<const N: usize>(rows: &[[Value; N]]) -> ResultRows {
    Rows::from_cells(N, rows.len(), rows.concat()).unwrap().into()
}

fn report(results: Results) -> Report {
    Report { results, ..Report::of_marks(Time(1_000_000), Marks::default()) }
}

fn solutions<const N: usize>(cells: &[[Value; N]]) -> Report {
    report(Results::Solutions(rows(cells)))
}

fn print(format: Format, headings: &[Heading], reports: &[(usize, Report)]) -> String {
    let mut printer = Printer::new(format, headings.to_vec(), Vec::new());
    for (query, report) in reports {
        printer.report(*query, report).unwrap();
    }
    String::from_utf8(printer.finish().unwrap()).unwrap()
}

#[test]
fn jsonl_has_sparql_terms_and_marks_and_skips_empty_reports() {
    let mut marked = solutions(&[[Value::iri("urn:a"), Value::Int(3)], [Value::Null, Value::Null]]);
    marked.marks =
        Marks { partial: true, late: 2, missing: vec!["urn:s".into()], ..Marks::default() };
    let reports = [(0, solutions::<2>(&[])), (0, marked)];
    let expected = format!(
        r#"{{"time":"1970-01-01T00:00:01Z","bindings":[{{"a":{{"type":"uri","value":"urn:a"}},"b":{{"type":"literal","value":"3","datatype":"{XSD}integer"}}}},{{}}],"partial":true,"late":2,"missing":["urn:s"]}}"#
    );
    let printed = print(Format::Json(Terms::Sparql), &[heading("q", &["a", "b"])], &reports);
    assert_eq!(printed, expected + "\n");
}

#[test]
fn a_jsonl_line_reads_back_as_its_report() {
    let cells = [
        [Value::tagged("\"å\"\n", "da"), Value::Double(f64::NEG_INFINITY)],
        [Value::Blank("b".into()), Value::Null],
        [Value::string("7"), Value::typed("2024-01-02", &format!("{XSD}date"))],
    ];
    let mut report = solutions(&cells);
    report.removed = Some(Results::Solutions(rows(&cells[..1])));
    report.marks.dropped = 4;
    let columns = ["b".to_owned(), "a".to_owned()];
    let line = Line::parse(&Terms::Sparql.numbered(&columns, "q", 9, &report)).unwrap();
    assert_eq!(line.number, Some(9));
    assert_eq!(line.into_report(&columns).unwrap(), report);
}

#[test]
fn plain_json_names_each_of_several_queries_and_stays_valid() {
    let headings = [heading("q", &["a", "b", "c"]), heading("r", &["boolean"])];
    let cells = [Value::Double(-1.5), Value::Double(f64::NAN), Value::iri("urn:a")];
    let reports = [(0, solutions(&[cells])), (1, report(Results::Boolean(Some(false))))];
    assert_eq!(
        print(Format::Json(Terms::Plain), &headings, &reports),
        r#"{"time":"1970-01-01T00:00:01Z","query":"q","bindings":[{"a":-1.5,"b":"NaN","c":"urn:a"}]}
{"time":"1970-01-01T00:00:01Z","query":"r","boolean":false}
"#
    );
}

#[test]
fn csv_disarms_formulas_and_keeps_negative_numbers() {
    let cells = ["=1+1", "-2+3", " @x", "-4.5", "a,\"b\""].map(|text| [Value::string(text)]);
    let reports = [(0, solutions(&cells)), (1, solutions(&[[Value::Int(-7), Value::Int(1)]]))];
    let headings = [heading("q", &["a"]), heading("r", &["time", "a"])];
    let printed = print(Format::Csv { changes: false }, &headings, &reports);
    assert_eq!(
        printed.replace("1970-01-01T00:00:01Z", "T"),
        "report-time,query,a,time\nT,q,'=1+1,\nT,q,'-2+3,\nT,q,' @x,\nT,q,-4.5,\n\
         T,q,\"a,\"\"b\"\"\",\nT,r,1,-7\n"
    );
}

#[test]
fn a_table_aligns_shortens_escapes_and_signs_its_cells() {
    let mut report = solutions(&[[Value::string("\x1b[2J"), Value::Int(100)]]);
    let gone = [Value::iri("http://example.org/a"), Value::Int(5)];
    report.removed = Some(Results::Solutions(rows(&[gone])));
    assert_eq!(
        print(Format::Table { styled: false }, &[heading("q", &["x", "n"])], &[(0, report)]),
        "time                    x                n\n\
         ──────────────────────  ───────────  ─────\n\
         1970-01-01T00:00:01Z -  ex:a             5\n\
         \x20                    +  \\u{1b}[2J      100\n"
    );
}

#[test]
fn trig_gives_reports_of_one_time_graphs_of_their_own() {
    let triple = [Value::Blank("b".into()), Value::iri("urn:p"), Value::string("\"\n")];
    let mut report = report(Results::Triples(rows(&[triple])));
    let first = report.clone();
    report.removed = Some(report.results.clone());
    let text = print(Format::Trig, &[heading("q", &Heading::TRIPLE)], &[(0, first), (0, report)]);
    let quads = oxttl::TriGParser::new().for_slice(&text);
    let graphs: Vec<_> = quads.map(|quad| quad.unwrap().graph_name.to_string()).collect();
    let size = |n| {
        let name = format!("<eywa://local/q/1970-01-01T00:00:01Z/{n}>");
        graphs.iter().filter(|graph| **graph == name).count()
    };
    assert_eq!((size(1), size(2), graphs.len()), (1, 5, 8));
}

#[test]
fn count_prints_totals_only() {
    let report = solutions(&[[Value::Int(1)], [Value::Int(2)]]);
    let printed =
        print(Format::Count, &[heading("q", &["a"])], &[(0, report.clone()), (0, report)]);
    assert_eq!(printed, "q: 4 results in 2 reports\n");
}

/// A first report, and one that is no evaluation and corrects its instant and an earlier one.
fn corrected(first: Results, later: Results, nothing: Results) -> [(usize, Report); 2] {
    let corrections = [(0, nothing), (1_000_000, later)]
        .map(|(time, results)| Correction { time: Time(time), results })
        .into();
    let marks = Marks { late: 2, ..Marks::default() };
    [(0, report(first)), (0, Report { corrections, ..Report::of_marks(Time(2_000_000), marks) })]
}

fn corrected_sum() -> [(usize, Report); 2] {
    let sum = |n| Results::Solutions(rows(&[[Value::Int(n)]]));
    corrected(sum(5), sum(7), Results::Solutions(ResultRows::new(1)))
}

#[test]
fn json_has_corrections_under_a_key_of_their_own_and_reads_them_back() {
    let (reports, columns) = (corrected_sum(), ["n".to_owned()]);
    assert_eq!(
        print(Format::Json(Terms::Plain), &[heading("q", &["n"])], &reports[1..]),
        r#"{"time":"1970-01-01T00:00:02Z","late":2,"corrections":[{"time":"1970-01-01T00:00:00Z","bindings":[]},{"time":"1970-01-01T00:00:01Z","bindings":[{"n":7}]}]}
"#
    );
    let line = Line::parse(&Terms::Sparql.numbered(&columns, "q", 2, &reports[1].1)).unwrap();
    assert_eq!(line.variables(), columns);
    assert_eq!(line.into_report(&columns).unwrap(), reports[1].1);
}

#[test]
fn csv_counts_the_revisions_of_each_instant_where_corrections_can_occur() {
    let [(_, first), (_, second)] = corrected_sum();
    let headings = vec![heading("q", &["n"])];
    let mut printer = Printer::new(Format::Csv { changes: false }, headings, Vec::new());
    printer.expect_corrections();
    [&first, &second, &second].into_iter().for_each(|report| printer.report(0, report).unwrap());
    assert_eq!(
        String::from_utf8(printer.finish().unwrap()).unwrap().replace("1970-01-01T00:00:", ""),
        "time,n,revision\n01Z,5,0\n00Z,,1\n01Z,7,1\n00Z,,2\n01Z,7,2\n"
    );
}

#[test]
fn a_table_marks_the_lines_of_a_correction() {
    let printed = print(Format::Table { styled: false }, &[heading("q", &["n"])], &corrected_sum());
    let lines: Vec<_> = printed.lines().rev().take(3).collect();
    assert_eq!(
        lines,
        [
            "1970-01-01T00:00:02Z  (2 late)",
            "1970-01-01T00:00:01Z corrected  7",
            "1970-01-01T00:00:00Z corrected"
        ]
    );
}

#[test]
fn trig_gives_a_correction_a_graph_that_revises_the_first() {
    let triple = |n| [Value::iri("urn:s"), Value::iri("urn:p"), Value::Int(n)];
    let triples = |n| Results::Triples(rows(&[triple(n)]));
    let reports = corrected(triples(5), triples(7), Results::Triples(ResultRows::new(3)));
    let text = print(Format::Trig, &[heading("q", &Heading::TRIPLE)], &reports);
    let quads = oxttl::TriGParser::new().for_slice(&text).map(|quad| quad.unwrap().to_string());
    let quads: Vec<_> =
        quads.map(|quad| quad.replace("eywa://local/q/1970-01-01T00:00:", "")).collect();
    let revises = "<01Z/revision-1> <http://www.w3.org/ns/prov#wasRevisionOf> <01Z/1>";
    assert!(quads.iter().any(|quad| quad == revises), "{quads:?}");
    let seven = format!("<urn:s> <urn:p> \"7\"^^<{XSD}integer> <01Z/revision-1>");
    assert!(quads.contains(&seven) && !text.contains("02Z/"), "{text}");
}
