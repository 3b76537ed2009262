//! What is known about some calls. Aggregates add and subtract in whole numbers, so without loss.
//!
//! These types are also the stored form in a snapshot: a field may be added, never renamed.

pub(crate) mod buckets;
mod callers;
mod counters;
mod errors;
pub(crate) mod histogram;
mod label;
mod narrow;
mod samples;
mod share;

use serde::{Deserialize, Serialize};

pub use callers::{CALLER_BUDGET, CallerRanking, Callers};
pub use counters::Counters;
pub(crate) use counters::{LONG_IDLE, stored_time};
pub use errors::{Errors, Sqlstate};
pub use histogram::{Histogram, PER_OCTAVE};
pub use label::{Dimension, Label, NO_VALUE, OTHER_VALUES};
pub(crate) use narrow::Scale;
pub use samples::{Sample, SampledCall, Samples};
pub use share::{Requests, Share, ShareDetail};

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
    /// It is some callers' part of an entry, so its histogram, bytes and planning time are estimates.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_apportioned: bool,
}

impl Aggregate {
    pub fn is_empty(&self) -> bool {
        self.counters.is_empty() && self.errors.total() == 0
    }

    pub fn merge(&mut self, other: &Aggregate) {
        self.merge_totals_and_callers(other);
        self.histogram.merge(&other.histogram);
        self.samples.merge(&other.samples);
        self.is_apportioned |= other.is_apportioned;
    }

    /// Adds all that `other` keeps of an entry.
    pub fn merge_totals_and_callers(&mut self, other: &Aggregate) {
        self.merge_totals(other);
        self.callers.merge(&other.callers);
    }

    /// Adds only the counters and the errors.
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

    /// The bytes of the names and tags that only its samples have.
    pub fn text_bytes(&self) -> usize {
        self.samples.text_bytes(&self.callers)
    }

    pub fn heap_bytes(&self) -> usize {
        self.errors.heap_bytes()
            + self.samples.heap_bytes()
            + self.histogram.heap_bytes()
            + self.callers.bytes()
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

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
