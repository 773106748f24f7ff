//! The fast way through JSON: finds the cells of many objects that are written like an earlier one.
//!
//! The objects of a file mostly differ only in their strings, numbers, booleans and nulls. A
//! *template* is the text between those, from an object that the decoder has read. An object with
//! the same text between valid values is valid too, and has its fields in the same places.
//! Splitting stops before any other object, and leaves it to the parser.

use super::grid::Grid;
use super::json::tokens::{number_end, string_end};
use super::json::{Json, Tape, unescaped};
use super::{DecimalMark, TableFormat};
use std::ops::Range;
use wide::u8x16;

const MAX_TEMPLATES: usize = 8;
const MAX_TEMPLATE_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Templates(Vec<FieldTemplate>);

struct FieldTemplate {
    /// The text before each value, and the value's slot if it is a field.
    values: Vec<(Fixed, Option<usize>)>,
    end: Fixed,
    /// The slots of the fields that it lacks.
    absent: Vec<usize>,
    breaks: u32,
}

/// Text that must be there. Its first sixteen bytes are compared at once.
struct Fixed {
    head: u8x16,
    /// A bit for each byte of `head` that counts.
    mask: u32,
    rest: Box<[u8]>,
    len: usize,
}

impl Templates {
    /// Takes note of how an object is written, which the decoder has loaded.
    pub fn learn(&mut self, record: &[u8], format: &TableFormat) {
        let has_commas = format.decimal == Some(DecimalMark::Comma);
        if has_commas || record.len() > MAX_TEMPLATE_BYTES {
            return;
        }
        let padded = [record, &[0; 16]].concat();
        let mut marks = vec![0; Grid::FIRST_FIELD + 2 * format.fields().count()];
        if self.0.iter().all(|known| known.apply(&padded, 0, &mut marks).is_none())
            && let Some(template) = FieldTemplate::new(record, format)
        {
            self.0.truncate(MAX_TEMPLATES - 1);
            self.0.insert(0, template);
        }
    }

    /// Fills the grid with the objects at the start of `text` that fit a template. There may be
    /// none. Tells how many line breaks there are up to the end of the last.
    pub fn split(&mut self, text: &[u8], format: &TableFormat, grid: &mut Grid) -> u64 {
        grid.begin_pairs(format.fields().count(), 0);
        grid.slots.iter_mut().enumerate().for_each(|(field, slot)| *slot = slot_of(field, format));
        let (mut start, mut breaks, mut breaks_to_end) = (0, 0, 0);
        while let Some((end, within)) = self.apply(text, start, grid.next_row()) {
            let row = grid.next_row();
            row[..2].copy_from_slice(&Grid::pair(start..end));
            row[Grid::BREAKS] = breaks;
            grid.len += 1;
            breaks += within;
            (start, breaks_to_end) = (end, breaks);
            while let Some(byte @ (b'\n' | b'\r' | b' ' | b'\t' | b'[' | b',' | b']')) =
                text.get(start)
            {
                breaks += u32::from(*byte == b'\r' || (*byte == b'\n' && text[start - 1] != b'\r'));
                start += 1;
            }
        }
        breaks_to_end.into()
    }

    /// The end of the object at `start`, and the line breaks in it. Templates that fit move forward.
    #[inline(always)]
    fn apply(&mut self, text: &[u8], start: usize, row: &mut [u32]) -> Option<(usize, u32)> {
        for (index, template) in self.0.iter().enumerate() {
            if let Some(end) = template.apply(text, start, row) {
                let breaks = template.breaks;
                if index > 0 {
                    self.0.swap(index, index - 1);
                }
                return Some((end, breaks));
            }
        }
        None
    }
}

/// Adds the text that each cell with an escape stands for to `text`, and has the grid point there.
/// Gives the first row with an escape that stands for no character.
pub(super) fn unescape(text: &mut Vec<u8>, grid: &mut Grid) -> Option<usize> {
    let escapes: Vec<_> = memchr::memchr_iter(b'\\', text).map(|at| at as u32).collect();
    let mut escapes = escapes.into_iter().peekable();
    for (row, marks) in grid.marks.chunks_exact_mut(grid.stride).take(grid.len).enumerate() {
        while let Some(at) = escapes.next_if(|at| *at < marks[1]) {
            let holds_it = |slot: &&usize| (marks[**slot]..marks[**slot + 1]).contains(&at);
            let Some(&slot) = grid.slots.iter().find(holds_it) else { continue };
            // A string's marks are at its quotes.
            let Ok(cell) = unescaped(&text[marks[slot] as usize..=marks[slot + 1] as usize]) else {
                return Some(row);
            };
            marks[slot..slot + 2].copy_from_slice(&Grid::pair(text.len()..text.len() + cell.len()));
            text.extend_from_slice(cell.as_bytes());
        }
    }
    None
}

