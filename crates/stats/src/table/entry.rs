use std::sync::Arc;

use crate::aggregate::Aggregate;
use crate::call::Query;
use crate::delta::Pending;
use crate::evidence::{Trend, TrendState};
use crate::scope::{Id, Scope};

/// Past this, later periods are added to the last. Only a registry without maintenance gets there.
const MAX_PENDING_PERIODS: usize = 360;

/// One statement of one database and user.
pub(crate) struct Entry {
    pub scope: Arc<Scope>,
    pub text: Arc<str>,
    pub truncated: bool,
    /// Everything up to the last sweep.
    pub total: Aggregate,
    /// What workers handed over since then, by period.
    pub pending: Vec<Pending>,
    pub trend: Trend,
    /// What the callers of `total` count against their budget.
    pub(super) caller_bytes: usize,
    /// Its cost, with the past counting less and less.
    pub(super) recent_cost: f64,
    /// How many slots count for it. It is not removed while any does.
    pub(super) leases: u32,
    pub(super) awaits_first_call: bool,
    /// It stands for an upstream's statements that found no room, and is never listed.
    pub(super) is_overflow: bool,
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
            pending: Vec::new(),
            trend: Trend::default(),
            caller_bytes: 0,
            recent_cost: 0.0,
            leases: 0,
            awaits_first_call: true,
            is_overflow: false,
        })
    }

    pub fn query(&self, id: Id) -> Query<'_> {
        let (text, truncated) = (&self.text, self.truncated);
        Query { fingerprint: id.fingerprint, text, truncated, is_select: false }
    }

    pub fn pending_in(&mut self, period: u64) -> &mut Pending {
        let known = self.pending.iter().rposition(|pending| pending.period == period);
        if known.is_none() && self.pending.len() < MAX_PENDING_PERIODS {
            self.pending.reserve_exact(1);
            self.pending.push(Pending { period, ..Pending::default() });
        }
        let index = known.unwrap_or(self.pending.len() - 1);
        &mut self.pending[index]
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
            (std::mem::take(&mut self.pending), self.leases, self.truncated);
        std::mem::swap(self, &mut past);
        past
    }

    /// Whether removing it would lose counts that its total does not have.
    pub(super) fn is_in_use(&self) -> bool {
        self.leases > 0 || !self.pending.is_empty() || self.is_overflow
    }

    pub(super) fn text_bytes(&self) -> usize {
        self.text.len() + self.total.text_bytes()
    }
}
