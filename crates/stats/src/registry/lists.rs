//! Answers that look at all entries, and copy few of them. They keep no scrape waiting meanwhile.

use std::collections::HashSet;
use std::sync::{Arc, PoisonError};

use super::Registry;
use crate::aggregate::{Aggregate, Dimension};
use crate::filter::Filter;
use crate::scope::Id;
use crate::snapshot::{
    ByCaller, CallerList, Listing, Order, Snapshot, Top, Totals, UNLISTED_CALLERS,
    has_unlisted_callers,
};
use crate::table::Entry;

impl Registry {
    /// The first entries that match, without findings or transactions.
    #[doc(hidden)]
    pub fn list(&self, filter: &Filter, order: Order, now: u64) -> Listing {
        let (mut totals, mut top, mut matched) = (Aggregate::default(), Top::new(order), 0);
        let (mut copied, mut has_unlisted) = (Snapshot::default(), false);
        let copy = |copied: &mut Snapshot, id, entry: &Entry| {
            copied.add_entry(
                &entry.scope,
                entry.query(id),
                filter.part_of(&entry.total).into_owned(),
            );
        };
        let mut snapshot = self.visit(filter, now, |id, entry, is_match| {
            if !filter.narrows() {
                totals.merge_totals(&entry.total);
            }
            if !is_match {
                return;
            }
            let part = filter.part_of(&entry.total);
            if filter.narrows() {
                has_unlisted |= has_unlisted_callers(&entry.total);
                totals.merge_totals(&part);
            }
            matched += usize::from(!part.is_empty());
            match order.limit {
                _ if part.is_empty() => {}
                usize::MAX => copied.add_entry(&entry.scope, entry.query(id), part.into_owned()),
                _ => top.offer(id, &part),
            }
        });
        for id in top.ids() {
            self.shared.table.read(id, |entry| copy(&mut copied, id, entry));
        }
        snapshot.narrow(filter);
        totals.merge_totals(&snapshot.other);
        snapshot.entries = copied.entries;
        if has_unlisted {
            snapshot.add_partial_cause(UNLISTED_CALLERS);
        }
        Listing { snapshot, totals: Totals::new(&totals), matched }
    }

    /// The sums by caller, and a snapshot without entries that says what they cover.
    #[doc(hidden)]
    pub fn callers(
        &self,
        by: &Dimension,
        filter: &Filter,
        limit: usize,
        now: u64,
    ) -> (CallerList, Snapshot) {
        let (mut sums, mut has_unlisted) = (ByCaller::new(by, filter), false);
        let mut snapshot = self.visit(filter, now, |_, entry, is_match| {
            if is_match {
                sums.add(&entry.total);
                has_unlisted |= has_unlisted_callers(&entry.total);
            }
        });
        if !filter.picks_entries() {
            sums.add(&snapshot.other);
        }
        snapshot.note_unlisted_callers();
        if has_unlisted {
            snapshot.add_partial_cause(UNLISTED_CALLERS);
        }
        (sums.finish(limit), snapshot)
    }

    /// A snapshot of only the transactions that match.
    #[doc(hidden)]
    pub fn transactions(&self, filter: &Filter, now: u64) -> Snapshot {
        let state = self.gather(now);
        let mut snapshot = Snapshot::new(state.started, self.wall_time(now), Aggregate::default());
        snapshot.transactions = state.transactions.clone();
        drop(state);
        snapshot.transactions.retain(filter);
        self.add_partial_causes(&mut snapshot);
        snapshot
    }

    /// Searching text is slow, so it is done outside the table's locks, which workers may need.
    pub(super) fn search(&self, filter: &Filter) -> HashSet<Id> {
        let (mut entries, by_key) = (Vec::new(), Filter { search: None, ..filter.clone() });
        self.shared.table.for_each(|id, entry| {
            if by_key.matches(&entry.scope, id.fingerprint, "") {
                entries.push((id, Arc::clone(&entry.scope), Arc::clone(&entry.text)));
            }
        });
        entries
            .into_iter()
            .filter(|(id, scope, text)| filter.matches(scope, id.fingerprint, text))
            .map(|(id, ..)| id)
            .collect()
    }

    /// Shows each entry, and whether it matches. Returns a snapshot that has only `other`.
    fn visit(
        &self,
        filter: &Filter,
        now: u64,
        mut visit: impl FnMut(Id, &Entry, bool),
    ) -> Snapshot {
        let state = self.gather(now);
        let _shared = self.removal.read().unwrap_or_else(PoisonError::into_inner);
        let mut snapshot = Snapshot::new(state.started, self.wall_time(now), state.other.clone());
        drop(state);

        let found = filter.search.is_some().then(|| self.search(filter));
        self.shared.table.for_each(|id, entry| {
            let by_key = || filter.matches(&entry.scope, id.fingerprint, "");
            visit(id, entry, found.as_ref().map_or_else(by_key, |found| found.contains(&id)));
        });
        snapshot.fingerprint_version = self.fingerprint_version();
        self.add_partial_causes(&mut snapshot);
        snapshot
    }
}
