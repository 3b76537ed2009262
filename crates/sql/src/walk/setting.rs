//! Values that may be written as bare words: those of settings, and passwords.

use super::bracket::{Bracket, Clause};
use super::{Command, Place, Walk};
use crate::keyword::Keyword::{self, *};
use crate::lexer::Class;
use crate::reader::Reader;
use crate::{Kind, hash};

impl Walk<'_, '_> {
    /// The statement `SET`.
    pub(super) fn set(&mut self) -> Kind {
        self.keep(Place::AfterValue);
        let reader = &mut self.reader;
        if matches!(reader.keyword(), Local | Session) {
            let next = reader.lexer.peek();
            if next.class == Class::Word && !matches!(next.keyword, To | Authorization) {
                reader.keep();
            }
        }
        let changes_dialect = reader.keyword() == Names || names_dialect(reader);
        if assigned_variable(&mut reader.probe()) {
            assigned_variable(reader);
            hide_rest(reader);
        } else if worded_variable(&mut reader.probe()) {
            worded_variable(reader);
            hide_rest(reader);
        } else if !matches!(reader.keyword(), Transaction | Constraints | Characteristics | Session)
        {
            // `SET SCHEMA 'name'`, or a mistake, whose value must not show either.
            variable(reader);
            if reader.keyword() != From {
                hide_rest(reader);
            }
        }
        Kind::Set { changes_dialect }
    }

    pub(super) fn reset(&mut self) -> Kind {
        self.keep(Place::AfterValue);
        let changes_dialect = self.reader.keyword() == All || names_dialect(&self.reader);
        variable(&mut self.reader);
        Kind::Set { changes_dialect }
    }

    /// Reads the `SET` here, in a `CREATE` or an `ALTER`, if it gives a setting a value.
    pub(super) fn set_clause(&mut self) -> bool {
        let mut probe = self.reader.probe();
        probe.keep();
        if probe.at(Class::Open) {
            self.reader.keep();
            self.open(Bracket::Options, Clause::Other);
            return true;
        }
        let read_variable = if assigned_variable(&mut probe.probe()) {
            assigned_variable
        } else if worded_variable(&mut probe) {
            worded_variable
        } else if self.command.only_sets() && self.place != Place::Item && is_mistaken(&self.reader)
        {
            variable
        } else {
            return false;
        };
        self.keep(Place::AfterValue);
        read_variable(&mut self.reader);
        if self.command == Command::Routine {
            hide_list(&mut self.reader)
        } else {
            hide_rest(&mut self.reader)
        }
        true
    }

    /// At the `=` of `SET (name = value)`.
    pub(super) fn option_value(&mut self) {
        self.keep(Place::Operand);
        let reader = &mut self.reader;
        let mut probe = reader.probe();
        if variable(&mut probe) && matches!(probe.lexer.token.class, Class::Comma | Class::Close) {
            reader.add_constant(reader.lexer.token.spaced);
            reader.lexer = probe.lexer;
            self.moved(Place::AfterValue);
        }
    }

    /// Hides what follows `PASSWORD`. If its quotes were forgotten, that runs to the next space.
    pub(super) fn password(&mut self) {
        self.keep(Place::AfterValue);
        let reader = &mut self.reader;
        if reader.lexer.token.is_equals() {
            reader.keep();
        }
        if reader.lexer.token.ends_statement() {
            return;
        }
        let is_string = reader.at(Class::String);
        reader.hide();
        while !is_string && !reader.lexer.token.spaced && !reader.lexer.token.ends_statement() {
            if reader.at(Class::Close) && !self.outer.is_empty() {
                break;
            }
            reader.lexer.advance();
        }
    }
}

fn names_dialect(reader: &Reader<'_, '_>) -> bool {
    let name = match &reader.lexer.sql[reader.lexer.token.range()] {
        [b'"', name @ .., b'"'] | name => name,
    };
    name.eq_ignore_ascii_case(b"client_encoding")
        || name.eq_ignore_ascii_case(b"standard_conforming_strings")
}

/// Whether the `SET` here, which has no `=`, is none of the forms that need none.
fn is_mistaken(reader: &Reader<'_, '_>) -> bool {
    let mut probe = reader.probe();
    probe.keep();
    probe.keyword() != Tablespace && variable(&mut probe) && probe.keyword() != From
}

/// Adds a variable's name, with all its parts.
fn variable(reader: &mut Reader<'_, '_>) -> bool {
    loop {
        if !reader.at(Class::Word) {
            return false;
        }
        reader.keep_as(reader.lexer.token.hash);
        if !reader.keep_if(Class::Dot) {
            return true;
        }
    }
}

/// Adds `name =` or `name TO`.
fn assigned_variable(reader: &mut Reader<'_, '_>) -> bool {
    let found = variable(reader) && (reader.keyword() == To || reader.lexer.token.is_equals());
    if found {
        reader.keep_as(hash::symbol(b'='));
    }
    found
}

/// Adds the name of a variable that has a syntax of its own.
fn worded_variable(reader: &mut Reader<'_, '_>) -> bool {
    let words: &[Keyword] = match reader.keyword() {
        Time => &[Time, Zone],
        Session => &[Session, Authorization],
        Xml => &[Xml, Option_],
        Role => &[Role],
        Names => &[Names],
        _ => return false,
    };
    words.iter().all(|&word| reader.keep_word(word)) && reader.keyword() != From
}

/// Adds the rest of the statement as one constant.
fn hide_rest(reader: &mut Reader<'_, '_>) {
    if !reader.lexer.token.ends_statement() {
        reader.hide();
    }
    while !reader.lexer.token.ends_statement() {
        reader.lexer.advance();
    }
}

/// Adds a list of values as one constant. In a routine's definition, other clauses follow it.
fn hide_list(reader: &mut Reader<'_, '_>) {
    let mut probe = reader.probe();
    while !probe.lexer.token.ends_statement() {
        if probe.keyword() == Interval && probe.type_name() {
            probe.keep_if(Class::String);
            probe.interval_fields();
        } else if !probe.hide_signed_number() {
            probe.keep();
        }
        if !probe.keep_if(Class::Comma) {
            break;
        }
    }
    if probe.lexer.token.start > reader.lexer.token.start {
        reader.add_constant(reader.lexer.token.spaced);
        reader.lexer = probe.lexer;
    }
}
