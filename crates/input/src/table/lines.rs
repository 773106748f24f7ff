//! The fast way through CSV: finds the cells of many regular lines, 64 bytes at a time.
//!
//! A line is regular if it has as many cells as the first, and quotes only around whole cells that
//! hold no quote or line break. Splitting stops before any other line, and leaves it to the parser.

use super::grid::Grid;
use super::header::Layout;
use wide::u8x16;

const BLOCK: usize = 64;
/// Splitting stops at about this many marks, which then stay in the processor's cache.
const ENOUGH_MARKS: usize = 1 << 14;

/// Finds the marks: the separators and line breaks that are not in quotes.
struct Scanner<'a> {
    text: &'a [u8],
    separator: u8,
    at: usize,
    marks: usize,
    line_feeds: usize,
    has_quotes: bool,
    /// Whether the byte before `at` was a mark, a carriage return, or a closing quote, as 0 or 1.
    after_mark: u64,
    after_return: u64,
    after_quote: u64,
    /// All ones within quotes.
    in_quotes: u64,
}

/// Fills the grid with the regular lines at the start of `text`. There may be none.
pub(super) fn split(text: &[u8], layout: &Layout, separator: u8, grid: &mut Grid) {
    (grid.len, grid.stride, grid.breaks) = (0, 0, None);
    if !separator.is_ascii() || layout.cells.iter().any(|cell| *cell >= layout.width) {
        return;
    }
    grid.slots.clone_from(&layout.cells);
    grid.marks.resize(grid.marks.len().max(2 * BLOCK), 0);
    grid.marks[0] = u32::MAX;
    let mut scanner = Scanner::new(text, separator);
    // The pieces grow, so that little work is lost if an irregular line comes soon.
    let mut piece = 2 * BLOCK;
    loop {
        let goes_on = scanner.scan(piece, &mut grid.marks);
        if !take_lines(&scanner, layout, grid) || !goes_on {
            break;
        }
        piece = (4 * piece).min(256 * BLOCK);
    }
    grid.has_quotes = scanner.has_quotes;
}

/// Adds the scanned lines as rows, and tells whether all were regular.
fn take_lines(scanner: &Scanner<'_>, layout: &Layout, grid: &mut Grid) -> bool {
    let (text, marks) = (scanner.text, &grid.marks[..scanner.marks]);
    let byte_is = |byte: u8, mark: u32| text.get(mark as usize) == Some(&byte);
    if grid.stride == 0 {
        let Some(end) = marks.iter().position(|mark| byte_is(b'\n', *mark)) else { return true };
        let has_return = byte_is(b'\r', marks[end].wrapping_sub(1));
        (grid.stride, grid.record_end) = (end, end - usize::from(has_return));
    }
    let (stride, record_end, width) = (grid.stride, grid.record_end, layout.width);
    if record_end < width {
        return false;
    }
    let is_regular = |row: &[u32]| {
        let record = row[0].wrapping_add(1) as usize..row[record_end] as usize;
        byte_is(b'\n', row[stride])
            && byte_is(b'\r', row[stride].wrapping_sub(1)) == (record_end < stride)
            // Any cells past the last column are empty.
            && row[stride].wrapping_sub(row[width]) as usize == stride - width
            // The parser tells comments from rows.
            && !byte_is(b'#', record.start as u32)
            && !layout.is_filler(&text[record])
    };
    let (first, mut len) = (grid.len, grid.len);
    while len < scanner.line_feeds
        && marks.get(len * stride..=(len + 1) * stride).is_some_and(is_regular)
    {
        len += 1;
    }
    if len < scanner.line_feeds {
        // With line feeds left over, one of these rows may be two short lines.
        let is_one_line = |row: &usize| {
            !marks[row * stride + 1..(row + 1) * stride].iter().any(|mark| byte_is(b'\n', *mark))
        };
        len = first + (first..len).take_while(is_one_line).count();
    }
    grid.len = len;
    len == scanner.line_feeds
}

