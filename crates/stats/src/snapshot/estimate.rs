//! Percentiles from weighted samples, and how far off they may be.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::aggregate::histogram::{PER_OCTAVE, bucket_of, start_of};
use crate::aggregate::{Aggregate, Histogram, ONE_CALL};
use crate::units::millis;

/// Standard deviations to each side for 95% confidence.
const Z: f64 = 1.96;
/// The histogram's own error.
const RESOLUTION: f64 = 0.016;

/// How good a sampled statement's figures are, at 95% confidence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// The lowest and the highest that the true value may be.
    pub p50_ms: [f64; 2],
    pub p95_ms: [f64; 2],
    pub p99_ms: [f64; 2],
    /// By how many calls any one caller may be off.
    pub caller_calls_margin: f64,
}

/// What an aggregate says about its calls' durations.
pub(crate) struct Latency<'a> {
    histogram: Cow<'a, Histogram>,
    pub min: u64,
    pub max: u64,
    calls: f64,
    /// The standard deviation of the number of calls that the samples stand for.
    deviation: f64,
    /// Calls that no sample stands for, beyond what chance explains: those made at rate 0.
    unseen: f64,
    is_sampled: bool,
    /// Only the doubling that each duration fell in is certain.
    is_apportioned: bool,
    has_sampled_callers: bool,
}

impl<'a> Latency<'a> {
    pub fn new(sums: &'a Aggregate) -> Self {
        let counters = &sums.counters;
        let (calls, mean) = (counters.calls as f64, counters.mean_nanos());
        let is_sampled = counters.recorded < counters.calls;

        // A call is counted at its portal's first batch, and may have grown since.
        let max = counters.max_nanos.max(mean);
        let min = match sums.histogram.span() {
            _ if counters.calls == 1 => mean,
            Some(span) if !is_sampled => counters.min_nanos.max(span.start).min(mean),
            _ => counters.min_nanos.min(mean),
        };

        let deviation = (counters.variance as f64 / ONE_CALL as f64).sqrt();
        let missing = calls - sums.histogram.weight() as f64 / ONE_CALL as f64;
        let unseen = if missing > 4.0 * deviation { missing } else { 0.0 };
        let mut histogram = Cow::Borrowed(&sums.histogram);
        if unseen > 0.0 {
            // Their total time is known. Without them only first, failed and slow calls would count.
            // The first release left it out of the callers instead.
            let unlisted = counters.nanos.saturating_sub(sums.callers.nanos());
            let their_mean = counters.unseen_nanos.saturating_add(unlisted) as f64 / unseen;
            let bucket = bucket_of((their_mean as u64).clamp(min, max));
            histogram.to_mut().add(bucket, (unseen * ONE_CALL as f64) as u64);
        }
        Self {
            histogram,
            min,
            max,
            calls,
            deviation,
            unseen,
            is_sampled,
            is_apportioned: sums.is_apportioned,
            has_sampled_callers: is_sampled
                && sums.callers.weight() != counters.calls.saturating_mul(ONE_CALL),
        }
    }

    pub fn histogram(&self) -> &Histogram {
        &self.histogram
    }

    pub fn quantile(&self, share: f64) -> u64 {
        self.histogram.quantile(share).unwrap_or(0).clamp(self.min, self.max)
    }

    pub fn estimate(&self) -> Option<Estimate> {
        (self.is_sampled || self.is_apportioned).then(|| Estimate {
            p50_ms: self.interval(0.5),
            p95_ms: self.interval(0.95),
            p99_ms: self.interval(0.99),
            // A share of one half varies the most.
            caller_calls_margin: match self.has_sampled_callers {
                true => (self.margin(0.5) * self.calls).min(self.calls).ceil(),
                false => 0.0,
            },
        })
    }

    /// How far from `share` the share of calls may be that the samples put at `share`.
    fn margin(&self, share: f64) -> f64 {
        let seen = (self.histogram.weight() as f64 / ONE_CALL as f64).max(1.0);
        let relative = Z * self.deviation / seen;
        // The square is Wilson's correction, which matters in a tail that few samples reach.
        relative * (share * (1.0 - share)).sqrt()
            + relative.powi(2) / 2.0
            + self.unseen / self.calls
    }

    fn interval(&self, share: f64) -> [f64; 2] {
        if self.is_apportioned {
            let octave = bucket_of(self.quantile(share)) / PER_OCTAVE as u16;
            let ends = [octave, octave + 1].map(|octave| start_of(octave * PER_OCTAVE as u16));
            return ends.map(|nanos| millis(nanos.clamp(self.min, self.max)));
        }
        let margin = self.margin(share);
        let near = |share: f64, factor: f64| (self.quantile(share) as f64 * factor) as u64;
        let low = if share > margin { near(share - margin, 1.0 - RESOLUTION) } else { self.min };
        let high =
            if share + margin < 1.0 { near(share + margin, 1.0 + RESOLUTION) } else { self.max };
        [low, high].map(|nanos| millis(nanos.clamp(self.min, self.max)))
    }
}
