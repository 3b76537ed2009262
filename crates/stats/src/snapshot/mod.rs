//! Statistics at one moment, to show, store, merge and compare.

mod by_caller;
mod estimate;
mod format;
mod listing;
mod narrow;
mod statement;
mod upgrade;

use std::collections::btree_map::Entry as Place;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pgtally_sql::{Fingerprint, FingerprintVersion};
use serde_json::Value;

pub(crate) use by_caller::ByCaller;
pub use by_caller::{CallerList, CallerSum};
pub use estimate::Estimate;
pub(crate) use estimate::Latency;
pub use format::{SNAPSHOT_VERSION, SnapshotError};
pub use listing::{Listing, Order, Top};
pub use narrow::UNLISTED_CALLERS;
pub(crate) use narrow::has_unlisted_callers;
pub use statement::{Bucket, Caller, Detailed, Statement, Totals};

use crate::aggregate::{Aggregate, Histogram, SampledCall};
use crate::call::Query;
use crate::explain::explain;
use crate::findings::{self, Finding, OpenPause, Pause};
use crate::released::{self, Findings};
use crate::scope::Scope;
use crate::table::Table;
use crate::transactions::Transactions;

/// Every cause that explains `other` has these words.
const AS_OTHER: &str = "counted as other";
/// The usual reason why `other` is not empty.
pub const EVICTED: &str =
    "There were more statements than stats.max has room for, so the lightest are counted as other.";

/// Entries, what was evicted, and findings.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    started: u64,
    /// Zero only in the default snapshot, which covers no time.
    taken: u64,
    pub(crate) fingerprint_version: FingerprintVersion,
    pub(crate) entries: BTreeMap<Key, Record>,
    pub(crate) other: Aggregate,
    findings: Findings,
    /// Why statements may lack calls that they had, as sentences.
    pub(crate) partial_causes: BTreeSet<String>,
    /// Newest first. The history crate knows what is in them.
    incidents: Vec<Value>,
    pub(crate) transactions: Transactions,
}

