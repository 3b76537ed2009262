//! The state that handling a message works on.

use std::mem;
use std::sync::Arc;

use pgtally_wire::backend;
use pgtally_wire::startup::as_the_server_keeps;

use crate::dialect::ReportedDialect;
use crate::exchange::Exchange;
use crate::names::Names;
use crate::transaction::Transaction;
use crate::{Context, Event, Sink, Statement};

/// Everything that handling one message can touch.
pub(crate) struct Step<'a, 'sink> {
    pub known: &'a mut Known,
    pub exchange: &'a mut Exchange,
    pub context: &'a mut Context,
    pub sink: &'a mut Sink<'sink>,
    pub now: u64,
}

/// What outlasts an exchange.
pub(crate) struct Known {
    pub names: Names,
    pub transaction: Transaction,
    pub dialect: ReportedDialect,
    pub last_statement: Option<Arc<Statement>>,
    /// When the connection became busy or idle, or last completed a statement.
    pub since: u64,
    /// Whether a request has been sent that no ReadyForQuery has closed.
    pub open: bool,
    /// Whether the client has sent nothing since a ReadyForQuery inside a transaction.
    pub quiet_in_transaction: bool,
    /// ReadyForQuery messages that may come with no request left for them: the login's, and those
    /// for the Syncs of a `COPY` that failed.
    pub spare_readies: usize,
    /// An `application_name` that takes effect at the next ReadyForQuery.
    pub next_application: Option<Box<str>>,
    pub last_request_tag: u8,
    pub replication: bool,
    /// The server has sent a FATAL error.
    pub ended: bool,
    /// It is not yet certain that the answers belong to the requests.
    pub on_trial: bool,
    /// The client has sent a request before the ReadyForQuery of an earlier one.
    pub pipelines: bool,
}

impl Known {
    pub(crate) fn new(now: u64, replication: bool) -> Self {
        Self {
            names: Names::default(),
            transaction: Transaction::none(),
            dialect: ReportedDialect::default(),
            last_statement: None,
            since: now,
            open: false,
            quiet_in_transaction: false,
            spare_readies: 1,
            next_application: None,
            last_request_tag: 0,
            replication,
            ended: false,
            on_trial: false,
            pipelines: false,
        }
    }

    #[inline]
    pub(crate) fn end_quiet(&mut self, now: u64, context: &Context, sink: &mut Sink<'_>) {
        if !mem::take(&mut self.quiet_in_transaction) {
            return;
        }
        let nanos = now.saturating_sub(self.since);
        if let Some(block) = &mut self.transaction.block {
            block.idle_nanos += nanos;
        }
        let last = self.last_statement.as_ref().map(|last| last.published());
        if let Some(after) = last.filter(|after| context.settings.tracks(after)) {
            sink(Event::IdleInTransaction { after, nanos });
        }
    }

    /// Takes a ParameterStatus, and says whether it changed the dialect.
    pub(crate) fn setting_changed(&mut self, body: &[u8]) -> bool {
        // A value longer than what is kept belongs to no setting that matters here.
        let Ok((name, value)) = backend::parameter_status(body) else { return false };
        if name == b"application_name" {
            let name = self.dialect.likely.encoding.decode(as_the_server_keeps(value));
            self.next_application = Some(name.into());
        }
        self.dialect.report(name, value)
    }
}
