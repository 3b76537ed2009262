//! Strings, numbers and parameters.

use memchr::{memchr, memchr2, memmem};

use super::{Class, Lexer, trivia};
use crate::hash;

impl Lexer<'_> {
    /// The value of the current token, if it is an integer of any radix that fits.
    pub(crate) fn integer(&self) -> Option<u32> {
        if self.token.class != Class::Number {
            return None;
        }
        let (radix, digits) = match &self.sql[self.token.range()] {
            [b'0', b'x' | b'X', digits @ ..] => (16, digits),
            [b'0', b'o' | b'O', digits @ ..] => (8, digits),
            [b'0', b'b' | b'B', digits @ ..] => (2, digits),
            digits => (10, digits),
        };
        digits.iter().filter(|&&digit| digit != b'_').try_fold(0_u32, |value, &digit| {
            value.checked_mul(radix)?.checked_add(char::from(digit).to_digit(radix)?)
        })
    }

    /// Letters that follow a number are part of it: the server rejects them, and they may be the
    /// rest of an unquoted key.
    #[inline(never)]
    pub(super) fn number(&mut self, start: usize) {
        let mut at = self.digits_end(start);
        if self.byte(at) == b'.' && self.byte(at + 1) != b'.' {
            at = self.digits_end(at + 1);
        }
        if matches!(self.sql[at - 1..], [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..])
            && !matches!(self.byte(start + 1), b'x' | b'X')
        {
            at = self.digits_end(at + 1);
        }
        self.found(Class::Number, at, hash::CONSTANT);
    }

    /// A parameter, a dollar-quoted string or a stray `$`.
    #[inline(never)]
    pub(super) fn dollar(&mut self, start: usize) {
        if self.byte(start + 1).is_ascii_digit() {
            return self.found(Class::Parameter, self.digits_end(start + 1), hash::CONSTANT);
        }
        let body = self.letters_end(start + 1) + 1;
        if self.byte(body - 1) != b'$' {
            return self.found(Class::Operator, start + 1, hash::symbol(b'$'));
        }
        let tag = &self.sql[start..body];
        match memmem::find(&self.sql[body..], tag) {
            Some(length) => self.found(Class::String, body + length + tag.len(), hash::CONSTANT),
            None => self.unterminated(),
        }
    }

    pub(super) fn plain_string(&mut self, quote: usize) {
        self.string(quote, !self.dialect.standard_conforming_strings);
    }

    /// A string in single quotes, with all its pieces.
    #[inline(never)]
    pub(super) fn string(&mut self, mut quote: usize, backslash_escapes: bool) {
        loop {
            let Some(end) = self.piece_end(quote + 1, backslash_escapes) else {
                return self.unterminated();
            };
            match trivia::continuation(self.sql, end) {
                Some(next) => quote = next,
                None => return self.found(Class::String, end, hash::CONSTANT),
            }
        }
    }

    /// Adds a following `UESCAPE 'c'` to the current token.
    pub(super) fn take_uescape(&mut self) {
        let word = trivia::skip(self.sql, self.token.end);
        let word_end = self.letters_end(word);
        if !self.sql[word..word_end].eq_ignore_ascii_case(b"uescape") {
            return;
        }
        let quote = trivia::skip(self.sql, word_end);
        if let [b'\'', escape, b'\'', rest @ ..] = &self.sql[quote..]
            && *escape != b'\''
            && rest.first() != Some(&b'\'')
        {
            self.token.end = quote + 3;
        }
    }

    fn piece_end(&mut self, mut at: usize, backslash_escapes: bool) -> Option<usize> {
        loop {
            let rest = self.sql.get(at..)?;
            at += if !backslash_escapes && !self.dialect.unsettled {
                memchr(b'\'', rest)?
            } else if self.dialect.encoding.hides_ascii() && !self.dialect.unsettled {
                self.quote_or_backslash_character(rest)?
            } else {
                memchr2(b'\'', b'\\', rest)?
            };
            match self.sql[at..] {
                [b'\'', b'\'', ..] => at += 2,
                [b'\'', ..] => return Some(at + 1),
                _ if self.dialect.unsettled => {
                    self.gave_up = true;
                    return None;
                }
                _ => at += 1 + self.dialect.encoding.step(&self.sql[at + 1..]),
            }
        }
    }

    fn quote_or_backslash_character(&self, text: &[u8]) -> Option<usize> {
        let mut at = 0;
        while !matches!(text.get(at)?, b'\'' | b'\\') {
            at += self.dialect.encoding.step(&text[at..]);
        }
        Some(at)
    }

    #[inline(always)]
    fn digits_end(&self, mut at: usize) -> usize {
        while self.byte(at).is_ascii_digit() {
            at += 1;
        }
        if self.byte(at) < b'A' { at } else { self.letters_end(at) }
    }
}
