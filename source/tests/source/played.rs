use crate::support::*;
use eywa_model::*;

#[test]
fn rows_leave_when_due_with_progress_up_to_the_next() {
    let site = Site::with_rows(5, "speed = 50\nderived.stamp = 'NOW()'");
    let node = site.open();
    let columns = [column(&node, "stamp"), column(&node, "n")];
    let asked = Asked::stream(&node, &work(&node, select([], columns)));
    let mut all = Batch::default();
    while all.cursor.progress < Time::END {
        let batch = asked.batch();
        let last = *times(&batch).last().unwrap();
        assert!(batch.clock.unwrap() >= last);
        assert!([last + Duration::from_millis(20), Time::END].contains(&batch.cursor.progress));
        all.append(batch);
    }
    let start = times(&all)[0];
    assert_eq!(times(&all), [0, 20, 40, 60, 80].map(|ms| start + Duration::from_millis(ms)));
    assert_eq!(numbers(&all), [0, 1, 2, 3, 4]);
    assert!(all.outputs[0].1.iter().all(|(time, _, row)| row[0] == Value::DateTime(time)));
}

#[test]
fn a_loop_keeps_its_rhythm_and_its_positions_rise() {
    let site = Site::with_rows(3, "speed = 1000\nloop = true");
    let node = site.open();
    let positions = work(&node, Select::of_columns([POSITION]));
    let all = Asked::stream(&node, &positions).until(|all| times(all).len() >= 20);
    assert!(times(&all).windows(2).all(|pair| pair[1] - pair[0] == Duration::from_millis(1)));
    assert!(numbers(&all).windows(2).all(|pair| pair[1] == pair[0] + 1));

    let replay = StreamWork { since: times(&all)[10], ..positions.clone() };
    let again = Asked::stream(&node, &replay).until(|all| times(all).len() >= 10);
    assert_eq!(times(&again)[..10], times(&all)[10..20]);
    assert_eq!(numbers(&again)[..10], numbers(&all)[10..20]);

    let resumed = Asked::stream(&node, &StreamWork { resume: Some(all.cursor), ..positions });
    let next = resumed.until(|all| !all.outputs.is_empty());
    assert_eq!(numbers(&next)[0], numbers(&all).last().unwrap() + 1);
}

#[test]
fn equal_work_that_begins_later_gets_the_same_panes() {
    let site = Site::with_rows(7, "speed = 1000\nloop = true");
    let node = site.open();
    let mut output = sum(column(&node, "n"), 0, Select::default());
    output.panes.as_mut().unwrap().step.size = Duration::from_millis(7);
    let first = Asked::stream(&node, &work(&node, output.clone()));
    let since = times(&first.until(|all| times(all).len() >= 3))[2];
    let second = Asked::stream(&node, &StreamWork { since, ..work(&node, output) });
    let panes = second.until(|all| times(all).len() >= 30);
    assert_eq!((times(&panes)[0], &numbers(&panes)[..30]), (since, &[21; 30][..]));
    assert_eq!(panes.span.unwrap().0.0 / 7000, since.0 / 7000);
    drop(second);
    assert_eq!(numbers(&first.until(|all| times(all).len() >= 40))[..40], [21; 40]);
}

#[test]
fn a_query_goes_on_when_its_source_plays_the_file_anew() {
    let site = Site::with_rows(3, "speed = 1000\nloop = true");
    let node = site.open();
    let positions = work(&node, Select::of_columns([POSITION]));
    let before = Asked::stream(&node, &positions).until(|all| times(all).len() >= 5);
    let resumed = StreamWork { resume: Some(before.cursor), ..positions };
    let after = Asked::stream(&site.open(), &resumed).until(|all| !all.outputs.is_empty());
    assert!(times(&after)[0] >= before.cursor.progress);
    assert_eq!(after.dropped, 1, "no row is known to be lost, and the gap is marked");
    assert!(numbers(&after)[0] > *numbers(&before).last().unwrap());
}
