//! Narrows a lookup to the rows whose shapes lie near, where its filter is a spatial test.

use super::{Index, JoinSpec};
use eywa_model::{Columns, ShapeIndex, SpatialTest};

/// Up to this many rows with one key are tried sooner than they are searched.
const FEW: usize = 4;

pub(super) struct SpatialLookup {
    test: SpatialTest,
    /// The shapes of the index with this serial number.
    shapes: Option<(u64, ShapeIndex)>,
}

impl SpatialLookup {
    pub fn of(spec: &JoinSpec) -> Option<Self> {
        Some(Self { test: SpatialTest::find(&spec.filter, spec.widths[0])?, shapes: None })
    }

    /// For each left row, those rows of `index` that have its key, which is in `keys`, and lie near.
    pub fn matches<'a>(
        &'a mut self,
        left: &Columns,
        index: &'a Index,
        keys: &'a [u32],
    ) -> impl Fn(usize) -> Vec<u32> + use<'a> {
        self.shapes.take_if(|(serial, _)| *serial != index.serial);
        let (_, shapes) =
            self.shapes.get_or_insert_with(|| (index.serial, self.test.index(&index.rows.rows)));
        let near = self.test.candidates(left, shapes);
        move |row| match index.matches(keys[row]) {
            keyed if keyed.len() <= FEW => keyed.to_vec(),
            all if all.len() == index.rows.len() => near(row),
            keyed => near(row).into_iter().filter(|row| keyed.binary_search(row).is_ok()).collect(),
        }
    }
}
