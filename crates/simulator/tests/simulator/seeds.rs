//! The tests: runs seeds, and tells the story of one that fails.

use crate::check::{Tally, Trial, Verdict};
use crate::record::Record;
use crate::story::{At, Story};
use crate::world;
use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("a whole number"))
}

pub fn play(story: Story, seed: u64) -> (Arc<Story>, Record, tempfile::TempDir) {
    // Linux has a folder in memory, where the service's syncs cost nothing.
    let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let story = Arc::new(story);
    let record = world::play(&story, seed, folder.path());
    (story, record, folder)
}

/// Plays and checks a seed. With `tells_all`, it prints all that happened.
fn try_seed(seed: u64, tells_all: bool) -> Verdict<Tally> {
    let attempt = AssertUnwindSafe(|| {
        let story = Story::draw(seed);
        if tells_all {
            println!("{story}");
        }
        let (story, record, folder) = play(story, seed);
        if tells_all {
            println!("{}", chronicle(&story, &record));
        }
        Trial { story: &story, record: &record, folder: folder.path() }.check()
    });
    catch_unwind(attempt).unwrap_or_else(|panic| Err(world::message(&*panic).to_owned()))
}

/// The journal, the logs and the reports.
pub fn chronicle(story: &Story, record: &Record) -> String {
    let mut text = String::new();
    for (time, event) in &record.journal {
        writeln!(text, "{:>8} {event}", At(*time).to_string()).unwrap();
    }
    for (stream, record) in story.streams.iter().zip(&record.streams) {
        for row in &record.log {
            let (name, time, due, cells) =
                (&stream.name, At(row.time), At(row.due), &row.cells[1..]);
            let cells: Vec<_> = cells.iter().map(|cell| cell.text().unwrap_or_default()).collect();
            writeln!(text, "{name} logs {} of {time}, due {due}", cells.join(" ")).unwrap();
        }
    }
    text + &reports(story, record)
}

fn reports(story: &Story, record: &Record) -> String {
    let mut text = String::new();
    for (query, record) in story.queries.iter().zip(&record.queries) {
        let (name, started) = (&query.name, record.started.map(|time| At(time).to_string()));
        writeln!(text, "{name} started at {started:?}, with the errors {:?}", record.errors)
            .unwrap();
        for report in &record.reports {
            let (time, seen) = (At(report.time), At(report.seen));
            write!(text, "{name} at {time}, seen {seen}: {:?}", report.results).unwrap();
            if !report.removed.is_empty() {
                write!(text, " removed {:?}", report.removed).unwrap();
            }
            for own in &report.corrections {
                write!(text, " corrects {} to {:?}", At(own.time), own.results).unwrap();
            }
            for mark in ["partial", "late", "dropped", "missing", "waiting"] {
                report.json.get(mark).inspect(|value| write!(text, " {mark}: {value}").unwrap());
            }
            text.push('\n');
        }
    }
    text
}

#[test]
fn every_story_keeps_the_promises() {
    let (first, count) =
        (setting("EYWA_FIRST_SEED").unwrap_or(0), setting("EYWA_SEEDS").unwrap_or(24));
    let (next, tally, failed) =
        (AtomicU64::new(first), Mutex::new(Tally::default()), Mutex::new(Vec::new()));
    let work = || {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        for seed in seeds.take_while(|seed| *seed < first + count) {
            match try_seed(seed, count == 1) {
                Ok(checked) => *tally.lock().unwrap() += checked,
                Err(why) => {
                    let again = format!(
                        "EYWA_FIRST_SEED={seed} EYWA_SEEDS=1 cargo test -p eywa-simulator promises"
                    );
                    println!(
                        "seed {seed} fails: {why}\n{}To see all that happened: {again}\n",
                        Story::draw(seed)
                    );
                    failed.lock().unwrap().push(seed);
                }
            }
        }
    };
    std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        (0..cores).for_each(|_| drop(scope.spawn(work)));
    });
    let (tally, failed) = (tally.into_inner().unwrap(), failed.into_inner().unwrap());
    println!("{count} seeds from {first}: {tally:?}");
    assert!(failed.is_empty(), "the seeds {failed:?} fail");
    assert!(count < 20 || tally.compared > 2 * tally.excused, "too little was compared");
}

#[test]
fn the_stories_that_have_shown_a_fault_keep_the_promises() {
    for seed in [
        189, 295, 424, 462, 506, 511, 563, 622, 661, 747, 1101, 1285, 1324, 2042, 2139, 2414, 2746,
        2800, 3039, 3651, 4107, 4179, 4458, 4613, 4622, 4801, 5739, 5962, 6067, 7006, 8132, 8556,
        8743, 10248, 10275, 10545, 10912, 15419, 19665, 22575, 23820, 24407, 25506, 26370, 31382,
        34395, 40712, 41528, 47014, 61463, 65725, 67272, 68614, 68960, 72280, 80013, 80712, 86020,
        87637, 91819, 122338,
    ] {
        assert!(try_seed(seed, false).is_ok(), "seed {seed} fails");
    }
}

#[test]
fn a_seed_gives_the_same_run_again() {
    let first = setting("EYWA_FIRST_SEED").unwrap_or(0);
    for seed in first..first + setting("EYWA_SEEDS").map_or(4, |count| count.div_ceil(20)) {
        let [once, again] = [(); 2].map(|()| {
            let (story, record, _) = play(Story::draw(seed), seed);
            reports(&story, &record)
        });
        let difference = once.lines().zip(again.lines()).find(|(once, again)| once != again);
        assert!(once == again, "seed {seed} differs: {difference:#?}");
    }
}
