//! A snapshot's figures as people read them.

use std::collections::BTreeMap;
use std::sync::Arc;

use pgtally_sql::Fingerprint;
use serde::{Deserialize, Serialize};

use super::{Estimate, Latency, Record};
use crate::aggregate::histogram::{PER_OCTAVE, start_of};
use crate::aggregate::{
    Aggregate, Counters, Histogram, ONE_CALL, OTHER_VALUES, SampledCall, Scale,
};
use crate::scope::Scope;
use crate::units::{millis, rfc3339};

/// A statement lists this many. The sums by caller have all.
const MAX_CALLERS: usize = 32;

/// One entry. Only its percentiles depend on sampling.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statement {
    pub upstream: String,
    pub database: String,
    pub user: String,
    pub fingerprint: Fingerprint,
    /// Shared with the entry, since text is most of a listing's size.
    pub query: Arc<str>,
    /// Failed ones included.
    pub calls: u64,
    /// The calls that were recorded in detail.
    pub recorded: u64,
    /// The calls whose time is a share of a pipeline's or a multi-statement query's.
    pub shared_time_calls: u64,
    pub rows: u64,
    pub errors: u64,
    /// Up to 32 codes, and `other`.
    pub errors_by_sqlstate: BTreeMap<String, u64>,
    pub total_ms: f64,
    pub mean_ms: f64,
    pub min_ms: f64,
    pub max_ms: f64,
    pub stddev_ms: f64,
    pub p50_ms: f64,
    pub p95_ms: f64,
    pub p99_ms: f64,
    pub plan_ms: f64,
    /// How long transactions sat idle after this statement.
    pub idle_in_transaction_ms: f64,
    pub bytes_in: u64,
    pub bytes_out: u64,
    /// In RFC 3339.
    pub first_seen: String,
    pub last_seen: String,
    /// Whether the statement was too long to be read to its end.
    pub truncated: bool,
    /// Heaviest first. A last one named `(other)` holds those that did not fit.
    pub callers: Vec<Caller>,
    /// Whether percentiles are estimates.
    pub estimated: bool,
    pub estimate: Option<Estimate>,
}

/// A statement, and what leads from it to single calls and to its plan.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Detailed {
    #[serde(flatten)]
    pub statement: Statement,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub samples: Option<Vec<SampledCall>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub explain: Option<String>,
}

/// The part of a statement that one application ran with one set of tags.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Caller {
    pub application: String,
    pub tags: BTreeMap<String, String>,
    pub calls: u64,
    pub total_ms: f64,
}

/// The exact figures of several statements together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub calls: u64,
    pub rows: u64,
    pub errors: u64,
    pub errors_by_sqlstate: BTreeMap<String, u64>,
    pub total_ms: f64,
    pub plan_ms: f64,
    pub idle_in_transaction_ms: f64,
    pub bytes_in: u64,
    pub bytes_out: u64,
}

/// How many calls took from one duration up to another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bucket {
    pub from_ms: f64,
    pub to_ms: f64,
    pub calls: f64,
}

impl Statement {
    pub(super) fn new(scope: &Scope, fingerprint: Fingerprint, record: &Record) -> Self {
        let (sums, latency) = (&*record.sums, Latency::new(&record.sums));
        let estimate = latency.estimate();
        Self {
            upstream: scope.upstream.to_string(),
            database: scope.database.to_string(),
            user: scope.user.to_string(),
            fingerprint,
            query: Arc::clone(&record.text),
            errors_by_sqlstate: sums.errors.to_map(),
            first_seen: rfc3339(sums.counters.first_seen),
            last_seen: rfc3339(sums.counters.last_seen),
            truncated: record.truncated,
            callers: Caller::all(sums),
            estimated: estimate.is_some(),
            estimate,
            ..Self::figures(sums, &latency)
        }
    }

