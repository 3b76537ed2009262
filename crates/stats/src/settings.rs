use std::time::Duration;

use pgtally_sql::Fingerprint;

/// The largest [`Settings::max_entries`].
pub const MAX_ENTRIES: usize = 1_000_000;

/// How much is recorded and kept. A value outside its range counts as the nearest one inside.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// The share of calls recorded in detail, from 0 to 1. Totals are exact at any rate.
    pub sample_rate: f64,
    /// Calls that take at least this long are always recorded in detail.
    pub slow: Duration,
    /// How many entries are kept, from 1 to [`MAX_ENTRIES`].
    pub max_entries: usize,
    /// How many entries, and how many callers, have series of their own.
    pub max_statements: usize,
    /// How many of those entries have buckets.
    pub max_histograms: usize,
    /// Fingerprints that always have series and buckets.
    pub pin: Vec<Fingerprint>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            sample_rate: 1.0,
            slow: Duration::from_millis(100),
            max_entries: 5000,
            max_statements: 100,
            max_histograms: 25,
            pin: Vec::new(),
        }
    }
}
