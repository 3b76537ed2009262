//! The released form of a comparison, which can never change. It is apart from the other released
//! forms because snapshots use those, and this uses snapshots.

use std::fmt;

use pgtally_sql::Fingerprint;
use serde::{Deserialize, Serialize};

use super::change::{self, Figures, Gate};
use super::compare;
use crate::snapshot::Snapshot;

/// The differences between two snapshots.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diff {
    /// Whether any change is a regression.
    pub regressed: bool,
    /// Regressions first, then by kind, then by time.
    pub changes: Vec<Change>,
}

/// How a statement changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Slower,
    Failing,
    MoreCalls,
    New,
    Gone,
}

/// One change of one statement. A statement can have several.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub kind: ChangeKind,
    /// Whether it is too large to be noise, and for the worse.
    pub regression: bool,
    pub fingerprint: Fingerprint,
    pub query: String,
    pub summary: String,
    pub before: Option<Figures>,
    pub after: Option<Figures>,
}

/// Compares by fingerprint alone, so the two may come from different databases and proxies.
/// A statement that only has other columns is compared with the one it replaces, and listed as new.
pub fn diff(before: &Snapshot, after: &Snapshot) -> Diff {
    let comparison = compare(before, after, &Gate::default());
    let changes = comparison.changes.into_iter().map(|change| {
        let change::Change { regression, fingerprint, query, summary, before, after, .. } = change;
        let kind = match change.kind {
            change::ChangeKind::Slower => ChangeKind::Slower,
            change::ChangeKind::Failing => ChangeKind::Failing,
            change::ChangeKind::MoreCalls => ChangeKind::MoreCalls,
            change::ChangeKind::New | change::ChangeKind::Changed => ChangeKind::New,
            change::ChangeKind::Gone => ChangeKind::Gone,
        };
        Change { kind, regression, fingerprint, query, summary, before, after }
    });
    Diff { regressed: comparison.regressed, changes: changes.collect() }
}

impl ChangeKind {
    /// Its name in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Slower => "slower",
            Self::Failing => "failing",
            Self::MoreCalls => "more_calls",
            Self::New => "new",
            Self::Gone => "gone",
        }
    }
}

impl fmt::Display for ChangeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
