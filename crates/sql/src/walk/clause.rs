//! What keywords do inside a statement.

use super::bracket::{Bracket, Clause, Verb};
use super::chain::is_query_start;
use super::{Command, Place, Walk};
use crate::constant::{Constants, unwrap_constant};
use crate::keyword::Keyword::{self, *};
use crate::keyword::{ENDS_CLAUSE, LEADS, MAY_LEAD, RESERVED, SIZED_TYPE, SPECIAL, STARTS_TERM};
use crate::lexer::Class;
use crate::list::Enclosure;
use crate::term_filter::TermFilter;
use crate::{FingerprintVersion, Kind};

impl Walk<'_, '_> {
    /// Takes note of a reserved word and gives its hash, unless `keyword` has a rule for it.
    #[inline(always)]
    pub(super) fn plain_reserved_word(&mut self, keyword: Keyword) -> Option<u64> {
        let has_rule =
            keyword.is(SPECIAL) || !keyword.is(RESERVED) || matches!(self.after, As | Distinct);
        if has_rule || self.frame.bracket == Bracket::Cast {
            return None;
        }
        if keyword.is(ENDS_CLAUSE) {
            self.end_clause(keyword);
        }
        self.follow_clause(keyword);
        (self.place, self.after) = (place_after(keyword), keyword);
        Some(keyword.hash())
    }

    #[inline]
    pub(super) fn keyword(&mut self, keyword: Keyword) {
        if keyword.is(ENDS_CLAUSE) {
            self.end_clause(keyword);
        }
        match keyword {
            Null | True | False => self.value_or_test(keyword),
            Default if self.frame.bracket == Bracket::Row => self.hide_word(),
            Not => self.not(),
            Case => self.open(Bracket::Case, Clause::Other),
            When | Else | End => self.case_part(keyword),
            In => self.list(Enclosure::In, Class::Open),
            Array | Cast if self.written_constant() => self.moved(Place::AfterValue),
            Array if self.frame.is_query || self.place != Place::AfterValue => {
                self.list(Enclosure::Array, Class::OpenSquare)
            }
            Values if self.reader.lexer.peek().class == Class::Open => self.values(),
            As if self.frame.bracket == Bracket::Cast => {
                self.reader.keep();
                self.reader.type_name();
                self.moved(Place::AfterValue);
            }
            By if matches!(self.after, Order | Group) => self.keys(),
            On if self.after == Distinct => self.distinct_on(),
            At => self.at_time_zone(),
            First | Next if self.after == Fetch => self.keep(Place::Operand),
            Of if self.after == Current => {
                self.reader.keep();
                self.hide_name();
            }
            Set | Password if self.command.only_sets() && self.utility_word(keyword) => {}
            Set if self.frame.verb == Verb::Update && self.frame.clause == Clause::Tables => {
                (self.frame.clause, self.frame.is_query, self.frame.is_written) =
                    (Clause::Assignments, true, true);
                self.keep(Place::Item);
            }
            Set | Password | Begin | Execute | Declare
                if !self.frame.is_query && self.utility_word(keyword) => {}
            Left | Right | CurrentSchema if self.reader.lexer.peek().class == Class::Open => {
                self.name()
            }
            Insert | Update | Delete | Merge => {
                self.write(keyword);
                self.plain_keyword(keyword);
            }
            _ => {
                self.follow_clause(keyword);
                self.plain_keyword(keyword);
            }
        }
    }

    #[inline]
    fn plain_keyword(&mut self, keyword: Keyword) {
        let follows_option = || self.after.is(MAY_LEAD) && !self.frame.is_query;
        if keyword.is(RESERVED | LEADS) && !keyword.is(SIZED_TYPE) {
            self.keep(place_after(keyword));
        } else if keyword.is(MAY_LEAD) && (self.place == Place::AfterValue || follows_option()) {
            self.frame.is_query |= keyword == Return;
            self.keep(Place::Operand);
        } else {
            self.name();
            self.after = keyword;
        }
    }

