//! What changed between two workloads, and whether it is for the worse.

mod rules;

use std::collections::BTreeSet;
use std::fmt;

use pgtally_sql::Fingerprint;
use serde::{Deserialize, Serialize};

use crate::snapshot::Snapshot;
use rules::{Peers, Profile, appeared, failing, more_calls, profiles, slower, vanished};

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

/// A statement in one snapshot, over all upstreams, databases and users.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    pub calls: u64,
    pub errors: u64,
    pub rows: u64,
    pub total_ms: f64,
    pub mean_ms: f64,
    pub p50_ms: f64,
    pub p95_ms: f64,
}

/// Compares by fingerprint alone, so the two may come from different databases and proxies.
pub fn diff(before: &Snapshot, after: &Snapshot) -> Diff {
    if let Some([before, after]) = Snapshot::of_one_version(before, after) {
        return diff(&before, &after);
    }
    let (before, after) = (profiles(before), profiles(after));
    let peers = Peers::new(&before, &after);
    let mut changes = Vec::new();
    for &fingerprint in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let (old, new) = (before.get(&fingerprint), after.get(&fingerprint));
        let verdicts = match (old, new) {
            (Some(old), Some(new)) => {
                vec![
                    slower(old, new, &peers),
                    failing(Some(old), new),
                    more_calls(old, new, &peers),
                ]
            }
            (None, Some(new)) => vec![failing(None, new), Some(appeared(new))],
            (old, None) => vec![old.map(vanished)],
        };
        changes.extend(verdicts.into_iter().flatten().map(|(kind, regression, summary)| Change {
            kind,
            regression,
            fingerprint,
            query: new.or(old).map_or("", |profile| profile.text).to_owned(),
            summary,
            before: old.map(Profile::figures),
            after: new.map(Profile::figures),
        }));
    }
    let time = |c: &Change| c.after.as_ref().or(c.before.as_ref()).map_or(0.0, |f| f.total_ms);
    changes.sort_by(|a, b| {
        (!a.regression, a.kind).cmp(&(!b.regression, b.kind)).then(time(b).total_cmp(&time(a)))
    });
    Diff { regressed: changes.iter().any(|change| change.regression), changes }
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
