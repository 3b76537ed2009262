//! The part of an aggregate that some of its callers made.

use std::borrow::Cow;

use super::histogram::PER_OCTAVE;
use super::{Aggregate, Counters, Errors, Histogram, Label, ONE_CALL, Share, ShareDetail};

/// Turns the shares of one aggregate into calls and time.
pub(crate) struct Scale {
    calls_per_weight: f64,
    time: f64,
    /// The first release sampled callers, and a file may still have those.
    pub is_estimate: bool,
}

impl Scale {
    pub fn of(Aggregate { counters, callers, .. }: &Aggregate) -> Self {
        let (weight, calls) = (callers.weight(), counters.calls as f64);
        // At rate 0 no sample stood for the ordinary calls, so whose they were is not known.
        let deviation = (counters.variance as f64 / ONE_CALL as f64).sqrt();
        let is_chance = calls - weight as f64 / ONE_CALL as f64 <= 4.0 * deviation;
        if counters.variance == 0 || weight == counters.calls.saturating_mul(ONE_CALL) || !is_chance
        {
            return Self { calls_per_weight: 1.0 / ONE_CALL as f64, time: 1.0, is_estimate: false };
        }
        Self {
            calls_per_weight: calls / weight.max(1) as f64,
            time: counters.nanos as f64 / callers.nanos().max(1) as f64,
            is_estimate: true,
        }
    }

    pub fn calls(&self, share: &Share) -> u64 {
        (share.weight as f64 * self.calls_per_weight).round() as u64
    }

    pub fn nanos(&self, share: &Share) -> u64 {
        if self.is_estimate { (share.nanos as f64 * self.time).round() as u64 } else { share.nanos }
    }
}

impl Aggregate {
    /// Calls, errors, rows, time, idle time and extremes are exact. The rest is apportioned.
    pub fn narrowed(&self, wanted: impl Fn(&Label) -> bool) -> Cow<'_, Aggregate> {
        let shares = self.callers.listed.iter().filter(|share| wanted(&share.label));
        let scale = Scale::of(self);
        let calls = shares.clone().fold(0, |sum, share| scale.calls(share).saturating_add(sum));
        if calls == self.counters.calls
            && shares.clone().count() == self.callers.listed.len().max(1)
        {
            return Cow::Borrowed(self);
        }
        let (mut part, mut octaves) = (Aggregate::default(), Histogram::default());
        for share in shares {
            let (calls, detail) = (scale.calls(share), self.detail_of(share, &scale));
            part.counters.merge(&Counters {
                calls,
                nanos: scale.nanos(share),
                rows: detail.rows,
                idle_nanos: detail.idle_nanos,
                min_nanos: detail.min_nanos,
                max_nanos: detail.max_nanos,
                first_seen: self.counters.first_seen,
                last_seen: share.last_seen,
                ..Counters::default()
            });
            part.errors.merge(&detail.errors);
            octaves.merge(&detail.octaves);
            part.callers.listed.push(Share {
                weight: calls.saturating_mul(ONE_CALL),
                nanos: scale.nanos(share),
                ..share.clone()
            });
        }
        if !part.is_empty() {
            part.histogram = self.histogram.with_weights_of(&octaves);
            part.samples = self.samples.clone();
            part.samples.retain(|sample| wanted(&sample.label));
            part.apportion(&self.counters);
        }
        Cow::Owned(part)
    }

    /// Without a detail of its own, a share has its part of the whole's.
    pub(crate) fn detail_of<'a>(&self, share: &'a Share, scale: &Scale) -> Cow<'a, ShareDetail> {
        if let Some(detail) = &share.detail {
            return Cow::Borrowed(detail);
        }
        let part = |sum| part_of(sum, scale.calls(share), self.counters.calls);
        let whole = ShareDetail::of_all(self);
        let (mut errors, mut octaves) = (Errors::default(), Histogram::default());
        whole.errors.iter().for_each(|(code, count)| errors.add(code, part(count)));
        whole.octaves.iter().for_each(|(bucket, weight)| octaves.add(bucket, part(weight)));
        let (rows, idle_nanos) = (part(whole.rows), part(whole.idle_nanos));
        Cow::Owned(ShareDetail { rows, idle_nanos, errors, octaves, ..whole })
    }

    /// Fills in what callers do not count.
    fn apportion(&mut self, whole: &Counters) {
        let own = &mut self.counters;
        let by_calls = |sum| part_of(sum, own.calls, whole.calls);
        own.shared_time_calls = by_calls(whole.shared_time_calls);
        own.bytes_in = by_calls(whole.bytes_in);
        own.bytes_out = part_of(
            whole.bytes_out,
            own.rows.saturating_add(own.calls),
            whole.rows.saturating_add(whole.calls),
        );
        own.plan_nanos = part_of(whole.plan_nanos, own.nanos, whole.nanos);
        own.recorded = own.calls;
        let (calls, mean) = (own.calls as f64, own.mean_nanos() as f64);
        let variance = if own.min_nanos < own.max_nanos { self.histogram.variance() } else { 0.0 };
        own.squared_nanos = (calls * (mean * mean + variance)) as u128;
        self.is_apportioned = true;
    }
}

impl Histogram {
    /// Its own shape within each doubling, with the weight that `octaves` has there.
    fn with_weights_of(&self, octaves: &Histogram) -> Histogram {
        let mut scaled = Histogram::default();
        for (first, weight) in octaves.iter() {
            let within =
                || self.iter().filter(|cell| cell.0.wrapping_sub(first) < PER_OCTAVE as u16);
            let whole = within().fold(0, |sum, cell| cell.1.saturating_add(sum));
            within().for_each(|(bucket, own)| scaled.add(bucket, part_of(own, weight, whole)));
            if whole == 0 {
                scaled.add(first | (PER_OCTAVE as u16 / 2), weight);
            }
        }
        scaled
    }
}

fn part_of(sum: u64, part: u64, whole: u64) -> u64 {
    (sum as f64 * part as f64 / whole.max(1) as f64).round() as u64
}
