//! The keys that have a series. Free places go to the first to come. After that a candidate
//! replaces a member only if its recent cost is clearly higher, so that series are stable.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use crate::units::{MILLISECOND, SECOND, decay};

/// A score is a cost in nanoseconds that halves in this time.
const HALF_LIFE: u64 = 10 * SECOND;
/// A candidate needs this many times a member's score, and `MIN_SCORE` more.
const MARGIN: f64 = 1.5;
const MIN_SCORE: f64 = 5.0 * MILLISECOND as f64;
/// After this long without a call a member has no score, however much it had.
const IDLE: u64 = 45 * SECOND;
/// A new member stays at least this long, which bounds how fast series are created.
const MIN_MEMBERSHIP: u64 = 30 * SECOND;
const MAX_CANDIDATES: usize = 4096;
/// Pinned members may exceed the capacity, but not this as well.
const MAX_PINNED: usize = 1000;

pub(super) struct TopSet<K, V> {
    pub members: BTreeMap<K, Member<V>>,
    /// The values of removed members, for the owner to drain.
    pub removed: Vec<V>,
    capacity: usize,
    candidates: HashMap<K, f64>,
    /// No more than any member's threshold, so that most candidates need no search.
    lowest_threshold: f64,
    now: u64,
    decayed: u64,
}

pub(super) struct Member<V> {
    pub value: V,
    pub is_pinned: bool,
    pub score: f64,
    last_call: u64,
    safe_until: u64,
}

/// The score that a candidate needs to replace a member with `score`.
pub(super) fn threshold(score: f64) -> f64 {
    score * MARGIN + MIN_SCORE
}

impl<K: Copy + Hash + Ord, V> TopSet<K, V> {
    pub fn configure(&mut self, capacity: usize, is_pinned: impl Fn(&K) -> bool) {
        self.capacity = capacity;
        self.lowest_threshold = 0.0;
        self.members.iter_mut().for_each(|(key, member)| member.is_pinned = is_pinned(key));
        let mut open: Vec<_> = self.unpinned().collect();
        open.sort_by(|a, b| a.1.total_cmp(&b.1));
        let excess = self.members.len().saturating_sub(capacity);
        open.into_iter().take(excess).for_each(|(key, _)| self.remove(key));
    }

    /// Makes `key` a member, whatever the capacity. [`Self::configure`] must follow.
    pub fn insert(&mut self, key: K, score: f64, value: V) {
        let member = Member { value, is_pinned: false, score, last_call: self.now, safe_until: 0 };
        self.members.insert(key, member);
    }

    /// Removes the members that `may_stay` refuses.
    pub fn retain(&mut self, may_stay: impl Fn(&K) -> bool) {
        let leaving: Vec<_> = self.members.keys().copied().filter(|key| !may_stay(key)).collect();
        leaving.into_iter().for_each(|key| self.remove(key));
    }

    pub fn advance(&mut self, now: u64) {
        (self.now, self.decayed) = (now, self.decayed.min(now));
        if now - self.decayed >= SECOND {
            let factor = decay(now - self.decayed, HALF_LIFE);
            self.members.values_mut().for_each(|member| member.score *= factor);
            self.candidates.values_mut().for_each(|score| *score *= factor);
            self.candidates.retain(|_, score| *score > MIN_SCORE / 1000.0);
            (self.decayed, self.lowest_threshold) = (now, 0.0);
        }
    }

    /// Puts claims, given in the order they came, in the order to make them: members, those that
    /// get the free places, and then candidates by falling score.
    pub fn order_claims<T>(&self, claims: impl Iterator<Item = (K, f64, T)>) -> Vec<(K, f64, T)> {
        let mut free = self.capacity.saturating_sub(self.members.len());
        let (mut ordered, mut candidates) = (Vec::new(), Vec::new());
        for claim @ (key, cost, _) in claims {
            if self.members.contains_key(&key) {
                ordered.push(claim);
            } else if free > 0 {
                free -= 1;
                ordered.push(claim);
            } else {
                candidates.push((self.candidates.get(&key).unwrap_or(&0.0) + cost, claim));
            }
        }
        candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
        ordered.extend(candidates.into_iter().map(|(_, claim)| claim));
        ordered
    }

