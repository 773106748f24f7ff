//! Which rows of a stretch a work function sees, and when they count.

use super::{LogStretch, Start, position_of};
use eywa_model::{Cursor, Step, Time, TimedRows};

/// The rows from the position `unread` on that lie within `start`, or `None` if that is all of
/// them as they are.
///
/// A source does not store how far the clock has moved progress, which would wear out its disk. So
/// after a crash it can take a row for punctual though `cursor` has been told that its time has
/// passed. For that work function the row is late, and so it is for one that replaces it.
pub(super) fn visible(
    stretch: &LogStretch,
    start: &Start,
    cursor: &Cursor,
    unread: u64,
) -> Option<TimedRows> {
    let rows = &stretch.chunk.rows;
    let earliest = *rows.times.iter().min()?;
    if stretch.arrived < start.since && !stretch.is_history {
        return Some(rows.slice(0..0));
    }
    let cursors = [Some(cursor), start.predecessor.as_ref()].into_iter().flatten();
    let cursors = cursors.filter(|_| stretch.arrived < Time::END);
    let told = |position| {
        let passed = cursors.clone().filter(|cursor| position >= cursor.next);
        passed.map(|cursor| cursor.progress).fold(Time::START, Time::max)
    };
    if earliest >= start.from.max(told(u64::MAX)) && position_of(rows, 0) >= unread {
        return None;
    }
    let (mut kept, mut late) = (Vec::new(), Vec::new());
    for (row, &time) in rows.times.iter().enumerate() {
        let position = position_of(rows, row);
        let due = rows.due(row).max(told(position));
        if position >= unread && start.from <= if start.history { time } else { due } {
            late.extend((due > time).then_some((kept.len(), due)));
            kept.push(row as u32);
        }
    }
    Some(TimedRows { late, ..rows.take(&kept) })
}

/// How many late elements from the position `next` on were due at each time.
pub(super) fn count_late(rows: &TimedRows, next: u64) -> Vec<(Time, u64)> {
    let (mut counts, mut last) = (Vec::<(Time, u64)>::new(), None);
    for &(row, due) in &rows.late {
        let position = position_of(rows, row);
        if position >= next && last.replace(position) != Some(position) {
            match counts.last_mut() {
                Some((at, count)) if *at == due => *count += 1,
                _ => counts.push((due, 1)),
            }
        }
    }
    counts
}

/// Leaves out the rows that came after their least pane had closed. A longer pane may still be
/// open, but it would then differ from the sum of the short ones by a single reading.
pub(super) fn within_panes(rows: &TimedRows, least: Step) -> TimedRows {
    let is_in_time = |row: &usize| rows.due(*row) < least.after(rows.times[*row]);
    rows.take(&(0..rows.len()).filter(is_in_time).map(|row| row as u32).collect::<Vec<_>>())
}
