use std::rc::Rc;

use pgtally_sql::{Dialect, Encoding};
use pgtally_wire::Framer;

use crate::budget::Meter;
use crate::exchange::Exchange;
use crate::names::Names;
use crate::transaction::Transaction;
use crate::{Context, Event, Lost, Sink, Statement, answers, requests};

/// Follows one connection. After an error, call [`Session::abandon`].
pub struct Session {
    pub(crate) from_client: Framer,
    pub(crate) from_server: Framer,
    pub(crate) exchange: Option<Box<Exchange>>,
    pub(crate) known: Known,
    stored: Meter,
    in_flight: Meter,
}

/// What outlasts an exchange.
pub(crate) struct Known {
    pub names: Names,
    pub transaction: Transaction,
    pub dialect: Dialect,
    pub server_encoding: Encoding,
    pub last_statement: Option<Rc<Statement>>,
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
}

/// Everything that handling one message can touch.
pub(crate) struct Step<'a, 'sink> {
    pub known: &'a mut Known,
    pub exchange: &'a mut Exchange,
    pub context: &'a mut Context,
    pub sink: &'a mut Sink<'sink>,
    pub now: u64,
}

impl Session {
    /// Begins after AuthenticationOk, so the server's first bytes may be the rest of the login.
    /// `replication` is whether the start-up packet asked for a replication connection.
    pub fn new(now: u64, replication: bool) -> Self {
        Self {
            from_client: Framer::default(),
            from_server: Framer::default(),
            exchange: None,
            known: Known {
                names: Names::default(),
                transaction: Transaction::none(),
                dialect: Dialect::default(),
                server_encoding: Encoding::default(),
                last_statement: None,
                since: now,
                open: false,
                quiet_in_transaction: false,
                spare_readies: 1,
                next_application: None,
                last_request_tag: 0,
                replication,
                ended: false,
            },
            stored: Meter::default(),
            in_flight: Meter::default(),
        }
    }

    /// Takes the next bytes from the client, and sets [`Context::flush_offsets`].
    pub fn client_sent(
        &mut self,
        chunk: &[u8],
        now: u64,
        context: &mut Context,
        sink: &mut Sink<'_>,
    ) -> Result<(), Lost> {
        context.flush_offsets.clear();
        self.known.end_quiet(now, context, sink);
        let exchange = self.exchange.get_or_insert_with(|| context.take_exchange());
        let mut step = Step { known: &mut self.known, exchange, context, sink, now };
        requests::read(&mut step, &mut self.from_client, chunk)?;
        self.account(context)
    }

    /// Takes the next bytes from the server. Every call that a ReadyForQuery in them closes is
    /// reported before this returns.
    pub fn server_sent(
        &mut self,
        chunk: &[u8],
        now: u64,
        context: &mut Context,
        sink: &mut Sink<'_>,
    ) -> Result<(), Lost> {
        let exchange = self.exchange.get_or_insert_with(|| context.take_exchange());
        let mut step = Step { known: &mut self.known, exchange, context, sink, now };
        answers::read(&mut step, &mut self.from_server, chunk)?;
        self.account(context)
    }

    /// The connection has ended. A statement that was running counts as a failed call.
    pub fn close(mut self, now: u64, context: &mut Context, sink: &mut Sink<'_>) {
        self.known.end_quiet(now, context, sink);
        let running = self.running(context);
        let exchange = self.exchange.get_or_insert_with(|| context.take_exchange());
        Step { known: &mut self.known, exchange, context, sink, now }.disconnected(running);
    }

    /// Reports the calls that were complete when the session was lost.
    pub fn abandon(self, context: &Context, sink: &mut Sink<'_>) {
        if let Some(mut exchange) = self.exchange {
            exchange.ledger.settle(&context.settings, sink);
            exchange.ledger.skip();
            exchange.ledger.close(&context.settings, sink);
        }
    }

    fn account(&mut self, context: &mut Context) -> Result<(), Lost> {
        if let Some(mut exchange) = self.exchange.take_if(|_| !self.known.open) {
            exchange.ledger.skip();
            context.recycle(exchange);
        }
        let in_flight = self.exchange.as_ref().map_or(0, |exchange| exchange.held_bytes())
            + self.from_client.held_bytes()
            + self.from_server.held_bytes();
        self.in_flight.set(&context.budgets.in_flight, in_flight)?;
        self.stored.set(&context.budgets.stored, self.known.names.held_bytes())
    }
}

impl Known {
    fn end_quiet(&mut self, now: u64, context: &Context, sink: &mut Sink<'_>) {
        if std::mem::take(&mut self.quiet_in_transaction)
            && let Some(after) = &self.last_statement
            && context.settings.tracks(after)
        {
            sink(Event::IdleInTransaction { after, nanos: now.saturating_sub(self.since) });
        }
    }
}
