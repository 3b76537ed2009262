//! A period in memory, and the periods that are not written yet.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use pgtally_sql::{Fingerprint, FingerprintVersion};
use pgtally_stats::internal::{Delta, Id, Label, PERIOD, Scope, Transactions};
use pgtally_stats::units::HOUR;
use pgtally_stats::{Query, Snapshot};

use crate::settings::Bound;
use crate::span::floor;
use crate::usage::{Causes, Usage, Usages};

/// The time of a longer call is spread over only its last day.
const LONGEST_SPREAD: u64 = 24 * HOUR;
/// While the file cannot be written, this many periods' worth of rows wait, and a day of totals.
const MAX_WAITING_ROWS: usize = 4;
const MAX_WAITING_PERIODS: usize = (25 * HOUR / PERIOD) as usize;

/// What names a row.
#[derive(Clone, Debug)]
pub(crate) struct Statement {
    pub scope: Arc<Scope>,
    pub fingerprint: Fingerprint,
    pub text: Arc<str>,
    pub truncated: bool,
    /// Of a stored fingerprint. Others are of the registry's version.
    pub version: Option<FingerprintVersion>,
}

/// A call that is still running.
#[derive(Clone, Debug)]
pub(crate) struct Running {
    pub statement: Statement,
    pub label: Arc<Label>,
    pub started: u64,
    pub seen: u64,
}

