//! Patterns that deserve a developer's attention.

mod open_pause;
mod rules;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use pgtally_sql::Fingerprint;
use serde::{Deserialize, Serialize};

pub use open_pause::{OpenPause, with_open_pauses};
use rules::{Candidate, Troubled, WINDOWS};

use crate::aggregate::Aggregate;
use crate::scope::{Id, Scope};
use crate::table::Table;
use crate::timeline::Timeline;
use crate::units::{millis, rfc3339};

const MAX_PER_KIND: usize = 25;

/// What was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    /// A `SELECT` runs about once for each row of an earlier one.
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

    fn subject(&self) -> (FindingKind, Fingerprint, &str, &str, &str) {
        (self.kind, self.fingerprint, &self.upstream, &self.database, &self.user)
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
    restored: &[Finding],
    now: u64,
) -> Vec<Finding> {
    let mut candidates = Vec::new();
    table.for_each(|id, entry| {
        let recent = || windows.iter().filter_map(|window| window.get(&id));
        let all = [
            entry.loops.worst(now).map(Candidate::Loop),
            recent().rev().find_map(Candidate::idle),
            recent().find_map(|recent| Candidate::errors(recent, &entry.total)),
            entry.trend.slowdown(now).map(Candidate::Slower),
        ];
        candidates.extend(all.into_iter().flatten().map(|candidate| (id, candidate)));
    });

    // Sentences are written only for those that will be shown.
    candidates.sort_by_key(|(id, s)| (s.kind(), std::cmp::Reverse(s.cost()), *id));
    let by_kind = candidates.chunk_by(|a, b| a.1.kind() == b.1.kind());
    let shown = by_kind.flat_map(|same| same.iter().take(MAX_PER_KIND));
    let mut findings: Vec<_> = shown.filter_map(|(id, s)| describe(table, *id, s)).collect();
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
        *counts.entry(finding.kind).and_modify(|n| *n += 1).or_insert(1) <= MAX_PER_KIND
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
    let (scope, text) =
        table.read(id, |entry| (Arc::clone(&entry.scope), Arc::clone(&entry.text)))?;
    let parent_fingerprint = candidate.parent();
    let parent_query = parent_fingerprint.map(|parent| {
        let text = table.read(id.with(parent), |entry| entry.text.to_string());
        text.unwrap_or_else(|| format!("statement {parent}"))
    });
    let [first_seen, last_seen] = candidate.seen();
    Some(Finding {
        kind: candidate.kind(),
        upstream: scope.upstream.to_string(),
        database: scope.database.to_string(),
        user: scope.user.to_string(),
        fingerprint: id.fingerprint,
        query: text.to_string(),
        summary: candidate.summary(&text, parent_query.as_deref().unwrap_or_default()),
        count: candidate.count(),
        // Whole microseconds are read back from JSON exactly.
        cost_ms: millis(candidate.cost() / 1000 * 1000),
        parent_fingerprint,
        parent_query,
        first_seen: Some(rfc3339(first_seen)),
        last_seen: Some(rfc3339(last_seen)),
    })
}
