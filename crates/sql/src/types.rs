//! Type names and their modifiers.

use crate::hash;
use crate::keyword::{FIELD, Keyword, RESERVED, SIZED_TYPE};
use crate::lexer::{Class, Lexer};
use crate::reader::Reader;

/// The longest `varchar`. A larger number is not a modifier.
const MAX_MODIFIER: u32 = 10_485_760;

impl Reader<'_, '_> {
    /// Adds the `::type` casts that follow.
    #[inline]
    pub(crate) fn casts(&mut self) {
        while self.keep_if(Class::Cast) {
            self.type_name();
        }
    }

    /// Drops the `::type` casts that follow.
    #[inline]
    pub(crate) fn drop_casts(&mut self) {
        if self.at(Class::Cast) {
            let mut probe = self.probe();
            probe.casts();
            self.lexer = probe.lexer;
        }
    }

    /// Adds a type with all its words, modifiers and array marks, if one is here.
    pub(crate) fn type_name(&mut self) -> bool {
        if !self.at(Class::Word) || self.keyword().is(RESERVED) && self.keyword() != Keyword::Char {
            return false;
        }
        if self.keyword() == Keyword::National {
            self.keep();
        }
        let mut name = self.take();
        while self.at(Class::Dot) && self.lexer.peek().class == Class::Word {
            self.add_object(name);
            self.keep();
            name = self.take();
        }
        self.add(name, if name.keyword == Keyword::Char { name.keyword.hash() } else { name.hash });
        match name.keyword {
            Keyword::Double => _ = self.keep_word(Keyword::Precision),
            Keyword::Bit | Keyword::Char | Keyword::Character | Keyword::Nchar => {
                _ = self.keep_word(Keyword::Varying)
            }
            Keyword::Interval => self.interval_fields(),
            _ => {}
        }
        if self.after_modifiers().is_some() {
            self.modifiers(Keyword::of(name.hash).is(SIZED_TYPE));
        }
        if matches!(self.keyword(), Keyword::With | Keyword::Without)
            && self.lexer.peek().keyword == Keyword::Time
        {
            self.keep();
            self.keep();
            self.keep_word(Keyword::Zone);
        }
        self.keep_word(Keyword::Array);
        self.array_marks();
        true
    }

    /// Adds the likes of `DAY TO SECOND(3)`.
    pub(crate) fn interval_fields(&mut self) {
        if !self.keyword().is(FIELD) {
            return;
        }
        self.keep();
        if self.keyword() == Keyword::To && self.lexer.peek().keyword.is(FIELD) {
            self.keep();
            self.keep();
        }
        if self.after_modifiers().is_some() {
            self.modifiers(true);
        }
    }

    /// The place after the brackets here, if they could hold a type's modifiers: one or two
    /// small integers or names, as in `numeric(10, -2)` and `geometry(Point, 4326)`.
    pub(crate) fn after_modifiers(&self) -> Option<Lexer<'_>> {
        if !self.at(Class::Open) {
            return None;
        }
        let mut ahead = self.lexer;
        for _ in 0..2 {
            ahead.advance();
            if ahead.token.class == Class::Sign {
                ahead.advance();
            }
            let is_name = ahead.token.class == Class::Word && !ahead.token.keyword.is(RESERVED);
            if !is_name && ahead.integer()? > MAX_MODIFIER {
                return None;
            }
            ahead.advance();
            match ahead.token.class {
                Class::Comma => {}
                Class::Close => {
                    ahead.advance();
                    return Some(ahead);
                }
                _ => return None,
            }
        }
        None
    }

    /// Adds what `after_modifiers` found. The numbers count even where they are not `shown`.
    pub(crate) fn modifiers(&mut self, shown: bool) {
        while !self.keep_if(Class::Close) {
            match self.lexer.integer() {
                Some(value) if shown => self.keep_number(value),
                Some(value) => self.keep_as(hash::NUMBER ^ u64::from(value)),
                None => self.keep(),
            }
        }
    }

    /// The server ignores the size in `integer[3]`, so it is a constant.
    fn array_marks(&mut self) {
        while self.at(Class::OpenSquare) {
            let mut ahead = self.probe();
            ahead.keep();
            ahead.keep_if(Class::Number);
            if !ahead.at(Class::CloseSquare) {
                return;
            }
            while !self.keep_if(Class::CloseSquare) {
                self.keep();
            }
        }
    }
}
