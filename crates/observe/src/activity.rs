//! What a connection is doing now.

use std::collections::BTreeMap;

use pgtally_session::Settings;
use pgtally_sql::Fingerprint;
use pgtally_stats::OpenPause;
use pgtally_stats::internal::{Label, Pause};
use serde::{Deserialize, Serialize};

/// One connection. Serialised, it is an element of `/api/v1/activity`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Activity {
    pub upstream: String,
    pub pid: Option<i32>,
    pub client: String,
    pub upstream_local_port: Option<u16>,
    pub database: String,
    pub user: String,
    pub application: String,
    pub state: State,
    /// Of the running statement, or else of the last one.
    pub fingerprint: Option<Fingerprint>,
    pub query: Option<String>,
    pub state_ms: f64,
    pub transaction_ms: Option<f64>,
    /// Of the first finished call of the open transaction that had any.
    #[serde(default)]
    pub transaction_tags: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    Active,
    Idle,
    IdleInTransaction,
    IdleInTransactionAborted,
    /// Only its encrypted bytes are seen.
    Encrypted,
    /// Its statements are not followed for now. A state that only a later release knows also reads as this.
    #[serde(other)]
    Unobserved,
}

impl State {
    /// As in JSON and in labels.
    pub fn name(self) -> &'static str {
        match self {
            State::Active => "active",
            State::Idle => "idle",
            State::IdleInTransaction => "idle_in_transaction",
            State::IdleInTransactionAborted => "idle_in_transaction_aborted",
            State::Encrypted => "encrypted",
            State::Unobserved => "unobserved",
        }
    }

    pub fn is_idle_in_transaction(self) -> bool {
        matches!(self, State::IdleInTransaction | State::IdleInTransactionAborted)
    }
}

/// The connections that are idle in a transaction, under the names that their entries have.
pub fn open_pauses(connections: Vec<Activity>, settings: &Settings) -> Vec<Pause> {
    let idle =
        connections.into_iter().filter(|c| settings.track && c.state.is_idle_in_transaction());
    let pauses = idle.filter_map(|connection| {
        let open = OpenPause {
            database: settings.folding.fold_name(&connection.database).to_string(),
            user: settings.folding.fold_name(&connection.user).to_string(),
            upstream: connection.upstream,
            fingerprint: connection.fingerprint?,
            query: connection.query?,
            nanos: (connection.state_ms * 1e6) as u64,
        };
        let mut pause = Pause::new(open, connection.state == State::IdleInTransactionAborted);
        let tags = connection.transaction_tags.into_iter().collect();
        pause.label = Some(Label::new(&connection.application, tags));
        Some(pause)
    });
    pauses.collect()
}
