//! Whether a statement has become slower than it was.
//!
//! Durations are compared by their logarithms, for which the histogram's bucket numbers stand. That
//! keeps a few very slow calls from looking like a change.

use std::mem;

use crate::aggregate::histogram::{PER_OCTAVE, middle_of};
use crate::units::{MILLISECOND, MINUTE, decay};

/// Twice as long, in buckets.
const SLOWER: f64 = PER_OCTAVE as f64;
const MIN_INCREASE: u64 = MILLISECOND;
/// The difference must be this many standard errors, since every statement is tested all the time.
const SIGNIFICANCE: f64 = 5.0;
/// And this many standard deviations, since a busy machine shifts calls by less than it scatters them.
const SEPARATION: f64 = 1.5;
const MIN_BASELINE_CALLS: f64 = 20.0;
const MIN_SLOW_CALLS: f64 = 20.0;
/// This many usual calls in a row end a slowdown.
const RECOVERY_CALLS: f64 = 20.0;
/// After this long a slowdown is the new normal.
const LIFETIME: u64 = 15 * MINUTE;
/// The baseline forgets at this pace, but remembers at least `SETTLED_CALLS`.
const BASELINE_HALF_LIFE: u64 = 10 * MINUTE;
const SETTLED_CALLS: f64 = 256.0;

/// A worker's calls since it last reported, split where they may have become slower.
#[derive(Default)]
pub(crate) struct Durations {
    earlier: Moments,
    slower_tail: Moments,
}

/// What a worker needs to know of an entry's trend.
#[derive(Clone, Copy)]
pub(crate) struct TrendState {
    /// Whether its baseline is still forming.
    pub is_young: bool,
    slower_from: f64,
}

/// The count, sum and sum of squares of some calls' bucket numbers.
#[derive(Clone, Copy, Default)]
struct Moments {
    calls: f64,
    sum: f64,
    squares: f64,
}

#[derive(Default)]
pub(crate) struct Trend {
    baseline: Moments,
    /// The latest calls, for as long as they are slower than the baseline on average.
    run: Moments,
    run_started: u64,
    usual_calls_in_a_row: f64,
    updated: u64,
    /// Stops growing once the entry is settled.
    calls: f64,
}

/// Typical durations before and since the change.
#[derive(Clone, Copy)]
pub(crate) struct Slowdown {
    pub calls: u64,
    pub before: u64,
    pub after: u64,
    /// When the change was first and last seen.
    pub seen: [u64; 2],
}

impl Trend {
    pub fn trend_state(&self) -> TrendState {
        let slower_from = match self.baseline.calls >= MIN_BASELINE_CALLS {
            true => self.baseline.mean() + SLOWER,
            false => f64::INFINITY,
        };
        TrendState { is_young: self.calls < SETTLED_CALLS, slower_from }
    }

    pub fn observe(&mut self, durations: Durations, now: u64) {
        self.follow(durations.earlier, now);
        self.follow(durations.slower_tail, now);
    }

    pub fn slowdown(&self, now: u64) -> Option<Slowdown> {
        let (before, after) = (self.baseline.typical_nanos(), self.run.typical_nanos());
        let is_current = now.saturating_sub(self.run_started) <= LIFETIME;
        (is_current && self.is_significant() && after >= before + MIN_INCREASE).then_some(
            Slowdown {
                calls: self.run.calls as u64,
                before,
                after,
                seen: [self.run_started, self.updated],
            },
        )
    }

    fn follow(&mut self, batch: Moments, now: u64) {
        if batch.calls == 0.0 {
            return;
        }
        self.calls = (self.calls + batch.calls).min(SETTLED_CALLS);
        let elapsed = now.saturating_sub(mem::replace(&mut self.updated, now));
        if self.run.calls > 0.0 && now.saturating_sub(self.run_started) > LIFETIME {
            self.end_run(true);
        }
        if self.run.calls == 0.0 {
            if !self.is_slower(batch) {
                self.baseline.forget(elapsed);
                return self.baseline.merge(batch);
            }
            self.run_started = now;
        }
        self.run.merge(batch);
        self.usual_calls_in_a_row =
            if self.is_slower(batch) { 0.0 } else { self.usual_calls_in_a_row + batch.calls };
        if !self.is_slower(self.run) || self.usual_calls_in_a_row >= RECOVERY_CALLS {
            self.end_run(false);
        }
    }

    fn is_slower(&self, calls: Moments) -> bool {
        calls.mean() >= self.trend_state().slower_from
    }

    fn is_significant(&self) -> bool {
        let Self { baseline, run, .. } = self;
        if run.calls < MIN_SLOW_CALLS {
            return false;
        }
        // A short run may vary little by chance, so it is taken to vary at least as the past did.
        let run_variance = run.variance().max(baseline.variance());
        let error = (run_variance / run.calls + baseline.variance() / baseline.calls).sqrt();
        run.mean() - baseline.mean() >= (SIGNIFICANCE * error).max(SEPARATION * run_variance.sqrt())
    }

    /// An insignificant run joins the baseline. A slowdown replaces it if it lasted, or is dropped.
    fn end_run(&mut self, has_lasted: bool) {
        match (self.is_significant() && self.is_slower(self.run), has_lasted) {
            (false, _) => self.baseline.merge(self.run),
            (true, true) => self.baseline = self.run,
            (true, false) => {}
        }
        self.run = Moments::default();
    }
}

impl Durations {
    pub fn is_empty(&self) -> bool {
        self.earlier.calls + self.slower_tail.calls == 0.0
    }

    #[inline]
    pub fn add(&mut self, bucket: u16, trend_state: TrendState) {
        let value = f64::from(bucket);
        let call = Moments { calls: 1.0, sum: value, squares: value * value };
        let tail = &mut self.slower_tail;
        if tail.sum + value >= trend_state.slower_from * (tail.calls + 1.0) {
            return tail.merge(call);
        }
        if tail.calls > 0.0 {
            self.earlier.merge(mem::take(tail));
        }
        self.earlier.merge(call);
    }
}

impl Moments {
    #[inline]
    fn merge(&mut self, other: Moments) {
        self.calls += other.calls;
        self.sum += other.sum;
        self.squares += other.squares;
    }

    fn forget(&mut self, elapsed: u64) {
        if self.calls > SETTLED_CALLS {
            let factor = decay(elapsed, BASELINE_HALF_LIFE).max(SETTLED_CALLS / self.calls);
            self.calls *= factor;
            self.sum *= factor;
            self.squares *= factor;
        }
    }

    fn mean(self) -> f64 {
        self.sum / self.calls.max(1.0)
    }

    fn variance(self) -> f64 {
        (self.squares / self.calls - self.mean().powi(2)).max(0.0)
    }

    /// About the geometric mean.
    fn typical_nanos(self) -> u64 {
        middle_of(self.mean().round() as u16)
    }
}
