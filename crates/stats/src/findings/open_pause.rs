//! Transactions that are idle right now. An entry counts a pause only when it ends.

use pgtally_sql::Fingerprint;

use super::rules::VERY_LONG_IDLE;
use super::{Finding, FindingKind, merge};
use crate::units::{MILLISECOND, millis, rfc3339, spoken};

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

/// `findings`, with the pauses that are long enough at `now`.
pub fn with_open_pauses(
    mut findings: Vec<Finding>,
    mut pauses: Vec<OpenPause>,
    now: u64,
) -> Vec<Finding> {
    pauses.retain(|pause| pause.nanos >= VERY_LONG_IDLE);
    pauses.sort_by(|a, b| a.subject().cmp(&b.subject()).then(b.nanos.cmp(&a.nanos)));
    for same in pauses.chunk_by(|a, b| a.subject() == b.subject()) {
        let mut finding = describe(same, now);
        if let Some(index) = findings.iter().position(|old| old.subject() == finding.subject()) {
            let ended = findings.swap_remove(index);
            let idle = spoken((ended.cost_ms * MILLISECOND as f64) as u64);
            finding.summary += &format!(" Earlier ones sat idle for {idle}.");
            finding.count = finding.count.saturating_add(ended.count);
            finding.cost_ms += ended.cost_ms;
            finding.first_seen = ended.first_seen.into_iter().chain(finding.first_seen).min();
        }
        findings.push(finding);
    }
    merge(findings)
}

impl OpenPause {
    fn subject(&self) -> (Fingerprint, &str, &str, &str) {
        (self.fingerprint, &self.upstream, &self.database, &self.user)
    }
}

/// Of the pauses after one statement, the longest first.
fn describe(pauses: &[OpenPause], now: u64) -> Finding {
    let OpenPause { upstream, database, user, fingerprint, query, nanos } = pauses[0].clone();
    let who = match pauses.len() {
        1 => format!("A transaction is idle now, for {} so far,", spoken(nanos)),
        count => format!("{count} transactions are idle now, the longest for {},", spoken(nanos)),
    };
    let total = pauses.iter().fold(0, |sum, pause| pause.nanos.saturating_add(sum));
    Finding {
        kind: FindingKind::IdleInTransaction,
        upstream,
        database,
        user,
        fingerprint,
        query,
        summary: format!(
            "{who} after this statement, holding locks and a connection. The list of connections \
             names the client: make it commit or roll back."
        ),
        count: pauses.len() as u64,
        cost_ms: millis(total / 1000 * 1000),
        parent_fingerprint: None,
        parent_query: None,
        first_seen: Some(rfc3339(now.saturating_sub(nanos))),
        last_seen: Some(rfc3339(now)),
    }
}
