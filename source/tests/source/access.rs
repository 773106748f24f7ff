use crate::live::{end, send, start};
use crate::support::*;
use eywa_model::*;
use eywa_net::Key;
use eywa_source::{Node, Timing};
use std::sync::Arc;

const MAPPING: &str = "@prefix m: <http://iot.soton.ac.uk/s2s/s2sml#> .
    _:o <urn:road> <urn:road/{t.road}> ; <urn:n> \"t.n\"^^m:literalMap ;
        <urn:twice> \"t.twice\"^^m:literalMap .";
const AGGREGATES: &str = "aggregates = { least_pane = '10s', dimensions = ['road'] }";

fn key(digit: &str) -> Key {
    digit.repeat(64).parse().unwrap()
}

fn rule(digit: &str, allows: &str) -> String {
    format!("\n[[access]]\nkeys = ['{}']\n{allows}\n", key(digit))
}

/// A stream and a graph, with `rules`.
fn site(rules: &str) -> Site {
    let keys = format!(
        "mapping = 'm.ttl'\nderived.twice = '2 * ?n'\nlabels = {{ city = 'aarhus' }}\n\
         [[graph]]\niri = '{GRAPH}'\nfile = 's.csv'\nmapping = 'm.ttl'\n\
         columns = {{ road = 'string', n = 'integer' }}\nderived.twice = '2 * ?n'\n{rules}"
    );
    let site = Site::with_rows(40, &keys);
    site.write("m.ttl", MAPPING);
    site
}

fn with_rule(allows: &str) -> (Site, Node, Arc<dyn Sources>) {
    let site = site(&rule("1", allows));
    let node = site.open();
    let view = node.view(Some(&key("1"))).unwrap();
    (site, node, view)
}

#[test]
fn a_key_must_be_listed_and_no_key_does_only_without_rules() {
    let (open, closed) = (site(""), site(&rule("1", "streams = ['*']")));
    let (open, closed) = (open.open(), closed.open());
    assert!(open.view(None).is_some() && open.view(Some(&key("1"))).is_none());
    assert!(closed.view(Some(&key("1"))).is_some());
    assert!(closed.view(None).is_none() && closed.view(Some(&key("2"))).is_none());
}

#[test]
fn a_rule_for_a_stream_admits_no_graph() {
    let (_site, node, view) = with_rule(&format!("streams = ['{STREAM}']"));
    assert_eq!(find(&*view, Selector::All).len(), 1);
    let rows = work(&node, Select::of_columns([POSITION]));
    assert_eq!(numbers(&Asked::stream(&*view, &rows).until_end()).len(), 40);
    assert!(Asked::new(&*view, table(&node, Select::default())).refusal().contains("not offer"));
}

#[test]
fn a_rule_for_a_graph_reveals_no_stream_by_name_or_label() {
    let (_site, node, view) = with_rule("graphs = ['*']");
    assert_eq!(Asked::new(&*view, table(&node, Select::of_columns([0]))).answer().len(), 40);
    let labels = Selector::labels([("city".to_owned(), "aarhus".to_owned())]);
    assert_eq!((find(&node, labels.clone()).len(), find(&*view, labels).len()), (1, 0));
    let hidden = work(&node, Select::of_columns([99]));
    let absent = StreamWork { stream: "http://e.org/x".into(), ..hidden.clone() };
    let refusal = |work| Asked::stream(&*view, work).refusal();
    assert_eq!(refusal(&hidden), refusal(&absent).replace("e.org/x", "e.org/s"));
}

