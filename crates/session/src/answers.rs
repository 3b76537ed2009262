//! Pairs what the server sends with the request at the front of the queue.

use std::mem;
use std::sync::Arc;

use pgtally_wire::backend::{self, CommandTag, ErrorFields, TransactionStatus};
use pgtally_wire::frontend::Target;
use pgtally_wire::{Framer, Message};

use crate::exchange::{CopyMode, RequestKind};
use crate::name::Name;
use crate::names::Lifetime;
use crate::statement::{Class, Effect, Sql};
use crate::step::Step;
use crate::{Lost, trial};

/// An error's position follows its message, which may quote a long token.
const ERROR_BYTES: usize = 64 << 10;
pub(crate) const SETTING_BYTES: usize = 256;

/// After an error, `rest` is what follows the message that caused it.
#[inline]
pub(crate) fn read(
    step: &mut Step<'_, '_>,
    framer: &mut Framer,
    rest: &mut &[u8],
) -> Result<(), Lost> {
    let keep = |tag| match tag {
        backend::ERROR_RESPONSE => ERROR_BYTES,
        backend::COMMAND_COMPLETE | backend::PARAMETER_STATUS | backend::READY_FOR_QUERY => {
            SETTING_BYTES
        }
        _ => 0,
    };
    step.advance();
    while let Some(message) = framer.next(rest, keep)? {
        let ledger = &mut step.exchange.ledger;
        ledger.running.bytes_out += message.wire_bytes() as u64;
        if message.tag == backend::DATA_ROW {
            ledger.running.rows += 1;
            ledger.running_seen = true;
        } else {
            step.answer(message)?;
        }
    }
    Ok(())
}

impl Step<'_, '_> {
    pub(crate) fn advance(&mut self) {
        let asked_at = self.exchange.asked_at();
        self.exchange.ledger.advance(asked_at, self.now, &self.context.settings, self.sink);
    }

    /// Counts a call, or a later batch of one.
    #[inline]
    pub(crate) fn finish(&mut self, sql: Sql, error: Option<[u8; 5]>, continued: bool) {
        if !self.known.last_statement.as_ref().is_some_and(|last| Arc::ptr_eq(last, &sql.statement))
        {
            self.known.last_statement = Some(Arc::clone(&sql.statement));
        }
        self.known.since = self.now;
        self.known.transaction.did_work = true;
        self.exchange.preparing = None;
        self.exchange.ledger.finish(sql, error, continued);
    }

    pub(crate) fn settle(&mut self) {
        self.exchange.ledger.settle(&self.context.settings, self.sink);
    }

    pub(crate) fn end_transaction(&mut self) {
        let ending = self.known.transaction.end(self.now);
        self.known.names.end_transaction(ending.as_ref().is_some_and(|ending| ending.committed));
        match (ending, self.exchange.ledger.last_mut()) {
            (Some(ending), Some(unreported)) => unreported.ending = Some(ending),
            (Some(ending), None) => ending.report(self.sink),
            (None, _) => {}
        }
    }

    /// The statement of a portal or a prepared statement. Its carried time joins the running one's.
    pub(crate) fn claim(&mut self, target: Target<Name>) -> Option<Sql> {
        let Some((sql, carried)) = self.known.names.get_mut(target) else {
            return Some(self.context.reader.unknown());
        };
        self.exchange.ledger.running += mem::take(carried);
        sql.clone()
    }

    /// Whether the portal's call was already counted. From now on it is.
    pub(crate) fn count_portal(&mut self, name: Name) -> bool {
        let portal = self.known.names.portals.get_mut(name);
        portal.is_some_and(|portal| mem::replace(&mut portal.counted, true))
    }

    /// Takes the front request off the queue, now that it has its whole answer.
    fn pop(&mut self) -> Result<(), Lost> {
        self.exchange.count_front_bytes();
        if self.exchange.pop() {
            self.settle();
            self.carry_over();
            // The client has asked for these answers with a Flush.
            if self.exchange.is_empty() {
                self.known.transaction.count_round_trip();
            }
        }
        self.begin_front();
        Ok(())
    }

