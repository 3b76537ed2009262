//! Turns a connection's bytes into statistics, and keeps any trouble with that from the traffic.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;

use pgtally_session::{Context, Event, Session, Sink, Statement, Status};
use pgtally_sql::Tags;
use pgtally_stats::{Call, Client, Query, Recorder};

use super::Login;
use super::leg::Side;
use super::state::WorkerState;
use crate::relay::summary::{Activity, Traffic, state_name};

pub(super) struct Observer {
    /// `None` once the connection is unobserved.
    session: Option<Session>,
    lost_at: u64,
    pub account: Account,
}

/// Whom a connection's calls are counted for.
pub(super) struct Account {
    pub login: Login,
    pub traffic: Traffic,
    client: Client,
}

impl Observer {
    pub(super) fn new(login: Login, worker: &WorkerState) -> Observer {
        let client = client_for(&login, worker);
        Observer {
            session: Some(Session::new(worker.clock.now(), login.replication)),
            lost_at: 0,
            account: Account { login, traffic: Traffic::default(), client },
        }
    }

    /// Counts later calls for the database and the user as they are folded now.
    pub(super) fn refold(&mut self, worker: &mut WorkerState) {
        worker.recorder.disconnect(&mut self.account.client, worker.clock.now());
        self.account.client = client_for(&self.account.login, worker);
    }

    /// Says whether the connection is still observed.
    #[inline]
    pub(super) fn saw(
        &mut self,
        from: Side,
        bytes: &[u8],
        now: u64,
        worker: &mut WorkerState,
    ) -> bool {
        self.account.traffic.bytes[from as usize] += bytes.len() as u64;
        self.follow(now, worker, |session, context, sink| match from {
            Side::Client => session.client_sent(bytes, now, context, sink),
            Side::Server => session.server_sent(bytes, now, context, sink),
        })
        .is_some()
    }

    pub(super) fn status(&self) -> Option<Status> {
        self.session.as_ref().map(Session::status)
    }

    /// Never true of an unobserved connection, whose state nobody knows.
    pub(super) fn is_between_transactions(&self) -> bool {
        self.session.as_ref().is_some_and(Session::is_between_transactions)
    }

    pub(super) fn activity(&mut self, now: u64, worker: &mut WorkerState) -> Activity {
        let statement =
            self.follow(now, worker, |session, context, _| Ok(session.statement(now, context)));
        let (statement, status) = (statement.flatten(), self.status());
        let age_ms = |since: u64| now.saturating_sub(since) as f64 / 1e6;
        let login = &self.account.login;
        Activity {
            upstream: login.permit.upstream.name.to_string(),
            pid: login.pid,
            client: Login::describe_client(login.client),
            upstream_local_port: login.upstream_local_port,
            database: login.database.to_string(),
            user: login.user.to_string(),
            application: login.application.to_string(),
            state: state_name(status.map(|status| status.state)),
            fingerprint: statement.as_ref().map(|statement| statement.fingerprint),
            query: statement.map(|statement| statement.text.to_string()),
            state_ms: age_ms(status.map_or(self.lost_at, |status| status.since)),
            transaction_ms: status.and_then(|status| status.transaction_since).map(age_ms),
        }
    }

    pub(super) fn close(&mut self, worker: &mut WorkerState) {
        let now = worker.clock.now();
        let (session, account) = (self.session.take(), &mut self.account);
        let closing = AssertUnwindSafe(|| {
            if let Some(session) = session {
                let mut sink = |event: Event<'_>| account.record(event, now, &mut worker.recorder);
                session.close(now, &mut worker.context, &mut sink);
            }
            worker.recorder.disconnect(&mut account.client, now);
        });
        if catch_unwind(closing).is_err() {
            self.count_lost(&"the observer panicked", worker);
        }
    }

