//! What is written when, and how it passes to a successor.

mod read;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use pgtally_observe::Work;
use pgtally_stats::Registry;
use pgtally_stats::internal::{Finding, PERIOD};
use tracing::warn;

use crate::database::Database;
use crate::incidents::{IncidentKind, Logins, Watch};
use crate::open::{Open, lock};
use crate::period::Key;
use crate::settings::Settings;
use crate::span::{floor, parse_time};
use crate::store::{Batch, Event, EventType};

/// The past of one registry.
pub struct History {
    registry: Arc<Registry>,
    /// From when on all that this process counted is still there.
    known_since: AtomicU64,
    open: Arc<Open>,
    /// Taken before `open`, and held while counts move from there to the store, so that a reader
    /// sees each once.
    writer: Mutex<Writer>,
    problem: Arc<Mutex<Option<String>>>,
    watch: Mutex<Watch>,
    is_closed: AtomicBool,
}

struct Writer {
    database: Database,
    /// The open period at the last attempt.
    tried: Option<Key>,
    /// What the last write stored, which need not be stored again.
    events: Vec<Event>,
    findings: Vec<Event>,
}

impl History {
    /// Keeps what `registry` counts from now on. The file is opened by the first [`Self::write`].
    pub fn new(registry: &Arc<Registry>, settings: Settings, now: u64) -> History {
        let (open, problem) = (Arc::<Open>::default(), Arc::default());
        open.lock().periods.bound = settings.period_bound();
        registry.subscribe(open.clone());
        let database = Database::new(settings, Arc::clone(&open), Arc::clone(&problem));
        let writer = Writer { database, tried: None, events: Vec::new(), findings: Vec::new() };
        let known_since = registry.wall_time(now).into();
        let (registry, writer) = (Arc::clone(registry), Mutex::new(writer));
        History {
            registry,
            known_since,
            open,
            writer,
            problem,
            watch: Mutex::default(),
            is_closed: false.into(),
        }
    }

    /// It waits for a write that is under way. Another path takes effect with the next.
    pub fn configure(&self, settings: Settings) {
        let writer = &mut *lock(&self.writer);
        self.open.lock().periods.bound = settings.period_bound();
        if writer.database.settings != settings {
            (writer.database.settings, writer.tried) = (settings, None);
            writer.events.clear();
        }
    }

    /// Opens, updates and ends incidents. It touches no disk.
    pub fn watch(&self, work: &[Work], logins: &[Logins], now: u64) {
        if !self.is_closed.load(Relaxed) {
            lock(&self.watch).update(&self.registry, work, logins, self.registry.wall_time(now));
        }
    }

    /// Stores the periods that have ended, and incidents that have changed.
    pub fn write(&self, work: &[Work], now: u64) {
        self.store(work, now, false);
    }

    /// Stores everything and closes the file. Later writes do nothing.
    pub fn close(&self, now: u64) {
        self.store(&[], now, true);
    }

    /// Closes, and returns what a successor cannot find in the file, for [`Self::take_over`].
    pub fn hand_over(&self, now: u64) -> Vec<u8> {
        self.close(now);
        let busy_nanos = self.open.lock().busy_nanos.clone();
        let state = (self.known_since.load(Relaxed), busy_nanos, &*lock(&self.watch));
        // JSON on one line, and then the database if it is in memory.
        let mut bytes = serde_json::to_vec(&state).expect("all keys are strings");
        bytes.push(b'\n');
        bytes.extend(lock(&self.writer).database.image());
        bytes
    }

    /// Goes on from a predecessor's [`Self::hand_over`]. Call it before anything is counted.
    /// Nothing is written until [`Self::resume`].
    /// What cannot be read costs open incidents or history in memory, and is logged.
    pub fn take_over(&self, bytes: &[u8]) {
        self.is_closed.store(true, Relaxed);
        let mut parts = bytes.splitn(2, |&byte| byte == b'\n');
        match serde_json::from_slice(parts.next().unwrap_or_default()) {
            Ok((known_since, busy_nanos, watch)) => {
                self.known_since.store(known_since, Relaxed);
                self.open.lock().busy_nanos = busy_nanos;
                *lock(&self.watch) = watch;
            }
            Err(error) => warn!(%error, "the open incidents of the old process cannot be read"),
        }
        if let Err(error) = lock(&self.writer).database.take_image(parts.next().unwrap_or_default())
        {
            warn!(%error, "the history of the old process cannot be read");
        }
    }

