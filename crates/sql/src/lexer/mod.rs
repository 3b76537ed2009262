//! PostgreSQL's lexical grammar, for any bytes: nothing is an error, and nothing is copied.

mod chunk;
mod common;
mod literal;
mod trivia;
mod word;

use std::ops::Range;

pub(crate) use common::{Run, common_token, hash_names};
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
    /// The last token is a string, a quoted name or a comment that never ends.
    pub(crate) unterminated: bool,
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
    /// An empty token, from which a lexer goes on at `offset`.
    #[inline(always)]
    const fn before(offset: usize) -> Self {
        Self {
            class: Class::End,
            keyword: Keyword::Other,
            spaced: false,
            start: offset,
            end: offset,
            hash: 0,
        }
    }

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
    pub(crate) fn new(sql: &'a [u8], offset: usize, dialect: Dialect) -> Self {
        let mut lexer = Self::before(sql, offset, dialect);
        lexer.advance();
        lexer
    }

    /// At no token yet. Moving a lexer that has just advanced stalls the processor.
    #[inline(always)]
    pub(crate) fn before(sql: &'a [u8], offset: usize, dialect: Dialect) -> Self {
        Self {
            sql,
            dialect,
            token: Token::before(offset),
            first_comment: usize::MAX,
            gave_up: false,
            unterminated: false,
            signs_until: 0,
        }
    }

    /// The token after the current one.
    #[inline]
    pub(crate) fn peek(&self) -> Token {
        let mut ahead = Self::before(self.sql, self.token.end, self.dialect);
        ahead.signs_until = self.signs_until;
        ahead.advance();
        ahead.token
    }

    #[inline(never)]
    pub(crate) fn advance(&mut self) {
        let from = self.token.end;
        if common_token(
            self.sql,
            from,
            #[inline(always)]
            |token| self.token = token,
        )
        .is_none()
        {
            self.advance_to_uncommon(from);
        }
    }

    /// Moves to the next token from `from` on, for which `common_token` gave up.
    #[inline(never)]
    pub(crate) fn advance_to_uncommon(&mut self, from: usize) {
        let at = trivia::skip(self.sql, from);
        let spaced = at > from;
        if let Some(comment) = self.sql[from..at].iter().position(|&byte| byte > b' ') {
            self.first_comment = self.first_comment.min(from + comment);
            self.token.end = at;
            if !trivia::starts_comment(&self.sql[at..]) {
                self.advance();
                self.token.spaced = true;
                return;
            }
        }
        self.token = Token { spaced, ..Token::before(at) };
        match self.byte(at) {
            b'\'' => self.plain_string(at),
            b'a'..=b'z' | b'A'..=b'Z' | b'_' | 0x80.. => self.word(at),
            b'"' => self.quoted_name(at, at),
            b'0'..=b'9' | b'.' => self.number(at),
            b'$' => self.dollar(at),
            b'[' => self.found(Class::OpenSquare, at + 1, hash::symbol(b'[')),
            b']' => self.found(Class::CloseSquare, at + 1, hash::symbol(b']')),
            b'/' if self.byte(at + 1) == b'*' => self.unterminated(),
            byte if is_operator(byte)
                && is_operator(self.byte(at + 1))
                && at >= self.signs_until =>
            {
                self.long_operator(at)
            }
            byte @ (b'+' | b'-') => self.found(Class::Sign, at + 1, hash::symbol(byte)),
            byte => self.found(Class::Operator, at + 1, hash::symbol(byte)),
        }
    }

    fn long_operator(&mut self, start: usize) {
        let mut end = start + 1;
        while is_operator(self.byte(end)) && !trivia::starts_comment(&self.sql[end..]) {
            end += 1;
        }
        let mut operator = &self.sql[start..end];
        // So that `a=-1` means what it does in standard SQL.
        if !operator.iter().any(|byte| {
            matches!(byte, b'~' | b'!' | b'@' | b'#' | b'%' | b'^' | b'&' | b'|' | b'`' | b'?')
        }) {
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
        self.unterminated = true;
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
