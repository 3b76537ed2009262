use dashmap::mapref::entry::Entry as Place;

use super::capacity::Size;
use super::{EVICTION_COST_PER_CALL, Entry, Table};
use crate::scope::Id;

struct Candidate {
    id: Id,
    cost: f64,
    recent_cost: f64,
    last_seen: u64,
    size: Size,
}

impl Table {
    /// If the table is over budget, makes a tenth of it free, and returns the entries that went.
    ///
    /// Half of what stays is chosen by cost since the start, which keeps what is heavy however long
    /// a flood lasts. The other half is chosen by recent cost, where a newcomer can compete.
    pub fn evict(&self) -> Vec<(Id, Box<Entry>)> {
        let budget = self.capacity.budget();
        if self.capacity.used().fits(budget) {
            return Vec::new();
        }
        let target = budget.map(|limit| limit - limit / 10);
        let mut candidates = self.candidates();
        let mut kept = Size::default();
        let half = target.map(|limit| limit.div_ceil(2));
        let rest = keep_best(&mut candidates, &mut kept, half, |candidate| candidate.cost);
        let victims = keep_best(rest, &mut kept, target, |candidate| candidate.recent_cost);

        victims.iter().filter_map(|victim| Some((victim.id, self.remove(victim)?))).collect()
    }

    /// One that a worker has called again since the sweep starts anew with those calls.
    fn remove(&self, victim: &Candidate) -> Option<Box<Entry>> {
        let Place::Occupied(mut place) = self.entries.entry(victim.id) else { return None };
        if !place.get().is_in_use() {
            self.capacity.give_back(victim.size);
            return Some(place.remove());
        }
        let past = place.get_mut().take_total();
        self.capacity.give_back(Size { entries: 0, text_bytes: past.total.text_bytes() });
        Some(past)
    }

    fn candidates(&self) -> Vec<Candidate> {
        let mut candidates = Vec::with_capacity(self.capacity.used().entries);
        // An entry that no sweep has seen yet has no cost to be judged by.
        for entry in self.entries.iter().filter(|e| !e.total.is_empty() || !e.is_in_use()) {
            candidates.push(Candidate {
                id: *entry.key(),
                cost: entry.total.counters.cost(EVICTION_COST_PER_CALL),
                recent_cost: entry.recent_cost,
                last_seen: entry.total.counters.last_seen,
                size: Size { entries: 1, text_bytes: entry.text_bytes() },
            });
        }
        candidates
    }
}

/// Keeps the best by `merit` until `kept` reaches `limit`, and returns the others.
fn keep_best<'a>(
    candidates: &'a mut [Candidate],
    kept: &mut Size,
    limit: Size,
    merit: impl Fn(&Candidate) -> f64,
) -> &'a mut [Candidate] {
    // The bits of floats that are not negative sort as the floats do.
    candidates.sort_unstable_by_key(|c| std::cmp::Reverse((merit(c).to_bits(), c.last_seen, c.id)));
    let mut count = 0;
    while let Some(next) = candidates.get(count).filter(|next| kept.plus(next.size).fits(limit)) {
        *kept = kept.plus(next.size);
        count += 1;
    }
    &mut candidates[count..]
}
