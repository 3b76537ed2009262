//! Who has a series: first come, until something clearly heavier comes.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use crate::units::{MILLISECOND, SECOND, decay};

/// Heat is load in nanoseconds that halves in this time.
const HALF_LIFE: u64 = 10 * SECOND;
/// A challenger needs this many times a holder's heat, and `MIN_HEAT` more.
const MARGIN: f64 = 1.5;
const MIN_HEAT: f64 = 5.0 * MILLISECOND as f64;
/// After this long without a call a holder has no heat, however much it had.
const IDLE: u64 = 45 * SECOND;
/// A winner is safe for this long, which bounds how fast series are born.
const TENURE: u64 = 30 * SECOND;
const MAX_CHALLENGERS: usize = 4096;
/// Pinned holders may exceed the capacity, but not this as well.
const MAX_PINNED: usize = 1000;

pub(super) struct Slots<K, V> {
    pub holders: BTreeMap<K, Holder<V>>,
    /// What those that lost their slot held, for the owner to take.
    pub lost: Vec<V>,
    capacity: usize,
    challengers: HashMap<K, f64>,
    /// No more than any holder's defence, to spare most challengers the search.
    bar: f64,
    now: u64,
    cooled: u64,
}

pub(super) struct Holder<V> {
    pub value: V,
    pub is_pinned: bool,
    pub heat: f64,
    last_call: u64,
    safe_until: u64,
}

/// The heat that takes something away from a holder with `heat`.
pub(super) fn defence(heat: f64) -> f64 {
    heat * MARGIN + MIN_HEAT
}

impl<K: Copy + Hash + Ord, V> Slots<K, V> {
    pub fn configure(&mut self, capacity: usize, is_pinned: impl Fn(&K) -> bool) {
        self.capacity = capacity;
        self.bar = 0.0;
        self.holders.iter_mut().for_each(|(key, holder)| holder.is_pinned = is_pinned(key));
        let mut open: Vec<_> = self.unpinned().collect();
        open.sort_by(|a, b| a.1.total_cmp(&b.1));
        let excess = self.holders.len().saturating_sub(capacity);
        open.into_iter().take(excess).for_each(|(key, _)| self.unseat(key));
    }

    /// Unseats the holders that `may_stay` refuses.
    pub fn retain(&mut self, may_stay: impl Fn(&K) -> bool) {
        let leaving: Vec<_> = self.holders.keys().copied().filter(|key| !may_stay(key)).collect();
        leaving.into_iter().for_each(|key| self.unseat(key));
    }

    pub fn advance(&mut self, now: u64) {
        self.now = now;
        if now - self.cooled >= SECOND {
            let factor = decay(now - self.cooled, HALF_LIFE);
            self.holders.values_mut().for_each(|holder| holder.heat *= factor);
            self.challengers.values_mut().for_each(|heat| *heat *= factor);
            self.challengers.retain(|_, heat| *heat > MIN_HEAT / 1000.0);
            (self.cooled, self.bar) = (now, 0.0);
        }
    }

    /// Puts claims, given in the order they came, in the order to make them: holders, those that
    /// get the free slots, and then challengers, the hottest first.
    pub fn in_turn<T>(&self, claims: impl Iterator<Item = (K, f64, T)>) -> Vec<(K, f64, T)> {
        let mut free = self.capacity.saturating_sub(self.holders.len());
        let (mut turns, mut challenges) = (Vec::new(), Vec::new());
        for claim @ (key, load, _) in claims {
            if self.holders.contains_key(&key) {
                turns.push(claim);
            } else if free > 0 {
                free -= 1;
                turns.push(claim);
            } else {
                challenges.push((self.challengers.get(&key).unwrap_or(&0.0) + load, claim));
            }
        }
        challenges.sort_by(|a, b| b.0.total_cmp(&a.0));
        turns.extend(challenges.into_iter().map(|(_, claim)| claim));
        turns
    }

    /// Adds `load` for `key`, and returns its value if it holds a slot or has just won one.
    pub fn claim(
        &mut self,
        key: K,
        load: f64,
        is_pinned: bool,
        new: impl FnOnce() -> V,
    ) -> Option<&mut V> {
        if !self.holders.contains_key(&key) {
            let safe_until = self.make_room(key, load, is_pinned)?;
            let heat = self.challengers.remove(&key).map_or(0.0, |heat| (heat - load).max(0.0));
            self.holders
                .insert(key, Holder { value: new(), is_pinned, heat, last_call: 0, safe_until });
            self.bar = 0.0;
        }
        let holder = self.holders.get_mut(&key)?;
        holder.heat += load;
        holder.last_call = self.now;
        Some(&mut holder.value)
    }

    /// If `key` may have a slot, frees one and returns until when it is safe there.
    fn make_room(&mut self, key: K, load: f64, is_pinned: bool) -> Option<u64> {
        if self.holders.len() < self.capacity
            || is_pinned && (self.unseat_coolest() || self.holders.len() < MAX_PINNED)
        {
            return Some(0);
        }
        let heat = self.heat_challenger(key, load);
        if heat <= self.bar.max(MIN_HEAT) {
            return None;
        }
        let now = self.now;
        let open = self.holders.iter().filter(|(_, h)| !h.is_pinned && h.safe_until <= now);
        let defences = open.map(|(&key, holder)| {
            (defence(if now - holder.last_call < IDLE { holder.heat } else { 0.0 }), key)
        });
        let weakest = defences.min_by(|a, b| a.0.total_cmp(&b.0));
        self.bar = weakest.map_or(f64::INFINITY, |(defence, _)| defence);
        let (_, loser) = weakest.filter(|_| heat > self.bar)?;
        self.unseat(loser);
        Some(now.saturating_add(TENURE))
    }

    fn heat_challenger(&mut self, key: K, load: f64) -> f64 {
        if self.challengers.len() >= MAX_CHALLENGERS {
            let mut all: Vec<_> = self.challengers.drain().collect();
            all.select_nth_unstable_by(MAX_CHALLENGERS / 2, |a, b| {
                b.1.total_cmp(&a.1).then(a.0.cmp(&b.0))
            });
            self.challengers.extend(all.into_iter().take(MAX_CHALLENGERS / 2));
        }
        let heat = self.challengers.entry(key).or_default();
        *heat += load;
        *heat
    }

    /// False if all holders are pinned.
    fn unseat_coolest(&mut self) -> bool {
        let coolest = self.unpinned().min_by(|a, b| a.1.total_cmp(&b.1));
        coolest.inspect(|&(key, _)| self.unseat(key)).is_some()
    }

    /// With their heat.
    fn unpinned(&self) -> impl Iterator<Item = (K, f64)> {
        self.holders.iter().filter(|(_, h)| !h.is_pinned).map(|(&key, h)| (key, h.heat))
    }

    fn unseat(&mut self, key: K) {
        self.lost.extend(self.holders.remove(&key).map(|holder| holder.value));
    }
}

impl<K, V> Default for Slots<K, V> {
    fn default() -> Self {
        Self {
            holders: BTreeMap::new(),
            lost: Vec::new(),
            capacity: 0,
            challengers: HashMap::new(),
            bar: 0.0,
            now: 0,
            cooled: 0,
        }
    }
}