type Key = (Fingerprint, Arc<Scope>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Record {
    pub text: Arc<str>,
    pub truncated: bool,
    pub sums: Box<Aggregate>,
}

impl Snapshot {
    /// When counting began, in nanoseconds since the Unix epoch.
    pub fn started(&self) -> u64 {
        self.started
    }

    /// When it was taken, in nanoseconds since the Unix epoch.
    pub fn taken(&self) -> u64 {
        self.taken
    }

    /// The entries, by total time, heaviest first.
    pub fn statements(&self) -> Vec<Statement> {
        let mut entries: Vec<_> = self.entries.iter().collect();
        entries.sort_by_key(|(_, record)| std::cmp::Reverse(record.sums.counters.nanos));
        entries
            .into_iter()
            .map(|((id, scope), record)| Statement::new(scope, *id, record))
            .collect()
    }

    /// The sum of what has no entry of its own.
    pub fn other(&self) -> Totals {
        Totals::new(&self.other)
    }

    /// The sum of the entries and [`Self::other`].
    pub fn totals(&self) -> Totals {
        self.totals_with(&self.other)
    }

    /// The sum of the entries alone.
    #[doc(hidden)]
    pub fn entry_totals(&self) -> Totals {
        self.totals_with(&Aggregate::default())
    }

    fn totals_with(&self, other: &Aggregate) -> Totals {
        let mut sum = Aggregate::default();
        sum.merge_totals(other);
        self.entries.values().for_each(|record| sum.merge_totals(&record.sums));
        Totals::new(&sum)
    }

    /// The durations of all entries together, in four buckets per doubling, without gaps.
    pub fn distribution(&self) -> Vec<Bucket> {
        let mut sum = Histogram::default();
        self.entries.values().for_each(|record| sum.merge(Latency::new(&record.sums).histogram()));
        Bucket::all(&sum)
    }

    /// The findings, the most costly first.
    pub fn findings(&self) -> &[released::Finding] {
        self.findings.released()
    }

    #[doc(hidden)]
    pub fn all_findings(&self) -> &[Finding] {
        self.findings.internal()
    }

    /// A few of the slowest and of the failed calls of one of its statements, the slowest first.
    #[doc(hidden)]
    pub fn samples(&self, statement: &Statement) -> Vec<SampledCall> {
        let scope = Scope::new(&statement.upstream, &statement.database, &statement.user);
        let record = self.entries.get(&(statement.fingerprint, scope));
        let samples = record.map_or(&[][..], |record| record.sums.samples.as_slice());
        samples.iter().map(|sample| sample.shown()).collect()
    }

    /// One of its statements, with its samples and its `EXPLAIN` if they are `wanted`.
    #[doc(hidden)]
    pub fn detailed(&self, statement: Statement, wanted: bool) -> Detailed {
        let samples = wanted.then(|| self.samples(&statement));
        let explain = wanted.then(|| explain(&statement.query, statement.truncated)).flatten();
        Detailed { statement, samples, explain }
    }

    /// Why its statements may lack calls that they had, as sentences. None if they lack none.
    #[doc(hidden)]
    pub fn partial_causes(&self) -> Vec<&str> {
        let causes = self.partial_causes.iter().map(String::as_str);
        let is_unexplained =
            !self.other.is_empty() && !causes.clone().any(|cause| cause.contains(AS_OTHER));
        causes.chain(is_unexplained.then_some(EVICTED)).collect()
    }

    #[doc(hidden)]
    pub fn add_partial_cause(&mut self, cause: &str) {
        self.partial_causes.insert(cause.to_owned());
    }

    #[doc(hidden)]
    pub fn incidents(&self) -> &[Value] {
        &self.incidents
    }

    #[doc(hidden)]
    pub fn set_incidents(&mut self, incidents: Vec<Value>) {
        self.incidents = incidents;
    }

    #[doc(hidden)]
    pub fn transactions(&self) -> &Transactions {
        &self.transactions
    }

    #[doc(hidden)]
    pub fn set_transactions(&mut self, transactions: Transactions) {
        self.transactions = transactions;
    }

    /// Adds the pauses that still last to the findings.
    pub fn add_open_pauses(&mut self, pauses: Vec<OpenPause>) {
        self.add_pauses(released::convert(pauses));
    }

    #[doc(hidden)]
    pub fn add_pauses(&mut self, pauses: Vec<Pause>) {
        self.set_findings(findings::with_open_pauses(
            self.all_findings().to_vec(),
            pauses,
            self.taken,
        ));
    }

    /// Adds the counts of another proxy or another time.
    pub fn merge(&mut self, mut other: Snapshot) {
        self.match_versions(&mut other);
        if self.taken == 0 || other.taken > 0 && other.started < self.started {
            self.started = other.started;
        }
        self.taken = self.taken.max(other.taken);
        other.entries.into_iter().for_each(|(key, record)| self.add(key, record));
        self.other.merge_totals_and_callers(&other.other);
        self.transactions.merge(&other.transactions);
        self.partial_causes.extend(other.partial_causes);
        let known = |new: &Value| {
            self.incidents
                .iter()
                .any(|old| ["kind", "upstream", "started"].iter().all(|key| old[key] == new[key]))
        };
        let new: Vec<_> = other.incidents.into_iter().filter(|incident| !known(incident)).collect();
        self.incidents.extend(new);
        self.incidents.sort_by(|a, b| b["started"].as_str().cmp(&a["started"].as_str()));
        self.set_findings(findings::merge(
            [self.all_findings(), other.findings.internal()].concat(),
        ));
    }

    /// What happened since `earlier`, a snapshot of the same proxy. After a reset that is everything.
    pub fn after(&self, earlier: &Snapshot) -> Snapshot {
        if let Some([later, earlier]) = Self::of_one_version(self, earlier) {
            return later.after(&earlier);
        }
        let mut between = self.clone();
        if self.started != earlier.started || earlier.taken == 0 {
            return between;
        }
        between.started = earlier.taken;
        let mut counted_before = earlier.other.clone();
        for (key, old) in &earlier.entries {
            let first_seen = old.sums.counters.first_seen;
            match between.entries.get_mut(key) {
                Some(new) if new.sums.counters.first_seen <= first_seen => {
                    new.sums.subtract(&old.sums)
                }
                // It was evicted meanwhile, so its old counts are now in `other`.
                _ => counted_before.merge_totals_and_callers(&old.sums),
            }
        }
        between.other.subtract(&counted_before);
        between.transactions.subtract(&earlier.transactions);
        between.entries.retain(|_, record| !record.sums.is_empty());
        between.drop_stray_findings();
        between
    }

    /// Keeps the entries and findings that match. [`Self::other`] stays as it is.
    pub fn retain(&mut self, filter: &released::Filter) {
        self.narrow(&filter.clone().into());
    }

    #[doc(hidden)]
    pub fn new(started: u64, taken: u64, other: Aggregate) -> Self {
        Self { started, taken, other, ..Self::default() }
    }

    pub(crate) fn records(&self) -> impl Iterator<Item = (Fingerprint, &Record)> {
        self.entries.iter().map(|((fingerprint, _), record)| (*fingerprint, record))
    }

    #[doc(hidden)]
    pub fn add_entry(&mut self, scope: &Arc<Scope>, query: Query<'_>, sums: Aggregate) {
        let (text, truncated) = (Arc::clone(query.text), query.truncated);
        let record = Record { text, truncated, sums: Box::new(sums) };
        self.add((query.fingerprint, Arc::clone(scope)), record);
    }

    #[doc(hidden)]
    pub fn set_findings(&mut self, findings: Vec<Finding>) {
        self.findings = Findings::new(findings);
    }

    /// Keeps only the findings about statements that are listed.
    pub(crate) fn drop_stray_findings(&mut self) {
        self.findings
            .retain(|found| self.entries.contains_key(&(found.fingerprint, found.scope())));
    }

    pub(crate) fn restore_into(self, table: &Table, other: &mut Aggregate) {
        other.merge_totals_and_callers(&self.other);
        for ((fingerprint, scope), Record { text, truncated, sums }) in self.entries {
            let query = Query { fingerprint, text: &text, truncated, is_select: false };
            table.restore(&scope, query, &sums);
        }
    }

    fn add(&mut self, key: Key, record: Record) {
        match self.entries.entry(key) {
            Place::Vacant(place) => drop(place.insert(record)),
            Place::Occupied(place) => {
                let known = place.into_mut();
                known.truncated |= record.truncated;
                known.sums.merge(&record.sums);
            }
        }
    }
}
