use eywa_log::{Entry, Lock, Log, LogFormat, LogReader, Offset, Segments};
use fastrand::Rng;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

const FORMAT: LogFormat = LogFormat { magic: "diary", version: 1 };

fn open(folder: &Path) -> Log<2> {
    Log::open(folder, FORMAT).unwrap()
}

/// Each frame as text, and `?` for a loss.
fn rest(reader: &mut LogReader<2>) -> Vec<String> {
    let mut next = || match reader.read().unwrap()? {
        Entry::Frame(bytes) => Some(String::from_utf8_lossy(bytes).into_owned()),
        Entry::Lost => Some("?".into()),
    };
    std::iter::from_fn(&mut next).collect()
}

fn all(folder: &Path) -> Vec<String> {
    rest(&mut Segments::scan(folder, FORMAT).unwrap().read(Offset::default()))
}

fn three_segments(folder: &Path) -> Log<2> {
    let mut log = open(folder);
    log.begin([1, u64::MAX], ["a", "b"]).unwrap();
    log.begin([3, 0], ["c", "d"]).unwrap();
    log.begin([5, 0], ["e"]).unwrap();
    log.sync().unwrap();
    log
}

fn shorten(log: &Log<2>, index: usize, by: u64) {
    let segment = log.segments().list()[index];
    let file = fs::File::options().write(true).open(log.segments().path(&segment)).unwrap();
    file.set_len(segment.bytes - by).unwrap();
}

#[test]
fn nothing_is_created_before_the_first_frame_and_then_only_for_the_owner() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("a/b");
    let mut log = open(&folder);
    log.sync().unwrap();
    assert_eq!(log.append(["x"]).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(parent.path().read_dir().unwrap().count(), 0);
    log.begin([0, 0], ["x"]).unwrap();
    log.sync().unwrap();
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&folder.metadata().unwrap()) & 0o777, 0o700);
}

#[test]
fn keys_and_frames_outlive_the_writer_and_a_small_frame_costs_six_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let before = three_segments(folder.path()).segments().list();
    let mut log = open(folder.path());
    assert_eq!(log.segments().list(), before);
    assert_eq!(log.append(["f"]).unwrap().byte, before[2].bytes + 7);
    let second = log.segments().last_where(|segment| segment.keys[0] <= 4).unwrap();
    assert_eq!(rest(&mut log.segments().read(second.start())), ["c", "d", "e", "f"]);
}

#[test]
fn a_reader_on_another_thread_gets_every_frame_once() {
    let folder = tempfile::tempdir().unwrap();
    let mut log = open(folder.path());
    let mut reader = log.segments().read(Offset::default());
    let written: Vec<_> = (0..2000).map(|number| number.to_string().repeat(number % 90)).collect();
    let count = written.len();
    let reading = std::thread::spawn(move || {
        let mut read = Vec::new();
        while read.len() < count {
            read.extend(rest(&mut reader));
        }
        read
    });
    for frames in written.chunks(4) {
        log.begin([0, 0], &frames[..1]).unwrap();
        log.append(&frames[1..]).unwrap();
    }
    assert_eq!(reading.join().unwrap(), written);
}

#[test]
fn a_torn_end_is_no_loss_and_is_written_over() {
    for (torn, left) in [(1, "abcdg"), (7, "abcdg"), (20, "abcdg"), (0, "abcdeg")] {
        let folder = tempfile::tempdir().unwrap();
        shorten(&three_segments(folder.path()), 2, torn);
        let mut log = open(folder.path());
        let mut reader = log.segments().read(Offset::default());
        let before = rest(&mut reader).concat();
        log.append(["g"]).unwrap();
        assert_eq!(before + &rest(&mut reader).concat(), left);
        assert_eq!(all(folder.path()).concat(), left);
    }
}

#[test]
fn a_file_that_is_cut_short_or_deleted_shows_as_a_loss() {
    for by in [3, 7] {
        let folder = tempfile::tempdir().unwrap();
        let mut log = three_segments(folder.path());
        shorten(&log, 0, by);
        assert_eq!(all(folder.path()).concat(), "a?cde");
        assert_eq!(rest(&mut log.segments().read(Offset::default())).concat(), "a?cde");
        fs::remove_file(log.segments().path(&log.segments().list()[1])).unwrap();
        assert_eq!(all(folder.path()).concat(), "a?e");
        assert_eq!(rest(&mut log.segments().read(Offset::default())).concat(), "a?e");
        log.remove_before(2).unwrap();
        assert_eq!(all(folder.path()).concat(), "?e");
    }
}

#[test]
fn frames_can_be_taken_back() {
    let folder = tempfile::tempdir().unwrap();
    let mut log = three_segments(folder.path());
    let mut reader = log.segments().read(log.segments().list()[1].start());
    reader.read().unwrap();
    log.cut(reader.offset()).unwrap();
    log.append(["x"]).unwrap();
    log.begin([9, 9], ["y"]).unwrap();
    assert_eq!(all(folder.path()).concat(), "abcxy");
}

#[test]
fn another_format_is_refused_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    three_segments(folder.path());
    let mut log = Log::<2>::open(folder.path(), LogFormat { version: 2, ..FORMAT }).unwrap();
    let error = log.append(["x"]).unwrap_err().to_string();
    assert!(error.ends_with("it is a diary of version 1, not 2"), "{error}");
    assert!(Log::<1>::open(folder.path(), FORMAT).is_err());
    assert_eq!(all(folder.path()).concat(), "abcde");
}

#[test]
fn a_folder_has_one_lock() {
    let folder = tempfile::tempdir().unwrap();
    let lock = Lock::take(folder.path()).unwrap();
    assert!(lock.is_some() && Lock::take(folder.path()).unwrap().is_none());
    drop(lock);
    assert!(Lock::take(folder.path()).unwrap().is_some());
}

/// `EYWA_FUZZ_ROUNDS` makes it a long run.
#[test]
fn damage_changes_no_frame_spares_the_other_files_and_always_shows() {
    let rounds = std::env::var("EYWA_FUZZ_ROUNDS").map_or(300, |text| text.parse().unwrap());
    for seed in 0..rounds {
        let (mut rng, folder) = (Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let mut log = open(folder.path());
        let frame = |number| format!("{number:02}{}", "x".repeat(rng.usize(..200)));
        let written: Vec<_> = (0..30).map(frame).collect();
        written.chunks(10).for_each(|frames| _ = log.begin([0, 0], frames).unwrap());
        let victim = rng.usize(..2);
        let path = log.segments().path(&log.segments().list()[victim]);
        let mut bytes = fs::read(&path).unwrap();
        let start = rng.usize(..bytes.len());
        let end = (start + rng.usize(..300)).min(bytes.len());
        match rng.u8(..5) {
            0 => bytes.truncate(start),
            1 => bytes[start..end].fill([0, 0xFF][rng.usize(..2)]),
            2 => rng.fill(&mut bytes[start..end]),
            3 => bytes.extend_from_within(start..),
            _ => bytes[start] ^= 1 << rng.u8(..8),
        }
        fs::write(&path, bytes).unwrap();
        let (mut next, mut is_marked) = (0, false);
        for frame in all(folder.path()) {
            if frame == "?" {
                is_marked = true;
                continue;
            }
            let index = written.iter().position(|own| *own == frame).unwrap();
            let hit = next >= victim * 10 && index <= victim * 10 + 10;
            assert!(index == next || (index > next && is_marked && hit), "seed {seed}");
            (next, is_marked) = (index + 1, false);
        }
        assert_eq!(next, 30);
    }
}
