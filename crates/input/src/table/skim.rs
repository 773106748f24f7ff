//! The fastest way through CSV and JSON Lines, for the check of their order: finds one cell of each
//! line. What else is wrong with a line is an error only when its cells are read.
//!
//! Separators are counted over all the lines together. So a short row goes unnoticed here if a long
//! one near it makes up for it.

use super::grid::Cell;
use super::header::Layout;
use super::json::tokens::{number_end, string_end};
use memchr::memmem;
use memchr::{memchr, memchr_iter, memrchr};
use std::ops::Range;
use wide::u8x16;

/// Passes the cell with this `index` of each whole line to `visit`, and gives the end of the last
/// of those lines. `None` if they are not all regular and free of quotes, or if `visit` says so.
#[inline(always)]
pub(super) fn lines(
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
        let cell = nth_cell(text, start, index, separator);
        (cell.start <= end).then_some(())?;
        visit(Cell::new(text, cell))?;
        returns += usize::from(text.get(end.wrapping_sub(1)) == Some(&b'\r'));
        (start, lines) = (end + 1, lines + 1);
    }
    let is_regular = memchr_iter(separator, whole).count() == lines * (layout.width - 1)
        && memchr_iter(b'\r', whole).count() == returns;
    is_regular.then(|| whole.len() - 1 - usize::from(whole.ends_with(b"\r\n")))
}

/// Passes the value under `key` to `visit`, for the leading lines that are each one object with that
/// key once. Gives the end of the last of them, if there is one.
///
/// No `{` can follow a `}` within an object, so a line between `{` and `}` before another `{` ends one.
#[inline(always)]
pub(super) fn objects(
    text: &[u8],
    key: &str,
    mut visit: impl FnMut(Cell<'_>) -> Option<()>,
) -> Option<usize> {
    let key = format!("\"{key}\"");
    let mut keys = memmem::find_iter(text, &key).peekable();
    let (mut start, mut last, mut returns) = (0, None, 0);
    for feed in memchr_iter(b'\n', text) {
        let line = text[start..feed].strip_suffix(b"\r").unwrap_or(&text[start..feed]);
        let is_object = matches!(line, [b'{', .., b'}']) && text.get(feed + 1) == Some(&b'{');
        let only =
            keys.next_if(|at| *at < feed).filter(|_| keys.next_if(|at| *at < feed).is_none());
        let cell = only.filter(|_| is_object).and_then(|at| value_after(text, at + key.len()));
        if cell.and_then(&mut visit).is_none() {
            break;
        }
        (last, returns) = (Some(start + line.len()), returns + feed - start - line.len());
        start = feed + 1;
    }
    last.filter(|_| memchr_iter(b'\r', &text[..start]).count() == returns)
}

/// The number, or the string without escapes, that follows a key which ends at `at`.
#[inline(always)]
fn value_after(text: &[u8], at: usize) -> Option<Cell<'_>> {
    let start = match text[at..] {
        [b':', b' ', ..] => at + 2,
        [b':', ..] => at + 1,
        _ => return None,
    };
    if text.get(start) == Some(&b'"') {
        let (end, has_escapes) = string_end(text, start + 1).ok()?;
        return (!has_escapes).then(|| Cell::new(text, start + 1..end));
    }
    Some(Cell::new(text, start..number_end(text, start).ok()?))
}

/// The cell that has `index` separators or line feeds between `start` and itself. It is past the
/// end of the text if there are not as many.
#[inline(always)]
fn nth_cell(text: &[u8], start: usize, index: usize, separator: u8) -> Range<usize> {
    let (mut at, mut cell_start, mut left) = (start, start, index);
    while at < text.len() {
        let mut padded = [0; 32];
        let bytes = text[at..].first_chunk::<32>().unwrap_or_else(|| {
            padded[..text.len() - at].copy_from_slice(&text[at..]);
            &padded
        });
        let mut stops = bytes.as_chunks().0.iter().rev().fold(0, |stops, half| {
            let equal = |byte| u8x16::from_array(*half).simd_eq(u8x16::splat(byte));
            stops << 16 | (equal(separator) | equal(b'\n')).to_bitmask()
        });
        while stops != 0 {
            let stop = at + stops.trailing_zeros() as usize;
            if left == 0 {
                return cell_start..stop;
            }
            (cell_start, left, stops) = (stop + 1, left - 1, stops & (stops - 1));
        }
        at += 32;
    }
    text.len()..text.len()
}
