//! What runs on a worker thread for every call.

mod cache;
mod client;
mod sampling;
mod slot;

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use rand::SeedableRng;
use rand::rngs::SmallRng;

pub(crate) use cache::Cache;
pub use client::Client;

use crate::aggregate::ONE_CALL;
use crate::call::{Call, Query};
use crate::lock::lock;
use crate::released;
use crate::table::Table;
use client::LastCall;
use sampling::Sampling;
use slot::Slot;

/// Counts calls for one thread, in a cache of its own that the registry drains when it is read.
pub struct Recorder {
    shared: Arc<Shared>,
    /// Only a drain contends for this, and holds it just to swap two pointers.
    cache: Arc<WorkerCache>,
    random: SmallRng,
}

/// What all recorders of a registry use.
#[derive(Default)]
pub(crate) struct Shared {
    pub sampling: Sampling,
    pub table: Table,
    /// What to add to the callers' time, which never jumps, to get the system's.
    pub clock_offset: AtomicI64,
}

impl Shared {
    #[inline]
    pub fn wall_time(&self, time: u64) -> u64 {
        time.saturating_add_signed(self.clock_offset.load(Relaxed))
    }
}

/// Aligned so that no two workers write to one cache line.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct WorkerCache(pub Mutex<Cache>);

impl Recorder {
    /// Counts a call. Any read that starts afterwards sees it.
    #[inline]
    pub fn record(&mut self, client: &mut Client, call: &released::Call<'_>) {
        self.count_call(client, &(*call).into());
    }

    /// Adds a later batch of a suspended portal: its rows, time, bytes and error, but no call.
    pub fn extend(&mut self, client: &mut Client, batch: &released::Call<'_>) {
        self.count_batch(client, &(*batch).into());
    }

    #[doc(hidden)]
    pub fn count_call(&mut self, client: &mut Client, call: &Call<'_>) {
        let moved;
        let call = match self.shared.clock_offset.load(Relaxed) {
            0 => call,
            offset => {
                moved = Call { finished: call.finished.saturating_add_signed(offset), ..*call };
                &moved
            }
        };
        let Shared { table, sampling, .. } = &*self.shared;
        let is_slow = sampling.is_slow(call.nanos);
        let mut cache = lock(&self.cache.0);
        let slot = cache.slot(table, &client.scope, call.query, is_slow);
        slot.advance(call.finished, table);

        let is_certain = slot.take_first() || is_slow || call.error.is_some();
        let weight = if is_certain { ONE_CALL } else { sampling.draw(&mut self.random) };
        slot.count_call(call, weight);
        slot.count_caller(&client.application, call, weight, weight);
        slot.note_call(&client.application, client.pid, call);
        client.loops.observe(call, slot.loops());
        client.last =
            Some(LastCall { fingerprint: call.query.fingerprint, nanos: call.nanos, weight });
        if slot.is_due() {
            slot.flush(table);
        }
    }

    #[doc(hidden)]
    pub fn count_batch(&mut self, client: &mut Client, batch: &Call<'_>) {
        let batch = &Call { finished: self.shared.wall_time(batch.finished), ..*batch };
        let Shared { table, sampling, .. } = &*self.shared;
        let mut cache = lock(&self.cache.0);
        let slot = cache.slot(table, &client.scope, batch.query, false);
        slot.advance(batch.finished, table);

        slot.count_batch(batch);
        let last = client.last.as_mut().filter(|last| last.fingerprint == batch.query.fingerprint);
        let weight = match last {
            Some(last) => {
                let before = last.nanos;
                last.nanos = before.saturating_add(batch.nanos);
                slot.lengthen_call(before, last.nanos, last.weight);
                last.weight
            }
            None => sampling.draw(&mut self.random),
        };
        slot.count_caller(&client.application, batch, 0, weight);
        slot.note_call(&client.application, client.pid, batch);
        client.loops.add_rows(batch);
        if slot.is_due() {
            slot.flush(table);
        }
    }

    /// Charges a pause inside a transaction to the statement that came before it.
    pub fn idle_in_transaction(
        &mut self,
        client: &mut Client,
        after: Query<'_>,
        nanos: u64,
        now: u64,
    ) {
        let Shared { table, sampling, .. } = &*self.shared;
        let mut cache = lock(&self.cache.0);
        let slot = cache.slot(table, &client.scope, after, sampling.is_slow(nanos));
        slot.advance(self.shared.wall_time(now), table);
        slot.count_idle(nanos);
    }

    /// Forgets what the connection was doing. All that it did is counted already.
    pub fn disconnect(&mut self, client: &mut Client, _now: u64) {
        client.loops = Default::default();
        client.last = None;
    }

    pub(crate) fn new(shared: Arc<Shared>, cache: Arc<WorkerCache>, seed: u64) -> Self {
        Self { shared, cache, random: SmallRng::seed_from_u64(seed) }
    }
}
