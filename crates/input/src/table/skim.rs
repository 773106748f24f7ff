//! The fastest way through CSV, for the check of its order: finds one cell of each line.
//!
//! Separators are counted over all the lines together. So a short row goes unnoticed here if a long
//! one near it makes up for it, and it is an error only when its cells are read.

use super::grid::Cell;
use super::header::Layout;
use memchr::{memchr, memchr_iter, memrchr};
use wide::u8x16;

/// Passes the cell with this `index` of each whole line to `visit`, and gives the end of the last
/// of those lines. `None` if they are not all regular and free of quotes, or if `visit` says so.
#[inline(always)]
pub(super) fn skim(
    text: &[u8],
    layout: &Layout,
    index: usize,
    mut visit: impl FnMut(Cell<'_>) -> Option<()>,
) -> Option<usize> {
    let separator = layout.separator.filter(|it| it.is_ascii() && index < layout.width)?;
    let whole = &text[..=memrchr(b'\n', text)?];
    memchr(b'"', whole).is_none().then_some(())?;
    let (mut start, mut lines, mut returns) = (0, 0, 0);
    for end in memchr_iter(b'\n', whole) {
        let cell_start = (0..index).try_fold(start, |at, _| {
            Some(next(text, at, separator) + 1).filter(|after| *after <= end)
        })?;
        visit(Cell::new(text, cell_start..next(text, cell_start, separator)))?;
        returns += usize::from(text.get(end.wrapping_sub(1)) == Some(&b'\r'));
        (start, lines) = (end + 1, lines + 1);
    }
    let is_regular = memchr_iter(separator, whole).count() == lines * (layout.width - 1)
        && memchr_iter(b'\r', whole).count() == returns;
    is_regular.then(|| whole.len() - 1 - usize::from(whole.ends_with(b"\r\n")))
}

/// The next separator or line feed from `at` on. There is one.
#[inline(always)]
fn next(text: &[u8], mut at: usize, separator: u8) -> usize {
    while let Some(bytes) = text[at..].first_chunk::<32>() {
        let stops = bytes.as_chunks().0.iter().rev().fold(0, |stops, half| {
            let equal = |byte| u8x16::from_array(*half).simd_eq(u8x16::splat(byte));
            stops << 16 | (equal(separator) | equal(b'\n')).to_bitmask()
        });
        if stops != 0 {
            return at + stops.trailing_zeros() as usize;
        }
        at += 32;
    }
    at + text[at..].iter().take_while(|byte| ![separator, b'\n'].contains(byte)).count()
}
