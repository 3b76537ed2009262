//! Finds the statement to blame for an error or a lost connection.

use std::mem;

use pgtally_wire::backend::ErrorFields;
use pgtally_wire::frontend::Target;

use crate::exchange::{CopyMode, RequestKind};
use crate::proof::{SYNTAX_ERROR, follows_the_parse};
use crate::statement::{Effect, Sql};
use crate::step::Step;

const CONNECTION_FAILURE: [u8; 5] = *b"08006";

impl Step<'_, '_> {
    pub(crate) fn failed(&mut self, error: ErrorFields) {
        self.known.ended |= error.fatal;
        let Some(request) = self.exchange.front_kind() else { return };
        if self.exchange.discarding || mem::replace(&mut self.exchange.front.failed, true) {
            return;
        }
        self.known.transaction.failing = true;
        // Whether the server read a COPY's Syncs before it failed, and so ignored them, is unknown.
        self.known.spare_readies = match self.exchange.front.copy {
            Some(CopyMode::In) => self.exchange.end_copy_in(),
            _ => 0,
        };

        let mut continued = false;
        let blamed = match request {
            RequestKind::Query(_) | RequestKind::Parse(..) => self.blame_in_text(error),
            RequestKind::Bind { statement, .. } => self.claim(Target::Statement(statement)),
            RequestKind::Describe(target) => self.claim(target),
            RequestKind::Execute(portal) => {
                continued = self.count_portal(portal);
                self.claim(Target::Portal(portal))
            }
            RequestKind::Sync => {
                self.commit_failed(error.sqlstate);
                return;
            }
            RequestKind::Close(_) | RequestKind::FunctionCall | RequestKind::CopyEnd => None,
        };
        self.exchange.count_front_bytes();
        self.fail(blamed, error.sqlstate, continued);
        if !matches!(request, RequestKind::Query(_) | RequestKind::FunctionCall) {
            self.exchange.discarding = true;
            self.exchange.pop();
        }
    }

    /// `running` is the statement that the server seems to have been busy with.
    pub(crate) fn disconnected(&mut self, running: Option<Sql>) {
        self.advance();
        if !self.known.ended && self.exchange.asks_for_an_answer() {
            match self.exchange.front_kind() {
                Some(RequestKind::Sync) => self.commit_failed(CONNECTION_FAILURE),
                Some(RequestKind::Execute(portal)) => {
                    let continued = self.count_portal(portal);
                    self.fail(running, CONNECTION_FAILURE, continued);
                }
                _ => self.fail(running, CONNECTION_FAILURE, false),
            }
        }
        self.exchange.ledger.close_early(&self.context.settings, self.sink);
        self.known.transaction.failing = true;
        self.end_transaction();
    }

    fn fail(&mut self, blamed: Option<Sql>, sqlstate: [u8; 5], continued: bool) {
        if let Some(mut sql) = blamed {
            self.exchange.ledger.running += self.known.names.resolve(&mut sql);
            self.finish(sql, Some(sqlstate), continued);
        }
    }

    fn commit_failed(&mut self, sqlstate: [u8; 5]) {
        self.exchange.ledger.running_seen = false;
        self.settle();
        let commit = mem::take(&mut self.exchange.ledger.running);
        if let Some(last) = self.exchange.ledger.last_mut().filter(|last| last.error.is_none()) {
            last.tally += commit;
            last.error = Some(sqlstate);
        }
    }

    /// What may be published of the statement of a Query or a Parse that the error is about.
    fn blame_in_text(&mut self, error: ErrorFields) -> Option<Sql> {
        let (exchange, reader) = (&mut *self.exchange, &mut self.context.reader);
        let text = exchange.front_text();
        let encoding = self.known.dialect.positions_count_in(text.reading.dialect.encoding);
        let position = error.position.map(|at| encoding.byte_offset(text.bytes, at));
        // When an `EXECUTE` is analysed anew, the position is in the text that was prepared.
        let about_prepared_text = error.sqlstate.starts_with(b"42")
            && error.sqlstate != SYNTAX_ERROR
            && matches!(exchange.front.sql, Some(Sql { effect: Effect::Execute(_), .. }));
        // The server parses the whole string before it runs any of it.
        if let Some(position) = position.filter(|&at| at >= exchange.front.end)
            && !exchange.front.parsed
            && !about_prepared_text
        {
            let start = reader.start_of_statement_at(&text, position);
            if start != exchange.front.start {
                exchange.read_front(start, reader);
            }
        }

        let Some(blamed) = exchange.front.sql.take() else {
            // Text that holds no statement can still be refused, such as an unterminated comment.
            return (!error.fatal && !exchange.front.parsed).then(|| reader.unread());
        };
        let (front, text) = (&exchange.front, exchange.front_text());
        let seen_before = reader.was_parsed(&blamed.statement);
        if blamed.effect == Effect::Unread {
            return Some(blamed);
        }
        // Without a position it came from running a known statement, as from `to_tsquery`.
        if error.sqlstate == SYNTAX_ERROR && (position.is_some() || !seen_before) {
            let trusted = if front.parsed && !exchange.has_stray_quote() { front.start } else { 0 };
            return Some(reader.cut_rejected(blamed, &text, [trusted, front.start], position));
        }

        let place = front.start..front.end;
        // A FATAL error has the position at which the server was interrupted, not that of a fault.
        let position = position.filter(|_| !error.fatal);
        if exchange.has_stray_quote() {
            return Some(reader.cut_unparsed(blamed, &text, place, position));
        }
        let is_complete = !text.truncated || front.stray_quote.is_some();
        if front.parsed || follows_the_parse(error, is_complete) {
            reader.mark_parsed(&blamed.statement);
            return Some(blamed);
        }
        if seen_before {
            return Some(reader.cut_comments(blamed, &text, place));
        }
        Some(reader.cut_unparsed(blamed, &text, place, position))
    }
}
