//! Takes tokens from the lexer, and adds what counts of them to a hash and, if wanted, a text.

use crate::Folding;
use crate::hash::{self, NameHasher};
use crate::keyword::Keyword;
use crate::lexer::{Class, Lexer, Token};
use crate::name::{self, MAX_NAME_BYTES};
use crate::text::Text;

pub(crate) struct Reader<'a, 't> {
    pub(crate) lexer: Lexer<'a>,
    pub(crate) hash: u64,
    pub(crate) text: Option<&'t mut Text>,
    /// `None` if no name folds.
    pub(crate) folding: Option<&'a Folding>,
}

impl<'a> Reader<'a, '_> {
    /// A reader at the same place that leaves no trace here, to try whether a form follows.
    #[inline]
    pub(crate) fn probe(&self) -> Reader<'a, 'static> {
        Reader { lexer: self.lexer, hash: hash::START, text: None, folding: self.folding }
    }

    #[inline(always)]
    pub(crate) fn at(&self, class: Class) -> bool {
        self.lexer.token.class == class
    }

    #[inline(always)]
    pub(crate) fn keyword(&self) -> Keyword {
        self.lexer.token.keyword
    }

    /// Moves past the current token, which the caller then adds or drops.
    #[inline(always)]
    pub(crate) fn take(&mut self) -> Token {
        let token = self.lexer.token;
        self.lexer.advance();
        token
    }

    /// Adds the current token as it is.
    #[inline(always)]
    pub(crate) fn keep(&mut self) {
        let token = &self.lexer.token;
        self.keep_as(if token.keyword == Keyword::Other {
            token.hash
        } else {
            token.keyword.hash()
        });
    }

    #[inline(always)]
    pub(crate) fn keep_as(&mut self, hash: u64) {
        self.add_current(hash);
        self.lexer.advance();
    }

    #[inline(always)]
    pub(crate) fn keep_if(&mut self, class: Class) -> bool {
        self.at(class) && {
            self.keep();
            true
        }
    }

    #[inline]
    pub(crate) fn keep_word(&mut self, keyword: Keyword) -> bool {
        self.keyword() == keyword && {
            self.keep();
            true
        }
    }

    /// Adds the current token as a constant.
    #[inline(always)]
    pub(crate) fn hide(&mut self) {
        self.add_constant(self.lexer.token.spaced);
        self.lexer.advance();
    }

    /// Adds a number with its signs as one constant, if one is here.
    pub(crate) fn hide_signed_number(&mut self) -> bool {
        let mut ahead = self.lexer;
        // Two, for a negative number that a driver puts after a minus.
        for _ in 0..2 {
            if ahead.token.class == Class::Sign {
                ahead.advance();
            }
        }
        if ahead.token.class != Class::Number {
            return false;
        }
        self.add_constant(self.lexer.token.spaced);
        self.lexer = ahead;
        self.lexer.advance();
        true
    }

    /// Adds the current token, but stays at it.
    #[inline(always)]
    pub(crate) fn add_current(&mut self, hash: u64) {
        self.hash = hash::mix(self.hash, hash);
        if self.text.is_some() {
            self.spell(self.lexer.token);
        }
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, token: Token, hash: u64) {
        self.hash = hash::mix(self.hash, hash);
        if self.text.is_some() {
            self.spell(token);
        }
    }

    #[inline(always)]
    pub(crate) fn add_constant(&mut self, spaced: bool) {
        self.hash = hash::mix(self.hash, hash::CONSTANT);
        self.write(|text| text.constant(spaced));
    }

    /// Adds the name of a table, schema, database or role, as it counts after folding.
    /// Says whether it folded.
    pub(crate) fn add_object(&mut self, token: Token) -> bool {
        let Some(folding) = self.folding else {
            self.add(token, token.hash);
            return false;
        };
        let spelling = &self.lexer.sql[token.range()];
        let (mut name, mut length) = ([0; MAX_NAME_BYTES], 0);
        name::in_utf8(spelling, self.lexer.dialect.encoding, |byte| {
            if length < MAX_NAME_BYTES {
                name[length] = byte;
                length += 1;
            }
        });
        let mut hasher = NameHasher::new();
        if !folding.fold(&name[..length], |byte| hasher.push(byte)) {
            self.add(token, token.hash);
            return false;
        }
        self.hash = hash::mix(self.hash, hasher.finish());
        self.write(|text| {
            let name = String::from_utf8_lossy(&name[..length]);
            let folded = folding.fold_name(&name);
            if spelling.contains(&b'"') {
                text.token(&format!("\"{}\"", folded.replace('"', "\"\"")), token.spaced);
            } else {
                text.token(&folded, token.spaced);
            }
        });
        true
    }

    /// Changes the text, if there is one.
    #[inline(always)]
    pub(crate) fn write(&mut self, change: impl FnOnce(&mut Text)) {
        if let Some(text) = &mut self.text {
            change(text);
        }
    }

    #[cold]
    #[inline(never)]
    fn spell(&mut self, token: Token) {
        let Lexer { sql, dialect, .. } = self.lexer;
        self.write(|text| match &sql[token.range()] {
            // No caller can make a literal show by mistake.
            _ if token.hash == hash::CONSTANT => text.constant(token.spaced),
            // Its `UESCAPE` clause holds a string, and may hold comments.
            spelling @ [b'u' | b'U', b'&', b'"', .., b'\''] => {
                let mut name = Vec::new();
                name::in_utf8(spelling, dialect.encoding, |byte| name.push(byte));
                let name = String::from_utf8_lossy(&name).replace('"', "\"\"");
                text.token(&format!("\"{name}\""), true);
            }
            spelling => text.token(&dialect.encoding.decode(spelling), token.spaced),
        });
    }

    /// Adds the current token as an ordinal or a type modifier: the numbers that are shown.
    pub(crate) fn keep_number(&mut self, value: u32) {
        let token = Token { hash: hash::NUMBER ^ u64::from(value), ..self.take() };
        self.add(token, token.hash);
    }
}
