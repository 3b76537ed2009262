use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem;
use std::sync::Arc;

use pgtally_sql::Fingerprint;
use serde::{Deserialize, Serialize};

use super::counts::{CallerCounts, StatementCounts};
use super::tags::{TagExporter, TagSeries};
use super::top_set::{TopSet, threshold};
use super::{CallerSeries, Series, StatementSeries};
use crate::aggregate::{Label, ONE_CALL, add};
use crate::delta::Delta;
use crate::scope::{Id, Scope, shortened};
use crate::settings::Settings;
use crate::units::{MILLISECOND, seconds};

const OTHER: &str = "other";
const MAX_INFO_BYTES: usize = 512;
/// In ranking for a series, each call adds this to a statement's time.
const SERIES_COST_PER_CALL: u64 = MILLISECOND / 10;
/// An application has more routes than heavy statements.
const TAG_VALUES_PER_STATEMENT: usize = 3;

/// All series, with what each showed last and what it has counted since.
#[derive(Default)]
pub(crate) struct Exporter {
    pins: HashSet<Fingerprint>,
    max_histograms: usize,
    pub(super) has_been_scraped: bool,
    pub(super) upstreams: BTreeMap<Box<str>, Upstream>,
    pub(super) statements: TopSet<Id, TrackedStatement>,
    pub(super) callers: TopSet<CallerKey, TrackedCaller>,
    /// The last scrape's values. They are outside the sets, so that a series that is removed and
    /// comes back between two scrapes does not restart at zero.
    pub(super) shown_statements: HashMap<Id, StatementCounts>,
    pub(super) shown_callers: HashMap<CallerKey, CallerCounts>,
    pub(super) tags: TagExporter,
}

/// An upstream's fingerprint, and a label's hash.
type CallerKey = (Id, u64);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Upstream {
    calls: u64,
    other: StatementCounts,
    other_callers: CallerCounts,
    shown: Option<(StatementCounts, CallerCounts)>,
}

pub(super) struct TrackedStatement {
    pub scope: Arc<Scope>,
    pub text: String,
    pub pending: StatementCounts,
}

pub(super) struct TrackedCaller {
    pub scope: Arc<Scope>,
    pub label: Arc<Label>,
    pub pending: CallerCounts,
}

impl Exporter {
    pub fn configure(&mut self, settings: &Settings) {
        self.pins = settings.pin.iter().copied().collect();
        self.max_histograms = settings.max_histograms;
        self.tags.configure(settings.max_statements.saturating_mul(TAG_VALUES_PER_STATEMENT));
        self.statements
            .configure(settings.max_statements, |id| self.pins.contains(&id.fingerprint));
        self.callers.configure(settings.max_statements, |_| false);
        self.remove_stray_callers();
        self.move_removed_to_other();
    }

    pub fn add_upstream(&mut self, name: &str) {
        upstream(&mut self.upstreams, name);
    }

    /// Counts a sweep's deltas, which are in the order that their first calls came.
    pub fn count(&mut self, deltas: &[Delta], now: u64) {
        self.statements.advance(now);
        self.callers.advance(now);
        self.count_statements(deltas);
        self.remove_stray_callers();
        self.count_callers(deltas);
        self.tags.count(deltas, now);
        self.move_removed_to_other();
    }

    pub fn scrape(&mut self) -> (Series, Vec<TagSeries>) {
        let is_first = !mem::replace(&mut self.has_been_scraped, true);
        let mut series = Series::default();
        self.show_statements(&mut series, is_first);
        self.show_callers(&mut series, is_first);
        self.show_upstreams(&mut series, is_first);
        (series, self.tags.scrape(is_first))
    }

    fn count_statements(&mut self, deltas: &[Delta]) {
        let claims =
            deltas.iter().map(|d| (d.id, d.pending.sums.counters.cost(SERIES_COST_PER_CALL), d));
        for (id, cost, Delta { scope, text, pending, .. }) in self.statements.order_claims(claims) {
            let upstream = upstream(&mut self.upstreams, &scope.upstream);
            add(&mut upstream.calls, pending.sums.counters.calls);
            let tracked = text.as_ref().and_then(|text| {
                let is_pinned = self.pins.contains(&id.fingerprint);
                self.statements.claim(id, cost, is_pinned, || TrackedStatement {
                    scope: Arc::clone(scope),
                    text: shortened(text, MAX_INFO_BYTES).into_owned(),
                    pending: StatementCounts::default(),
                })
            });
            tracked.map_or(&mut upstream.other, |tracked| &mut tracked.pending).count(pending);
        }
    }

