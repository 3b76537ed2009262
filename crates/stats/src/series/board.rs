use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem;
use std::sync::Arc;

use pgtally_sql::Fingerprint;

use super::flow::{CallerFlow, Flow};
use super::slots::{Slots, defence};
use super::{CallerSeries, Series, StatementSeries};
use crate::scope::{Id, Scope, shortened};
use crate::settings::Settings;
use crate::table::Delta;
use crate::tally::{Label, ONE_CALL, Tally, add};
use crate::units::{MILLISECOND, seconds};

const OTHER: &str = "other";
const MAX_INFO_BYTES: usize = 512;
/// In the contest for series, a call matters as much as this much time.
const LOAD_PER_CALL: u64 = MILLISECOND / 10;

/// All series, with what each showed last and what it has counted since.
#[derive(Default)]
pub(crate) struct Board {
    pins: HashSet<Fingerprint>,
    max_histograms: usize,
    /// At rate 0 no sample stands for the ordinary calls, so their caller is `other`.
    samples_nothing: bool,
    has_been_scraped: bool,
    upstreams: BTreeMap<Box<str>, Upstream>,
    statements: Slots<Id, StatementSlot>,
    callers: Slots<CallerKey, CallerSlot>,
    /// Kept apart from the slots, so that a series that lost its slot and won it back between two
    /// scrapes goes on from where it was.
    shown_statements: HashMap<Id, Flow>,
    shown_callers: HashMap<CallerKey, CallerFlow>,
}

/// An upstream's fingerprint, and a label's hash.
type CallerKey = (Id, u64);

#[derive(Default)]
struct Upstream {
    calls: u64,
    other: Flow,
    other_callers: CallerFlow,
    shown: Option<(Flow, CallerFlow)>,
}

struct StatementSlot {
    scope: Arc<Scope>,
    text: String,
    pending: Flow,
}

struct CallerSlot {
    scope: Arc<Scope>,
    label: Arc<Label>,
    pending: CallerFlow,
}

impl Board {
    pub fn configure(&mut self, settings: &Settings) {
        self.pins = settings.pin.iter().copied().collect();
        self.max_histograms = settings.max_histograms;
        self.samples_nothing = settings.sample_rate <= 0.0;
        self.statements
            .configure(settings.max_statements, |id| self.pins.contains(&id.fingerprint));
        self.callers.configure(settings.max_statements, |_| false);
        self.unseat_stray_callers();
        self.settle_losses();
    }

    pub fn add_upstream(&mut self, name: &str) {
        upstream(&mut self.upstreams, name);
    }

    /// Counts a sweep's deltas, which are in the order that their first calls came.
    pub fn count(&mut self, deltas: &[Delta], now: u64) {
        self.statements.advance(now);
        self.callers.advance(now);
        self.count_statements(deltas);
        self.unseat_stray_callers();
        self.count_callers(deltas);
        self.settle_losses();
    }

    pub fn scrape(&mut self) -> Series {
        let is_first = !mem::replace(&mut self.has_been_scraped, true);
        let mut series = Series::default();
        self.show_statements(&mut series, is_first);
        self.show_callers(&mut series, is_first);
        self.show_upstreams(&mut series, is_first);
        series
    }

    fn count_statements(&mut self, deltas: &[Delta]) {
        let claims = deltas.iter().map(|d| (d.id, d.fresh.tally.counters.load(LOAD_PER_CALL), d));
        for (id, load, Delta { scope, text, fresh, .. }) in self.statements.in_turn(claims) {
            let upstream = upstream(&mut self.upstreams, &scope.upstream);
            add(&mut upstream.calls, fresh.tally.counters.calls);
            let slot = text.as_ref().and_then(|text| {
                let is_pinned = self.pins.contains(&id.fingerprint);
                self.statements.claim(id, load, is_pinned, || StatementSlot {
                    scope: Arc::clone(scope),
                    text: shortened(text, MAX_INFO_BYTES).into_owned(),
                    pending: Flow::default(),
                })
            });
            slot.map_or(&mut upstream.other, |slot| &mut slot.pending).count(fresh);
        }
    }

    /// Only the callers of a statement that has a series can have one.
    fn count_callers(&mut self, deltas: &[Delta]) {
        let mut claims = Vec::new();
        for Delta { id, scope, fresh, .. } in deltas {
            let Tally { counters, callers, .. } = &fresh.tally;
            let other = &mut upstream(&mut self.upstreams, &scope.upstream).other_callers;
            if self.samples_nothing {
                other.add(CallerFlow {
                    weight: counters
                        .calls
                        .saturating_mul(ONE_CALL)
                        .saturating_sub(callers.weight()),
                    nanos: counters.nanos.saturating_sub(callers.nanos()),
                });
            }
            if !self.statements.holders.contains_key(id) {
                other.add(CallerFlow { weight: callers.weight(), nanos: callers.nanos() });
                continue;
            }
            other.add(CallerFlow { weight: callers.other_weight, nanos: callers.other_nanos });
            claims.extend(callers.listed.iter().map(|share| {
                let key = (scope.upstream_id(id.fingerprint), share.label.hash);
                let calls = share.weight as f64 / ONE_CALL as f64;
                (key, share.nanos as f64 + calls * LOAD_PER_CALL as f64, (scope, share))
            }));
        }
        for (key, load, (scope, share)) in self.callers.in_turn(claims.into_iter()) {
            let slot = self.callers.claim(key, load, false, || CallerSlot {
                scope: Arc::clone(scope),
                label: Arc::clone(&share.label),
                pending: CallerFlow::default(),
            });
            let other = &mut upstream(&mut self.upstreams, &scope.upstream).other_callers;
            let pending = slot.map_or(other, |slot| &mut slot.pending);
            pending.add(CallerFlow { weight: share.weight, nanos: share.nanos });
        }
    }

