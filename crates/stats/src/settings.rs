use std::time::Duration;

use pgtally_sql::Fingerprint;

/// The largest [`Settings::max_entries`](crate::Settings::max_entries).
pub const MAX_ENTRIES: usize = 1_000_000;

/// How much is recorded and kept. A value outside its range counts as the nearest one inside.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Settings {
    pub sample_rate: f64,
    pub slow: Duration,
    pub max_entries: usize,
    pub max_statements: usize,
    pub max_histograms: usize,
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
