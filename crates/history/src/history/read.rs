//! Answers about a span, from the store and from the periods that are not written yet.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use pgtally_observe::Work;
use pgtally_stats::internal::{Filter, Finding, Id, Listing, Order, PERIOD, Top, merge_findings};
use pgtally_stats::units::{MILLISECOND, rfc3339};
use pgtally_stats::{Snapshot, Totals};

use super::{History, seen, subject};
use crate::chart::{Chart, ChartBuilder, Split};
use crate::database::Database;
use crate::incidents::Incident;
use crate::open::lock;
use crate::period::{Key, Period, Periods, Running, Statement};
use crate::span::{Span, floor};
use crate::store::{Detail, EventType};
use crate::usage::{Causes, Usage};

/// A longer list gains little from finding its statements first.
const MAX_LEADERS: usize = 250;

/// The statements that a list will have, and how many match.
struct Leaders {
    statements: HashMap<Id, Statement>,
    matched: usize,
}

impl History {
    /// The statements of a span, without findings. The snapshot says which span it really covers.
    pub fn list(&self, span: Span, filter: &Filter, order: Order, now: u64) -> Listing {
        self.registry.maintain(now);
        let (span, now) = self.present(span, now);
        let database = &mut lock(&self.writer).database;
        let (reset, bound) = (self.reset_for(span), database.settings.span_bound());
        let leaders = self.leaders(database, span, filter, order);
        let stored = database.read(|reader| {
            let (periods, mut totals) = (reader.periods(span, reset, u64::MAX)?, Usage::default());
            for period in &periods {
                totals.merge_totals(&reader.totals(period)?);
            }
            let matching = match &leaders {
                Some(leaders) => reader.exactly(leaders.statements.values())?,
                None => reader.matching(filter)?,
            };
            Ok((reader.sum(&periods, &matching, Detail::All, bound)?, totals, reader.oldest()?))
        });
        let is_unreadable = stored.is_none();
        let (mut sum, mut totals, oldest) = stored.unwrap_or_default();
        for (_, period) in within(&self.open.lock().periods, span, reset) {
            totals.merge_totals(&period.usages.totals());
            sum.merge(period, |s| match &leaders {
                Some(leaders) => leaders.statements.contains_key(&s.id()),
                None => filter.matches(&s.scope, s.fingerprint, &s.text),
            });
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
        let mut listing = Listing::new(snapshot, totals, order);
        listing.matched = leaders.map_or(listing.matched, |leaders| leaders.matched);
        listing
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

    /// Finds a short list's statements by their plain sums, so that only their histograms and
    /// callers need to be unpacked.
    fn leaders(
        &self,
        database: &mut Database,
        span: Span,
        filter: &Filter,
        order: Order,
    ) -> Option<Leaders> {
        if !order.is_by_plain_sums || order.limit > MAX_LEADERS || filter.narrows() {
            return None;
        }
        let (reset, bound) = (self.reset_for(span), database.settings.span_bound());
        let mut sum = database.read(|reader| {
            let periods = reader.periods(span, reset, u64::MAX)?;
            reader.sum(&periods, &reader.matching(filter)?, Detail::Columns, bound)
        })?;
        for (_, period) in within(&self.open.lock().periods, span, reset) {
            sum.merge(period, |s| filter.matches(&s.scope, s.fingerprint, &s.text));
            sum.keep_within(bound);
        }
        // Older fingerprints are regrouped, and what is past the bound moves to `other`.
        let version = self.registry.fingerprint_version();
        let is_older = |statement: &Statement| statement.version.is_some_and(|own| own < version);
        if sum.usages.causes != Causes::default() || sum.statements.values().any(is_older) {
            return None;
        }
        let (mut top, mut matched) = (Top::new(order), 0);
        for (&id, usage) in sum.usages.rows.iter().filter(|(_, usage)| !usage.sums.is_empty()) {
            top.offer(id, &usage.sums);
            matched += 1;
        }
        let statements = top.ids().filter_map(|id| sum.statements.remove_entry(&id)).collect();
        Some(Leaders { statements, matched })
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
