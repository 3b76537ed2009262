use std::mem;
use std::sync::Arc;

use super::callers::{Part, Parts};
use crate::aggregate::buckets::{BucketCounts, duration_bucket};
use crate::aggregate::histogram::{OCTAVES, PER_OCTAVE, bucket_of};
use crate::aggregate::{
    Counters, Histogram, LONG_IDLE, Label, ONE_CALL, Requests, Sample, Samples, Sqlstate, add,
};
use crate::call::Call;
use crate::delta::{Carried, PERIOD};
use crate::evidence::Durations;
use crate::table::{Entry, Lease, Table};
use crate::transactions::Transactions;
use crate::units::SECOND;

/// A new entry is flushed every so many calls, so that the `slower` finding has a baseline even in a
/// run that ends before the first drain.
const YOUNG_BATCH: u64 = 10;
/// Migration tools compute between their statements, so a shorter pause there is no finding.
const LONG_IDLE_IN_MIGRATION: u64 = 10 * SECOND;
const MAX_SHAPES: usize = 64;

/// What one worker counted for one entry and has not yet handed over. It keeps its buffers.
#[derive(Default)]
pub(super) struct Slot {
    lease: Option<Lease>,
    flushed_calls: u64,
    /// The end of the period that it counts for, or zero while it is empty.
    period_end: u64,
    truncated: bool,
    /// But for rows, time, idle time and errors, which are the sums of `callers`.
    counters: Counters,
    durations: Durations,
    buckets: BucketCounts,
    pages: Pages,
    callers: Parts,
    withdrawn: Histogram,
    transactions: Option<Box<Transactions>>,
    samples: Samples,
    /// The floor of `samples`.
    sample_floor: u64,
    carried: Vec<Carried>,
}

/// A pause inside a transaction.
pub(super) struct Pause {
    pub nanos: u64,
    pub is_aborted: bool,
    pub is_migration: bool,
}

/// A histogram that adds without searching: a page of weights for each octave in use.
struct Pages {
    /// For each octave its page's position plus one, or zero.
    index: [u8; OCTAVES],
    pages: Vec<[u64; PER_OCTAVE]>,
}

impl Slot {
    pub fn occupy(&mut self, lease: Lease) {
        self.lease = Some(lease);
        self.flushed_calls = 0;
    }

    pub fn uses(&self) -> u64 {
        self.flushed_calls + self.counters.calls
    }

    /// Whether the call at hand is the entry's first.
    #[inline]
    pub fn take_first(&mut self) -> bool {
        self.lease.as_mut().is_some_and(|lease| mem::take(&mut lease.awaits_first_call))
    }

    pub fn transactions(&mut self) -> &mut Transactions {
        self.transactions.get_or_insert_default()
    }

    pub fn has_many_transactions(&self) -> bool {
        self.transactions.as_ref().is_some_and(|all| all.rows().len() > MAX_SHAPES)
    }

    /// Comes before anything is counted at `now`. What is of an earlier period is flushed.
    #[inline]
    pub fn advance(&mut self, now: u64, table: &Table) {
        if now >= self.period_end {
            self.begin_period(now, table);
        }
        self.counters.last_seen = self.counters.last_seen.max(now);
    }

    /// Keeps a call that is among the slowest, has failed, or began before the period.
    #[inline]
    pub fn note_call(
        &mut self,
        label: &Arc<Label>,
        pid: Option<i32>,
        call: &Call<'_>,
        started: u64,
    ) {
        let is_carried = started < self.period_end.wrapping_sub(PERIOD);
        if call.nanos > self.sample_floor || call.error.is_some() || is_carried {
            self.keep_call(label, pid, call, started);
        }
    }

