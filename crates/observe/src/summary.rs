//! The connections and counters of an upstream, added up.

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::activity::State;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Summary {
    pub upstream: String,
    pub connections: BTreeMap<State, u64>,
    pub oldest_statement: Duration,
    pub oldest_transaction: Duration,
    pub traffic: Traffic,
    /// By outcome. Empty for a source that takes no part in logins.
    pub logins: BTreeMap<String, u64>,
    /// `None` for a source that passes none on.
    pub cancel_requests: Option<u64>,
}

/// Counters, which include the connections that have ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Traffic {
    pub commits: u64,
    pub rollbacks: u64,
    /// From the client, and from the server.
    pub bytes: [u64; 2],
    pub unobserved_connections: u64,
}

impl Summary {
    /// All at zero, with the states that any source can have.
    pub fn new(upstream: &str) -> Summary {
        use State::{Active, Idle, IdleInTransaction, IdleInTransactionAborted, Unobserved};
        let states = [Active, Idle, IdleInTransaction, IdleInTransactionAborted, Unobserved];
        let connections = states.map(|state| (state, 0)).into();
        Summary { upstream: upstream.to_owned(), connections, ..Summary::default() }
    }

    /// What is left of a source that has ended.
    pub fn without_gauges(self) -> Summary {
        let (connections, oldest_statement, oldest_transaction) = Default::default();
        Summary { connections, oldest_statement, oldest_transaction, ..self }
    }

    /// One for each upstream, in the order of their names.
    pub fn merged(parts: impl IntoIterator<Item = Summary>) -> Vec<Summary> {
        let mut sums = BTreeMap::new();
        for part in parts {
            let sum = sums.entry(part.upstream).or_insert_with_key(|name| Summary::new(name));
            add_counts(&mut sum.connections, part.connections);
            sum.oldest_statement = sum.oldest_statement.max(part.oldest_statement);
            sum.oldest_transaction = sum.oldest_transaction.max(part.oldest_transaction);
            sum.traffic += part.traffic;
            add_counts(&mut sum.logins, part.logins);
            if let Some(more) = part.cancel_requests {
                *sum.cancel_requests.get_or_insert(0) += more;
            }
        }
        sums.into_values().collect()
    }
}

impl AddAssign for Traffic {
    fn add_assign(&mut self, more: Traffic) {
        self.commits += more.commits;
        self.rollbacks += more.rollbacks;
        self.bytes[0] += more.bytes[0];
        self.bytes[1] += more.bytes[1];
        self.unobserved_connections += more.unobserved_connections;
    }
}

fn add_counts<K: Ord>(sums: &mut BTreeMap<K, u64>, more: BTreeMap<K, u64>) {
    more.into_iter().for_each(|(key, count)| *sums.entry(key).or_default() += count);
}