    #[inline(always)]
    fn end_clause(&mut self, keyword: Keyword) {
        let frame = &mut self.frame;
        frame.terms = TermFilter::EMPTY;
        frame.is_written &= frame.clause != Clause::Assignments;
        frame.is_call &= !matches!(keyword, Union | Intersect | Except);
        frame.clause = match (keyword, frame.clause) {
            (On, Clause::Tables) if frame.is_query => Clause::TableDetail,
            (Window, _) => Clause::Windows,
            _ => Clause::Other,
        };
    }

    /// Notes which statement a frame holds, and where its tables are named.
    #[inline(always)]
    fn follow_clause(&mut self, keyword: Keyword) {
        if keyword == And {
            if !std::mem::take(&mut self.frame.in_between) {
                self.filter_term();
            }
            return;
        }
        match keyword {
            Or => self.filter_term(),
            Between => self.frame.in_between = true,
            Union => self.may_repeat |= std::mem::replace(&mut self.has_union, true),
            Select => self.select(),
            P0 if (self.after, self.frame.verb) == (Select, Verb::InsertSelect) => {
                self.frame.verb = Verb::InsertRelayed
            }
            From if self.after == Distinct || self.frame.verb == Verb::None => {}
            From => (self.frame.clause, self.frame.is_written) = (Clause::Tables, false),
            With if self.place == Place::Item => self.frame.clause = Clause::Tables,
            Table if self.frame.is_query => {
                (self.frame.clause, self.frame.is_call) = (Clause::Tables, false)
            }
            Of if (self.frame.verb, self.frame.clause) == (Verb::Select, Clause::Other) => {
                self.frame.clause = Clause::Tables
            }
            Join | Into => self.frame.clause = Clause::Tables,
            Column if !self.frame.is_query => self.frame.clause = Clause::TableDetail,
            Grant | Revoke if self.outer.is_empty() && !self.frame.is_query => {
                self.command = Command::Privileges
            }
            _ => {}
        }
    }

    #[inline(always)]
    fn select(&mut self) {
        // A privilege, or the event of a policy or a rule.
        if self.command == Command::Privileges || matches!(self.after, For | On) {
            return;
        }
        let frame = &mut self.frame;
        frame.verb = if matches!(frame.verb, Verb::None | Verb::Select) {
            Verb::Select
        } else {
            Verb::InsertSelect
        };
        (frame.is_query, frame.is_written, frame.is_call) = (true, false, false);
    }

    /// These words are not reserved, so they are verbs only in certain company.
    fn write(&mut self, keyword: Keyword) {
        let is_action = matches!(self.after, Do | Then) && self.frame.verb != Verb::None;
        if !is_action && (self.frame.verb != Verb::None || matches!(self.after, For | Key | On)) {
            return;
        }
        let next = self.reader.lexer.peek();
        self.frame.verb = match (keyword, next.keyword) {
            (Insert, _) if is_action => Verb::Insert,
            (Insert, Into) => Verb::Insert,
            (Delete, From) | (Merge, Into) => Verb::DeleteOrMerge,
            (Update, Set) if is_action => Verb::Update,
            (Update, Set | Of) => return,
            (Update, Only) => Verb::Update,
            (Update, _) if next.class == Class::Word && !next.keyword.is(RESERVED) => Verb::Update,
            _ => return,
        };
        (self.frame.is_query, self.frame.clause) = (true, Clause::Tables);
        if self.command == Command::With && self.outer.is_empty() {
            self.kind = Kind::Write;
        }
    }

    /// `NULL`, `TRUE` and `FALSE` are constants, except in tests, constraints and options.
    fn value_or_test(&mut self, keyword: Keyword) {
        let next = || self.reader.lexer.peek();
        let is_keyword = match (keyword, self.after) {
            (_, Is) | (Null, With) => true,
            (Null, _) if self.place == Place::AfterValue => true,
            (Null, On) => self.frame.is_call || next().keyword == Input,
            (Null, _) => {
                !self.frame.is_query && matches!(next().class, Class::String | Class::Parameter)
            }
            _ => self.place == Place::AfterValue && next().keyword == On,
        };
        if is_keyword { self.keep(Place::AfterValue) } else { self.hide_word() }
    }

