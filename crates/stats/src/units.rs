//! Nanoseconds, and how they are shown.

use std::time::{Duration, UNIX_EPOCH};

pub(crate) const MILLISECOND: u64 = 1_000_000;
pub(crate) const SECOND: u64 = 1000 * MILLISECOND;
pub(crate) const MINUTE: u64 = 60 * SECOND;
pub(crate) const HOUR: u64 = 60 * MINUTE;

pub(crate) fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

pub(crate) fn millis(nanos: u64) -> f64 {
    nanos as f64 / MILLISECOND as f64
}

pub(crate) fn seconds(nanos: u64) -> f64 {
    nanos as f64 / SECOND as f64
}

/// What is left after `elapsed` of something that halves every `half_life`.
pub(crate) fn decay(elapsed: u64, half_life: u64) -> f64 {
    (-(elapsed as f64) / half_life as f64).exp2()
}

pub(crate) fn rfc3339(time: u64) -> String {
    humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_nanos(time)).to_string()
}

/// A duration as it reads in a sentence.
pub(crate) fn spoken(nanos: u64) -> String {
    match millis(nanos) {
        ms if ms < 1.0 => format!("{ms:.2} ms"),
        ms if ms < 100.0 => format!("{ms:.1} ms"),
        ms if ms < 1000.0 => format!("{ms:.0} ms"),
        ms if ms < 120_000.0 => format!("{:.1} s", ms / 1000.0),
        ms => format!("{:.0} min", ms / 60_000.0),
    }
}

/// A count and its noun, as in "1 call" and "2 calls".
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
