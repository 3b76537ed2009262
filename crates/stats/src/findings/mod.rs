//! Patterns that deserve a developer's attention.

mod loops;
mod open_pause;
mod rules;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use pgtally_sql::Fingerprint;
use serde::{Deserialize, Serialize};

pub use loops::columns;
pub use open_pause::{OpenPause, Pause, with_open_pauses};
use rules::{Candidate, Troubled, WINDOWS};

use crate::aggregate::{Aggregate, Label};
use crate::evidence::Body;
use crate::filter::Filter;
use crate::scope::{Id, Scope};
use crate::table::Table;
use crate::timeline::Timeline;
use crate::units::{millis, rfc3339};

const MAX_PER_KIND: usize = 25;
/// Each is a place in the code, and a large application has many.
const MAX_LOOPS: usize = 100;
const MAX_CALLERS: usize = 32;

/// What was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    /// Statements run for each row of an earlier `SELECT`.
    NPlusOne,
    /// Transactions sit idle after the statement.
    IdleInTransaction,
    /// It fails often, or more often than before.
    Errors,
    /// It is slower than in its own recent past.
    Slower,
}

/// Something about one statement that a developer can act on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    pub kind: FindingKind,
    pub upstream: String,
    pub database: String,
    pub user: String,
    pub fingerprint: Fingerprint,
    pub query: String,
    pub summary: String,
    pub count: u64,
    pub cost_ms: f64,
    pub parent_fingerprint: Option<Fingerprint>,
    pub parent_query: Option<String>,
    /// When it began to happen, in RFC 3339. The first release did not store that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_seen: Option<String>,
    /// When it last happened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_seen: Option<String>,
    /// The route or job of the first of `callers`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub route: Option<String>,
    /// Those that have the most part in it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub callers: Vec<Arc<Label>>,
    /// The other statements of a loop.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub body: Vec<LoopStatement>,
    /// Whether a loop was seen only in requests that had no id.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inferred: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LoopStatement {
    pub fingerprint: Fingerprint,
    pub query: String,
    /// Its repeats.
    pub count: u64,
}

impl FindingKind {
    /// Its name in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NPlusOne => "n_plus_one",
            Self::IdleInTransaction => "idle_in_transaction",
            Self::Errors => "errors",
            Self::Slower => "slower",
        }
    }
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Finding {
    pub fn scope(&self) -> Arc<Scope> {
        Scope::new(&self.upstream, &self.database, &self.user)
    }

    /// Says whether it matches, a loop by any statement of its body, and keeps the callers that do.
    pub fn narrow(&mut self, filter: &Filter) -> bool {
        let all = self.callers.len();
        self.callers.retain(|label| filter.matches_caller(label));
        if self.callers.len() < all {
            self.route = self.callers.first().and_then(|label| label.route());
            self.summary += " These figures include other callers.";
        }
        let (scope, body) = (self.scope(), self.body.iter().map(|s| (s.fingerprint, &s.query)));
        let mut statements = [(self.fingerprint, &self.query)].into_iter().chain(body);
        statements.any(|(fingerprint, query)| filter.matches(&scope, fingerprint, query))
            && !(filter.narrows() && self.callers.is_empty())
    }

    /// What it is about. One statement may run in several loops.
    pub fn subject(&self) -> (FindingKind, Fingerprint, Option<Fingerprint>, [&str; 3]) {
        let scope = [&*self.upstream, &self.database, &self.user];
        (self.kind, self.fingerprint, self.parent_fingerprint, scope)
    }

    fn new(
        kind: FindingKind,
        scope: &Scope,
        fingerprint: Fingerprint,
        query: &str,
        [first_seen, last_seen]: [u64; 2],
    ) -> Self {
        Self {
            kind,
            upstream: scope.upstream.to_string(),
            database: scope.database.to_string(),
            user: scope.user.to_string(),
            fingerprint,
            query: query.to_owned(),
            summary: String::new(),
            count: 0,
            cost_ms: 0.0,
            parent_fingerprint: None,
            parent_query: None,
            first_seen: Some(rfc3339(first_seen)),
            last_seen: Some(rfc3339(last_seen)),
            route: None,
            callers: Vec::new(),
            body: Vec::new(),
            inferred: false,
        }
    }

    fn set_figures(&mut self, count: u64, cost_nanos: u64) {
        // Whole microseconds are read back from JSON exactly.
        (self.count, self.cost_ms) = (count, millis(cost_nanos / 1000 * 1000));
    }

    /// Each comes with its part in the finding.
    fn set_callers(&mut self, mut callers: Vec<(Arc<Label>, u64)>) {
        callers.retain(|&(_, part)| part > 0);
        callers.sort_by_key(|&(_, part)| Reverse(part));
        self.callers = callers.into_iter().take(MAX_CALLERS).map(|(label, _)| label).collect();
        self.route = self.callers.first().and_then(|label| label.route());
    }
}

