use crate::live::{send, send_in_hundreds, start};
use crate::support::*;
use eywa_model::*;
use eywa_source::Timing;

/// A filter that compiles a large pattern for each row, which would take minutes for all.
pub fn heavy(cell: Expr) -> Select {
    let call = |name, arguments: Vec<Expr>| {
        Expr::call(Function::Named(NamedFunction::find(name).unwrap()), arguments)
    };
    let text = call("STR", vec![cell]);
    let pattern = call("CONCAT", vec![Expr::Const(Value::string(r"\w{5}-")), text.clone()]);
    select([call("REGEX", vec![text, pattern])], [])
}

fn comes_to_rest(cpu: impl Fn() -> std::time::Duration) {
    eventually(|| {
        let before = cpu();
        std::thread::sleep(std::time::Duration::from_millis(500));
        !before.is_zero() && cpu() == before
    });
}

#[test]
fn heavy_work_holds_up_no_other_and_stops_when_it_is_dropped() {
    let site = Site::new(&[("node.toml", "[spool]\nsync = false")]);
    let (node, mut publisher) = start(&site, Timing::Data { lateness: Duration::ZERO });
    let slow = Asked::stream(&node, &work(&node, heavy(Expr::Column(1))));
    let quick = Asked::stream(&node, &work(&node, Select::of_columns([1])));
    slow.subscription.credit(u32::MAX);
    send(&mut publisher, 0..100_000);
    send_in_hundreds(&mut publisher, 100_000..101_000);
    assert_eq!(numbers(&quick.until(|all| all.cursor.progress == at(100_999))).len(), 101_000);
    assert!(slow.batch().cursor.progress < at(50_000));
    drop(slow);
    comes_to_rest(|| node.figures()[0].cpu);
}

#[test]
fn work_that_has_fallen_behind_on_a_reader_of_its_own_misses_no_row() {
    let site = Site::new(&[("node.toml", "[limits]\ncpu = 0.2\n[spool]\nsync = false")]);
    let (node, mut publisher) = start(&site, Timing::Data { lateness: Duration::ZERO });
    let columns = [heavy(Expr::Column(1)).filter, vec![Expr::Column(1)]].concat();
    let slow = Asked::stream(&node, &work(&node, select([], columns)));
    let quick = Asked::stream(&node, &work(&node, Select::of_columns([1])));
    let began = std::time::Instant::now();
    (0..6).for_each(|tens| send(&mut publisher, tens * 10..tens * 10 + 10));
    for asked in [quick, slow] {
        assert_eq!(numbers(&asked.until(|all| numbers(all).len() >= 60)), Vec::from_iter(0..60));
    }
    let allowed = began.elapsed().mul_f64(0.2) + std::time::Duration::from_millis(500);
    assert!(node.figures()[0].cpu < allowed);
}

#[test]
fn a_share_of_a_core_is_at_most_one() {
    let site = Site::new(&[("node.toml", "[limits]\ncpu = 50")]);
    let error = eywa_source::Node::open(&site.path("node.toml")).err().unwrap();
    assert!(error.message.contains("share of one core"), "{error}");
}

#[test]
fn heavy_work_on_a_graph_holds_up_no_other_and_stops_when_it_is_dropped() {
    let triples: String = (0..50_000).map(|n| format!("<urn:a> <urn:p> {n} .\n")).collect();
    let node = format!("[[graph]]\niri = '{GRAPH}'\nfile = 'g.nt.ttl'");
    let site = Site::new(&[("node.toml", &node), ("g.nt.ttl", &triples)]);
    let node = site.open();
    let slow = Asked::new(&node, table(&node, heavy(Expr::Column(3))));
    slow.subscription.credit(1);
    let quick = Asked::new(&node, table(&node, select([is(Expr::Column(3), Value::Int(7))], [])));
    assert_eq!(quick.answer().len(), 1);
    assert!(slow.replies.try_recv().is_err());
    drop(slow);
    comes_to_rest(|| node.graph_cpu());
}
