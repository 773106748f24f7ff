use crate::support::*;
use eywa_model::*;
use eywa_source::{NewStream, Node, Publisher, Timing};
use std::ops::Range;

const HISTORY: Timing = Timing::Data { lateness: Duration::from_secs(2) };

pub fn new_stream(timing: Timing, column: &str) -> NewStream {
    let (labels, split_by, mapping) = Default::default();
    let table = Table::new("t", [Column::new(column, Type::Integer)]);
    NewStream { iri: STREAM.into(), labels, split_by, table, mapping, timing }
}

pub fn start(site: &Site, timing: Timing) -> (Node, Publisher) {
    let node = Node::start(&site.path("node.toml")).unwrap();
    let publisher = node.publish(new_stream(timing, "n")).unwrap();
    (node, publisher)
}

pub fn site(spool: &str) -> Site {
    Site::new(&[("node.toml", &format!("[spool]\n{spool}"))])
}

/// One commit, in which the row n has the time n seconds.
pub fn send(publisher: &mut Publisher, numbers: impl IntoIterator<Item = i64>) {
    for n in numbers {
        let row = Rows::from_cells(2, 1, vec![Value::Null, Value::Int(n)]).unwrap();
        publisher.push(Some(at(n)), row).unwrap();
    }
    publisher.commit(None).unwrap();
}

pub fn send_in_hundreds(publisher: &mut Publisher, numbers: Range<i64>) {
    numbers.step_by(100).for_each(|first| send(publisher, first..first + 100));
}

pub fn end(publisher: &mut Publisher) {
    publisher.progress(Time::END);
    publisher.commit(None).unwrap();
}

fn counts(node: &Node) -> StreamWork {
    work(node, Select::of_columns([1]))
}

fn spool_files(site: &Site) -> Vec<std::path::PathBuf> {
    let stream = site.path("node.spool").read_dir().unwrap().next().unwrap().unwrap().path();
    let mut files = Vec::from_iter(stream.read_dir().unwrap().map(|entry| entry.unwrap().path()));
    files.retain(|path| path.extension().is_some_and(|extension| extension == "log"));
    files.sort();
    files
}

#[test]
fn a_published_stream_is_offered_read_and_withdrawn() {
    let node = Node::empty("test", None).unwrap();
    let finder = Asked::new(&node, Request::Find(Selector::All));
    assert_eq!(finder.reply(), Reply::Settled);
    let mut publisher = node.publish(new_stream(Timing::Told, "n")).unwrap();
    assert!(matches!(finder.reply(), Reply::Offer(_)) && !publisher.is_read());
    assert!(node.publish(new_stream(Timing::Told, "n")).is_err());
    let asked = Asked::stream(&node, &counts(&node));
    publisher.progress(at(60));
    send(&mut publisher, [5, 6]);
    assert_eq!(numbers(&asked.until(|all| all.cursor.progress == at(60))), [5, 6]);
    assert!(publisher.is_read());
    drop(publisher);
    assert!(matches!(finder.reply(), Reply::Withdrawn { .. }));
    assert!(asked.failure().contains("withdrawn"));
}

#[test]
fn a_query_sees_the_rows_since_its_registration() {
    let site = site("");
    let (node, mut publisher) = start(&site, Timing::Arrival);
    send(&mut publisher, [1]);
    let since = Time::now().next();
    eventually(|| Time::now() > since);
    send(&mut publisher, [2, 3]);
    let all = Asked::stream(&node, &StreamWork { since, ..counts(&node) });
    let all = all.until(|all| numbers(all).len() >= 2);
    assert_eq!(numbers(&all), [2, 3]);
    assert!(times(&all).iter().all(|time| (since..all.cursor.progress).contains(time)));
}

#[test]
fn progress_follows_the_clock_though_no_row_comes() {
    let lateness = Duration::from_millis(30);
    let node = Node::empty("test", None).unwrap();
    let _publisher = node.publish(new_stream(Timing::Clocked { lateness }, "n")).unwrap();
    let asked = Asked::stream(&node, &counts(&node));
    let wanted = Time::now() + Duration::from_millis(20);
    asked.subscription.wake_at(wanted);
    let all = asked.until(|all| all.cursor.progress > wanted);
    assert!(all.cursor.progress + lateness <= all.clock.unwrap());
}

