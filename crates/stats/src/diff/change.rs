//! What a comparison is asked, and what it finds.

use std::collections::BTreeSet;

use pgtally_sql::Fingerprint;
use serde::{Deserialize, Serialize};

/// What counts as a regression.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Gate {
    /// With fewer calls on either side, durations are not compared.
    pub min_calls: u64,
    /// The ratio of medians.
    pub slower: f64,
    /// The ratio of one statement's calls.
    pub more_calls: f64,
    /// The most calls in all.
    pub max_calls: Option<u64>,
    /// The most by which all calls may grow, where 0.1 is a tenth.
    pub max_call_growth: Option<f64>,
    /// Their changes are listed but are no regressions, and their calls count toward no budget.
    pub accepted: BTreeSet<Fingerprint>,
}

impl Default for Gate {
    fn default() -> Self {
        let (max_calls, max_call_growth, accepted) = Default::default();
        Self { min_calls: 20, slower: 3.0, more_calls: 10.0, max_calls, max_call_growth, accepted }
    }
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// Whether any change is a regression, or a budget is exceeded.
    pub regressed: bool,
    /// A sentence, if there are more calls in all than the gate allows.
    pub over_budget: Option<String>,
    /// Regressions first, then by kind, then by time.
    pub changes: Vec<Change>,
    /// Whether either side may lack calls that it had, and why.
    pub partial: bool,
    pub partial_causes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChangeKind {
    Slower,
    Failing,
    MoreCalls,
    New,
    /// It has other columns.
    Changed,
    Gone,
}

/// One change of one statement. A statement can have several.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Change {
    pub kind: ChangeKind,
    pub regression: bool,
    /// It would be a regression, but the gate accepts its fingerprint.
    pub accepted: bool,
    pub fingerprint: Fingerprint,
    pub query: String,
    /// Those of the statement that it replaces, if its columns changed.
    pub previous_fingerprint: Option<Fingerprint>,
    pub previous_query: Option<String>,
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
