//! Keywords and names. The common ones are delimited, folded and hashed eight bytes at a time.

use memchr::memchr;

use super::{Class, Lexer};
use crate::hash::{self, NameHasher};
use crate::keyword::Keyword;
use crate::name;

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
const HIGH_BITS: u64 = 0x80 * EACH_BYTE;

impl Lexer<'_> {
    #[inline(always)]
    pub(super) fn word(&mut self, start: usize) {
        let (end, hash) = self.hash_until(start, |chunk| {
            let ascii = chunk & !HIGH_BITS;
            let letters = within(ascii | (0x20 * EACH_BYTE), b'a', b'z');
            let inside = letters | within(ascii, b'0', b'9') | within(ascii, b'_', b'_');
            ((!inside | chunk) & HIGH_BITS, chunk | (letters >> 2))
        });
        if matches!(self.byte(end), b'\'' | b'&' | b'$' | 0x80..) {
            return self.unusual_word(start, end);
        }
        self.token.keyword = Keyword::of(hash);
        self.found(Class::Word, end, hash);
    }

    #[inline(always)]
    pub(super) fn quoted_name(&mut self, start: usize) {
        let (end, hash) = self.hash_until(start + 1, |chunk| {
            let ascii = chunk & !HIGH_BITS;
            ((within(ascii, 0, b'"') | chunk) & HIGH_BITS, chunk)
        });
        if self.byte(end) != b'"' || self.byte(end + 1) == b'"' {
            return self.unusual_quoted_name(start, start);
        }
        self.found(Class::Word, end + 1, hash);
    }

    /// Where the letters, digits and underscores from `at` on end.
    pub(super) fn letters_end(&self, mut at: usize) -> usize {
        loop {
            match self.byte(at) {
                b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' => at += 1,
                0x80.. => at += self.dialect.encoding.step(&self.sql[at..]),
                _ => return at,
            }
        }
    }

    /// Hashes up to the first byte that `classify` marks, and says where that is. `classify` also
    /// gives the bytes as they count, and must mark a zero, which stands for the end of the input.
    #[inline(always)]
    fn hash_until(&self, mut at: usize, classify: impl Fn(u64) -> (u64, u64)) -> (usize, u64) {
        let mut state = hash::NAME;
        loop {
            let (stops, bytes) = classify(self.chunk(at));
            if stops != 0 {
                let before_stop = (stops ^ (stops - 1)) >> 8;
                return (
                    at + stops.trailing_zeros() as usize / 8,
                    hash::mix(state, bytes & before_stop),
                );
            }
            state = hash::mix(state, bytes);
            at += 8;
        }
    }

    #[inline(always)]
    fn chunk(&self, at: usize) -> u64 {
        let rest = &self.sql[at..];
        match rest.first_chunk() {
            Some(chunk) => u64::from_le_bytes(*chunk),
            None => rest.iter().rfold(0, |chunk, &byte| chunk << 8 | u64::from(byte)),
        }
    }

    /// The prefix of a string, or a word that is not all ASCII letters and digits.
    #[inline(never)]
    fn unusual_word(&mut self, start: usize, mut end: usize) {
        match self.sql[start..] {
            [b'e' | b'E', b'\'', ..] => return self.string(end, true),
            [b'n' | b'N', b'\'', ..] => return self.plain_string(end),
            [b'b' | b'B' | b'x' | b'X', b'\'', ..] => return self.string(end, false),
            [b'u' | b'U', b'&', b'"', ..] => return self.unusual_quoted_name(start, start + 2),
            [b'u' | b'U', b'&', b'\'', ..] => {
                self.string(start + 2, false);
                return self.take_uescape();
            }
            _ => {}
        }
        end = self.letters_end(end);
        while self.byte(end) == b'$' {
            end = self.letters_end(end + 1);
        }
        let hash = self.hash_name(start, end);
        self.token.keyword = Keyword::of(hash);
        self.found(Class::Word, end, hash);
    }

    #[inline(never)]
    fn unusual_quoted_name(&mut self, start: usize, quote: usize) {
        let mut end = quote;
        while self.byte(end) == b'"' {
            match memchr(b'"', &self.sql[end + 1..]) {
                Some(length) => end += length + 2,
                None => return self.unterminated(),
            }
        }
        self.token.end = end;
        if quote != start {
            self.take_uescape();
        }
        self.found(Class::Word, self.token.end, self.hash_name(start, self.token.end));
    }

    fn hash_name(&self, start: usize, end: usize) -> u64 {
        let mut hasher = NameHasher::new();
        name::in_utf8(&self.sql[start..end], self.dialect.encoding, |byte| hasher.push(byte));
        hasher.finish()
    }
}

/// The high bit of each byte of `ascii` that is from `low` to `high`.
#[inline(always)]
const fn within(ascii: u64, low: u8, high: u8) -> u64 {
    let at_least_low = ascii + (0x80 - low as u64) * EACH_BYTE;
    let above_high = ascii + (0x7f - high as u64) * EACH_BYTE;
    at_least_low & !above_high & HIGH_BITS
}
