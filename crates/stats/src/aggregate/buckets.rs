//! The coarse, fixed buckets of a Prometheus histogram.

use crate::units::SECOND;

/// The upper bounds of a series' buckets, in seconds. `+Inf` is not listed.
pub const DURATION_BUCKETS: [f64; 19] = [
    0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0,
    2.5, 5.0, 10.0, 30.0, 60.0,
];

/// Calls by [`duration_bucket`], not cumulative.
pub(crate) type BucketCounts = [u64; DURATION_BUCKETS.len() + 1];

/// The position of the first bound that `nanos` does not exceed.
#[inline]
pub(crate) fn duration_bucket(nanos: u64) -> usize {
    let (below, bound) = BY_OCTAVE[(nanos | 1).ilog2() as usize];
    below + usize::from(nanos > bound)
}

/// For each power of two, how many bounds lie below it, and the next. Bounds at least double, so
/// no octave holds two.
static BY_OCTAVE: [(usize, u64); 64] = {
    let mut table = [(DURATION_BUCKETS.len(), u64::MAX); 64];
    let (mut octave, mut below) = (0, 0);
    while below < DURATION_BUCKETS.len() {
        let bound = (DURATION_BUCKETS[below] * SECOND as f64 + 0.5) as u64;
        if bound < 1 << octave {
            below += 1;
        } else {
            table[octave] = (below, bound);
            octave += 1;
        }
    }
    table
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_belongs_to_its_own_bucket() {
        for (position, bound) in DURATION_BUCKETS.into_iter().enumerate() {
            let nanos = (bound * 1e9).round() as u64;
            assert_eq!(duration_bucket(nanos - 1), position);
            assert_eq!(duration_bucket(nanos), position);
            assert_eq!(duration_bucket(nanos + 1), position + 1);
        }
        assert_eq!(duration_bucket(0), 0);
        assert_eq!(duration_bucket(u64::MAX), DURATION_BUCKETS.len());
    }
}
