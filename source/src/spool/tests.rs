//! What a spool gives back: after damage, after an edit of its columns, and from older versions.

use super::*;
use crate::live::Timeline;
use eywa_model::{Column, Rows, Time, Type, Value};
use fastrand::Rng;
use std::fs;
use std::path::Path;
use xxhash_rust::xxh3::xxh3_64;

const NOON: Time = Time(1_700_000_000_000_000);

fn table(columns: &[(&str, Type)]) -> Arc<Table> {
    Arc::new(Table::new("t", columns.iter().map(|(name, kind)| Column::new(*name, *kind))))
}

fn open(directory: &Path, table: &Arc<Table>) -> Spool {
    let settings =
        SpoolSettings { directory: directory.into(), size: ByteSize::kib(64), sync: false };
    Spool::open(&settings, "s", table.clone(), SpoolHead::new(NOON)).unwrap()
}

/// Commits rows with these times and cells, a second after the last commit.
fn commit(
    spool: &mut Spool,
    given: Vec<(Time, Vec<Value>)>,
    checkpoint: &[u8],
) -> (SpoolHead, TimedRows) {
    let (mut head, mut rows) =
        (spool.last().clone(), TimedRows::new(spool.view.table.columns.len()));
    let clock = Time(head.commit.timeline.clock.max(NOON).0 + 1_000_003);
    let (progress, commit) = (Time(clock.0 - 2_030_000), &mut head.commit);
    commit.first = commit.next;
    for (time, cells) in given {
        rows.push(time, progress, [Value::Int(commit.next as i64)].into_iter().chain(cells));
        commit.next += 1;
        commit.reach.extend(clock, time.max(progress));
    }
    commit.timeline = Timeline { progress, clock, newest: Some((Time(clock.0 - 30_000), clock)) };
    head.checkpoint = Some(checkpoint.into());
    spool.append(&head, &rows).unwrap();
    (head, rows)
}

fn all(spool: &Spool) -> Vec<(CommitHead, TimedRows)> {
    let (mut reader, mut position) = (spool.view.reader(), 0);
    let next = || reader.read(position).unwrap().inspect(|(head, _)| position = head.next);
    std::iter::from_fn(next).collect()
}

fn cells(spool: &Spool) -> Vec<Vec<Value>> {
    all(spool).iter().flat_map(|(_, rows)| rows.rows.iter()).map(|row| row[1..].to_vec()).collect()
}

#[test]
fn a_message_that_comes_alone_takes_at_most_64_bytes_besides_its_cells() {
    let directory = tempfile::tempdir().unwrap();
    let columns = table(&[("k", Type::String), ("v", Type::Integer)]);
    let (mut spool, mut rng) = (open(directory.path(), &columns), Rng::with_seed(1));
    // As an MQTT input has it: its session, and a queue of the messages that may come again.
    let (session, mut queue) =
        (b"mqtt://gateway.local:1883 eywa0123456789abcdef sensors/+/up", vec![]);
    let mut checkpoint = Vec::new();
    for number in 1..=500 {
        queue.extend((0..10).map(|_| rng.u8(..)));
        queue.drain(..if number % 7 == 0 { 70 } else { 0 });
        checkpoint = [&session[..], &[queue.len() as u8], &queue].concat();
        let time = Time(NOON.0 + number * 1_000_003 - 30_000);
        commit(
            &mut spool,
            vec![(time, vec![Value::string("room-12"), Value::Int(5)])],
            &checkpoint,
        );
    }
    let each = spool.view.segments.bytes() / 500;
    assert!(each <= 64 + "room-12".len() as u64 + 1, "{each}");
    drop(spool);
    assert_eq!(open(directory.path(), &columns).last().checkpoint, Some(checkpoint));
}

