//! The callers of an entry, and which of all entries' callers go when there are too many.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Label, Share, add, take_away};

/// For the pairs of statement and caller that are kept at one time, by [`Share::bytes`].
pub const CALLER_BUDGET: usize = 32 << 20;

/// Callers in the order of their hashes, and the sum of those that found no room.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Callers {
    pub listed: Vec<Share>,
    pub other_weight: u64,
    pub other_nanos: u64,
}

/// Ranks the callers of many entries, so that each entry can then give up its part.
#[derive(Default)]
pub struct CallerRanking {
    now: u64,
    /// Each share's rank, its hash to break ties, and its bytes.
    shares: Vec<((u64, u64), usize)>,
}

/// The highest rank that goes.
#[derive(Clone, Copy)]
pub struct CallerCutoff {
    now: u64,
    rank: (u64, u64),
}

impl Callers {
    pub(crate) fn label(&self, hash: u64) -> Option<&Arc<Label>> {
        self.position(hash).ok().map(|index| &self.listed[index].label)
    }

    pub fn add(&mut self, share: Share) {
        match self.position(share.hash) {
            Ok(known) => self.listed[known].merge(&share),
            Err(place) => {
                if self.listed.capacity() == 0 {
                    self.listed.reserve_exact(1);
                }
                self.listed.insert(place, share);
            }
        }
    }

    /// Counts a share without its caller.
    pub(crate) fn add_to_other(&mut self, share: &Share) {
        add(&mut self.other_weight, share.weight);
        add(&mut self.other_nanos, share.nanos);
    }

    pub fn merge(&mut self, other: &Callers) {
        add(&mut self.other_weight, other.other_weight);
        add(&mut self.other_nanos, other.other_nanos);
        let mut new = Vec::new();
        for share in &other.listed {
            match self.position(share.hash) {
                Ok(known) => self.listed[known].merge(share),
                Err(_) => new.push(share.clone()),
            }
        }
        if new.len() <= 8 {
            return new.into_iter().for_each(|share| self.add(share));
        }
        // This sort merges two ordered runs in one pass. Only an edited file has duplicates.
        self.listed.reserve_exact(new.len());
        self.listed.append(&mut new);
        self.listed.sort_by_key(|share| share.hash);
        self.listed.dedup_by(|later, first| {
            let is_same = later.hash == first.hash;
            if is_same {
                first.merge(later);
            }
            is_same
        });
    }

    pub fn subtract(&mut self, earlier: &Callers) {
        take_away(&mut self.other_weight, earlier.other_weight);
        take_away(&mut self.other_nanos, earlier.other_nanos);
        for share in &earlier.listed {
            match self.position(share.hash) {
                Ok(known) if self.listed[known].weight >= share.weight => {
                    self.listed[known].subtract(share);
                }
                _ => {
                    take_away(&mut self.other_weight, share.weight);
                    take_away(&mut self.other_nanos, share.nanos);
                }
            }
        }
        self.listed.retain(|share| !share.is_empty());
    }

    /// Adds the callers up to `cutoff` to the sum of the others.
    pub fn trim(&mut self, cutoff: CallerCutoff) {
        let goes = |share: &mut Share| (share.rank(cutoff.now), share.hash) <= cutoff.rank;
        for share in self.listed.extract_if(.., goes) {
            add(&mut self.other_weight, share.weight);
            add(&mut self.other_nanos, share.nanos);
        }
        self.listed.shrink_to_fit();
    }

    /// The time of all callers.
    pub fn nanos(&self) -> u64 {
        self.listed.iter().fold(self.other_nanos, |sum, share| sum.saturating_add(share.nanos))
    }

    /// The calls of all callers, in thousandths.
    pub fn weight(&self) -> u64 {
        self.listed.iter().fold(self.other_weight, |sum, share| sum.saturating_add(share.weight))
    }

    pub fn clear(&mut self) {
        self.listed.clear();
    }

    /// What they count against [`CALLER_BUDGET`].
    pub fn bytes(&self) -> usize {
        self.listed.iter().map(Share::bytes).sum()
    }

    fn position(&self, hash: u64) -> Result<usize, usize> {
        self.listed.binary_search_by_key(&hash, |share| share.hash)
    }
}

impl CallerRanking {
    pub fn new(now: u64) -> Self {
        Self { now, shares: Vec::new() }
    }

    pub fn add(&mut self, callers: &Callers) {
        let ranked = |share: &Share| ((share.rank(self.now), share.hash), share.bytes());
        self.shares.extend(callers.listed.iter().map(ranked));
    }

    /// What leaves a quarter of `budget` free, unless as much is free already.
    pub fn cutoff(mut self, budget: usize) -> Option<CallerCutoff> {
        self.shares.sort_unstable();
        let mut kept = 0;
        let first_to_go = self.shares.iter().rev().find(|(_, bytes)| {
            kept += bytes;
            kept > budget - budget / 4
        });
        first_to_go.map(|&(rank, _)| CallerCutoff { now: self.now, rank })
    }
}
