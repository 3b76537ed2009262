//! The entries. Workers come here only when their cache misses.

mod callers;
mod capacity;
mod entry;
mod eviction;

use std::collections::HashSet;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use dashmap::DashMap;
use dashmap::mapref::entry::Entry as Place;
use pgtally_sql::Fingerprint;

use capacity::{Capacity, Size};
pub(crate) use entry::{Entry, Lease};

use crate::aggregate::Aggregate;
use crate::call::Query;
use crate::delta::Delta;
use crate::lock::lock;
use crate::scope::{Id, Scope};
use crate::settings::Settings;
use crate::units::MILLISECOND;

/// Many, so that a walk over all entries holds each lock for only microseconds.
const SHARDS: usize = 256;
/// In ranking for eviction, each call adds this to an entry's time.
const EVICTION_COST_PER_CALL: u64 = MILLISECOND;

pub(crate) struct Table {
    entries: DashMap<Id, Box<Entry>>,
    pub capacity: Capacity,
    pins: Mutex<HashSet<Fingerprint>>,
    /// What callers count against their budget: those of the totals as of the last sweep, and
    /// those that are pending.
    caller_bytes: AtomicUsize,
    pending_caller_bytes: AtomicUsize,
}

impl Default for Table {
    fn default() -> Self {
        let entries = DashMap::with_shard_amount(SHARDS);
        let (capacity, pins, caller_bytes, pending_caller_bytes) = Default::default();
        Self { entries, capacity, pins, caller_bytes, pending_caller_bytes }
    }
}

impl Table {
    pub fn configure(&self, settings: &Settings) {
        self.capacity.set_max_entries(settings.max_entries);
        *lock(&self.pins) = settings.pin.iter().copied().collect();
    }

    /// Keeps the entry of `query` from removal while a cache slot counts for it.
    /// None if it is new and there is no room.
    pub fn lease(&self, scope: &Arc<Scope>, query: Query<'_>, is_notable: bool) -> Option<Lease> {
        let id = scope.id(query.fingerprint);
        let is_notable = || is_notable || lock(&self.pins).contains(&query.fingerprint);
        let mut entry = match self.entries.entry(id) {
            Place::Occupied(place) => place.into_ref(),
            Place::Vacant(place) if self.capacity.admit(query.text.len(), is_notable) => {
                place.insert(Entry::new(Arc::clone(scope), Arc::clone(query.text)))
            }
            Place::Vacant(_) => return None,
        };
        Some(entry.lease(id))
    }

    /// Holds the entry that counts for all statements of an upstream that found no room.
    pub fn lease_overflow(&self, scope: &Arc<Scope>) -> Lease {
        let id = scope.upstream_id(Fingerprint::from_bits(0));
        let mut entry =
            self.entries.entry(id).or_insert_with(|| Entry::new(Arc::clone(scope), "".into()));
        entry.is_overflow = true;
        entry.lease(id)
    }

    pub fn update(&self, lease: &mut Lease, change: impl FnOnce(&mut Entry)) {
        if let Some(mut entry) = self.entries.get_mut(&lease.id) {
            change(&mut entry);
            lease.trend_state = entry.trend.trend_state();
        }
    }

    pub fn release(&self, lease: Lease, change: impl FnOnce(&mut Entry)) {
        if let Some(mut entry) = self.entries.get_mut(&lease.id) {
            change(&mut entry);
            entry.leases -= 1;
            entry.awaits_first_call |= lease.awaits_first_call;
        }
    }

    /// Adds what is pending to each entry's total and returns it. Recent costs shrink by `decay`.
    pub fn sweep(&self, decay: f64) -> Vec<Delta> {
        let (mut deltas, mut caller_bytes) = (Vec::new(), 0);
        self.pending_caller_bytes.store(0, Relaxed);
        for mut place in self.entries.iter_mut() {
            let (&id, entry) = place.pair_mut();
            entry.recent_cost *= decay;
            for pending in std::mem::take(&mut entry.pending) {
                let text = (!entry.is_overflow).then(|| {
                    self.add_to_total(entry, |total| pending.add_to(total));
                    entry.recent_cost += pending.sums.counters.cost(EVICTION_COST_PER_CALL);
                    Arc::clone(&entry.text)
                });
                let (scope, truncated) = (Arc::clone(&entry.scope), entry.truncated);
                deltas.push(Delta { id, scope, text, truncated, pending: Box::new(pending) });
            }
            caller_bytes += entry.caller_bytes;
        }
        self.caller_bytes.store(caller_bytes, Relaxed);
        deltas
    }

    /// Makes another registry's counts pending here, like a worker's.
    pub fn absorb(&self, Delta { id, scope, text, truncated, pending }: Delta) {
        let lease = text.and_then(|text| {
            let query =
                Query { fingerprint: id.fingerprint, text: &text, truncated, is_select: false };
            self.lease(&scope, query, false)
        });
        let mut lease = lease.unwrap_or_else(|| self.lease_overflow(&scope));
        lease.awaits_first_call &= pending.sums.counters.calls == 0;
        self.release(lease, |entry| {
            entry.truncated |= truncated;
            entry.pending.push(*pending);
        });
    }

    /// Adds saved counts, whatever the bound. Eviction must follow.
    pub fn restore(&self, scope: &Arc<Scope>, query: Query<'_>, sums: &Aggregate) {
        let mut entry = self.entries.entry(scope.id(query.fingerprint)).or_insert_with(|| {
            self.capacity.take(Size { entries: 1, text_bytes: query.text.len() });
            Entry::new(Arc::clone(scope), Arc::clone(query.text))
        });
        entry.truncated |= query.truncated;
        entry.awaits_first_call &= sums.counters.calls == 0;
        entry.recent_cost += sums.counters.cost(EVICTION_COST_PER_CALL);
        self.add_to_total(&mut entry, |total| total.merge(sums));
    }

    /// Forgets everything up to the last sweep.
    pub fn clear(&self) {
        self.entries.retain(|_, entry| {
            if entry.is_overflow {
                return true;
            }
            self.capacity.give_back(Size { entries: 1, text_bytes: entry.text_bytes() });
            if entry.is_in_use() {
                entry.take_total();
                self.capacity.take(Size { entries: 1, text_bytes: entry.text_bytes() });
            }
            entry.is_in_use()
        });
    }

    /// Leaves no entry with a time after `now`.
    pub fn clamp_times(&self, now: u64) {
        for mut entry in self.entries.iter_mut() {
            let counters = &mut entry.total.counters;
            (counters.first_seen, counters.last_seen) =
                (counters.first_seen.min(now), counters.last_seen.min(now));
        }
    }

    /// Visits each entry that has counts, holding its shard's lock meanwhile.
    pub fn for_each(&self, mut visit: impl FnMut(Id, &Entry)) {
        for place in self.entries.iter().filter(|entry| !entry.total.is_empty()) {
            visit(*place.key(), &place);
        }
    }

    pub fn read<T>(&self, id: Id, read: impl FnOnce(&Entry) -> T) -> Option<T> {
        self.entries.get(&id).map(|entry| read(&entry))
    }

    fn add_to_total(&self, entry: &mut Entry, add: impl FnOnce(&mut Aggregate)) {
        let (before, callers) = (entry.text_bytes(), entry.total.callers.listed.len());
        add(&mut entry.total);
        if entry.total.callers.listed.len() != callers {
            entry.caller_bytes = entry.total.callers.bytes();
        }
        if entry.text_bytes() != before {
            self.capacity.take(Size { entries: 0, text_bytes: entry.text_bytes() });
            self.capacity.give_back(Size { entries: 0, text_bytes: before });
        }
    }
}
