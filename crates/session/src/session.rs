use std::mem;

use pgtally_wire::Framer;

use crate::budget::{Meter, Usage};
use crate::exchange::Exchange;
use crate::recovery::Recovery;
use crate::search::Search;
use crate::step::{Known, Step};
use crate::{Context, Lost, Sink, answers, requests};

/// Follows one connection.
///
/// An error says that it has lost track. It then counts nothing until the next certain message
/// boundary, from which it goes on by itself.
pub struct Session {
    pub(crate) from_client: Framer,
    pub(crate) from_server: Framer,
    pub(crate) exchange: Option<Box<Exchange>>,
    pub(crate) known: Known,
    /// Set while it is not following.
    pub(crate) recovery: Option<Box<Recovery>>,
    stored: Meter,
    in_flight: Meter,
}

/// One end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sender {
    Client,
    Server,
}

impl Session {
    /// Begins after AuthenticationOk, so the server's first bytes may be the rest of the login.
    /// `replication` is whether the start-up packet asked for a replication connection.
    pub fn new(now: u64, replication: bool) -> Self {
        Self {
            from_client: Framer::default(),
            from_server: Framer::default(),
            exchange: None,
            known: Known::new(now, replication),
            recovery: None,
            stored: Meter::default(),
            in_flight: Meter::default(),
        }
    }

    /// Begins anywhere in a connection. Give it the chunks as they were sent, such as one for each
    /// TCP segment: it looks for a message boundary only where a chunk begins or ends.
    pub fn join(now: u64) -> Self {
        let mut session = Self::new(now, false);
        session.known.spare_readies = 0;
        session.recovery = Some(Recovery::new(Search::new()));
        session
    }

    /// False from [`join`](Self::join), a [`gap`](Self::gap) or an error on, until it has found its place.
    pub fn is_following(&self) -> bool {
        self.recovery.is_none()
    }

    /// Whether it is not following yet, and what seems to be a request has no answer.
    pub fn seems_to_wait(&self) -> bool {
        self.known.on_trial && self.known.open
    }

    /// The length of the longest SQL that it holds. Reading that may take a while.
    pub fn longest_text(&self) -> usize {
        let arriving =
            if self.from_client.at_boundary() { 0 } else { self.from_client.held_bytes() };
        arriving.max(self.exchange.as_ref().map_or(0, |exchange| exchange.longest_text))
    }

    /// Takes the next bytes from the client, and sets [`Context::flush_offsets`].
    pub fn client_sent(
        &mut self,
        chunk: &[u8],
        now: u64,
        context: &mut Context,
        sink: &mut Sink<'_>,
    ) -> Result<(), Lost> {
        let mut flushes = mem::take(&mut context.flush_offsets);
        flushes.clear();
        let result = self.client_sends(chunk, Some(&mut flushes), now, context, sink);
        context.flush_offsets = flushes;
        result
    }

    /// Takes the next bytes from the client. A caller that can write to the server passes `flushes`,
    /// which gains the offsets in `chunk` at which it must add a Flush, in rising order.
    pub fn client_sends(
        &mut self,
        mut chunk: &[u8],
        flushes: Option<&mut Vec<usize>>,
        now: u64,
        context: &mut Context,
        sink: &mut Sink<'_>,
    ) -> Result<(), Lost> {
        if self.recovery.is_some() && !self.recover_with_request(chunk, now, context, sink) {
            return Ok(());
        }
        self.follow_client(&mut chunk, flushes, now, context, sink)
            .inspect_err(|&lost| self.lose(lost, Sender::Client, chunk, now, context, sink))
    }

    /// Takes the next bytes from the server. Every call that a ReadyForQuery in them closes is
    /// reported before this returns.
    pub fn server_sent(
        &mut self,
        mut chunk: &[u8],
        now: u64,
        context: &mut Context,
        sink: &mut Sink<'_>,
    ) -> Result<(), Lost> {
        if self.recovery.is_some() {
            self.recover_with_answer(chunk, now, context, sink);
            return Ok(());
        }
        self.follow_server(&mut chunk, now, context, sink)
            .inspect_err(|&lost| self.lose(lost, Sender::Server, chunk, now, context, sink))
    }

