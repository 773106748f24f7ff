//! Tells the new rows of an answer from those that an earlier one had.
//!
//! A row with a time is known by that and its cells. One with no time is the state of something, so
//! it is new if the last answer lacked it: a value that changes and changes back counts twice.

use eywa_model::{Diagnostic, Time, Value};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// Rows with a time are remembered beyond their last answer, in case a stale cache brings them back.
const OLDER_ROWS: usize = 16 << 10;
/// The checkpoint is in every commit, so it has only so many rows: with a time, and with none.
const STORED_ROWS: [usize; 2] = [256, 4096];

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Seen {
    /// The digests of the rows that this process has had.
    #[serde(skip)]
    rows: HashMap<u64, Option<Time>>,
    #[serde(skip)]
    faults: HashSet<u64>,
    /// All rows up to this time count as seen, since some of them have been forgotten.
    #[serde(skip)]
    horizon: Option<Time>,
    stored: Stored,
}

/// What outlasts a restart: the newest rows, and a time that stands for all older ones.
#[derive(Default, Serialize, Deserialize)]
struct Stored {
    horizon: Option<Time>,
    newest: Option<Time>,
    digests: Vec<u32>,
}

impl Seen {
    /// The numbers of the rows that are new, in time order. From now on they have been seen.
    pub fn sift(&mut self, rows: &[(Option<Time>, Vec<Value>)]) -> Vec<usize> {
        // An empty answer is more likely a server's bad moment than a state.
        if rows.is_empty() {
            return Vec::new();
        }
        let is_restored = self.rows.is_empty();
        let stored: HashSet<_> = self.stored.digests.iter().filter(|_| is_restored).collect();
        let horizon = if is_restored { self.stored.horizon } else { self.horizon };
        let (mut present, mut new) = (HashMap::default(), Vec::new());
        let mut copies = HashMap::<u64, u64>::default();
        for (index, (time, cells)) in rows.iter().enumerate() {
            // Equal rows in one answer are different rows, such as two vehicles of one kind.
            let digest = digest(*time, cells);
            let digest =
                digest.wrapping_add(*copies.entry(digest).and_modify(|it| *it += 1).or_default());
            let is_known = self.rows.contains_key(&digest) || stored.contains(&(digest as u32));
            if !is_known && (time.is_none() || *time > horizon) {
                new.push(index);
            }
            present.insert(digest, *time);
        }
        self.remember(present);
        new.sort_by_key(|index| rows[*index].0);
        new
    }

    fn remember(&mut self, present: HashMap<u64, Option<Time>>) {
        let before = std::mem::replace(&mut self.rows, present);
        let is_older = |(digest, time): &(u64, Option<Time>)| {
            time.is_some() && !self.rows.contains_key(digest)
        };
        let mut older = newest_first(before.into_iter().filter(is_older));
        let oldest = self.rows.values().min().copied().flatten();
        let forgotten = older.get(OLDER_ROWS).and_then(|(_, time)| *time);
        // A station that has long been silent keeps its old time in every answer, and is no reason
        // to take the others' rows for seen.
        self.horizon = self.horizon.max(forgotten.filter(|time| Some(*time) < oldest));
        older.truncate(OLDER_ROWS);
        self.rows.extend(older);

        let all = newest_first(self.rows.iter().map(|(digest, time)| (*digest, *time)));
        let newest = all.first().and_then(|(_, time)| *time);
        let most = STORED_ROWS[usize::from(newest.is_none())];
        self.stored = Stored {
            horizon: all.get(most).and_then(|(_, time)| *time),
            newest,
            digests: all.iter().take(most).map(|(digest, _)| *digest as u32).collect(),
        };
    }

    /// Says for each fault of an answer whether the last one lacked it.
    pub fn sift_faults<'a>(&mut self, faults: impl Iterator<Item = &'a Diagnostic>) -> Vec<bool> {
        let digests: Vec<_> = faults.map(|fault| xxh3_64(fault.message.as_bytes())).collect();
        let before = std::mem::replace(&mut self.faults, digests.iter().copied().collect());
        digests.iter().map(|digest| !before.contains(digest)).collect()
    }

    /// The rows will have other cells, so only their times can tell that they have been seen.
    pub fn forget_cells(&mut self) {
        self.stored = Stored { horizon: self.stored.newest, digests: Vec::new(), ..self.stored };
    }
}

fn newest_first(rows: impl Iterator<Item = (u64, Option<Time>)>) -> Vec<(u64, Option<Time>)> {
    let mut rows: Vec<_> = rows.collect();
    rows.sort_unstable_by_key(|(digest, time)| (std::cmp::Reverse(*time), *digest));
    rows
}

/// It is stored, so it depends only on the row's text. Derived columns have no values yet.
fn digest(time: Option<Time>, cells: &[Value]) -> u64 {
    let mut text = time.map_or(0, |time| time.0).to_le_bytes().to_vec();
    for (column, cell) in cells.iter().enumerate().filter(|(_, cell)| cell.is_bound()) {
        text.extend([0xff, column as u8]);
        cell.write_text(&mut text);
    }
    xxh3_64(&text)
}
