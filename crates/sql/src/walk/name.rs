//! Names: which of them are types, and which may fold.

use super::bracket::{Bracket, Clause, Verb};
use super::{Command, Place, Walk};
use crate::keyword::{Keyword, MAY_LEAD, NAMES_OBJECT, NEVER_FUNCTION, RESERVED, SIZED_TYPE};
use crate::lexer::{Class, Token};
use crate::term_filter::TermEnd;
use crate::{FingerprintVersion, hash};

const MATERIALIZED: u64 = hash::name(b"materialized");

impl Walk<'_, '_> {
    #[inline(always)]
    pub(super) fn may_have_modifiers(&self, name: &Token) -> bool {
        !matches!(self.reader.lexer.sql.get(name.end), Some(b'.' | b','))
            && Keyword::of(name.hash).is(SIZED_TYPE)
    }

    #[inline(always)]
    pub(super) fn start_name(&mut self) {
        if self.place != Place::AfterDot {
            self.before_name = (self.place, self.after);
        }
    }

    /// Whether even a reserved word is a name here.
    #[inline(always)]
    pub(super) fn is_label(&self) -> bool {
        self.place == Place::AfterDot || self.after == Keyword::As && self.frame.is_query
    }

    pub(super) fn name(&mut self) {
        self.start_name();
        let is_reserved_type = self.reader.keyword().is(RESERVED)
            && self.reader.keyword().is(SIZED_TYPE)
            && !self.is_label();
        let name = self.reader.take();
        if is_reserved_type {
            self.reader.add(name, name.keyword.hash());
        } else if self.reader.folding.is_some() {
            self.add_foldable(name);
        } else {
            self.add_name(name);
        }
        if self.reader.at(Class::Open) && self.has_modifiers(&name) {
            self.reader.modifiers(true);
        }
        self.moved(Place::AfterValue);
    }

    #[inline(always)]
    fn add_name(&mut self, name: Token) {
        self.reader.add(name, name.hash);
        self.term_end = TermEnd::name(name.hash);
    }

    #[inline(never)]
    fn add_foldable(&mut self, name: Token) {
        let follows_aliases = self.version > FingerprintVersion::V1
            && self.frame.is_query
            && !self.reader.at(Class::Dot);
        if self.names_object(&name) || follows_aliases && self.uses_alias(&name) {
            if !self.reader.add_object(name) {
                self.term_end = TermEnd::name(name.hash);
            } else if follows_aliases {
                self.aliases.define(name.hash);
            }
        } else if self.version > FingerprintVersion::V1 && self.defines_cte() {
            self.reader.add_object(name);
        } else {
            self.add_name(name);
        }
    }

    /// Whether `name` stands alone for a table, as a whole row does.
    fn uses_alias(&mut self, name: &Token) -> bool {
        self.place != Place::AfterDot
            && !self.reader.at(Class::Open)
            && self.aliases.includes(name.hash)
    }

    /// Whether the name before is followed by `[(columns)] AS (`, in the list after `WITH`.
    fn defines_cte(&self) -> bool {
        if self.place == Place::AfterDot || !matches!(self.frame.verb, Verb::None | Verb::Insert) {
            return false;
        }
        let mut ahead = self.reader.probe();
        if ahead.keep_if(Class::Open) {
            while ahead.keep_if(Class::Word) && ahead.keep_if(Class::Comma) {}
            ahead.keep_if(Class::Close);
        }
        ahead.keep_word(Keyword::As)
            && (ahead.at(Class::Open)
                || ahead.keyword() == Keyword::Not
                || ahead.lexer.token.hash == MATERIALIZED)
    }

    /// Whether `name(…)` is a known type. `vector(3)` could as well be a call with a value in it.
    fn has_modifiers(&self, name: &Token) -> bool {
        if !Keyword::of(name.hash).is(SIZED_TYPE) {
            return false;
        }
        let (place, after) = self.before_name;
        // A column may have the name of a sequence's option, such as `start`.
        let is_declared = place == Place::AfterValue
            || after == Keyword::As
            || !self.frame.is_query && (after == Keyword::To || after.is(MAY_LEAD));
        let is_never_call = name.keyword.is(NEVER_FUNCTION) && self.place != Place::AfterDot;
        self.reader.after_modifiers().is_some_and(|after| {
            is_declared
                || is_never_call
                || matches!(after.token.class, Class::String | Class::Parameter)
        })
    }

    /// Whether `name` is that of a table or its alias, a schema, a database or a role. Columns
    /// must not fold: `tenant_*` would make `tenant_id` and `tenant_name` one.
    fn names_object(&self, name: &Token) -> bool {
        let (place, after) = self.before_name;
        if self.reader.at(Class::Dot) {
            return true;
        }
        if name.keyword != Keyword::Other
            && !name.keyword.is(RESERVED)
            && self.place != Place::AfterDot
        {
            return false;
        }
        if self.frame.is_query {
            let may_call =
                place != Place::AfterValue && !matches!(after, Keyword::Into | Keyword::As);
            return self.frame.clause == Clause::Tables
                && !(may_call && self.reader.at(Class::Open));
        }
        match (self.frame.bracket, after) {
            (_, Keyword::References) => true,
            (Bracket::None, _) if self.frame.clause == Clause::TableDetail => false,
            (Bracket::None, _) => {
                after.is(NAMES_OBJECT)
                    || place == Place::Item
                    || self.command == Command::Maintenance
            }
            (_, Keyword::Like) => self.frame.verb == Verb::None,
            _ => false,
        }
    }
}
