//! The stretch of time that a question is about.

use std::time::Duration;

use pgtally_stats::units::nanos;

/// The latest time that SQLite's integers hold.
const FAR_FUTURE: u64 = i64::MAX as u64;

/// In nanoseconds since the Unix epoch, with `to` excluded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Span {
    pub from: u64,
    pub to: u64,
    /// Whether what came before the last reset is left out.
    pub stops_at_reset: bool,
}

impl Span {
    /// The last `length`, but nothing before the last reset. `now` is the system's time.
    pub fn since(length: Duration, now: u64) -> Span {
        Span { from: now.saturating_sub(nanos(length)), to: FAR_FUTURE, stops_at_reset: true }
    }

    /// An end that is not given is open.
    pub fn between(from: Option<u64>, to: Option<u64>) -> Span {
        let (from, to) = (from.unwrap_or(0), to.unwrap_or(FAR_FUTURE));
        Span { from: from.min(FAR_FUTURE), to: to.min(FAR_FUTURE), stops_at_reset: false }
    }

    pub(crate) fn overlaps(&self, first: u64, last: u64) -> bool {
        last >= self.from && first < self.to
    }
}

/// Reads RFC 3339 with any offset. A time that cannot be counted in nanoseconds since the epoch
/// counts as the nearest that can.
pub fn parse_time(text: &str) -> Option<u64> {
    let time = chrono::DateTime::parse_from_rfc3339(text).ok()?;
    let beyond = if time.timestamp() < 0 { 0 } else { i64::MAX };
    Some(time.timestamp_nanos_opt().unwrap_or(beyond).max(0).cast_unsigned())
}

/// The start of the period of `length` that holds `time`.
pub(crate) fn floor(time: u64, length: u64) -> u64 {
    time - time % length
}
