mod findings;
mod lists;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, RwLock};
use std::time::Duration;
use std::{fmt, mem};

use pgtally_sql::FingerprintVersion;

use self::findings::Adopted;
use crate::aggregate::Aggregate;
use crate::delta::{Delta, Subscriber};
use crate::filter::Filter;
use crate::hot::{Cache, Client, Recorder, Shared, WorkerCache};
use crate::lock::lock;
use crate::partial::Partial;
use crate::released;
use crate::requests::Watches;
use crate::scope::{Id, Scope};
use crate::series::{Exporter, HandedSeries, Series, TagSeries};
use crate::settings::Settings;
use crate::snapshot::{Latency, Order, Snapshot};
use crate::timeline::Timeline;
use crate::transactions::Transactions;
use crate::units::{HOUR, MINUTE, decay, nanos};

/// An entry's recent cost halves in this time.
const RECENT_COST_HALF_LIFE: u64 = 10 * MINUTE;
/// It also shrinks with each eviction, so that new entries can displace old ones however fast they come.
const EVICTION_DECAY: f64 = 0.9;

const THINNED: &str =
    "The last hour did not fit its memory, so the lightest statements are counted as other.";

/// All statistics of a process.
///
/// Reading takes a lock and up to milliseconds, so it does not belong on a thread that relays.
/// Workers never wait for that lock.
pub struct Registry {
    shared: Arc<Shared>,
    caches: Mutex<Vec<Arc<WorkerCache>>>,
    state: Mutex<State>,
    /// Readers share it while they go through the entries without `state`. Eviction and a reset
    /// need it alone, since they would make a reader count calls twice or not at all.
    removal: RwLock<()>,
    partial: Mutex<Partial>,
    fingerprint_version: Mutex<FingerprintVersion>,
}

/// What only readers and maintenance touch.
#[derive(Default)]
struct State {
    started: u64,
    /// The latest time that a caller or a call has told.
    now: u64,
    /// Empty, to be swapped for a worker's.
    spare_cache: Cache,
    has_just_evicted: bool,
    evictions: u64,
    other: Aggregate,
    transactions: Transactions,
    watches: Watches,
    exporter: Exporter,
    timeline: Timeline,
    subscribers: Vec<Arc<dyn Subscriber>>,
    adopted: Adopted,
}

impl Registry {
    /// Starts counting at `now`.
    pub fn new(settings: released::Settings, now: u64) -> Arc<Registry> {
        let registry = Arc::new(Self {
            shared: Arc::default(),
            caches: Mutex::default(),
            removal: RwLock::default(),
            partial: Mutex::default(),
            fingerprint_version: Mutex::default(),
            state: Mutex::new(State {
                started: now,
                now,
                timeline: Timeline::new(now),
                ..State::default()
            }),
        });
        registry.configure(settings);
        registry
    }

    /// Applies new settings to all later calls. No count is lost.
    pub fn configure(&self, settings: released::Settings) {
        let settings = Settings::from(settings);
        let mut state = self.gather(0);
        self.shared.sampling.configure(&settings);
        self.shared.table.configure(&settings);
        state.exporter.configure(&settings);
    }

    /// Says which version of fingerprints the calls have, if not the newest. Snapshots record it,
    /// and [`Self::restore`] brings an older one to it.
    pub fn set_fingerprint_version(&self, version: FingerprintVersion) {
        *lock(&self.fingerprint_version) = version;
    }

    #[doc(hidden)]
    pub fn fingerprint_version(&self) -> FingerprintVersion {
        *lock(&self.fingerprint_version)
    }

    /// Makes an upstream's series exist before its first call.
    pub fn add_upstream(&self, name: &str) {
        lock(&self.state).exporter.add_upstream(name);
    }

    /// A recorder for one thread, which samples by `seed`. Its counts outlive it.
    pub fn recorder(self: &Arc<Self>, seed: u64) -> Recorder {
        let cache = Arc::<WorkerCache>::default();
        lock(&self.caches).push(Arc::clone(&cache));
        Recorder::new(Arc::clone(&self.shared), cache, seed)
    }

