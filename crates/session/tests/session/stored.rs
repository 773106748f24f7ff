//! Journals and checkpoints that were written in an earlier format, or in today's, still open.
//!
//! Each folder in `stored` is a store that had these queries and rows. A change to the stored form
//! needs a new version, a migration, and one more folder, which `EYWA_NEW_STORE=FOLDER` writes.

use crate::late::{over, send, told};
use crate::rig::{Rig, at, attentive};
use eywa_model::Time;
use eywa_session::{Options, QueryId, Session};
use eywa_source::Node;
use std::fs;
use std::path::Path;
use std::sync::Arc;

/// What is summed, a window, what follows its pattern, and the last sum.
const QUERIES: [(&str, &str, &str, &str); 6] = [
    ("?v", "RANGE 1h STEP 5s", "FILTER (?v > 1 && ?s != :x) }", "4320"),
    ("?v", "RANGE 1h", "}", "4321"),
    ("?v", "ROWS 2", "}", "4020"),
    ("?v", "LATEST PER sensor STEP 5s", "}", "4300"),
    ("?v", "ALL STEP 5s", "}", "4321"),
    ("COALESCE(PREVIOUS(?v PER ?s), 0)", "RANGE 1h STEP 5s", "}", "21"),
];

fn open(node: Node, folder: &Path, resume_from: Option<Time>) -> (Rig, Vec<QueryId>) {
    let session = Session::with_store(Arc::new(node), folder, |_| true).unwrap();
    let mut rig = Rig { session, logs: Default::default() };
    let queries = (0..).zip(QUERIES).map(|(key, (summed, window, rest, _))| {
        let options = Options {
            key: Some(key),
            since: Some(at(0)),
            resume_from,
            partial: true,
            ..attentive()
        };
        rig.start_with(&over(&format!("RSTREAM (SUM({summed}) AS ?sum)"), window, rest), options)
    });
    let queries = queries.collect();
    (rig, queries)
}

fn write(folder: &Path) {
    let (node, mut meter) = told();
    let (mut rig, queries) = open(node, folder, None);
    [(1, 1, "a", 1), (4, 4, "b", 20), (4, 2, "a", 300)]
        .into_iter()
        .for_each(|row| send(&mut meter, row));
    meter.progress(at(7));
    queries.iter().for_each(|query| rig.reach(*query, at(7)));
    rig.session.stop();
}

fn copy(from: &Path, to: &Path) {
    for folder in from.read_dir().unwrap().flatten() {
        let copied = to.join(folder.file_name());
        fs::create_dir(&copied).unwrap();
        for file in folder.path().read_dir().unwrap().flatten() {
            fs::copy(file.path(), copied.join(file.file_name())).unwrap();
        }
    }
}

#[test]
fn the_windows_of_each_version_are_restored_without_their_source() {
    if let Some(folder) = std::env::var_os("EYWA_NEW_STORE") {
        write(Path::new(&folder));
    }
    let today = tempfile::tempdir().unwrap();
    write(today.path());
    let first = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/session/stored/1");
    for store in [today.path(), &first] {
        let folder = tempfile::tempdir().unwrap();
        copy(store, folder.path());
        let (node, mut meter) = told();
        let (mut rig, queries) = open(node, folder.path(), Some(at(7)));
        rig.until(|_| meter.0.is_read());
        send(&mut meter, (9, 9, "b", 4000));
        meter.progress(at(11));
        for (query, (_, window, _, sum)) in queries.into_iter().zip(QUERIES) {
            rig.reach(query, at(11));
            assert_eq!(
                rig.logs[&query].corrected().pop_last().unwrap().1,
                sum,
                "{store:?}: {window}"
            );
        }
    }
}
