//! What the store keeps through trimming, crashes, copies and migrations.

use super::ledger::BACKLOG;
use super::migrate::SCHEMAS;
use super::*;
use crate::outputs::{OutputMessage, Selection};
use eywa_format::{Heading, Terms};
use eywa_model::{Marks, Report, Results, Rows, Time, Value};
use std::ops::RangeInclusive;
use tempfile::TempDir;

struct Rig {
    folder: TempDir,
    keep: u64,
    store: Arc<Store>,
}

fn heading() -> Heading {
    Heading { columns: vec!["n".into()], ..Heading::default() }
}

fn solutions(cells: &[Value]) -> Results {
    Results::Solutions(Rows::from_cells(1, cells.len(), cells.to_vec()).unwrap().into())
}

/// The report with this number brings it, as a text of 100 bytes, and removes the one before.
fn report(number: u64) -> Report {
    let cell = |number: u64| [Value::string(&format!("{number:0100}"))];
    let (results, removed) = (solutions(&cell(number)), Some(solutions(&cell(number - 1))));
    Report { results, removed, ..Report::of_marks(Time(number.cast_signed()), Marks::default()) }
}

impl Rig {
    fn new(keep: u64) -> Self {
        Self::open(tempfile::tempdir().unwrap(), keep)
    }

    fn open(folder: TempDir, keep: u64) -> Self {
        let store = Store::open(&folder.path().join("eywa.db"), keep, Some(folder.path()));
        Self { store: Arc::new(store.unwrap()), folder, keep }
    }

    /// Opens the store again, with no last snapshot.
    fn crash(self) -> Self {
        drop(self.store);
        Self::open(self.folder, self.keep)
    }

    async fn insert(&self, iri: &str, outputs: usize) -> Arc<Account> {
        let prepare = |ledger: &mut Ledger| {
            ledger.standing = Some(Standing::new(&heading()));
            ledger.deliveries = vec![ledger.new_delivery(false); outputs];
        };
        self.store.insert(iri, "", prepare).await.unwrap()
    }

    async fn account(&self, index: usize) -> Arc<Account> {
        self.store.queries().await.unwrap().remove(index).account
    }

    /// Commits these reports, ten at a time.
    async fn append(&self, account: &Account, numbers: RangeInclusive<u64>) {
        for numbers in numbers.collect::<Vec<_>>().chunks(10) {
            let reports: Vec<_> = numbers.iter().copied().map(report).collect();
            let progress = reports.last().map(|last| last.time.next());
            let position = Position { progress, ..account.ledger.borrow().position };
            let commit = ReportCommit::new(position, heading().columns.into(), reports);
            self.store.commit(&[(account.id, commit)]).await.unwrap();
        }
    }

    fn read(&self, account: &Arc<Account>) -> Vec<NumberedReport> {
        let mut cursor = ReportCursor::new(self.store.clone(), account.clone(), |at| at.reports, 0);
        std::iter::from_fn(|| Some(cursor.read().unwrap()).filter(|page| !page.is_empty()))
            .flatten()
            .collect()
    }

    /// The numbers of the reports that are kept. Each must be what was committed.
    fn numbers(&self, account: &Arc<Account>) -> Vec<u64> {
        let kept = self.read(account);
        kept.iter().for_each(|next| assert_eq!(next.report, report(next.tally.reports)));
        kept.iter().map(|next| next.tally.reports).collect()
    }
}

/// How many reports are pending and lost for an output.
fn counts(account: &Account, output: usize) -> [u64; 2] {
    let ledger = account.ledger.borrow();
    [ledger.pending(&ledger.deliveries[output]), ledger.lost(&ledger.deliveries[output])]
}

fn standing(account: &Account) -> Option<Results> {
    account.ledger.borrow().standing.as_ref().map(|sum| sum.report(Time(0)).results)
}

#[tokio::test]
async fn old_reports_go_unless_an_output_needs_them_and_past_a_bound_they_count_as_lost() {
    // Ten reports take a little over 2 kB.
    let rig = Rig::new(4000);
    let [plain, sent] = [rig.insert("urn:a", 0).await, rig.insert("urn:b", 1).await];
    rig.append(&plain, 1..=100).await;
    assert_eq!(rig.numbers(&plain), Vec::from_iter(81..=100));
    assert_eq!(standing(&plain), Some(report(100).results));

    rig.append(&sent, 1..=100).await;
    assert_eq!((rig.numbers(&sent).len(), counts(&sent, 0)), (100, [100, 0]));
    rig.append(&sent, 101..=1000).await;
    let kept = rig.numbers(&sent).len() as u64;
    assert!((15 * BACKLOG..=20 * BACKLOG).contains(&kept), "{kept}");
    assert_eq!(counts(&sent, 0), [kept, 1000 - kept]);
    assert_eq!(rig.store.delete(&sent).await.unwrap(), kept);
}

