//! One pass over a statement's tokens. It builds no tree: to tell what a token means, it knows
//! only what came just before, and a little about each bracket that is open.

mod bracket;
mod chain;
mod clause;
mod command;
mod name;
mod plain;
mod setting;

use self::bracket::{Bracket, Clause, Frame};
use crate::aliases::Aliases;
use crate::constant::Constants;
use crate::keyword::{INFIX, Keyword};
use crate::lexer::{Class, Token};
use crate::limits::{MAX_COLUMNS, MAX_DEPTH};
use crate::list::Lists;
use crate::reader::Reader;
use crate::term_filter::TermEnd;
use crate::text::GAP;
use crate::{Fingerprint, FingerprintVersion, Kind, Statement, hash};

pub(crate) struct Walk<'a, 't> {
    reader: Reader<'a, 't>,
    lists: &'a mut Lists,
    aliases: &'a mut Aliases,
    version: FingerprintVersion,
    /// The innermost open bracket, or the statement itself.
    frame: Frame,
    /// The frames around it.
    outer: &'a mut Vec<Frame>,
    /// Open brackets beyond `MAX_DEPTH`, which have no frame.
    excess_depth: usize,
    place: Place,
    /// The token before, if it was a keyword.
    after: Keyword,
    /// `place` and `after` as they were before the first part of a qualified name.
    before_name: (Place, Keyword),
    command: Command,
    kind: Kind,
    /// Names that fold play no part in it.
    term_end: TermEnd,
    has_union: bool,
    /// The statement may have a chain to shorten. If this is false, it has none.
    pub(crate) may_repeat: bool,
}

/// What a walk needs besides its reader. It is allocated once.
#[derive(Debug)]
pub(crate) struct Scratch {
    lists: Lists,
    frames: Vec<Frame>,
    pub(crate) aliases: Aliases,
}

impl Scratch {
    pub(crate) fn new() -> Self {
        Self { lists: Lists::new(), frames: Vec::with_capacity(MAX_DEPTH), aliases: Aliases::new() }
    }
}

/// What the token before leaves room for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// The start of a statement, a bracket or an item of a list.
    Item,
    /// The start of a condition or one of its `OR` terms.
    Term,
    /// Any other place where a value must follow.
    Operand,
    /// The end of a value or a name.
    AfterValue,
    AfterDot,
}

/// The statements in which some words have a meaning of their own.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Command {
    /// It starts with `WITH`, so a later word decides its kind.
    With,
    Explain,
    /// `CREATE` or `ALTER` of a role, user or group.
    Role,
    /// `CREATE` or `ALTER` of a database, and `ALTER SYSTEM`.
    Server,
    /// `CREATE` or `ALTER` of a function or procedure.
    Routine,
    /// Any other `CREATE` or `ALTER`.
    Definition,
    /// `GRANT` or `REVOKE`, in which `SELECT` starts no query.
    Privileges,
    /// `VACUUM` or `ANALYZE`, whose tables follow bracketed options.
    Maintenance,
    Other,
}

impl Command {
    /// Whether it holds no query, even if one of its names is a word that would start one.
    fn only_sets(self) -> bool {
        matches!(self, Command::Role | Command::Server)
    }
}

impl<'a, 't> Walk<'a, 't> {
    #[inline(always)]
    pub(crate) fn new(
        reader: Reader<'a, 't>,
        version: FingerprintVersion,
        scratch: &'a mut Scratch,
    ) -> Self {
        let Scratch { lists, frames: outer, aliases } = scratch;
        outer.clear();
        Self {
            reader,
            lists,
            aliases,
            version,
            frame: Frame::new(Bracket::None),
            outer,
            excess_depth: 0,
            place: Place::Item,
            after: Keyword::Other,
            before_name: (Place::Item, Keyword::Other),
            command: Command::Other,
            kind: Kind::Utility,
            term_end: TermEnd::default(),
            has_union: false,
            may_repeat: false,
        }
    }

