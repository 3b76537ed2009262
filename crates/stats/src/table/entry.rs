use std::sync::Arc;

use crate::evidence::{Loops, Outlook, Trend};
use crate::scope::{Id, Scope};
use crate::tally::buckets::BucketCounts;
use crate::tally::{Histogram, Tally};

/// One statement of one database and user.
pub(crate) struct Entry {
    pub scope: Arc<Scope>,
    pub text: Arc<str>,
    pub truncated: bool,
    /// Everything up to the last sweep.
    pub total: Tally,
    /// What workers handed over since then.
    pub fresh: Option<Box<Fresh>>,
    pub trend: Trend,
    pub loops: Loops,
    /// Its load, with the past counting less and less.
    pub(super) recent_load: f64,
    /// How many slots count for it. It is not removed under them.
    pub(super) leases: u32,
    pub(super) awaits_first_call: bool,
    /// It stands for an upstream's statements that found no room, and is never listed.
    pub(super) is_overflow: bool,
}

/// Counts that the entry's total, the series and the history have yet to see.
#[derive(Default)]
pub(crate) struct Fresh {
    pub tally: Tally,
    /// Weight to take out of the histogram, for calls that later batches made longer.
    pub withdrawn: Histogram,
    pub buckets: BucketCounts,
}

/// One entry's news, as a sweep found it.
pub(crate) struct Delta {
    pub id: Id,
    pub scope: Arc<Scope>,
    /// None for statements that found no room.
    pub text: Option<Arc<str>>,
    pub fresh: Box<Fresh>,
}

/// A slot's hold on an entry.
pub(crate) struct Lease {
    pub id: Id,
    pub awaits_first_call: bool,
    pub outlook: Outlook,
}

impl Entry {
    pub(super) fn new(scope: Arc<Scope>, text: Arc<str>) -> Box<Self> {
        Box::new(Self {
            scope,
            text,
            truncated: false,
            total: Tally::default(),
            fresh: None,
            trend: Trend::default(),
            loops: Loops::default(),
            recent_load: 0.0,
            leases: 0,
            awaits_first_call: true,
            is_overflow: false,
        })
    }

    pub(super) fn lease(&mut self, id: Id) -> Lease {
        self.leases += 1;
        let awaits_first_call = std::mem::take(&mut self.awaits_first_call);
        Lease { id, awaits_first_call, outlook: self.trend.outlook() }
    }

    /// Splits off everything up to the last sweep. What stays is a new entry under the same leases.
    pub(super) fn take_past(&mut self) -> Box<Self> {
        let mut past = Self::new(Arc::clone(&self.scope), Arc::clone(&self.text));
        (past.fresh, past.leases, past.truncated) =
            (self.fresh.take(), self.leases, self.truncated);
        std::mem::swap(self, &mut past);
        past
    }

    /// Whether removing it would lose counts that its total does not have.
    pub(super) fn is_in_use(&self) -> bool {
        self.leases > 0 || self.fresh.is_some() || self.is_overflow
    }

    pub(super) fn text_bytes(&self) -> usize {
        self.text.len() + self.total.callers.text_bytes()
    }
}

impl Fresh {
    pub fn add_to(&self, tally: &mut Tally) {
        tally.merge(&self.tally);
        tally.histogram.subtract(&self.withdrawn);
    }
}
