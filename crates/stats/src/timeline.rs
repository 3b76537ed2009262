//! The last hour within a small budget, in periods that grow longer as they age.
//!
//! Findings look here, and so does a program that uses this crate alone. The proxy's history
//! subscribes to the registry instead, and is exact.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::Duration;

use crate::aggregate::{Aggregate, Counters};
use crate::delta::Delta;
use crate::scope::Id;
use crate::units::{HOUR, MILLISECOND, MINUTE, SECOND};

/// How far back [`Registry::since`](crate::Registry::since) and a [`History`](crate::History) can go.
pub const MAX_HISTORY: Duration = Duration::from_nanos(HOUR);

const SHORTEST_PERIOD: u64 = 10 * SECOND;
/// From an age, a period's length. Each length divides the one before.
const LONGER_PERIODS: [(u64, u64); 2] = [(15 * MINUTE, 5 * MINUTE), (2 * MINUTE, MINUTE)];
/// Past this the largest period adds its lighter half to its `other`.
const BUDGET_BYTES: usize = 6 << 20;

#[derive(Default)]
pub(crate) struct Timeline {
    started: u64,
    /// By their start. One without traffic is not stored.
    periods: BTreeMap<u64, Period>,
    /// The end of the latest period that the budget has thinned.
    thinned_until: u64,
}

/// The sum of the latest periods.
pub(crate) struct Recent {
    pub started: u64,
    pub entries: HashMap<Id, Aggregate>,
    pub other: Aggregate,
    /// Whether the budget has added some entries to `other`.
    pub is_thinned: bool,
}

#[derive(Default)]
struct Period {
    entries: HashMap<Id, Box<Aggregate>>,
    other: Aggregate,
    bytes: usize,
}

impl Timeline {
    pub fn new(started: u64) -> Self {
        Self { started, ..Self::default() }
    }

    pub fn started(&self) -> u64 {
        self.started
    }

    pub fn count(&mut self, delta: Delta) {
        let time = delta.pending.sums.counters.last_seen.max(self.started);
        let period = self.periods.entry(time - time % SHORTEST_PERIOD).or_default();
        if delta.text.is_none() {
            return period.other.merge_totals(&delta.pending.sums);
        }
        period.add(delta.id, Box::new(delta.pending.sums));
        if let Some(sums) = period.entries.get_mut(&delta.id) {
            sums.histogram.subtract(&delta.pending.withdrawn);
        }
    }

    /// Adds an entry's past to `other`, so that a flood of statements does not fill the budget.
    pub fn evict(&mut self, id: Id, first_seen: u64, now: u64) {
        for (_, period) in self.periods.range_mut(period_at(first_seen, now).start..) {
            if let Some(sums) = period.entries.remove(&id) {
                period.give_up(&sums);
                period.entries.shrink_to(2 * period.entries.len());
            }
        }
    }

    /// Joins periods that have aged, drops those past the hour, and keeps to the budget.
    pub fn advance(&mut self, now: u64) {
        self.periods.retain(|&start, _| period_at(start, now).end > now.saturating_sub(HOUR));
        let is_misplaced = |&start: &u64| period_at(start, now).start != start;
        for start in self.periods.keys().copied().filter(is_misplaced).collect::<Vec<_>>() {
            let part = self.periods.remove(&start).unwrap_or_default();
            let whole = self.periods.entry(period_at(start, now).start).or_default();
            whole.other.merge_totals(&part.other);
            part.entries.into_iter().for_each(|(id, sums)| whole.add(id, sums));
        }
        while self.periods.values().map(|period| period.bytes).sum::<usize>() > BUDGET_BYTES {
            let largest = self.periods.iter_mut().max_by_key(|(_, period)| period.bytes);
            let Some((&start, largest)) = largest else { break };
            largest.halve();
            self.thinned_until = self.thinned_until.max(period_at(start, now).end);
        }
    }

    /// Each entry's part of each period, unless all of that part came before `cutoff`.
    pub fn parts_since(&self, cutoff: u64) -> impl Iterator<Item = (Id, &Aggregate)> {
        let parts = self.periods.values().flat_map(|period| &period.entries);
        parts.map(|(&id, sums)| (id, &**sums)).filter(move |(_, t)| t.counters.last_seen >= cutoff)
    }

