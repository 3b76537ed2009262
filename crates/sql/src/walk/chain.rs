//! The two further passes over a statement that may have a chain to shorten: one finds the cuts,
//! and one reads what they leave.

use super::bracket::{Bracket, Clause, Frame};
use super::{Place, Walk};
use crate::chain::{Chains, Cut, Extent, Joiner, Level, Opener};
use crate::hash;
use crate::keyword::Keyword::{self, *};
use crate::keyword::{ENDS_CLAUSE, STARTS_TERM};
use crate::lexer::{Class, Token};
use crate::limits::MAX_DEPTH;

/// From this depth on, a run of `(` shares one frame, so that a chain can be nested without limit.
const SHARED_FRAME_DEPTH: usize = MAX_DEPTH / 4;
const CONFLICT: u64 = hash::name(b"conflict");

/// What a token does to the chains of its bracket.
#[derive(Clone, Copy)]
enum Role {
    Joins(Joiner),
    Ends(Level),
    /// It ends a `UNION`, and what follows is no arm like the others.
    EndsUnion,
    /// It is the `ALL` or `DISTINCT` of a `UNION`.
    PartOfJoiner,
}

impl Walk<'_, '_> {
    /// At an `AND` or an `OR`: notes whether the term before it may be a repeat.
    #[inline(always)]
    pub(super) fn filter_term(&mut self) {
        if self.frame.terms.insert(std::mem::take(&mut self.term_end)) {
            self.may_repeat = true;
        }
    }

    /// Reads up to the statement's semicolon, and tells `chains` of every term.
    pub(crate) fn find_cuts(&mut self, chains: &mut Chains) {
        chains.clear();
        let names_fold = self.reader.folding.is_some();
        self.reader.hash = hash::START;
        loop {
            if !names_fold {
                self.hash_inside_term();
            }
            let token = self.reader.lexer.token;
            if self.is_at_end() {
                add_tokens(chains, self.reader.hash);
                // A term whose end is unknown is like no other.
                chains.add(u64::from(self.reader.lexer.gave_up));
                while chains.bracket.opener.depth > 0 {
                    chains.close(token.start);
                }
                chains.close(token.start);
                return;
            }
            if !self.shares_frame(chains, &token) {
                self.follow_token(chains, &token, names_fold);
            }
        }
    }

    /// Reads up to the statement's semicolon, without what `cuts` remove.
    pub(crate) fn tokens_outside(&mut self, mut cuts: &[Cut]) {
        let names_fold = self.reader.folding.is_some();
        while let Some((cut, later)) = cuts.split_first() {
            if self.reader.lexer.token.start >= cut.start {
                self.skip(cut);
                cuts = later;
            } else if self.is_at_end() {
                return;
            } else {
                self.one_token(names_fold);
            }
        }
        self.tokens();
    }

    fn skip(&mut self, cut: &Cut) {
        let reader = &mut self.reader;
        match cut.extent {
            Extent::OpeningBrackets(count) => {
                for _ in 0..count {
                    if reader.at(Class::Open) {
                        reader.lexer.advance();
                    }
                }
                reader.write(|text| text.space_next(!text.ends_with_opening_bracket()));
            }
            Extent::Terms { end, mark } => {
                if reader.lexer.token.start < end {
                    reader.lexer.token.end = end;
                    reader.lexer.advance();
                    reader.lexer.token.spaced = reader.at(Class::Word);
                }
                reader.write(|text| text.push(mark));
            }
        }
    }

    fn one_token(&mut self, names_fold: bool) {
        let token = self.reader.lexer.token;
        match self.plain_token(&token, names_fold) {
            Some(hash) => self.reader.keep_as(hash),
            None => self.token(token.class, token.keyword),
        }
    }

    /// Reads what starts with `token`. The reader's hash holds the tokens that `chains` lacks.
    fn follow_token(&mut self, chains: &mut Chains, token: &Token, names_fold: bool) {
        let role = if self.outer.len() < MAX_DEPTH { self.role(chains, token) } else { None };
        if self.starts_query(chains, token) {
            add_tokens(chains, std::mem::replace(&mut self.reader.hash, hash::START));
            chains.start_query(token.start);
        }
        let (before, depth, follows_in) = (self.reader.hash, self.outer.len(), self.after == In);
        if role.is_some() {
            self.reader.hash = hash::START;
        }
        self.one_token(names_fold);

        // `VALUES` can take its rows with it. The hash after an arm of a `CASE` means nothing.
        let own = if token.keyword == Values { self.reader.hash } else { token.hash };
        if let Some(role) = role {
            add_tokens(chains, before);
            match role {
                Role::Joins(joiner) => chains.join(joiner, token.start),
                Role::Ends(level) => chains.end(level, own, token.start),
                Role::EndsUnion => chains.interrupt(Level::Union, own, token.start),
                Role::PartOfJoiner => {}
            }
        } else if self.outer.len() > depth {
            add_tokens(chains, self.frame.outer_hash);
            let is_list = follows_in && !is_query_start(self.reader.keyword());
            let depth = self.outer.len();
            chains.open(Opener { start: token.start, hash: token.hash, depth, is_list });
        } else if self.outer.len() < depth {
            add_tokens(chains, before);
        } else {
            return;
        }
        while chains.bracket.opener.depth > self.outer.len() {
            chains.close(token.start);
        }
        self.reader.hash = hash::START;
    }

