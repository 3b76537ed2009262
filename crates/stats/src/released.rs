//! The released forms of the types that still grow.
//!
//! Programs build and match these field by field, so they can never change. Each is converted at
//! the public method that takes or returns it, and the rest of the crate uses its namesake in
//! [`internal`](crate::internal). The points that grow belong to the history crate.

use std::time::Duration;

use pgtally_sql::{Fingerprint, Tags};
use serde::{Deserialize, Serialize};

use crate::aggregate::Aggregate;
use crate::call::{self, Query};
use crate::findings::{self, FindingKind, OpenPause};
use crate::units::{millis, rfc3339, seconds};
use crate::{filter, settings};

/// One completed execution of a statement.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub query: Query<'a>,
    pub tags: &'a Tags,
    /// When the completion arrived.
    pub finished: u64,
    pub nanos: u64,
    /// The part of `nanos` spent in Parse and Bind, where that is known.
    pub plan_nanos: u64,
    /// Whether `nanos` is a share of an interval in which several statements completed.
    pub shared_time: bool,
    pub rows: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
    /// The SQLSTATE, if it failed.
    pub error: Option<[u8; 5]>,
}

/// Picks the entries that match every field that is set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    pub upstream: Option<String>,
    pub database: Option<String>,
    pub user: Option<String>,
    pub fingerprint: Option<Fingerprint>,
    /// Words of the text in any order and case, the start of the fingerprint, or SQL with any values.
    pub search: Option<String>,
}

/// How much is recorded and kept. A value outside its range counts as the nearest one inside.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// The share of calls recorded in detail, from 0 to 1. Totals and callers are exact at any rate.
    pub sample_rate: f64,
    /// Calls that take at least this long are always recorded in detail.
    pub slow: Duration,
    /// How many entries are kept, from 1 to [`MAX_ENTRIES`](crate::MAX_ENTRIES).
    pub max_entries: usize,
    /// How many entries, and how many callers, have series of their own.
    pub max_statements: usize,
    /// How many of those entries have buckets.
    pub max_histograms: usize,
    /// Fingerprints that always have series and buckets.
    pub pin: Vec<Fingerprint>,
}

/// Traffic over time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// Oldest first and without gaps. The last is still growing.
    pub points: Vec<Point>,
}

/// The traffic of one period.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    /// Its start, in RFC 3339.
    pub time: String,
    /// Its length, which is never zero.
    pub seconds: f64,
    pub calls: u64,
    pub errors: u64,
    pub rows: u64,
    pub total_ms: f64,
}

/// Something about one statement that a developer can act on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub upstream: String,
    pub database: String,
    pub user: String,
    pub fingerprint: Fingerprint,
    pub query: String,
    /// What happened and what to do. It may quote statements, so it is no safer than `query`.
    pub summary: String,
    /// Repeats, long pauses, errors or slower calls.
    pub count: u64,
    /// The time that a fix would save, or that was spent idle or failing.
    pub cost_ms: f64,
    /// For N+1, the statement that returned the rows.
    pub parent_fingerprint: Option<Fingerprint>,
    pub parent_query: Option<String>,
}

/// Findings in both forms, since a snapshot lends out a slice of the released one.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Findings {
    internal: Vec<findings::Finding>,
    released: Vec<Finding>,
}

/// `findings`, with the pauses that are long enough already.
pub fn with_open_pauses(findings: Vec<Finding>, pauses: Vec<OpenPause>) -> Vec<Finding> {
    convert(findings::with_open_pauses(convert(findings), convert(pauses), 0))
}

pub(crate) fn convert<A, B: From<A>>(items: Vec<A>) -> Vec<B> {
    items.into_iter().map(B::from).collect()
}

impl Findings {
    pub fn new(internal: Vec<findings::Finding>) -> Self {
        Self { released: convert(internal.clone()), internal }
    }

    pub fn internal(&self) -> &[findings::Finding] {
        &self.internal
    }

    pub fn released(&self) -> &[Finding] {
        &self.released
    }

    pub fn retain(&mut self, keep: impl FnMut(&mut findings::Finding) -> bool) {
        self.internal.retain_mut(keep);
        *self = Self::new(std::mem::take(&mut self.internal));
    }
}

impl History {
    /// From each period's start, length and totals.
    pub(crate) fn new(periods: Vec<(u64, u64, Aggregate)>) -> Self {
        let points = periods.into_iter().map(|(start, length, sums)| Point {
            time: rfc3339(start),
            seconds: seconds(length),
            calls: sums.counters.calls,
            errors: sums.errors.total(),
            rows: sums.counters.rows,
            total_ms: millis(sums.counters.nanos),
        });
        Self { points: points.collect() }
    }
}

impl Default for Settings {
    fn default() -> Self {
        settings::Settings::default().into()
    }
}

impl<'a> From<Call<'a>> for call::Call<'a> {
    #[inline]
    fn from(from: Call<'a>) -> Self {
        let Call {
            query,
            tags,
            finished,
            nanos,
            plan_nanos,
            shared_time,
            rows,
            bytes_in,
            bytes_out,
            error,
        } = from;
        Self {
            query,
            tags,
            finished,
            nanos,
            plan_nanos,
            shared_time,
            rows,
            bytes_in,
            bytes_out,
            error,
            ..Self::new(query, tags, finished)
        }
    }
}

impl From<Filter> for filter::Filter {
    fn from(from: Filter) -> Self {
        let Filter { upstream, database, user, fingerprint, search } = from;
        let search = search.map(Into::into);
        Self { upstream, database, user, fingerprint, search, callers: Vec::new() }
    }
}

impl From<Settings> for settings::Settings {
    fn from(from: Settings) -> Self {
        let Settings { sample_rate, slow, max_entries, max_statements, max_histograms, pin } = from;
        Self { sample_rate, slow, max_entries, max_statements, max_histograms, pin }
    }
}

impl From<settings::Settings> for Settings {
    fn from(from: settings::Settings) -> Self {
        let settings::Settings {
            sample_rate,
            slow,
            max_entries,
            max_statements,
            max_histograms,
            pin,
            ..
        } = from;
        Self { sample_rate, slow, max_entries, max_statements, max_histograms, pin }
    }
}

impl From<Finding> for findings::Finding {
    fn from(from: Finding) -> Self {
        let Finding {
            kind,
            upstream,
            database,
            user,
            fingerprint,
            query,
            summary,
            count,
            cost_ms,
            parent_fingerprint,
            parent_query,
        } = from;
        Self {
            kind,
            upstream,
            database,
            user,
            fingerprint,
            query,
            summary,
            count,
            cost_ms,
            parent_fingerprint,
            parent_query,
            first_seen: None,
            last_seen: None,
            route: None,
            callers: Vec::new(),
            body: Vec::new(),
            inferred: false,
        }
    }
}

impl From<findings::Finding> for Finding {
    fn from(from: findings::Finding) -> Self {
        let findings::Finding {
            kind,
            upstream,
            database,
            user,
            fingerprint,
            query,
            summary,
            count,
            cost_ms,
            parent_fingerprint,
            parent_query,
            ..
        } = from;
        Self {
            kind,
            upstream,
            database,
            user,
            fingerprint,
            query,
            summary,
            count,
            cost_ms,
            parent_fingerprint,
            parent_query,
        }
    }
}
