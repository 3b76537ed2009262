//! What statements did in a period, or in several together.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use pgtally_stats::internal::{
    Aggregate, CALLER_BUDGET, CallerRanking, EVICTED, Filter, Label, UNLISTED_CALLERS,
};
use pgtally_stats::units::MILLISECOND;

/// The moved time of further callers counts for the statement only.
const MAX_MOVED_CALLERS: usize = 32;
/// With many statements the callers' budget grows, so that each can have one.
const CALLER_BYTES_PER_ROW: usize = 512;

/// One statement's part.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Usage {
    /// The calls that finished here.
    pub sums: Aggregate,
    /// What to add to their time to get the time that passed here: less what they had run before,
    /// plus what calls that finished later ran here.
    pub moved: i64,
    pub moved_by_caller: Vec<(Arc<Label>, i64)>,
}

/// The parts of all statements, by any key.
#[derive(Clone, Debug)]
pub(crate) struct Usages<K> {
    pub rows: HashMap<K, Box<Usage>>,
    /// The sum of those that have no row.
    pub other: Usage,
    pub causes: Causes,
    /// The most that the callers can have grown by since they were last measured.
    new_caller_bytes: usize,
}

/// Why some calls are in `other`. The bits are stored, so each keeps its meaning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Causes(pub u8);

impl Causes {
    pub const TOO_MANY: Causes = Causes(1);
    pub const MEMORY: Causes = Causes(2);
    pub const UNWRITTEN: Causes = Causes(4);
    pub const UNREADABLE: Causes = Causes(8);
    /// It matters only to a question about callers, so no period is stored with it.
    pub const UNLISTED_CALLERS: Causes = Causes(16);

    pub fn add(&mut self, more: Causes) {
        self.0 |= more.0;
    }

    pub fn sentences(self) -> impl Iterator<Item = &'static str> {
        let all = [
            (Self::TOO_MANY, EVICTED),
            (Self::UNLISTED_CALLERS, UNLISTED_CALLERS),
            (
                Self::MEMORY,
                "History did not fit its memory, so the lightest statements are counted as other. Set history.path to keep it in a file.",
            ),
            (
                Self::UNWRITTEN,
                "The history file could not be written for a while, so statements of that time are counted as other.",
            ),
            (
                Self::UNREADABLE,
                "The history file cannot be read, so only what is still in memory is counted.",
            ),
        ];
        all.into_iter().filter(move |(cause, _)| self.0 & cause.0 != 0).map(|(_, text)| text)
    }
}

impl Usage {
    pub fn is_empty(&self) -> bool {
        self.sums.is_empty() && self.moved == 0
    }

    /// Empties it and keeps its buffers.
    pub fn clear(&mut self) {
        let sums = &mut self.sums;
        (sums.counters, self.moved) = Default::default();
        (sums.callers.other_weight, sums.callers.other_nanos) = (0, 0);
        sums.callers.clear();
        sums.errors.clear();
        sums.histogram.clear();
        sums.samples.keep(0, 0);
        self.moved_by_caller.clear();
    }

    /// The time that its calls ran here.
    pub fn busy_nanos(&self) -> u64 {
        self.sums.counters.nanos.saturating_add_signed(self.moved)
    }

    /// The same for each caller that is listed. Under sampling these are estimates.
    pub fn busy_by_caller(&self) -> impl Iterator<Item = (&Label, i64)> {
        let callers = &self.sums.callers;
        let scale = self.sums.counters.nanos as f64 / callers.nanos().max(1) as f64;
        let finished =
            callers.listed.iter().map(move |c| (&*c.label, (c.nanos as f64 * scale) as i64));
        finished.chain(self.moved_by_caller.iter().map(|(label, nanos)| (&**label, *nanos)))
    }

