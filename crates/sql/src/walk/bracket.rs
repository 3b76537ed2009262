//! Brackets, and the collapse of neighbours that are alike.
//!
//! What a bracket holds is hashed on its own, and added to the hash around it when it closes.
//! If it repeats the bracket just before it, both the hash and the text go back to that one's end.

use super::{Place, Walk, ends_item, ends_term};
use crate::constant::{Constants, constant, unwrap_constant};
use crate::keyword::Keyword;
use crate::lexer::Class;
use crate::limits::MAX_DEPTH;
use crate::list::Enclosure;
use crate::term_filter::TermFilter;
use crate::text::MORE;
use crate::{FingerprintVersion, hash};

/// How far to look for the end of brackets that may hold ordinals, in tokens.
const MAX_BRACKETED_KEYS: usize = 32;

/// What is known inside one bracket.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame {
    pub(super) bracket: Bracket,
    pub(super) verb: Verb,
    pub(super) clause: Clause,
    /// It is in a query or a write, not in the frame of a utility statement.
    pub(super) is_query: bool,
    /// Its constants are written to a table, and so lose their casts.
    pub(super) is_written: bool,
    /// It belongs to a function or a window, whose `ORDER BY` has no ordinals.
    pub(super) is_call: bool,
    /// The next `AND` belongs to a `BETWEEN`.
    pub(super) in_between: bool,
    /// The terms of its current clause.
    pub(super) terms: TermFilter,
    /// The hash of the frame around it, up to the opening bracket.
    pub(super) outer_hash: u64,
    /// The hash of the last inner bracket that may be repeated, and this frame's just after it.
    pub(super) last: Option<(u64, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Bracket {
    /// The statement itself.
    None,
    Round,
    /// Round, where an `OR` term starts.
    Term,
    /// A row of `VALUES`.
    Row,
    /// That of `CAST(… AS …)`.
    Cast,
    /// That of `DISTINCT ON (…)` or `OPERATOR(…)`, which a value follows.
    Prefix,
    /// That of `ALTER … SET (name = value)`.
    Options,
    /// That of `INSERT … SELECT * FROM UNNEST(…)`.
    Columns,
    Square,
    /// `CASE … END`.
    Case,
    /// `WHEN … THEN …` in a `CASE`.
    Arm,
    /// `BEGIN ATOMIC … END`.
    Body,
}

/// The statement that a frame holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verb {
    None,
    Select,
    Insert,
    InsertSelect,
    /// `INSERT … SELECT p0, … FROM (VALUES …)`, by which SQLAlchemy inserts rows in order.
    InsertRelayed,
    Update,
    DeleteOrMerge,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Clause {
    SortKeys,
    GroupKeys,
    Rows,
    Assignments,
    Windows,
    Tables,
    /// A join's condition or a column's definition, up to the next comma.
    TableDetail,
    Other,
}

impl Frame {
    pub(super) const fn new(bracket: Bracket) -> Self {
        Self {
            bracket,
            verb: Verb::None,
            clause: Clause::Other,
            is_query: false,
            is_written: false,
            is_call: false,
            in_between: false,
            terms: TermFilter::EMPTY,
            outer_hash: 0,
            last: None,
        }
    }
}

impl Walk<'_, '_> {
    pub(super) fn open_round(&mut self) {
        let Frame { clause, verb, is_written, .. } = self.frame;
        let (place, after) = (self.place, self.after);
        if clause == Clause::Rows && place == Place::Item {
            self.open(Bracket::Row, Clause::Other);
            self.frame.is_written |= verb == Verb::Insert;
            return;
        }
        let stands_alone = place != Place::AfterValue
            && matches!(after, Keyword::Other | Keyword::Then | Keyword::Else);
        let constants = self.constants();
        if self.frame.bracket == Bracket::Columns && self.column_array()
            || is_written && stands_alone && unwrap_constant(&mut self.reader, constants)
        {
            return self.moved(Place::AfterValue);
        }
        let bracket = match (place, after) {
            (_, Keyword::Cast) => Bracket::Cast,
            (_, Keyword::Operator) => Bracket::Prefix,
            (_, Keyword::Unnest) if verb == Verb::InsertSelect => Bracket::Columns,
            (Place::Item | Place::Term, _) => Bracket::Term,
            _ => Bracket::Round,
        };
        let inner = match (clause, place, after) {
            (Clause::GroupKeys, _, Keyword::Rollup | Keyword::Cube | Keyword::Sets) => clause,
            (Clause::GroupKeys | Clause::SortKeys, Place::Item, _) if self.brackets_keys() => {
                clause
            }
            (Clause::Tables, Place::Item | Place::Operand, _) if after != Keyword::Using => clause,
            _ => Clause::Other,
        };
        self.open(bracket, inner);
        self.frame.is_call =
            place == Place::AfterValue || after == Keyword::Group || clause == Clause::Windows;
        match (after, verb) {
            // The source of an `INSERT` may stand in brackets.
            (_, Verb::Insert) if clause == Clause::Tables => {
                self.frame.is_call = false;
                if self.reader.keyword() == Keyword::Values {
                    self.frame.verb = Verb::Insert;
                }
            }
            (Keyword::From, Verb::InsertRelayed) => self.frame.verb = Verb::Insert,
            // The options of a sequence follow, as they do after its name.
            (Keyword::Identity, _) if !self.frame.is_query => self.place = Place::AfterValue,
            _ => {}
        }
    }

    /// Opens a frame with the current token.
    pub(super) fn open(&mut self, bracket: Bracket, clause: Clause) {
        if self.outer.len() < MAX_DEPTH {
            let Frame { is_query, is_written, .. } = self.frame;
            let inner = Frame {
                clause,
                is_query,
                is_written,
                outer_hash: self.reader.hash,
                ..Frame::new(bracket)
            };
            self.outer.push(std::mem::replace(&mut self.frame, inner));
            self.reader.hash = hash::START;
        } else if !matches!(bracket, Bracket::Case | Bracket::Arm) {
            (self.excess_depth, self.may_repeat) = (self.excess_depth + 1, true);
            self.frame.clause = Clause::Other;
        }
        self.keep(Place::Item);
    }

    /// At `)` or `]`.
    pub(super) fn close(&mut self) {
        if self.excess_depth > 0 {
            self.excess_depth -= 1;
            return self.keep(Place::AfterValue);
        }
        while matches!(self.frame.bracket, Bracket::Case | Bracket::Arm) {
            self.leave();
        }
        let bracket = self.frame.bracket;
        self.keep(if bracket == Bracket::Prefix { Place::Operand } else { Place::AfterValue });
        if !matches!(bracket, Bracket::None | Bracket::Body) {
            self.leave();
        }
    }

    #[inline]
    pub(super) fn close_all(&mut self) {
        while !self.outer.is_empty() {
            self.leave();
        }
    }

    /// Ends the innermost frame, and drops it if it repeats its neighbour.
    pub(super) fn leave(&mut self) {
        let Some(outer) = self.outer.pop() else { return };
        let Frame { bracket, outer_hash, terms, .. } = std::mem::replace(&mut self.frame, outer);
        self.frame.terms.merge(terms);
        let (own, depth) = (self.reader.hash, self.outer.len());
        self.reader.hash = hash::mix(outer_hash, own);
        let separator = match bracket {
            Bracket::Term if ends_term(&self.reader.lexer.token) => Some(Keyword::Or.hash()),
            Bracket::Row => Some(hash::symbol(b',')),
            Bracket::Arm => None,
            _ => return,
        };
        if let Some((neighbour, after_it)) = self.frame.last
            && neighbour == own
            && outer_hash == separator.map_or(after_it, |separator| hash::mix(after_it, separator))
        {
            self.reader.hash = after_it;
            return self.reader.write(|text| text.rewind(depth));
        }
        self.may_repeat |= bracket == Bracket::Row && self.frame.last.is_some();
        self.frame.last = Some((own, self.reader.hash));
        self.reader.write(|text| {
            if bracket == Bracket::Row {
                text.push(MORE);
            }
            text.mark(depth);
        });
    }

    /// Whether the semicolon here is inside a rule's brackets or a routine's body.
    #[inline]
    pub(super) fn continues_past_semicolon(&mut self) -> bool {
        while self.excess_depth == 0 && matches!(self.frame.bracket, Bracket::Case | Bracket::Arm) {
            self.leave();
        }
        !self.outer.is_empty()
    }

    pub(super) fn next_inner_statement(&mut self) {
        self.frame = Frame { outer_hash: self.frame.outer_hash, ..Frame::new(self.frame.bracket) };
        self.keep(Place::Item);
    }

    /// Whether the brackets here are a whole key, so that the server looks through them for
    /// ordinals. In `GROUP BY` they may hold several.
    fn brackets_keys(&self) -> bool {
        let (mut ahead, mut depth) = (self.reader.lexer, 0);
        for _ in 0..MAX_BRACKETED_KEYS {
            match ahead.token.class {
                Class::Open => depth += 1,
                Class::Close if depth == 1 => return ends_item(&ahead.peek()),
                Class::Close => depth -= 1,
                Class::Comma if self.frame.clause == Clause::SortKeys => return false,
                Class::Semicolon | Class::End => return false,
                _ => {}
            }
            ahead.advance();
        }
        false
    }

    /// Django inserts each column as `(array)::type[]`. How the driver spells the array depends
    /// on its values, so it is one constant, as a written value is.
    fn column_array(&mut self) -> bool {
        let mut probe = self.reader.probe();
        probe.keep();
        let spaced = probe.lexer.token.spaced;
        let written = Constants { written: true, arrays: self.version > FingerprintVersion::V1 };
        let is_constant = if !written.arrays && probe.keep_word(Keyword::Array) {
            probe.at(Class::OpenSquare)
                && self.lists.collapse(&mut probe, Enclosure::Array, written)
        } else {
            constant(&mut probe, written)
        };
        if !is_constant || !probe.at(Class::Close) || probe.lexer.peek().class != Class::Cast {
            return false;
        }
        self.reader.keep();
        self.reader.add_constant(spaced);
        self.reader.lexer = probe.lexer;
        self.reader.keep();
        true
    }
}