#[test]
fn a_hidden_column_is_out_of_reach_and_so_is_what_derives_from_it() {
    let (_site, node, view) =
        with_rule("streams = ['*']\ngraphs = ['*']\ncolumns = ['road', 'twice']");
    for description in find(&*view, Selector::All) {
        assert_eq!(description.tables[0].columns[1..], [Column::new("road", Type::String)]);
        assert_eq!(description.mapping.triples.len(), 1);
        assert_eq!(description.mapping.triples[0].terms[2].columns(), [1]);
    }
    let road = select([is(Expr::Column(1), Value::string("r2"))], [Expr::Column(POSITION)]);
    assert_eq!(numbers(&Asked::stream(&*view, &work(&node, road.clone())).until_end()).len(), 13);
    assert_eq!(Asked::new(&*view, table(&node, road)).answer().len(), 13);
    // After the columns that are offered comes the row's time, and not the first hidden one.
    let time = select([is(Expr::Column(2), Value::DateTime(at(7)))], [Expr::Column(POSITION)]);
    assert_eq!(numbers(&Asked::stream(&*view, &work(&node, time)).until_end()), [7]);
    for hidden in [3, 4].map(Expr::Column) {
        let filter = select([hidden.clone().bound()], []);
        let outputs = [filter.clone().into(), sum(hidden, 10, Select::default())];
        for output in outputs {
            assert!(Asked::stream(&*view, &work(&node, output)).refusal().contains("not offered"));
        }
        assert!(Asked::new(&*view, table(&node, filter)).refusal().contains("not offered"));
    }
}

#[test]
fn a_derived_column_shows_with_the_columns_that_it_reads() {
    let (_site, node, view) = with_rule("streams = ['*']\ncolumns = ['n', 'twice']");
    let twice = work(&node, select([], [column(&*view, "twice")]));
    assert_eq!(numbers(&Asked::stream(&*view, &twice).until_end())[..3], [0, 2, 4]);
}

#[test]
fn an_error_quotes_no_hidden_cell() {
    let (site, node, view) = with_rule("graphs = ['*']\ncolumns = ['road']");
    site.write("s.csv", "t,road,n\n1,r1,secret\n");
    let failure = |sources: &dyn Sources| {
        Asked::new(sources, table(&node, Select::of_columns([1]))).failure()
    };
    assert!(failure(&node).contains("secret") && !failure(&*view).contains("secret"));
}

#[test]
fn aggregates_only_admits_whole_panes_by_dimension() {
    let (_site, node, view) = with_rule(&format!("streams = ['*']\n{AGGREGATES}"));
    let (n, road) = (column(&*view, "n"), column(&*view, "road"));
    let by_road = select([is(road.clone(), Value::string("r0")), n.clone().bound()], [road]);
    let all = Asked::stream(&*view, &work(&node, sum(n, 20, by_road))).until_end();
    assert_eq!((numbers(&all), all.span), (vec![63, 210], Some((at(0), at(30)))));
}

#[test]
fn aggregates_only_refuses_all_that_singles_out_a_reading() {
    let (_site, node, view) = with_rule(&format!("streams = ['*']\n{AGGREGATES}"));
    let (n, position) = (column(&*view, "n"), Expr::Column(POSITION));
    let time = find(&*view, Selector::Iri(STREAM.into()))[0].tables[0].columns.len();
    let total = |select| sum(n.clone(), 10, select);
    let changed = |change: fn(&mut Panes)| {
        let mut output = total(Select::default());
        change(output.panes.as_mut().unwrap());
        output
    };
    let seventh = is(position.clone(), Value::Int(7));
    let picked = Expr::call(Function::If, [seventh.clone(), n.clone(), Expr::Const(Value::Int(0))]);
    let [range, step] = [20, 10].map(Duration::from_secs);
    let step = Step { size: step, offset: Duration::ZERO };
    let (window, output) = (Window::Stepped { range, step }, total(Select::default()));
    let merge = Aggregate::new(AggregateFunction::Sum, [Expr::Column(0)]);
    let overlapping = Plan::window(STREAM.into(), window, output).aggregated_at(step, vec![merge]);
    let outputs = [
        select([], [n.clone()]).into(),
        sum(n.clone(), 15, Select::default()),
        changed(|panes| panes.step.offset = Duration::from_secs(1)),
        changed(|panes| panes.aggregates[0].function = AggregateFunction::GroupConcat(",".into())),
        total(select([is(n.clone(), Value::Int(7))], [])),
        changed(|panes| panes.aggregates[0].function = AggregateFunction::Sample),
        changed(|panes| {
            let reading = panes.aggregates[0].arguments[0].clone();
            panes.aggregates[0] = Aggregate::new(AggregateFunction::Latest, vec![reading; 2]);
        }),
        changed(|panes| panes.aggregates[0].function = AggregateFunction::Median),
        changed(|panes| {
            let reading = panes.aggregates[0].arguments[0].clone();
            panes.aggregates[0] = Aggregate::new(AggregateFunction::ArgMax, vec![reading; 2]);
        }),
        changed(|panes| {
            let reading = panes.aggregates[0].arguments[0].clone();
            panes.aggregates[0] = Aggregate::new(AggregateFunction::Last, [reading, Expr::TRUE]);
        }),
        total(select([seventh], [])),
        total(select([], [n.clone()])),
        total(select([], [position.clone()])),
        sum(position, 10, Select::default()),
        sum(Expr::Column(time), 10, Select::default()),
        sum(picked, 10, Select::default()),
        Output { then: Some(overlapping), ..total(Select::default()) },
    ];
    for output in outputs {
        let refusal = Asked::stream(&*view, &work(&node, output)).refusal();
        assert!(refusal.contains("only aggregates") && refusal.contains("10s"), "{refusal}");
    }
}

