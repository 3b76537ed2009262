//! The tokens that most SQL is made of. Words are delimited, folded and hashed eight bytes at a time.

use super::{Class, Token, is_operator};
use crate::hash;
use crate::keyword::{Keyword, SIZED_TYPE};

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
const HIGH_BITS: u64 = 0x80 * EACH_BYTE;
/// Longer strings are left to `memchr`.
const SHORT_STRING_CHUNKS: usize = 6;

/// How far `hash_names` has come.
pub(crate) struct Run {
    pub(crate) end: usize,
    pub(crate) hash: u64,
    pub(crate) last: Class,
    pub(crate) has_comma: bool,
}

/// Gives `visit` the next token from `start` on, if it has a simple form and no comment comes first.
///
/// Each form has a call of its own, so that an inlined `visit` is compiled for just that form.
#[inline(always)]
pub(crate) fn common_token<R>(
    sql: &[u8],
    from: usize,
    mut visit: impl FnMut(Token) -> R,
) -> Option<R> {
    let byte = |at: usize| sql.get(at).copied().unwrap_or(0);
    let (mut start, mut first) = (from, byte(from));
    if first == b' ' {
        (start, first) = (from + 1, byte(from + 1));
    }
    loop {
        let token = |class, end, hash| Token {
            class,
            keyword: Keyword::Other,
            spaced: start > from,
            start,
            end,
            hash,
        };
        let symbol = |class| token(class, start + 1, hash::symbol(first));
        let digits_end = || {
            let mut end = start + 1;
            while byte(end).is_ascii_digit() {
                end += 1;
            }
            (byte(end) < b'A' && byte(end) != b'.').then_some(end)
        };
        return Some(match first {
            b'a'..=b'z' | b'A'..=b'Z' | b'_' => {
                let (end, hash) = hash_until(sql, start, word_bytes);
                if matches!(byte(end), b'\'' | b'&' | b'$' | 0x80..) {
                    return None;
                }
                visit(Token { keyword: Keyword::of(hash), ..token(Class::Word, end, hash) })
            }
            b'"' => {
                let (end, hash) = hash_until(sql, start + 1, quoted_bytes);
                if byte(end) != b'"' || byte(end + 1) == b'"' {
                    return None;
                }
                visit(token(Class::Word, end + 1, hash))
            }
            b'\'' => visit(token(Class::String, short_string_end(sql, start)?, hash::CONSTANT)),
            b'0'..=b'9' => visit(token(Class::Number, digits_end()?, hash::CONSTANT)),
            b'$' if byte(start + 1).is_ascii_digit() => {
                visit(token(Class::Parameter, digits_end()?, hash::CONSTANT))
            }
            b'.' if !byte(start + 1).is_ascii_digit() => visit(symbol(Class::Dot)),
            b',' => visit(symbol(Class::Comma)),
            b'(' => visit(symbol(Class::Open)),
            b')' => visit(symbol(Class::Close)),
            b';' => visit(symbol(Class::Semicolon)),
            b'=' | b'*' | b'<' | b'>' if !is_operator(byte(start + 1)) => {
                visit(symbol(Class::Operator))
            }
            b':' if byte(start + 1) == b':' => {
                visit(token(Class::Cast, start + 2, hash::mix(hash::symbol(first), 0)))
            }
            b' ' | b'\t'..=b'\r' => {
                (start, first) = (start + 1, byte(start + 1));
                continue;
            }
            _ if start == sql.len() => visit(token(Class::End, start, 0)),
            _ => return None,
        });
    }
}

/// Hashes on through names joined by dots and commas, as the walk would: ORMs write long runs of
/// them. `run` starts just after a dot or a comma. At most one name is read in vain.
#[inline(never)]
pub(crate) fn hash_names(sql: &[u8], run: &mut Run) {
    let (mut at, mut state, mut starts_item) = (run.end, run.hash, run.last == Class::Comma);
    loop {
        if sql.get(at) == Some(&b' ') {
            at += 1;
        }
        let (end, name) = match sql.get(at) {
            Some(b'"') => match hash_until(sql, at + 1, quoted_bytes) {
                (end, name) if sql.get(end) == Some(&b'"') => (end + 1, name),
                _ => return,
            },
            Some(b'a'..=b'z' | b'A'..=b'Z' | b'_') => match hash_until(sql, at, word_bytes) {
                (_, name) if starts_item && Keyword::of(name) != Keyword::Other => return,
                found => found,
            },
            _ => return,
        };
        state = hash::mix(state, name);
        match sql.get(end) {
            Some(b'.') if !sql.get(end + 1).is_some_and(u8::is_ascii_digit) => {
                (state, starts_item) = (hash::mix(state, hash::symbol(b'.')), false);
                (run.end, run.hash, run.last) = (end + 1, state, Class::Dot);
            }
            Some(b',') => {
                (state, starts_item) = (hash::mix(state, hash::symbol(b',')), true);
                *run = Run { end: end + 1, hash: state, last: Class::Comma, has_comma: true };
            }
            Some(b' ' | b')') if !Keyword::of(name).is(SIZED_TYPE) => {
                (run.end, run.hash, run.last) = (end, state, Class::Word);
                return;
            }
            _ => return,
        }
        at = end + 1;
    }
}

/// Where a string ends that every dialect reads alike, and that no further piece can follow.
#[inline(always)]
fn short_string_end(sql: &[u8], quote: usize) -> Option<usize> {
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
fn hash_until(sql: &[u8], start: usize, classify: fn(u64) -> (u64, u64)) -> (usize, u64) {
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
fn word_bytes(chunk: u64) -> (u64, u64) {
    let ascii = chunk & !HIGH_BITS;
    let letters = within(ascii | (0x20 * EACH_BYTE), b'a', b'z');
    let inside = letters | within(ascii, b'0', b'9') | within(ascii, b'_', b'_');
    ((!inside | chunk) & HIGH_BITS, chunk | ((letters & HIGH_BITS) >> 2))
}

/// Marks the quote, the few bytes below it and all but ASCII. A borrow can mark others, but only
/// after one of those.
#[inline(always)]
fn quoted_bytes(chunk: u64) -> (u64, u64) {
    ((chunk.wrapping_sub(u64::from(b'"' + 1) * EACH_BYTE) | chunk) & HIGH_BITS, chunk)
}

/// Sets the high bit of each byte of `ascii` that is from `low` to `high`. The other bits are noise.
#[inline(always)]
const fn within(ascii: u64, low: u8, high: u8) -> u64 {
    let at_least_low = ascii + (0x80 - low as u64) * EACH_BYTE;
    let above_high = ascii + (0x7f - high as u64) * EACH_BYTE;
    at_least_low ^ above_high
}
