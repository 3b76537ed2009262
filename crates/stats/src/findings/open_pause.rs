//! Transactions that are idle right now. An entry counts a pause only when it ends.

use std::sync::Arc;

use pgtally_sql::Fingerprint;

use super::rules::{VERY_LONG_IDLE, holding};
use super::{Finding, FindingKind, merge};
use crate::aggregate::Label;
use crate::scope::Scope;
use crate::units::{MILLISECOND, spoken};

/// A connection that is idle in a transaction, and the statement after which it went quiet.
#[derive(Clone, Debug, PartialEq)]
pub struct OpenPause {
    pub upstream: String,
    pub database: String,
    pub user: String,
    pub fingerprint: Fingerprint,
    pub query: String,
    /// Its length so far.
    pub nanos: u64,
}

/// An [`OpenPause`], and what the first release did not know about it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pause {
    pub open: OpenPause,
    /// Its transaction has failed, and so has given up its locks.
    pub is_aborted: bool,
    pub label: Option<Arc<Label>>,
}

impl Pause {
    pub fn new(open: OpenPause, is_aborted: bool) -> Self {
        Self { open, is_aborted, label: None }
    }

    fn subject(&self) -> (Fingerprint, &str, &str, &str) {
        let OpenPause { fingerprint, upstream, database, user, .. } = &self.open;
        (*fingerprint, upstream, database, user)
    }
}

impl From<OpenPause> for Pause {
    fn from(open: OpenPause) -> Self {
        Self::new(open, false)
    }
}

/// `findings`, with the pauses that are long enough at `now`.
pub fn with_open_pauses(
    mut findings: Vec<Finding>,
    mut pauses: Vec<Pause>,
    now: u64,
) -> Vec<Finding> {
    pauses.retain(|pause| pause.open.nanos >= VERY_LONG_IDLE);
    pauses.sort_by(|a, b| a.subject().cmp(&b.subject()).then(b.open.nanos.cmp(&a.open.nanos)));
    for same in pauses.chunk_by(|a, b| a.subject() == b.subject()) {
        let mut finding = describe(same, now);
        if let Some(index) = findings.iter().position(|old| old.subject() == finding.subject()) {
            let ended = findings.swap_remove(index);
            let idle = spoken((ended.cost_ms * MILLISECOND as f64) as u64);
            finding.summary += &format!(" Earlier ones sat idle for {idle}.");
            finding.count = finding.count.saturating_add(ended.count);
            finding.cost_ms += ended.cost_ms;
            finding.route = finding.route.or(ended.route);
            finding.callers.retain(|now| !ended.callers.contains(now));
            finding.callers.extend(ended.callers);
            finding.first_seen = ended.first_seen.into_iter().chain(finding.first_seen).min();
        }
        findings.push(finding);
    }
    merge(findings)
}

/// Of the pauses after one statement, the longest first.
fn describe(pauses: &[Pause], now: u64) -> Finding {
    let OpenPause { upstream, database, user, fingerprint, query, nanos } = pauses[0].open.clone();
    let who = match pauses.len() {
        1 => format!("A transaction is idle now, for {} so far,", spoken(nanos)),
        count => format!("{count} transactions are idle now, the longest for {},", spoken(nanos)),
    };
    let total = pauses.iter().fold(0, |sum, pause| pause.open.nanos.saturating_add(sum));
    let is_aborted = pauses.iter().all(|pause| pause.is_aborted);
    let (scope, seen) = (Scope::new(&upstream, &database, &user), [now.saturating_sub(nanos), now]);
    let mut finding =
        Finding::new(FindingKind::IdleInTransaction, &scope, fingerprint, &query, seen);
    finding.summary = format!(
        "{who} after this statement{}. The list of connections names the client: make it {}.",
        holding(&query, is_aborted),
        if is_aborted { "roll back" } else { "commit or roll back" },
    );
    finding.set_figures(pauses.len() as u64, total);
    let mut callers =
        Vec::from_iter(pauses.iter().filter_map(|p| Some((p.label.clone()?, p.open.nanos))));
    callers.sort_by_key(|(label, _)| label.hash);
    callers.dedup_by_key(|(label, _)| label.hash);
    finding.set_callers(callers);
    finding
}