#[test]
fn a_late_row_has_its_due_time_and_is_counted_before_the_filter() {
    let site = site("");
    let (node, mut publisher) = start(&site, HISTORY);
    send(&mut publisher, [10, 9, 20, 11]);
    end(&mut publisher);
    let all = Asked::stream(&node, &counts(&node)).until_end();
    assert_eq!((numbers(&all), &*all.outputs[0].1.late), (vec![10, 9, 20, 11], &[(3, at(18))][..]));
    let none = Asked::stream(&node, &work(&node, select([Expr::FALSE], []))).until_end();
    assert_eq!((none.outputs.len(), none.late), (0, vec![(at(18), 1)]));
    assert_eq!(node.figures()[0].late, 1);
}

#[test]
fn a_row_from_the_future_is_counted_and_moves_no_progress_past_the_clock() {
    let site = site("");
    let (node, mut publisher) = start(&site, HISTORY);
    send(&mut publisher, [Time::now().0 / 1_000_000 + 600]);
    let all = Asked::stream(&node, &counts(&node)).until(|all| !all.outputs.is_empty());
    assert!(all.cursor.progress < all.clock.unwrap());
    assert_eq!(node.figures()[0].ahead, 1);
}

const YEAR: i64 = 365 * 86_400;

#[test]
fn rows_that_are_years_ahead_wait_on_disk_until_a_row_proves_the_clock_and_are_then_rejected() {
    let (site, now) = (site("sync = false"), Time::now().0 / 1_000_000);
    let (node, mut publisher) = start(&site, HISTORY);
    send(&mut publisher, [now + YEAR, now + 7200, 5]);
    drop((publisher, node));

    let (node, mut publisher) = start(&site, HISTORY);
    send(&mut publisher, [6]);
    let asked = Asked::stream(&node, &counts(&node));
    assert_eq!(numbers(&asked.until(|all| numbers(all).len() == 2)), [5, 6]);
    send(&mut publisher, [now]);
    let row = Rows::from_cells(2, 1, vec![Value::Null; 2]).unwrap();
    assert!(publisher.push(Some(at(now + YEAR)), row).unwrap_err().message.contains("a day ahead"));
    end(&mut publisher);
    let rest = asked.until_end();
    assert_eq!((numbers(&rest), rest.dropped), (vec![now + 7200, now], 0));
    let kept = spool_files(&site)[0].with_file_name("rejected.jsonl");
    assert!(std::fs::read_to_string(kept).unwrap().contains(&(now + YEAR).to_string()));
}

#[test]
fn rows_that_wait_for_the_clock_count_when_their_stream_ends() {
    let node = Node::empty("test", None).unwrap();
    let mut publisher = node.publish(new_stream(HISTORY, "n")).unwrap();
    let future = Time::now().0 / 1_000_000 + YEAR;
    send_in_hundreds(&mut publisher, future..future + 5000);
    assert_eq!((node.figures()[0].rows, node.figures()[0].ahead), (0, 5000));
    end(&mut publisher);
    let all = Asked::stream(&node, &counts(&node)).until_end();
    assert_eq!(numbers(&all), Vec::from_iter(future..future + 5000));
}

#[test]
fn a_stream_has_a_problem_while_its_last_ten_messages_were_all_rejected() {
    let node = Node::empty("test", None).unwrap();
    let mut publisher = node.publish(new_stream(HISTORY, "n")).unwrap();
    let problem = || node.figures()[0].problem.clone().map(|problem| problem.message);
    send(&mut publisher, [1]);
    let told: Vec<_> =
        (0..10).map(|_| (problem(), publisher.reject(b"?", &Diagnostic::new("no JSON")))).collect();
    assert!(told.iter().all(|(problem, ())| problem.is_none()));
    assert!(problem().unwrap().ends_with("rejected: no JSON"));
    send(&mut publisher, [2]);
    assert_eq!(problem(), None);
}