    /// The state of one connection.
    pub fn client(&self, upstream: &str, database: &str, user: &str) -> Client {
        Client::new(Scope::new(upstream, database, user))
    }

    /// Says that a source has just missed traffic. `cause` is a sentence for the figures' readers.
    #[doc(hidden)]
    pub fn mark_partial(&self, cause: &str, now: u64) {
        lock(&self.partial).mark(cause, self.wall_time(now));
    }

    /// Gives a snapshot the causes that were marked in its span.
    #[doc(hidden)]
    pub fn add_partial_causes(&self, snapshot: &mut Snapshot) {
        let partial = lock(&self.partial);
        let causes = partial.causes(snapshot.started(), snapshot.taken());
        causes.for_each(|cause| snapshot.add_partial_cause(cause));
    }

    /// The latest times at which each cause was marked, for a subscriber to store.
    #[doc(hidden)]
    pub fn latest_partial_marks(&self) -> Vec<(String, [u64; 2])> {
        lock(&self.partial).latest()
    }

    /// Evicts, and moves series and history on. Call it whenever [`Self::wait_for_work`] returns.
    pub fn maintain(&self, now: u64) {
        drop(self.gather(now));
    }

    /// The system's time at `now`. Callers give times that never jump, and results have this one.
    #[doc(hidden)]
    pub fn wall_time(&self, now: u64) -> u64 {
        self.shared.wall_time(now)
    }

    /// Follows a system clock that was set, and now shows `wall_time`.
    #[doc(hidden)]
    pub fn set_wall_time(&self, wall_time: u64, now: u64) {
        self.shared.clock_offset.store(wall_time.wrapping_sub(now).cast_signed(), Relaxed);
        let mut state = self.gather(now);
        if wall_time < state.now {
            (state.now, state.started) = (wall_time, state.started.min(wall_time));
            state.timeline = Timeline::new(wall_time);
            self.shared.table.clamp_times(wall_time);
            self.shared.epoch.fetch_add(1, Relaxed);
        }
    }

    /// Blocks until eviction is due, [`Self::wake`] is called or `timeout` has passed.
    pub fn wait_for_work(&self, timeout: Duration) {
        self.shared.table.capacity.wait(timeout);
    }

    /// Ends the current or the next [`Self::wait_for_work`].
    pub fn wake(&self) {
        self.shared.table.capacity.wake();
    }

    /// Everything since the start or the last reset.
    pub fn snapshot(&self, now: u64) -> Snapshot {
        self.select(&Default::default(), now)
    }

    /// A snapshot of only the entries that match.
    pub fn select(&self, filter: &released::Filter, now: u64) -> Snapshot {
        let filter = &filter.clone().into();
        let mut snapshot = self.list(filter, Order::default(), now).snapshot;
        snapshot.set_findings(self.find());
        snapshot.transactions = lock(&self.state).transactions.clone();
        snapshot.narrow(filter);
        snapshot
    }

    /// What happened in about the last `window`. [`Snapshot::started`] tells how far back it goes.
    pub fn since(&self, window: Duration, now: u64) -> Snapshot {
        let (state, now) = (self.gather(now), self.wall_time(now));
        let cutoff = now.saturating_sub(nanos(window).min(HOUR)).max(state.timeline.started());
        let recent = state.timeline.since(cutoff);
        let mut snapshot = Snapshot::new(recent.started, now, recent.other);
        snapshot.fingerprint_version = *lock(&self.fingerprint_version);
        for (id, sums) in recent.entries {
            self.shared
                .table
                .read(id, |entry| snapshot.add_entry(&entry.scope, entry.query(id), sums));
        }
        drop(state);
        self.add_partial_causes(&mut snapshot);
        if recent.is_thinned {
            snapshot.add_partial_cause(THINNED);
        }
        snapshot.set_findings(self.find());
        snapshot.drop_stray_findings();
        snapshot
    }

    /// The last hour of the entries that match, added up. The default filter gives all traffic.
    pub fn history(&self, filter: &released::Filter, now: u64) -> released::History {
        let (filter, state) = (Filter::from(filter.clone()), self.gather(now));
        let ids = (filter != Filter::default()).then(|| Vec::from_iter(self.search(&filter)));
        released::History::new(state.timeline.history(ids.as_deref(), state.now))
    }

