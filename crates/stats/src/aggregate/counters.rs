use serde::{Deserialize, Serialize};

use super::{add, is_default, take_away};
use crate::units::MILLISECOND;

/// A shorter pause in a transaction may be only the network or a busy client.
pub(crate) const LONG_IDLE: u64 = 50 * MILLISECOND;

/// The figures that are exact at any sample rate.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counters {
    pub calls: u64,
    pub recorded: u64,
    /// The variance that sampling gives the estimated number of calls: the sum of w(w - 1) over
    /// the recorded ones, in thousandths.
    pub variance: u64,
    pub shared_time_calls: u64,
    pub rows: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
    pub nanos: u64,
    #[serde(with = "stored_number")]
    pub squared_nanos: u128,
    /// Means nothing without calls.
    pub min_nanos: u64,
    pub max_nanos: u64,
    pub plan_nanos: u64,
    pub idle_nanos: u64,
    pub long_idles: u64,
    pub long_idle_nanos: u64,
    pub max_idle_nanos: u64,
    /// The long pauses that followed a failure, which had given up the transaction's locks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub aborted_idles: u64,
    /// The time of the calls that no sample stands for: the ordinary ones at rate 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unseen_nanos: u64,
    /// Zero until something is seen.
    #[serde(with = "stored_time")]
    pub first_seen: u64,
    #[serde(with = "stored_time")]
    pub last_seen: u64,
}

impl Counters {
    pub fn is_empty(&self) -> bool {
        self.calls | self.rows | self.bytes_in | self.bytes_out | self.nanos | self.idle_nanos == 0
    }

    /// A rank for these calls: their time, busy or idle, and `per_call` for each.
    pub fn cost(&self, per_call: u64) -> f64 {
        self.nanos as f64 + self.idle_nanos as f64 + self.calls as f64 * per_call as f64
    }

    pub fn mean_nanos(&self) -> u64 {
        self.nanos.checked_div(self.calls).unwrap_or(0)
    }

    pub fn merge(&mut self, other: &Counters) {
        if other.calls > 0 && (self.calls == 0 || other.min_nanos < self.min_nanos) {
            self.min_nanos = other.min_nanos;
        }
        if other.first_seen > 0 && (self.first_seen == 0 || other.first_seen < self.first_seen) {
            self.first_seen = other.first_seen;
        }
        self.last_seen = self.last_seen.max(other.last_seen);
        self.max_nanos = self.max_nanos.max(other.max_nanos);
        self.max_idle_nanos = self.max_idle_nanos.max(other.max_idle_nanos);
        self.squared_nanos = self.squared_nanos.saturating_add(other.squared_nanos);
        self.combine_sums(other, add);
    }

    pub fn subtract(&mut self, earlier: &Counters) {
        self.squared_nanos = self.squared_nanos.saturating_sub(earlier.squared_nanos);
        self.combine_sums(earlier, take_away);
        self.max_idle_nanos = self.max_idle_nanos.min(self.idle_nanos);
    }

    fn combine_sums(&mut self, other: &Counters, combine: impl Fn(&mut u64, u64)) {
        combine(&mut self.calls, other.calls);
        combine(&mut self.recorded, other.recorded);
        combine(&mut self.variance, other.variance);
        combine(&mut self.shared_time_calls, other.shared_time_calls);
        combine(&mut self.rows, other.rows);
        combine(&mut self.bytes_in, other.bytes_in);
        combine(&mut self.bytes_out, other.bytes_out);
        combine(&mut self.nanos, other.nanos);
        combine(&mut self.plan_nanos, other.plan_nanos);
        combine(&mut self.idle_nanos, other.idle_nanos);
        combine(&mut self.long_idles, other.long_idles);
        combine(&mut self.long_idle_nanos, other.long_idle_nanos);
        combine(&mut self.aborted_idles, other.aborted_idles);
        combine(&mut self.unseen_nanos, other.unseen_nanos);
    }
}

/// A time as RFC 3339 with nanoseconds. As a number it would be rounded by most JSON tools.
pub(crate) mod stored_time {
    use std::time::{Duration, UNIX_EPOCH};

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(time: &u64, serializer: S) -> Result<S::Ok, S::Error> {
        let time = UNIX_EPOCH + Duration::from_nanos(*time);
        serializer.collect_str(&humantime::format_rfc3339_nanos(time))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
        let text = String::deserialize(deserializer)?;
        let time = humantime::parse_rfc3339(&text).map_err(Error::custom)?;
        time.duration_since(UNIX_EPOCH).map(crate::units::nanos).map_err(Error::custom)
    }
}

/// A number too large for most JSON tools, as a string.
mod stored_number {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(number: &u128, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(number)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u128, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(Error::custom)
    }
}