    /// The connection has ended. A statement that was running counts as a failed call.
    pub fn close(mut self, now: u64, context: &mut Context, sink: &mut Sink<'_>) {
        if self.recovery.is_some() && !self.pass_trial(sink) {
            return;
        }
        self.known.end_quiet(now, context, sink);
        let running = self.running(usize::MAX, context).map(|running| running.shown);
        let exchange = self.exchange.get_or_insert_with(|| context.take_exchange());
        Step { known: &mut self.known, exchange, context, sink, now }.disconnected(running);
    }

    /// Stops following, and reports the calls that are complete.
    pub fn abandon(mut self, context: &Context, sink: &mut Sink<'_>) {
        self.pass_trial(sink);
        if let Some(mut exchange) = self.exchange.filter(|_| self.recovery.is_none()) {
            exchange.ledger.close_early(&context.settings, sink);
        }
    }

    #[inline]
    pub(crate) fn follow_client(
        &mut self,
        rest: &mut &[u8],
        flushes: Option<&mut Vec<usize>>,
        now: u64,
        context: &mut Context,
        sink: &mut Sink<'_>,
    ) -> Result<(), Lost> {
        self.known.end_quiet(now, context, sink);
        let exchange = self.exchange.get_or_insert_with(|| context.take_exchange());
        let mut step = Step { known: &mut self.known, exchange, context, sink, now };
        requests::read(&mut step, &mut self.from_client, rest, flushes)?;
        self.account(context)
    }

    #[inline]
    pub(crate) fn follow_server(
        &mut self,
        rest: &mut &[u8],
        now: u64,
        context: &mut Context,
        sink: &mut Sink<'_>,
    ) -> Result<(), Lost> {
        let exchange = self.exchange.get_or_insert_with(|| context.take_exchange());
        let mut step = Step { known: &mut self.known, exchange, context, sink, now };
        answers::read(&mut step, &mut self.from_server, rest)?;
        self.account(context)
    }

    /// Gives back the exchange if the connection is idle, and keeps the budgets up to date.
    #[inline(always)]
    pub(crate) fn account(&mut self, context: &mut Context) -> Result<(), Lost> {
        if let Some(mut exchange) = self.exchange.take_if(|_| !self.known.open) {
            exchange.ledger.skip();
            context.recycle(exchange);
        }
        if self.in_flight.is_current(self.bytes_in_flight())
            && self.stored.is_current(self.known.names.held_bytes())
        {
            return Ok(());
        }
        self.charge(context)
    }

    /// Charges what the session holds to the budgets, and gives up text where they are short.
    #[inline(never)]
    fn charge(&mut self, context: &Context) -> Result<(), Lost> {
        let budgets = &context.budgets;
        let usage = self.in_flight.set(&budgets.in_flight, self.bytes_in_flight());
        if usage > Usage::Low {
            self.drop_text(usage >= Usage::Over);
            if self.in_flight.set(&budgets.in_flight, self.bytes_in_flight()) == Usage::OverTwice {
                return Err(budgets.in_flight.exceeded());
            }
        }
        match self.stored.set(&budgets.stored, self.known.names.held_bytes()) {
            Usage::OverTwice => Err(budgets.stored.exceeded()),
            _ => Ok(()),
        }
    }

    #[inline]
    fn bytes_in_flight(&self) -> usize {
        self.exchange.as_ref().map_or(0, |exchange| exchange.held_bytes())
            + self.from_client.held_bytes()
            + self.from_server.held_bytes()
    }

    /// Text that has been read goes first, which leaves half the budget to text that has not.
    #[cold]
    fn drop_text(&mut self, all: bool) {
        if let Some(exchange) = &mut self.exchange {
            exchange.drop_text(all);
        }
        if all {
            self.from_client.keep_at_most(requests::NAME_BYTES);
        }
    }
}
