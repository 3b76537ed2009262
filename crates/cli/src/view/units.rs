//! Numbers as people read them.

use std::time::{Duration, SystemTime};

/// An exact count, in groups of three digits.
pub fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// A count with its noun: "1 call", "2 calls".
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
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

/// RFC 3339, from nanoseconds since the epoch.
pub fn timestamp(nanos: u64) -> String {
    let time = SystemTime::UNIX_EPOCH + Duration::from_nanos(nanos);
    humantime::format_rfc3339_seconds(time).to_string()
}

/// The time that a snapshot covers, and when it ends.
pub fn period(snapshot: &pgtally_stats::Snapshot) -> String {
    let length = snapshot.taken().saturating_sub(snapshot.started());
    let end = timestamp(snapshot.taken()).replace('T', " ").replace('Z', " UTC");
    format!("{} up to {end}", time(length as f64 / 1e6))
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