/// Fields with the same path share a slot.
fn slot_of(field: usize, format: &TableFormat) -> usize {
    let path = format.fields().nth(field).map(|field| &field.path);
    let first = format.fields().position(|other| Some(&other.path) == path).unwrap_or(field);
    Grid::FIRST_FIELD + 2 * first
}

impl FieldTemplate {
    /// `None` if a field is an object or an array, or two paths lead to one value.
    fn new(record: &[u8], format: &TableFormat) -> Option<Self> {
        let mut tape = Tape::default();
        let object = tape.object(record).ok()?;
        let scalars: Vec<_> = object
            .extent()
            .map(|index| object.at(index))
            .filter(|it| it.is_scalar())
            .map(Json::span)
            .collect();
        let (mut slots, mut absent) = (vec![None; scalars.len()], Vec::new());
        for (index, field) in format.fields().enumerate() {
            let slot = slot_of(index, format);
            let Some(value) = object.find(&field.path, field.is_exact) else {
                absent.push(slot);
                continue;
            };
            let start = value.span().start;
            let scalar = scalars.binary_search_by_key(&start, |scalar| scalar.start).ok()?;
            (*slots[scalar].get_or_insert(slot) == slot).then_some(())?;
        }
        let mut end = 0;
        let before = |scalar: &Range<usize>| {
            Fixed::new(&record[std::mem::replace(&mut end, scalar.end)..scalar.start])
        };
        let values = scalars.iter().map(before).zip(slots).collect();
        let breaks = memchr::memchr_iter(b'\n', record).count() as u32;
        let is_bare = record.starts_with(b"{") && record.ends_with(b"}");
        is_bare.then(|| Self { values, end: Fixed::new(&record[end..]), absent, breaks })
    }

    /// Marks the fields of the object at `at`, and gives its end, if it fits.
    #[inline(always)]
    fn apply(&self, text: &[u8], mut at: usize, row: &mut [u32]) -> Option<usize> {
        for (before, slot) in &self.values {
            let start = before.skip(text, at)?;
            let cell;
            (cell, at) = match *text.get(start)? {
                b'"' => {
                    let (end, _) = string_end(text, start + 1).ok()?;
                    (start + 1..end, end + 1)
                }
                b'-' | b'0'..=b'9' => number_end(text, start).map(|end| (start..end, end)).ok()?,
                _ => match text[start..] {
                    [b'n', b'u', b'l', b'l', ..] => (start..start, start + 4),
                    [b'N', b'a', b'N', ..] => (start..start, start + 3),
                    [b't', b'r', b'u', b'e', ..] => (start..start + 4, start + 4),
                    [b'f', b'a', b'l', b's', b'e', ..] => (start..start + 5, start + 5),
                    _ => return None,
                },
            };
            if let Some(slot) = *slot {
                row[slot..slot + 2].copy_from_slice(&Grid::pair(cell));
            }
        }
        for slot in &self.absent {
            row[*slot..slot + 2].copy_from_slice(&Grid::pair(0..0));
        }
        self.end.skip(text, at)
    }
}

impl Fixed {
    fn new(text: &[u8]) -> Self {
        let (start, rest) = text.split_at(text.len().min(16));
        let mut head = [0; 16];
        head[..start.len()].copy_from_slice(start);
        let mask = (1 << start.len()) - 1;
        Self { head: u8x16::from_array(head), mask, rest: rest.into(), len: text.len() }
    }

    /// Where it ends, if it stands at `at`.
    #[inline(always)]
    fn skip(&self, text: &[u8], at: usize) -> Option<usize> {
        let is_there = sixteen(text, at)?.simd_eq(self.head).to_bitmask() & self.mask == self.mask
            && (self.rest.is_empty() || text[at + 16..].starts_with(&self.rest));
        is_there.then_some(at + self.len)
    }
}

#[inline(always)]
fn sixteen(text: &[u8], at: usize) -> Option<u8x16> {
    Some(u8x16::from_array(text.get(at..at + 16)?.try_into().ok()?))
}
