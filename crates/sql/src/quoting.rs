//! Where the strings of a text are, when its dialect or its quotes cannot be trusted.

use std::ops::Range;

use memchr::{memchr, memchr_iter, memmem};

use crate::lexer::{Class, Lexer};
use crate::{Dialect, Encoding, hash};

/// How to read a text that the server has parsed, whichever dialect it parsed it in.
///
/// ```
/// use pgtally_sql::{Dialect, Reading};
///
/// let read = |sql: &str| Reading::of(sql.as_bytes(), Dialect::default(), false);
/// // With backslash escapes this string would never end, so the server used none.
/// assert_eq!(read(r"a LIKE $1 ESCAPE '\'").doubt, None);
/// assert!(!read(r"SELECT 'it\'s'").dialect.standard_conforming_strings);
/// assert_eq!(read(r"SELECT 'C:\' AS path").doubt, None);
/// assert_eq!(read(r"SELECT 'C:\' -- the dogs'").doubt, Some(7));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reading {
    /// The likely dialect, unless the text is valid only in another.
    pub dialect: Dialect,
    /// Where the first string begins that ends in different places in the dialects that are left.
    pub doubt: Option<usize>,
}

impl Reading {
    /// Discards each dialect in which `sql` has an unterminated string, or a backslash or a dollar
    /// sign outside any token, and compares the others. A `truncated` text may end anywhere.
    #[inline]
    pub fn of(sql: &[u8], likely: Dialect, truncated: bool) -> Self {
        if memchr(b'\\', sql).is_none() && sql.is_ascii() {
            return Self { dialect: likely, doubt: None };
        }
        Self::compare(sql, likely, truncated)
    }

    #[inline(never)]
    fn compare(sql: &[u8], likely: Dialect, truncated: bool) -> Self {
        if likely.encoding.has_two_backslashes() && second_backslash_may_escape_a_quote(sql) {
            return Self { dialect: likely, doubt: first_string(sql, likely) };
        }
        let all = dialects_that_can_differ(sql, likely);
        if all.len() == 1 {
            return Self { dialect: likely, doubt: None };
        }
        let can_parse = |dialect: &Dialect| {
            marks(sql, *dialect).all(|(mark, _)| match mark {
                Mark::String => true,
                Mark::Unterminated => truncated,
                Mark::Bare => false,
            })
        };
        let mut left: Vec<_> = all.iter().copied().filter(can_parse).collect();
        if left.is_empty() {
            left = all;
        }
        let differences = left[1..].iter().filter_map(|&other| difference(sql, left[0], other));
        Self { dialect: left[0], doubt: differences.min() }
    }
}

/// Where the first string of `sql` begins. Before it, no stray quote can have made names of a value.
pub fn first_string(sql: &[u8], dialect: Dialect) -> Option<usize> {
    marks(sql, dialect).next().map(|(_, token)| token.start)
}

/// Where the first backslash outside any token is, which in a script begins a command of psql's.
pub fn first_bare_backslash(sql: &[u8], dialect: Dialect) -> Option<usize> {
    marks(sql, dialect).map(|(_, token)| token.start).find(|&start| sql[start] == b'\\')
}

/// Whether a string never ends, or ends against a word as in `'O'Brien, D'Arcy'`.
pub fn has_stray_quote(sql: &[u8], dialect: Dialect, truncated: bool) -> bool {
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    marks(sql, dialect).any(|(mark, token)| match mark {
        Mark::String => sql.get(token.end).is_some_and(is_in_word),
        Mark::Unterminated => !truncated,
        Mark::Bare => true,
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mark {
    String,
    /// A string, a quoted name or a comment that never ends, or a parameter or a dollar tag that
    /// the end of the text has cut in two.
    Unterminated,
    /// A backslash or a dollar sign that belongs to no token, which the server never accepts.
    Bare,
}

/// The tokens that show how a dialect reads the quotes of `sql`.
fn marks(sql: &[u8], dialect: Dialect) -> impl Iterator<Item = (Mark, Range<usize>)> {
    let mut lexer = Lexer::before(sql, 0, dialect);
    std::iter::from_fn(move || {
        loop {
            lexer.advance();
            let mark = match lexer.token.class {
                Class::End => return None,
                Class::String if lexer.unterminated => Mark::Unterminated,
                Class::String => Mark::String,
                Class::Operator
                    if lexer.token.hash == hash::symbol(b'$')
                        && lexer.letters_end(lexer.token.end) == sql.len() =>
                {
                    Mark::Unterminated
                }
                Class::Operator if [b'\\', b'$'].map(hash::symbol).contains(&lexer.token.hash) => {
                    Mark::Bare
                }
                _ => continue,
            };
            return Some((mark, lexer.token.range()));
        }
    })
}

/// Where the first string begins on which two dialects disagree.
fn difference(sql: &[u8], one: Dialect, other: Dialect) -> Option<usize> {
    let (mut one, mut other) = (marks(sql, one), marks(sql, other));
    loop {
        let pair = [one.next(), other.next()];
        if pair[0] != pair[1] || pair[0].is_none() {
            return pair.into_iter().flatten().map(|(_, token)| token.start).min();
        }
    }
}

fn second_backslash_may_escape_a_quote(sql: &[u8]) -> bool {
    sql.windows(3).any(|bytes| matches!(bytes, [0x81, 0x5f, b'\'' | b'\\']))
}

/// `likely` first, and then the dialects that could end a string of `sql` elsewhere.
fn dialects_that_can_differ(sql: &[u8], likely: Dialect) -> Vec<Dialect> {
    // A quote can be escaped only by the byte before it.
    let escaped_quote = memmem::find(sql, b"\\'").is_some();
    let dollar_quote =
        || memchr_iter(b'$', sql).any(|at| !sql.get(at + 1).is_some_and(u8::is_ascii_digit));
    // No character of any encoding holds a byte below `0`, and letters are read alike in all.
    let hidden_symbol = || {
        sql.windows(2).any(|pair| {
            !pair[0].is_ascii()
                && pair[1] > b'9'
                && pair[1].is_ascii()
                && !pair[1].is_ascii_alphabetic()
        })
    };

    let mut all = vec![likely];
    if !sql.is_ascii() && (escaped_quote || dollar_quote()) && hidden_symbol() {
        let others =
            Encoding::one_of_each_layout().filter(|other| !other.lexes_like(likely.encoding));
        all.extend(others.map(|encoding| Dialect { encoding, ..likely }));
    }
    if escaped_quote {
        let standard_conforming_strings = !likely.standard_conforming_strings;
        let flipped = |one: &Dialect| Dialect { standard_conforming_strings, ..*one };
        // Right after `likely`, since the wrong encoding would garble names.
        all.splice(1..1, all.iter().map(flipped).collect::<Vec<_>>());
    }
    all
}
