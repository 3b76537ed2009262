//! Transactions as people read them.

use std::cmp::Reverse;
use std::sync::Arc;

use pgtally_sql::Fingerprint;
use serde::Serialize;

use super::{TransactionRow, TransactionSums, Transactions};
use crate::aggregate::Label;
use crate::units::millis;

const MAX_CALLERS: usize = 32;
const THINNED: &str =
    "There were more shapes of transactions than are kept, so the lightest are only in other.";

#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct TransactionList {
    /// By total time, heaviest first.
    pub transactions: Vec<Transaction>,
    /// How many there are without a limit.
    pub matched: usize,
    /// The sums of those that found no room. Filters do not apply to it.
    pub other: Figures,
}

/// All transactions of one shape.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Transaction {
    pub upstream: String,
    pub database: String,
    pub user: String,
    pub statements: Vec<Step>,
    pub more_statements: bool,
    #[serde(flatten)]
    pub sums: Figures,
    pub mean_ms: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub max_ms: f64,
    /// Those that ran it most.
    pub callers: Vec<Caller>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Figures {
    pub count: u64,
    pub rollbacks: u64,
    pub round_trips: u64,
    pub total_ms: f64,
    pub idle_ms: f64,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Step {
    pub fingerprint: Fingerprint,
    pub query: Arc<str>,
    pub calls: u64,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Caller {
    #[serde(flatten)]
    pub label: Arc<Label>,
    pub count: u64,
}

impl Transactions {
    pub fn list(&self, limit: usize) -> TransactionList {
        let rows = Vec::from_iter(self.rows());
        let mut shapes = Vec::from_iter(rows.chunk_by(|a, b| a.shape.hash == b.shape.hash));
        let nanos = |rows: &[&TransactionRow]| rows.iter().map(|r| u128::from(r.sums.nanos)).sum();
        shapes.sort_by_cached_key(|rows| Reverse::<u128>(nanos(rows)));
        TransactionList {
            matched: shapes.len(),
            transactions: shapes.into_iter().take(limit).map(Transaction::new).collect(),
            other: Figures::new(&self.other),
        }
    }
}

impl TransactionList {
    pub fn partial_cause(&self) -> Option<&'static str> {
        (self.other.count > 0).then_some(THINNED)
    }
}

impl Transaction {
    /// `rows` are of one shape.
    fn new(rows: &[&TransactionRow]) -> Self {
        let (shape, mut sums) = (&rows[0].shape, rows[0].sums.clone());
        rows[1..].iter().for_each(|row| sums.merge(&row.sums));
        let caller =
            |row: &&TransactionRow| Caller { label: Arc::clone(&row.label), count: row.sums.count };
        let mut callers = Vec::from_iter(rows.iter().map(caller));
        callers.sort_by_key(|caller| Reverse(caller.count));
        callers.truncate(MAX_CALLERS);
        let steps = shape.statements.iter().cloned().zip(&sums.calls);
        let quantile = |share| match sums.count {
            1 => millis(sums.nanos),
            _ => millis(sums.histogram.quantile(share).unwrap_or(0).min(sums.max_nanos)),
        };
        Self {
            upstream: shape.scope.upstream.to_string(),
            database: shape.scope.database.to_string(),
            user: shape.scope.user.to_string(),
            statements: steps
                .map(|((fingerprint, query), &calls)| Step { fingerprint, query, calls })
                .collect(),
            more_statements: shape.has_more,
            sums: Figures::new(&sums),
            mean_ms: millis(sums.nanos / sums.count.max(1)),
            p50_ms: quantile(0.5),
            p99_ms: quantile(0.99),
            max_ms: millis(sums.max_nanos),
            callers,
        }
    }
}

impl Figures {
    fn new(sums: &TransactionSums) -> Self {
        Self {
            count: sums.count,
            rollbacks: sums.rollbacks,
            round_trips: sums.round_trips,
            total_ms: millis(sums.nanos),
            idle_ms: millis(sums.idle_nanos),
        }
    }
}
