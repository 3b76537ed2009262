//! Words that are more than ASCII letters and digits, and the prefixes of strings.

use memchr::memchr;

use super::{Class, Lexer};
use crate::hash::NameHasher;
use crate::keyword::Keyword;
use crate::name;

impl Lexer<'_> {
    /// Where the letters, digits and underscores from `at` on end.
    pub(crate) fn letters_end(&self, mut at: usize) -> usize {
        loop {
            match self.byte(at) {
                b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' => at += 1,
                0x80.. => at += self.dialect.encoding.step(&self.sql[at..]),
                _ => return at,
            }
        }
    }

    #[inline(never)]
    pub(super) fn word(&mut self, start: usize) {
        match self.sql[start..] {
            [b'e' | b'E', b'\'', ..] => return self.string(start + 1, true),
            [b'n' | b'N', b'\'', ..] => return self.plain_string(start + 1),
            [b'b' | b'B' | b'x' | b'X', b'\'', ..] => return self.string(start + 1, false),
            [b'u' | b'U', b'&', b'"', ..] => return self.quoted_name(start, start + 2),
            [b'u' | b'U', b'&', b'\'', ..] => {
                self.string(start + 2, false);
                return self.take_uescape();
            }
            _ => {}
        }
        let mut end = self.letters_end(start);
        while self.byte(end) == b'$' {
            end = self.letters_end(end + 1);
        }
        let hash = self.hash_name(start, end);
        self.token.keyword = Keyword::of(hash);
        self.found(Class::Word, end, hash);
    }

    #[inline(never)]
    pub(super) fn quoted_name(&mut self, start: usize, quote: usize) {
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