    /// The text of an entry and the time that its fastest tenth of calls stayed under, then its
    /// median, as of the last read.
    #[doc(hidden)]
    pub fn usual(&self, id: Id) -> Option<(Arc<str>, [u64; 2])> {
        let usual = self.shared.table.read(id, |entry| {
            let latency = Latency::new(&entry.total);
            let times = [0.1, 0.5].map(|share| latency.quantile(share));
            (entry.total.counters.calls > 0).then(|| (Arc::clone(&entry.text), times))
        });
        usual.flatten()
    }

    /// Tells `subscriber` of all that is counted from now on. [`Self::since`] then keeps only the
    /// totals that findings need, since the subscriber keeps the history.
    #[doc(hidden)]
    pub fn subscribe(&self, subscriber: Arc<dyn Subscriber>) {
        lock(&self.state).subscribers.push(subscriber);
    }

    /// Counts what the subscriber of another registry was told, in entries, series and history.
    #[doc(hidden)]
    pub fn absorb(&self, deltas: Vec<Delta>) {
        deltas.into_iter().for_each(|delta| self.shared.table.absorb(delta));
    }

    /// Gives the entries and the series for another process to go on from. `backlog` is told of
    /// all that they lack, in place of the subscribers, which are returned.
    #[doc(hidden)]
    pub fn hand_over(
        &self,
        backlog: Arc<dyn Subscriber>,
        now: u64,
    ) -> (Snapshot, HandedSeries, Vec<Arc<dyn Subscriber>>) {
        let mut state = self.gather(now);
        let mut snapshot = Snapshot::new(state.started, self.wall_time(now), state.other.clone());
        snapshot.fingerprint_version = *lock(&self.fingerprint_version);
        self.shared.table.for_each(|id, entry| {
            snapshot.add_entry(&entry.scope, entry.query(id), entry.total.clone())
        });
        snapshot.transactions = state.transactions.clone();
        let series = state.exporter.hand_over(state.evictions);
        let subscribers = mem::replace(&mut state.subscribers, vec![backlog]);
        drop(state);
        self.add_partial_causes(&mut snapshot);
        snapshot.set_findings(self.find());
        (snapshot, series, subscribers)
    }

    /// Undoes [`Self::hand_over`]. `missed` takes what the backlog was told.
    #[doc(hidden)]
    pub fn take_back(
        &self,
        subscribers: Vec<Arc<dyn Subscriber>>,
        missed: impl FnOnce() -> Vec<Delta>,
    ) {
        let mut state = lock(&self.state);
        let missed = missed();
        subscribers.iter().for_each(|subscriber| subscriber.count(&missed));
        state.subscribers = subscribers;
    }

    /// Goes on from another process's [`Self::hand_over`]. [`Self::configure`] must follow.
    #[doc(hidden)]
    pub fn take_over(&self, snapshot: Snapshot, series: HandedSeries, now: u64) {
        let mut state = self.gather(now);
        let now = state.now;
        state.evictions = series.evictions;
        state.exporter.take_over(series, now);
        drop(state);
        self.restore(snapshot);
    }

    /// Forgets entries, history and findings. Series go on as they were.
    pub fn reset(&self, now: u64) {
        let (mut state, now) = (self.gather(now), self.wall_time(now));
        let _alone = self.removal.write();
        self.shared.table.clear();
        state.subscribers.iter().for_each(|subscriber| subscriber.reset(now));
        state.started = now;
        (state.other, state.transactions) = Default::default();
        state.watches.clear();
        self.shared.epoch.fetch_add(1, Relaxed);
        state.timeline = Timeline::new(now);
        state.adopted = Adopted::default();
    }

