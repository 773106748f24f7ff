//! Trimming, the counts of each output, and the migrations.

use super::*;
use crate::outputs::Selection;
use eywa_model::Time;
use std::ops::RangeInclusive;
use tempfile::TempDir;

fn store(keep: u64) -> (TempDir, Store) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&folder.path().join("db"), keep).unwrap();
    (folder, store)
}

async fn one_output(store: &Store) -> OutputId {
    OutputId { query: store.insert("urn:sent", "", 1).await.unwrap().id, position: 0 }
}

/// Appends reports of 10 bytes, one at a time.
async fn append(store: &Store, id: i64, numbers: RangeInclusive<u64>, is_for_outputs: bool) {
    let reports = &[NewReport { line: "x".repeat(10), is_for_outputs }];
    for last_number in numbers {
        let position = Position { last_number, ..Position::default() };
        store.append(&[Append { id, reports, position, members: None }]).await.unwrap();
    }
}

async fn numbers(store: &Store, id: i64, readership: Readership) -> Vec<u64> {
    store.reports(id, 0, readership).await.unwrap().iter().map(|(number, _)| *number).collect()
}

/// The latest delivered report, and how many are pending, lost and set aside.
async fn counts(store: &Store, output: OutputId) -> [u64; 4] {
    let delivery = store.deliveries(output.query).await.unwrap().remove(output.position);
    [delivery.delivered, delivery.pending, delivery.lost, delivery.set_aside]
}

#[tokio::test]
async fn old_reports_go_unless_an_output_needs_them_and_past_a_bound_they_count_as_lost() {
    let (_folder, store) = store(30);
    let plain = store.insert("urn:a", "", 0).await.unwrap().id;
    append(&store, plain, 1..=10, true).await;
    assert_eq!(numbers(&store, plain, Readership::Watchers).await[0], 7);

    let output = one_output(&store).await;
    append(&store, output.query, 1..=2, true).await;
    store.deliver(output, &[1, 2]).await.unwrap();
    append(&store, output.query, 3..=10, true).await;
    assert_eq!(numbers(&store, output.query, Readership::Watchers).await[0], 3);
    append(&store, output.query, 11..=60, true).await;
    assert_eq!(numbers(&store, output.query, Readership::Watchers).await[0], 12);
    assert_eq!(counts(&store, output).await, [2, 49, 9, 0]);

    // The third was on its way when it was trimmed.
    store.deliver(output, &[3]).await.unwrap();
    assert_eq!(counts(&store, output).await, [3, 49, 8, 0]);
    assert_eq!(store.delete(output.query).await.unwrap(), 49);
}

#[tokio::test]
async fn a_report_that_is_not_for_outputs_is_neither_pending_nor_lost() {
    let (_folder, store) = store(30);
    let output = one_output(&store).await;
    append(&store, output.query, 1..=10, false).await;
    assert_eq!(numbers(&store, output.query, Readership::Watchers).await, [7, 8, 9, 10]);
    append(&store, output.query, 11..=11, true).await;
    append(&store, output.query, 12..=20, false).await;
    assert_eq!(numbers(&store, output.query, Readership::Outputs).await, [11]);
    assert_eq!(counts(&store, output).await, [0, 1, 0, 0]);
    append(&store, output.query, 21..=99, false).await;
    assert_eq!(counts(&store, output).await, [0, 0, 1, 0]);
}

#[tokio::test]
async fn reports_that_are_set_aside_outlive_trimming_within_a_bound() {
    let (_folder, store) = store(2);
    let output = one_output(&store).await;
    for number in 1..=5 {
        append(&store, output.query, number..=number, true).await;
        store.set_aside(output, number, "0123456789", "no").await.unwrap();
    }
    assert_eq!(counts(&store, output).await, [0, 0, 2, 3]);
    let kept = store.list_set_aside(output.query, Selection::default(), 0).await.unwrap();
    assert_eq!(kept.iter().map(|report| report.number).collect::<Vec<_>>(), [3, 4, 5]);

    let fourth = Selection { output: Some(1), number: Some(4) };
    assert_eq!(store.queue_set_aside(output.query, fourth).await.unwrap(), 1);
    assert_eq!(store.next_queued(output).await.unwrap(), Some((4, "0123456789".into())));
    store.deliver_again(output, 4).await.unwrap();
    assert_eq!(counts(&store, output).await, [4, 0, 2, 2]);
    assert_eq!(store.discard_set_aside(output.query, Selection::default()).await.unwrap(), 2);
    assert_eq!(counts(&store, output).await, [4, 0, 2, 0]);
}

#[tokio::test]
async fn a_new_query_under_an_old_name_goes_on_counting() {
    let (_folder, store) = store(1000);
    let old = store.insert("urn:a", "", 0).await.unwrap().id;
    append(&store, old, 1..=3, true).await;
    store.delete(old).await.unwrap();
    let new = store.insert("urn:a", "", 1).await.unwrap();
    assert_eq!(new.position.last_number, 3);
    assert_eq!(counts(&store, OutputId { query: new.id, position: 0 }).await, [3, 0, 0, 0]);
    assert!(numbers(&store, new.id, Readership::Watchers).await.is_empty());
}

#[tokio::test]
async fn a_store_of_each_earlier_version_opens_whole() {
    // Of four reports the first two are trimmed. One output has delivered one, and the other three.
    let rows = "INSERT INTO queries VALUES (4, 'urn:a', '{}', 5, 4, 15, 9, 1, 0);
        INSERT INTO reports VALUES (4, 3, 6, 'three'), (4, 4, 11, 'four');
        INSERT INTO outputs VALUES (4, 0, 1), (4, 1, 3);";
    for version in [1, 2] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("db");
        let old = MIGRATIONS[..version].concat() + rows;
        Connection::open(&path).unwrap().execute_batch(&old).unwrap();

        let store = Store::open(&path, 1000).unwrap();
        let StoredQuery { id, position, members, .. } = store.queries().await.unwrap().remove(0);
        assert_eq!((position.progress, members), (Some(Time(9)), vec![]));
        let reports = store.reports(id, 0, Readership::Outputs).await.unwrap();
        assert_eq!(reports, [(3, "three".to_owned()), (4, "four".to_owned())]);
        let [first, second] = [0, 1].map(|position| OutputId { query: id, position });
        assert_eq!(counts(&store, first).await, [1, 2, 1, 0]);
        store.set_aside(second, 4, "four", "no").await.unwrap();
        assert_eq!(counts(&store, second).await, [3, 0, 0, 1]);
        assert_eq!(position.since, Time(5));
        let position = Position { since: Time(2), progress: Some(Time(3)), ..position };
        for members in [&["urn:b".into(), "urn:c".into()][..], &["urn:c".into()]] {
            let append = Append { id, reports: &[], position, members: Some(members) };
            store.append(&[append]).await.unwrap();
            let stored = store.queries().await.unwrap().remove(0);
            assert_eq!((&*stored.members, stored.position), (members, position));
        }
    }
}

#[tokio::test]
async fn a_store_in_use_or_of_another_version_is_refused() {
    let (folder, store) = store(1000);
    let path = folder.path().join("db");
    assert!(Store::open(&path, 1000).err().unwrap().message.contains("locked"));
    store.close().await;
    Connection::open(&path).unwrap().execute_batch("PRAGMA user_version = 99").unwrap();
    assert!(Store::open(&path, 1000).err().unwrap().message.contains("version is 99"));
}
