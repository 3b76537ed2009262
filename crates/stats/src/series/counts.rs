//! Counts on their way to Prometheus.

use std::mem;

use serde::{Deserialize, Serialize};

use crate::aggregate::buckets::{BucketCounts, DURATION_BUCKETS};
use crate::aggregate::{Errors, add};
use crate::delta::Pending;

/// The counters of one statement's series: either what they show, or what they have yet to show.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct StatementCounts {
    pub calls: u64,
    pub rows: u64,
    pub nanos: u64,
    pub idle_nanos: u64,
    pub errors: Errors,
    /// In what is shown, only if the series has buckets.
    pub buckets: Option<BucketCounts>,
}

/// The same for a caller.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct CallerCounts {
    pub weight: u64,
    pub nanos: u64,
}

impl StatementCounts {
    pub fn count(&mut self, pending: &Pending) {
        let counters = &pending.sums.counters;
        self.add_sums([counters.calls, counters.rows, counters.nanos, counters.idle_nanos]);
        self.errors.merge(&pending.sums.errors);
        add_buckets(self.buckets.get_or_insert_default(), &pending.buckets);
    }

    /// Takes over what a series that ends has not shown.
    pub fn inherit(&mut self, pending: &StatementCounts) {
        self.add_sums(pending.sums());
        self.errors.merge(&pending.errors);
    }

    /// The next values of a series that showed `before`, taken out of these pending counts.
    ///
    /// Prometheus takes a first value as the baseline. So whatever was not shown before is shown
    /// at zero and its counts wait, unless this is the first scrape and all is baseline.
    pub fn publish(
        &mut self,
        before: Option<StatementCounts>,
        with_buckets: bool,
        is_first_scrape: bool,
    ) -> StatementCounts {
        let zero_buckets = with_buckets.then(BucketCounts::default);
        if is_first_scrape {
            let buckets = zero_buckets.map(|zero| self.buckets.unwrap_or(zero));
            return StatementCounts { buckets, ..mem::take(self) };
        }
        let Some(mut shown) = before else {
            let mut shown = StatementCounts { buckets: zero_buckets, ..StatementCounts::default() };
            self.errors.iter().for_each(|(code, _)| shown.errors.add(code, 0));
            return shown;
        };

        let pending = mem::take(self);
        shown.add_sums(pending.sums());
        self.errors = shown.errors.merge_listed(&pending.errors);
        shown.buckets = match shown.buckets.filter(|_| with_buckets) {
            Some(mut buckets) => {
                add_buckets(&mut buckets, &pending.buckets.unwrap_or_default());
                Some(buckets)
            }
            None => zero_buckets,
        };
        shown
    }

    pub fn cumulative_buckets(&self) -> Option<Vec<u64>> {
        let running_sum = |sum: &mut u64, &count: &u64| {
            add(sum, count);
            Some(*sum)
        };
        Some(self.buckets?[..DURATION_BUCKETS.len()].iter().scan(0, running_sum).collect())
    }

    fn sums(&self) -> [u64; 4] {
        [self.calls, self.rows, self.nanos, self.idle_nanos]
    }

    fn add_sums(&mut self, [calls, rows, nanos, idle_nanos]: [u64; 4]) {
        add(&mut self.calls, calls);
        add(&mut self.rows, rows);
        add(&mut self.nanos, nanos);
        add(&mut self.idle_nanos, idle_nanos);
    }
}

impl CallerCounts {
    pub fn add(&mut self, other: CallerCounts) {
        add(&mut self.weight, other.weight);
        add(&mut self.nanos, other.nanos);
    }

    /// As [`StatementCounts::publish`].
    pub fn publish(&mut self, before: Option<CallerCounts>, is_first_scrape: bool) -> CallerCounts {
        let mut shown = before.unwrap_or_default();
        if before.is_some() || is_first_scrape {
            shown.add(mem::take(self));
        }
        shown
    }
}

fn add_buckets(sums: &mut BucketCounts, counts: &BucketCounts) {
    sums.iter_mut().zip(counts).for_each(|(sum, &count)| add(sum, count));
}
