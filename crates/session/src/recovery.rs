//! Takes a session that has lost track, or has joined late, back to following.
//!
//! It searches for a request that begins when no answer is owed. If no byte was missed, that point
//! is certain. Otherwise the exchange that begins there is a trial.

use pgtally_wire::backend::{self, TransactionStatus};
use pgtally_wire::{Invalid, frontend};

use crate::name::Name;
use crate::names::Names;
use crate::search::{self, Search};
use crate::session::Sender;
use crate::transaction::Transaction;
use crate::trial::Trial;
use crate::{Context, Lost, Session, Sink};

pub(crate) struct Recovery {
    search: Search,
    trial: Option<Trial>,
}

impl Recovery {
    pub(crate) fn new(search: Search) -> Box<Self> {
        Box::new(Self { search, trial: None })
    }
}

impl Session {
    /// Bytes from `sender` were missed. Requests that wait for an answer are not counted. A gap in
    /// the client's bytes also ends what is known of its prepared statements.
    pub fn gap(&mut self, sender: Sender, context: &mut Context, sink: &mut Sink<'_>) {
        if sender == Sender::Client {
            self.pass_trial(sink);
        }
        let mut recovery = self.give_up_exchange(context, sink);
        match sender {
            Sender::Client => recovery.search.lose_client(&mut self.from_client, &mut self.known),
            Sender::Server => recovery.search.lose_server(&mut self.from_server, &mut self.known),
        }
        self.recovery = Some(recovery);
        _ = self.account(context);
    }

    /// Begins to search after `lost`. `rest` is what follows the message that caused it.
    #[cold]
    pub(crate) fn lose(
        &mut self,
        lost: Lost,
        sender: Sender,
        rest: &[u8],
        now: u64,
        context: &mut Context,
        sink: &mut Sink<'_>,
    ) {
        let on_trial = self.known.on_trial;
        let mut recovery = self.give_up_exchange(context, sink);
        let (search, known) = (&mut recovery.search, &mut self.known);
        match (lost, sender) {
            (_, Sender::Client) if on_trial || lost == Lost::Invalid(Invalid::Length) => {
                search.misread_client(&mut self.from_client, known);
            }
            (Lost::Invalid(Invalid::Length), _) => search.lose_server(&mut self.from_server, known),
            // It may answer a request from before the trial, whose own are then still owed.
            (Lost::UnexpectedAnswer(tag), _) if on_trial && tag != backend::READY_FOR_QUERY => {
                search.may_pipeline = true;
            }
            // Only the two ends know how many answers such a message settles or asks for.
            (Lost::UnknownRequest(_) | Lost::UnexpectedAnswer(_), _) => search.recount(),
            (Lost::Limit { .. } | Lost::Invalid(_), Sender::Client) => {
                known.names = Names::default();
                let tag = known.last_request_tag;
                search.asked(matches!(
                    tag,
                    frontend::QUERY | frontend::SYNC | frontend::FUNCTION_CALL
                ));
            }
            _ => known.names = Names::default(),
        }
        match sender {
            Sender::Client => search.client_sent(rest, &mut self.from_client, known),
            Sender::Server => {
                search.server_sent(rest, [&mut self.from_client, &mut self.from_server], known)
            }
        }
        known.since = now;
        self.recovery = Some(recovery);
        _ = self.account(context);
    }

    /// Says whether the session now follows, in which case `chunk` is still to be read.
    #[cold]
    pub(crate) fn recover_with_request(
        &mut self,
        mut chunk: &[u8],
        now: u64,
        context: &mut Context,
        sink: &mut Sink<'_>,
    ) -> bool {
        if chunk.is_empty() {
            return false;
        }
        if let Some(trial) = self.trial().filter(|trial| trial.answered) {
            if chunk[0] == frontend::TERMINATE {
                trial.end_rounds();
            }
            if !search::begins_a_request(chunk) {
                self.recovery = Some(self.give_up_exchange(context, sink));
            } else if self.pass_trial(sink) {
                return true;
            } else if let Some(trial) = self.trial() {
                trial.begin_round();
            }
        }
        let Some(mut recovery) = self.recovery.take() else { return true };
        let Recovery { search, trial } = &mut *recovery;
        if trial.is_none() && search.can_begin_with(chunk, &self.from_client) {
            if search.exact {
                return true;
            }
            let may_pipeline = search.may_pipeline || search.pipelines || self.known.pipelines;
            *trial = Some(Trial::new(search.after_ready && !may_pipeline));
            (search.client_framed, search.after_ready, self.known.on_trial) = (true, false, true);
        }
        let result = match trial {
            Some(trial) => {
                self.follow_client(&mut chunk, None, now, context, &mut |event| trial.hold(event))
            }
            None => {
                search.client_sent(chunk, &mut self.from_client, &mut self.known);
                Ok(())
            }
        };
        self.recovery = Some(recovery);
        if let Err(lost) = result {
            self.lose(lost, Sender::Client, chunk, now, context, sink);
        }
        false
    }