#[test]
fn rows_are_read_by_the_names_of_their_columns() {
    let directory = tempfile::tempdir().unwrap();
    let old = table(&[("k", Type::String), ("gone", Type::Integer), ("v", Type::Integer)]);
    let row = vec![Value::string("a"), Value::Int(1), Value::Int(2)];
    commit(&mut open(directory.path(), &old), vec![(NOON, row.clone())], b"");
    let new = table(&[("v", Type::Double), ("new", Type::String), ("k", Type::String)]);
    let edited = [vec![Value::Double(2.0), Value::Null, Value::string("a")]];
    assert_eq!(cells(&open(directory.path(), &new)), edited);
    assert_eq!(cells(&open(directory.path(), &old)), [row]);
}

fn mutate(rng: &mut Rng, bytes: &mut Vec<u8>) {
    for _ in 0..rng.usize(1..4) {
        let start = rng.usize(..=bytes.len());
        let end = (start + rng.usize(..40)).min(bytes.len());
        match rng.u8(..5) {
            0 => bytes.truncate(start),
            1 => bytes[start..end].fill([0, 0xFF][rng.usize(..2)]),
            2 => rng.fill(&mut bytes[start..end]),
            3 => bytes.extend_from_within(start..),
            _ => bytes[start..end].iter_mut().take(1).for_each(|byte| *byte ^= 1 << rng.u8(..8)),
        }
    }
}

fn random_commit(spool: &mut Spool, rng: &mut Rng) -> (SpoolHead, TimedRows) {
    let checkpoint: Vec<_> =
        (0..rng.usize(..40)).map(|at| if rng.u8(..9) == 0 { 0 } else { at as u8 }).collect();
    let row = |_| {
        let cell = match rng.u8(..5) {
            0 => Value::Null,
            1 => Value::Double(rng.f64()),
            2 => Value::tagged("vej", "da"),
            _ => Value::string(&"é".repeat(rng.usize(..300))),
        };
        let times = [Time::START, NOON, Time(rng.i64(..))];
        (times[rng.usize(..3)], vec![cell])
    };
    let rows = (0..1 + checkpoint.len() % 4).map(row).collect();
    commit(spool, rows, &checkpoint)
}

/// `EYWA_FUZZ_ROUNDS` makes it a long run.
fn seeds(quick: u64) -> impl Iterator<Item = Rng> {
    let rounds = std::env::var("EYWA_FUZZ_ROUNDS").map_or(quick, |text| text.parse().unwrap());
    (0..rounds).map(Rng::with_seed)
}

#[test]
fn damage_to_one_file_never_changes_a_row_and_spares_the_other_files() {
    let columns = table(&[("x", Type::Any)]);
    for mut rng in seeds(100) {
        let directory = tempfile::tempdir().unwrap();
        let mut spool = open(directory.path(), &columns);
        let count = rng.usize(1..50);
        let written: Vec<_> = (0..count).map(|_| random_commit(&mut spool, &mut rng)).collect();
        let list = spool.view.segments.list();
        let (victim, first) = (rng.usize(..list.len()), |segment| SegmentKeys::of(segment).first);
        let hit = first(&list[victim])..list.get(victim + 1).map_or(u64::MAX, first);
        let path = spool.view.segments.path(&list[victim]);
        drop(spool);
        let mut bytes = fs::read(&path).unwrap();
        mutate(&mut rng, &mut bytes);
        fs::write(&path, &bytes).unwrap();

        let spool = open(directory.path(), &columns);
        let (last, read) = (spool.last(), all(&spool));
        let is_ours = |(head, _): &(SpoolHead, _)| head.checkpoint == last.checkpoint;
        assert!(last.checkpoint.is_none() || written.iter().any(is_ours));
        assert!(last.id != written[0].0.id || last.commit.next == written[count - 1].0.commit.next);
        let written: Vec<_> = written.into_iter().map(|(head, rows)| (head.commit, rows)).collect();
        let rows_of = |list: &[(CommitHead, TimedRows)], own: &(CommitHead, TimedRows)| {
            list.iter().any(|(head, rows)| {
                (head.first, head.timeline, rows) == (own.0.first, own.0.timeline, &own.1)
            })
        };
        assert!(read.iter().all(|found| rows_of(&written, found)));
        assert!(written.iter().all(|own| hit.contains(&own.0.first) || rows_of(&read, own)));
    }
}