/// For each of [`WINDOWS`], the totals of the entries that had errors or long pauses in it.
pub(crate) type Windows = [HashMap<Id, Troubled>; WINDOWS.len()];

pub(crate) fn windows(timeline: &Timeline, now: u64) -> Windows {
    WINDOWS.map(|window| troubled_since(timeline, now.saturating_sub(window)))
}

/// Applies every rule to every entry. A `restored` finding stands until a new one replaces it.
pub(crate) fn find(
    table: &Table,
    windows: &Windows,
    mut bodies: Vec<Body>,
    restored: &[Finding],
    now: u64,
) -> Vec<Finding> {
    let mut candidates = Vec::new();
    table.for_each(|id, entry| {
        let recent = || windows.iter().filter_map(|window| window.get(&id));
        let all = [
            recent().rev().find_map(Candidate::idle),
            recent().find_map(|recent| Candidate::errors(recent, &entry.total)),
            entry.trend.slowdown(now).map(Candidate::Slower),
        ];
        candidates.extend(all.into_iter().flatten().map(|candidate| (id, candidate)));
    });

    // Sentences are written only for those that will be shown.
    candidates.sort_by_key(|(id, s)| (s.kind(), Reverse(s.cost()), *id));
    let by_kind = candidates.chunk_by(|a, b| a.1.kind() == b.1.kind());
    let shown = by_kind.flat_map(|same| same.iter().take(MAX_PER_KIND));
    let mut findings: Vec<_> = shown.filter_map(|(id, s)| describe(table, *id, s)).collect();
    bodies.sort_by_key(|body| Reverse(loops::cost(body)));
    findings.extend(bodies.iter().filter_map(|body| loops::describe(table, body)).take(MAX_LOOPS));
    for old in restored {
        if !findings.iter().any(|new| new.subject() == old.subject()) {
            findings.push(old.clone());
        }
    }
    merge(findings)
}

/// Sorts by cost and applies the limit. Of two findings with one subject the costlier stays: they
/// cannot be added, since each sentence quotes its own figures.
pub fn merge(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by(|a, b| a.subject().cmp(&b.subject()).then(b.cost_ms.total_cmp(&a.cost_ms)));
    findings.dedup_by(|a, b| a.subject() == b.subject());
    findings.sort_by(|a, b| b.cost_ms.total_cmp(&a.cost_ms));
    let mut counts = HashMap::<FindingKind, usize>::new();
    findings.retain(|finding| {
        let limit = if finding.kind == FindingKind::NPlusOne { MAX_LOOPS } else { MAX_PER_KIND };
        *counts.entry(finding.kind).and_modify(|n| *n += 1).or_insert(1) <= limit
    });
    findings
}

fn troubled_since(timeline: &Timeline, cutoff: u64) -> HashMap<Id, Troubled> {
    let mut troubled = HashMap::<Id, Troubled>::new();
    let has_trouble = |part: &Aggregate| part.errors.total() > 0 || part.counters.long_idles > 0;
    for (id, _) in timeline.parts_since(cutoff).filter(|(_, part)| has_trouble(part)) {
        troubled.entry(id).or_default();
    }
    if !troubled.is_empty() {
        for (id, part) in timeline.parts_since(cutoff) {
            troubled.entry(id).and_modify(|troubled| troubled.add(part));
        }
    }
    troubled
}

fn describe(table: &Table, id: Id, candidate: &Candidate) -> Option<Finding> {
    let (mut finding, callers) = table.read(id, |entry| {
        let (kind, seen) = (candidate.kind(), candidate.seen());
        // Those that have not called since it began have no part in it.
        let shares = entry.total.callers.listed.iter().filter(|share| share.last_seen >= seen[0]);
        let callers = shares.map(|share| (Arc::clone(&share.label), candidate.part_of(share)));
        (Finding::new(kind, &entry.scope, id.fingerprint, &entry.text, seen), callers.collect())
    })?;
    finding.summary = candidate.summary(&finding.query);
    finding.set_figures(candidate.count(), candidate.cost());
    finding.set_callers(callers);
    Some(finding)
}
