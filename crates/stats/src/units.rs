//! Nanoseconds, and numbers as people read them. For pgtally's own crates: any release may change it.

use std::time::{Duration, UNIX_EPOCH};

pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1000 * MILLISECOND;
pub const MINUTE: u64 = 60 * SECOND;
pub const HOUR: u64 = 60 * MINUTE;

pub fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

pub fn millis(nanos: u64) -> f64 {
    nanos as f64 / MILLISECOND as f64
}

pub fn seconds(nanos: u64) -> f64 {
    nanos as f64 / SECOND as f64
}

/// What is left after `elapsed` of something that halves every `half_life`.
pub(crate) fn decay(elapsed: u64, half_life: u64) -> f64 {
    (-(elapsed as f64) / half_life as f64).exp2()
}

/// RFC 3339 to the millisecond.
pub fn rfc3339(time: u64) -> String {
    humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_nanos(time)).to_string()
}

/// A duration for a sentence, where [`time`] would have too many digits.
pub fn spoken(nanos: u64) -> String {
    match millis(nanos) {
        ms if ms < 1.0 => format!("{ms:.2} ms"),
        ms if ms < 100.0 => format!("{ms:.1} ms"),
        ms if ms < 1000.0 => format!("{ms:.0} ms"),
        ms if ms < 120_000.0 => format!("{:.1} s", ms / 1000.0),
        ms => format!("{:.0} min", ms / 60_000.0),
    }
}

/// [`counted`] for a sentence, whose other numbers are not in groups either.
pub(crate) fn spoken_count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", plural(number))
}

/// An exact count, in groups of three digits.
pub fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// A count with its noun: "1 call", "2 calls".
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), plural(number))
}

/// A count for a column that is mostly zero, so that the exceptions stand out.
pub fn count_if_any(number: u64) -> String {
    if number == 0 { String::new() } else { count(number) }
}

/// A time to three digits, in the unit that fits.
pub fn time(milliseconds: f64) -> String {
    let (amount, unit) = match milliseconds {
        ..=0.0 => return "0".into(),
        ..0.9995 => return format!("{:.0} µs", milliseconds * 1e3),
        ..999.5 => (milliseconds, "ms"),
        ..120e3 => (milliseconds / 1e3, "s"),
        ..7200e3 => (milliseconds / 60e3, "min"),
        ..172_800e3 => (milliseconds / 3600e3, "h"),
        _ => (milliseconds / 86_400e3, "d"),
    };
    format!("{} {unit}", three_digits(amount))
}

/// Marks a figure that comes from a sample.
pub fn estimate(figure: String, estimated: bool) -> String {
    if estimated { format!("~{figure}") } else { figure }
}

/// Events per second, or nothing when there were none.
pub fn rate(per_second: f64) -> String {
    match per_second {
        ..=0.0 => String::new(),
        ..99.95 => format!("{per_second:.1}"),
        _ => count(per_second.round() as u64),
    }
}

pub fn share(part: f64, whole: f64) -> String {
    if whole > 0.0 { format!("{:.1}%", 100.0 * part / whole) } else { String::new() }
}

pub fn bytes(bytes: u64) -> String {
    match bytes as f64 {
        ..1e3 => format!("{bytes} B"),
        bytes @ ..999.5e3 => format!("{} kB", three_digits(bytes / 1e3)),
        bytes @ ..999.5e6 => format!("{} MB", three_digits(bytes / 1e6)),
        bytes => format!("{} GB", three_digits(bytes / 1e9)),
    }
}

/// RFC 3339 to the second.
pub fn timestamp(nanos: u64) -> String {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_nanos(nanos)).to_string()
}

/// The time from `started` to `ended`, and when it ends.
pub fn span(started: u64, ended: u64) -> String {
    format!("{} up to {}", time(millis(ended.saturating_sub(started))), moment(ended))
}

/// A time for a sentence.
pub fn moment(nanos: u64) -> String {
    timestamp(nanos).replace('T', " ").replace('Z', " UTC")
}

fn plural(number: u64) -> &'static str {
    if number == 1 { "" } else { "s" }
}

fn three_digits(amount: f64) -> String {
    let decimals = match amount {
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{amount:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_exact() {
        assert_eq!([0, 999, 1000, 16_000_007].map(count), ["0", "999", "1,000", "16,000,007"]);
    }

    #[test]
    fn times_round_into_the_next_unit() {
        assert_eq!(
            [0.0, 0.0423, 0.9996, 9.996, 50.12, 999.7, 150e3, 9e6, 3e8].map(time),
            [
                "0", "42 µs", "1.00 ms", "10.0 ms", "50.1 ms", "1.00 s", "2.50 min", "2.50 h",
                "3.47 d"
            ]
        );
    }
}