    /// Runs `step` on the session. An error or a panic ends the session, and nothing else.
    #[inline]
    fn follow<T>(
        &mut self,
        now: u64,
        worker: &mut WorkerState,
        step: impl FnOnce(&mut Session, &mut Context, &mut Sink<'_>) -> Result<T, pgtally_session::Lost>,
    ) -> Option<T> {
        let (session, account) = (&mut self.session, &mut self.account);
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let mut sink = |event: Event<'_>| account.record(event, now, &mut worker.recorder);
            let result = step(session.as_mut()?, &mut worker.context, &mut sink);
            if result.is_err() {
                session.take()?.abandon(&worker.context, &mut sink);
            }
            Some(result)
        }));
        match outcome {
            Ok(None) => return None,
            Ok(Some(Ok(value))) => return Some(value),
            Ok(Some(Err(lost))) => self.count_lost(&lost, worker),
            Err(_) => {
                self.session = None;
                // The shared scratch space may have been left half-written.
                worker.context.configure(worker.context.settings().clone());
                self.count_lost(&"the observer panicked", worker);
            }
        }
        self.lost_at = now;
        None
    }

    #[cold]
    fn count_lost(&self, cause: &dyn Display, worker: &WorkerState) {
        let login = &self.account.login;
        login.permit.upstream.unobserved.fetch_add(1, Relaxed);
        if let Some(suppressed) = worker.throttle.allow("unobserved") {
            let (upstream, pid) = (&*login.permit.upstream.name, login.pid);
            tracing::warn!(upstream, pid, %cause, suppressed, "a connection goes on without statistics");
        }
    }
}

impl Account {
    fn record(&mut self, event: Event<'_>, now: u64, recorder: &mut Recorder) {
        let no_tags = Tags::default();
        match event {
            Event::Call(call) => recorder.record(&mut self.client, &counted(&call, &no_tags, now)),
            Event::Batch(batch) => {
                recorder.extend(&mut self.client, &counted(&batch, &no_tags, now))
            }
            Event::IdleInTransaction { after, nanos } => {
                recorder.idle_in_transaction(&mut self.client, query(after), nanos, now);
            }
            Event::TransactionEnded { committed: true } => self.traffic.commits += 1,
            Event::TransactionEnded { committed: false } => self.traffic.rollbacks += 1,
            Event::Application(name) => {
                self.client.set_application(name);
                self.login.application = name.into();
            }
            _ => {}
        }
    }
}

fn client_for(login: &Login, worker: &WorkerState) -> Client {
    let folding = &worker.context.settings().folding;
    let (database, user) = (folding.fold_name(&login.database), folding.fold_name(&login.user));
    let mut client = worker.registry.client(&login.permit.upstream.name, &database, &user);
    client.set_application(&login.application);
    client
}

fn counted<'a>(call: &pgtally_session::Call<'a>, no_tags: &'a Tags, now: u64) -> Call<'a> {
    let tally = call.tally;
    Call {
        query: query(call.statement),
        tags: call.tags.unwrap_or(no_tags),
        finished: now,
        nanos: tally.nanos,
        plan_nanos: tally.plan_nanos,
        shared_time: tally.shared_time,
        rows: tally.rows,
        bytes_in: tally.bytes_in,
        bytes_out: tally.bytes_out,
        error: call.error,
    }
}

fn query(statement: &Statement) -> Query<'_> {
    Query {
        fingerprint: statement.fingerprint,
        text: &statement.text,
        truncated: statement.truncated,
        is_select: statement.is_select(),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use pgtally_stats::Registry;

    use super::*;
    use crate::clock::Clock;
    use crate::relay::route::Upstream;
    use crate::relay::worker::state::WorkerSetup;

    #[tokio::test]
    async fn a_panic_ends_only_that_connections_statistics() {
        let registry = Registry::new(Default::default(), 0);
        let mut worker = WorkerState::new(WorkerSetup {
            settings: Default::default(),
            budgets: Default::default(),
            registry: Arc::clone(&registry),
            throttle: Arc::default(),
            runtime: tokio::runtime::Handle::current(),
            clock: Clock::start(),
        });
        let upstream = Arc::new(Upstream::new("main"));
        let mut observers = [(); 2].map(|()| {
            let login = Login {
                database: "shop".into(),
                user: "app".into(),
                application: "".into(),
                replication: false,
                pid: None,
                client: None,
                upstream_local_port: None,
                permit: upstream.admit(2).unwrap(),
                _cancel_key: None,
            };
            Observer::new(login, &worker)
        });

        assert_eq!(observers[0].follow::<()>(0, &mut worker, |_, _, _| panic!("planted")), None);
        let observed = observers.each_mut().map(|observer| {
            observer.saw(Side::Client, b"Q\0\0\0\x0dSELECT 7\0", 1, &mut worker);
            observer.saw(Side::Server, b"C\0\0\0\x0dSELECT 1\0Z\0\0\0\x05I", 2, &mut worker)
        });

        assert_eq!(observed, [false, true]);
        assert_eq!(upstream.unobserved.load(Relaxed), 1);
        assert_eq!(registry.snapshot(3).totals().calls, 1);
    }
}
