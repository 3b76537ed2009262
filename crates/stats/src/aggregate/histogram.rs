//! Durations in 32 buckets per doubling, so that a bucket's middle is within 1.6% of all in it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{add, take_away};

pub const PER_OCTAVE: usize = 32;
/// The first reaches 1024 ns in equal steps, and the last ends at 2.4 hours.
pub(crate) const OCTAVES: usize = 34;

const FIRST_OCTAVE_BITS: u32 = 10;
const STEP_BITS: u32 = PER_OCTAVE.ilog2();
const LONGEST: u64 = (1 << (FIRST_OCTAVE_BITS + OCTAVES as u32 - 1)) - 1;

/// The weight of each bucket that has any, in order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<(u16, u64)>", into = "Vec<(u16, u64)>")]
pub struct Histogram(Vec<Cell>);

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C, packed(2))]
struct Cell {
    bucket: u16,
    weight: u64,
}

#[inline]
pub(crate) fn bucket_of(nanos: u64) -> u16 {
    let nanos = nanos.min(LONGEST);
    let bits = (nanos | 1 << FIRST_OCTAVE_BITS).ilog2();
    let octaves_before = u64::from(bits - FIRST_OCTAVE_BITS);
    ((octaves_before << STEP_BITS) + (nanos >> (bits - STEP_BITS))) as u16
}

/// The shortest duration in `bucket`.
pub(crate) fn start_of(bucket: u16) -> u64 {
    let octaves_before = u32::from(bucket >> STEP_BITS).saturating_sub(1);
    let steps = u64::from(bucket) - u64::from(octaves_before << STEP_BITS);
    steps << (octaves_before + FIRST_OCTAVE_BITS - STEP_BITS)
}

pub(crate) fn middle_of(bucket: u16) -> u64 {
    start_of(bucket).midpoint(start_of(bucket + 1))
}

impl Histogram {
    pub fn iter(&self) -> impl Iterator<Item = (u16, u64)> {
        self.0.iter().map(|cell| (cell.bucket, cell.weight))
    }

    pub fn weight(&self) -> u64 {
        self.iter().fold(0, |sum, (_, weight)| sum.saturating_add(weight))
    }

    /// From the start of the first bucket to the end of the last.
    pub fn span(&self) -> Option<Range<u64>> {
        Some(start_of(self.0.first()?.bucket)..start_of(self.0.last()?.bucket + 1))
    }

    /// The duration that a `share` of the weight does not exceed.
    pub fn quantile(&self, share: f64) -> Option<u64> {
        let rank = (self.weight() as f64 * share).round() as u64;
        let mut below = 0;
        let reached = self.iter().find(|&(_, weight)| {
            add(&mut below, weight);
            below >= rank
        });
        reached.or_else(|| self.iter().last()).map(|(bucket, _)| middle_of(bucket))
    }

    /// Of the durations, in square nanoseconds.
    pub(crate) fn variance(&self) -> f64 {
        let mean_of = |figure: &dyn Fn(f64) -> f64| {
            let each = self.iter().map(|(at, weight)| figure(middle_of(at) as f64) * weight as f64);
            each.sum::<f64>() / self.weight().max(1) as f64
        };
        let mean = mean_of(&|nanos| nanos);
        mean_of(&|nanos| (nanos - mean).powi(2))
    }

    pub fn add(&mut self, bucket: u16, weight: u64) {
        match self.0.binary_search_by_key(&bucket, |cell| cell.bucket) {
            Ok(index) => self.0[index].weight = self.0[index].weight.saturating_add(weight),
            Err(_) if weight == 0 => {}
            Err(index) => {
                // There are thousands of these, so they grow by a quarter and not by doubling.
                if self.0.len() == self.0.capacity() {
                    self.0.reserve_exact(self.0.len() / 4 + 2);
                }
                self.0.insert(index, Cell { bucket, weight });
            }
        }
    }

    /// One pass over both, since a span of history merges many thousands of these.
    pub fn merge(&mut self, other: &Histogram) {
        if self.0.is_empty() {
            return self.0.clone_from(&other.0);
        }
        let mut index = 0;
        for (bucket, weight) in other.iter() {
            while self.0.get(index).is_some_and(|cell| cell.bucket < bucket) {
                index += 1;
            }
            match self.0.get_mut(index).filter(|cell| cell.bucket == bucket) {
                Some(cell) => cell.weight = cell.weight.saturating_add(weight),
                None => self.add(bucket, weight),
            }
        }
    }

    /// Adds a bucket that is past all the others. False if it is not, or does not exist.
    #[inline]
    pub fn push(&mut self, bucket: u16, weight: u64) -> bool {
        let is_next = usize::from(bucket) < OCTAVES * PER_OCTAVE
            && self.0.last().is_none_or(|last| last.bucket < bucket);
        if is_next && weight > 0 {
            self.0.push(Cell { bucket, weight });
        }
        is_next
    }

    pub fn subtract(&mut self, part: &Histogram) {
        for (bucket, weight) in part.iter() {
            if let Ok(index) = self.0.binary_search_by_key(&bucket, |cell| cell.bucket) {
                let mut left = self.0[index].weight;
                take_away(&mut left, weight);
                if left == 0 {
                    self.0.remove(index);
                } else {
                    self.0[index].weight = left;
                }
            }
        }
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.capacity() * size_of::<Cell>()
    }
}

impl TryFrom<Vec<(u16, u64)>> for Histogram {
    type Error = String;

    fn try_from(cells: Vec<(u16, u64)>) -> Result<Self, String> {
        let mut histogram = Self::default();
        for (bucket, weight) in cells {
            if usize::from(bucket) >= OCTAVES * PER_OCTAVE {
                return Err(format!("there is no histogram bucket {bucket}"));
            }
            histogram.add(bucket, weight);
        }
        Ok(histogram)
    }
}

impl From<Histogram> for Vec<(u16, u64)> {
    fn from(histogram: Histogram) -> Self {
        histogram.iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::HOUR;

    #[test]
    fn buckets_tile_the_range() {
        for bucket in 0..(OCTAVES * PER_OCTAVE) as u16 {
            assert_eq!(bucket_of(start_of(bucket)), bucket);
            assert_eq!(bucket_of(start_of(bucket + 1) - 1), bucket);
        }
        assert_eq!(start_of(0), 0);
        assert_eq!(usize::from(bucket_of(u64::MAX)), OCTAVES * PER_OCTAVE - 1);
    }

    #[test]
    fn a_middle_is_near_both_ends() {
        for bucket in bucket_of(10_000)..=bucket_of(HOUR) {
            for end in [start_of(bucket), start_of(bucket + 1) - 1] {
                assert!((middle_of(bucket) as f64 / end as f64 - 1.0).abs() < 0.016);
            }
        }
    }
}