    #[cold]
    pub(crate) fn recover_with_answer(
        &mut self,
        chunk: &[u8],
        now: u64,
        context: &mut Context,
        sink: &mut Sink<'_>,
    ) {
        let Some(mut recovery) = self.recovery.take_if(|_| !chunk.is_empty()) else { return };
        let Recovery { search, trial } = &mut *recovery;
        let is_framed = search.server_framed || search::is_framed_answer(chunk);
        let Some(trial) = trial.as_mut().filter(|_| is_framed) else {
            self.recovery = Some(recovery);
            return self.search_answers(chunk, now, context, sink);
        };

        search.server_framed = true;
        let mut rest = chunk;
        let result = self.follow_server(&mut rest, now, context, &mut |event| trial.hold(event));
        let at_boundary = self.from_server.at_boundary();
        trial.answered = !self.known.open && at_boundary && self.from_client.at_boundary();
        let passed = trial.answered && trial.trusted;
        self.recovery = Some(recovery);
        match result {
            Err(lost) => self.lose(lost, Sender::Server, rest, now, context, sink),
            // What was taken for a long message has swallowed the real ones.
            Ok(()) if !at_boundary && search::before_ready(chunk).is_some() => {
                self.gap(Sender::Server, context, sink);
                self.search_answers(chunk, now, context, sink);
            }
            Ok(()) if passed => _ = self.pass_trial(sink),
            Ok(()) => {}
        }
    }

    /// Ends a trial that has matched for long enough, and says whether the session now follows.
    pub(crate) fn pass_trial(&mut self, sink: &mut Sink<'_>) -> bool {
        let search = self.recovery.as_ref().map(|recovery| &recovery.search);
        let pipelines = self.known.pipelines || search.is_some_and(|search| search.pipelines);
        if !self.trial().is_some_and(|trial| trial.answered && trial.is_long_enough(pipelines)) {
            return false;
        }
        self.known.on_trial = false;
        match self.recovery.take().and_then(|recovery| recovery.trial) {
            Some(trial) if trial.trusted || !trial.failed => trial.release(sink),
            _ => self.known.last_statement = None,
        }
        true
    }

    fn trial(&mut self) -> Option<&mut Trial> {
        self.recovery.as_mut()?.trial.as_mut()
    }

    fn search_answers(
        &mut self,
        chunk: &[u8],
        now: u64,
        context: &mut Context,
        sink: &mut Sink<'_>,
    ) {
        let mut recovery = self.give_up_exchange(context, sink);
        let (search, known) = (&mut recovery.search, &mut self.known);
        search.server_sent(chunk, [&mut self.from_client, &mut self.from_server], known);
        if search.exact && search.owes_nothing() && self.from_client.at_boundary() {
            known.since = now;
            known.transaction.since =
                Some(now).filter(|_| known.transaction.status != TransactionStatus::Idle);
        } else {
            self.recovery = Some(recovery);
        }
    }

    /// Drops the requests that wait and any trial, and gives the search that goes on from there.
    fn give_up_exchange(&mut self, context: &Context, sink: &mut Sink<'_>) -> Box<Recovery> {
        let was_following = self.is_following();
        let mut recovery = self.recovery.take().unwrap_or_else(|| Recovery::new(Search::exact()));
        let known = &mut self.known;
        if recovery.trial.take().is_some() {
            // What it learned may come from answers to other requests.
            known.names = Names::default();
        }
        if let Some(mut exchange) = self.exchange.take() {
            if was_following {
                exchange.ledger.close_early(&context.settings, sink);
            }
            recovery.search.inherit(&exchange, &mut known.names);
        }
        known.names.portals = Default::default();
        known.names.statements.remove(Name::UNNAMED);
        known.transaction = Transaction { status: known.transaction.status, ..Transaction::none() };
        (known.last_statement, known.spare_readies) = (None, 0);
        (known.open, known.quiet_in_transaction, known.on_trial) = (false, false, false);
        recovery
    }
}
