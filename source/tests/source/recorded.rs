use crate::support::*;
use eywa_model::*;
use eywa_source::Node;

fn counts(node: &Node) -> StreamWork {
    work(node, select([], [column(node, "n")]))
}

#[test]
fn streams_are_found_by_name_and_by_label() {
    let site = Site::with_rows(1, "labels = { city = 'aarhus' }");
    let node = site.open();
    let labels = |city: &str| Selector::labels([("city".to_owned(), city.to_owned())]);
    assert_eq!(find(&node, labels("aarhus"))[0].pace(), Some(Pace::Recorded));
    assert!(find(&node, labels("oslo")).is_empty());
    assert!(find(&node, Selector::Iri("http://e.org/s2".into())).is_empty());
}

#[test]
fn a_source_keeps_its_id_and_shares_it_with_no_other() {
    let (site, other) = (Site::with_rows(1, ""), Site::with_rows(1, ""));
    assert_eq!(site.open().id(), site.open().id());
    assert_ne!(site.open().id(), other.open().id());
}

#[test]
fn one_iri_for_two_streams_is_an_error_with_its_place() {
    let site = Site::with_rows(
        1,
        &format!("[[stream]]\niri = '{STREAM}'\nstdin = true\ncolumns = {{ n = 'integer' }}"),
    );
    let error = Node::open(&site.path("node.toml")).err().unwrap().to_string();
    assert!(error.contains("already offers") && error.contains("node.toml:7"), "{error}");
}

#[test]
fn every_row_comes_once_and_from_leaves_out_earlier_ones() {
    let site = Site::with_rows(5000, "");
    let node = site.open();
    let all = Asked::stream(&node, &counts(&node)).until_end();
    assert_eq!(numbers(&all), Vec::from_iter(0..5000));
    assert_eq!((all.span, all.clock), (Some((at(0), at(4999))), None));
    let later = Asked::stream(&node, &StreamWork { from: at(4990), ..counts(&node) }).until_end();
    assert_eq!(numbers(&later), Vec::from_iter(4990..5000));
}

#[test]
fn resuming_after_every_batch_gives_each_row_and_pane_once() {
    let site = Site::with_rows(9000, "");
    let node = site.open();
    let mut work = counts(&node);
    work.outputs.insert(0, sum(column(&node, "n"), 3000, Select::default()));
    let mut all = Batch::default();
    while all.cursor.progress < Time::END {
        all.append(Asked::stream(&node, &work).batch());
        work.resume = Some(all.cursor);
    }
    assert_eq!(numbers(&all), [4_498_500, 13_498_500, 22_498_500]);
    assert_eq!(all.outputs[1].1.times, Vec::from_iter((0..9000).map(at)));
}

#[test]
fn a_file_that_changed_cannot_be_resumed() {
    let site = Site::with_rows(9000, "");
    let node = site.open();
    let resume = Some(Asked::stream(&node, &counts(&node)).batch().cursor);
    site.write("s.csv", "t,road,n\n1,r1,1\n");
    let failure = Asked::stream(&node, &StreamWork { resume, ..counts(&node) }).failure();
    assert!(failure.contains("changed"), "{failure}");
}

#[test]
fn a_filter_that_keeps_little_sends_few_batches() {
    let site = Site::with_rows(200_000, "");
    let node = site.open();
    let n = column(&node, "n");
    let asked = Asked::stream(&node, &work(&node, select([is(n.clone(), Value::Int(7))], [n])));
    asked.subscription.credit(1000);
    let last = |reply: &Reply| matches!(reply, Reply::Batch(b) if b.cursor.progress == Time::END);
    let batches = 1 + asked.replies.iter().take_while(|reply| !last(reply)).count();
    assert!((2..=8).contains(&batches), "{batches}");
}