    /// Counts a call, in the histogram unless `weight` is zero. Returns its caller's requests.
    #[inline]
    pub fn count_call(
        &mut self,
        label: &Arc<Label>,
        call: &Call<'_>,
        weight: u64,
    ) -> &mut Requests {
        let counters = &mut self.counters;
        let shortest = if counters.calls == 0 { u64::MAX } else { counters.min_nanos };
        counters.min_nanos = shortest.min(call.nanos);
        counters.max_nanos = counters.max_nanos.max(call.nanos);
        counters.squared_nanos = counters.squared_nanos.saturating_add(square(call.nanos));
        counters.calls += 1;
        counters.shared_time_calls += u64::from(call.shared_time);
        self.buckets[duration_bucket(call.nanos)] += 1;

        let bucket = bucket_of(call.nanos);
        if let (None, Some(lease)) = (call.error, &self.lease) {
            self.durations.add(bucket, lease.trend_state);
        }
        if weight > 0 {
            counters.recorded += 1;
            add(&mut counters.variance, weight * (weight - ONE_CALL) / ONE_CALL);
            self.pages.add(bucket, weight);
        }
        let part = self.count_batch(label, call);
        part.count_call(call.nanos, bucket);
        &mut part.requests
    }

    /// Counts what a call and a later batch of it have in common.
    #[inline]
    pub fn count_batch(&mut self, label: &Arc<Label>, batch: &Call<'_>) -> &mut Part {
        let part = self.callers.of(label, batch.finished);
        self.truncated |= batch.query.truncated;
        add(&mut self.counters.bytes_in, batch.bytes_in);
        add(&mut self.counters.bytes_out, batch.bytes_out);
        add(&mut self.counters.plan_nanos, batch.plan_nanos);
        add(&mut part.rows, batch.rows);
        add(&mut part.nanos, batch.nanos);
        if let Some(code) = batch.error {
            part.errors.add(Sqlstate::new(&code), 1);
        }
        part
    }

    /// Counts time that no sample stands for.
    pub fn count_unseen(&mut self, nanos: u64) {
        add(&mut self.counters.unseen_nanos, nanos);
    }

    /// Corrects the distribution for a call that was counted as taking only `before`.
    pub fn lengthen_call(
        &mut self,
        label: &Arc<Label>,
        [before, after]: [u64; 2],
        weight: u64,
        now: u64,
    ) {
        self.callers.of(label, now).lengthen_call(before, after);
        let counters = &mut self.counters;
        counters.max_nanos = counters.max_nanos.max(after);
        counters.squared_nanos =
            counters.squared_nanos.saturating_add(square(after) - square(before));
        if weight > 0 && bucket_of(before) != bucket_of(after) {
            self.withdrawn.add(bucket_of(before), weight);
            self.pages.add(bucket_of(after), weight);
        }
        // Only a call that is still here can move: a published bucket must not fall.
        if self.buckets[duration_bucket(before)] > 0 {
            self.buckets[duration_bucket(before)] -= 1;
            self.buckets[duration_bucket(after)] += 1;
        }
    }

    #[inline]
    pub fn count_idle(&mut self, label: &Arc<Label>, pause: Pause, now: u64) {
        let (counters, nanos) = (&mut self.counters, pause.nanos);
        add(&mut self.callers.of(label, now).idle_nanos, nanos);
        if nanos >= if pause.is_migration { LONG_IDLE_IN_MIGRATION } else { LONG_IDLE } {
            counters.long_idles += 1;
            counters.aborted_idles += u64::from(pause.is_aborted);
            add(&mut counters.long_idle_nanos, nanos);
            counters.max_idle_nanos = counters.max_idle_nanos.max(nanos);
        }
    }

    /// Whether the slot must be flushed before it counts more.
    #[inline]
    pub fn is_due(&self) -> bool {
        let is_young = || self.lease.as_ref().is_some_and(|lease| lease.trend_state.is_young);
        self.counters.calls == YOUNG_BATCH && is_young() && !self.durations.is_empty()
            || self.callers.is_overfull()
    }

    #[cold]
    pub fn flush(&mut self, table: &Table) {
        if let Some(mut lease) = self.lease.take() {
            table.update(&mut lease, |entry| self.empty_into(entry, table));
            self.lease = Some(lease);
        }
    }

