//! Delimits, folds and hashes eight bytes at a time.

use std::ops::Range;

use crate::hash;

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
const HIGH_BITS: u64 = 0x80 * EACH_BYTE;
/// Longer strings are left to `memchr`.
const SHORT_STRING_CHUNKS: usize = 6;

/// Up to 16 bytes that are likely to come again, and the hash of the name in them.
pub(super) struct Repeat {
    bytes: u128,
    mask: u128,
    pub(super) length: usize,
    pub(super) hash: u64,
}

impl Repeat {
    /// It is nowhere.
    pub(super) const NONE: Self = Self { bytes: 1, mask: 0, length: 0, hash: 0 };

    #[inline(always)]
    pub(super) fn new(sql: &[u8], range: Range<usize>, hash: u64) -> Self {
        match (sql[range.start..].first_chunk(), range.len()) {
            (Some(&bytes), length @ 1..=16) => {
                let mask = u128::MAX >> (128 - 8 * length);
                Self { bytes: u128::from_le_bytes(bytes) & mask, mask, length, hash }
            }
            _ => Self::NONE,
        }
    }

    #[inline(always)]
    pub(super) fn is_at(&self, sql: &[u8], at: usize) -> bool {
        sql[at..]
            .first_chunk()
            .is_some_and(|&bytes| u128::from_le_bytes(bytes) & self.mask == self.bytes)
    }
}

/// Where a string ends that every dialect reads alike, and that no further piece can follow.
#[inline(always)]
pub(super) fn short_string_end(sql: &[u8], quote: usize) -> Option<usize> {
    let (chunks, _) = sql.get(quote + 1..)?.as_chunks();
    for (index, &chunk) in chunks.iter().take(SHORT_STRING_CHUNKS).enumerate() {
        let chunk = u64::from_le_bytes(chunk);
        let stops = bytes_equal(chunk, b'\'') | bytes_equal(chunk, b'\\');
        if stops != 0 {
            let end = quote + 1 + 8 * index + stops.trailing_zeros() as usize / 8;
            let is_whole = matches!(
                sql[end..],
                [b'\'', b',' | b')' | b':' | b';', ..] | [b'\'', b' ', b'A'..=b'z', ..]
            );
            return is_whole.then_some(end + 1);
        }
    }
    None
}

/// Hashes up to the first byte that `classify` marks, and gives its place and the hash.
/// Past the end of `sql` come zeros, which `classify` must mark.
#[inline(always)]
pub(super) fn hash_until(
    sql: &[u8],
    start: usize,
    classify: fn(u64) -> (u64, u64),
) -> (usize, u64) {
    let (mut rest, mut state) = (sql.get(start..).unwrap_or_default(), hash::NAME);
    let (stops, bytes) = loop {
        let Some((&chunk, after)) = rest.split_first_chunk() else {
            break classify(last_bytes(sql, rest.len()));
        };
        match classify(u64::from_le_bytes(chunk)) {
            (0, bytes) => (rest, state) = (after, hash::mix(state, bytes)),
            last => break last,
        }
    };
    let before_stop = (stops ^ (stops - 1)) >> 8;
    (
        sql.len() - rest.len() + stops.trailing_zeros() as usize / 8,
        hash::mix(state, bytes & before_stop),
    )
}

/// The last `count` bytes, fewer than eight.
#[inline(always)]
fn last_bytes(sql: &[u8], count: usize) -> u64 {
    let last_eight = match sql.last_chunk() {
        Some(&chunk) => u64::from_le_bytes(chunk),
        None => sql.iter().fold(0, |chunk, &byte| chunk >> 8 | u64::from(byte) << 56),
    };
    last_eight >> 8 >> (56 - 8 * count)
}

/// Marks `byte`. A borrow can mark others, but only after it.
#[inline(always)]
fn bytes_equal(chunk: u64, byte: u8) -> u64 {
    let difference = chunk ^ (u64::from(byte) * EACH_BYTE);
    difference.wrapping_sub(EACH_BYTE) & !difference & HIGH_BITS
}

/// Marks all but ASCII letters, digits and underscores, and folds the letters.
#[inline(always)]
pub(super) fn word_bytes(chunk: u64) -> (u64, u64) {
    let ascii = chunk & !HIGH_BITS;
    let letters = within(ascii | (0x20 * EACH_BYTE), b'a', b'z');
    let inside = letters | within(ascii, b'0', b'9') | within(ascii, b'_', b'_');
    ((!inside | chunk) & HIGH_BITS, chunk | ((letters & HIGH_BITS) >> 2))
}

/// Marks the quote, the few bytes below it and all but ASCII. A borrow can mark others, but only
/// after one of those.
#[inline(always)]
pub(super) fn quoted_bytes(chunk: u64) -> (u64, u64) {
    ((chunk.wrapping_sub(u64::from(b'"' + 1) * EACH_BYTE) | chunk) & HIGH_BITS, chunk)
}

/// Sets the high bit of each byte of `ascii` that is from `low` to `high`. The other bits are noise.
#[inline(always)]
const fn within(ascii: u64, low: u8, high: u8) -> u64 {
    let at_least_low = ascii + (0x80 - low as u64) * EACH_BYTE;
    let above_high = ascii + (0x7f - high as u64) * EACH_BYTE;
    at_least_low ^ above_high
}
