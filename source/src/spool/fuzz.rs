//! Random damage to a spool. `EYWA_FUZZ_SECONDS=600` makes a long run of it.

use super::record::{self, Frames};
use super::*;
use crate::live::Timeline;
use eywa_model::{Time, Value};
use fastrand::Rng;
use std::time::{Duration, Instant};

const WIDTH: usize = 3;

fn commit(rng: &mut Rng, first: u64) -> (Head, TimedRows) {
    let (next, mut rows) = (first + rng.u64(1..6), TimedRows::new(WIDTH));
    for position in first..next {
        let mut cell = || match rng.u8(..6) {
            0 => Value::Null,
            1 => Value::Double(rng.f64()),
            2 => Value::typed("2024-02-29", "http://www.w3.org/2001/XMLSchema#date"),
            3 => Value::tagged("vej", "da"),
            _ => Value::string(&"é".repeat(rng.usize(..60))),
        };
        let cells = [Value::Int(position as i64), cell(), cell()];
        rows.push(Time(rng.i64(..)), Time(rng.i64(..)), cells);
    }
    let (timeline, checkpoint) = (Timeline::new(), rng.bool().then(|| vec![rng.u8(..); 9]));
    let arrived = Time(first as i64);
    (
        Head {
            earlier: Default::default(),
            reach: Default::default(),
            incarnation: 7,
            origin: 0,
            first,
            next,
            arrived,
            timeline,
            checkpoint,
            notes: Default::default(),
        },
        rows,
    )
}

fn mutate(rng: &mut Rng, bytes: &mut Vec<u8>) {
    for _ in 0..rng.usize(1..4) {
        let start = rng.usize(..=bytes.len());
        let end = (start + rng.usize(..40)).min(bytes.len());
        match rng.u8(..6) {
            0 => bytes.truncate(start),
            1 => bytes[start..end].fill([0, 0xFF][rng.usize(..2)]),
            2 => rng.fill(&mut bytes[start..end]),
            3 => drop(bytes.drain(start..end)),
            4 => bytes.extend_from_within(start..),
            _ => bytes[start..end].iter_mut().take(1).for_each(|byte| *byte ^= 1 << rng.u8(..8)),
        }
    }
}

fn for_each_seed(quick: u64, test: impl Fn(&mut Rng)) {
    let seconds = std::env::var("EYWA_FUZZ_SECONDS").map_or(0, |text| text.parse().unwrap());
    let end = Instant::now() + Duration::from_secs(seconds);
    let seeds = (0..).take_while(|seed| *seed < quick || Instant::now() < end);
    let count = seeds.map(|seed| test(&mut Rng::with_seed(seed))).count();
    println!("{count} seeds");
}

#[test]
fn damage_to_one_file_never_changes_a_row_and_spares_the_other_files() {
    for_each_seed(100, |rng| {
        let directory = tempfile::tempdir().unwrap();
        let settings = SpoolSettings {
            directory: directory.path().into(),
            size: ByteSize::kib(32),
            sync: false,
        };
        let (mut spool, _) = Spool::open(&settings, "s").unwrap();
        let mut written = vec![commit(rng, 0)];
        (0..30).for_each(|last| written.push(commit(rng, written[last].0.next)));
        written.iter().for_each(|(head, rows)| spool.append(head, rows).unwrap());
        let list = spool.segments.list.lock().clone();
        let victim = rng.usize(..list.len());
        let hit = list[victim].first..list.get(victim + 1).map_or(u64::MAX, |next| next.first);
        let path = list[victim].path(spool.directory());
        drop(spool);
        let mut bytes = fs::read(&path).unwrap();
        mutate(rng, &mut bytes);
        fs::write(&path, &bytes).unwrap();
        if Frames::new(bytes).is_err() {
            return;
        }

        let (spool, last) = Spool::open(&settings, "s").unwrap();
        assert!(last.is_none_or(|last| written.iter().any(|(head, _)| *head == last)));
        let (mut reader, mut read) = (SpoolReader::new(spool.segments.clone(), 7, WIDTH), vec![]);
        let mut position = 0;
        while let Some(found) = reader.read(position).unwrap() {
            position = found.0.next;
            read.push(found);
        }
        assert!(read.iter().all(|found| written.contains(found)));
        assert!(written.iter().all(|own| hit.contains(&own.0.first) || read.contains(own)));
    });
}

#[test]
fn nonsense_with_a_right_checksum_gives_sound_rows_or_none() {
    for_each_seed(5000, |rng| {
        let (head, rows) = commit(rng, 5);
        let mut payload = record::payload(&head, &rows).unwrap();
        mutate(rng, &mut payload);
        let mut frames = Frames::new(record::frame(&payload).unwrap()).unwrap();
        if let Some((head, bytes)) = frames.next()
            && let Some(rows) = record::rows(&head, bytes, WIDTH)
        {
            assert_eq!(rows.iter().filter(|(_, _, row)| row.len() == WIDTH).count(), rows.len());
        }
    });
}