#[tokio::test]
async fn a_quiet_query_keeps_its_reports_and_no_room_beside_a_busy_one() {
    let mut rig = Rig::new(20_000);
    rig.insert("urn:quiet", 0).await;
    rig.insert("urn:busy", 0).await;
    for round in 1..=40 {
        rig.append(&*rig.account(0).await, round..=round).await;
        rig.append(&*rig.account(1).await, round * 200 - 199..=round * 200).await;
        if round % 7 == 0 {
            rig = rig.crash();
        }
        assert_eq!(rig.numbers(&rig.account(0).await), Vec::from_iter(1..=round));
    }
    // A report takes a little over 200 bytes.
    let kept = rig.numbers(&rig.account(1).await);
    assert!((7881..=7911).contains(&kept[0]), "{kept:?}");
    assert_eq!(kept, Vec::from_iter(kept[0]..=8000));
    // Over 1.6 MB have been written.
    assert!(rig.store.segments.bytes() < 400_000, "{}", rig.store.segments.bytes());
}

#[tokio::test]
async fn a_crash_at_any_byte_of_a_commit_keeps_all_of_it_or_nothing() {
    let mut rig = Rig::new(1 << 20);
    rig.append(&*rig.insert("urn:a", 1).await, 1..=3).await;
    for cut in [1, 2, 100, 215, 430] {
        rig.append(&*rig.account(0).await, 4..=5).await;
        let newest = rig.store.segments.newest().unwrap();
        let file = std::fs::File::options().write(true).open(rig.store.segments.path(&newest));
        file.unwrap().set_len(newest.bytes - cut).unwrap();
        rig = rig.crash();
        let account = rig.account(0).await;
        assert_eq!((rig.numbers(&account), counts(&account, 0)), (vec![1, 2, 3], [3, 0]));
        assert_eq!(account.ledger.borrow().position.progress, Some(Time(4)));
        assert_eq!(standing(&account), Some(report(3).results));
    }
}

#[tokio::test]
async fn the_file_alone_keeps_numbers_and_sums_after_a_clean_stop() {
    let rig = Rig::new(1 << 20);
    rig.append(&*rig.insert("urn:a", 1).await, 1..=3).await;
    rig.store.close().await;
    let copy = tempfile::tempdir().unwrap();
    std::fs::copy(rig.folder.path().join("eywa.db"), copy.path().join("eywa.db")).unwrap();
    let rig = Rig::open(copy, 1 << 20);
    let account = rig.account(0).await;
    assert_eq!((standing(&account), counts(&account, 0)), (Some(report(3).results), [0, 3]));
    rig.append(&account, 4..=4).await;
    let rig = rig.crash();
    assert_eq!(rig.numbers(&rig.account(0).await), [4]);
}

#[tokio::test]
async fn an_output_that_skips_history_begins_with_the_results_that_stand() {
    let rig = Rig::new(1 << 20);
    let prepare = |ledger: &mut Ledger| {
        (ledger.position.registered, ledger.standing) = (Time(15), Some(Standing::new(&heading())));
        ledger.deliveries = vec![ledger.new_delivery(true), ledger.new_delivery(false)];
    };
    let account = rig.store.insert("urn:a", "", prepare).await.unwrap();
    rig.append(&account, 1..=10).await;
    assert_eq!([counts(&account, 0), counts(&account, 1)], [[0, 0], [10, 0]]);
    rig.append(&account, 11..=20).await;
    let account = rig.crash().account(0).await;
    let Delivery { handled, opening, .. } = account.ledger.borrow().deliveries[0].clone();
    assert_eq!((handled.reports, opening.unwrap().1.results), (14, report(14).results));
    assert_eq!(counts(&account, 0), [7, 0]);
}

#[tokio::test]
async fn messages_that_are_set_aside_are_bounded_and_follow_their_output() {
    let rig = Rig::new(2);
    let account = rig.insert("urn:a", 2).await;
    let [first, second] = [0, 1].map(|position| OutputId { query: account.id, position });
    let message =
        |number| OutputMessage { number, body: "0123456789".into(), ..OutputMessage::default() };
    let mut lost = rig.store.set_aside(first, &message(9), "other").await.unwrap();
    for number in 1..=5 {
        lost += rig.store.set_aside(second, &message(number), "no").await.unwrap();
    }
    rig.store.replace(&account, "", &[Some(1), None], |_| {}).await.unwrap();
    let kept = rig.store.list_set_aside(account.id, Selection::default(), 0).await.unwrap();
    let kept: Vec<_> = kept.iter().map(|message| (message.output, message.number)).collect();
    assert_eq!((lost, kept), (2, vec![(1, 3), (1, 4), (1, 5)]));

    let fourth = Selection { output: Some(1), number: Some(4) };
    assert_eq!(rig.store.queue_set_aside(account.id, fourth).await.unwrap(), 1);
    let queued = rig.store.next_queued(first).await.unwrap().unwrap();
    assert_eq!(queued, OutputMessage { is_resent: true, ..message(4) });
    rig.store.clear_set_aside(first, &queued).await.unwrap();
    let left = Refusals { count: 2, queued: 0, latest: Some((5, "no".into())) };
    assert_eq!(rig.store.refusals(first).await.unwrap(), left);
}