    fn answer(&mut self, message: Message<'_>) -> Result<(), Lost> {
        use RequestKind::{Bind, Close, Describe, Execute, FunctionCall, Parse, Query};
        match message.tag {
            backend::READY_FOR_QUERY => return self.ready(TransactionStatus::parse(message.body)?),
            backend::ERROR_RESPONSE => {
                self.failed(ErrorFields::parse(message.body));
                return Ok(());
            }
            backend::PARAMETER_STATUS => {
                self.setting_changed(message.body);
                return Ok(());
            }
            backend::NOTICE_RESPONSE => {
                let committing =
                    matches!(self.exchange.front_kind(), None | Some(RequestKind::Sync));
                self.exchange.ledger.running_seen |= !committing;
                return Ok(());
            }
            backend::NOTIFICATION_RESPONSE | backend::BACKEND_KEY_DATA => return Ok(()),
            _ => {}
        }

        self.known.spare_readies = 0;
        self.exchange.ledger.running_seen = true;
        let front = self.exchange.front_kind().filter(|_| !self.exchange.discarding);
        match (message.tag, front.ok_or(Lost::UnexpectedAnswer(message.tag))?) {
            (backend::PARSE_COMPLETE, Parse(name, _)) => self.parsed(name),
            (backend::BIND_COMPLETE, Bind { portal, statement }) => self.bound(portal, statement),
            (backend::ROW_DESCRIPTION | backend::NO_DATA, Describe(target)) => {
                self.exchange.preparing = Some(target);
                self.pop()
            }
            (backend::CLOSE_COMPLETE, Close(target)) => self.closed(target),
            (backend::COMMAND_COMPLETE, Execute(portal)) => {
                self.executed(portal, Some(CommandTag::parse(message.body)?))
            }
            (backend::PORTAL_SUSPENDED, Execute(portal)) => self.executed(portal, None),
            (backend::COMMAND_COMPLETE, Query(_)) => {
                self.query_advanced(CommandTag::parse(message.body)?)
            }
            (backend::EMPTY_QUERY_RESPONSE, Execute(_)) => {
                self.exchange.preparing = None;
                self.exchange.ledger.skip();
                self.pop()
            }
            (backend::COPY_IN_RESPONSE, Query(_) | Execute(_)) => {
                self.exchange.front.copy = Some(CopyMode::In);
                self.exchange.front.parsed = true;
                Ok(())
            }
            (backend::COPY_BOTH_RESPONSE, Query(_)) => {
                self.exchange.front.copy = Some(CopyMode::Both);
                self.known.last_statement = self.exchange.front.sql.take().map(|sql| sql.statement);
                Ok(())
            }
            (backend::ROW_DESCRIPTION | backend::COPY_OUT_RESPONSE, Query(_)) => {
                self.exchange.front.parsed = true;
                Ok(())
            }
            (backend::EMPTY_QUERY_RESPONSE, Query(_))
            | (backend::PARAMETER_DESCRIPTION, Describe(_))
            | (backend::FUNCTION_CALL_RESPONSE, FunctionCall)
            | (backend::COPY_OUT_RESPONSE, Execute(_))
            | (backend::COPY_DATA | backend::COPY_DONE, Query(_) | Execute(_)) => Ok(()),
            (tag, _) => Err(Lost::UnexpectedAnswer(tag)),
        }
    }

    fn parsed(&mut self, name: Name) -> Result<(), Lost> {
        let sql = self.exchange.front.sql.take();
        if let Some(sql) = &sql {
            self.context.reader.mark_parsed(&sql.statement);
        }
        self.known.names.prepare(name, sql, &mut self.context.reader)?;
        self.exchange.preparing = Some(Target::Statement(name));
        self.pop()
    }

    fn bound(&mut self, portal: Name, statement: Name) -> Result<(), Lost> {
        let sql = self.claim(Target::Statement(statement));
        self.known.names.open(portal, sql, Lifetime::Transaction, &mut self.context.reader)?;
        self.exchange.preparing = Some(Target::Portal(portal));
        self.pop()
    }

