//! What runs on a worker thread for every call.

mod cache;
mod callers;
mod client;
mod sampling;
mod slot;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU32};
use std::sync::{Arc, Mutex};

use rand::SeedableRng;
use rand::rngs::SmallRng;

pub(crate) use cache::Cache;
pub use client::Client;

use crate::aggregate::ONE_CALL;
use crate::call::{Call, Query};
use crate::lock::lock;
use crate::released;
use crate::requests::{RequestsById, Step};
use crate::table::Table;
use crate::transactions::{Ended, Used};
use callers::Labels;
use client::LastCall;
use sampling::Sampling;
use slot::{Pause, Slot};

/// Counts calls for one thread, in a cache of its own that the registry drains when it is read.
pub struct Recorder {
    shared: Arc<Shared>,
    /// Only a drain contends for this, and holds it just to swap two pointers.
    cache: Arc<WorkerCache>,
    labels: Labels,
    random: SmallRng,
}

/// What all recorders of a registry use.
#[derive(Default)]
pub(crate) struct Shared {
    pub sampling: Sampling,
    pub table: Table,
    pub requests: RequestsById,
    /// A reset or a step of the clock moves it on, which ends all requests.
    pub epoch: AtomicU32,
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
        let Shared { table, sampling, requests, .. } = &*self.shared;
        let (is_slow, started) = (sampling.is_slow(call.nanos), client.start_of(call));
        client.set_tags(call.tags, &mut self.labels);
        let Cache { slots, new_watches } = &mut *lock(&self.cache.0);
        let slot = slots.slot(table, &client.scope, call.query, is_slow);
        slot.advance(call.finished, table);

        let has_failed = call.error.is_some();
        let is_certain = slot.take_first() || is_slow || has_failed;
        let weight = if is_certain { ONE_CALL } else { sampling.draw(&mut self.random) };
        if weight == 0 && sampling.draws_none() {
            slot.count_unseen(call.nanos);
        }
        let (fingerprint, label) = (call.query.fingerprint, &client.label);
        let counts = slot.count_call(label, call, weight);
        let (scope, epoch) = (&client.scope, self.shared.epoch.load(Relaxed));
        let step =
            &mut Step { id: scope.id(fingerprint), call, label, scope, epoch, counts, new_watches };
        match call.request() {
            None => client.request.infer(step),
            Some(key) => {
                client.request.end();
                requests.follow(key, step);
            }
        }
        slot.note_call(label, client.pid, call, started);
        client.last = Some(LastCall { fingerprint, nanos: call.nanos, weight, has_failed });
        if slot.is_due() {
            slot.flush(table);
        }
    }

    #[doc(hidden)]
    pub fn count_batch(&mut self, client: &mut Client, batch: &Call<'_>) {
        let batch = &Call { finished: self.shared.wall_time(batch.finished), ..*batch };
        let Shared { table, sampling, requests, .. } = &*self.shared;
        client.set_tags(batch.tags, &mut self.labels);
        let mut cache = lock(&self.cache.0);
        let slot = cache.slots.slot(table, &client.scope, batch.query, false);
        slot.advance(batch.finished, table);

        slot.count_batch(&client.label, batch);
        let id = client.scope.id(batch.query.fingerprint);
        if let Some(last) = client.last.as_mut().filter(|last| last.fingerprint == id.fingerprint) {
            let before = last.nanos;
            last.nanos = before.saturating_add(batch.nanos);
            last.has_failed |= batch.error.is_some();
            slot.lengthen_call(&client.label, [before, last.nanos], last.weight, batch.finished);
            if last.weight == 0 && sampling.draws_none() {
                slot.count_unseen(batch.nanos);
            }
        }
        let started = client.start_of(batch);
        slot.note_call(&client.label, client.pid, batch, started);
        match batch.request() {
            None => client.request.add_rows(id, batch),
            Some(key) => requests.with(key, |request| request.add_rows(id, batch)),
        }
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
        self.count_idle(client, after, nanos, false, now);
    }

    /// A transaction `is_migration` if it has changed the schema.
    #[doc(hidden)]
    pub fn count_idle(
        &mut self,
        client: &mut Client,
        after: Query<'_>,
        nanos: u64,
        is_migration: bool,
        now: u64,
    ) {
        let (Shared { table, sampling, .. }, now) = (&*self.shared, self.shared.wall_time(now));
        let mut cache = lock(&self.cache.0);
        let slot = cache.slots.slot(table, &client.scope, after, sampling.is_slow(nanos));
        slot.advance(now, table);
        let is_aborted = client.last.as_ref().is_some_and(|last| last.has_failed);
        slot.count_idle(&client.label, Pause { nanos, is_aborted, is_migration }, now);
        client.request.keep_open(now);
        if slot.is_due() {
            slot.flush(table);
        }
    }

    /// Counts an explicit transaction, after its calls. `used` are its distinct statements.
    #[doc(hidden)]
    pub fn count_transaction<'a>(
        &mut self,
        client: &Client,
        ended: &Ended,
        used: impl DoubleEndedIterator<Item = Used<'a>> + Clone,
    ) {
        // It travels with the counts of its last statement, whose slot is at hand.
        let Some(Used { fingerprint, text, .. }) = used.clone().next_back() else { return };
        let last = Query { fingerprint, text, truncated: false, is_select: false };
        let (table, mut cache) = (&self.shared.table, lock(&self.cache.0));
        let slot = cache.slots.slot(table, &client.scope, last, false);
        slot.advance(self.shared.wall_time(ended.finished), table);
        let label = client.transaction_label.as_ref().unwrap_or(&client.label);
        slot.transactions().count(&client.scope, label, ended, used);
        if slot.has_many_transactions() {
            slot.flush(table);
        }
    }

    /// Forgets what the connection was doing. All that it did is counted already.
    pub fn disconnect(&mut self, client: &mut Client, _now: u64) {
        client.request.end();
        client.last = None;
    }

    pub(crate) fn new(shared: Arc<Shared>, cache: Arc<WorkerCache>, seed: u64) -> Self {
        Self { shared, cache, labels: Labels::default(), random: SmallRng::seed_from_u64(seed) }
    }
}