    fn role(&self, chains: &Chains, token: &Token) -> Option<Role> {
        let next = || self.reader.lexer.peek();
        Some(match (token.class, token.keyword) {
            (Class::Comma, _) if self.frame.clause == Clause::Rows => Role::Joins(Joiner::Row),
            (Class::Comma, _) if chains.bracket.opener.is_list && !chains.bracket.has_query => {
                Role::Joins(Joiner::Element)
            }
            (Class::Comma, _) => Role::Ends(Level::Or),
            (Class::Semicolon, _) => Role::Ends(Level::Union),
            (_, Other) => return None,
            _ if self.is_label() => return None,
            (_, And) if self.frame.in_between => return None,
            (_, And) => Role::Joins(Joiner::And),
            (_, Or) => Role::Joins(Joiner::Or),
            (_, Union) if next().keyword == All => Role::Joins(Joiner::UnionAll),
            (_, Union) => Role::Joins(Joiner::Union),
            (_, All | Distinct) if self.after == Union => Role::PartOfJoiner,
            (_, When) if matches!(self.frame.bracket, Bracket::Case | Bracket::Arm) => {
                Role::Joins(Joiner::When)
            }
            (_, On | From) if self.after == Distinct => return None,
            (_, On) if next().hash == CONFLICT => Role::EndsUnion,
            (_, Except | Fetch | For | Limit | Offset | Order | Returning) => Role::EndsUnion,
            (_, Values) if next().class == Class::Open => Role::Ends(Level::List),
            (_, Else) => Role::Ends(Level::List),
            (_, keyword) if keyword.is(ENDS_CLAUSE) => Role::Ends(Level::List),
            (_, keyword) if keyword.is(STARTS_TERM) => Role::Ends(Level::Or),
            (_, As | Asc | Cross | Desc | Do | From | Full | Inner | Into | Join | Natural) => {
                Role::Ends(Level::Or)
            }
            (_, Left | Right | Group) if next().class != Class::Open => Role::Ends(Level::Or),
            (_, By) if matches!(self.after, Order | Group) => Role::Ends(Level::Or),
            (_, Distinct) if self.after == Select => Role::Ends(Level::Or),
            _ => return None,
        })
    }

    /// Whether the first arm of a `UNION` could start at `token`.
    fn starts_query(&self, chains: &mut Chains, token: &Token) -> bool {
        if chains.bracket.has_query {
            return false;
        }
        if token.class == Class::Open {
            return self.frame.clause == Clause::Tables
                || self.outer.is_empty() && !self.frame.is_query && self.after == As;
        }
        let starts = match token.keyword {
            Select => !self.is_label(),
            Table => self.frame.is_query && !self.is_label(),
            Values => self.reader.lexer.peek().class == Class::Open && !self.is_label(),
            _ => false,
        };
        chains.bracket.has_query = starts || matches!(token.keyword, Except | Intersect);
        starts
    }

    /// Reads a deep `(` that follows another, or the `)` that closes it, if `token` is one.
    fn shares_frame(&mut self, chains: &mut Chains, token: &Token) -> bool {
        if self.outer.len() < SHARED_FRAME_DEPTH
            || self.frame.bracket != Bracket::Term
            || self.excess_depth > 0
        {
            return false;
        }
        match token.class {
            Class::Open if self.reader.hash == hash::START && chains.is_at_bracket_start() => {
                chains.bracket.repeats += 1
            }
            Class::Close if chains.bracket.repeats > 0 => {
                add_tokens(chains, std::mem::replace(&mut self.reader.hash, hash::START));
                chains.close(token.start);
                self.frame = self.outer.last().map_or(self.frame, |outer| Frame {
                    is_query: outer.is_query,
                    is_written: outer.is_written,
                    ..Frame::new(Bracket::Term)
                });
                self.moved(Place::AfterValue);
            }
            _ => return false,
        }
        self.reader.lexer.advance();
        true
    }
}

pub(super) fn is_query_start(keyword: Keyword) -> bool {
    matches!(keyword, Select | With | Values | Table)
}

/// Adds the tokens that took a hash from its start to `hash`, if there were any.
#[inline]
fn add_tokens(chains: &mut Chains, hash: u64) {
    if hash != hash::START {
        chains.add(hash);
    }
}
