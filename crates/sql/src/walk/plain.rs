//! The fast path: tokens that count as they are, whatever follows them.

use super::bracket::{Bracket, Clause};
use super::{Place, Walk};
use crate::hash;
use crate::keyword::Keyword;
use crate::lexer::{Class, Run, Token, common_token, hash_names};
use crate::term_filter::TermEnd;

impl Walk<'_, '_> {
    /// The inner loop. It is small, so that its place and its hash stay in registers.
    /// Says whether the token at which it stops is known not to be plain.
    #[inline(never)]
    pub(super) fn hash_plain_tokens(&mut self, mut at: usize, mut state: u64) -> bool {
        let sql = self.reader.lexer.sql;
        loop {
            let was_plain = common_token(
                sql,
                at,
                #[inline(always)]
                |token| {
                    let hash = self.plain_token(&token, false);
                    match hash {
                        Some(hash) if matches!(token.class, Class::Comma | Class::Dot) => {
                            (at, state) = self.names_after(&token, hash::mix(state, hash))
                        }
                        Some(hash) => (at, state) = (token.end, hash::mix(state, hash)),
                        None => self.reader.lexer.token = token,
                    }
                    hash.is_some()
                },
            );
            if was_plain != Some(true) {
                self.reader.hash = state;
                if was_plain.is_none() {
                    self.reader.lexer.advance_to_uncommon(at);
                }
                return was_plain.is_some();
            }
        }
    }

    /// Hashes on from the current token, up to one that could end a term or open a bracket.
    #[inline(never)]
    pub(super) fn hash_inside_term(&mut self) {
        let Some(first) = self.token_inside_term(&{ self.reader.lexer.token }) else { return };
        let (sql, mut at) = (self.reader.lexer.sql, self.reader.lexer.token.end);
        let mut state = hash::mix(self.reader.hash, first);
        loop {
            let was_inside = common_token(
                sql,
                at,
                #[inline(always)]
                |token| {
                    let hash = self.token_inside_term(&token);
                    match hash {
                        Some(hash) => (at, state) = (token.end, hash::mix(state, hash)),
                        None => self.reader.lexer.token = token,
                    }
                    hash.is_some()
                },
            );
            if was_inside != Some(true) {
                self.reader.hash = state;
                if was_inside.is_none() {
                    self.reader.lexer.advance_to_uncommon(at);
                }
                return;
            }
        }
    }

    #[inline(always)]
    fn token_inside_term(&mut self, token: &Token) -> Option<u64> {
        let may_end_term = token.class == Class::Comma || token.keyword != Keyword::Other;
        if may_end_term { None } else { self.plain_token(token, false) }
    }

    /// Takes the run of names after a dot or a comma, and gives its end and the hash there.
    #[inline(always)]
    fn names_after(&mut self, separator: &Token, hash: u64) -> (usize, u64) {
        let (end, last, name) = (separator.end, separator.class, self.term_end);
        let mut run = Run { end, hash, last, has_comma: false, name };
        hash_names(self.reader.lexer.sql, &mut run);
        self.term_end = run.name;
        if run.has_comma {
            self.next_item();
        }
        self.place = match run.last {
            Class::Comma => Place::Item,
            Class::Dot => Place::AfterDot,
            _ => Place::AfterValue,
        };
        (run.end, run.hash)
    }

    /// Takes note of `token` and gives its hash, if that needs no look at what follows.
    #[inline(always)]
    pub(super) fn plain_token(&mut self, token: &Token, names_fold: bool) -> Option<u64> {
        let place = match token.class {
            Class::Word if token.keyword == Keyword::Other || self.place == Place::AfterDot => {
                if names_fold || self.may_have_modifiers(token) {
                    return None;
                }
                self.start_name();
                self.term_end = TermEnd::name(token.hash);
                Place::AfterValue
            }
            Class::Word => return self.plain_reserved_word(token.keyword),
            Class::Dot => Place::AfterDot,
            Class::Comma => {
                self.next_item();
                Place::Item
            }
            Class::Operator if self.frame.bracket != Bracket::Options => {
                self.term_end.set_operator(token.hash);
                Place::Operand
            }
            Class::String | Class::Parameter if !self.frame.is_written => Place::AfterValue,
            Class::Number if !self.frame.is_written && self.place != Place::Item => {
                Place::AfterValue
            }
            _ => return None,
        };
        self.moved(place);
        Some(token.hash)
    }

    #[inline(always)]
    fn next_item(&mut self) {
        self.before_name = (Place::Item, Keyword::Other);
        if self.frame.clause == Clause::TableDetail {
            self.frame.clause = Clause::Tables;
        }
    }
}