    /// Adds a snapshot to the entries. Series and history count only what this process sees.
    pub fn restore(&self, mut snapshot: Snapshot) {
        snapshot.upgrade(*lock(&self.fingerprint_version));
        let mut state = lock(&self.state);
        if snapshot.taken() > 0 {
            state.started = state.started.min(snapshot.started());
        }
        state.adopted.set(None, snapshot.all_findings().to_vec(), snapshot.taken());
        snapshot
            .partial_causes
            .iter()
            .for_each(|cause| lock(&self.partial).mark(cause, snapshot.taken()));
        state.transactions.merge(&snapshot.transactions);
        snapshot.restore_into(&self.shared.table, &mut state.other);
        self.evict(&mut state);
    }

    /// The series for one answer to Prometheus. Each call moves new series on from zero, so every
    /// result must be shown.
    pub fn scrape(&self) -> Series {
        self.scrape_with_tags().0
    }

    #[doc(hidden)]
    pub fn scrape_with_tags(&self) -> (Series, Vec<TagSeries>) {
        let mut state = self.gather(0);
        let (used, (series, tags)) = (self.shared.table.capacity.used(), state.exporter.scrape());
        let (entries, text_bytes) = (used.entries as u64, used.text_bytes as u64);
        (Series { entries, text_bytes, evictions: state.evictions, ..series }, tags)
    }

    /// Brings entries, series and history up to date with every call recorded so far.
    fn gather(&self, now: u64) -> MutexGuard<'_, State> {
        let now = if now == 0 { 0 } else { self.wall_time(now) };
        let mut guard = lock(&self.state);
        let state = &mut *guard;
        self.drain(&mut state.spare_cache);

        let by_time = decay(now.saturating_sub(state.now), RECENT_COST_HALF_LIFE);
        let by_eviction = if state.has_just_evicted { EVICTION_DECAY } else { 1.0 };
        let mut deltas = self.shared.table.sweep(by_time * by_eviction);
        // Free series go to those that came first.
        deltas.sort_unstable_by_key(|delta| (delta.pending.sums.counters.first_seen, delta.id));
        let seen = deltas.iter().map(|delta| delta.pending.sums.counters.last_seen);
        state.now = seen.fold(state.now.max(now), u64::max);

        state.exporter.count(&deltas, state.now);
        state.subscribers.iter().for_each(|subscriber| subscriber.count(&deltas));
        for mut delta in deltas {
            if delta.text.is_none() {
                state.other.merge_totals_and_callers(&delta.pending.sums);
            }
            if let Some(ended) = &delta.pending.transactions {
                state.transactions.merge(ended);
            }
            if !state.subscribers.is_empty() {
                let whole = mem::take(&mut delta.pending.sums);
                delta.pending.sums.merge_totals(&whole);
            }
            state.timeline.count(delta);
        }
        state.timeline.advance(state.now);
        state.watches.collect(&mut state.spare_cache.new_watches, state.now);
        self.evict(state);
        guard
    }

    fn drain(&self, spare: &mut Cache) {
        let mut caches = Vec::new();
        lock(&self.caches).retain(|cache| {
            // Asked before the drain, since a recorder may count until it is dropped.
            let has_recorder = Arc::strong_count(cache) > 1;
            caches.push(Arc::clone(cache));
            has_recorder
        });
        for cache in caches {
            let mut cache = lock(&cache.0);
            mem::swap(&mut cache.slots, &mut spare.slots);
            spare.new_watches.append(&mut cache.new_watches);
            drop(cache);
            spare.slots.drain(&self.shared.table);
        }
    }

    fn evict(&self, state: &mut State) {
        // While a reader goes through the entries, the table grows into its slack.
        let evicted =
            self.removal.try_write().map_or(Vec::new(), |_alone| self.shared.table.evict());
        state.evictions += evicted.len() as u64;
        state.has_just_evicted = !evicted.is_empty();
        for (id, entry) in evicted {
            state.other.merge_totals_and_callers(&entry.total);
            state.timeline.evict(id, entry.total.counters.first_seen, state.now);
        }
        self.shared.table.trim_callers(&mut state.other.callers, state.now);
        self.shared.table.capacity.eviction_done();
    }
}

// The first release was, and all that it holds is behind locks that outlive a panic.
impl std::panic::UnwindSafe for Registry {}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registry")
            .field("used", &self.shared.table.capacity.used())
            .finish_non_exhaustive()
    }
}
