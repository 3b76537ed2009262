//! The figures that statements can be sorted by, in the API and in reports.

use pgtally_stats::Statement;

pub type Figure = fn(&Statement) -> f64;

pub const FIGURES: [(&str, Figure); 17] = [
    ("total_ms", |s| s.total_ms),
    ("calls", |s| s.calls as f64),
    ("recorded", |s| s.recorded as f64),
    ("shared_time_calls", |s| s.shared_time_calls as f64),
    ("rows", |s| s.rows as f64),
    ("errors", |s| s.errors as f64),
    ("mean_ms", |s| s.mean_ms),
    ("min_ms", |s| s.min_ms),
    ("max_ms", |s| s.max_ms),
    ("stddev_ms", |s| s.stddev_ms),
    ("p50_ms", |s| s.p50_ms),
    ("p95_ms", |s| s.p95_ms),
    ("p99_ms", |s| s.p99_ms),
    ("plan_ms", |s| s.plan_ms),
    ("idle_in_transaction_ms", |s| s.idle_in_transaction_ms),
    ("bytes_in", |s| s.bytes_in as f64),
    ("bytes_out", |s| s.bytes_out as f64),
];

/// Those for which history need not unpack every statement.
pub(crate) const PLAIN_SUMS: [&str; 5] = ["total_ms", "calls", "rows", "errors", "mean_ms"];

pub fn figure(name: &str) -> Option<Figure> {
    FIGURES.iter().find(|(listed, _)| *listed == name).map(|&(_, figure)| figure)
}
