//! Keeps the pairs of statement and caller of all entries within one budget.

use std::sync::atomic::Ordering::Relaxed;

use super::Table;
use crate::aggregate::{Aggregate, CALLER_BUDGET, CallerRanking, Callers, Share, add};

/// With many entries the budget grows, so that each can have one caller.
const CALLER_BYTES_PER_ENTRY: usize = 512;

impl Table {
    /// Adds a worker's counts for one caller to what is `pending` for an entry.
    pub fn add_share(&self, pending: &mut Aggregate, share: Share) {
        add(&mut pending.counters.nanos, share.nanos);
        if let Some(detail) = &share.detail {
            add(&mut pending.counters.rows, detail.rows);
            add(&mut pending.counters.idle_nanos, detail.idle_nanos);
            pending.errors.merge(&detail.errors);
        }
        let callers = &mut pending.callers;
        if !callers.listed.is_empty() && callers.label(share.label.hash).is_none() {
            let used = self.pending_caller_bytes.fetch_add(share.bytes(), Relaxed);
            if used > CALLER_BUDGET {
                return callers.add_to_other(&share);
            }
        }
        callers.add(share);
    }

    /// If the callers of the entries and of `other` are over the budget, the lightest go.
    pub fn trim_callers(&self, other: &mut Callers, now: u64) {
        let budget = CALLER_BUDGET.max(self.capacity.budget().entries * CALLER_BYTES_PER_ENTRY);
        if self.caller_bytes.load(Relaxed) + other.bytes() <= budget {
            return;
        }
        let mut ranking = CallerRanking::new(now);
        ranking.add(other);
        self.for_each(|_, entry| ranking.add(&entry.total.callers));
        let Some(cutoff) = ranking.cutoff(budget) else { return };
        other.trim(cutoff);
        for mut entry in self.entries.iter_mut() {
            self.add_to_total(&mut entry, |total| total.callers.trim(cutoff));
        }
    }
}
