//! The connections of one thread, and what they share.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use pgtally_session::{Budgets, Context, Event, Settings};
use pgtally_stats::internal::Label;
use pgtally_stats::{Client, Recorder, Registry};

use crate::account::Account;
use crate::activity::{Activity, State};
use crate::identity::{Identity, Side, describe_client};
use crate::reading::{Failure, Reading};
use crate::summary::{Summary, Traffic};
use crate::throttle::Throttle;
use crate::work::{Held, Step, Work};

/// Trouble with one connection interrupts that connection's statistics, and never reaches the caller.
pub struct Observer {
    context: Context,
    recorder: Recorder,
    registry: Arc<Registry>,
    throttle: Throttle,
    flushes: Vec<usize>,
    /// The traffic of the connections that have ended, by upstream.
    ended: HashMap<Arc<str>, Traffic>,
}

/// Any observer of the process may take its next bytes. It ends with [`Observer::close`].
pub struct Connection {
    reading: Reading,
    account: Account,
}

impl Observer {
    /// The threads of a process share `budgets`. `seed` decides which calls are sampled.
    pub fn new(settings: Settings, budgets: Budgets, registry: &Arc<Registry>, seed: u64) -> Self {
        Observer {
            context: Context::new(settings, budgets),
            recorder: registry.recorder(seed),
            registry: Arc::clone(registry),
            throttle: Throttle::default(),
            flushes: Vec::new(),
            ended: HashMap::new(),
        }
    }

    pub fn settings(&self) -> &Settings {
        self.context.settings()
    }