    /// After an upgrade, for the process that goes on.
    pub fn resume(&self, now: u64) {
        lock(&self.writer).tried = None;
        self.is_closed.store(false, Relaxed);
        self.write(&[], now);
    }

    /// Why the last write failed, if it did.
    pub fn problem(&self) -> Option<String> {
        lock(&self.problem).clone()
    }

    /// For each upstream, the nanoseconds that calls have run since the start, finished or not.
    pub fn busy_nanos(&self, work: &[Work]) -> BTreeMap<Box<str>, u64> {
        self.open.lock().busy_nanos(work)
    }

    /// How many incidents have opened since the start.
    pub fn opened_incidents(&self, upstream: &str, kind: IncidentKind) -> u64 {
        lock(&self.watch).opened(upstream, kind)
    }

    /// Stores all that is not stored yet as periods of `length`, to fill a file for a benchmark.
    #[doc(hidden)]
    pub fn write_as(&self, length: u64, now: u64) -> bool {
        self.registry.maintain(now);
        let database = &mut lock(&self.writer).database;
        let periods = &std::mem::take(&mut self.open.lock().periods.by_key);
        let batch = Batch {
            periods,
            length,
            running: &[],
            events: &[],
            last_reset: 0,
            version: self.registry.fingerprint_version(),
        };
        database.write(|store, settings| {
            store.write(&batch, settings, now).and_then(|()| store.trim(settings, now).map(drop))
        })
    }

    fn store(&self, work: &[Work], process_time: u64, is_last: bool) {
        let now = self.registry.wall_time(process_time);
        self.known_since.fetch_min(now, Relaxed);
        let incidents = lock(&self.watch).incidents().into_iter();
        let mut events: Vec<_> = incidents
            .map(|(i, seen)| Event::new(EventType::Incident, i.subject(), seen, &i))
            .collect();
        let writer = &mut *lock(&self.writer);
        let key =
            |open: &Open| Key { start: floor(now, PERIOD), reset: open.lock().periods.resets[1] };
        let is_due = is_last || writer.tried != Some(key(&self.open));
        let has_news =
            events.iter().any(|event| !writer.events.contains(event)) && self.problem().is_none();
        if self.is_closed.load(Relaxed) || !is_due && !has_news {
            return;
        }
        if is_due {
            let findings = self.registry.all_findings(process_time).into_iter();
            let event =
                |f: Finding| Some(Event::new(EventType::Finding, subject(&f), seen(&f)?, &f));
            writer.findings = findings.filter_map(event).collect();
        }
        events.extend(writer.findings.iter().cloned());
        let gaps = self.registry.latest_partial_marks().into_iter();
        events.extend(gaps.map(|(why, seen)| Event::new(EventType::Gap, why.clone(), seen, &why)));
        let news: Vec<_> =
            events.iter().filter(|event| !writer.events.contains(event)).cloned().collect();

        writer.database.write(|store, settings| {
            let mut counts = self.open.lock();
            let mut periods = counts.periods.take_until(if is_last { u64::MAX } else { now });
            let mut running = counts.running(work);
            running.retain(|call| call.started < floor(now, PERIOD));
            let last_reset = counts.periods.resets[1];
            drop(counts);
            if settings.path.is_none() {
                periods.values_mut().for_each(|one| one.thin_if_flooded(settings.period_bound()));
            }
            let batch = Batch {
                periods: &periods,
                length: PERIOD,
                running: &running,
                events: &news,
                last_reset,
                version: self.registry.fingerprint_version(),
            };
            if let Err(error) = store.write(&batch, settings, now) {
                self.open.lock().periods.put_back(periods);
                // A full disk may have room again once old periods are gone.
                let _told_by_the_write = store.trim(settings, now);
                return Err(error);
            }
            writer.events = events;
            self.known_since.fetch_max(store.trim(settings, now)?, Relaxed);
            Ok(())
        });
        if std::mem::take(&mut writer.database.was_replaced) {
            self.known_since.fetch_max(floor(now, PERIOD), Relaxed);
        }
        writer.tried = Some(key(&self.open));
        if is_last {
            self.is_closed.store(true, Relaxed);
            writer.database.close();
        }
    }
}

fn subject(finding: &Finding) -> String {
    let (kind, fingerprint, parent, scope) = finding.subject();
    format!("{kind} {fingerprint} {:?} {scope:?}", parent.map(|parent| parent.to_string()))
}

fn seen(finding: &Finding) -> Option<[u64; 2]> {
    Some([parse_time(finding.first_seen.as_ref()?)?, parse_time(finding.last_seen.as_ref()?)?])
}
