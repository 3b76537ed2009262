//! Counts on their way from the workers to entries, series and history.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::aggregate::buckets::BucketCounts;
use crate::aggregate::{Aggregate, Histogram, Label};
use crate::scope::{Id, Scope};
use crate::transactions::Transactions;
use crate::units::SECOND;

/// Workers keep calls apart by the period in which they finished. Periods start at multiples of this.
pub const PERIOD: u64 = 10 * SECOND;

/// Hears of everything that a registry counts. It is called under the registry's lock, so it must
/// be quick and must not read the registry.
pub trait Subscriber: Send + Sync {
    fn count(&self, deltas: &[Delta]);

    /// Everything before `now` has been counted, and the entries have forgotten it.
    fn reset(&self, _now: u64) {}
}

/// What one entry counted in one period since the last sweep.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Delta {
    pub id: Id,
    pub scope: Arc<Scope>,
    /// None for statements that found no room.
    pub text: Option<Arc<str>>,
    pub truncated: bool,
    pub pending: Box<Pending>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Pending {
    /// The start of the period.
    pub period: u64,
    pub sums: Aggregate,
    /// Weight to take out of the histogram, for calls that later batches made longer.
    pub withdrawn: Histogram,
    pub buckets: BucketCounts,
    /// The calls that began before the period did: about one for each connection at most.
    pub carried: Vec<Carried>,
    /// Those that ended with this statement, whatever they ran before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transactions: Option<Box<Transactions>>,
}

/// A call whose time is counted in a later period than some of it passed in.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Carried {
    pub label: Arc<Label>,
    pub pid: Option<i32>,
    pub started: u64,
    /// If it shared its time with others, its share may have passed well before it `finished`.
    pub nanos: u64,
    pub finished: u64,
}

impl Carried {
    /// Takes in a share that ends where this begins, so that a long pipeline needs one record.
    pub(crate) fn extend_back(&mut self, earlier: &Carried) -> bool {
        let owner = |call: &Carried| (call.pid, call.finished, call.label.hash);
        let is_adjacent =
            owner(self) == owner(earlier) && earlier.started + earlier.nanos == self.started;
        if is_adjacent {
            (self.started, self.nanos) = (earlier.started, self.nanos + earlier.nanos);
        }
        is_adjacent
    }
}

impl Pending {
    pub fn add_to(&self, sums: &mut Aggregate) {
        sums.merge(&self.sums);
        sums.histogram.subtract(&self.withdrawn);
        sums.samples.share_labels(&sums.callers);
    }
}