#[test]
fn a_restart_after_a_torn_write_goes_on_with_nothing_lost_or_twice() {
    let site = site("sync = false");
    let (node, mut publisher) = start(&site, HISTORY);
    let mut work = work(&node, sum(Expr::Column(1), 4000, Select::default()));
    let asked = Asked::stream(&node, &work);
    send_in_hundreds(&mut publisher, 0..10_000);
    publisher.commit(Some(b"10000")).unwrap();
    asked.subscription.wake_at(at(9996));
    let mut all = asked.until(|all| all.cursor.progress == at(9997));
    drop((asked, publisher, node));
    let last = spool_files(&site).pop().unwrap();
    let bytes = std::fs::read(&last).unwrap();
    std::fs::write(last, [&bytes[..], &bytes[bytes.len() - 50..]].concat()).unwrap();

    let (node, mut publisher) = start(&site, HISTORY);
    assert_eq!(publisher.checkpoint().as_deref(), Some(&b"10000"[..]));
    send_in_hundreds(&mut publisher, 10_000..12_000);
    end(&mut publisher);
    work.resume = Some(all.cursor);
    all.append(Asked::stream(&node, &work).until_end());
    assert_eq!((numbers(&all), all.dropped), (vec![7_998_000, 23_998_000, 39_998_000], 0));
}

#[test]
fn a_spool_that_is_cut_short_or_deleted_shows_a_loss_and_hides_no_new_row() {
    for (has_seen_all, victims) in [(false, &[][..]), (true, &["receipt"]), (true, &["."])] {
        let site = site("");
        let (node, mut publisher) = start(&site, HISTORY);
        let asked = Asked::stream(&node, &counts(&node));
        send(&mut publisher, [1]);
        let before = asked.until(|all| !all.outputs.is_empty()).cursor;
        send(&mut publisher, [2, 3]);
        let after = asked.until(|all| !all.outputs.is_empty()).cursor;
        drop((asked, publisher, node));
        let path = spool_files(&site).pop().unwrap();
        let last = std::fs::File::options().write(true).open(&path).unwrap();
        last.set_len(last.metadata().unwrap().len() - 3).unwrap();
        for victim in victims {
            let folder = || std::fs::remove_dir_all(site.path("node.spool"));
            std::fs::remove_file(path.with_file_name(victim)).or_else(|_| folder()).unwrap();
        }
        let (node, mut publisher) = start(&site, HISTORY);
        send(&mut publisher, [4, 5, 6]);
        end(&mut publisher);
        let resume = Some(if has_seen_all { after } else { before });
        let rest = Asked::stream(&node, &StreamWork { resume, ..counts(&node) }).until_end();
        assert_eq!((numbers(&rest), rest.dropped > 0), (vec![4, 5, 6], true));
    }
}

#[test]
fn an_idle_stream_writes_nothing_and_what_it_told_stands_after_a_crash() {
    let (site, timing) = (site(""), Timing::Clocked { lateness: Duration::ZERO });
    let (node, publisher) = start(&site, timing);
    let asked = Asked::stream(&node, &counts(&node));
    let mut told = asked.batch().cursor;
    let path = spool_files(&site).pop().unwrap();
    let stored = std::fs::read(&path).unwrap();
    for _ in 0..3 {
        asked.subscription.wake_at(told.progress + Duration::from_millis(10));
        told = asked.batch().cursor;
    }
    assert_eq!(std::fs::read(&path).unwrap(), stored);
    drop((publisher, node));
    std::fs::write(path, stored).unwrap();
    let (node, mut publisher) = start(&site, timing);
    let row = Rows::from_cells(2, 1, vec![Value::Null; 2]).unwrap();
    publisher.push(Some(told.progress - Duration(1)), row).unwrap();
    publisher.commit(None).unwrap();
    let resumed = Asked::stream(&node, &StreamWork { resume: Some(told), ..counts(&node) });
    let all = resumed.until(|all| !all.outputs.is_empty());
    assert!(all.outputs[0].1.late[0].1 >= told.progress);
}

