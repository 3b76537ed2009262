//! Explicit transactions, by their shape and their caller.

mod shown;
mod stored;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::sync::Arc;

use pgtally_sql::Fingerprint;
use serde::{Deserialize, Serialize};

pub use shown::{Transaction, TransactionList};

use crate::aggregate::histogram::bucket_of;
use crate::aggregate::{Histogram, Label, add, take_away};
use crate::filter::Filter;
use crate::scope::Scope;
use crate::units::MILLISECOND;

/// Pairs of a shape and a caller, and the text of their statements, counted for each pair.
const MAX_ROWS: usize = 5000;
const MAX_TEXT_BYTES: usize = 32 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "stored::Stored", into = "stored::Stored")]
#[non_exhaustive]
pub struct Transactions {
    /// By the hashes of the shape and the label.
    rows: BTreeMap<(u64, u64), TransactionRow>,
    text_bytes: usize,
    /// The sums of those that found no room.
    pub other: TransactionSums,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TransactionRow {
    pub shape: Arc<Shape>,
    pub label: Arc<Label>,
    pub sums: TransactionSums,
}

/// A transaction's distinct statements in order of first use, transaction control aside.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub struct Shape {
    pub scope: Arc<Scope>,
    pub statements: Vec<(Fingerprint, Arc<str>)>,
    /// It went on with more than are kept.
    pub has_more: bool,
    hash: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TransactionSums {
    pub count: u64,
    pub rollbacks: u64,
    pub round_trips: u64,
    pub nanos: u64,
    pub idle_nanos: u64,
    pub max_nanos: u64,
    /// Of each of the shape's statements.
    pub calls: Vec<u64>,
    /// Of the transactions' durations. Each has a weight of one.
    pub histogram: Histogram,
}

/// One transaction that has ended.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Ended {
    pub finished: u64,
    pub nanos: u64,
    pub committed: bool,
    pub idle_nanos: u64,
    pub round_trips: u64,
    pub has_more_statements: bool,
}

/// A statement that it ran.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Used<'a> {
    pub fingerprint: Fingerprint,
    pub text: &'a Arc<str>,
    pub calls: u64,
    pub is_control: bool,
}

impl Ended {
    pub fn new(finished: u64, nanos: u64, committed: bool) -> Self {
        Self { finished, nanos, committed, ..Self::default() }
    }
}

impl<'a> Used<'a> {
    #[inline]
    pub fn new(fingerprint: Fingerprint, text: &'a Arc<str>, calls: u64, is_control: bool) -> Self {
        Self { fingerprint, text, calls, is_control }
    }
}

impl Shape {
    pub fn new(
        scope: Arc<Scope>,
        statements: Vec<(Fingerprint, Arc<str>)>,
        has_more: bool,
    ) -> Self {
        let hash = Self::hash_of(&scope, statements.iter().map(|one| one.0), has_more);
        Self { scope, statements, has_more, hash }
    }

    fn hash_of(scope: &Scope, statements: impl Iterator<Item = Fingerprint>, more: bool) -> u64 {
        // Fingerprints are hashes already, so this only has to tell their orders apart.
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        let start = scope.id(Fingerprint::from_bits(0)).scope ^ u64::from(more);
        statements
            .fold(start, |hash, next| (hash.rotate_left(29) ^ next.to_bits()).wrapping_mul(ODD))
    }

    fn text_bytes(&self) -> usize {
        self.statements.iter().map(|(_, text)| size_of::<[u64; 4]>() + text.len()).sum()
    }
}

impl Transactions {
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.other.count == 0
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = &TransactionRow> {
        self.rows.values()
    }

    pub fn add(&mut self, shape: &Arc<Shape>, label: &Arc<Label>, sums: &TransactionSums) {
        self.row(shape.hash, label, || Arc::clone(shape)).merge(sums);
        if self.rows.len() > MAX_ROWS || self.text_bytes > MAX_TEXT_BYTES {
            self.thin(self.rows.len() * 3 / 4);
        }
    }

    pub fn merge(&mut self, other: &Transactions) {
        other.rows().for_each(|row| self.add(&row.shape, &row.label, &row.sums));
        self.other.merge_totals(&other.other);
    }

    /// Adds all but the `keep` heaviest rows to `other`.
    pub fn thin(&mut self, keep: usize) {
        let rank = |sums: &TransactionSums| {
            sums.nanos.saturating_add(sums.count.saturating_mul(MILLISECOND))
        };
        let mut ranked: Vec<_> =
            self.rows.iter().map(|(&key, row)| (rank(&row.sums), key)).collect();
        ranked.sort_unstable_by(|a, b| b.cmp(a));
        for row in ranked.iter().skip(keep).filter_map(|(_, key)| self.rows.remove(key)) {
            self.text_bytes -= row.shape.text_bytes();
            self.other.merge_totals(&row.sums);
        }
    }

