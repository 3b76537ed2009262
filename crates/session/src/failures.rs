//! Finds the statement to blame for an error or a lost connection.

use std::mem;

use pgtally_sql::Encoding;
use pgtally_wire::backend::ErrorFields;
use pgtally_wire::frontend::Target;

use crate::Lost;
use crate::exchange::{CopyMode, RequestKind};
use crate::reader::{Effect, Sql};
use crate::session::Step;

const SYNTAX_ERROR: [u8; 5] = *b"42601";
const CONNECTION_FAILURE: [u8; 5] = *b"08006";

impl Step<'_, '_> {
    pub(crate) fn failed(&mut self, error: ErrorFields) -> Result<(), Lost> {
        self.known.ended |= error.fatal;
        let Some(request) = self.exchange.front_kind() else { return Ok(()) };
        if self.exchange.discarding || mem::replace(&mut self.exchange.front.failed, true) {
            return Ok(());
        }
        self.known.transaction.failing = true;
        // Whether the server read a COPY's Syncs before it failed, and so ignored them, is unknown.
        self.known.spare_readies = match self.exchange.front.copy {
            Some(CopyMode::In) => self.exchange.end_copy_in(),
            _ => 0,
        };

        let mut continued = false;
        let blamed = match request {
            RequestKind::Query(_) | RequestKind::Parse(..) => self.blame_in_text(error)?,
            RequestKind::Bind { statement, .. } => self.claim(Target::Statement(statement)),
            RequestKind::Describe(target) => self.claim(target),
            RequestKind::Execute(portal) => {
                continued = self.count_portal(portal);
                self.claim(Target::Portal(portal))
            }
            RequestKind::Sync => {
                self.commit_failed(error.sqlstate);
                return Ok(());
            }
            RequestKind::Close(_) | RequestKind::FunctionCall | RequestKind::CopyEnd => None,
        };
        self.exchange.count_front_bytes();
        self.fail(blamed, error.sqlstate, continued);
        if !matches!(request, RequestKind::Query(_) | RequestKind::FunctionCall) {
            self.exchange.discarding = true;
            self.exchange.pop();
        }
        Ok(())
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
        self.settle();
        self.exchange.ledger.skip();
        self.exchange.ledger.close(&self.context.settings, self.sink);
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

    /// The statement of a Query or a Parse that the error is about.
    fn blame_in_text(&mut self, error: ErrorFields) -> Result<Option<Sql>, Lost> {
        let (exchange, reader) = (&mut *self.exchange, &mut self.context.reader);
        let Some(text) = exchange.front_text() else { return Ok(None) };
        let encoding = counted_in(text.dialect.encoding, self.known.server_encoding);
        let offset = error.position.map(|at| encoding.byte_offset(text.bytes, at));
        // When an `EXECUTE` is analysed anew, the position is in the text that was prepared.
        let about_prepared_text = error.sqlstate.starts_with(b"42")
            && error.sqlstate != SYNTAX_ERROR
            && matches!(exchange.front.sql, Some(Sql { effect: Effect::Execute(_), .. }));
        // The server parses the whole string before it runs any of it.
        if let Some(offset) = offset
            && !exchange.front.any_completed
            && !about_prepared_text
        {
            let start = reader.start_of_statement_at(text, offset);
            exchange.read_front(start, reader)?;
        }

        let blamed = match exchange.front.sql.take() {
            Some(sql) => sql,
            // Text that holds no statement can still be refused, such as an unterminated comment.
            None if !error.fatal
                && !exchange.front.any_completed
                && exchange.front.copy.is_none() =>
            {
                reader.unread()
            }
            None => return Ok(None),
        };
        let start = exchange.front.start;
        Ok(Some(match exchange.front_text() {
            // Without a position it came from running a known statement, as from `to_tsquery`.
            Some(_) if offset.is_none() && blamed.statement.accepted.get() => blamed,
            Some(text) if error.sqlstate == SYNTAX_ERROR => {
                let offset = offset.map(|offset| offset.saturating_sub(start));
                reader.rejected(blamed, text.from(start), offset)
            }
            // A wrong encoding, a pooler or a shutdown can refuse a text before it is parsed.
            Some(text) if !exchange.front.any_completed => {
                reader.unconfirmed(blamed, text.from(start))
            }
            _ => blamed,
        }))
    }
}

/// The encoding whose characters an error's position counts. With SQL_ASCII on either side, the
/// server converts nothing and reads the client's bytes as its own.
fn counted_in(client: Encoding, server: Encoding) -> Encoding {
    let unconverted = [client, server].contains(&Encoding::from_name(b"SQL_ASCII"));
    if unconverted { server } else { client }
}
