//! Every call into a session. An error or a panic there costs that session some calls, and nothing else.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use pgtally_session::{Context, Lost, Sender, Session, Sink, Statement, Status, Waiting};

use crate::activity::State;
use crate::identity::Side;

pub(crate) struct Reading {
    /// `None` if the connection is encrypted.
    session: Option<Session>,
    /// When it began, or last lost track.
    since: u64,
    /// What the session shows may have ended unseen.
    pub is_stale: bool,
}

/// Why a session has just lost track.
pub(crate) type Failure = Box<dyn std::error::Error>;

impl Reading {
    pub fn start(now: u64, replication: bool) -> Reading {
        Reading { session: Some(Session::new(now, replication)), since: now, is_stale: false }
    }

    pub fn join(now: u64) -> Reading {
        Reading { session: Some(Session::join(now)), since: now, is_stale: false }
    }

    pub fn encrypted(now: u64) -> Reading {
        Reading { session: None, since: now, is_stale: false }
    }

    /// `flushes` gains the offsets in `bytes` at which to add a Flush.
    #[inline]
    pub fn saw(
        &mut self,
        from: Side,
        bytes: &[u8],
        flushes: &mut Vec<usize>,
        now: u64,
        context: &mut Context,
        sink: &mut Sink<'_>,
    ) -> Result<Option<()>, Failure> {
        self.guarded(now, context, sink, |session, context, sink| match from {
            Side::Client => session.client_sends(bytes, Some(flushes), now, context, sink),
            Side::Server => session.server_sent(bytes, now, context, sink),
        })
    }

    pub fn gap(
        &mut self,
        from: Side,
        now: u64,
        context: &mut Context,
        sink: &mut Sink<'_>,
    ) -> Result<Option<()>, Failure> {
        let sender = if from == Side::Client { Sender::Client } else { Sender::Server };
        self.since = now;
        self.guarded(now, context, sink, |session, context, sink| {
            session.gap(sender, context, sink);
            Ok(())
        })
    }

    /// `None` unless the session is following. If it is stale, only "idle" is believed.
    pub fn status(&self) -> Option<Status> {
        let status = self.session.as_ref().filter(|session| session.is_following())?.status();
        (!self.is_stale || status.state == pgtally_session::State::Idle).then_some(status)
    }

    /// The state, and when it began.
    pub fn state(&self) -> (State, u64) {
        let Some(status) = self.status() else {
            return (
                if self.session.is_some() { State::Unobserved } else { State::Encrypted },
                self.since,
            );
        };
        let state = match status.state {
            pgtally_session::State::Active => State::Active,
            pgtally_session::State::Idle => State::Idle,
            pgtally_session::State::IdleInTransaction => State::IdleInTransaction,
            pgtally_session::State::IdleInTransactionAborted => State::IdleInTransactionAborted,
        };
        (state, status.since)
    }

    pub fn seems_to_wait(&self) -> bool {
        self.session.as_ref().is_some_and(Session::seems_to_wait)
    }

    pub fn longest_text(&self) -> usize {
        self.session.as_ref().map_or(0, Session::longest_text)
    }

    pub fn is_between_transactions(&self) -> bool {
        self.session.as_ref().is_some_and(Session::is_between_transactions)
    }

    /// The statements that wait, and the position of the one that is likely running.
    pub fn waiting(
        &mut self,
        now: u64,
        context: &mut Context,
        sink: &mut Sink<'_>,
    ) -> Result<(Vec<Waiting>, Option<usize>), Failure> {
        let found = self.guarded(now, context, sink, |session, context, _| {
            let waiting = session.waiting(now, context);
            let running = session.statement(now, context).map(|running| running.fingerprint);
            let position = waiting.iter().position(|w| Some(w.statement.fingerprint) == running);
            Ok((waiting, position))
        });
        found.map(Option::unwrap_or_default)
    }

    pub fn statement(
        &mut self,
        now: u64,
        context: &mut Context,
        sink: &mut Sink<'_>,
    ) -> Result<Option<Rc<Statement>>, Failure> {
        self.guarded(now, context, sink, |session, context, _| Ok(session.statement(now, context)))
            .map(Option::flatten)
    }

    /// A statement that was running counts as a failed call, if the connection `ended`.
    pub fn close(
        self,
        ended: bool,
        now: u64,
        context: &mut Context,
        sink: &mut Sink<'_>,
    ) -> Result<(), Failure> {
        let Some(session) = self.session else { return Ok(()) };
        let close = || {
            if ended { session.close(now, context, sink) } else { session.abandon(context, sink) }
        };
        catch_unwind(AssertUnwindSafe(close)).map_err(|_| recover(context))
    }

    /// `None` if there is no session to run `step` on.
    #[inline]
    pub fn guarded<T>(
        &mut self,
        now: u64,
        context: &mut Context,
        sink: &mut Sink<'_>,
        step: impl FnOnce(&mut Session, &mut Context, &mut Sink<'_>) -> Result<T, Lost>,
    ) -> Result<Option<T>, Failure> {
        let Some(session) = &mut self.session else { return Ok(None) };
        let failure = match catch_unwind(AssertUnwindSafe(|| step(session, context, sink))) {
            Ok(Ok(value)) => return Ok(Some(value)),
            Ok(Err(lost)) => lost.into(),
            Err(_) => {
                *session = Session::join(now);
                recover(context)
            }
        };
        self.since = now;
        Err(failure)
    }
}

/// A panic may have left the scratch space that sessions share half-written.
#[cold]
fn recover(context: &mut Context) -> Failure {
    context.configure(context.settings().clone());
    "the observer panicked".into()
}
