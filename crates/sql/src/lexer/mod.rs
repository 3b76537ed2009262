//! PostgreSQL's lexical grammar, for any bytes: nothing is an error, and nothing is copied.

mod literal;
mod trivia;
mod word;

use std::ops::Range;

pub(crate) use trivia::comments;

use crate::keyword::Keyword;
use crate::{Dialect, hash};

/// A position in SQL, and the token there. To look ahead, advance a copy.
#[derive(Clone, Copy)]
pub(crate) struct Lexer<'a> {
    pub(crate) sql: &'a [u8],
    pub(crate) dialect: Dialect,
    pub(crate) token: Token,
    /// Where the first comment that was passed starts.
    pub(crate) first_comment: usize,
    /// A string was met whose end is unknown (`Dialect::unsettled`), and took all the rest.
    pub(crate) gave_up: bool,
    /// Up to here every byte is a sign that a longer operator gave back.
    signs_until: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Token {
    pub(crate) class: Class,
    /// `Other` for all but unquoted keywords.
    pub(crate) keyword: Keyword,
    /// Whitespace or a comment comes before it.
    pub(crate) spaced: bool,
    pub(crate) start: usize,
    pub(crate) end: usize,
    /// The same for all spellings of the token, and for all literals.
    pub(crate) hash: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// A keyword or a name, quoted or not.
    Word,
    /// A string of any form, or anything unterminated.
    String,
    Number,
    Parameter,
    /// A lone `+` or `-`.
    Sign,
    /// Also any byte that has no meaning in SQL.
    Operator,
    /// `::`
    Cast,
    Dot,
    Comma,
    Open,
    Close,
    OpenSquare,
    CloseSquare,
    Semicolon,
    End,
}

impl Token {
    pub(crate) fn range(&self) -> Range<usize> {
        self.start..self.end
    }

    pub(crate) fn is_equals(&self) -> bool {
        self.hash == hash::symbol(b'=')
    }

    pub(crate) fn ends_statement(&self) -> bool {
        matches!(self.class, Class::Semicolon | Class::End)
    }
}

impl<'a> Lexer<'a> {
    /// At the first token from `offset` on.
    #[inline]
    pub(crate) fn new(sql: &'a [u8], offset: usize, dialect: Dialect) -> Self {
        let token = Token {
            class: Class::End,
            keyword: Keyword::Other,
            spaced: false,
            start: offset,
            end: offset,
            hash: 0,
        };
        let mut lexer =
            Self { sql, dialect, token, first_comment: usize::MAX, gave_up: false, signs_until: 0 };
        lexer.advance();
        lexer
    }

    /// The token after the current one.
    pub(crate) fn peek(&self) -> Token {
        let mut ahead = *self;
        ahead.advance();
        ahead.token
    }

    #[inline(never)]
    pub(crate) fn advance(&mut self) {
        self.advance_inline();
    }

    #[inline(always)]
    pub(crate) fn advance_inline(&mut self) {
        let mut at = self.token.end;
        self.token.keyword = Keyword::Other;
        self.token.spaced = false;
        loop {
            self.token.start = at;
            let Some(&byte) = self.sql.get(at) else {
                return self.found(Class::End, at, 0);
            };
            let class = match byte {
                b' ' | b'\t'..=b'\r' => {
                    self.token.spaced = true;
                    at += 1;
                    continue;
                }
                b'a'..=b'z' | b'A'..=b'Z' | b'_' | 0x80.. => return self.word(at),
                b'"' => return self.quoted_name(at),
                b'0'..=b'9' => return self.number(at),
                b'\'' => return self.plain_string(at),
                b'$' => return self.dollar(at),
                b'.' if self.byte(at + 1).is_ascii_digit() => return self.number(at),
                b'.' => Class::Dot,
                b',' => Class::Comma,
                b'(' => Class::Open,
                b')' => Class::Close,
                b'[' => Class::OpenSquare,
                b']' => Class::CloseSquare,
                b';' => Class::Semicolon,
                b':' if self.byte(at + 1) == b':' => {
                    return self.found(Class::Cast, at + 2, hash::mix(hash::symbol(b':'), 0));
                }
                b'-' | b'/' if trivia::starts_comment(&self.sql[at..]) => {
                    let Some(end) = trivia::comment_end(self.sql, at) else {
                        return self.unterminated();
                    };
                    self.first_comment = self.first_comment.min(at);
                    self.token.spaced = true;
                    at = end;
                    continue;
                }
                _ if is_operator(byte)
                    && is_operator(self.byte(at + 1))
                    && at >= self.signs_until =>
                {
                    return self.long_operator(at);
                }
                b'+' | b'-' => Class::Sign,
                _ => Class::Operator,
            };
            return self.found(class, at + 1, hash::symbol(byte));
        }
    }

    #[inline(never)]
    fn long_operator(&mut self, start: usize) {
        let mut end = start + 1;
        while is_operator(self.byte(end)) && !trivia::starts_comment(&self.sql[end..]) {
            end += 1;
        }
        let mut operator = &self.sql[start..end];
        // So that `a=-1` means what it does in standard SQL.
        if !operator.iter().any(|byte| b"~!@#%^&|`?".contains(byte)) {
            while let [shorter @ .., b'+' | b'-'] = operator
                && !shorter.is_empty()
            {
                operator = shorter;
                self.signs_until = end;
            }
        }
        let class = if matches!(operator, b"+" | b"-") { Class::Sign } else { Class::Operator };
        let spelling = if operator == b"!=" { b"<>" } else { operator };
        let hash = spelling[1..]
            .iter()
            .fold(hash::symbol(spelling[0]), |state, &byte| hash::mix(state, byte.into()));
        self.found(class, start + operator.len(), hash);
    }

    /// The byte at `at`, or zero past the end.
    #[inline(always)]
    fn byte(&self, at: usize) -> u8 {
        self.sql.get(at).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn found(&mut self, class: Class, end: usize, hash: u64) {
        self.token.class = class;
        self.token.end = end;
        self.token.hash = hash;
    }

    #[cold]
    fn unterminated(&mut self) {
        self.found(Class::String, self.sql.len(), hash::CONSTANT);
    }
}

#[inline(always)]
fn is_operator(byte: u8) -> bool {
    matches!(
        byte,
        b'+' | b'-'
            | b'*'
            | b'/'
            | b'<'
            | b'>'
            | b'='
            | b'~'
            | b'!'
            | b'@'
            | b'#'
            | b'%'
            | b'^'
            | b'&'
            | b'|'
            | b'`'
            | b'?'
    )
}