#[tokio::test]
async fn a_new_query_under_an_old_name_goes_on_counting() {
    let rig = Rig::new(1 << 20);
    let old = rig.insert("urn:a", 0).await;
    rig.append(&old, 1..=3).await;
    rig.store.delete(&old).await.unwrap();
    let new = rig.insert("urn:a", 1).await;
    rig.append(&new, 4..=4).await;
    assert_eq!((rig.numbers(&new), counts(&new, 0)), (vec![4], [1, 0]));
}

#[tokio::test]
async fn a_store_of_each_earlier_version_opens_whole() {
    let query = "SELECT ?n FROM NAMED WINDOW :w ON :s [ROWS 1] WHERE { WINDOW :w { [] :n ?n } }";
    let registration = serde_json::json!({"query": query, "changes": true, "outputs": []});
    let line = |number| Terms::Sparql.numbered(&heading().columns, "a", number, &report(number));
    // Of the first query's four reports two are trimmed. Its outputs have delivered one and three.
    let rows = format!(
        "INSERT INTO queries VALUES (4, 'urn:a', '{registration}', 2, 4, 15, 4, 1, 0),
            (5, 'urn:b', '{registration}', 2, 1, 15, 9, 0, 0);
        INSERT INTO reports VALUES (4, 3, 6, '{}'), (4, 4, 11, '{}'), (5, 1, 0, '{}');
        INSERT INTO outputs VALUES (4, 0, 1), (4, 1, 3);",
        line(3),
        line(4),
        line(1)
    );
    let later = [
        "INSERT INTO members VALUES (4, 'urn:member');",
        "INSERT INTO set_aside VALUES (7, 4, 1, 2, 0, 'no', 1, 'two');",
    ];
    for version in 1..=3 {
        let folder = tempfile::tempdir().unwrap();
        let steps = SCHEMAS[..version].iter().zip([&*rows, later[0], later[1]]);
        let old: String = steps.flat_map(|(schema, rows)| [*schema, rows]).collect();
        Connection::open(folder.path().join("eywa.db")).unwrap().execute_batch(&old).unwrap();
        let spool = folder.path().join(format!("a-{:016x}", eywa_model::origin(&["urn:a"])));
        std::fs::create_dir(&spool).unwrap();

        let rig = Rig::open(folder, 1 << 20).crash();
        let [trimmed, whole] = [rig.account(0).await, rig.account(1).await];
        assert_eq!((rig.numbers(&trimmed), rig.numbers(&whole)), (vec![3, 4], vec![1]));
        assert_eq!((standing(&trimmed), standing(&whole)), (None, Some(report(1).results)));
        assert_eq!([counts(&trimmed, 0), counts(&trimmed, 1)], [[2, 1], [1, 0]]);
        let Ledger { position, members, .. } = trimmed.ledger.borrow().clone();
        assert_eq!((position.registered, position.progress), (Time(2), Some(Time(5))));
        assert_eq!((members.len(), spool.exists()), (usize::from(version >= 2), false));
        let queued = rig.store.next_queued(OutputId { query: 4, position: 1 }).await.unwrap();
        assert_eq!(queued.map(|message| message.body), (version == 3).then(|| "two".to_owned()));
    }
}

#[test]
fn the_stored_form_of_a_report_is_that_of_version_1() {
    let corrections = vec![eywa_model::Correction { time: Time(1), results: Results::NONE }];
    let marks = Marks { late: 3, missing: vec!["m".into()], ..Marks::default() };
    let results = solutions(&[Value::Int(2), Value::string("s"), Value::iri("i")]);
    let report = Report { results, corrections, ..Report::of_marks(Time(2), marks) };
    let (rows, marks) = ([0, 1, 3, 3, 2, 4, 7, 1, b's', 8, 1, b'i'], [0, 3, 0, 1, 1, b'm', 0]);
    let bytes = [&[4][..], &rows, &[0], &marks, &[1, 2, 1, 0]].concat();
    assert_eq!(record::encode(&report).unwrap(), bytes);
}

#[tokio::test]
async fn a_store_in_use_or_of_another_version_is_refused() {
    let rig = Rig::new(1000);
    let path = rig.folder.path().join("eywa.db");
    let refusal = || Store::open(&path, 1000, None).err().unwrap().message;
    assert!(refusal().contains("locked"));
    rig.store.close().await;
    Connection::open(&path).unwrap().execute_batch("PRAGMA user_version = 99").unwrap();
    assert!(refusal().contains("version is 99"));
}
