//! The first few statements in some order, found without a copy of the others.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Latency, Snapshot, Statement, Totals};
use crate::aggregate::Aggregate;
use crate::scope::Id;

/// Which statements a listing has.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Order {
    /// It is given a statement's numbers only.
    pub figure: fn(&Statement) -> f64,
    /// Whether `figure` needs only the calls, errors, rows and total time.
    pub is_by_plain_sums: bool,
    pub ascending: bool,
    pub limit: usize,
}

#[derive(Debug)]
#[non_exhaustive]
pub struct Listing {
    /// The entries that match and come first, and `other`.
    pub snapshot: Snapshot,
    /// Of all entries and `other`, whatever the filter.
    pub totals: Totals,
    /// How many entries match, whatever the limit.
    pub matched: usize,
}

/// The best entries so far, the worst of them on top. Ties go by time, and then by key.
pub struct Top {
    order: Order,
    kept: BinaryHeap<(i64, Reverse<u64>, Id)>,
}

impl Default for Order {
    fn default() -> Self {
        let figure = |statement: &Statement| statement.total_ms;
        Self { figure, is_by_plain_sums: true, ascending: false, limit: usize::MAX }
    }
}

impl Order {
    pub fn sort(&self, statements: &mut [Statement]) {
        statements.sort_by_key(|statement| self.position(statement));
    }

    /// The lower, the earlier. The bits of floats that are not negative sort as the floats do.
    fn position(&self, statement: &Statement) -> i64 {
        let bits = (self.figure)(statement).abs().to_bits().cast_signed();
        if self.ascending { bits } else { -bits }
    }
}

impl Listing {
    /// `snapshot` has the entries that match.
    pub fn new(mut snapshot: Snapshot, totals: Totals, order: Order) -> Self {
        let matched = snapshot.entries.len();
        if matched > order.limit {
            let mut top = Top::new(order);
            for ((fingerprint, scope), record) in &snapshot.entries {
                top.offer(scope.id(*fingerprint), &record.sums);
            }
            let kept: std::collections::HashSet<_> = top.ids().collect();
            snapshot
                .entries
                .retain(|(fingerprint, scope), _| kept.contains(&scope.id(*fingerprint)));
        }
        Self { snapshot, totals, matched }
    }
}

impl Top {
    pub fn new(order: Order) -> Self {
        Self { order, kept: BinaryHeap::new() }
    }

    pub fn offer(&mut self, id: Id, sums: &Aggregate) {
        let position = self.order.position(&Statement::figures(sums, &Latency::new(sums)));
        let entry = (position, Reverse(sums.counters.nanos), id);
        if self.kept.len() < self.order.limit {
            self.kept.push(entry);
        } else if let Some(mut worst) = self.kept.peek_mut().filter(|worst| entry < **worst) {
            *worst = entry;
        }
    }

    pub fn ids(self) -> impl Iterator<Item = Id> {
        self.kept.into_iter().map(|(.., id)| id)
    }
}
