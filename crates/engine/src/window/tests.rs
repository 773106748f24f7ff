//! A time window is held against its definition, on rows that come out of order and late.

use super::{Leaf, TimeWindow};
use crate::updates::Instant;
use eywa_model::{Duration, Step, Time, TimedRows, Value, Window};
use fastrand::Rng;
use std::collections::BTreeSet;

/// Whether the window holds at `now` a row with this time, which counts from `due` on.
fn holds(range: i64, step: Option<i64>, now: i64, (time, due): (i64, i64)) -> bool {
    match step.map(|step| now - now % step) {
        None => due <= now && now - range < time && time <= now,
        Some(last) => due <= last && (last - range..last).contains(&time),
    }
}

#[test]
fn a_time_window_has_the_rows_of_its_range_at_each_instant() {
    for seed in 0..400 {
        let random = &mut Rng::with_seed(seed);
        let (range, step) = (random.i64(1..12), random.bool().then(|| random.i64(1..6)));
        let window = step.map_or(Window::Sliding { range: Duration(range) }, |size| {
            let step = Step { size: Duration(size), offset: Duration::ZERO };
            Window::Stepped { range: Duration(range), step }
        });
        let retracts = step.is_none() || random.bool();
        let mut window = TimeWindow::new(1, window, retracts);
        let (mut pushed, mut held) = (Vec::new(), BTreeSet::new());
        for now in 20..90 {
            let mut rows = TimedRows::new(1);
            for _ in 0..random.usize(..4) * usize::from(now < 60) {
                let time = now + random.i64(-8..8);
                rows.push(Time(time), Time(now), [Value::Int(pushed.len() as i64)]);
                pushed.push((time, now));
            }
            window.push(&rows, Time(now));
            let changes = window.advance(Instant::first(Time(now + 1)));
            assert!(changes.at.iter().all(|at| at.time == Time(now)), "seed {seed}");
            // In a batch plan it gives all its rows at each step, and takes none back.
            if !retracts && step.is_some_and(|step| now % step == 0) {
                held.clear();
            }
            for (row, count) in changes.changes().iter() {
                let [id] = &row[..] else { panic!("a row has one cell") };
                assert!(if count == 1 { held.insert(id.clone()) } else { held.remove(id) });
            }
            let expected = (0..).zip(&pushed).filter(|(_, row)| holds(range, step, now, **row));
            assert_eq!(held, expected.map(|(id, _)| Value::Int(id)).collect(), "seed {seed}");
        }
        assert_eq!((window.next_change(), window.memory()), (Time::END, 0));
    }
}