#[test]
fn aggregates_only_lets_no_start_or_cursor_cut_a_pane() {
    let (_site, node, view) = with_rule(&format!("streams = ['*']\n{AGGREGATES}"));
    let totals = work(&node, sum(column(&*view, "n"), 20, Select::default()));
    let ask = |work| Asked::stream(&*view, &work).until_end();
    let whole = ask(totals.clone());
    assert_eq!(numbers(&whole), [190, 590]);
    assert_eq!(numbers(&ask(StreamWork { from: at(9), ..totals.clone() })), [145, 590]);
    let resume = Some(Cursor { replay: 25, next: 25, progress: at(33), ..whole.cursor });
    assert_eq!(numbers(&ask(StreamWork { resume, ..totals })), [590]);
}

#[test]
fn aggregates_only_lets_no_predecessor_make_a_row_late() {
    let rules = rule("1", "streams = ['*']\naggregates = { least_pane = '10s' }");
    let site = Site::new(&[("node.toml", &rules)]);
    let (node, mut publisher) = start(&site, Timing::Data { lateness: Duration::ZERO });
    send(&mut publisher, [1, 2, 13, 14]);
    end(&mut publisher);
    let view = node.view(Some(&key("1"))).unwrap();
    let totals = work(&node, sum(Expr::Column(1), 10, Select::default()));
    let whole = Asked::stream(&*view, &totals).until_end();
    let predecessor = Some(Cursor { next: 1, progress: at(12), ..whole.cursor });
    let again = Asked::stream(&*view, &StreamWork { predecessor, ..totals }).until_end();
    assert_eq!((numbers(&again), again.late), (vec![3, 27], Vec::new()));
}

#[test]
fn aggregates_only_counts_a_late_row_but_does_not_show_it() {
    let rules = rule("1", "streams = ['*']\naggregates = { least_pane = '10s' }");
    let site = Site::new(&[("node.toml", &rules)]);
    let (node, mut publisher) = start(&site, Timing::Data { lateness: Duration::ZERO });
    send(&mut publisher, [1, 2, 13, 14, 7]);
    end(&mut publisher);
    let totals = work(&node, sum(Expr::Column(1), 10, Select::default()));
    let all = Asked::stream(&*node.view(Some(&key("1"))).unwrap(), &totals).until_end();
    assert_eq!((numbers(&all), all.late), (vec![3, 27], vec![(at(10), 1)]));
}

#[test]
fn aggregates_only_gets_no_late_row_from_history_or_from_a_longer_pane() {
    let rules = rule("1", "streams = ['*']\naggregates = { least_pane = '10s' }");
    let site = Site::new(&[("node.toml", &rules)]);
    let (node, mut publisher) = start(&site, Timing::Data { lateness: Duration::ZERO });
    send(&mut publisher, [1, 2, 13, 14, 7]);
    end(&mut publisher);
    let ask = |seconds, history| {
        let totals = work(&node, sum(Expr::Column(1), seconds, Select::default()));
        let totals = StreamWork { history, since: Time::END, from: at(0), ..totals };
        numbers(&Asked::stream(&*node.view(Some(&key("1"))).unwrap(), &totals).until_end())
    };
    assert_eq!([ask(10, true), ask(20, true), ask(20, false)], [vec![3, 27], vec![30], vec![30]]);
}