    /// The calls and the time of the callers that `filter` picks.
    pub fn part(&self, filter: &Filter) -> Cow<'_, Usage> {
        if !filter.narrows() {
            return Cow::Borrowed(self);
        }
        let mut part = Usage { sums: filter.part_of(&self.sums).into_owned(), ..Usage::default() };
        let moved = self.moved_by_caller.iter().filter(|(label, _)| filter.matches_caller(label));
        moved.for_each(|(label, nanos)| part.move_time(label, *nanos));
        Cow::Owned(part)
    }

    /// Whether some of its time is of no known caller.
    pub fn has_unlisted_callers(&self) -> bool {
        let moved = self.moved_by_caller.iter().fold(0, |sum, one| one.1.saturating_add(sum));
        self.sums.callers.other_weight > 0 || moved != self.moved
    }

    pub fn move_time(&mut self, caller: &Arc<Label>, nanos: i64) {
        self.moved = self.moved.saturating_add(nanos);
        self.move_callers_time(caller, nanos);
    }

    pub fn merge(&mut self, other: &Usage) {
        self.sums.merge(&other.sums);
        self.moved = self.moved.saturating_add(other.moved);
        other
            .moved_by_caller
            .iter()
            .for_each(|(label, nanos)| self.move_callers_time(label, *nanos));
    }

    /// Adds what `other` keeps, so that the sums by caller stay complete.
    pub fn merge_totals_and_callers(&mut self, other: &Usage) {
        self.merge_totals(other);
        self.sums.callers.merge(&other.sums.callers);
    }

    /// Adds only the exact sums, which is all that a period's totals keep.
    pub fn merge_totals(&mut self, other: &Usage) {
        self.sums.merge_totals(&other.sums);
        self.moved = self.moved.saturating_add(other.moved);
    }

    /// How much it matters when some statements must go. Each call and error adds to its time.
    pub fn rank(&self) -> u64 {
        let errors = self.sums.errors.total().saturating_mul(100 * MILLISECOND);
        let cost = self.sums.counters.cost(MILLISECOND) as u64;
        cost.saturating_add(errors).saturating_add(self.moved.max(0).cast_unsigned())
    }

    fn move_callers_time(&mut self, caller: &Arc<Label>, nanos: i64) {
        let callers = &mut self.moved_by_caller;
        match callers.iter().position(|(known, _)| known.hash == caller.hash) {
            Some(index) if callers[index].1 == nanos.saturating_neg() => {
                drop(callers.swap_remove(index))
            }
            Some(index) => callers[index].1 = callers[index].1.saturating_add(nanos),
            None if callers.len() < MAX_MOVED_CALLERS => callers.push((Arc::clone(caller), nanos)),
            None => {}
        }
    }
}

impl<K: Copy + Hash + Ord> Usages<K> {
    pub fn row(&mut self, key: K) -> &mut Usage {
        self.rows.entry(key).or_default()
    }

    /// Follows each addition to a row. If the callers are over their budget, the lightest go.
    pub fn limit_callers(&mut self, added: &Aggregate) {
        let budget = CALLER_BUDGET.max(self.rows.len() * CALLER_BYTES_PER_ROW);
        self.new_caller_bytes += added.callers.bytes();
        if self.new_caller_bytes < budget / 4 {
            return;
        }
        self.new_caller_bytes = 0;
        let listed = || self.rows.values().map(|usage| &usage.sums.callers);
        let all = || listed().chain([&self.other.sums.callers]);
        if all().map(|callers| callers.bytes()).sum::<usize>() <= budget {
            return;
        }
        // At time zero none is lighter for its age: all of a span matters alike.
        let mut ranking = CallerRanking::new(0);
        all().for_each(|callers| ranking.add(callers));
        if let Some(cutoff) = ranking.cutoff(budget) {
            self.rows.values_mut().for_each(|usage| usage.sums.callers.trim(cutoff));
            self.other.sums.callers.trim(cutoff);
        }
    }

    pub fn totals(&self) -> Usage {
        let mut totals = Usage::default();
        totals.merge_totals(&self.other);
        self.rows.values().for_each(|usage| totals.merge_totals(usage));
        totals
    }

    /// The keys, the one that matters most first.
    pub fn ranked(&self) -> Vec<K> {
        let mut keys: Vec<_> = self.rows.iter().map(|(&key, usage)| (usage.rank(), key)).collect();
        keys.sort_unstable_by(|a, b| b.cmp(a));
        keys.into_iter().map(|(_, key)| key).collect()
    }

    /// Adds all but the `keep` heaviest rows to `other`.
    pub fn thin(&mut self, keep: usize, cause: Causes) {
        self.ranked().into_iter().skip(keep).for_each(|key| self.give_up(key, cause));
        self.rows.shrink_to(2 * keep);
    }

    pub fn give_up(&mut self, key: K, cause: Causes) {
        if let Some(usage) = self.rows.remove(&key) {
            self.other.merge_totals_and_callers(&usage);
            self.causes.add(cause);
        }
    }
}

impl<K> Default for Usages<K> {
    fn default() -> Self {
        Self {
            rows: HashMap::new(),
            other: Usage::default(),
            causes: Causes::default(),
            new_caller_bytes: 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use pgtally_stats::internal::{ONE_CALL, Share};

    use super::*;

    #[test]
    fn the_lightest_callers_past_the_budget_are_summed() {
        let mut sums = Aggregate::default();
        for number in 0..100 {
            let tags = ["a", "b", "c", "d", "e", "f", "g"].map(|key| (key, "x".repeat(128)));
            let label = Label::new(&number.to_string(), tags.into_iter().collect());
            sums.callers.add(Share::new(label, ONE_CALL, number, 0));
        }
        let mut usages = Usages::default();
        for key in 0..2 * CALLER_BUDGET / sums.callers.bytes() {
            usages.row(key).sums.merge(&sums);
            usages.limit_callers(&sums);
        }
        let bytes: usize = usages.rows.values().map(|row| row.sums.callers.bytes()).sum();
        assert!(bytes <= CALLER_BUDGET + CALLER_BUDGET / 4);
        let first = &usages.rows[&0].sums.callers;
        assert_eq!((first.weight(), first.nanos()), (100 * ONE_CALL, 4950));
        let has = |nanos| first.listed.iter().any(|share| share.nanos == nanos);
        assert!(has(99) && !has(0));
    }
}
