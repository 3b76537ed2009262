//! The first words of a statement: its kind, and the names in it that do not count.

use std::ops::Range;

use super::bracket::{Bracket, Clause};
use super::{Command, Place, Walk};
use crate::keyword::Keyword::{self, *};
use crate::keyword::RESERVED;
use crate::lexer::Class;
use crate::{FingerprintVersion, Kind, hash};

const CHANNEL_COMMANDS: [u64; 3] =
    [hash::name(b"listen"), hash::name(b"notify"), hash::name(b"unlisten")];

impl Walk<'_, '_> {
    /// Reads as much of the statement's start as has rules of its own.
    #[inline]
    pub(super) fn start_command(&mut self) {
        let first = self.reader.keyword();
        self.kind = match first {
            Select | Values => Kind::Select,
            Insert | Update | Delete | Merge => Kind::Write,
            With | Table => self.query(first),
            Other if self.reader.at(Class::Open) => Kind::Select,
            Begin => Kind::Begin,
            Start if self.reader.lexer.peek().keyword == Transaction => Kind::Begin,
            Commit | End | Rollback | Abort => self.end_transaction(),
            _ => self.utility(first).unwrap_or(Kind::Utility),
        };
    }

    /// Reads what a word outside any query starts, if it starts anything in this statement.
    pub(super) fn utility_word(&mut self, keyword: Keyword) -> bool {
        let is_outermost = self.outer.is_empty();
        match (keyword, self.command) {
            (Password, Command::Role) => self.password(),
            (Set, Command::Role | Command::Server | Command::Routine | Command::Definition)
                if is_outermost && !matches!(self.after, Table | Only | Exists | Column) =>
            {
                return self.set_clause();
            }
            (Begin, Command::Routine)
                if is_outermost && self.reader.lexer.peek().keyword == Atomic =>
            {
                self.reader.keep();
                self.open(Bracket::Body, Clause::Other);
            }
            (Declare, Command::Explain) if is_outermost => _ = self.declare(),
            (Execute, _)
                if is_outermost && (self.command == Command::Explain || self.after == As) =>
            {
                _ = self.execute()
            }
            _ => return false,
        }
        true
    }

    fn query(&mut self, first: Keyword) -> Kind {
        self.frame.is_query = true;
        if first == With {
            self.command = Command::With;
        }
        Kind::Select
    }

    fn utility(&mut self, first: Keyword) -> Option<Kind> {
        match first {
            Savepoint => {
                self.reader.keep();
                self.hide_name();
                return Some(Kind::Savepoint);
            }
            Release => {
                self.reader.keep();
                self.optional_word(Savepoint);
                self.hide_name();
            }
            Set => return Some(self.set()),
            Reset => return Some(self.reset()),
            Prepare => return self.prepare(),
            Execute => return self.execute(),
            Declare => return self.declare(),
            Fetch | Move => return self.fetch(),
            Deallocate => {
                self.reader.keep();
                self.optional_word(Prepare);
                return self.name_or_all().map(|name| Kind::Deallocate { name });
            }
            Close => {
                self.reader.keep();
                return self.name_or_all().map(|name| Kind::Close { name });
            }
            Discard if self.reader.lexer.peek().keyword == All => return Some(Kind::DiscardAll),
            Call => {
                self.frame.is_query = true;
                self.keep(Place::Operand);
            }
            Create | Alter => self.definition(),
            Other
                if self.version > FingerprintVersion::V1
                    && CHANNEL_COMMANDS.contains(&self.reader.lexer.token.hash) =>
            {
                // A channel folds as the first name of a list of tables does.
                self.name();
                self.moved(Place::Item);
            }
            Explain => self.command = Command::Explain,
            Vacuum | Analyze | Analyse => self.command = Command::Maintenance,
            _ => {}
        }
        None
    }

    fn end_transaction(&mut self) -> Kind {
        self.keep(Place::AfterValue);
        if matches!(self.reader.keyword(), Work | Transaction) {
            self.reader.keep();
        }
        if self.reader.keep_word(To) {
            self.optional_word(Savepoint);
            self.hide_name();
            return Kind::Utility;
        }
        if self.reader.keyword() == Prepared { Kind::Utility } else { Kind::EndTransaction }
    }

    fn prepare(&mut self) -> Option<Kind> {
        self.reader.keep();
        if self.reader.keyword() == Transaction
            && matches!(self.reader.lexer.peek().class, Class::String | Class::Parameter)
        {
            return Some(Kind::EndTransaction);
        }
        let name = self.hide_name()?;
        if self.reader.keep_if(Class::Open) {
            while self.reader.type_name() && self.reader.keep_if(Class::Comma) {}
            self.reader.keep_if(Class::Close);
        }
        self.reader.keep_word(As).then_some(())?;
        Some(Kind::Prepare { name, body: self.start_body() })
    }

    fn execute(&mut self) -> Option<Kind> {
        self.reader.keep();
        self.frame.is_query = true;
        self.hide_name().map(|name| Kind::Execute { name })
    }

    fn declare(&mut self) -> Option<Kind> {
        self.reader.keep();
        let name = self.hide_name()?;
        let (mut hold, mut before) = (false, Other);
        while !self.reader.keep_word(For) {
            hold |= (before, self.reader.keyword()) == (With, Hold);
            before = self.reader.keyword();
            self.reader.keep_if(Class::Word).then_some(())?;
        }
        Some(Kind::Declare { name, body: self.start_body(), hold })
    }

    /// The cursor comes last, and may have the name of a direction.
    fn fetch(&mut self) -> Option<Kind> {
        self.reader.keep();
        while !self.reader.lexer.token.ends_statement()
            && !self.reader.lexer.peek().ends_statement()
        {
            if !self.reader.hide_signed_number() {
                self.reader.keep();
            }
        }
        self.hide_name().map(|name| Kind::Fetch { name })
    }

    fn definition(&mut self) {
        self.keep(Place::Operand);
        if self.reader.keep_word(Or) {
            self.reader.keep_word(Replace);
        }
        self.command = match self.reader.keyword() {
            Function | Procedure | Routine => Command::Routine,
            Role | User | Group => Command::Role,
            Database | System => Command::Server,
            _ => Command::Definition,
        };
        if self.command == Command::Role {
            self.reader.keep();
            self.moved(Place::Item);
            // The role itself may be called `password`.
            if self.reader.keyword() == Password
                && matches!(self.reader.lexer.peek().keyword, With | Password | Set)
            {
                self.name();
            }
        } else if self.command == Command::Routine {
            self.name();
            // The routine itself may be called `return` or `values`.
            if self.reader.at(Class::Word) && !self.reader.keyword().is(RESERVED) {
                self.name();
            }
        }
    }

    fn start_body(&mut self) -> usize {
        self.moved(Place::Item);
        self.reader.lexer.token.start
    }

    /// Keeps a word that may come before a name, unless it is that name.
    fn optional_word(&mut self, keyword: Keyword) {
        if self.reader.keyword() == keyword && !self.reader.lexer.peek().ends_statement() {
            self.reader.keep();
        }
    }

    fn name_or_all(&mut self) -> Option<Option<Range<usize>>> {
        if self.reader.keep_word(All) { Some(None) } else { self.hide_name().map(Some) }
    }

    /// Adds the name of a savepoint, cursor or prepared statement as a constant.
    pub(super) fn hide_name(&mut self) -> Option<Range<usize>> {
        self.moved(Place::AfterValue);
        let name = self.reader.lexer.token.range();
        (self.reader.at(Class::Word) || self.reader.at(Class::Parameter)).then(|| {
            self.reader.hide();
            name
        })
    }
}