#[test]
fn aggregates_only_gets_no_part_of_a_pane_from_a_small_spool() {
    let rules = rule("1", "streams = ['*']\naggregates = { least_pane = '100000s' }");
    let site =
        Site::new(&[("node.toml", &format!("{rules}\n[spool]\nsize = '32 kB'\nsync = false"))]);
    let (node, mut publisher) = start(&site, Timing::Data { lateness: Duration::ZERO });
    let totals = work(&node, sum(Expr::Column(1), 100_000, Select::default()));
    let ask = || Asked::stream(&*node.view(Some(&key("1"))).unwrap(), &totals);
    let asked = ask();
    send(&mut publisher, [0]);
    asked.batch();
    crate::live::send_in_hundreds(&mut publisher, 0..100_100);
    end(&mut publisher);
    let sums = [(0..100_000).sum::<i64>(), (100_000..100_100).sum()];
    assert!(numbers(&asked.until_end()).iter().all(|sum| sums.contains(sum)));
    let later = ask().until_end();
    assert_eq!((numbers(&later), later.dropped), (vec![sums[1]], 1));
}

#[test]
fn aggregates_only_tells_nothing_between_the_ends_of_panes() {
    let rules = rule("1", "streams = ['*']\naggregates = { least_pane = '10s' }");
    let site = Site::new(&[("node.toml", &rules)]);
    let (node, mut publisher) = start(&site, Timing::Data { lateness: Duration::ZERO });
    let totals = work(&node, sum(Expr::Column(1), 20, Select::default()));
    let asked = Asked::stream(&*node.view(Some(&key("1"))).unwrap(), &totals);
    send(&mut publisher, [1]);
    assert_eq!(asked.batch().cursor.progress, at(0));
    asked.subscription.credit(5);
    asked.subscription.wake_at(at(2));
    [3, 0, 12].into_iter().for_each(|n| send(&mut publisher, [n]));
    assert_eq!(asked.batch().cursor.progress, at(10));
}

#[test]
fn a_change_of_the_rules_touches_only_the_keys_that_it_concerns() {
    let all = |digit| rule(digit, "streams = ['*']");
    let site = Site::new(&[("node.toml", &[all("1"), all("2"), all("3")].concat())]);
    let node = site.open();
    let view = |digit| node.view(Some(&key(digit)));
    let (first, second) = (view("1").unwrap(), view("2").unwrap());
    site.write("node.toml", &(all("1") + &rule("2", "graphs = ['*']")));
    eventually(|| view("3").is_none());
    assert!(Arc::ptr_eq(&first, &view("1").unwrap()) && !Arc::ptr_eq(&second, &view("2").unwrap()));
    site.write("node.toml", "");
    eventually(|| view("1").is_none());
    assert!(node.view(None).is_none());
}

#[test]
fn a_rule_without_keys_admits_nobody_and_spares_the_other_rules() {
    let all = |digit| rule(digit, "streams = ['*']");
    let site = Site::new(&[("node.toml", &(all("1") + &all("2")))]);
    let node = site.open();
    site.write("node.toml", &(all("1").replace("keys", "# keys") + &all("2")));
    eventually(|| node.view(Some(&key("1"))).is_none());
    assert!(node.view(Some(&key("2"))).is_some());
}

#[test]
fn rules_that_cannot_be_read_admit_nobody_until_they_are_mended() {
    let rules = rule("1", "streams = ['*']");
    let site = Site::new(&[("node.toml", &rules)]);
    let node = site.open();
    site.write("node.toml", &format!("{rules}\n[[acc"));
    eventually(|| node.view(Some(&key("1"))).is_none());
    assert!(node.view(None).is_none());
    site.write("node.toml", &rules);
    eventually(|| node.view(Some(&key("1"))).is_some());
}
