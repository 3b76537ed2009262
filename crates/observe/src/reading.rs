//! Every call into a session. An error or a panic there ends that session, and nothing else.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use pgtally_session::{Context, Lost, Session, Sink, Statement, Status};

use crate::activity::State;
use crate::identity::Side;

pub(crate) struct Reading {
    session: Option<Session>,
    /// Its state while it has no session, and since when.
    stopped: (State, u64),
}

/// Why a session has just ended.
pub(crate) type Failure = Box<dyn std::error::Error>;

impl Reading {
    pub fn start(now: u64, replication: bool) -> Reading {
        let session = Some(Session::new(now, replication));
        Reading { session, stopped: (State::Unobserved, now) }
    }

    pub fn encrypted(now: u64) -> Reading {
        Reading { session: None, stopped: (State::Encrypted, now) }
    }

    /// The offsets in `bytes` at which to add a Flush.
    #[inline]
    pub fn saw<'a>(
        &mut self,
        from: Side,
        bytes: &[u8],
        now: u64,
        context: &'a mut Context,
        sink: &mut Sink<'_>,
    ) -> Result<&'a [usize], Failure> {
        let read = self.guarded(now, context, sink, |session, context, sink| match from {
            Side::Client => session.client_sent(bytes, now, context, sink),
            Side::Server => session.server_sent(bytes, now, context, sink),
        })?;
        Ok(if read.is_some() && from == Side::Client { context.flush_offsets() } else { &[] })
    }

    pub fn status(&self) -> Option<Status> {
        self.session.as_ref().map(Session::status)
    }

    /// The state, and when it began.
    pub fn state(&self) -> (State, u64) {
        let Some(status) = self.status() else { return self.stopped };
        let state = match status.state {
            pgtally_session::State::Active => State::Active,
            pgtally_session::State::Idle => State::Idle,
            pgtally_session::State::IdleInTransaction => State::IdleInTransaction,
            pgtally_session::State::IdleInTransactionAborted => State::IdleInTransactionAborted,
        };
        (state, status.since)
    }

    pub fn is_between_transactions(&self) -> bool {
        self.session.as_ref().is_some_and(Session::is_between_transactions)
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

    pub fn close(
        self,
        now: u64,
        context: &mut Context,
        sink: &mut Sink<'_>,
    ) -> Result<(), Failure> {
        let Some(session) = self.session else { return Ok(()) };
        catch_unwind(AssertUnwindSafe(|| session.close(now, context, sink)))
            .map_err(|_| recover(context))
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
        let session = &mut self.session;
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let result = step(session.as_mut()?, context, sink);
            if result.is_err() {
                session.take()?.abandon(context, sink);
            }
            Some(result)
        }));
        let failure = match outcome.map(Option::transpose) {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(lost)) => lost.into(),
            Err(_) => recover(context),
        };
        (self.session, self.stopped) = (None, (State::Unobserved, now));
        Err(failure)
    }
}

/// A panic may have left the scratch space that sessions share half-written.
#[cold]
fn recover(context: &mut Context) -> Failure {
    context.configure(context.settings().clone());
    "the observer panicked".into()
}