#[test]
fn all_credit_is_used_after_one_large_batch_has_filled_the_queue() {
    let site = Site::with_rows(20_000, "");
    let node = site.open();
    let wide = Asked::stream(&node, &work(&node, select([], vec![column(&node, "n"); 64])));
    wide.batch();
    // One thread serves both, so by the end of this one the first has filled its queue.
    let other = Asked::stream(&node, &counts(&node));
    other.until_end();
    wide.subscription.credit(3);
    for _ in 0..3 {
        assert!(matches!(wide.replies.recv_timeout(PATIENCE), Ok(Reply::Batch(_))));
    }
}

#[test]
fn a_stalled_client_holds_up_no_other_and_loses_nothing() {
    let site = Site::with_rows(40_000, "");
    let node = site.open();
    let [stalled, quick] = [(); 2].map(|()| Asked::stream(&node, &counts(&node)));
    assert_eq!(numbers(&quick.until_end()), Vec::from_iter(0..40_000));
    assert!(stalled.replies.try_recv().is_err());
    assert_eq!(numbers(&stalled.until_end()), Vec::from_iter(0..40_000));
}

#[test]
fn work_functions_that_keep_pace_share_one_read() {
    let site = Site::with_rows(3000, "");
    let node = site.open();
    let n = column(&node, "n");
    let one = |wanted| work(&node, select([is(n.clone(), Value::Int(wanted))], [n.clone()]));
    let asked = Vec::from_iter((0..20).map(|wanted| Asked::stream(&node, &one(wanted % 10))));
    for (asked, wanted) in asked.iter().zip(0..) {
        assert_eq!(numbers(&asked.until_end()), [wanted % 10]);
    }
    assert_eq!(node.figures()[0].rows, 3000);
}

#[test]
fn clients_at_random_paces_all_get_the_same_panes() {
    let site = Site::with_rows(30_000, "");
    let node = site.open();
    let (n, mut rng) = (column(&node, "n"), fastrand::Rng::with_seed(1));
    let pairs = work(&node, sum(n, 2, Select::default()));
    let mut clients = Vec::new();
    let running = |(_, all): &(Asked, Batch)| all.cursor.progress < Time::END;
    while clients.len() < 6 || clients.iter().any(running) {
        if clients.len() < 6 && rng.u8(..4) == 0 {
            clients.push((Asked::stream(&node, &pairs), Batch::default()));
        }
        let chosen = rng.usize(..6).min(rng.usize(..6));
        if let Some((asked, all)) = clients.iter_mut().filter(|client| running(client)).nth(chosen)
        {
            all.append(asked.batch());
        }
    }
    for (_, all) in &clients {
        assert_eq!(numbers(all), Vec::from_iter((0..15_000).map(|pair| 4 * pair + 1)));
    }
}

#[test]
fn a_cell_of_the_wrong_type_fails_with_its_line() {
    let site = Site::with_rows(1, "");
    site.write("s.csv", "t,road,n\n1,r1,1\n2,r1,many\n");
    let node = site.open();
    let failure = Asked::stream(&node, &counts(&node)).failure();
    assert!(failure.contains("s.csv:3"), "{failure}");
}

#[test]
fn dropping_a_subscription_frees_its_sink() {
    let site = Site::with_rows(9000, "");
    let node = site.open();
    let _other = Asked::stream(&node, &counts(&node));
    let Asked { subscription, replies } = Asked::stream(&node, &counts(&node));
    drop(subscription);
    assert_eq!(
        replies.recv_timeout(PATIENCE),
        Err(std::sync::mpsc::RecvTimeoutError::Disconnected)
    );
    assert_eq!(node.figures()[0].work_functions, 1);
}

#[test]
fn many_outputs_get_longer_stretches() {
    let site = Site::with_rows(100_000, "");
    let rows_read_for_one_batch = |outputs| {
        let node = site.open();
        let output = Output::from(select([], [column(&node, "n")]));
        let work = StreamWork { outputs: vec![output; outputs], ..work(&node, Select::default()) };
        Asked::stream(&node, &work).batch();
        node.figures()[0].rows
    };
    assert!(rows_read_for_one_batch(1) < 64_000 && rows_read_for_one_batch(1000) >= 64_000);
}
