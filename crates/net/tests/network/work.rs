//! Work functions: credit, ending, and going on after a break.

use crate::node::{Instruction, Node};
use crate::relay::Relay;
use crate::support::{addresses, ask, batch, broker, client, cursor, source, work};
use eywa_model::{Batch, Changes, Diagnostic, GraphWork, Op, Plan, Reply, Request, Rows, Select};
use eywa_model::{SourceId, Sources, StreamWork, Time, TimedRows, Value};
use eywa_net::{ClientOptions, Network};

fn stream() -> Request {
    Request::Stream(work("ex:s", 1))
}

fn graph(plan: Plan) -> Request {
    Request::Graph(GraphWork { graph: "ex:s".into(), source: SourceId(1), plan })
}

fn answer(rows: &[(i64, i64)], complete: bool) -> Reply {
    let mut changes = Changes::new(1);
    rows.iter().for_each(|&(int, count)| changes.push([Value::Int(int)], count));
    Reply::Answer { changes, complete }
}

#[test]
fn work_ends_with_its_subscription_or_its_client() {
    let (broker, node) = (broker(), Node::new(1, &["ex:s"]));
    let _source = source(&node, &addresses(&[&broker]));
    let network = client(&addresses(&[&broker]));
    let asked = ask(&network, stream());
    let mut job = node.job();
    assert_eq!(job.request, stream());
    asked.subscription.credit(2);
    asked.subscription.wake_at(Time(7));
    assert_eq!([job.order(), job.order()], [Instruction::Credit(2), Instruction::WakeAt(Time(7))]);
    job.send(batch(1, "a"));
    assert_eq!(asked.news(), batch(1, "a"));
    drop(asked);
    assert_eq!(job.order(), Instruction::Dropped);

    let _asked = ask(&network, stream());
    let job = node.job();
    drop(network);
    assert_eq!(job.order(), Instruction::Dropped);
}

#[test]
fn work_goes_on_and_starts_while_brokers_die() {
    let (first, second, node) = (broker(), broker(), Node::new(1, &["ex:s"]));
    let brokers = addresses(&[&first, &second]);
    let _source = source(&node, &brokers);
    drop(first);
    let network = client(&brokers);
    let asked = ask(&network, stream());
    asked.subscription.credit(2);
    let mut job = node.job();
    job.send(batch(1, "a"));
    assert_eq!(asked.news(), batch(1, "a"));
    drop(second);
    job.send(batch(2, "b"));
    assert_eq!(asked.next(), batch(2, "b"));
}

#[test]
fn after_a_break_work_resumes_with_its_cursor_credit_and_time() {
    let (broker, node, relay) = (broker(), Node::new(1, &["ex:s"]), Relay::new());
    let brokers = addresses(&[&broker]);
    let _source = source(&node, &brokers);
    let options = ClientOptions { advertise: Some(relay.address.clone()), ..Default::default() };
    let network = Network::connect(&brokers, options).unwrap();
    relay.forward_to(network.address());
    let asked = ask(&network, stream());
    asked.subscription.wake_at(Time(70));
    asked.subscription.give_up(vec![3]);
    asked.subscription.credit(3);
    let mut job = node.job();
    job.send(batch(4, "a"));
    assert_eq!(asked.news(), batch(4, "a"));

    relay.cut();
    job.wait_until_dropped();
    let Reply::Unreachable(reason) = asked.next() else { panic!("not unreachable") };
    assert!(reason.message.contains("<ex:s>"));
    let mut job = node.job();
    let resumed = StreamWork { resume: Some(cursor(4)), ..work("ex:s", 1) };
    assert_eq!(job.request, Request::Stream(resumed));
    let orders =
        [Instruction::GiveUp(vec![3]), Instruction::WakeAt(Time(70)), Instruction::Credit(2)];
    assert_eq!([job.order(), job.order(), job.order()], orders);
    job.send(batch(5, "b"));
    assert_eq!([asked.next(), asked.next()], [Reply::Reachable, batch(5, "b")]);
}

#[test]
fn a_source_that_restarts_gives_only_the_difference_to_its_answer() {
    let (broker, node) = (broker(), Node::new(1, &["ex:s"]));
    let brokers = addresses(&[&broker]);
    let first = source(&node, &brokers);
    let network = client(&brokers);
    let asked = ask(&network, graph(Plan::new(Op::Values(Rows::new(1)))));
    asked.subscription.credit(2);
    node.job().send(answer(&[(1, 1), (2, 2)], false));
    assert_eq!(asked.news(), answer(&[(1, 1), (2, 2)], false));

    drop(first);
    let _second = source(&node, &brokers);
    let mut job = node.job();
    for part in [answer(&[(3, 1)], false), answer(&[(1, 1), (2, 1)], true)] {
        assert_eq!(job.order(), Instruction::Credit(1));
        job.send(part);
    }
    assert_eq!(asked.news(), answer(&[(2, -1), (3, 1)], true));
}

#[test]
fn a_node_is_lent_little_of_a_large_credit() {
    let (broker, node) = (broker(), Node::new(1, &["ex:s"]));
    let _source = source(&node, &addresses(&[&broker]));
    let network = client(&addresses(&[&broker]));
    let asked = ask(&network, stream());
    asked.subscription.credit(u32::MAX);
    let mut job = node.job();
    let (mut sent, text) = (0, "x".repeat(100_000));
    while sent < 200 {
        let Instruction::Credit(loan @ ..=8) = job.order() else { panic!("not a small loan") };
        (sent..sent + u64::from(loan)).for_each(|next| job.send(batch(next, &text)));
        sent += u64::from(loan);
    }
    (0..sent).for_each(|next| assert!(asked.news() == batch(next, &text)));
}

