//! Counters for Prometheus, within a budget of series and safe under `rate()`.
//!
//! Series count apart from entries, so neither eviction nor a reset touches them.

mod counts;
mod exporter;
mod handover;
mod tags;
mod top_set;

use pgtally_sql::Fingerprint;

pub(crate) use exporter::Exporter;
pub use handover::HandedSeries;
pub use tags::TagSeries;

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
    /// Cumulative, one for each of [`DURATION_BUCKETS`](crate::DURATION_BUCKETS).
    pub buckets: Option<Vec<u64>>,
}

/// The counters of one caller of one statement.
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