impl<'a> Scanner<'a> {
    fn new(text: &'a [u8], separator: u8) -> Self {
        Self {
            text,
            separator,
            at: 0,
            marks: 1,
            line_feeds: 0,
            has_quotes: false,
            after_mark: 1,
            after_return: 0,
            after_quote: 0,
            in_quotes: 0,
        }
    }

    /// Adds the marks in the next `bytes`, and tells whether it can go on after them.
    fn scan(&mut self, bytes: usize, marks: &mut Vec<u32>) -> bool {
        let (blocks, tail) = self.text[self.at..].as_chunks::<BLOCK>();
        for block in blocks.iter().take(bytes / BLOCK) {
            if !self.scan_block(block, u64::MAX, marks) || self.marks > ENOUGH_MARKS {
                return false;
            }
        }
        if blocks.len() >= bytes / BLOCK {
            return true;
        }
        let mut block = [0; BLOCK];
        block[..tail.len()].copy_from_slice(tail);
        self.scan_block(&block, (1 << tail.len()) - 1, marks);
        false
    }

    /// Looks at the bytes whose bits are in `valid`, and tells whether they were all regular.
    #[inline(always)]
    fn scan_block(&mut self, block: &[u8; BLOCK], mut valid: u64, marks: &mut Vec<u32>) -> bool {
        let (parts, _) = block.as_chunks::<16>();
        let parts: [u8x16; 4] = std::array::from_fn(|part| u8x16::from_array(parts[part]));
        let equal = |byte: u8| parts.map(|part| part.simd_eq(u8x16::splat(byte)));
        let (line_feeds, returns, quotes) = (bits(equal(b'\n')), equal(b'\r'), equal(b'"'));
        let mut found = bits(equal(self.separator)) | line_feeds;
        let any = |[a, b, c, d]: [u8x16; 4]| a | b | c | d;
        let rare = u64::from((any(returns) | any(quotes)).to_bitmask());
        if rare | self.in_quotes | self.after_return | self.after_quote != 0 {
            let (returns, quotes) = (bits(returns), bits(quotes));
            // A bit is set from an opening quote up to the byte before the closing one.
            let inside = [1, 2, 4, 8, 16, 32].iter().fold(quotes, |bits, by| bits ^ (bits << by));
            let inside = inside ^ self.in_quotes;
            let (opening, closing) = (quotes & inside, quotes & !inside);
            found = (found | returns) & !inside;
            let irregular = (inside & (line_feeds | returns))
                | (opening & !(found << 1 | self.after_mark))
                | ((closing << 1 | self.after_quote) & !found)
                | ((returns << 1 | self.after_return) & !line_feeds);
            valid &= !irregular & irregular.wrapping_sub(1);
            (self.after_return, self.after_quote) = (returns >> 63, closing >> 63);
            self.in_quotes = (inside >> 63).wrapping_neg();
            self.has_quotes |= quotes != 0;
        }
        self.after_mark = found >> 63;
        self.line_feeds += (line_feeds & valid).count_ones() as usize;
        if marks.len() < self.marks + BLOCK {
            marks.resize(marks.len() + 16 * BLOCK, 0);
        }
        self.marks += write_marks(found & valid, self.at as u32, &mut marks[self.marks..][..BLOCK]);
        self.at += BLOCK;
        valid == u64::MAX
    }
}

/// One bit for each byte of a comparison.
#[inline(always)]
fn bits(parts: [u8x16; 4]) -> u64 {
    parts.iter().rev().fold(0, |bits, part| bits << 16 | u64::from(part.to_bitmask()))
}

/// Writes the offset of each bit, and tells how many there are. It writes a few more than that,
/// because a loop that stopped at just the last bit would be mispredicted in most blocks.
#[inline(always)]
fn write_marks(mut bits: u64, offset: u32, marks: &mut [u32]) -> usize {
    let count = bits.count_ones() as usize;
    for group in marks.chunks_exact_mut(6).take(10) {
        for mark in group {
            *mark = offset + (bits | 1 << 63).trailing_zeros();
            bits &= bits.wrapping_sub(1);
        }
        if bits == 0 {
            return count;
        }
    }
    for mark in &mut marks[60..] {
        *mark = offset + bits.trailing_zeros();
        bits &= bits.wrapping_sub(1);
    }
    count
}
