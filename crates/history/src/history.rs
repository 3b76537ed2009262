use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use pgtally_observe::Work;
use pgtally_stats::internal::{Filter, Finding, Listing, Order, PERIOD, merge_findings};
use pgtally_stats::units::{MILLISECOND, rfc3339};
use pgtally_stats::{Registry, Snapshot, Totals};
use tracing::warn;

use crate::chart::{Chart, ChartBuilder, Split};
use crate::database::Database;
use crate::incidents::{Incident, IncidentKind, Logins, Watch};
use crate::open::{Open, lock};
use crate::period::{Key, Period, Periods, Running};
use crate::settings::Settings;
use crate::span::{Span, floor, parse_time};
use crate::store::{Batch, Event, EventType};
use crate::usage::{Causes, Usage};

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

    /// The statements of a span, without findings. The snapshot says which span it really covers.
    pub fn list(&self, span: Span, filter: &Filter, order: Order, now: u64) -> Listing {
        self.registry.maintain(now);
        let (span, now) = self.present(span, now);
        let database = &mut lock(&self.writer).database;
        let (reset, bound) = (self.reset_for(span), database.settings.span_bound());
        let stored = database.read(|reader| {
            let (periods, mut totals) = (reader.periods(span, reset, u64::MAX)?, Usage::default());
            for period in &periods {
                totals.merge_totals(&reader.totals(period)?);
            }
            Ok((reader.sum(&periods, &reader.matching(filter)?, bound)?, totals, reader.oldest()?))
        });
        let is_unreadable = stored.is_none();
        let (mut sum, mut totals, oldest) = stored.unwrap_or_default();
        for (_, period) in within(&self.open.lock().periods, span, reset) {
            totals.merge_totals(&period.usages.totals());
            sum.merge(period, |s| filter.matches(&s.scope, s.fingerprint, &s.text));
            sum.keep_within(bound);
        }
        if is_unreadable {
            sum.usages.causes.add(Causes::UNREADABLE);
        }

        let mut snapshot = self.snapshot_of(sum, span, oldest, now);
        self.add_gaps(database, &mut snapshot);
        if filter.narrows() {
            snapshot.narrow(filter);
        }
        let totals = if filter.narrows() { snapshot.totals() } else { Totals::new(&totals.sums) };
        Listing::new(snapshot, totals, order)
    }

    /// A snapshot of only the transactions that ended in a span and match.
    pub fn transactions(&self, span: Span, filter: &Filter, now: u64) -> Snapshot {
        self.registry.maintain(now);
        let (span, now) = self.present(span, now);
        let (database, mut sum) = (&mut lock(&self.writer).database, Period::default());
        let reset = self.reset_for(span);
        let stored = database.read(|reader| {
            let periods = reader.periods(span, reset, u64::MAX)?;
            periods.iter().for_each(|period| sum.see(period.first, period.last));
            Ok((reader.transactions(&periods)?, reader.oldest()?))
        });
        if stored.is_none() {
            sum.usages.causes.add(Causes::UNREADABLE);
        }
        let (mut transactions, oldest) = stored.unwrap_or_default();
        for (_, period) in within(&self.open.lock().periods, span, reset) {
            sum.see(period.first, period.last);
            transactions.merge(&period.transactions);
        }
        transactions.retain(filter);
        let mut snapshot = self.snapshot_of(sum, span, oldest, now);
        self.add_gaps(database, &mut snapshot);
        snapshot.set_transactions(transactions);
        snapshot
    }

    /// Traffic and load over a span. The calls that run in `work` count as load already.
    pub fn chart(
        &self,
        span: Span,
        filter: &Filter,
        split: Option<&Split>,
        work: &[Work],
        now: u64,
    ) -> Chart {
        self.registry.maintain(now);
        let (span, now) = self.present(span, now);
        let database = &mut lock(&self.writer).database;
        let reset = self.reset_for(span);
        let oldest = database.read(|reader| reader.oldest());
        let from = self.start_of(span, oldest.flatten());
        let mut chart = ChartBuilder::new(from..span.to.min(now.saturating_add(1)), filter, split);
        let span = Span {
            from: floor(from, chart.step),
            to: span.to.next_multiple_of(chart.step),
            ..span
        };
        if database.read(|reader| chart.add_stored(reader, span, reset)).is_none() {
            chart.causes.add(Causes::UNREADABLE);
        }
        let counts = self.open.lock();
        let mut running = Periods { resets: counts.periods.resets, ..Periods::default() };
        // A source tells of a moment just before or after `now`, where the last point ends.
        for call in counts.running(work) {
            running.add_running(&Running { seen: now, ..call });
        }
        for periods in [&counts.periods, &running] {
            within(periods, span, reset)
                .for_each(|(key, period)| chart.add_open(key.start, period));
        }
        drop(counts);
        let reset = reset.filter(|&reset| reset <= now).unwrap_or(0);
        let earliest = self.start_of(Span { from: reset, ..span }, oldest.flatten());
        let mut covered =
            Snapshot::new(earliest.max(span.from), span.to.min(now), Default::default());
        self.add_gaps(database, &mut covered);
        chart.finish(earliest, now, &covered.partial_causes())
    }

    /// The findings of a span, the most costly first. `current` are the registry's.
    pub fn findings(&self, span: Span, mut current: Vec<Finding>, now: u64) -> Vec<Finding> {
        let (span, _) = self.present(span, now);
        current.retain(|finding| {
            seen(finding).is_some_and(|[first, last]| {
                // Its times are whole milliseconds.
                span.overlaps(first, last + MILLISECOND - 1)
            })
        });
        let stored = lock(&self.writer)
            .database
            .read(|reader| reader.events::<Finding>(EventType::Finding, span));
        for (mut finding, [first, _]) in stored.unwrap_or_default() {
            finding.first_seen = Some(rfc3339(first));
            let is_current = |known: &Finding| subject(known) == subject(&finding);
            if !current.iter().any(is_current) {
                current.push(finding);
            }
        }
        merge_findings(current)
    }

    /// The incidents that overlap a span, newest first.
    pub fn incidents(&self, span: Span, now: u64) -> Vec<Incident> {
        let (span, _) = self.present(span, now);
        let stored = lock(&self.writer)
            .database
            .read(|reader| reader.events::<Incident>(EventType::Incident, span));
        let mut incidents = self.recent_incidents(span);
        for (mut incident, [_, last]) in stored.unwrap_or_default() {
            if !incidents.iter().any(|known| known.subject() == incident.subject()) {
                // The process that watched it has ended.
                incident.ended.get_or_insert_with(|| rfc3339(last));
                incidents.push(incident);
            }
        }
        incidents.sort_by(|a, b| b.started.cmp(&a.started));
        incidents
    }

    /// The same of those that last and the latest others. It touches no disk.
    pub fn recent_incidents(&self, span: Span) -> Vec<Incident> {
        let recent = lock(&self.watch).incidents().into_iter().rev();
        let overlapping = recent.filter(|(incident, [first, last])| {
            span.overlaps(*first, if incident.ended.is_some() { *last } else { u64::MAX })
        });
        overlapping.map(|(incident, _)| incident).collect()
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
            let periods = counts.periods.take_until(if is_last { u64::MAX } else { now });
            let mut running = counts.running(work);
            running.retain(|call| call.started < floor(now, PERIOD));
            let last_reset = counts.periods.resets[1];
            drop(counts);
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

    /// Says where a source missed traffic, in this process or an earlier one.
    fn add_gaps(&self, database: &mut Database, snapshot: &mut Snapshot) {
        let span = Span::between(Some(snapshot.started()), Some(snapshot.taken()));
        let stored = database.read(|reader| reader.events::<String>(EventType::Gap, span));
        stored.iter().flatten().for_each(|(cause, _)| snapshot.add_partial_cause(cause));
        self.registry.add_partial_causes(snapshot);
    }

    /// `sum` is of the periods of `span`, and the snapshot says what they really cover.
    fn snapshot_of(&self, sum: Period, span: Span, oldest: Option<u64>, now: u64) -> Snapshot {
        let taken = span.to.min(now).max(sum.last);
        let reset = self.reset_for(span).filter(|&reset| reset <= now).unwrap_or(0);
        let started = self.start_of(span, oldest).min(sum.first).max(reset).min(taken);
        sum.into_snapshot(started, taken, self.registry.fingerprint_version())
    }

    /// `span` without what a reset hides, or a clock that was set back has left in the future, and
    /// the system's time.
    fn present(&self, span: Span, now: u64) -> (Span, u64) {
        let now = self.registry.wall_time(now);
        let reset = self.reset_for(span).filter(|&reset| reset <= now).unwrap_or(0);
        (Span { from: span.from.max(reset), to: span.to.min(now + PERIOD), ..span }, now)
    }

    /// The reset that a period must follow to count for `span`.
    fn reset_for(&self, span: Span) -> Option<u64> {
        span.stops_at_reset.then(|| self.open.lock().periods.resets[1])
    }

    /// Where `span` begins, or history if that is later.
    fn start_of(&self, span: Span, oldest_stored: Option<u64>) -> u64 {
        let known_since = oldest_stored.unwrap_or(u64::MAX).min(self.known_since.load(Relaxed));
        span.from.max(known_since)
    }
}

fn within(
    periods: &Periods,
    span: Span,
    reset: Option<u64>,
) -> impl Iterator<Item = (&Key, &Period)> {
    periods.by_key.iter().filter(move |(key, period)| {
        reset.is_none_or(|reset| reset == key.reset) && span.overlaps(period.first, period.last)
    })
}

fn subject(finding: &Finding) -> String {
    let (kind, fingerprint, parent, scope) = finding.subject();
    format!("{kind} {fingerprint} {:?} {scope:?}", parent.map(|parent| parent.to_string()))
}

fn seen(finding: &Finding) -> Option<[u64; 2]> {
    Some([parse_time(finding.first_seen.as_ref()?)?, parse_time(finding.last_seen.as_ref()?)?])
}
