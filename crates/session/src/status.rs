//! What a connection is doing now. Working this out costs the traffic nothing until someone asks.

use std::rc::Rc;

use pgtally_wire::backend::TransactionStatus;
use pgtally_wire::frontend::Target;

use crate::event::Class;
use crate::exchange::{CopyMode, RequestKind};
use crate::reader::{Effect, Sql, Text};
use crate::{Context, Session, Statement};

/// How many requests and statements are searched for the one that is running.
const LOOK_AHEAD: usize = 16;
/// A syntax error comes back well within this many nanoseconds.
const REJECTED_WITHIN: u64 = 50_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Active,
    Idle,
    IdleInTransaction,
    IdleInTransactionAborted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    pub state: State,
    pub since: u64,
    pub transaction_since: Option<u64>,
    /// It is streaming replication, which never completes.
    pub streaming: bool,
}

impl Session {
    pub fn status(&self) -> Status {
        let known = &self.known;
        let exchange = self.exchange.as_ref().filter(|exchange| !exchange.is_empty());
        let streaming = exchange.is_some_and(|busy| busy.front.copy == Some(CopyMode::Both));
        let state = match known.transaction.status {
            _ if exchange.is_some() => State::Active,
            TransactionStatus::Failed => State::IdleInTransactionAborted,
            // Without a Sync, the implicit transaction is still open.
            TransactionStatus::Idle if !known.open => State::Idle,
            _ => State::IdleInTransaction,
        };
        let transaction_since = known.transaction.since.filter(|_| !streaming);
        Status { state, since: known.since, transaction_since, streaming }
    }

    /// Whether closing the connection now would interrupt no transaction and no message.
    pub fn is_between_transactions(&self) -> bool {
        self.status().state == State::Idle
            && self.from_client.at_boundary()
            && self.from_server.at_boundary()
    }

    /// The running statement, or else the last one.
    pub fn statement(&mut self, now: u64, context: &mut Context) -> Option<Rc<Statement>> {
        let Some(mut sql) = self.running(context) else { return self.known.last_statement.clone() };
        // Until the server has had time to refuse it, a stray quote may have exposed a value.
        if !sql.statement.accepted.get() && now < self.known.since + REJECTED_WITHIN {
            return None;
        }
        let target = sql.effect.runs();
        if let Some((Some(known), _)) = target.and_then(|target| self.known.names.get_mut(target)) {
            sql = known.clone();
        }
        Some(sql.statement)
    }

    /// The likeliest statement to be keeping the server busy. Answers are buffered, so it may be
    /// behind a `BEGIN` whose completion has not been seen.
    pub(crate) fn running(&mut self, context: &mut Context) -> Option<Sql> {
        let exchange = self.exchange.as_ref()?;
        let front = &exchange.front;
        if exchange.discarding || front.failed || front.copy == Some(CopyMode::Both) {
            return None;
        }
        let (names, reader) = (&mut self.known.names, &mut context.reader);
        let mut look_up = |target| names.get_mut(target).and_then(|(sql, _)| sql.clone());
        let is_slow = |sql: &Sql| sql.statement.class != Class::Instant;
        // The latest Parse and Bind, which `names` learns of only when they are answered.
        let (mut parsed, mut bound) = (None, None);
        let mut first = None;
        let mut start = front.start;
        let mut dialect = if front.sql.is_some() { front.dialect } else { self.known.dialect };
        // The front's statement has been read, and may be megabytes long.
        let mut already_read = front.sql.clone().map(|sql| (sql, front.end - front.start));
        let mut read = |text: Text<'_>| {
            let (sql, length) = already_read.take().or_else(|| reader.first(text).ok()?)?;
            Some((if front.any_completed { sql } else { reader.unconfirmed(sql, text) }, length))
        };
        for (request, text) in exchange.iter(dialect).take(LOOK_AHEAD) {
            let text = Text { dialect, ..text };
            let sql = match request {
                RequestKind::Query(_) => {
                    let statements = std::iter::from_fn(|| {
                        let (sql, length) = read(text.from(start))?;
                        start += length;
                        Some(sql)
                    });
                    for sql in statements.take(LOOK_AHEAD) {
                        if is_slow(&sql) {
                            return Some(sql);
                        }
                        first.get_or_insert(sql);
                    }
                    return first;
                }
                RequestKind::Parse(name, _) => {
                    let sql = read(text).map(|(sql, _)| sql);
                    parsed = Some((name, sql.clone()));
                    sql
                }
                RequestKind::Bind { portal, statement } => {
                    let sql = match &parsed {
                        Some((name, sql)) if *name == statement => sql.clone(),
                        _ => look_up(Target::Statement(statement)),
                    };
                    bound = Some(portal);
                    sql
                }
                RequestKind::Execute(portal) if bound != Some(portal) => {
                    look_up(Target::Portal(portal))
                }
                RequestKind::Sync | RequestKind::FunctionCall => break,
                _ => None,
            };
            if sql.as_ref().is_some_and(is_slow) {
                return sql;
            }
            dialect.unsettled |=
                sql.as_ref().is_some_and(|sql| sql.effect == Effect::ChangeDialect);
            first = first.or(sql);
            start = 0;
        }
        first
    }
}