#[test]
fn nonsense_with_a_right_checksum_gives_sound_rows_or_none() {
    let columns = table(&[("x", Type::Any)]);
    for mut rng in seeds(20) {
        let directory = tempfile::tempdir().unwrap();
        let mut spool = open(directory.path(), &columns);
        for _ in 0..50 {
            let (head, rows) = random_commit(&mut spool, &mut rng);
            let (keys, edit) =
                (spool.segment.clone().unwrap().0, CheckpointEdit::new([&[1; 9], &[]], &[1; 20]));
            let mut frame = frame::commit(keys, (&head, &head), edit, &rows).unwrap();
            mutate(&mut rng, &mut frame);
            spool.log.append([frame]).unwrap();
        }
        drop(spool);
        for (_, rows) in all(&open(directory.path(), &columns)) {
            assert_eq!(rows.iter().filter(|(_, _, row)| row.len() == 2).count(), rows.len());
        }
    }
}

/// A file as the release of this version wrote it, with a commit of one row for each position.
fn old_file(version: u8, shape: u32, positions: std::ops::Range<u64>) -> Vec<u8> {
    let mut file = [&b"EYWASPOOL"[..], &[version]].concat();
    for position in positions {
        let (time, incarnation) = (Time(position as i64), u64::from(shape) << 32 | 7);
        let (timeline, reach) = ((time, time, time, Some((time, time))), Some((time, time)));
        let checkpoint = Some(vec![position as u8]);
        let head =
            (incarnation, 5u64, position, position + 1, time, timeline, checkpoint, reach, reach);
        let cells = Rows::from_cells(2, 1, vec![Value::Int(time.0), Value::Int(-time.0)]).unwrap();
        let rows = postcard::to_stdvec(&(cells, vec![time], 0u8)).unwrap();
        let notes = if version == 3 { &[0; 9][..] } else { &[] };
        let payload = [&postcard::to_stdvec(&head).unwrap()[..], notes, &rows].concat();
        let length = (payload.len() as u32).to_le_bytes();
        file.extend([&length[..], &xxh3_64(&length).to_le_bytes()[..4]].concat());
        file.extend([&xxh3_64(&payload).to_le_bytes()[..], &payload].concat());
    }
    file
}

#[test]
fn spools_of_versions_2_and_3_are_converted_whole_and_once() {
    let (directory, columns) = (tempfile::tempdir().unwrap(), table(&[("v", Type::Integer)]));
    let (own, shape) =
        (SpoolSettings::new(directory.path().into()).directory_of("s"), columns.shape());
    fs::create_dir(&own).unwrap();
    fs::write(own.join("00000000-5-5.rows"), old_file(2, shape, 5..8)).unwrap();
    // The second time, it is as if a crash had come before the last file was deleted.
    for _ in 0..2 {
        fs::write(own.join("00000001-8-8.rows"), old_file(3, shape, 8..10)).unwrap();
        let spool = open(directory.path(), &columns);
        assert_eq!(cells(&spool).concat(), [-5, -6, -7, -8, -9].map(Value::Int));
        let last = spool.last();
        assert_eq!(
            (last.id, last.commit.next, last.checkpoint.as_deref()),
            (7, 10, Some(&[9][..]))
        );
        assert!(!own.join("00000001-8-8.rows").exists());
    }
    fs::write(own.join("00000002-a-a.rows"), old_file(3, shape + 1, 10..12)).unwrap();
    let spool = open(directory.path(), &columns);
    assert_eq!((cells(&spool).len(), spool.last().commit.next), (5, 12));
}
