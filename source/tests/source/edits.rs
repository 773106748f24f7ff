use crate::support::*;
use eywa_model::*;
use eywa_source::Node;
use std::net::TcpListener;

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn stream(iri: &str, port: u16, columns: &str) -> String {
    format!("[[stream]]\niri = '{iri}'\nhttp = {{ listen = {port} }}\ncolumns = {{ {columns} }}\n")
}

/// A node with one HTTP input, its port, and work that gives each row's `n`.
fn start() -> (Site, Node, u16, Asked) {
    let port = free_port();
    let site = Site::new(&[("node.toml", &stream(STREAM, port, "n = 'integer'"))]);
    let node = Node::start(&site.path("node.toml")).unwrap();
    let asked = Asked::stream(&node, &work(&node, Select::of_columns([1])));
    asked.batch();
    (site, node, port, asked)
}

fn passes(port: u16, asked: &Asked, n: i64) {
    post(port, &format!(r#"{{"n":{n}}}"#));
    let all = asked.until(|all| !all.outputs.is_empty());
    assert_eq!((numbers(&all), all.dropped, all.gaps.len()), (vec![n], 0, 0));
}

#[test]
fn work_that_was_made_for_other_columns_is_refused() {
    let (_site, node, ..) = start();
    let other = Table::new("t", [Column::new("m", Type::Integer)]);
    let stale = StreamWork { shape: Some(other.shape()), ..work(&node, Select::of_columns([1])) };
    let Reply::Refused(why) = Asked::new(&node, Request::Stream(stale)).reply() else {
        panic!("it runs")
    };
    assert!(why.message.contains("the columns of"), "{why}");
}

#[test]
fn a_stream_that_is_added_or_removed_leaves_the_others_running() {
    let (site, node, port, asked) = start();
    node.watch_file().unwrap();
    let finder = Asked::new(&node, Request::Find(Selector::All));
    assert!(matches!([finder.reply(), finder.reply()], [Reply::Offer(_), Reply::Settled]));
    let own = stream(STREAM, port, "n = 'integer'");
    site.write("node.toml", &(stream("urn:other", free_port(), "x = 'string'") + &own));
    assert!(matches!(finder.reply(), Reply::Offer(other) if &*other.iri == "urn:other"));
    let other = Asked::stream(
        &node,
        &StreamWork { stream: "urn:other".into(), ..work(&node, Select::default()) },
    );
    passes(port, &asked, 1);
    site.write("node.toml", &own);
    assert!(matches!(finder.reply(), Reply::Withdrawn { iri, .. } if &*iri == "urn:other"));
    assert!(other.failure().contains("withdrawn"));
    passes(port, &asked, 2);
}

#[test]
fn work_goes_on_over_new_labels_and_a_new_input_and_ends_with_new_columns() {
    let (site, node, port, asked) = start();
    let edit = |text: String| (site.write("node.toml", &text), node.reload().unwrap());
    edit(stream(STREAM, port, "n = 'integer'") + "labels = { kind = 'meter' }");
    assert_eq!(find(&node, Selector::labels([("kind".into(), "meter".into())])).len(), 1);
    site.write("node.toml", "\n");
    assert!(node.reload().unwrap_err().message.contains("empty"));
    passes(port, &asked, 1);
    let port = free_port();
    edit(stream(STREAM, port, "n = 'integer'"));
    passes(port, &asked, 2);
    edit(stream(STREAM, port, "a = 'integer', n = 'integer'"));
    assert!(asked.failure().contains("columns"));
    let again = Asked::stream(&node, &work(&node, select([], [column(&node, "n")])));
    assert_eq!(numbers(&again.until(|all| numbers(all).len() == 2)), [1, 2]);
}

#[test]
fn a_file_with_a_mistake_or_a_port_that_is_taken_changes_nothing() {
    let (site, node, port, asked) = start();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let moved = stream(STREAM, free_port(), "other = 'string'");
    let mistakes = [
        "[[stream]]\niri = ".to_owned(),
        format!("name = 'new'\n{moved}"),
        moved + &stream("urn:other", taken.local_addr().unwrap().port(), "x = 'string'"),
    ];
    for (n, text) in (0..).zip(mistakes) {
        site.write("node.toml", &text);
        assert!(node.reload().is_err());
        assert_eq!(find(&node, Selector::All).len(), 1);
        passes(port, &asked, n);
    }
}

#[test]
fn work_on_a_graph_follows_it_to_another_file() {
    let graph = |file| format!("[[graph]]\niri = '{GRAPH}'\nfile = '{file}'");
    let files = [("a.ttl", "<urn:a> <urn:p> 1 ."), ("b.ttl", "<urn:a> <urn:p> 2 .")];
    let site = Site::new(&[("node.toml", &graph("a.ttl")), files[0], files[1]]);
    let node = site.open();
    let asked = Asked::new(&node, table(&node, Select::of_columns([3])));
    assert_eq!(asked.answer(), [(vec![Value::Int(1)], 1)]);
    site.write("node.toml", &graph("b.ttl"));
    node.reload().unwrap();
    assert_eq!(asked.answer(), [(vec![Value::Int(1)], -1), (vec![Value::Int(2)], 1)]);
}