    /// Only the numbers, which need no allocation.
    pub(crate) fn figures(
        Aggregate { counters, errors, .. }: &Aggregate,
        latency: &Latency<'_>,
    ) -> Self {
        Self {
            upstream: String::new(),
            database: String::new(),
            user: String::new(),
            fingerprint: Fingerprint::from_bits(0),
            query: Arc::default(),
            calls: counters.calls,
            recorded: counters.recorded,
            shared_time_calls: counters.shared_time_calls,
            rows: counters.rows,
            errors: errors.total(),
            errors_by_sqlstate: BTreeMap::new(),
            total_ms: millis(counters.nanos),
            mean_ms: millis(counters.mean_nanos()),
            min_ms: millis(latency.min),
            max_ms: millis(latency.max),
            stddev_ms: millis(standard_deviation(counters)),
            p50_ms: millis(latency.quantile(0.5)),
            p95_ms: millis(latency.quantile(0.95)),
            p99_ms: millis(latency.quantile(0.99)),
            plan_ms: millis(counters.plan_nanos),
            idle_in_transaction_ms: millis(counters.idle_nanos),
            bytes_in: counters.bytes_in,
            bytes_out: counters.bytes_out,
            first_seen: String::new(),
            last_seen: String::new(),
            truncated: false,
            callers: Vec::new(),
            estimated: false,
            estimate: None,
        }
    }
}

impl std::ops::Deref for Detailed {
    type Target = Statement;

    fn deref(&self) -> &Statement {
        &self.statement
    }
}

impl Caller {
    fn all(sums: &Aggregate) -> Vec<Self> {
        let (scale, mut shares) = (Scale::of(sums), Vec::from_iter(&sums.callers.listed));
        shares.sort_by_key(|share| std::cmp::Reverse(share.nanos));
        let has_more = shares.len() > MAX_CALLERS || sums.callers.other_weight > 0;
        let (mut calls, mut nanos) = (sums.counters.calls, sums.counters.nanos);
        let listed = shares.into_iter().take(MAX_CALLERS).map(|share| {
            calls = calls.saturating_sub(scale.calls(share));
            nanos = nanos.saturating_sub(scale.nanos(share));
            Self {
                application: share.label.application.to_string(),
                tags: share.label.tag_map(),
                calls: scale.calls(share),
                total_ms: millis(scale.nanos(share)),
            }
        });
        let mut all = Vec::from_iter(listed);
        // Estimates leave a call or two by rounding.
        if has_more || calls > 0 && !scale.is_estimate {
            let (application, tags) = (OTHER_VALUES.to_owned(), BTreeMap::new());
            all.push(Self { application, tags, calls, total_ms: millis(nanos) });
        }
        all
    }
}

impl Totals {
    #[doc(hidden)]
    pub fn new(Aggregate { counters, errors, .. }: &Aggregate) -> Self {
        Self {
            calls: counters.calls,
            rows: counters.rows,
            errors: errors.total(),
            errors_by_sqlstate: errors.to_map(),
            total_ms: millis(counters.nanos),
            plan_ms: millis(counters.plan_nanos),
            idle_in_transaction_ms: millis(counters.idle_nanos),
            bytes_in: counters.bytes_in,
            bytes_out: counters.bytes_out,
        }
    }
}

impl Bucket {
    pub(super) fn all(histogram: &Histogram) -> Vec<Self> {
        const WIDTH: u16 = PER_OCTAVE as u16 / 4;
        let mut all: Vec<Self> = Vec::new();
        let mut end = histogram.iter().next().map_or(0, |(first, _)| first - first % WIDTH);
        for (bucket, weight) in histogram.iter() {
            while end <= bucket {
                let (from_ms, to_ms) = (millis(start_of(end)), millis(start_of(end + WIDTH)));
                all.push(Self { from_ms, to_ms, calls: 0.0 });
                end += WIDTH;
            }
            if let Some(last) = all.last_mut() {
                last.calls += weight as f64 / ONE_CALL as f64;
            }
        }
        all
    }
}

/// Of the population, as in pg_stat_statements.
fn standard_deviation(counters: &Counters) -> u64 {
    let calls = u128::from(counters.calls.max(1));
    let squares_if_equal = u128::from(counters.nanos).pow(2) / calls;
    (counters.squared_nanos.saturating_sub(squares_if_equal) / calls).isqrt() as u64
}