    /// A caller's series ends with its statement's, whose text it needs.
    fn unseat_stray_callers(&mut self) {
        if self.statements.lost.is_empty() {
            return;
        }
        let holders = self.statements.holders.iter();
        let seated: HashSet<_> =
            holders.map(|(id, holder)| holder.value.scope.upstream_id(id.fingerprint)).collect();
        self.callers.retain(|(statement, _)| seated.contains(statement));
    }

    fn show_statements(&mut self, series: &mut Series, is_first: bool) {
        let with_buckets = self.choose_histograms();
        let mut before = mem::take(&mut self.shown_statements);
        let mut info = BTreeMap::new();
        for (id, holder) in &mut self.statements.holders {
            let StatementSlot { scope, text, pending } = &mut holder.value;
            let shown = pending.reveal(before.remove(id), with_buckets.contains(id), is_first);
            series.statements.push(StatementSeries {
                database: scope.database.to_string(),
                user: scope.user.to_string(),
                ..statement_series(&scope.upstream, id.fingerprint.to_string(), &shown)
            });
            info.entry(id.fingerprint).or_insert_with(|| text.clone());
            self.shown_statements.insert(*id, shown);
        }
        series.info = info.into_iter().collect();
    }

    fn show_callers(&mut self, series: &mut Series, is_first: bool) {
        let mut before = mem::take(&mut self.shown_callers);
        for (key, holder) in &mut self.callers.holders {
            let CallerSlot { scope, label, pending } = &mut holder.value;
            let shown = pending.reveal(before.remove(key), is_first);
            series.callers.push(CallerSeries {
                application: label.application.to_string(),
                tags: label.tags.as_str().to_owned(),
                ..caller_series(&scope.upstream, key.0.fingerprint.to_string(), shown)
            });
            self.shown_callers.insert(*key, shown);
        }
    }

    fn show_upstreams(&mut self, series: &mut Series, is_first: bool) {
        for (name, upstream) in &mut self.upstreams {
            let calls = if is_first || upstream.shown.is_some() { upstream.calls } else { 0 };
            let (other, callers) = upstream.shown.take().unzip();
            let other = upstream.other.reveal(other, false, is_first);
            let callers = upstream.other_callers.reveal(callers, is_first);
            series.totals.push((name.to_string(), calls));
            series.statements.push(statement_series(name, OTHER.to_owned(), &other));
            series.callers.push(caller_series(name, OTHER.to_owned(), callers));
            upstream.shown = Some((other, callers));
        }
    }

    /// The pinned, then the hottest. Those that have buckets defend them as they do their slot.
    fn choose_histograms(&self) -> HashSet<Id> {
        let holders = &self.statements.holders;
        let merits = holders.iter().map(|(&id, holder)| match self.shown_statements.get(&id) {
            _ if holder.is_pinned => (f64::INFINITY, id),
            Some(Flow { buckets: Some(_), .. }) => (defence(holder.heat), id),
            _ => (holder.heat, id),
        });
        let mut ranked: Vec<_> = merits.collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let pinned = holders.values().filter(|holder| holder.is_pinned).count();
        ranked.into_iter().take(self.max_histograms.max(pinned)).map(|(_, id)| id).collect()
    }

    /// What a series had not shown when it lost its slot goes to `other`.
    fn settle_losses(&mut self) {
        for slot in self.statements.lost.drain(..) {
            upstream(&mut self.upstreams, &slot.scope.upstream).other.inherit(&slot.pending);
        }
        for slot in self.callers.lost.drain(..) {
            upstream(&mut self.upstreams, &slot.scope.upstream).other_callers.add(slot.pending);
        }
    }
}

fn upstream<'a>(upstreams: &'a mut BTreeMap<Box<str>, Upstream>, name: &str) -> &'a mut Upstream {
    if !upstreams.contains_key(name) {
        upstreams.insert(name.into(), Upstream::default());
    }
    upstreams.get_mut(name).expect("it is there now")
}

fn statement_series(upstream: &str, fingerprint: String, shown: &Flow) -> StatementSeries {
    StatementSeries {
        upstream: upstream.to_owned(),
        database: String::new(),
        user: String::new(),
        fingerprint,
        calls: shown.calls,
        rows: shown.rows,
        seconds: seconds(shown.nanos),
        idle_in_transaction_seconds: seconds(shown.idle_nanos),
        errors: shown.errors.to_map().into_iter().collect(),
        buckets: shown.cumulative_buckets(),
    }
}

fn caller_series(upstream: &str, fingerprint: String, shown: CallerFlow) -> CallerSeries {
    CallerSeries {
        upstream: upstream.to_owned(),
        fingerprint,
        application: String::new(),
        tags: String::new(),
        calls: shown.weight as f64 / ONE_CALL as f64,
        seconds: seconds(shown.nanos),
    }
}