#[test]
fn a_slow_client_catches_up_from_the_spool_and_holds_up_no_other() {
    let site = site("sync = false");
    let (node, mut publisher) = start(&site, HISTORY);
    let [slow, quick] = [(); 2].map(|()| Asked::stream(&node, &counts(&node)));
    send_in_hundreds(&mut publisher, 0..40_000);
    end(&mut publisher);
    assert_eq!(numbers(&quick.until_end()), Vec::from_iter(0..40_000));
    assert_eq!(numbers(&slow.until_end()), Vec::from_iter(0..40_000));
}

#[test]
fn a_full_spool_keeps_its_size_and_says_how_many_rows_it_dropped() {
    let site = site("size = '64 kB'\nsync = false");
    let (node, mut publisher) = start(&site, HISTORY);
    send_in_hundreds(&mut publisher, 0..100);
    let first = Asked::stream(&node, &counts(&node)).until(|all| numbers(all).len() == 100);
    send_in_hundreds(&mut publisher, 100..100_000);
    end(&mut publisher);
    let bytes: u64 = spool_files(&site).iter().map(|path| path.metadata().unwrap().len()).sum();
    assert!(bytes <= 64_000);
    let resumed = StreamWork { resume: Some(first.cursor), ..counts(&node) };
    let rest = Asked::stream(&node, &resumed).until_end();
    assert!(rest.dropped > 0);
    assert_eq!(numbers(&rest), Vec::from_iter(100 + rest.dropped as i64..100_000));
}

#[test]
fn rows_that_the_disk_does_not_take_are_reported_and_the_stream_goes_on() {
    let site = site("");
    let (node, mut publisher) = start(&site, HISTORY);
    let asked = Asked::stream(&node, &counts(&node));
    std::fs::rename(site.path("node.spool"), site.path("away")).unwrap();
    site.write("node.spool", "no folder");
    publisher.push(Some(at(1)), Rows::from_cells(2, 1, vec![Value::Null; 2]).unwrap()).unwrap();
    assert!(publisher.commit(Some(b"lost")).is_err() && publisher.checkpoint().is_none());
    let mut all = asked.until(|all| all.dropped > 0);
    std::fs::remove_file(site.path("node.spool")).unwrap();
    std::fs::rename(site.path("away"), site.path("node.spool")).unwrap();
    send(&mut publisher, [2]);
    end(&mut publisher);
    all.append(asked.until_end());
    assert_eq!((numbers(&all), all.dropped, node.figures()[0].dropped), (vec![2], 1, 1));
}

#[test]
fn a_spool_has_one_user_and_one_version() {
    let site = site("");
    let (_node, mut publisher) = start(&site, HISTORY);
    send(&mut publisher, [1]);
    let second = Node::start(&site.path("node.toml")).unwrap();
    let publish = |column| second.publish(new_stream(HISTORY, column));
    assert!(publish("n").err().unwrap().message.contains("another node uses"));
    drop(publisher);
    std::fs::write(spool_files(&site)[0].with_extension("rows"), b"EYWASPOOL\x09").unwrap();
    assert!(publish("n").err().unwrap().message.contains("version 9"));
}

#[test]
fn a_confirmed_stream_hides_rows_from_before_the_query_and_shows_what_is_lost() {
    let node = Node::empty("test", None).unwrap();
    let mut publisher = node.publish(new_stream(Timing::Confirmed, "n")).unwrap();
    let asked = Asked::stream(&node, &StreamWork { since: at(5), ..counts(&node) });
    send(&mut publisher, [1]);
    publisher.lose(7);
    send(&mut publisher, [4, 5]);
    publisher.lose(2);
    send(&mut publisher, [8]);
    end(&mut publisher);
    let all = asked.until_end();
    assert_eq!((numbers(&all), all.dropped), (vec![5, 8], 2));
}