    /// Reads the first statement that is not empty. `tokens` reads all but its first words.
    pub(crate) fn statement(&mut self, tokens: impl FnOnce(&mut Self)) -> Option<Statement> {
        self.reader.lexer.advance();
        while self.reader.at(Class::Semicolon) {
            self.reader.lexer.advance();
        }
        if self.reader.at(Class::End) {
            return None;
        }
        let start = self.reader.lexer.token.start;
        self.start_command();
        tokens(self);
        self.close_all();
        if self.reader.lexer.gave_up {
            self.reader.hash = hash::mix(self.reader.hash, hash::LIST);
            self.reader.write(|text| text.push(GAP.trim_end()));
        }
        let end = self.reader.lexer.token.end;
        Some(Statement {
            fingerprint: Fingerprint::from_bits(hash::mix(self.reader.hash, hash::START)),
            start,
            end,
            kind: std::mem::replace(&mut self.kind, Kind::Utility),
            first_comment: Some(self.reader.lexer.first_comment).filter(|&at| at < end),
        })
    }

    /// Reads up to the statement's semicolon.
    #[inline(always)]
    pub(crate) fn tokens(&mut self) {
        let names_fold = self.reader.folding.is_some();
        loop {
            let token = self.reader.lexer.token;
            if let Some(hash) = self.plain_token(&token, names_fold) {
                if names_fold || self.reader.text.is_some() {
                    self.reader.keep_as(hash);
                    continue;
                }
                if !self.hash_plain_tokens(token.end, hash::mix(self.reader.hash, hash)) {
                    continue;
                }
            }
            let Token { class, keyword, .. } = self.reader.lexer.token;
            if self.is_at_end() {
                return;
            }
            self.token(class, keyword);
        }
    }

    #[inline(always)]
    fn is_at_end(&mut self) -> bool {
        let class = self.reader.lexer.token.class;
        class == Class::End || class == Class::Semicolon && !self.continues_past_semicolon()
    }

    /// Which constants count as plain ones in the current frame.
    #[inline]
    fn constants(&self) -> Constants {
        let written = self.frame.is_written;
        Constants { written, arrays: written && self.version > FingerprintVersion::V1 }
    }

    /// Reads what starts with a token that is not plain.
    #[inline(never)]
    fn token(&mut self, class: Class, keyword: Keyword) {
        if class == Class::Word {
            let is_name = keyword == Keyword::Other || self.is_label();
            return if is_name { self.name() } else { self.keyword(keyword) };
        }
        match class {
            Class::Number if self.ordinal() => {}
            Class::String | Class::Number | Class::Parameter => {
                self.reader.hide();
                self.after_constant();
            }
            Class::Sign if self.place != Place::AfterValue && self.reader.hide_signed_number() => {
                self.after_constant()
            }
            Class::Cast => {
                self.reader.casts();
                self.moved(Place::AfterValue);
            }
            Class::Open => self.open_round(),
            Class::OpenSquare => self.open(Bracket::Square, Clause::Other),
            Class::Close | Class::CloseSquare => self.close(),
            Class::Semicolon => self.next_inner_statement(),
            _ if self.reader.lexer.token.is_equals() => self.option_value(),
            _ => self.keep(Place::Operand),
        }
    }

    /// Keeps the number here if it stands for a column of the result.
    fn ordinal(&mut self) -> bool {
        if self.place == Place::Item
            && matches!(self.frame.clause, Clause::SortKeys | Clause::GroupKeys)
            && let Some(ordinal) = self.reader.lexer.integer()
            && (1..=MAX_COLUMNS as u32).contains(&ordinal)
            && ends_item(&self.reader.lexer.peek())
        {
            self.reader.keep_number(ordinal);
            self.moved(Place::AfterValue);
            return true;
        }
        false
    }

    #[inline(always)]
    fn after_constant(&mut self) {
        if self.frame.is_written {
            self.reader.drop_casts();
        }
        self.moved(Place::AfterValue);
    }

    /// Keeps the current token, which leaves room for `place`.
    #[inline]
    fn keep(&mut self, place: Place) {
        (self.place, self.after) = (place, self.reader.keyword());
        self.reader.keep();
    }

    #[inline(always)]
    fn moved(&mut self, place: Place) {
        (self.place, self.after) = (place, Keyword::Other);
    }
}

/// Whether `next` leaves the value before it a whole `OR` term.
fn ends_term(next: &Token) -> bool {
    match next.class {
        Class::Word => !next.keyword.is(INFIX),
        Class::Comma | Class::Close | Class::CloseSquare | Class::Semicolon | Class::End => true,
        _ => false,
    }
}

/// Whether `next` leaves the value before it a whole item of its list.
fn ends_item(next: &Token) -> bool {
    ends_term(next) && next.keyword != Keyword::Or
}
