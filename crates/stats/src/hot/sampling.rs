use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rand::Rng;

use crate::aggregate::ONE_CALL;
use crate::settings::Settings;
use crate::units::nanos;

/// A lower rate, unless it is zero, counts as this.
const MIN_RATE: f64 = 1e-6;

/// Which calls are recorded in detail. Aligned so that nothing that changes often shares its line.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Sampling {
    /// How many calls a sampled one stands for, in thousandths. Zero samples none.
    weight: AtomicU64,
    slow_nanos: AtomicU64,
}

impl Sampling {
    pub fn configure(&self, settings: &Settings) {
        let weight = match settings.sample_rate {
            rate if rate > 0.0 => (ONE_CALL as f64 / rate.clamp(MIN_RATE, 1.0)).round() as u64,
            _ => 0,
        };
        self.weight.store(weight, Relaxed);
        self.slow_nanos.store(nanos(settings.slow), Relaxed);
    }

    #[inline]
    pub fn is_slow(&self, nanos: u64) -> bool {
        nanos >= self.slow_nanos.load(Relaxed)
    }

    pub fn draws_none(&self) -> bool {
        self.weight.load(Relaxed) == 0
    }

    /// A call's weight, or zero if it is passed over. The chance follows from the rounded weight,
    /// so the mean is exactly one call.
    #[inline]
    pub fn draw(&self, random: &mut impl Rng) -> u64 {
        let weight = self.weight.load(Relaxed);
        let is_drawn =
            weight <= ONE_CALL || (u64::from(random.next_u32()) * weight) >> 32 < ONE_CALL;
        if is_drawn { weight } else { 0 }
    }
}
