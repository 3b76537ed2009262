//! The tokens that most SQL is made of.

use super::chunk::{Repeat, hash_until, quoted_bytes, short_string_end, word_bytes};
use super::{Class, Token, is_operator};
use crate::hash;
use crate::keyword::{Keyword, SIZED_TYPE};
use crate::term_filter::TermEnd;

const WORD: u16 = 1;
const QUOTED: u16 = 1 << 1;
const DOT: u16 = 1 << 2;
const COMMA: u16 = 1 << 3;
const DIGIT: u16 = 1 << 4;
const OPERATOR: u16 = 1 << 5;
const BRACKET: u16 = 1 << 6;
const STRING: u16 = 1 << 7;
const DOLLAR: u16 = 1 << 8;
const SPACE: u16 = 1 << 9;

/// What each byte starts. Tests of bits are predicted better than the jump that a `match` becomes.
static STARTS: [u16; 256] = {
    let mut starts = [0; 256];
    let mut byte = 0;
    while byte < 128 {
        starts[byte as usize] = match byte {
            b'a'..=b'z' | b'A'..=b'Z' | b'_' => WORD,
            b'"' => QUOTED,
            b'.' => DOT,
            b',' => COMMA,
            b'0'..=b'9' => DIGIT,
            b'=' | b'<' | b'>' | b'*' => OPERATOR,
            b'(' | b')' => BRACKET,
            b'\'' => STRING,
            b'$' => DOLLAR,
            b' ' | b'\t'..=b'\r' => SPACE,
            _ => 0,
        };
        byte += 1;
    }
    starts
};

/// How far `hash_names` has come.
pub(crate) struct Run {
    pub(crate) end: usize,
    pub(crate) hash: u64,
    pub(crate) last: Class,
    pub(crate) has_comma: bool,
    /// The last name that is not a qualifier.
    pub(crate) name: TermEnd,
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
        let starts = STARTS[usize::from(first)];
        let is = |form: u16| starts & form != 0;
        return Some(if is(WORD) {
            let (end, hash) = hash_until(sql, start, word_bytes);
            if matches!(byte(end), b'\'' | b'&' | b'$' | 0x80..) {
                return None;
            }
            visit(Token { keyword: Keyword::of(hash), ..token(Class::Word, end, hash) })
        } else if is(QUOTED) {
            let (end, hash) = hash_until(sql, start + 1, quoted_bytes);
            if byte(end) != b'"' || byte(end + 1) == b'"' {
                return None;
            }
            visit(token(Class::Word, end + 1, hash))
        } else if is(DOT) && !byte(start + 1).is_ascii_digit() {
            visit(symbol(Class::Dot))
        } else if is(COMMA) {
            visit(symbol(Class::Comma))
        } else if is(DIGIT) {
            visit(token(Class::Number, digits_end()?, hash::CONSTANT))
        } else if is(OPERATOR) && !is_operator(byte(start + 1)) {
            visit(symbol(Class::Operator))
        } else if is(BRACKET) {
            visit(symbol(if first == b'(' { Class::Open } else { Class::Close }))
        } else if is(STRING) {
            visit(token(Class::String, short_string_end(sql, start)?, hash::CONSTANT))
        } else if is(DOLLAR) && byte(start + 1).is_ascii_digit() {
            visit(token(Class::Parameter, digits_end()?, hash::CONSTANT))
        } else if is(SPACE) {
            (start, first) = (start + 1, byte(start + 1));
            continue;
        } else if start == sql.len() {
            visit(token(Class::End, start, 0))
        } else if matches!(first, b'<' | b'>')
            && byte(start + 1) == b'='
            && !is_operator(byte(start + 2))
        {
            visit(token(Class::Operator, start + 2, hash::mix(hash::symbol(first), b'='.into())))
        } else if first == b';' {
            visit(symbol(Class::Semicolon))
        } else if first == b':' && byte(start + 1) == b':' {
            visit(token(Class::Cast, start + 2, hash::mix(hash::symbol(first), 0)))
        } else {
            return None;
        });
    }
}

/// Hashes on through names joined by dots and commas, as the walk would: ORMs write long runs of
/// them. `run` starts just after a dot or a comma. At most one name is read in vain.
#[inline(never)]
pub(crate) fn hash_names(sql: &[u8], run: &mut Run) {
    let starts = |at: usize| sql.get(at).map_or(0, |&byte| STARTS[usize::from(byte)]);
    let (mut at, mut state, mut starts_item) = (run.end, run.hash, run.last == Class::Comma);
    let mut qualifier = Repeat::NONE;
    loop {
        let (end, name) = if sql.get(at) == Some(&b'"') {
            match hash_until(sql, at + 1, quoted_bytes) {
                (end, name) if sql.get(end) == Some(&b'"') => (end + 1, name),
                _ => return,
            }
        } else if starts(at) & SPACE != 0 {
            at += 1;
            continue;
        } else if starts(at) & WORD != 0 {
            match hash_until(sql, at, word_bytes) {
                (_, name) if starts_item && Keyword::of(name) != Keyword::Other => return,
                found => found,
            }
        } else {
            return;
        };
        state = hash::mix(state, name);
        let next = starts(end);
        if next & DOT != 0 && starts(end + 1) & DIGIT == 0 {
            if starts_item && run.has_comma {
                qualifier = Repeat::new(sql, run.end..end + 1, name);
            }
            (state, starts_item) = (hash::mix(state, hash::symbol(b'.')), false);
            (run.end, run.hash, run.last) = (end + 1, state, Class::Dot);
        } else if next & COMMA != 0 {
            (state, starts_item) = (hash::mix(state, hash::symbol(b',')), true);
            *run = Run {
                end: end + 1,
                hash: state,
                last: Class::Comma,
                has_comma: true,
                name: TermEnd::name(name),
            };
            // Most items start as the one before did, with its table's name.
            if qualifier.is_at(sql, end + 1) {
                state = hash::mix(hash::mix(state, qualifier.hash), hash::symbol(b'.'));
                (at, starts_item) = (end + 1 + qualifier.length, false);
                continue;
            }
        } else {
            if next & (SPACE | BRACKET) != 0 && !Keyword::of(name).is(SIZED_TYPE) {
                (run.end, run.hash, run.last, run.name) =
                    (end, state, Class::Word, TermEnd::name(name));
            }
            return;
        }
        at = end + 1;
    }
}