    /// Later calls count for each connection's database and user as `settings` folds them.
    pub fn configure<'a>(
        &mut self,
        settings: Settings,
        connections: impl IntoIterator<Item = &'a mut Connection>,
    ) {
        let folding_changed = settings.folding != self.settings().folding;
        self.context.configure(settings);
        for Connection { account, .. } in connections.into_iter().filter(|_| folding_changed) {
            account.client = self.client(&account.identity);
        }
    }

    /// A connection that is seen from just after AuthenticationOk.
    pub fn open(&self, identity: Identity, now: u64) -> Connection {
        self.connection(Reading::start(now, identity.replication), identity)
    }

    /// A connection that is seen from anywhere. It is unobserved until a certain message boundary.
    pub fn join(&self, identity: Identity, now: u64) -> Connection {
        self.connection(Reading::join(now), identity)
    }

    /// A connection whose bytes can only be counted.
    pub fn open_encrypted(&self, identity: Identity, now: u64) -> Connection {
        self.connection(Reading::encrypted(now), identity)
    }

    /// Takes the next plain bytes of one side. It returns the offsets in a client's bytes at which
    /// to add a Flush, which are none unless [`Settings::adds_flushes`].
    #[inline]
    pub fn saw(
        &mut self,
        connection: &mut Connection,
        from: Side,
        bytes: &[u8],
        now: u64,
    ) -> &[usize] {
        let Connection { reading, account } = connection;
        account.traffic.bytes[from as usize] += bytes.len() as u64;
        let mut sink = |event: Event<'_>| account.record(event, now, &mut self.recorder);
        self.flushes.clear();
        let read = reading.saw(from, bytes, &mut self.flushes, now, &mut self.context, &mut sink);
        read.unwrap_or_else(|cause| count_lost(account, &cause, &self.throttle, now));
        &self.flushes
    }

    /// Bytes of one side were missed. It is unobserved until a certain message boundary.
    pub fn gap(&mut self, Connection { reading, account }: &mut Connection, from: Side, now: u64) {
        let mut sink = |event: Event<'_>| account.record(event, now, &mut self.recorder);
        let noted = reading.gap(from, now, &mut self.context, &mut sink);
        noted.unwrap_or_else(|cause| count_lost(account, &cause, &self.throttle, now));
        account.end_transaction();
    }

    /// A statement that was running counts as a failed call.
    pub fn close(&mut self, connection: Connection, now: u64) {
        self.remove(connection, true, now);
    }

    /// Stops following a connection that may go on. A statement that is running is not counted.
    pub fn abandon(&mut self, connection: Connection, now: u64) {
        self.remove(connection, false, now);
    }

    fn remove(&mut self, Connection { reading, mut account }: Connection, ended: bool, now: u64) {
        let mut sink = |event: Event<'_>| account.record(event, now, &mut self.recorder);
        let closed = reading.close(ended, now, &mut self.context, &mut sink);
        closed.unwrap_or_else(|cause| count_lost(&mut account, &cause, &self.throttle, now));
        self.recorder.disconnect(&mut account.client, now);
        *self.ended.entry(account.identity.upstream).or_default() += account.traffic;
    }

    /// Empty unless activity is tracked.
    pub fn activity<'a>(
        &mut self,
        connections: impl IntoIterator<Item = &'a mut Connection>,
        now: u64,
    ) -> Vec<Activity> {
        let is_tracked = self.settings().track_activity;
        connections.into_iter().filter(|_| is_tracked).map(|c| self.describe(c, now)).collect()
    }

    /// Those that run a statement or may hold a lock. Empty unless calls and activity are tracked.
    pub fn work<'a>(
        &mut self,
        connections: impl IntoIterator<Item = &'a mut Connection>,
        now: u64,
    ) -> Vec<Work> {
        let is_tracked = self.settings().track && self.settings().track_activity;
        connections
            .into_iter()
            .filter(|_| is_tracked)
            .filter_map(|c| self.work_of(c, now))
            .collect()
    }

    /// One for each upstream that has had a connection here.
    pub fn summaries<'a>(
        &self,
        connections: impl IntoIterator<Item = &'a Connection>,
        now: u64,
    ) -> Vec<Summary> {
        let age = |since: u64| Duration::from_nanos(now.saturating_sub(since));
        let mut sums = HashMap::new();
        for (name, &traffic) in &self.ended {
            sums.insert(&**name, Summary { traffic, ..Summary::new(name) });
        }
        for Connection { reading, account } in connections {
            let name = &*account.identity.upstream;
            let sum = sums.entry(name).or_insert_with(|| Summary::new(name));
            let (state, since) = reading.state();
            sum.traffic += account.traffic;
            *sum.connections.entry(state).or_default() += 1;
            let Some(status) = reading.status() else { continue };
            if state == State::Active && !status.streaming {
                sum.oldest_statement = sum.oldest_statement.max(age(since));
            }
            if let Some(since) = status.transaction_since {
                sum.oldest_transaction = sum.oldest_transaction.max(age(since));
            }
        }
        sums.into_values().collect()
    }

    fn describe(&mut self, Connection { reading, account }: &mut Connection, now: u64) -> Activity {
        let mut sink = |event: Event<'_>| account.record(event, now, &mut self.recorder);
        let statement = reading.statement(now, &mut self.context, &mut sink);
        let statement =
            statement.unwrap_or_else(|cause| count_lost(account, &cause, &self.throttle, now));
        let age_ms = |since: u64| now.saturating_sub(since) as f64 / 1e6;
        let (identity, (state, since)) = (&account.identity, reading.state());
        Activity {
            upstream: identity.upstream.to_string(),
            pid: identity.pid,
            client: describe_client(identity.client),
            upstream_local_port: identity.upstream_local_port,
            database: identity.database.to_string(),
            user: identity.user.to_string(),
            application: identity.application.to_string(),
            state,
            fingerprint: statement.as_ref().map(|statement| statement.fingerprint),
            query: statement.map(|statement| statement.text.to_string()),
            state_ms: age_ms(since),
            transaction_ms: reading.status().and_then(|s| s.transaction_since).map(age_ms),
            transaction_tags: account
                .client
                .transaction_label()
                .map(Label::tag_map)
                .unwrap_or_default(),
        }
    }

    fn work_of(
        &mut self,
        Connection { reading, account }: &mut Connection,
        now: u64,
    ) -> Option<Work> {
        let status = reading.status().filter(|status| !status.streaming && !reading.is_stale)?;
        let (state, _) = reading.state();
        // A transaction that has failed has given up its locks.
        let transaction_since =
            status.transaction_since.filter(|_| state != State::IdleInTransactionAborted);
        if state != State::Active
            && transaction_since.is_none()
            && !account.held.has_session_locks()
        {
            return None;
        }
        let mut sink = |event: Event<'_>| account.record(event, now, &mut self.recorder);
        let waiting = reading.waiting(now, &mut self.context, &mut sink);
        let (waiting, running) =
            waiting.unwrap_or_else(|cause| count_lost(account, &cause, &self.throttle, now));
        let (Account { identity, held, .. }, wall_time) =
            (&*account, |time| self.registry.wall_time(time));
        let since = wall_time(status.since.max(held.last_finished));
        let tags = running.into_iter().flat_map(|index| waiting[index].tags.iter());
        Some(Work {
            scope: Arc::clone(account.client.scope()),
            database: identity.database.to_string(),
            user: identity.user.to_string(),
            pid: identity.pid,
            application: identity.application.to_string(),
            client: describe_client(identity.client),
            state,
            since,
            seen: wall_time(now),
            transaction_since: transaction_since.map(wall_time),
            finished: held.steps(transaction_since, wall_time),
            has_more_steps: held.has_more,
            waiting: waiting.iter().map(|w| Step::waiting(&w.statement, &w.whole, since)).collect(),
            running,
            tags: tags.map(|(key, value)| (key.into(), value.into())).collect(),
        })
    }

    fn connection(&self, reading: Reading, identity: Identity) -> Connection {
        let (client, traffic) = (self.client(&identity), Traffic::default());
        Connection {
            reading,
            account: Account { identity, traffic, client, held: Held::default(), block: None },
        }
    }

    fn client(&self, identity: &Identity) -> Client {
        let fold = |name| self.settings().folding.fold_name(name);
        let (database, user) = (fold(&identity.database), fold(&identity.user));
        let mut client = self.registry.client(&identity.upstream, &database, &user);
        client.set_application(&identity.application);
        client.set_pid(identity.pid);
        client
    }
}