    /// Keeps those of the filter's callers that have a statement that matches.
    pub fn retain(&mut self, filter: &Filter) {
        self.retain_rows(|TransactionRow { shape, label, .. }| {
            let matches = |(id, text): &(_, Arc<str>)| filter.matches(&shape.scope, *id, text);
            filter.matches_caller(label)
                && (!filter.picks_statements() && filter.matches_scope(&shape.scope)
                    || shape.statements.iter().any(matches))
        });
    }

    /// It may overfill, so it is for a worker, which flushes long before.
    pub(crate) fn count<'a>(
        &mut self,
        scope: &Arc<Scope>,
        label: &Arc<Label>,
        ended: &Ended,
        used: impl Iterator<Item = Used<'a>> + Clone,
    ) {
        let (used, has_more) = (used.filter(|used| !used.is_control), ended.has_more_statements);
        let hash = Shape::hash_of(scope, used.clone().map(|used| used.fingerprint), has_more);
        let sums = self.row(hash, label, || {
            let statements = used.clone().map(|used| (used.fingerprint, Arc::clone(used.text)));
            Arc::new(Shape::new(Arc::clone(scope), statements.collect(), has_more))
        });
        sums.count += 1;
        sums.rollbacks += u64::from(!ended.committed);
        add(&mut sums.round_trips, ended.round_trips);
        add(&mut sums.nanos, ended.nanos);
        add(&mut sums.idle_nanos, ended.idle_nanos);
        sums.max_nanos = sums.max_nanos.max(ended.nanos);
        sums.calls.iter_mut().zip(used).for_each(|(sum, used)| add(sum, used.calls));
        sums.histogram.add(bucket_of(ended.nanos), 1);
    }

    /// Takes away an earlier state of the same rows.
    pub(crate) fn subtract(&mut self, earlier: &Transactions) {
        self.other.subtract(&earlier.other);
        for (key, old) in &earlier.rows {
            match self.rows.get_mut(key).filter(|new| new.sums.count >= old.sums.count) {
                Some(new) => new.sums.subtract(&old.sums),
                None => self.other.subtract(&old.sums),
            }
        }
        self.retain_rows(|row| row.sums.count > 0);
    }

    /// Gives statements the fingerprints and texts that `changed` has for them.
    pub(crate) fn regroup(&mut self, changed: &HashMap<Fingerprint, (Fingerprint, Arc<str>)>) {
        self.text_bytes = 0;
        for TransactionRow { shape, label, mut sums } in mem::take(&mut self.rows).into_values() {
            let mut statements = Vec::<(Fingerprint, Arc<str>)>::new();
            for (old, calls) in shape.statements.iter().zip(mem::take(&mut sums.calls)) {
                let new = changed.get(&old.0).unwrap_or(old);
                match statements.iter().position(|known| known.0 == new.0) {
                    Some(known) => add(&mut sums.calls[known], calls),
                    None => {
                        statements.push(new.clone());
                        sums.calls.push(calls);
                    }
                }
            }
            let shape = Shape::new(Arc::clone(&shape.scope), statements, shape.has_more);
            self.add(&Arc::new(shape), &label, &sums);
        }
    }

    fn retain_rows(&mut self, keep: impl Fn(&TransactionRow) -> bool) {
        self.rows.retain(|_, row| keep(row));
        self.text_bytes = self.rows().map(|row| row.shape.text_bytes()).sum();
    }

    fn row(
        &mut self,
        hash: u64,
        label: &Arc<Label>,
        shape: impl FnOnce() -> Arc<Shape>,
    ) -> &mut TransactionSums {
        let row = match self.rows.entry((hash, label.hash)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let shape = shape();
                self.text_bytes += shape.text_bytes();
                let sums = TransactionSums {
                    calls: vec![0; shape.statements.len()],
                    ..Default::default()
                };
                place.insert(TransactionRow { shape, label: Arc::clone(label), sums })
            }
        };
        &mut row.sums
    }
}

impl TransactionSums {
    /// `other` is of the same shape.
    pub fn merge(&mut self, other: &Self) {
        self.merge_totals(other);
        self.calls.iter_mut().zip(&other.calls).for_each(|(sum, &calls)| add(sum, calls));
        self.histogram.merge(&other.histogram);
    }

    pub fn merge_totals(&mut self, other: &Self) {
        self.max_nanos = self.max_nanos.max(other.max_nanos);
        self.combine_sums(other, add);
    }

    fn subtract(&mut self, earlier: &Self) {
        self.combine_sums(earlier, take_away);
        self.calls.iter_mut().zip(&earlier.calls).for_each(|(sum, &calls)| take_away(sum, calls));
        self.histogram.subtract(&earlier.histogram);
        self.max_nanos = self.histogram.span().map_or(0, |span| span.end).min(self.max_nanos);
    }

    fn combine_sums(&mut self, other: &Self, combine: impl Fn(&mut u64, u64)) {
        combine(&mut self.count, other.count);
        combine(&mut self.rollbacks, other.rollbacks);
        combine(&mut self.round_trips, other.round_trips);
        combine(&mut self.nanos, other.nanos);
        combine(&mut self.idle_nanos, other.idle_nanos);
    }
}