    pub fn vacate(&mut self, table: &Table) {
        if let Some(lease) = self.lease.take() {
            table.release(lease, |entry| self.empty_into(entry, table));
        }
    }

    #[cold]
    fn begin_period(&mut self, now: u64, table: &Table) {
        if self.period_end > 0 {
            self.flush(table);
        }
        self.period_end = (now - now % PERIOD).saturating_add(PERIOD);
        self.counters.first_seen = now;
    }

    #[cold]
    fn keep_call(&mut self, label: &Arc<Label>, pid: Option<i32>, call: &Call<'_>, started: u64) {
        let label = Arc::clone(label);
        let Call { finished, nanos, rows, trace_id, .. } = *call;
        if started < self.period_end - PERIOD {
            let call = Carried { label: Arc::clone(&label), pid, started, nanos, finished };
            if !self.carried.last_mut().is_some_and(|last| last.extend_back(&call)) {
                self.carried.push(call);
            }
        }
        let sqlstate = call.error.map(|code| Sqlstate::new(&code));
        self.samples.add(Sample { finished, nanos, rows, sqlstate, pid, label, trace_id });
        self.sample_floor = self.samples.floor();
    }

    fn empty_into(&mut self, entry: &mut Entry, table: &Table) {
        let Some(period) = mem::take(&mut self.period_end).checked_sub(PERIOD) else { return };
        let counters = mem::take(&mut self.counters);
        self.flushed_calls += counters.calls;
        entry.truncated |= mem::take(&mut self.truncated);
        entry.trend.observe(mem::take(&mut self.durations), counters.last_seen);

        let pending = entry.pending_in(period);
        pending.carried.append(&mut self.carried);
        pending.sums.samples.merge(&self.samples);
        pending.sums.counters.merge(&counters);
        for share in self.callers.take() {
            table.add_share(&mut pending.sums, share);
        }
        match (self.transactions.take(), &mut pending.transactions) {
            (Some(ended), Some(known)) => known.merge(&ended),
            (ended @ Some(_), known) => *known = ended,
            (None, _) => {}
        }
        pending.withdrawn.merge(&self.withdrawn);
        self.pages.empty_into(&mut pending.sums.histogram);
        for (sum, count) in pending.buckets.iter_mut().zip(mem::take(&mut self.buckets)) {
            *sum += count;
        }
        self.samples.keep(0, 0);
        self.sample_floor = 0;
        self.withdrawn.clear();
    }
}

impl Pages {
    #[inline]
    fn add(&mut self, bucket: u16, weight: u64) {
        let (octave, step) = (usize::from(bucket) / PER_OCTAVE, usize::from(bucket) % PER_OCTAVE);
        if self.index[octave] == 0 {
            self.open(octave);
        }
        add(&mut self.pages[usize::from(self.index[octave]) - 1][step], weight);
    }

    #[cold]
    fn open(&mut self, octave: usize) {
        self.pages.reserve_exact(1);
        self.pages.push([0; PER_OCTAVE]);
        self.index[octave] = self.pages.len() as u8;
    }

    fn empty_into(&mut self, histogram: &mut Histogram) {
        for (octave, &page) in self.index.iter().enumerate().filter(|&(_, &page)| page > 0) {
            let weights = self.pages[usize::from(page) - 1].iter().enumerate();
            for (step, &weight) in weights.filter(|&(_, &weight)| weight > 0) {
                histogram.add((octave * PER_OCTAVE + step) as u16, weight);
            }
        }
        self.index = [0; OCTAVES];
        self.pages.clear();
    }
}

impl Default for Pages {
    fn default() -> Self {
        Self { index: [0; OCTAVES], pages: Vec::new() }
    }
}

#[inline]
fn square(nanos: u64) -> u128 {
    u128::from(nanos) * u128::from(nanos)
}