impl Connection {
    /// The state, and when it began.
    pub fn state(&self) -> (State, u64) {
        self.reading.state()
    }

    /// Whether it is unobserved, and seems to wait for an answer.
    pub fn seems_to_wait(&self) -> bool {
        self.reading.seems_to_wait()
    }

    /// While it may have moved on unseen, it has no work, and shows as unobserved unless idle.
    pub fn set_stale(&mut self, is_stale: bool) {
        self.reading.is_stale = is_stale;
    }

    /// The length of the longest SQL that it holds. Any call about it may have to read that.
    #[inline]
    pub fn longest_text(&self) -> usize {
        self.reading.longest_text()
    }

    /// Whether closing it now would interrupt no transaction and no message. False if unobserved.
    pub fn is_between_transactions(&self) -> bool {
        self.reading.is_between_transactions()
    }
}

/// Returns an empty result in place of the one that the session could not give.
#[cold]
fn count_lost<T: Default>(account: &mut Account, cause: &Failure, log: &Throttle, now: u64) -> T {
    account.traffic.unobserved_connections = 1;
    account.end_transaction();
    if let Some(suppressed) = log.allow("unobserved", now) {
        let (upstream, pid) = (&*account.identity.upstream, account.identity.pid);
        tracing::warn!(upstream, pid, %cause, suppressed, "a connection is unobserved until its next certain message boundary");
    }
    T::default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn observer() -> (Observer, Identity) {
        let registry = Registry::new(Default::default(), 0);
        let observer = Observer::new(Settings::default(), Budgets::default(), &registry, 1);
        (observer, Identity::new("main".into(), "shop", "app"))
    }

    #[test]
    fn a_panic_interrupts_only_that_connections_statistics() {
        let (mut observer, identity) = observer();
        let mut connections = [(); 2].map(|()| observer.open(identity.clone(), 0));

        let Connection { reading, account } = &mut connections[0];
        let planted =
            reading.guarded::<()>(0, &mut observer.context, &mut |_| {}, |_, _, _| panic!());
        let () = count_lost(account, &planted.unwrap_err(), &observer.throttle, 0);
        let observed = connections.each_mut().map(|connection| {
            observer.saw(connection, Side::Client, b"Q\0\0\0\x0dSELECT 7\0", 1);
            observer.saw(connection, Side::Server, b"C\0\0\0\x0dSELECT 1\0Z\0\0\0\x05I", 2);
            connection.state().0 != State::Unobserved
        });

        assert_eq!(observed, [false, true]);
        assert_eq!(observer.summaries(&connections, 3)[0].traffic.unobserved_connections, 1);
        assert_eq!(observer.registry.snapshot(3).totals().calls, 1);

        observer.saw(&mut connections[0], Side::Client, b"Q\0\0\0\x0dSELECT 7\0", 4);
        assert_eq!(connections[0].state().0, State::Active);
    }

    #[test]
    fn reports_survive_json_and_add_up() {
        let (mut observer, identity) = observer();
        let mut connections =
            [observer.open(identity.clone(), 0), observer.open_encrypted(identity, 0)];
        for connection in &mut connections {
            observer.saw(connection, Side::Client, b"Q\0\0\0\x0dSELECT 7\0", 1_000);
        }
        let report =
            (observer.activity(&mut connections, 5_000), observer.summaries(&connections, 5_000));
        let json = serde_json::to_string(&report).unwrap();
        assert_eq!(serde_json::from_str::<(Vec<Activity>, Vec<Summary>)>(&json).unwrap(), report);
        assert!(json.contains(r#""state":"encrypted""#), "{json}");
        assert_eq!(serde_json::from_str::<State>(r#""novel""#).unwrap(), State::Unobserved);

        let [twice] = &Summary::merged([report.1.clone(), report.1].concat())[..] else { panic!() };
        assert_eq!(
            [State::Active, State::Encrypted].map(|state| twice.connections[&state]),
            [2, 2]
        );
        assert_eq!((twice.traffic.bytes, twice.oldest_statement.as_nanos()), ([56, 0], 4_000));
    }
}