#[test]
fn refusals_and_rows_that_were_not_asked_for_end_the_work() {
    let (broker, node) = (broker(), Node::new(1, &["ex:s"]));
    let _source = source(&node, &addresses(&[&broker]));
    let network = client(&addresses(&[&broker]));
    let outcome = |credit, reply| {
        let asked = ask(&network, stream());
        asked.subscription.credit(credit);
        let mut job = node.job();
        if credit > 0 {
            assert_eq!(job.order(), Instruction::Credit(credit));
        }
        job.send(reply);
        job.wait_until_dropped();
        asked.news()
    };
    let refusal = Reply::Refused(Diagnostic::new("no"));
    assert_eq!(outcome(0, refusal.clone()), refusal);
    assert!(matches!(outcome(0, batch(1, "no credit")), Reply::Failed(_)));
    let mut wide = TimedRows::new(2);
    wide.push(Time(1), Time(1), [Value::Null, Value::Null]);
    let wide = Reply::Batch(Batch { outputs: vec![(0, wide)], ..Batch::default() });
    assert!(matches!(outcome(1, wide), Reply::Failed(_)));
}

#[test]
fn a_batch_too_large_for_the_client_is_a_refusal_so_that_less_can_be_asked() {
    let (broker, node) = (broker(), Node::new(1, &["ex:s"]));
    let _source = source(&node, &addresses(&[&broker]));
    let network = client(&addresses(&[&broker]));
    let asked = ask(&network, stream());
    asked.subscription.credit(1);
    let mut job = node.job();
    assert_eq!(job.order(), Instruction::Credit(1));
    // Equal texts travel once for each block, so the link's own limits are far off.
    let (mut rows, text) = (TimedRows::new(1), Value::string(&"x".repeat(10_000)));
    (0..30_000).for_each(|_| rows.push(Time(1), Time(1), [text.clone()]));
    job.send(Reply::Batch(Batch { outputs: vec![(0, rows)], ..Batch::default() }));
    let Reply::Refused(reason) = asked.news() else { panic!("not refused") };
    assert!(reason.message.contains("256 MiB"), "{reason}");
}

#[test]
fn a_plan_at_the_limit_of_nesting_arrives_and_a_deeper_one_is_refused() {
    let test = || {
        let (broker, node) = (broker(), Node::new(1, &["ex:s"]));
        let _source = source(&node, &addresses(&[&broker]));
        let network = client(&addresses(&[&broker]));
        let nested = |depth| {
            let select = |input, _| Plan::new(Op::Select(input, Select::of_columns([0])));
            graph((1..depth).fold(Plan::new(Op::Values(Rows::new(1))), select))
        };
        let _asked = ask(&network, nested(Plan::MAX_DEPTH));
        assert!(node.job().request == nested(Plan::MAX_DEPTH));
        assert!(matches!(ask(&network, nested(Plan::MAX_DEPTH * 4)).news(), Reply::Refused(_)));
    };
    std::thread::Builder::new().stack_size(32 << 20).spawn(test).unwrap().join().unwrap();
}

#[test]
fn a_client_that_hangs_holds_up_no_other_and_loses_its_lease() {
    let (broker, node) = (broker(), Node::new(1, &["ex:s"]));
    let brokers = addresses(&[&broker]);
    let _source = source(&node, &brokers);
    let hanging = client(&brokers);
    let (_until_the_end, gate) = std::sync::mpsc::channel::<()>();
    let hang = move |reply| {
        if let Reply::Batch(_) = reply {
            gate.recv().unwrap_or_default();
        }
    };
    let subscription = hanging.open(stream(), Box::new(hang));
    subscription.credit(u32::MAX);
    let mut flooded = node.job();
    let flood = std::thread::spawn(move || {
        let (mut sent, text) = (0, "x".repeat(100_000));
        while let Instruction::Credit(loan) = flooded.order() {
            (0..loan).for_each(|_| flooded.send(batch(1, &text)));
            sent += loan;
            assert!(sent < 1000, "the source queues without bound");
        }
    });

    let network = client(&brokers);
    let asked = ask(&network, stream());
    asked.subscription.credit(1);
    node.job().send(batch(1, "a"));
    assert_eq!(asked.news(), batch(1, "a"));
    flood.join().unwrap();
}

#[test]
fn a_source_refuses_requests_past_its_limit_and_takes_them_again_after_a_drop() {
    let (broker, node) = (broker(), Node::new(1, &["ex:s"]));
    let _source = source(&node, &addresses(&[&broker]));
    let network = client(&addresses(&[&broker]));
    let mut all: Vec<_> = (0..10_000).map(|_| ask(&network, stream())).collect();
    let Reply::Refused(reason) = ask(&network, stream()).news() else { panic!("not refused") };
    assert!(reason.message.contains("at most 10000 requests"));
    (0..10_000).for_each(|_| drop(node.job()));
    all.pop();
    let _asked = ask(&network, stream());
    assert_eq!(node.job().request, stream());
}