    fn closed(&mut self, target: Target<Name>) -> Result<(), Lost> {
        match target {
            Target::Statement(name) => self.known.names.statements.remove(name),
            Target::Portal(name) => self.known.names.portals.remove(name),
        }
        self.exchange.ledger.running_seen = self.exchange.preparing.is_some();
        self.pop()
    }

    /// An Execute has completed, or without a tag, is suspended.
    fn executed(&mut self, portal: Name, tag: Option<CommandTag<'_>>) -> Result<(), Lost> {
        let sql =
            self.claim(Target::Portal(portal)).unwrap_or_else(|| self.context.reader.unknown());
        // Its Bind was not seen, but its further batches are still one call.
        if tag.is_none() && self.known.names.portals.get_mut(portal).is_none() {
            self.known.names.open(portal, None, Lifetime::Transaction, &mut self.context.reader)?;
        }
        let continued = self.count_portal(portal);
        self.exchange.count_front_bytes();
        self.completed(sql, tag, continued)?;
        self.pop()?;
        // The client may sit on the portal for long before it sends a Sync.
        if tag.is_none() && self.exchange.is_empty() {
            self.exchange.ledger.report_early(&self.context.settings, self.sink);
        }
        Ok(())
    }

    /// One statement of a Query has completed.
    fn query_advanced(&mut self, tag: CommandTag<'_>) -> Result<(), Lost> {
        let front = &mut self.exchange.front;
        (front.parsed, front.any_completed) = (true, true);
        let (length, end) = (front.end - front.start, front.end);
        match front.sql.take() {
            // A replication command may complete several times, or only stream.
            None if self.known.replication => {
                self.exchange.ledger.skip();
                return Ok(());
            }
            sql => {
                self.exchange.count_bytes(length as u32);
                let sql = sql.unwrap_or_else(|| self.context.reader.unread());
                self.completed(sql, Some(tag), false)?;
            }
        }
        self.exchange.read_front(end, &mut self.context.reader);
        Ok(())
    }

    fn completed(
        &mut self,
        mut sql: Sql,
        tag: Option<CommandTag<'_>>,
        continued: bool,
    ) -> Result<(), Lost> {
        if self.exchange.front.copy == Some(CopyMode::In) {
            self.exchange.end_copy_in();
        }
        if self.known.on_trial && tag.is_some_and(|tag| !trial::can_complete(&sql, tag)) {
            return Err(Lost::UnexpectedAnswer(backend::COMMAND_COMPLETE));
        }
        self.context.reader.mark_parsed(&sql.statement);
        let running = &mut self.exchange.ledger.running;
        *running += self.known.names.resolve(&mut sql);
        if !continued && let Some(rows) = tag.and_then(CommandTag::rows) {
            running.rows = rows;
        }
        self.known.dialect.may_have_changed |= sql.statement.class != Class::Begin;

        let (effect, tag) = (sql.effect, tag.map_or(&[][..], |tag| tag.0));
        let applied = self.known.names.apply(&sql, tag, &mut self.context.reader);
        self.finish(sql, None, continued);
        // Keeps the unreported calls bounded even if the clock stands still.
        self.exchange.ledger.advance(None, self.now, &self.context.settings, self.sink);

        self.known.transaction.failing = tag == b"ROLLBACK";
        if effect == Effect::EndTransaction {
            self.known.transaction.count_round_trip();
            self.end_transaction();
            (self.known.transaction.since, self.known.transaction.may_be_chained) =
                (Some(self.now), true);
        } else if matches!(tag, b"BEGIN" | b"START TRANSACTION") {
            self.known.transaction.block.get_or_insert_default();
        }
        applied
    }

    /// Keeps the time of a Parse or a Bind that was answered apart for the call that it prepares.
    pub(crate) fn carry_over(&mut self) {
        let Some(target) = self.exchange.preparing.take() else { return };
        let Some((_, carried)) = self.known.names.get_mut(target) else { return };
        let mut tally = mem::take(&mut self.exchange.ledger.running);
        // A share of a pipeline's time is mostly the work of the statements before it.
        if self.context.settings.track_planning && !tally.shared_time {
            tally.plan_nanos = tally.nanos;
        }
        *carried += tally;
    }
}
