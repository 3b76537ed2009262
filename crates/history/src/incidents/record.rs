//! An incident as the API gives it and the file stores it. A field may be added, never renamed.

use pgtally_observe::State;
use pgtally_sql::Fingerprint;
use pgtally_stats::units::{MILLISECOND, spoken};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Incident {
    pub kind: IncidentKind,
    pub upstream: String,
    /// In RFC 3339.
    pub started: String,
    /// None while it lasts.
    pub ended: Option<String>,
    pub summary: String,
    /// Of a pile-up: the most connections that were stuck at one time.
    pub waiting: Option<u64>,
    /// Inferred, the likeliest root first.
    pub blockers: Vec<Blocker>,
    pub victims: Vec<Victim>,
    /// Of an unreachable server.
    pub failed_logins: Option<u64>,
    /// Likewise: whether a login reached it again. It also ends when clients stop trying.
    pub recovered: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum IncidentKind {
    /// Several connections are far past their usual time.
    PileUp,
    /// Logins fail to reach the server.
    Unreachable,
}

/// A connection that others likely waited for, when it was last seen doing so.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Blocker {
    pub pid: Option<i32>,
    pub application: String,
    pub client: String,
    pub database: String,
    pub user: String,
    pub state: State,
    pub transaction_ms: Option<f64>,
    /// The blocker that it waited for itself.
    pub blocked_by: Option<i32>,
    /// In an incident that is not over: its transaction has ended since.
    #[serde(default)]
    pub gone: bool,
    /// The distinct statements of its transaction, in order.
    pub statements: Vec<String>,
    /// Whether it had more than are listed.
    pub more_statements: bool,
}

/// A statement that was stuck.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Victim {
    pub database: String,
    pub fingerprint: Fingerprint,
    pub query: String,
    /// The most that were stuck in it at one time.
    pub connections: u64,
}

impl Incident {
    /// What tells it from all others.
    pub(crate) fn subject(&self) -> String {
        format!("{} {:?} {}", self.kind.name(), self.upstream, self.started)
    }
}

impl IncidentKind {
    pub const ALL: [IncidentKind; 2] = [Self::PileUp, Self::Unreachable];

    /// As in JSON and in labels.
    pub fn name(self) -> &'static str {
        match self {
            Self::PileUp => "pile_up",
            Self::Unreachable => "unreachable",
        }
    }
}

impl Blocker {
    /// Its state, to follow its name in a sentence.
    pub fn doing(&self) -> String {
        let age = self.transaction_ms.map(|ms| spoken((ms * MILLISECOND as f64) as u64));
        match (self.state, age) {
            (State::Active, _) if self.blocked_by.is_some() => "waiting itself".to_owned(),
            (State::Active, Some(age)) => format!("busy in a transaction that is {age} old"),
            (State::Active, None) => "busy".to_owned(),
            (_, Some(age)) => format!("idle in a transaction that is {age} old"),
            (_, None) => "idle with an advisory lock".to_owned(),
        }
    }
}