    /// Adds `cost` for `key`, and returns its value if it is a member or has just become one.
    pub fn claim(
        &mut self,
        key: K,
        cost: f64,
        is_pinned: bool,
        new: impl FnOnce() -> V,
    ) -> Option<&mut V> {
        if !self.members.contains_key(&key) {
            let safe_until = self.make_room(key, cost, is_pinned)?;
            let score = self.candidates.remove(&key).map_or(0.0, |score| (score - cost).max(0.0));
            self.members
                .insert(key, Member { value: new(), is_pinned, score, last_call: 0, safe_until });
            self.lowest_threshold = 0.0;
        }
        let member = self.members.get_mut(&key)?;
        member.score += cost;
        member.last_call = self.now;
        Some(&mut member.value)
    }

    /// If `key` may be a member, frees a place and returns until when it cannot be replaced.
    fn make_room(&mut self, key: K, cost: f64, is_pinned: bool) -> Option<u64> {
        if self.members.len() < self.capacity
            || is_pinned && (self.remove_lowest() || self.members.len() < MAX_PINNED)
        {
            return Some(0);
        }
        let score = self.score_candidate(key, cost);
        if score <= self.lowest_threshold.max(MIN_SCORE) {
            return None;
        }
        let now = self.now;
        let open = self.members.iter().filter(|(_, h)| {
            !h.is_pinned
                && !(now.saturating_add(1)..=now.saturating_add(MIN_MEMBERSHIP))
                    .contains(&h.safe_until)
        });
        let thresholds = open.map(|(&key, member)| {
            (threshold(if now.abs_diff(member.last_call) < IDLE { member.score } else { 0.0 }), key)
        });
        let weakest = thresholds.min_by(|a, b| a.0.total_cmp(&b.0));
        self.lowest_threshold = weakest.map_or(f64::INFINITY, |(threshold, _)| threshold);
        let (_, loser) = weakest.filter(|_| score > self.lowest_threshold)?;
        self.remove(loser);
        Some(now.saturating_add(MIN_MEMBERSHIP))
    }

    fn score_candidate(&mut self, key: K, cost: f64) -> f64 {
        if self.candidates.len() >= MAX_CANDIDATES {
            let mut all: Vec<_> = self.candidates.drain().collect();
            all.select_nth_unstable_by(MAX_CANDIDATES / 2, |a, b| {
                b.1.total_cmp(&a.1).then(a.0.cmp(&b.0))
            });
            self.candidates.extend(all.into_iter().take(MAX_CANDIDATES / 2));
        }
        let score = self.candidates.entry(key).or_default();
        *score += cost;
        *score
    }

    /// False if all members are pinned.
    fn remove_lowest(&mut self) -> bool {
        let lowest = self.unpinned().min_by(|a, b| a.1.total_cmp(&b.1));
        lowest.inspect(|&(key, _)| self.remove(key)).is_some()
    }

    /// With their score.
    fn unpinned(&self) -> impl Iterator<Item = (K, f64)> {
        self.members.iter().filter(|(_, h)| !h.is_pinned).map(|(&key, h)| (key, h.score))
    }

    fn remove(&mut self, key: K) {
        self.removed.extend(self.members.remove(&key).map(|member| member.value));
    }
}

impl<K, V> Default for TopSet<K, V> {
    fn default() -> Self {
        Self {
            members: BTreeMap::new(),
            removed: Vec::new(),
            capacity: 0,
            candidates: HashMap::new(),
            lowest_threshold: 0.0,
            now: 0,
            decayed: 0,
        }
    }
}