#[test]
fn a_loss_that_a_confirmed_stream_dates_concerns_only_earlier_queries_also_after_a_restart() {
    let site = site("");
    let (node, mut publisher) = start(&site, Timing::Confirmed);
    send(&mut publisher, [1]);
    publisher.lose(3);
    publisher.progress(at(4));
    publisher.commit(None).unwrap();
    send(&mut publisher, [9]);
    let dropped = |node: &Node| {
        [2, 5].map(|since| {
            let work = StreamWork { since: at(since), ..counts(node) };
            Asked::stream(node, &work).until(|all| numbers(all) == [9]).dropped
        })
    };
    assert_eq!(dropped(&node), [3, 0]);
    drop((publisher, node));
    let (node, _publisher) = start(&site, Timing::Confirmed);
    assert_eq!(dropped(&node), [3, 0]);
}

/// A time after all that has arrived, and before all that will.
pub fn moment() -> Time {
    let moment = Time::now().next();
    eventually(|| Time::now() > moment);
    moment
}

fn dropped(node: &Node, since: Time, from: Time) -> u64 {
    Asked::stream(node, &StreamWork { since, from, ..counts(node) }).until_end().dropped
}

#[test]
fn a_fresh_query_is_told_of_rows_that_rolled_out_only_if_it_asks_for_them() {
    let site = site("size = '64 kB'\nsync = false");
    let (node, mut publisher) = start(&site, HISTORY);
    send_in_hundreds(&mut publisher, 0..100_000);
    drop((publisher, node));
    let (node, mut publisher) = start(&site, HISTORY);
    end(&mut publisher);
    let all = Asked::stream(&node, &counts(&node)).until_end();
    let oldest = numbers(&all)[0];
    assert!(oldest > 0 && all.dropped > 0);
    assert!(dropped(&node, Time::START, at(oldest - 1)) > 0);
    assert_eq!(dropped(&node, Time::START, at(oldest)), 0);
    assert_eq!(dropped(&node, moment(), Time::START), 0);
}

#[test]
fn rows_and_cursors_outlive_an_edit_of_the_columns() {
    let site = site("");
    let (node, mut publisher) = start(&site, HISTORY);
    send(&mut publisher, [1, 2]);
    let total = |column| work(&node, sum(Expr::Column(column), 10, Select::default()));
    let resume = Some(Asked::stream(&node, &total(1)).until(|all| all.span.is_some()).cursor);
    drop(publisher);
    let table = Table::new("t", ["new", "n"].map(|name| Column::new(name, Type::Integer)));
    let mut publisher = node.publish(NewStream { table, ..new_stream(HISTORY, "n") }).unwrap();
    publisher
        .push(Some(at(3)), Rows::from_cells(3, 1, [0, 9, 4].map(Value::Int).into()).unwrap())
        .unwrap();
    end(&mut publisher);
    let all = Asked::stream(&node, &StreamWork { resume, ..total(2) }).until_end();
    assert_eq!((numbers(&all), all.dropped), (vec![7], 0));
}

#[test]
fn an_output_that_one_asker_gives_up_stops_for_that_one_alone_and_then_holds_no_pane() {
    let node = Node::empty("test", None).unwrap();
    let mut publisher = node.publish(new_stream(HISTORY, "n")).unwrap();
    let mut work = counts(&node);
    work.outputs.insert(0, sum(Expr::Column(1), 10, Select::default()));
    let [quitter, stayer] = [(); 2].map(|()| Asked::stream(&node, &work));
    let outputs = |batch: Batch| Vec::from_iter(batch.outputs.iter().map(|(output, _)| *output));
    quitter.subscription.give_up(vec![0, 99]);
    send(&mut publisher, 0..15);
    assert_eq!(outputs(quitter.until(|all| all.cursor.progress >= at(12))), [1]);
    assert_eq!(numbers(&stayer.until(|all| all.cursor.progress >= at(12))), [45]);

    drop(stayer);
    let mut later = 15..;
    eventually(|| {
        send(&mut publisher, later.next());
        let cursor = quitter.until(|all| !all.outputs.is_empty()).cursor;
        cursor.replay == cursor.next
    });
}
