//! Counters for Prometheus, within a budget of series and safe under `rate()`.
//!
//! Series count apart from entries, so neither eviction nor a reset touches them.

mod board;
mod flow;
mod slots;

use pgtally_sql::Fingerprint;

pub(crate) use board::Board;

use crate::units::SECOND;

/// The upper bounds of a series' buckets, in seconds. `+Inf` is not listed.
pub const DURATION_BUCKETS: [f64; 19] = [
    0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0,
    2.5, 5.0, 10.0, 30.0, 60.0,
];

/// All that statistics add to one scrape. No two series have the same labels.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Series {
    /// Each upstream's `other` included.
    pub statements: Vec<StatementSeries>,
    /// The text of each fingerprint that has a series, in at most 512 bytes.
    pub info: Vec<(Fingerprint, String)>,
    /// Each upstream's `other` included.
    pub callers: Vec<CallerSeries>,
    /// All calls, by upstream.
    pub totals: Vec<(String, u64)>,
    /// How many entries there are now.
    pub entries: u64,
    /// How much text they hold.
    pub text_bytes: u64,
    /// How many were ever evicted.
    pub evictions: u64,
}

/// The counters of one statement. All are exact at any sample rate.
#[derive(Clone, Debug, PartialEq)]
pub struct StatementSeries {
    pub upstream: String,
    /// Empty for `other`, as is `user`.
    pub database: String,
    pub user: String,
    /// In hex, or `other`.
    pub fingerprint: String,
    pub calls: u64,
    pub rows: u64,
    pub seconds: f64,
    pub idle_in_transaction_seconds: f64,
    /// By SQLSTATE.
    pub errors: Vec<(String, u64)>,
    /// Cumulative, one for each of [`DURATION_BUCKETS`].
    pub buckets: Option<Vec<u64>>,
}

/// The counters of one caller of one statement. They are estimates when calls are sampled.
#[derive(Clone, Debug, PartialEq)]
pub struct CallerSeries {
    pub upstream: String,
    /// In hex, or `other`.
    pub fingerprint: String,
    pub application: String,
    pub tags: String,
    pub calls: f64,
    pub seconds: f64,
}

/// Calls by [`duration_bucket`], not cumulative.
pub(crate) type BucketCounts = [u64; DURATION_BUCKETS.len() + 1];

/// The position of the first bound that `nanos` does not exceed.
#[inline]
pub(crate) fn duration_bucket(nanos: u64) -> usize {
    let (below, bound) = BY_OCTAVE[(nanos | 1).ilog2() as usize];
    below + usize::from(nanos > bound)
}

/// For each power of two, how many bounds lie below it, and the next. Bounds at least double, so
/// no octave holds two.
static BY_OCTAVE: [(usize, u64); 64] = {
    let mut table = [(DURATION_BUCKETS.len(), u64::MAX); 64];
    let (mut octave, mut below) = (0, 0);
    while below < DURATION_BUCKETS.len() {
        let bound = (DURATION_BUCKETS[below] * SECOND as f64 + 0.5) as u64;
        if bound < 1 << octave {
            below += 1;
        } else {
            table[octave] = (below, bound);
            octave += 1;
        }
    }
    table
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_belongs_to_its_own_bucket() {
        for (position, bound) in DURATION_BUCKETS.into_iter().enumerate() {
            let nanos = (bound * 1e9).round() as u64;
            assert_eq!(duration_bucket(nanos - 1), position);
            assert_eq!(duration_bucket(nanos), position);
            assert_eq!(duration_bucket(nanos + 1), position + 1);
        }
        assert_eq!(duration_bucket(0), 0);
        assert_eq!(duration_bucket(u64::MAX), DURATION_BUCKETS.len());
    }
}
