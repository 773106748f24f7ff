//! A hash index on one column of a table that does not change.

use eywa_model::{Columns, Value, Vector};

/// Rows are hashed this many at a time, so that the hashes of a large table never exist together.
const CHUNK: usize = 8192;
/// With this many rows to a bucket, the index takes five or six bytes for each row.
const ROWS_PER_BUCKET: usize = 4;

pub(super) struct HashIndex {
    /// Where each bucket begins in `rows`, and at last where they end.
    starts: Vec<u32>,
    /// The numbers of all rows, bucket after bucket.
    rows: Vec<u32>,
}

impl HashIndex {
    /// `column` has a width of one.
    pub fn new(column: &Columns) -> Self {
        let buckets = (column.len() / ROWS_PER_BUCKET).next_power_of_two();
        let mut starts = vec![0u32; buckets + 1];
        buckets_of(column, buckets).for_each(|bucket| starts[bucket + 1] += 1);
        (0..buckets).for_each(|bucket| starts[bucket + 1] += starts[bucket]);
        let (mut rows, mut next) = (vec![0; column.len()], starts.clone());
        for (bucket, row) in buckets_of(column, buckets).zip(0..) {
            rows[next[bucket] as usize] = row;
            next[bucket] += 1;
        }
        Self { starts, rows }
    }

    /// Lists of rows, among which are all that hold one of the `keys`. No row is there twice.
    pub fn find(&self, keys: &[&Value]) -> Vec<&[u32]> {
        let cells: Vector = keys.iter().copied().cloned().collect();
        let keys = Columns::from_vectors(keys.len(), [cells]);
        let mut buckets: Vec<_> = buckets_of(&keys, self.starts.len() - 1).collect();
        buckets.sort_unstable();
        buckets.dedup();
        let rows = |bucket: usize| self.starts[bucket] as usize..self.starts[bucket + 1] as usize;
        buckets.into_iter().map(|bucket| &self.rows[rows(bucket)]).collect()
    }
}

/// The bucket of each row. The number of `buckets` is a power of two.
fn buckets_of(column: &Columns, buckets: usize) -> impl Iterator<Item = usize> {
    let starts = (0..column.len()).step_by(CHUNK);
    let hashes = starts.flat_map(|at| column.slice(at..column.len().min(at + CHUNK)).hashes());
    hashes.map(move |hash| hash as usize & (buckets - 1))
}