    /// An entry's counters in the periods that reach `cutoff` or later.
    pub fn counters_since(&self, id: Id, cutoff: u64) -> Counters {
        let parts = self.periods.values().filter_map(|period| period.entries.get(&id));
        let mut sum = Counters::default();
        parts
            .filter(|part| part.counters.last_seen >= cutoff)
            .for_each(|part| sum.merge(&part.counters));
        sum
    }

    pub fn since(&self, cutoff: u64) -> Recent {
        let mut recent = Recent {
            started: cutoff,
            entries: HashMap::new(),
            other: Aggregate::default(),
            is_thinned: self.thinned_until > cutoff,
        };
        for (id, sums) in self.parts_since(cutoff) {
            recent.entries.entry(id).or_default().merge(sums);
        }
        for period in self.periods.values().filter(|p| p.other.counters.last_seen >= cutoff) {
            recent.other.merge_totals(&period.other);
        }
        let parts = recent.entries.values().chain([&recent.other]).filter(|t| !t.is_empty());
        recent.started = parts.map(|sums| sums.counters.first_seen).fold(cutoff, u64::min);
        recent
    }

    /// Each period's start, length and totals: of the entries `ids`, or of all traffic.
    pub fn history(&self, ids: Option<&[Id]>, now: u64) -> Vec<(u64, u64, Aggregate)> {
        let mut points = Vec::new();
        let mut span = period_at(now.saturating_sub(HOUR).max(self.started), now);
        let nothing = Period::default();
        while span.start <= now {
            let period = self.periods.get(&span.start).unwrap_or(&nothing);
            let start = span.start.max(self.started);
            let length = span.end.min(now).saturating_sub(start).max(MILLISECOND);
            let entries = &period.entries;
            points.push(match ids {
                Some(ids) => {
                    point(start, length, ids.iter().filter_map(|id| Some(&**entries.get(id)?)))
                }
                None => point(start, length, entries.values().map(|t| &**t).chain([&period.other])),
            });
            span = period_at(span.end, now);
        }
        points
    }
}

impl Period {
    fn add(&mut self, id: Id, sums: Box<Aggregate>) {
        match self.entries.entry(id) {
            Entry::Occupied(mut place) => {
                self.bytes -= bytes_of(place.get());
                place.get_mut().merge(&sums);
                self.bytes += bytes_of(place.get());
            }
            Entry::Vacant(place) => self.bytes += bytes_of(place.insert(sums)),
        }
    }

    fn halve(&mut self) {
        let mut entries: Vec<_> = self.entries.drain().collect();
        let lighter = entries.len().div_ceil(2);
        // Errors count heavily, since findings look for them here.
        entries.select_nth_unstable_by_key(lighter - 1, |(id, sums)| {
            let errors = sums.errors.total().saturating_mul(100 * MILLISECOND);
            ((sums.counters.cost(MILLISECOND) as u64).saturating_add(errors), *id)
        });
        entries.drain(..lighter).for_each(|(_, sums)| self.give_up(&sums));
        self.entries = entries.into_iter().collect();
    }

    fn give_up(&mut self, removed: &Aggregate) {
        self.bytes -= bytes_of(removed);
        self.other.merge_totals(removed);
    }
}

/// The period that `time` belongs to at `now`.
fn period_at(time: u64, now: u64) -> Range<u64> {
    let span = |length: u64| time - time % length..(time - time % length).saturating_add(length);
    let mut longer = LONGER_PERIODS.into_iter().map(|(age, length)| (age, span(length)));
    let aged = longer.find(|(age, span)| span.end <= now.saturating_sub(*age));
    aged.map_or(span(SHORTEST_PERIOD), |(_, span)| span)
}

fn bytes_of(sums: &Aggregate) -> usize {
    /// A place in the map, and the allocator's own headers.
    const OVERHEAD: usize = 96;
    OVERHEAD + size_of::<Aggregate>() + sums.heap_bytes()
}

fn point<'a>(
    start: u64,
    length: u64,
    parts: impl Iterator<Item = &'a Aggregate>,
) -> (u64, u64, Aggregate) {
    let mut sum = Aggregate::default();
    parts.for_each(|part| sum.merge_totals(part));
    (start, length, sum)
}