    fn hide_word(&mut self) {
        self.reader.hide();
        self.after_constant();
    }

    fn not(&mut self) {
        let (is_test, may_constrain) =
            (self.after == Is, self.place == Place::AfterValue || !self.frame.is_query);
        self.keep(Place::Operand);
        if is_test {
            self.after = Is;
        } else if may_constrain && self.reader.keyword() == Null {
            self.keep(Place::AfterValue);
        }
    }

    fn case_part(&mut self, keyword: Keyword) {
        if self.excess_depth > 0 {
            return self.plain_keyword(keyword);
        }
        if self.frame.bracket == Bracket::Arm {
            self.leave();
        }
        match (keyword, self.frame.bracket) {
            (When, Bracket::Case) => self.open(Bracket::Arm, Clause::Other),
            (End, Bracket::Case) => self.end_block(),
            (End, Bracket::Body) if self.place == Place::Item => self.end_block(),
            _ => self.plain_keyword(keyword),
        }
    }

    fn end_block(&mut self) {
        self.keep(Place::AfterValue);
        self.leave();
    }

    /// Adds the `CAST(…)` or `ARRAY[…]` here as a plain constant, if it is a written one.
    fn written_constant(&mut self) -> bool {
        let constants = self.constants();
        constants.written && unwrap_constant(&mut self.reader, constants)
    }

    fn list(&mut self, enclosure: Enclosure, opener: Class) {
        self.keep(Place::Operand);
        if !self.reader.at(opener) {
            return;
        }
        let constants = self.constants();
        match (self.lists.collapse(&mut self.reader, enclosure, constants), enclosure) {
            (true, Enclosure::Array) => self.after_constant(),
            (true, _) => self.moved(Place::AfterValue),
            (false, Enclosure::In) => {
                self.may_repeat |= !is_query_start(self.reader.lexer.peek().keyword)
            }
            (false, _) => {}
        }
    }

    fn values(&mut self) {
        self.keep(Place::Item);
        // In `UPDATE … FROM (VALUES …)` the casts give the columns their types, but the rows
        // are written all the same.
        let arrays = self.kind == Kind::Write && self.version > FingerprintVersion::V1;
        let constants = Constants { written: false, arrays };
        let frame = &mut self.frame;
        (frame.clause, frame.is_query, frame.is_written, frame.is_call) =
            (Clause::Rows, true, false, false);
        // Written rows have no casts for a NULL to match, so they collapse as neighbours.
        if frame.verb != Verb::Insert
            && self.lists.collapse(&mut self.reader, Enclosure::Values, constants)
        {
            self.moved(Place::AfterValue);
        }
    }

    /// At the `BY` of `ORDER BY` or `GROUP BY`.
    fn keys(&mut self) {
        self.frame.clause = match self.after {
            _ if self.frame.is_call || self.excess_depth > 0 => Clause::Other,
            Group => Clause::GroupKeys,
            _ => Clause::SortKeys,
        };
        self.keep(Place::Item);
        if matches!(self.reader.keyword(), All | Distinct) {
            self.reader.keep();
        }
    }

    fn distinct_on(&mut self) {
        self.keep(Place::Operand);
        if self.reader.at(Class::Open) {
            self.open(Bracket::Prefix, Clause::SortKeys);
        }
    }

    fn at_time_zone(&mut self) {
        self.name();
        if self.reader.keep_word(Time) && self.reader.keep_word(Zone) {
            self.moved(Place::Operand);
        }
    }
}

#[inline(always)]
fn place_after(keyword: Keyword) -> Place {
    if keyword.is(STARTS_TERM) {
        Place::Term
    } else if keyword.is(LEADS) {
        Place::Operand
    } else {
        Place::AfterValue
    }
}
