//! What the workers report about their connections.

use std::collections::HashMap;
use std::ops::AddAssign;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use pgtally_session::{State, Status};
use pgtally_sql::Fingerprint;
use serde::Serialize;

use super::route::Upstream;

const STATES: [(Option<State>, &str); 5] = [
    (Some(State::Active), "active"),
    (Some(State::Idle), "idle"),
    (Some(State::IdleInTransaction), "idle_in_transaction"),
    (Some(State::IdleInTransactionAborted), "idle_in_transaction_aborted"),
    (None, "unobserved"),
];

/// One connection, as `/api/v1/activity` gives it.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Activity {
    pub upstream: String,
    pub pid: Option<i32>,
    pub client: String,
    pub upstream_local_port: Option<u16>,
    pub database: String,
    pub user: String,
    pub application: String,
    pub state: &'static str,
    pub fingerprint: Option<Fingerprint>,
    pub query: Option<String>,
    pub state_ms: f64,
    pub transaction_ms: Option<f64>,
}

/// The connections and counters of one upstream.
#[derive(Clone, Debug)]
pub(crate) struct Summary {
    pub upstream: String,
    pub connections: Vec<(&'static str, u64)>,
    pub oldest_statement: Duration,
    pub oldest_transaction: Duration,
    pub unobserved_connections: u64,
    pub commits: u64,
    pub rollbacks: u64,
    pub bytes_from_clients: u64,
    pub bytes_from_servers: u64,
    pub logins: Vec<(&'static str, u64)>,
    pub cancel_requests: u64,
}

/// One worker's part of the summaries, by upstream.
pub(super) type CountsByUpstream = HashMap<Arc<str>, Counts>;

#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub traffic: Traffic,
    connections: [u64; STATES.len()],
    oldest_statement: u64,
    oldest_transaction: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Traffic {
    pub commits: u64,
    pub rollbacks: u64,
    /// From the client, and from the server.
    pub bytes: [u64; 2],
}

/// `None` is a connection that is no longer observed.
pub(super) fn state_name(state: Option<State>) -> &'static str {
    STATES[state_index(state)].1
}

fn state_index(state: Option<State>) -> usize {
    STATES.iter().position(|(listed, _)| *listed == state).expect("every state is listed")
}

impl Summary {
    pub(super) fn new(upstream: &Upstream, workers: &[CountsByUpstream]) -> Summary {
        let parts = || workers.iter().filter_map(|counts| counts.get(&upstream.name));
        let oldest =
            |age: fn(&Counts) -> u64| Duration::from_nanos(parts().map(age).max().unwrap_or(0));
        let mut traffic = Traffic::default();
        parts().for_each(|part| traffic += part.traffic);
        let in_state = |index: usize| parts().map(|part| part.connections[index]).sum();
        Summary {
            upstream: upstream.name.to_string(),
            connections: (0..STATES.len())
                .map(|index| (STATES[index].1, in_state(index)))
                .collect(),
            oldest_statement: oldest(|part| part.oldest_statement),
            oldest_transaction: oldest(|part| part.oldest_transaction),
            unobserved_connections: upstream.unobserved.load(Relaxed),
            commits: traffic.commits,
            rollbacks: traffic.rollbacks,
            bytes_from_clients: traffic.bytes[0],
            bytes_from_servers: traffic.bytes[1],
            logins: upstream.logins(),
            cancel_requests: upstream.cancel_requests.load(Relaxed),
        }
    }
}

impl Counts {
    pub(super) fn count(&mut self, status: Option<Status>, now: u64) {
        self.connections[state_index(status.map(|status| status.state))] += 1;
        let Some(status) = status else { return };
        if status.state == State::Active && !status.streaming {
            self.oldest_statement = self.oldest_statement.max(now.saturating_sub(status.since));
        }
        if let Some(since) = status.transaction_since {
            self.oldest_transaction = self.oldest_transaction.max(now.saturating_sub(since));
        }
    }
}

impl AddAssign for Traffic {
    fn add_assign(&mut self, more: Traffic) {
        self.commits += more.commits;
        self.rollbacks += more.rollbacks;
        self.bytes[0] += more.bytes[0];
        self.bytes[1] += more.bytes[1];
    }
}