/// A reset splits a period, so that `since` can stop there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    pub start: u64,
    /// The time of the last reset before it, or zero.
    pub reset: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct Period {
    pub usages: Usages<Id>,
    pub statements: HashMap<Id, Statement>,
    pub transactions: Transactions,
    /// The first and the last moment at which something happened.
    pub first: u64,
    pub last: u64,
    text_bytes: usize,
    /// It has had more statements than its bound.
    is_flooded: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Periods {
    pub by_key: BTreeMap<Key, Period>,
    pub bound: Bound,
    /// The times of the last reset but one, and of the last.
    pub resets: [u64; 2],
}

impl Statement {
    pub fn id(&self) -> Id {
        self.scope.id(self.fingerprint)
    }
}

impl Default for Period {
    fn default() -> Self {
        let (usages, statements, transactions) = Default::default();
        Self {
            usages,
            statements,
            transactions,
            first: u64::MAX,
            last: 0,
            text_bytes: 0,
            is_flooded: false,
        }
    }
}

impl Period {
    /// The row of `statement`, or `other` without one.
    pub fn row(&mut self, statement: Option<&Statement>) -> &mut Usage {
        let Some(statement) = statement else {
            self.usages.causes.add(Causes::TOO_MANY);
            return &mut self.usages.other;
        };
        let known = self.statements.entry(statement.id()).or_insert_with(|| {
            self.text_bytes += statement.text.len();
            statement.clone()
        });
        known.truncated |= statement.truncated;
        self.usages.row(statement.id())
    }

    pub fn see(&mut self, first: u64, last: u64) {
        (self.first, self.last) = (self.first.min(first), self.last.max(last));
    }

    /// Adds the rows of `other` that are `wanted`, and all that has no row there.
    pub fn merge(&mut self, other: &Period, wanted: impl Fn(&Statement) -> bool) {
        for (statement, usage) in other.rows().filter(|(statement, _)| wanted(statement)) {
            self.row(Some(statement)).merge(usage);
            self.usages.limit_callers(&usage.sums);
        }
        self.usages.other.merge_totals_and_callers(&other.usages.other);
        self.usages.limit_callers(&other.usages.other.sums);
        self.usages.causes.add(other.usages.causes);
        self.transactions.merge(&other.transactions);
        self.see(other.first, other.last);
    }

    pub fn rows(&self) -> impl Iterator<Item = (&Statement, &Usage)> {
        self.usages.rows.iter().map(|(id, usage)| (&self.statements[id], &**usage))
    }

    pub fn keep_within(&mut self, bound: Bound) {
        while self.usages.rows.len() > bound.rows || self.text_bytes > bound.text_bytes {
            self.thin(self.usages.rows.len() * 3 / 4, Causes::TOO_MANY);
            self.is_flooded = true;
        }
    }

    /// Most statements of a flood never come again, and would push all else out of memory.
    pub fn thin_if_flooded(&mut self, Bound { rows, text_bytes }: Bound) {
        if self.is_flooded {
            self.keep_within(Bound { rows: rows / 4, text_bytes: text_bytes / 4 });
        }
    }

    /// Statements that were stored with older fingerprints are brought to `version`.
    pub fn into_snapshot(self, started: u64, taken: u64, version: FingerprintVersion) -> Snapshot {
        let Period { usages, statements, .. } = self;
        let empty =
            |other, version| Snapshot::new(started, taken, other).with_fingerprint_version(version);
        let mut by_version = BTreeMap::new();
        for (id, usage) in usages.rows.into_iter().filter(|(_, usage)| !usage.sums.is_empty()) {
            let Statement { scope, text, truncated, version: stored, .. } = &statements[&id];
            let query = Query {
                fingerprint: id.fingerprint,
                text,
                truncated: *truncated,
                is_select: false,
            };
            let version = stored.map_or(version, |stored| stored.min(version));
            let part =
                by_version.entry(version).or_insert_with(|| empty(Default::default(), version));
            part.add_entry(scope, query, usage.sums);
        }
        let mut snapshot = empty(usages.other.sums, version);
        by_version.into_values().for_each(|part| snapshot.merge(part));
        usages.causes.sentences().for_each(|cause| snapshot.add_partial_cause(cause));
        snapshot
    }

    fn thin(&mut self, keep: usize, cause: Causes) {
        self.usages.thin(keep, cause);
        self.statements.retain(|id, _| self.usages.rows.contains_key(id));
        self.statements.shrink_to(2 * keep);
        self.text_bytes = self.statements.values().map(|statement| statement.text.len()).sum();
    }
}

impl Periods {
    pub fn count(&mut self, Delta { id, scope, text, truncated, pending, .. }: &Delta) {
        let statement = text.clone().map(|text| Statement {
            scope: Arc::clone(scope),
            fingerprint: id.fingerprint,
            text,
            truncated: *truncated,
            version: None,
        });
        let key = Key { start: pending.period, reset: self.resets[1] };
        let period = self.by_key.entry(key).or_default();
        period.see(pending.sums.counters.first_seen, pending.sums.counters.last_seen);
        let row = period.row(statement.as_ref());
        match statement {
            Some(_) => pending.add_to(&mut row.sums),
            None => row.sums.merge_totals_and_callers(&pending.sums),
        }
        pending.transactions.iter().for_each(|ended| period.transactions.merge(ended));
        period.usages.limit_callers(&pending.sums);
        period.keep_within(self.bound);

        for call in &pending.carried {
            let to = call.started.saturating_add(call.nanos).min(key.start);
            let period = self.by_key.entry(key).or_default();
            period.see(key.start.max(key.reset.min(call.finished)), call.finished);
            let earlier = to.saturating_sub(call.started).cast_signed();
            period.row(statement.as_ref()).move_time(&call.label, earlier.saturating_neg());
            self.spread(statement.as_ref(), &call.label, call.started, to);
        }
    }

    /// Counts the time that a call has run so far.
    pub fn add_running(&mut self, call: &Running) {
        self.spread(Some(&call.statement), &call.label, call.started, call.seen);
    }

    /// Removes those that have ended by `time`.
    pub fn take_until(&mut self, time: u64) -> BTreeMap<Key, Period> {
        // One from the future is left by a clock that was set back.
        let is_open = |key: &Key| *key == Key { start: floor(time, PERIOD), reset: self.resets[1] };
        let (open, ended) =
            std::mem::take(&mut self.by_key).into_iter().partition(|(key, _)| is_open(key));
        self.by_key = open;
        ended
    }

    /// Takes back what could not be written.
    pub fn put_back(&mut self, periods: BTreeMap<Key, Period>) {
        for (key, mut period) in periods {
            if let Some(newer) = self.by_key.get(&key) {
                period.merge(newer, |_| true);
            }
            self.by_key.insert(key, period);
        }
    }

    /// Keeps only the totals of the oldest periods, if too many wait.
    pub fn bound_waiting(&mut self) {
        while self.by_key.len() > MAX_WAITING_PERIODS {
            self.by_key.pop_first();
        }
        let mut rows = 0;
        for period in self.by_key.values_mut().rev() {
            rows += period.usages.rows.len();
            if rows > MAX_WAITING_ROWS * self.bound.rows && !period.usages.rows.is_empty() {
                period.thin(0, Causes::UNWRITTEN);
                period.transactions.thin(0);
            }
        }
    }

    /// Adds the time between `from` and `to` to the periods in which it passed.
    fn spread(&mut self, statement: Option<&Statement>, caller: &Arc<Label>, from: u64, to: u64) {
        let mut from = from.max(to.saturating_sub(LONGEST_SPREAD));
        while from < to {
            let start = floor(from, PERIOD);
            let (reset, until) = match self.resets {
                [earlier, last] if from < last => (earlier, to.min(last)),
                [_, last] => (last, to),
            };
            let until = until.min(start + PERIOD);
            let period = self.by_key.entry(Key { start, reset }).or_default();
            period.see(from, until - 1);
            period.row(statement).move_time(caller, (until - from).cast_signed());
            from = until;
        }
    }
}