    /// Only the callers of a statement that has a series can have one.
    fn count_callers(&mut self, deltas: &[Delta]) {
        let mut claims = Vec::new();
        for Delta { id, scope, pending, .. } in deltas {
            let callers = &pending.sums.callers;
            let other = &mut upstream(&mut self.upstreams, &scope.upstream).other_callers;
            if !self.statements.members.contains_key(id) {
                other.add(CallerCounts { weight: callers.weight(), nanos: callers.nanos() });
                continue;
            }
            other.add(CallerCounts { weight: callers.other_weight, nanos: callers.other_nanos });
            claims.extend(callers.listed.iter().map(|share| {
                let key = (scope.upstream_id(id.fingerprint), share.label.hash);
                let calls = share.weight as f64 / ONE_CALL as f64;
                (key, share.nanos as f64 + calls * SERIES_COST_PER_CALL as f64, (scope, share))
            }));
        }
        for (key, cost, (scope, share)) in self.callers.order_claims(claims.into_iter()) {
            let tracked = self.callers.claim(key, cost, false, || TrackedCaller {
                scope: Arc::clone(scope),
                label: Arc::clone(&share.label),
                pending: CallerCounts::default(),
            });
            let other = &mut upstream(&mut self.upstreams, &scope.upstream).other_callers;
            let pending = tracked.map_or(other, |tracked| &mut tracked.pending);
            pending.add(CallerCounts { weight: share.weight, nanos: share.nanos });
        }
    }

    /// A caller's series ends with its statement's, whose text it needs.
    fn remove_stray_callers(&mut self) {
        if self.statements.removed.is_empty() {
            return;
        }
        let members = self.statements.members.iter();
        let tracked: HashSet<_> =
            members.map(|(id, member)| member.value.scope.upstream_id(id.fingerprint)).collect();
        self.callers.retain(|(statement, _)| tracked.contains(statement));
    }

    fn show_statements(&mut self, series: &mut Series, is_first: bool) {
        let with_buckets = self.choose_histograms();
        let mut before = mem::take(&mut self.shown_statements);
        let mut info = BTreeMap::new();
        for (id, member) in &mut self.statements.members {
            let TrackedStatement { scope, text, pending } = &mut member.value;
            let shown = pending.publish(before.remove(id), with_buckets.contains(id), is_first);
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
        for (key, member) in &mut self.callers.members {
            let TrackedCaller { scope, label, pending } = &mut member.value;
            let shown = pending.publish(before.remove(key), is_first);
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
            let other = upstream.other.publish(other, false, is_first);
            let callers = upstream.other_callers.publish(callers, is_first);
            series.totals.push((name.to_string(), calls));
            series.statements.push(statement_series(name, OTHER.to_owned(), &other));
            series.callers.push(caller_series(name, OTHER.to_owned(), callers));
            upstream.shown = Some((other, callers));
        }
    }

    /// The pinned, then by score. One that has buckets loses them only to a clearly higher score.
    fn choose_histograms(&self) -> HashSet<Id> {
        let members = &self.statements.members;
        let merits = members.iter().map(|(&id, member)| match self.shown_statements.get(&id) {
            _ if member.is_pinned => (f64::INFINITY, id),
            Some(StatementCounts { buckets: Some(_), .. }) => (threshold(member.score), id),
            _ => (member.score, id),
        });
        let mut ranked: Vec<_> = merits.collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let pinned = members.values().filter(|member| member.is_pinned).count();
        ranked.into_iter().take(self.max_histograms.max(pinned)).map(|(_, id)| id).collect()
    }

    /// Adds to `other` what removed series had counted but not yet shown.
    fn move_removed_to_other(&mut self) {
        for tracked in self.statements.removed.drain(..) {
            upstream(&mut self.upstreams, &tracked.scope.upstream).other.inherit(&tracked.pending);
        }
        for tracked in self.callers.removed.drain(..) {
            upstream(&mut self.upstreams, &tracked.scope.upstream)
                .other_callers
                .add(tracked.pending);
        }
    }
}

fn upstream<'a>(upstreams: &'a mut BTreeMap<Box<str>, Upstream>, name: &str) -> &'a mut Upstream {
    if !upstreams.contains_key(name) {
        upstreams.insert(name.into(), Upstream::default());
    }
    upstreams.get_mut(name).expect("it is there now")
}

fn statement_series(
    upstream: &str,
    fingerprint: String,
    shown: &StatementCounts,
) -> StatementSeries {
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

fn caller_series(upstream: &str, fingerprint: String, shown: CallerCounts) -> CallerSeries {
    CallerSeries {
        upstream: upstream.to_owned(),
        fingerprint,
        application: String::new(),
        tags: String::new(),
        calls: shown.weight as f64 / ONE_CALL as f64,
        seconds: seconds(shown.nanos),
    }
}
