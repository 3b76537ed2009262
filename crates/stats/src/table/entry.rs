use std::sync::Arc;

use crate::aggregate::buckets::BucketCounts;
use crate::aggregate::{Aggregate, Histogram};
use crate::evidence::{Loops, Trend, TrendState};
use crate::scope::{Id, Scope};

/// One statement of one database and user.
pub(crate) struct Entry {
    pub scope: Arc<Scope>,
    pub text: Arc<str>,
    pub truncated: bool,
    /// Everything up to the last sweep.
    pub total: Aggregate,
    /// What workers handed over since then.
    pub pending: Option<Box<Pending>>,
    pub trend: Trend,
    pub loops: Loops,
    /// Its cost, with the past counting less and less.
    pub(super) recent_cost: f64,
    /// How many slots count for it. It is not removed while any does.
    pub(super) leases: u32,
    pub(super) awaits_first_call: bool,
    /// It stands for an upstream's statements that found no room, and is never listed.
    pub(super) is_overflow: bool,
}

/// Counts that the entry's total, the series and the history have yet to see.
#[derive(Default)]
pub(crate) struct Pending {
    pub sums: Aggregate,
    /// Weight to take out of the histogram, for calls that later batches made longer.
    pub withdrawn: Histogram,
    pub buckets: BucketCounts,
}

/// What a sweep found pending for one entry.
pub(crate) struct Delta {
    pub id: Id,
    pub scope: Arc<Scope>,
    /// None for statements that found no room.
    pub text: Option<Arc<str>>,
    pub pending: Box<Pending>,
}

/// Keeps an entry in the table while a worker's cache counts for it.
pub(crate) struct Lease {
    pub id: Id,
    pub awaits_first_call: bool,
    pub trend_state: TrendState,
}

impl Entry {
    pub(super) fn new(scope: Arc<Scope>, text: Arc<str>) -> Box<Self> {
        Box::new(Self {
            scope,
            text,
            truncated: false,
            total: Aggregate::default(),
            pending: None,
            trend: Trend::default(),
            loops: Loops::default(),
            recent_cost: 0.0,
            leases: 0,
            awaits_first_call: true,
            is_overflow: false,
        })
    }

    pub(super) fn lease(&mut self, id: Id) -> Lease {
        self.leases += 1;
        let awaits_first_call = std::mem::take(&mut self.awaits_first_call);
        Lease { id, awaits_first_call, trend_state: self.trend.trend_state() }
    }

    /// Splits off everything up to the last sweep. What stays is a new entry under the same leases.
    pub(super) fn take_total(&mut self) -> Box<Self> {
        let mut past = Self::new(Arc::clone(&self.scope), Arc::clone(&self.text));
        (past.pending, past.leases, past.truncated) =
            (self.pending.take(), self.leases, self.truncated);
        std::mem::swap(self, &mut past);
        past
    }

    /// Whether removing it would lose counts that its total does not have.
    pub(super) fn is_in_use(&self) -> bool {
        self.leases > 0 || self.pending.is_some() || self.is_overflow
    }

    pub(super) fn text_bytes(&self) -> usize {
        self.text.len() + self.total.callers.text_bytes()
    }
}

impl Pending {
    pub fn add_to(&self, sums: &mut Aggregate) {
        sums.merge(&self.sums);
        sums.histogram.subtract(&self.withdrawn);
    }
}
