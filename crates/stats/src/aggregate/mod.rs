//! What is known about some calls. Aggregates add and subtract in whole numbers, so without loss.
//!
//! These types are also the stored form in a snapshot: a field may be added, never renamed.

pub(crate) mod buckets;
mod callers;
mod counters;
mod errors;
pub(crate) mod histogram;
mod samples;

use serde::{Deserialize, Serialize};

pub use callers::{Callers, Label, Share};
pub use counters::Counters;
pub(crate) use counters::{LONG_IDLE, stored_time};
pub use errors::{Errors, Sqlstate};
pub use histogram::Histogram;
pub use samples::{Sample, SampledCall, Samples};

/// The weight of a call that stands only for itself. Weights are thousandths of a call.
pub const ONE_CALL: u64 = 1000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Aggregate {
    pub counters: Counters,
    pub errors: Errors,
    pub histogram: Histogram,
    pub callers: Callers,
    #[serde(default, skip_serializing_if = "Samples::is_empty")]
    pub samples: Samples,
}

impl Aggregate {
    pub fn is_empty(&self) -> bool {
        self.counters.is_empty() && self.errors.total() == 0
    }

    pub fn merge(&mut self, other: &Aggregate) {
        self.merge_totals(other);
        self.histogram.merge(&other.histogram);
        self.callers.merge(&other.callers);
        self.samples.merge(&other.samples);
    }

    /// Adds the exact part only, which is all that `other` keeps of an entry.
    pub fn merge_totals(&mut self, other: &Aggregate) {
        self.counters.merge(&other.counters);
        self.errors.merge(&other.errors);
    }

    /// Takes away an earlier state of the same aggregate.
    pub fn subtract(&mut self, earlier: &Aggregate) {
        self.counters.subtract(&earlier.counters);
        self.errors.subtract(&earlier.errors);
        self.histogram.subtract(&earlier.histogram);
        self.callers.subtract(&earlier.callers);
        self.samples.retain(|sample| sample.finished > earlier.counters.last_seen);

        // Extremes do not subtract. The histogram knows them nearly, if it saw every call.
        let counters = &mut self.counters;
        if let Some(span) = self.histogram.span().filter(|_| counters.recorded == counters.calls) {
            counters.min_nanos = counters.min_nanos.max(span.start);
            counters.max_nanos = counters.max_nanos.min(span.end);
        }
    }

    /// The bytes of its callers' names and tags.
    pub fn text_bytes(&self) -> usize {
        self.callers.text_bytes() + self.samples.text_bytes(&self.callers)
    }

    pub fn heap_bytes(&self) -> usize {
        self.errors.heap_bytes()
            + self.samples.heap_bytes()
            + self.histogram.heap_bytes()
            + self.callers.heap_bytes()
    }
}

/// Adds without overflow, since a snapshot or a server may give any number.
#[inline]
pub(crate) fn add(sum: &mut u64, value: u64) {
    *sum = sum.saturating_add(value);
}

pub(crate) fn take_away(sum: &mut u64, value: u64) {
    *sum = sum.saturating_sub(value);
}
